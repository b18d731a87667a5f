//! The agent's end of a launcher process: starts it, and runs commands through it.

use std::ffi::OsStr;
use std::io::{self, PipeReader, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec};
use rustix::io::Errno;
use rustix::process::{Pid, Signal, WaitOptions};
use strands_core::sandbox::{Command, Exit, OutputSink, Stream};
use tokio::io::AsyncReadExt;
use tokio::net::unix::pipe::Receiver;

use crate::policy::Policy;
use crate::spawner::{self, FEED, Files, MAX_SCRIPT, MAX_VARIABLES, RUN, SIGNAL, Spawner};

/// How long a process group has to end after each signal.
const GRACE: Duration = Duration::from_secs(1);

/// What a command is given besides its script. None of it is ever read as shell syntax.
#[derive(Debug, Clone)]
pub struct Feed {
    /// Its standard input.
    pub input: Vec<u8>,
    /// Added to its environment.
    pub variables: Vec<(String, String)>,
}

/// A running launcher. Dropping it ends every process that it started, without waiting for them.
pub(crate) struct Launcher {
    pub(crate) pid: Pid,
    control: Mutex<UnixStream>,
    next_job: AtomicU32,
}

impl Launcher {
    /// Starts a launcher whose commands run under `wrapper`, and waits until it is ready.
    ///
    /// `fork` is `fork(2)` or a variant. `confine` runs in the new process, so it must not allocate; the
    /// files that it returns are handed to the caller.
    pub(crate) fn start(
        policy: &Policy,
        wrapper: &[&OsStr],
        fork: impl FnOnce() -> libc::pid_t,
        confine: impl FnOnce() -> io::Result<Files>,
    ) -> io::Result<(Self, Files)> {
        let shell = find_shell(policy);
        let mut spawner = Spawner::new(&[wrapper, &[shell.as_ref(), "-c".as_ref()]].concat(), policy)?;
        let (control, theirs) = UnixStream::pair()?;
        let pid = fork_into(fork, || spawner.run(&theirs, confine))?;
        drop(theirs);
        let ready = spawner::receive(&control);
        let launcher = Self { pid, control: Mutex::new(control), next_job: AtomicU32::new(0) };
        match ready? {
            ([_, _, 0], files) => Ok((launcher, files)),
            ([_, _, error], _) => Err(io::Error::from_raw_os_error(error as i32)),
        }
    }

    /// Starts a launcher that confines nothing by itself.
    pub(crate) fn plain(policy: &Policy, wrapper: &[&OsStr]) -> io::Result<Self> {
        Ok(Self::start(policy, wrapper, fork, || Ok(Files::default()))?.0)
    }

    /// False once something has killed the launcher, which says nothing else after it is ready.
    pub(crate) fn is_alive(&self) -> bool {
        let control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
        rustix::event::poll(&mut [PollFd::new(&*control, PollFlags::IN)], Some(&Timespec::default())) != Ok(1)
    }

    /// Whether a command is running, or has left a process behind.
    pub(crate) fn is_in_use(self: &Arc<Self>) -> bool {
        Arc::strong_count(self) > 1 || crate::os::has_children(self.pid)
    }

    /// Runs a command to its end.
    pub(crate) async fn run(
        &self,
        command: &Command<'_>,
        feed: Option<Feed>,
        sink: OutputSink<'_>,
    ) -> io::Result<Exit> {
        let mut job = self.spawn(command.script, feed)?;
        let exit = tokio::select! {
            biased;
            () = command.cancel.cancelled() => Exit::Cancelled,
            () = tokio::time::sleep(command.timeout) => Exit::TimedOut,
            status = job.next_status(sink) => match status {
                Some(code @ 0..) => Exit::Code(code),
                Some(error) => {
                    let error = io::Error::from_raw_os_error(-error);
                    return Err(io::Error::new(error.kind(), format!("cannot start a shell in the workspace: {error}")));
                }
                None => return Err(io::Error::other("the process that starts commands was killed")),
            },
        };
        if !matches!(exit, Exit::Code(_)) {
            for signal in [Signal::TERM, Signal::KILL] {
                job.signal(signal);
                let group_ends = async { while job.next_status(sink).await.is_some() {} };
                if tokio::time::timeout(GRACE, group_ends).await.is_ok() {
                    break;
                }
            }
        }
        job.finished = true;
        job.stdout.finish(sink)?;
        job.stderr.finish(sink)?;
        Ok(exit)
    }

