//! Failures, sorted by the exception that each becomes.

use std::panic::{AssertUnwindSafe, catch_unwind};

use strands_shell_kit::text::show;

use super::Value;
use crate::{CommitError, ConfigError, FileError};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a call failed. The message includes the cause.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub kind: ErrorKind,
    pub message: String,
    /// The paths in the sandbox that it is about.
    pub paths: Vec<String>,
}

/// Each has an exception class of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// An argument has the wrong type or shape.
    Type,
    /// An argument has the right type and a wrong value.
    Value,
    /// The shell cannot be made, or cannot be used now.
    Runtime,
    NotFound,
    Denied,
    TooLarge,
    Conflict,
    /// Any other failure of a file operation.
    File,
}

impl Error {
    pub(super) fn new(kind: ErrorKind, message: impl ToString) -> Self {
        Self { kind, message: message.to_string(), paths: Vec::new() }
    }

    pub(super) fn file(path: &[u8], cause: FileError) -> Self {
        let kind = match cause {
            FileError::NotFound => ErrorKind::NotFound,
            FileError::Denied | FileError::NotPermitted | FileError::ReadOnly => ErrorKind::Denied,
            FileError::FileTooLarge | FileError::TooManyInodes | FileError::OutOfMemory => {
                ErrorKind::TooLarge
            }
            _ => ErrorKind::File,
        };
        let path = show(path).to_string();
        Self { kind, message: format!("{path}: {}", cause.to_string().to_lowercase()), paths: vec![path] }
    }
}

impl From<ConfigError> for Error {
    fn from(error: ConfigError) -> Self {
        Self::new(ErrorKind::Runtime, error)
    }
}

impl From<CommitError> for Error {
    fn from(error: CommitError) -> Self {
        match &error {
            CommitError::Conflicts(paths) => Self {
                paths: paths.iter().map(|path| show(path).to_string()).collect(),
                ..Self::new(ErrorKind::Conflict, &error)
            },
            CommitError::Failed { path, source } => {
                let failure = Self::file(path, *source);
                Self { message: format!("cannot commit {}", failure.message), ..failure }
            }
        }
    }
}

impl From<Error> for Value {
    fn from(Error { kind, message, paths }: Error) -> Self {
        let kind = match kind {
            ErrorKind::Type => "type",
            ErrorKind::Value => "value",
            ErrorKind::Runtime => "runtime",
            ErrorKind::NotFound => "missing",
            ErrorKind::Denied => "denied",
            ErrorKind::TooLarge => "large",
            ErrorKind::Conflict => "conflict",
            ErrorKind::File => "file",
        };
        Self::Record(vec![("kind", kind.into()), ("message", message.into()), ("paths", Self::list(paths))])
    }
}

pub(super) fn without_panic<T>(body: impl FnOnce() -> Result<T>) -> Result<T> {
    catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let cause = panic.downcast_ref::<String>().map(String::as_str);
        let cause = cause.or(panic.downcast_ref::<&str>().copied()).unwrap_or("a panic");
        Err(Error::new(ErrorKind::Runtime, format_args!("internal error: {cause}")))
    })
}
