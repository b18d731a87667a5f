//! What an agent tells whoever is watching it.

use std::sync::Arc;

use serde::Serialize;
use serde_json::Value;

use crate::{FileChange, Message, Spend, ToolResult, ToolUse};

/// Receives events as they happen. It must not block.
pub type EventSink = Arc<dyn Fn(Event) + Send + Sync>;

/// One thing that happened during an invocation. Text in it is untrusted: escape it before display.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase")]
pub enum Event {
    /// A request is on its way to the model.
    ModelCallStarted,
    TextDelta {
        text: String,
    },
    ReasoningDelta {
        text: String,
    },
    /// The model began to write a call to this tool.
    ToolCallStreaming {
        name: String,
    },
    /// The model has sent nothing for a while.
    Stalled {
        seconds: u64,
    },
    /// The pieces since `ModelCallStarted` will not be part of the history.
    ReplyDiscarded,
    /// A model call failed and will be made again after a wait.
    Retrying {
        attempt: u32,
        max_attempts: u32,
        delay_ms: u64,
        reason: String,
    },
    /// A message is now in the history.
    MessageAdded {
        message: Arc<Message>,
    },
    /// A tool call is about to be checked and run.
    ToolStarted {
        call: ToolUse,
    },
    /// Output from a tool that is still running.
    ToolOutput {
        tool_use_id: String,
        text: String,
    },
    ToolFinished {
        result: ToolResult,
        #[serde(skip)]
        change: Option<Arc<FileChange>>,
    },
    /// One model call was paid for, whether the agent's own or an auxiliary one.
    Spent(Spend),
    /// How many tokens the conversation now takes up, and of how many.
    ContextUsed {
        tokens: u64,
        window: u64,
    },
    StateChanged {
        key: String,
        value: Value,
    },
    /// Something that the user should know, and that needs no action.
    Notice {
        text: String,
    },
    /// Something went wrong, and the agent goes on.
    Warning {
        text: String,
    },
    /// An event from a subagent or from code, inside the tool call with this id.
    Nested {
        tool_use_id: String,
        event: Box<Event>,
    },
}
