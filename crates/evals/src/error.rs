//! The error that a person reads.

use std::fmt::Display;
use std::path::Path;

use strands_core::AgentError;
use strands_core::text::error_chain;

/// A result whose error is ready to show.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a file could not be used, or a case could not be run or scored.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    /// What failed, on what, and why.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl Error {
    /// An error with no hint.
    pub fn new(message: impl Display) -> Self {
        Self { message: message.to_string(), hint: None }
    }

    /// `cannot <action> <path>: <cause>`.
    pub fn file(action: &str, path: &Path, cause: impl Display) -> Self {
        Self::new(format!("cannot {action} `{}`: {cause}", path.display()))
    }

    /// Sets the way out.
    pub fn hint(self, hint: impl Display) -> Self {
        Self { hint: Some(hint.to_string()), ..self }
    }

    /// Says where it happened: `<place>: <message>`.
    pub fn within(self, place: impl Display) -> Self {
        Self { message: format!("{place}: {}", self.message), ..self }
    }
}

impl From<AgentError> for Error {
    fn from(error: AgentError) -> Self {
        Self::new(error_chain(&error))
    }
}

#[cfg(feature = "harness")]
impl From<strands_harness::Error> for Error {
    fn from(strands_harness::Error { message, hint }: strands_harness::Error) -> Self {
        Self { message, hint }
    }
}

#[cfg(feature = "harness")]
impl From<Error> for strands_harness::Error {
    fn from(Error { message, hint }: Error) -> Self {
        Self { message, hint }
    }
}
