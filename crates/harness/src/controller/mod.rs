//! The session controller: every front end sends the same commands and reads the same updates.
//!
//! One task owns the agent. While a turn runs, that task still takes commands: it acts at once on those that
//! steer, cancel or approve, and queues the rest.

mod inbox;
mod protocol;
mod rewind;

use std::sync::Arc;

use inbox::{Inbox, Job};
pub use protocol::{Command, SessionInfo, TurnReport, Update};
use strands_core::{Agent, AgentError, Block, Message, Outcome, Run, Spend, StopReason};
use tokio::sync::mpsc;

use crate::assemble::{Role, assemble};
use crate::background::Tasks;
use crate::checkpoints::Timeline;
use crate::link::Link;
use crate::services::Services;
use crate::{Error, Result, Setup, context};

/// A handle on a running session. Dropping the last clone closes the session.
#[derive(Debug, Clone)]
pub struct Controller(mpsc::UnboundedSender<Command>);

/// A session's updates, in order. The session never waits for its reader, so read them as they come.
pub type Updates = mpsc::UnboundedReceiver<Update>;

impl Controller {
    /// Opens or resumes a session, and runs it on the current Tokio runtime.
    pub async fn start(setup: Setup) -> Result<(Self, Updates)> {
        let (updates_sender, updates) = mpsc::unbounded_channel();
        let (sender, commands) = mpsc::unbounded_channel();
        let link = Link::new(updates_sender, setup.parts.secrets.clone());
        let services = Services::start(setup, link.clone(), None).await?;
        let tasks = Tasks::new(Some(link.clone()));
        let agent = match checked_agent(&services, &tasks) {
            Ok(agent) => agent,
            Err(error) => {
                services.close().await;
                return Err(error);
            }
        };
        let mut session = Live { services, tasks, agent, spend: Spend::default() };
        if let Err(error) = session.load() {
            session.services.close().await;
            return Err(error);
        }
        session.announce();
        let inbox = Inbox::new(commands, link, session.services.gate.grants().clone());
        tokio::spawn(session.serve(inbox));
        Ok((Self(sender), updates))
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
}

impl Live {
    async fn serve(mut self, mut inbox: Inbox) {
        let link = self.services.link.clone();
        // Results that a cancelled or failed turn left behind wait for the next prompt.
        let mut may_continue = false;
        loop {
            let job = tokio::select! {
                biased;
                job = inbox.next() => job,
                () = self.tasks.result_ready(), if may_continue => Some(Job::Turn(Vec::new())),
            };
            match job {
                Some(Job::Turn(input)) => may_continue = self.turn(input, &mut inbox).await,
                Some(Job::Compact) => {
                    link.send(self.compact(&mut inbox).await.map_or_else(Update::Failed, Update::Compacted));
                }
                Some(Job::Reconfigure(setup)) => {
                    self.reconfigure(*setup).await.unwrap_or_else(|error| link.send(Update::Failed(error)));
                }
                Some(Job::Rewind { target, force }) => {
                    may_continue = false;
                    link.send(self.rewind(target, force).await.map_or_else(Update::Failed, Update::Rewound));
                }
                Some(Job::ListTurns) => {
                    link.send(
                        self.on_timeline(Timeline::turns).await.map_or_else(Update::Failed, Update::Turns),
                    );
                }
                Some(Job::Diff { turn }) => {
                    let diff = self.on_timeline(move |timeline| timeline.diff(turn)).await;
                    link.send(diff.map_or_else(Update::Failed, Update::Diff));
                }
                None => break,
            }
        }
        self.tasks.cancel_all().await;
        self.settle_checkpoint().await;
        self.close_memory();
        self.services.close().await;
        // Releases the session's lock, so that whoever hears `Closed` can open it again.
        drop(self);
        link.send(Update::Closed);
    }

