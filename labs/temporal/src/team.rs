//! Runs what a team's scheduler decides, each node as a child workflow with a history of its own.

use futures_util::FutureExt;
use futures_util::future::{Either, LocalBoxFuture, pending, select, select_all};
use strands_multiagent::{NodeCall, NodeOutcome, NodeStatus, Scheduler, Team, TeamStop};
use temporalio_sdk::{ChildWorkflowOptions, WorkflowCancellationToken};

use crate::wire::{Job, measure, size};
use crate::workflow::{Context, NodeWorkflow, check_history, failure_text};

pub(crate) async fn run(ctx: &Context, team: &Team, job: Job) -> Result<NodeOutcome, String> {
    let (mut scheduler, _) = Scheduler::begin(team.plan().clone(), job.call.prompt());
    let cancel = ctx.cancellation_token().child_token();
    let mut deadline = match team.plan().limits().timeout {
        Some(timeout) => ctx.timer(timeout).map(drop).boxed_local(),
        None => pending().boxed_local(),
    };
    let (mut running, mut bytes) = (Vec::new(), size(&job));
    loop {
        if ctx.cancellation_token().is_cancelled() {
            scheduler.halt(TeamStop::Cancelled);
        }
        while let Some(call) = scheduler.next_call() {
            bytes += size(&call);
            let step = call.step;
            // One at a time, since the commands of one workflow task share a limit on their size.
            let started = match check_history(ctx, bytes) {
                Ok(()) => start(ctx, team, &job, call, &cancel).await,
                Err(cause) => Err(cause),
            };
            match started {
                Ok(child) => running.push(child.map(move |outcome| (step, outcome))),
                Err(cause) => drop(scheduler.finish(step, failed(cause)).map_err(|error| error.to_string())?),
            }
        }
        if running.is_empty() {
            break;
        }
        match select(&mut deadline, select_all(running)).await {
            Either::Left(((), children)) => {
                running = children.into_inner();
                deadline = pending().boxed_local();
                scheduler.halt(TeamStop::TimedOut);
                cancel.cancel();
            }
            Either::Right((((step, outcome), _, rest), _)) => {
                running = rest;
                bytes += size(&outcome);
                scheduler.finish(step, outcome).map_err(|error| error.to_string())?;
            }
        }
    }
    scheduler.stop().map_or_else(|| Ok(scheduler.text().into()), |stop| Err(stop.to_string()))
}

async fn start(
    ctx: &Context,
    team: &Team,
    parent: &Job,
    call: NodeCall,
    cancel: &WorkflowCancellationToken,
) -> Result<LocalBoxFuture<'static, NodeOutcome>, String> {
    let options = ChildWorkflowOptions::builder()
        .workflow_id(format!("{}/{}-{}", ctx.workflow_id(), call.step, call.node))
        .cancellation_token(cancel.clone())
        .maybe_execution_timeout(team.plan().node_timeout(&call.node))
        .build();
    let path = parent.path.iter().chain([&call.node]).cloned().collect();
    let job = Job { path, call, ..*parent };
    measure("its input", &job)?;
    let child = ctx.start_child_workflow(NodeWorkflow::run, job, options).await;
    let result = child.map_err(|error| error.to_string())?.result();
    let outcome = result.map(|result| match result {
        Ok(outcome) => outcome,
        Err(error) if error.as_timeout().is_some() => NodeOutcome::of(NodeStatus::TimedOut),
        Err(error) => failed(error.cause().map_or_else(|| error.to_string(), failure_text)),
    });
    Ok(outcome.boxed_local())
}

fn failed(cause: String) -> NodeOutcome {
    NodeOutcome::of(NodeStatus::Failed(cause))
}
