//! Throwaway directories, none of which is left behind even if this process is killed.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::{fs, io};

use strands_core::lock;
use strands_sandbox::PrivateTemp;
use tempfile::TempDir;

use crate::{Error, Result};

/// Gives out directories in one parent, which is made on first use. So all cases cost one watching process.
#[derive(Debug, Clone, Default)]
pub(crate) struct Scratch(Arc<Mutex<Option<Parent>>>);

#[derive(Debug)]
struct Parent {
    path: PathBuf,
    _removal: PrivateTemp,
}

impl Scratch {
    /// A new directory under `temp_dir`, with no link on its path. A recording knows it by the form of that path.
    pub(crate) fn directory(&self, temp_dir: &Path) -> Result<TempDir> {
        let create = || {
            let mut slot = lock(&self.0);
            let parent = match &mut *slot {
                Some(parent) => parent,
                none => none.insert(Parent::create(temp_dir)?),
            };
            tempfile::Builder::new().prefix("task-").tempdir_in(&parent.path)
        };
        create().map_err(|error| Error::file("create a workspace in", temp_dir, error))
    }
}

impl Parent {
    fn create(temp_dir: &Path) -> io::Result<Self> {
        let name: String = std::iter::repeat_with(fastrand::alphanumeric).take(6).collect();
        let path = temp_dir.canonicalize()?.join(format!("strands-eval-{name}"));
        Ok(Self { _removal: PrivateTemp::create(&path)?, path })
    }
}

impl Drop for Parent {
    fn drop(&mut self) {
        // It is usually empty by now. Whatever is left is for `_removal`.
        let _ = fs::remove_dir(&self.path);
    }
}
