//! One call of an agent: its input, its options and its result.

use std::fmt;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use strands_core::trace::{TraceContext, Work};
use strands_core::{
    Block, CancellationToken, Event, EventSink, Interrupt, Limits, Outcome, Output, Spend, Start, Steering,
    StopReason, Usage,
};

use crate::{Agent, AgentStream, Error, Result};

/// What a user says: text, or blocks with images and documents. With no blocks, the history is the input.
#[derive(Debug, Clone, PartialEq)]
pub struct Prompt(pub Vec<Block>);

/// A call that has not started. Await it, or [`stream`](Invocation::stream) it.
///
/// Dropping its future abandons the call, and leaves a history that the agent can go on from.
#[must_use = "an invocation does nothing until it is awaited"]
pub struct Invocation<'a, T = ()> {
    agent: &'a mut Agent,
    start: Start,
    output: Option<Output<T>>,
    options: Options,
}

#[derive(Default)]
struct Options {
    limits: Limits,
    cancel: CancellationToken,
    timeout: Option<Duration>,
    steering: Steering,
    watchers: Vec<EventSink>,
    trace: Option<TraceContext>,
    is_relayed: bool,
}

/// How an invocation ended. It displays as its text.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct AgentResult<T = ()> {
    /// The text of the last reply. Empty if the invocation stopped before the model had answered.
    pub text: String,
    /// Why it ended. Only [`StopReason::EndTurn`] promises a whole answer in `text`.
    pub stop_reason: StopReason,
    /// The typed answer, if one was asked for and given.
    pub output: Option<T>,
    /// What must be answered, if it ended with [`StopReason::Interrupt`].
    pub interrupts: Vec<Interrupt>,
    /// The tokens of all its model calls, nested and auxiliary ones included.
    pub usage: Usage,
    /// US dollars, for the calls whose price is known.
    pub cost: Option<f64>,
}

impl<'a> Invocation<'a> {
    pub(crate) fn new(agent: &'a mut Agent, start: Start) -> Self {
        Self { options: Options { limits: agent.limits, ..Options::default() }, agent, start, output: None }
    }

    /// Asks for an answer of the type `T`, in [`AgentResult::output`].
    pub fn output<T: DeserializeOwned + JsonSchema>(self) -> Invocation<'a, T> {
        self.output_with(Output::new())
    }

    /// Like [`Invocation::output`], with checks of your own or a limit on attempts.
    pub fn output_with<T>(self, output: Output<T>) -> Invocation<'a, T> {
        Invocation { agent: self.agent, start: self.start, output: Some(output), options: self.options }
    }
}

impl<'a, T: Send + 'static> Invocation<'a, T> {
    /// Bounds this invocation, in place of the agent's limits.
    pub fn limits(mut self, limits: Limits) -> Self {
        self.options.limits = limits;
        self
    }

    /// Ends it with [`StopReason::Cancelled`] once `token` is cancelled.
    pub fn cancel_on(mut self, token: &CancellationToken) -> Self {
        self.options.cancel = token.child_token();
        self
    }

    /// Ends it with [`StopReason::Cancelled`] after this long.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.options.timeout = Some(timeout);
        self
    }

    /// Lets what is pushed to `steering` join the conversation before the next model call.
    pub fn steering(mut self, steering: &Steering) -> Self {
        self.options.steering = steering.clone();
        self
    }

    /// Calls `watcher` with each event. It must not block.
    pub fn on_event(mut self, watcher: impl Fn(Event) + Send + Sync + 'static) -> Self {
        self.options.watchers.push(Arc::new(watcher));
        self
    }

    /// Makes it part of a trace that began elsewhere, if the agent has a [tracer](crate::AgentBuilder::tracer).
    pub fn in_trace(mut self, trace: TraceContext) -> Self {
        self.options.trace = Some(trace);
        self
    }

    /// Says that the prompt is not the user's own, as when it comes from a server's client or another agent.
    /// Cosmos's media tags in it then stay text.
    pub fn relayed(mut self) -> Self {
        self.options.is_relayed = true;
        self
    }

    /// Gives each event as it happens, and then the result.
    pub fn stream(mut self) -> AgentStream<'a, T> {
        AgentStream::new(self.options.cancel.clone(), |watcher| {
            self.options.watchers.push(watcher);
            self.into_future()
        })
    }

    async fn run(self) -> Result<AgentResult<T>> {
        let Self { agent, start, output, options } = self;
        if let Start::Input(blocks) = &start {
            check_input(blocks, !agent.messages().is_empty())?;
        }
        agent.check_price(options.limits)?;
        let mut run = agent.run(options.watchers).with_limits(options.limits);
        (run.cancel, run.steering, run.can_pause) = (options.cancel, options.steering, true);
        run.is_relayed = options.is_relayed;
        if let (Some(tracer), Some(trace)) = (&mut run.tracer, &options.trace) {
            *tracer = tracer.begin(Work::Remote(trace));
        }
        let work = async {
            match output {
                Some(output) => agent.core.start_typed(start, output, &run).await,
                None => agent.core.start(start, &run).await.map(|outcome| (outcome, None)),
            }
        };
        let deadline = async {
            if let Some(timeout) = options.timeout {
                tokio::time::sleep(timeout).await;
                run.cancel.cancel();
            }
            std::future::pending().await
        };
        let (outcome, output) = tokio::select! { done = work => done?, never = deadline => never };
        // An answer beside a call that waits is not final, and `extract` would hide the pause behind it.
        let output = output.filter(|_| outcome.stop_reason != StopReason::Interrupt);
        Ok(AgentResult { output, interrupts: agent.interrupts(), ..AgentResult::new(outcome, run.spend()) })
    }
}

pub(crate) fn check_input(blocks: &[Block], has_history: bool) -> Result<()> {
    if blocks.iter().any(|block| matches!(block, Block::ToolUse(_) | Block::ToolResult(_))) {
        return Err(Error::invalid(
            "a prompt cannot hold a tool call or result",
            "use `AgentBuilder::messages`",
        ));
    }
    if blocks.iter().all(Block::is_blank) && !(blocks.is_empty() && has_history) {
        return Err(Error::invalid("the prompt is empty", "give the agent something to answer"));
    }
    Ok(())
}

impl<'a, T: Send + 'static> IntoFuture for Invocation<'a, T> {
    type Output = Result<AgentResult<T>>;
    type IntoFuture = BoxFuture<'a, Self::Output>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(self.run())
    }
}

impl<T> AgentResult<T> {
    pub(crate) fn new(Outcome { stop_reason, text }: Outcome, Spend { usage, cost }: Spend) -> Self {
        Self { text, stop_reason, output: None, interrupts: Vec::new(), usage, cost }
    }
}

impl<T> fmt::Display for AgentResult<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.text)
    }
}

impl From<String> for Prompt {
    fn from(text: String) -> Self {
        Self(vec![Block::Text(text)])
    }
}

impl From<&String> for Prompt {
    fn from(text: &String) -> Self {
        text.clone().into()
    }
}

impl From<&str> for Prompt {
    fn from(text: &str) -> Self {
        text.to_owned().into()
    }
}

impl From<Vec<Block>> for Prompt {
    fn from(blocks: Vec<Block>) -> Self {
        Self(blocks)
    }
}
