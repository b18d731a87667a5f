//! The mode, model and effort that the user chose for a session, kept for when it is opened again.
//!
//! They are kept under the user's home, because a workspace's files may come from anyone. A session in a
//! bucket has them there, so that they follow it to other machines.

use std::io::ErrorKind;
use std::path::{Component, PathBuf};

use serde::{Deserialize, Serialize};
use strands_core::BoxError;
use strands_harness::permissions::PermissionMode;
use strands_harness::session::Session;
use strands_harness::{SessionInfo, Setup};

const VERSION: u32 = 1;
const OBJECT: &str = "acp.json";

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
    pub(crate) async fn restore(setup: &mut Setup, session_id: &str) -> Self {
        let mut place = path(setup, session_id);
        let (stored, options) = (load(setup, session_id, &mut place).await, &mut setup.options);
        let read = || -> Result<(Option<PermissionMode>, Self), BoxError> {
            let Some(bytes) = stored? else { return Ok(Default::default()) };
            let choices: Self = serde_json::from_slice(&bytes)?;
            if choices.version != VERSION {
                return Err("it is from another version".into());
            }
            Ok((choices.mode.as_deref().map(str::parse).transpose()?, choices))
        };
        let (mode, choices) = read().unwrap_or_else(|error| {
            options.warnings.push(format!(
                "cannot read the session's mode and model from `{}`: {error}",
                place.display()
            ));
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
    pub(crate) async fn follow(&mut self, old: &SessionInfo, new: &SessionInfo) -> Result<(), BoxError> {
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
        let bytes = serde_json::to_vec(self)?;
        Ok(match Session::objects_for(&new.setup, session_id)? {
            Some(objects) => objects.write(OBJECT, bytes).await,
            None => strands_storage::write_private(&path(&new.setup, session_id), &bytes),
        }?)
    }
}

/// What the session's bucket has, or else the file at `place`, which then names the one that was read.
async fn load(setup: &Setup, session_id: &str, place: &mut PathBuf) -> Result<Option<Vec<u8>>, BoxError> {
    if let Some(objects) = Session::objects_for(setup, session_id)?
        && let Some(found) = objects.read(OBJECT).await.transpose()
    {
        *place = setup.session_dir().unwrap_or_default().join(session_id).join(OBJECT);
        return Ok(Some(found?));
    }
    match std::fs::read(place) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        bytes => Ok(Some(bytes?)),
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
