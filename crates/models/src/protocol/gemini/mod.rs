//! Google's Gemini API.
//!
//! A signature can sit on any part and must return on that part. Provider data that holds nothing but a
//! `thoughtSignature` belongs to the block after it; any other is a whole part.

mod decoder;

use serde_json::{Value, json};
use strands_core::{Role, ToolSpec};
use strands_http::percent_encode;

use super::{Protocol, declaration, set};
use crate::stream::{Decoder, Framing};
use crate::target::Target;
use crate::transcript::Transcript;
use crate::turn::{Media, MediaRules, Outcome, Part, Turn};
use crate::{Effort, ModelSettings};

const SIGNATURE: &str = "thoughtSignature";
/// Google's stand-in for the signature of a call that this model did not make.
const UNSIGNED: &str = "skip_thought_signature_validator";

pub(crate) struct Gemini {
    target: Target,
    effort: Option<Effort>,
    searches: bool,
}

impl Gemini {
    pub(crate) fn new(target: Target, effort: Option<Effort>, settings: &ModelSettings) -> Self {
        Self { effort, searches: settings.web_search && target.searches(), target }
    }

    fn thinking(&self, effort: Effort) -> Value {
        if !self.target.is(&["gemini-2.5"]) {
            return json!({"thinkingLevel": effort, "includeThoughts": true});
        }
        // Within what every 2.5 model allows.
        let budget = match effort {
            Effort::Off => return json!({"thinkingBudget": 0}),
            Effort::Minimal => 512,
            Effort::Low => 2048,
            Effort::Medium => 8192,
            _ => 24_576,
        };
        json!({"thinkingBudget": budget, "includeThoughts": true})
    }

    fn parts(&self, parts: &[Part<'_>]) -> Vec<Value> {
        let mut needs_signature = self.target.is_gemini_3_or_later();
        let mut signature = None;
        let encoded = parts.iter().filter_map(|part| {
            let mut encoded = match part {
                Part::Data(data) if data.as_object().is_some_and(|fields| fields.keys().eq([SIGNATURE])) => {
                    signature = data[SIGNATURE].as_str();
                    return None;
                }
                Part::Data(whole) => (*whole).clone(),
                Part::Text(text) => json!({"text": text}),
                Part::Media(media) => inline(*media),
                Part::Reasoning(thought) => {
                    json!({"text": thought.text, "thought": true, SIGNATURE: thought.signature})
                }
                Part::Call(call) => {
                    // Of parallel calls, only the first is signed.
                    signature = signature.or(std::mem::take(&mut needs_signature).then_some(UNSIGNED));
                    json!({"functionCall": {"id": call.id, "name": call.name, "args": call.input}})
                }
                Part::Result(result) => response(result),
            };
            set(&mut encoded, SIGNATURE, signature.take());
            Some(encoded)
        });
        encoded.collect()
    }
}

impl Protocol for Gemini {
    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        let (mut body, mut config) = (json!({}), json!({}));
        set(&mut config, "maxOutputTokens", self.target.facts.max_output_tokens);
        set(&mut config, "thinkingConfig", self.effort.map(|effort| self.thinking(effort)));
        set(&mut body, "generationConfig", config);
        let declared = tools
            .iter()
            .map(|tool| declaration(tool, "parametersJsonSchema", Value::clone(&tool.input_schema)));
        let functions =
            (!tools.is_empty()).then(|| json!({"functionDeclarations": Value::from_iter(declared)}));
        let search = self.searches.then(|| json!({"googleSearch": {}}));
        set(&mut body, "tools", Value::from_iter(functions.into_iter().chain(search)));
        if self.searches && !tools.is_empty() {
            body["toolConfig"] = json!({"includeServerSideToolInvocations": true});
        }
        if !system.is_empty() {
            body["systemInstruction"] = json!({"parts": [{"text": system}]});
        }
        Transcript::new(&body, "contents")
    }

    fn forcing(&self) -> Option<(&'static str, &'static str)> {
        (!self.searches).then_some(("{", r#""toolConfig":{"functionCallingConfig":{"mode":"ANY"}}"#))
    }

    fn write(&self, turn: &Turn<'_>, out: &mut Transcript) {
        // Results need a turn to themselves.
        let (results, rest) = turn.parts.split_at(turn.results().count());
        for parts in
            [results, rest].map(|parts| self.parts(parts)).into_iter().filter(|parts| !parts.is_empty())
        {
            let mut content = json!({"role": if turn.role == Role::User { "user" } else { "model" }});
            content["parts"] = parts.into();
            out.push(&content);
        }
    }

    fn exchange(&self) -> (String, Framing, Box<dyn Decoder>) {
        let model = percent_encode(self.target.id.strip_prefix("models/").unwrap_or(&self.target.id));
        let route = format!("/models/{model}:streamGenerateContent?alt=sse");
        (route, Framing::Sse(Default::default()), Box::<decoder::Chunks>::default())
    }

    fn media_rules(&self) -> MediaRules {
        MediaRules { gif: false, in_results: self.target.is_gemini_3_or_later(), ..MediaRules::new(true) }
    }

    fn replays(&self, part: &Part<'_>) -> bool {
        match part {
            Part::Reasoning(thought) => thought.signature.is_some(),
            Part::Data(data) if data.get("toolCall").or(data.get("toolResponse")).is_some() => self.searches,
            Part::Data(data) => data.is_object(),
            _ => false,
        }
    }
}

fn response(result: &Outcome<'_>) -> Value {
    let field = if result.is_error { "error" } else { "output" };
    let mut part =
        json!({"functionResponse": {"id": result.id, "name": result.tool, "response": {field: result.text}}});
    set(&mut part["functionResponse"], "parts", Value::from_iter(result.media.iter().copied().map(inline)));
    part
}

fn inline(media: Media<'_>) -> Value {
    json!({"inlineData": {"mimeType": media.media_type(), "data": media.base64()}})
}
