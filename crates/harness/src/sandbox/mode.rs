//! The value of `--sandbox`.

use std::fmt;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strands_sandbox::Remote;

/// Where commands and file tools act.
#[derive(Debug, Default, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum SandboxMode {
    /// On the host, where the workspace and a private temporary directory are writable.
    #[default]
    Workspace,
    /// As `Workspace`, but the workspace is not writable.
    ReadOnly,
    /// On the host, with no confinement.
    Off,
    /// In Strands Shell. Changes reach the host when a person applies them.
    Shell,
    /// In a container, or on another machine.
    Remote(Box<Remote>),
}

impl SandboxMode {
    /// Whether commands are the host's processes, and write its files.
    pub fn is_on_host(&self) -> bool {
        matches!(self, Self::Workspace | Self::ReadOnly | Self::Off)
    }
}

impl fmt::Display for SandboxMode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Workspace => "workspace",
            Self::ReadOnly => "read-only",
            Self::Off => "off",
            Self::Shell => "shell",
            Self::Remote(remote) => return remote.fmt(f),
        })
    }
}

impl FromStr for SandboxMode {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let word = text.trim().to_ascii_lowercase();
        if matches!(word.split(':').next(), Some("docker" | "ssh")) {
            return text.parse().map(|remote| Self::Remote(Box::new(remote)));
        }
        let modes = [Self::Workspace, Self::ReadOnly, Self::Off, Self::Shell];
        modes.into_iter().find(|mode| mode.to_string() == word).ok_or_else(|| {
            format!(
                "unknown sandbox mode `{text}`; use workspace, read-only, off, shell, docker:NAME or ssh:HOST"
            )
        })
    }
}

impl TryFrom<String> for SandboxMode {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<SandboxMode> for String {
    fn from(mode: SandboxMode) -> Self {
        mode.to_string()
    }
}
