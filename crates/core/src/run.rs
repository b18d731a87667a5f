//! What one invocation shares with its tools, hooks and subagents: events, cancellation and a budget.

use std::sync::{Arc, Mutex};

use tokio_util::sync::CancellationToken;

use crate::trace::{Done, Tracer, Work};
use crate::{
    Block, Delta, DeltaSink, Event, EventSink, Message, Model, ModelError, ModelRequest, Reply, RequestCache,
    RetryPolicy, Spend, StopReason, lock,
};

/// The context of one invocation. Clones share everything.
#[derive(Clone)]
pub struct Run {
    /// Stops the invocation.
    pub cancel: CancellationToken,
    /// Adds to it while it runs.
    pub steering: Steering,
    /// When a failed model call is made again.
    pub retry: RetryPolicy,
    /// Whether the caller will answer interrupts. If not, code that asks for one gets an error.
    pub can_pause: bool,
    /// Whether the input may hold the words of others than the user, such as an agent or a server's client.
    /// A hook that acts with the user's authority on what a prompt says must then leave it as text.
    pub is_relayed: bool,
    /// Its place in a trace, if it is traced.
    pub tracer: Option<Arc<dyn Tracer>>,
    events: EventSink,
    limits: Limits,
    tally: Arc<Mutex<Tally>>,
    /// Further bounds on parts of the run, outermost first, each with what its part has consumed.
    parts: Vec<(Limits, Arc<Mutex<Tally>>)>,
}

/// Bounds on one invocation and its subagents together. They are checked before each model call, so the
/// last call can overshoot.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Limits {
    /// Model calls, not counting retries or auxiliary calls.
    pub turns: Option<u64>,
    /// Input and output tokens, summed over the calls.
    pub total_tokens: Option<u64>,
    /// Output tokens, summed over the calls.
    pub output_tokens: Option<u64>,
    /// US dollars.
    pub cost: Option<f64>,
}

/// Messages that join a running invocation before its next model call.
#[derive(Debug, Clone, Default)]
pub struct Steering(Arc<Mutex<Vec<Block>>>);

#[derive(Default)]
struct Tally {
    turns: u64,
    spend: Spend,
}

impl Run {
    /// A run with no limits that sends its events to `events`.
    pub fn new(events: impl Fn(Event) + Send + Sync + 'static) -> Self {
        Self {
            cancel: CancellationToken::new(),
            steering: Steering::default(),
            retry: RetryPolicy::default(),
            can_pause: false,
            is_relayed: false,
            tracer: None,
            events: Arc::new(events),
            limits: Limits::default(),
            tally: Arc::default(),
            parts: Vec::new(),
        }
    }

    /// Sets the limits.
    pub fn with_limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// The run for a part of the work that has bounds of its own, counted from now. Those of the whole hold too.
    pub fn within(mut self, limits: Limits) -> Self {
        self.parts.push((limits, Arc::default()));
        self
    }

    /// The run for work inside a tool call. It shares the budget, ends when this one is cancelled, and
    /// reports through [`Event::Nested`].
    pub fn nested(&self, tool_use_id: &str) -> Self {
        let (outer, id) = (self.events.clone(), tool_use_id.to_owned());
        let events = move |event| match event {
            Event::Spent(_) => outer(event),
            _ => outer(Event::Nested { tool_use_id: id.clone(), event: Box::new(event) }),
        };
        Self {
            cancel: self.cancel.child_token(),
            steering: Steering::default(),
            can_pause: false,
            is_relayed: true,
            events: Arc::new(events),
            ..self.clone()
        }
    }

    /// The same run, whose events also go to `watcher`.
    pub fn watched_by(&self, watcher: EventSink) -> Self {
        let outer = self.events.clone();
        let events = move |event: Event| {
            watcher(event.clone());
            outer(event);
        };
        Self { events: Arc::new(events), ..self.clone() }
    }

    /// Tells the watcher.
    pub fn emit(&self, event: Event) {
        (self.events)(event);
    }

    /// Everything consumed so far, subagents and auxiliary calls included.
    pub fn spend(&self) -> Spend {
        lock(&self.tally).spend
    }

