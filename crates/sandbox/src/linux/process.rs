//! How the launcher keeps track of processes that leave their group. What runs in it does not allocate.

use std::ffi::c_int;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;

use rustix::fs::{Mode, OFlags, RawDir};
use rustix::process::{Pid, Resource, Signal, WaitOptions};

pub(crate) const SPAWN_SETSID: c_int = libc::POSIX_SPAWN_SETSID as c_int;

/// The list of this process's children. It is opened early, because a confined process may be unable to
/// open anything once the agent is gone.
pub(crate) struct Orphans(Option<OwnedFd>);

impl Orphans {
    /// Makes this process the parent of every descendant whose own parent exits.
    pub(crate) fn adopt() -> Self {
        let pid = rustix::process::getpid();
        let _ = rustix::process::set_child_subreaper(Some(pid));
        // `pkill strands` should end the agent and leave the launcher to clean up.
        let _ = rustix::thread::set_name(c"launcher");
        let flags = OFlags::RDONLY | OFlags::CLOEXEC;
        let list = rustix::fs::open(c"/proc/thread-self/children", flags, Mode::empty());
        // The kernel itself ends a namespace with its first process.
        Self(list.ok().filter(|_| !pid.is_init()))
    }

    /// Kills every descendant, a generation at a time.
    pub(crate) fn kill(self) {
        let mut list = [0; 4096];
        while let Some(Ok(length)) = self.0.as_ref().map(|file| rustix::io::pread(file, &mut list, 0)) {
            // A space ends each number, so one that the buffer cut short is left for the next round.
            let children = list[..length].split_inclusive(|&byte| byte == b' ');
            let killed = (children.filter_map(|child| parse_pid(child.strip_suffix(b" ")?)))
                .filter(|&child| rustix::process::kill_process(child, Signal::KILL).is_ok())
                .count();
            if killed == 0 {
                return;
            }
            for _ in 0..killed {
                let _ = rustix::process::wait(WaitOptions::empty());
            }
        }
    }
}

/// Whether another process has children. In doubt, it has.
pub(crate) fn has_children(pid: Pid) -> bool {
    !std::fs::read(format!("/proc/{pid}/task/{pid}/children")).is_ok_and(|list| list.is_empty())
}

/// Signals the processes of a session that have made a group of their own, as `timeout` does.
pub(crate) fn signal_other_groups(session: Pid, signal: Signal) {
    let Ok(proc) = rustix::fs::open(c"/proc", OFlags::RDONLY | OFlags::DIRECTORY, Mode::empty()) else {
        return;
    };
    let mut buffer = [MaybeUninit::uninit(); 4096];
    let mut entries = RawDir::new(proc, &mut buffer);
    while let Some(Ok(entry)) = entries.next() {
        let Some(pid) = parse_pid(entry.file_name().to_bytes()) else { continue };
        let (raw, session) = (pid.as_raw_pid(), session.as_raw_pid());
        // SAFETY: plain queries. Those of rustix cannot express the 0 that kernel threads have.
        if unsafe { libc::getsid(raw) == session && libc::getpgid(raw) != session } {
            let _ = rustix::process::kill_process(pid, signal);
        }
    }
}

/// Closes every descriptor from `first` up.
///
/// # Safety
///
/// Nothing may use those descriptors afterwards.
pub(crate) unsafe fn close_from(first: c_int) {
    // SAFETY: the caller gives the descriptors up.
    unsafe {
        if libc::syscall(libc::SYS_close_range, first, c_int::MAX, 0) != 0 {
            let limit = rustix::process::getrlimit(Resource::Nofile).current.unwrap_or(1024);
            (first..limit as c_int).for_each(|fd| _ = libc::close(fd));
        }
    }
}

fn parse_pid(digits: &[u8]) -> Option<Pid> {
    Pid::from_raw(str::from_utf8(digits).ok()?.parse().ok()?)
}
