//! An edit to a profile, as a model writes it.

use serde_json::{Map, Value};

use crate::config::{Profile, document, tool_edits};
use crate::secrets::{self, REDACTED, Secrets};
use crate::{Error, Result};

/// It can set no field that names code.
#[derive(Clone)]
pub(super) struct Patch(Map<String, Value>);

impl Patch {
    pub(super) fn new(fields: Map<String, Value>, known: &Secrets) -> Result<Self> {
        document::all_known(fields.keys(), &Profile::FIELDS)
            .map_err(|cause| Error::new(cause).hint("only the user can change anything else"))?;
        let mut whole = Value::Object(fields.clone());
        if whole["session"].get("id").is_some() {
            return Err(Error::new("`session.id` belongs to one run, and is not saved"));
        }
        // A person who is shown a path does not see the commands, and the file can change after they agree.
        if whole["mcpServers"].is_string() {
            return Err(Error::new("only the user can point `mcpServers` at a file")
                .hint("write the servers out, so that the user sees what would run"));
        }
        if whole.to_string().contains(REDACTED) {
            return Err(Error::new(format!("`{REDACTED}` would overwrite the value that it stands for"))
                .hint("leave that entry out, and it stays as it is"));
        }
        if secrets::redact("", &mut whole, known) {
            return Err(Error::new("the profile holds a secret, and secrets are never saved")
                .hint("name a variable instead, as ${NAME}"));
        }
        Ok(Self(fields))
    }
}

/// `profile` after each patch in turn.
pub(super) fn applied(patches: &[Patch], profile: Value) -> Value {
    let mut profile = if let Value::Object(fields) = profile { fields } else { Map::new() };
    for (field, value) in patches.iter().flat_map(|patch| &patch.0) {
        let merged = match (value, profile.get(field)) {
            // An edit to a list of tools must not bring back those that the list left out.
            (Value::Object(edits), Some(tools @ Value::Array(_))) if field == "builtinTools" => {
                merge(tool_edits(tools), edits)
            }
            (Value::Object(edits), Some(Value::Object(old))) => merge(old.clone(), edits),
            (Value::Object(edits), _) => merge(Map::new(), edits),
            (other, _) => other.clone(),
        };
        put(&mut profile, field, merged);
    }
    profile.into()
}

fn merge(mut object: Map<String, Value>, edits: &Map<String, Value>) -> Value {
    edits.iter().for_each(|(key, value)| put(&mut object, key, value.clone()));
    object.into()
}

fn put(object: &mut Map<String, Value>, key: &str, value: Value) {
    match value {
        Value::Null => object.shift_remove(key),
        value => object.insert(key.into(), value),
    };
}
