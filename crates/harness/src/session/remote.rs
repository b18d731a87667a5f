//! A session in a bucket, of which the local folder is only a copy.
//!
//! The journal is a row of numbered objects, each with one or more of its lines. An object is made by a
//! conditional write and never changed, so of two processes that extend the same history, one is refused.
//!
//! That alone keeps a session whole. So that a turn that is running is not pushed aside by the next, its process
//! also rewrites the session's card every few seconds. An open turn whose card stands still has died. No clocks
//! are compared.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::{Duration, Instant, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::json;
use strands_core::{Storage, lock};
use strands_storage::write_private;
use tokio::sync::oneshot;

use super::catalog::{first_prompt, parse_name};
use super::journal::{self, Journal};
use super::{CatalogEntry, JOURNAL, NAME, STAGED, claim};
use crate::bucket::Bucket;
use crate::config::lock_directory;
use crate::{Error, Setup};

const VERSION: u32 = 1;
const SEGMENTS: &str = "journal/";
/// Beside the sessions, so that listing them does not list their records. No id holds a dot.
const CARDS: &str = ".index/";
const BEAT: Duration = Duration::from_secs(2);
/// How long an open turn may show no sign of life before it counts as dead.
const PATIENCE: Duration = Duration::from_secs(5);
const POLL: Duration = Duration::from_millis(250);

pub(super) struct Remote {
    root: Bucket,
    /// The session's own objects.
    pub(super) own: Bucket,
    id: String,
    folder: PathBuf,
    /// Locked only by one who holds the journal.
    progress: Mutex<Progress>,
}

/// How much of the journal's copy is known to be in the bucket.
#[derive(Default)]
struct Progress {
    segments: u64,
    bytes: u64,
    /// The checksum of the last segment, which tells a session that was deleted and begun again.
    last: u32,
    is_in_turn: bool,
    /// Why a write failed. None is tried until the next catching up, since that one may or may not have landed.
    failure: Option<Error>,
    /// Whether the copy has changed under the conversation.
    has_news: bool,
    /// The card is rewritten while this is held.
    beating: Option<oneshot::Sender<()>>,
}

/// What a listing shows of a session.
#[derive(Serialize, Deserialize)]
struct Card {
    version: u32,
    /// RFC 3339.
    at: String,
    prompt: String,
}

impl Remote {
    /// Also gives a folder for the copy, and its lock. Processes that share a home get one each.
    pub(super) fn claim(root: Bucket, id: &str, setup: &Setup) -> io::Result<(Self, PathBuf, File)> {
        let digest = strands_http::sha256_hex(root.url().as_os_str().as_encoded_bytes());
        let copies = setup.host.state_dir().join("buckets").join(&digest[..16]);
        let _all = lock_directory(&copies.join(id))?;
        let mut number = 0;
        loop {
            let folder = copies.join(format!("{id}.{number}"));
            match claim(&folder) {
                Ok(lock) => {
                    let (own, id, progress) = (root.within(id)?, id.to_owned(), Mutex::default());
                    return Ok((Self { root, own, id, folder: folder.clone(), progress }, folder, lock));
                }
                Err(TryLockError::WouldBlock) => number += 1,
                Err(TryLockError::Error(error)) => return Err(error),
            }
        }
    }

    /// Fills the copy for the first time.
    pub(super) fn download(&self, journal: &mut Journal) -> io::Result<()> {
        let (name, mut progress) = (self.own.get(vec![NAME.into()]), lock(&self.progress));
        // A process that died may have left its own.
        [JOURNAL, NAME].iter().for_each(|file| drop(fs::remove_file(self.folder.join(file))));
        self.fetch(&mut progress, journal)?;
        progress.has_news = false;
        name.wait()?.iter().flatten().try_for_each(|name| write_private(&self.folder.join(NAME), name))
    }

    /// Brings the copy up to date, and says whether it has changed. Fails if a turn is running elsewhere.
    pub(super) fn catch_up(&self, journal: &mut Journal) -> io::Result<bool> {
        let mut progress = lock(&self.progress);
        self.fetch(&mut progress, journal)?;
        if progress.is_in_turn && self.shows_life(progress.segments)? {
            return Err(io::Error::other(Error::conflict("another process is in the middle of a turn")));
        }
        Ok(std::mem::take(&mut progress.has_news))
    }

