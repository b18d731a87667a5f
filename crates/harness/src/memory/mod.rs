//! Long-term memory: facts that outlive a session, kept as Markdown files.
//!
//! Nothing here waits for a model. Each turn leaves an excerpt in a queue on disk, and a background task
//! works through the queue: every few turns, and at the start of a run for what earlier ones left.

mod extract;
mod index;
mod queue;
mod recall;
mod store;
mod words;

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};

pub use store::{Entry, Store};
use strands_core::hook::{AfterInvocation, BeforeModelCall, HookResult, Scope};
use strands_core::text::{clip, error_chain};
use strands_core::{
    AgentBuilder, CancellationToken, Event, Hook, Message, Role as Speaker, Run, Spend, async_trait, lock,
};

use crate::assemble::Role;
use crate::link::Link;
use crate::secrets::Secrets;
use crate::services::Services;
use crate::{SandboxMode, Setup, Update};

const TURNS_PER_EXTRACTION: usize = 5;
const MAX_MESSAGE_CHARS: usize = 2_000;
const MAX_TURN_BYTES: usize = 8 << 10;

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
    pub(crate) fn start(setup: &Setup, link: &Arc<Link>, previous: Option<&Arc<Self>>) -> Option<Arc<Self>> {
        let store = Store::new(setup)?;
        let same = previous.filter(|previous| previous.store.directory() == store.directory());
        Some(same.cloned().unwrap_or_else(|| {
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
        }))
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
        if services.setup.sandbox_mode() == SandboxMode::ReadOnly {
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

/// Lets an agent recall and search. Only the main agent's turns are learned from.
pub(crate) fn install(agent: &mut AgentBuilder, services: &Arc<Services>, role: &Role) {
    let Some(memory) = &services.memory else { return };
    agent.tools.push(Arc::new(recall::search_memory(memory.clone())));
    agent.hooks.push(Arc::new(recall::Recall(memory.clone())));
    if role.depth == 0 {
        let (memory, services) = (memory.clone(), services.clone());
        agent.hooks.push(Arc::new(Learn { memory, services, turn: Mutex::default() }));
    }
}

/// Queues what was said in each turn, without tool calls or their results.
struct Learn {
    memory: Arc<Memory>,
    services: Arc<Services>,
    turn: Mutex<Vec<(Speaker, String)>>,
}

#[async_trait]
impl Hook for Learn {
    /// After every hook that may make the turn go on.
    fn order(&self) -> i32 {
        100
    }

    async fn message_added(&self, _: &mut Scope<'_>, message: &Message) -> HookResult {
        let text = message.text();
        if !text.trim().is_empty() {
            let speaker = if message.role == Speaker::User { "user" } else { "assistant" };
            // Masked first, since a secret that is cut in two may not be recognised.
            let line =
                format!("{speaker}: {}\n", clip(&self.memory.secrets.mask(text.trim()), MAX_MESSAGE_CHARS));
            let mut turn = lock(&self.turn);
            turn.push((message.role, line));
            // Remarks along the way go first: the request and the answer say the most.
            while turn.len() > 2 && turn.iter().map(|(_, line)| line.len()).sum::<usize>() > MAX_TURN_BYTES {
                let remark = turn[..turn.len() - 1].iter().position(|(role, _)| *role == Speaker::Assistant);
                turn.remove(remark.unwrap_or(0));
            }
        }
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
        let turn: String = lock(&self.turn).drain(..).map(|(_, line)| line).collect();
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

/// `text` as the content of an XML element.
fn escape(text: &str) -> String {
    text.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;")
}

const IGNORE_FILE: &str = ".gitignore";

/// Whether git ignores the memory directory, as it does one that we make. Otherwise the user may have
/// committed it, and git must be able to write there.
pub(crate) fn is_private(directory: &std::path::Path) -> bool {
    !directory.exists() || directory.join(IGNORE_FILE).exists()
}
