//! Amazon Nova Sonic: one prompt for the whole connection, made of named blocks of content.

use serde_json::{Value, json};
use strands_core::{ModelError, Role, ToolUse};

use super::{IDLE, OUTPUT_RATE, Out, Protocol, ServiceModel, speech, text, turns, usage};
use crate::{Audio, Connection, ModelEvent, ModelInput, TurnDetection};

pub(super) const INPUT_RATE: u32 = 16_000;
#[rustfmt::skip]
pub(super) const VOICES: &[&str] = &[
    "matthew", "tiffany", "amy", "olivia", "lupe", "carlos", "ambre", "florian", "lennart", "tina", "beatrice",
    "lorenzo", "carolina", "leo", "kiara", "arjun",
];
const PROMPT: &str = "prompt";
/// The block that holds all that the microphone hears.
const MICROPHONE: &str = "microphone";

#[derive(Default)]
pub(super) struct Nova {
    blocks: u64,
    /// Whose words the current block holds. The model's come twice, and only the early ones count.
    speaker: Option<Role>,
    /// Who spoke last in this turn. Blocks of one speaker need a space between them.
    last_speaker: Option<Role>,
    is_answering: bool,
}

impl Protocol for Nova {
    fn open(&mut self, model: &ServiceModel, connection: &Connection, out: &mut Out) {
        let mut session = json!({});
        if let Some(turn_detection) = model.turn_detection {
            session["turnDetectionConfiguration"]["endpointingSensitivity"] = json!(match turn_detection {
                TurnDetection::Fast => "HIGH",
                TurnDetection::Balanced => "MEDIUM",
                TurnDetection::Patient => "LOW",
            });
        }
        let mut prompt = json!({
            "promptName": PROMPT,
            "textOutputConfiguration": {"mediaType": "text/plain"},
            "audioOutputConfiguration": audio_format(OUTPUT_RATE),
        });
        prompt["audioOutputConfiguration"]["voiceId"] = model.voice.as_deref().unwrap_or(VOICES[0]).into();
        if !connection.tools.is_empty() {
            let tools = connection.tools.iter().map(|tool| {
                let schema = json!({"json": tool.input_schema.to_string()});
                json!({"toolSpec": {"name": tool.name, "description": tool.description, "inputSchema": schema}})
            });
            prompt["toolUseOutputConfiguration"]["mediaType"] = "application/json".into();
            prompt["toolConfiguration"]["tools"] = tools.collect();
        }
        out.messages
            .extend([json!({"sessionStart": model.with_params(session)}), json!({"promptStart": prompt})]);
        self.write_text("SYSTEM", &connection.system, false, out);
        for (role, words) in turns(&connection.messages) {
            self.write_text(if role == Role::User { "USER" } else { "ASSISTANT" }, &words, false, out);
        }
        let start = json!({"type": "AUDIO", "role": "USER", "interactive": true, "audioInputConfiguration": audio_format(INPUT_RATE)});
        out.messages.push_back(event("contentStart", MICROPHONE, start));
    }

    fn send(&mut self, input: ModelInput, out: &mut Out) {
        match input {
            ModelInput::Audio(audio) => {
                out.messages.push_back(event(
                    "audioInput",
                    MICROPHONE,
                    json!({"content": audio.to_base64()}),
                ));
            }
            ModelInput::Text(words) => self.write_text("USER", &words, true, out),
            ModelInput::ToolResults(results) => {
                for (call, result) in results {
                    let about = json!({"toolUseId": call.id, "type": "TEXT", "textInputConfiguration": {"mediaType": "text/plain"}});
                    let start = json!({"type": "TOOL", "role": "TOOL", "interactive": false, "toolResultInputConfiguration": about});
                    let content = json!({"status": result.status, "text": result.text()}).to_string();
                    self.write_block(start, "toolResult", &content, out);
                }
            }
            ModelInput::Image(_) => out.events.push(ModelEvent::Warning("this model takes no images".into())),
        }
    }

