//! Why a command stopped early.

use std::fmt::Display;

use crate::text::show;
use crate::{Limit, vfs};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The shell prints a failure after the command's name, and turns it into a status.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    /// Without a status, the command's usual one for failure applies.
    #[error("{message}")]
    Failed { message: Box<str>, status: Option<i32> },
    #[error(transparent)]
    Fs(#[from] vfs::Error),
    /// `--help` was given. This is the command's list of options.
    #[error("unrecognized option '--help'")]
    Help(&'static str),
    /// `--version` was given.
    #[error("unrecognized option '--version'")]
    Version,
    /// The process got this signal: 13 if its reader has gone. Nothing is printed.
    #[error("killed by signal {0}")]
    Signal(i32),
    /// The whole run is over.
    #[error(transparent)]
    Limit(#[from] Limit),
}

impl Error {
    pub const BROKEN_PIPE: Self = Self::Signal(13);

    pub fn new(message: impl Display) -> Self {
        Self::Failed { message: message.to_string().into(), status: None }
    }

    /// Gives a failure this exit status.
    pub fn with_status(self, status: i32) -> Self {
        match self.is_fatal() {
            true => self,
            false => Self::Failed { message: self.to_string().into(), status: Some(status) },
        }
    }

    /// Whether the command must end, rather than go on to its next operand.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Signal(_) | Self::Limit(_))
    }
}

/// Says what a failure was about. Fatal errors pass unchanged.
pub trait About<T>: Sized {
    /// `PREFIX: cause`
    fn context<D: Display>(self, prefix: impl FnOnce() -> D) -> Result<T>;

    /// `PATH: cause`
    fn about(self, path: &[u8]) -> Result<T> {
        self.context(|| show(path))
    }

    /// `cannot ACTION 'PATH': cause`
    fn cannot(self, action: &str, path: &[u8]) -> Result<T> {
        self.context(|| format!("cannot {action} '{}'", show(path)))
    }
}

impl<T, E: Into<Error>> About<T> for Result<T, E> {
    fn context<D: Display>(self, prefix: impl FnOnce() -> D) -> Result<T> {
        self.map_err(|error| match error.into() {
            fatal if fatal.is_fatal() => fatal,
            error => {
                let status = if let Error::Failed { status, .. } = error { status } else { None };
                Error::Failed { message: format!("{}: {error}", prefix()).into(), status }
            }
        })
    }
}

/// For libraries that take `std::io` streams. The error comes back unchanged.
impl From<Error> for std::io::Error {
    fn from(error: Error) -> Self {
        Self::other(error)
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        error.downcast().unwrap_or_else(Self::new)
    }
}

/// Returns a failure with a formatted message.
#[macro_export]
macro_rules! fail {
    ($($message:tt)*) => {
        return Err($crate::Error::new(format_args!($($message)*)).into())
    };
}
