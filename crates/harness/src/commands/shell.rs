//! `!command`: the user's own command. It passes no gate and stays out of the history. On the host it is not
//! confined; any other sandbox has no way out.

use std::fs::File;
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use strands_core::CancellationToken;
use strands_core::sandbox::{Command, Exit};
use strands_storage::create_private_dir;

use crate::services::Services;
use crate::{Error, Result, Update};

const INLINE_BYTES: usize = 64 << 10;
/// A command that writes more is stopped, so that it cannot fill the disk.
const MAX_SAVED_BYTES: usize = 256 << 20;
const TIMEOUT: Duration = Duration::from_secs(24 * 60 * 60);

/// The progress of a `!command`. After `Started` comes `Ended`, or else [`Update::Failed`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum ShellEvent {
    /// The command is about to run.
    Started {
        /// The script, without the `!`.
        command: String,
    },
    /// Both streams, in the order of their arrival. Escape it before display.
    Output(String),
    /// The command has finished or was stopped.
    Ended {
        /// How it ended.
        exit: Exit,
        /// The whole output, if it was too long to send.
        saved: Option<PathBuf>,
    },
}

/// Shows the start of the output, and keeps all of it once there is more.
struct Output<'a> {
    services: &'a Services,
    inline: Vec<u8>,
    /// How much of `inline` has been sent.
    shown: usize,
    total: usize,
    file: Option<(File, PathBuf)>,
}

pub(crate) async fn run(script: &str, services: &Services, cancel: &CancellationToken) -> Result<ShellEvent> {
    if script.is_empty() {
        return Err(Error::new("there is no command after `!`").hint("type one, such as !git status"));
    }
    services.link.send(Update::Shell(ShellEvent::Started { command: script.into() }));
    let mut output = Output { services, inline: Vec::new(), shown: 0, total: 0, file: None };
    let mut failure = None;
    let mut sink = |_, chunk: &[u8]| {
        if failure.is_none() {
            failure = output.push(chunk).inspect_err(|_| cancel.cancel()).err();
        }
    };
    let command = Command { script, timeout: TIMEOUT, cancel, unconfined: true };
    let exit = services.sandbox.execute(command, &mut sink).await;
    let exit = exit.map_err(|error| Error::new(format!("cannot run the command: {error}")))?;
    if output.file.is_none() {
        output.show(output.inline.len());
    }
    if let Some(error) = failure {
        services.link.warn(format!("the command was stopped, since its output cannot be saved: {error}"));
    }
    Ok(ShellEvent::Ended { exit, saved: output.file.map(|(_, path)| path) })
}

impl Output<'_> {
    fn push(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.total += chunk.len();
        let (head, rest) = chunk.split_at(chunk.len().min(INLINE_BYTES - self.inline.len()));
        self.inline.extend(head);
        // The last bytes may be the start of a character.
        let unfinished =
            self.inline[self.shown..].utf8_chunks().last().map_or(0, |last| last.invalid().len());
        self.show(self.inline.len() - unfinished);
        if rest.is_empty() {
            return Ok(());
        }
        if self.total > MAX_SAVED_BYTES {
            return Err(io::Error::other(format!("it is over {} MiB", MAX_SAVED_BYTES >> 20)));
        }
        let (file, _) = match &mut self.file {
            Some(file) => file,
            none => {
                let directory = self.services.setup.host.state_dir().join("cli/tool-results");
                create_private_dir(&directory)?;
                let mut file =
                    tempfile::Builder::new().prefix("shell-").suffix(".txt").tempfile_in(directory)?;
                file.write_all(&self.inline)?;
                none.insert(file.keep()?)
            }
        };
        file.write_all(rest)
    }

    fn show(&mut self, end: usize) {
        if end > self.shown {
            let text = String::from_utf8_lossy(&self.inline[self.shown..end]).into_owned();
            self.services.link.send(Update::Shell(ShellEvent::Output(text)));
            self.shown = end;
        }
    }
}
