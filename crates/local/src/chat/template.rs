//! Writes a conversation as the model was trained to read one, with its own Jinja template.

use std::io;
use std::sync::Arc;

use jiff::tz::TimeZone;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, ErrorKind};
use serde::Serialize;
use serde_json::ser::{Formatter, PrettyFormatter, Serializer};
use serde_json::{Value, json};
use strands_core::{Block, Message, ModelError, ResultBlock, Role, ToolResult, ToolSpec, ToolUse};

use super::Request;
use super::calls::CallFormat;
use super::vocabulary::Vocabulary;
use crate::Example;
use crate::error::{Result, fatal};

const NAME: &str = "chat";
/// A template is a stranger's program. Real ones need a hundredth of this.
const FUEL: u64 = 10_000_000;
const NO_MEDIA: &str = "[An image or document, which this model cannot view.]";

const TOOLS_INTRO: &str = "You have access to the following tools:";
const TOOLS_USAGE: &str = r#"To use one, reply with only:
<tool_call>[{"name": "tool_name", "arguments": {"argument": "value"}}]</tool_call>"#;

pub(super) struct Template {
    environment: Environment<'static>,
    pub(super) format: CallFormat,
}

impl Template {
    pub(super) fn new(source: &str) -> Result<Self> {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(failed)?;
        environment.set_syntax(syntax);
        environment.set_fuel(Some(FUEL));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", tojson);
        environment.add_function("raise_exception", |text: String| Err::<String, _>(invalid(text)));
        environment.add_function("strftime_now", |format: String| {
            jiff::fmt::strtime::format(&format, &jiff::Timestamp::now().to_zoned_datetime(TimeZone::system()))
                .map_err(invalid)
        });
        environment.add_template_owned(NAME, source.to_owned()).map_err(failed)?;
        Ok(Self { environment, format: CallFormat::of_template(source) })
    }

    /// The prompt for the next reply.
    pub(super) fn render(&self, request: &Request, vocabulary: &Vocabulary) -> Result<String> {
        let mut turns = Turns { list: Vec::new(), vocabulary, is_taught: self.format == CallFormat::LISTED };
        let mut tools = Value::Array(request.tools.iter().map(describe).collect());
        shield(&mut tools, vocabulary);
        turns.say("system", turns.shielded(&request.system));
        if turns.is_taught && !request.tools.is_empty() {
            turns.teach(request);
        }
        turns.add_all(&request.messages);
        let context = json!({
            "messages": turns.list,
            "tools": (!turns.is_taught && !request.tools.is_empty()).then_some(tools),
            "add_generation_prompt": true,
            // On a CPU, thinking before each step would take minutes.
            "enable_thinking": false,
            "bos_token": vocabulary.bos,
            "eos_token": vocabulary.eos,
        });
        self.environment
            .get_template(NAME)
            .and_then(|template| template.render(Serde(&context)))
            .map_err(failed)
    }
}

/// The messages as templates expect them.
struct Turns<'a> {
    list: Vec<Value>,
    vocabulary: &'a Vocabulary,
    /// Whether calls and results are written out here, since the template would not.
    is_taught: bool,
}

impl Turns<'_> {
    /// Lists the tools and shows their use. A small model learns far more from examples than from rules.
    fn teach(&mut self, Request { tools, examples, .. }: &Request) {
        let lines: Vec<_> = tools.iter().map(signature).collect();
        self.say("system", self.shielded(&format!("{TOOLS_INTRO}\n{}", lines.join("\n"))));
        let is_offered = |call: &ToolUse| tools.iter().any(|tool| tool.name == call.name);
        let applies =
            |example: &&Example| example.iter().flat_map(|message| message.tool_uses()).all(is_offered);
        let mut examples = examples.iter().filter(applies).peekable();
        if examples.peek().is_none() {
            self.say("system", TOOLS_USAGE.into());
        }
        examples.for_each(|example| self.add_all(example));
    }

    fn add_all(&mut self, messages: &[Arc<Message>]) {
        for (index, message) in messages.iter().enumerate() {
            self.add(message, messages.get(index + 1).map(|next| &**next));
        }
    }

    /// Each call becomes a turn of its own, followed by its result from `next`: some templates take no more.
    fn add(&mut self, message: &Message, next: Option<&Message>) {
        let texts = message.content.iter().filter_map(|block| match block {
            Block::Text(text) | Block::Injected { text, .. } => Some(text.as_str()),
            Block::Image(_) | Block::Document(_) => Some(NO_MEDIA),
            _ => None,
        });
        let text = self.shielded(&texts.collect::<Vec<_>>().join("\n\n"));
        self.say(if message.role == Role::User { "user" } else { "assistant" }, text);
        for (call, result) in message.tool_uses().zip(next.into_iter().flat_map(Message::tool_results)) {
            self.exchange(call, result);
        }
    }

    fn exchange(&mut self, call: &ToolUse, result: &ToolResult) {
        let mut function = json!({"name": call.name, "arguments": call.input});
        shield(&mut function, self.vocabulary);
        let outcome = self.shielded(&outcome(result));
        if self.is_taught {
            self.say("assistant", format!("<tool_call>[{}]</tool_call>", spaced(&function)));
            return self.say("user", format!("Result:\n{outcome}"));
        }
        let spoken = self.list.pop_if(|turn| turn["role"] == "assistant");
        let mut turn = spoken.unwrap_or_else(|| json!({"role": "assistant", "content": ""}));
        turn["tool_calls"] = json!([{"id": call.id, "type": "function", "function": function}]);
        self.list.push(turn);
        self.list
            .push(json!({"role": "tool", "tool_call_id": call.id, "name": call.name, "content": outcome}));
    }

    /// Adds to the last turn if it has the same role, since many templates insist that roles alternate.
    fn say(&mut self, role: &str, text: String) {
        match self.list.last_mut().filter(|turn| turn["role"] == role).map(|turn| &mut turn["content"]) {
            _ if text.is_empty() => {}
            Some(Value::String(earlier)) => earlier.extend(["\n\n", &text]),
            _ => self.list.push(json!({"role": role, "content": text})),
        }
    }

    fn shielded(&self, text: &str) -> String {
        let mut text = text.to_owned();
        self.vocabulary.shield(&mut text);
        text
    }
}

