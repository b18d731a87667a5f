//! Reads a Gemini stream, in which each event is a whole response that holds the newest parts.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use strands_core::{ModelError, StopReason, Usage};

use super::SIGNATURE;
use crate::draft::{Draft, sum};
use crate::failure::{Failure, bad_call, transient};
use crate::stream::{Decoder, Text, json_of, parse};

#[derive(Default)]
pub(super) struct Chunks {
    /// The slot that more text would join, and whether that text is thought.
    open: Option<(u64, bool)>,
    /// The server is running a tool, so that a finish reason does not end the reply.
    awaits_server: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct Chunk<'a> {
    candidates: Option<Vec<Candidate<'a>>>,
    usage_metadata: Option<Counts>,
    prompt_feedback: Option<Feedback<'a>>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct Candidate<'a> {
    content: Option<Content<'a>>,
    finish_reason: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Content<'a> {
    parts: Option<Vec<Piece<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct Piece<'a> {
    text: Text<'a>,
    thought: Option<bool>,
    thought_signature: Text<'a>,
    function_call: Option<Call<'a>>,
    tool_call: Option<Value>,
    tool_response: Option<Value>,
    executable_code: Option<Value>,
    code_execution_result: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Call<'a> {
    id: Text<'a>,
    name: Text<'a>,
    args: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct Feedback<'a> {
    block_reason: Text<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    prompt_token_count: Option<u64>,
    tool_use_prompt_token_count: Option<u64>,
    cached_content_token_count: Option<u64>,
    candidates_token_count: Option<u64>,
    thoughts_token_count: Option<u64>,
}

impl Decoder for Chunks {
    fn event(&mut self, _name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let chunk: Chunk<'_> = parse(data)?;
        if let Some(error) = chunk.error {
            return Err(Failure::parse(error.get()).into());
        }
        let candidate = chunk.candidates.into_iter().flatten().next().unwrap_or_default();
        for piece in candidate.content.and_then(|content| content.parts).into_iter().flatten() {
            self.piece(piece, draft);
        }
        draft.stop = match &*candidate.finish_reason {
            _ if chunk.prompt_feedback.is_some_and(|feedback| !feedback.block_reason.is_empty()) => {
                Some(StopReason::ContentFiltered)
            }
            "" | "FINISH_REASON_UNSPECIFIED" => draft.stop,
            "STOP" if self.awaits_server => None,
            "STOP" => Some(StopReason::EndTurn),
            "MAX_TOKENS" | "CONTINUATION" => Some(StopReason::MaxTokens),
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => return Err(bad_call()),
            "SAFETY" | "RECITATION" | "BLOCKLIST" | "PROHIBITED_CONTENT" | "SPII" | "LANGUAGE"
            | "IMAGE_SAFETY" => Some(StopReason::ContentFiltered),
            // Every reason but `STOP` says that something went wrong.
            reason => return Err(transient(format!("the reply broke off with `{reason}`"))),
        };
        if let Some(counts) = chunk.usage_metadata {
            let older = draft.usage;
            draft.usage = Usage {
                input_tokens: sum([counts.prompt_token_count, counts.tool_use_prompt_token_count])
                    .or(older.input_tokens),
                output_tokens: sum([counts.candidates_token_count, counts.thoughts_token_count])
                    .or(older.output_tokens),
                cache_read_input_tokens: counts.cached_content_token_count.or(older.cache_read_input_tokens),
                cache_write_input_tokens: None,
            };
        }
        Ok(())
    }
}

impl Chunks {
    fn piece(&mut self, piece: Piece<'_>, draft: &mut Draft<'_>) {
        let (signature, is_thought) = (&*piece.thought_signature, piece.thought == Some(true));
        let server_parts = [
            ("toolCall", piece.tool_call),
            ("toolResponse", piece.tool_response),
            ("executableCode", piece.executable_code),
            ("codeExecutionResult", piece.code_execution_result),
        ];
        let server_part = server_parts.into_iter().find_map(|(field, value)| Some((field, value?)));
        let is_plain = signature.is_empty() && piece.function_call.is_none() && server_part.is_none();
        if is_plain && piece.text.is_empty() {
            return;
        }
        self.awaits_server = matches!(server_part, Some(("toolCall" | "executableCode", _)));
        // A signed part is never joined to another.
        let index = match self.open.take() {
            Some((index, was_thought)) if is_plain && was_thought == is_thought => index,
            _ => draft.next_index(),
        };
        self.open = is_plain.then_some((index, is_thought));

        let mut data = Value::Null;
        if let Some((field, value)) = server_part {
            data[field] = value;
        } else if let Some(call) = piece.function_call {
            draft.name_call(index, &call.id, &call.name);
            draft.add_arguments(index, json_of(call.args));
        } else if is_thought {
            draft.add_reasoning(index, &piece.text);
            return draft.add_signature(index, signature);
        } else {
            draft.add_text(index, &piece.text);
            // Blank text is not kept as a block, and its signature must not pass to the next one.
            if !is_plain && piece.text.trim().is_empty() {
                data = json!({"text": &*piece.text});
            }
        }
        if !signature.is_empty() {
            data[SIGNATURE] = signature.into();
        }
        if !data.is_null() {
            draft.slot(index).data = Some(data);
        }
    }
}
