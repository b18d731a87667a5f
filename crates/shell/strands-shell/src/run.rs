//! One run: what goes in, and where its output goes.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use strands_shell_kit::task::Watcher;
use strands_shell_kit::{Budget, Bytes, Endpoint, Error, Limit, Result, Stream, vfs};

type Sink = Box<dyn FnMut(Channel, &[u8]) -> std::io::Result<()> + Send>;

/// A script, and how to run it. A string converts into one.
#[derive(Default)]
pub struct Run {
    pub(crate) script: Bytes,
    pub(crate) stdin: Option<Stream>,
    pub(crate) timeout: Option<Duration>,
    pub(crate) sink: Option<Sink>,
    pub(crate) watcher: Option<Watcher>,
}

/// What a run produced. A failing command is a status, never an `Err`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Output {
    pub status: i32,
    pub stdout: Vec<u8>,
    pub stderr: Vec<u8>,
    /// The limit that cut the run short. The status is then 1, and `stderr` names it.
    pub limit: Option<Limit>,
    /// The script ended itself, by `exit` or `set -e`. The shell still works.
    pub exited: bool,
}

/// Standard output or standard error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Channel {
    Stdout,
    Stderr,
}

/// Stops a shell's current run, from any thread. Between runs it does nothing.
#[derive(Debug, Clone)]
pub struct Canceller(pub(crate) Budget);

/// A shell's standard output and error. It outlasts a run, because `exec 3>&1` does.
pub(crate) struct Terminal {
    budget: Budget,
    screen: Mutex<Screen>,
}

#[derive(Default)]
struct Screen {
    kept: [Vec<u8>; 2],
    written: usize,
    sink: Option<Sink>,
}

impl Run {
    pub fn new(script: impl Into<Vec<u8>>) -> Self {
        Self { script: script.into().into(), ..Self::default() }
    }

    /// Standard input. Without it, there is none.
    pub fn stdin(self, bytes: impl Into<Bytes>) -> Self {
        self.stdin_stream(Stream::from_bytes(bytes))
    }

    pub fn stdin_stream(self, stream: Stream) -> Self {
        Self { stdin: Some(stream), ..self }
    }

    /// In place of the shell's own timeout.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Hands output over as it is written, instead of keeping it for [`Output`].
    pub fn on_output(self, sink: impl FnMut(Channel, &[u8]) -> std::io::Result<()> + Send + 'static) -> Self {
        Self { sink: Some(Box::new(sink)), ..self }
    }

    /// Cancels the run once `is_cancelled` says so. It is asked on the calling thread: before anything runs,
    /// and then at least every 10 ms. Unlike a [`Canceller`], it cannot come too early or hit a later run.
    pub fn cancel_when(self, is_cancelled: impl FnMut() -> bool + Send + 'static) -> Self {
        Self { watcher: Some(Box::new(is_cancelled)), ..self }
    }
}

impl<T: AsRef<[u8]>> From<T> for Run {
    fn from(script: T) -> Self {
        Self::new(script.as_ref())
    }
}

impl Output {
    /// With U+FFFD for bytes that are not UTF-8.
    pub fn stdout_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stdout)
    }

    pub fn stderr_text(&self) -> Cow<'_, str> {
        String::from_utf8_lossy(&self.stderr)
    }
}

impl Canceller {
    pub fn cancel(&self) {
        self.0.stop(Limit::Cancelled);
    }
}

impl Terminal {
    pub(crate) fn new(budget: &Budget) -> Arc<Self> {
        Arc::new(Self { budget: budget.clone(), screen: Mutex::default() })
    }

    pub(crate) fn open(self: &Arc<Self>, sink: Option<Sink>) -> [Stream; 2] {
        *self.screen() = Screen { sink, ..Screen::default() };
        [Channel::Stdout, Channel::Stderr]
            .map(|channel| Stream::from_endpoint(Arc::new(Line(self.clone(), channel))))
    }

    /// Names the limit, if any, and gives what was kept.
    pub(crate) fn close(&self, limit: Option<Limit>) -> [Vec<u8>; 2] {
        let mut screen = std::mem::take(&mut *self.screen());
        if let Some(limit) = limit {
            let unended = screen.kept[1].last().is_some_and(|&last| last != b'\n');
            let message = format!("{}strands-shell: {limit}\n", if unended { "\n" } else { "" });
            screen.show(Channel::Stderr, message.as_bytes()).ok();
        }
        screen.kept
    }

    fn screen(&self) -> MutexGuard<'_, Screen> {
        self.screen.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Screen {
    fn show(&mut self, channel: Channel, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len();
        let Some(sink) = &mut self.sink else {
            self.kept[channel as usize].extend_from_slice(bytes);
            return Ok(());
        };
        sink(channel, bytes).map_err(|error| match error.kind() {
            std::io::ErrorKind::BrokenPipe => Error::BROKEN_PIPE,
            _ => vfs::Error::from(error).into(),
        })
    }
}

struct Line(Arc<Terminal>, Channel);

impl Endpoint for Line {
    fn write(&self, bytes: &[u8]) -> Result<()> {
        let (budget, mut screen) = (&self.0.budget, self.0.screen());
        if screen.sink.is_none() {
            budget.fits(screen.written + bytes.len())?;
        }
        let room = match budget.limits().max_output {
            0 => usize::MAX,
            most => most - screen.written,
        };
        screen.show(self.1, &bytes[..room.min(bytes.len())])?;
        if bytes.len() > room { Err(budget.stop(Limit::Output)) } else { Ok(()) }
    }
}
