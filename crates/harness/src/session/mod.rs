//! Saved sessions: one folder each, holding a journal, a lock and the stash of offloaded content.
//!
//! The same can be kept in a bucket. Every method that reads or writes then waits for it.

mod catalog;
mod history;
mod journal;
mod remote;
mod shown;
mod upstream;

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

pub(crate) use catalog::remember;
pub use catalog::{CatalogEntry, catalog, name_in, name_of};
pub use history::{History, Point, Rewind, Turn};
use journal::{Journal, Record};
use remote::{Remote, Wanted};
use serde_json::Value;
pub(crate) use shown::Shown;
use strands_core::text::clip;
use strands_core::{AgentError, Change, Message, Recorder, Spend, StopReason, Storage, async_trait, lock};
use strands_storage::{LocalFileStorage, create_private_dir, write_private};
use tokio::task::spawn_blocking;

use crate::bucket::{Bucket, bucket_url};
use crate::context::Stash;
use crate::secrets::Secrets;
use crate::{Error, Result, Setup};

const JOURNAL: &str = "journal.jsonl";
const LOCK: &str = "lock";
const IGNORE: &str = ".gitignore";
const NAME: &str = "cli-session.json";
const SHOWN: &str = "shown.jsonl";
pub(crate) const STAGED: &str = "staged";
const STASH: &str = "stash";
const MAX_ID_LEN: usize = 200;
/// How much of its prompt a turn's record keeps.
pub const PROMPT_PREVIEW_CHARS: usize = 200;

/// An open session. No other process can open one in a directory until this is dropped. One in a bucket can be
/// open in many, which take turns.
pub struct Session {
    id: String,
    folder: PathBuf,
    journal: Arc<Writer>,
    claim: File,
}

/// The way of a record into the journal, which a thread can hold without keeping the session open.
struct Writer {
    file: Mutex<Journal>,
    remote: Option<Remote>,
    shown: Arc<Shown>,
    secrets: Arc<Secrets>,
}

/// A session that can be resumed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SavedSession {
    /// The id to resume it by, which is also its folder's name.
    pub id: String,
    /// When it was last saved.
    pub modified: SystemTime,
}

impl Session {
    /// Opens the session that `setup` names, the latest one, or a new one. `None` if sessions are off.
    ///
    /// A session that Strands saved is copied into a journal, and its own files are left as they are.
    pub fn open(setup: &Setup, secrets: Arc<Secrets>) -> Result<Option<Arc<Self>>> {
        let Some(root) = setup.session_dir() else {
            return match setup.options.continue_latest {
                true => {
                    Err(Error::new("there is nothing to continue: sessions are off").hint("add --session on"))
                }
                false => Ok(None),
            };
        };
        let bucket = Bucket::at(setup, &root)?;
        let id = match (setup.profile.session.0.as_ref().and_then(|session| session.id.as_deref()), &bucket) {
            _ if setup.options.continue_latest => latest(&root, bucket.as_ref())?,
            (Some(id), _) => normalize_id(id)?,
            // Long enough to be new without asking.
            (None, Some(_)) => format!("{:016x}", fastrand::u64(..)),
            (None, None) => new_id(&root),
        };
        let (remote, folder, claim) = match bucket {
            Some(bucket) => {
                let (remote, folder, claim) = Remote::claim(bucket, &id, setup).map_err(|error| {
                    Error::file("keep a copy of the session under", &setup.host.state_dir(), error)
                        .hint("set HOME to a writable place")
                })?;
                (Some(remote), folder, claim)
            }
            None => (None, root.join(&id), claim_in_directory(&root, &id)?),
        };
        let (file, shown) = (
            Mutex::new(Journal::new(folder.join(JOURNAL))),
            Shown::new(folder.join(SHOWN), setup, secrets.clone()),
        );
        let session = Self { id, folder, journal: Arc::new(Writer { file, remote, shown, secrets }), claim };
        match &session.journal.remote {
            Some(remote) => remote
                .download(&mut lock(&session.journal.file))
                .map_err(|error| remote.own.error("open the session", error))?,
            None => session.import(&root)?,
        }
        Ok(Some(Arc::new(session)))
    }

    /// The same, without holding up other tasks while a bucket answers.
    pub(crate) async fn open_in_task(setup: &Setup, secrets: Arc<Secrets>) -> Result<Option<Arc<Self>>> {
        if setup.session_dir().as_deref().and_then(bucket_url).is_none() {
            return Self::open(setup, secrets);
        }
        let setup = setup.clone();
        spawn_blocking(move || Self::open(&setup, secrets)).await.map_err(Error::new)?
    }

