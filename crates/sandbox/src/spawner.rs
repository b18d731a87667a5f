//! The launcher process: starts commands on request, reports their ends, and takes them all down with it
//! when the agent goes away.
//!
//! It is forked and never executes a new program, so it works in any binary and starts in microseconds.
//! Invariant: nothing that runs after the fork allocates, takes a lock or returns to the caller.

use std::ffi::{CString, OsStr, c_char, c_int};
use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::{self, MaybeUninit};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::net::UnixStream;
use std::ptr;

use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, FdFlags};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage,
    SendFlags,
};
use rustix::process::{Pid, Signal, WaitOptions};

use crate::os;
use crate::policy::Policy;

/// The longest command. Linux passes no longer argument to a program.
pub(crate) const MAX_SCRIPT: usize = 128 * 1024 - 1;
/// The most variables that one command can add. Together they can be as long as a script.
pub(crate) const MAX_VARIABLES: usize = 16;
/// The most process groups alive at once.
const MAX_JOBS: usize = 512;
/// The most open files in a message.
const MAX_FILES: usize = 5;

/// The message from the launcher that says it is ready. Its value is 0, or the error that stopped it.
pub(crate) const READY: u32 = 0;
/// Starts a job. The value is the length of the script that follows; the files are its standard output, its
/// standard error and its status pipe, which gets the exit code (or a negated error number) and is closed
/// once the whole process group is gone.
pub(crate) const RUN: u32 = 1;
/// Sends the signal in the value to a job.
pub(crate) const SIGNAL: u32 = 2;
/// Gives the next job more than usual. The file is its standard input; the value is the length of the
/// variables that follow, each ended by a NUL.
pub(crate) const FEED: u32 = 3;

/// A kind, a job number and a value.
pub(crate) type Message = [u32; 3];
/// The open files that travel with a message.
pub(crate) type Files = [Option<OwnedFd>; MAX_FILES];

/// Everything that the launcher needs, allocated before the fork.
pub(crate) struct Spawner {
    /// Owns what `argv` and `envp` point to.
    _strings: [Vec<CString>; 2],
    argv: Vec<*mut c_char>,
    envp: Vec<*mut c_char>,
    attributes: libc::posix_spawnattr_t,
    workspace: CString,
    /// The last argument.
    script: Vec<u8>,
    /// What the spare places at the end of `envp` point to.
    variables: Vec<u8>,
    jobs: Vec<Job>,
}

struct Job {
    number: u32,
    group: Pid,
    status: File,
}

impl Spawner {
    /// Prepares to run `program` with a script as one more argument.
    pub(crate) fn new(program: &[&OsStr], policy: &Policy) -> io::Result<Self> {
        let args: Vec<_> =
            program.iter().map(|arg| CString::new(arg.as_bytes())).collect::<Result<_, _>>()?;
        let env = policy.env.iter().map(|(key, value)| [key.as_bytes(), b"=", value.as_bytes()].concat());
        let env: Vec<_> = env.map(CString::new).collect::<Result<_, _>>()?;
        let mut script = vec![0u8; MAX_SCRIPT + 1];
        let pointer = |text: &CString| text.as_ptr().cast_mut();
        let argv = args.iter().map(pointer).chain([script.as_mut_ptr().cast(), ptr::null_mut()]).collect();
        let envp = env.iter().map(pointer).chain([ptr::null_mut(); MAX_VARIABLES + 1]).collect();
        let workspace = CString::new(policy.workspace.as_os_str().as_bytes())?;
        // SAFETY: `posix_spawnattr_init` initialises the zeroed value before the other calls use it.
        let attributes = unsafe {
            let mut attributes = mem::zeroed();
            libc::posix_spawnattr_init(&mut attributes);
            libc::posix_spawnattr_setsigmask(&mut attributes, &signal_set(libc::sigemptyset));
            libc::posix_spawnattr_setsigdefault(&mut attributes, &signal_set(libc::sigfillset));
            // A session of its own leaves a command without a terminal, and makes it a process group.
            let flags = os::SPAWN_SETSID | libc::POSIX_SPAWN_SETSIGMASK | libc::POSIX_SPAWN_SETSIGDEF;
            libc::posix_spawnattr_setflags(&mut attributes, flags as _);
            attributes
        };
        let (variables, jobs) = (vec![0u8; MAX_SCRIPT + 1], Vec::with_capacity(MAX_JOBS));
        Ok(Self { _strings: [args, env], argv, envp, attributes, workspace, script, variables, jobs })
    }

