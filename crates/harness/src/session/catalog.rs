//! The names of sessions, and the catalog of the places where sessions are kept.
//!
//! The catalog holds only directories. What is in them is read when it is asked for, so it is never stale.

use std::collections::HashSet;
use std::fs::{self, OpenOptions};
use std::io::{BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_storage::write_private;

use super::journal::{self, Record};
use super::remote::{self, Wanted};
use super::{JOURNAL, NAME, STASH, Session};
use crate::bucket::{Bucket, bucket_url};
use crate::config::{SessionConfig, Switch, lock_directory};
use crate::{Error, Result, Setup};

const VERSION: u32 = 1;
const CATALOG: &str = "cli/session-roots.json";
/// How much of a file is searched for a name or a first prompt.
const HEAD_BYTES: u64 = 4 << 10;

/// A saved session, in any workspace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct CatalogEntry {
    /// Also the name of its folder in `directory`.
    pub id: String,
    /// The name that the user gave it, if any.
    pub name: Option<String>,
    /// The start of its first request, if that is known.
    pub prompt: String,
    /// When it was last written to.
    pub modified: SystemTime,
    /// The workspace that it opens in.
    pub workspace: PathBuf,
    /// Holds the session's folder. It may be an `s3://` URL.
    pub directory: PathBuf,
}

#[derive(Serialize, Deserialize)]
struct Catalog {
    version: u32,
    roots: Vec<Root>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Root {
    directory: PathBuf,
    workspace: PathBuf,
    #[serde(default)]
    last_seen_at: String,
}

/// The sessions of this workspace and of every other that has been chatted in, newest first. It blocks.
pub fn catalog(setup: &Setup) -> Result<Vec<CatalogEntry>> {
    let own = setup.session_dir().map(|directory| (directory, setup.host.workspace.clone()));
    let others = read(&setup.host.state_dir().join(CATALOG)).roots.into_iter();
    let roots = own.into_iter().chain(others.map(|root| (root.directory, root.workspace)));
    let (mut entries, mut seen) = (Vec::new(), HashSet::new());
    for (directory, workspace) in roots.filter(|root| root.1.is_dir() && seen.insert(root.0.clone())) {
        if let Some(bucket) = Bucket::at(setup, &directory)? {
            let found = remote::list(&bucket, Wanted::All, &workspace);
            entries.extend(found.map_err(|error| bucket.error("list the sessions in", error))?);
            continue;
        }
        entries.extend(Session::list(&directory).into_iter().map(|saved| {
            let folder = directory.join(&saved.id);
            CatalogEntry {
                name: name_in(&folder),
                prompt: first_prompt(&folder).unwrap_or_default(),
                id: saved.id,
                modified: saved.modified,
                workspace: workspace.clone(),
                directory: directory.clone(),
            }
        }));
    }
    entries.sort_by_key(|entry| std::cmp::Reverse(entry.modified));
    Ok(entries)
}

/// Adds the place where `setup` keeps its sessions to the catalog, unless it is a bucket, which other workspaces
/// may have no access to.
pub(crate) fn remember(setup: &Setup) -> Result<()> {
    let Some(directory) = setup.session_dir().filter(|place| bucket_url(place).is_none()) else {
        return Ok(());
    };
    let path = setup.host.state_dir().join(CATALOG);
    let save = || {
        let _lock = lock_directory(&path)?;
        let mut catalog = read(&path);
        if catalog.version > VERSION {
            return Err(std::io::Error::other("it needs a newer strands"));
        }
        catalog.roots.retain(|root| root.directory != directory);
        let (workspace, last_seen_at) =
            (setup.host.workspace.clone(), format!("{:.3}", jiff::Timestamp::now()));
        catalog.roots.insert(0, Root { directory, workspace, last_seen_at });
        write_private(&path, &serde_json::to_vec_pretty(&catalog)?)
    };
    save().map_err(|error| Error::file("save", &path, error))
}

/// A catalog that cannot be read is empty: it fills again as workspaces are used.
fn read(path: &Path) -> Catalog {
    let catalog = fs::read(path).ok().and_then(|bytes| serde_json::from_slice(&bytes).ok());
    catalog.unwrap_or(Catalog { version: VERSION, roots: Vec::new() })
}

impl CatalogEntry {
    /// The name, or else the first request.
    pub fn title(&self) -> &str {
        self.name.as_deref().unwrap_or(&self.prompt)
    }

    /// Makes `setup` open this session, in its own workspace.
    pub fn apply_to(&self, setup: &mut Setup) {
        setup.host.workspace.clone_from(&self.workspace);
        setup.options.continue_latest = false;
        let dir = Some(self.directory.to_string_lossy().into_owned());
        setup.profile.session = Switch(Some(SessionConfig { id: Some(self.id.clone()), dir }));
    }
}

impl Session {
    /// The name that the user gave it.
    pub fn name(&self) -> Option<String> {
        name_in(&self.folder)
    }

    /// Saves a name.
    pub fn rename(&self, name: &str) -> Result<()> {
        let content = format!("{:#}\n", json!({"version": VERSION, "name": name}));
        self.keep(NAME, content.as_bytes()).map_err(|error| match self.bucket() {
            Some(bucket) => bucket.error("name the session", error),
            None => Error::file("save", &self.folder.join(NAME), error),
        })
    }

    /// Deletes the journal and the stash. The rest goes when the session is dropped.
    pub(crate) fn delete(&self) -> Result<()> {
        if let Some(remote) = &self.journal.remote {
            return remote.delete().map_err(|error| remote.own.error("delete", error));
        }
        let outcomes =
            [fs::remove_file(self.folder.join(JOURNAL)), fs::remove_dir_all(self.folder.join(STASH))];
        let mut errors = outcomes.into_iter().filter_map(Result::err);
        match errors.find(|error| error.kind() != std::io::ErrorKind::NotFound) {
            Some(error) => Err(Error::file("delete", &self.folder, error)),
            None => Ok(()),
        }
    }
}

/// The name of the session `id`, if it has one that can be read. It blocks.
pub fn name_of(setup: &Setup, id: &str) -> Option<String> {
    let folder = setup.session_dir()?.join(id);
    match Bucket::at(setup, &folder).ok()? {
        Some(bucket) => parse_name(&bucket.get(vec![NAME.into()]).wait().ok()?.pop()??),
        None => name_in(&folder),
    }
}

/// The name of the session in `folder`.
pub fn name_in(folder: &Path) -> Option<String> {
    let mut json = Vec::new();
    head(&folder.join(NAME))?.read_to_end(&mut json).ok()?;
    parse_name(&json)
}

pub(super) fn parse_name(json: &[u8]) -> Option<String> {
    let saved: Value = serde_json::from_slice(json).ok()?;
    saved["name"].as_str().filter(|name| !name.trim().is_empty()).map(String::from)
}

pub(super) fn first_prompt(folder: &Path) -> Option<String> {
    head(&folder.join(JOURNAL))?.lines().map_while(Result::ok).find_map(|line| {
        match serde_json::from_str::<Record>(&line) {
            Ok(Record::TurnStarted { prompt, .. }) => Some(prompt),
            _ => None,
        }
    })
}

fn head(path: &Path) -> Option<impl BufRead + use<>> {
    Some(BufReader::new(journal::open(path, OpenOptions::new().read(true)).ok()?.take(HEAD_BYTES)))
}
