//! Bedrock's Converse API. One wire format serves many vendors' models, and each refuses something else.

mod decoder;

use serde_json::{Map, Value, json};
use strands_core::{ImageFormat, Role, ToolSpec};
use strands_http::percent_encode;

use super::{Optional, Protocol, declaration, schema, set};
use crate::stream::{Decoder, Framing};
use crate::target::Target;
use crate::transcript::Transcript;
use crate::turn::{Media, MediaRules, Outcome, Part, Turn};
use crate::{Effort, GuardrailId, ModelSettings, claude};

const MAX_DOCUMENT_NAME_CHARS: usize = 150;

pub(crate) struct Converse {
    target: Target,
    effort: Option<Effort>,
    is_nova: bool,
    /// Claude and Nova take a result's status, media in a result, and text beside one.
    has_rich_results: bool,
    caching: Optional,
    guardrail: Option<GuardrailId>,
    /// Some models take tools only without it.
    streaming: Optional,
}

impl Converse {
    pub(crate) fn new(target: Target, effort: Option<Effort>, settings: &ModelSettings) -> Self {
        let is_nova = target.is(&["nova-"]);
        let caches = is_nova || target.claude.is_some_and(|claude| claude.version >= (3, 7));
        Self {
            effort,
            is_nova,
            has_rich_results: is_nova || target.claude.is_some(),
            caching: Optional::new(settings.caching && caches),
            guardrail: settings.guardrail.clone(),
            streaming: Optional::new(!target.is(&["llama", "mistral-large-24", "mistral-small-24"])),
            target,
        }
    }

    fn effort_fields(&self) -> Value {
        let Some(level) = self.effort.map(Effort::wire_name) else { return Value::Null };
        match self.target.claude {
            claude @ Some(_) => claude::thinking(claude, self.effort, self.target.max_output_tokens()).into(),
            None if self.is_nova => {
                json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": level}})
            }
            None if self.target.is(&["gpt-5", "gpt-6", "gpt-daybreak"]) => {
                json!({"reasoning": {"effort": level}})
            }
            None => json!({"reasoning_effort": level}),
        }
    }

    fn tool(&self, tool: &ToolSpec) -> Value {
        let mut schema = Value::clone(&tool.input_schema);
        if self.is_nova {
            schema = schema::inlined(&schema);
            let root = schema.as_object_mut().into_iter();
            root.for_each(|root| root.retain(|key, _| matches!(&**key, "type" | "properties" | "required")));
        }
        json!({"toolSpec": declaration(tool, "inputSchema", json!({"json": schema}))})
    }

    fn result(&self, result: &Outcome<'_>, position: usize) -> Value {
        let text = if self.has_rich_results { result.text.as_str().into() } else { result.flagged_text() };
        let media = result.media.iter().zip(position..).map(|(media, number)| media_block(*media, number));
        let content = Value::from_iter([json!({"text": text})].into_iter().chain(media));
        let mut block = json!({"toolResult": {"toolUseId": result.id}});
        block["toolResult"]["content"] = content;
        set(
            &mut block["toolResult"],
            "status",
            (self.has_rich_results && result.is_error).then_some("error"),
        );
        block
    }