    /// Runs one turn, and says whether it ended of its own accord.
    async fn turn(&mut self, input: Vec<Block>, inbox: &mut Inbox) -> bool {
        let run = self.new_run();
        self.services.link.send(Update::TurnStarted { input: input.clone() });
        let mut outcome = inbox.attend(&run, self.invoke(input, &run)).await;
        let stop_reason = outcome.as_ref().ok().map(|outcome| outcome.stop_reason);
        if !self.services.setup.detaches_tasks() {
            self.tasks.cancel_all().await;
        }

        self.settle_checkpoint().await;

        let mut spend = run.spend();
        spend += self.services.memory.as_ref().map(|memory| memory.take_spend()).unwrap_or_default();
        self.spend += spend;
        if let Some(session) = &self.services.session {
            let saved = session.end_turn(stop_reason, spend).map_err(AgentError::Record);
            outcome = outcome.and_then(|outcome| Ok(saved.map(|()| outcome)?));
        }
        self.services.link.send(Update::TurnEnded(TurnReport { outcome, spend, session_spend: self.spend }));
        stop_reason == Some(StopReason::EndTurn)
    }

    async fn invoke(&mut self, input: Vec<Block>, run: &Run) -> Result<Outcome> {
        if let Some(session) = &self.services.session {
            session.begin_turn(&Message::user(input.clone()).text()).map_err(AgentError::Record)?;
            // What background tasks change from here on belongs to this turn.
            self.settle_checkpoint().await;
        }
        if self.services.setup.profile.builtin_tools.shell.0.is_some() {
            self.services.sandbox.warm_up();
        }
        if run.cancel.run_until_cancelled(self.services.mcp.refresh()).await == Some(true) {
            let mut agent = checked_agent(&self.services, &self.tasks)?;
            agent.replace_conversation(self.agent.replace_conversation(Default::default()));
            self.agent = agent;
            self.services.link.send(Update::ToolsChanged(self.info()));
        }
        Ok(self.agent.invoke(input, run).await?)
    }

    async fn compact(&mut self, inbox: &mut Inbox) -> Result<context::Compaction> {
        let run = self.new_run();
        let compaction = inbox.attend(&run, context::compact(&mut self.agent, &self.services, &run)).await;
        self.spend += run.spend();
        if let Some(session) = self.services.session.as_ref().filter(|_| {
            run.spend() != Spend::default() || compaction.as_ref().is_ok_and(|done| done.messages > 0)
        }) {
            session.end_turn(None, run.spend()).map_err(AgentError::Record)?;
        }
        compaction
    }

    fn new_run(&self) -> Run {
        let (setup, link) = (&self.services.setup, self.services.link.clone());
        let mut run =
            Run::new(move |event| link.send(Update::Event(event))).with_limits(setup.options.limits);
        run.retry = setup.profile.agent_config.retry_policy();
        run
    }

    async fn reconfigure(&mut self, setup: Setup) -> Result<()> {
        let services = Services::start(setup, self.services.link.clone(), Some(&self.services)).await?;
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
        let spend = memory.take_spend();
        self.spend += spend;
        if let Some(session) = self.services.session.as_ref().filter(|_| spend != Spend::default())
            && let Err(error) = session.record_spend(spend)
        {
            self.services.link.warn(format!("cannot save the session's usage: {error}"));
        }
    }

    /// Takes the conversation from the journal.
    fn load(&mut self) -> Result<()> {
        if let Some(session) = &self.services.session {
            let history = session.load()?;
            history.warnings.into_iter().for_each(|warning| self.services.link.warn(warning));
            self.tasks.restore(history.conversation.state());
            self.agent.replace_conversation(history.conversation);
            self.spend = history.spend;
        }
        self.services.link.send(Update::Transcript(self.agent.conversation().messages().to_vec()));
        Ok(())
    }

    fn announce(&self) {
        self.services.gate.announce();
        self.services.link.send(Update::Ready(self.info()));
    }

    fn info(&self) -> Box<SessionInfo> {
        let services = &self.services;
        Box::new(SessionInfo {
            session_id: services.session.as_ref().map(|session| session.id().to_owned()),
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
        })
    }
}

/// The main agent, provided that the run's limits can be enforced on it.
fn checked_agent(services: &Arc<Services>, tasks: &Arc<Tasks>) -> Result<Agent> {
    let agent = assemble(services, &Role::default(), tasks)?;
    let model = agent.model();
    if services.setup.options.limits.cost.is_some() && model.price().is_none() {
        return Err(Error::new(format!(
            "--max-cost cannot be enforced: the price of {} is unknown",
            model.id()
        ))
        .hint("give the model a `price` under `models` in the configuration, or use --max-tokens"));
    }
    Ok(agent)
}
