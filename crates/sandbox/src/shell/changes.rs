//! Changes that wait to be applied, as plain data that can be stored.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use ring::digest::{SHA256, digest};
use serde::{Deserialize, Serialize};
use strands_shell::kit::Bytes;

use crate::{files, links};

/// A larger file is known by its size and time, so that removing it does not mean reading it.
const MAX_DIGESTED: u64 = 1 << 20;

/// What differs from the host. Paths in the workspace are relative to it. A clone copies nothing.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Changes(pub(super) Arc<BTreeMap<PathBuf, Change>>);

/// A step from one set of [`Changes`] to the next.
#[derive(Debug, Default, Serialize, Deserialize)]
pub struct Update(pub(super) Vec<(OsString, Option<Change>)>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Change {
    /// What the host had when the sandbox first changed the path. `None` if it changed at the same time.
    pub(super) base: Option<Fingerprint>,
    pub(super) entry: Entry,
}

/// What is at a path. Modes are the twelve permission bits.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub enum Entry {
    /// Nothing.
    Absent,
    /// A directory. What it holds has entries of its own.
    Directory {
        /// Its permission bits.
        mode: u32,
    },
    /// A symbolic link.
    Link {
        /// The path that it points to, as bytes and unresolved.
        target: Vec<u8>,
    },
    /// A regular file.
    File {
        /// Its permission bits.
        mode: u32,
        /// All of its bytes.
        #[serde(with = "shared_bytes")]
        content: Bytes,
    },
    /// A file of the host's that is too large to show, cannot be read, or is not a regular one.
    Opaque {
        /// Its permission bits.
        mode: u32,
        /// Its length in bytes.
        size: u64,
        /// When it was last changed, as seconds and nanoseconds since the Unix epoch.
        modified: (i64, i64),
    },
}

/// An [`Entry`] with a digest in place of a file's content.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Fingerprint(Entry);

impl Changes {
    /// Whether no change waits to be applied.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Sorted, so a directory comes before what it holds.
    pub fn paths(&self) -> impl ExactSizeIterator<Item = &Path> {
        self.0.keys().map(PathBuf::as_path)
    }

    /// The step that leads here from no changes.
    pub fn whole(&self) -> Update {
        Update(self.0.iter().map(|(path, change)| (path.into(), Some(change.clone()))).collect())
    }

    /// Takes a step.
    pub fn update(&mut self, update: &Update) {
        let changes = Arc::make_mut(&mut self.0);
        for (path, change) in &update.0 {
            match change {
                Some(change) => changes.insert(path.into(), change.clone()),
                None => changes.remove(Path::new(path)),
            };
        }
    }
}

impl Update {
    /// The paths whose change this step sets or drops.
    pub fn paths(&self) -> impl Iterator<Item = &Path> {
        self.0.iter().map(|(path, _)| Path::new(path))
    }
}

impl Entry {
    /// What the host has at exactly this absolute path, with no link on the way.
    pub(super) fn on_host(path: &Path) -> Self {
        let Some(found) = host_metadata(path) else { return Self::Absent };
        let (mode, size) = (found.mode() & 0o7777, found.len());
        let known = match found.file_type() {
            kind if kind.is_dir() => Some(Self::Directory { mode }),
            kind if kind.is_symlink() => fs::read_link(path)
                .ok()
                .map(|target| Self::Link { target: target.into_os_string().into_vec() }),
            _ if size > MAX_DIGESTED => None,
            _ => read(path, size).ok().map(|content| Self::File { mode, content: content.into() }),
        };
        known.unwrap_or(Self::Opaque { mode, size, modified: (found.mtime(), found.mtime_nsec()) })
    }

    /// Whether the host, which has `found` at `path`, has this.
    pub(super) fn matches(&self, found: &Self, path: &Path) -> bool {
        match (self, found) {
            (Self::File { mode, content }, Self::Opaque { mode: found_mode, size, .. }) => {
                (mode, content.len() as u64) == (found_mode, *size)
                    && read(path, *size).is_ok_and(|found| found == *content)
            }
            _ => self == found,
        }
    }

    pub(super) fn fingerprint(&self) -> Fingerprint {
        Fingerprint(match self {
            Self::File { mode, content } => {
                Self::File { mode: *mode, content: Bytes::copy_from_slice(digest(&SHA256, content).as_ref()) }
            }
            other => other.clone(),
        })
    }

    /// Whether it is a directory. A link to one is not.
    pub fn is_directory(&self) -> bool {
        matches!(self, Self::Directory { .. })
    }

    /// Whether it can be changed into `other` without being removed first.
    pub(super) fn can_become(&self, other: &Self) -> bool {
        matches!(
            (self, other),
            (Self::Absent, _)
                | (Self::Directory { .. }, Self::Directory { .. })
                | (Self::File { .. } | Self::Opaque { .. }, Self::File { .. })
        )
    }
}

pub(super) fn host_metadata(path: &Path) -> Option<Metadata> {
    let is_direct = |parent: &Path| links::resolve(parent).is_ok_and(|resolved| resolved == parent);
    path.symlink_metadata().ok().filter(|_| path.parent().is_none_or(is_direct))
}

fn read(path: &Path, size: u64) -> io::Result<Vec<u8>> {
    let mut content = Vec::with_capacity(size as usize);
    files::open(path)?.0.take(size + 1).read_to_end(&mut content)?;
    Ok(content)
}

/// In one piece, where a derived `Vec<u8>` would go byte by byte.
mod shared_bytes {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Bytes;

    pub(super) fn serialize<S: Serializer>(bytes: &Bytes, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_bytes(bytes)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Bytes, D::Error> {
        <&[u8]>::deserialize(deserializer).map(Bytes::copy_from_slice)
    }
}