fn describe(tool: &ToolSpec) -> Value {
    let function =
        json!({"name": tool.name, "description": tool.description, "parameters": tool.input_schema});
    json!({"type": "function", "function": function})
}

/// A tool in one line, such as `read(path, offset?: integer): Read a file.`
fn signature(ToolSpec { name, description, input_schema: schema }: &ToolSpec) -> String {
    let parameter = |(name, rules): (&String, &Value)| {
        let is_required =
            schema["required"].as_array().is_some_and(|names| names.iter().any(|known| known == name));
        let kind = match rules["type"].as_str().filter(|kind| *rules == json!({"type": kind})) {
            Some("string") => String::new(),
            Some(kind) => format!(": {kind}"),
            None => format!(": {}", spaced(rules)),
        };
        format!("{name}{}{kind}", if is_required { "" } else { "?" })
    };
    let parameters: Vec<_> = schema["properties"].as_object().into_iter().flatten().map(parameter).collect();
    format!("{name}({}): {description}", parameters.join(", "))
}

/// A result as plain text: a small model reads a command's output better than JSON that quotes it.
fn outcome(result: &ToolResult) -> String {
    let (text, exit_code) = result.display_text();
    let has_media =
        result.content.iter().any(|block| matches!(block, ResultBlock::Image(_) | ResultBlock::Document(_)));
    let status =
        exit_code.filter(|&code| code != 0 || text.is_empty()).map(|code| format!("(exit code {code})"));
    let parts = [Some(text.trim_end()), has_media.then_some(NO_MEDIA), status.as_deref()];
    parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n")
}

fn shield(value: &mut Value, vocabulary: &Vocabulary) {
    match value {
        Value::String(text) => vocabulary.shield(text),
        Value::Array(items) => items.iter_mut().for_each(|item| shield(item, vocabulary)),
        Value::Object(map) => {
            for (mut key, mut item) in std::mem::take(map) {
                vocabulary.shield(&mut key);
                shield(&mut item, vocabulary);
                map.insert(key, item);
            }
        }
        _ => {}
    }
}

/// The filter as transformers defines it. Jinja's own escapes `<` and `'` for HTML.
fn tojson(value: &minijinja::Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let value = serde_json::to_value(value).map_err(invalid)?;
    Ok(match options.get::<Option<u8>>("indent")? {
        Some(indent) => write_json(&value, PrettyFormatter::with_indent(&vec![b' '; indent.into()])),
        None => spaced(&value),
    })
}

/// JSON as Python writes it, which is what models have seen.
fn spaced(value: &Value) -> String {
    struct Spaced;
    impl Formatter for Spaced {
        fn begin_array_value<W: ?Sized + io::Write>(
            &mut self,
            writer: &mut W,
            first: bool,
        ) -> io::Result<()> {
            writer.write_all(if first { b"" } else { b", " })
        }

        fn begin_object_key<W: ?Sized + io::Write>(&mut self, writer: &mut W, first: bool) -> io::Result<()> {
            self.begin_array_value(writer, first)
        }

        fn begin_object_value<W: ?Sized + io::Write>(&mut self, writer: &mut W) -> io::Result<()> {
            writer.write_all(b": ")
        }
    }
    write_json(value, Spaced)
}

fn write_json(value: &Value, formatter: impl Formatter) -> String {
    let mut json = Vec::new();
    value
        .serialize(&mut Serializer::with_formatter(&mut json, formatter))
        .expect("memory takes any JSON value");
    String::from_utf8(json).expect("JSON is UTF-8")
}

fn invalid(cause: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, cause.to_string())
}

fn failed(error: minijinja::Error) -> ModelError {
    fatal(format!("the model's chat template failed: {error}"))
        .with_hint("choose another model or another copy of it")
}
