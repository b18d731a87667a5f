//! The thread that answers the system calls which the filter refers to it.

use std::ffi::{OsStr, c_int, c_long};
use std::fs::{self, File};
use std::os::fd::{AsRawFd, BorrowedFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, mem, thread};

use rustix::event::{PollFd, PollFlags};
use rustix::io::Errno;

use super::sockets::Sockets;
use super::{check, errno, names};
use crate::links;
use crate::rules::Rules;

/// Has the kernel switch straight between the caller and the supervisor (Linux 6.6).
const SYNC_WAKE_UP: usize = 1;

/// Answers until the last confined process is gone.
pub(super) fn start(listener: OwnedFd, rules: Arc<Rules>, sockets: Arc<Sockets>) -> io::Result<()> {
    // SAFETY: takes no pointers.
    unsafe { libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS, SYNC_WAKE_UP) };
    let listener = Arc::new(listener);
    let serve = move || {
        while let Some(call) = Call::next(&listener, &rules) {
            match call.number() {
                libc::SYS_socket => call.answer(sockets.create(&call)),
                libc::SYS_listen => call.answer(sockets.listen(&call)),
                libc::SYS_connect => sockets.connect(call),
                _ => call.answer(names::judge(&call, &rules).map(|()| Answer::Proceed)),
            }
        }
    };
    thread::Builder::new().name("supervisor".into()).spawn(serve).map(drop)
}

pub(super) enum Answer {
    /// The kernel makes the call, under the rest of the confinement.
    Proceed,
    /// The supervisor has made the call, with this result.
    Done(c_long),
}

/// A system call that waits for an answer.
#[derive(Clone)]
pub(super) struct Call {
    listener: Arc<OwnedFd>,
    notice: libc::seccomp_notif,
    rules: Arc<Rules>,
}

impl Call {
    fn next(listener: &Arc<OwnedFd>, rules: &Arc<Rules>) -> Option<Self> {
        loop {
            let mut polled = [PollFd::new(listener, PollFlags::IN)];
            rustix::io::retry_on_intr(|| rustix::event::poll(&mut polled, None)).ok()?;
            if polled[0].revents().intersects(PollFlags::HUP | PollFlags::NVAL) {
                return None;
            }
            // SAFETY: the kernel wants the notice zeroed, and fills it in.
            let (notice, result) = unsafe {
                let mut notice: libc::seccomp_notif = mem::zeroed();
                let result = libc::ioctl(listener.as_raw_fd(), libc::SECCOMP_IOCTL_NOTIF_RECV, &mut notice);
                (notice, result)
            };
            // It fails if the caller was interrupted meanwhile.
            if result == 0 {
                return Some(Self { listener: listener.clone(), notice, rules: rules.clone() });
            }
        }
    }

    pub(super) fn number(&self) -> c_long {
        self.notice.data.nr.into()
    }

    pub(super) fn thread(&self) -> u32 {
        self.notice.pid
    }

    pub(super) fn pointer(&self, argument: usize) -> u64 {
        self.notice.data.args[argument]
    }

    pub(super) fn int(&self, argument: usize) -> c_int {
        self.notice.data.args[argument] as c_int
    }

    /// A file in the caller's directory in `/proc`.
    pub(super) fn proc(&self, name: impl AsRef<Path>) -> PathBuf {
        Path::new("/proc").join(self.thread().to_string()).join(name)
    }

    /// Copies up to `length` bytes from the caller's memory.
    pub(super) fn read(&self, argument: usize, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        let memory = File::open(self.proc("mem")).map_err(errno)?;
        let read = memory.read_at(&mut bytes, self.pointer(argument)).map_err(|_| Errno::FAULT)?;
        bytes.truncate(read);
        Ok(bytes)
    }

    /// Where `path` leads for the caller, starting from its descriptor `dir`.
    pub(super) fn resolve(&self, dir: c_int, path: &[u8], follow_last: bool) -> Result<PathBuf, Errno> {
        let follow_last = follow_last || path.ends_with(b"/") || path.ends_with(b"/.");
        let path = Path::new(OsStr::from_bytes(path));
        let start = match dir {
            _ if path.is_absolute() => PathBuf::new(),
            libc::AT_FDCWD => fs::read_link(self.proc("cwd")).map_err(errno)?,
            // A pipe or a socket has a name that is no path.
            _ => Path::new("/proc/self/fd")
                .join(fs::read_link(self.proc(format!("fd/{dir}"))).map_err(|_| Errno::BADF)?),
        };
        let resolve = |path| links::resolve_from(start, path, |link| self.read_link(link)).map_err(errno);
        match path.parent().zip(path.file_name()) {
            Some((parent, name)) if !follow_last => Ok(resolve(parent)?.join(name)),
            _ => resolve(path),
        }
    }

    /// The caller sees the host's links, except in `/proc` and `/dev`, and those of the policy.
    fn read_link(&self, path: &Path) -> io::Result<PathBuf> {
        match path.strip_prefix("/proc/self").or(path.strip_prefix("/proc/thread-self")) {
            Ok(own) => fs::read_link(self.proc(own)),
            Err(_) if path.starts_with("/proc") || path.starts_with("/dev") => {
                fs::read_link(self.proc("root").join(path.strip_prefix("/").unwrap_or(path)))
            }
            Err(_) => links::read(path, &self.rules.root_links),
        }
    }

    /// Fails if the caller has died, in which case its number may be another process's by now.
    pub(super) fn confirm(&self) -> Result<(), Errno> {
        self.control(libc::SECCOMP_IOCTL_NOTIF_ID_VALID, &self.notice.id).map(drop)
    }

    /// Gives the caller a file, in place of its descriptor `replace` or as a new one, whose number is returned.
    pub(super) fn give(
        &self,
        file: BorrowedFd,
        replace: Option<c_int>,
        flags: c_int,
    ) -> Result<c_long, Errno> {
        let request = libc::seccomp_notif_addfd {
            id: self.notice.id,
            flags: replace.map_or(0, |_| libc::SECCOMP_ADDFD_FLAG_SETFD as u32),
            srcfd: file.as_raw_fd() as u32,
            newfd: replace.unwrap_or(0) as u32,
            newfd_flags: (flags & libc::O_CLOEXEC) as u32,
        };
        self.control(libc::SECCOMP_IOCTL_NOTIF_ADDFD, &request)
    }

    pub(super) fn answer(&self, answer: Result<Answer, Errno>) {
        let (val, error, flags) = match answer {
            Ok(Answer::Proceed) => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as u32),
            Ok(Answer::Done(value)) => (value, 0, 0),
            Err(error) => (0, -error.raw_os_error(), 0),
        };
        let response = libc::seccomp_notif_resp { id: self.notice.id, val, error, flags };
        // It fails only if the caller no longer waits.
        let _ = self.control(libc::SECCOMP_IOCTL_NOTIF_SEND, &response);
    }

    fn control<T>(&self, request: libc::Ioctl, argument: &T) -> Result<c_long, Errno> {
        rustix::io::retry_on_intr(|| {
            // SAFETY: each caller passes the structure that its request reads.
            check(unsafe { libc::ioctl(self.listener.as_raw_fd(), request, argument) })
        })
    }
}
