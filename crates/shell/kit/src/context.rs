//! The interface between the shell and a command.

use std::fmt::Display;

use crate::vfs::{Node, Open, RecentDirectories, Vfs};
use crate::{About, Budget, Error, Grants, Reader, Result, Stream, Task, Writer};

/// A command that is part of the shell.
#[derive(Debug, Clone, Copy)]
pub struct Utility {
    pub name: &'static str,
    pub run: fn(&mut Context) -> Result<i32>,
    /// The status for an error that names none.
    pub failure: i32,
}

/// All that a running command can reach.
pub struct Context<'a> {
    pub name: &'a str,
    /// Without the name.
    pub args: &'a [Vec<u8>],
    pub fs: &'a Vfs,
    pub budget: &'a Budget,
    pub process: &'a dyn Process,
    /// Standard output. The shell flushes it at the end.
    pub out: Writer,
    failure: i32,
}

/// The shell's side of a command.
pub trait Process {
    fn descriptor(&self, number: i32) -> Option<Stream>;

    /// An exported variable.
    fn env(&self, name: &[u8]) -> Option<Vec<u8>>;

    /// Every exported variable, sorted by name.
    fn environment(&self) -> Vec<(Vec<u8>, Vec<u8>)>;

    /// The file that running `name` would run, by `PATH`.
    fn which(&self, name: &[u8]) -> Option<Vec<u8>>;

    fn grants(&self) -> &Grants;

    /// Starts a command. One that cannot be run says so itself, and ends with 126 or 127.
    fn spawn(&self, command: Spawn) -> Result<Task>;
}

/// A command to start, as `exec` would: functions and aliases are not seen. What is `None` is inherited.
#[derive(Debug, Default)]
pub struct Spawn {
    /// With the name first.
    pub argv: Vec<Vec<u8>>,
    pub stdin: Option<Stream>,
    pub stdout: Option<Stream>,
    pub stderr: Option<Stream>,
    /// The whole environment.
    pub environment: Option<Vec<(Vec<u8>, Vec<u8>)>>,
    /// A clone of [`Context::fs`] with another directory.
    pub fs: Option<Vfs>,
}

impl Utility {
    pub const fn new(name: &'static str, run: fn(&mut Context) -> Result<i32>) -> Self {
        Self { name, run, failure: 1 }
    }

    /// For commands such as `grep` and `diff`, where 1 is an answer.
    pub const fn failing_with(self, failure: i32) -> Self {
        Self { failure, ..self }
    }
}

impl Spawn {
    pub fn new(argv: impl IntoIterator<Item = impl Into<Vec<u8>>>) -> Self {
        Self { argv: argv.into_iter().map(Into::into).collect(), ..Self::default() }
    }

    /// `sh -c SCRIPT`
    pub fn shell(script: &[u8]) -> Self {
        Self::new([b"sh", b"-c", script])
    }
}

impl<'a> Context<'a> {
    pub fn new(
        name: &'a str,
        args: &'a [Vec<u8>],
        fs: &'a Vfs,
        budget: &'a Budget,
        process: &'a dyn Process,
    ) -> Self {
        let out = Writer::new(process.descriptor(1).unwrap_or_else(Stream::closed), budget);
        Self { name, args, fs, budget, process, out, failure: 1 }
    }

    /// Runs a command to its end: flushes its output and prints its error. Only a fatal error is returned.
    pub fn execute(mut self, failure: i32, run: &dyn Fn(&mut Context) -> Result<i32>) -> Result<i32> {
        self.failure = failure;
        let name = self.name;
        let outcome = match run(&mut self) {
            Err(Error::Help(options)) => {
                let options = crate::options::describe(options);
                write!(self.out, "Usage: {name} [OPTION]... [ARGUMENT]...\n{options}").map(|()| 0)
            }
            Err(Error::Version) => {
                writeln!(self.out, "{name} (Strands Shell) {}", env!("CARGO_PKG_VERSION")).map(|()| 0)
            }
            outcome => outcome,
        };
        match outcome.and_then(|status| self.out.flush().map(|()| status)).or_else(|error| self.report(error))
        {
            Err(Error::BROKEN_PIPE) => Ok(141),
            outcome => outcome,
        }
    }

    /// An exported variable.
    pub fn env(&self, name: &str) -> Option<Vec<u8>> {
        self.process.env(name.as_bytes())
    }

    pub fn stdin(&self) -> Reader {
        Reader::new(self.descriptor(0), self.budget)
    }

    /// Standard error, for text that does not begin with the command's name.
    pub fn stderr(&self) -> Writer {
        Writer::new(self.descriptor(2), self.budget)
    }

    /// Opens a file, a device or, for `-`, standard input. The error is the bare cause: see [`About`].
    pub fn open(&self, path: &[u8]) -> Result<Reader> {
        if path == b"-" { Ok(self.stdin()) } else { self.open_node(&self.fs.lookup(path)?) }
    }

    /// Opens what a walk or a listing found.
    pub fn open_node(&self, node: &Node) -> Result<Reader> {
        let stream = Stream::from_file(node.open(self.fs)?, |number| self.process.descriptor(number))?;
        Ok(Reader::new(stream, self.budget))
    }

    /// Opens a file or device for writing. The error is the bare cause.
    pub fn create(&self, path: &[u8], how: Open) -> Result<Writer> {
        let stream = Stream::from_file(self.fs.open(path, how)?, |number| self.process.descriptor(number))?;
        Ok(Writer::new(stream, self.budget))
    }

    /// Calls `each` for every file, or for standard input (named `-`) if there are none. A failure is
    /// reported and the next file is tried. Gives the exit status.
    pub fn each_input(
        &mut self,
        paths: &[&[u8]],
        mut each: impl FnMut(&mut Self, &[u8], Reader) -> Result<()>,
    ) -> Result<i32> {
        let (mut status, _directories) = (0, (paths.len() > 1).then(RecentDirectories::keep));
        for &path in if paths.is_empty() { &[b"-" as &[u8]] } else { paths } {
            if let Err(error) = self.open(path).about(path).and_then(|input| each(self, path, input)) {
                status = self.report(error)?;
            }
        }
        Ok(status)
    }

    /// Prints `NAME: message` on standard error, after any pending output.
    pub fn warn(&mut self, message: impl Display) -> Result<()> {
        let flushed = self.out.flush();
        match self.descriptor(2).write(format!("{}: {message}\n", self.name).as_bytes()) {
            Err(error) if error.is_fatal() => Err(error),
            _ => flushed.or_else(|error| if error.is_fatal() { Err(error) } else { Ok(()) }),
        }
    }

    /// Prints an error and gives the status for it, so that the command can go on. A fatal one is returned.
    pub fn report(&mut self, error: impl Into<Error>) -> Result<i32> {
        let error = error.into();
        if error.is_fatal() {
            return Err(error);
        }
        self.warn(&error)?;
        Ok(if let Error::Failed { status: Some(status), .. } = error { status } else { self.failure })
    }

    /// Starts a command, after flushing pending output. Use [`Stream::pipe`] to talk to it.
    pub fn spawn(&mut self, command: Spawn) -> Result<Task> {
        self.out.flush()?;
        self.process.spawn(command)
    }

    /// Runs a command and gives its status.
    pub fn run(&mut self, command: Spawn) -> Result<i32> {
        self.spawn(command)?.wait()
    }

    fn descriptor(&self, number: i32) -> Stream {
        self.process.descriptor(number).unwrap_or_else(Stream::closed)
    }
}
