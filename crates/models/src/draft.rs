//! A reply while it is arriving.

use std::collections::BTreeMap;

use serde_json::Value;
use strands_core::{Block, Delta, DeltaSink, ModelError, Reasoning, Reply, StopReason, ToolUse, Usage};

use crate::failure::transient;

/// Gathers the pieces of a reply in numbered slots, and shows each to the sink as it comes.
pub(crate) struct Draft<'s> {
    sink: DeltaSink<'s>,
    /// Boxed, since a node has room for eleven and most replies have one.
    slots: BTreeMap<u64, Box<Slot>>,
    pub(crate) stop: Option<StopReason>,
    pub(crate) usage: Usage,
    pub(crate) cost: Option<f64>,
    /// The protocol's last event has come, so a lost connection loses nothing.
    pub(crate) is_closed: bool,
}

/// Whatever a slot holds becomes blocks in the order of these fields.
#[derive(Default)]
pub(crate) struct Slot {
    pub(crate) reasoning: Option<Reasoning>,
    pub(crate) data: Option<Value>,
    pub(crate) text: String,
    pub(crate) call: Option<Call>,
}

#[derive(Default)]
pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    pub(crate) arguments: String,
}

impl<'s> Draft<'s> {
    pub(crate) fn new(sink: DeltaSink<'s>) -> Self {
        let (slots, usage) = Default::default();
        Self { sink, slots, stop: None, usage, cost: None, is_closed: false }
    }

    pub(crate) fn slot(&mut self, index: u64) -> &mut Slot {
        self.slots.entry(index).or_default()
    }

    pub(crate) fn slots(&mut self) -> impl Iterator<Item = &mut Slot> {
        self.slots.values_mut().map(Box::as_mut)
    }

    /// The number after that of the last slot.
    pub(crate) fn next_index(&self) -> u64 {
        self.slots.last_key_value().map_or(0, |(index, _)| index.saturating_add(1))
    }

    pub(crate) fn add_text(&mut self, index: u64, text: &str) {
        if !text.is_empty() {
            self.slot(index).text.push_str(text);
            (self.sink)(Delta::Text(text));
        }
    }

    pub(crate) fn reasoning(&mut self, index: u64) -> &mut Reasoning {
        self.slot(index).reasoning.get_or_insert_default()
    }

    pub(crate) fn add_reasoning(&mut self, index: u64, text: &str) {
        if !text.is_empty() {
            self.reasoning(index).text.push_str(text);
            (self.sink)(Delta::Reasoning(text));
        }
    }

    pub(crate) fn add_signature(&mut self, index: u64, signature: &str) {
        if !signature.is_empty() {
            self.reasoning(index).signature.get_or_insert_default().push_str(signature);
        }
    }

    /// Starts a call, or gives it the id or name that it lacked.
    pub(crate) fn name_call(&mut self, index: u64, id: &str, name: &str) {
        let sink = self.sink;
        let call = self.slot(index).call.get_or_insert_default();
        if call.id.is_empty() {
            call.id.push_str(id);
        }
        if call.name.is_empty() && !name.is_empty() {
            call.name.push_str(name);
            sink(Delta::ToolName(name));
        }
    }

    /// Does nothing if the slot holds no call, as for a tool that the server runs.
    pub(crate) fn add_arguments(&mut self, index: u64, json: &str) {
        let sink = self.sink;
        if let Some(call) = self.slot(index).call.as_mut().filter(|_| !json.is_empty()) {
            call.arguments.push_str(json);
            sink(Delta::ToolInput(json));
        }
    }

    pub(crate) fn finish(self) -> Result<Reply, ModelError> {
        let stop_reason = self.stop.ok_or_else(|| transient("the reply ended before it was complete"))?;
        let mut content = Vec::new();
        for Slot { reasoning, data, text, call } in self.slots.into_values().map(|slot| *slot) {
            content.extend(reasoning.map(Block::Reasoning));
            content.extend(data.map(Block::ProviderData));
            match content.last_mut() {
                _ if text.is_empty() => {}
                // On its own it would be dropped as blank, and the paragraph break with it.
                Some(Block::Text(before)) if text.trim().is_empty() => before.push_str(&text),
                _ => content.push(Block::Text(text)),
            }
            let call = call.map(|call| ToolUse::from_arguments(call.id, call.name, &call.arguments));
            content.extend(call.map(Block::ToolUse));
        }
        Ok(Reply { content, stop_reason, usage: self.usage, cost: self.cost })
    }
}

/// The sum of the counters that were sent, if any was.
pub(crate) fn sum<const N: usize>(counters: [Option<u64>; N]) -> Option<u64> {
    counters.into_iter().flatten().reduce(u64::saturating_add)
}