    fn receive(&mut self, message: &Value, out: &mut Out) -> Result<(), ModelError> {
        out.events.extend(message.is_null().then_some(ModelEvent::Ready));
        let Some((name, body)) = message["event"].as_object().and_then(|event| event.iter().next()) else {
            return Ok(());
        };
        match (name.as_str(), text(&body["stopReason"])) {
            ("contentStart", _) if text(&body["role"]).eq_ignore_ascii_case("user") => {
                self.speaker = Some(Role::User)
            }
            ("contentStart", _) => {
                let fields: Value =
                    serde_json::from_str(text(&body["additionalModelFields"])).unwrap_or_default();
                self.speaker = (fields["generationStage"] == "SPECULATIVE").then_some(Role::Assistant);
                if fields["generationStage"] != "FINAL" {
                    self.is_answering = true;
                    out.events.push(ModelEvent::UtteranceStop);
                }
            }
            ("textOutput", _) => {
                if let Some(role) = self.speaker {
                    let gap = if self.last_speaker.replace(role) == Some(role) { " " } else { "" };
                    out.events.push(ModelEvent::Transcript(
                        role,
                        format!("{gap}{}", text(&body["content"]).trim()),
                    ));
                }
            }
            ("audioOutput", _) => out.events.push(speech(&body["content"])?),
            ("toolUse", _) => {
                let call = ToolUse::from_arguments(
                    text(&body["toolUseId"]),
                    text(&body["toolName"]),
                    text(&body["content"]),
                );
                self.last_speaker = None;
                out.events.push(ModelEvent::ToolUses(vec![call]));
            }
            ("contentEnd", "INTERRUPTED") => self.end_answer(ModelEvent::BargeIn, out),
            // During an answer, the service itself judges what is an interruption.
            ("userSpeechStart", _) if !self.is_answering => out.events.push(ModelEvent::BargeIn),
            ("contentEnd", "END_TURN") if body["type"] == "AUDIO" => {
                self.end_answer(ModelEvent::ResponseStop, out)
            }
            ("completionEnd", _) => {
                out.events.push(ModelEvent::UtteranceStop);
                self.end_answer(ModelEvent::ResponseStop, out);
            }
            ("usageEvent", _) => {
                let sum = |side: &str| {
                    let counts = ["speechTokens", "textTokens"]
                        .map(|kind| body["details"]["delta"][side][kind].as_u64());
                    counts.into_iter().flatten().reduce(u64::saturating_add)
                };
                out.events.extend(usage(sum("input"), sum("output")));
            }
            _ => {}
        }
        Ok(())
    }

    /// The service gives up on a connection whose audio has stopped.
    fn idle(&mut self, out: &mut Out) {
        let samples = vec![0; (IDLE.as_secs_f32() * INPUT_RATE as f32) as usize];
        self.send(ModelInput::Audio(Audio { samples, sample_rate: INPUT_RATE }), out);
    }

    fn close(&mut self, out: &mut Out) {
        let ends = [json!({"promptEnd": {"promptName": PROMPT}}), json!({"sessionEnd": {}})];
        out.messages.extend([event("contentEnd", MICROPHONE, json!({}))].into_iter().chain(ends));
    }
}

impl Nova {
    fn end_answer(&mut self, how: ModelEvent, out: &mut Out) {
        self.is_answering = false;
        self.last_speaker.take_if(|role| *role == Role::Assistant);
        out.events.push(how);
    }

    fn write_text(&mut self, role: &str, words: &str, interactive: bool, out: &mut Out) {
        let start = json!({"type": "TEXT", "role": role, "interactive": interactive, "textInputConfiguration": {"mediaType": "text/plain"}});
        self.write_block(start, "textInput", words, out);
    }

    fn write_block(&mut self, start: Value, kind: &str, content: &str, out: &mut Out) {
        self.blocks += 1;
        let block = format!("block-{}", self.blocks);
        let events =
            [("contentStart", start), (kind, json!({"content": content})), ("contentEnd", json!({}))];
        out.messages.extend(events.map(|(name, body)| event(name, &block, body)));
    }
}

fn event(name: &str, block: &str, mut body: Value) -> Value {
    body["promptName"] = PROMPT.into();
    body["contentName"] = block.into();
    json!({name: body})
}

fn audio_format(rate: u32) -> Value {
    json!({
        "mediaType": "audio/lpcm",
        "sampleRateHertz": rate,
        "sampleSizeBits": 16,
        "channelCount": 1,
        "audioType": "SPEECH",
        "encoding": "base64",
    })
}
