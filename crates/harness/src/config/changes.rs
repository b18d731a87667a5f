//! The difference between two documents, value by value, so that saving touches nothing else.

use std::fmt;

use serde_json::Value;

/// One value that is set, replaced or removed.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Change {
    pub(crate) keys: Vec<String>,
    pub(crate) before: Option<Value>,
    pub(crate) after: Option<Value>,
}

/// What makes `after` of `before`. Objects are compared key by key, and anything else as a whole.
pub(crate) fn changes(before: &Value, after: &Value) -> Vec<Change> {
    let mut found = Vec::new();
    compare(&[], Some(before), Some(after), &mut found);
    found
}

fn compare(keys: &[String], before: Option<&Value>, after: Option<&Value>, found: &mut Vec<Change>) {
    match (before, after) {
        _ if before == after => {}
        (Some(Value::Object(old)), Some(Value::Object(new))) => {
            for key in new.keys().chain(old.keys().filter(|key| !new.contains_key(*key))) {
                compare(&[keys, std::slice::from_ref(key)].concat(), old.get(key), new.get(key), found);
            }
        }
        _ => found.push(Change { keys: keys.to_vec(), before: before.cloned(), after: after.cloned() }),
    }
}

impl Change {
    /// On one line, whatever the keys hold.
    pub(crate) fn path(&self) -> String {
        self.keys.join(".").escape_debug().to_string()
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [before, after] =
            [&self.before, &self.after].map(|value| value.as_ref().map_or("unset".into(), Value::to_string));
        write!(f, "{}: {before} → {after}", self.path())
    }
}