    /// Stores the lines that the copy has gained, if `appended` says that it has.
    pub(super) fn push(&self, appended: io::Result<()>) -> io::Result<()> {
        let mut progress = lock(&self.progress);
        if let Some(failure) = &progress.failure {
            return Err(io::Error::other(failure.clone()));
        }
        appended.and_then(|()| self.upload(&mut progress)).inspect_err(|error| {
            (progress.failure, progress.beating) = (Some(Error::new(error).hinted_by(error)), None);
        })
    }

    /// Deletes every object of the session.
    pub(super) fn delete(&self) -> io::Result<()> {
        let objects = self.own.find("", "").wait()?;
        self.own.remove(objects.into_iter().map(|object| object.key).collect()).wait()?;
        self.root.remove(vec![card_key(&self.id)]).wait()
    }

    pub(super) fn remove_copy(&self) {
        // Another process may be about to claim it.
        if let Ok(_all) = lock_directory(&self.folder) {
            drop(fs::remove_dir_all(&self.folder));
        }
    }

    fn upload(&self, progress: &mut Progress) -> io::Result<()> {
        let (mut copy, mut lines) = (File::open(self.folder.join(JOURNAL))?, Vec::new());
        copy.seek(SeekFrom::Start(progress.bytes))?;
        copy.read_to_end(&mut lines)?;
        let turn = journal::leaves_turn_open(&lines);
        let prompt = (turn.is_some() || progress.segments == 0)
            .then(|| first_prompt(&self.folder).unwrap_or_default());
        let carded = prompt.as_ref().map(|prompt| self.root.put(&card_key(&self.id), card(prompt)));
        let is_stored = self.own.put_new(&segment_key(progress.segments), lines.clone()).wait();
        if let Some(Err(error)) = carded.map(|carded| carded.wait()) {
            tracing::warn!(%error, "cannot write the session's card");
        }
        if !is_stored? {
            return Err(io::Error::other(Error::conflict("another process has added to it")));
        }
        progress.add(&lines);
        if let Some(is_open) = turn {
            progress.beating = prompt.filter(|_| is_open).map(|prompt| self.beat(prompt));
        }
        Ok(())
    }

    fn beat(&self, prompt: String) -> oneshot::Sender<()> {
        let ((beating, mut ended), root, key) = (oneshot::channel(), self.root.clone(), card_key(&self.id));
        drop(self.root.begin(Box::pin(async move {
            while tokio::time::timeout(BEAT, &mut ended).await.is_err() {
                // One that hangs must not hold up the next.
                drop(tokio::time::timeout(BEAT, root.write(&key, card(&prompt))).await);
            }
            Ok(())
        })));
        beating
    }

