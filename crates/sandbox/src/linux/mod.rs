//! Confinement on Linux.
//!
//! The launcher confines itself once and every command inherits it: namespaces where they are allowed, then
//! Landlock, then a seccomp filter. What those cannot express, the filter refers to the supervisor, a thread
//! of the agent.

mod filter;
mod landlock;
mod mounts;
mod names;
mod namespaces;
mod process;
mod sockets;
mod supervisor;

use std::ffi::{CString, c_long};
use std::io;
use std::os::fd::{FromRawFd, OwnedFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

pub(crate) use process::{Orphans, SPAWN_SETSID, close_from, has_children, signal_other_groups};
use rustix::io::Errno;
use rustix::process::DumpableBehavior;
use rustix::thread::CapabilitySet;

use self::filter::Filter;
use self::landlock::Ruleset;
use self::mounts::View;
use self::namespaces::{Handles, Namespaces, Nesting};
use self::sockets::{Network, Sockets};
use crate::launcher::{self, Launcher};
use crate::policy::{Enforcement, Policy};
use crate::rules::Rules;

/// Keeps a confined launcher running and in step with the host's files.
pub(crate) struct Jail {
    policy: Policy,
    rules: Arc<Rules>,
    sockets: Arc<Sockets>,
    nesting: Nesting,
    cell: Cell,
    /// Replaced launchers whose background processes still run.
    retired: Vec<Arc<Launcher>>,
}

/// A launcher, and what its confinement was built from.
struct Cell {
    /// Dropped first: whoever lets go of a namespace last waits for its teardown.
    walls: Walls,
    launcher: Arc<Launcher>,
}

enum Walls {
    Mounts { view: View, handles: Arc<Handles>, namespaces: Namespaces },
    Landlock(Ruleset),
}

impl Jail {
    /// Starts with the strongest confinement that the kernel allows.
    pub(crate) fn start(policy: Policy, rules: Arc<Rules>) -> io::Result<Self> {
        Self::start_as(Nesting::Alone, policy, rules)
    }

    /// Starts an outer jail, and one inside it.
    pub(crate) fn start_nested(
        outer: (Policy, Arc<Rules>),
        (policy, rules): (Policy, Arc<Rules>),
    ) -> io::Result<[Self; 2]> {
        let outer = Self::start_as(Nesting::Outer, outer.0, outer.1)?;
        let Walls::Mounts { handles, namespaces, .. } = &outer.cell.walls else {
            return Err(io::Error::other("nested sandboxes take namespaces, which could not be set up"));
        };
        let nesting = Nesting::Inner(handles.clone());
        let sockets = Arc::new(outer.sockets.shared_with(rules.clone()));
        let cell = Cell::start(&policy, &rules, &sockets, Some(*namespaces), &nesting)?;
        Ok([outer, Self { policy, rules, sockets, nesting, cell, retired: Vec::new() }])
    }

    fn start_as(nesting: Nesting, policy: Policy, rules: Arc<Rules>) -> io::Result<Self> {
        let mut failure = Errno::NOSYS.into();
        let landlock_alone = policy.root_links.is_empty().then_some(None);
        for namespaces in Namespaces::choices(&policy).map(Some).chain(landlock_alone) {
            let network = match namespaces {
                _ if policy.allow_network => Network::Open,
                Some(Namespaces { network: true, .. }) => Network::Private,
                _ => Network::OwnServers,
            };
            let sockets = Arc::new(Sockets::new(network, rules.clone()));
            match Cell::start(&policy, &rules, &sockets, namespaces, &nesting) {
                Ok(cell) => return Ok(Self { policy, rules, sockets, nesting, cell, retired: Vec::new() }),
                Err(error) => {
                    tracing::debug!(?namespaces, %error, "cannot confine commands this way");
                    failure = error;
                }
            }
        }
        Err(io::Error::other(match policy.root_links.keys().next() {
            Some(link) => {
                format!("`{}` takes namespaces, which could not be set up: {failure}", link.display())
            }
            None => format!("neither namespaces nor Landlock could be set up: {failure}"),
        }))
    }

    pub(crate) fn enforcement(&self) -> Enforcement {
        match self.cell.walls {
            Walls::Mounts { .. } => Enforcement::Full,
            Walls::Landlock(_) => Enforcement::Partial,
        }
    }

    /// A nested jail always is, since it could not be started again alone.
    pub(crate) fn is_in_use(&self) -> bool {
        !matches!(self.nesting, Nesting::Alone)
            || self.retired.iter().chain([&self.cell.launcher]).any(Launcher::is_in_use)
    }

    /// The launcher for the next command. Mounts and Landlock rules hold on to files, not names, so those
    /// that the host has created or replaced since the last command are covered first.
    pub(crate) fn launcher(&mut self) -> io::Result<Arc<Launcher>> {
        let (is_current, namespaces) = match &mut self.cell.walls {
            Walls::Mounts { view, handles, namespaces } => {
                (view.refresh(|apply| namespaces.enter(handles, apply)), Some(*namespaces))
            }
            Walls::Landlock(ruleset) => (ruleset.is_current(), None),
        };
        if !is_current || !self.cell.launcher.is_alive() {
            let cell = Cell::start(&self.policy, &self.rules, &self.sockets, namespaces, &self.nesting)?;
            self.retired.push(std::mem::replace(&mut self.cell, cell).launcher);
            self.retired.retain(Launcher::is_in_use);
        }
        Ok(self.cell.launcher.clone())
    }
}

impl Cell {
    fn start(
        policy: &Policy,
        rules: &Arc<Rules>,
        sockets: &Arc<Sockets>,
        namespaces: Option<Namespaces>,
        nesting: &Nesting,
    ) -> io::Result<Self> {
        let filter = Filter::new(rules, sockets.network, namespaces.is_some());
        let lock = |ruleset: &Ruleset| {
            drop_privileges()?;
            ruleset.enforce()?;
            filter.install()
        };
        let (launcher, listener, walls) = if let Some(namespaces) = namespaces {
            let (view, mut ruleset) = (View::new(rules), Ruleset::writes(rules));
            // Its process namespace holds no others than those of the inner jail.
            ruleset.signals_others = matches!(nesting, Nesting::Outer);
            let outer = if let Nesting::Inner(outer) = nesting { Some(outer) } else { None };
            let identity = if outer.is_some() { Vec::new() } else { namespaces.identity() };
            let fork = || outer.map_or_else(|| namespaces.fork(), |outer| namespaces.fork_inside(outer));
            let mut mounts = view.whole(&rules.root_links)?;
            let confine = || {
                let [user, mount, network, pid] = namespaces.set_up(&identity, &mut mounts)?;
                Ok([lock(&ruleset)?, user, mount, network, pid].map(Some))
            };
            let (launcher, [listener, Some(user), Some(mount), Some(network), Some(pid)]) =
                Launcher::start(policy, &[], fork, confine)?
            else {
                return Err(Errno::MFILE.into());
            };
            let handles = Arc::new(Handles { user, mount, network, pid });
            (launcher, listener, Walls::Mounts { view, handles, namespaces })
        } else {
            let ruleset = Ruleset::reads_and_writes(rules)?;
            let confine = || Ok([Some(lock(&ruleset)?), None, None, None, None]);
            let (launcher, [listener, ..]) = Launcher::start(policy, &[], launcher::fork, confine)?;
            (launcher, listener, Walls::Landlock(ruleset))
        };
        supervisor::start(listener.ok_or(Errno::MFILE)?, rules.clone(), sockets.clone())?;
        Ok(Self { launcher: Arc::new(launcher), walls })
    }
}

/// Leaves root only what it needs to own files and change user, none of which reaches past the confinement.
fn drop_privileges() -> io::Result<()> {
    let kept = CapabilitySet::CHOWN
        | CapabilitySet::DAC_OVERRIDE
        | CapabilitySet::FOWNER
        | CapabilitySet::FSETID
        | CapabilitySet::KILL
        | CapabilitySet::SETGID
        | CapabilitySet::SETUID
        | CapabilitySet::NET_BIND_SERVICE;
    let mut sets = rustix::thread::capabilities(None)?;
    sets.permitted &= kept;
    sets.effective &= kept;
    sets.inheritable = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, sets)?;
    rustix::thread::set_no_new_privs(true)?;
    // The launcher is a copy of the agent, with its keys in memory and in its environment.
    Ok(rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?)
}