    /// Becomes the launcher. `confine` runs first, and the files that it returns go to the agent.
    pub(crate) fn run(&mut self, control: &UnixStream, confine: impl FnOnce() -> io::Result<Files>) -> i32 {
        extern "C" fn wake(_: c_int) {}
        block_signals();
        // SAFETY: the handler does nothing: it only interrupts `pselect`.
        unsafe { libc::signal(libc::SIGCHLD, wake as *const () as libc::sighandler_t) };
        // Leaves the agent's process group, so that a signal to all of it leaves someone to clean up.
        let _ = rustix::process::setsid();
        let Ok(control) = keep_only(control.as_fd()).map(UnixStream::from) else { return 1 };
        let orphans = os::Orphans::adopt();
        let (error, files) = match confine() {
            Ok(files) => (0, files),
            Err(error) => (error.raw_os_error().unwrap_or(libc::EINVAL), Files::default()),
        };
        let sent = send(&control, [READY, 0, error as u32], files.iter().flatten().map(AsFd::as_fd));
        drop(files);
        if sent.is_ok() && error == 0 {
            let _ = self.serve(&control);
        }
        for job in &self.jobs {
            let _ = rustix::process::kill_process_group(job.group, Signal::KILL);
        }
        orphans.kill();
        0
    }

    /// Answers requests until the agent closes its end.
    fn serve(&mut self, mut control: &UnixStream) -> io::Result<()> {
        let mut stdin = None;
        loop {
            if !wait_for_request(control) {
                self.reap();
                continue;
            }
            match receive(control)? {
                ([RUN, number, length], [Some(stdout), Some(stderr), Some(status), ..]) => {
                    let length = MAX_SCRIPT.min(length as usize);
                    control.read_exact(&mut self.script[..length])?;
                    self.script[length] = 0;
                    let mut status = File::from(status);
                    match self.spawn(stdin.take(), stdout, stderr) {
                        Ok(group) => self.jobs.push(Job { number, group, status }),
                        Err(error) => drop(status.write(&(-error.raw_os_error()).to_ne_bytes())),
                    }
                    self.add_variables(0);
                }
                ([FEED, _, length], [input, ..]) => {
                    let length = MAX_SCRIPT.min(length as usize);
                    control.read_exact(&mut self.variables[..length])?;
                    self.add_variables(length);
                    stdin = input;
                }
                ([SIGNAL, number, signal], _) => {
                    let job = self.jobs.iter().find(|job| job.number == number);
                    if let Some((job, signal)) = job.zip(Signal::from_named_raw(signal as i32)) {
                        let _ = rustix::process::kill_process_group(job.group, signal);
                        os::signal_other_groups(job.group, signal);
                    }
                }
                _ => return Err(Errno::PROTO.into()),
            }
        }
    }

    /// Points the spare places of `envp` at the first `length` bytes of `variables`, and clears the rest.
    fn add_variables(&mut self, length: usize) {
        let mut variables = self.variables[..length].split_inclusive_mut(|&byte| byte == 0);
        let last = self.envp.len() - 1;
        for place in &mut self.envp[last - MAX_VARIABLES..last] {
            *place = variables.next().map_or(ptr::null_mut(), |variable| variable.as_mut_ptr().cast());
        }
    }

    fn spawn(&mut self, stdin: Option<OwnedFd>, stdout: OwnedFd, stderr: OwnedFd) -> Result<Pid, Errno> {
        if self.jobs.len() == MAX_JOBS {
            return Err(Errno::AGAIN);
        }
        // By name each time: the directory may have been replaced or mounted over.
        rustix::process::chdir(&*self.workspace)?;
        // Not opened again: that is put to the supervisor, which only as root can read the launcher's memory.
        let null = rustix::io::fcntl_dupfd_cloexec(rustix::stdio::stdin(), 0)?;
        set_output(stdout.as_fd(), stderr.as_fd())?;
        stdin.iter().try_for_each(rustix::stdio::dup2_stdin)?;
        let mut pid = 0;
        let (argv, envp) = (self.argv.as_ptr(), self.envp.as_ptr());
        // SAFETY: both arrays end with null and point to C strings that `self` owns.
        let error = unsafe { libc::posix_spawn(&mut pid, *argv, ptr::null(), &self.attributes, argv, envp) };
        rustix::stdio::dup2_stdin(&null)?;
        set_output(null.as_fd(), null.as_fd())?;
        Pid::from_raw(pid).filter(|_| error == 0).ok_or_else(|| Errno::from_raw_os_error(error))
    }

    fn reap(&mut self) {
        while let Ok(Some((pid, status))) = rustix::process::wait(WaitOptions::NOHANG) {
            if let Some(job) = self.jobs.iter_mut().find(|job| job.group == pid) {
                let code = status.exit_status().unwrap_or(128 + status.terminating_signal().unwrap_or(0));
                let _ = job.status.write(&code.to_ne_bytes());
            }
        }
        self.jobs.retain(|job| rustix::process::test_kill_process_group(job.group) != Err(Errno::SRCH));
    }
}

