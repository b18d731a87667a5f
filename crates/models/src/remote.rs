//! A model behind any wire protocol.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use strands_core::{
    DeltaSink, Model, ModelError, ModelErrorKind, ModelRequest, Price, Reply, Role, ToolSpec, async_trait,
};

use crate::endpoint::{Endpoint, Payload};
use crate::opening::Openings;
use crate::protocol::Protocol;
use crate::target::Target;
use crate::transcript::Transcript;
use crate::turn::{Part, Reader, Turn};
use crate::{ModelSettings, stream};

/// For a model that neither the catalog nor the user knows.
const DEFAULT_WINDOW: u64 = 200_000;

pub(crate) struct Remote {
    id: String,
    pub(crate) window: u64,
    price: Option<Price>,
    endpoint: Arc<Endpoint>,
    protocol: Box<dyn Protocol>,
    /// What it shares with the models of the same id and these settings.
    openings: Option<(Arc<Openings>, ModelSettings)>,
    /// After a complaint, the protocol may write otherwise than its settings say.
    has_failed: AtomicBool,
}

/// What the request cache holds.
struct Encoded {
    transcript: Transcript,
    messages: usize,
    /// Whether the model may speak next. Providers refuse a conversation that the assistant starts or ends.
    is_prompted: bool,
}

impl Remote {
    pub(crate) fn new(
        target: &Target,
        endpoint: impl Into<Arc<Endpoint>>,
        protocol: impl Protocol + 'static,
    ) -> Self {
        Self {
            id: target.full_name(),
            window: target.facts.context_window.unwrap_or(DEFAULT_WINDOW),
            price: target.facts.price,
            endpoint: endpoint.into(),
            protocol: Box::new(protocol),
            openings: None,
            has_failed: AtomicBool::new(false),
        }
    }

    /// Starts its requests from `openings`, unless they name their session. It was made with `settings`.
    pub(crate) fn sharing(self, openings: &Arc<Openings>, settings: &ModelSettings) -> Self {
        let is_common = settings.cache_key.is_none() || !self.protocol.takes_cache_key();
        let settings = ModelSettings { cache_key: None, ..settings.clone() };
        Self { openings: is_common.then(|| (openings.clone(), settings)), ..self }
    }

    fn begin(&self, system: &str, tools: &[ToolSpec]) -> Transcript {
        let begin = || self.protocol.begin(system, tools);
        match self.openings.as_ref().filter(|_| !self.has_failed.load(Ordering::Relaxed)) {
            Some((openings, settings)) => openings.get((&self.id, settings), (system, tools), begin),
            None => begin(),
        }
    }

    fn adapt(&self, complaint: &str) -> bool {
        self.has_failed.store(true, Ordering::Relaxed);
        self.protocol.adapt(complaint)
    }

    /// Brings the cached body up to date.
    fn encode<'r>(&self, request: &'r mut ModelRequest<'_>) -> &'r mut Transcript {
        let ModelRequest { system, tools, messages, cache } = request;
        let tools = if self.protocol.takes_tools() { *tools } else { &[] };
        let encoded = cache.get_or_insert_with(|| Encoded {
            transcript: self.begin(system.trim_end(), tools),
            messages: 0,
            is_prompted: false,
        });
        let reader = Reader {
            model: &self.id,
            has_tools: !tools.is_empty(),
            media: self.protocol.media_rules(),
            replays: &|part| self.protocol.replays(part),
        };
        for index in encoded.messages..messages.len() {
            let previous = index.checked_sub(1).map(|previous| &*messages[previous]);
            let Some(turn) = reader.view(&messages[index], previous) else { continue };
            if turn.role == Role::Assistant {
                self.prompt(encoded);
            }
            self.protocol.write(&turn, &mut encoded.transcript);
            encoded.is_prompted = turn.role == Role::User || self.protocol.is_paused(&turn);
        }
        encoded.messages = messages.len();
        self.prompt(encoded);
        &mut encoded.transcript
    }

    fn prompt(&self, encoded: &mut Encoded) {
        if !std::mem::replace(&mut encoded.is_prompted, true) {
            let turn = Turn { role: Role::User, parts: vec![Part::Text("Continue.".into())] };
            self.protocol.write(&turn, &mut encoded.transcript);
        }
    }

    async fn exchange(&self, transcript: &mut Transcript, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
        let (route, framing, mut decoder) = self.protocol.exchange();
        let mut answer = self.endpoint.send(&route, Payload::Conversation(transcript)).await?;
        stream::read(&mut answer, framing, &mut *decoder, sink).await.map_err(|error| answer.explain(error))
    }
}

#[async_trait]
impl Model for Remote {
    fn id(&self) -> &str {
        &self.id
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        Ok(self.window)
    }

    fn price(&self) -> Option<Price> {
        self.price
    }

    async fn stream(&self, mut request: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
        match self.exchange(self.encode(&mut request), sink).await {
            Err(error) if error.kind != ModelErrorKind::Throttled && self.adapt(&error.message) => {
                request.cache.clear();
                Err(ModelError {
                    kind: ModelErrorKind::Transient,
                    retry_after: Some(Duration::ZERO),
                    ..error
                })
            }
            result => result,
        }
    }

    async fn stream_forced(
        &self,
        mut request: ModelRequest<'_>,
        sink: DeltaSink<'_>,
    ) -> Result<Reply, ModelError> {
        if let Some((opening, field)) = self.protocol.forcing() {
            let transcript = self.encode(&mut request);
            transcript.insert_field(opening, field);
            match self.exchange(transcript, sink).await {
                // Not every model behind a protocol takes the field, and the prompt asks for the call too.
                Err(error) if error.kind == ModelErrorKind::Fatal => request.cache.clear(),
                result => return result,
            }
        }
        self.stream(request, sink).await
    }
}
