//! Turns what a model sent into a message that every provider will accept back.

use std::collections::HashSet;

use crate::{Block, Conversation, Reply, StopReason, ToolUse};

/// The shortest limits among providers.
const MAX_ID_LEN: usize = 40;
const MAX_NAME_LEN: usize = 64;

/// Drops blank text, disarms the calls of a reply that was cut short, and settles the stop reason.
pub(crate) fn normalize(reply: &mut Reply, conversation: &Conversation) {
    use StopReason::*;
    reply.content.retain(|block| !block.is_blank());
    let mut ids = HashSet::new();
    for block in &mut reply.content {
        let Block::ToolUse(call) = block else { continue };
        if matches!(reply.stop_reason, EndTurn | ToolUse | StopSequence | PauseTurn) {
            call.make_portable(|id| conversation.has_call_id(id) || !ids.insert(id.to_owned()));
            reply.stop_reason = ToolUse;
        } else {
            let note = format!("[A call to `{}` was cut off and did not run.]", call.name);
            *block = Block::injected("loop", note);
        }
    }
}

impl ToolUse {
    /// Gives the call an id and a name that every provider accepts. `is_taken` is asked about the old id.
    pub fn make_portable(&mut self, is_taken: impl FnOnce(&str) -> bool) {
        if !is_portable(&self.id, MAX_ID_LEN) || is_taken(&self.id) {
            self.id = Self::new_id();
        }
        if !Self::is_legal_name(&self.name) {
            let legal = self.name.chars().map(|c| if is_portable_char(c) { c } else { '_' });
            self.name = std::iter::once('_').chain(legal).take(MAX_NAME_LEN).collect();
        }
    }

    /// Whether every provider accepts a tool of this name.
    pub fn is_legal_name(name: &str) -> bool {
        is_portable(name, MAX_NAME_LEN) && name.starts_with(starts_name)
    }

    /// An id that no other call has.
    pub fn new_id() -> String {
        format!("call_{:016x}", fastrand::u64(..))
    }
}

fn is_portable(word: &str, max_len: usize) -> bool {
    (1..=max_len).contains(&word.len()) && word.chars().all(is_portable_char)
}

fn is_portable_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

fn starts_name(c: char) -> bool {
    c.is_ascii_alphabetic() || c == '_'
}
