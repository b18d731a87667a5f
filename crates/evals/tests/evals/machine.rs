//! A home, a project and a temporary directory, and an agent in them.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;

use strands_core::Model;
use strands_harness::config::{Config, ProfileDraft};
use strands_harness::{Host, Options, Parts, Setup};
use tempfile::TempDir;

pub(crate) struct Machine {
    pub(crate) root: PathBuf,
    _directory: TempDir,
}

impl Machine {
    pub(crate) fn new() -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let root = directory.path().canonicalize().expect("it exists");
        for name in ["home", "project", "tmp"] {
            fs::create_dir(root.join(name)).expect("a new directory");
        }
        Self { root, _directory: directory }
    }

    /// With the configuration that the home has now. Programs in `bin` come first.
    pub(crate) fn setup(&self, model: Arc<dyn Model>, variables: &[(&str, &str)]) -> Setup {
        let (home, path) = (self.root.join("home"), self.path());
        let config = Config::load(&home).expect("a configuration");
        let (profile, _) = ProfileDraft::new(&config).finish().expect("a profile");
        let host = Host {
            workspace: self.root.join("project"),
            temp_dir: self.root.join("tmp"),
            executable: "/bin/false".into(),
            env: [("PATH", &*path)].iter().chain(variables).copied().collect(),
            opaque_env: Vec::new(),
            home,
        };
        let parts = Parts { model: Some(model), ..Parts::default() };
        Setup { host, config, profile, options: Options::default(), parts }
    }

    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().expect("a file has a parent")).expect("its parents");
        fs::write(path, content).expect("a writable file");
    }

    #[track_caller]
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.root.join(path)).expect("a text file")
    }

    /// Runs a script in the root, and gives what it printed.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) -> String {
        let mut command = Command::new("sh");
        command.args(["-ec", script]).current_dir(&self.root).env_clear().env("PATH", self.path());
        let output = command.output().expect("a shell");
        assert!(output.status.success(), "{script}: {output:?}");
        String::from_utf8_lossy(&output.stdout).trim().to_owned()
    }

    fn path(&self) -> String {
        format!("{}/bin:/usr/local/bin:/usr/bin:/bin", self.root.display())
    }
}
