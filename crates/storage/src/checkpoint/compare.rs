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
    /// Its type and permission bits before and now, if it was there on both sides and they differ.
    pub modes: Option<[u32; 2]>,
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
        let original = original.filter(|node| !node.is_dir());
        let old_mode = original.as_ref().map(mode);
        let before = match original {
            None => Version::Absent,
            Some(Node { content: Content::Blob(digest), meta, .. }) if meta.size <= limit => {
                store.pack.get(&digest).map_or(Version::Unknown, Version::Bytes)
            }
            Some(_) => Version::Unknown,
        };
        let (now, new_mode) = present(&root, &path, limit).unwrap_or((Version::Unknown, None));
        let modes = old_mode.zip(new_mode).filter(|(old, new)| old != new).map(Into::into);
        if before != now || now == Version::Unknown || modes.is_some() {
            room = room.saturating_sub(before.size() + now.size());
            comparisons.push(Comparison { path, before, now, modes });
        }
    }
    Ok(comparisons)
}

fn present(root: &OwnedFd, path: &Path, limit: u64) -> io::Result<(Version, Option<u32>)> {
    let Some((directory, name)) = workspace::locate(root, path)? else { return Ok((Version::Absent, None)) };
    let node = workspace::stat(&directory, name)?.filter(|node| !node.is_dir());
    let version = match &node {
        None => Version::Absent,
        Some(node) if node.left_out().is_some() || node.meta.size > limit => Version::Unknown,
        Some(node) => {
            let mut bytes = Vec::new();
            workspace::content(&directory, name, node)?.read_to_end(&mut bytes)?;
            Version::Bytes(bytes)
        }
    };
    Ok((version, node.as_ref().map(mode)))
}

fn mode(node: &Node) -> u32 {
    // It has 16 bits on macOS.
    node.meta.mode as _
}

impl Version {
    fn size(&self) -> u64 {
        if let Self::Bytes(bytes) = self { bytes.len() as u64 } else { 0 }
    }
}
