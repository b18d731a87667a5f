//! The mode, model and effort that the user chose for a session, kept for when it is opened again.
//!
//! They are kept under the user's home, because a workspace's files may come from anyone.

use std::io::{self, ErrorKind};
use std::path::{Component, PathBuf};

use serde::{Deserialize, Serialize};
use strands_core::BoxError;
use strands_harness::permissions::PermissionMode;
use strands_harness::{SessionInfo, Setup};

const VERSION: u32 = 1;

/// What was never chosen is left to the flags and the configuration.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct Choices {
    version: u32,
    mode: Option<String>,
    model: Option<String>,
    effort: Option<String>,
}

impl Choices {
    /// Reads them, and gives `setup` the mode unless its own is stricter.
    pub(crate) fn restore(setup: &mut Setup, session_id: &str) -> Self {
        let (path, options) = (path(setup, session_id), &mut setup.options);
        let read = || -> Result<(Option<PermissionMode>, Self), BoxError> {
            let choices: Self = match std::fs::read(&path) {
                Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Default::default()),
                bytes => serde_json::from_slice(&bytes?)?,
            };
            if choices.version != VERSION {
                return Err("it is from another version".into());
            }
            Ok((choices.mode.as_deref().map(str::parse).transpose()?, choices))
        };
        let (mode, choices) = read().unwrap_or_else(|error| {
            options
                .warnings
                .push(format!("cannot read the session's mode and model from `{}`: {error}", path.display()));
            // The mode that was lost may have been the strictest.
            (Some(PermissionMode::Plan), Self::default())
        });
        match mode {
            Some(mode) if freedom(mode) > freedom(options.permission_mode) => options.warnings.push(format!(
                "the session was in the mode {}, and opens in the stricter {}",
                mode.name(),
                options.permission_mode.name()
            )),
            Some(mode) => options.permission_mode = mode,
            None => {}
        }
        choices
    }

    /// `setup` with the chosen model and effort, if there are any.
    pub(crate) fn with_model(&self, setup: &Setup) -> Option<Setup> {
        let effort = self.effort.as_ref()?.parse().ok()?;
        let mut setup = setup.clone();
        setup.profile.effort = effort;
        setup.profile.model = self.model.clone().or(setup.profile.model);
        Some(setup)
    }

    /// Saves whatever differs between `old` and `new`.
    pub(crate) fn follow(&mut self, old: &SessionInfo, new: &SessionInfo) -> io::Result<()> {
        let chosen = |info: &SessionInfo| {
            let Setup { options, profile, .. } = &info.setup;
            (options.permission_mode, (profile.model.clone(), profile.effort))
        };
        let (before, now) = (chosen(old), chosen(new));
        let Some(session_id) = new.session_id.as_ref().filter(|_| before != now) else { return Ok(()) };
        if before.0 != now.0 {
            self.mode = Some(now.0.name().into());
        }
        // An effort suits one model, so the two are kept together.
        if before.1 != now.1 {
            let (model, effort) = now.1;
            (self.model, self.effort) = (model, Some(effort.to_string()));
        }
        self.version = VERSION;
        strands_storage::write_private(&path(&new.setup, session_id), &serde_json::to_vec(self)?)
    }
}

/// An id is unique only within its workspace.
fn path(setup: &Setup, session_id: &str) -> PathBuf {
    let mut path = setup.host.state_dir().join("acp");
    path.extend(setup.host.workspace.components().filter(|part| matches!(part, Component::Normal(_))));
    path.join(format!("{session_id}.json"))
}

fn freedom(mode: PermissionMode) -> u8 {
    match mode {
        PermissionMode::Plan => 0,
        PermissionMode::Default => 1,
        PermissionMode::Auto => 2,
        PermissionMode::BypassPermissions => 3,
    }
}
