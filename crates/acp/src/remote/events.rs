//! From an agent's `session/update` notifications to our events.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{
    Block, Event, FileChange, Message, ResultBlock, Role, Spend, ToolResult, ToolStatus, ToolUse, Usage,
};
use strands_harness::plugins::todos;

/// Follows a turn, or a conversation that is being replayed.
#[derive(Default)]
pub(super) struct Translator {
    /// The message whose chunks are arriving.
    speech: Option<(Role, String)>,
    /// The text of the agent's last message.
    answer: String,
    /// Calls that have not ended: all that was said of each, and whether it has been shown.
    calls: Vec<(Value, bool)>,
    events: Vec<Event>,
}

impl Translator {
    /// The events that have come about since the last call.
    pub(super) fn drain(&mut self) -> Vec<Event> {
        std::mem::take(&mut self.events)
    }

    pub(super) fn take(&mut self, update: &Value) {
        let text = || content_text(&update["content"]);
        match update["sessionUpdate"].as_str().unwrap_or_default() {
            "user_message_chunk" => self.speak(Role::User).push_str(&text()),
            "agent_message_chunk" => {
                self.speak(Role::Assistant).push_str(&text());
                self.events.push(Event::TextDelta { text: text() });
            }
            "agent_thought_chunk" => {
                self.speak(Role::Assistant);
                self.events.push(Event::ReasoningDelta { text: text() });
            }
            "tool_call" => self.follow_call(update),
            // One about a call that has ended adds nothing that can still be shown.
            "tool_call_update" if self.position(update).is_some() => self.follow_call(update),
            "plan" => {
                let todo = |entry: &Value| json!({"content": entry["content"], "status": entry["status"]});
                let value = update["entries"].as_array().into_iter().flatten().map(todo).collect();
                self.events.push(Event::StateChanged { key: todos::STATE_KEY.into(), value });
            }
            "usage_update" => {
                let sizes = update["used"].as_u64().zip(update["size"].as_u64());
                self.events.extend(sizes.map(|(tokens, window)| Event::ContextUsed { tokens, window }));
            }
            "notice" => {
                let text = update["title"].as_str().unwrap_or_default().to_owned();
                let is_info = update["severity"] == "info";
                self.events.push(if is_info { Event::Notice { text } } else { Event::Warning { text } });
            }
            _ => {}
        }
    }

    /// The call that a question is about, and the change that it would make.
    pub(super) fn asked_about(&mut self, update: &Value) -> (ToolUse, Option<FileChange>) {
        let index = self.merge(update);
        self.show(index);
        let call = &mut self.calls[index].0;
        let asked = (tool_use(call), change(call));
        // It described the question, and must not pass for the result.
        call["content"].take();
        asked
    }

    /// Closes what is open, and gives the agent's last words.
    pub(super) fn finish(&mut self) -> String {
        self.end_speech();
        while !self.calls.is_empty() {
            self.calls[0].0["content"] =
                json!([{"content": {"text": "The turn ended before this call did."}}]);
            self.end_call(0, ToolStatus::Error);
        }
        std::mem::take(&mut self.answer)
    }

    /// All that was taken, as a conversation.
    pub(super) fn into_history(mut self) -> Vec<Arc<Message>> {
        self.finish();
        let message = |event| match event {
            Event::MessageAdded { message } => Some(message),
            Event::ToolStarted { call } => Some(Message::assistant(vec![Block::ToolUse(call)]).into()),
            Event::ToolFinished { result, .. } => Some(Message::user(vec![Block::ToolResult(result)]).into()),
            _ => None,
        };
        self.events.into_iter().filter_map(message).collect()
    }

    fn speak(&mut self, role: Role) -> &mut String {
        if self.speech.as_ref().is_none_or(|(speaker, _)| *speaker != role) {
            self.end_speech();
            self.events.extend((role == Role::Assistant).then_some(Event::ModelCallStarted));
        }
        &mut self.speech.get_or_insert((role, String::new())).1
    }

    fn end_speech(&mut self) {
        let Some((role, text)) = self.speech.take() else { return };
        if role == Role::Assistant && !text.trim().is_empty() {
            self.answer.clone_from(&text);
        }
        let message = Message { role, content: vec![Block::Text(text)], metadata: None }.into();
        self.events.push(Event::MessageAdded { message });
    }

