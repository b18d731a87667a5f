//! Pausing an invocation for an answer from outside, which may come much later and in another process.
//!
//! The code that asked is run again from its start, and this time gets the answer.
//!
//! Invariant: a pause is on record only while no call is running, and leaves the record before any runs
//! again. So a call that a crash cut short is never taken for a paused one and run twice.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{AgentError, State, lock};

const STATE_KEY: &str = "strands.interrupts";

/// A question that an invocation paused for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Interrupt {
    /// What an answer refers to. It is the same in every process.
    pub id: String,
    /// The name that the asking code chose.
    pub name: String,
    /// What the asking code wants to know.
    pub reason: Value,
    /// The call that waits, if a single one does.
    pub tool_use_id: Option<String>,
}

/// There is no answer yet. Pass it on with `?`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
pub enum Unanswered {
    /// The invocation will pause.
    #[error("paused for an answer")]
    Paused,
    /// Nobody could resume it from here.
    #[error("an answer is needed, and there is nobody to ask")]
    CannotPause,
}

/// The questions and answers of the present step. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Questions(Arc<Mutex<Pause>>);

#[derive(Default, Serialize, Deserialize)]
struct Pause {
    pending: Vec<Interrupt>,
    answers: BTreeMap<String, Value>,
}

impl Questions {
    /// The recorded pause with these answers added.
    pub(crate) fn answered(state: &State, answers: Vec<(String, Value)>) -> Result<Self, AgentError> {
        let Pause { pending, answers: mut known } = Pause::recorded(state);
        if pending.is_empty() {
            return Err(AgentError::Interrupt("there is no interrupt to answer".into()));
        }
        for (id, answer) in answers {
            if !pending.iter().any(|interrupt| interrupt.id == id) {
                let text = format!("there is no interrupt `{id}`; the open ones are {}", ids(&pending));
                return Err(AgentError::Interrupt(text));
            }
            if answer.is_null() {
                return Err(AgentError::Interrupt(format!("the answer to `{id}` is null")));
            }
            known.insert(id, answer);
        }
        Ok(Self(Arc::new(Mutex::new(Pause { pending: Vec::new(), answers: known }))))
    }

    pub(crate) fn ask(&self, call: Option<&str>, name: &str, reason: Value) -> Result<Value, Unanswered> {
        let id = format!("v1:{}:{name}", call.unwrap_or("step"));
        let mut pause = lock(&self.0);
        if let Some(answer) = pause.answers.get(&id) {
            return Ok(answer.clone());
        }
        if !pause.pending.iter().any(|interrupt| interrupt.id == id) {
            pause.pending.push(Interrupt {
                id,
                name: name.into(),
                reason,
                tool_use_id: call.map(Into::into),
            });
        }
        Err(Unanswered::Paused)
    }

    pub(crate) fn any_pending(&self) -> bool {
        !lock(&self.0).pending.is_empty()
    }

    pub(crate) fn holds_up(&self, call: &str) -> bool {
        lock(&self.0).pending.iter().any(|interrupt| interrupt.tool_use_id.as_deref() == Some(call))
    }

    /// An answer holds for one step only.
    pub(crate) fn end_step(&self) {
        *lock(&self.0) = Pause::default();
    }

    pub(crate) fn save(&self, state: &State) {
        state.set(STATE_KEY, json!(*lock(&self.0)));
    }
}

impl Pause {
    fn recorded(state: &State) -> Self {
        serde_json::from_value(state.get(STATE_KEY)).unwrap_or_default()
    }
}

pub(crate) fn pending(state: &State) -> Vec<Interrupt> {
    Pause::recorded(state).pending
}

pub(crate) fn forget(state: &State) {
    if !state.get(STATE_KEY).is_null() {
        state.set(STATE_KEY, Value::Null);
    }
}

pub(crate) fn ids(interrupts: &[Interrupt]) -> String {
    interrupts.iter().map(|interrupt| format!("`{}`", interrupt.id)).collect::<Vec<_>>().join(", ")
}

/// Whether an answer agrees: `true`, `"y"` or `"yes"`, in any case.
pub fn is_yes(answer: &Value) -> bool {
    *answer == true
        || answer.as_str().is_some_and(|word| ["y", "yes"].contains(&&*word.trim().to_lowercase()))
}
