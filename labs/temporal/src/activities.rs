//! The work that touches the world: one model call, one tool call, or one node that is neither agent nor team.

#![allow(unreachable_pub, reason = "Temporal's macros need public types")]

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use strands_core::text::error_chain;
use strands_core::{
    Access, AgentBuilder, Block, Message, ModelError, ModelErrorKind, ModelRequest, Reply, RequestCache,
    RetryPolicy, Run, StopReason, Tool, ToolContext, ToolError, ToolResult, ToolSpec, ToolUse, lock,
};
use strands_multiagent::{NodeContext, NodeOutcome};
use strands_secrets::refuse_masks;
use temporalio_client::WorkflowQueryOptions;
use temporalio_macros::activities;
use temporalio_sdk::ApplicationFailure;
use temporalio_sdk::activities::{ActivityContext, ActivityError};

use crate::Registry;
use crate::wire::{Bookmark, FAILURE_TYPES, Job, ModelAnswer, ModelTask, Prompt, ToolTask, measure};
use crate::workflow::NodeWorkflow;

pub(crate) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(1);
/// How many conversations a worker keeps between model calls. It fetches any other whole.
const MAX_COPIES: usize = 64;
const UNCONFINED: &str = "Error: nobody can approve leaving the sandbox in a durable run.";

pub struct Activities {
    registry: Arc<Registry>,
    /// The least recently used first.
    copies: Mutex<VecDeque<Replica>>,
}

/// This worker's copy of a workflow's transcript.
#[derive(Default)]
struct Replica {
    /// Temporal's run id, and the transcript's number.
    key: (Option<String>, u64),
    offset: usize,
    prompt: Prompt,
    messages: Vec<Arc<Message>>,
    cache: RequestCache,
}

#[activities]
impl Activities {
    #[activity(name = "strands.model")]
    pub async fn model(
        self: Arc<Self>,
        ctx: ActivityContext,
        task: ModelTask,
    ) -> Result<ModelAnswer, ActivityError> {
        let run = Run::default();
        let answer = attend(&ctx, &run, run.cancel.run_until_cancelled(self.ask(&ctx, task))).await?;
        answer.ok_or_else(ActivityError::cancelled)?.map_err(|error| self.model_failure(error))
    }

    #[activity(name = "strands.tool")]
    pub async fn tool(
        self: Arc<Self>,
        ctx: ActivityContext,
        task: ToolTask,
    ) -> Result<ToolResult, ActivityError> {
        let ToolUse { id, name, input, .. } = task.call;
        let agent = self.agent(&task.path).map_err(refusal)?;
        let tool = agent.tools.iter().rfind(|tool| tool.spec().name == name);
        let tool = tool.ok_or_else(|| refusal(format!("the worker has no tool `{name}`")))?;
        if matches!(tool.access(&input), Access::Command { unconfined: true, .. }) {
            return Ok(ToolResult::error(id, UNCONFINED));
        }
        // The hooks run in the workflow, so no other tool may be reached from here, past them.
        let bare =
            AgentBuilder { tools: Vec::new(), hooks: Vec::new(), middleware: Vec::new(), ..agent.clone() };
        let run = Run::default();
        let cx = bare.build().tool_context(&id, &run);
        let result = attend(&ctx, &run, self.call(&cx, &**tool, input)).await?;
        Ok(match measure("its result", &result) {
            Ok(_) => result,
            Err(cause) => ToolResult::error(id, format!("The call ran, but {cause}. Ask for less.")),
        })
    }

    #[activity(name = "strands.node")]
    pub async fn node(self: Arc<Self>, ctx: ActivityContext, job: Job) -> Result<NodeOutcome, ActivityError> {
        let node = self.registry.find(&job.path).map_err(refusal)?;
        let cx = NodeContext::new(Run::default().with_limits(job.limits()));
        let outcome = attend(&ctx, &cx.run, node.run(job.call, &cx)).await?;
        let outcome = outcome.map_err(|error| refusal(error_chain(&*error)))?;
        measure("the answer", &outcome).map_err(refusal)?;
        Ok(outcome)
    }
}

impl Activities {
    pub(crate) fn new(registry: Arc<Registry>) -> Self {
        Self { registry, copies: Mutex::default() }
    }

    fn agent(&self, path: &[String]) -> Result<&AgentBuilder, String> {
        let agent = self.registry.find(path)?.as_agent();
        agent.ok_or_else(|| format!("on this worker, `{}` is not an agent", path.join("/")))
    }