    /// Opens the saved session that `setup` names, or else the latest one. `None` if sessions are off.
    pub(crate) fn open_saved(setup: &Setup) -> Result<Option<Arc<Self>>> {
        let Some(config) = &setup.profile.session.0 else { return Ok(None) };
        let mut setup = setup.clone();
        setup.options.continue_latest |= config.id.is_none();
        match Self::open(&setup, Arc::new(Secrets::new(&setup)))? {
            Some(session) if !session.is_saved() => {
                let message = format!("there is no saved session `{}` here", session.id());
                Err(Error::new(message).hint("`strands sessions` lists them"))
            }
            // What is done to it next must not cut off a turn that runs elsewhere.
            Some(session) => session.journal.catch_up().map(|_| Some(session)),
            None => Ok(None),
        }
    }

    /// The sessions in the directory `root`, ours and Strands', newest first.
    pub fn list(root: &Path) -> Vec<SavedSession> {
        let folders =
            [root.to_owned(), root.join("session")].into_iter().flat_map(fs::read_dir).flatten().flatten();
        let mut ids: Vec<_> = folders.filter_map(|folder| folder.file_name().into_string().ok()).collect();
        ids.sort_unstable();
        ids.dedup();
        let saved = |id: String| Some(SavedSession { modified: saved_at(root, &id)?, id });
        let mut sessions: Vec<_> = ids.into_iter().filter_map(saved).collect();
        sessions.sort_by_key(|session| std::cmp::Reverse(session.modified));
        sessions
    }

    /// Whether a session with exactly this id is saved in the directory `root`.
    pub fn exists(root: &Path, id: &str) -> bool {
        is_id(id) && saved_at(root, id).is_some()
    }

    /// The same, wherever `setup` keeps sessions.
    pub fn exists_for(setup: &Setup, id: &str) -> Result<bool> {
        let Some(root) = setup.session_dir().filter(|_| is_id(id)) else { return Ok(false) };
        match Bucket::at(setup, &root)? {
            Some(bucket) => remote::exists(&bucket, id).map_err(|error| bucket.error("read", error)),
            None => Ok(Self::exists(&root, id)),
        }
    }

    /// The objects of the session `id`, if `setup` keeps sessions in a bucket. It makes no request.
    pub fn objects_for(setup: &Setup, id: &str) -> Result<Option<Arc<dyn Storage>>> {
        let Some(root) = setup.session_dir() else { return Ok(None) };
        Ok(Bucket::at(setup, &root.join(id))?.map(|bucket| Arc::new(bucket) as _))
    }

    /// The id, which is also the folder's name.
    pub fn id(&self) -> &str {
        &self.id
    }

    pub(crate) fn folder(&self) -> &Path {
        &self.folder
    }

    /// Where a session in a directory keeps offloaded content. One in a bucket keeps it there, under `<id>/stash`.
    pub fn stash(&self) -> LocalFileStorage {
        LocalFileStorage::new(self.folder.join(STASH))
    }

    pub(crate) fn open_stash(&self) -> Result<Stash> {
        Ok(match self.bucket() {
            Some(bucket) => Stash::new(bucket.within(STASH).map_err(Error::new)?),
            None => Stash::new(self.stash()),
        })
    }

    /// The session's folder, in which a team keeps its runs.
    pub(crate) fn files(&self) -> Arc<dyn Storage> {
        match self.bucket() {
            Some(bucket) => Arc::new(bucket.clone()),
            None => Arc::new(LocalFileStorage::new(&self.folder)),
        }
    }

    /// Writes a file of the session's folder, whole and durably.
    pub(crate) fn keep(&self, name: &str, content: &[u8]) -> io::Result<()> {
        self.bucket().iter().try_for_each(|bucket| bucket.put(name, content.to_vec()).wait())?;
        write_private(&self.folder.join(name), content)
    }

    pub(crate) fn shown(&self) -> Arc<Shown> {
        self.journal.shown.clone()
    }

