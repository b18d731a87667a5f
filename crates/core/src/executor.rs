//! Runs tool calls. Every call, from the model or from another tool, passes through [`Toolbox::run`].

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use crate::hook::{AfterToolCall, BeforeToolCall, Hooks};
use crate::text::error_chain;
use crate::{
    Access, Event, FileChange, ResultBlock, Sandbox, Tool, ToolContext, ToolError, ToolOutput, ToolResult,
    ToolSpec, ToolUse,
};

/// How long a tool that handles cancellation may take to wind up.
const CANCEL_GRACE: Duration = Duration::from_secs(3);
const NOT_RUN: &str = "Cancelled before it ran.";
const CANCELLED: &str = "Cancelled while it ran. It may have had effects.";

/// How the calls of one reply are scheduled. Results are in call order either way.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Executor {
    /// Together, except that a file write runs alone: after the calls before it and before those after it.
    #[default]
    Concurrent,
    Sequential,
}

pub(crate) struct Toolbox {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) specs: Vec<ToolSpec>,
    pub(crate) hooks: Hooks,
    pub(crate) sandbox: Option<Arc<dyn Sandbox>>,
    pub(crate) executor: Executor,
}

impl Toolbox {
    /// Splits `calls` into groups that run one after the other.
    pub(crate) fn schedule<'a>(&self, calls: &'a [ToolUse]) -> Vec<&'a [ToolUse]> {
        let runs_alone = |call: &ToolUse| {
            self.executor == Executor::Sequential
                || self
                    .find(&call.name)
                    .is_some_and(|tool| matches!(tool.access(&call.input), Access::WriteFile(_)))
        };
        calls.chunk_by(|a, b| !runs_alone(a) && !runs_alone(b)).collect()
    }

    pub(crate) async fn run(&self, cx: ToolContext, call: ToolUse) -> (ToolResult, Option<FileChange>) {
        cx.run.emit(Event::ToolStarted { call: call.clone() });
        loop {
            let mut effective = call.clone();
            let (result, change) = match self.attempt(&cx, &mut effective).await {
                Ok(ToolOutput { status, content, change }) => {
                    (ToolResult { id: call.id.clone(), status, content }, change)
                }
                Err(ToolError(text)) => (ToolResult::error(&call.id, text), None),
            };
            let mut event = AfterToolCall { call: &effective, result, retry: false };
            for hook in &self.hooks.after {
                if let Err(error) = hook.after_tool_call(&cx, &mut event).await {
                    // The hook may have been there to remove something, so the result must not pass.
                    let text = format!("Error: the result was withheld: {}", error_chain(&*error));
                    event.result = ToolResult::error(&call.id, text);
                }
            }
            if !event.retry || cx.run.cancel.is_cancelled() {
                tracing::debug!(tool = call.name, id = call.id, status = ?event.result.status, "tool finished");
                return (without_blanks(ToolResult { id: call.id, ..event.result }), change);
            }
        }
    }

    async fn attempt(&self, cx: &ToolContext, call: &mut ToolUse) -> Result<ToolOutput, ToolError> {
        if let Some(reason) = &call.malformed {
            return Err(ToolError(format!("Error: the call did not run, because {reason}. Send it again.")));
        }
        let Some(tool) = self.find(&call.name) else {
            let names: Vec<_> = self.specs.iter().map(|spec| spec.name.as_str()).collect();
            return Err(ToolError(format!("Unknown tool: {}. Available: {}", call.name, names.join(", "))));
        };
        // Rules are written for a tool's real name, so an alias must not slip past them.
        call.name.clone_from(&tool.spec().name);

        let mut event = BeforeToolCall { call: call.clone(), tool: tool.clone(), cancel: None };
        for hook in &self.hooks.before {
            let verdict = cx.run.cancel.run_until_cancelled(hook.before_tool_call(cx, &mut event)).await;
            verdict.ok_or(ToolError::new(NOT_RUN))?.map_err(|error| {
                ToolError(format!("Error: the call did not run: {}", error_chain(&*error)))
            })?;
            if let Some(text) = event.cancel {
                return Err(ToolError(text));
            }
        }
        if cx.run.cancel.is_cancelled() {
            return Err(ToolError::new(NOT_RUN));
        }
        *call = event.call;

        let running = AssertUnwindSafe(event.tool.call(cx.clone(), call.input.clone())).catch_unwind();
        let given_up = async {
            cx.run.cancel.cancelled().await;
            if event.tool.handles_cancel() {
                tokio::time::sleep(CANCEL_GRACE).await;
            }
        };
        tokio::select! {
            biased;
            finished = running => finished
                .unwrap_or_else(|_| Err(ToolError(format!("the tool `{}` crashed", call.name))))
                .map_err(|ToolError(text)| ToolError(format!("Error: {text}"))),
            () = given_up => Err(ToolError::new(CANCELLED)),
        }
    }

    fn find(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        let by_name = self.tools.iter().find(|tool| tool.spec().name == name);
        by_name.or_else(|| self.tools.iter().find(|tool| tool.aliases().contains(&name)))
    }
}

/// Providers refuse blank text and results with no content.
fn without_blanks(mut result: ToolResult) -> ToolResult {
    result.content.retain(|block| !matches!(block, ResultBlock::Text(text) if text.trim().is_empty()));
    if result.content.is_empty() {
        result.content.push(ResultBlock::Text("(no output)".into()));
    }
    result
}
