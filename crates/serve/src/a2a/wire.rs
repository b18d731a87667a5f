//! The two spellings of A2A. What is written follows one version; what is read may follow either.

use base64::Engine;
use base64::alphabet::STANDARD;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::text::clip;
use strands_core::{Block, Document, Image, ImageFormat, MediaSource};

use crate::Fault;

const ANY_PADDING: GeneralPurpose = GeneralPurpose::new(
    &STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);
/// The documents that providers read whole, by extension and media type.
const DOCUMENTS: [(&str, &str); 5] = [
    ("pdf", "application/pdf"),
    ("doc", "application/msword"),
    ("docx", "application/vnd.openxmlformats-officedocument.wordprocessingml.document"),
    ("xls", "application/vnd.ms-excel"),
    ("xlsx", "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"),
];

/// A version of the A2A protocol.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Version {
    /// 0.3, which Strands speaks.
    V0_3,
    /// 1.0.
    V1_0,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Method {
    Send,
    Stream,
    Get,
    Cancel,
    Subscribe,
    List,
}

/// Each method's name in 0.3 and in 1.0.
const METHODS: [(Method, &str, &str); 6] = [
    (Method::Send, "message/send", "SendMessage"),
    (Method::Stream, "message/stream", "SendStreamingMessage"),
    (Method::Get, "tasks/get", "GetTask"),
    (Method::Cancel, "tasks/cancel", "CancelTask"),
    (Method::Subscribe, "tasks/resubscribe", "SubscribeToTask"),
    (Method::List, "tasks/list", "ListTasks"),
];

/// Part of the stored format of a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub(super) enum TaskState {
    Submitted,
    Working,
    InputRequired,
    AuthRequired,
    Completed,
    #[serde(alias = "cancelled")]
    Canceled,
    Failed,
    Rejected,
}

/// One part of a message or an artifact.
pub(super) enum Part<'a> {
    Text(&'a str),
    Data(&'a Value),
    File { name: &'a str, media_type: &'a str, base64: &'a str },
    Link { name: &'a str, url: &'a str },
}

impl Version {
    /// Reads `0.3`, `1.0` or either with a patch number.
    pub(super) fn parse(text: &str) -> Option<Self> {
        match text.trim().split('.').take(2).collect::<Vec<_>>()[..] {
            ["0", "3"] => Some(Self::V0_3),
            ["1"] | ["1", "0"] => Some(Self::V1_0),
            _ => None,
        }
    }

    pub(super) fn name(self) -> &'static str {
        self.pick("0.3", "1.0")
    }

    pub(super) fn pick<T>(self, old: T, new: T) -> T {
        if self == Self::V0_3 { old } else { new }
    }

    pub(super) fn method(self, method: Method) -> &'static str {
        METHODS.iter().find(|row| row.0 == method).map_or("", |row| self.pick(row.1, row.2))
    }

    pub(super) fn state(self, state: TaskState) -> String {
        let word = json!(state).as_str().unwrap_or_default().to_owned();
        let constant = format!("TASK_STATE_{}", word.to_uppercase().replace('-', "_"));
        self.pick(word, constant)
    }

    /// Adds the `kind` by which 0.3 tells objects apart.
    pub(super) fn kind(self, kind: &str, mut object: Value) -> Value {
        if self == Self::V0_3 {
            object["kind"] = kind.into();
        }
        object
    }

    /// An object as the result of sending a message. `key` is its name in 1.0.
    pub(super) fn result(self, key: &str, object: Value) -> Value {
        if self == Self::V0_3 { object } else { Value::from_iter([(key, object)]) }
    }

    pub(super) fn text(self, text: &str) -> Value {
        self.kind("text", json!({"text": text}))
    }

    pub(super) fn data(self, data: Value) -> Value {
        self.kind("data", json!({"data": data}))
    }

    pub(super) fn message(self, from_user: bool, id: &str, parts: Vec<Value>) -> Value {
        let role = if from_user { self.pick("user", "ROLE_USER") } else { self.pick("agent", "ROLE_AGENT") };
        self.kind("message", json!({"messageId": id, "role": role, "parts": parts}))
    }

    /// `None` for what is no content of a user's.
    pub(super) fn block(self, block: &Block) -> Option<Value> {
        let (name, media_type, source) = match block {
            Block::Text(text) => return Some(self.text(text)),
            Block::Image(image) => ("image", format!("image/{}", image.format.name()), &image.source),
            Block::Document(Document { format, name, source }) => {
                let known = DOCUMENTS.iter().find(|(extension, _)| *extension == format.as_str());
                (name.as_str(), known.map_or("text/plain", |row| row.1).to_owned(), source)
            }
            _ => return None,
        };
        Some(match self {
            Self::V0_3 => {
                json!({"kind": "file", "file": {"name": name, "mimeType": media_type, "bytes": source.base64}})
            }
            Self::V1_0 => json!({"filename": name, "mediaType": media_type, "raw": source.base64}),
        })
    }
}

