//! A conversation is the sum of its changes.
//!
//! The same [`Conversation::apply`] builds it live and on resume, so what was recorded is what the model saw.
//!
//! Invariants: a change is recorded before it takes effect, so a tool call is on record before the tool
//! runs. Each call gets exactly one result, in call order, in the next message. A call that has none when
//! the conversation moves on is reported as interrupted and is never run again.

use std::collections::HashSet;
use std::io;
use std::sync::Arc;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::{
    AgentError, Block, Event, Message, RequestCache, ResultBlock, Role, Run, State, ToolResult, ToolUse,
};

const INTERRUPTED: &str =
    "The call was interrupted before it returned. It may have had effects: check before you repeat it.";
/// An id this short may be a counter that starts again, so it stays taken after its call has left the history.
const MAX_COUNTER_ID_LEN: usize = "call_99".len();

/// One step in the life of a conversation. This is part of the journal format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Change {
    /// Appends a message that holds no tool results.
    Message(Arc<Message>),
    /// Answers one call of the last message. The last answer appends the message that holds them all.
    ToolResult(ToolResult),
    /// Puts `messages` in place of those from `start` up to but excluding `end`, as compaction does.
    Replace {
        /// The index of the first message that goes.
        start: usize,
        /// The index after the last.
        end: usize,
        /// What takes their place.
        messages: Vec<Arc<Message>>,
    },
    /// Turns images and documents into notes, in the message at `start` and all after it.
    DropMedia {
        /// The index of the first message that is changed.
        start: usize,
    },
    /// Removes reasoning and provider data from every message.
    DropReasoning {},
    /// Sets a [`State`] value.
    State {
        /// Its name.
        key: String,
        /// Its new value.
        value: Value,
    },
}

/// Makes changes durable.
#[async_trait]
pub trait Recorder: Send + Sync {
    /// Stores a change so that it survives the death of this process.
    async fn record(&self, change: &Change) -> io::Result<()>;
}

/// A change that does not fit the conversation.
#[derive(Debug, thiserror::Error)]
#[error("cannot replace messages {start} to {end} of {len}: {reason}")]
pub struct InvalidChange {
    start: usize,
    end: usize,
    len: usize,
    reason: &'static str,
}

/// The messages that the model sees, and the state that goes with them.
#[derive(Default)]
pub struct Conversation {
    /// Tools borrow this list for the length of a call; it is copied only if one outlives its step.
    messages: Arc<Vec<Arc<Message>>>,
    /// One slot for each call of the last message, while any is unanswered.
    open_calls: Vec<(String, Option<ToolResult>)>,
    call_ids: HashSet<String>,
    /// The size that the provider last reported, unless the history was rewritten since.
    reported_tokens: Option<u64>,
    unreported_tokens: u64,
    state: State,
    cache: RequestCache,
    recorder: Option<Arc<dyn Recorder>>,
}

impl Conversation {
    /// Sends later changes to `recorder`.
    pub fn record_to(&mut self, recorder: Arc<dyn Recorder>) {
        self.recorder = Some(recorder);
    }

    /// The history.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// The values kept beside the history.
    pub fn state(&self) -> &State {
        &self.state
    }

    /// Whether the history can be cut just before `index` without parting a call from its result.
    pub fn can_cut_at(&self, index: usize) -> bool {
        match self.messages.get(index) {
            Some(message) => message.tool_results().next().is_none(),
            None => index == self.messages.len() && self.open_calls.is_empty(),
        }
    }

    /// The size of the next request. `prompt_tokens` estimates the system prompt and tools, for use until
    /// the provider has reported a size.
    pub fn context_tokens(&self, prompt_tokens: u64) -> u64 {
        self.reported_tokens.unwrap_or(prompt_tokens).saturating_add(self.unreported_tokens)
    }

    /// Records a change and applies it. Returns the messages that it appended, and tells the run of them.
    pub(crate) async fn commit(
        &mut self,
        change: Change,
        run: &Run,
    ) -> Result<Vec<Arc<Message>>, AgentError> {
        self.check(&change)?;
        self.record_state(run).await?;
        self.record(&change).await?;
        let appends = matches!(change, Change::Message(_) | Change::ToolResult(_));
        let known = self.messages.len();
        self.apply(change)?;
        let added = if appends { self.messages[known..].to_vec() } else { Vec::new() };
        added.iter().for_each(|message| run.emit(Event::MessageAdded { message: message.clone() }));
        Ok(added)
    }

    /// Records the state values that changed since the last commit.
    pub(crate) async fn record_state(&mut self, run: &Run) -> Result<(), AgentError> {
        while let Some((key, value)) = self.state.take_unrecorded() {
            self.record(&Change::State { key: key.clone(), value: value.clone() }).await?;
            run.emit(Event::StateChanged { key, value });
        }
        Ok(())
    }

    /// Applies a change without recording it, as resuming does.
    pub fn apply(&mut self, change: Change) -> Result<(), InvalidChange> {
        self.check(&change)?;
        match change {
            Change::Message(message) => {
                self.close_calls();
                self.open_calls = message.tool_uses().map(|call| (call.id.clone(), None)).collect();
                self.push(message);
            }
            Change::ToolResult(result) => {
                if let Some((_, slot)) = self.open_calls.iter_mut().find(|(id, _)| *id == result.id) {
                    slot.get_or_insert(result);
                }
                if self.open_calls.iter().all(|(_, slot)| slot.is_some()) {
                    self.close_calls();
                }
            }
            Change::Replace { start, end, messages } => {
                self.rewrite(|history| drop(history.splice(start..end, messages)));
            }
            Change::DropMedia { start } => self.rewrite(|history| {
                for message in history.iter_mut().skip(start).filter(|message| has_media(message)) {
                    Arc::make_mut(message).content.iter_mut().for_each(replace_media);
                }
            }),
            Change::DropReasoning {} => self.rewrite(|history| {
                for message in history.iter_mut().filter(|message| message.content.iter().any(is_reasoning)) {
                    Arc::make_mut(message).content.retain(|block| !is_reasoning(block));
                }
                history.retain(|message| !message.content.is_empty());
            }),
            Change::State { key, value } => self.state.restore(key, value),
        }
        Ok(())
    }

