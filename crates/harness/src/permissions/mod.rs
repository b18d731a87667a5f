//! The one gate that every tool call passes.

use serde::Deserialize;
use strands_sandbox::Mode as SandboxMode;

/// When a person is asked before a tool runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum PermissionMode {
    /// Workspace reads pass, and everything else asks.
    Default,
    /// Whatever stays inside the sandbox passes.
    #[default]
    Auto,
    /// Nothing may change.
    Plan,
    /// Nothing asks.
    BypassPermissions,
}

/// The `permissions` key of the configuration.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct PermissionConfig {
    /// `default`, like no value, leaves the choice to the front end.
    pub mode: Option<PermissionMode>,
    pub sandbox: Option<SandboxMode>,
}
