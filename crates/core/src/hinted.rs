//! An error for a person to read: one line that names the cause, and the way out.

use std::fmt::Display;
use std::path::Path;

use crate::AgentError;
use crate::text::error_chain;

/// Why something that a person wrote or asked for could not be used or done.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct HintedError {
    /// What failed, on what, and why.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
}

impl HintedError {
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

impl From<AgentError> for HintedError {
    fn from(error: AgentError) -> Self {
        Self::new(error_chain(&error))
    }
}
