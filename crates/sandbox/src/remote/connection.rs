//! One `ssh` or `docker exec` with a shell at its other end, which answers one request at a time.
//!
//! An answer ends on each stream with a mark that is new for every request. Closing the connection's input is
//! the only way to stop a command, so a cancel, a lost network and the agent's death all act alike.

use std::ffi::OsString;
use std::io::{self, ErrorKind};
use std::process::Stdio;

use strands_core::sandbox::{OutputSink, Stream};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};

use super::Remote;
use crate::host::explain;

const DRIVER: &str = include_str!("driver.sh");
/// Starts a mark. Text seldom holds it, so output is seldom held back.
const SEPARATOR: u8 = 0x1e;
const CHUNK: usize = 64 << 10;
/// How much of what a failed request said is kept, from the end.
const MAX_COMPLAINT: usize = 2000;

pub(super) struct Connection {
    child: Child,
    input: Option<ChildStdin>,
    stdout: Marked<ChildStdout>,
    stderr: Marked<ChildStderr>,
    mark: String,
    /// Whether [`Connection::greet`] has succeeded.
    pub(super) is_ready: bool,
    /// Whether the last answer was whole, and said that another request may follow.
    is_open: bool,
}

/// A stream, and what has been read from it but not passed on.
struct Marked<R> {
    reader: R,
    held: Vec<u8>,
    /// What followed the current answer's mark on its line, once that has come.
    ending: Option<Vec<u8>>,
}

/// A whole answer.
pub(super) struct Answer {
    pub(super) status: i32,
    pub(super) output: Vec<u8>,
    pub(super) complaint: String,
}

impl Connection {
    /// Starts the program, which then connects by itself.
    pub(super) fn start(remote: &Remote, env: &[(OsString, OsString)]) -> io::Result<Self> {
        let mut command = Command::new(remote.program());
        // A group of its own keeps the terminal's Ctrl-C from it: a cancel comes through the agent.
        command.args(remote.arguments()).env_clear().envs(env.iter().cloned()).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut child = command
            .spawn()
            .map_err(|error| explain(&format!("cannot start `{}`", remote.program()), &error))?;
        let pipes = child.stdout.take().zip(child.stderr.take());
        let (stdout, stderr) = pipes.expect("both were asked for");
        let (input, stdout, stderr) = (child.stdin.take(), Marked::new(stdout), Marked::new(stderr));
        Ok(Self { child, input, stdout, stderr, mark: String::new(), is_ready: false, is_open: true })
    }

    /// Sets up the other end in `directory`. Gives the system's name and the directory's path, on a line each.
    pub(super) async fn greet(&mut self, directory: &[u8]) -> io::Result<Vec<u8>> {
        // If it has already ended, what it said tells why.
        let _ = self.write(DRIVER.as_bytes()).await;
        let _ = self.request(&[b"greet ", &quote(directory)[..]].concat()).await;
        // Whatever the login printed comes before the first mark.
        self.collect(0).await?;
        let Answer { status, output, complaint } = self.collect(CHUNK).await?;
        if status != 0 {
            return Err(io::Error::other(complaint));
        }
        self.is_ready = true;
        Ok(output)
    }

    pub(super) async fn request(&mut self, code: &[u8]) -> io::Result<()> {
        (self.mark, self.is_open) = (format!("{:032x}", fastrand::u128(..)), false);
        // In braces, so that the shell has read all of it before it runs any.
        self.write(&[b"{ mark=", self.mark.as_bytes(), b"; ", code, b"\n}\n"].concat()).await
    }

