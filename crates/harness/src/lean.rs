//! The lean agent that a local model with a small window gets.
//!
//! On a CPU every prompt token costs time, and a small model is lost among many tools. So what is merely on by
//! default is left out, and no model call is made but the agent's own. What the profile asks for by name stays.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{
    Access, AgentBuilder, Block, FileChange, Message, ResultBlock, Tool, ToolContext, ToolError, ToolOutput,
    ToolResult, ToolSpec, ToolStatus, ToolUse, async_trait,
};
use strands_local::{DEFAULT_WINDOW, Example};

use crate::config::Profile;
use crate::router::local_facts;
use crate::{Setup, agents, self_config};

/// From this window on, a local model gets the agent that any other does.
const FULL_WINDOW: u64 = 32_768;

pub(crate) const CONDUCT: &str = "Use a tool to look at or change files. Never guess what a file holds.";

/// Built-in tools that a lean agent has only if the profile names them.
const ON_REQUEST: [&str; 3] = ["web_fetch", "programmatic_tool_caller", "subagent"];
/// The short forms of the other tools: name, description and parameters.
const BRIEF: [(&str, &str, &[&str]); 4] = [
    ("shell", "Run a shell command, such as ls or grep -rn.", &["command"]),
    ("read", "Read a file.", &["path", "offset"]),
    ("write", "Create a file.", &["path", "content"]),
    ("edit", "Replace old_str with new_str in a file.", &["path", "old_str", "new_str"]),
];

/// A change that starts with a look at the file, a search, a listing and a question. A small model copies the last
/// most readily, so that one changes nothing.
pub(crate) fn examples() -> Vec<Example> {
    let say = |message: fn(Vec<Block>) -> Message, block: Block| Arc::new(message(vec![block]));
    let example = |request: &str, steps: &[(&str, Value, &str)], answer: &str| {
        let steps = steps.iter().flat_map(|(tool, input, output)| {
            let call = ToolUse::new("example", *tool, input.clone());
            let content = vec![ResultBlock::Text((*output).into())];
            let result = ToolResult { id: call.id.clone(), status: ToolStatus::Success, content };
            [say(Message::assistant, Block::ToolUse(call)), say(Message::user, Block::ToolResult(result))]
        });
        let (request, answer) = (say(Message::user, request.into()), say(Message::assistant, answer.into()));
        [request].into_iter().chain(steps).chain([answer]).collect()
    };
    let look = ("read", json!({"path": "app.ini"}), "     1\tlimit = 4");
    let edit = json!({"path": "app.ini", "old_str": "limit = 4", "new_str": "limit = 9"});
    let search = ("shell", json!({"command": "grep -rn parse_date ."}), "./lib/io.c:7:parse_date(s);");
    let list = ("shell", json!({"command": "ls lib"}), "io.c\nlog.c\nnet.c");
    let read = ("read", json!({"path": "lib/log.c"}), "     1\t// Rotates the logs daily.");
    vec![
        example(
            "Raise the limit in app.ini to 9.",
            &[look, ("edit", edit, "Edited app.ini")],
            "The limit is now 9.",
        ),
        example("Which file mentions parse_date?", &[search], "parse_date is in lib/io.c."),
        example(
            "What is in the lib directory?",
            &[list],
            "The lib directory has these files: io.c, log.c, net.c.",
        ),
        example("What does lib/log.c do?", &[read], "It rotates the logs daily."),
    ]
}

impl Setup {
    /// Whether an agent on `model` is lean.
    pub(crate) fn is_lean(&self, model: &str) -> bool {
        local_facts(&self.config.models, model)
            .is_some_and(|facts| facts.context_window.unwrap_or(DEFAULT_WINDOW) < FULL_WINDOW)
    }

    /// Whether the main agent is lean.
    pub(crate) fn main_is_lean(&self) -> bool {
        self.parts.model.is_none() && self.profile.model.as_ref().is_some_and(|model| self.is_lean(model))
    }
}

/// Takes from an agent the tools that nobody asked for.
pub(crate) fn drop_unasked_tools(agent: &mut AgentBuilder, setup: &Setup) {
    let (profile, tools) = (&setup.profile, &setup.profile.builtin_tools);
    let is_unasked = |name: &str| match name {
        "todo_write" => profile.builtin_plugins == Profile::default().builtin_plugins,
        "search_memory" | agents::TOOL | self_config::TOOL => true,
        _ => ON_REQUEST.contains(&name) && !tools.named.iter().any(|named| named == name),
    };
    agent.tools.retain(|tool| !is_unasked(&tool.spec().name));
}

/// Gives the basic tools their short forms.
pub(crate) fn shorten_tools(agent: &mut AgentBuilder) {
    for tool in &mut agent.tools {
        let mut spec = tool.spec().clone();
        let Some(&(name, description, parameters)) = BRIEF.iter().find(|(name, ..)| *name == spec.name)
        else {
            continue;
        };
        // A description that the profile or the sandbox has changed says something that the model needs.
        if name != "shell" || spec.description == strands_tools::SHELL_DESCRIPTION {
            spec.description = description.into();
        }
        spec.input_schema.edit_properties(|properties| {
            properties.retain(|parameter, _| parameters.contains(&parameter.as_str()));
            properties.values_mut().for_each(|rules| *rules = json!({"type": rules["type"]}));
        });
        *tool = Arc::new(Reworded { tool: tool.clone(), spec });
    }
}

/// A tool with another spec.
pub(crate) struct Reworded {
    pub(crate) tool: Arc<dyn Tool>,
    pub(crate) spec: ToolSpec,
}

#[async_trait]
impl Tool for Reworded {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn aliases(&self) -> &[&str] {
        self.tool.aliases()
    }

    fn access(&self, input: &Value) -> Access {
        self.tool.access(input)
    }

    async fn preview(&self, cx: &ToolContext, input: &Value) -> Option<FileChange> {
        self.tool.preview(cx, input).await
    }

    fn handles_cancel(&self) -> bool {
        self.tool.handles_cancel()
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        self.tool.call(cx, input).await
    }
}
