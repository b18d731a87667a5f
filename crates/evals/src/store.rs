//! Answers and verdicts that have been paid for: one JSON record per line, only ever appended.
//!
//! A record's key is a digest of everything that it depends on, so nothing in the file is ever out of date. A line
//! that a crash cut short is skipped.

use std::collections::HashMap;
use std::fs::{self, File, TryLockError};
use std::io::{self, BufRead, BufReader, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strands_core::lock;

use crate::files::VERSION;
use crate::{Error, Result};

/// Lets a run take up the work of earlier ones. One process has it open at a time.
pub struct Store {
    path: PathBuf,
    file: Mutex<File>,
    earlier: HashMap<String, Box<RawValue>>,
}

#[derive(Serialize, Deserialize)]
struct Record<T> {
    version: u64,
    key: String,
    value: T,
}

impl Store {
    /// Opens the file, or creates it and its directory. With `reuse` off, what it holds is left unread.
    pub fn open(path: &Path, reuse: bool) -> Result<Self> {
        let open = || {
            let mut file = open_alone(path)?;
            let mut earlier = HashMap::new();
            for line in BufReader::new(&file).split(b'\n').take_while(|_| reuse) {
                if let Ok(Record { version: VERSION, key, value }) = serde_json::from_slice(&line?) {
                    earlier.insert(key, value);
                }
            }
            // Ends a line that was cut short.
            file.write_all(b"\n")?;
            Ok(Self { path: path.to_owned(), file: Mutex::new(file), earlier })
        };
        open().map_err(|error: io::Error| Error::file("keep results in", path, error))
    }

    /// Deletes the file.
    pub fn remove(&self) -> Result<()> {
        fs::remove_file(&self.path).map_err(|error| Error::file("remove", &self.path, error))
    }

    pub(crate) fn get<T: DeserializeOwned>(&self, key: &str) -> Option<T> {
        serde_json::from_str(self.earlier.get(key)?.get()).ok()
    }

    pub(crate) fn put(&self, key: &str, value: &impl Serialize) -> Result<()> {
        let mut line = serde_json::to_vec(&Record { version: VERSION, key: key.to_owned(), value })
            .map_err(Error::new)?;
        line.push(b'\n');
        lock(&self.file).write_all(&line).map_err(|error| Error::file("keep results in", &self.path, error))
    }
}

/// Opens a file for reading and appending, or creates it and its directory, and keeps other runs from it.
pub(crate) fn open_alone(path: &Path) -> io::Result<File> {
    path.parent().map(fs::create_dir_all).transpose()?;
    let file = File::options().read(true).append(true).create(true).mode(0o600).open(path)?;
    file.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => io::Error::other("another run is using it"),
        TryLockError::Error(error) => error,
    })?;
    Ok(file)
}
