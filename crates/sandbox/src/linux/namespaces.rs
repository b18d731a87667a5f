//! Gives the launcher its own mounts, processes, IPC objects and network.

use std::ffi::CStr;
use std::io;
use std::mem;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};

use rustix::fs::{Mode, OFlags};
use rustix::net::{AddressFamily, SocketType};
use rustix::process::DumpableBehavior;

use super::mounts::Mounts;
use super::{check, sockets};
use crate::policy::Policy;
use crate::{launcher, spawner};

/// The namespaces that are not always wanted.
#[derive(Debug, Clone, Copy)]
pub(super) struct Namespaces {
    pub(super) user: bool,
    pub(super) network: bool,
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

    /// Runs in the launcher. Returns its user and mount namespaces, for [`Self::enter`].
    pub(super) fn set_up(
        self,
        identity: &[(&CStr, String)],
        mounts: &mut Mounts,
    ) -> io::Result<[OwnedFd; 2]> {
        let open = |path: &CStr, access| rustix::fs::open(path, access | OFlags::CLOEXEC, Mode::empty());
        // The files below belong to root while a process is not dumpable.
        rustix::process::set_dumpable_behavior(DumpableBehavior::Dumpable)?;
        for (path, text) in identity {
            rustix::io::write(open(path, OFlags::WRONLY)?, text.as_bytes())?;
        }
        let user = open(c"/proc/self/ns/user", OFlags::RDONLY)?;
        let mount = open(c"/proc/self/ns/mnt", OFlags::RDONLY)?;
        mounts.apply()?;
        // The `/dev/null` that is open is on the host's mount, where root could change its mode.
        spawner::silence()?;
        if self.network {
            raise_loopback()?;
        }
        Ok([user, mount])
    }

    /// Adds mounts to a running launcher's namespace, from a process that Landlock does not bind.
    pub(super) fn enter(self, handles: &[OwnedFd; 2], mounts: &mut Mounts) -> bool {
        let child = launcher::fork_into(launcher::fork, || {
            let mut joined = handles.iter().skip(usize::from(!self.user));
            let entered =
                joined.all(|handle| rustix::thread::move_into_link_name_space(handle.as_fd(), None).is_ok());
            i32::from(!(entered && mounts.apply().is_ok()))
        });
        child.is_ok_and(|child| launcher::wait(child) == Some(0))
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
