//! The tools with which a model manages its own context.
//!
//! The history cannot change while calls are open, so a removal is queued and made before the next request.

use std::future::ready;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{AgentBuilder, Message, Role, ToolContext, ToolError, lock, tool};

use crate::Keep;
use crate::Mask;
use crate::compact::Removal;
use crate::pins::Pins;
use crate::plan::{self, MessageType};

const DEFAULT_KEEP: usize = 10;
const DEFAULT_RATIO: f64 = 0.3;

/// Removals that the model has asked for.
pub(crate) type Queue = Arc<Mutex<Vec<Removal>>>;

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct TruncateInput {
    /// Newest messages to leave alone, default 10
    #[serde(alias = "keep_recent")]
    keep_recent: Option<usize>,
    #[serde(alias = "message_type")]
    message_type: Option<MessageType>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct SummarizeInput {
    #[serde(flatten)]
    older: TruncateInput,
    /// Oldest share to summarize, 0.1 to 0.8, default 0.3
    #[serde(alias = "summary_ratio")]
    summary_ratio: Option<f64>,
}

#[derive(Deserialize, JsonSchema)]
struct PinInput {
    /// "last_turn", a count of newest messages, or indexes from 0
    #[schemars(extend("anyOf" = [{"type": "string"}, {"type": "integer"}, {"type": "array", "items": {"type": "integer"}}]))]
    select: Value,
    filter: Option<PinFilter>,
    action: Option<PinAction>,
}

#[derive(Clone, Copy, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PinFilter {
    User,
    Assistant,
    Tools,
}

#[derive(PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum PinAction {
    Pin,
    Unpin,
}

pub(crate) fn install(agent: &mut AgentBuilder, queue: &Queue, mask: &Mask) {
    let (summaries, truncations, mask) = (queue.clone(), queue.clone(), mask.clone());
    let summarize = move |cx: ToolContext, input: SummarizeInput| {
        let ratio = input.summary_ratio.unwrap_or(DEFAULT_RATIO).clamp(0.1, 0.8);
        let spared = (cx.messages.len() as f64 * (1.0 - ratio)) as usize;
        ready(enqueue(&summaries, input.older, true, spared))
    };
    let truncate = move |_, input| ready(enqueue(&truncations, input, false, 0));
    let pin = move |cx, input| pin(mask.clone(), cx, input);
    let summarize =
        tool("summarize_context", "Replace your oldest messages by a summary, to free context.", summarize);
    let truncate =
        tool("truncate_context", "Drop your older messages with no summary, to free context.", truncate);
    let pin =
        tool("pin_context", "Protect messages from being summarized or dropped, or stop doing so.", pin);
    agent.tools.push(Arc::new(summarize.internal()));
    agent.tools.push(Arc::new(truncate.internal()));
    agent.tools.push(Arc::new(pin.internal()));
}

fn enqueue(queue: &Queue, input: TruncateInput, summarize: bool, spared: usize) -> Result<String, ToolError> {
    // The results of this round join the history first, and are not among the messages that the model counted.
    let keep = Keep::Messages(input.keep_recent.unwrap_or(DEFAULT_KEEP).max(spared).saturating_add(1));
    lock(queue).push(Removal {
        summarize,
        keep,
        kind: input.message_type.unwrap_or_default(),
        must_fit: false,
    });
    Ok("Accepted. The next context status gives the outcome.".into())
}

async fn pin(mask: Mask, cx: ToolContext, input: PinInput) -> Result<String, ToolError> {
    let window = cx.model.context_window().await?;
    let earlier = &cx.messages[..cx.messages.len().saturating_sub(1)];
    let mut chosen = selected(earlier, &input.select)?;
    chosen.retain(|message| {
        let speaks = |role| message.role == role && !message.text().is_empty();
        match input.filter {
            Some(PinFilter::User) => speaks(Role::User),
            Some(PinFilter::Assistant) => speaks(Role::Assistant),
            Some(PinFilter::Tools) => MessageType::Tools.covers(message),
            None => !plan::is_note(message),
        }
    });
    if chosen.is_empty() {
        return Err(ToolError(format!("none of the {} earlier messages matches", earlier.len())));
    }
    let (mut pins, pinning) = (Pins::load(&cx.state, &mask), input.action != Some(PinAction::Unpin));
    chosen.iter().for_each(|message| pins.set(message, pinning));
    let tokens: u64 =
        earlier.iter().filter(|message| pins.holds(message)).map(|message| message.estimate_tokens()).sum();
    // Pins that fill the window would leave a conversation that nothing can shorten.
    if pinning && tokens > window / 4 {
        return Err(ToolError(format!(
            "pins would take {tokens} tokens, and may take {}; pin less",
            window / 4
        )));
    }
    pins.save(&cx.state);
    Ok(format!("{} {} message(s).", if pinning { "Pinned" } else { "Unpinned" }, chosen.len()))
}

fn selected<'a>(messages: &'a [Arc<Message>], select: &Value) -> Result<Vec<&'a Arc<Message>>, ToolError> {
    let start = if select == "last_turn" {
        messages.iter().rposition(|message| plan::is_prompt(message)).unwrap_or(0)
    } else if let Ok(count) = usize::deserialize(select) {
        messages.len().saturating_sub(count)
    } else if let Ok(indexes) = std::collections::BTreeSet::<usize>::deserialize(select) {
        return Ok(indexes.into_iter().filter_map(|index| messages.get(index)).collect());
    } else {
        return Err(ToolError(format!(
            "`select` must be {}, a count or an array of indexes",
            json!("last_turn")
        )));
    };
    Ok(messages[start..].iter().collect())
}
