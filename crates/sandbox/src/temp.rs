//! The temporary directory that is private to a session.

use std::ffi::CString;
use std::fs::Permissions;
use std::io::{self, PipeWriter};
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::ptr;

use rustix::process::Pid;

use crate::{launcher, spawner};

/// The second try is for read-only directories, and for commands that were still being killed.
const REMOVE: &std::ffi::CStr = cr#"rm -rf "$0" || { sleep 1; chmod -R u+rwX "$0"; rm -rf "$0"; }"#;

/// A directory that a process of its own removes once this value is dropped or the agent is killed. So the
/// agent never waits for the removal, however much commands have left there.
pub(crate) struct PrivateTemp {
    pub(crate) path: PathBuf,
    remover: Pid,
    _alive: PipeWriter,
}

impl PrivateTemp {
    pub(crate) fn create(parent: &Path) -> io::Result<Self> {
        let mut builder = tempfile::Builder::new();
        builder.prefix("strands-").permissions(Permissions::from_mode(0o700));
        let dir = builder.tempdir_in(parent.canonicalize()?)?;
        let path = CString::new(dir.path().as_os_str().as_bytes())?;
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
        Ok(Self { path: dir.keep(), remover, _alive: alive })
    }
}

impl Drop for PrivateTemp {
    fn drop(&mut self) {
        launcher::reap_later(self.remover);
    }
}
