//! The open sessions. Each belongs to a task that opens it for the first turn and closes it when it is idle.
//!
//! Invariant: a session stays in the table until it has closed, so it is never open twice.

use std::collections::{BTreeMap, HashMap};
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use strands_core::{CancellationToken, StopReason, lock};
use tokio::sync::{Notify, mpsc, oneshot, watch};

use crate::{Ending, Fault, Options, Session, Turn};

/// How long a pause that only this process holds waits for its answer, at the least.
const PAUSE_TIMEOUT: Duration = Duration::from_secs(3600);
/// How long cancelled turns get to save their sessions.
const CANCEL_GRACE: Duration = Duration::from_secs(4);

/// Opens the session with this key, or one that nobody will come back to.
pub(crate) type Opener =
    Box<dyn Fn(Option<String>) -> BoxFuture<'static, Result<Box<dyn Session>, Fault>> + Send + Sync>;

pub(crate) struct Pool {
    open: Opener,
    max_turns: usize,
    max_idle: usize,
    idle_timeout: Duration,
    warn: fn(&str),
    table: Mutex<Table>,
    draining: CancellationToken,
    /// The parent of every turn's token.
    pub(crate) halt: CancellationToken,
    /// Whatever a drain must wait for holds a receiver.
    working: watch::Sender<()>,
}

struct Table {
    slots: HashMap<String, Slot>,
    /// The keys of idle sessions, oldest first.
    idle: BTreeMap<u64, String>,
    next_rank: u64,
    turns: usize,
    /// When `turns` last became or ceased to be zero.
    changed: SystemTime,
}

struct Slot {
    jobs: mpsc::UnboundedSender<Job>,
    evict: Arc<Notify>,
    is_busy: bool,
    /// Its key in [`Table::idle`].
    rank: Option<u64>,
}

pub(crate) enum Work {
    Turn(Turn),
    Dismiss,
}

struct Job {
    work: Work,
    reply: oneshot::Sender<Result<Ending, Fault>>,
}

impl Pool {
    pub(crate) fn new(open: Opener, options: &Options) -> Arc<Self> {
        let (slots, idle) = Default::default();
        Arc::new(Self {
            open,
            max_turns: options.max_concurrent,
            max_idle: options.max_idle_sessions,
            idle_timeout: options.idle_timeout,
            warn: options.warn,
            table: Mutex::new(Table { slots, idle, next_rank: 0, turns: 0, changed: SystemTime::now() }),
            draining: CancellationToken::new(),
            halt: CancellationToken::new(),
            working: watch::Sender::new(()),
        })
    }

    /// Starts the work or refuses it, at once. It goes on whether or not its end is awaited.
    pub(crate) fn submit(
        self: &Arc<Self>,
        key: Option<String>,
        work: Work,
    ) -> Result<impl Future<Output = Result<Ending, Fault>> + Send + use<>, Fault> {
        let (reply, ended) = oneshot::channel();
        let job = Job { work, reply };
        let hold = self.hold();
        let mut guard = lock(&self.table);
        let table = &mut *guard;
        if self.is_draining() {
            return Err(Fault::Draining);
        }
        if key.as_ref().and_then(|key| table.slots.get(key)).is_some_and(|slot| slot.is_busy) {
            return Err(Fault::Conflict("the session is in the middle of another turn".into()));
        }
        if table.turns >= self.max_turns {
            return Err(Fault::Full);
        }
        table.set_turns(table.turns + 1);
        match key {
            None => drop(tokio::spawn(self.clone().run_once(job, hold))),
            Some(key) => {
                let slot = table.slots.entry(key).or_insert_with_key(|key| {
                    let ((jobs, inbox), evict) = (mpsc::unbounded_channel(), Arc::new(Notify::new()));
                    tokio::spawn(self.clone().keep(key.clone(), inbox, evict.clone(), hold));
                    Slot { jobs, evict, is_busy: false, rank: None }
                });
                slot.is_busy = true;
                if let Some(rank) = slot.rank.take() {
                    table.idle.remove(&rank);
                }
                let _ = slot.jobs.send(job);
            }
        }
        Ok(async { ended.await.unwrap_or(Err(Fault::Draining)) })
    }

    /// Whether any turn runs, and since when that has been so.
    pub(crate) fn activity(&self) -> (bool, SystemTime) {
        let table = lock(&self.table);
        (table.turns > 0, table.changed)
    }

    pub(crate) fn is_draining(&self) -> bool {
        self.draining.is_cancelled()
    }

