//! The seam for tracing.
//!
//! A [`Run`] carries its place in a trace, so the trace follows it into subagents, nodes and other tasks. Hooks
//! could not do that, nor hear of an invocation that fails or is dropped. An untraced run allocates nothing here.

use std::ops::Deref;
use std::sync::Arc;

use crate::{
    Agent, AgentError, Block, Message, Model, ModelError, Outcome, Reply, Run, ToolResult, ToolSpec, ToolUse,
};

/// A place in a trace. No method may block.
#[allow(unused_variables)]
pub trait Tracer: Send + Sync {
    /// Gives the place of `work`, inside this one.
    fn begin(&self, work: Work<'_>) -> Arc<dyn Tracer>;

    /// A piece of the model's reply has arrived.
    fn hear(&self) {}

    /// The work has ended. Other work can still begin inside it, as a background task's does.
    fn end(&self, done: Done<'_>) {}

    /// What another process needs to go on with the trace from here.
    fn context(&self) -> Option<TraceContext> {
        None
    }
}

/// The headers of W3C Trace Context.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct TraceContext {
    /// `traceparent`.
    pub parent: String,
    /// `tracestate`, or empty.
    pub state: String,
}

/// What begins.
#[allow(missing_docs)]
#[derive(Clone, Copy)]
pub enum Work<'a> {
    /// Whatever is done for a caller in another process. It has no span, and no end.
    Remote(&'a TraceContext),
    /// Whatever is done in the session with this id. It has no span, and no end.
    Session(&'a str),
    /// A run of a `graph` or a `swarm`.
    Team { kind: &'a str, task: &'a [Block] },
    /// An invocation.
    Agent { agent: &'a Agent, input: &'a [Block] },
    /// One reply, and the tool calls in it.
    Cycle,
    /// One attempt at a reply.
    Model { model: &'a dyn Model, system: &'a str, messages: &'a [Arc<Message>] },
    /// A tool call, once it is admitted or refused. A deferred one is the work that an earlier call put off.
    Tool { call: &'a ToolUse, spec: Option<&'a ToolSpec>, is_deferred: bool },
}

/// How work ended.
#[derive(Clone, Copy)]
pub enum Done<'a> {
    /// With the team's answer, or why it failed.
    Team(Result<&'a str, &'a str>),
    /// With the invocation's outcome.
    Agent(Result<&'a Outcome, &'a AgentError>),
    /// With the model's reply.
    Model(Result<&'a Reply, &'a ModelError>),
    /// With the result as hooks left it.
    Tool(&'a ToolResult),
    /// With nothing to tell: it was cancelled or paused, or is a cycle.
    Left,
}

/// Work that has begun. It dereferences to the run for what is done inside, and ends when it is dropped.
pub struct Span<'a> {
    outer: &'a Run,
    inner: Option<Box<Run>>,
}

impl Run {
    /// Begins `work`.
    pub fn begin(&self, work: Work<'_>) -> Span<'_> {
        let inner = self.tracer.as_ref().map(|tracer| {
            let mut inner = Box::new(self.clone());
            inner.tracer = Some(tracer.begin(work));
            inner
        });
        Span { outer: self, inner }
    }
}

impl Span<'_> {
    /// Ends it.
    pub fn end(mut self, done: Done<'_>) {
        self.close(done);
    }

    pub(crate) fn hear(&self) {
        self.tracer.iter().for_each(|tracer| tracer.hear());
    }

    fn close(&mut self, done: Done<'_>) {
        if let Some(tracer) = self.inner.take().and_then(|run| run.tracer) {
            tracer.end(done);
        }
    }
}

impl Deref for Span<'_> {
    type Target = Run;

    fn deref(&self) -> &Run {
        self.inner.as_deref().unwrap_or(self.outer)
    }
}

impl Drop for Span<'_> {
    fn drop(&mut self) {
        self.close(Done::Left);
    }
}