    /// The calls of the last message that have no result yet, as results that say so.
    pub(crate) fn interrupted_results(&self) -> Vec<ToolResult> {
        let unanswered = self.open_calls.iter().filter(|(_, slot)| slot.is_none());
        unanswered.map(|(id, _)| ToolResult::error(id, INTERRUPTED)).collect()
    }

    /// The calls of the last message that have no result yet.
    pub(crate) fn unanswered_calls(&self) -> Vec<ToolUse> {
        let calls = self.messages.last().into_iter().flat_map(|message| message.tool_uses());
        calls
            .zip(&self.open_calls)
            .filter(|(_, (_, slot))| slot.is_none())
            .map(|(call, _)| call.clone())
            .collect()
    }

    /// The change that might get a request accepted after its media was refused: first what the provider
    /// has not seen before, then the rest.
    pub(crate) fn without_media(&self) -> Option<Change> {
        let newest = self.messages.iter().rposition(|message| has_media(message))?;
        let unseen = self.messages.iter().rposition(|message| message.role == Role::Assistant);
        Some(Change::DropMedia { start: unseen.filter(|&reply| reply < newest).unwrap_or(0) })
    }

    /// The change that might get a request accepted after its reasoning was refused.
    pub(crate) fn without_reasoning(&self) -> Option<Change> {
        let mut blocks = self.messages.iter().flat_map(|message| &message.content);
        blocks.any(is_reasoning).then_some(Change::DropReasoning {})
    }

    pub(crate) fn has_call_id(&self, id: &str) -> bool {
        self.call_ids.contains(id)
    }

    pub(crate) fn snapshot(&self) -> Arc<Vec<Arc<Message>>> {
        self.messages.clone()
    }

    pub(crate) fn request_parts(&mut self) -> (&[Arc<Message>], &mut RequestCache) {
        (&self.messages, &mut self.cache)
    }

    async fn record(&self, change: &Change) -> Result<(), AgentError> {
        match &self.recorder {
            Some(recorder) => recorder.record(change).await.map_err(AgentError::Record),
            None => Ok(()),
        }
    }

    fn check(&self, change: &Change) -> Result<(), InvalidChange> {
        let &Change::Replace { start, end, .. } = change else { return Ok(()) };
        let len = self.messages.len();
        let reason = if start > end || end > len {
            "out of range"
        } else if !self.can_cut_at(start) || !self.can_cut_at(end) {
            "a tool call would lose its result"
        } else {
            return Ok(());
        };
        Err(InvalidChange { start, end, len, reason })
    }

    fn close_calls(&mut self) {
        let results = self
            .open_calls
            .drain(..)
            .map(|(id, slot)| Block::ToolResult(slot.unwrap_or_else(|| ToolResult::error(id, INTERRUPTED))));
        let content: Vec<_> = results.collect();
        if !content.is_empty() {
            self.push(Arc::new(Message::user(content)));
        }
    }

    fn push(&mut self, message: Arc<Message>) {
        self.call_ids.extend(message.tool_uses().map(|call| call.id.clone()));
        let usage = message.metadata.as_ref().map(|metadata| metadata.usage);
        match usage.filter(|usage| usage.input_tokens.is_some_and(|tokens| tokens > 0)) {
            Some(usage) => (self.reported_tokens, self.unreported_tokens) = (usage.total_tokens(), 0),
            None => self.unreported_tokens += message.estimate_tokens(),
        }
        Arc::make_mut(&mut self.messages).push(message);
    }

    fn rewrite(&mut self, edit: impl FnOnce(&mut Vec<Arc<Message>>)) {
        edit(Arc::make_mut(&mut self.messages));
        self.call_ids.retain(|id| id.len() <= MAX_COUNTER_ID_LEN);
        self.call_ids
            .extend(self.messages.iter().flat_map(|message| message.tool_uses()).map(|call| call.id.clone()));
        self.cache.clear();
        self.reported_tokens = None;
        self.unreported_tokens = self.messages.iter().map(|message| message.estimate_tokens()).sum();
    }
}

fn is_reasoning(block: &Block) -> bool {
    matches!(block, Block::Reasoning(_) | Block::ProviderData(_))
}

fn has_media(message: &Message) -> bool {
    message.content.iter().any(|block| match block {
        Block::Image(_) | Block::Document(_) => true,
        Block::ToolResult(result) => result.content.iter().any(is_media_result),
        _ => false,
    })
}

fn is_media_result(block: &ResultBlock) -> bool {
    matches!(block, ResultBlock::Image(_) | ResultBlock::Document(_))
}

fn replace_media(block: &mut Block) {
    const NOTE: &str = "[An image or document was here. The model provider refused it, so it was removed.]";
    match block {
        Block::Image(_) | Block::Document(_) => *block = NOTE.into(),
        Block::ToolResult(result) => {
            for part in result.content.iter_mut().filter(|part| is_media_result(part)) {
                *part = ResultBlock::Text(NOTE.into());
            }
        }
        _ => {}
    }
}
