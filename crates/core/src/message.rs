//! Messages and their content blocks, in the JSON shape that Strands uses.
//!
//! These types are part of the journal format: a change here needs a new journal version.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::Usage;
use crate::text::estimate_tokens;

/// What one image or document is assumed to cost before a provider has counted it.
const MEDIA_TOKENS: u64 = 1_600;

/// One entry of a conversation.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Message {
    /// Who wrote it.
    pub role: Role,
    /// Its parts, in order.
    pub content: Vec<Block>,
    /// Only if a model wrote it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Metadata>,
}

/// Who wrote a message. Tool results are in user messages.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Role {
    /// A person, a tool or the harness.
    User,
    /// The model.
    Assistant,
}

/// Where an assistant message came from.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Metadata {
    /// The [`Model::id`](crate::Model::id) of its author. Providers use it to leave out foreign reasoning.
    pub model: String,
    /// What the call consumed.
    pub usage: Usage,
}

/// A part of a message.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Block {
    /// Text that a person or the model wrote.
    Text(String),
    /// Text that the harness added for the model. It is sent like any text and hidden from transcripts.
    Injected {
        /// The feature that added it.
        source: String,
        /// What the model reads.
        text: String,
    },
    /// A picture.
    Image(Image),
    /// A file.
    Document(Document),
    /// The model's reasoning.
    Reasoning(Reasoning),
    /// A call to a tool.
    ToolUse(ToolUse),
    /// The result of a call.
    ToolResult(ToolResult),
    /// Data that only the provider that wrote it understands, such as a server-side search or a
    /// signature for the next block. That provider echoes it in place; the others leave it out.
    ProviderData(Value),
    /// A block from an imported session that has no meaning here. It is kept and never sent.
    Unknown(Value),
}

/// A model's reasoning, kept byte for byte because providers sign it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct Reasoning {
    /// What can be read of it.
    pub text: String,
    /// The provider's proof that the model wrote it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub signature: Option<String>,
    /// Encrypted reasoning, as the provider sent it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub redacted_content: Option<String>,
    /// Whatever else the provider needs to see again.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub provider_data: Option<Value>,
}

/// A model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolUse {
    /// In a conversation, unique and of the form `[A-Za-z0-9_-]{1,40}`. In a reply, anything.
    #[serde(rename = "toolUseId")]
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// Always an object, as providers demand.
    pub input: Value,
    /// Why the model's arguments could not be read. Such a call never runs, and its `input` is `{}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub malformed: Option<String>,
}

/// The answer to one [`ToolUse`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct ToolResult {
    /// The id of the call.
    #[serde(rename = "toolUseId")]
    pub id: String,
    /// Whether it succeeded.
    pub status: ToolStatus,
    /// What the model reads.
    pub content: Vec<ResultBlock>,
}

/// Whether a tool did its job.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ToolStatus {
    /// It did.
    Success,
    /// It failed, or was refused.
    Error,
}

/// A part of a tool's result.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ResultBlock {
    /// Text.
    Text(String),
    /// Structured data.
    Json(Value),
    /// A picture.
    Image(Image),
    /// A file.
    Document(Document),
}

/// The JSON in which a tool reports a command that it ran.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct CommandResult<'a> {
    /// Standard output.
    pub output: &'a str,
    /// Standard error.
    #[serde(default)]
    pub error: &'a str,
    /// The exit status.
    pub exit_code: i64,
    /// What the tool has to add, such as that the command timed out.
    #[serde(default)]
    pub note: &'a str,
}

/// A picture for the model to see.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Image {
    /// How it is encoded.
    pub format: ImageFormat,
    /// Its bytes.
    pub source: MediaSource,
}

/// The image formats that providers accept.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum ImageFormat {
    /// PNG.
    Png,
    /// JPEG.
    #[serde(alias = "jpg")]
    Jpeg,
    /// GIF.
    Gif,
    /// WebP.
    Webp,
}

/// A file for the model to read whole, such as a PDF.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Document {
    /// The usual file extension, in lower case.
    pub format: String,
    /// What the model should call it.
    pub name: String,
    /// Its bytes.
    pub source: MediaSource,
}

/// Media bytes, held as base64 because every wire protocol and the journal want them so.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct MediaSource {
    /// In the standard alphabet, with padding.
    #[serde(rename = "bytes")]
    pub base64: String,
}

impl Message {
    /// A user message.
    pub fn user(content: Vec<Block>) -> Self {
        Self { role: Role::User, content, metadata: None }
    }

    /// An assistant message that no model wrote.
    pub fn assistant(content: Vec<Block>) -> Self {
        Self { role: Role::Assistant, content, metadata: None }
    }

    /// The visible text, without reasoning or injected text.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            Block::Text(text) => Some(text.as_str()),
            _ => None,
        });
        // A provider splits one answer at citations; a person's blocks are separate paragraphs.
        texts.collect::<Vec<_>>().join(if self.role == Role::User { "\n\n" } else { "" })
    }

    /// The tool calls, in order.
    pub fn tool_uses(&self) -> impl Iterator<Item = &ToolUse> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolUse(call) => Some(call),
            _ => None,
        })
    }

    /// The tool results, in order.
    pub fn tool_results(&self) -> impl Iterator<Item = &ToolResult> {
        self.content.iter().filter_map(|block| match block {
            Block::ToolResult(result) => Some(result),
            _ => None,
        })
    }

    /// Estimates what the message costs in a request.
    pub fn estimate_tokens(&self) -> u64 {
        self.content.iter().map(Block::estimate_tokens).sum()
    }
}

