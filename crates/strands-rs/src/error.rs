//! The one error of this crate.

use std::{fmt, io};

use strands_core::text::error_chain;
use strands_core::{AgentError, BoxError, ModelError, StopReason};

/// A result with this crate's [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an agent could not be built, or an invocation failed. After the latter, the agent can go on.
///
/// A tool's failure is none of these: the model reads it. Nor is a limit or a cancel: see [`StopReason`].
#[derive(thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// What was asked for cannot be done.
    #[error("{message}")]
    Invalid {
        /// What is wrong.
        message: String,
        /// The way out.
        hint: Option<String>,
    },
    /// A model call failed, and retrying did not or would not help.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The session cannot be read or saved.
    #[error("cannot use the session")]
    Session(#[source] io::Error),
    /// The input does not fit the open interrupts. Nothing has changed.
    #[error("{0}")]
    Interrupt(String),
    /// The model gave no valid typed answer.
    #[error("{0}")]
    Output(String),
    /// A typed answer was required, and the invocation stopped first.
    #[error("the invocation stopped without an answer ({0:?})")]
    Stopped(StopReason),
    /// The harness could not start, or its turn failed.
    #[error("{message}")]
    Harness {
        /// What failed, and why.
        message: String,
        /// The way out.
        hint: Option<String>,
    },
    /// A hook or an intervention failed. Downcast this to get its error back.
    #[error(transparent)]
    Hook(BoxError),
}

impl Error {
    /// What can be done about it, where that is known.
    pub fn hint(&self) -> Option<&str> {
        match self {
            Self::Invalid { hint, .. }
            | Self::Harness { hint, .. }
            | Self::Model(ModelError { hint, .. }) => hint.as_deref(),
            Self::Interrupt(_) => {
                Some("`Agent::interrupts` lists what is open, and `Agent::resume` answers it")
            }
            _ => None,
        }
    }

    pub(crate) fn invalid(message: impl fmt::Display, hint: impl Into<String>) -> Self {
        Self::Invalid { message: message.to_string(), hint: Some(hint.into()) }
    }
}

impl From<AgentError> for Error {
    fn from(error: AgentError) -> Self {
        match error {
            AgentError::Model(error) => Self::Model(error),
            AgentError::Record(error) => Self::Session(error),
            AgentError::Change(error) => Self::Hook(error.into()),
            AgentError::Hook(error) => Self::Hook(error),
            AgentError::Interrupt(text) => Self::Interrupt(text),
            AgentError::Output { .. } => Self::Output(error.to_string()),
        }
    }
}

#[cfg(feature = "cedar")]
impl From<strands_cedar::CedarError> for Error {
    fn from(error: strands_cedar::CedarError) -> Self {
        Self::Invalid { message: format!("invalid Cedar: {error}"), hint: None }
    }
}

impl fmt::Debug for Error {
    /// For people, since this is what `main` and `unwrap` print.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&error_chain(self))?;
        self.hint().map_or(Ok(()), |hint| write!(f, "\nhint: {hint}"))
    }
}
