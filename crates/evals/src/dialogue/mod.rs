//! Plays a case against an agent. The harness's agent and a plain one differ only in how they take a turn.

pub(crate) mod input;
mod recorder;
mod states;

use std::sync::{Arc, Mutex};

use recorder::Recorder;
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::{
    Agent, AgentBuilder, Block, EventSink, Hook, Limits, Message, Outcome, Run, Sandbox, Tool, async_trait,
    lock,
};

use crate::trajectory::Session;
use crate::{Case, Context, Result, Task, TaskOutput};

/// An agent under test.
#[async_trait]
pub(crate) trait Subject: Sync {
    /// Starts a conversation with an agent that also has `rig`.
    async fn open(&self, rig: Rig) -> Result<Box<dyn Speaker>>;
}

/// What a case adds to the agent.
pub(crate) struct Rig {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) hooks: Vec<Arc<dyn Hook>>,
}

/// An agent in a conversation.
#[async_trait]
pub(crate) trait Speaker: Send {
    /// Takes a turn, and tells `run` of everything in it.
    async fn answer(&mut self, input: Vec<Block>, run: &Run) -> Result<Outcome>;

    /// Ends whatever the agent has started.
    async fn close(&mut self) {}
}

/// A conversation that is being recorded.
pub(crate) struct Dialogue {
    speaker: Box<dyn Speaker>,
    observer: Arc<Observer>,
    run: Run,
}

/// Learns from the main agent what its events do not say.
#[derive(Default)]
struct Observer {
    recorder: Mutex<Recorder>,
    sandbox: Mutex<Option<Arc<dyn Sandbox>>>,
}

/// Runs a case from its first prompt to the states at its end.
pub(crate) async fn play(subject: &dyn Subject, case: &Case, cx: &Context) -> Result<TaskOutput> {
    let input = input::blocks(&case.input, &cx.directory)?;
    let mut dialogue = Dialogue::open(subject, case, cx).await?;
    dialogue.say_blocks(input).await?;
    for prompt in &case.follow_ups {
        dialogue.say(prompt).await?;
    }
    dialogue.finish(cx).await
}

impl Dialogue {
    pub(crate) async fn open(subject: &dyn Subject, case: &Case, cx: &Context) -> Result<Self> {
        let observer = Arc::new(Observer::default());
        let session_id = case.session_id.clone().or(case.name.clone()).unwrap_or_else(|| "session".into());
        lock(&observer.recorder).session = Session { traces: Vec::new(), session_id };
        let rig = Rig { tools: Vec::new(), hooks: vec![observer.clone()] };
        let watcher = observer.clone();
        let watch: EventSink = Arc::new(move |event| lock(&watcher.recorder).observe(event));
        Ok(Self { speaker: subject.open(rig).await?, observer, run: cx.run.watched_by(watch) })
    }

    pub(crate) async fn say(&mut self, text: &str) -> Result<()> {
        self.say_blocks(vec![text.into()]).await
    }

    async fn say_blocks(&mut self, input: Vec<Block>) -> Result<()> {
        let prompt = Message::user(input.clone()).text();
        lock(&self.observer.recorder).begin_turn();
        let outcome = self.speaker.answer(input, &self.run).await?;
        lock(&self.observer.recorder).end_turn(prompt, outcome);
        Ok(())
    }

    pub(crate) async fn finish(mut self, cx: &Context) -> Result<TaskOutput> {
        let sandbox = lock(&self.observer.sandbox).take();
        let states = states::capture(sandbox, cx).await;
        self.speaker.close().await;
        let output = std::mem::take(&mut *lock(&self.observer.recorder)).finish();
        Ok(TaskOutput { environment_state: Some(states?).filter(|states| !states.is_empty()), ..output })
    }
}

#[async_trait]
impl Hook for Observer {
    async fn before_invocation(&self, cx: &mut Scope<'_>, _: &mut BeforeInvocation) -> HookResult {
        let mut recorder = lock(&self.recorder);
        // Subagents come later.
        if recorder.system_prompt.is_none() && recorder.session.traces.is_empty() {
            recorder.system_prompt = Some(cx.agent.system_prompt().to_owned());
            recorder.tools = cx.agent.tool_specs().to_vec();
            *lock(&self.sandbox) = cx.agent.tool_context("", cx.run).sandbox().ok().cloned();
        }
        Ok(())
    }
}

/// Runs each case on a new agent from one builder. They share its tools and its sandbox.
#[derive(Clone)]
pub struct AgentTask {
    /// What each agent is built from.
    pub agent: AgentBuilder,
    /// Bounds on each turn.
    pub limits: Limits,
}

impl AgentTask {
    /// With no limits.
    pub fn new(agent: AgentBuilder) -> Self {
        Self { agent, limits: Limits::default() }
    }
}

#[async_trait]
impl Task for AgentTask {
    async fn run(&self, case: &Case, cx: &Context) -> Result<TaskOutput> {
        if case.workspace.is_some() || !case.files.is_empty() {
            return Err(crate::Error::new("`workspace` and `files` need a `HarnessTask`"));
        }
        play(self, case, cx).await
    }

    /// It cannot see a change in the code of a tool or a hook.
    async fn fingerprint(&self) -> Result<Option<String>> {
        let AgentBuilder { model, system_prompt, tools, .. } = &self.agent;
        let tools: Vec<_> = tools.iter().map(|tool| tool.spec()).collect();
        Ok(Some(format!("{:?}", (model.id(), system_prompt, tools, self.limits))))
    }
}

#[async_trait]
impl Subject for AgentTask {
    async fn open(&self, rig: Rig) -> Result<Box<dyn Speaker>> {
        let mut agent = self.agent.clone();
        agent.tools.extend(rig.tools);
        agent.hooks.extend(rig.hooks);
        Ok(Box::new((agent.build(), self.limits)))
    }
}

#[async_trait]
impl Speaker for (Agent, Limits) {
    async fn answer(&mut self, input: Vec<Block>, run: &Run) -> Result<Outcome> {
        Ok(self.0.invoke(input, &run.clone().within(self.1)).await?)
    }
}
