//! A message as one model may be shown it, whoever wrote it.
//!
//! Reasoning goes back only to the model that wrote it. Media that the model would refuse becomes a note.
//! With no tools on offer, old calls and results become text, since providers refuse them otherwise.

use std::borrow::Cow;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::Value;
use strands_core::{
    Block, Document, Image, ImageFormat, Message, Reasoning, ResultBlock, Role, ToolResult, ToolStatus,
    ToolUse,
};

/// Documents in these formats are sent as text, which every model reads.
const TEXT_FORMATS: [&str; 6] = ["txt", "md", "csv", "html", "json", "xml"];
/// A video is a document in one of these formats.
pub(crate) const VIDEO_FORMATS: [&str; 5] = ["mp4", "mov", "webm", "mkv", "avi"];
const VIDEO_TYPES: [&str; VIDEO_FORMATS.len()] =
    ["video/mp4", "video/quicktime", "video/webm", "video/x-matroska", "video/x-msvideo"];

/// What is left of a message. It has at least one part.
pub(crate) struct Turn<'a> {
    pub(crate) role: Role,
    /// Tool results come first.
    pub(crate) parts: Vec<Part<'a>>,
}

#[derive(Clone)]
pub(crate) enum Part<'a> {
    Text(Cow<'a, str>),
    Media(Media<'a>),
    Reasoning(&'a Reasoning),
    Call(&'a ToolUse),
    Result(Outcome<'a>),
    Data(&'a Value),
}

#[derive(Clone, Copy)]
pub(crate) enum Media<'a> {
    Image(&'a Image),
    Document(&'a Document),
}

/// A tool's result.
#[derive(Clone)]
pub(crate) struct Outcome<'a> {
    pub(crate) id: &'a str,
    pub(crate) tool: &'a str,
    pub(crate) is_error: bool,
    /// Never blank.
    pub(crate) text: String,
    pub(crate) media: Vec<Media<'a>>,
}

/// The media that a model takes. Sizes are of the base64 text, and counts are for one message.
#[derive(Debug, Clone, Copy)]
pub(crate) struct MediaRules {
    pub(crate) sees: bool,
    pub(crate) max_images: usize,
    pub(crate) max_image_bytes: usize,
    pub(crate) gif: bool,
    pub(crate) document_formats: &'static [&'static str],
    pub(crate) max_documents: usize,
    pub(crate) max_document_bytes: usize,
    /// Whether a tool result can hold media. If not, the media follows the results.
    pub(crate) in_results: bool,
}

impl MediaRules {
    /// Images and PDFs of the sizes that most providers take, or nothing for a model that cannot see.
    pub(crate) fn new(sees: bool) -> Self {
        Self {
            sees,
            max_images: 100,
            max_image_bytes: 20 << 20,
            gif: true,
            document_formats: &["pdf"],
            max_documents: 100,
            max_document_bytes: 30 << 20,
            in_results: false,
        }
    }

    /// Counts `media` against the limits, or gives the text that stands in for it.
    fn admit<'a>(&mut self, media: Media<'a>) -> Result<Media<'a>, String> {
        let (is_readable, room, max_bytes) = match media {
            Media::Image(image) => {
                (self.gif || image.format != ImageFormat::Gif, &mut self.max_images, self.max_image_bytes)
            }
            Media::Document(document) => {
                let format = document.format.as_str();
                if TEXT_FORMATS.contains(&format)
                    && let Ok(bytes) = BASE64_STANDARD.decode(&document.source.base64)
                {
                    return Err(format!("[{}]\n{}", media.label(), String::from_utf8_lossy(&bytes)));
                }
                (self.document_formats.contains(&format), &mut self.max_documents, self.max_document_bytes)
            }
        };
        let reason = if !self.sees {
            "this model reads only text"
        } else if !is_readable {
            "this model cannot read its format"
        } else if *room == 0 {
            "one message holds no more"
        } else if media.base64().len() > max_bytes {
            "it is too large for this model"
        } else {
            *room -= 1;
            return Ok(media);
        };
        Err(format!("[{} was left out: {reason}.]", media.label()))
    }
}

/// Who is to be shown the messages.
pub(crate) struct Reader<'a> {
    pub(crate) model: &'a str,
    pub(crate) has_tools: bool,
    pub(crate) media: MediaRules,
    /// Whether the protocol can send this reasoning or provider data back.
    pub(crate) replays: &'a dyn Fn(&Part<'_>) -> bool,
}

