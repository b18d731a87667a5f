//! Long-term memory: facts that outlive a session, kept as Markdown files.
//!
//! Nothing here waits for a model. Each turn leaves an excerpt in a queue on disk, and a background task
//! works through the queue: every few turns, and at the start of a run for what earlier ones left.

mod extract;
mod index;
mod mirror;
mod queue;
mod store;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use store::{Entry, Store};
use strands_context::memory::{
    Hit, MemoryStore, Recall, TURNS_PER_EXTRACTION, TurnNotes, excerpt, search_memory,
};
use strands_core::hook::{AfterInvocation, BeforeModelCall, HookResult, Scope};
use strands_core::text::error_chain;
use strands_core::{
    AgentBuilder, BoxError, CancellationToken, Event, Hook, Message, Run, Spend, async_trait, lock,
};

use crate::assemble::Role;
use crate::link::Link;
use crate::secrets::Secrets;
use crate::services::Services;
use crate::{Result, Setup, Update};

/// The memory of one session, which its agents share.
pub(crate) struct Memory {
    store: Arc<Store>,
    secrets: Secrets,
    link: Arc<Link>,
    /// Whether this run has looked for what earlier ones left.
    started: AtomicBool,
    turns: AtomicUsize,
    warned: AtomicBool,
    /// What extraction has consumed and the session has not yet counted.
    spend: Arc<Mutex<Spend>>,
    closing: CancellationToken,
}

impl Memory {
    /// `None` if memory is off. `previous` is carried over if it is the same directory.
    pub(crate) fn start(
        setup: &Setup,
        link: &Arc<Link>,
        previous: Option<&Arc<Self>>,
    ) -> Result<Option<Arc<Self>>> {
        let Some(store) = Store::new(setup) else { return Ok(None) };
        store.bucket()?;
        let same = previous.filter(|previous| previous.store.directory() == store.directory());
        Ok(Some(same.cloned().unwrap_or_else(|| {
            Arc::new(Self {
                store: Arc::new(store),
                secrets: Secrets::new(setup),
                link: link.clone(),
                started: AtomicBool::new(false),
                turns: AtomicUsize::new(0),
                warned: AtomicBool::new(false),
                spend: Arc::default(),
                closing: CancellationToken::new(),
            })
        })))
    }

    /// What extraction has consumed since this was last asked.
    pub(crate) fn take_spend(&self) -> Spend {
        std::mem::take(&mut lock(&self.spend))
    }

    /// Abandons any extraction. Its turns stay queued.
    pub(crate) fn close(&self) {
        self.closing.cancel();
    }

    fn extract_in_background(self: &Arc<Self>, services: &Services) {
        // The memory directory is usually in the workspace, which such a run must leave as it is.
        if services.setup.is_read_only() {
            return;
        }
        let (spend, link) = (self.spend.clone(), self.link.clone());
        let mut run = Run::new(move |event| {
            if let Event::Spent(spent) = event {
                *lock(&spend) += spent;
                link.send(Update::Event(event));
            }
        });
        (run.cancel, run.retry) = (self.closing.clone(), services.setup.profile.agent_config.retry_policy());
        run.tracer = services.tracer();
        let (memory, model) = (self.clone(), services.small_model());
        tokio::spawn(async move {
            let work =
                async { extract::drain(memory.store.clone(), &*model?, memory.secrets.clone(), &run).await };
            if let Some(Err(error)) = run.cancel.run_until_cancelled(work).await {
                memory.warn_once(format!("memories will be extracted later: {}", error_chain(&*error)));
            }
        });
    }

    fn warn_once(&self, text: String) {
        if !self.warned.swap(true, Relaxed) {
            self.link.warn(text);
        }
    }
}

#[async_trait]
impl MemoryStore for Memory {
    async fn search(&self, query: &str, limit: usize) -> Result<Vec<Hit>, BoxError> {
        let (store, secrets, query) = (self.store.clone(), self.secrets.clone(), query.to_owned());
        let search = move || {
            let shown = |(Entry { file, content }, score)| Hit {
                key: file,
                content: excerpt(&secrets.mask(&content), &query),
                score,
            };
            Ok(store.search(&query, limit)?.into_iter().map(shown).collect())
        };
        tokio::task::spawn_blocking(search).await?
    }
}

/// Lets an agent recall and search. Only the main agent's turns are learned from.
pub(crate) fn install(agent: &mut AgentBuilder, services: &Arc<Services>, role: &Role) {
    let Some(memory) = &services.memory else { return };
    agent.tools.push(Arc::new(search_memory(memory.clone())));
    let (store, warner) = (memory.clone(), memory.clone());
    agent.hooks.push(Arc::new(Recall { store, warn: Box::new(move |_, text| warner.warn_once(text)) }));
    // Learning is a model call of its own, which a lean agent's model is too slow for.
    let has_helper =
        services.setup.profile.builtin_tools.web_fetch.0.iter().any(|fetch| fetch.model.is_some());
    if role.depth == 0 && (has_helper || !services.setup.main_is_lean()) {
        let (memory, services) = (memory.clone(), services.clone());
        agent.hooks.push(Arc::new(Learn { memory, services, turn: Mutex::default() }));
    }
}

/// Queues what was said in each turn, without tool calls or their results.
struct Learn {
    memory: Arc<Memory>,
    services: Arc<Services>,
    turn: Mutex<TurnNotes>,
}

#[async_trait]
impl Hook for Learn {
    /// After every hook that may make the turn go on.
    fn order(&self) -> i32 {
        100
    }

    async fn message_added(&self, _: &mut Scope<'_>, message: &Message) -> HookResult {
        // Masked first, since a secret that is cut in two may not be recognised.
        lock(&self.turn).push(message.role, &self.memory.secrets.mask(&message.text()));
        Ok(())
    }

    async fn before_model_call(&self, _: &mut Scope<'_>, _: &mut BeforeModelCall) -> HookResult {
        if !self.memory.started.swap(true, Relaxed) && !self.memory.store.queue().is_empty() {
            self.memory.extract_in_background(&self.services);
        }
        Ok(())
    }

    async fn after_invocation(&self, _: &mut Scope<'_>, event: &mut AfterInvocation) -> HookResult {
        if event.resume.is_some() {
            return Ok(());
        }
        let turn = lock(&self.turn).take();
        if turn.is_empty() {
            return Ok(());
        }
        if let Err(error) = self.memory.store.queue().push(&turn) {
            self.memory
                .warn_once(format!("this conversation will not be remembered: cannot queue it: {error}"));
        } else if (self.memory.turns.fetch_add(1, Relaxed) + 1).is_multiple_of(TURNS_PER_EXTRACTION) {
            self.memory.extract_in_background(&self.services);
        }
        Ok(())
    }
}

const IGNORE_FILE: &str = ".gitignore";

/// Whether git ignores the memory directory, as it does one that we make. Otherwise the user may have
/// committed it, and git must be able to write there.
pub(crate) fn is_private(directory: &std::path::Path) -> bool {
    !directory.exists() || directory.join(IGNORE_FILE).exists()
}
