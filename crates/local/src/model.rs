//! The [`Model`] in front of an engine: it loads on first use, and keeps blocking work off the caller's thread.

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

use strands_core::{
    CancellationToken, Delta, DeltaSink, Message, Model, ModelError, ModelRequest, Reply, async_trait, lock,
};
use tokio::sync::{OnceCell, mpsc};

use crate::chat::{Piece, Request};
use crate::convert::Conversion;
use crate::engine::Engine;
use crate::error::{Result, fatal};
use crate::hub::Hub;
use crate::shortlist::{self, SHORTLIST};
use crate::source::{Files, Source, cached_models};
use crate::{Machine, Notify};

/// The window unless one is chosen. A CPU needs minutes to read this much.
pub const DEFAULT_WINDOW: u64 = 8_192;
const DEFAULT_MAX_TOKENS: u64 = 2_048;
const HEARTBEAT: Duration = Duration::from_secs(5);

type Slot = OnceCell<Arc<Engine>>;

/// Weights take gigabytes, so every agent and session in the process shares them, for as long as one needs them.
static SLOTS: Mutex<Vec<(Key, Weak<Slot>)>> = Mutex::new(Vec::new());

/// What is loaded: the source, the store that tells one cache from another, and the window.
type Key = (Option<Source>, PathBuf, u64);

/// A short conversation that shows how tools are used.
pub type Example = Vec<Arc<Message>>;

/// How a local model is found and run.
#[derive(Clone)]
pub struct Settings {
    pub hub: Hub,
    /// Where a relative path starts.
    pub workspace: PathBuf,
    /// By default [`DEFAULT_WINDOW`]. Never more than the model or the memory allows.
    pub context_window: Option<u64>,
    /// By default 2,048.
    pub max_output_tokens: Option<u64>,
    /// By default, this machine as it is when the model loads.
    pub machine: Option<Machine>,
    /// Put before the conversation for a model whose template knows no tools, each if its tools are on offer.
    pub examples: Vec<Example>,
    pub notify: Notify,
}

/// A model that runs in this process.
pub struct LocalModel {
    id: String,
    /// `None` picks from the shortlist.
    source: Option<Source>,
    settings: Settings,
    slot: Arc<Slot>,
}

/// Every name that is sure to be a model: `local`, its shortlist, and what is in the cache.
pub fn list(hub: &Hub) -> Vec<String> {
    let shortlist = SHORTLIST.iter().map(|candidate| candidate.repo.to_owned());
    let repos: BTreeSet<_> = shortlist.chain(cached_models(hub)).collect();
    ["local".to_owned()].into_iter().chain(repos.iter().map(|repo| format!("local/{repo}"))).collect()
}

impl Settings {
    /// The defaults, with nobody to tell of progress.
    pub fn new(hub: Hub, workspace: impl Into<PathBuf>) -> Self {
        let (workspace, notify) = (workspace.into(), Arc::new(|_| {}));
        Self {
            hub,
            workspace,
            context_window: None,
            max_output_tokens: None,
            machine: None,
            examples: Vec::new(),
            notify,
        }
    }

    fn window(&self) -> u64 {
        self.context_window.unwrap_or(DEFAULT_WINDOW)
    }
}

impl LocalModel {
    /// If `name` is `local` or `local/…`, what follows the provider.
    pub fn strip_provider(name: &str) -> Option<&str> {
        let (provider, rest) = name.split_once('/').unwrap_or((name, ""));
        provider.trim().eq_ignore_ascii_case("local").then(|| rest.trim())
    }

    /// The model that `local/{name}` stands for, or with an empty name the best that fits. Loads nothing yet.
    pub fn new(name: &str, settings: Settings) -> Result<Self> {
        let (id, source) = match name {
            "" => ("local".to_owned(), None),
            _ => (format!("local/{name}"), Some(Source::parse(name, &settings.hub, &settings.workspace)?)),
        };
        if settings.context_window == Some(0) || settings.max_output_tokens == Some(0) {
            return Err(fatal(format!("a token limit of `{id}` is zero"))
                .with_hint("correct `contextWindow` or `maxOutputTokens` under `models` in the config"));
        }
        let key = (source.clone(), settings.hub.assets_dir(), settings.window());
        let mut slots = lock(&SLOTS);
        slots.retain(|(_, slot)| slot.strong_count() > 0);
        let shared = slots.iter().filter(|(other, _)| *other == key).find_map(|(_, slot)| slot.upgrade());
        let slot = shared.unwrap_or_else(|| {
            let slot = Arc::default();
            slots.push((key, Arc::downgrade(&slot)));
            slot
        });
        Ok(Self { id, source, settings, slot })
    }

