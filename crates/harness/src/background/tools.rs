//! What the model sees of background tasks: a flag on other tools, and a tool to manage them.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{
    Access, FileChange, ResultBlock, Schema, Tool, ToolContext, ToolError, ToolOutput, ToolResult, ToolSpec,
    async_trait, parse_input,
};

use super::{Tasks, When};

pub(super) const MANAGE: &str = "strands_manage_background_task";
const RECEIPT: &str = "Started background task ";
const FLAG: &str = "_background_execution";

/// A tool whose calls may become tasks.
pub(super) struct Deferrable {
    tool: Arc<dyn Tool>,
    spec: ToolSpec,
    when: When,
    tasks: Arc<Tasks>,
}

impl Deferrable {
    /// `None` if the tool stays as it is.
    pub(super) fn wrap(tool: &Arc<dyn Tool>, when: When, tasks: &Arc<Tasks>) -> Option<Self> {
        let mut spec = tool.spec().clone();
        match when {
            When::Never => return None,
            When::Always => {}
            When::Chosen => {
                spec.input_schema["properties"]
                    .as_object()
                    .filter(|properties| !properties.contains_key(FLAG))?;
                let flag = json!({"type": "boolean"});
                spec.input_schema.edit_properties(|properties| drop(properties.insert(FLAG.into(), flag)));
            }
        }
        Some(Self { tool: tool.clone(), spec, when, tasks: tasks.clone() })
    }
}

#[async_trait]
impl Tool for Deferrable {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn aliases(&self) -> &[&str] {
        self.tool.aliases()
    }

    fn access(&self, input: &Value) -> Access {
        self.tool.access(&split_flag(input.clone()).0)
    }

    async fn preview(&self, cx: &ToolContext, input: &Value) -> Option<FileChange> {
        self.tool.preview(cx, &split_flag(input.clone()).0).await
    }

    fn handles_cancel(&self) -> bool {
        self.tool.handles_cancel()
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let (input, chosen) = split_flag(input);
        // Code that calls a tool needs its result, not a task id.
        if cx.nested || !(chosen || self.when == When::Always) {
            return self.tool.call(cx, input).await;
        }
        let task = self.tasks.spawn(cx, self.tool.clone(), input)?;
        let text = format!(
            "{RECEIPT}{} ({}). Its result will be sent to you: do not poll. Go on, or end your reply to wait.",
            task.task_id, task.tool_name
        );
        Ok(text.into())
    }
}

/// Whether a result only says that the call has become a task.
pub(crate) fn is_receipt(result: &ToolResult) -> bool {
    matches!(&result.content[..], [ResultBlock::Text(text)] if text.starts_with(RECEIPT))
}

fn split_flag(mut input: Value) -> (Value, bool) {
    let flag = input.as_object_mut().and_then(|fields| fields.shift_remove(FLAG));
    (input, flag.is_some_and(|flag| flag == true))
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct ManageInput {
    mode: Mode,
    #[serde(alias = "task_id")]
    task_id: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Mode {
    List,
    Get,
    Cancel,
}

struct Manage {
    spec: ToolSpec,
    tasks: Arc<Tasks>,
}

pub(super) fn manage(tasks: Arc<Tasks>) -> impl Tool {
    let description = "Manage background tasks. A call with _background_execution true becomes one; its result arrives later by itself.";
    let input_schema = Schema::shared::<ManageInput>();
    Manage { spec: ToolSpec { name: MANAGE.into(), description: description.into(), input_schema }, tasks }
}

#[async_trait]
impl Tool for Manage {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn access(&self, _: &Value) -> Access {
        Access::Internal
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        run_manage(&self.tasks, cx, parse_input(&input)?).await
    }
}

async fn run_manage(
    tasks: &Arc<Tasks>,
    cx: ToolContext,
    input: ManageInput,
) -> Result<ToolOutput, ToolError> {
    let id = match (&input.mode, input.task_id) {
        (Mode::List, _) => return Ok(json!({"tasks": tasks.list()}).into()),
        (_, id) => id.ok_or(ToolError::new("`taskId` is required for this mode"))?,
    };
    let unknown = || ToolError(format!("there is no task `{id}`"));
    if let Mode::Cancel = input.mode {
        tasks.cancel(&id).await.ok_or_else(unknown)?;
    }
    Ok(ToolOutput::new(tasks.get(&id, &cx.state).ok_or_else(unknown)?.content))
}
