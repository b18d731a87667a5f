//! The controller's side of the changes that wait in Strands Shell.

use std::path::PathBuf;

use strands_sandbox::Changes;

use super::Live;
use crate::commands::{Builtin, Response, Spec};
use crate::sandbox::saved_head;
use crate::session::History;
use crate::{Error, Result};

impl Live {
    /// `/apply` or `/discard`. The argument is one path, which may hold spaces.
    pub(super) async fn settle_changes(&mut self, spec: &Spec, arguments: &str) -> Result<Response> {
        let services = self.services.clone();
        let staging = services.sandbox.staging().ok_or_else(|| {
            Error::new("changes wait to be applied only with --sandbox shell")
                .hint("here they are made at once; /diff shows them, and /rewind takes them back")
        })?;
        self.refuse_with_open_tasks(&format!("{} changes", spec.name))?;
        let leading =
            arguments.strip_prefix("--force").filter(|rest| rest.is_empty() || rest.starts_with(' '));
        let forced = leading.or(arguments.strip_suffix(" --force"));
        let path = crate::commands::unquoted(forced.unwrap_or(arguments).trim());
        let only: Vec<_> = (!path.is_empty()).then(|| PathBuf::from(path)).into_iter().collect();
        Ok(Response::text(match (spec.builtin, forced.is_some()) {
            (Builtin::Apply, force) => {
                staging.apply(only, force, &services.setup, services.checkpoints.as_deref()).await?
            }
            (_, false) => staging.discard(only).await?,
            (_, true) => return Err(spec.misuse(arguments)),
        }))
    }

    /// Brings the sandbox to where the journal stands.
    pub(super) async fn load_changes(&self, history: &mut History) -> Result<()> {
        match (self.services.sandbox.staging(), saved_head(history)) {
            (Some(staging), head) => staging.load(head).await?,
            (None, Some(_)) => history.warnings.push(
                "this session has changes that were never applied; to see them, resume it with --sandbox shell"
                    .into(),
            ),
            (None, None) => {}
        }
        Ok(())
    }

    pub(super) fn changes(&self) -> Changes {
        self.services.sandbox.staging().map(|staging| staging.sandbox.changes()).unwrap_or_default()
    }

    pub(super) async fn inherit_changes(&self, changes: Changes) -> Result<()> {
        match self.services.sandbox.staging() {
            Some(staging) => staging.inherit(changes).await,
            None => Ok(()),
        }
    }

    pub(super) fn mention_changes(&self) {
        let staging = self.services.sandbox.staging().filter(|_| self.services.setup.options.can_ask);
        if let Some(notice) = staging.and_then(|staging| staging.notice()) {
            self.services.link.notice(notice);
        }
    }
}
