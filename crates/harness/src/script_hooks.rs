//! The user's own commands, run around tool calls and at the end of a turn.

use serde::Deserialize;

/// The `hooks` key of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct HookConfig {}