    /// Makes an auxiliary call, such as for a summary: no tools, retried, and counted but never limited.
    ///
    /// Returns `None` if the run was cancelled.
    pub async fn ask(
        &self,
        model: &dyn Model,
        system: &str,
        messages: &[Arc<Message>],
    ) -> Result<Option<Reply>, ModelError> {
        let cache = &mut RequestCache::default();
        let mut retries = self.retry.start();
        loop {
            let attempt =
                self.attempt(model, ModelRequest { system, tools: &[], messages, cache }, false, &|_| {});
            match self.cancel.run_until_cancelled(attempt).await {
                None => return Ok(None),
                Some(Ok(reply)) => return Ok(Some(reply)),
                Some(Err(error)) => retries.wait(error, self).await?,
            }
        }
    }

    /// Makes one attempt at a reply, which is traced and charged.
    pub(crate) async fn attempt(
        &self,
        model: &dyn Model,
        request: ModelRequest<'_>,
        force_tool: bool,
        sink: DeltaSink<'_>,
    ) -> Result<Reply, ModelError> {
        let span = self.begin(Work::Model { model, system: request.system, messages: request.messages });
        let sink = |delta: Delta<'_>| {
            span.hear();
            sink(delta);
        };
        let result = match force_tool {
            true => model.stream_forced(request, &sink).await,
            false => model.stream(request, &sink).await,
        };
        span.end(Done::Model(result.as_ref()));
        result.inspect(|reply| self.charge(model, reply))
    }

    fn charge(&self, model: &dyn Model, reply: &Reply) {
        let spend =
            Spend { usage: reply.usage, cost: reply.cost.or_else(|| model.price()?.cost(&reply.usage)) };
        self.budgets().for_each(|(_, tally)| lock(tally).spend += spend);
        self.emit(Event::Spent(spend));
    }

    /// Counts one more turn, or says why there must not be one.
    pub(crate) fn begin_turn(&self) -> Result<(), StopReason> {
        if self.cancel.is_cancelled() {
            return Err(StopReason::Cancelled);
        }
        let mut budgets: Vec<_> = self.budgets().map(|(limits, tally)| (limits, lock(tally))).collect();
        if let Some(reason) = budgets.iter().find_map(|(limits, tally)| tally.reached(limits)) {
            return Err(reason);
        }
        budgets.iter_mut().for_each(|(_, tally)| tally.turns += 1);
        Ok(())
    }

    /// Outermost first, which is also the order in which they are locked.
    fn budgets(&self) -> impl Iterator<Item = (&Limits, &Mutex<Tally>)> {
        let parts = self.parts.iter().map(|(limits, tally)| (limits, &**tally));
        [(&self.limits, &*self.tally)].into_iter().chain(parts)
    }
}

impl Tally {
    fn reached(&self, limits: &Limits) -> Option<StopReason> {
        fn reached<T: PartialOrd>(used: Option<T>, limit: Option<T>) -> bool {
            used.zip(limit).is_some_and(|(used, limit)| used >= limit)
        }
        let Spend { usage, cost } = self.spend;
        let stops = [
            (reached(Some(self.turns), limits.turns), StopReason::LimitTurns),
            (reached(usage.total_tokens(), limits.total_tokens), StopReason::LimitTotalTokens),
            (reached(usage.output_tokens, limits.output_tokens), StopReason::LimitOutputTokens),
            (reached(cost, limits.cost), StopReason::LimitCost),
        ];
        stops.into_iter().find_map(|(stop, reason)| stop.then_some(reason))
    }
}

impl Default for Run {
    /// A run that nobody watches.
    fn default() -> Self {
        Self::new(|_| {})
    }
}

impl Steering {
    /// Queues content for the next model call.
    pub fn push(&self, content: Vec<Block>) {
        lock(&self.0).extend(content);
    }

    /// Removes and returns what is queued.
    pub fn take(&self) -> Vec<Block> {
        std::mem::take(&mut lock(&self.0))
    }

    pub(crate) fn is_empty(&self) -> bool {
        lock(&self.0).is_empty()
    }
}
