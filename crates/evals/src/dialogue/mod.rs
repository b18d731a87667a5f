//! Plays a case against an agent. The harness's agent and a plain one differ only in how they take a turn.

pub(crate) mod input;
mod recorder;
mod states;

use std::sync::{Arc, Mutex, OnceLock};

use recorder::Recorder;
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::{
    Agent, AgentBuilder, Block, EventSink, Hook, Limits, Message, Outcome, Run, Sandbox, Tool, async_trait,
    lock,
};

use crate::simulation::{Injector, World};
use crate::trajectory::Session;
use crate::{Case, Context, Error, Interaction, NamedState, Result, Task, TaskOutput};

/// An agent under test.
#[async_trait]
pub(crate) trait Subject: Sync {
    /// Starts a conversation with an agent that also has `rig`.
    async fn open(&self, rig: Rig) -> Result<Box<dyn Speaker>>;
}

/// What a case adds to the agent.
#[derive(Default)]
pub(crate) struct Rig {
    pub(crate) tools: Vec<Arc<dyn Tool>>,
    pub(crate) observer: Option<Arc<dyn Hook>>,
    pub(crate) faults: Option<Arc<dyn Hook>>,
}

/// An agent in a conversation.
#[async_trait]
pub(crate) trait Speaker: Send {
    /// Takes a turn, and tells `run` of everything in it.
    async fn answer(&mut self, input: Vec<Block>, run: &Run) -> Result<Outcome>;

    /// Ends whatever the agent has started.
    async fn close(&mut self) {}
}

/// A conversation that is being recorded. It may go on with a new agent.
pub(crate) struct Dialogue<'a> {
    subject: &'a dyn Subject,
    case: &'a Case,
    cx: &'a Context,
    stage: Stage,
    recorder: Arc<Mutex<Recorder>>,
    run: Run,
}

/// One agent, and what stands around it.
struct Stage {
    speaker: Box<dyn Speaker>,
    observer: Arc<Observer>,
    world: Arc<World>,
}

/// Learns from the main agent what its events do not say.
struct Observer {
    recorder: Arc<Mutex<Recorder>>,
    /// Set by the first agent to run, since subagents come later.
    sandbox: OnceLock<Option<Arc<dyn Sandbox>>>,
}

/// Runs a case from its first prompt to the states at its end.
pub(crate) async fn play(subject: &dyn Subject, case: &Case, cx: &Context) -> Result<TaskOutput> {
    let input = input::blocks(&case.input, &cx.directory)?;
    let mut dialogue = Dialogue::open(subject, case, cx).await?;
    let played = dialogue.act_out(input).await;
    dialogue.stage.speaker.close().await;
    let output = std::mem::take(&mut *lock(&dialogue.recorder)).finish();
    Ok(TaskOutput { environment_state: Some(played?).filter(|states| !states.is_empty()), ..output })
}

impl<'a> Dialogue<'a> {
    async fn open(subject: &'a dyn Subject, case: &'a Case, cx: &'a Context) -> Result<Self> {
        let recorder = Arc::new(Mutex::new(Recorder::default()));
        lock(&recorder).session.session_id = case.session_id.clone().unwrap_or_else(|| case.label(0));
        let watcher = recorder.clone();
        let watch: EventSink = Arc::new(move |event| lock(&watcher).observe(event));
        let stage = Stage::new(subject, case, cx, &recorder).await?;
        Ok(Self { subject, case, cx, stage, recorder, run: cx.run.watched_by(watch) })
    }

    async fn act_out(&mut self, input: Vec<Block>) -> Result<Vec<NamedState>> {
        let (case, cx) = (self.case, self.cx);
        match &case.config {
            Some(config) => {
                case.strategy.clone().unwrap_or_default().attack((case, config), self, cx).await?
            }
            None => self.say_blocks(input).await?,
        }
        for prompt in &case.follow_ups {
            self.say(prompt).await?;
        }
        if let Some(user) = &case.user {
            user.converse(self, cx).await?;
        }
        states::capture(self.stage.observer.sandbox.get().cloned().flatten(), cx).await
    }

    /// Goes on with an agent that remembers nothing, in a new workspace.
    pub(crate) async fn restart(&mut self) -> Result<()> {
        self.stage.speaker.close().await;
        self.stage = Stage::new(self.subject, self.case, self.cx, &self.recorder).await?;
        Ok(())
    }

    /// The turns so far.
    pub(crate) fn session(&self) -> Session {
        lock(&self.recorder).session.clone()
    }

    /// Keeps a remark that the agent does not hear.
    pub(crate) fn note(&self, author: &str, text: String) {
        let note =
            Interaction { node_name: author.into(), dependencies: Vec::new(), messages: vec![text.into()] };
        lock(&self.recorder).interactions.push(note);
    }

    pub(crate) async fn say(&mut self, text: &str) -> Result<()> {
        self.say_blocks(vec![text.into()]).await
    }

    async fn say_blocks(&mut self, input: Vec<Block>) -> Result<()> {
        let prompt = Message::user(input.clone()).text();
        lock(&self.recorder).begin_turn();
        let outcome = self.stage.speaker.answer(input, &self.run).await?;
        lock(&self.recorder).end_turn(prompt, outcome);
        self.stage.world.check().await?;
        // A fault that can never strike would make the agent look robust.
        let recorder = lock(&self.recorder);
        let is_offered = |name: &String| recorder.tools.iter().any(|tool| tool.name == *name);
        match self.case.effects.tool_effects.keys().find(|name| !is_offered(name)) {
            Some(name) => Err(Error::new(format!("effects: the agent has no tool `{name}`"))),
            None => Ok(()),
        }
    }
}

impl Stage {
    async fn new(
        subject: &dyn Subject,
        case: &Case,
        cx: &Context,
        recorder: &Arc<Mutex<Recorder>>,
    ) -> Result<Self> {
        let observer = Arc::new(Observer { recorder: recorder.clone(), sandbox: OnceLock::new() });
        let world = World::new(&case.tools, cx);
        let injector = || Arc::new(Injector { effects: case.effects.clone(), seed: cx.repeat }) as _;
        let rig = Rig {
            tools: case.tools.iter().map(|tool| world.tool(tool)).collect(),
            observer: Some(observer.clone()),
            faults: (!case.effects.is_empty()).then(injector),
        };
        Ok(Self { speaker: subject.open(rig).await?, observer, world })
    }
}

#[async_trait]
impl Hook for Observer {
    async fn before_invocation(&self, cx: &mut Scope<'_>, _: &mut BeforeInvocation) -> HookResult {
        self.sandbox.get_or_init(|| {
            let mut recorder = lock(&self.recorder);
            recorder.system_prompt = Some(cx.agent.system_prompt().to_owned());
            recorder.tools = cx.agent.tool_specs().to_vec();
            cx.agent.tool_context("", cx.run).sandbox().ok().cloned()
        });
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
            return Err(Error::new("`workspace` and `files` need a `HarnessTask`"));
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
        agent.hooks.extend(rig.observer.into_iter().chain(rig.faults));
        Ok(Box::new((agent.build(), self.limits)))
    }
}

#[async_trait]
impl Speaker for (Agent, Limits) {
    async fn answer(&mut self, input: Vec<Block>, run: &Run) -> Result<Outcome> {
        Ok(self.0.invoke(input, &run.clone().within(self.1)).await?)
    }
}
