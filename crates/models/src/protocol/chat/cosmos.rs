//! NVIDIA's Cosmos reasoners behind vLLM or NIM: Chat Completions with video, preset sampling and no tools.

use serde_json::{Map, Value, json};
use strands_core::{ModelError, Role, ToolSpec};

use super::Chat;
use super::decoder::Chunks;
use crate::failure::fatal;
use crate::protocol::Protocol;
use crate::stream::{Decoder, Framing};
use crate::transcript::Transcript;
use crate::turn::{MediaRules, Part, Turn, VIDEO_FORMATS};

/// Holds a JSON object of fields for the request. Null removes one.
pub(crate) const PARAMS_VARIABLE: &str = "COSMOS3_PARAMS";
const OWN_FIELDS: [&str; 6] = ["model", "messages", "stream", "stream_options", "tools", "n"];
const MAX_TOKENS: u64 = 4_096;
/// As base64, which is a file of 30 million bytes.
const MAX_VIDEO_BYTES: usize = 40_000_000;
/// The model reasons only when it is asked to. Every user turn has this, so that the history only grows.
const ASK_TO_REASON: &str =
    "Reason first, and reply in this form: <think>\nreasoning\n</think>\n\n<answer>\nanswer\n</answer>";

pub(crate) struct Cosmos {
    chat: Chat,
    reasons: bool,
    fields: Map<String, Value>,
}

impl Cosmos {
    pub(crate) fn new(chat: Chat, reasons: bool, params: Option<&str>) -> Result<Self, ModelError> {
        let params: Map<String, Value> = serde_json::from_str(params.unwrap_or("{}")).map_err(|error| {
            fatal(format!("{PARAMS_VARIABLE} is not a JSON object: {error}"))
                .with_hint(r#"write it like {"media_io_kwargs": {"video": {"fps": 4}}}"#)
        })?;
        if let Some(field) = OWN_FIELDS.iter().find(|field| params.contains_key(**field)) {
            return Err(
                fatal(format!("{PARAMS_VARIABLE} cannot set `{field}`")).with_hint("remove that field")
            );
        }
        let (temperature, top_p, presence_penalty) = if reasons { (0.6, 0.95, 0.0) } else { (0.7, 0.8, 1.5) };
        let preset = [
            ("max_tokens", json!(chat.target.facts.max_output_tokens.unwrap_or(MAX_TOKENS))),
            ("temperature", json!(temperature)),
            ("top_p", json!(top_p)),
            ("top_k", json!(20)),
            ("presence_penalty", json!(presence_penalty)),
            ("repetition_penalty", json!(1.0)),
            ("seed", json!(0)),
        ];
        let mut fields: Map<_, _> = preset.into_iter().map(|(name, value)| (name.into(), value)).collect();
        fields.extend(params);
        fields.retain(|_, value| !value.is_null());
        Ok(Self { chat, reasons, fields })
    }
}

impl Protocol for Cosmos {
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        let mut envelope = self.chat.envelope(tools);
        self.fields.iter().for_each(|(name, value)| envelope[name] = value.clone());
        self.chat.open(&envelope, system)
    }

    fn write(&self, turn: &Turn<'_>, out: &mut Transcript) {
        let request = (self.reasons && turn.role == Role::User).then(|| Part::Text(ASK_TO_REASON.into()));
        self.chat.write(
            &Turn { role: turn.role, parts: turn.parts.iter().cloned().chain(request).collect() },
            out,
        );
    }

    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>) {
        let (route, framing, _) = self.chat.exchange();
        (route, framing, Box::new(Chunks::without_answer_tags()))
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules {
            document_formats: &VIDEO_FORMATS,
            max_document_bytes: MAX_VIDEO_BYTES,
            ..MediaRules::new(true)
        }
    }

    fn takes_tools(&self) -> bool {
        false
    }

    fn replays(&self, _: &Part<'_>) -> bool {
        false
    }

    fn adapt(&self, complaint: &str) -> bool {
        self.chat.adapt(complaint)
    }
}
