//! Facts that outlive a conversation.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use schemars::JsonSchema;
use serde::Deserialize;
use strands_context::memory::{
    Hit, KNOWN_SHOWN, MemoryStore, Recall, TURNS_PER_EXTRACTION, Term, TurnNotes, excerpt, extract,
    extraction_request, gist, rank, search_memory, slug, terms,
};
use strands_core::hook::{AfterInvocation, HookResult, Scope};
use strands_core::text::clip;
use strands_core::{
    AgentBuilder, BoxError, Event, Hook, Message, Model, Run, StopReason, Storage, ToolError, async_trait,
    lock, tool,
};

const PREFIX: &str = "memory/";
const MAX_QUERY_CHARS: usize = 8_000;

/// Long-term memory. The best matches join each request, and the model can look for more with `search_memory`.
///
/// Clones share the store, so keep one to [`add`](Memory::add) facts or to [`flush`](Memory::flush).
#[derive(Clone)]
#[must_use]
pub struct Memory {
    store: Arc<dyn MemoryStore>,
    writable: bool,
    learner: Option<Arc<Learner>>,
}

struct Learner {
    model: Arc<dyn Model>,
    /// The turns that no model has read yet.
    turns: Mutex<Vec<String>>,
    /// Held for the length of an extraction.
    busy: tokio::sync::Mutex<()>,
}

#[derive(Deserialize, JsonSchema)]
struct Fact {
    /// One fact that stands alone.
    content: String,
}

impl Memory {
    /// Markdown entries under `memory/` in `storage`, found by their words.
    pub fn new(storage: Arc<dyn Storage>) -> Self {
        Self::with_store(Arc::new(Entries { storage, known: Default::default() }))
    }

    /// Memory in a store of your own, such as a vector database.
    pub fn with_store(store: Arc<dyn MemoryStore>) -> Self {
        Self { store, writable: false, learner: None }
    }

    /// Also gives the model `add_memory`.
    pub fn writable(self) -> Self {
        Self { writable: true, ..self }
    }

    /// Has `model` distil facts from what was said, in the background after every five invocations.
    pub fn learn_with(self, model: Arc<dyn Model>) -> Self {
        Self {
            learner: Some(Arc::new(Learner { model, turns: Mutex::default(), busy: Default::default() })),
            ..self
        }
    }

    /// Keeps a fact.
    pub async fn add(&self, fact: &str) -> Result<(), BoxError> {
        self.store.add(fact).await
    }

    /// Up to `limit` facts that match, best first.
    pub async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError> {
        self.store.search(query, limit).await
    }

    /// Learns from every turn that is still waiting. Call it before the program ends, or those are lost.
    pub async fn flush(&self) -> Result<(), BoxError> {
        let Some(Learner { model, turns, busy }) = self.learner.as_deref() else { return Ok(()) };
        let _busy = busy.lock().await;
        loop {
            let batch: Vec<_> = lock(turns).iter().take(TURNS_PER_EXTRACTION).cloned().collect();
            if batch.is_empty() {
                return Ok(());
            }
            let said = batch.concat();
            let known = self.store.search(&said, KNOWN_SHOWN).await?;
            let request = extraction_request(known.iter().map(|hit| &hit.content), &said);
            for fact in extract(&**model, request, &Run::default()).await?.unwrap_or_default() {
                self.store.add(&fact).await?;
            }
            lock(turns).drain(..batch.len());
        }
    }

    pub(crate) fn install(&self, agent: &mut AgentBuilder) {
        let store = self.store.clone();
        agent.tools.push(Arc::new(search_memory(store.clone())));
        let warn = Box::new(|run: &Run, text| run.emit(Event::Warning { text }));
        agent.hooks.push(Arc::new(Recall { store: store.clone(), warn }));
        if self.writable {
            let add = move |_, Fact { content }| {
                let store = store.clone();
                async move {
                    store.add(&content).await.map_err(|error| ToolError::new(error.to_string()))?;
                    Ok("Saved.".to_owned())
                }
            };
            agent.tools.push(Arc::new(tool("add_memory", "Keep a fact for later conversations.", add)));
        }
        if self.learner.is_some() {
            agent.hooks.push(Arc::new(Learn { memory: self.clone(), notes: Mutex::default() }));
        }
    }
}

