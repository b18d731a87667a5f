//! Each tool, called as an agent calls it, in a temporary workspace.

#![allow(clippy::unwrap_used)]

mod change;
mod fetch;
mod html;
mod read;
mod search;
mod shell;
mod specs;
mod video;

use std::fs;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use strands_core::{Agent, Event, Run, Tool, ToolContext, ToolError, ToolOutput, ToolResult};
use strands_sandbox::{HostSandbox, Mode, Policy};
use strands_testkit::{ScriptedModel, events_run};
use tempfile::TempDir;

struct Workspace {
    dir: TempDir,
    cx: ToolContext,
    events: Arc<Mutex<Vec<Event>>>,
}

impl Workspace {
    fn new() -> Self {
        let (run, events) = events_run();
        Self { events, ..Self::watched_by(&run) }
    }

    fn watched_by(run: &Run) -> Self {
        let dir = tempfile::tempdir().unwrap();
        let mut policy = Policy::new(Mode::Off, dir.path());
        policy.env = std::env::vars_os().collect();
        let sandbox = Arc::new(HostSandbox::new(policy).unwrap());
        let cx = Agent::builder(ScriptedModel::new([])).sandbox(sandbox).build().tool_context("call", run);
        Self { dir, cx, events: Arc::default() }
    }

    fn with(name: &str, content: impl AsRef<[u8]>) -> Self {
        let workspace = Self::new();
        fs::write(workspace.dir.path().join(name), content).unwrap();
        workspace
    }

    /// A file's bytes, escaped so that a failed comparison can be read.
    fn file(&self, name: &str) -> String {
        fs::read(self.dir.path().join(name)).unwrap().escape_ascii().to_string()
    }

    async fn call(&self, tool: &impl Tool, input: Value) -> Result<ToolOutput, ToolError> {
        tool.call(self.cx.clone(), input).await
    }

    /// What the model reads.
    async fn text(&self, tool: &impl Tool, input: Value) -> String {
        match self.call(tool, input).await {
            Ok(ToolOutput { status, content, .. }) => {
                ToolResult { id: String::new(), status, content }.text()
            }
            Err(ToolError(text)) => format!("Error: {text}"),
        }
    }
}
