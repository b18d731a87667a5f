//! Chat Completions, as LiteLLM, vLLM, NVIDIA, OpenRouter, OpenAI and many others speak it.

mod answer;
pub(crate) mod cosmos;
mod decoder;

use serde_json::{Value, json};
use strands_core::{Role, ToolSpec};
use url::Url;

use super::{Optional, Protocol, declaration, set};
use crate::Effort;
use crate::stream::{Decoder, Framing};
use crate::target::Target;
use crate::transcript::Transcript;
use crate::turn::{Media, MediaRules, Part, Turn, file_name, video_type};

pub(crate) struct Chat {
    target: Target,
    dialect: Dialect,
    effort: Option<Effort>,
    /// Claude caches only what is marked, and gateways pass the marks on.
    caching: Optional,
    stream_options: Optional,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    OpenAi,
    OpenRouter,
    Common,
}

impl Chat {
    pub(crate) fn new(target: Target, base: &Url, effort: Option<Effort>, caching: bool) -> Self {
        let dialect = match base.host_str().unwrap_or_default() {
            "openrouter.ai" => Dialect::OpenRouter,
            host if host.ends_with("api.openai.com") || host.ends_with(".openai.azure.com") => {
                Dialect::OpenAi
            }
            _ => Dialect::Common,
        };
        let caching = Optional::new(caching && target.claude.is_some());
        Self { target, dialect, effort, caching, stream_options: Optional::new(true) }
    }

    fn envelope(&self, tools: &[ToolSpec]) -> Value {
        let mut body = json!({"model": self.target.id, "stream": true});
        if self.stream_options.is_on() {
            body["stream_options"] = json!({"include_usage": true});
        }
        let limit = if self.dialect == Dialect::OpenAi { "max_completion_tokens" } else { "max_tokens" };
        set(&mut body, limit, self.target.facts.max_output_tokens);
        match (self.dialect, self.effort) {
            // On this API, that model takes tools only with its reasoning off.
            (Dialect::OpenAi, None) if self.target.is(&["gpt-5.6"]) => {
                body["reasoning_effort"] = "none".into()
            }
            (Dialect::OpenRouter, Some(effort)) => body["reasoning"] = json!({"effort": effort.wire_name()}),
            (_, effort) => set(&mut body, "reasoning_effort", effort.map(Effort::wire_name)),
        }
        if self.caching.is_on() && self.dialect == Dialect::OpenRouter {
            body["cache_control"] = json!({"type": "ephemeral"});
        }
        let tool = |tool: &ToolSpec| json!({"type": "function", "function": declaration(tool, "parameters", Value::clone(&tool.input_schema))});
        set(&mut body, "tools", Value::from_iter(tools.iter().map(tool)));
        body
    }

    fn open(&self, envelope: &Value, system: &str) -> Transcript {
        let mut out = Transcript::new(envelope, "messages");
        if !system.is_empty() {
            let mut message = json!({"role": "system", "content": system});
            set(&mut message, "cache_control", self.marks_messages().then(|| json!({"type": "ephemeral"})));
            out.push(&message);
        }
        out
    }

    /// OpenRouter places its own cache points.
    fn marks_messages(&self) -> bool {
        self.caching.is_on() && self.dialect == Dialect::Common
    }
}

impl Protocol for Chat {
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        self.open(&self.envelope(tools), system)
    }

    fn forcing(&self) -> Option<(&'static str, &'static str)> {
        Some(("{", r#""tool_choice":"required""#))
    }

    fn write(&self, turn: &Turn<'_>, out: &mut Transcript) {
        if turn.role == Role::Assistant {
            return out.push(&assistant_message(turn));
        }
        for result in turn.results() {
            out.push(&json!({"role": "tool", "tool_call_id": result.id, "content": result.flagged_text()}));
        }
        if turn.media().next().is_some() {
            let parts = Value::from_iter(turn.parts.iter().filter_map(content_part));
            out.push(&json!({"role": "user", "content": parts}));
        } else if !turn.after_results().is_empty() {
            out.push(&json!({"role": "user", "content": turn.text()}));
        }
        if self.marks_messages() {
            out.mark_cache_control();
        }
    }

    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>) {
        ("/chat/completions".into(), Framing::Sse(Default::default()), Box::<decoder::Chunks>::default())
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules::new(self.target.sees())
    }

    fn replays(&self, part: &Part<'_>) -> bool {
        matches!(part, Part::Reasoning(reasoning) if reasoning.provider_data.is_some())
    }

    fn adapt(&self, complaint: &str) -> bool {
        self.stream_options.give_up_if(complaint.contains("stream_options"))
            || self.caching.give_up_if(complaint.contains("cache_control"))
    }
}

fn assistant_message(turn: &Turn<'_>) -> Value {
    let text = Some(turn.text()).filter(|text| !text.is_empty());
    let mut message = json!({"role": "assistant", "content": text});
    // Reasoning returns in the fields that it came in. `true` stands for its text, which is stored once.
    for reasoning in turn.reasoning() {
        for (field, value) in reasoning.provider_data.iter().filter_map(Value::as_object).flatten() {
            message[field] = if value == true { reasoning.text.as_str().into() } else { value.clone() };
        }
    }
    let calls = turn.calls().map(|call| {
        let function = json!({"name": call.name, "arguments": call.input.to_string()});
        json!({"id": call.id, "type": "function", "function": function})
    });
    set(&mut message, "tool_calls", Value::from_iter(calls));
    message
}

fn content_part(part: &Part<'_>) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({"type": "text", "text": text}),
        Part::Media(media @ Media::Image(_)) => {
            json!({"type": "image_url", "image_url": {"url": media.data_url()}})
        }
        Part::Media(media @ Media::Document(document)) if video_type(document).is_some() => {
            json!({"type": "video_url", "video_url": {"url": media.data_url()}})
        }
        Part::Media(media @ Media::Document(document)) => {
            json!({"type": "file", "file": {"filename": file_name(document), "file_data": media.data_url()}})
        }
        _ => return None,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A loopback server cannot have these host names, so the body is read before it is sent.
    #[track_caller]
    fn check(host: &str, id: &str, effort: Option<Effort>, expected: Value) {
        let overrides = serde_json::from_value(json!({id: {"maxOutputTokens": 99}})).unwrap();
        let target = Target::parse(&format!("litellm/{id}"), &overrides).unwrap();
        let chat = Chat::new(target, &format!("https://{host}").parse().unwrap(), effort, true);
        let mut body = chat.envelope(&[]);
        body.as_object_mut().unwrap().retain(|key, _| !key.starts_with("stream") && key != "model");
        assert_eq!(body, expected);
    }

    #[test]
    fn openai_and_openrouter_are_told_apart_by_host() {
        let low = Some(Effort::Low);
        check("models.invalid", "m", low, json!({"max_tokens": 99, "reasoning_effort": "low"}));
        check(
            "api.openai.com",
            "gpt-5.6",
            None,
            json!({"max_completion_tokens": 99, "reasoning_effort": "none"}),
        );
        let expected =
            json!({"max_tokens": 99, "reasoning": {"effort": "low"}, "cache_control": {"type": "ephemeral"}});
        check("openrouter.ai", "anthropic/claude-sonnet-4.5", low, expected);
    }
}
