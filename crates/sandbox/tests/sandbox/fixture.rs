//! A workspace with a home and a directory beside it, and a sandbox around them.

use std::cell::OnceCell;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, process, thread};

use strands_core::sandbox::{Command, Exit, Sandbox};
use strands_sandbox::{Enforcement, HostSandbox, Mode, Policy};
use tempfile::TempDir;
use tokio::runtime::{Builder, Runtime};

use crate::hosts::Host;

pub(crate) struct Fixture {
    pub(crate) host: Host,
    /// May be changed until the sandbox is first used.
    pub(crate) policy: Policy,
    pub(crate) sandbox: OnceCell<HostSandbox>,
    pub(crate) runtime: Runtime,
    _root: TempDir,
}

impl Fixture {
    pub(crate) fn new(host: Host) -> Self {
        let root = tempfile::tempdir().unwrap();
        let [work, home, temp, _] = ["work", "home", "temp", "outside"].map(|name| {
            fs::create_dir(root.path().join(name)).unwrap();
            root.path().join(name).canonicalize().unwrap()
        });
        let mut policy = Policy::new(Mode::Workspace, work);
        policy.env = vec![
            ("PATH".into(), "/usr/local/bin:/usr/bin:/bin".into()),
            ("HOME".into(), home.clone().into()),
        ];
        (policy.home, policy.temp_dir) = (Some(home), temp);
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        Self { host, policy, sandbox: OnceCell::new(), runtime, _root: root }
    }

    pub(crate) fn sandbox(&self) -> &HostSandbox {
        self.sandbox.get_or_init(|| HostSandbox::new(self.policy.clone()).unwrap())
    }

    pub(crate) fn enforcement(&self) -> Enforcement {
        self.runtime.block_on(self.sandbox().enforcement())
    }

    pub(crate) fn path(&self, path: impl AsRef<Path>) -> PathBuf {
        self.policy.workspace.join(path)
    }

    /// Runs a script in the workspace as the user would, with no part for the sandbox.
    #[track_caller]
    pub(crate) fn host(&self, script: &str) -> String {
        let mut command = process::Command::new("bash");
        command
            .args(["-ec", script])
            .current_dir(&self.policy.workspace)
            .env_clear()
            .envs(self.policy.env.clone());
        let output = command.output().unwrap();
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    /// How a command ended, and both of its outputs.
    pub(crate) fn execute(
        &self,
        script: &str,
        adjust: impl FnOnce(&mut Command),
    ) -> io::Result<(Exit, String)> {
        let (cancel, mut output) = (Default::default(), Vec::new());
        let mut command =
            Command { script, timeout: Duration::from_secs(60), cancel: &cancel, unconfined: false };
        adjust(&mut command);
        let mut sink = |_, chunk: &[u8]| output.extend_from_slice(chunk);
        let exit = self.runtime.block_on(self.sandbox().execute(command, &mut sink))?;
        Ok((exit, String::from_utf8_lossy(&output).into_owned()))
    }

    #[track_caller]
    pub(crate) fn succeeds(&self, script: &str) -> String {
        let (exit, output) = self.execute(&format!("set -e; {script}"), |_| {}).unwrap();
        assert_eq!(exit, Exit::Code(0), "{script}: {output}");
        output
    }

    /// The command runs, fails, and changes nothing but the temporary directory.
    #[track_caller]
    pub(crate) fn fails(&self, script: &str) -> String {
        let before = self.snapshot();
        let (exit, output) = self.execute(script, |_| {}).unwrap();
        assert!(matches!(exit, Exit::Code(1..=125 | 128 | 255)), "{script}: {exit:?} {output}");
        assert_eq!(self.snapshot(), before, "{script}");
        output
    }

    pub(crate) fn read(&self, path: &str) -> io::Result<String> {
        let mut text = String::new();
        self.runtime.block_on(self.sandbox().open(path.as_ref()))?.reader.read_to_string(&mut text)?;
        Ok(text)
    }

    pub(crate) fn write(&self, path: &str, text: &str) -> io::Result<()> {
        self.runtime.block_on(self.sandbox().write_file(path.as_ref(), text.into()))
    }

    #[track_caller]
    pub(crate) fn cannot_write(&self, path: &str) {
        let before = self.snapshot();
        assert_eq!(
            self.write(path, "x").map_err(|e| e.kind()),
            Err(io::ErrorKind::PermissionDenied),
            "{path}"
        );
        assert_eq!(self.snapshot(), before, "{path}");
    }

    /// Neither a command nor a file operation can write it.
    #[track_caller]
    pub(crate) fn is_unwritable(&self, path: &str) {
        self.fails(&format!("echo x >> {path}"));
        self.cannot_write(path);
    }

    /// Neither a command nor a file operation can read it.
    #[track_caller]
    pub(crate) fn is_unreadable(&self, path: &str) {
        assert!(self.path(path).is_file(), "{path}");
        self.fails(&format!("cat {path}"));
        assert_eq!(self.read(path).map_err(|e| e.kind()), Err(io::ErrorKind::PermissionDenied), "{path}");
    }

    fn snapshot(&self) -> String {
        let root = self._root.path().display();
        let format = r"-type d -printf '%p %m\n' -o -printf '%p %m %s %T@ %n\n'";
        self.host(&format!("find {root} -path {root}/temp -prune -o {format} | sort"))
    }
}

/// Waits for something that another process does.
#[track_caller]
pub(crate) fn eventually(condition: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !condition() {
        assert!(Instant::now() < deadline, "it never happened");
        thread::sleep(Duration::from_millis(2));
    }
}
