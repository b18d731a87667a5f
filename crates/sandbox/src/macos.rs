//! Confinement on macOS: each command starts under `sandbox-exec`.

use std::ffi::{OsStr, OsString, c_int};
use std::io;
use std::process::{Command, Stdio};
use std::sync::Arc;

use rustix::process::{Pid, Signal};

use crate::launcher::Launcher;
use crate::policy::{Enforcement, Policy};
use crate::rules::Rules;
use crate::seatbelt;

const SANDBOX_EXEC: &str = "/usr/bin/sandbox-exec";

/// `POSIX_SPAWN_SETSID`.
pub(crate) const SPAWN_SETSID: c_int = 0x400;

/// Keeps a launcher of confined commands running.
pub(crate) struct Jail {
    policy: Policy,
    arguments: Vec<OsString>,
    launcher: Option<Arc<Launcher>>,
}

impl Jail {
    /// Tries the profile once, since it cannot be applied inside another sandbox.
    pub(crate) fn start(policy: Policy, rules: Arc<Rules>) -> io::Result<Self> {
        let arguments = seatbelt::arguments(&rules, policy.allow_network);
        let trial =
            Command::new(SANDBOX_EXEC).args(&arguments).arg("/usr/bin/true").stdin(Stdio::null()).output()?;
        if !trial.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&trial.stderr).trim().to_owned()));
        }
        Ok(Self { policy, arguments, launcher: None })
    }

    pub(crate) fn start_nested(_: (Policy, Arc<Rules>), _: (Policy, Arc<Rules>)) -> io::Result<[Self; 2]> {
        Err(io::Error::other("nested sandboxes take the namespaces of Linux"))
    }

    pub(crate) fn enforcement(&self) -> Enforcement {
        Enforcement::Full
    }

    pub(crate) fn is_in_use(&self) -> bool {
        self.launcher.iter().any(Launcher::is_in_use)
    }

    pub(crate) fn launcher(&mut self) -> io::Result<Arc<Launcher>> {
        if let Some(launcher) = self.launcher.as_ref().filter(|launcher| launcher.is_alive()) {
            return Ok(launcher.clone());
        }
        let arguments = self.arguments.iter().map(OsString::as_os_str);
        let wrapper: Vec<_> = [OsStr::new(SANDBOX_EXEC)].into_iter().chain(arguments).collect();
        Ok(self.launcher.insert(Arc::new(Launcher::plain(&self.policy, &wrapper)?)).clone())
    }
}

/// macOS gives orphans to `launchd`, so a process that leaves its group is out of reach.
pub(crate) struct Orphans;

impl Orphans {
    pub(crate) fn adopt() -> Self {
        Self
    }

    pub(crate) fn kill(self) {}
}

/// Orphans cannot be seen, so there may always be some.
pub(crate) fn has_children(_pid: Pid) -> bool {
    true
}

/// Does nothing, as for [`Orphans`].
pub(crate) fn signal_other_groups(_session: Pid, _signal: Signal) {}

/// Closes every descriptor from `first` up.
///
/// # Safety
///
/// Nothing may use those descriptors afterwards.
pub(crate) unsafe fn close_from(first: c_int) {
    // SAFETY: the caller gives the descriptors up.
    unsafe { (first..libc::getdtablesize()).for_each(|fd| _ = libc::close(fd)) }
}
