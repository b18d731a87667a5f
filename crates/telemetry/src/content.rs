//! What people, models and tools wrote, in the two shapes that Strands gives it. All of it is redacted here.

use opentelemetry::KeyValue;
use opentelemetry::trace::SpanRef;
use serde_json::{Map, Value, json};
use strands_core::text::clip;
use strands_core::{Block, Env, Message, ResultBlock, Role, ToolResult, ToolStatus, ToolUse};

use crate::settings::{Conventions, count, opt_ins, unsupported};
use crate::{Error, Redactor};

const CAPTURE: &str = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT";
const LIMITS: [&str; 2] = ["OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT", "OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"];
const DEFAULT_MAX_CHARS: u32 = 32_768;
const INPUT: &str = "gen_ai.input.messages";
const OUTPUT: &str = "gen_ai.output.messages";
const SYSTEM: &str = "gen_ai.system_instructions";
const WITHHELD: &str = "[REDACTED]";
const MEDIA: &str = "<replaced>";

/// Which content is exported. It exists only if some is.
pub(crate) struct Content {
    /// Attributes' names, or their starts followed by `*`.
    allowed: Vec<String>,
    redact: Option<Redactor>,
    max_chars: usize,
    conventions: Conventions,
}

impl Content {
    pub(crate) fn read(env: &Env, redact: Option<Redactor>) -> Result<Option<Self>, Error> {
        let listed = opt_ins(env).find_map(|word| word.strip_prefix("gen_ai_unredacted_attributes="));
        let allowed = match (env.get(CAPTURE).map(|value| value.trim().to_lowercase()).as_deref(), listed) {
            (Some("false"), _) | (None, None) => return Ok(None),
            (Some("true") | None, _) => listed.unwrap_or("*").split(';').map(|name| name.trim().to_owned()),
            (Some(other), _) => return Err(unsupported(CAPTURE, other, "`true` or `false`")),
        };
        let limit = LIMITS.iter().find_map(|name| Some(count(name, env.get(name)?)));
        let max_chars = limit.transpose()?.unwrap_or(DEFAULT_MAX_CHARS) as usize;
        Ok(Some(Self { allowed: allowed.collect(), redact, max_chars, conventions: Conventions::read(env) }))
    }

    pub(crate) fn system(&self, span: &SpanRef<'_>, text: &str) {
        match self.conventions.latest {
            _ if text.is_empty() => {}
            true => self.details(span, SYSTEM, json!([{"type": "text", "content": self.text(text)}])),
            false => {
                let content = self.value("content", SYSTEM, json!([{"text": self.text(text)}]));
                span.add_event("gen_ai.system.message", vec![content]);
            }
        }
    }

    /// What came after the model's last reply. The earlier spans of the session hold the rest.
    pub(crate) fn news(&self, span: &SpanRef<'_>, messages: &[std::sync::Arc<Message>]) {
        let news = messages.rsplit(|message| message.role == Role::Assistant).next().unwrap_or_default();
        self.input(span, &news.iter().map(|message| &message.content[..]).collect::<Vec<_>>());
    }

    /// The blocks of each of the user's messages.
    pub(crate) fn input(&self, span: &SpanRef<'_>, messages: &[&[Block]]) {
        let messages = messages.iter().filter(|blocks| !blocks.is_empty());
        if self.conventions.latest {
            let message = |blocks: &&[Block]| json!({"role": "user", "parts": self.blocks(blocks)});
            return self.details(span, INPUT, messages.map(message).collect());
        }
        for blocks in messages {
            let has_results = blocks.iter().any(|block| matches!(block, Block::ToolResult(_)));
            let name = if has_results { "gen_ai.tool.message" } else { "gen_ai.user.message" };
            span.add_event(name, vec![self.value("content", INPUT, self.blocks(blocks))]);
        }
    }

    pub(crate) fn reply(&self, span: &SpanRef<'_>, blocks: &[Block], reason: &str) {
        self.choice(span, self.blocks(blocks), reason);
    }

    pub(crate) fn answer(&self, span: &SpanRef<'_>, text: &str, reason: &str) {
        let text = self.text(text);
        let message =
            if self.conventions.latest { json!([{"type": "text", "content": text}]) } else { text.into() };
        self.choice(span, message, reason);
    }

    pub(crate) fn call(&self, span: &SpanRef<'_>, call: &ToolUse) {
        const ARGUMENTS: &str = "gen_ai.tool.call.arguments";
        let input = self.data(&call.input);
        if self.conventions.latest {
            span.set_attribute(self.value(ARGUMENTS, ARGUMENTS, input));
            return self.details(span, INPUT, json!([{"role": "tool", "parts": [self.tool_use(call)]}]));
        }
        let (role, id) = (KeyValue::new("role", "tool"), KeyValue::new("id", call.id.clone()));
        span.add_event("gen_ai.tool.message", vec![role, self.value("content", INPUT, input), id]);
    }

