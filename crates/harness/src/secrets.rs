//! Keeps the user's secrets away from commands, the model, journals and logs.

use std::borrow::Cow;
use std::ffi::OsString;

use crate::Setup;
use crate::config::CREDENTIAL_VARIABLES;

/// The secret values that this process knows.
pub struct Secrets(Vec<String>);

impl Secrets {
    /// Finds the secrets in the environment.
    pub fn new(setup: &Setup) -> Self {
        let values = CREDENTIAL_VARIABLES.iter().filter_map(|name| setup.host.env.get(name));
        Self(values.filter(|value| value.len() >= 12).map(str::to_owned).collect())
    }

    /// Also masks `values`, such as the credentials in MCP servers' settings, unless they are too short.
    pub(crate) fn with(mut self, values: &[String]) -> Self {
        self.0.extend(values.iter().filter(|value| value.len() >= 12).cloned());
        self
    }

    /// `text` with each secret replaced.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        let found = self.0.iter().filter(|secret| text.contains(*secret));
        found.fold(text.into(), |text, secret| text.replace(secret, "[secret]").into())
    }
}

/// The environment of commands.
pub(crate) fn command_env(setup: &Setup) -> Vec<(OsString, OsString)> {
    let passes = |name: &str| {
        !CREDENTIAL_VARIABLES.contains(&name) || setup.options.pass_env.iter().any(|passed| passed == name)
    };
    let variables = setup.host.env.iter().filter(|(name, _)| passes(name));
    variables.map(|(name, value)| (name.into(), value.into())).chain(setup.host.opaque_env.clone()).collect()
}
