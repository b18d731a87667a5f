//! Model traffic that is recorded once and replayed with no key and no network.
//!
//! A recording holds replies, and of each request only digests. Every reply belongs to one repeat of one case, so
//! the order in which cases run does not matter.

mod file;
mod request;
mod session;

use std::path::Path;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use file::{Answer, Exchange, Facts, Tape};
use request::{Digest, Normalizer};
pub use session::session_case;
use strands_core::{
    Block, Delta, DeltaSink, Model, ModelError, ModelErrorKind, ModelRequest, Price, Reply, RequestCache,
    async_trait,
};
use strands_harness::{Setup, model_in_force};

use crate::Result;
use crate::scope::Scope;

/// A file of replies that stands before every model of a [`Setup`], whose background tasks it switches off.
pub struct Recording {
    tape: Tape,
    normalizer: Normalizer,
    /// Whether a request that the file cannot answer goes to the model.
    is_live: bool,
    replayed: AtomicUsize,
    recorded: AtomicUsize,
}

/// One model, behind the recording.
struct Taped {
    recording: Arc<Recording>,
    name: String,
    facts: Facts,
    real: Option<Arc<dyn Model>>,
    /// The case that it was connected for.
    scope: Scope,
}

/// What is kept between the requests of a conversation.
struct Memo {
    digest: Digest,
    real: RequestCache,
}

impl Recording {
    /// Adds every reply to the file, which is created if need be. What it holds already is not asked for again.
    pub fn record(path: &Path, setup: &mut Setup) -> Result<Arc<Self>> {
        let model = match &setup.parts.model {
            Some(model) => model.id().to_owned(),
            None => model_in_force(setup)?,
        };
        Ok(Self::install(Tape::extend(path, model)?, true, setup))
    }

    /// Answers from the file alone. A setup that names no model gets the one that was recorded.
    pub fn replay(path: &Path, setup: &mut Setup) -> Result<Arc<Self>> {
        let tape = Tape::read(path)?;
        setup.profile.model.get_or_insert_with(|| tape.model.clone());
        Ok(Self::install(tape, false, setup))
    }

    /// How many replies have come from the file.
    pub fn replayed(&self) -> usize {
        self.replayed.load(Ordering::Relaxed)
    }

    /// How many replies have been added to it.
    pub fn recorded(&self) -> usize {
        self.recorded.load(Ordering::Relaxed)
    }

    fn install(tape: Tape, is_live: bool, setup: &mut Setup) -> Arc<Self> {
        let (normalizer, replayed, recorded) = (Normalizer::new(setup), 0.into(), 0.into());
        let recording = Arc::new(Self { tape, normalizer, is_live, replayed, recorded });
        // The step at which their results arrive depends on timing, which a replay does not have.
        setup.profile.agent_config.background_tasks.0 = None;
        let shared = recording.clone();
        setup.parts.model_layer = Some(Arc::new(move |name, real| shared.stand_before(name, real)));
        recording
    }

    fn stand_before(
        self: &Arc<Self>,
        name: &str,
        real: Result<Arc<dyn Model>, ModelError>,
    ) -> Result<Arc<dyn Model>, ModelError> {
        let real = self.is_live.then_some(real).transpose()?;
        let facts = match (self.tape.facts(name), &real) {
            (Some(facts), _) => facts,
            (None, Some(real)) => self
                .tape
                .add_facts(name, Facts { id: real.id().into(), price: real.price(), window: None })?,
            (None, None) => return Err(self.lacks(&format!("the model {name}"))),
        };
        Ok(Arc::new(Taped {
            recording: self.clone(),
            name: name.into(),
            facts,
            real,
            scope: Scope::current().unwrap_or_default(),
        }))
    }

    fn lacks(&self, what: &str) -> ModelError {
        let message = format!("the recording `{}` lacks {what}", self.tape.path.display());
        ModelError::new(ModelErrorKind::Fatal, message).with_hint("add what is missing with --record")
    }
}

impl Taped {
    async fn answer(
        &self,
        request: ModelRequest<'_>,
        sink: DeltaSink<'_>,
        forced: bool,
    ) -> Result<Reply, ModelError> {
        let Recording { tape, normalizer, replayed, recorded, .. } = &*self.recording;
        // A judge's model serves every case, and is called by each. An agent's is called on a task of its own.
        let scope = Scope::current().unwrap_or_else(|| self.scope.clone());
        let ModelRequest { system, tools, messages, cache } = request;
        let Memo { digest, real: cache } = cache.get_or_insert_with(|| Memo {
            digest: normalizer.begin(&self.facts.id, system, tools, forced),
            real: RequestCache::default(),
        });
        normalizer.extend(digest, messages, scope.is_judge);
        let key = digest.key(&scope);

        if let Some(answer) = tape.take(&key) {
            replayed.fetch_add(1, Ordering::Relaxed);
            let reply = digest.restore(&answer)?.into_result()?;
            for block in &reply.content {
                if let Block::Text(text) = block {
                    sink(Delta::Text(text));
                }
            }
            return Ok(reply);
        }
        let Some(real) = &self.real else {
            return Err(self.recording.lacks(&format!(
                "this request to {}: {}",
                self.name,
                tape.why_not(&key)
            )));
        };
        let request = ModelRequest { system, tools, messages, cache };
        let result =
            if forced { real.stream_forced(request, sink).await } else { real.stream(request, sink).await };
        if let Some(answer) = Answer::of(&result) {
            tape.add(Exchange { request: key, answer: normalizer.portable(digest, &answer)? })?;
            recorded.fetch_add(1, Ordering::Relaxed);
        }
        result
    }
}

#[async_trait]
impl Model for Taped {
    fn id(&self) -> &str {
        &self.facts.id
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        let tape = &self.recording.tape;
        match (tape.facts(&self.name).and_then(|facts| facts.window), &self.real) {
            (Some(window), _) => Ok(window),
            (None, Some(real)) => {
                let window = real.context_window().await?;
                tape.add_facts(&self.name, Facts { window: Some(window), ..self.facts.clone() })
                    .map(|_| window)
            }
            (None, None) => Err(self.recording.lacks(&format!("the context window of {}", self.name))),
        }
    }

    fn price(&self) -> Option<Price> {
        self.real.as_ref().map_or(self.facts.price, |real| real.price())
    }

    async fn stream(&self, request: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
        self.answer(request, sink, false).await
    }

    async fn stream_forced(
        &self,
        request: ModelRequest<'_>,
        sink: DeltaSink<'_>,
    ) -> Result<Reply, ModelError> {
        self.answer(request, sink, true).await
    }
}