    fn spawn(&self, script: &str, feed: Option<Feed>) -> io::Result<Job<'_>> {
        check_script(script.as_bytes())?;
        let feed = feed.map(Feed::open).transpose()?;
        let (stdout, stderr, status) = (io::pipe()?, io::pipe()?, io::pipe()?);
        let number = self.next_job.fetch_add(1, Ordering::Relaxed);
        {
            let mut control = self.control.lock().unwrap_or_else(PoisonError::into_inner);
            if let Some((stdin, variables)) = &feed {
                spawner::send(&control, [FEED, number, variables.len() as u32], [stdin.as_fd()])?;
                control.write_all(variables.as_bytes())?;
            }
            let files = [&stdout.1, &stderr.1, &status.1].map(AsFd::as_fd);
            spawner::send(&control, [RUN, number, script.len() as u32], files)?;
            control.write_all(script.as_bytes())?;
        }
        let receiver = |pipe: PipeReader| Receiver::from_owned_fd(pipe.into());
        Ok(Job {
            launcher: self,
            number,
            stdout: Output { stream: Stream::Stdout, pipe: Some(receiver(stdout.0)?) },
            stderr: Output { stream: Stream::Stderr, pipe: Some(receiver(stderr.0)?) },
            status: receiver(status.0)?,
            finished: false,
        })
    }
}

/// Refuses what cannot be one argument of a shell.
pub(crate) fn check_script(script: &[u8]) -> io::Result<()> {
    let invalid = |message: String| Err(io::Error::new(io::ErrorKind::InvalidInput, message));
    if script.len() > MAX_SCRIPT {
        return invalid(format!("the command is over {MAX_SCRIPT} bytes; write it to a file and run that"));
    }
    if script.contains(&0) {
        return invalid("the command contains a NUL byte".into());
    }
    Ok(())
}

impl Feed {
    /// A pipe that yields the input, and the variables as the launcher reads them.
    fn open(self) -> io::Result<(PipeReader, String)> {
        let variables: String =
            self.variables.iter().map(|(name, value)| format!("{name}={value}\0")).collect();
        let count = self.variables.len();
        if count > MAX_VARIABLES || variables.len() > MAX_SCRIPT || variables.matches('\0').count() > count {
            return Err(io::Error::new(
                io::ErrorKind::InvalidInput,
                "its variables are too large, or hold a NUL byte",
            ));
        }
        let (reader, mut writer) = io::pipe()?;
        // The write ends, at the latest, when the last process that could read it does.
        thread::Builder::new().spawn(move || writer.write_all(&self.input))?;
        Ok((reader, variables))
    }
}

impl Drop for Launcher {
    fn drop(&mut self) {
        // Tearing down namespaces takes the kernel many milliseconds, which nobody should wait for.
        reap_later(self.pid);
    }
}

/// `fork(2)`, for [`fork_into`].
pub(crate) fn fork() -> libc::pid_t {
    // SAFETY: `fork_into` confines the child to async-signal-safe work.
    unsafe { libc::fork() }
}

/// Runs `child`, which must not allocate or take a lock, in a new process that exits with its result.
pub(crate) fn fork_into(fork: impl FnOnce() -> libc::pid_t, child: impl FnOnce() -> i32) -> io::Result<Pid> {
    match fork() {
        // SAFETY: ends the process without running the agent's exit handlers.
        0 => unsafe { libc::_exit(child()) },
        pid => Pid::from_raw(pid.max(0)).ok_or_else(io::Error::last_os_error),
    }
}

