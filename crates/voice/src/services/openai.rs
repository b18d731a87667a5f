//! OpenAI Realtime. The server answers speech by itself. Anything else needs a request for a response, and it
//! refuses one while another is under way.

use std::collections::HashSet;

use serde_json::{Value, json};
use strands_core::{ModelError, Role, ToolUse};
use strands_http::failure::{Failure, transient};

use super::{OUTPUT_RATE, Out, Protocol, ServiceModel, speech, text, turns, usage};
use crate::{Connection, ModelEvent, ModelInput};

pub(super) const VOICES: &[&str] =
    &["marin", "cedar", "alloy", "ash", "ballad", "coral", "echo", "sage", "shimmer", "verse"];
const TRANSCRIBER: &str = "gpt-4o-mini-transcribe";

#[derive(Default)]
pub(super) struct Realtime {
    is_ready: bool,
    response: Response,
    /// Whether something was sent that no response has been asked for.
    owes_request: bool,
    is_user_speaking: bool,
    open_calls: HashSet<String>,
    /// The utterances whose words have come in pieces.
    streamed: HashSet<String>,
}

#[derive(Default, PartialEq)]
enum Response {
    #[default]
    None,
    Requested,
    UnderWay,
    /// What is still on its way must not be played.
    Interrupted,
}

