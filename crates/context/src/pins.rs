//! Messages that no compaction removes.
//!
//! A pin names a message by its content and lives in the conversation's state. So it holds when messages
//! move, and is resumed and rewound with them.

use std::collections::BTreeSet;

use ring::digest::{SHA256, digest};
use serde::Deserialize;
use serde_json::json;
use strands_core::{Message, State};

use crate::Mask;

const STATE_KEY: &str = "strands.pinnedMessages";

pub(crate) struct Pins<'a> {
    names: BTreeSet<String>,
    mask: &'a Mask,
}

impl<'a> Pins<'a> {
    pub(crate) fn load(state: &State, mask: &'a Mask) -> Self {
        Self { names: BTreeSet::deserialize(state.get(STATE_KEY)).unwrap_or_default(), mask }
    }

    pub(crate) fn save(&self, state: &State) {
        state.set(STATE_KEY, json!(self.names));
    }

    pub(crate) fn holds(&self, message: &Message) -> bool {
        !self.names.is_empty() && self.name(message).is_some_and(|name| self.names.contains(&name))
    }

    pub(crate) fn set(&mut self, message: &Message, pinned: bool) {
        if let Some(name) = self.name(message) {
            if pinned {
                self.names.insert(name)
            } else {
                self.names.remove(&name)
            };
        }
    }

    /// Calls and their results share a name. The harness's own notes have none.
    fn name(&self, message: &Message) -> Option<String> {
        let calls = message.tool_uses().map(|call| &call.id);
        if let Some(id) = calls.chain(message.tool_results().map(|result| &result.id)).next() {
            return Some(id.clone());
        }
        let text = Some(message.text()).filter(|text| !text.is_empty())?;
        // Masked, because that is the text that comes back from the journal.
        let hash = digest(&SHA256, self.mask.apply(&text).as_bytes());
        Some(strands_core::text::hex(&hash.as_ref()[..8]))
    }
}