/// Queues what one agent's turns said, without tool calls or their results.
struct Learn {
    memory: Memory,
    notes: Mutex<TurnNotes>,
}

#[async_trait]
impl Hook for Learn {
    /// After every hook that may make the turn go on.
    fn order(&self) -> i32 {
        100
    }

    async fn message_added(&self, _: &mut Scope<'_>, message: &Message) -> HookResult {
        lock(&self.notes).push(message.role, &message.text());
        Ok(())
    }

    async fn after_invocation(&self, cx: &mut Scope<'_>, event: &mut AfterInvocation) -> HookResult {
        let Some(learner) = self.memory.learner.as_ref().filter(|_| event.resume.is_none()) else {
            return Ok(());
        };
        let said = lock(&self.notes).take();
        if said.is_empty() || event.outcome.stop_reason == StopReason::GuardrailIntervened {
            return Ok(());
        }
        let mut turns = lock(&learner.turns);
        turns.push(said);
        if turns.len().is_multiple_of(TURNS_PER_EXTRACTION) {
            let (memory, run) = (self.memory.clone(), cx.run.clone());
            tokio::spawn(async move {
                if let Err(error) = memory.flush().await {
                    run.emit(Event::Warning { text: format!("memories will be extracted later: {error}") });
                }
            });
        }
        Ok(())
    }
}

/// One entry for each key. None is ever rewritten, so each is read once.
struct Entries {
    storage: Arc<dyn Storage>,
    known: tokio::sync::Mutex<Known>,
}

type Known = BTreeMap<String, (String, Vec<Term>)>;

impl Entries {
    async fn refresh(&self) -> Result<tokio::sync::MutexGuard<'_, Known>, BoxError> {
        let mut known = self.known.lock().await;
        let keys = self.storage.list(PREFIX).await?;
        known.retain(|key, _| keys.binary_search(key).is_ok());
        for key in keys.into_iter().filter(|key| key.to_lowercase().ends_with(".md")) {
            if !known.contains_key(&key)
                && let Some(bytes) = self.storage.read(&key).await?
            {
                let text = strands_core::text::decode_lossy(&bytes).trim().replace("\r\n", "\n");
                let terms = terms(&text);
                known.insert(key, (text, terms));
            }
        }
        Ok(known)
    }
}

#[async_trait]
impl MemoryStore for Entries {
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError> {
        let known = self.refresh().await?;
        let documents = known.iter().map(|(key, (_, terms))| (key.as_str(), terms.as_slice()));
        let hit = |(key, score): (&str, f64)| Hit {
            key: key.into(),
            content: excerpt(&known[key].0, query),
            score,
        };
        Ok(rank(documents, terms(&clip(query, MAX_QUERY_CHARS))).into_iter().take(limit).map(hit).collect())
    }

    async fn add(&self, fact: &str) -> Result<(), BoxError> {
        let (fact, meaning) = (fact.trim(), gist(fact));
        if meaning.is_empty() {
            return Err("there is nothing to remember in that".into());
        }
        // Two wordings of one fact share this, so the later is known without a look at any other entry.
        let mark =
            meaning.iter().fold(0_u64, |mark, &term| mark.wrapping_mul(0x100_0000_01b3) ^ u64::from(term));
        let ending = format!("-{mark:016x}.md");
        if !self.storage.list(PREFIX).await?.iter().any(|key| key.ends_with(&ending)) {
            let key = format!("{PREFIX}{}{ending}", slug(fact).as_deref().unwrap_or("entry"));
            self.storage.write(&key, format!("{fact}\n").into()).await?;
        }
        Ok(())
    }
}
