//! The seam between tools and the place where commands run and files live.

use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::Duration;

use async_trait::async_trait;
use tokio_util::sync::CancellationToken;

/// Where tools act. Paths may be relative to the workspace.
///
/// A file operation that the sandbox forbids fails with [`io::ErrorKind::PermissionDenied`] and a message
/// that says why.
#[async_trait]
pub trait Sandbox: Send + Sync {
    /// The absolute directory in which commands start.
    fn workspace(&self) -> &Path;

    /// What the model should know about the limits on commands, or `None` if there are none. The text is
    /// the same on every start, so that it can be part of a cached prompt.
    fn confinement(&self) -> Option<String>;

    /// Runs a command with empty input and no terminal, passing output to `sink` as it arrives.
    ///
    /// Returns once the shell exits, even if a background child still holds its output. A timeout, a cancel
    /// or dropping the future ends the whole process group.
    async fn execute(&self, command: Command<'_>, sink: OutputSink<'_>) -> io::Result<Exit>;

    /// Opens a regular file. Reads may block.
    async fn open(&self, path: &Path) -> io::Result<OpenFile>;

    /// Replaces a file's content atomically, or creates it and its parents. Everything else about an
    /// existing file stays: its mode, its owner, and the links that lead to it.
    async fn write_file(&self, path: &Path, content: Vec<u8>) -> io::Result<()>;

    /// The absolute path that `path` leads to, with links followed as far as they exist.
    fn resolve(&self, path: &Path) -> io::Result<PathBuf>;
}

/// A shell command and its bounds.
#[derive(Debug, Clone)]
pub struct Command<'a> {
    /// What the shell runs.
    pub script: &'a str,
    /// How long it may take.
    pub timeout: Duration,
    /// Ends it early.
    pub cancel: &'a CancellationToken,
    /// Runs it on the host with no confinement. Only for a command that a person typed or approved.
    pub unconfined: bool,
}

/// Receives a command's output. A chunk may end inside a character.
pub type OutputSink<'a> = &'a mut (dyn FnMut(Stream, &[u8]) + Send);

/// Which of a command's outputs a chunk came from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    /// Standard output.
    Stdout,
    /// Standard error.
    Stderr,
}

/// How a command ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Exit {
    /// Its exit status, or 128 plus the signal that killed it.
    Code(i32),
    /// It ran out of time.
    TimedOut,
    /// It was cancelled.
    Cancelled,
}

/// A file that is open for reading.
pub struct OpenFile {
    /// In bytes.
    pub size: u64,
    /// Its content.
    pub reader: Box<dyn Read + Send>,
}
