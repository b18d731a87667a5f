//! The agent's process, and the messages to and from it.

use std::ffi::OsString;
use std::process::Stdio;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process_group};
use serde_json::{Value, json};
use strands_core::text::clip;
use strands_harness::{Error, Host, Result};
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, Command};
use tokio::task::JoinHandle;
use tokio::time::timeout;

use crate::Connection;
use crate::lines::{BadLine, Lines};
use crate::rpc::METHOD_NOT_FOUND;

/// How long an agent has to wind up when it is asked to.
pub(super) const GRACE: Duration = Duration::from_secs(5);
const LOG_BYTES: usize = 2 << 10;

/// Dropping it kills the agent and whatever that started.
pub(super) struct Peer {
    lines: Lines,
    process: Process,
    next_id: u64,
}

struct Process {
    child: Child,
    group: Option<Pid>,
    /// The end of its standard error.
    log: JoinHandle<Vec<u8>>,
}

impl Peer {
    pub(super) fn spawn(command: &[OsString], host: &Host) -> Result<Self> {
        let (program, arguments) = command.split_first().ok_or(Error::new("the agent's command is empty"))?;
        let failed = |cause: String| {
            Error::new(format!("cannot start `{}`: {cause}", program.display()))
                .hint("check that it is installed, and on PATH")
        };
        let mut command = Command::new(program);
        command.args(arguments).current_dir(&host.workspace);
        command.env_clear().envs(host.env.iter()).envs(host.opaque_env.iter().cloned());
        // In a group of its own, Ctrl-C reaches it only as a cancel.
        command.process_group(0).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command.spawn().map_err(|error| failed(error.to_string()))?;
        let (Some(input), Some(output), Some(log)) =
            (child.stdout.take(), child.stdin.take(), child.stderr.take())
        else {
            return Err(failed("it has no pipes".into()));
        };
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed()));
        let (input, output) = (Box::new(input), Box::new(output));
        let lines = Lines::open(Connection { input, output, stop: Default::default(), warn: |_| {} });
        Ok(Self { lines, process: Process { child, group, log: tokio::spawn(tail(log)) }, next_id: 0 })
    }

    /// Gives the id that the response will have.
    pub(super) fn request(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.send(json!({"id": self.next_id, "method": method, "params": params}));
        self.next_id
    }

    pub(super) fn notify(&self, method: &str, params: Value) {
        self.send(json!({"method": method, "params": params}));
    }

    pub(super) fn respond(&self, id: &Value, result: Value) {
        self.send(json!({"id": id, "result": result}));
    }

    pub(super) fn refuse(&self, id: &Value, method: &str) {
        let message = format!("there is no method `{}`", clip(method, 80));
        self.send(json!({"id": id, "error": {"code": METHOD_NOT_FOUND, "message": message}}));
    }

    /// The next message, or `None` if there will be no more. Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Option<Value> {
        loop {
            let line = tokio::select! {
                biased;
                line = self.lines.next() => line?,
                // What it started may hold the pipe open after it has gone.
                _ = self.process.child.wait(), if self.process.group.is_some() => {
                    self.process.kill();
                    continue;
                }
            };
            match line {
                Ok(message) if message.is_object() => return Some(message),
                // It may have been the response that is waited for.
                Err(BadLine::TooLong) => return None,
                // Launchers print banners.
                _ => {}
            }
        }
    }

    /// Ends the agent's input, and waits a little for it to leave. Says how it ended.
    pub(super) async fn close(self) -> Error {
        let Self { lines, mut process, .. } = self;
        let status = timeout(GRACE, async { tokio::join!(lines.close(), process.child.wait()).1 }).await;
        process.kill();
        let _ = process.child.wait().await;
        let log = timeout(GRACE, &mut process.log).await.ok().and_then(Result::ok).unwrap_or_default();
        let how = status.ok().and_then(Result::ok).map(|status| format!(" ({status})")).unwrap_or_default();
        let said = String::from_utf8_lossy(&log).split_whitespace().collect::<Vec<_>>().join(" ");
        Error::new(format!("the agent's program stopped{how}: {said}").trim_end_matches([':', ' ']))
            .hint("check that it runs by itself, and speaks the Agent Client Protocol")
    }

    fn send(&self, mut message: Value) {
        message["jsonrpc"] = "2.0".into();
        self.lines.output.send(&message);
    }
}

impl Process {
    fn kill(&mut self) {
        if let Some(group) = self.group.take() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.kill();
    }
}

/// The result in a response, or its error.
pub(super) fn outcome(mut response: Value) -> Result<Value> {
    let error = response["error"].take();
    if error.is_null() {
        return Ok(object(response["result"].take()));
    }
    let message = error["message"].as_str().unwrap_or("the agent failed");
    let details = error["data"]["details"].as_str().or(error["data"].as_str());
    let hint =
        error["data"]["hint"].as_str().unwrap_or("check the agent's own configuration and credentials");
    Err(Error::new(details.map_or_else(|| message.to_owned(), |details| format!("{message}: {details}")))
        .hint(hint))
}

/// `value` if it is an object, and otherwise an empty one, so that members can be taken from it.
pub(super) fn object(value: Value) -> Value {
    if value.is_object() { value } else { json!({}) }
}

async fn tail(mut stream: ChildStderr) -> Vec<u8> {
    let mut tail = Vec::with_capacity(4 * LOG_BYTES);
    while stream.read_buf(&mut tail).await.is_ok_and(|count| count > 0) {
        tail.drain(..tail.len().saturating_sub(LOG_BYTES));
    }
    tail
}
