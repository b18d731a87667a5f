//! Anthropic's Messages API.
//!
//! Provider data with a `type` is a whole block of a server-side search. Without one, it holds the
//! citations of the text that follows it.

mod decoder;

use serde_json::{Value, json};
use strands_core::{Role, ToolSpec};

use super::{Protocol, declaration, set};
use crate::stream::{Decoder, Framing};
use crate::target::Target;
use crate::transcript::Transcript;
use crate::turn::{Media, MediaRules, Part, Turn};
use crate::{Effort, ModelSettings, claude};

pub(crate) struct Messages {
    target: Target,
    effort: Option<Effort>,
    caching: bool,
    searches: bool,
}

impl Messages {
    pub(crate) fn new(target: Target, effort: Option<Effort>, settings: &ModelSettings) -> Self {
        Self { effort, caching: settings.caching, searches: settings.web_search && target.searches(), target }
    }

    fn with_cache_control(&self, mut block: Value) -> Value {
        if self.caching {
            block["cache_control"] = json!({"type": "ephemeral"});
        }
        block
    }
}

impl Protocol for Messages {
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        let max_tokens = self.target.max_output_tokens();
        let mut body = json!({"model": self.target.id, "max_tokens": max_tokens, "stream": true});
        for (field, value) in claude::thinking(self.target.claude, self.effort, max_tokens) {
            body[field] = value;
        }
        let search =
            json!({"type": "web_search_20260318", "name": "web_search", "allowed_callers": ["direct"]});
        // Two tools of one name are refused.
        let searches = self.searches && tools.iter().all(|tool| tool.name != "web_search");
        let declared =
            tools.iter().map(|tool| declaration(tool, "input_schema", Value::clone(&tool.input_schema)));
        let mut tools: Vec<_> = searches.then_some(search).into_iter().chain(declared).collect();
        if let Some(last) = tools.pop() {
            tools.push(self.with_cache_control(last));
        }
        set(&mut body, "tools", tools);
        if !system.is_empty() {
            body["system"] = json!([self.with_cache_control(json!({"type": "text", "text": system}))]);
        }
        Transcript::new(&body, "messages")
    }

    fn forcing(&self) -> Option<(&'static str, &'static str)> {
        // Claude cannot be forced while it thinks.
        matches!(self.effort, None | Some(Effort::Off)).then_some(("{", r#""tool_choice":{"type":"any"}"#))
    }

    fn write(&self, turn: &Turn<'_>, out: &mut Transcript) {
        out.open_turn(turn.role);
        let mut citations = Value::Null;
        for part in &turn.parts {
            let cited = std::mem::take(&mut citations);
            out.push(&match part {
                Part::Data(data) if data.get("type").is_none() => {
                    citations = data["citations"].clone();
                    continue;
                }
                Part::Data(block) => (*block).clone(),
                Part::Text(text) => {
                    let mut block = json!({"type": "text", "text": text});
                    set(&mut block, "citations", cited);
                    block
                }
                Part::Media(media) => media_block(*media),
                Part::Reasoning(reasoning) => match &reasoning.redacted_content {
                    Some(data) => json!({"type": "redacted_thinking", "data": data}),
                    None => json!({"type": "thinking", "thinking": reasoning.text, "signature": reasoning.signature}),
                },
                Part::Call(call) => json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.input}),
                Part::Result(result) => {
                    let mut block = json!({"type": "tool_result", "tool_use_id": result.id, "content": result.text});
                    if !result.media.is_empty() {
                        let text = json!({"type": "text", "text": result.text});
                        block["content"] = [text].into_iter().chain(result.media.iter().copied().map(media_block)).collect();
                    }
                    set(&mut block, "is_error", result.is_error.then_some(true));
                    block
                }
            });
        }
        if self.caching && turn.role == Role::User {
            out.mark_cache_control();
        }
    }

    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>) {
        ("/messages".into(), Framing::Sse(Default::default()), Box::<decoder::Events>::default())
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules { max_image_bytes: 5 << 20, in_results: true, ..MediaRules::new(self.target.sees()) }
    }

    fn replays(&self, part: &Part<'_>) -> bool {
        match part {
            Part::Reasoning(reasoning) => {
                reasoning.signature.is_some() || reasoning.redacted_content.is_some()
            }
            Part::Data(data) => self.searches && data.is_object(),
            _ => false,
        }
    }

    fn is_paused(&self, turn: &Turn<'_>) -> bool {
        matches!(turn.parts.last(), Some(Part::Data(_)))
    }
}

fn media_block(media: Media<'_>) -> Value {
    let kind = if matches!(media, Media::Image(_)) { "image" } else { "document" };
    json!({"type": kind, "source": {"type": "base64", "media_type": media.media_type(), "data": media.base64()}})
}
