//! Keeps the changes that wait to be applied in the session's folder.
//!
//! Each step is a file of its own that names the one before it, and a note in the journal names the latest.
//! So a rewind, which takes notes back, takes the changes back too.
//!
//! Invariant: a step is on disk before its note, and its note before the result of the call that made it.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Weak};

use serde::{Deserialize, Serialize};
use serde_json::json;
use strands_sandbox::{Changes, Update};

use crate::session::{History, STAGED, Session, Turn};

/// How the keys of our notes in the journal start.
pub(crate) const NOTE_PREFIX: &str = "staged.";
const VERSION: u32 = 1;
const MAX_HEADER_BYTES: u64 = 1024;
/// How many of a step's paths its note lists.
const MAX_NOTED: usize = 200;

pub(super) struct Store {
    /// A command that is still ending must not keep the session locked.
    session: Weak<Session>,
    /// The step that the next builds on. Without one, the next holds everything.
    head: Option<u32>,
}

/// The first line of a step's file. Its [`Update`] follows, in postcard's encoding.
#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    #[serde(default)]
    parent: Option<u32>,
    #[serde(default)]
    crc32: u32,
}

#[derive(Serialize, Deserialize)]
struct Note {
    /// `None` if nothing waits.
    head: Option<u32>,
    /// What a tool changed in this step, for listings.
    paths: Vec<String>,
}

impl Store {
    pub(super) fn new(session: Option<&Arc<Session>>) -> Self {
        Self { session: session.map(Arc::downgrade).unwrap_or_default(), head: None }
    }

    pub(super) fn is_off(&self) -> bool {
        self.session.strong_count() == 0
    }

    /// Does nothing if sessions are off.
    pub(super) fn save(&mut self, changes: &Changes, step: Option<&Update>) -> io::Result<()> {
        let Some(session) = self.session.upgrade() else { return Ok(()) };
        let (parent, mut id) = (self.head.take().filter(|_| step.is_some()), fastrand::u32(..));
        while file_of(&session, id).exists() {
            id = fastrand::u32(..);
        }
        let head = (!changes.is_empty()).then_some(id);
        let save = || {
            if head.is_some() {
                let body = match step.filter(|_| parent.is_some()) {
                    Some(step) => postcard::to_stdvec(step),
                    None => postcard::to_stdvec(&changes.whole()),
                };
                let body = body.map_err(io::Error::other)?;
                let header = json!(Header { version: VERSION, parent, crc32: crc32fast::hash(&body) });
                session.keep(&name_of(id), &[format!("{header}\n").into_bytes(), body].concat())?;
            }
            let paths = step.into_iter().flat_map(Update::paths).take(MAX_NOTED);
            let paths = paths.map(|path| path.to_string_lossy().into()).collect();
            session.note(&format!("{NOTE_PREFIX}{id:08x}"), json!(Note { head, paths }))
        };
        save().map_err(|error| {
            io::Error::new(
                error.kind(),
                format!("the changes are made, but cannot be saved with the session: {error}"),
            )
        })?;
        self.head = head;
        Ok(())
    }

    /// The changes as of the step `head`, which later ones then build on.
    pub(super) fn load(&mut self, head: Option<u32>) -> Result<Changes, (PathBuf, io::Error)> {
        let mut changes = Changes::default();
        let Some(session) = self.session.upgrade() else { return Ok(changes) };
        self.head = None;
        let (mut steps, mut seen, mut next) = (Vec::new(), HashSet::new(), head);
        while let Some(id) = next {
            let path = file_of(&session, id);
            let opened = if seen.insert(id) { open(&path) } else { Err(damaged()) };
            next = opened.map_err(|error| (path.clone(), error))?.0.parent;
            steps.push(path);
        }
        for path in steps.into_iter().rev() {
            changes.update(&read(&path).map_err(|error| (path, error))?);
        }
        self.head = head;
        Ok(changes)
    }
}

/// The latest step of the changes that wait in a session, if any do.
pub(crate) fn saved_head(history: &History) -> Option<u32> {
    Note::deserialize(&history.staged).ok()?.head
}

/// What the tools changed in the sandbox during a turn.
pub(crate) fn paths_staged_in(turn: &Turn) -> impl Iterator<Item = PathBuf> {
    let ours = turn.notes.iter().filter(|(key, _)| key.starts_with(NOTE_PREFIX));
    ours.filter_map(|(_, note)| Note::deserialize(note).ok()).flat_map(|note| note.paths).map(PathBuf::from)
}

fn file_of(session: &Session, id: u32) -> PathBuf {
    session.folder().join(name_of(id))
}

fn name_of(id: u32) -> String {
    format!("{STAGED}/{id:08x}")
}

fn open(path: &Path) -> io::Result<(Header, BufReader<File>)> {
    // Opening a pipe would wait for ever.
    if !path.symlink_metadata()?.is_file() {
        return Err(damaged());
    }
    let (mut file, mut line) = (BufReader::new(File::open(path)?), Vec::new());
    file.by_ref().take(MAX_HEADER_BYTES).read_until(b'\n', &mut line)?;
    let header: Header = serde_json::from_slice(&line).map_err(|_| damaged())?;
    if header.version > VERSION {
        return Err(io::Error::other("a later version of strands wrote it"));
    }
    Ok((header, file))
}

fn read(path: &Path) -> io::Result<Update> {
    let ((header, mut file), mut body) = (open(path)?, Vec::new());
    file.read_to_end(&mut body)?;
    let is_whole = crc32fast::hash(&body) == header.crc32;
    is_whole.then(|| postcard::from_bytes(&body).ok()).flatten().ok_or_else(damaged)
}

fn damaged() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "it is damaged")
}
