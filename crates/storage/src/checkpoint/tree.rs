//! A snapshot: one object for each directory, so that unchanged directories cost nothing to store or compare.
//!
//! Entries carry their `stat` data, which makes the latest snapshot the cache for the next one. Things that
//! were left out have entries too, so that "not saved" is never mistaken for "did not exist".
//!
//! These types are the stored format: a change here needs a new [`FORMAT`](super::store::FORMAT).

use std::ffi::{OsStr, OsString};
use std::io;
use std::time::{Duration, SystemTime};

use rustix::fs::{FileType, Mode, RawMode, Stat};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Reason;
use super::pack::{Digest, Pack, damaged};

/// The longest that two writes can share a timestamp, on filesystems with and without fractions of a second.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(3);

#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
pub(super) struct Tree {
    /// Identifies the ignore rules that the entries were judged by.
    pub(super) rules: Digest,
    /// Sorted by name.
    pub(super) entries: Vec<(OsString, Node)>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Node {
    pub(super) content: Content,
    pub(super) meta: Meta,
    /// Whether any later write is sure to change `meta`.
    pub(super) settled: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) enum Content {
    /// The bytes of a file or the target of a link.
    Blob(Digest),
    Tree(Digest),
    LeftOut(Reason),
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(super) struct Meta {
    pub(super) mode: RawMode,
    pub(super) owner: (u32, u32),
    pub(super) inode: u64,
    pub(super) size: u64,
    modified: (i64, u32),
    /// The change time, which unlike `modified` cannot be set back.
    changed: (i64, u32),
}

impl Tree {
    pub(super) fn load(pack: &Pack, digest: &Digest) -> io::Result<Self> {
        decode(&pack.get(digest)?).ok_or_else(damaged)
    }

    pub(super) fn get(&self, name: &OsStr) -> Option<&Node> {
        let found = self.entries.binary_search_by(|(entry, _)| entry.as_os_str().cmp(name));
        found.ok().map(|index| &self.entries[index].1)
    }
}

impl Node {
    /// A node that is not yet read.
    pub(super) fn new(stat: &Stat) -> Self {
        let meta = Meta::from(stat);
        let content = match meta.kind() {
            FileType::Directory => Content::Tree(Digest::default()),
            FileType::RegularFile | FileType::Symlink => Content::Blob(Digest::default()),
            _ => Content::LeftOut(Reason::Skipped),
        };
        Self { content, meta, settled: false }
    }

    pub(super) fn is_dir(&self) -> bool {
        self.meta.kind() == FileType::Directory
    }

    pub(super) fn tree(&self) -> Option<Digest> {
        if let Content::Tree(digest) = self.content { Some(digest) } else { None }
    }

    pub(super) fn left_out(&self) -> Option<Reason> {
        if let Content::LeftOut(reason) = self.content { Some(reason) } else { None }
    }

    /// Whether a rewind would see no difference, apart from what is inside a directory.
    pub(super) fn same(a: Option<&Self>, b: Option<&Self>) -> bool {
        let (Some(a), Some(b)) = (a, b) else { return a.is_none() && b.is_none() };
        a.meta.mode == b.meta.mode
            && match (a.content, b.content) {
                (Content::Blob(a), Content::Blob(b)) => a == b,
                _ => a.is_dir() || a.meta.identity() == b.meta.identity(),
            }
    }
}

impl Meta {
    pub(super) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.mode)
    }

    pub(super) fn permissions(&self) -> Mode {
        Mode::from_raw_mode(self.mode)
    }

    /// What stays the same when a file is moved, and differs when it is written or its inode is reused.
    pub(super) fn identity(&self) -> (u64, u64, (i64, u32)) {
        (self.inode, self.size, self.modified)
    }

    pub(super) fn changed(&self) -> SystemTime {
        let (seconds, nanoseconds) = self.changed;
        SystemTime::UNIX_EPOCH + Duration::new(seconds.clamp(0, 1 << 40).unsigned_abs(), nanoseconds)
    }

    /// Whether a write after `time` would get another timestamp.
    pub(super) fn settled_by(&self, time: SystemTime) -> bool {
        let coarse = self.changed.1 == 0 || self.modified.1 == 0;
        self.changed() + if coarse { COARSE_TICK } else { FINE_TICK } < time
    }
}

impl From<&Stat> for Meta {
    #[allow(clippy::unnecessary_cast, reason = "the types differ between platforms")]
    fn from(stat: &Stat) -> Self {
        Self {
            mode: stat.st_mode as RawMode,
            owner: (stat.st_uid, stat.st_gid),
            inode: stat.st_ino as u64,
            size: stat.st_size as u64,
            modified: (stat.st_mtime as i64, stat.st_mtime_nsec as u32),
            changed: (stat.st_ctime as i64, stat.st_ctime_nsec as u32),
        }
    }
}

pub(super) fn encode(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    postcard::to_stdvec(value).expect("stored types hold only plain data")
}

pub(super) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Option<T> {
    postcard::from_bytes(bytes).ok()
}
