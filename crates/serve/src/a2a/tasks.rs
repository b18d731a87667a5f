//! Runs tasks and finds them again.
//!
//! A running task is a value that its turn changes and any number of clients watch. Each reads from where it
//! left off, so a slow one gets fewer, larger events and nothing queues up for it.
//!
//! Invariant: a task is stored before any client hears that it has ended or paused.
//!
//! Where replicas share the store, a running task is in it too, with a time that its process keeps renewing.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::io;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use serde_json::json;
use strands_core::trace::TraceContext;
use strands_core::{CancellationToken, Event, Start, Storage, async_trait, lock};
use tokio::sync::{oneshot, watch};

use super::task::{FORMAT, Task};
use super::wire::TaskState;
use crate::pool::Work;
use crate::server::Shared;
use crate::session::{RESPONSE, check_answers};
use crate::{Ending, Fault, Turn, new_id};

const MAX_RECENT_BYTES: usize = 32 << 20;
const BEAT: Duration = Duration::from_secs(5);
/// How old a running task's record may be, by the reader's clock, before its process counts as dead.
const PATIENCE: Duration = Duration::from_secs(30);

pub(crate) struct Tasks {
    running: Mutex<HashMap<String, Watched>>,
    store: Arc<dyn Storage>,
}

#[derive(Clone)]
pub(super) struct Watched {
    pub(super) task: watch::Receiver<Task>,
    pub(super) cancel: CancellationToken,
}

impl Tasks {
    pub(crate) fn new(store: Option<Arc<dyn Storage>>) -> Self {
        Self { running: Mutex::default(), store: store.unwrap_or_else(|| Arc::new(Recent::default())) }
    }

    pub(super) async fn find(&self, id: &str) -> Result<Option<Watched>, Fault> {
        if let Some(running) = lock(&self.running).get(id) {
            return Ok(Some(running.clone()));
        }
        let Some(place) = place_of(id) else { return Ok(None) };
        let stored = self.read(&place).await?;
        Ok(stored.map(|task| Watched { task: watch::channel(task).1, cancel: CancellationToken::new() }))
    }

    /// The tasks of one session, the last to change first.
    pub(super) async fn list(&self, key: &str) -> Result<Vec<Task>, Fault> {
        let prefix = format!("{key}.");
        let mut tasks: HashMap<String, Task> = (lock(&self.running).iter())
            .filter(|(id, _)| id.starts_with(&prefix))
            .map(|(id, running)| (id.clone(), running.task.borrow().clone()))
            .collect();
        for place in self.store.list(&format!("tasks/{key}/")).await.map_err(unreadable)? {
            if let Some(task) = self.read(&place).await? {
                tasks.entry(task.id.clone()).or_insert(task);
            }
        }
        let mut tasks: Vec<_> = tasks.into_values().collect();
        tasks.sort_by(|a, b| (&b.timestamp, &b.id).cmp(&(&a.timestamp, &a.id)));
        Ok(tasks)
    }

    async fn read(&self, place: &str) -> Result<Option<Task>, Fault> {
        let Some(bytes) = self.store.read(place).await.map_err(unreadable)? else { return Ok(None) };
        let mut task: Task = serde_json::from_slice(&bytes).map_err(unreadable)?;
        if task.version > FORMAT {
            return Err(unreadable("a later version wrote it"));
        }
        task.fail_if_silent_for(PATIENCE);
        Ok(Some(task))
    }

    async fn save(&self, task: &Task) -> io::Result<()> {
        let place = place_of(&task.id).ok_or_else(|| io::Error::other("its id is damaged"))?;
        self.store.write(&place, serde_json::to_vec(task)?).await
    }
}

/// Runs a turn of `task`, or with no `start` gives up on its pause. It goes on if its clients leave.
pub(super) async fn run(
    server: &Arc<Shared>,
    task: Task,
    start: Option<Start>,
    trace: Option<TraceContext>,
) -> Result<Watched, Fault> {
    let cancel = server.pool.halt.child_token();
    let turn = start.map(|start| Turn { start, events: Arc::new(|_| {}), cancel, trace });
    let Launched { watched, announced, .. } = launch(server, task, turn, None)?;
    let _ = announced.await;
    Ok(watched)
}

/// Starts a turn that came by another protocol. If it answers a task's pause, that task goes on with it.
pub(crate) async fn submit(
    server: &Arc<Shared>,
    key: Option<String>,
    turn: Turn,
) -> Result<BoxFuture<'static, Result<Ending, Fault>>, Fault> {
    if let (Some(key), Start::Answers(answers)) = (&key, &turn.start) {
        // A damaged task must not keep the session paused.
        let tasks =
            server.tasks.list(key).await.inspect_err(|fault| (server.options.warn)(&fault.to_string()));
        let is_answered =
            |task: &Task| task.state.is_paused() && check_answers(answers, &task.interrupts).is_ok();
        if let Some(paused) = tasks.into_iter().flatten().find(is_answered) {
            let mut task = paused.clone();
            let words = answers.iter().map(|(id, it)| json!({RESPONSE: {"interruptId": id, "response": it}}));
            task.history.push((new_id(), words.map(|it| it.to_string()).collect::<Vec<_>>().join("\n")));
            let ended = launch(server, task, Some(turn), Some(paused))?.ended;
            return Ok(ended.map(|ending| ending.unwrap_or(Err(Fault::Draining))).boxed());
        }
    }
    Ok(server.pool.submit(key, Work::Turn(turn))?.boxed())
}

