//! The record of what the user has agreed to run: for each place, the fingerprint of what was shown.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::json;
use strands_core::BoxError;
use strands_storage::write_private;

use crate::config::{document, lock_directory};
use crate::{Error, Host, Result};

const VERSION: u32 = 1;

/// A file of agreements under the user's home. A missing or damaged one trusts nothing.
pub struct TrustFile(PathBuf);

#[derive(Default, Serialize, Deserialize)]
struct Store {
    version: u32,
    /// Fingerprints by place.
    workspaces: BTreeMap<String, String>,
}

impl TrustFile {
    /// The file with this name in `~/.strands/cli`.
    pub fn new(host: &Host, name: &str) -> Self {
        Self(host.state_dir().join("cli").join(name))
    }

    /// Whether the user agreed to exactly this.
    pub fn holds(&self, place: &Path, fingerprint: &str) -> bool {
        let known = self.read().ok().and_then(|mut store| store.workspaces.remove(&*place.to_string_lossy()));
        known.is_some_and(|known| known == fingerprint)
    }

    /// Replaces the agreement for a place, or with `None` withdraws it.
    pub fn record(&self, place: &Path, fingerprint: Option<&str>) -> Result<()> {
        let save = || -> Result<(), BoxError> {
            let _lock = lock_directory(&self.0)?;
            let (mut store, key) = (self.read()?, place.to_string_lossy().into_owned());
            store.version = VERSION;
            match fingerprint {
                Some(fingerprint) => store.workspaces.insert(key, fingerprint.to_owned()),
                None => store.workspaces.remove(&key),
            };
            Ok(write_private(&self.0, format!("{:#}\n", json!(store)).as_bytes())?)
        };
        save().map_err(|cause| Error::file("save", &self.0, cause).hint("check the file and its directory"))
    }

    fn read(&self) -> Result<Store, &'static str> {
        let document = document::read(&self.0).ok().flatten().unwrap_or_default();
        match document["version"].as_u64().map(|version| version.cmp(&VERSION.into())) {
            Some(std::cmp::Ordering::Greater) => Err("a newer strands wrote it"),
            Some(std::cmp::Ordering::Equal) => Ok(document::parse(&document).unwrap_or_default()),
            _ => Ok(Store::default()),
        }
    }
}
