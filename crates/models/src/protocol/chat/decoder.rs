//! Reads Chat Completions chunks, with the liberties that servers take.

use std::collections::HashMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::value::RawValue;
use serde_json::{Map, Value};
use strands_core::{ModelError, StopReason, Usage};

use super::answer::AnswerTags;
use crate::draft::{Call, Draft};
use crate::failure::{Failure, overflow, transient};
use crate::stream::{Decoder, Text, parse};

/// The slot of the reasoning and the text. Calls take those after it.
const MESSAGE: u64 = 0;
const THINK_OPEN: &str = "<think>";
const THINK_CLOSE: &str = "</think>";

#[derive(Default)]
pub(super) struct Chunks {
    call_count: u64,
    /// The slot of the newest call with each `index`, and under `None` the one last added to.
    by_index: HashMap<Option<u64>, u64>,
    by_id: HashMap<String, u64>,
    reasoning_field: Option<&'static str>,
    reasoning_details: Vec<Map<String, Value>>,
    thinking_blocks: Vec<Map<String, Value>>,
    inline: Inline,
    /// Content that may be the start of a tag.
    held: String,
    /// Only for a model that wraps its answer in tags.
    answer: Option<AnswerTags>,
}

/// Where the content is, in relation to a leading `<think>…</think>`.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
enum Inline {
    #[default]
    Before,
    Inside,
    JustAfter,
    Past,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Chunk<'a> {
    choices: Option<Vec<Choice<'a>>>,
    usage: Option<Counts>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Choice<'a> {
    delta: Option<Piece<'a>>,
    finish_reason: Text<'a>,
    error: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Piece<'a> {
    content: Text<'a>,
    refusal: Text<'a>,
    reasoning_content: Text<'a>,
    reasoning: Text<'a>,
    reasoning_details: Option<Vec<Map<String, Value>>>,
    thinking_blocks: Option<Vec<Map<String, Value>>>,
    tool_calls: Option<Vec<CallPiece<'a>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct CallPiece<'a> {
    index: Option<u64>,
    id: Text<'a>,
    function: Option<Function<'a>>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Function<'a> {
    name: Text<'a>,
    /// JSON in a string, or from some servers the object itself.
    arguments: Option<&'a RawValue>,
}

#[derive(Deserialize)]
struct Counts {
    prompt_tokens: Option<u64>,
    completion_tokens: Option<u64>,
    prompt_tokens_details: Option<CacheCounts>,
    /// LiteLLM's name for cache writes.
    cache_creation_input_tokens: Option<u64>,
    cost: Option<Value>,
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Decoder for Chunks {
    fn event(&mut self, name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        if data.trim() == "[DONE]" {
            draft.is_closed = true;
            return Ok(());
        }
        if name == "error" {
            return Err(Failure::parse(data).into());
        }
        let chunk: Chunk<'_> = parse(data)?;
        let choice = chunk.choices.into_iter().flatten().next().unwrap_or_default();
        if let Some(error) = chunk.error.or(choice.error) {
            return Err(Failure::parse(error.get()).into());
        }
        if let Some(piece) = choice.delta {
            self.piece(piece, draft)?;
        }
        draft.stop = match &*choice.finish_reason {
            "" => draft.stop,
            "error" => return Err(transient("the server failed in the middle of the reply")),
            "model_context_window_exceeded" => return Err(overflow()),
            "length" | "max_tokens" | "model_length" => Some(StopReason::MaxTokens),
            "content_filter" => Some(StopReason::ContentFiltered),
            // A later chunk must not arm a call that was cut off.
            "tool_calls" | "function_call" => draft.stop.or(Some(StopReason::ToolUse)),
            _ => draft.stop.or(Some(StopReason::EndTurn)),
        };
        if let Some(counts) = chunk.usage {
            let cache = counts.prompt_tokens_details.unwrap_or_default();
            draft.cost = counts.cost.and_then(|cost| cost.as_f64());
            draft.usage = Usage {
                input_tokens: counts.prompt_tokens,
                output_tokens: counts.completion_tokens,
                cache_read_input_tokens: cache.cached_tokens,
                cache_write_input_tokens: cache.cache_write_tokens.or(counts.cache_creation_input_tokens),
            };
        }
        Ok(())
    }

    fn finish(&mut self, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        match self.inline {
            Inline::Inside => draft.add_reasoning(MESSAGE, &self.held),
            _ => draft.add_text(MESSAGE, &self.held),
        }
        if let Some(answer) = &self.answer {
            draft.add_text(MESSAGE, &answer.rest());
        }
        self.thinking_blocks.retain(|block| is_filled(block, "signature") || is_filled(block, "data"));
        let echo = if !self.reasoning_details.is_empty() {
            ("reasoning_details", std::mem::take(&mut self.reasoning_details).into())
        } else if !self.thinking_blocks.is_empty() {
            ("thinking_blocks", std::mem::take(&mut self.thinking_blocks).into())
        } else if let Some(field) = self.reasoning_field {
            (field, Value::Bool(true))
        } else {
            return Ok(());
        };
        draft.reasoning(MESSAGE).provider_data = Some(Value::from_iter([echo]));
        Ok(())
    }
}

impl Chunks {
    pub(super) fn without_answer_tags() -> Self {
        Self { answer: Some(AnswerTags::default()), ..Self::default() }
    }

    fn say(&mut self, text: &str, draft: &mut Draft<'_>) {
        match &mut self.answer {
            Some(answer) => draft.add_text(MESSAGE, &answer.strip(text)),
            None => draft.add_text(MESSAGE, text),
        }
    }

    fn piece(&mut self, piece: Piece<'_>, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let reasoning = [("reasoning_content", &piece.reasoning_content), ("reasoning", &piece.reasoning)];
        if let Some((field, text)) = reasoning.into_iter().find(|(_, text)| !text.is_empty()) {
            self.reasoning_field = Some(field);
            draft.add_reasoning(MESSAGE, text);
        }
        for detail in piece.reasoning_details.into_iter().flatten() {
            let continues = |last: &&mut Map<String, Value>| {
                ["type", "index"].iter().all(|key| last.get(*key) == detail.get(*key))
                    && !is_filled(last, "data")
            };
            match self.reasoning_details.last_mut().filter(continues) {
                Some(last) => join(last, detail),
                None => self.reasoning_details.push(detail),
            }
        }
        for block in piece.thinking_blocks.into_iter().flatten() {
            let is_open = |last: &&mut Map<String, Value>| {
                !is_filled(last, "signature") && !is_filled(last, "data") && !is_filled(&block, "data")
            };
            match self.thinking_blocks.last_mut().filter(is_open) {
                // Some versions of LiteLLM repeat the whole text beside the signature.
                Some(last)
                    if is_filled(&block, "signature") && last.get("thinking") == block.get("thinking") =>
                {
                    *last = block;
                }
                Some(last) => join(last, block),
                None => self.thinking_blocks.push(block),
            }
        }
        self.content(&piece.content, draft);
        draft.add_text(MESSAGE, &piece.refusal);
        piece.tool_calls.into_iter().flatten().try_for_each(|call| self.call(call, draft))
    }

    fn call(&mut self, piece: CallPiece<'_>, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let Function { name, arguments } = piece.function.unwrap_or_default();
        let raw = arguments.map_or("\"\"", RawValue::get);
        let text = raw.starts_with('"').then(|| parse::<Text<'_>>(raw)).transpose()?;
        let arguments = text.as_deref().unwrap_or(raw);

        let latest = self.by_index.get(&piece.index).copied();
        let known = if name.is_empty() {
            // Without a name, an unknown id starts a call only if the last one is whole.
            let is_open = |slot: &u64| {
                let call = draft.slot(*slot).call.get_or_insert_default();
                piece.id.is_empty() || call.id.is_empty() || call.id == *piece.id || is_unfinished(call)
            };
            let by_id = self.by_id.get(&*piece.id).copied().filter(|_| piece.index.is_none());
            by_id.or_else(|| latest.filter(is_open))
        } else {
            latest.filter(|slot| {
                let call = draft.slot(*slot).call.get_or_insert_default();
                let has_ids = !piece.id.is_empty() && !call.id.is_empty();
                let repeats_name = call.name == *name
                    && (has_ids
                        || !arguments.starts_with('{')
                        || call.arguments.is_empty()
                        || is_unfinished(call));
                (!has_ids || call.id == *piece.id) && (call.name.is_empty() || repeats_name)
            })
        };
        if known.is_none() && piece.id.is_empty() && name.is_empty() && arguments.is_empty() {
            return Ok(());
        }
        let slot = known.unwrap_or_else(|| {
            self.call_count += 1;
            self.call_count
        });
        self.by_index.extend([(piece.index, slot), (None, slot)]);
        if known.is_none() && !piece.id.is_empty() {
            self.by_id.insert(piece.id.to_owned(), slot);
        }
        draft.name_call(slot, &piece.id, &name);
        draft.add_arguments(slot, arguments);
        Ok(())
    }

    /// Servers without a reasoning parser leave the model's reasoning at the start of the content.
    fn content(&mut self, text: &str, draft: &mut Draft<'_>) {
        if self.inline == Inline::Past {
            return self.say(text, draft);
        }
        let held = std::mem::take(&mut self.held) + text;
        let mut rest = held.as_str();
        if self.inline == Inline::Before {
            match rest.trim_start().strip_prefix(THINK_OPEN) {
                Some(inside) => (self.inline, rest) = (Inline::Inside, inside),
                None if rest.len() < 64 && THINK_OPEN.starts_with(rest.trim_start()) => {}
                None => self.inline = Inline::Past,
            }
        }
        if self.inline == Inline::Inside {
            let partial_tag = || rest.rfind('<').filter(|&start| THINK_CLOSE.starts_with(&rest[start..]));
            let (thought, after) =
                rest.split_at(rest.find(THINK_CLOSE).or_else(partial_tag).unwrap_or(rest.len()));
            draft.add_reasoning(MESSAGE, thought);
            (self.inline, rest) = after
                .strip_prefix(THINK_CLOSE)
                .map_or((Inline::Inside, after), |rest| (Inline::JustAfter, rest));
        }
        if self.inline == Inline::JustAfter {
            rest = rest.trim_start();
            self.inline = if rest.is_empty() { Inline::JustAfter } else { Inline::Past };
        }
        match self.inline {
            Inline::Past => self.say(rest, draft),
            _ => self.held.push_str(rest),
        }
    }
}

/// Whether the arguments have begun and not ended.
fn is_unfinished(call: &Call) -> bool {
    // The cheap test keeps a long call from being parsed again for each of its pieces.
    let arguments = call.arguments.trim_end();
    !arguments.is_empty() && (!arguments.ends_with('}') || parse::<IgnoredAny>(arguments).is_err())
}

fn is_filled(block: &Map<String, Value>, field: &str) -> bool {
    block.get(field).and_then(Value::as_str).is_some_and(|text| !text.is_empty())
}

/// Adds a fragment to a block of reasoning: text is appended, and other fields are set.
fn join(block: &mut Map<String, Value>, fragment: Map<String, Value>) {
    for (field, value) in fragment {
        match (block.get_mut(&field), &value) {
            (Some(Value::String(text)), Value::String(more))
                if matches!(&*field, "text" | "summary" | "thinking" | "signature") =>
            {
                text.push_str(more);
            }
            (_, Value::Null) => {}
            _ => drop(block.insert(field, value)),
        }
    }
}
