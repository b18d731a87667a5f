//! Reads a Converse reply, streamed or whole.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::Deserialize;
use serde_json::Value;
use strands_core::{ModelError, StopReason, Usage};

use crate::draft::{Draft, sum};
use crate::failure::{bad_call, overflow};
use crate::guardrail;
use crate::stream::{Decoder, Text, parse};

#[derive(Default)]
pub(super) struct Events {
    has_usage: bool,
}

pub(super) struct Whole;

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct Event<'a> {
    content_block_index: Option<u64>,
    #[serde(alias = "start")]
    delta: Option<Piece<'a>>,
    stop_reason: Text<'a>,
    usage: Option<Counts>,
    output: Option<Value>,
    trace: Option<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct Piece<'a> {
    text: Text<'a>,
    tool_use: Option<ToolUse<'a>>,
    reasoning_content: Option<Reasoning<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct ToolUse<'a> {
    tool_use_id: Text<'a>,
    name: Text<'a>,
    r#type: Text<'a>,
    input: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a", rename_all = "camelCase")]
struct Reasoning<'a> {
    text: Text<'a>,
    signature: Text<'a>,
    redacted_content: Text<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    cache_read_input_tokens: Option<u64>,
    cache_write_input_tokens: Option<u64>,
}

impl Decoder for Events {
    fn event(&mut self, name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        if !matches!(name, "contentBlockDelta" | "contentBlockStart" | "messageStop" | "metadata") {
            return Ok(());
        }
        let event: Event<'_> = parse(data)?;
        if let Some(piece) = &event.delta {
            add(event.content_block_index.unwrap_or_default(), piece, draft);
        }
        conclude(&event, draft)?;
        self.has_usage |= name == "metadata";
        draft.is_closed = self.has_usage && draft.stop.is_some();
        Ok(())
    }
}

impl Decoder for Whole {
    fn event(&mut self, _name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let event: Event<'_> = parse(data)?;
        let blocks = event.output.as_ref().and_then(|output| output["message"]["content"].as_array());
        for (index, block) in (0..).zip(blocks.into_iter().flatten()) {
            // With these two changes, a block has the shape of a delta.
            let mut block = block.clone();
            if let Some(input) = block.pointer_mut("/toolUse/input") {
                *input = input.to_string().into();
            }
            if let Some(text) = block.pointer_mut("/reasoningContent/reasoningText") {
                block["reasoningContent"] = text.take();
            }
            add(index, &parse(&block.to_string())?, draft);
        }
        conclude(&event, draft)
    }
}

fn add(index: u64, piece: &Piece<'_>, draft: &mut Draft<'_>) {
    draft.add_text(index, &piece.text);
    if let Some(call) = &piece.tool_use {
        if !call.name.is_empty() && &*call.r#type != "server_tool_use" {
            draft.name_call(index, &call.tool_use_id, &call.name);
        }
        draft.add_arguments(index, &call.input);
    }
    if let Some(reasoning) = &piece.reasoning_content {
        draft.add_reasoning(index, &reasoning.text);
        draft.add_signature(index, &reasoning.signature);
        if !reasoning.redacted_content.is_empty() {
            append_base64(
                draft.reasoning(index).redacted_content.get_or_insert_default(),
                &reasoning.redacted_content,
            );
        }
    }
}

/// Each piece is encoded alone, so padding at the end of one must go before the next is added.
fn append_base64(whole: &mut String, piece: &str) {
    let last_group = whole.len().saturating_sub(4);
    let decoded = |text: &str| BASE64_STANDARD.decode(text).ok();
    match whole.get(last_group..).and_then(decoded).zip(decoded(piece)) {
        Some((end, more)) if whole.ends_with('=') => {
            whole.truncate(last_group);
            BASE64_STANDARD.encode_string([end, more].concat(), whole);
        }
        _ => whole.push_str(piece),
    }
}

fn conclude(event: &Event<'_>, draft: &mut Draft<'_>) -> Result<(), ModelError> {
    draft.stop = match &*event.stop_reason {
        "" => draft.stop,
        "model_context_window_exceeded" => return Err(overflow()),
        "malformed_model_output" | "malformed_tool_use" => return Err(bad_call()),
        "tool_use" => Some(StopReason::ToolUse),
        "max_tokens" => Some(StopReason::MaxTokens),
        "stop_sequence" => Some(StopReason::StopSequence),
        "guardrail_intervened" => Some(StopReason::GuardrailIntervened),
        "content_filtered" => Some(StopReason::ContentFiltered),
        "refusal" => Some(StopReason::Refusal),
        _ => Some(StopReason::EndTurn),
    };
    if event.trace.as_ref().is_some_and(|trace| guardrail::reports_block(&trace["guardrail"])) {
        draft.slot(u64::MAX).data = Some(guardrail::blocked_mark());
    }
    if let Some(counts) = &event.usage {
        let (read, written) = (counts.cache_read_input_tokens, counts.cache_write_input_tokens);
        draft.usage = Usage {
            input_tokens: sum([counts.input_tokens, read, written]),
            output_tokens: counts.output_tokens,
            cache_read_input_tokens: read,
            cache_write_input_tokens: written,
        };
    }
    Ok(())
}
