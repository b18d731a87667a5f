//! Reads the events of a Responses stream. Deltas are for display; a finished item has the last word.

use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use strands_core::{ModelError, StopReason, Usage};

use crate::draft::Draft;
use crate::failure::{Failure, transient};
use crate::protocol::set;
use crate::stream::{Decoder, Text, json_of, parse};

#[derive(Default)]
pub(super) struct Events {
    /// The slot of events that have no `output_index`.
    current: u64,
    has_encrypted_reasoning: bool,
    has_unfinished_call: bool,
}

/// Fields whose type depends on the event stay raw, so that unknown events cannot fail.
#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Event<'a> {
    r#type: Text<'a>,
    output_index: Option<u64>,
    summary_index: Option<u64>,
    delta: Option<&'a RawValue>,
    arguments: Option<&'a RawValue>,
    item: Option<&'a RawValue>,
    response: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Item<'a> {
    r#type: Text<'a>,
    id: Text<'a>,
    status: Text<'a>,
    phase: Text<'a>,
    call_id: Text<'a>,
    name: Text<'a>,
    encrypted_content: Text<'a>,
    arguments: Option<&'a RawValue>,
    content: Option<&'a RawValue>,
    summary: Option<&'a RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Content<'a> {
    text: Text<'a>,
    refusal: Text<'a>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Response<'a> {
    status: Text<'a>,
    output: Option<Vec<&'a RawValue>>,
    error: Option<&'a RawValue>,
    incomplete_details: Option<Incomplete<'a>>,
    usage: Option<Counts>,
}

#[derive(Default, Deserialize)]
#[serde(default, bound = "'de: 'a")]
struct Incomplete<'a> {
    reason: Text<'a>,
}

#[derive(Deserialize)]
struct Counts {
    input_tokens: Option<u64>,
    output_tokens: Option<u64>,
    input_tokens_details: Option<CacheCounts>,
}

#[derive(Default, Deserialize)]
struct CacheCounts {
    cached_tokens: Option<u64>,
    cache_write_tokens: Option<u64>,
}

impl Decoder for Events {
    fn event(&mut self, _name: &str, data: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        if data.trim() == "[DONE]" {
            return Ok(());
        }
        let event: Event<'_> = parse(data)?;
        let kind = event.r#type.strip_prefix("response.").unwrap_or(&event.r#type);
        if kind == "output_item.added" {
            self.current = draft.next_index();
        }
        let index = event.output_index.unwrap_or(self.current);
        let delta = || parse::<Text<'_>>(json_of(event.delta));
        match kind {
            "output_text.delta" | "refusal.delta" => draft.add_text(index, &delta()?),
            "reasoning_summary_text.delta" | "reasoning_text.delta" => draft.add_reasoning(index, &delta()?),
            "reasoning_summary_part.added" if event.summary_index > Some(0) => {
                draft.add_reasoning(index, "\n\n")
            }
            "function_call_arguments.delta" => draft.add_arguments(index, &delta()?),
            "function_call_arguments.done" => settle_arguments(index, event.arguments, draft)?,
            "output_item.added" => {
                let item: Item<'_> = parse(json_of(event.item))?;
                draft.slot(index);
                if &*item.r#type == "function_call" {
                    draft.name_call(index, &item.call_id, &item.name);
                }
            }
            "output_item.done" => {
                self.item(index, json_of(event.item), draft)?;
                self.current = draft.next_index();
            }
            "completed" | "incomplete" | "failed" => {
                self.end(kind, parse(json_of(event.response))?, draft)?
            }
            "error" => return Err(Failure::parse(data).into()),
            "" if data.contains("\"error\"") => return Err(Failure::parse(data).into()),
            _ => {}
        }
        Ok(())
    }
}

impl Events {
    fn item(&mut self, index: u64, json: &str, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        let item: Item<'_> = parse(json)?;
        let mut label = json!({});
        set(&mut label, "id", self.has_encrypted_reasoning.then_some(&*item.id));
        match &*item.r#type {
            "message" => {
                if draft.slot(index).text.is_empty() {
                    draft.add_text(index, &texts(item.content)?.concat());
                }
                if draft.slot(index).text.trim().is_empty() {
                    return Ok(());
                }
                set(&mut label, "phase", &*item.phase);
            }
            "function_call" => {
                self.has_unfinished_call |= &*item.status == "incomplete";
                draft.name_call(index, &item.call_id, &item.name);
                settle_arguments(index, item.arguments, draft)?;
            }
            "reasoning" => {
                if draft.slot(index).reasoning.is_none() {
                    draft.add_reasoning(
                        index,
                        &[texts(item.summary)?, texts(item.content)?].concat().join("\n\n"),
                    );
                }
                if !item.encrypted_content.is_empty() {
                    self.has_encrypted_reasoning = true;
                    let summary: Value = parse(json_of(item.summary))?;
                    let reasoning = draft.reasoning(index);
                    reasoning.redacted_content = Some(item.encrypted_content.to_owned());
                    reasoning.provider_data = Some(json!({"id": &*item.id, "summary": summary}));
                }
                return Ok(());
            }
            "web_search_call" if self.has_encrypted_reasoning => label = parse(json)?,
            _ => return Ok(()),
        }
        draft.slot(index).data = Some(label).filter(|label| *label != json!({}));
        Ok(())
    }

    fn end(&mut self, kind: &str, response: Response<'_>, draft: &mut Draft<'_>) -> Result<(), ModelError> {
        if kind == "failed" || response.error.is_some() {
            let unexplained = || transient("the server failed in the middle of the reply");
            return Err(response.error.map_or_else(unexplained, |error| Failure::parse(error.get()).into()));
        }
        // Some gateways send the items only here.
        if draft.next_index() == 0 {
            for (index, item) in (0..).zip(response.output.into_iter().flatten()) {
                self.item(index, item.get(), draft)?;
            }
        }
        let is_whole = kind == "completed" && &*response.status != "incomplete" && !self.has_unfinished_call;
        draft.stop = Some(match &*response.incomplete_details.unwrap_or_default().reason {
            _ if is_whole => StopReason::EndTurn,
            "content_filter" => StopReason::ContentFiltered,
            _ => StopReason::MaxTokens,
        });
        if !is_whole {
            // The items that the reasoning led to will not be sent back as they are, so it cannot be.
            for slot in draft.slots() {
                slot.data = None;
                slot.reasoning.iter_mut().for_each(|reasoning| reasoning.redacted_content = None);
            }
        }
        if let Some(counts) = response.usage {
            let cache = counts.input_tokens_details.unwrap_or_default();
            draft.usage = Usage {
                input_tokens: counts.input_tokens,
                output_tokens: counts.output_tokens,
                cache_read_input_tokens: cache.cached_tokens,
                cache_write_input_tokens: cache.cache_write_tokens,
            };
        }
        draft.is_closed = true;
        Ok(())
    }
}

/// Whole arguments replace whatever their deltas added up to.
fn settle_arguments(index: u64, whole: Option<&RawValue>, draft: &mut Draft<'_>) -> Result<(), ModelError> {
    let arguments: Text<'_> = parse(json_of(whole))?;
    if let Some(call) = draft.slot(index).call.as_mut().filter(|_| !arguments.is_empty()) {
        call.arguments = arguments.to_owned();
    }
    Ok(())
}

fn texts(parts: Option<&RawValue>) -> Result<Vec<String>, ModelError> {
    let parts: Option<Vec<Content<'_>>> = parse(json_of(parts))?;
    Ok(parts.into_iter().flatten().map(|part| [&*part.text, &*part.refusal].concat()).collect())
}
