//! The temporary directory that is private to a session.

use std::ffi::{CStr, CString};
use std::fs::DirBuilder;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::ptr;

use rustix::process::{Pid, Signal};

use crate::{launcher, spawner};

/// The second try is for read-only directories, and for commands that were still being killed.
const REMOVE: &CStr = cr#"rm -rf "$0" || { sleep 1; chmod -R u+rwX "$0"; rm -rf "$0"; }"#;

/// A directory that a process of its own removes once this value is dropped or the agent is killed. So the
/// agent never waits for the removal, however much commands have left there.
pub(crate) struct PrivateTemp {
    remover: Pid,
    _alive: PipeWriter,
}

impl PrivateTemp {
    /// A path for one in `parent`. Nothing is made yet.
    pub(crate) fn name(parent: &Path) -> io::Result<PathBuf> {
        Ok(parent.canonicalize()?.join(format!("strands-{}-{:08x}", std::process::id(), fastrand::u32(..))))
    }

    pub(crate) fn create(dir: &Path) -> io::Result<Self> {
        let path = CString::new(dir.as_os_str().as_bytes())?;
        let (ended, alive) = io::pipe()?;
        let remover = launcher::fork_into(launcher::fork, || {
            let _ = rustix::process::setsid();
            spawner::block_signals();
            let Ok(ended) = spawner::keep_only(ended.as_fd()) else { return 1 };
            let _ = rustix::io::retry_on_intr(|| rustix::io::read(&ended, &mut [0]));
            if rustix::fs::rmdir(&*path).is_err() {
                let args = [c"sh".as_ptr(), c"-c".as_ptr(), REMOVE.as_ptr(), path.as_ptr(), ptr::null()];
                let env = [c"PATH=/usr/bin:/bin:/run/current-system/sw/bin".as_ptr(), ptr::null()];
                // SAFETY: both arrays end with null and point to C strings.
                return unsafe { libc::execve(c"/bin/sh".as_ptr(), args.as_ptr(), env.as_ptr()) };
            }
            0
        })?;
        // The remover comes first, so that there is no moment at which an exit leaves the directory behind.
        let temp = Self { remover, _alive: alive };
        if let Err(error) = DirBuilder::new().mode(0o700).create(dir) {
            let _ = rustix::process::kill_process(remover, Signal::KILL);
            return Err(error);
        }
        Ok(temp)
    }
}

impl Drop for PrivateTemp {
    fn drop(&mut self) {
        launcher::reap_later(self.remover);
    }
}
