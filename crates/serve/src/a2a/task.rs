//! A task: one request to the agent, with its pauses, and how each version shows it.

use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::{Interrupt, StopReason};

use super::wire::{TaskState, Version};
use crate::session::{is_key, show_interrupts};
use crate::{Ending, Fault, new_id};

/// The stored format that this build writes, and the newest that it reads.
pub(super) const FORMAT: u32 = 1;
/// The artifact that holds the answer, named as Strands names it.
const ANSWER: &str = "agent_response";

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Task {
    pub(super) version: u32,
    /// The session's key, a dot and a random part. So any process can find the task from its id alone.
    pub(super) id: String,
    pub(super) context_id: String,
    pub(super) state: TaskState,
    pub(super) timestamp: String,
    /// Why it is in that state, if that needs saying.
    note: String,
    pub(super) interrupts: Vec<Interrupt>,
    /// The id and the text of each of the client's messages.
    pub(super) history: Vec<(String, String)>,
    /// The latest reply, as far as it has come.
    pub(super) answer: String,
    /// Counts the times that `answer` started over.
    #[serde(skip)]
    pub(super) draft: u32,
}

impl Task {
    pub(super) fn new(key: &str, context_id: &str) -> Self {
        Self {
            version: FORMAT,
            id: format!("{key}.{}", new_id()),
            context_id: context_id.to_owned(),
            state: TaskState::Submitted,
            timestamp: String::new(),
            note: String::new(),
            interrupts: Vec::new(),
            history: Vec::new(),
            answer: String::new(),
            draft: 0,
        }
    }

    /// The session's key and the random part, if `id` could be one of ours.
    pub(super) fn split_id(id: &str) -> Option<(&str, &str)> {
        id.split_once('.').filter(|(key, random)| is_key(key) && is_key(random))
    }

    pub(super) fn set_state(&mut self, state: TaskState, note: String) {
        (self.state, self.note) = (state, note);
        self.interrupts.clear();
        self.touch();
    }

    pub(super) fn touch(&mut self) {
        self.timestamp = format!("{:.6}", Timestamp::now());
    }

    /// For a stored task. Its time stays, so that every reader sees the same.
    pub(super) fn fail_if_silent_for(&mut self, patience: Duration) {
        let is_recent = |time: Timestamp| Timestamp::now().duration_since(time).unsigned_abs() < patience;
        if self.state.is_running() && !self.timestamp.parse().is_ok_and(is_recent) {
            self.state = TaskState::Failed;
            self.note = "the server that ran this task has stopped, or cannot reach its store".into();
        }
    }

    pub(super) fn start_over(&mut self) {
        self.answer.clear();
        self.draft += 1;
    }

    pub(super) fn end(&mut self, ending: Result<Ending, Fault>) {
        let Ending { text, stop_reason, interrupts, .. } = match ending {
            Ok(ending) => ending,
            Err(Fault::Failed(cause)) => return self.set_state(TaskState::Failed, cause),
            Err(refusal) => return self.set_state(TaskState::Rejected, refusal.to_string()),
        };
        if !text.is_empty() {
            self.draft += u32::from(!text.starts_with(&self.answer));
            self.answer = text;
        }
        let stopped = || format!("the agent stopped early: {}", json!(stop_reason));
        match stop_reason {
            StopReason::EndTurn | StopReason::StopSequence => {
                self.set_state(TaskState::Completed, String::new());
            }
            StopReason::Cancelled => self.set_state(TaskState::Canceled, String::new()),
            StopReason::Interrupt => {
                let lines: String =
                    interrupts.iter().map(|it| format!("\n- {}: {}", it.name, it.reason)).collect();
                self.set_state(TaskState::InputRequired, format!("The agent needs an answer:{lines}"));
                self.interrupts = interrupts;
            }
            StopReason::Refusal | StopReason::ContentFiltered | StopReason::GuardrailIntervened => {
                self.set_state(TaskState::Rejected, stopped());
            }
            _ => self.set_state(TaskState::Failed, stopped()),
        }
    }

    /// With at most `history` of the latest messages.
    pub(super) fn show(&self, version: Version, history: Option<usize>, with_answer: bool) -> Value {
        let mut task = json!({"id": self.id, "contextId": self.context_id, "status": self.status(version)});
        if with_answer && !self.answer.is_empty() {
            task["artifacts"] = json!([artifact(version, &self.answer)]);
        }
        if history != Some(0) {
            let older = history.map_or(0, |wanted| self.history.len().saturating_sub(wanted));
            let show = |(id, text): &(String, String)| {
                self.addressed(version.message(true, id, vec![version.text(text)]))
            };
            task["history"] = self.history[older..].iter().map(show).collect();
        }
        version.kind("task", task)
    }

    pub(super) fn status_update(&self, version: Version) -> Value {
        let mut update = self.addressed(json!({"status": self.status(version)}));
        if version == Version::V0_3 {
            update["final"] = (!self.state.is_running()).into();
        }
        version.result("statusUpdate", version.kind("status-update", update))
    }

    /// The answer from byte `from` on. From 0, it replaces whatever the client has.
    pub(super) fn artifact_update(&self, version: Version, from: usize) -> Value {
        let update = self.addressed(json!({
            "artifact": artifact(version, &self.answer[from..]),
            "append": from > 0,
            "lastChunk": !self.state.is_running(),
        }));
        version.result("artifactUpdate", version.kind("artifact-update", update))
    }

    fn status(&self, version: Version) -> Value {
        let mut status = json!({"state": version.state(self.state), "timestamp": self.timestamp});
        if !self.note.is_empty() {
            let mut parts = vec![version.text(&self.note)];
            if !self.interrupts.is_empty() {
                parts.push(version.data(json!({"interrupts": show_interrupts(&self.interrupts)})));
            }
            let id = format!("{}.{}", self.id, self.history.len());
            status["message"] = self.addressed(version.message(false, &id, parts));
        }
        status
    }

    fn addressed(&self, mut object: Value) -> Value {
        object["taskId"] = self.id.as_str().into();
        object["contextId"] = self.context_id.as_str().into();
        object
    }
}

fn artifact(version: Version, text: &str) -> Value {
    json!({"artifactId": ANSWER, "name": ANSWER, "parts": [version.text(text)]})
}
