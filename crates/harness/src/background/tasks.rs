//! The background tasks of one agent.
//!
//! Tasks whose results are not yet in the history are listed in the conversation's state. After a crash they
//! are reported as failed, and never run again.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::{
    CancellationToken, ResultBlock, State, Tool, ToolContext, ToolError, ToolResult, ToolStatus, lock,
};
use tokio::sync::{Notify, Semaphore};

use super::BackgroundConfig;
use crate::Update;
use crate::link::Link;

pub(crate) const STATE_KEY: &str = "strands.backgroundTasks";
/// Tasks that are queued, working or waiting for delivery.
const MAX_OPEN: usize = 100;
/// Delivered tasks that can still be listed.
const MAX_REMEMBERED: usize = 100;

/// A task, as the model and the user see it.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct TaskInfo {
    /// Such as `task_0a1b2c3d`.
    pub task_id: String,
    /// The call that started it. Its events carry this id.
    pub tool_use_id: String,
    /// The tool that it runs.
    pub tool_name: String,
    /// How far it has come.
    pub status: TaskStatus,
}

/// How far a task has come.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TaskStatus {
    /// Waiting for a free slot.
    Queued,
    /// Its tool is running.
    #[serde(alias = "input_required")]
    Working,
    /// Its tool returned a result.
    Completed,
    /// It ended in an error, or was lost when the agent stopped.
    Failed,
    /// It was stopped on request before it finished.
    Cancelled,
}

pub(crate) struct Tasks {
    inner: Mutex<Inner>,
    finished: Notify,
    /// Hears of each change. A subagent's tasks have none.
    link: Option<Arc<Link>>,
}

struct Inner {
    tasks: Vec<Task>,
    slots: Arc<Semaphore>,
    timeout: Duration,
}

struct Task {
    info: TaskInfo,
    cancel: CancellationToken,
    /// `Some` once it has finished.
    content: Option<Vec<ResultBlock>>,
    delivered: bool,
}

impl Tasks {
    pub(crate) fn new(link: Option<Arc<Link>>) -> Arc<Self> {
        let inner = Inner { tasks: Vec::new(), slots: Arc::new(Semaphore::new(0)), timeout: Duration::MAX };
        Arc::new(Self { inner: Mutex::new(inner), finished: Notify::new(), link })
    }

    /// Takes over the tasks that an earlier process left undelivered.
    pub(crate) fn restore(&self, state: &State) {
        const LOST: &str = "The task was interrupted when the agent stopped. It may have had effects.";
        let saved = state.get(STATE_KEY);
        let lost = saved.as_array().into_iter().flatten().filter_map(|task| TaskInfo::deserialize(task).ok());
        let failed = |info| Task {
            info: TaskInfo { status: TaskStatus::Failed, ..info },
            cancel: CancellationToken::new(),
            content: Some(vec![ResultBlock::Text(LOST.into())]),
            delivered: false,
        };
        lock(&self.inner).tasks = lost.map(failed).collect();
    }

    /// Waits until some task has a result that is not yet delivered.
    pub(crate) async fn result_ready(&self) {
        self.wait_until(|tasks| tasks.iter().any(Task::is_due)).await;
    }

    /// Cancels every task, and waits for them to wind up.
    pub(crate) async fn cancel_all(&self) {
        lock(&self.inner).tasks.iter().for_each(|task| task.cancel.cancel());
        self.wait_until(|tasks| tasks.iter().all(|task| task.content.is_some())).await;
    }

    pub(super) fn configure(&self, config: &BackgroundConfig) {
        let mut inner = lock(&self.inner);
        inner.slots = Arc::new(Semaphore::new((config.max_concurrency.get() as usize).min(MAX_OPEN)));
        inner.timeout = config.timeout.map_or(Duration::MAX, |ms| Duration::from_millis(ms.get()));
    }

    /// Starts a call that the gate has admitted.
    pub(super) fn spawn(
        self: &Arc<Self>,
        mut cx: ToolContext,
        tool: Arc<dyn Tool>,
        input: Value,
    ) -> Result<TaskInfo, ToolError> {
        let mut inner = lock(&self.inner);
        if inner.tasks.iter().filter(|task| !task.delivered).count() >= MAX_OPEN {
            return Err(ToolError(format!(
                "{MAX_OPEN} background tasks are already open; wait for some to finish"
            )));
        }
        let info = TaskInfo {
            task_id: format!("task_{:08x}", fastrand::u32(..)),
            tool_use_id: cx.tool_use_id.clone(),
            tool_name: tool.spec().name.clone(),
            status: TaskStatus::Queued,
        };
        cx.run.cancel = cx.run.cancel.child_token();
        inner.tasks.push(Task {
            info: info.clone(),
            cancel: cx.run.cancel.clone(),
            content: None,
            delivered: false,
        });
        inner.save(&cx.state);
        self.announce(&info);

        let (tasks, id, slots, timeout) =
            (self.clone(), info.task_id.clone(), inner.slots.clone(), inner.timeout);
        tokio::spawn(async move {
            let _slot = cx.run.cancel.run_until_cancelled(slots.acquire()).await;
            tasks.update(&id, TaskStatus::Working, None);
            let (status, content) = run(&cx, &*tool, input, timeout).await;
            // Whoever waits for the end may need the session's resources, which the context holds, released.
            drop((cx, tool));
            tasks.update(&id, status, Some(content));
            tasks.finished.notify_waiters();
        });
        Ok(info)
    }