impl Block {
    /// Text that the harness adds for the model; `source` names the feature that did.
    pub fn injected(source: impl Into<String>, text: impl Into<String>) -> Self {
        Self::Injected { source: source.into(), text: text.into() }
    }

    /// Whether this is text that providers refuse.
    pub fn is_blank(&self) -> bool {
        matches!(self, Self::Text(text) | Self::Injected { text, .. } if text.trim().is_empty())
    }

    fn estimate_tokens(&self) -> u64 {
        match self {
            Self::Text(text) | Self::Injected { text, .. } => estimate_tokens(text),
            Self::Reasoning(reasoning) => estimate_tokens(&reasoning.text),
            Self::Image(_) | Self::Document(_) => MEDIA_TOKENS,
            Self::ToolUse(call) => estimate_tokens(&call.name) + estimate_json(&call.input),
            Self::ToolResult(result) => result.content.iter().map(ResultBlock::estimate_tokens).sum(),
            Self::ProviderData(data) => estimate_json(data),
            Self::Unknown(_) => 0,
        }
    }
}

impl From<&str> for Block {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl ToolUse {
    /// A call whose arguments are already parsed.
    pub fn new(id: impl Into<String>, name: impl Into<String>, input: Value) -> Self {
        match input {
            Value::Object(_) => Self { id: id.into(), name: name.into(), input, malformed: None },
            Value::Null => Self::new(id, name, Value::Object(Default::default())),
            _ => Self {
                malformed: Some("the arguments are not a JSON object".into()),
                ..Self::new(id, name, Value::Null)
            },
        }
    }

    /// A call whose arguments arrived as JSON text. Broken JSON is never repaired.
    pub fn from_arguments(id: impl Into<String>, name: impl Into<String>, arguments: &str) -> Self {
        if arguments.trim().is_empty() {
            return Self::new(id, name, Value::Null);
        }
        match serde_json::from_str(arguments) {
            Ok(input) => Self::new(id, name, input),
            Err(error) => Self {
                malformed: Some(format!("the arguments are not valid JSON ({error})")),
                ..Self::new(id, name, Value::Null)
            },
        }
    }
}

impl ToolResult {
    /// A failure that the model reads as `text`.
    pub fn error(id: impl Into<String>, text: impl Into<String>) -> Self {
        Self { id: id.into(), status: ToolStatus::Error, content: vec![ResultBlock::Text(text.into())] }
    }

    /// The result with no blank text and at least one block, as providers demand.
    pub fn without_blanks(mut self) -> Self {
        self.content.retain(|block| !matches!(block, ResultBlock::Text(text) if text.trim().is_empty()));
        if self.content.is_empty() {
            self.content.push(ResultBlock::Text("(no output)".into()));
        }
        self
    }

    /// The text to show a person. For a command's result, that is its output, with its exit status beside it.
    pub fn display_text(&self) -> (String, Option<i64>) {
        match self.content.as_slice() {
            [ResultBlock::Json(json)] if let Some(command) = CommandResult::of(json) => {
                let parts = [command.output, command.error, command.note].map(str::trim_end);
                let parts: Vec<_> = parts.into_iter().filter(|part| !part.is_empty()).collect();
                (parts.join("\n"), Some(command.exit_code))
            }
            _ => (self.text(), None),
        }
    }

    /// The text and JSON blocks, one after the other on their own lines.
    pub fn text(&self) -> String {
        let texts = self.content.iter().filter_map(|block| match block {
            ResultBlock::Text(text) => Some(text.clone()),
            ResultBlock::Json(json) => Some(json.to_string()),
            ResultBlock::Image(_) | ResultBlock::Document(_) => None,
        });
        texts.collect::<Vec<_>>().join("\n")
    }
}

impl<'a> CommandResult<'a> {
    /// `None` if `json` holds anything else as well, which this view would hide.
    pub fn of(json: &'a Value) -> Option<Self> {
        json.as_object().and_then(|_| Self::deserialize(json).ok())
    }
}

impl ResultBlock {
    /// Estimates what the block costs in a request.
    pub fn estimate_tokens(&self) -> u64 {
        match self {
            Self::Text(text) => estimate_tokens(text),
            Self::Json(json) => estimate_json(json),
            Self::Image(_) | Self::Document(_) => MEDIA_TOKENS,
        }
    }
}

impl ImageFormat {
    /// The lower-case name, which is also the subtype of its media type.
    pub fn name(self) -> &'static str {
        match self {
            Self::Png => "png",
            Self::Jpeg => "jpeg",
            Self::Gif => "gif",
            Self::Webp => "webp",
        }
    }
}

impl MediaSource {
    /// Encodes raw bytes.
    pub fn new(bytes: &[u8]) -> Self {
        Self { base64: BASE64_STANDARD.encode(bytes) }
    }
}

pub(crate) fn estimate_json(value: &Value) -> u64 {
    match value {
        Value::String(text) => 1 + estimate_tokens(text),
        Value::Array(items) => 1 + items.iter().map(estimate_json).sum::<u64>(),
        Value::Object(map) => {
            1 + map.iter().map(|(key, item)| 1 + estimate_tokens(key) + estimate_json(item)).sum::<u64>()
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => 1,
    }
}