    /// Whether the card or the journal changes while we watch.
    fn shows_life(&self, segments: u64) -> io::Result<bool> {
        let look = || {
            self.root.get(vec![card_key(&self.id), format!("{}/{}", self.id, segment_key(segments))]).wait()
        };
        let (mut before, began) = (look()?, Instant::now());
        // A segment that is there already is news too.
        before[1] = None;
        while began.elapsed() < PATIENCE {
            std::thread::sleep(POLL);
            if look()? != before {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Makes the copy equal to the bucket's journal.
    fn fetch(&self, progress: &mut Progress, journal: &mut Journal) -> io::Result<()> {
        // The last segment that we know is read again, to be sure that it is still the same session.
        let first = progress.segments.saturating_sub(1);
        let after = first.checked_sub(1).map(segment_key).unwrap_or_default();
        let keys: Vec<_> =
            (first..).map(segment_key).take(self.own.find(SEGMENTS, &after).wait()?.len()).collect();
        let mut segments = self.own.get(keys.clone()).wait()?.into_iter().zip(keys);
        let path = self.folder.join(JOURNAL);
        if progress.segments > 0
            && segments
                .next()
                .and_then(|(lines, _)| lines)
                .is_none_or(|lines| crc32fast::hash(&lines) != progress.last)
        {
            *progress = Progress { has_news: true, ..Progress::default() };
            *journal = Journal::new(path.clone());
            drop(fs::remove_file(&path));
            return self.fetch(progress, journal);
        }
        if segments.len() == 0 && progress.failure.is_none() {
            return Ok(());
        }

        self.fetch_staged()?;
        (*journal, progress.has_news) = (Journal::new(path.clone()), true);
        // Until the copy is whole, nothing may be added to it.
        progress.failure = Some(Error::new("the session was not read to its end"));
        let mut copy = journal::open(&path, OpenOptions::new().append(true).create(true))?;
        copy.set_len(progress.bytes)?;
        for (lines, key) in segments {
            let lines = lines.filter(|lines| lines.ends_with(b"\n")).ok_or_else(|| {
                let error = Error::new(format!("its `{key}` is missing or damaged"));
                io::Error::new(ErrorKind::InvalidData, error.hint("restore it, or choose another session"))
            })?;
            copy.write_all(&lines)?;
            progress.add(&lines);
        }
        progress.failure = None;
        Ok(())
    }

    /// A step is stored before the record that names it, and never changes.
    fn fetch_staged(&self) -> io::Result<()> {
        let steps = self.own.find(&format!("{STAGED}/"), "").wait()?.into_iter().map(|step| step.key);
        let keys: Vec<_> = steps.filter(|key| !self.folder.join(key).exists()).collect();
        let mut found = self.own.get(keys.clone()).wait()?.into_iter().zip(keys);
        found.try_for_each(|(step, key)| {
            step.iter().try_for_each(|step| write_private(&self.folder.join(&key), step))
        })
    }
}

impl Progress {
    fn add(&mut self, lines: &[u8]) {
        (self.segments, self.bytes) = (self.segments + 1, self.bytes + lines.len() as u64);
        self.last = crc32fast::hash(lines);
        self.is_in_turn = journal::leaves_turn_open(lines).unwrap_or(self.is_in_turn);
    }
}

/// Which sessions to list.
#[derive(PartialEq)]
pub(super) enum Wanted {
    All,
    /// Those written last, as far as the server's coarse times tell.
    Latest,
}

/// The sessions under `root`, in no order.
pub(super) fn list(root: &Bucket, wanted: Wanted, workspace: &Path) -> io::Result<Vec<CatalogEntry>> {
    let mut cards = root.find(CARDS, "").wait()?;
    let latest = cards.iter().map(|card| &card.last_modified).max().cloned().unwrap_or_default();
    cards.retain(|card| wanted == Wanted::All || card.last_modified == latest);
    let ids = cards.iter().filter_map(|card| card.key.strip_prefix(CARDS));
    let ids: Vec<_> = ids.filter(|id| super::is_id(id)).collect();
    let found =
        root.get(ids.iter().flat_map(|id| [card_key(id), format!("{id}/{NAME}")]).collect()).wait()?;
    let entry = |(id, found): (&str, &[Option<Vec<u8>>])| {
        let Card { at, prompt, .. } = serde_json::from_slice(found[0].as_ref()?).ok()?;
        Some(CatalogEntry {
            id: id.to_owned(),
            name: found[1].as_deref().and_then(parse_name),
            prompt,
            modified: SystemTime::try_from(at.parse::<jiff::Timestamp>().ok()?).ok()?,
            workspace: workspace.to_owned(),
            directory: root.url().to_owned(),
        })
    };
    Ok(ids.into_iter().zip(found.chunks(2)).filter_map(entry).collect())
}

pub(super) fn exists(root: &Bucket, id: &str) -> io::Result<bool> {
    Ok(root.get(vec![format!("{id}/{}", segment_key(0))]).wait()?.iter().all(Option::is_some))
}

fn segment_key(number: u64) -> String {
    format!("{SEGMENTS}{number:010}.jsonl")
}

fn card_key(id: &str) -> String {
    format!("{CARDS}{id}")
}

fn card(prompt: &str) -> Vec<u8> {
    json!(Card { version: VERSION, at: jiff::Timestamp::now().to_string(), prompt: prompt.to_owned() })
        .to_string()
        .into()
}
