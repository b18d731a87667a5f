//! Runs the usual agent loop as workflow code.
//!
//! The loop is not written for replay: it has timers for notices, draws ids at random, and runs calls at once.
//! So it is polled here by hand, and moves only when it is handed the result of one activity.
//!
//! Invariant: the same results in the same order give the same orders.

use std::pin::{Pin, pin};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::task::{self, Poll, Wake, Waker};

use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all, select_all};
use strands_core::text::error_chain;
use strands_core::{AgentBuilder, ModelError, ModelErrorKind, Run, Tool, ToolResult, lock};
use strands_multiagent::{Node, NodeContext, NodeOutcome};
use temporalio_common::error::IncomingError;
use temporalio_sdk::ActivityExecutionError;

use crate::activities::Activities;
use crate::stand_in::{ModelStandIn, Order, Orders, ToolStandIn};
use crate::wire::{FAILURE_TYPES, Job, ModelAnswer, ModelTask, ToolTask, size};
use crate::workflow::{Context, activity_failure, activity_options, check_history};

const STUCK: &str = "a hook or middleware waits for a timer or for I/O, which workflow code must not do";

pub(crate) async fn run(ctx: &Context, real: &AgentBuilder, job: Job) -> Result<NodeOutcome, String> {
    let (orders, transcripts) = (Orders::default(), ctx.state(|workflow| workflow.transcripts.clone()));
    let stand_in = |real: &Arc<dyn Tool>| {
        Arc::new(ToolStandIn { real: real.clone(), orders: orders.clone() }) as Arc<dyn Tool>
    };
    let agent = AgentBuilder {
        model: Arc::new(ModelStandIn::new(real.model.clone(), orders.clone(), transcripts)),
        tools: real.tools.iter().map(stand_in).collect(),
        sandbox: None,
        ..real.clone()
    };
    let mut run = Run::default().with_limits(job.limits());
    // Temporal does the retrying.
    run.retry.max_attempts = 1;

    let (cx, mut bytes, mut seed) = (NodeContext::new(run), size(&job), ctx.random());
    // Tokio would make the loop yield at moments that differ from one replay to the next.
    let mut work = pin!(tokio::task::coop::unconstrained(agent.run(job.call, &cx)));
    let mut running = Vec::new();
    loop {
        if let Poll::Ready(outcome) = advance(work.as_mut(), &mut seed) {
            return outcome.map_err(|error| error_chain(&*error));
        }
        check_history(ctx, bytes)?;
        let placed = std::mem::take(&mut *lock(&orders));
        running.extend(placed.into_iter().map(|order| fill(ctx, job.path.clone(), order)));
        if running.is_empty() {
            return Err(STUCK.into());
        }
        let added;
        (added, _, running) = select_all(running).await;
        bytes += added;
        if ctx.cancellation_token().is_cancelled() {
            join_all(running).await;
            return Err("it was cancelled".into());
        }
    }
}

/// Polls `work` until it waits for a result, with random numbers that follow from `seed`.
fn advance<F: Future>(mut work: Pin<&mut F>, seed: &mut u64) -> Poll<F::Output> {
    let woken = Arc::new(Flag(AtomicBool::new(true)));
    let waker = Waker::from(woken.clone());
    let usual_seed = fastrand::get_seed();
    fastrand::seed(*seed);
    let mut state = Poll::Pending;
    while state.is_pending() && woken.0.swap(false, Ordering::AcqRel) {
        state = work.as_mut().poll(&mut task::Context::from_waker(&waker));
    }
    *seed = fastrand::get_seed();
    fastrand::seed(usual_seed);
    state
}

struct Flag(AtomicBool);

impl Wake for Flag {
    fn wake(self: Arc<Self>) {
        self.0.store(true, Ordering::Release);
    }
}

/// Runs an order's activity and hands over its result. Gives the bytes that this added to the history.
fn fill(ctx: &Context, path: Vec<String>, order: Order) -> LocalBoxFuture<'_, usize> {
    match order {
        Order::Model { transcript, forced, done } => {
            let options = activity_options("model".into(), true);
            let activity =
                ctx.execute_activity(Activities::model, ModelTask { path, transcript, forced }, options);
            let hand_over = move |answer: Result<ModelAnswer, ActivityExecutionError>| {
                let bytes = answer.as_ref().map_or(0, size);
                drop(done.send(answer.map_err(|error| model_error(&error))));
                bytes
            };
            activity.map(hand_over).boxed_local()
        }
        Order::Tool { call, read_only, done } => {
            let (id, sent, options) =
                (call.id.clone(), size(&call), activity_options(call.name.clone(), read_only));
            let activity = ctx.execute_activity(Activities::tool, ToolTask { path, call }, options);
            let hand_over = move |result: Result<ToolResult, ActivityExecutionError>| {
                let result = result.unwrap_or_else(|error| ToolResult::error(id, cut_short(&error)));
                let bytes = sent + size(&result);
                drop(done.send(result));
                bytes
            };
            activity.map(hand_over).boxed_local()
        }
    }
}

/// The error keeps its kind, so that the loop can still drop media or reasoning that was refused.
fn model_error(error: &ActivityExecutionError) -> ModelError {
    let name = match error.cause() {
        Some(IncomingError::Application(failure)) => failure.type_name(),
        _ => None,
    };
    let known = FAILURE_TYPES.iter().find(|(_, own)| Some(*own) == name);
    ModelError::new(known.map_or(ModelErrorKind::Fatal, |(kind, _)| *kind), activity_failure(error))
}

fn cut_short(error: &ActivityExecutionError) -> String {
    let cause = activity_failure(error);
    format!("The call did not return: {cause}. It may have had effects: check before you repeat it.")
}
