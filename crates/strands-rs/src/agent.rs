//! The agent that a program holds.

use std::fmt;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use strands_context::{Compaction, Context};
use strands_core::trace::Tracer;
use strands_core::{
    Change, Event, EventSink, Interrupt, Limits, Message, Model, RetryPolicy, Run, Start, State, ToolResult,
    ToolSpec, ToolUse,
};

use crate::{AgentBuilder, AgentStream, Error, Invocation, Prompt, Result};

/// A model, its tools and a conversation.
///
/// An invocation borrows the agent mutably, so two cannot overlap. For work in parallel, build more agents
/// from clones of one [`AgentBuilder`].
pub struct Agent {
    pub(crate) core: strands_core::Agent,
    pub(crate) context: Context,
    pub(crate) description: String,
    pub(crate) limits: Limits,
    pub(crate) retry: RetryPolicy,
    pub(crate) watchers: Vec<EventSink>,
    pub(crate) tracer: Option<Arc<dyn Tracer>>,
    #[cfg(feature = "multiagent")]
    pub(crate) has_session: bool,
}

impl Agent {
    /// Starts to build an agent.
    pub fn builder() -> AgentBuilder {
        AgentBuilder::default()
    }

    /// Answers a prompt, running tools as the model asks. Await the result, or first set options on it.
    pub fn invoke(&mut self, prompt: impl Into<Prompt>) -> Invocation<'_> {
        Invocation::new(self, Start::Input(prompt.into().0))
    }

    /// Like [`Agent::invoke`], giving each event as it happens.
    pub fn stream(&mut self, prompt: impl Into<Prompt>) -> AgentStream<'_> {
        self.invoke(prompt).stream()
    }

    /// Answers a prompt with a value of the type `T`. [`Invocation::output`] has more options.
    pub async fn extract<T>(&mut self, prompt: impl Into<Prompt>) -> Result<T>
    where
        T: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let result = self.invoke(prompt).output::<T>().await?;
        result.output.ok_or(Error::Stopped(result.stop_reason))
    }

    /// Goes on after a pause, with answers by [`Interrupt::id`]. An interrupt without one is raised again.
    pub fn resume(
        &mut self,
        answers: impl IntoIterator<Item = (impl Into<String>, impl Into<Value>)>,
    ) -> Invocation<'_> {
        let answers = answers.into_iter().map(|(id, answer)| (id.into(), answer.into()));
        Invocation::new(self, Start::Answers(answers.collect()))
    }

    /// The questions that the agent has paused for, in this process or, with a session, an earlier one.
    pub fn interrupts(&self) -> Vec<Interrupt> {
        self.core.interrupts()
    }

    /// Gives up on a pause. The calls that waited never run, and the model reads that they were interrupted.
    pub async fn dismiss_interrupts(&mut self) -> Result<()> {
        let run = self.run(Vec::new());
        self.core.close_interrupted_calls(&run).await?;
        self.save().await
    }

    /// Calls a tool directly, through the agent's hooks and interventions. The call stays out of the history.
    pub async fn call_tool(&self, name: &str, input: Value) -> ToolResult {
        self.core.tool_context(&ToolUse::new_id(), &self.run(Vec::new())).call_tool(name, input).await
    }

    /// Has the model summarize all but the newest messages now, whatever the policy. It dismisses any pause.
    pub async fn compact(&mut self) -> Result<Compaction> {
        let run = self.run(Vec::new());
        let done = self.context.compact(&mut self.core, None, &run).await?;
        done.ok_or(Error::Stopped(strands_core::StopReason::Cancelled))
    }

    /// Empties the history, in the session too. The state stays.
    pub async fn clear(&mut self) -> Result<()> {
        self.dismiss_interrupts().await?;
        let change = Change::Replace { start: 0, end: self.messages().len(), messages: Vec::new() };
        Ok(self.core.commit(change, &self.run(Vec::new())).await?)
    }

    /// Writes changes to [`Agent::state`] to the session now, rather than with the next invocation.
    pub async fn save(&mut self) -> Result<()> {
        Ok(self.core.record_state(&self.run(Vec::new())).await?)
    }

    /// The history.
    pub fn messages(&self) -> &[Arc<Message>] {
        self.core.conversation().messages()
    }

    /// The values that are kept with the conversation, out of the model's sight.
    pub fn state(&self) -> &State {
        self.core.conversation().state()
    }

    /// What the model is told about each tool.
    pub fn tools(&self) -> &[ToolSpec] {
        self.core.tool_specs()
    }

    /// The model.
    pub fn model(&self) -> &Arc<dyn Model> {
        self.core.model()
    }

    /// Its name, which is `agent` unless one was set.
    pub fn name(&self) -> &str {
        self.core.name()
    }

    /// What it is for. Empty unless that was set.
    pub fn description(&self) -> &str {
        &self.description
    }

    pub(crate) fn check_price(&self, limits: Limits) -> Result<()> {
        if limits.cost.is_some() && self.model().price().is_none() {
            let text =
                format!("a cost limit cannot be enforced: the price of {} is unknown", self.model().id());
            return Err(Error::invalid(text, "set it with `ModelConfig::price`, or limit tokens instead"));
        }
        Ok(())
    }

    /// A run whose events go to the agent's watchers and to `more`.
    pub(crate) fn run(&self, mut more: Vec<EventSink>) -> Run {
        more.extend_from_slice(&self.watchers);
        let mut run = Run::new(move |event: Event| {
            if let Some((last, others)) = more.split_last() {
                others.iter().for_each(|watcher| watcher(event.clone()));
                last(event);
            }
        });
        (run.retry, run.tracer) = (self.retry, self.tracer.clone());
        run
    }
}

impl From<Agent> for strands_core::Agent {
    /// The loop with its tools, hooks and session. Limits, retries and events are then up to whoever runs it.
    fn from(agent: Agent) -> Self {
        agent.core
    }
}

impl fmt::Debug for Agent {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Agent").field("name", &self.name()).field("model", &self.model().id()).finish()
    }
}
