//! Replays a journal's records into the session as it now stands.

use std::sync::Arc;

use serde_json::{Map, Value};
use strands_core::{Change, Conversation, Message, Spend, StopReason};

use super::journal::{Contents, Record};

/// A session as its journal describes it.
#[derive(Default)]
pub struct History {
    /// The conversation as it stands, after any rewinds.
    pub conversation: Conversation,
    /// The turns that are part of the conversation, oldest first. The first is turn 1.
    pub turns: Vec<Turn>,
    /// The latest rewind with a note, unless a turn has followed it.
    pub rewind: Option<Rewind>,
    /// For each turn that was cancelled or cut short, the number of messages up to its end.
    pub interruptions: Vec<usize>,
    /// Everything consumed, rewound turns included.
    pub spend: Spend,
    /// What could not be read.
    pub warnings: Vec<String>,
    /// The latest note on the changes that wait in the shell sandbox. It may come before any turn.
    pub(crate) staged: Value,
}

/// One prompt and all that followed from it.
#[derive(Debug, Clone, PartialEq)]
pub struct Turn {
    /// The start of what the user asked.
    pub prompt: String,
    /// RFC 3339.
    pub started_at: String,
    /// What [`Session::note`](super::Session::note) attached. A later value replaces an earlier one.
    pub notes: Map<String, Value>,
    /// The session just before the turn.
    pub before: Point,
}

/// A rewind that can be undone.
#[derive(Debug, Clone, PartialEq)]
pub struct Rewind {
    /// What [`Session::rewind`](super::Session::rewind) was given.
    pub note: Value,
    /// The session just before the rewind.
    pub before: Point,
}

/// A moment that a session can be rewound to.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Point(pub(super) usize);

impl History {
    pub(super) fn replay(Contents { mut records, torn_bytes }: Contents) -> Self {
        let mut history = Self::default();
        if torn_bytes > 0 {
            history
                .warnings
                .push("the session's last record was cut off while it was saved; the rest is intact".into());
        }
        for record in records.iter().flatten() {
            if let Record::TurnEnded { spend, .. } | Record::Spent(spend) = record {
                history.spend += *spend;
            }
        }
        let (mut damaged, mut is_in_turn) = (Vec::new(), false);
        for position in live_positions(&records) {
            let before = Point(position.saturating_sub(1));
            match records[position].take() {
                Some(Record::Change(change)) => {
                    history.follow(&change);
                    if history.conversation.apply(change).is_err() {
                        damaged.push(position + 1);
                    }
                }
                Some(Record::TurnStarted { at, prompt }) => {
                    if std::mem::replace(&mut is_in_turn, true) {
                        history.interrupt();
                    }
                    history.rewind = None;
                    history.turns.push(Turn { prompt, started_at: at, notes: Map::new(), before });
                }
                Some(Record::Note { key, value }) => {
                    if key.starts_with(crate::sandbox::NOTE_PREFIX) {
                        history.staged.clone_from(&value);
                    }
                    if let Some(turn) = history.turns.last_mut() {
                        turn.notes.insert(key, value);
                    }
                }
                Some(Record::Rewind { note, .. }) if !note.is_null() => {
                    history.rewind = Some(Rewind { note, before })
                }
                Some(Record::TurnEnded { stop_reason, .. }) => {
                    is_in_turn = false;
                    if stop_reason == Some(StopReason::Cancelled) {
                        history.interrupt();
                    }
                }
                Some(Record::Session { .. } | Record::Spent(_) | Record::Rewind { .. }) => {}
                None => damaged.push(position + 1),
            }
        }
        if is_in_turn {
            history.interrupt();
        }
        if let Some(line) = damaged.first() {
            let count = damaged.len();
            history
                .warnings
                .push(format!("skipped {count} damaged record(s) of the session, from line {line}"));
        }
        history
    }

    fn interrupt(&mut self) {
        self.interruptions.push(self.conversation.messages().len());
    }

    /// Keeps each interruption beside its message, and drops those inside what is summarized.
    fn follow(&mut self, change: &Change) {
        if let Change::Replace { start, end, messages } = change
            && start + messages.len() != *end
        {
            self.interruptions.retain(|at| at <= start || at > end);
            self.interruptions
                .iter_mut()
                .filter(|at| **at > *end)
                .for_each(|at| *at = *at - end + start + messages.len());
        }
    }
}

/// Each prompt and reply that no rewind took back, as it was before any compaction.
pub(super) fn transcript(Contents { mut records, .. }: Contents) -> Vec<Arc<Message>> {
    let positions = live_positions(&records);
    let message = |position: usize| match records[position].take() {
        Some(Record::Change(Change::Message(message))) => Some(message),
        _ => None,
    };
    positions.into_iter().filter_map(message).collect()
}

/// The positions of the records that lead to the last one, in order: rewinds skip what they undid.
fn live_positions(records: &[Option<Record>]) -> Vec<usize> {
    let parent = |&position: &usize| match records[position] {
        Some(Record::Rewind { to, .. }) if to < position => Some(to),
        _ => position.checked_sub(1),
    };
    let mut positions: Vec<_> = std::iter::successors(records.len().checked_sub(1), parent).collect();
    positions.reverse();
    positions
}