/// Reaps a child. Its exit status, unless a signal ended it.
pub(crate) fn wait(pid: Pid) -> Option<i32> {
    rustix::io::retry_on_intr(|| rustix::process::waitpid(Some(pid), WaitOptions::empty()))
        .ok()??
        .1
        .exit_status()
}

/// Reaps a child whenever it ends.
pub(crate) fn reap_later(pid: Pid) {
    let _ = thread::Builder::new().spawn(move || wait(pid));
}

/// The system's bash comes before `PATH`, which may lead into directories that commands can write.
fn find_shell(policy: &Policy) -> PathBuf {
    let path = policy.var("PATH").into_iter().flat_map(std::env::split_paths);
    (["/bin", "/usr/bin"].map(PathBuf::from).into_iter())
        .chain(path.filter(|dir| dir.is_absolute() && !dir.starts_with(&policy.workspace)))
        .map(|dir| dir.join("bash"))
        .find(|bash| bash.is_file())
        .unwrap_or_else(|| Path::new("/bin/sh").into())
}

/// A running command. Dropped unfinished, it kills its process group.
struct Job<'a> {
    launcher: &'a Launcher,
    number: u32,
    stdout: Output,
    stderr: Output,
    status: Receiver,
    finished: bool,
}

impl Job<'_> {
    /// Passes output on until the launcher reports a status, or with `None` that the group is gone.
    async fn next_status(&mut self, sink: OutputSink<'_>) -> Option<i32> {
        let (mut out, mut err, mut status) = (Vec::new(), Vec::new(), [0; 4]);
        loop {
            tokio::select! {
                read = self.status.read(&mut status) => {
                    return matches!(read, Ok(4)).then(|| i32::from_ne_bytes(status));
                }
                () = self.stdout.read(&mut out) => sink(Stream::Stdout, &out),
                () = self.stderr.read(&mut err) => sink(Stream::Stderr, &err),
            }
        }
    }

    fn signal(&self, signal: Signal) {
        let control = self.launcher.control.lock().unwrap_or_else(PoisonError::into_inner);
        // If the launcher is gone, the status pipe says so.
        let _ = spawner::send(&control, [SIGNAL, self.number, signal.as_raw() as u32], []);
    }
}

impl Drop for Job<'_> {
    fn drop(&mut self) {
        if !self.finished {
            self.signal(Signal::KILL);
        }
    }
}

/// One of a command's outputs. The pipe is `None` after its end.
struct Output {
    stream: Stream,
    pipe: Option<Receiver>,
}

impl Output {
    /// Replaces `chunk` with the next bytes. Never returns after the end.
    async fn read(&mut self, chunk: &mut Vec<u8>) {
        if let Some(pipe) = &mut self.pipe {
            chunk.clear();
            chunk.reserve(64 * 1024);
            if let Ok(1..) = pipe.read_buf(chunk).await {
                return;
            }
            self.pipe = None;
        }
        std::future::pending().await
    }

    /// Passes on what is in the pipe now. What background processes write later is read and discarded, so
    /// that they neither block nor die of a broken pipe.
    fn finish(&mut self, sink: OutputSink<'_>) -> io::Result<()> {
        let Some(pipe) = self.pipe.take() else { return Ok(()) };
        let mut rest = vec![0; rustix::io::ioctl_fionread(&pipe)? as usize + 1];
        let read = match rustix::io::read(&pipe, &mut rest) {
            Err(Errno::AGAIN) => 0,
            read => read?,
        };
        if read > 0 {
            sink(self.stream, &rest[..read]);
        }
        if rustix::io::read(&pipe, &mut rest) != Ok(0) {
            let mut pipe = PipeReader::from(pipe.into_blocking_fd()?);
            thread::Builder::new().spawn(move || io::copy(&mut pipe, &mut io::sink()))?;
        }
        Ok(())
    }
}