    /// Reads the journal. Changes to the conversation that it returns are recorded here.
    ///
    /// What a process that died had shown and not recorded joins the journal first.
    pub fn load(self: &Arc<Self>) -> Result<History> {
        let mut contents = self.read()?;
        for change in self.journal.shown.leftover(&contents.records) {
            self.append(&Record::Change(&change)).map_err(AgentError::Record)?;
            contents.records.push(Some(Record::Change(change)));
        }
        self.journal.shown.settle_leftover();
        let mut history = History::replay(contents);
        history.conversation.record_to(self.clone());
        Ok(history)
    }

    pub(crate) fn transcript(&self) -> Result<Vec<Arc<Message>>> {
        self.read().map(history::transcript)
    }

    fn read(&self) -> Result<journal::Contents> {
        lock(&self.journal.file).read().map_err(|error| {
            Error::file("read", &self.folder.join(JOURNAL), error).hint("choose another --session-id")
        })
    }

    /// Takes in what other processes have added in the bucket. If there is any, it gives `true`, and the session
    /// must be loaded again before anything is recorded.
    pub(crate) async fn catch_up(&self) -> Result<bool> {
        if self.bucket().is_none() {
            return Ok(false);
        }
        let journal = self.journal.clone();
        spawn_blocking(move || journal.catch_up()).await.map_err(Error::new)?
    }

    /// Marks the start of a turn, which is where a rewind can return to.
    pub fn begin_turn(&self, prompt: &str) -> io::Result<()> {
        // Masked first, since a secret that is cut in two is no longer recognised.
        let prompt = clip(&self.journal.secrets.mask(prompt), PROMPT_PREVIEW_CHARS).into_owned();
        self.append(&Record::TurnStarted { at: format!("{:.3}", jiff::Timestamp::now()), prompt })
    }

    /// Attaches a value to the current turn. It comes back in [`Turn::notes`].
    pub fn note(&self, key: &str, value: Value) -> io::Result<()> {
        self.append(&Record::Note { key: key.to_owned(), value })
    }

    /// Marks the end of a turn and syncs the journal. `stop_reason` is `None` if the turn failed.
    pub fn end_turn(&self, stop_reason: Option<StopReason>, spend: Spend) -> io::Result<()> {
        self.append(&Record::TurnEnded { stop_reason, spend })?;
        self.sync()
    }

    /// Counts what was consumed outside any turn.
    pub fn record_spend(&self, spend: Spend) -> io::Result<()> {
        self.append(&Record::Spent(spend))
    }

    /// Whether anything has been recorded, in this run or an earlier one.
    pub fn is_saved(&self) -> bool {
        self.folder.join(JOURNAL).exists()
    }

    /// Makes the session go on from `point`. `note` comes back in [`History::rewind`].
    pub fn rewind(&self, point: Point, note: Value) -> io::Result<()> {
        self.append(&Record::Rewind { to: point.0, note })?;
        self.sync()
    }

    fn append(&self, record: &Record<&Change>) -> io::Result<()> {
        self.journal.append(record)
    }

    fn bucket(&self) -> Option<&Bucket> {
        self.journal.remote.as_ref().map(|remote| &remote.own)
    }

    fn sync(&self) -> io::Result<()> {
        if self.bucket().is_some() {
            return Ok(());
        }
        let Some(file) = lock(&self.journal.file).handle() else { return Ok(()) };
        file?.sync_data()?;
        File::open(&self.folder)?.sync_all()
    }

    fn import(&self, root: &Path) -> Result<()> {
        let path = self.folder.join(JOURNAL);
        let Some(source) = upstream::find(root, &self.id).filter(|_| !path.exists()) else { return Ok(()) };
        let copy = || {
            let saved = source.read()?;
            for (reference, content) in saved.stash {
                write_private(&self.folder.join(STASH).join(reference), &content)?;
            }
            let records: Vec<_> = saved.changes.into_iter().map(Record::Change).collect();
            // Last and atomic, so that an import that was interrupted starts again.
            write_private(&path, journal::encode(&records, true, &self.journal.secrets)?.as_bytes())
        };
        copy().map_err(|error| {
            Error::file("import", &source.snapshot, error).hint("choose another --session-id")
        })
    }
}

impl Writer {
    fn catch_up(&self) -> Result<bool> {
        let Some(remote) = &self.remote else { return Ok(false) };
        let fetched = remote.catch_up(&mut lock(&self.file));
        fetched.map_err(|error| remote.own.error("go on with the session", error))
    }