impl Protocol for Realtime {
    fn open(&mut self, model: &ServiceModel, connection: &Connection, out: &mut Out) {
        let format = json!({"type": "audio/pcm", "rate": OUTPUT_RATE});
        let tools = connection.tools.iter().map(|tool| {
            json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.input_schema})
        });
        let mut session = json!({
            "type": "realtime",
            "output_modalities": ["audio"],
            "tools": tools.collect::<Value>(),
            "audio": {
                "input": {"format": format, "transcription": {"model": TRANSCRIBER}, "turn_detection": {"type": "server_vad"}},
                "output": {"format": format},
            },
        });
        if !connection.system.is_empty() {
            session["instructions"] = json!(connection.system);
        }
        if let Some(voice) = &model.voice {
            session["audio"]["output"]["voice"] = json!(voice);
        }
        if let Some(turn_detection) = model.turn_detection {
            session["audio"]["input"]["turn_detection"]["silence_duration_ms"] =
                json!(turn_detection.silence().as_millis() as u64);
        }
        out.messages.push_back(json!({"type": "session.update", "session": model.with_params(session)}));
        out.messages.extend(turns(&connection.messages).iter().map(|(role, words)| said(*role, words)));
    }

    fn send(&mut self, input: ModelInput, out: &mut Out) {
        self.owes_request |= matches!(input, ModelInput::Text(_) | ModelInput::ToolResults(_));
        match input {
            ModelInput::Audio(audio) => {
                out.messages
                    .push_back(json!({"type": "input_audio_buffer.append", "audio": audio.to_base64()}));
            }
            ModelInput::Text(words) => out.messages.push_back(said(Role::User, &words)),
            ModelInput::Image(image) => {
                let url = format!("data:image/{};base64,{}", image.format.name(), image.source.base64);
                out.messages.push_back(message(Role::User, json!({"type": "input_image", "image_url": url})));
            }
            ModelInput::ToolResults(results) => {
                for (call, result) in results {
                    self.open_calls.remove(&call.id);
                    out.messages.push_back(item(
                        json!({"type": "function_call_output", "call_id": call.id, "output": result.text()}),
                    ));
                }
            }
        }
        self.request_response(out);
    }

    fn receive(&mut self, message: &Value, out: &mut Out) -> Result<(), ModelError> {
        let (delta, item_id) = (|| text(&message["delta"]).to_owned(), text(&message["item_id"]));
        let is_wanted = self.response != Response::Interrupted;
        match text(&message["type"]) {
            "session.updated" if !std::mem::replace(&mut self.is_ready, true) => {
                out.events.push(ModelEvent::Ready)
            }
            "input_audio_buffer.speech_started" => {
                self.is_user_speaking = true;
                if self.response == Response::UnderWay {
                    self.response = Response::Interrupted;
                }
                out.events.push(ModelEvent::BargeIn);
            }
            // The answer to the speech takes in all that was sent before it.
            "input_audio_buffer.committed" => (self.is_user_speaking, self.owes_request) = (false, false),
            "conversation.item.input_audio_transcription.delta" => {
                self.streamed.insert(item_id.to_owned());
                out.events.push(ModelEvent::Transcript(Role::User, delta()));
            }
            "conversation.item.input_audio_transcription.completed" => {
                if !self.streamed.remove(item_id) {
                    out.events
                        .push(ModelEvent::Transcript(Role::User, text(&message["transcript"]).to_owned()));
                }
                out.events.push(ModelEvent::UtteranceStop);
            }
            "conversation.item.input_audio_transcription.failed" => {
                self.streamed.remove(item_id);
                let warning = format!("what was said could not be transcribed: {}", complaint(message));
                out.events.extend([ModelEvent::UtteranceStop, ModelEvent::Warning(warning)]);
            }
            "response.created" => {
                self.response = Response::UnderWay;
                out.events.push(ModelEvent::ResponseStart);
            }
            "response.output_audio.delta" if is_wanted => out.events.push(speech(&message["delta"])?),
            "response.output_text.delta" if is_wanted => out.events.push(ModelEvent::Text(delta())),
            "response.output_audio_transcript.delta" if is_wanted => {
                out.events.push(ModelEvent::Transcript(Role::Assistant, delta()));
            }
            "response.output_item.done" => {
                let item = &message["item"];
                if item["type"] == "function_call" && item["status"] == "completed" {
                    let call = ToolUse::from_arguments(
                        text(&item["call_id"]),
                        text(&item["name"]),
                        text(&item["arguments"]),
                    );
                    self.open_calls.insert(call.id.clone());
                    out.events.push(ModelEvent::ToolUses(vec![call]));
                }
            }
            "response.done" => {
                let response = &message["response"];
                if response["status"] == "failed" {
                    return Err(complaint(&response["status_details"]));
                }
                self.response = Response::None;
                out.events.extend(usage(
                    response["usage"]["input_tokens"].as_u64(),
                    response["usage"]["output_tokens"].as_u64(),
                ));
                out.events.push(ModelEvent::ResponseStop);
                self.request_response(out);
            }
            "error" => match text(&message["error"]["code"]) {
                _ if !self.is_ready => return Err(complaint(message)),
                "session_expired" => return Err(transient(complaint(message).message)),
                "conversation_already_has_active_response" => self.owes_request = true,
                _ => {
                    // It may be the request that was refused, and then no response will come to end the wait.
                    if self.response == Response::Requested {
                        self.response = Response::None;
                    }
                    out.events.push(ModelEvent::Warning(complaint(message).message));
                }
            },
            _ => {}
        }
        Ok(())
    }
}

impl Realtime {
    fn request_response(&mut self, out: &mut Out) {
        if self.owes_request
            && self.response == Response::None
            && !self.is_user_speaking
            && self.open_calls.is_empty()
        {
            (self.owes_request, self.response) = (false, Response::Requested);
            out.messages.push_back(json!({"type": "response.create"}));
        }
    }
}

fn complaint(body: &Value) -> ModelError {
    Failure::parse(&body.to_string()).into()
}

fn said(role: Role, words: &str) -> Value {
    message(
        role,
        json!({"type": if role == Role::User { "input_text" } else { "output_text" }, "text": words}),
    )
}

fn message(role: Role, part: Value) -> Value {
    item(json!({"type": "message", "role": role, "content": [part]}))
}

fn item(item: Value) -> Value {
    json!({"type": "conversation.item.create", "item": item})
}
