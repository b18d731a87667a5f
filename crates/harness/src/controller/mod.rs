//! The session controller: every front end sends the same commands and reads the same updates.
//!
//! One task owns the agent. While a turn runs, that task still takes commands: it acts at once on those that
//! steer, cancel or approve, and queues the rest.

mod changes;
mod extraction;
mod fork;
mod inbox;
mod meter;
mod protocol;
mod relay;
mod reshape;
mod rewind;
mod slash;
mod switch;
mod team;
mod turn;

use std::sync::{Arc, Weak};

pub use extraction::Extraction;
pub use fork::Fork;
pub(crate) use fork::Seed;
use futures_util::future::BoxFuture;
use inbox::{Inbox, Job};
pub(crate) use meter::Meter;
pub use protocol::{Command, SessionInfo, TurnReport, Update};
pub use relay::{Backend, Relay};
use strands_core::text::estimate_tokens;
use strands_core::{Agent, AgentError, Run, Spend};
use tokio::sync::mpsc;

use crate::agents::Address;
use crate::assemble::{Role, assemble};
use crate::background::Tasks;
use crate::checkpoints::Timeline;
use crate::commands::{self, View};
use crate::link::{Link, Updates};
use crate::plugins::todos::{self, Todo};
use crate::services::{Origin, Services};
use crate::{Result, Setup, context};

/// A handle on a running session. Dropping the last clone closes the session.
#[derive(Debug, Clone)]
pub struct Controller(mpsc::UnboundedSender<Command>);

impl Controller {
    /// Opens or resumes a session, and runs it on the current Tokio runtime.
    pub async fn start(setup: Setup) -> Result<(Self, Updates)> {
        if let Some(backend) = setup.parts.backend.clone() {
            return backend(setup).await;
        }
        Self::launch(setup, None).await.map(|(_, controller, updates)| (controller, updates))
    }

    /// Also gives the agent's id. It is boxed because a session can launch another.
    fn launch(setup: Setup, seed: Option<Seed>) -> BoxFuture<'static, Result<(String, Self, Updates)>> {
        Box::pin(async move {
            let (sender, commands) = mpsc::unbounded_channel();
            let (link, updates) = Link::open(setup.parts.secrets.clone());
            let watcher = if setup.options.live_forks { Arc::downgrade(&link) } else { Weak::new() };
            let address = Address::Conversation { commands: sender.downgrade(), watcher };
            let roster = seed.as_ref().map(|seed| seed.roster.clone()).unwrap_or_default();
            let name = seed.as_ref().map_or(setup.profile.display_name(), |seed| &seed.name).to_owned();
            let member = Arc::new(roster.join(&name, None, address));
            let services = Services::start(setup, Origin::New(link, member)).await?;
            let (session, warnings) = match Live::open(services.clone(), seed).await {
                Ok(opened) => opened,
                Err(error) => {
                    services.close().await;
                    return Err(error);
                }
            };
            session.introduce(warnings, &name);
            let inbox = Inbox::new(commands, session.view());
            tokio::spawn(session.serve(inbox));
            Ok((services.member.id.clone(), Self(sender), updates))
        })
    }

    /// Does nothing once the session has closed.
    pub fn send(&self, command: Command) {
        let _ = self.0.send(command);
    }
}

/// A session, inside the task that owns it.
struct Live {
    services: Arc<Services>,
    tasks: Arc<Tasks>,
    agent: Agent,
    spend: Spend,
    meter: Arc<Meter>,
    /// Results that a cancelled or failed turn left behind wait for the next prompt.
    may_continue: bool,
    catalogued: bool,
    /// Whether the journal has the start of the running turn. One that is refused earlier leaves no trace, or an
    /// empty session would become the latest.
    has_begun: bool,
    /// As the journal had them when it was last read.
    interruptions: Vec<usize>,
    /// Whether the journal has records, from another process, that the conversation lacks.
    is_behind: bool,
}

impl Live {
    /// Also gives what could not be read. The front end hears nothing yet.
    async fn open(services: Arc<Services>, seed: Option<Seed>) -> Result<(Self, Vec<String>)> {
        let tasks = Tasks::new(Some(services.link.clone()));
        let agent = checked_agent(&services, &tasks)?;
        let (spend, meter) = Default::default();
        let mut session = Self {
            services,
            tasks,
            agent,
            spend,
            meter,
            may_continue: false,
            catalogued: false,
            has_begun: false,
            interruptions: Vec::new(),
            is_behind: false,
        };
        let warnings = session.read_journal().await?;
        if let Some(seed) = seed {
            session.plant(seed).await?;
        }
        Ok((session, warnings))
    }