/// Tells a file from another that has taken its name.
#[derive(Clone, Copy, PartialEq)]
struct Identity {
    is_dir: bool,
    inode: (u64, u64),
    /// Inode numbers are reused at once.
    created: Option<SystemTime>,
    changed: (i64, i64),
}

impl Identity {
    /// With `entries`, a directory whose entries have changed counts as another.
    fn of(path: &Path, entries: bool) -> Option<Self> {
        let file = path.symlink_metadata().ok()?;
        let is_dir = file.is_dir();
        let changed = if is_dir && !entries { (0, 0) } else { (file.ctime(), file.ctime_nsec()) };
        Some(Self { is_dir, inode: (file.dev(), file.ino()), created: file.created().ok(), changed })
    }
}

/// The devices that any program may use.
fn devices() -> [PathBuf; 6] {
    ["null", "zero", "full", "random", "urandom", "tty"].map(|name| Path::new("/dev").join(name))
}

/// No file has a NUL in its path, and none has the empty path either.
fn c_path(path: &Path) -> CString {
    CString::new(path.as_os_str().as_bytes()).unwrap_or_default()
}

/// The result of a call into libc.
fn check(result: impl Into<c_long>) -> Result<c_long, Errno> {
    match result.into() {
        ..0 => Err(errno(io::Error::last_os_error())),
        value => Ok(value),
    }
}

fn errno(error: io::Error) -> Errno {
    Errno::from_io_error(&error).unwrap_or(Errno::INVAL)
}

/// Takes over the result of a system call that opens a file.
///
/// # Safety
///
/// Nothing else may own the descriptor.
unsafe fn opened(result: c_long) -> Result<OwnedFd, Errno> {
    // SAFETY: it is open, and the caller gives it up.
    check(result).map(|fd| unsafe { OwnedFd::from_raw_fd(fd as _) })
}
