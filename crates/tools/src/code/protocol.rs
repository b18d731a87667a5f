//! What the agent and its worker say to each other: one JSON value a line, on the worker's stdin and stdout.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::Value;

/// The only argument of a process that is to be a worker.
pub(super) const WORKER_ARGUMENT: &str = "--strands-code-worker";

pub(super) const MEMORY_BYTES: usize = 256 << 20;
pub(super) const COMPUTE_SECONDS: u64 = 60;
pub(super) const MAX_CALLS: usize = 1_000;

/// The first line that a worker reads.
#[derive(Serialize, Deserialize)]
pub(super) struct Job {
    pub(super) code: String,
    /// The tool behind each function name.
    pub(super) functions: BTreeMap<String, String>,
}

/// Every later line that a worker reads.
#[derive(Serialize, Deserialize)]
pub(super) struct Answer {
    pub(super) id: u32,
    pub(super) result: Result<Value, String>,
}

/// A line that a worker writes.
#[derive(Serialize, Deserialize)]
pub(super) enum Report {
    Printed(String),
    Call {
        id: u32,
        tool: String,
        input: Value,
    },
    /// The last line. The error is a traceback.
    Finished(Result<(), String>),
}

pub(super) fn line(message: &impl Serialize) -> Vec<u8> {
    let mut line = serde_json::to_vec(message).expect("the messages have only string keys");
    line.push(b'\n');
    line
}
