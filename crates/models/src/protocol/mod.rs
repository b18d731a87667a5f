//! The wire protocols.

pub(crate) mod anthropic;
pub(crate) mod bedrock;
pub(crate) mod chat;
pub(crate) mod gemini;
pub(crate) mod ollama;
pub(crate) mod responses;
mod schema;

use std::sync::atomic::{AtomicBool, Ordering};

use serde_json::{Value, json};
use strands_core::ToolSpec;

use crate::stream::{Decoder, Framing};
use crate::transcript::Transcript;
use crate::turn::{MediaRules, Part, Turn};

/// How one model is spoken to.
pub(crate) trait Protocol: Send + Sync {
    /// The start of a request body: everything but the conversation.
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript;

    /// Whether that holds [`ModelSettings::cache_key`](crate::ModelSettings::cache_key).
    fn takes_cache_key(&self) -> bool {
        false
    }

    /// What makes the model call a tool, if anything does: the opening of an object in the body, and a field
    /// for it.
    fn forcing(&self) -> Option<(&'static str, &'static str)> {
        None
    }

    /// Appends a turn. The same turn after the same history must give the same bytes.
    fn write(&self, turn: &Turn<'_>, out: &mut Transcript);

    /// Where to post the body, and how to read the response.
    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>);

    fn media_rules(&self) -> MediaRules;

    /// Whether the model can be offered tools.
    fn takes_tools(&self) -> bool {
        true
    }

    /// Whether this reasoning or provider data, which the model itself wrote, can be sent back.
    fn replays(&self, part: &Part<'_>) -> bool;

    /// Whether the server goes on from this assistant turn without a word from the user.
    fn is_paused(&self, _turn: &Turn<'_>) -> bool {
        false
    }

    /// Stops using an optional feature that `complaint` names. True if the next request will differ.
    fn adapt(&self, _complaint: &str) -> bool {
        false
    }
}

/// A feature that is used until a server refuses it.
pub(crate) struct Optional(AtomicBool);

impl Optional {
    pub(crate) fn new(is_on: bool) -> Self {
        Self(AtomicBool::new(is_on))
    }

    pub(crate) fn is_on(&self) -> bool {
        self.0.load(Ordering::Relaxed)
    }

    /// Turns it off if `is_refused`. True if that changed anything.
    pub(crate) fn give_up_if(&self, is_refused: bool) -> bool {
        is_refused && self.0.swap(false, Ordering::Relaxed)
    }
}

/// A tool's name, its description if it has one, and its schema under the protocol's name for that.
fn declaration(tool: &ToolSpec, schema_field: &str, schema: Value) -> Value {
    let mut declaration = json!({"name": tool.name});
    if !tool.description.trim().is_empty() {
        declaration["description"] = tool.description.as_str().into();
    }
    declaration[schema_field] = schema;
    declaration
}

/// Sets a field, unless the value is null or empty: servers refuse many of those.
fn set(object: &mut Value, field: &str, value: impl Into<Value>) {
    match value.into() {
        Value::Null => {}
        Value::String(text) if text.is_empty() => {}
        Value::Array(items) if items.is_empty() => {}
        Value::Object(fields) if fields.is_empty() => {}
        value => object[field] = value,
    }
}
