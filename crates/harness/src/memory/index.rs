//! The terms of every entry.
//!
//! The files are the truth. Each search lists the directory and reads again the files whose `stat` data has
//! changed, so edits by hand count at once. A large index is cached between runs.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, Dir, FileType, statat};
use serde::{Deserialize, Serialize};
use strands_context::memory::{Term, rank, terms};
use strands_storage::write_private;

use super::store::{entry_name, read_entry};

const CACHE: &str = "index-v1";
/// Reading fewer files than this again is quicker than rewriting the cache.
const MIN_UNCACHED: usize = 100;
/// A second thread is worth starting for this many files.
const MIN_FILES_TO_SHARE: usize = 500;
/// The longest that two writes can share a timestamp, on filesystems with and without fractions of a second.
const FINE_TICK: Duration = Duration::from_millis(50);
const COARSE_TICK: Duration = Duration::from_secs(3);

#[derive(Default)]
pub(super) struct Index {
    documents: Vec<Document>,
    /// How many files were read since the cache was loaded or written.
    uncached: usize,
}

#[derive(Serialize, Deserialize)]
struct Document {
    file: String,
    /// `None` if the file was so new that a later write might not show.
    stamp: Option<Stamp>,
    terms: Vec<Term>,
}

/// Inode, size and change time, which cannot be set back.
type Stamp = (u64, u64, i64, u32);

impl Index {
    /// Brings the index up to date with `directory`, with the help of the cache in `state`.
    pub(super) fn refresh(&mut self, directory: &Path, state: &Path) -> io::Result<()> {
        let handle = match File::open(directory.join(".")) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                self.documents.clear();
                return Ok(());
            }
            handle => handle?,
        };
        let cache = self.documents.is_empty().then(|| File::open(state.join(CACHE)).ok()).flatten();
        let loading = cache.map(|cache| thread::spawn(|| load(cache)));
        let mut files = Vec::new();
        for entry in Dir::read_from(&handle)? {
            let entry = entry?;
            let file = entry.file_name().to_str().ok().filter(|file| entry_name(file).is_some());
            files.extend(file.map(String::from));
        }
        if let Some(Ok(Some(cached))) = loading.map(JoinHandle::join) {
            self.documents = cached;
        }

        let now = SystemTime::now();
        let mut earlier = std::mem::take(&mut self.documents);
        let known: HashMap<&str, usize> = earlier.iter().zip(0..).map(|(old, at)| (&*old.file, at)).collect();
        let look = |file: &String| {
            let stat = statat(&handle, file, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            (FileType::from_raw_mode(stat.st_mode) == FileType::RegularFile).then_some(())?;
            #[allow(clippy::unnecessary_cast, reason = "the types differ between platforms")]
            let stamp =
                (stat.st_ino as u64, stat.st_size as u64, stat.st_ctime as i64, stat.st_ctime_nsec as u32);
            if let Some(&at) = known.get(file.as_str()).filter(|&&at| earlier[at].stamp == Some(stamp)) {
                return Some(Found::Known(at));
            }
            let text = read_entry(&directory.join(file)).ok().filter(|text| !text.is_empty())?;
            let terms = [entry_name(file)?, &text].map(terms).concat();
            Some(Found::Read(Document {
                file: file.clone(),
                stamp: is_settled(stamp, now).then_some(stamp),
                terms,
            }))
        };
        for found in map_in_halves(&files, look) {
            self.documents.push(match found {
                Found::Known(at) => earlier[at].take(),
                Found::Read(document) => {
                    self.uncached += 1;
                    document
                }
            });
        }

        if self.uncached >= MIN_UNCACHED && self.documents.len() >= MIN_UNCACHED {
            self.uncached = 0;
            let bytes = postcard::to_stdvec(&self.documents).map_err(io::Error::other)?;
            if let Err(error) = write_private(&state.join(CACHE), &bytes) {
                tracing::warn!(%error, "cannot cache the memory index");
            }
        }
        Ok(())
    }

    /// The files of all entries, in no order.
    pub(super) fn files(&self) -> impl Iterator<Item = &str> {
        self.documents.iter().map(|document| document.file.as_str())
    }

    /// The files that share a term with `query`, with their scores, best first.
    pub(super) fn rank(&self, query: Vec<Term>) -> Vec<(&str, f64)> {
        rank(self.documents.iter().map(|document| (&*document.file, &*document.terms)), query)
    }
}

/// What a file turned out to be.
enum Found {
    /// Unchanged since the earlier document at this position.
    Known(usize),
    Read(Document),
}

impl Document {
    fn take(&mut self) -> Self {
        Self {
            file: std::mem::take(&mut self.file),
            stamp: self.stamp,
            terms: std::mem::take(&mut self.terms),
        }
    }
}

/// `None` if the cache is damaged.
fn load(mut cache: File) -> Option<Vec<Document>> {
    let mut bytes = Vec::new();
    cache.read_to_end(&mut bytes).ok()?;
    postcard::from_bytes(&bytes).ok()
}

/// Whether a write after `time` would change the stamp.
fn is_settled((.., seconds, nanoseconds): Stamp, time: SystemTime) -> bool {
    let changed = Duration::new(seconds.clamp(0, 1 << 40).unsigned_abs(), nanoseconds);
    SystemTime::UNIX_EPOCH + changed + if nanoseconds == 0 { COARSE_TICK } else { FINE_TICK } < time
}

fn map_in_halves<R: Send>(files: &[String], work: impl Fn(&String) -> Option<R> + Sync) -> Vec<R> {
    let map = |files: &[String]| files.iter().filter_map(&work).collect::<Vec<_>>();
    if files.len() < MIN_FILES_TO_SHARE {
        return map(files);
    }
    let (first, second) = files.split_at(files.len() / 2);
    thread::scope(|scope| {
        let other = scope.spawn(|| map(second));
        let mut results = map(first);
        results.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
        results
    })
}