impl Reader<'_> {
    /// `previous` holds the calls that `message` answers.
    pub(crate) fn view<'a>(&self, message: &'a Message, previous: Option<&'a Message>) -> Option<Turn<'a>> {
        let is_own = message.metadata.as_ref().is_some_and(|metadata| metadata.model == self.model)
            && (self.has_tools || message.tool_uses().next().is_none());
        // No provider takes media from the assistant.
        let mut rules = if message.role == Role::User { self.media } else { MediaRules::new(false) };
        let mut calls = previous.into_iter().flat_map(Message::tool_uses);
        let (mut parts, mut rest) = (Vec::new(), Vec::new());
        for block in &message.content {
            let mut media =
                |media| rules.admit(media).map_or_else(|note| Part::Text(note.into()), Part::Media);
            match block {
                Block::Text(text) | Block::Injected { text, .. } if !text.trim().is_empty() => {
                    rest.push(Part::Text(text.into()));
                }
                Block::Image(image) => rest.push(media(Media::Image(image))),
                Block::Document(document) => rest.push(media(Media::Document(document))),
                Block::Reasoning(reasoning) if is_own => {
                    rest.extend(Some(Part::Reasoning(reasoning)).filter(self.replays));
                }
                Block::ProviderData(data) if is_own => {
                    rest.extend(Some(Part::Data(data)).filter(self.replays))
                }
                Block::ToolUse(call) if self.has_tools => rest.push(Part::Call(call)),
                Block::ToolUse(call) => {
                    rest.push(Part::Text(format!("[Called `{}` with {}]", call.name, call.input).into()));
                }
                Block::ToolResult(result) => {
                    let tool = calls.find(|call| call.id == result.id).map_or("tool", |call| &call.name);
                    let mut outcome = Outcome::new(result, tool, &mut rules);
                    if !(outcome.media.is_empty() || self.has_tools && rules.in_results) {
                        rest.push(Part::Text(format!("[From `{tool}`, call {}:]", result.id).into()));
                        rest.extend(outcome.media.drain(..).map(Part::Media));
                    }
                    parts.push(match self.has_tools {
                        true => Part::Result(outcome),
                        false => {
                            Part::Text(format!("[Result of `{tool}`]\n{}", outcome.flagged_text()).into())
                        }
                    });
                }
                _ => {}
            }
        }
        parts.append(&mut rest);
        // Reasoning that led to nothing is refused.
        while parts.pop_if(|part| matches!(part, Part::Reasoning(_))).is_some() {}
        (!parts.is_empty()).then_some(Turn { role: message.role, parts })
    }
}

impl<'a> Turn<'a> {
    /// All the text, for protocols that have one string to a message.
    pub(crate) fn text(&self) -> String {
        let texts = self.parts.iter().filter_map(|part| match part {
            Part::Text(text) => Some(&**text),
            _ => None,
        });
        texts.collect::<Vec<_>>().join("\n\n")
    }

    pub(crate) fn media(&self) -> impl Iterator<Item = Media<'a>> {
        self.parts.iter().filter_map(|part| match part {
            Part::Media(media) => Some(*media),
            _ => None,
        })
    }

    pub(crate) fn reasoning(&self) -> impl Iterator<Item = &'a Reasoning> {
        self.parts.iter().filter_map(|part| match part {
            Part::Reasoning(reasoning) => Some(*reasoning),
            _ => None,
        })
    }

    pub(crate) fn calls(&self) -> impl Iterator<Item = &'a ToolUse> {
        self.parts.iter().filter_map(|part| match part {
            Part::Call(call) => Some(*call),
            _ => None,
        })
    }

    pub(crate) fn results(&self) -> impl Iterator<Item = &Outcome<'a>> {
        self.parts.iter().filter_map(|part| match part {
            Part::Result(outcome) => Some(outcome),
            _ => None,
        })
    }

    /// The parts after the tool results.
    pub(crate) fn after_results(&self) -> &[Part<'a>] {
        &self.parts[self.results().count()..]
    }
}

impl<'a> Outcome<'a> {
    fn new(result: &'a ToolResult, tool: &'a str, rules: &mut MediaRules) -> Self {
        let (mut lines, mut media) = (Vec::<Cow<str>>::new(), Vec::new());
        for block in &result.content {
            let admitted = match block {
                ResultBlock::Text(text) => Err(text.into()),
                ResultBlock::Json(json) => Err(json.to_string().into()),
                ResultBlock::Image(image) => rules.admit(Media::Image(image)).map_err(Cow::from),
                ResultBlock::Document(document) => rules.admit(Media::Document(document)).map_err(Cow::from),
            };
            match admitted {
                Ok(item) => media.push(item),
                Err(line) => lines.push(line),
            }
        }
        let mut text = lines.join("\n");
        if text.trim().is_empty() {
            text = if media.is_empty() { "(no output)" } else { "(attached)" }.to_owned();
        }
        Self { id: &result.id, tool, is_error: result.status == ToolStatus::Error, text, media }
    }

    /// The text, for protocols that have no other way to say that the tool failed.
    pub(crate) fn flagged_text(&self) -> Cow<'_, str> {
        let says_so = self.text.get(..5).is_some_and(|start| start.eq_ignore_ascii_case("error"));
        if self.is_error && !says_so { format!("Error: {}", self.text).into() } else { (&self.text).into() }
    }
}

impl<'a> Media<'a> {
    pub(crate) fn base64(self) -> &'a str {
        match self {
            Self::Image(image) => &image.source.base64,
            Self::Document(document) => &document.source.base64,
        }
    }

    /// Only Bedrock, which does not ask for a media type, takes documents other than PDFs and videos.
    pub(crate) fn media_type(self) -> String {
        match self {
            Self::Image(image) => format!("image/{}", image.format.name()),
            Self::Document(document) => video_type(document).unwrap_or("application/pdf").to_owned(),
        }
    }

    pub(crate) fn data_url(self) -> String {
        format!("data:{};base64,{}", self.media_type(), self.base64())
    }

    fn label(self) -> String {
        match self {
            Self::Image(_) => "An image".to_owned(),
            Self::Document(document) => format!("The document `{}`", document.name),
        }
    }
}

/// The media type of a document that is a video.
pub(crate) fn video_type(document: &Document) -> Option<&'static str> {
    let index = VIDEO_FORMATS.iter().position(|format| *format == document.format)?;
    Some(VIDEO_TYPES[index])
}

/// A document's name with its extension, from which OpenAI reads the type.
pub(crate) fn file_name(document: &Document) -> String {
    let extension = format!(".{}", document.format);
    format!("{}{extension}", document.name.strip_suffix(&extension).unwrap_or(&document.name))
}
