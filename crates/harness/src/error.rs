//! The error that a person reads: one line that names the cause, and the way out.

use std::fmt::Display;
use std::path::Path;

use strands_core::text::error_chain;
use strands_core::{AgentError, ModelError, ModelErrorKind};

/// A result whose error is ready to show.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why the harness could not do something.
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
}

impl From<ModelError> for Error {
    fn from(error: ModelError) -> Self {
        let usual = match error.kind {
            ModelErrorKind::Throttled | ModelErrorKind::Transient => Some("try again later"),
            ModelErrorKind::Overflow => Some("shorten the request, or choose a model with a larger window"),
            _ => None,
        };
        Self { message: error.message, hint: error.hint.or(usual.map(str::to_owned)) }
    }
}

impl From<AgentError> for Error {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Model(error) => error.into(),
            AgentError::Hook(error) if error.is::<strands_context::StashError>() => {
                Self::new(error).hint("free some disk space")
            }
            AgentError::Hook(error) => {
                error.downcast().map_or_else(|other| Self::new(error_chain(&*other)), |ours| *ours)
            }
            AgentError::Record(_) => Self::new(error_chain(&error))
                .hint("check that the disk has space and the session folder is still there, then resume with --continue"),
            AgentError::Change(_) | AgentError::Interrupt(_) | AgentError::Output { .. } => Self::new(error),
        }
    }
}
