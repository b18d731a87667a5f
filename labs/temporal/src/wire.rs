//! What passes through Temporal, and how large it may be. Open runs hold these shapes in their histories.
//!
//! Invariant: models, tools and sandboxes go by name. Only a worker has them, and their credentials.

#![allow(unreachable_pub, reason = "Temporal's macros need public types")]

use serde::{Deserialize, Serialize};
use strands_core::{Block, Limits, ModelErrorKind, StopReason, ToolUse, Usage};
use strands_multiagent::NodeCall;

/// Of these shapes, and of the order in which a workflow gives its commands.
pub(crate) const VERSION: u32 = 1;
/// Temporal refuses a payload of 2 MiB.
const MAX_PAYLOAD_BYTES: usize = 2_000_000;

/// The type under which each failure of a model appears in Temporal.
pub(crate) const FAILURE_TYPES: [(ModelErrorKind, &str); 6] = [
    (ModelErrorKind::Throttled, "ModelThrottled"),
    (ModelErrorKind::Transient, "ModelTransient"),
    (ModelErrorKind::Overflow, "ModelOverflow"),
    (ModelErrorKind::MediaRejected, "ModelMediaRejected"),
    (ModelErrorKind::StaleReasoning, "ModelStaleReasoning"),
    (ModelErrorKind::Fatal, "ModelFatal"),
];

/// One run of an agent, a team or another node.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Job {
    pub version: u32,
    /// A registered name, then the ids of the nodes within it.
    pub path: Vec<String>,
    pub call: NodeCall,
    pub max_turns: Option<u64>,
}

impl Job {
    pub(crate) fn limits(&self) -> Limits {
        Limits { turns: self.max_turns, ..Limits::default() }
    }
}

/// A model call. The conversation is left out, or the history would grow with the square of its length.
#[derive(Serialize, Deserialize)]
pub struct ModelTask {
    pub path: Vec<String>,
    /// The transcript to read from the workflow.
    pub transcript: u64,
    pub forced: bool,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ModelAnswer {
    pub content: Vec<Block>,
    pub stop_reason: StopReason,
    pub usage: Usage,
    pub cost: Option<f64>,
    pub context_window: u64,
}

#[derive(Serialize, Deserialize)]
pub struct ToolTask {
    pub path: Vec<String>,
    pub call: ToolUse,
}

/// Asks a workflow for the part of a transcript that a worker lacks. A query leaves nothing in the history.
#[derive(Serialize, Deserialize)]
pub struct Bookmark {
    pub transcript: u64,
    pub offset: usize,
}

#[derive(Serialize, Deserialize)]
pub struct Page {
    pub prompt: Prompt,
    /// Messages as JSON, one after the other. It may begin and end inside one.
    pub text: String,
    pub is_last: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Prompt {
    pub system: String,
    /// Each tool's name, description and schema.
    pub tools: Vec<(String, String, serde_json::Value)>,
}

pub(crate) fn size(payload: &impl Serialize) -> usize {
    serde_json::to_vec(payload).map_or(0, |json| json.len())
}

/// The size of `payload`, or why Temporal would refuse it.
pub(crate) fn measure(what: &str, payload: &impl Serialize) -> Result<usize, String> {
    match size(payload) {
        bytes @ ..=MAX_PAYLOAD_BYTES => Ok(bytes),
        bytes => Err(format!("{what} has {bytes} bytes, and Temporal carries at most {MAX_PAYLOAD_BYTES}")),
    }
}
