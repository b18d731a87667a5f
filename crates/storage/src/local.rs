//! Storage as files that only their owner can read.

use std::fs::{self, DirBuilder};
use std::io::{self, ErrorKind, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

use strands_core::{Storage, async_trait};
use tokio::task::spawn_blocking;

use crate::check_key;

const TEMPORARY_PREFIX: &str = ".writing-";

/// One file for each key, under a directory that is made on the first write.
#[derive(Debug, Clone)]
pub struct LocalFileStorage {
    root: PathBuf,
}

impl LocalFileStorage {
    /// Storage under `root`.
    pub fn new(root: impl Into<PathBuf>) -> Self {
        Self { root: root.into() }
    }

    fn path(&self, key: &str) -> io::Result<PathBuf> {
        check_key(key).map(|key| self.root.join(key))
    }
}

#[async_trait]
impl Storage for LocalFileStorage {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        unless_missing(tokio::fs::read(self.path(key)?).await)
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        let path = self.path(key)?;
        spawn_blocking(move || write_private(&path, &value)).await?
    }

    async fn create(&self, key: &str, value: Vec<u8>) -> io::Result<bool> {
        let path = self.path(key)?;
        spawn_blocking(move || match stage(&path, &value)?.persist_noclobber(&path) {
            Ok(_) => Ok(true),
            Err(refusal) if refusal.error.kind() == ErrorKind::AlreadyExists => Ok(false),
            Err(refusal) => Err(refusal.error),
        })
        .await?
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        unless_missing(tokio::fs::remove_file(self.path(key)?).await).map(drop)
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        let (root, prefix) = (self.root.clone(), prefix.to_owned());
        spawn_blocking(move || list_files(&root, &prefix)).await?
    }
}

/// Makes a directory and its missing parents, for their owner alone.
pub fn create_private_dir(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// Replaces a file atomically and durably with one that only its owner can read, making its directory.
pub fn write_private(path: &Path, content: &[u8]) -> io::Result<()> {
    stage(path, content)?.persist(path)?;
    Ok(())
}

/// A synced temporary file beside `path`.
fn stage(path: &Path, content: &[u8]) -> io::Result<tempfile::NamedTempFile> {
    let directory = path.parent().ok_or(ErrorKind::InvalidInput)?;
    create_private_dir(directory)?;
    let mut file = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(directory)?;
    file.write_all(content)?;
    file.as_file().sync_data()?;
    Ok(file)
}

fn list_files(root: &Path, prefix: &str) -> io::Result<Vec<String>> {
    let (mut keys, mut directories) = (Vec::new(), vec![String::new()]);
    while let Some(directory) = directories.pop() {
        for entry in unless_missing(fs::read_dir(root.join(&directory)))?.into_iter().flatten() {
            let entry = entry?;
            let Ok(name) = entry.file_name().into_string() else { continue };
            let key = format!("{directory}{name}");
            if entry.file_type()?.is_dir() {
                if key.starts_with(prefix) || prefix.starts_with(&key) {
                    directories.push(key + "/");
                }
            } else if key.starts_with(prefix) && !name.starts_with(TEMPORARY_PREFIX) {
                keys.push(key);
            }
        }
    }
    keys.sort_unstable();
    Ok(keys)
}

pub(crate) fn unless_missing<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    use ErrorKind::{IsADirectory, NotADirectory, NotFound};
    match result {
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | IsADirectory) => Ok(None),
        other => other.map(Some),
    }
}