    /// What to send around a block so that the guardrail checks it and passes over the rest.
    fn guard(&self, role: Role, part: &Part<'_>) -> Option<(&'static str, &'static str)> {
        self.guardrail.as_ref().filter(|guardrail| guardrail.latest_message_only && role == Role::User)?;
        match part {
            Part::Text(_) => Some((r#"{"guardContent":{"text":"#, "}}")),
            Part::Media(Media::Image(image))
                if matches!(image.format, ImageFormat::Png | ImageFormat::Jpeg) =>
            {
                Some((r#"{"guardContent":"#, "}"))
            }
            _ => None,
        }
    }

    fn takes_cache_point_after(&self, part: &Part<'_>) -> bool {
        match part {
            Part::Text(_) => true,
            Part::Media(Media::Document(document)) => !self.is_nova && document.format == "pdf",
            _ => !self.is_nova,
        }
    }
}

impl Protocol for Converse {
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        let mut body = Value::Object(Map::new());
        if self.target.claude.is_some() || self.target.facts.max_output_tokens.is_some() {
            body["inferenceConfig"] = json!({"maxTokens": self.target.max_output_tokens()});
        }
        set(&mut body, "additionalModelRequestFields", self.effort_fields());
        set(&mut body, "guardrailConfig", self.guardrail.as_ref().map(GuardrailId::config));
        let point = self.caching.is_on().then(|| json!({"cachePoint": {"type": "default"}}));
        if !tools.is_empty() {
            let point = point.clone().filter(|_| !self.is_nova);
            body["toolConfig"]["tools"] = tools.iter().map(|tool| self.tool(tool)).chain(point).collect();
        }
        if !system.is_empty() {
            body["system"] = [json!({"text": system})].into_iter().chain(point).collect();
        }
        Transcript::new(&body, "messages")
    }

    fn forcing(&self) -> Option<(&'static str, &'static str)> {
        let obeys = self.has_rich_results && matches!(self.effort, None | Some(Effort::Off));
        obeys.then_some((r#""toolConfig":{"#, r#""toolChoice":{"any":{}}"#))
    }

    fn write(&self, turn: &Turn<'_>, out: &mut Transcript) {
        let is_document = |media| matches!(media, Media::Document(_));
        let has_text = turn.parts.iter().any(|part| matches!(part, Part::Text(_)));
        // A document is refused unless there is text beside it.
        let caption = (!has_text && turn.media().any(is_document)).then(|| Part::Text("(attached)".into()));
        for part in turn.parts.iter().chain(&caption) {
            let is_result = matches!(part, Part::Result(_));
            if !self.has_rich_results && !is_result && turn.role == Role::User && out.ends_in_result {
                out.open_turn(Role::Assistant);
                out.push(&json!({"text": "I have the results."}));
            }
            out.ends_in_result = is_result;
            out.open_turn(turn.role);
            let block = match part {
                Part::Text(text) => json!({"text": text}),
                Part::Media(media) => media_block(*media, out.position()),
                Part::Reasoning(reasoning) => match &reasoning.redacted_content {
                    Some(data) => json!({"reasoningContent": {"redactedContent": data}}),
                    None => {
                        let text = json!({"text": reasoning.text, "signature": reasoning.signature});
                        json!({"reasoningContent": {"reasoningText": text}})
                    }
                },
                Part::Call(call) => {
                    json!({"toolUse": {"toolUseId": call.id, "name": call.name, "input": call.input}})
                }
                Part::Result(result) => self.result(result, out.position()),
                Part::Data(_) => continue,
            };
            match self.guard(turn.role, part) {
                Some(wrapper) => out.push_guarded(&block, wrapper),
                None => out.push(&block),
            }
        }
        let last = caption.as_ref().or(turn.parts.last());
        if self.caching.is_on()
            && turn.role == Role::User
            && last.is_some_and(|part| self.takes_cache_point_after(part))
        {
            out.mark_cache_point();
        }
    }

    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>) {
        let model = percent_encode(&self.target.id);
        if self.streaming.is_on() {
            let route = format!("/model/{model}/converse-stream");
            (route, Framing::Aws(Default::default()), Box::<decoder::Events>::default())
        } else {
            (format!("/model/{model}/converse"), Framing::Whole(Vec::new()), Box::new(decoder::Whole))
        }
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules {
            max_images: 20,
            max_image_bytes: 5_000_000,
            document_formats: &["pdf", "doc", "docx", "xls", "xlsx"],
            max_documents: 5,
            max_document_bytes: 6_000_000,
            in_results: self.has_rich_results,
            ..MediaRules::new(self.target.sees())
        }
    }

    /// Many models refuse their own reasoning, and none needs it unless it is signed or encrypted.
    fn replays(&self, part: &Part<'_>) -> bool {
        let Part::Reasoning(reasoning) = part else { return false };
        let refuses_text = self.target.is(&["gpt-", "grok-"]);
        reasoning.redacted_content.is_some() || reasoning.signature.is_some() && !refuses_text
    }

    fn adapt(&self, complaint: &str) -> bool {
        self.caching.give_up_if(complaint.contains("prompt caching") || complaint.contains("cachePoint"))
            || self.streaming.give_up_if(complaint.contains("in streaming mode"))
    }
}

/// No two documents of a request may share a name, so each gets a `number` that no other has.
fn media_block(media: Media<'_>, number: usize) -> Value {
    let source = json!({"bytes": media.base64()});
    match media {
        Media::Image(image) => json!({"image": {"format": image.format, "source": source}}),
        Media::Document(document) => {
            let words =
                document.name.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty());
            let mut name = words.collect::<Vec<_>>().join("-");
            name.truncate(MAX_DOCUMENT_NAME_CHARS);
            let name = format!("{name}({number})");
            json!({"document": {"format": document.format, "name": name, "source": source}})
        }
    }
}