    async fn ask(&self, ctx: &ActivityContext, task: ModelTask) -> Result<ModelAnswer, ModelError> {
        let fatal = |cause: String| ModelError::new(ModelErrorKind::Fatal, cause);
        let model = &self.agent(&task.path).map_err(fatal)?.model;
        let mut copy = self.take_copy((ctx.info().workflow_run_id.clone(), task.transcript));
        copy.catch_up(ctx).await.map_err(|cause| {
            ModelError::new(ModelErrorKind::Transient, format!("cannot read the conversation: {cause}"))
        })?;
        let tools = copy.prompt.tools.iter().cloned();
        let tools: Vec<_> = tools
            .map(|(name, description, schema)| ToolSpec { name, description, input_schema: schema.into() })
            .collect();
        let mut fresh = RequestCache::default();
        let cache = if task.forced { &mut fresh } else { &mut copy.cache };
        let request =
            ModelRequest { system: &copy.prompt.system, tools: &tools, messages: &copy.messages, cache };
        let reply = match task.forced {
            true => model.stream_forced(request, &|_| {}).await,
            false => model.stream(request, &|_| {}).await,
        };
        self.keep_copy(copy);
        let Reply { content, stop_reason, usage, cost } = reply?;
        // The loop would try this again itself, but here only an activity is retried.
        if stop_reason == StopReason::ToolUse
            && !content.iter().any(|block| matches!(block, Block::ToolUse(_)))
        {
            return Err(ModelError::new(
                ModelErrorKind::Transient,
                "the model promised a call, and sent none",
            ));
        }
        let answer =
            ModelAnswer { content, stop_reason, usage, cost, context_window: model.context_window().await? };
        measure("the model's reply", &answer).map_err(fatal)?;
        Ok(answer)
    }

    fn model_failure(&self, ModelError { kind, message, hint, retry_after }: ModelError) -> ActivityError {
        let name = FAILURE_TYPES.iter().find(|(own, _)| *own == kind).map(|(_, name)| (*name).to_owned());
        let mut text = [message].into_iter().chain(hint).collect::<Vec<_>>().join("; ");
        if let Some(masker) = &self.registry.masker {
            masker.mask_string(&mut text);
        }
        let failure = ApplicationFailure::builder(text)
            .maybe_type_name(name)
            .non_retryable(!matches!(kind, ModelErrorKind::Throttled | ModelErrorKind::Transient))
            .maybe_next_retry_delay(retry_after.map(|asked| asked.min(RetryPolicy::default().max_delay)));
        ActivityError::application(failure.build())
    }

    async fn call(&self, cx: &ToolContext, tool: &dyn Tool, input: Value) -> ToolResult {
        let Some(masker) = &self.registry.masker else { return cx.run_deferred(tool, input).await };
        if let Err(ToolError(reason)) = refuse_masks(cx, tool, &input).await {
            return ToolResult::error(&cx.tool_use_id, reason);
        }
        let mut result = cx.run_deferred(tool, input).await;
        masker.mask_result(&mut result);
        result
    }

    fn take_copy(&self, key: (Option<String>, u64)) -> Replica {
        let mut copies = lock(&self.copies);
        let kept = copies.iter().position(|copy| copy.key == key).and_then(|index| copies.remove(index));
        kept.unwrap_or(Replica { key, ..Replica::default() })
    }

    fn keep_copy(&self, copy: Replica) {
        let mut copies = lock(&self.copies);
        if copies.len() == MAX_COPIES {
            copies.pop_front();
        }
        copies.push_back(copy);
    }
}

impl Replica {
    /// Fetches the messages that it lacks.
    async fn catch_up(&mut self, ctx: &ActivityContext) -> Result<(), String> {
        let workflow = ctx.workflow_handle::<NodeWorkflow>().ok_or("no workflow asked for this call")?;
        let mut text = String::new();
        loop {
            let bookmark = Bookmark { transcript: self.key.1, offset: self.offset + text.len() };
            let page =
                workflow.query(NodeWorkflow::transcript, bookmark, WorkflowQueryOptions::default()).await;
            let page = page.map_err(|error| error.to_string())?.ok_or("the workflow has moved on")?;
            // A worker with newer instructions may have taken the workflow over.
            if page.prompt != self.prompt {
                self.prompt = page.prompt;
                self.cache.clear();
            }
            text += &page.text;
            if page.is_last {
                break;
            }
        }
        for message in serde_json::Deserializer::from_str(&text).into_iter() {
            self.messages.push(message.map_err(|error| error.to_string())?);
        }
        self.offset += text.len();
        Ok(())
    }
}

/// Does `work`, tells Temporal meanwhile that this worker lives, and passes a cancel on to `run`.
async fn attend<T>(
    ctx: &ActivityContext,
    run: &Run,
    work: impl Future<Output = T>,
) -> Result<T, ActivityError> {
    let _ended = run.cancel.clone().drop_guard();
    let (heart, cancel) = (ctx.clone(), run.cancel.clone());
    // In a task of its own, so that work which blocks its thread is not taken for dead.
    let _beating = AbortOnDrop(tokio::spawn(async move {
        loop {
            drop(heart.record_heartbeat(()).await);
            tokio::select! {
                () = tokio::time::sleep(HEARTBEAT_INTERVAL) => {}
                () = heart.cancelled(), if !cancel.is_cancelled() => cancel.cancel(),
            }
        }
    }));
    let output = work.await;
    if ctx.is_cancelled() { Err(ActivityError::cancelled()) } else { Ok(output) }
}

struct AbortOnDrop(tokio::task::JoinHandle<()>);

impl Drop for AbortOnDrop {
    fn drop(&mut self) {
        self.0.abort();
    }
}

fn refusal(cause: String) -> ActivityError {
    ActivityError::application(ApplicationFailure::non_retryable(cause))
}
