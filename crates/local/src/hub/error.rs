//! Why files could not be had from a hub.

use std::io;
use std::path::{Path, PathBuf};

use strands_core::{ModelError, ModelErrorKind};

use super::Size;

/// A failed listing or download. [`HubError::hint`] gives the way out.
#[derive(Debug, thiserror::Error)]
pub enum HubError {
    #[error("`{}` is not the name of a repository", .0.escape_debug())]
    Name(String),
    #[error("`{0}` is not in the cache, and HF_HUB_OFFLINE is set")]
    Offline(String),
    #[error("the hub does not serve `{repo}` (HTTP {status})")]
    NotServed { repo: String, status: u16 },
    #[error("`{repo}` has no file `{file}`")]
    NoSuchFile { repo: String, file: String },
    #[error("cannot reach the model hub: {0}")]
    Network(String),
    #[error("cannot understand the model hub: {0}")]
    Protocol(String),
    #[error("the download of `{file}` was cut at {done} of {total}: {cause}")]
    Cut { file: String, done: Size, total: Size, cause: String },
    #[error("the download of `{0}` is corrupt: it does not match the hub's checksum")]
    Corrupt(String),
    #[error("the disk is too full: `{}` needs {needed}, and {free} is free", .path.display())]
    DiskFull { path: PathBuf, needed: Size, free: Size },
    #[error("cannot write `{}`: {cause}", .path.display())]
    Write { path: PathBuf, cause: io::Error },
}

impl HubError {
    /// What the user can do about it.
    pub fn hint(&self) -> &'static str {
        match self {
            Self::Name(_) => "write it as OWNER/NAME",
            Self::Offline(_) => "unset HF_HUB_OFFLINE to download it",
            Self::NotServed { .. } => "check the name; a private or gated repository needs HF_TOKEN",
            Self::NoSuchFile { .. } => "check the file's name on the hub",
            Self::Network(_) | Self::Protocol(_) => {
                "check the network, any proxy variables, and HF_ENDPOINT if you have set it"
            }
            Self::Cut { .. } => "try again: the download goes on from there",
            Self::Corrupt(_) => "try again: the bad copy was deleted",
            Self::DiskFull { .. } | Self::Write { .. } => {
                "make room, or set HF_HOME to a writable directory on another disk"
            }
        }
    }

    pub(crate) fn write(path: &Path) -> impl Fn(io::Error) -> Self {
        move |cause| Self::Write { path: path.to_owned(), cause }
    }

    /// Makes `dir`, and checks that it has room for `bytes`.
    pub(crate) fn make_room(dir: &Path, bytes: u64) -> Result<(), Self> {
        std::fs::create_dir_all(dir).map_err(Self::write(dir))?;
        let disk = rustix::fs::statvfs(dir).map_err(io::Error::from).map_err(Self::write(dir))?;
        let free = disk.f_bavail.saturating_mul(disk.f_frsize);
        if bytes > free {
            return Err(Self::DiskFull { path: dir.to_owned(), needed: Size(bytes), free: Size(free) });
        }
        Ok(())
    }
}

impl From<HubError> for ModelError {
    fn from(error: HubError) -> Self {
        Self::new(ModelErrorKind::Fatal, error.to_string()).with_hint(error.hint())
    }
}
