//! Reads Ollama's reply: one JSON object a line.

use serde::Deserialize;
use serde_json::value::RawValue;
use strands_core::{ModelError, StopReason, Usage};

use crate::draft::Draft;
use crate::failure::{Failure, overflow};
use crate::stream::{Decoder, Text, json_of, parse};

/// The slot of the thinking and the text. Calls take those after it.
const MESSAGE: u64 = 0;

pub(super) struct Lines {
    pub(super) window: u64,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Line<'a> {
    message: Option<Piece<'a>>,
    done: Option<bool>,
    done_reason: Text<'a>,
    prompt_eval_count: Option<u64>,
    eval_count: Option<u64>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Piece<'a> {
    content: Text<'a>,
    thinking: Text<'a>,
    tool_calls: Option<Vec<Call<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Call<'a> {
    id: Text<'a>,
    function: Function<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Function<'a> {
    name: Text<'a>,
    arguments: Option<&'a RawValue>,
}

impl Decoder for Lines {
    fn event(&mut self, _name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let line: Line<'_> = parse(data)?;
        if line.error.is_some() {
            return Err(Failure::parse(data).into());
        }
        let piece = line.message.unwrap_or_default();
        draft.add_reasoning(MESSAGE, &piece.thinking);
        draft.add_text(MESSAGE, &piece.content);
        for call in piece.tool_calls.into_iter().flatten() {
            let index = draft.next_index().max(MESSAGE + 1);
            draft.name_call(index, &call.id, &call.function.name);
            draft.add_arguments(index, json_of(call.function.arguments));
        }
        if line.done != Some(true) {
            return Ok(());
        }
        draft.usage = Usage {
            input_tokens: line.prompt_eval_count,
            output_tokens: line.eval_count,
            ..Usage::default()
        };
        // Older servers drop text whatever they are asked, and only the count shows it.
        if draft.usage.total_tokens().is_some_and(|tokens| tokens >= self.window) {
            return Err(overflow());
        }
        draft.stop =
            Some(if &*line.done_reason == "length" { StopReason::MaxTokens } else { StopReason::EndTurn });
        draft.is_closed = true;
        Ok(())
    }
}
