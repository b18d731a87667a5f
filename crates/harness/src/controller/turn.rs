//! One turn, from its first record in the journal to its report.

use strands_core::{AgentError, Block, Message, Outcome, Run, StopReason};

use super::{Extraction, Inbox, Live, TurnReport, Update, checked_agent};
use crate::agents::AgentStatus;
use crate::{Error, Result, commands, session};

impl Live {
    /// `typed` is the text whose mentions are attached.
    pub(super) async fn turn(
        &mut self,
        input: Vec<Block>,
        typed: &str,
        wanted: Option<Extraction>,
        run: Run,
        inbox: &mut Inbox,
    ) -> TurnReport {
        self.services.member.set_status(AgentStatus::Working);
        let caught_up = self.catch_up().await;
        self.services.link.send(Update::TurnStarted { input: input.clone() });
        let mut outcome = match caught_up {
            // Boxed, or `attend` would hold room for it twice.
            Ok(()) => inbox.attend(&run, Box::pin(self.invoke(input, typed, wanted, &run))).await,
            Err(error) => Err(error),
        };
        let stop_reason = outcome.as_ref().ok().map(|outcome| outcome.stop_reason);
        if !self.services.setup.detaches_tasks() {
            self.tasks.cancel_all().await;
        }

        self.settle_checkpoint().await;
        if self.services.setup.options.lazy_sandbox {
            self.services.sandbox.rest();
        }

        let mut spend = self.meter.take_spend();
        spend += self.services.memory.as_ref().map(|memory| memory.take_spend()).unwrap_or_default();
        self.spend += spend;
        if std::mem::take(&mut self.has_begun)
            && let Some(session) = self.services.session.clone()
        {
            // Other sessions go on while this one waits for the disk.
            let saved = tokio::task::spawn_blocking(move || session.end_turn(stop_reason, spend)).await;
            let saved = saved.unwrap_or_else(|error| Err(error.into())).map_err(AgentError::Record);
            outcome = outcome.and_then(|outcome| Ok(saved.map(|()| outcome)?));
        }
        Box::pin(self.reshape()).await;
        self.enter_in_catalog().await;
        self.mention_changes();
        self.may_continue = stop_reason == Some(StopReason::EndTurn);
        self.services.member.set_status(AgentStatus::Idle);
        TurnReport { outcome, spend, session_spend: self.spend }
    }

    /// Lets other workspaces find the sessions that a person has chatted in.
    async fn enter_in_catalog(&mut self) {
        let options = &self.services.setup.options;
        if options.can_ask && !options.tenant && !std::mem::replace(&mut self.catalogued, true) {
            let setup = self.services.setup.clone();
            if let Ok(Err(error)) = tokio::task::spawn_blocking(move || session::remember(&setup)).await {
                self.services.link.warn(format!("{error}; other workspaces will not list this session"));
            }
        }
    }

    async fn invoke(
        &mut self,
        mut input: Vec<Block>,
        typed: &str,
        wanted: Option<Extraction>,
        run: &Run,
    ) -> Result<Outcome> {
        if let Some(file) = self.services.setup.options.team.clone() {
            if wanted.is_some() {
                return Err(Error::new("a team cannot give a typed answer"));
            }
            return Box::pin(self.run_team(&file, input, run)).await;
        }
        self.begin_turn(&Message::user(input.clone()).text(), run).await?;
        if let Some(staging) = self.services.sandbox.staging() {
            input.splice(..0, staging.begin_turn().await?);
        }
        input.extend(commands::expand_mentions(typed, &self.services, run).await);
        input.extend(self.services.self_config.take_report());
        Ok(match wanted {
            Some(Extraction(invoke)) => invoke(&mut self.agent, input, run).await?,
            None => self.agent.invoke(input, run).await?,
        })
    }

    pub(super) async fn begin_turn(&mut self, prompt: &str, run: &Run) -> Result<()> {
        if let Some(session) = &self.services.session {
            session.begin_turn(prompt).map_err(AgentError::Record)?;
            self.has_begun = true;
            // What background tasks change from here on belongs to this turn.
            self.settle_checkpoint().await;
        }
        let setup = &self.services.setup;
        if setup.profile.builtin_tools.shell.0.is_some() && !setup.options.lazy_sandbox {
            self.services.sandbox.warm_up();
        }
        if run.cancel.run_until_cancelled(self.services.mcp.refresh()).await == Some(true) {
            let mut agent = checked_agent(&self.services, &self.tasks)?;
            agent.replace_conversation(self.agent.replace_conversation(Default::default()));
            self.agent = agent;
            self.services.link.send(Update::ToolsChanged(self.info()));
        }
        Ok(())
    }
}