    async fn serve(mut self, mut inbox: Inbox) {
        loop {
            let job = tokio::select! {
                biased;
                job = inbox.next() => job,
                () = self.tasks.result_ready(), if self.may_continue => Some(Job::Turn(Vec::new())),
            };
            let Some(job) = job else { break };
            // Boxed, so that an idle session does not hold the room that its largest job needs.
            let last = Box::pin(self.work(job, &mut inbox)).await;
            inbox.view = self.view();
            last.transpose()
                .into_iter()
                .for_each(|last| self.services.link.send(last.unwrap_or_else(Update::Failed)));
        }
        inbox.close().await;
        let services = self.services.clone();
        Box::pin(self.wind_up(true)).await;
        services.close().await;
        let link = services.link.clone();
        // Releases the session's lock, so that whoever hears `Closed` can open it again.
        drop(services);
        link.send(Update::Closed);
    }

    /// Does a job, and gives the update that ends it. The large ones are boxed, to keep a running turn small.
    async fn work(&mut self, job: Job, inbox: &mut Inbox) -> Result<Option<Update>> {
        Ok(Some(match job {
            Job::Turn(input) => Update::TurnEnded(self.turn(input, "", None, self.new_run(), inbox).await),
            Job::Steered(input) => {
                let mut run = self.new_run();
                run.is_relayed = true;
                Update::TurnEnded(self.turn(input, "", None, run, inbox).await)
            }
            Job::Extract(input, wanted) => {
                Update::TurnEnded(self.turn(input, "", Some(wanted), self.new_run(), inbox).await)
            }
            Job::Typed(input) => {
                let text = input.text.clone();
                Update::TurnEnded(self.turn(input.into_blocks(), &text, None, self.new_run(), inbox).await)
            }
            Job::Shell(script) => {
                let run = self.new_run();
                Update::Shell(
                    inbox
                        .attend(&run, Box::pin(commands::shell::run(&script, &self.services, &run.cancel)))
                        .await?,
                )
            }
            Job::Slash(spec, arguments) => {
                return Ok(Box::pin(self.obey(spec, &arguments, inbox)).await?.map(Update::Responded));
            }
            Job::Resume(entry) => Update::Responded(Box::pin(self.resume(&entry)).await?),
            Job::SetVariables(variables) => {
                Update::Responded(Box::pin(self.set_variables(&variables)).await?)
            }
            Job::Compact => Update::Compacted(Box::pin(self.compact(inbox)).await?),
            Job::Reconfigure(setup) => return Box::pin(self.reconfigure(*setup)).await.map(|()| None),
            Job::Rewind { target, force } => Update::Rewound(Box::pin(self.rewind(target, force)).await?),
            Job::ListTurns => Update::Turns(self.on_timeline(Timeline::turns).await?),
            Job::Diff { turn } => Update::Diff(self.diff(turn).await?),
        }))
    }

    /// Ends the session's own work, and saves what it consumed.
    async fn wind_up(mut self, with_memory: bool) {
        self.tasks.cancel_all().await;
        self.settle_checkpoint().await;
        self.record_late_spend(self.meter.take_spend());
        if with_memory {
            self.close_memory();
        }
    }

    async fn compact(&mut self, inbox: &mut Inbox) -> Result<context::Compaction> {
        self.catch_up().await?;
        let run = self.new_run();
        let compaction = inbox.attend(&run, context::compact(&mut self.agent, &self.services, &run)).await;
        let spend = self.meter.take_spend();
        self.spend += spend;
        if let Some(session) =
            self.services.session.as_ref().filter(|_| {
                spend != Spend::default() || compaction.as_ref().is_ok_and(|done| done.messages > 0)
            })
        {
            session.end_turn(None, spend).map_err(AgentError::Record)?;
        }
        compaction
    }

    fn new_run(&self) -> Run {
        let (setup, link) = (&self.services.setup, self.services.link.clone());
        let meter = self.meter.clone();
        let shown = self.services.session.as_ref().map(|session| session.shown());
        link.save_through(shown.clone());
        let watch = move |event| {
            meter.observe(&event);
            shown.iter().for_each(|shown| shown.observe(&event));
            link.send(Update::Event(event));
        };
        let mut run = Run::new(watch).with_limits(setup.options.limits);
        run.retry = setup.profile.agent_config.retry_policy();
        run.tracer = self.services.tracer();
        run.is_relayed = setup.options.tenant;
        run
    }