impl Drop for Spawner {
    fn drop(&mut self) {
        // SAFETY: `new` initialised the attributes.
        unsafe { libc::posix_spawnattr_destroy(&mut self.attributes) };
    }
}

/// Sends a message with some open files.
pub(crate) fn send<'a>(
    socket: &UnixStream,
    message: Message,
    files: impl IntoIterator<Item = BorrowedFd<'a>>,
) -> io::Result<()> {
    let (mut list, mut count) = ([socket.as_fd(); MAX_FILES], 0);
    for (slot, file) in list.iter_mut().zip(files) {
        (*slot, count) = (file, count + 1);
    }
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut ancillary = SendAncillaryBuffer::new(&mut space);
    if count > 0 {
        ancillary.push(SendAncillaryMessage::ScmRights(&list[..count]));
    }
    let bytes = message.map(u32::to_ne_bytes);
    let data = [IoSlice::new(bytes.as_flattened())];
    rustix::io::retry_on_intr(|| rustix::net::sendmsg(socket, &data, &mut ancillary, SendFlags::empty()))?;
    Ok(())
}

/// Receives what [`send`] sent.
pub(crate) fn receive(socket: &UnixStream) -> io::Result<(Message, Files)> {
    let mut bytes = [[0; 4]; 3];
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(MAX_FILES))];
    let mut ancillary = RecvAncillaryBuffer::new(&mut space);
    let mut data = [IoSliceMut::new(bytes.as_flattened_mut())];
    let read = || rustix::net::recvmsg(socket, &mut data, &mut ancillary, RecvFlags::WAITALL);
    if rustix::io::retry_on_intr(read)?.bytes < mem::size_of::<Message>() {
        return Err(Errno::PIPE.into());
    }
    let mut files = Files::default();
    if let Some(RecvAncillaryMessage::ScmRights(received)) = ancillary.drain().next() {
        for (slot, file) in files.iter_mut().zip(received) {
            rustix::io::fcntl_setfd(&file, FdFlags::CLOEXEC)?;
            *slot = Some(file);
        }
    }
    Ok((bytes.map(u32::from_ne_bytes), files))
}

/// In a forked process, lets go of everything else that the agent had open, such as its output and its
/// session lock.
pub(crate) fn keep_only(file: BorrowedFd) -> io::Result<OwnedFd> {
    const KEPT: c_int = 3;
    // SAFETY: the owners of the descriptors that are replaced or closed here never run again.
    let kept = unsafe {
        libc::dup2(file.as_raw_fd(), KEPT);
        os::close_from(KEPT + 1);
        OwnedFd::from_raw_fd(KEPT)
    };
    rustix::io::fcntl_setfd(&kept, FdFlags::CLOEXEC)?;
    silence()?;
    Ok(kept)
}

/// Points the three standard streams at `/dev/null`.
pub(crate) fn silence() -> Result<(), Errno> {
    let null = rustix::fs::open(c"/dev/null", OFlags::RDWR, Mode::empty())?;
    rustix::stdio::dup2_stdin(&null)?;
    set_output(null.as_fd(), null.as_fd())
}

fn set_output(stdout: BorrowedFd, stderr: BorrowedFd) -> Result<(), Errno> {
    rustix::stdio::dup2_stdout(stdout)?;
    rustix::stdio::dup2_stderr(stderr)
}

/// Sleeps until there is a request (true) or a child has ended (false).
fn wait_for_request(control: &UnixStream) -> bool {
    let (fd, none) = (control.as_raw_fd(), ptr::null_mut());
    let mut mask = signal_set(libc::sigfillset);
    // SAFETY: a zeroed `fd_set` is empty, and `keep_only` made the descriptor small enough for one.
    unsafe {
        let mut readable = mem::zeroed();
        libc::FD_SET(fd, &mut readable);
        libc::sigdelset(&mut mask, libc::SIGCHLD);
        libc::pselect(fd + 1, &mut readable, none, none, ptr::null(), &mask) > 0
    }
}

/// Keeps the agent's signal handlers from running in a forked process.
pub(crate) fn block_signals() {
    // SAFETY: the set is initialised.
    unsafe { libc::sigprocmask(libc::SIG_SETMASK, &signal_set(libc::sigfillset), ptr::null_mut()) };
}

fn signal_set(initialise: unsafe extern "C" fn(*mut libc::sigset_t) -> c_int) -> libc::sigset_t {
    // SAFETY: a signal set is plain data, and both initialisers only write to it.
    unsafe {
        let mut set = mem::zeroed();
        initialise(&mut set);
        set
    }
}
