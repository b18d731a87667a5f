//! Reads the events of a Messages stream.

use std::collections::HashMap;

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use strands_core::{ModelError, StopReason, Usage};

use crate::draft::{Draft, sum};
use crate::failure::{Failure, bad_call, overflow};
use crate::stream::{Decoder, Text, json_of, parse};

#[derive(Default)]
pub(super) struct Events {
    counts: Counts,
    /// It counts only once `message_stop` has come.
    stop: Option<StopReason>,
    /// The input so far of tools that the server runs, by block.
    server_inputs: HashMap<u64, String>,
    /// The input that a call started with: a placeholder, unless no delta follows.
    first_inputs: HashMap<u64, String>,
}

/// Fields whose type depends on the event stay raw, so that unknown events cannot fail.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Event<'a> {
    r#type: Text<'a>,
    index: Option<u64>,
    delta: Option<&'a RawValue>,
    content_block: Option<&'a RawValue>,
    message: Option<&'a RawValue>,
    usage: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Piece<'a> {
    text: Text<'a>,
    thinking: Text<'a>,
    signature: Text<'a>,
    partial_json: Text<'a>,
    citation: Option<Value>,
    stop_reason: Text<'a>,
}

#[derive(Deserialize)]
struct Start {
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_creation_input_tokens: Option<u64>,
}

impl Decoder for Events {
    fn event(&mut self, _name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let event: Event<'_> = parse(data)?;
        let index = event.index.unwrap_or_default();
        match &*event.r#type {
            "content_block_delta" => self.piece(index, parse(json_of(event.delta))?, draft),
            "content_block_start" => self.start(index, parse(json_of(event.content_block))?, draft),
            "message_start" => self.count(parse::<Start>(json_of(event.message))?.usage),
            "message_delta" => {
                self.count(parse(json_of(event.usage))?);
                self.stop = match &*parse::<Piece<'_>>(json_of(event.delta))?.stop_reason {
                    "" => self.stop,
                    "model_context_window_exceeded" => return Err(overflow()),
                    "tool_use" => Some(StopReason::ToolUse),
                    "max_tokens" => Some(StopReason::MaxTokens),
                    "stop_sequence" => Some(StopReason::StopSequence),
                    "pause_turn" => Some(StopReason::PauseTurn),
                    "refusal" => Some(StopReason::Refusal),
                    "schema_enforcement_failed" => return Err(bad_call()),
                    _ => Some(StopReason::EndTurn),
                };
            }
            "message_stop" => self.end(draft),
            "error" => return Err(Failure::parse(data).into()),
            "" if data.contains("\"error\"") => return Err(Failure::parse(data).into()),
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn start(&mut self, index: u64, block: Value, draft: &mut Draft<'_>) {
        let field = |name| block[name].as_str().unwrap_or_default();
        match field("type") {
            "text" => draft.add_text(index, field("text")),
            "thinking" => {
                draft.add_reasoning(index, field("thinking"));
                draft.add_signature(index, field("signature"));
            }
            "redacted_thinking" => draft.reasoning(index).redacted_content = Some(field("data").to_owned()),
            "tool_use" => {
                draft.name_call(index, field("id"), field("name"));
                self.first_inputs.insert(index, block["input"].to_string());
            }
            "server_tool_use" | "web_search_tool_result" => {
                self.server_inputs.insert(index, String::new());
                draft.slot(index).data = Some(block);
            }
            _ => {}
        }
    }

    fn piece(&mut self, index: u64, piece: Piece<'_>, draft: &mut Draft<'_>) {
        draft.add_text(index, &piece.text);
        draft.add_reasoning(index, &piece.thinking);
        draft.add_signature(index, &piece.signature);
        if !piece.partial_json.is_empty() {
            match self.server_inputs.get_mut(&index) {
                Some(input) => input.push_str(&piece.partial_json),
                None => draft.add_arguments(index, &piece.partial_json),
            }
        }
        if let Some(citation) = piece.citation {
            let data = draft.slot(index).data.get_or_insert_with(|| json!({"citations": []}));
            if let Some(citations) = data["citations"].as_array_mut() {
                citations.push(citation);
            }
        }
    }

    fn count(&mut self, newer: Option<Counts>) {
        let (newer, older) = (newer.unwrap_or_default(), &self.counts);
        self.counts = Counts {
            input_tokens: newer.input_tokens.or(older.input_tokens),
            output_tokens: newer.output_tokens.or(older.output_tokens),
            cache_read_input_tokens: newer.cache_read_input_tokens.or(older.cache_read_input_tokens),
            cache_creation_input_tokens: newer
                .cache_creation_input_tokens
                .or(older.cache_creation_input_tokens),
        };
    }

    fn end(&mut self, draft: &mut Draft<'_>) {
        for (index, input) in self.first_inputs.drain() {
            if let Some(call) = draft.slot(index).call.as_mut().filter(|call| call.arguments.is_empty()) {
                call.arguments = input;
            }
        }
        for (index, input) in self.server_inputs.drain().filter(|(_, input)| !input.is_empty()) {
            let data = &mut draft.slot(index).data;
            match (data.as_mut(), serde_json::from_str(&input)) {
                (Some(block), Ok(input)) => block["input"] = input,
                // A search that was cut off has no result, and would be refused.
                _ => *data = None,
            }
        }
        // Blank text is not kept as a block, and its citations must not pass to the next one.
        for slot in draft.slots().filter(|slot| slot.text.trim().is_empty()) {
            slot.data.take_if(|data| data.get("citations").is_some());
        }
        let (read, written) = (self.counts.cache_read_input_tokens, self.counts.cache_creation_input_tokens);
        draft.usage = Usage {
            input_tokens: sum([self.counts.input_tokens, read, written]),
            output_tokens: self.counts.output_tokens,
            cache_read_input_tokens: read,
            cache_write_input_tokens: written,
        };
        (draft.stop, draft.is_closed) = (self.stop, true);
    }
}