    async fn reply(&self, request: ModelRequest<'_>, must_call: bool, sink: DeltaSink<'_>) -> Result<Reply> {
        let max_tokens = self.settings.max_output_tokens.unwrap_or(DEFAULT_MAX_TOKENS);
        let request = Request {
            system: request.system.to_owned(),
            tools: request.tools.to_vec(),
            messages: request.messages.to_vec(),
            examples: self.settings.examples.clone(),
            must_call,
            max_tokens: usize::try_from(max_tokens).unwrap_or(usize::MAX),
        };
        let (sender, mut pieces) = mpsc::unbounded_channel();
        let work = async move {
            let engine = self.slot.get_or_try_init(|| self.load()).await?.clone();
            blocking(move |cancel| engine.reply(&request, &|piece| drop(sender.send(piece)), cancel)).await
        };
        let relay = async {
            loop {
                match tokio::time::timeout(HEARTBEAT, pieces.recv()).await {
                    Ok(Some(Piece::Text(text))) => sink(Delta::Text(&text)),
                    Ok(Some(Piece::Reasoning(text))) => sink(Delta::Reasoning(&text)),
                    Ok(Some(Piece::ToolName(name))) => sink(Delta::ToolName(&name)),
                    Ok(None) => break,
                    // Loading and reading take long, but are not a stall.
                    Err(_) => sink(Delta::ToolInput("")),
                }
            }
        };
        tokio::join!(work, relay).0
    }

    async fn load(&self) -> Result<Arc<Engine>> {
        let Settings { hub, notify, machine, .. } = self.settings.clone();
        let machine = machine.unwrap_or_else(Machine::detect);
        if self.settings.machine.is_none() && machine.is_oversubscribed() {
            let cores = machine.cores;
            notify(format!(
                "the model has more threads than cores, which is very slow: set RAYON_NUM_THREADS={cores}"
            ));
        }
        let files = match &self.source {
            Some(source) => source.obtain(&hub, machine, &notify).await?,
            None => shortlist::obtain(&hub, machine, &notify).await?,
        };
        let quantisation = self.source.as_ref().and_then(|source| source.quantisation.clone());
        let window = usize::try_from(self.settings.window()).unwrap_or(usize::MAX);
        let is_chosen = self.settings.context_window.is_some();
        blocking(move |cancel| {
            let path = match &files {
                Files::Gguf(path) => path.clone(),
                Files::Safetensors { dir, shards } => {
                    let (quantisation, store) = (quantisation.as_deref(), &hub.assets_dir());
                    Conversion { dir, shards, quantisation, store }.run(machine, &notify, cancel)?
                }
            };
            let engine = Engine::load(&path, window, machine, cancel)?;
            if is_chosen && engine.window < window {
                notify(format!(
                    "the window is {} tokens: the model or the memory allows no more",
                    engine.window
                ));
            }
            Ok(Arc::new(engine))
        })
        .await
    }
}

#[async_trait]
impl Model for LocalModel {
    fn id(&self) -> &str {
        &self.id
    }

    /// Until the model is loaded, this is the most that it can be. Asking never starts a download.
    async fn context_window(&self) -> Result<u64, ModelError> {
        Ok(self.slot.get().map_or(self.settings.window(), |engine| engine.window as u64))
    }

    async fn stream(&self, request: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
        self.reply(request, false, sink).await
    }

    async fn stream_forced(
        &self,
        request: ModelRequest<'_>,
        sink: DeltaSink<'_>,
    ) -> Result<Reply, ModelError> {
        self.reply(request, true, sink).await
    }
}

/// Runs `work` on another thread. Dropping the future cancels its token.
async fn blocking<T: Send + 'static>(
    work: impl FnOnce(&CancellationToken) -> Result<T> + Send + 'static,
) -> Result<T> {
    let cancel = CancellationToken::new();
    let _guard = cancel.clone().drop_guard();
    let result = tokio::task::spawn_blocking(move || work(&cancel)).await;
    result.map_err(|error| fatal(format!("the local model failed: {error}")))?
}
