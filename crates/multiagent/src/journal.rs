//! The records of one run, in memory and optionally in a [`Storage`].
//!
//! Each record is a key of its own, `multiagent/<id>/<n>.json`, written once, so saving a step costs what is
//! new. A nested team's are under `multiagent/<id>/step-<n>/`.
//!
//! Invariant: a node's outcome is stored before any node that it makes due starts.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strands_core::{Block, Storage};
use tokio::sync::{Mutex, MutexGuard};

use crate::scheduler::Entry;
use crate::{Record, TeamError};

const VERSION: u32 = 1;

/// What has happened in a run, from which it can be resumed. Clones share it. The default is empty and lives
/// in memory only.
#[derive(Clone, Default)]
pub struct Journal(Arc<Mutex<Records>>);

#[derive(Default)]
pub(crate) struct Records {
    pub(crate) list: Vec<Record>,
    pub(crate) folder: Option<Folder>,
}

#[derive(Clone)]
pub(crate) struct Folder {
    storage: Arc<dyn Storage>,
    prefix: String,
}

/// A record, or several, with the version of their format.
#[derive(Serialize, Deserialize)]
pub(crate) struct Versioned<T> {
    version: u32,
    record: T,
}

impl Journal {
    /// The journal with this id in `storage`, with whatever was recorded there. Of two that are open at once,
    /// the second to write gets [`TeamError::Outdated`].
    pub async fn open(storage: Arc<dyn Storage>, id: &str) -> Result<Self, TeamError> {
        Self::load(Folder { storage, prefix: format!("multiagent/{id}") }).await
    }

    /// What the recorded run was asked, or `None` if none has begun. Waits for a run that is in progress.
    pub async fn task(&self) -> Option<Vec<Block>> {
        match self.0.lock().await.list.first()? {
            Record(Entry::Began { task, .. }) => Some(task.to_vec()),
            _ => None,
        }
    }

    pub(crate) async fn load(folder: Folder) -> Result<Self, TeamError> {
        let mut list = Vec::new();
        loop {
            let key = folder.key(list.len());
            let read =
                folder.storage.read(&key).await.map_err(|error| TeamError::Storage(key.clone(), error));
            let Some(bytes) = read? else { break };
            let parsed = serde_json::from_slice(&bytes).map_err(|error| error.to_string());
            let record = parsed.and_then(|value| Versioned::read(&value));
            list.push(record.map_err(|cause| TeamError::Unreadable(key, cause))?);
        }
        Ok(Self(Arc::new(Mutex::new(Records { list, folder: Some(folder) }))))
    }

    pub(crate) fn of(list: Vec<Record>) -> Self {
        Self(Arc::new(Mutex::new(Records { list, folder: None })))
    }

    pub(crate) fn claim(&self) -> Result<MutexGuard<'_, Records>, TeamError> {
        self.0.try_lock().map_err(|_| TeamError::Busy)
    }
}

impl fmt::Debug for Journal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Journal").finish_non_exhaustive()
    }
}

impl Records {
    pub(crate) async fn append(&mut self, record: Record) -> Result<(), TeamError> {
        if let Some(folder) = &self.folder {
            let key = folder.key(self.list.len());
            let bytes = serde_json::to_vec(&Versioned::new(&record)).expect("a record has only text keys");
            let stored = |error| TeamError::Storage(key.clone(), error);
            if !folder.storage.create(&key, bytes).await.map_err(stored)? {
                return Err(TeamError::Outdated);
            }
        }
        self.list.push(record);
        Ok(())
    }
}

impl Folder {
    pub(crate) fn of_step(&self, step: u64) -> Self {
        Self { storage: self.storage.clone(), prefix: format!("{}/step-{step}", self.prefix) }
    }

    fn key(&self, index: usize) -> String {
        format!("{}/{index:06}.json", self.prefix)
    }
}

impl<T> Versioned<T> {
    pub(crate) fn new(record: T) -> Self {
        Self { version: VERSION, record }
    }

    pub(crate) fn read<'v>(value: &'v serde_json::Value) -> Result<T, String>
    where
        T: Deserialize<'v>,
    {
        match value["version"].as_u64() {
            Some(version) if version > VERSION.into() => {
                Err(format!("it has version {version}, and this program reads up to {VERSION}; upgrade it"))
            }
            _ => Self::deserialize(value).map(|stored| stored.record).map_err(|error| error.to_string()),
        }
    }
}
