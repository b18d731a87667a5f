//! From a session's events and history to entries.

use std::sync::Arc;

use strands_core::{Block, Event, Message, Role, ToolResult};
use strands_harness::background::TaskInfo;

use super::{Call, Entry, Level, Transcript};
use crate::markdown;

impl Transcript {
    /// Adds a saved conversation. `interruptions` are numbers of messages, in order.
    pub(crate) fn replay(&mut self, messages: &[Arc<Message>], interruptions: &[usize]) {
        for (message, count) in messages.iter().zip(1..) {
            self.add_message(message);
            message.tool_uses().for_each(|call| self.push(Entry::Call(Box::new(Call::replayed(call)))));
            message.tool_results().for_each(|result| self.record_result(result));
            if interruptions.binary_search(&count).is_ok() {
                self.note(Level::Info, "Interrupted.");
            }
        }
    }

    /// Adds what a person said, if there is anything to see in it.
    pub(crate) fn add_prompt(&mut self, blocks: &[Block]) {
        if let Some(entry) = Entry::prompt(blocks) {
            self.push(entry);
        }
    }

    /// Takes any event but a user's message.
    pub(crate) fn apply(&mut self, event: Event) {
        match event {
            Event::ModelCallStarted => self.reply_start = Some(self.slots.len()),
            Event::TextDelta { text } => match self.open_entry() {
                Some(Entry::Reply { text: reply, .. }) => reply.push_str(&text),
                _ => self.push(Entry::Reply { text, first: true }),
            },
            Event::ReasoningDelta { text } => match self.open_entry() {
                Some(Entry::Reasoning(reasoning)) => reasoning.push_str(&text),
                _ => self.push(Entry::Reasoning(text)),
            },
            Event::ReplyDiscarded => self.discard_reply(),
            Event::MessageAdded { message } if message.role == Role::Assistant => self.end_reply(&message),
            Event::MessageAdded { message } => {
                message.tool_results().for_each(|result| self.record_result(result))
            }
            Event::ToolStarted { call } => self.push(Entry::Call(Box::new(Call::started(&call)))),
            Event::ToolOutput { tool_use_id, text } => {
                self.with_call(&tool_use_id, |call| call.add_output(&text))
            }
            Event::ToolFinished { result, change } => {
                self.with_call(&result.id, |call| call.finish(&result, change.as_deref()));
            }
            Event::Nested { tool_use_id, event } => {
                if let Event::Warning { text } = &*event {
                    self.note(Level::Warning, text);
                }
                self.with_call(&tool_use_id, |call| call.add_nested(*event));
            }
            Event::Notice { text } => self.note(Level::Info, text),
            Event::Warning { text } => self.note(Level::Warning, text),
            _ => {}
        }
    }

    pub(crate) fn update_task(&mut self, task: &TaskInfo) {
        self.with_call(&task.tool_use_id, |call| call.set_task(task.status));
    }

    /// Stops the clocks of a turn that is over. Tasks in the background go on.
    pub(crate) fn end_turn(&mut self) {
        self.close_reply();
        for slot in self.slots.iter_mut().rev().filter(|slot| slot.entry.is_moving()) {
            if let Entry::Call(call) = slot.edit() {
                call.abandon();
            }
        }
    }

    pub(crate) fn call(&self, id: &str) -> Option<&Call> {
        self.entries().rev().find_map(|entry| match entry {
            Entry::Call(call) if call.id == id => Some(&**call),
            _ => None,
        })
    }

    pub(crate) fn with_call(&mut self, id: &str, change: impl FnOnce(&mut Call)) {
        let slot = self
            .slots
            .iter_mut()
            .rev()
            .find(|slot| matches!(&slot.entry, Entry::Call(call) if call.id == id));
        if let Some(Entry::Call(call)) = slot.map(|slot| slot.edit()) {
            change(call);
        }
    }

    /// Moves the finished blocks of a streamed reply into an entry of their own, so that only the last one is
    /// parsed again when more arrives.
    pub(super) fn split_reply(&mut self) {
        let Some(slot) =
            self.slots.last_mut().filter(|slot| slot.layout.is_none() && self.reply_start.is_some())
        else {
            return;
        };
        if let Entry::Reply { text, .. } = &mut slot.entry {
            let mut rest = markdown::split_settled(text);
            *text = rest.remove(0);
            rest.into_iter().for_each(|text| self.push(Entry::Reply { text, first: false }));
        }
    }

    fn add_message(&mut self, message: &Message) {
        if message.role == Role::User {
            return self.add_prompt(&message.content);
        }
        for block in &message.content {
            if let Block::Reasoning(reasoning) = block {
                self.push(Entry::Reasoning(reasoning.text.clone()));
            }
        }
        let text = message.text();
        if !text.is_empty() {
            self.push(Entry::Reply { text, first: true });
        }
    }

    /// The history has the last word: a reply may have come whole, or a hook may have changed it.
    fn end_reply(&mut self, message: &Message) {
        let start = self.reply_start.unwrap_or(self.slots.len());
        let streamed = self.slots[start..].iter().filter_map(|slot| match &slot.entry {
            Entry::Reply { text, .. } => Some(text.as_str()),
            _ => None,
        });
        if streamed.collect::<String>().trim() != message.text().trim() {
            self.discard_reply();
            self.add_message(message);
        }
        // The result of a task is delivered as a call that no model made and that never starts.
        if message.metadata.is_none() {
            message.tool_uses().for_each(|call| self.push(Entry::Call(Box::new(Call::recorded(call)))));
        }
        self.close_reply();
    }

    fn close_reply(&mut self) {
        self.split_reply();
        self.reply_start = None;
        self.touch_last();
    }

    fn discard_reply(&mut self) {
        let Some(start) = self.reply_start else { return };
        let is_reply = |entry: &Entry| matches!(entry, Entry::Reply { .. } | Entry::Reasoning(_));
        self.slots.extract_if(start.max(self.printed).., |slot| is_reply(&slot.entry)).for_each(drop);
        if self.printed > start {
            self.note(Level::Info, "That reply was discarded.");
        }
        self.reply_start = Some(self.slots.len());
    }

    fn record_result(&mut self, result: &ToolResult) {
        self.with_call(&result.id, |call| call.record(result));
    }

    fn open_entry(&mut self) -> Option<&mut Entry> {
        let start = *self.reply_start.get_or_insert(self.slots.len());
        self.slots[start..].last_mut().map(|slot| slot.edit())
    }
}
