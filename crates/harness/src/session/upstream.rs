//! Reads the session snapshots that Strands' TypeScript and Python SDKs save.

use std::collections::{HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{fs, io};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use strands_core::{Block, Change, Message, ResultBlock, Role, ToolResult, ToolStatus, ToolUse};

use super::modified;
use crate::config::document;

/// The files of one saved session.
pub(super) struct Source {
    pub(super) snapshot: PathBuf,
    stash: PathBuf,
}

/// What a saved session holds.
pub(super) struct Saved {
    pub(super) changes: Vec<Change>,
    /// Each offloaded block, as JSON, by its reference.
    pub(super) stash: Vec<(String, Vec<u8>)>,
}

#[derive(Deserialize)]
struct Snapshot {
    scope: String,
    #[serde(rename = "schemaVersion", alias = "schema_version")]
    version: String,
    data: Data,
}

#[derive(Deserialize)]
struct Data {
    messages: Vec<SavedMessage>,
    state: Option<Map<String, Value>>,
    #[serde(default)]
    stash: Value,
}

#[derive(Deserialize)]
struct SavedMessage {
    role: Role,
    content: Vec<Value>,
}

/// The newest snapshot of session `id`, under either SDK's layout and any agent id.
pub(super) fn find(root: &Path, id: &str) -> Option<Source> {
    let typescript = (root.join(id), root.join(id).join("context").join(id));
    let python = (root.join("session").join(id), root.join("context").join(id));
    let sources = [typescript, python].into_iter().flat_map(|(session, context)| {
        fs::read_dir(session.join("scopes/agent")).into_iter().flatten().flatten().map(move |agent| Source {
            snapshot: agent.path().join("snapshots/snapshot_latest.json"),
            stash: context.join("scopes/agent").join(agent.file_name()),
        })
    });
    sources.filter(|source| source.snapshot.is_file()).max_by_key(|source| modified(&source.snapshot))
}

impl Source {
    pub(super) fn read(&self) -> io::Result<Saved> {
        let mut json: Value = serde_json::from_slice(&fs::read(&self.snapshot)?)?;
        inline_bytes(&mut json);
        let Snapshot { scope, version, data } = document::parse(&json).map_err(io::Error::other)?;
        if (scope.as_str(), version.as_str()) != ("agent", "1.0") {
            let found = format!("it has scope `{scope}` and schema version `{version}`");
            return Err(io::Error::other(format!("{found}; only `agent` at `1.0` can be resumed")));
        }

        let mut stash = Vec::new();
        for file in fs::read_dir(&self.stash).into_iter().flatten() {
            let file = file?;
            if let (Ok(reference), true) = (file.file_name().into_string(), file.file_type()?.is_file()) {
                stash.push((reference, fs::read(file.path())?));
            }
        }
        for (reference, block) in data.stash["entries"].as_object().into_iter().flatten() {
            if Path::new(reference).file_name().is_some_and(|name| name == reference.as_str()) {
                stash.push((reference.clone(), block.to_string().into()));
            }
        }

        let state = data.state.into_iter().flatten().map(|(key, value)| Change::State { key, value });
        Ok(Saved { changes: state.chain(changes(data.messages)).collect(), stash })
    }
}

/// Python marks bytes with a wrapper; TypeScript, like us, writes plain base64.
fn inline_bytes(value: &mut Value) {
    match value {
        Value::Object(map) if map.contains_key("__bytes_encoded__") => *value = value["data"].take(),
        Value::Object(map) => map.values_mut().for_each(inline_bytes),
        Value::Array(items) => items.iter_mut().for_each(inline_bytes),
        _ => {}
    }
}

/// Splits results out of their messages, and gives calls ids that are unique and legal.
fn changes(messages: Vec<SavedMessage>) -> Vec<Change> {
    let (mut changes, mut taken) = (Vec::new(), HashSet::new());
    let mut unanswered: HashMap<String, Vec<String>> = HashMap::new();
    for SavedMessage { role, content: saved } in messages {
        let mut content = Vec::new();
        if role == Role::Assistant {
            unanswered.clear();
        }
        for block in saved.into_iter().filter_map(convert) {
            match block {
                Block::ToolUse(mut call) => {
                    let new_ids = unanswered.entry(call.id.clone()).or_default();
                    call.make_portable(|id| !taken.insert(id.to_owned()));
                    new_ids.insert(0, call.id.clone());
                    content.push(Block::ToolUse(call));
                }
                Block::ToolResult(result) => {
                    let id = unanswered.get_mut(&result.id).and_then(Vec::pop);
                    changes.extend(id.map(|id| Change::ToolResult(ToolResult { id, ..result })));
                }
                other => content.push(other),
            }
        }
        if !content.is_empty() {
            changes.push(Change::Message(Arc::new(Message { role, content, metadata: None })));
        }
    }
    changes
}

/// Our form of a saved block, or `None` for one that holds nothing.
fn convert(saved: Value) -> Option<Block> {
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let (kind, body) = kind_of(&saved)?;
    let block = match kind {
        "toolUse" => {
            Block::ToolUse(ToolUse::new(text(&body["toolUseId"]), text(&body["name"]), body["input"].clone()))
        }
        "toolResult" => {
            let status = if body["status"] == "error" { ToolStatus::Error } else { ToolStatus::Success };
            let content = body["content"].as_array().into_iter().flatten().map(convert_result).collect();
            Block::ToolResult(ToolResult { id: text(&body["toolUseId"]), status, content }.without_blanks())
        }
        "reasoningContent" => {
            let thought = &body["reasoningText"];
            let reasoning = json!({"text": text(&thought["text"]), "signature": thought["signature"]});
            return convert(json!({"reasoning": reasoning}));
        }
        "injected" | "summary" | "offloaded" if body["text"].is_string() => {
            Block::injected(body["source"].as_str().unwrap_or(kind), text(&body["text"]))
        }
        "cachePoint" => return None,
        _ => Block::deserialize(json!({kind: body})).unwrap_or(Block::Unknown(saved)),
    };
    (!block.is_blank()).then_some(block)
}

fn convert_result(saved: &Value) -> ResultBlock {
    let known = kind_of(saved).and_then(|(kind, body)| ResultBlock::deserialize(json!({kind: body})).ok());
    known.unwrap_or_else(|| ResultBlock::Json(saved.clone()))
}

/// The key that says what a block is, and its value. Python adds keys such as `offloaded` beside it.
fn kind_of(block: &Value) -> Option<(&str, &Value)> {
    const KINDS: [&str; 8] =
        ["toolUse", "toolResult", "reasoning", "reasoningContent", "image", "document", "json", "text"];
    let known = KINDS.into_iter().find_map(|kind| Some((kind, block.get(kind)?)));
    known.or_else(|| block.as_object()?.iter().next().map(|(kind, body)| (kind.as_str(), body)))
}
