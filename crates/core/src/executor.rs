//! Runs tool calls. Every call, from the model or from another tool, passes through [`Toolbox::run`].

use std::panic::AssertUnwindSafe;
use std::sync::Arc;
use std::time::Duration;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};

use crate::hook::{AfterToolCall, BeforeToolCall, Hooks};
use crate::text::error_chain;
use crate::trace::{Done, Work};
use crate::{
    Access, Event, FileChange, Middleware, NextTool, Sandbox, Tool, ToolCall, ToolContext, ToolError,
    ToolOutput, ToolResult, ToolSpec, ToolUse,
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
    /// One at a time.
    Sequential,
}

#[derive(Clone)]
pub(crate) struct Toolbox {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) specs: Vec<ToolSpec>,
    pub(crate) hooks: Hooks,
    pub(crate) middleware: Vec<Arc<dyn Middleware>>,
    pub(crate) sandbox: Option<Arc<dyn Sandbox>>,
    pub(crate) executor: Executor,
    pub(crate) max_parallel: usize,
}

impl Toolbox {
    /// Adds a tool in place of any that has its name.
    pub(crate) fn add(&mut self, tool: Arc<dyn Tool>) {
        self.tools.retain(|earlier| earlier.spec().name != tool.spec().name);
        self.specs.retain(|earlier| earlier.name != tool.spec().name);
        self.specs.push(tool.spec().clone());
        self.tools.push(tool);
    }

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
            let admitted = self.admit(&cx, &mut effective).await;
            if cx.is_paused() {
                return (ToolResult::error(call.id, NOT_RUN), None);
            }
            let spec = admitted.as_ref().ok().map(|tool| tool.spec());
            let span = cx.run.begin(Work::Tool { call: &effective, spec, is_deferred: false });
            let output = match admitted {
                Ok(tool) => {
                    let mut call =
                        ToolCall { tool: tool.clone(), input: effective.input.clone(), cx: cx.clone() };
                    call.cx.run.tracer.clone_from(&span.tracer);
                    supervise(&cx, &*tool, NextTool(&self.middleware).run(call)).await
                }
                Err(error) => Err(error),
            };
            if cx.is_paused() {
                return (ToolResult::error(call.id, NOT_RUN), None);
            }
            // A pause from here on would run the tool a second time.
            let (event, change) = self.review(&cx.unpausable(), &effective, output).await;
            span.end(Done::Tool(&event.result));
            if !event.retry || cx.run.cancel.is_cancelled() {
                return (event.result, change);
            }
        }
    }

    /// Runs a call that the `before_tool_call` hooks have already admitted.
    pub(crate) async fn run_admitted(&self, cx: &ToolContext, tool: &dyn Tool, call: &ToolUse) -> ToolResult {
        let span = cx.run.begin(Work::Tool { call, spec: Some(tool.spec()), is_deferred: true });
        let cx = &ToolContext { run: span.clone(), ..cx.unpausable() };
        let output = supervise(cx, tool, async { tool.call(cx.clone(), call.input.clone()).await }).await;
        let result = self.review(cx, call, output).await.0.result;
        span.end(Done::Tool(&result));
        result
    }

    /// Finds the tool and lets hooks change or refuse the call.
    async fn admit(&self, cx: &ToolContext, call: &mut ToolUse) -> Result<Arc<dyn Tool>, ToolError> {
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
        *call = event.call;
        Ok(event.tool)
    }

    /// Lets hooks change the result.
    async fn review<'a>(
        &self,
        cx: &ToolContext,
        call: &'a ToolUse,
        output: Result<ToolOutput, ToolError>,
    ) -> (AfterToolCall<'a>, Option<FileChange>) {
        let id = &cx.tool_use_id;
        let (result, change) = match output {
            Ok(ToolOutput { status, content, change }) => {
                (ToolResult { id: id.clone(), status, content }, change)
            }
            Err(ToolError(text)) => (ToolResult::error(id, text), None),
        };
        let mut event = AfterToolCall { call, result, retry: false };
        for hook in &self.hooks.after {
            if let Err(error) = hook.after_tool_call(cx, &mut event).await {
                // The hook may have been there to remove something, so the result must not pass.
                let text = format!("Error: the result was withheld: {}", error_chain(&*error));
                event.result = ToolResult::error(id, text);
            }
        }
        tracing::debug!(tool = call.name, id, status = ?event.result.status, "tool finished");
        event.result = ToolResult { id: id.clone(), ..event.result }.without_blanks();
        (event, change)
    }

    fn find(&self, name: &str) -> Option<&Arc<dyn Tool>> {
        let by_name = self.tools.iter().find(|tool| tool.spec().name == name);
        by_name.or_else(|| self.tools.iter().find(|tool| tool.aliases().contains(&name)))
    }
}

/// Keeps a call that panics or ignores a cancel from taking the invocation with it.
async fn supervise(
    cx: &ToolContext,
    tool: &dyn Tool,
    call: impl Future<Output = Result<ToolOutput, ToolError>>,
) -> Result<ToolOutput, ToolError> {
    if cx.run.cancel.is_cancelled() {
        return Err(ToolError::new(NOT_RUN));
    }
    let running = AssertUnwindSafe(call).catch_unwind();
    let given_up = async {
        cx.run.cancel.cancelled().await;
        if tool.handles_cancel() {
            tokio::time::sleep(CANCEL_GRACE).await;
        }
    };
    tokio::select! {
        biased;
        finished = running => finished
            .unwrap_or_else(|_| Err(ToolError(format!("the tool `{}` crashed", tool.spec().name))))
            .map_err(|ToolError(text)| ToolError(format!("Error: {text}"))),
        () = given_up => Err(ToolError::new(CANCELLED)),
    }
}
