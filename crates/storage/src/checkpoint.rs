//! Checkpoints: what each turn changed in a workspace, kept outside it so that the turn can be taken back.
//!
//! A turn starts and ends with a snapshot, and its checkpoint is the difference. A rewind reverses those
//! differences and touches nothing else. It leaves a checkpoint of its own, so undoing it is another rewind.
//!
//! Every call blocks, and calls on one workspace take turns, across processes too.
//!
//! ```
//! # use std::fs;
//! # use strands_storage::checkpoint::{Checkpoints, Options, Overwrite};
//! # let (store, workspace) = (tempfile::tempdir()?, tempfile::tempdir()?);
//! let checkpoints = Checkpoints::new(store.path(), workspace.path(), Options::default())?;
//! let turn = checkpoints.begin()?;
//! let id = turn.id();
//! fs::write(workspace.path().join("draft"), "text")?;
//! turn.finish(&Default::default())?;
//!
//! checkpoints.plan(&[id], Overwrite::Refuse)?.apply()?;
//! assert!(!workspace.path().join("draft").exists());
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod compare;
mod diff;
mod pack;
mod prune;
mod rewind;
mod rules;
mod scan;
mod store;
mod tree;
mod workspace;

use std::fs::File;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, mpsc};
use std::thread::{self, JoinHandle};
use std::time::{Duration, SystemTime};
use std::{fmt, io};

pub use compare::{Comparison, Version};
pub use rewind::{Overwrite, Rewind};
use serde::{Deserialize, Serialize};

use self::diff::Change;
use self::pack::Digest;
use self::scan::Base;
use self::store::Store;
use self::tree::Node;

/// How often a running turn shows that it is alive, which dates its end if it is killed.
const HEARTBEAT: Duration = Duration::from_millis(100);
/// Changes up to this long after a killed turn's last heartbeat count as its own.
const LAST_BREATH: Duration = Duration::from_millis(400);

/// The checkpoints of one workspace. Clones are cheap.
#[derive(Clone)]
pub struct Checkpoints(Arc<Shared>);

struct Shared {
    directory: PathBuf,
    workspace: PathBuf,
    /// With `skip` relative to the workspace.
    options: Options,
    rules: rules::Cache,
}

/// What snapshots leave out and how long checkpoints are kept.
#[derive(Debug, Clone)]
pub struct Options {
    /// Absolute paths that are never saved, besides `.git` and the store itself.
    pub skip: Vec<PathBuf>,
    /// A larger file is left out, as [`Reason::TooLarge`].
    pub max_file_bytes: u64,
    /// For one snapshot. Files nearer the top of the workspace go first.
    pub max_total_bytes: u64,
    /// Files and directories in one snapshot. A single directory may hold half as many.
    pub max_entries: u64,
    /// Older checkpoints are dropped, and so are the stores of workspaces unused for this long.
    pub max_age: Duration,
    /// The oldest checkpoints are dropped once their file versions take more than this.
    pub max_history_bytes: u64,
}

/// Names the checkpoint of one turn or rewind.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct CheckpointId(u64);

/// A turn that may be changing files. Dropping it unfinished is the same as being killed.
pub struct Turn {
    checkpoints: Checkpoints,
    id: CheckpointId,
    before: Node,
    left_out: Vec<LeftOut>,
    _heartbeat: Heartbeat,
}

/// What is known of a turn's work, which tells its changes from those that others made meanwhile.
#[derive(Debug, Clone, Default)]
pub struct Activity {
    /// The resolved absolute paths that it wrote, if it can have written no others.
    pub only: Option<Vec<PathBuf>>,
    /// When it was running nothing. A file that was last changed then counts as a later edit.
    pub idle: Vec<Range<SystemTime>>,
}

/// A path, relative to the workspace, whose content no snapshot holds.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct LeftOut {
    /// Relative to the workspace.
    pub path: PathBuf,
    /// Why it was left out.
    pub reason: Reason,
}

/// Why something is not in a snapshot.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Reason {
    /// By `.gitignore`.
    Ignored,
    /// `.git`, one of [`Options::skip`], or something that is no file, such as a socket.
    Skipped,
    /// Over [`Options::max_file_bytes`].
    TooLarge,
    /// Past [`Options::max_total_bytes`] or [`Options::max_entries`].
    OverTotal,
    /// Reading it failed.
    Unreadable,
}