    fn append(&self, record: &Record<&Change>) -> io::Result<()> {
        let mut file = lock(&self.file);
        match (file.append(record, &self.secrets), &self.remote, record) {
            // It goes to the bucket with the prompt, which follows at once.
            (Ok(()), _, Record::TurnStarted { .. }) => {}
            (appended, Some(remote), _) => remote.push(appended)?,
            (appended, None, _) => appended?,
        }
        self.shown.follow(record, file.records);
        Ok(())
    }
}

#[async_trait]
impl Recorder for Session {
    async fn record(&self, change: &Change) -> io::Result<()> {
        if self.bucket().is_none() {
            return self.append(&Record::Change(change));
        }
        let (journal, change) = (self.journal.clone(), change.clone());
        spawn_blocking(move || journal.append(&Record::Change(&change))).await?
    }
}

impl Drop for Session {
    /// A session in which nothing happened leaves nothing behind, and nor does the copy of one in a bucket.
    fn drop(&mut self) {
        if let Some(remote) = &self.journal.remote {
            if !self.journal.shown.is_on_disk() {
                remote.remove_copy();
            }
        } else if !self.folder.join(JOURNAL).exists()
            && fs::read_dir(&self.folder)
                .is_ok_and(|files| files.flatten().filter(|file| file.file_name() != NAME).count() == 2)
        {
            [IGNORE, LOCK, NAME].iter().for_each(|name| drop(fs::remove_file(self.folder.join(name))));
            drop(fs::remove_dir(&self.folder));
        }
        // Closing is not enough while a child that is being started holds a copy of the descriptor.
        drop(self.claim.unlock());
    }
}

fn claim_in_directory(root: &Path, id: &str) -> Result<File> {
    let folder = root.join(id);
    claim(&folder).map_err(|error| match error {
        TryLockError::WouldBlock => Error::held(id),
        TryLockError::Error(error) => Error::file("create the session folder", &folder, error)
            .hint("choose another place with --set session.dir=DIR, or save nothing with --session off"),
    })
}

/// Makes the folder, hides it from git, and takes its lock.
fn claim(folder: &Path) -> Result<File, TryLockError> {
    let prepare = || {
        create_private_dir(folder)?;
        // A crash or a full disk can leave it empty, and it would then hide nothing.
        let ignore = folder.join(IGNORE);
        if !ignore.symlink_metadata().is_ok_and(|found| found.len() > 0) {
            journal::open(&ignore, OpenOptions::new().write(true).create(true))?.write_all(b"*\n")?;
        }
        journal::open(&folder.join(LOCK), OpenOptions::new().append(true).create(true))
    };
    let lock = prepare().map_err(TryLockError::Error)?;
    lock.try_lock()?;
    Ok(lock)
}

fn latest(root: &Path, bucket: Option<&Bucket>) -> Result<String> {
    let id = match bucket {
        Some(bucket) => {
            let found = remote::list(bucket, Wanted::Latest, Path::new(""));
            let found = found.map_err(|error| bucket.error("list the sessions in", error))?;
            found.into_iter().max_by_key(|session| session.modified).map(|session| session.id)
        }
        None => Session::list(root).into_iter().next().map(|session| session.id),
    };
    id.ok_or_else(|| {
        Error::new(format!("there is no saved session in `{}`", root.display()))
            .hint("run a prompt here first")
    })
}

fn is_id(id: &str) -> bool {
    normalize_id(id).is_ok_and(|normal| normal == id)
}

fn normalize_id(id: &str) -> Result<String> {
    let legal = |c: char| if c.is_ascii_alphanumeric() || c == '_' { c } else { '-' };
    let normal: String = id.trim().to_lowercase().chars().map(legal).collect();
    // Ids written wholly in another script would otherwise share one session.
    if normal.len() > MAX_ID_LEN || normal.bytes().all(|byte| byte == b'-') {
        let hint = format!("use up to {MAX_ID_LEN} of the characters a-z, 0-9, `_` and `-`");
        return Err(Error::new(format!("`{}` cannot be a session id", clip(id, 40))).hint(hint));
    }
    Ok(normal)
}

fn new_id(root: &Path) -> String {
    loop {
        let id = format!("{:08x}", fastrand::u32(..));
        if !root.join(&id).exists() {
            return id;
        }
    }
}

fn saved_at(root: &Path, id: &str) -> Option<SystemTime> {
    modified(&root.join(id).join(JOURNAL)).or_else(|| modified(&upstream::find(root, id)?.snapshot))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().and_then(|metadata| metadata.modified()).ok()
}
