//! Chooses the messages that a compaction removes.
//!
//! Invariants: a call goes or stays with its result. Pinned messages stay, and so does a prompt that the
//! model has not answered.

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use strands_core::{Block, Message, Role};

use crate::Keep;
use crate::pins::Pins;

/// Prompts of this size stay however little room there is.
const SMALL_PROMPT_TOKENS: u64 = 500;

#[derive(Clone, Copy, Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub(crate) enum MessageType {
    Tools,
    Messages,
    #[default]
    All,
}

/// Says of each older message whether it goes, or is empty if nothing worth removing does.
///
/// `room` is how many tokens the whole history may take. Well under that stays, or the next compaction
/// would follow at once.
pub(crate) fn removals(
    messages: &[Arc<Message>],
    pins: &Pins,
    keep: Keep,
    kind: MessageType,
    room: u64,
) -> Vec<bool> {
    let len = messages.len();
    let sizes: Vec<_> = messages.iter().map(|message| message.estimate_tokens()).collect();
    let last_prompt = messages.iter().rposition(|message| is_prompt(message));
    let last_reply = messages.iter().rposition(|message| message.role == Role::Assistant);

    let mut stays: Vec<_> = messages.iter().map(|message| pins.holds(message)).collect();
    let first_prompt = messages.first().filter(|first| is_prompt(first)).map(|_| 0);
    let mut prompt_room = room / 2;
    for index in last_prompt.into_iter().chain(first_prompt) {
        if sizes[index] <= prompt_room.max(SMALL_PROMPT_TOKENS) {
            stays[index] = true;
            prompt_room = prompt_room.saturating_sub(sizes[index]);
        }
    }

    let newest = match last_prompt {
        Some(unanswered) if last_prompt > last_reply => unanswered,
        _ if keep == Keep::Nothing => len,
        _ => last_reply.unwrap_or(0),
    };
    let (count, target) = match keep {
        Keep::Messages(count) => (count, room / 2),
        Keep::Percent(percent) => (len * percent / 100, room / 4 * 3),
        Keep::Nothing => (0, 0),
    };
    let is_result =
        |index: usize| messages.get(index).is_some_and(|message| message.tool_results().next().is_some());
    let mut cut = len.saturating_sub(count).min(newest);
    cut = cut.saturating_sub(usize::from(is_result(cut)));
    let mut kept: u64 =
        (0..len).filter(|&index| index >= cut || stays[index]).map(|index| sizes[index]).sum();
    while cut < newest && (kept > target || is_result(cut)) {
        kept -= if stays[cut] { 0 } else { sizes[cut] };
        cut += 1;
    }

    let goes = |index: usize| !stays[index] && kind.covers(&messages[index]);
    let worthwhile = (0..cut).any(|index| goes(index) && !is_note(&messages[index]));
    if worthwhile { (0..cut).map(goes).collect() } else { Vec::new() }
}

impl MessageType {
    pub(crate) fn covers(self, message: &Message) -> bool {
        let is_tool_traffic = message.tool_uses().next().is_some() || message.tool_results().next().is_some();
        self == Self::All || is_tool_traffic == (self == Self::Tools)
    }
}

/// Whether a person, or a delegating agent, wrote this.
pub(crate) fn is_prompt(message: &Message) -> bool {
    let is_theirs = |block: &Block| matches!(block, Block::Text(_) | Block::Image(_) | Block::Document(_));
    message.role == Role::User && message.content.iter().any(is_theirs)
}

/// Whether the harness wrote all of this.
pub(crate) fn is_note(message: &Message) -> bool {
    message.content.iter().all(|block| matches!(block, Block::Injected { .. }))
}
