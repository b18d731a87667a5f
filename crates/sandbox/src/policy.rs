//! What the user asks of the sandbox, and how much of it the kernel can give.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::{fmt, io};

use serde::{Deserialize, Serialize};

use crate::host::explain;

/// What commands and file operations may touch. Relative paths start at the workspace.
#[derive(Clone, PartialEq)]
pub struct Policy {
    /// What may be written, or that nothing is confined.
    pub mode: Mode,
    /// The directory that the agent works in. It must exist.
    pub workspace: PathBuf,
    /// Where the user's credential stores and start-up files are.
    pub home: Option<PathBuf>,
    /// The parent of the private temporary directory.
    pub temp_dir: PathBuf,
    /// The whole environment of commands, but for `TMPDIR`, which the sandbox sets for confined ones.
    pub env: Vec<(OsString, OsString)>,
    /// Whether confined commands may use the network.
    pub allow_network: bool,
    /// Writable besides the workspace.
    pub allow_write: Vec<PathBuf>,
    /// Never writable, besides the built-in list.
    pub protected: Vec<PathBuf>,
    /// Never readable or writable, besides the built-in list. For `/`, see [`Policy::hide_host`].
    pub hidden: Vec<PathBuf>,
    /// Readable although inside something hidden, besides the skills in `~/.strands`.
    pub readable: Vec<PathBuf>,
    /// Links that only the sandbox has, such as `/app`, and the absolute paths that they lead to. Each stands
    /// directly in `/`, in place of what the host has there. They take [`Enforcement::Full`] on Linux.
    pub root_links: BTreeMap<PathBuf, PathBuf>,
}

impl Policy {
    /// A policy with no home, an empty environment and no network, whose temporary directory is in `/tmp`.
    pub fn new(mode: Mode, workspace: impl Into<PathBuf>) -> Self {
        Self {
            mode,
            workspace: workspace.into(),
            home: None,
            temp_dir: PathBuf::from("/tmp"),
            env: Vec::new(),
            allow_network: false,
            allow_write: Vec::new(),
            protected: Vec::new(),
            hidden: Vec::new(),
            readable: Vec::new(),
            root_links: BTreeMap::new(),
        }
    }

    /// Makes the writable directories absolute, with no link on the way. They must exist.
    pub(crate) fn resolve_directories(&mut self) -> io::Result<()> {
        let existing = |path: &Path, role| {
            path.canonicalize()
                .map_err(|error| explain(&format!("cannot use `{}` as {role}", path.display()), &error))
        };
        self.workspace = existing(&self.workspace, "the workspace")?;
        for path in &mut self.allow_write {
            *path = existing(&self.workspace.join(&path), "a writable directory")?;
        }
        Ok(())
    }

    pub(crate) fn check_root_links(&self) -> io::Result<()> {
        for (link, target) in &self.root_links {
            let mut needed = self.root_links.values().chain([&self.workspace, &self.temp_dir]);
            let fault = if !cfg!(target_os = "linux") || self.mode == Mode::Off {
                "that takes the sandbox of Linux"
            } else if self.hides_host() {
                "the host's `/` is hidden"
            } else if link.parent() != Some(Path::new("/")) || link.file_name().is_none() {
                "it is not directly in `/`"
            } else if !target.is_absolute() {
                "it leads to a relative path"
            } else if needed.any(|path| path.starts_with(link)) {
                "it would hide a directory that commands need"
            } else {
                continue;
            };
            return Err(io::Error::other(format!("cannot provide `{}`: {fault}", link.display())));
        }
        Ok(())
    }

    pub(crate) fn hides_host(&self) -> bool {
        self.hidden.iter().any(|path| path == Path::new("/"))
    }

    pub(crate) fn is_added_for_writing(&self, path: &Path) -> bool {
        self.allow_write.iter().any(|dir| path.starts_with(dir))
    }

    pub(crate) fn var(&self, name: &str) -> Option<&OsString> {
        self.env.iter().find(|(key, _)| key == name).map(|(_, value)| value)
    }
}

/// Leaves out the environment, which may hold secrets that the user passed on.
impl fmt::Debug for Policy {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Policy")
            .field("mode", &self.mode)
            .field("workspace", &self.workspace)
            .finish_non_exhaustive()
    }
}

/// What may be written.
#[derive(Debug, Default, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Mode {
    /// The workspace and a private temporary directory are writable.
    #[default]
    Workspace,
    /// As `Workspace`, but the workspace is not writable.
    ReadOnly,
    /// No confinement.
    Off,
}

impl fmt::Display for Mode {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Workspace => "workspace",
            Self::ReadOnly => "read-only",
            Self::Off => "off",
        })
    }
}

impl FromStr for Mode {
    type Err = UnknownMode;

    fn from_str(text: &str) -> Result<Self, UnknownMode> {
        [Self::Workspace, Self::ReadOnly, Self::Off]
            .into_iter()
            .find(|mode| mode.to_string().eq_ignore_ascii_case(text.trim()))
            .ok_or_else(|| UnknownMode(text.to_owned()))
    }
}

/// Text that names no [`Mode`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("unknown sandbox mode `{0}`; use workspace, read-only or off")]
pub struct UnknownMode(String);

/// How commands are confined on this machine.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Enforcement {
    /// Namespaces, Landlock and seccomp on Linux; Seatbelt on macOS.
    Full,
    /// Landlock and seccomp, where namespaces are blocked.
    Partial,
    /// Not at all: the mode is `Off`, or the kernel offers nothing and confined commands are refused.
    None,
}
