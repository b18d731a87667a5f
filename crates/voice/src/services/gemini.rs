//! Gemini Live. Nothing may follow the setup until the server has accepted it.

use serde_json::{Value, json};
use strands_core::{ModelError, Role, ToolStatus, ToolUse};

use super::{Out, Protocol, ServiceModel, items, speech, text, turns, usage};
use crate::{Connection, ModelEvent, ModelInput};

pub(super) const INPUT_RATE: u32 = 16_000;
pub(super) const VOICES: &[&str] = &["Puck", "Charon", "Kore", "Fenrir", "Aoede", "Leda", "Orus", "Zephyr"];

#[derive(Default)]
pub(super) struct Live {
    history: Vec<Value>,
    /// Whether the turn that is about to complete was cut short by speech, which is then still going on.
    was_interrupted: bool,
}

impl Protocol for Live {
    fn open(&mut self, model: &ServiceModel, connection: &Connection, out: &mut Out) {
        let mut setup = json!({
            "model": format!("models/{}", model.model_id().trim_start_matches("models/")),
            "generationConfig": {"responseModalities": ["AUDIO"]},
            "inputAudioTranscription": {},
            "outputAudioTranscription": {},
            "contextWindowCompression": {"slidingWindow": {}},
            "sessionResumption": {},
        });
        match &connection.resume {
            Some(handle) => setup["sessionResumption"]["handle"] = json!(handle),
            None => {
                let turns = turns(&connection.messages).into_iter();
                self.history = turns.map(|(role, words)| turn(role, json!({"text": words}))).collect();
            }
        }
        if !self.history.is_empty() {
            setup["historyConfig"]["initialHistoryInClientContent"] = true.into();
        }
        if !connection.system.is_empty() {
            setup["systemInstruction"]["parts"] = json!([{"text": connection.system}]);
        }
        if !connection.tools.is_empty() {
            let tools = connection.tools.iter().map(|tool| {
                json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.input_schema})
            });
            setup["tools"] = json!([{"functionDeclarations": tools.collect::<Value>()}]);
        }
        if let Some(voice) = &model.voice {
            setup["generationConfig"]["speechConfig"]["voiceConfig"]["prebuiltVoiceConfig"]["voiceName"] =
                json!(voice);
        }
        if let Some(turn_detection) = model.turn_detection {
            setup["realtimeInputConfig"]["automaticActivityDetection"]["silenceDurationMs"] =
                json!(turn_detection.silence().as_millis() as u64);
        }
        out.messages.push_back(json!({"setup": model.with_params(setup)}));
    }

    fn send(&mut self, input: ModelInput, out: &mut Out) {
        out.messages.push_back(match input {
            ModelInput::Audio(audio) => {
                let media_type = format!("audio/pcm;rate={INPUT_RATE}");
                json!({"realtimeInput": {"audio": {"mimeType": media_type, "data": audio.to_base64()}}})
            }
            ModelInput::Text(words) => content(vec![turn(Role::User, json!({"text": words}))], true),
            ModelInput::Image(image) => {
                let data = json!({"mimeType": format!("image/{}", image.format.name()), "data": image.source.base64});
                content(vec![turn(Role::User, json!({"inlineData": data}))], false)
            }
            ModelInput::ToolResults(results) => {
                let responses = results.iter().map(|(call, result)| {
                    let key = if result.status == ToolStatus::Success { "output" } else { "error" };
                    json!({"id": call.id, "name": call.name, "response": {key: result.text()}})
                });
                json!({"toolResponse": {"functionResponses": responses.collect::<Value>()}})
            }
        });
    }

    fn receive(&mut self, message: &Value, out: &mut Out) -> Result<(), ModelError> {
        let (events, served) = (&mut out.events, &message["serverContent"]);
        if message.get("setupComplete").is_some() {
            out.messages
                .extend((!self.history.is_empty()).then(|| content(std::mem::take(&mut self.history), true)));
            events.push(ModelEvent::Ready);
        }
        if served["interrupted"] == true {
            self.was_interrupted = true;
            events.push(ModelEvent::BargeIn);
        }
        for (field, role) in [("inputTranscription", Role::User), ("outputTranscription", Role::Assistant)] {
            events.extend(
                served[field]["text"].as_str().map(|words| ModelEvent::Transcript(role, words.to_owned())),
            );
        }
        for part in items(&served["modelTurn"]["parts"]) {
            match part["text"].as_str() {
                Some(words) if part["thought"] == true => {
                    events.push(ModelEvent::Reasoning(words.to_owned()))
                }
                Some(words) => events.push(ModelEvent::Text(words.to_owned())),
                None if part["inlineData"].is_object() => events.push(speech(&part["inlineData"]["data"])?),
                None => {}
            }
        }
        let calls = items(&message["toolCall"]["functionCalls"]).map(|call| {
            ToolUse::new(
                text(&call["id"]),
                text(&call["name"]),
                call.get("args").cloned().unwrap_or(json!({})),
            )
        });
        let (calls, is_complete) = (calls.collect::<Vec<_>>(), served["turnComplete"] == true);
        // The user's words may trail the start of the answer, and the service seldom says when they are all there.
        let has_answered = is_complete && !std::mem::take(&mut self.was_interrupted);
        if has_answered || !calls.is_empty() || served["inputTranscription"]["finished"] == true {
            events.push(ModelEvent::UtteranceStop);
        }
        events.extend((!calls.is_empty()).then_some(ModelEvent::ToolUses(calls)));
        let counts = &message["usageMetadata"];
        events.extend(usage(counts["promptTokenCount"].as_u64(), counts["responseTokenCount"].as_u64()));
        events.extend(is_complete.then_some(ModelEvent::ResponseStop));
        let update = &message["sessionResumptionUpdate"];
        if let Some(handle) = update["newHandle"].as_str().filter(|_| update["resumable"] == true) {
            events.push(ModelEvent::Resumable(handle.to_owned()));
        }
        events.extend(message.get("goAway").map(|_| ModelEvent::Expiring));
        Ok(())
    }
}

fn turn(role: Role, part: Value) -> Value {
    json!({"role": if role == Role::User { "user" } else { "model" }, "parts": [part]})
}

fn content(turns: Vec<Value>, is_complete: bool) -> Value {
    json!({"clientContent": {"turns": turns, "turnComplete": is_complete}})
}
