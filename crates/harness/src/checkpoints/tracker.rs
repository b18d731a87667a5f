//! The open checkpoint of a session, which its agents and background tasks share.

use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use serde_json::json;
use strands_core::text::error_chain;
use strands_core::{BoxError, lock};
use strands_storage::checkpoint::{Activity, CheckpointId, LeftOut, Turn};
use tokio::task::spawn_blocking;

use super::{NOTE_PREFIX, Note, describe, some_of};
use crate::Setup;
use crate::link::Link;
use crate::session::Session;

/// How long a snapshot may take before the user is told what the wait is for.
const SLOW: Duration = Duration::from_secs(2);

pub(crate) struct Tracker {
    session: Arc<Session>,
    link: Arc<Link>,
    /// Locked while a snapshot is taken, which holds back every call that may write.
    state: tokio::sync::Mutex<State>,
    work: Arc<Mutex<Work>>,
}

#[derive(Default)]
struct State {
    turn: Option<Turn>,
    /// Whether the snapshot failed, so that it is not tried before every call of the turn.
    failed: bool,
    /// What the user has been told is left out.
    left_out: Vec<LeftOut>,
}

/// What has run since the open checkpoint began.
#[derive(Default)]
struct Work {
    activity: Activity,
    running: usize,
    idle_since: Option<SystemTime>,
}

/// While one of these lives, changes to the workspace are taken to be the agent's.
pub(super) struct Busy(Arc<Mutex<Work>>);

impl Tracker {
    pub(crate) fn new(session: Arc<Session>, link: Arc<Link>) -> Arc<Self> {
        Arc::new(Self { session, link, state: Default::default(), work: Arc::default() })
    }

    /// Makes sure of a checkpoint before a call that writes `file`, or else may write anything. If there can
    /// be none, the user is warned and the work goes on.
    pub(super) async fn before_write(&self, setup: &Setup, file: Option<PathBuf>) -> Busy {
        if let Some(outside) = file.as_ref().filter(|file| !file.starts_with(&setup.host.workspace)) {
            self.note_outside(outside.display().to_string());
            return self.busy();
        }
        let mut state = self.state.lock().await;
        if state.turn.is_none() && !state.failed {
            let begun = self.begin(setup).await;
            if let Some(turn) = begun.as_ref().ok().filter(|turn| turn.left_out() != state.left_out) {
                state.left_out = turn.left_out().to_vec();
                let paths: Vec<_> = state.left_out.iter().map(describe).collect();
                if !paths.is_empty() {
                    self.link.notice(format!("a rewind will not restore {}", some_of(&paths)));
                }
            }
            self.open(&mut state, begun);
            let mut work = lock(&self.work);
            // Calls that are still running go on writing what they were.
            let only = if work.running > 0 { work.activity.only.take() } else { Some(Vec::new()) };
            (work.activity, work.idle_since) = (Activity { only, idle: Vec::new() }, None);
        }
        let busy = self.busy();
        match (&mut lock(&self.work).activity.only, file) {
            (Some(written), Some(file)) if !setup.config.hooks.follows_writes() => written.push(file),
            (only, _) => *only = None,
        }
        busy
    }

    /// Makes a change between turns that a rewind of the last one takes back.
    pub(crate) async fn within_checkpoint<T>(&self, setup: &Setup, change: impl Future<Output = T>) -> T {
        let busy = self.before_write(setup, None).await;
        let outcome = change.await;
        drop(busy);
        self.settle().await;
        outcome
    }

    /// Lets a rewind say that it has not restored `place`.
    pub(super) fn note_outside(&self, place: String) {
        self.note(&Note::Outside(place));
    }

    pub(super) fn busy(&self) -> Busy {
        let mut work = lock(&self.work);
        work.end_idle(SystemTime::now());
        work.running += 1;
        Busy(self.work.clone())
    }

    /// Closes the open checkpoint. If calls still run, another begins where it ends, and belongs to the turn
    /// that started last.
    pub(crate) async fn settle(&self) {
        self.close(&mut *self.state.lock().await, true).await;
    }

    /// Makes a change that is the user's, and that the next checkpoint starts from.
    pub(super) async fn between_checkpoints<T>(&self, change: impl Future<Output = T>) -> T {
        let mut state = self.state.lock().await;
        self.close(&mut state, false).await;
        change.await
    }

    async fn close(&self, state: &mut State, may_split: bool) {
        state.failed = false;
        let Some(turn) = state.turn.take() else { return };
        let (activity, running) = {
            let mut work = lock(&self.work);
            // Nothing of ours runs while the last snapshot is taken either.
            work.end_idle(SystemTime::now() + Duration::from_secs(3600));
            let next = Activity { only: work.activity.only.clone(), idle: Vec::new() };
            (std::mem::replace(&mut work.activity, next), work.running > 0)
        };
        if running && may_split {
            self.open(state, blocking(move || turn.split(&activity)).await);
        } else if let Err(error) = blocking(move || turn.finish(&activity)).await {
            self.link.warn(format!("cannot finish the turn's checkpoint: {}", error_chain(&*error)));
        }
    }

    /// The checkpoint that background tasks are still writing to.
    pub(crate) async fn open_id(&self) -> Option<CheckpointId> {
        self.state.lock().await.turn.as_ref().map(Turn::id)
    }

    async fn begin(&self, setup: &Setup) -> Result<Turn, BoxError> {
        let store = super::store(setup)?;
        let mut begun = pin!(blocking(move || store.begin()));
        if let Ok(turn) = tokio::time::timeout(SLOW, &mut begun).await {
            return turn;
        }
        self.link.notice("saving a checkpoint of the workspace; later ones save only what has changed");
        begun.await
    }

    fn open(&self, state: &mut State, turn: Result<Turn, BoxError>) {
        self.note(&turn.as_ref().map_or(Note::Unsaved, |turn| Note::Saved(turn.id())));
        if let Err(error) = &turn {
            self.link.warn(format!("this turn's changes cannot be rewound: {}", error_chain(&**error)));
        }
        (state.failed, state.turn) = (turn.is_err(), turn.ok());
    }

    fn note(&self, note: &Note) {
        // A turn can have several notes, and one key holds only one.
        let key = format!("{NOTE_PREFIX}{:08x}", fastrand::u32(..));
        if let Err(error) = self.session.note(&key, json!(note)) {
            self.link
                .warn(format!("this turn's changes cannot be rewound: cannot save the session: {error}"));
        }
    }
}

impl Work {
    fn end_idle(&mut self, end: SystemTime) {
        self.activity.idle.extend(self.idle_since.take().map(|start| start..end));
    }
}

impl Drop for Busy {
    fn drop(&mut self) {
        let mut work = lock(&self.0);
        work.running -= 1;
        if work.running == 0 {
            work.idle_since = Some(SystemTime::now());
        }
    }
}

async fn blocking<T: Send + 'static, E: Into<BoxError> + Send + 'static>(
    work: impl FnOnce() -> Result<T, E> + Send + 'static,
) -> Result<T, BoxError> {
    spawn_blocking(work).await?.map_err(Into::into)
}
