//! Copies a conversation into a session of its own.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde_json::Value;
use strands_core::{Change, Message, Run, lock};
use strands_sandbox::Changes;

use super::{Command, Controller, Live, Update, Updates};
use crate::agents::Roster;
use crate::background;
use crate::commands::{Input, Response, View};
use crate::context::Stash;
use crate::{Error, Result};

/// A new live agent. It closes if nobody takes it.
#[derive(Debug)]
pub struct Fork {
    /// Its [`SessionInfo::agent_id`](super::SessionInfo::agent_id).
    pub agent_id: String,
    channels: Mutex<Option<(Controller, Updates)>>,
}

/// What a fork starts from.
#[derive(Clone)]
pub(crate) struct Seed {
    messages: Vec<Arc<Message>>,
    state: BTreeMap<String, Value>,
    stash: Arc<Stash>,
    changes: Changes,
    pub(super) roster: Roster,
    pub(super) name: String,
}

impl Fork {
    /// The fork's own pair of channels, the first time that this is called.
    pub fn take(&self) -> Option<(Controller, Updates)> {
        lock(&self.channels).take()
    }
}

impl View {
    /// Starts a live agent from the conversation as it was before the running turn.
    pub(crate) async fn fork(&self, request: &str) -> Result<Response> {
        let mut seed = self.seed.clone().ok_or(Error::new("this front end cannot show a second agent"))?;
        seed.name = fork_name(&self.services.member.name());
        let name = seed.name.clone();
        let (agent_id, controller, updates) =
            Controller::launch(self.services.fresh_setup(), Some(seed)).await?;
        if self.services.gate.grants().granted().stop_asking {
            controller.send(Command::StopAsking(true));
        }
        if !request.is_empty() {
            controller.send(Command::Input(Input::new(request)));
        }
        let response = Response::text(format!("Forked into {agent_id}, {name}."));
        let channels = Mutex::new(Some((controller, updates)));
        self.services.link.send(Update::Forked(Arc::new(Fork { agent_id, channels })));
        Ok(response)
    }
}

impl Live {
    pub(super) fn seed(&self) -> Seed {
        let conversation = self.agent.conversation();
        let mut messages = conversation.messages().to_vec();
        // Calls that a crash left open are the original's to answer, like its tasks.
        messages.pop_if(|last| last.tool_uses().next().is_some());
        let mut state = conversation.state().entries();
        state.remove(background::STATE_KEY);
        let member = &self.services.member;
        let (stash, roster) = (self.services.stash.clone(), member.roster().clone());
        Seed { messages, state, stash, changes: self.changes(), roster, name: fork_name(&member.name()) }
    }

    /// Fills a new session.
    pub(super) async fn plant(
        &mut self,
        Seed { messages, state, stash, changes, name, .. }: Seed,
    ) -> Result<()> {
        let failed = |error| Error::new(format!("cannot copy the conversation: {error}"));
        self.services.stash.copy_from(&stash).await.map_err(failed)?;
        self.inherit_changes(changes).await?;
        state.into_iter().for_each(|(key, value)| self.agent.conversation().state().set(&key, value));
        if !messages.is_empty() {
            self.agent.commit(Change::Replace { start: 0, end: 0, messages }, &Run::default()).await?;
        }
        self.services.session.iter().try_for_each(|session| session.rename(&name))
    }
}

fn fork_name(original: &str) -> String {
    format!("fork of {}", original.trim_start_matches("fork of "))
}
