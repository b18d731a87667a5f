//! Every way out of a command other than finishing it.

use std::fmt::Display;

use strands_shell_kit::{About, Error, Limit, vfs};

use crate::Interpreter;
use crate::settings::Setting;

/// By default, an exit status.
pub(crate) type Outcome<T = i32> = Result<T, Flow>;

#[derive(Debug)]
pub(crate) enum Flow {
    /// With how many loops to leave.
    Break(usize),
    Continue(usize),
    Return(i32),
    Exit(i32),
    /// A failed expansion or assignment, already printed. bash then drops the rest of the line.
    Abort,
    /// Not printed yet. A builtin turns it into a status and anything else into `Abort`, unless it is fatal.
    Error(Error),
}

impl Flow {
    pub(crate) fn into_error(self) -> Error {
        if let Self::Error(error) = self { error } else { Error::new("the shell exited") }
    }
}

impl From<Error> for Flow {
    fn from(error: Error) -> Self {
        Self::Error(error)
    }
}

impl From<vfs::Error> for Flow {
    fn from(error: vfs::Error) -> Self {
        Self::Error(error.into())
    }
}

impl Interpreter {
    /// Writes to standard output.
    pub(crate) fn print(&self, bytes: &[u8]) -> Outcome<()> {
        let stream = self.descriptors.get(1).ok_or(vfs::Error::BadDescriptor.into());
        Ok(stream.and_then(|stream| stream.write(bytes)).context(|| "write error")?)
    }

    /// Writes these pieces and a newline.
    pub(crate) fn print_line(&self, pieces: &[&[u8]]) -> Outcome<()> {
        self.print(&[&pieces.concat()[..], b"\n"].concat())
    }

    /// Writes to standard error, as far as that works.
    pub(crate) fn print_error(&self, bytes: &[u8]) -> Outcome<()> {
        match self.descriptors.get(2).map(|stream| stream.write(bytes)) {
            Some(Err(error)) if error.is_fatal() => Err(error.into()),
            _ => Ok(()),
        }
    }

    pub(crate) fn warn(&self, message: impl Display) -> Outcome<()> {
        // The limit is named once, at the end of the run.
        if let Some(limit) = self.budget.stopped() {
            return Err(self.exceed(limit));
        }
        let line = if self.line > 1 { format!("line {}: ", self.line) } else { String::new() };
        self.print_error(format!("strands-shell: {line}{message}\n").as_bytes())
    }

    /// Prints an error, if there is one that is not fatal, and gives its status instead.
    #[inline]
    pub(crate) fn reported(&self, name: &str, outcome: Outcome) -> Outcome {
        match outcome {
            Err(Flow::Error(error)) if !error.is_fatal() => {
                self.warn(format_args!("{name}{}{error}", if name.is_empty() { "" } else { ": " }))?;
                Ok(if let Error::Failed { status: Some(status), .. } = error { status } else { 1 })
            }
            outcome => outcome,
        }
    }

    /// Prints an error that is not fatal, and drops the rest of the line.
    #[cold]
    pub(crate) fn aborted(&self, flow: Flow) -> Flow {
        match self.reported("", Err(flow)) {
            Ok(_) if self.is(Setting::ErrExit) || self.is(Setting::Posix) => Flow::Exit(1),
            Ok(_) => Flow::Abort,
            Err(flow) => flow,
        }
    }

    /// Prints an error that ends the shell.
    pub(crate) fn fatal(&self, message: impl Display) -> Flow {
        self.warn(message).err().unwrap_or(Flow::Exit(1))
    }

    pub(crate) fn exceed(&self, limit: Limit) -> Flow {
        self.budget.stop(limit).into()
    }
}