impl Method {
    /// The name also tells the version.
    pub(super) fn parse(name: &str) -> Option<(Self, Version)> {
        let row = METHODS.iter().find(|row| row.1 == name || row.2 == name)?;
        Some((row.0, if row.1 == name { Version::V0_3 } else { Version::V1_0 }))
    }
}

impl TaskState {
    pub(super) fn parse(value: &Value) -> Option<Self> {
        let word = value.as_str()?.trim_start_matches("TASK_STATE_").to_lowercase().replace('_', "-");
        Self::deserialize(Value::String(word)).ok()
    }

    pub(super) fn is_running(self) -> bool {
        matches!(self, Self::Submitted | Self::Working)
    }

    pub(super) fn is_paused(self) -> bool {
        matches!(self, Self::InputRequired | Self::AuthRequired)
    }
}

impl<'a> Part<'a> {
    pub(super) fn parse(part: &'a Value) -> Option<Self> {
        let file = &part["file"];
        let either = |new: &str, old: &str| part[new].as_str().or(file[old].as_str());
        let name = either("filename", "name").unwrap_or("file");
        if let Some(text) = part["text"].as_str() {
            Some(Self::Text(text))
        } else if let Some(base64) = either("raw", "bytes") {
            Some(Self::File { name, media_type: either("mediaType", "mimeType").unwrap_or(""), base64 })
        } else if let Some(url) = either("url", "uri") {
            Some(Self::Link { name, url })
        } else {
            part.get("data").map(Self::Data)
        }
    }

    /// The part in words. A link is only named: nothing is fetched for a client.
    pub(super) fn to_text(&self) -> String {
        match self {
            Self::Text(text) => (*text).to_owned(),
            Self::Data(data) => data.to_string(),
            Self::File { name, .. } => format!("[file: {name}]"),
            Self::Link { name, url } => format!("{name}: {url}"),
        }
    }

    pub(super) fn to_block(&self) -> Result<Block, Fault> {
        let Self::File { name, media_type, base64 } = *self else { return Ok(Block::Text(self.to_text())) };
        let refuse = |cause: &str| Fault::Invalid(format!("the file `{}` {cause}", clip(name, 80)));
        // Protobuf's JSON allows either alphabet.
        let standard =
            base64.split_ascii_whitespace().collect::<String>().replace('-', "+").replace('_', "/");
        let bytes = ANY_PADDING.decode(standard).map_err(|_| refuse("is not base64"))?;
        let source = || MediaSource { base64: BASE64_STANDARD.encode(&bytes) };
        let media_type = media_type.split(';').next().unwrap_or_default().trim().to_lowercase();
        let subtype = media_type.strip_prefix("image/");
        if let Some(format) = subtype.and_then(|subtype| ImageFormat::deserialize(json!(subtype)).ok()) {
            return Ok(Block::Image(Image { format, source: source() }));
        }
        if let Some(&(format, _)) = DOCUMENTS.iter().find(|row| row.1 == media_type) {
            return Ok(Block::Document(Document {
                format: format.into(),
                name: name.into(),
                source: source(),
            }));
        }
        match std::str::from_utf8(&bytes) {
            Ok(text) if !text.contains('\0') => {
                Ok(Block::Text(format!("{name}:\n{}", text.trim_start_matches('\u{feff}'))))
            }
            _ => Err(refuse("is neither UTF-8 text nor labelled as an image, a PDF or an Office file")),
        }
    }
}

pub(super) fn items(list: &Value) -> &[Value] {
    list.as_array().map(Vec::as_slice).unwrap_or_default()
}

/// An id, which protobuf's JSON may give as empty where there is none.
pub(super) fn id_in<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object[key].as_str().filter(|id| !id.is_empty())
}
