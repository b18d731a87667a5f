//! The error that a person reads: one line that names the cause, and the way out.

use std::fmt::Display;
use std::io;
use std::path::Path;

use strands_core::text::error_chain;
use strands_core::{AgentError, HintedError, ModelError, ModelErrorKind};

const CONFLICT: &str = "try again when that turn has ended, and the session will go on from there";
const HELD: &str = "wait for that process to end, or choose another --session-id";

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

    /// Whether the work was refused because another process is using the same session.
    pub fn is_conflict(&self) -> bool {
        matches!(self.hint.as_deref(), Some(CONFLICT | HELD))
    }

    pub(crate) fn conflict(message: &str) -> Self {
        Self::new(message).hint(CONFLICT)
    }

    pub(crate) fn held(session: &str) -> Self {
        Self::new(format!("session `{session}` is in use by another process")).hint(HELD)
    }

    /// Takes the way out from `cause`, if that holds one of these errors.
    pub(crate) fn hinted_by(self, cause: &io::Error) -> Self {
        let inner = cause.get_ref().and_then(|inner| inner.downcast_ref::<Self>());
        Self { hint: inner.and_then(|inner| inner.hint.clone()).or(self.hint), ..self }
    }
}

impl From<HintedError> for Error {
    fn from(HintedError { message, hint }: HintedError) -> Self {
        Self { message, hint }
    }
}

impl From<Error> for HintedError {
    fn from(Error { message, hint }: Error) -> Self {
        Self { message, hint }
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
            AgentError::Record(ref cause) => Self::new(error_chain(&error))
                .hint("check that the disk has space and the session folder is still there, then resume with --continue")
                .hinted_by(cause),
            AgentError::Change(_) | AgentError::Interrupt(_) | AgentError::Output { .. } => Self::new(error),
        }
    }
}
