//! Keeps the user's secrets away from commands, the model, journals and logs.
//!
//! Commands do not get the variables that hold secrets. Wherever a known value turns up all the same, a
//! [`Masker`] replaces it.

use std::ffi::OsString;
use std::ops::Deref;

pub use strands_secrets::{Masker, holds_token, redact};
pub(crate) use strands_secrets::{Masking, REDACTED, masks_in};

use crate::{Setup, Update};

/// The [`Masker`] of a setup. Clones share the values that it knows.
#[derive(Clone, Default)]
pub struct Secrets(Masker);

impl Secrets {
    /// Finds the secrets in the environment. They join [`Parts::secrets`](crate::Parts::secrets), so all that
    /// is made from one setup, or from its clones, knows the same values.
    pub fn new(setup: &Setup) -> Self {
        let secrets = setup.parts.secrets.clone();
        secrets.search(&setup.host.env);
        secrets
    }

    /// Also masks the credentials in MCP servers' settings.
    pub(crate) fn with(self, values: &[String]) -> Self {
        values.iter().for_each(|value| self.add("MCP", value));
        self
    }

    /// Masks what reaches a front end without having been a tool's result.
    pub(crate) fn mask_update(&self, update: &mut Update) {
        match update {
            Update::Event(event) => self.mask_event(event),
            Update::ApprovalRequested { request, .. } => {
                request.preview.iter_mut().for_each(|change| self.mask_change(change));
            }
            _ => {}
        }
    }
}

impl Deref for Secrets {
    type Target = Masker;

    fn deref(&self) -> &Masker {
        &self.0
    }
}

/// The environment of commands.
pub(crate) fn command_env(setup: &Setup) -> Vec<(OsString, OsString)> {
    let text = setup.host.env.iter().map(|(name, value)| (name.into(), value.into()));
    // This one is a secret whatever it is called.
    let decision_key =
        setup.profile.agent_config.decision_model.as_ref().and_then(|it| it.api_key_env.as_deref());
    let mut withheld = setup.parts.secrets.search(&setup.host.env).to_vec();
    for (name, value) in &setup.host.opaque_env {
        let name = name.to_string_lossy();
        if strands_secrets::is_withheld(&name, &value.to_string_lossy()) {
            withheld.push(name.into_owned());
        }
    }
    let passes = |(name, _): &(OsString, OsString)| {
        let name = name.to_string_lossy();
        setup.options.pass_env.iter().any(|passed| passed.trim() == name)
            || decision_key != Some(&*name) && !withheld.iter().any(|withheld| *withheld == name)
    };
    text.chain(setup.host.opaque_env.clone()).filter(passes).collect()
}
