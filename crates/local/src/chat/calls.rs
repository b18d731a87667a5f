//! How a model writes a tool call, and the grammar that holds it to the tools' schemas.

use std::sync::Arc;

use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{InferenceCapabilities, TokEnv};
use llguidance::{Matcher, ParserFactory};
use serde_json::{Value, json};
use strands_core::{Block, Message, Role, ToolSpec, ToolUse};

use super::vocabulary::Vocabulary;
use crate::error::{Result, fatal};

/// The text around a call's name and arguments.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct CallFormat {
    /// The model has decided on a call once it has written this.
    pub(super) opener: &'static str,
    /// What follows the opener, up to the tool's name.
    pub(super) lead: &'static str,
    /// The key of the arguments.
    pub(super) key: &'static str,
    /// The character after the call, which may share a token with its end.
    closer: &'static str,
}

impl CallFormat {
    /// Qwen's, from Hermes.
    pub(super) const TAGGED: Self =
        Self { opener: "<tool_call>", lead: "\n{\"name\": \"", key: "arguments", closer: "\n" };
    /// Llama 3's: the reply is one JSON object.
    pub(super) const BARE: Self = Self { opener: "{\"name\"", lead: ": \"", key: "parameters", closer: "\n" };
    /// SmolLM2's. Any model whose template knows no tools is taught this one.
    pub(super) const LISTED: Self =
        Self { opener: "<tool_call>", lead: "[{\"name\": \"", key: "arguments", closer: "]" };

    pub(super) fn of_template(source: &str) -> Self {
        match () {
            () if !source.contains("tool_calls") => Self::LISTED,
            () if source.contains("<tool_call>") && !source.contains("<function=") => Self::TAGGED,
            () if source.contains("\"parameters\": ") => Self::BARE,
            () => Self::LISTED,
        }
    }

    /// The call whose text, from the tool's name on, starts `written`, once it is whole.
    pub(super) fn parse(self, written: &[u8]) -> Option<ToolUse> {
        let json = [br#"{"name": ""#, written].concat();
        let mut call = serde_json::Deserializer::from_slice(&json).into_iter::<Value>().next()?.ok()?;
        let input = call[self.key].take();
        Some(ToolUse::new(ToolUse::new_id(), call["name"].as_str()?, input))
    }
}

/// Compiles grammars for one vocabulary.
pub(super) struct Grammars(ParserFactory);

impl Grammars {
    pub(super) fn new(vocabulary: Arc<Vocabulary>) -> Result<Self> {
        let environment: TokEnv = vocabulary;
        let factory = ParserFactory::new(&environment, InferenceCapabilities::default(), &[]);
        let mut factory = factory.map_err(|error| fatal(format!("cannot constrain the model: {error}")))?;
        factory.quiet();
        Ok(Self(factory))
    }

    /// Accepts a valid call to one of `tools`, from its name on.
    pub(super) fn call(&self, format: CallFormat, tools: &[ToolSpec]) -> Result<Matcher> {
        self.compile(format, tools).map_err(|cause| {
            let culprit = tools.chunks(1).find(|tool| self.compile(format, tool).is_err());
            let subject = culprit.map_or("the tools".into(), |tool| format!("the tool `{}`", tool[0].name));
            let cause = cause.lines().next().unwrap_or_default().to_owned();
            fatal(format!("the schema of {subject} cannot guide a local model: {cause}"))
                .with_hint("leave that tool out")
        })
    }

    fn compile(&self, format: CallFormat, tools: &[ToolSpec]) -> Result<Matcher, String> {
        let names: Vec<_> = (0..tools.len()).map(|index| format!("call_{index}")).collect();
        let mut lark = format!("start: ({}) \"}}\" {}\n", names.join(" | "), json!(format.closer));
        for (index, tool) in tools.iter().enumerate() {
            let head = json!(format!("{}\", \"{}\": ", tool.name, format.key));
            lark += &format!(
                "call_{index}: {head} input_{index}\ninput_{index}: %json {}\n",
                strict(&tool.input_schema)
            );
        }
        let matcher = Matcher::new(self.0.create_parser(TopLevelGrammar::from_lark(lark)));
        matcher.get_error().map_or(Ok(matcher), Err)
    }
}

/// The schema with no room for invented parameters, and with the spacing that models were trained on.
fn strict(schema: &Value) -> Value {
    let mut keywords = schema.as_object().cloned().unwrap_or_default();
    keywords.insert("type".into(), "object".into());
    if keywords.contains_key("properties")
        && !["allOf", "anyOf", "oneOf", "$ref"].iter().any(|key| keywords.contains_key(*key))
    {
        keywords.entry("additionalProperties").or_insert(false.into());
    }
    let options = json!({
        "item_separator": ", ", "key_separator": ": ", "whitespace_flexible": false,
        "coerce_one_of": true, "lenient": true,
    });
    keywords.insert("x-guidance".into(), options);
    keywords.into()
}

/// Whether `call` was made since the user last spoke, and only calls that were themselves repeats followed it.
/// So a test may run again after a new edit, but no cycle goes round twice.
pub(super) fn is_repeat(call: &ToolUse, messages: &[Arc<Message>]) -> bool {
    let is_prompt = |message: &Arc<Message>| {
        message.role == Role::User && message.content.iter().any(|block| matches!(block, Block::Text(_)))
    };
    let turn = &messages[messages.iter().rposition(is_prompt).unwrap_or(0)..];
    let calls: Vec<_> =
        turn.iter().flat_map(|message| message.tool_uses()).map(|made| (&made.name, &made.input)).collect();
    let last = calls.iter().rposition(|&made| made == (&call.name, &call.input));
    last.is_some_and(|last| (last + 1..calls.len()).all(|later| calls[..later].contains(&calls[later])))
}
