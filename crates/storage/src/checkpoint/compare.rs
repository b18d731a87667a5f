//! Reads both sides of what checkpoints changed, for a person to review.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use super::store::Store;
use super::tree::{Content, Node};
use super::{CheckpointId, Error, Shared, rewind, workspace};

/// Content stops being read once this many times the limit for one file is held.
const FILES_AT_LIMIT: u64 = 64;

/// One file, before some checkpoints and now.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Comparison {
    /// Relative to the workspace.
    pub path: PathBuf,
    /// As it was before the first of the checkpoints that changed it.
    pub before: Version,
    /// As it is in the workspace.
    pub now: Version,
}

/// One side of a [`Comparison`].
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Version {
    /// There is no file.
    Absent,
    /// A file's bytes or a link's target.
    Bytes(Vec<u8>),
    /// Too large, unreadable or never saved.
    Unknown,
}

pub(super) fn files(
    shared: &Shared,
    store: &Store,
    ids: &[CheckpointId],
    max_bytes: u64,
) -> Result<Vec<Comparison>, Error> {
    let mut originals = BTreeMap::new();
    for change in rewind::history(shared, store, ids)? {
        originals.entry(PathBuf::from(change.path)).or_insert(change.before);
    }
    let root = workspace::open_root(&shared.workspace)
        .map_err(|source| Error::Read { path: shared.workspace.clone(), source })?;
    let (mut room, mut comparisons) = (max_bytes.saturating_mul(FILES_AT_LIMIT), Vec::new());
    for (path, original) in originals {
        let limit = max_bytes.min(room);
        let before = match original.filter(|node| !node.is_dir()) {
            None => Version::Absent,
            Some(Node { content: Content::Blob(digest), meta, .. }) if meta.size <= limit => {
                store.pack.get(&digest).map_or(Version::Unknown, Version::Bytes)
            }
            Some(_) => Version::Unknown,
        };
        let now = present(&root, &path, limit).unwrap_or(Version::Unknown);
        if before != now || now == Version::Unknown {
            room = room.saturating_sub(before.size() + now.size());
            comparisons.push(Comparison { path, before, now });
        }
    }
    Ok(comparisons)
}

fn present(root: &OwnedFd, path: &Path, limit: u64) -> io::Result<Version> {
    let Some((directory, name)) = workspace::locate(root, path)? else { return Ok(Version::Absent) };
    match workspace::stat(&directory, name)?.filter(|node| !node.is_dir()) {
        None => Ok(Version::Absent),
        Some(node) if node.left_out().is_some() || node.meta.size > limit => Ok(Version::Unknown),
        Some(node) => {
            let mut bytes = Vec::new();
            workspace::content(&directory, name, &node)?.read_to_end(&mut bytes)?;
            Ok(Version::Bytes(bytes))
        }
    }
}

impl Version {
    fn size(&self) -> u64 {
        if let Self::Bytes(bytes) = self { bytes.len() as u64 } else { 0 }
    }
}