    pub(crate) fn result(&self, span: &SpanRef<'_>, result: &ToolResult) {
        const RESULT: &str = "gen_ai.tool.call.result";
        if !self.conventions.latest {
            let message = self.value("message", OUTPUT, self.result_blocks(result));
            return span.add_event("gen_ai.choice", vec![message, KeyValue::new("id", result.id.clone())]);
        }
        if result.status == ToolStatus::Success {
            span.set_attribute(self.value(RESULT, RESULT, self.result_blocks(result)));
        }
        self.details(span, OUTPUT, json!([{"role": "tool", "parts": [self.tool_result(result)]}]));
    }

    /// An error's text, which may quote a prompt or a tool's output.
    pub(crate) fn cause(&self, text: &str) -> Option<String> {
        self.allows(OUTPUT).then(|| self.text(text))
    }

    fn choice(&self, span: &SpanRef<'_>, message: Value, reason: &str) {
        if self.conventions.latest {
            return self.details(
                span,
                OUTPUT,
                json!([{"role": "assistant", "parts": message, "finish_reason": reason}]),
            );
        }
        let reason = KeyValue::new("finish_reason", reason.to_owned());
        span.add_event("gen_ai.choice", vec![reason, self.value("message", OUTPUT, message)]);
    }

    fn details(&self, span: &SpanRef<'_>, name: &'static str, value: Value) {
        let attribute = self.value(name, name, value);
        match self.conventions.attributes_only {
            true => span.set_attribute(attribute),
            false => span.add_event("gen_ai.client.inference.operation.details", vec![attribute]),
        }
    }

    /// The attribute `key`, whose value is withheld unless content of the kind `kind` is allowed.
    fn value(&self, key: &'static str, kind: &str, value: Value) -> KeyValue {
        match value {
            _ if !self.allows(kind) => KeyValue::new(key, WITHHELD),
            Value::String(text) => KeyValue::new(key, text),
            other => KeyValue::new(key, other.to_string()),
        }
    }

    fn allows(&self, kind: &str) -> bool {
        self.allowed
            .iter()
            .any(|name| name.strip_suffix('*').map_or(name == kind, |start| kind.starts_with(start)))
    }

    fn blocks(&self, blocks: &[Block]) -> Value {
        let latest = self.conventions.latest;
        let plain = |kind: &str, content: Value| match latest {
            true => json!({"type": kind, "content": content}),
            false => json!({kind: content}),
        };
        let shown = blocks.iter().filter_map(|block| {
            Some(match block {
                Block::Text(text) | Block::Injected { text, .. } => plain("text", self.text(text).into()),
                Block::Image(_) => plain("image", MEDIA.into()),
                Block::Document(_) => plain("document", MEDIA.into()),
                Block::Reasoning(thought) if latest => plain("reasoning", self.text(&thought.text).into()),
                Block::Reasoning(thought) => json!({"type": "reasoning", "text": self.text(&thought.text)}),
                Block::ToolUse(call) => self.tool_use(call),
                Block::ToolResult(result) => self.tool_result(result),
                Block::ProviderData(_) | Block::Unknown(_) => return None,
            })
        });
        shown.collect()
    }

    fn tool_use(&self, ToolUse { id, name, input, .. }: &ToolUse) -> Value {
        match self.conventions.latest {
            true => json!({"type": "tool_call", "name": name, "id": id, "arguments": self.data(input)}),
            false => json!({"toolUse": {"toolUseId": id, "name": name, "input": self.data(input)}}),
        }
    }

    fn tool_result(&self, result: &ToolResult) -> Value {
        let (id, content) = (&result.id, self.result_blocks(result));
        match self.conventions.latest {
            true => json!({"type": "tool_call_response", "id": id, "response": content}),
            false => json!({"toolResult": {"toolUseId": id, "status": result.status, "content": content}}),
        }
    }

    fn result_blocks(&self, result: &ToolResult) -> Value {
        let show = |block: &ResultBlock| match block {
            ResultBlock::Text(text) => json!({"text": self.text(text)}),
            ResultBlock::Json(data) => json!({"json": self.data(data)}),
            ResultBlock::Image(_) => json!({"image": MEDIA}),
            ResultBlock::Document(_) => json!({"document": MEDIA}),
        };
        result.content.iter().map(show).collect()
    }

    /// Keys and numbers can be personal data too.
    fn data(&self, value: &Value) -> Value {
        match value {
            Value::String(text) => self.text(text).into(),
            Value::Number(number) => {
                let digits = number.to_string();
                Some(self.text(&digits))
                    .filter(|shown| *shown != digits)
                    .map_or_else(|| value.clone(), Value::from)
            }
            Value::Array(items) => items.iter().map(|item| self.data(item)).collect(),
            Value::Object(fields) => {
                let mut shown = Map::new();
                for (key, item) in fields {
                    let mut key = self.text(key);
                    // Keys that differ may be redacted or cut alike.
                    while shown.contains_key(&key) {
                        key = format!("{key} ({})", shown.len() + 1);
                    }
                    shown.insert(key, self.data(item));
                }
                shown.into()
            }
            Value::Null | Value::Bool(_) => value.clone(),
        }
    }

    /// Redacted first, since what is cut in two may not be recognised.
    fn text(&self, text: &str) -> String {
        let redacted = self.redact.as_ref().map(|redact| redact(text));
        clip(redacted.as_deref().unwrap_or(text), self.max_chars).into_owned()
    }
}
