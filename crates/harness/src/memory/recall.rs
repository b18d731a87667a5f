//! Brings memories to the model: with each request, and when it searches.

use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::text::clip;
use strands_core::{Block, Hook, Message, Tool, ToolError, async_trait, tool};

use super::words::terms;
use super::{Entry, Memory, escape};
use crate::{Error, Result};

/// The name of the one store, and the source of what is injected.
const SOURCE: &str = "memory";
const INJECTED: usize = 5;
/// A hit is injected only if it scores at least this share of the best one.
const MIN_SHARE_OF_BEST: f64 = 0.2;
const DEFAULT_RESULTS: usize = 3;
const MAX_RESULTS: usize = 50;
const MAX_SHOWN_CHARS: usize = 2_000;

/// Adds the best matches to each request. They stay in the history, so none is added twice.
pub(super) struct Recall(pub(super) Arc<Memory>);

#[async_trait]
impl Hook for Recall {
    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        let texts = event
            .input
            .iter()
            .filter_map(|block| if let Block::Text(text) = block { Some(&**text) } else { None });
        let query = texts.collect::<Vec<_>>().join("\n");
        if query.trim().is_empty() {
            return Ok(());
        }
        let hits = self.0.search(query, INJECTED).await.unwrap_or_else(|error| {
            self.0.warn_once(format!("memories are not recalled: {error}"));
            Vec::new()
        });
        let floor = hits.first().map_or(0.0, |(_, best)| best * MIN_SHARE_OF_BEST);
        let entries = hits
            .iter()
            .filter(|(_, score)| *score >= floor)
            .map(|(entry, _)| format!("<entry source=\"{SOURCE}\">{}</entry>\n", escape(&entry.content)));
        let history = cx.agent.conversation().messages();
        let new: String = entries.filter(|entry| !was_injected(entry, history)).collect();
        if !new.is_empty() {
            event.input.push(Block::injected(SOURCE, format!("<memory>\n{new}</memory>")));
        }
        Ok(())
    }
}

fn was_injected(entry: &str, history: &[Arc<Message>]) -> bool {
    let holds = |block: &Block| matches!(block, Block::Injected { source, text } if source == SOURCE && text.contains(entry));
    history.iter().flat_map(|message| &message.content).any(holds)
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
struct Input {
    query: String,
    max_search_results: Option<usize>,
    /// There is one store, so the model is not offered a choice.
    #[serde(default)]
    #[schemars(skip)]
    stores: Option<Vec<String>>,
}

pub(super) fn search_memory(memory: Arc<Memory>) -> impl Tool + 'static {
    let search = move |_, input: Input| {
        let memory = memory.clone();
        async move {
            if let Some(other) = input.stores.iter().flatten().find(|store| *store != SOURCE) {
                return Err(ToolError(format!("there is no store `{other}`; the only one is `{SOURCE}`")));
            }
            let limit = input.max_search_results.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
            let describe = |(entry, score): (Entry, f64)| {
                let metadata = json!({"path": entry.file, "score": (score * 100.0).ceil() / 100.0});
                json!({"content": entry.content, "storeName": SOURCE, "metadata": metadata})
            };
            Ok(memory.search(input.query, limit).await?.into_iter().map(describe).collect::<Value>())
        }
    };
    tool("search_memory", "Search notes from earlier sessions.", search).internal()
}

impl Memory {
    /// Hits as the model may see them: masked, and short.
    async fn search(&self, query: String, limit: usize) -> Result<Vec<(Entry, f64)>> {
        let (store, secrets) = (self.store.clone(), self.secrets.clone());
        let search = move || {
            let mut hits = store.search(&query, limit)?;
            hits.iter_mut()
                .for_each(|(entry, _)| entry.content = excerpt(&secrets.mask(&entry.content), &query));
            Ok(hits)
        };
        tokio::task::spawn_blocking(search).await.map_err(Error::new)?
    }
}

/// A short entry whole; of a long one, the first line and then those that match best.
fn excerpt(content: &str, query: &str) -> String {
    if content.chars().nth(MAX_SHOWN_CHARS).is_none() {
        return content.to_owned();
    }
    let wanted: HashSet<_> = terms(&clip(query, MAX_SHOWN_CHARS)).into_iter().collect();
    let mut lines = content.lines();
    let title = lines.next();
    let mut matching: Vec<_> =
        lines.map(|line| (terms(line).iter().filter(|term| wanted.contains(term)).count(), line)).collect();
    matching.sort_by_key(|&(matches, _)| std::cmp::Reverse(matches));
    let lines: Vec<_> = title.into_iter().chain(matching.into_iter().map(|(_, line)| line)).collect();
    clip(&lines.join("\n"), MAX_SHOWN_CHARS).into_owned()
}
