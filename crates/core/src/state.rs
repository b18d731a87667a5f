//! Values that tools and hooks keep with a conversation, outside the model's sight.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};

use serde_json::Value;

use crate::lock;

/// A shared handle on a conversation's named values. The loop records a change with the next message or
/// tool result, so state is resumed and rewound together with the history.
#[derive(Debug, Clone, Default)]
pub struct State(Arc<Mutex<Entries>>);

#[derive(Debug, Default)]
struct Entries {
    values: BTreeMap<String, Value>,
    unrecorded: BTreeSet<String>,
}

impl State {
    /// The value of `key`, or null.
    pub fn get(&self, key: &str) -> Value {
        lock(&self.0).values.get(key).cloned().unwrap_or_default()
    }

    /// Replaces the value of `key`.
    pub fn set(&self, key: &str, value: Value) {
        self.update(key, |slot| *slot = value);
    }

    /// Changes the value of `key` with no other writer in between.
    pub fn update<T>(&self, key: &str, change: impl FnOnce(&mut Value) -> T) -> T {
        let mut entries = lock(&self.0);
        entries.unrecorded.insert(key.to_owned());
        change(entries.values.entry(key.to_owned()).or_default())
    }

    /// Every key with its value.
    pub fn entries(&self) -> BTreeMap<String, Value> {
        lock(&self.0).values.clone()
    }

    pub(crate) fn restore(&self, key: String, value: Value) {
        lock(&self.0).values.insert(key, value);
    }

    pub(crate) fn take_unrecorded(&self) -> Option<(String, Value)> {
        let key = lock(&self.0).unrecorded.pop_first()?;
        let value = self.get(&key);
        Some((key, value))
    }
}