    /// A drain waits until this is dropped.
    pub(crate) fn hold(&self) -> watch::Receiver<()> {
        self.working.subscribe()
    }

    /// Refuses new turns, gives the others `patience` to end, cancels the rest and closes every session.
    pub(crate) async fn drain(&self, patience: Duration) {
        self.draining.cancel();
        if tokio::time::timeout(patience, self.working.closed()).await.is_err() {
            self.halt.cancel();
            let _ = tokio::time::timeout(CANCEL_GRACE, self.working.closed()).await;
        }
    }

    async fn run_once(self: Arc<Self>, job: Job, _hold: watch::Receiver<()>) {
        let mut session = None;
        let ending = self.work(None, &mut session, job.work).await;
        close(&mut session).await;
        lock(&self.table).end_turn();
        let _ = job.reply.send(ending);
    }

    async fn keep(
        self: Arc<Self>,
        key: String,
        mut inbox: mpsc::UnboundedReceiver<Job>,
        evict: Arc<Notify>,
        _hold: watch::Receiver<()>,
    ) {
        let (mut session, mut patience) = (None, Duration::ZERO);
        loop {
            let job = tokio::select! {
                biased;
                job = inbox.recv() => job,
                () = evict.notified() => None,
                () = self.draining.cancelled() => None,
                () = tokio::time::sleep(patience) => None,
            };
            let Some(Job { work, reply }) = job else {
                close(&mut session).await;
                if lock(&self.table).remove_unless_busy(&key) {
                    return;
                }
                continue;
            };
            let ending = self.work(Some(&key), &mut session, work).await;
            patience = match &session {
                Some(session) if session.is_mid_turn() => self.idle_timeout.max(PAUSE_TIMEOUT),
                Some(_) => self.idle_timeout,
                None => Duration::ZERO,
            };
            // Before the reply, since the client's next request may reach another process.
            if patience.is_zero() {
                close(&mut session).await;
            }
            {
                let mut table = lock(&self.table);
                // An eviction that came too late for the last rest does not count for this one.
                let _ = evict.notified().now_or_never();
                table.rest(&key, self.max_idle);
            }
            let _ = reply.send(ending);
        }
    }

    async fn work(
        &self,
        key: Option<&str>,
        session: &mut Option<Box<dyn Session>>,
        work: Work,
    ) -> Result<Ending, Fault> {
        let attempt = async {
            let open = match session.take() {
                Some(open) => open,
                None => (self.open)(key.map(str::to_owned)).await?,
            };
            let open = session.insert(open);
            match work {
                Work::Turn(turn) => open.turn(turn).await,
                Work::Dismiss => open.dismiss().await.map(|()| Ending::silent(StopReason::Cancelled)),
            }
        };
        let outcome = AssertUnwindSafe(attempt).catch_unwind().await;
        let ending = outcome.unwrap_or_else(|_| Err(Fault::Failed("the agent panicked".into())));
        if let Err(Fault::Failed(cause)) = &ending {
            (self.warn)(&format!("a turn failed: {cause}"));
        }
        ending
    }
}

impl Table {
    fn set_turns(&mut self, turns: usize) {
        if (turns == 0) != (self.turns == 0) {
            self.changed = SystemTime::now();
        }
        self.turns = turns;
    }

    fn end_turn(&mut self) {
        self.set_turns(self.turns - 1);
    }

    fn rest(&mut self, key: &str, max_idle: usize) {
        self.end_turn();
        self.next_rank += 1;
        if let Some(slot) = self.slots.get_mut(key) {
            (slot.is_busy, slot.rank) = (false, Some(self.next_rank));
            self.idle.insert(self.next_rank, key.to_owned());
        }
        if self.idle.len() > max_idle
            && let Some(oldest) = self.idle.pop_first().and_then(|(_, key)| self.slots.get(&key))
        {
            oldest.evict.notify_one();
        }
    }

    fn remove_unless_busy(&mut self, key: &str) -> bool {
        if self.slots.get(key).is_some_and(|slot| slot.is_busy) {
            return false;
        }
        if let Some(rank) = self.slots.remove(key).and_then(|slot| slot.rank) {
            self.idle.remove(&rank);
        }
        true
    }
}

async fn close(session: &mut Option<Box<dyn Session>>) {
    if let Some(mut session) = session.take() {
        let _ = AssertUnwindSafe(session.close()).catch_unwind().await;
    }
}
