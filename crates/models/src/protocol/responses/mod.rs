//! OpenAI's Responses API, which Bedrock Mantle also speaks. Nothing is stored on the server.
//!
//! Encrypted reasoning must be followed by the items that it led to, under their own ids. So a reply keeps
//! `{id, phase}` as provider data before each text and call. Provider data with a `type` is a whole item.

mod decoder;

use serde_json::{Value, json};
use strands_core::{Role, ToolSpec};

use super::{Optional, Protocol, declaration, set};
use crate::provider::Provider;
use crate::stream::{Decoder, Framing};
use crate::target::Target;
use crate::transcript::Transcript;
use crate::turn::{Media, MediaRules, Part, Turn, file_name};
use crate::{Effort, ModelSettings};

const MAX_CACHE_KEY_CHARS: usize = 64;

pub(crate) struct Responses {
    target: Target,
    effort: Option<Effort>,
    searches: bool,
    cache_key: Option<String>,
    sends_cache_key: Optional,
    /// Some organisations are not allowed summaries.
    summaries: Optional,
    encrypted_reasoning: Optional,
}

impl Responses {
    pub(crate) fn new(target: Target, effort: Option<Effort>, settings: &ModelSettings) -> Self {
        let reasons = effort.is_some_and(|effort| effort != Effort::Off);
        let is_minimal = effort == Some(Effort::Minimal);
        Self {
            // The search tool is refused at that effort.
            searches: settings.web_search && target.searches() && !is_minimal,
            cache_key: settings.cache_key.as_ref().map(|key| key.chars().take(MAX_CACHE_KEY_CHARS).collect()),
            sends_cache_key: Optional::new(true),
            summaries: Optional::new(reasons),
            encrypted_reasoning: Optional::new(reasons),
            target,
            effort,
        }
    }
}

impl Protocol for Responses {
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        let mut body = json!({"model": self.target.id, "stream": true, "store": false});
        if let Some(effort) = self.effort {
            body["reasoning"] = json!({"effort": effort.wire_name()});
            set(&mut body["reasoning"], "summary", self.summaries.is_on().then_some("auto"));
        }
        if self.encrypted_reasoning.is_on() {
            body["include"] = json!(["reasoning.encrypted_content"]);
        }
        set(&mut body, "max_output_tokens", self.target.facts.max_output_tokens);
        set(
            &mut body,
            "prompt_cache_key",
            self.cache_key.as_deref().filter(|_| self.sends_cache_key.is_on()),
        );
        let functions = tools.iter().map(|tool| {
            let mut function = declaration(tool, "parameters", Value::clone(&tool.input_schema));
            (function["type"], function["strict"]) = ("function".into(), false.into());
            function
        });
        let search = self.searches.then(|| match self.target.provider {
            Provider::Mantle => json!({"type": "web_search", "external_web_access": true}),
            _ => json!({"type": "web_search"}),
        });
        set(&mut body, "tools", Value::from_iter(functions.chain(search)));

        // From GPT-6.2 on, `instructions` may be left out of the prompt cache.
        let as_message = self.target.is(&["gpt-6."]) && !self.target.is(&["gpt-6.1"]) && !system.is_empty();
        set(&mut body, "instructions", (!as_message).then_some(system));
        let mut out = Transcript::new(&body, "input");
        if as_message {
            out.push(&json!({"role": "developer", "content": system}));
        }
        out
    }

    fn forcing(&self) -> Option<(&'static str, &'static str)> {
        Some(("{", r#""tool_choice":"required""#))
    }

    fn takes_cache_key(&self) -> bool {
        true
    }

    fn write(&self, turn: &Turn<'_>, out: &mut Transcript) {
        if turn.role == Role::Assistant {
            return write_reply(turn, out);
        }
        for result in turn.results() {
            let text = result.flagged_text();
            let output = match result.media.is_empty() {
                true => text.into(),
                false => {
                    let media = result.media.iter().copied().map(Part::Media);
                    Value::from_iter(
                        [Part::Text(text)].into_iter().chain(media).filter_map(|part| input(&part)),
                    )
                }
            };
            let mut item = json!({"type": "function_call_output", "call_id": result.id});
            item["output"] = output;
            out.push(&item);
        }
        if turn.media().next().is_some() {
            out.push(
                &json!({"role": "user", "content": Value::from_iter(turn.parts.iter().filter_map(input))}),
            );
        } else if !turn.after_results().is_empty() {
            out.push(&json!({"role": "user", "content": turn.text()}));
        }
    }

    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>) {
        ("/responses".into(), Framing::Sse(Default::default()), Box::<decoder::Events>::default())
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules {
            in_results: self.target.is(&["gpt-", "o3", "o4"]),
            ..MediaRules::new(self.target.sees())
        }
    }

    fn replays(&self, part: &Part<'_>) -> bool {
        match part {
            Part::Reasoning(reasoning) => reasoning.redacted_content.is_some(),
            Part::Data(data) => data.is_object(),
            _ => false,
        }
    }

    fn adapt(&self, complaint: &str) -> bool {
        let says = |words| complaint.to_ascii_lowercase().contains(words);
        self.summaries.give_up_if(says("reasoning summaries") || says("reasoning.summary"))
            || self.sends_cache_key.give_up_if(says("prompt_cache_key"))
            || self
                .encrypted_reasoning
                .give_up_if(says("encrypted content is not supported") || says("reasoning.encrypted_content"))
    }
}

fn write_reply(turn: &Turn<'_>, out: &mut Transcript) {
    let mut label = &Value::Null;
    for part in &turn.parts {
        let mut item = match part {
            Part::Data(data) if data.get("type").is_none() => {
                label = data;
                continue;
            }
            Part::Data(item) => (*item).clone(),
            Part::Reasoning(reasoning) => {
                let mut item = json!({"type": "reasoning", "summary": []});
                for (field, value) in reasoning.provider_data.iter().filter_map(Value::as_object).flatten() {
                    set(&mut item, field, value.clone());
                }
                item["encrypted_content"] = reasoning.redacted_content.as_deref().into();
                item
            }
            Part::Text(text) if label["id"].is_string() => {
                let content = json!([{"type": "output_text", "text": text, "annotations": []}]);
                json!({"type": "message", "role": "assistant", "status": "completed", "content": content})
            }
            Part::Text(text) => json!({"role": "assistant", "content": text}),
            Part::Call(call) => {
                let arguments = call.input.to_string();
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": arguments})
            }
            Part::Media(_) | Part::Result(_) => continue,
        };
        for (field, value) in std::mem::replace(&mut label, &Value::Null).as_object().into_iter().flatten() {
            item[field] = value.clone();
        }
        out.push(&item);
    }
}

fn input(part: &Part<'_>) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({"type": "input_text", "text": text}),
        Part::Media(media @ Media::Image(_)) => {
            json!({"type": "input_image", "detail": "auto", "image_url": media.data_url()})
        }
        Part::Media(media @ Media::Document(document)) => {
            json!({"type": "input_file", "filename": file_name(document), "file_data": media.data_url()})
        }
        _ => return None,
    })
}
