//! Policies: programs that turn what the robot senses into joint targets.

use std::process::Stdio;
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strands_core::{BoxError, async_trait, lock};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStdin, ChildStdout, Command};

use crate::Targets;

const MAX_REPLY_BYTES: u64 = 1 << 20;

/// Chooses the next joint targets.
#[async_trait]
pub trait Policy: Send + Sync {
    /// Targets for the next periods, one for each, or none if the task is done. The future may be dropped.
    async fn actions(&self, observation: &Observation) -> Result<Vec<Targets>, BoxError>;
}

/// What a policy is told.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Observation {
    /// What it is to do.
    pub instruction: String,
    /// How many targets this run has applied. 0 starts a new run.
    pub step: usize,
    /// Targets a second.
    pub rate: f64,
    /// The measured positions.
    pub joints: Targets,
    /// In simulation, what the `objects` action gives.
    pub objects: Option<Value>,
    /// A PNG in base64, if the run names a camera.
    pub image: Option<String>,
}

/// A policy in another process, which reads an [`Observation`] a line and writes `{"actions": […]}` a line.
///
/// It starts on first use and stays, so that weights load once. A query that fails or is dropped ends it,
/// so that a late reply is never taken for the answer to a later query.
pub struct ProcessPolicy {
    command: String,
    idle: Mutex<Option<Process>>,
}

struct Process {
    _child: Child,
    input: ChildStdin,
    output: BufReader<ChildStdout>,
}

#[derive(Deserialize)]
struct Reply {
    actions: Vec<Targets>,
}

impl ProcessPolicy {
    /// `command` is run by `sh`.
    pub fn new(command: impl Into<String>) -> Self {
        Self { command: command.into(), idle: Mutex::default() }
    }

    fn spawn(&self) -> Result<Process, BoxError> {
        let mut command = Command::new("sh");
        command.arg("-c").arg(&self.command).stdin(Stdio::piped()).stdout(Stdio::piped()).kill_on_drop(true);
        let mut child = command.spawn()?;
        let (input, output) = child.stdin.take().zip(child.stdout.take()).expect("both are piped");
        Ok(Process { _child: child, input, output: BufReader::new(output) })
    }
}

#[async_trait]
impl Policy for ProcessPolicy {
    async fn actions(&self, observation: &Observation) -> Result<Vec<Targets>, BoxError> {
        const ENDED: &str = "its process ended without an answer";
        let idle = lock(&self.idle).take();
        let mut process = idle.map_or_else(|| self.spawn(), Ok)?;
        let query = serde_json::to_string(observation)? + "\n";
        process.input.write_all(query.as_bytes()).await.map_err(|_| ENDED)?;
        let mut line = String::new();
        match (&mut process.output).take(MAX_REPLY_BYTES).read_line(&mut line).await? as u64 {
            0 => return Err(ENDED.into()),
            MAX_REPLY_BYTES => return Err("its answer is longer than 1 MiB".into()),
            _ => {}
        }
        let reply: Reply =
            serde_json::from_str(&line).map_err(|error| format!("its answer is not valid: {error}"))?;
        *lock(&self.idle) = Some(process);
        Ok(reply.actions)
    }
}
