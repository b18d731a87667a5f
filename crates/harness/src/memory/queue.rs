//! The turns that wait for extraction, one small text file each.
//!
//! Any process adds to the queue. One at a time takes from it, and removes a turn only once its facts are
//! saved, so an exit at any moment leaves the work to a later run.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use strands_storage::create_private_dir;

/// The name carries the version of the format.
const DIRECTORY: &str = "queue-v1";
const EXTENSION: &str = "txt";
/// Beyond this many, the oldest turns are dropped.
const MAX_TURNS: usize = 100;

pub(super) struct Queue(PathBuf);

/// The oldest turns. No other process can take any until this is dropped.
pub(super) struct Batch {
    pub(super) text: String,
    files: Vec<PathBuf>,
    lock: File,
}

impl Queue {
    pub(super) fn new(state: &Path) -> Self {
        Self(state.join(DIRECTORY))
    }

    /// Adds a turn. It is not synced, since an exit must not wait for it.
    pub(super) fn push(&self, turn: &str) -> io::Result<()> {
        create_private_dir(&self.0)?;
        let name = format!("{:020}-{:08x}", jiff::Timestamp::now().as_nanosecond(), fastrand::u32(..));
        let draft = self.0.join(name);
        OpenOptions::new()
            .write(true)
            .create_new(true)
            .mode(0o600)
            .open(&draft)?
            .write_all(turn.as_bytes())
            .inspect_err(|_| drop(fs::remove_file(&draft)))?;
        fs::rename(&draft, draft.with_extension(EXTENSION))?;
        self.files()?.iter().rev().skip(MAX_TURNS).try_for_each(|file| remove(file))
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files().is_ok_and(|files| files.is_empty())
    }

    /// As many turns as fit in `max_bytes`, and at least one. `None` if there are none, or if another process
    /// is at work.
    pub(super) fn take(&self, max_bytes: usize) -> io::Result<Option<Batch>> {
        let lock = File::open(&self.0)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let mut batch = Batch { text: String::new(), files: Vec::new(), lock };
        for file in self.files()? {
            let turn = fs::read(&file).unwrap_or_default();
            if !batch.files.is_empty() && batch.text.len() + turn.len() > max_bytes {
                break;
            }
            batch.text += &String::from_utf8_lossy(&turn);
            batch.files.push(file);
        }
        batch.text.truncate(batch.text.floor_char_boundary(max_bytes));
        Ok((!batch.files.is_empty()).then_some(batch))
    }

    pub(super) fn clear(&self) -> io::Result<()> {
        self.files()?.iter().try_for_each(|file| remove(file))
    }

    /// Oldest first.
    fn files(&self) -> io::Result<Vec<PathBuf>> {
        let entries = match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
            entries => entries?,
        };
        let mut files = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        files.retain(|file| file.extension().is_some_and(|extension| extension == EXTENSION));
        files.sort_unstable();
        Ok(files)
    }
}

impl Batch {
    /// Whether the turns are still wanted: the user may have had everything forgotten meanwhile.
    pub(super) fn is_queued(&self) -> bool {
        self.files.iter().any(|file| file.exists())
    }

    /// Removes the turns from the queue.
    pub(super) fn done(self) -> io::Result<()> {
        self.files.iter().try_for_each(|file| remove(file))
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being started still shares the file.
        self.lock.unlock().ok();
    }
}

fn remove(file: &Path) -> io::Result<()> {
    fs::remove_file(file)
        .or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
