//! Brings memories to the model: with each request, and when it searches.

use std::collections::HashSet;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::text::clip;
use strands_core::{Block, Hook, Message, Run, Tool, ToolError, async_trait, tool};

use super::words::terms;
use super::{Hit, MemoryStore, escape};

/// The name of the one store, and the source of what is injected.
const SOURCE: &str = "memory";
const INJECTED: usize = 5;
/// A hit is injected only if it scores at least this share of the best one.
const MIN_SHARE_OF_BEST: f64 = 0.2;
const DEFAULT_RESULTS: usize = 3;
const MAX_RESULTS: usize = 50;
const MAX_SHOWN_CHARS: usize = 2_000;

/// Adds the best matches to each request. They stay in the history, so none is added twice.
pub struct Recall {
    /// What is searched.
    pub store: Arc<dyn MemoryStore>,
    /// Hears of a search that failed. The request goes on without memories.
    pub warn: Box<Warn>,
}

type Warn = dyn Fn(&Run, String) + Send + Sync;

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
        let hits = self.store.search(&query, INJECTED).await.unwrap_or_else(|error| {
            (self.warn)(cx.run, format!("memories are not recalled: {error}"));
            Vec::new()
        });
        let floor = hits.first().map_or(0.0, |best| best.score * MIN_SHARE_OF_BEST);
        let entries = hits
            .iter()
            .filter(|hit| hit.score >= floor)
            .map(|hit| format!("<entry source=\"{SOURCE}\">{}</entry>\n", escape(&hit.content)));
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

/// The tool with which a model searches.
pub fn search_memory(memory: Arc<dyn MemoryStore>) -> impl Tool + 'static {
    let search = move |_, input: Input| {
        let memory = memory.clone();
        async move {
            if let Some(other) = input.stores.iter().flatten().find(|store| *store != SOURCE) {
                return Err(ToolError(format!("there is no store `{other}`; the only one is `{SOURCE}`")));
            }
            let limit = input.max_search_results.unwrap_or(DEFAULT_RESULTS).clamp(1, MAX_RESULTS);
            let describe = |Hit { key, content, score }| {
                let metadata = json!({"path": key, "score": (score * 100.0).ceil() / 100.0});
                json!({"content": content, "storeName": SOURCE, "metadata": metadata})
            };
            let hits = memory
                .search(&input.query, limit)
                .await
                .map_err(|error| ToolError::new(error.to_string()))?;
            Ok(hits.into_iter().map(describe).collect::<Value>())
        }
    };
    tool("search_memory", "Search notes from earlier sessions.", search).internal()
}

/// A short entry whole; of a long one, the first line and then those that match best.
pub fn excerpt(content: &str, query: &str) -> String {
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
