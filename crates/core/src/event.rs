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
    /// More of the reply.
    TextDelta {
        /// The new piece.
        text: String,
    },
    /// More of the model's reasoning.
    ReasoningDelta {
        /// The new piece.
        text: String,
    },
    /// The model began to write a call to this tool.
    ToolCallStreaming {
        /// The tool's name.
        name: String,
    },
    /// The model has sent nothing for a while.
    Stalled {
        /// How long it has been silent.
        seconds: u64,
    },
    /// The pieces since `ModelCallStarted` will not be part of the history.
    ReplyDiscarded,
    /// A model call failed and will be made again after a wait.
    Retrying {
        /// The number of the next attempt, where the first was 1.
        attempt: u32,
        /// How many there may be in all.
        max_attempts: u32,
        /// The wait, in milliseconds.
        delay_ms: u64,
        /// What failed.
        reason: String,
    },
    /// A message is now in the history.
    MessageAdded {
        /// The message.
        message: Arc<Message>,
    },
    /// A tool call is about to be checked and run.
    ToolStarted {
        /// The call as it was made.
        call: ToolUse,
    },
    /// Output from a tool that is still running.
    ToolOutput {
        /// The id of the call.
        tool_use_id: String,
        /// The new piece.
        text: String,
    },
    /// A tool call has its result.
    ToolFinished {
        /// The result, as hooks left it.
        result: ToolResult,
        /// What it did to a file, for display.
        #[serde(skip)]
        change: Option<Arc<FileChange>>,
    },
    /// One model call was paid for, whether the agent's own or an auxiliary one.
    Spent(Spend),
    /// How many tokens the conversation now takes up, and of how many.
    ContextUsed {
        /// The size of the next request.
        tokens: u64,
        /// The model's window.
        window: u64,
    },
    /// A [`State`](crate::State) value was recorded.
    StateChanged {
        /// Its name.
        key: String,
        /// Its new value.
        value: Value,
    },
    /// Something that the user should know, and that needs no action.
    Notice {
        /// One line.
        text: String,
    },
    /// Something went wrong, and the agent goes on.
    Warning {
        /// One line.
        text: String,
    },
    /// A node of a graph, swarm or workflow began. Its own events are nested under its id.
    NodeStarted {
        /// The node's id.
        node: String,
        /// 1 for its first run.
        visit: u32,
    },
    /// A node ended.
    NodeStopped {
        /// The node's id.
        node: String,
        /// `completed`, `interrupted`, `stopped`, `timedOut` or `failed`.
        status: String,
        /// Its answer, or why it has none.
        text: String,
    },
    /// A node's answer goes on to another node.
    Handoff {
        /// The node that answered.
        from: String,
        /// The node that gets the answer.
        to: String,
    },
    /// An event from a subagent, a node or code, inside the tool call or node with this id.
    Nested {
        /// The id of the outer call.
        tool_use_id: String,
        /// What happened inside it.
        event: Box<Event>,
    },
}