/// Why a checkpoint or a rewind failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The store could not be read or written.
    #[error("cannot use the checkpoint store `{}`", path.display())]
    Store {
        /// The store's directory for this workspace.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The workspace, or something in it, could not be read.
    #[error("cannot read `{}`", path.display())]
    Read {
        /// What could not be read.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// A rewind could not put a path back.
    #[error("cannot restore `{}`", path.display())]
    Restore {
        /// What could not be restored.
        path: PathBuf,
        /// The cause.
        source: io::Error,
    },
    /// The checkpoint is no longer kept.
    #[error("the checkpoint is no longer kept")]
    Expired,
    /// The checkpoint's turn has not finished.
    #[error("the turn is still running")]
    Running,
    /// These paths were changed by something other than the turns. Nothing was touched.
    #[error("the rewind would overwrite later edits")]
    Conflict(Vec<PathBuf>),
}

impl Checkpoints {
    /// The checkpoints of `workspace`, under a directory `store` that all workspaces may share. Nothing is
    /// written before the first turn.
    pub fn new(store: &Path, workspace: &Path, mut options: Options) -> Result<Self, Error> {
        let workspace =
            workspace.canonicalize().map_err(|source| Error::Read { path: workspace.into(), source })?;
        let skipped = options.skip.iter().map(PathBuf::as_path).chain([store]).map(resolve);
        options.skip = skipped.filter_map(|path| Some(path.strip_prefix(&workspace).ok()?.into())).collect();
        let name = Digest::of(workspace.as_os_str().as_bytes()).short_name();
        let directory = store.join(store::FORMAT).join(name);
        Ok(Self(Arc::new(Shared { directory, workspace, options, rules: rules::Cache::default() })))
    }

    /// Saves the workspace as it is before a turn changes it.
    pub fn begin(&self) -> Result<Turn, Error> {
        self.with_store(|store| {
            let (before, left_out) = scan::snapshot(&self.0, &store.pack, Base::Cache(store.latest()))?;
            store.commit(&before)?;
            prune::if_due(store, &self.0.options)?;
            self.open_turn(store, before, left_out)
        })
    }

    /// The files and links that each checkpoint changed, or `None` where it has expired or is running.
    pub fn changed(&self, ids: &[CheckpointId]) -> Result<Vec<Option<Vec<PathBuf>>>, Error> {
        self.with_store(|store| {
            let paths = |id| Ok(store.changes(id)?.map(|changes| diff::files(&changes)));
            ids.iter().copied().map(paths).collect()
        })
    }

    /// Each file that these checkpoints changed, given oldest first: as it was before them, and as it is now.
    /// Content longer than `max_bytes` is not read.
    pub fn compare(&self, ids: &[CheckpointId], max_bytes: u64) -> Result<Vec<Comparison>, Error> {
        compare::files(&self.0, &self.lock()?, ids, max_bytes)
    }

    /// Works out how to take back these checkpoints, given oldest first. The workspace is not yet touched.
    pub fn plan(&self, ids: &[CheckpointId], overwrite: Overwrite) -> Result<Rewind, Error> {
        Rewind::plan(&self.0, self.lock()?, ids, overwrite)
    }

    /// Locks the store and ends the turns that were killed, before anything else can be mistaken for them.
    fn lock(&self) -> Result<Store, Error> {
        let open = || {
            let mut store = Store::lock(&self.0.directory)?;
            for turn in store.open_turns()? {
                let Some(last_seen) = turn.died else { continue };
                match turn.before.ok_or_else(pack::damaged).and_then(|before| self.since(&mut store, &before))
                {
                    Ok((_, mut changes)) => {
                        changes.iter_mut().for_each(|change| change.doubt_after(last_seen + LAST_BREATH));
                        // A file that is new and was written since is most likely the user's. Leaving it is safe.
                        changes.retain(|change| !change.doubtful || change.before.is_some());
                        store.save_changes(turn.id, &changes)?;
                    }
                    // A turn whose snapshot is lost must not stand in the way of later ones.
                    Err(error) if error.kind() == io::ErrorKind::InvalidData => {}
                    Err(error) => return Err(error),
                }
                store.close_turn(turn.id)?;
            }
            Ok(store)
        };
        open().map_err(|source| self.0.store_error(source))
    }

    fn with_store<T>(&self, work: impl FnOnce(&mut Store) -> io::Result<T>) -> Result<T, Error> {
        work(&mut self.lock()?).map_err(|source| self.0.store_error(source))
    }

    fn since(&self, store: &mut Store, before: &Node) -> io::Result<(Node, Vec<Change>)> {
        let (after, _) = scan::snapshot(&self.0, &store.pack, Base::TurnStart(before))?;
        store.commit(&after)?;
        diff::between(&store.pack, before, &after).map(|changes| (after, changes))
    }

    fn open_turn(&self, store: &Store, before: Node, left_out: Vec<LeftOut>) -> io::Result<Turn> {
        let (id, marker) = store.open_turn(&before)?;
        Ok(Turn { checkpoints: self.clone(), id, before, left_out, _heartbeat: Heartbeat::start(marker)? })
    }
}

impl Shared {
    fn store_error(&self, source: io::Error) -> Error {
        Error::Store { path: self.directory.clone(), source }
    }
}

impl Turn {
    /// What to pass to [`Checkpoints::plan`]. It works even if the turn never finishes.
    pub fn id(&self) -> CheckpointId {
        self.id
    }

    /// What a limit or a failed read kept out of the snapshot, sorted.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// Records what changed.
    pub fn finish(self, activity: &Activity) -> Result<(), Error> {
        self.checkpoints.with_store(|store| self.record(store, activity).map(drop))
    }

    /// Records what changed so far, and goes on under a new id from the same snapshot, so that nothing
    /// falls between the two checkpoints.
    pub fn split(self, activity: &Activity) -> Result<Self, Error> {
        self.checkpoints.with_store(|store| {
            let now = self.record(store, activity)?;
            self.checkpoints.open_turn(store, now, Vec::new())
        })
    }

    fn record(&self, store: &mut Store, activity: &Activity) -> io::Result<Node> {
        let (after, mut changes) = self.checkpoints.since(store, &self.before)?;
        if let Some(written) = &activity.only {
            changes.retain(|change| {
                let path = self.checkpoints.0.workspace.join(&change.path);
                written.iter().any(|file| file.starts_with(&path))
            });
        }
        changes.iter_mut().for_each(|change| change.doubt_within(&activity.idle));
        store.save_changes(self.id, &changes)?;
        store.close_turn(self.id).map(|()| after)
    }
}

impl Default for Options {
    fn default() -> Self {
        Self {
            skip: Vec::new(),
            max_file_bytes: 32 << 20,
            max_total_bytes: 1 << 30,
            max_entries: 200_000,
            max_age: Duration::from_secs(30 * 24 * 60 * 60),
            max_history_bytes: 1 << 30,
        }
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Ignored => "ignored by .gitignore",
            Self::Skipped => "never saved",
            Self::TooLarge => "over the size limit for one file",
            Self::OverTotal => "past the limit for the whole workspace",
            Self::Unreadable => "unreadable",
        })
    }
}

/// Keeps a turn's marker locked and its modification time fresh.
struct Heartbeat(Option<(mpsc::Sender<()>, JoinHandle<()>)>);

impl Heartbeat {
    fn start(marker: File) -> io::Result<Self> {
        let (stop, stopped) = mpsc::channel();
        let thread = thread::Builder::new().name("checkpoint".into()).spawn(move || {
            // A missed beat only makes a rewind more careful.
            while stopped.recv_timeout(HEARTBEAT) == Err(mpsc::RecvTimeoutError::Timeout) {
                marker.set_modified(SystemTime::now()).ok();
            }
            marker.set_modified(SystemTime::now()).and_then(|()| marker.unlock()).ok();
        })?;
        Ok(Self(Some((stop, thread))))
    }
}

impl Drop for Heartbeat {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.0.take() {
            drop(stop);
            thread.join().ok();
        }
    }
}

/// Follows the links in as much of `path` as exists.
fn resolve(path: &Path) -> PathBuf {
    let resolved = |start: &Path| Some(start.canonicalize().ok()?.join(path.strip_prefix(start).ok()?));
    path.ancestors().find_map(resolved).unwrap_or_else(|| path.into())
}
