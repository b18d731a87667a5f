//! Strands Shell's ways out of the sandbox: `curl`, and the configured MCP servers.
//!
//! Nothing here exists before its first use. A shell then has one thread for all its connections.

mod access;
mod curl;
pub mod mcp;
mod reactor;
mod redact;

use strands_shell_kit::Utility;

/// The `curl` command.
pub const CURL: Utility = Utility::new("curl", curl::curl).failing_with(2);

/// The host's variables, for proxies, certificate authorities and MCP servers. The sandbox's own are never
/// used for those, since a script could then choose where a credential goes.
fn host_env() -> strands_core::Env {
    strands_core::Env::from_os(std::env::vars_os())
}
