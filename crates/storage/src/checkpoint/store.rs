//! The directory that holds one workspace's checkpoints.
//!
//! | Path | Holds |
//! |---|---|
//! | `head` | The latest snapshot and the state of pruning. Its lock is the store's |
//! | `index`, `pack-N` | File contents and trees |
//! | `open/ID` | The first snapshot of an unfinished turn. Locked for as long as the turn lives |
//! | `done/ID` | The changes of a finished turn or of a rewind |

use std::fs::{self, File, TryLockError};
use std::io::{self, Read, Write};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::CheckpointId;
use super::diff::Change;
use super::pack::{Digest, Pack, open_private};
use super::tree::{Node, decode, encode};
use crate::create_private_dir;
use crate::local::unless_missing;

/// The version of the format, as the name of the directory that holds every store in it.
pub(super) const FORMAT: &str = "v1";
pub(super) const HEAD: &str = "head";
const OPEN: &str = "open";
const DONE: &str = "done";

/// A store, locked until this is dropped.
pub(super) struct Store {
    pub(super) directory: PathBuf,
    pub(super) pack: Pack,
    pub(super) head: Head,
    head_file: File,
}

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Head {
    latest: Option<Digest>,
    /// When the store was last pruned, and how large the pack was then.
    pub(super) pruned: Option<(SystemTime, u64)>,
}

pub(super) struct OpenTurn {
    pub(super) id: CheckpointId,
    /// `None` if the record is damaged.
    pub(super) before: Option<Node>,
    /// When it was last alive, unless it still is.
    pub(super) died: Option<SystemTime>,
}

impl Store {
    /// Waits for the store's lock, creating the store if need be.
    pub(super) fn lock(directory: &Path) -> io::Result<Self> {
        let mut head_file = loop {
            for name in [OPEN, DONE] {
                create_private_dir(&directory.join(name))?;
            }
            let file = open_private(&directory.join(HEAD))?;
            file.lock()?;
            // Unless it was swept away while we waited.
            if file.metadata()?.nlink() > 0 {
                break file;
            }
        };
        let mut bytes = Vec::new();
        head_file.read_to_end(&mut bytes)?;
        let head = decode(&bytes).unwrap_or_default();
        Ok(Self { directory: directory.into(), pack: Pack::open(directory)?, head, head_file })
    }

    pub(super) fn latest(&self) -> Option<Digest> {
        self.head.latest
    }

    /// Writes out a snapshot's objects and makes it the latest.
    pub(super) fn commit(&mut self, root: &Node) -> io::Result<()> {
        self.pack.flush()?;
        self.head.latest = root.tree();
        self.save_head()
    }

    /// In place, as it is only a cache, and replacing a file makes some filesystems write to disk at once.
    pub(super) fn save_head(&self) -> io::Result<()> {
        self.head_file.write_all_at(&encode(&self.head), 0)
    }

    /// Records the start of a turn. It counts as running while the returned file is open.
    pub(super) fn open_turn(&self, before: &Node) -> io::Result<(CheckpointId, File)> {
        let id = CheckpointId::random();
        let mut marker = open_private(&self.path(OPEN, id))?;
        marker.lock()?;
        marker.write_all(&encode(before))?;
        Ok((id, marker))
    }

    pub(super) fn close_turn(&self, id: CheckpointId) -> io::Result<()> {
        fs::remove_file(self.path(OPEN, id))
    }

    pub(super) fn is_open(&self, id: CheckpointId) -> bool {
        self.path(OPEN, id).exists()
    }

    pub(super) fn open_turns(&self) -> io::Result<Vec<OpenTurn>> {
        let turn = |(last_seen, id)| {
            let path = self.path(OPEN, id);
            let died = match open_private(&path)?.try_lock() {
                Ok(()) => Some(last_seen),
                Err(TryLockError::WouldBlock) => None,
                Err(TryLockError::Error(error)) => return Err(error),
            };
            Ok(OpenTurn { id, before: decode(&fs::read(path)?), died })
        };
        self.list(OPEN)?.into_iter().map(turn).collect()
    }

    pub(super) fn save_changes(&self, id: CheckpointId, changes: &[Change]) -> io::Result<File> {
        let mut file = open_private(&self.path(DONE, id))?;
        file.write_all(&encode(changes)).map(|()| file)
    }

    /// `None` if they are gone or damaged.
    pub(super) fn changes(&self, id: CheckpointId) -> io::Result<Option<Vec<Change>>> {
        Ok(unless_missing(fs::read(self.path(DONE, id)))?.and_then(|bytes| decode(&bytes)))
    }

    /// The finished checkpoints and their times, newest first.
    pub(super) fn finished(&self) -> io::Result<Vec<(SystemTime, CheckpointId)>> {
        self.list(DONE)
    }

    pub(super) fn forget(&self, id: CheckpointId) -> io::Result<()> {
        fs::remove_file(self.path(DONE, id))
    }

    fn list(&self, kind: &str) -> io::Result<Vec<(SystemTime, CheckpointId)>> {
        let mut records = Vec::new();
        for entry in fs::read_dir(self.directory.join(kind))? {
            let entry = entry?;
            if let Ok(id) = entry.file_name().to_string_lossy().parse() {
                records.push((entry.metadata()?.modified()?, CheckpointId(id)));
            }
        }
        records.sort_unstable_by_key(|&(time, _)| std::cmp::Reverse(time));
        Ok(records)
    }

    fn path(&self, kind: &str, id: CheckpointId) -> PathBuf {
        self.directory.join(kind).join(id.0.to_string())
    }
}

impl Drop for Store {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started still shares the file.
        self.head_file.unlock().ok();
    }
}

impl CheckpointId {
    /// Small enough for any JSON reader to keep exact.
    pub(super) fn random() -> Self {
        Self(fastrand::u64(..1 << 53))
    }
}
