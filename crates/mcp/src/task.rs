//! Tool calls that a server runs as tasks: it answers at once with an id, and has the result later.
//!
//! In protocol 2025-11-25 the client asks for a task and blocks on `tasks/result`. In the extension to
//! 2026-07-28 the server decides, and the client polls `tasks/get`.

use std::collections::HashSet;
use std::time::Duration;

use serde_json::{Value, json};
use tokio::time::{sleep, timeout};

use crate::Failure;
use crate::session::{Report, Session};
use crate::transport::EXECUTION_KEY;

const DEFAULT_POLL_MS: u64 = 1_000;
const MIN_POLL_MS: u64 = 50;

/// Calls a tool and returns its result, by way of a task if need be.
pub(crate) async fn call(
    session: &Session,
    tool: &Value,
    arguments: Value,
    report: Report<'_>,
) -> Result<Value, Failure> {
    let configured = session.handler.config.tasks;
    let bounds = configured.unwrap_or_default();
    let mut params = json!({ "name": tool["name"], "arguments": arguments });
    let support = &tool["_meta"][EXECUTION_KEY]["taskSupport"];
    let wanted = support == "required" || support == "optional" && configured.is_some();
    if wanted && session.info.pointer("/capabilities/tasks/requests/tools/call").is_some() {
        params["task"] = json!({ "ttl": bounds.ttl.as_millis() });
    }

    let result = session.request("tools/call", params, report).await?;
    let polled = result["resultType"] == "task";
    let Some(id) = if polled { &result } else { &result["task"] }["taskId"].as_str() else {
        return Ok(result);
    };
    let mut task = Task { session, id, finished: false };
    let outcome = if polled {
        let late = Failure::Timeout(bounds.poll_timeout, String::new());
        timeout(bounds.poll_timeout, task.poll(report)).await.unwrap_or(Err(late))
    } else {
        session.exchange("tasks/result", json!({ "taskId": id }), bounds.poll_timeout, report).await
    };
    task.finished = matches!(outcome, Ok(_) | Err(Failure::Task(_) | Failure::Rpc { .. }));
    outcome
}

/// A task that is cancelled if it is dropped unfinished.
struct Task<'a> {
    session: &'a Session,
    id: &'a str,
    finished: bool,
}

impl Task<'_> {
    async fn poll(&self, report: Report<'_>) -> Result<Value, Failure> {
        let (mut answered, mut reported) = (HashSet::new(), String::new());
        loop {
            let mut state = self.session.request("tasks/get", json!({ "taskId": self.id }), report).await?;
            let note = state["statusMessage"].as_str().unwrap_or_default();
            match state["status"].as_str().unwrap_or_default() {
                "completed" => return Ok(state["result"].take()),
                "cancelled" => return Err(Failure::Task("it was cancelled".into())),
                "failed" => {
                    return Err(Failure::Task(state["error"]["message"].as_str().unwrap_or(note).into()));
                }
                _ if note.is_empty() || note == reported => {}
                _ => {
                    report(note);
                    note.clone_into(&mut reported);
                }
            }
            // A request stays listed until the server has taken in its answer.
            let requests = state["inputRequests"].as_object().into_iter().flatten();
            let answers =
                self.session.answer_all(requests.filter(|(key, _)| answered.insert((*key).clone()))).await?;
            if !answers.is_empty() {
                let params = json!({ "taskId": self.id, "inputResponses": answers });
                self.session.request("tasks/update", params, report).await?;
            }
            let interval = state["pollIntervalMs"].as_u64().unwrap_or(DEFAULT_POLL_MS);
            sleep(Duration::from_millis(interval.max(MIN_POLL_MS))).await;
        }
    }
}

impl Drop for Task<'_> {
    fn drop(&mut self) {
        if !self.finished {
            self.session.send_and_forget("tasks/cancel", json!({ "taskId": self.id }));
        }
    }
}
