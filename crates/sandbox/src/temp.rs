//! A temporary directory that does not outlast this process.

use std::fs::DirBuilder;
use std::io;
use std::os::unix::fs::DirBuilderExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use rustix::process::Pid;

use crate::launcher;

/// Waits for its input to close. The second try is for read-only directories, and for commands that were
/// still being killed.
const REMOVE: &str =
    r#"trap "" HUP INT TERM; read _; rm -rf "$0" || { sleep 1; chmod -R u+rwX "$0"; rm -rf "$0"; }"#;

/// A directory that a process of its own removes once this value is dropped or the agent is killed. So the
/// agent never waits for the removal, however much commands have left there.
#[derive(Debug)]
pub struct PrivateTemp {
    remover: Child,
}

impl PrivateTemp {
    /// A path for one in `parent`. Nothing is made yet.
    pub(crate) fn name(parent: &Path) -> io::Result<PathBuf> {
        Ok(parent.canonicalize()?.join(format!("strands-{}-{:08x}", std::process::id(), fastrand::u32(..))))
    }

    /// Makes `dir`, which is absolute and new, with mode 0700.
    pub fn create(dir: &Path) -> io::Result<Self> {
        // A shell and not a fork, which would keep a copy of the agent's memory for as long as it waits.
        let mut remover = Command::new("/bin/sh");
        remover.args(["-c", REMOVE]).arg(dir).current_dir("/").process_group(0);
        remover.env_clear().env("PATH", "/usr/bin:/bin:/run/current-system/sw/bin");
        remover.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null());
        // The remover comes first, so that there is no moment at which an exit leaves the directory behind.
        let mut temp = Self { remover: remover.spawn()? };
        DirBuilder::new().mode(0o700).create(dir).inspect_err(|_| drop(temp.remover.kill()))?;
        Ok(temp)
    }
}

impl Drop for PrivateTemp {
    fn drop(&mut self) {
        launcher::reap_later(Pid::from_child(&self.remover));
    }
}