    fn position(&self, update: &Value) -> Option<usize> {
        self.calls.iter().position(|(call, _)| call["toolCallId"] == update["toolCallId"])
    }

    fn merge(&mut self, update: &Value) -> usize {
        let index = self.position(update).unwrap_or_else(|| {
            self.calls.push((json!({}), false));
            self.calls.len() - 1
        });
        let fields = update.as_object().into_iter().flatten().filter(|(_, value)| !value.is_null());
        fields.for_each(|(key, value)| self.calls[index].0[key] = value.clone());
        index
    }

    fn follow_call(&mut self, update: &Value) {
        let index = self.merge(update);
        let call = &self.calls[index].0;
        let has_input = call["rawInput"].as_object().is_some_and(|input| !input.is_empty());
        match call["status"].as_str().unwrap_or("pending") {
            "completed" => self.end_call(index, ToolStatus::Success),
            "failed" => self.end_call(index, ToolStatus::Error),
            // Its input may still be streaming.
            "pending" if !has_input => {}
            _ => self.show(index),
        }
    }

    fn show(&mut self, index: usize) {
        if !std::mem::replace(&mut self.calls[index].1, true) {
            self.end_speech();
            self.events.push(Event::ToolStarted { call: tool_use(&self.calls[index].0) });
        }
    }

    fn end_call(&mut self, index: usize, status: ToolStatus) {
        self.show(index);
        let (call, _) = self.calls.remove(index);
        let text = match (call_text(&call), &call["rawOutput"]) {
            (text, Value::String(raw)) if text.is_empty() => raw.clone(),
            (text, raw) if text.is_empty() && !raw.is_null() => raw.to_string(),
            (text, _) => text,
        };
        let result = ToolResult { id: tool_use(&call).id, status, content: vec![ResultBlock::Text(text)] };
        self.events.push(Event::ToolFinished { result, change: change(&call).map(Arc::new) });
    }
}

/// What the response to a prompt says that the turn consumed.
pub(super) fn spend(response: &Value) -> Spend {
    let count = |key: &str| response["usage"][key].as_u64();
    let usage = Usage {
        input_tokens: count("inputTokens"),
        output_tokens: count("outputTokens"),
        cache_read_input_tokens: count("cachedReadTokens"),
        cache_write_input_tokens: count("cachedWriteTokens"),
    };
    Spend { usage, cost: None }
}

/// The text in a call's content, less the code fences that agents put around output.
pub(super) fn call_text(call: &Value) -> String {
    let unfenced = |text: String| {
        let fence = &text[..text.len() - text.trim_start_matches('`').len()];
        let body = text.split_once('\n').and_then(|(_, rest)| rest.trim_end().strip_suffix(fence));
        body.filter(|_| fence.len() >= 3).map_or_else(|| text.clone(), |body| body.trim_end().to_owned())
    };
    let parts = call["content"].as_array().into_iter().flatten().filter(|part| part["content"].is_object());
    parts.map(|part| unfenced(content_text(&part["content"]))).collect::<Vec<_>>().join("\n")
}

fn content_text(content: &Value) -> String {
    let named = [&content["text"], &content["resource"]["text"], &content["uri"]];
    let kind = || format!("[{}]", content["type"].as_str().unwrap_or("content"));
    named.into_iter().find_map(Value::as_str).map_or_else(kind, str::to_owned)
}

fn tool_use(call: &Value) -> ToolUse {
    let name = ["name", "title", "kind"].into_iter().find_map(|key| call[key].as_str()).unwrap_or("tool");
    let input = match &call["rawInput"] {
        Value::Null => json!({}),
        input @ Value::Object(_) => input.clone(),
        input => json!({ "input": input }),
    };
    ToolUse::new(call["toolCallId"].as_str().unwrap_or_default(), name, input)
}

/// Only if there is exactly one, since a preview must not stand for more than it shows.
fn change(call: &Value) -> Option<FileChange> {
    let mut diffs = call["content"].as_array()?.iter().filter(|part| part["type"] == "diff");
    let diff = diffs.next().filter(|_| diffs.next().is_none())?;
    let before = diff["oldText"].as_str().map(str::to_owned);
    Some(FileChange { path: diff["path"].as_str()?.into(), before, after: diff["newText"].as_str()?.into() })
}
