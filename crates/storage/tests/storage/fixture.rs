//! A workspace that shell scripts change, and its checkpoints.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use strands_storage::checkpoint::{
    Activity, CheckpointId, Checkpoints, Error, LeftOut, Options, Overwrite, Reason,
};
use tempfile::{TempDir, tempdir};

/// Each path's mode and its content or target.
pub(crate) type State = BTreeMap<PathBuf, String>;

pub(crate) struct Fixture {
    /// Holds `store` and `work`.
    pub(crate) root: TempDir,
    pub(crate) checkpoints: Checkpoints,
}

impl Fixture {
    pub(crate) fn new(setup: &str) -> Self {
        Self::with(Options::default(), setup)
    }

    pub(crate) fn with(options: Options, setup: &str) -> Self {
        let root = tempdir().unwrap();
        fs::create_dir(root.path().join("work")).unwrap();
        let checkpoints = Checkpoints::new(&root.path().join("store"), &root.path().join("work"), options);
        let fixture = Self { root, checkpoints: checkpoints.unwrap() };
        fixture.sh(setup);
        fixture
    }

    pub(crate) fn path(&self, path: &str) -> PathBuf {
        self.root.path().canonicalize().unwrap().join("work").join(path)
    }

    #[track_caller]
    pub(crate) fn sh(&self, script: &str) {
        let status = Command::new("sh").args(["-ec", script]).current_dir(self.path("")).status();
        assert!(status.unwrap().success(), "script: {script}");
    }

    #[track_caller]
    pub(crate) fn turn(&self, script: &str) -> CheckpointId {
        let turn = self.checkpoints.begin().unwrap();
        let id = turn.id();
        self.sh(script);
        turn.finish(&Activity::default()).unwrap();
        id
    }

    /// Returns the rewind's own checkpoint and what it left out.
    #[track_caller]
    pub(crate) fn rewind(&self, ids: &[CheckpointId], overwrite: Overwrite) -> (CheckpointId, Vec<LeftOut>) {
        let rewind = self.checkpoints.plan(ids, overwrite).unwrap();
        let outcome = (rewind.id(), rewind.left_out().to_vec());
        rewind.apply().unwrap();
        outcome
    }

    #[track_caller]
    pub(crate) fn refusal(&self, ids: &[CheckpointId]) -> Error {
        let before = self.state();
        let error = self.checkpoints.plan(ids, Overwrite::Refuse).err().unwrap();
        assert_eq!(self.state(), before);
        error
    }

    #[track_caller]
    pub(crate) fn conflicts(&self, ids: &[CheckpointId]) -> Vec<String> {
        let Error::Conflict(paths) = self.refusal(ids) else { panic!("not a conflict") };
        paths.iter().map(|path| path.display().to_string()).collect()
    }

    pub(crate) fn state(&self) -> State {
        state(&self.path(""))
    }

    /// Asserts that the workspace is as `script` would make an empty one.
    #[track_caller]
    pub(crate) fn assert_like(&self, script: &str) {
        assert_eq!(self.state(), Self::new(script).state());
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        Command::new("chmod").args(["-R", "u+rwx"]).arg(self.root.path()).status().unwrap();
    }
}

pub(crate) fn state(root: &Path) -> State {
    let (mut state, mut pending) = (State::new(), vec![root.to_owned()]);
    while let Some(directory) = pending.pop() {
        for path in fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path()) {
            let meta = fs::symlink_metadata(&path).unwrap();
            let mut content = String::new();
            if meta.is_dir() {
                pending.push(path.clone());
            } else if meta.is_symlink() {
                content = fs::read_link(&path).unwrap().display().to_string();
            } else if meta.is_file() {
                content = fs::read(&path).unwrap().escape_ascii().to_string();
            }
            state.insert(path.strip_prefix(root).unwrap().into(), format!("{:o} {content}", meta.mode()));
        }
    }
    state
}

pub(crate) fn left_out(entries: &[(&str, Reason)]) -> Vec<LeftOut> {
    entries.iter().map(|&(path, reason)| LeftOut { path: path.into(), reason }).collect()
}

/// Asserts that a rewind takes the turn back exactly, and that undoing the rewind brings it back.
#[track_caller]
pub(crate) fn round_trip(setup: &str, turn: &str) {
    let fixture = Fixture::new(setup);
    let before = fixture.state();
    let id = fixture.turn(turn);
    let after = fixture.state();
    assert_ne!(before, after, "turn: {turn}");
    let (undo, left_out) = fixture.rewind(&[id], Overwrite::Refuse);
    assert_eq!((fixture.state(), left_out), (before, Vec::new()), "rewinding: {turn}");
    fixture.rewind(&[undo], Overwrite::Refuse);
    assert_eq!(fixture.state(), after, "undoing: {turn}");
}