    async fn reconfigure(&mut self, setup: Setup) -> Result<()> {
        let services = Services::start(setup, Origin::Same(&self.services)).await?;
        let mut agent = checked_agent(&services, &self.tasks)?;
        agent.replace_conversation(self.agent.replace_conversation(Default::default()));
        if services.memory.as_ref().map(Arc::as_ptr) != self.services.memory.as_ref().map(Arc::as_ptr) {
            self.close_memory();
        }
        (self.services, self.agent) = (services, agent);
        self.announce();
        Ok(())
    }

    /// Stops extraction, and counts what it has consumed since the last turn.
    fn close_memory(&mut self) {
        let Some(memory) = &self.services.memory else { return };
        memory.close();
        self.record_late_spend(memory.take_spend());
    }

    fn record_late_spend(&mut self, spend: Spend) {
        self.spend += spend;
        if let Some(session) = self.services.session.as_ref().filter(|_| spend != Spend::default())
            && let Err(error) = session.record_spend(spend)
        {
            self.services.link.warn(format!("cannot save the session's usage: {error}"));
        }
    }

    /// Takes the conversation from the journal, and says what could not be read.
    async fn read_journal(&mut self) -> Result<Vec<String>> {
        let Some(session) = &self.services.session else { return Ok(Vec::new()) };
        let mut history = session.load()?;
        self.load_changes(&mut history).await?;
        self.tasks.restore(history.conversation.state());
        self.agent.replace_conversation(history.conversation);
        (self.spend, self.interruptions) = (history.spend, history.interruptions);
        Ok(history.warnings)
    }

    /// Takes in the turns that other processes have added to a session in a bucket.
    async fn catch_up(&mut self) -> Result<()> {
        let Some(session) = &self.services.session else { return Ok(()) };
        self.is_behind |= session.catch_up().await?;
        if self.is_behind {
            self.tasks.cancel_all().await;
            let warnings = self.read_journal().await?;
            self.is_behind = false;
            self.show_transcript(warnings);
        }
        Ok(())
    }

    fn show_transcript(&self, warnings: Vec<String>) {
        warnings.into_iter().for_each(|warning| self.services.link.warn(warning));
        if !self.interruptions.is_empty() {
            self.services.link.send(Update::Interruptions(self.interruptions.clone()));
        }
        self.services.link.send(Update::Transcript(self.agent.conversation().messages().to_vec()));
    }

    fn view(&self) -> Arc<View> {
        self.meter.measure(&self.agent);
        Arc::new(View {
            info: self.info(),
            services: self.services.clone(),
            tasks: self.tasks.clone(),
            model: self.agent.model().clone(),
            state: self.agent.conversation().state().clone(),
            meter: self.meter.clone(),
            system_tokens: estimate_tokens(self.agent.system_prompt()),
            seed: self.services.setup.options.live_forks.then(|| self.seed()),
        })
    }

    fn announce(&self) {
        self.services.gate.announce();
        self.services.link.send(Update::Ready(self.info()));
    }

    fn info(&self) -> Box<SessionInfo> {
        let services = &self.services;
        Box::new(SessionInfo {
            session_id: services.session.as_ref().map(|session| session.id().to_owned()),
            agent_id: services.member.id.clone(),
            model: self.agent.model().id().to_owned(),
            efforts: services
                .capabilities(&services.model_name)
                .map(|model| model.efforts)
                .unwrap_or_default(),
            tools: self.agent.tool_specs().to_vec(),
            mcp: services.mcp.status(),
            skills: services.skills.list(),
            setup: services.setup.clone(),
            spend: self.spend,
            context_tokens: self.agent.context_tokens(),
            todos: Todo::list(&self.agent.conversation().state().get(todos::STATE_KEY)),
        })
    }
}

/// The main agent, provided that the run's limits can be enforced on it.
fn checked_agent(services: &Arc<Services>, tasks: &Arc<Tasks>) -> Result<Agent> {
    let agent = assemble(services, &Role::default(), tasks)?;
    services.check_price(&**agent.model())?;
    Ok(agent)
}
