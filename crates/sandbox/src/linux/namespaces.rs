//! Gives the launcher its own mounts, processes, IPC objects and network.

use std::ffi::CStr;
use std::io;
use std::mem;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::sync::Arc;

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::{DumpableBehavior, Pid};

use super::mounts::Mounts;
use super::{check, close_from, sockets};
use crate::policy::Policy;
use crate::{launcher, spawner};

/// The namespaces that are not always wanted.
#[derive(Debug, Clone, Copy)]
pub(super) struct Namespaces {
    pub(super) user: bool,
    pub(super) network: bool,
}

/// The namespaces that a launcher is in.
pub(super) struct Handles {
    pub(super) user: OwnedFd,
    pub(super) mount: OwnedFd,
    pub(super) network: OwnedFd,
    pub(super) pid: OwnedFd,
}

/// How a launcher stands to that of another sandbox.
pub(super) enum Nesting {
    Alone,
    Outer,
    /// In the user and network namespaces of the outer one, and with its processes among that one's.
    Inner(Arc<Handles>),
}

impl Namespaces {
    /// What to try, best first. Root does without a user namespace if it can: in one, it would lose its
    /// rights over other users' files.
    pub(super) fn choices(policy: &Policy) -> impl Iterator<Item = Self> + use<> {
        // The supervisor cannot make a socket in another network namespace, only borrow one.
        let network = !policy.allow_network && sockets::can_borrow();
        let is_root = rustix::process::geteuid().is_root();
        [false, true].into_iter().filter(move |&user| user || is_root).map(move |user| Self { user, network })
    }

    /// `fork(2)` into new namespaces.
    pub(super) fn fork(self) -> libc::pid_t {
        let mut flags = libc::SIGCHLD | libc::CLONE_NEWNS | libc::CLONE_NEWPID | libc::CLONE_NEWIPC;
        flags |= if self.user { libc::CLONE_NEWUSER } else { 0 };
        flags |= if self.network { libc::CLONE_NEWNET } else { 0 };
        // SAFETY: without a stack this is a fork, and `fork_into` confines the child to signal-safe work.
        unsafe { libc::syscall(libc::SYS_clone, flags as libc::c_ulong, 0usize, 0usize, 0usize, 0usize) as _ }
    }

    /// As [`Self::fork`], inside `outer`. A process namespace can only be made from within its parent, which only
    /// children enter. So the caller gets the first of two go-betweens, which wait for the new process.
    pub(super) fn fork_inside(self, outer: &Handles) -> libc::pid_t {
        let pid = launcher::fork();
        if pid != 0 {
            return pid;
        }
        spawner::block_signals();
        let _ = rustix::thread::set_name(c"launcher");
        let joined = join([(self.user, &outer.user), (self.network, &outer.network), (true, &outer.pid)]);
        stay_behind(if joined { launcher::fork() } else { -1 });
        stay_behind(Self { user: false, network: false }.fork());
        0
    }

    /// The files that map this user and group to themselves in a new user namespace.
    pub(super) fn identity(self) -> Vec<(&'static CStr, String)> {
        let (user, group) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let files = [
            (c"/proc/self/setgroups", "deny".to_owned()),
            (c"/proc/self/uid_map", format!("{user} {user} 1")),
            (c"/proc/self/gid_map", format!("{group} {group} 1")),
        ];
        if self.user { files.into() } else { Vec::new() }
    }

    /// Runs in the launcher. Returns its namespaces, in the order of [`Handles`].
    pub(super) fn set_up(
        self,
        identity: &[(&CStr, String)],
        mounts: &mut Mounts,
    ) -> io::Result<[OwnedFd; 4]> {
        let open = |path: &CStr, access| rustix::fs::open(path, access | OFlags::CLOEXEC, Mode::empty());
        // The files below belong to root while a process is not dumpable.
        rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        for (path, text) in identity {
            rustix::io::write(open(path, OFlags::WRONLY)?, text.as_bytes())?;
        }
        let [user, mount, network, pid] =
            [c"/proc/self/ns/user", c"/proc/self/ns/mnt", c"/proc/self/ns/net", c"/proc/self/ns/pid"]
                .map(|path| open(path, OFlags::RDONLY));
        mounts.apply()?;
        // The `/dev/null` that is open is on the host's mount, where root could change its mode.
        spawner::silence()?;
        if self.network {
            raise_loopback()?;
        }
        Ok([user?, mount?, network?, pid?])
    }

    /// Adds mounts to a running launcher's namespace, from a process that Landlock does not bind.
    pub(super) fn enter(self, handles: &Handles, mounts: &mut Mounts) -> bool {
        let child = launcher::fork_into(launcher::fork, || {
            let entered = join([(self.user, &handles.user), (true, &handles.mount)]);
            i32::from(!(entered && mounts.apply().is_ok()))
        });
        child.is_ok_and(|child| launcher::wait(child) == Some(0))
    }
}

/// Enters the namespaces that are wanted, in order.
fn join<const N: usize>(namespaces: [(bool, &OwnedFd); N]) -> bool {
    let mut wanted = namespaces.into_iter().filter(|(is_wanted, _)| *is_wanted);
    wanted.all(|(_, handle)| rustix::thread::move_into_link_name_space(handle.as_fd(), None).is_ok())
}

/// Takes the result of a fork, and returns only in the child. The parent waits for it with no file open.
fn stay_behind(child: libc::pid_t) {
    if child != 0 {
        // It is a copy of the agent, and the outer sandbox sees it.
        let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
        // SAFETY: the process ends without using a descriptor, or running the agent's exit handlers.
        unsafe {
            close_from(0);
            libc::_exit(Pid::from_raw(child.max(0)).and_then(launcher::wait).unwrap_or(1));
        }
    }
}

fn raise_loopback() -> io::Result<()> {
    let socket = rustix::net::socket(AddressFamily::INET, SocketType::DGRAM, None)?;
    // SAFETY: a zeroed request is valid, and the call only reads it.
    check(unsafe {
        let mut request: libc::ifreq = mem::zeroed();
        request.ifr_name[..2].copy_from_slice(&[b'l' as _, b'o' as _]);
        request.ifr_ifru.ifru_flags = libc::IFF_UP as _;
        libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request)
    })?;
    Ok(())
}