    pub(super) async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.input.as_mut().ok_or(ErrorKind::BrokenPipe)?.write_all(bytes).await
    }

    /// Passes an answer on, and gives its status. If the future is dropped, another call goes on from there.
    pub(super) async fn answer(&mut self, sink: OutputSink<'_>) -> io::Result<i32> {
        let mark = [&[SEPARATOR], self.mark.as_bytes()].concat();
        self.is_open = false;
        let mut ended = [false; 2];
        loop {
            self.stdout.pass(&mark, |chunk| sink(Stream::Stdout, chunk));
            self.stderr.pass(&mark, |chunk| sink(Stream::Stderr, chunk));
            tokio::select! {
                more = self.stdout.fill(), if self.stdout.ending.is_none() && !ended[0] => ended[0] = !more,
                more = self.stderr.fill(), if self.stderr.ending.is_none() && !ended[1] => ended[1] = !more,
                else => break,
            }
        }
        let ending = self.stderr.ending.take().and(self.stdout.ending.take()).unwrap_or_default();
        let ending = String::from_utf8_lossy(&ending);
        let (status, state) = ending.split_once(' ').unwrap_or_default();
        self.is_open = state == "open";
        status.parse().map_err(|_| io::Error::new(ErrorKind::ConnectionAborted, "the connection ended"))
    }

    /// An answer, with up to `max_output` bytes of its output.
    pub(super) async fn collect(&mut self, max_output: usize) -> io::Result<Answer> {
        let (mut output, mut complaint) = (Vec::new(), Vec::new());
        let mut keep = |stream, chunk: &[u8]| match stream {
            Stream::Stdout => output.extend(&chunk[..chunk.len().min(max_output - output.len())]),
            Stream::Stderr => {
                complaint.extend(chunk);
                complaint.drain(..complaint.len().saturating_sub(MAX_COMPLAINT));
            }
        };
        let status = self.answer(&mut keep).await;
        let complaint = String::from_utf8_lossy(&complaint).split_whitespace().collect::<Vec<_>>().join(" ");
        match status {
            Ok(status) => Ok(Answer { status, output, complaint }),
            Err(error) if complaint.is_empty() => Err(error),
            Err(error) => Err(io::Error::new(error.kind(), complaint)),
        }
    }

    /// Whether it can take a request.
    pub(super) fn is_usable(&mut self) -> bool {
        self.is_open && self.input.is_some() && matches!(self.child.try_wait(), Ok(None))
    }

    /// Makes the other end stop its command, and then end.
    pub(super) fn hang_up(&mut self) {
        self.input = None;
    }

    /// Discards output until the other end has gone, so that what runs there neither blocks nor dies.
    pub(super) async fn drain(&mut self) {
        let (mut first, mut second) = (tokio::io::sink(), tokio::io::sink());
        let _ = tokio::join!(
            tokio::io::copy(&mut self.stdout.reader, &mut first),
            tokio::io::copy(&mut self.stderr.reader, &mut second),
        );
    }
}

impl Drop for Connection {
    /// Once it is ready, the end of its input ends it. Until then it may be waiting for a silent host.
    fn drop(&mut self) {
        if !self.is_ready {
            let _ = self.child.start_kill();
        }
    }
}

impl<R: AsyncRead + Unpin> Marked<R> {
    fn new(reader: R) -> Self {
        Self { reader, held: Vec::new(), ending: None }
    }

    /// False at the end of the stream.
    async fn fill(&mut self) -> bool {
        self.held.reserve(CHUNK);
        matches!(self.reader.read_buf(&mut self.held).await, Ok(1..))
    }

    /// Passes on all that comes before the mark, or before what may turn out to be its start.
    fn pass(&mut self, mark: &[u8], mut sink: impl FnMut(&[u8])) {
        if self.ending.is_some() {
            return;
        }
        let held = &self.held;
        let may_start =
            |&at: &usize| held[at] == SEPARATOR && held[at..].iter().zip(mark).all(|(a, b)| a == b);
        let mut used = (0..held.len()).find(may_start).unwrap_or(held.len());
        if used > 0 {
            sink(&held[..used]);
        }
        let rest = held.get(used + mark.len()..).unwrap_or_default();
        // A line this long is no ending, and waiting for more of it would have no bound.
        if let Some(end) = rest.iter().position(|&byte| byte == b'\n').or((rest.len() > CHUNK).then_some(0)) {
            self.ending = Some(rest[..end].to_vec());
            used += mark.len() + end + 1;
        }
        self.held.drain(..used);
    }
}

/// `text` as one word that no shell reads anything into. It must hold no NUL.
pub(super) fn quote(text: &[u8]) -> Vec<u8> {
    let pieces: Vec<_> = text.split(|&byte| byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}