struct Launched {
    watched: Watched,
    /// Closes once whoever shares the store can find the task.
    announced: oneshot::Receiver<()>,
    ended: oneshot::Receiver<Result<Ending, Fault>>,
}

/// The task becomes `if_refused` again, if there is one, should the session not take the turn.
fn launch(
    server: &Arc<Shared>,
    mut task: Task,
    turn: Option<Turn>,
    if_refused: Option<Task>,
) -> Result<Launched, Fault> {
    let id = task.id.clone();
    let cancel = turn.as_ref().map(|turn| turn.cancel.clone()).unwrap_or_default();
    let key = Task::split_id(&id).map(|(key, _)| key.to_owned());
    task.set_state(TaskState::Working, String::new());
    let (sender, task) = watch::channel(task);
    let work = turn.map_or(Work::Dismiss, |turn| {
        let (writer, others) = (sender.clone(), turn.events);
        let events = Arc::new(move |event: Event| {
            match &event {
                Event::TextDelta { text } => writer.send_modify(|task| task.answer.push_str(text)),
                Event::ModelCallStarted | Event::ReplyDiscarded => writer.send_modify(Task::start_over),
                _ => {}
            }
            others(event);
        });
        Work::Turn(Turn { events, ..turn })
    });
    let (watched, hold) = (Watched { task, cancel }, server.pool.hold());

    let mut running = lock(&server.tasks.running);
    if running.contains_key(&id) {
        return Err(Fault::Conflict("the task is still running".into()));
    }
    let mut working = Box::pin(server.pool.submit(key, work)?);
    running.insert(id.clone(), watched.clone());
    let (server, (announce, announced), (end, ended)) =
        (server.clone(), oneshot::channel(), oneshot::channel());
    let mut announce = server.options.tasks_are_shared.then_some(announce);
    tokio::spawn(async move {
        let ending = loop {
            if !server.options.tasks_are_shared {
                break working.await;
            }
            let mut task = sender.borrow().clone();
            task.touch();
            // Never cut short, since it could then land after the task's end.
            save(&server, &task).await;
            drop(announce.take());
            if let Ok(ending) = tokio::time::timeout(BEAT, &mut working).await {
                break ending;
            }
        };
        let mut task = sender.borrow().clone();
        match (&ending, if_refused) {
            (Err(Fault::Invalid(_) | Fault::Conflict(_)), Some(paused)) => task = paused,
            _ => task.end(ending.clone()),
        }
        save(&server, &task).await;
        lock(&server.tasks.running).remove(&id);
        sender.send_replace(task);
        let _ = end.send(ending);
        drop(hold);
    });
    Ok(Launched { watched, announced, ended })
}

async fn save(server: &Shared, task: &Task) {
    if let Err(error) = server.tasks.save(task).await {
        (server.options.warn)(&format!("cannot save a task: {error}"));
    }
}

impl Watched {
    pub(super) fn now(&self) -> Task {
        self.task.borrow().clone()
    }

    /// Fails if another process runs the task, so that this one hears nothing of it.
    pub(super) fn here(self) -> Result<Self, Fault> {
        match self.task.has_changed().is_err() && self.task.borrow().state.is_running() {
            true => Err(Fault::Conflict("the task runs at another replica; this one can only get it".into())),
            false => Ok(self),
        }
    }

    /// The task once it has ended or paused.
    pub(super) async fn settled(mut self) -> Task {
        let _ = self.task.wait_for(|task| !task.state.is_running()).await.is_ok();
        self.now()
    }
}

fn place_of(id: &str) -> Option<String> {
    Task::split_id(id).map(|(key, random)| format!("tasks/{key}/{random}.json"))
}

fn unreadable(cause: impl std::fmt::Display) -> Fault {
    Fault::Failed(format!("cannot read a stored task: {cause}"))
}

/// A store that forgets its oldest values.
#[derive(Default)]
struct Recent(Mutex<Values>);

#[derive(Default)]
struct Values {
    by_key: BTreeMap<String, Vec<u8>>,
    order: VecDeque<String>,
    bytes: usize,
}

impl Values {
    fn remove(&mut self, key: &str) {
        self.bytes -= self.by_key.remove(key).map_or(0, |value| value.len());
    }
}

#[async_trait]
impl Storage for Recent {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(lock(&self.0).by_key.get(key).cloned())
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        let mut values = lock(&self.0);
        while values.bytes + value.len() > MAX_RECENT_BYTES
            && let Some(oldest) = values.order.pop_front()
        {
            values.remove(&oldest);
        }
        values.bytes += value.len();
        match values.by_key.insert(key.to_owned(), value) {
            Some(old) => values.bytes -= old.len(),
            None => values.order.push_back(key.to_owned()),
        }
        Ok(())
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        lock(&self.0).remove(key);
        Ok(())
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        let values = lock(&self.0);
        let keys = values.by_key.range(prefix.to_owned()..).map(|(key, _)| key);
        Ok(keys.take_while(|key| key.starts_with(prefix)).cloned().collect())
    }
}
