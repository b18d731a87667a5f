//! What goes into a bidirectional agent, and what comes out. The JSON form has Strands' names.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Serialize;
use serde::ser::{SerializeStruct, Serializer};
use strands_core::{Image, Role, ToolResult, ToolUse, Usage};

/// A stretch of 16-bit mono sound.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Audio {
    /// The samples, in order.
    pub samples: Vec<i16>,
    /// Samples a second.
    pub sample_rate: u32,
}

/// Something for the agent to hear, read or see. It may be sent while a response streams.
#[derive(Debug, Clone, PartialEq)]
pub enum BidiInput {
    /// A whole message.
    Text(String),
    /// More of what the microphone hears, silence included. The model decides where a turn ends.
    Audio(Audio),
    /// A picture.
    Image(Image),
}

/// One thing that happened in a conversation. Text in it is untrusted: escape it before display.
///
/// Each piece of content has a start, deltas and a stop, all with one `content_id`. Text then comes once more,
/// whole, as a block.
#[allow(missing_docs, reason = "the fields mean the same in every variant")]
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(tag = "type")]
pub enum BidiEvent {
    /// The model is listening, for the first time or after a restart.
    #[serde(rename = "bidi_connection_start")]
    ConnectionStart { connection_id: String, model: String },
    /// The connection will soon be replaced, ahead of the service's time limit.
    #[serde(rename = "bidi_connection_warning")]
    ConnectionWarning { time_left_s: f64 },
    /// The connection is being replaced. The history is kept.
    #[serde(rename = "bidi_connection_restart")]
    ConnectionRestart { reason: RestartReason, timeout_error: Option<String>, turn_interrupted: bool },
    /// The conversation was stopped. Nothing follows.
    #[serde(rename = "bidi_connection_stop")]
    ConnectionStop { connection_id: String, reason: &'static str },
    /// The model began to answer.
    #[serde(rename = "bidi_response_start")]
    ResponseStart { response_id: String },
    /// The model has sent all of an answer. Its sound may still be playing.
    #[serde(rename = "bidi_response_stop")]
    ResponseStop { response_id: String },
    /// The model began to speak.
    #[serde(rename = "bidi_audio_start")]
    AudioStart { content_id: String },
    /// More speech to play. It usually comes faster than it is played.
    #[serde(rename = "bidi_audio_delta")]
    AudioDelta {
        #[serde(flatten)]
        audio: Audio,
        content_id: String,
    },
    /// There is no more of this speech.
    #[serde(rename = "bidi_audio_stop")]
    AudioStop { content_id: String },
    /// The model began to write.
    #[serde(rename = "bidi_text_start")]
    TextStart { content_id: String },
    /// More written text.
    #[serde(rename = "bidi_text_delta")]
    TextDelta { delta: String, content_id: String },
    /// There is no more of this text.
    #[serde(rename = "bidi_text_stop")]
    TextStop { content_id: String },
    /// The whole text.
    #[serde(rename = "bidi_text_block")]
    TextBlock { text: String, content_id: String },
    /// The model began to reason.
    #[serde(rename = "bidi_reasoning_start")]
    ReasoningStart { content_id: String },
    /// More reasoning.
    #[serde(rename = "bidi_reasoning_delta")]
    ReasoningDelta { delta: String, content_id: String },
    /// There is no more of this reasoning.
    #[serde(rename = "bidi_reasoning_stop")]
    ReasoningStop { content_id: String },
    /// The whole reasoning.
    #[serde(rename = "bidi_reasoning_block")]
    ReasoningBlock { text: String, content_id: String },
    /// The words of the user's or the model's speech begin.
    #[serde(rename = "bidi_transcript_start")]
    TranscriptStart { role: Role, content_id: String },
    /// More words.
    #[serde(rename = "bidi_transcript_delta")]
    TranscriptDelta { delta: String, role: Role, content_id: String },
    /// There are no more of these words.
    #[serde(rename = "bidi_transcript_stop")]
    TranscriptStop { role: Role, content_id: String },
    /// A finished utterance.
    #[serde(rename = "bidi_transcript_block")]
    TranscriptBlock { transcript: String, role: Role, content_id: String },
    /// The model called tools. They run while the audio goes on.
    #[serde(rename = "bidi_tool_use_blocks")]
    ToolUseBlocks { tool_uses: Vec<ToolUse> },
    /// A call has its result.
    #[serde(rename = "tool_result")]
    ToolResult { tool_result: ToolResult },
    /// The user began to speak: drop whatever has yet to be played.
    #[serde(rename = "bidi_barge_in")]
    BargeIn,
    /// Something went wrong, and the conversation goes on.
    #[serde(rename = "warning")]
    Warning { text: String },
    /// Tokens consumed since the last such event.
    #[serde(rename = "bidi_usage")]
    Usage { input_tokens: u64, output_tokens: u64, total_tokens: u64 },
}

/// Why a connection is replaced.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum RestartReason {
    /// The service's time limit is near.
    Scheduled,
    /// The service ended the connection, or it was lost.
    Timeout,
}

impl Audio {
    /// Reads little-endian samples. An odd last byte is left out.
    pub fn from_le_bytes(bytes: &[u8], sample_rate: u32) -> Self {
        let samples = bytes.as_chunks().0.iter().map(|pair| i16::from_le_bytes(*pair)).collect();
        Self { samples, sample_rate }
    }

    /// The samples as little-endian bytes.
    pub fn to_le_bytes(&self) -> Vec<u8> {
        self.samples.iter().flat_map(|sample| sample.to_le_bytes()).collect()
    }

    pub(crate) fn to_base64(&self) -> String {
        BASE64_STANDARD.encode(self.to_le_bytes())
    }
}

impl Serialize for Audio {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut fields = serializer.serialize_struct("Audio", 4)?;
        fields.serialize_field("audio", &self.to_base64())?;
        fields.serialize_field("format", "pcm")?;
        fields.serialize_field("sample_rate", &self.sample_rate)?;
        fields.serialize_field("channels", &1)?;
        fields.end()
    }
}

impl From<Usage> for BidiEvent {
    fn from(usage: Usage) -> Self {
        Self::Usage {
            input_tokens: usage.input_tokens.unwrap_or(0),
            output_tokens: usage.output_tokens.unwrap_or(0),
            total_tokens: usage.total_tokens().unwrap_or(0),
        }
    }
}

impl From<&str> for BidiInput {
    fn from(text: &str) -> Self {
        Self::Text(text.to_owned())
    }
}

impl From<String> for BidiInput {
    fn from(text: String) -> Self {
        Self::Text(text)
    }
}

impl From<Audio> for BidiInput {
    fn from(audio: Audio) -> Self {
        Self::Audio(audio)
    }
}

impl From<Image> for BidiInput {
    fn from(image: Image) -> Self {
        Self::Image(image)
    }
}