    pub(crate) fn list(&self) -> Vec<TaskInfo> {
        lock(&self.inner).tasks.iter().map(|task| task.info.clone()).collect()
    }

    /// The task and whatever it has returned. A result that is read here is not delivered again.
    pub(super) fn get(&self, id: &str, state: &State) -> Option<ToolResult> {
        let (report, due) = lock(&self.inner).find(id).map(|task| (task.report(), task.is_due()))?;
        if due {
            self.mark_delivered(id, state);
        }
        Some(report)
    }

    /// Cancels the task and waits for it to wind up.
    pub(crate) async fn cancel(&self, id: &str) -> Option<()> {
        lock(&self.inner).find(id)?.cancel.cancel();
        self.wait_until(|tasks| tasks.iter().all(|task| task.info.task_id != id || task.content.is_some()))
            .await;
        Some(())
    }

    /// The oldest result that is due, under its task's id.
    pub(super) fn next_result(&self) -> Option<ToolResult> {
        lock(&self.inner).tasks.iter().find(|task| task.is_due()).map(Task::report)
    }

    pub(super) fn mark_delivered(&self, id: &str, state: &State) {
        let mut inner = lock(&self.inner);
        if let Some(task) = inner.find(id) {
            task.delivered = true;
        }
        if inner.tasks.len() > MAX_OPEN + MAX_REMEMBERED
            && let Some(oldest) = inner.tasks.iter().position(|task| task.delivered)
        {
            inner.tasks.remove(oldest);
        }
        inner.save(state);
    }

    /// Whether any task is still running, or has succeeded and the model has not heard.
    pub(crate) fn any_at_stake(&self) -> bool {
        let at_stake = |task: &Task| {
            task.content.is_none() || task.is_due() && task.info.status == TaskStatus::Completed
        };
        lock(&self.inner).tasks.iter().any(at_stake)
    }

    pub(crate) fn any_undelivered(&self) -> bool {
        lock(&self.inner).tasks.iter().any(|task| !task.delivered)
    }

    fn update(&self, id: &str, status: TaskStatus, content: Option<Vec<ResultBlock>>) {
        if let Some(task) = lock(&self.inner).find(id) {
            (task.info.status, task.content) = (status, content);
            self.announce(&task.info);
        }
    }

    fn announce(&self, info: &TaskInfo) {
        if let Some(link) = &self.link {
            link.send(Update::Task(info.clone()));
        }
    }

    async fn wait_until(&self, holds: impl Fn(&[Task]) -> bool) {
        loop {
            // Made before the check, so that a task that finishes in between is not missed.
            let finished = self.finished.notified();
            if holds(&lock(&self.inner).tasks) {
                return;
            }
            finished.await;
        }
    }
}

impl Inner {
    fn find(&mut self, id: &str) -> Option<&mut Task> {
        self.tasks.iter_mut().find(|task| task.info.task_id == id)
    }

    fn save(&self, state: &State) {
        let open: Vec<_> = self.tasks.iter().filter(|task| !task.delivered).map(|task| &task.info).collect();
        state.set(STATE_KEY, json!(open));
    }
}

impl Task {
    fn is_due(&self) -> bool {
        self.content.is_some() && !self.delivered
    }

    fn report(&self) -> ToolResult {
        let content =
            [ResultBlock::Json(json!(self.info))].into_iter().chain(self.content.iter().flatten().cloned());
        ToolResult { id: self.info.task_id.clone(), status: ToolStatus::Success, content: content.collect() }
    }
}

/// Runs the call. One that times out is cancelled, so that it returns what it has.
async fn run(
    cx: &ToolContext,
    tool: &dyn Tool,
    input: Value,
    timeout: Duration,
) -> (TaskStatus, Vec<ResultBlock>) {
    let mut running = std::pin::pin!(cx.run_deferred(tool, input));
    let Ok(result) = tokio::time::timeout(timeout, &mut running).await else {
        cx.run.cancel.cancel();
        let note = ResultBlock::Text(format!("The task timed out after {} ms.", timeout.as_millis()));
        return (TaskStatus::Failed, [note].into_iter().chain(running.await.content).collect());
    };
    let status = match result.status {
        ToolStatus::Success => TaskStatus::Completed,
        ToolStatus::Error if cx.run.cancel.is_cancelled() => TaskStatus::Cancelled,
        ToolStatus::Error => TaskStatus::Failed,
    };
    (status, result.content)
}
