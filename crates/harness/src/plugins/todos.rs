//! The `todos` plugin: a list that the model keeps with `todo_write`.

use std::sync::{Arc, LazyLock};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::{Block, Tool, ToolContext, ToolError, ToolStatus, tool};

use crate::context::Compacted;
use crate::markup::reminder;

/// Where the list is in the conversation's state.
pub const STATE_KEY: &str = "todos";
const TOOL: &str = "todo_write";
const DESCRIPTION: &str = "Replace your todo list. Use it for work of 3+ steps: keep one item in_progress, and update as each ends.";

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(description = "")]
/// One item of the list.
#[expect(missing_docs, reason = "they would join the schema, which every request carries")]
pub struct Todo {
    pub content: String,
    /// Shown while in progress
    #[serde(default, alias = "active_form", skip_serializing_if = "Option::is_none")]
    pub active_form: Option<String>,
    pub status: TodoStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(description = "")]
/// How far an item has come.
#[expect(missing_docs, reason = "they would join the schema, which every request carries")]
pub enum TodoStatus {
    Pending,
    InProgress,
    Completed,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    todos: Vec<Todo>,
}

impl Todo {
    /// The list in the value of [`STATE_KEY`].
    pub fn list(value: &Value) -> Vec<Self> {
        Vec::deserialize(value).unwrap_or_default()
    }

    /// The text to show for the item in its present status.
    pub fn label(&self) -> &str {
        let active = self.active_form.as_deref().filter(|form| !form.trim().is_empty());
        active.filter(|_| self.status == TodoStatus::InProgress).unwrap_or(&self.content)
    }
}

/// The list is in the conversation, so all agents can share the tool.
pub(super) fn todo_write() -> Arc<dyn Tool> {
    static SHARED: LazyLock<Arc<dyn Tool>> =
        LazyLock::new(|| Arc::new(tool(TOOL, DESCRIPTION, write).internal()));
    SHARED.clone()
}

async fn write(cx: ToolContext, Input { todos }: Input) -> Result<String, ToolError> {
    if let Some(index) = todos.iter().position(|todo| todo.content.trim().is_empty()) {
        return Err(ToolError(format!("item {} has no `content`; the list is unchanged", index + 1)));
    }
    cx.state.set(STATE_KEY, json!(todos));
    if todos.is_empty() {
        return Ok("Todo list cleared".into());
    }
    let remaining = todos.iter().filter(|todo| todo.status != TodoStatus::Completed).count();
    Ok(format!("{remaining} todos remaining{}", lines(&todos, Todo::label)))
}

/// The list, if work remains on it and the call that wrote it is gone.
pub(crate) fn reminders(compacted: &Compacted) -> Vec<Block> {
    let todos = Todo::list(&compacted.state.get(STATE_KEY));
    let mut rounds =
        compacted.after.windows(2).flat_map(|pair| pair[0].tool_uses().zip(pair[1].tool_results()));
    let visible = rounds.any(|(call, result)| {
        call.name == TOOL && result.status == ToolStatus::Success && Todo::list(&call.input["todos"]) == todos
    });
    if visible || todos.iter().all(|todo| todo.status == TodoStatus::Completed) {
        return Vec::new();
    }
    vec![reminder(STATE_KEY, &format!("Your todo list:{}", lines(&todos, |todo| &todo.content)))]
}

fn lines(todos: &[Todo], text: fn(&Todo) -> &str) -> String {
    let line = |todo: &Todo| {
        let status = match todo.status {
            TodoStatus::Pending => "pending",
            TodoStatus::InProgress => "in_progress",
            TodoStatus::Completed => "completed",
        };
        format!("\n  [{status}] {}", text(todo))
    };
    todos.iter().map(line).collect()
}
