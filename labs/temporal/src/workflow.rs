//! The one workflow type, and what its agents and teams share.

#![allow(unreachable_pub, reason = "Temporal's macros need public types")]

use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use strands_multiagent::{NodeOutcome, NodeStatus};
use temporalio_common::RetryPolicy;
use temporalio_common::error::IncomingError;
use temporalio_macros::{workflow, workflow_methods};
use temporalio_sdk::{
    ActivityCancellationType, ActivityExecutionError, ActivityOptions, ApplicationFailure, WorkflowContext,
    WorkflowContextView, WorkflowResult, WorkflowTermination,
};

use crate::activities::Activities;
use crate::stand_in::Transcripts;
use crate::wire::{Bookmark, Job, Page, VERSION, measure};
use crate::{Registry, agent, team};

/// How long a worker may be silent before its activities count as lost.
const HEARTBEAT_TIMEOUT: Duration = Duration::from_secs(10);
/// Temporal demands a bound. Models and commands have shorter ones of their own.
const ACTIVITY_TIMEOUT: Duration = Duration::from_secs(25 * 3600);
/// Temporal ends a workflow at 50 MiB or 51,200 events. The rest is room for the calls that are under way.
const MAX_HISTORY_BYTES: usize = 16_000_000;
const MAX_HISTORY_EVENTS: u32 = 40_000;

pub(crate) type Context = WorkflowContext<NodeWorkflow>;

#[workflow]
pub struct NodeWorkflow {
    pub(crate) registry: Arc<Registry>,
    pub(crate) transcripts: Transcripts,
}

#[workflow_methods(factory_only)]
impl NodeWorkflow {
    #[run(name = "strands.run")]
    pub async fn run(ctx: &mut WorkflowContext<Self>, job: Job) -> WorkflowResult<NodeOutcome> {
        let outcome = perform(ctx, job).await;
        if outcome.is_err() && ctx.cancellation_token().is_cancelled() {
            return Err(WorkflowTermination::cancelled());
        }
        outcome.map_err(|cause| ApplicationFailure::non_retryable(cause).into())
    }

    #[query(name = "strands.transcript")]
    pub fn transcript(&self, _ctx: &WorkflowContextView, bookmark: Bookmark) -> Option<Page> {
        self.transcripts.page(&bookmark)
    }
}

async fn perform(ctx: &Context, job: Job) -> Result<NodeOutcome, String> {
    if job.version != VERSION {
        return Err(format!("the run has version {}, and this worker reads {VERSION}", job.version));
    }
    let registry = ctx.state(|workflow| workflow.registry.clone());
    let node = registry.find(&job.path)?;
    let outcome = match (node.as_agent(), node.as_team()) {
        (Some(agent), _) => agent::run(ctx, agent, job).await?,
        (_, Some(team)) => team::run(ctx, team, job).await?,
        _ => {
            let options = activity_options(job.path.join("/"), false);
            ctx.execute_activity(Activities::node, job, options)
                .await
                .map_err(|error| activity_failure(&error))?
        }
    };
    match &outcome.status {
        NodeStatus::Completed => {
            let what = match outcome.saved {
                Some(_) => "the conversation kept for the next visit (`resetOnRevisit` keeps none)",
                None => "the answer",
            };
            measure(what, &outcome).map(|_| outcome)
        }
        NodeStatus::Failed(cause) => Err(cause.clone()),
        NodeStatus::Stopped(reason) => {
            Err(format!("it stopped early ({})", json!(reason).as_str().unwrap_or_default()))
        }
        NodeStatus::TimedOut => Err("it reached its time limit".into()),
        NodeStatus::Interrupted(_) => Err("it asked a question, and a durable run cannot pause".into()),
    }
}

/// Only what is `repeatable` gets more than one attempt, with the back-off of a local run.
pub(crate) fn activity_options(summary: String, repeatable: bool) -> ActivityOptions {
    let usual = strands_core::RetryPolicy::default();
    let retry = RetryPolicy::builder()
        .initial_interval(usual.initial_delay)
        .maximum_interval(usual.max_delay)
        .maximum_attempts(if repeatable { usual.max_attempts } else { 1 });
    ActivityOptions::with_start_to_close_timeout(ACTIVITY_TIMEOUT)
        .heartbeat_timeout(HEARTBEAT_TIMEOUT)
        .cancellation_type(ActivityCancellationType::WaitCancellationCompleted)
        .retry_policy(retry.build())
        .summary(summary)
        .build()
}

/// Ends a run with a reason before Temporal would end it. `bytes` is the size of its payloads so far.
pub(crate) fn check_history(ctx: &Context, bytes: usize) -> Result<(), String> {
    if bytes <= MAX_HISTORY_BYTES && ctx.history_length() <= MAX_HISTORY_EVENTS {
        return Ok(());
    }
    Err(format!(
        "its history passed the limit of {MAX_HISTORY_BYTES} bytes or {MAX_HISTORY_EVENTS} events; \
         split the work among the nodes of a graph, which each have their own"
    ))
}

/// Why an activity failed, without Temporal's wrappers.
pub(crate) fn activity_failure(error: &ActivityExecutionError) -> String {
    error.cause().map_or_else(|| error.to_string(), failure_text)
}

/// The message of the innermost failure.
pub(crate) fn failure_text(failure: &IncomingError) -> String {
    match (failure, failure.cause()) {
        (IncomingError::Timeout(_), _) => "its worker was lost".into(),
        (_, Some(cause)) => failure_text(cause),
        (_, None) => failure.failure().message.clone(),
    }
}
