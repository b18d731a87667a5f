//! Why a script was refused.

use crate::MAX_DEPTH;

pub(crate) type Result<T> = std::result::Result<T, SyntaxError>;

/// A fault in a script, and where it is.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {kind}")]
pub struct SyntaxError {
    /// Counted from 1.
    pub line: u32,
    pub kind: ErrorKind,
}

/// What is wrong.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ErrorKind {
    /// The input ended where this was expected. More input could make it valid.
    #[error("syntax error: unexpected end of file while looking for `{0}'")]
    Incomplete(&'static str),
    #[error("syntax error near unexpected token `{0}'")]
    Unexpected(Box<str>),
    #[error("{0}: bad substitution")]
    BadSubstitution(Box<str>),
    #[error("syntax error in expression (error token is \"{0}\")")]
    Arithmetic(Box<str>),
    #[error("unsupported syntax: {0}")]
    Unsupported(&'static str),
    #[error("nesting exceeds the limit of {MAX_DEPTH} levels")]
    TooDeep,
    /// `((` opens arithmetic or two subshells, and only its end tells which, so text may be read twice.
    #[error("ambiguous nesting exceeds the limit on re-reading; write `( (` for nested subshells")]
    TooAmbiguous,
    /// Beyond [`crate::Parser::max_nodes`], or aliases that expand to too much.
    #[error("the command is too large to parse")]
    TooLarge,
}

impl SyntaxError {
    /// Whether more input could make the script valid.
    pub fn is_incomplete(&self) -> bool {
        matches!(self.kind, ErrorKind::Incomplete(_))
    }

    /// A limit ends the whole parse: it is never deferred, and no other reading is tried.
    pub fn is_limit(&self) -> bool {
        matches!(self.kind, ErrorKind::TooDeep | ErrorKind::TooAmbiguous | ErrorKind::TooLarge)
    }
}

/// The start of `text`, for a message.
pub(crate) fn excerpt(text: &[u8]) -> Box<str> {
    String::from_utf8_lossy(&text[..text.len().min(80)]).into()
}
