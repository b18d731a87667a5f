//! Gives a model's pieces their starts, stops and ids, and gathers them into messages.
//!
//! Invariant: whatever starts also stops, even if the connection is cut.

use strands_core::{Message, Role};

use crate::{BidiEvent, ModelEvent};

#[derive(Default)]
pub(super) struct Framer {
    /// To be told.
    pub(super) events: Vec<BidiEvent>,
    /// To be added to the history.
    pub(super) messages: Vec<Message>,
    response: Option<String>,
    open: Vec<Content>,
    ids: u64,
}

struct Content {
    kind: Kind,
    id: String,
    text: String,
}

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    Audio,
    Text,
    Reasoning,
    Transcript(Role),
}

const UTTERANCE: Kind = Kind::Transcript(Role::User);

impl Framer {
    /// Whether either side is in the middle of speaking.
    pub(super) fn is_busy(&self) -> bool {
        self.response.is_some() || !self.open.is_empty()
    }

    pub(super) fn take(&mut self, event: ModelEvent) {
        let event = match event {
            ModelEvent::Audio(audio) => {
                BidiEvent::AudioDelta { content_id: self.extend(Kind::Audio, ""), audio }
            }
            ModelEvent::Text(delta) => {
                BidiEvent::TextDelta { content_id: self.extend(Kind::Text, &delta), delta }
            }
            ModelEvent::Reasoning(delta) => {
                BidiEvent::ReasoningDelta { content_id: self.extend(Kind::Reasoning, &delta), delta }
            }
            ModelEvent::Transcript(role, delta) => BidiEvent::TranscriptDelta {
                content_id: self.extend(Kind::Transcript(role), &delta),
                role,
                delta,
            },
            ModelEvent::ToolUses(tool_uses) => {
                self.start_response();
                // What was said before the calls comes before them in the history.
                self.close(|kind| kind != UTTERANCE);
                BidiEvent::ToolUseBlocks { tool_uses }
            }
            ModelEvent::BargeIn => {
                self.events.push(BidiEvent::BargeIn);
                return self.stop_response();
            }
            ModelEvent::Usage(usage) => usage.into(),
            ModelEvent::Warning(text) => BidiEvent::Warning { text },
            ModelEvent::ResponseStart => return self.start_response(),
            ModelEvent::ResponseStop => return self.stop_response(),
            ModelEvent::UtteranceStop => return self.close(|kind| kind == UTTERANCE),
            ModelEvent::Ready | ModelEvent::Resumable(_) | ModelEvent::Expiring => return,
        };
        self.events.push(event);
    }

    /// The connection has ended.
    pub(super) fn close_all(&mut self) {
        self.close(|_| true);
        self.stop_response();
    }

    fn start_response(&mut self) {
        if self.response.is_none() {
            let response_id = self.new_id("response");
            self.response = Some(response_id.clone());
            self.events.push(BidiEvent::ResponseStart { response_id });
        }
    }

    fn stop_response(&mut self) {
        self.close(|kind| kind != UTTERANCE);
        self.events.extend(self.response.take().map(|response_id| BidiEvent::ResponseStop { response_id }));
    }

    /// Adds to the open content of this kind, which it starts if there is none, and gives its id.
    fn extend(&mut self, kind: Kind, delta: &str) -> String {
        if let Some(content) = self.open.iter_mut().find(|content| content.kind == kind) {
            content.text.push_str(delta);
            return content.id.clone();
        }
        if kind != UTTERANCE {
            self.start_response();
        }
        let id = self.new_id("content");
        let content_id = id.clone();
        self.events.push(match kind {
            Kind::Audio => BidiEvent::AudioStart { content_id },
            Kind::Text => BidiEvent::TextStart { content_id },
            Kind::Reasoning => BidiEvent::ReasoningStart { content_id },
            Kind::Transcript(role) => BidiEvent::TranscriptStart { role, content_id },
        });
        self.open.push(Content { kind, id: id.clone(), text: delta.to_owned() });
        id
    }

    fn close(&mut self, chosen: impl Fn(Kind) -> bool) {
        for Content { kind, id, text } in self.open.extract_if(.., |content| chosen(content.kind)) {
            let (content_id, words) = (id.clone(), vec![text.trim().into()]);
            match kind {
                Kind::Audio => self.events.push(BidiEvent::AudioStop { content_id }),
                Kind::Text => {
                    self.messages.push(Message::assistant(words));
                    self.events.push(BidiEvent::TextStop { content_id });
                    self.events.push(BidiEvent::TextBlock { text, content_id: id });
                }
                Kind::Reasoning => {
                    self.events.push(BidiEvent::ReasoningStop { content_id });
                    self.events.push(BidiEvent::ReasoningBlock { text, content_id: id });
                }
                Kind::Transcript(role) => {
                    self.messages.push(Message { role, ..Message::user(words) });
                    self.events.push(BidiEvent::TranscriptStop { role, content_id });
                    self.events.push(BidiEvent::TranscriptBlock { transcript: text, role, content_id: id });
                }
            }
        }
    }

    fn new_id(&mut self, kind: &str) -> String {
        self.ids += 1;
        format!("{kind}-{}", self.ids)
    }
}
