//! Puts another session behind the same pair of channels.

use std::sync::Arc;

use super::Live;
use super::fork::Seed;
use crate::commands::Response;
use crate::services::{Origin, Services};
use crate::session::{self, CatalogEntry};
use crate::{Error, Result, Setup};

impl Live {
    /// If the other session cannot be opened, this one goes on.
    pub(super) async fn switch(&mut self, setup: Setup, seed: Option<Seed>) -> Result<()> {
        self.refuse_with_open_tasks("leave this session")?;
        let old = self.services.clone();
        let moves = setup.host.workspace != old.setup.host.workspace;
        let origin =
            if moves { Origin::New(old.link.clone(), old.member.clone()) } else { Origin::NextTo(&old) };
        let services = Services::start(setup, origin).await?;
        let (next, warnings) = match Self::open(services.clone(), seed).await {
            Ok(opened) => opened,
            Err(error) if moves => {
                services.close().await;
                return Err(error);
            }
            Err(error) => return Err(error),
        };
        let shares_memory = services.memory.as_ref().map(Arc::as_ptr) == old.memory.as_ref().map(Arc::as_ptr);
        std::mem::replace(self, next).wind_up(!shares_memory).await;
        if moves {
            old.close().await;
        }
        self.introduce(warnings, services.setup.profile.display_name());
        Ok(())
    }

    pub(super) async fn resume(&mut self, entry: &CatalogEntry) -> Result<Response> {
        let mut setup = self.services.fresh_setup();
        let is_open = setup.session_dir().as_ref() == Some(&entry.directory)
            && self.services.session.as_ref().is_some_and(|session| session.id() == entry.id);
        if is_open {
            return Ok(Response::text(format!("Session {} is the one that is open.", entry.id)));
        }
        let place = match entry.workspace == setup.host.workspace {
            true => String::new(),
            false => format!(" in {}", entry.workspace.display()),
        };
        entry.apply_to(&mut setup);
        self.switch(setup, None).await?;
        Ok(Response::text(format!("Resumed session {}{place}.", entry.id)))
    }

    /// The session with this id or name. One in this workspace beats one elsewhere.
    pub(super) async fn find_session(&self, wanted: &str) -> Result<CatalogEntry> {
        let setup = self.services.setup.clone();
        let mut found =
            tokio::task::spawn_blocking(move || session::catalog(&setup)).await.map_err(Error::new)??;
        found.retain(|entry| entry.name.iter().chain([&entry.id]).any(|it| it.eq_ignore_ascii_case(wanted)));
        let workspace = &self.services.setup.host.workspace;
        let best = found.into_iter().min_by_key(|entry| (entry.workspace != *workspace, entry.id != wanted));
        best.ok_or_else(|| {
            Error::new(format!("there is no saved session `{wanted}`")).hint("/sessions lists them")
        })
    }

    /// Starts afresh, and says what became of the conversation.
    pub(super) async fn clear(&mut self, delete: bool) -> Result<Response> {
        let old = self
            .services
            .session
            .clone()
            .filter(|_| delete || !self.agent.conversation().messages().is_empty());
        // The files stay as they are, as they do on the host.
        let changes = self.changes();
        self.switch(self.services.fresh_setup(), None).await?;
        self.inherit_changes(changes).await?;
        Ok(Response::text(match old {
            Some(old) if delete => {
                old.delete()?;
                format!("Deleted session {}, and started a fresh conversation.", old.id())
            }
            Some(old) => format!("Started a fresh conversation. To go back, type /sessions {}", old.id()),
            None => "Started a fresh conversation.".into(),
        }))
    }

    pub(super) fn refuse_with_open_tasks(&self, action: &str) -> Result<()> {
        match self.tasks.any_at_stake() {
            true => {
                Err(Error::new(format!("cannot {action} while background tasks run or wait for delivery"))
                    .hint("wait for them, cancel them in /tasks, or send a prompt to take their results"))
            }
            false => Ok(()),
        }
    }

    /// Tells the front end of a session that has just been opened.
    pub(super) fn introduce(&self, warnings: Vec<String>, unsaved_name: &str) {
        self.show_transcript(warnings);
        let saved = self.services.session.as_ref().and_then(|session| session.name());
        self.services.member.rename(saved.as_deref().unwrap_or(unsaved_name));
        self.announce();
        self.mention_changes();
    }
}
