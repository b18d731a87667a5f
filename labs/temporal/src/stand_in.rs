//! The model and the tools that an agent has inside a workflow. They only place orders for activities.

use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Weak};

use serde_json::{Value, json};
use strands_core::{
    Access, DeltaSink, Model, ModelError, ModelErrorKind, ModelRequest, Price, Reply, Tool, ToolContext,
    ToolError, ToolOutput, ToolResult, ToolSpec, ToolUse, async_trait, lock,
};
use tokio::sync::oneshot;

use crate::wire::{Bookmark, ModelAnswer, Page, Prompt};

/// Escaped once more, a page still fits in a payload beside the prompt.
const PAGE_BYTES: usize = 512 << 10;
/// What is assumed until the first reply tells the real one.
const UNKNOWN_WINDOW: u64 = u32::MAX as u64;

pub(crate) type Orders = Arc<Mutex<Vec<Order>>>;

pub(crate) enum Order {
    Model { transcript: u64, forced: bool, done: oneshot::Sender<Result<ModelAnswer, ModelError>> },
    Tool { call: ToolUse, read_only: bool, done: oneshot::Sender<ToolResult> },
}

/// What the workflow's model calls show the model, numbered in the order in which they began.
#[derive(Clone, Default)]
pub(crate) struct Transcripts(Arc<Mutex<Vec<Weak<Mutex<Transcript>>>>>);

/// It lives in the request cache, so it only grows, and the loop drops it when it rewrites the history.
struct Transcript {
    number: u64,
    prompt: Prompt,
    messages: usize,
    text: String,
}

impl Transcripts {
    pub(crate) fn page(&self, bookmark: &Bookmark) -> Option<Page> {
        let transcript = lock(&self.0).get(usize::try_from(bookmark.transcript).ok()?)?.upgrade()?;
        let transcript = lock(&transcript);
        let rest = transcript.text.get(bookmark.offset..)?;
        let text = rest[..rest.floor_char_boundary(PAGE_BYTES)].to_owned();
        Some(Page { prompt: transcript.prompt.clone(), is_last: text.len() == rest.len(), text })
    }

    /// Brings the request's transcript up to date, and gives its number.
    fn write(&self, ModelRequest { system, tools, messages, cache }: &mut ModelRequest<'_>) -> u64 {
        let transcript = cache.get_or_insert_with(|| {
            let mut all = lock(&self.0);
            let tools =
                tools.iter().cloned().map(|tool| (tool.name, tool.description, json!(tool.input_schema)));
            let prompt = Prompt { system: (*system).to_owned(), tools: tools.collect() };
            let new = Transcript { number: all.len() as u64, prompt, messages: 0, text: String::new() };
            let new = Arc::new(Mutex::new(new));
            all.push(Arc::downgrade(&new));
            new
        });
        let mut transcript = lock(transcript);
        for message in &messages[transcript.messages..] {
            transcript.text += &json!(message).to_string();
        }
        transcript.messages = messages.len();
        transcript.number
    }
}

pub(crate) struct ModelStandIn {
    real: Arc<dyn Model>,
    orders: Orders,
    transcripts: Transcripts,
    window: AtomicU64,
}

impl ModelStandIn {
    pub(crate) fn new(real: Arc<dyn Model>, orders: Orders, transcripts: Transcripts) -> Self {
        Self { real, orders, transcripts, window: UNKNOWN_WINDOW.into() }
    }

    async fn order(&self, mut request: ModelRequest<'_>, forced: bool) -> Result<Reply, ModelError> {
        let (transcript, (done, answer)) = (self.transcripts.write(&mut request), oneshot::channel());
        lock(&self.orders).push(Order::Model { transcript, forced, done });
        let ModelAnswer { content, stop_reason, usage, cost, context_window } =
            answer.await.map_err(|_| ModelError::new(ModelErrorKind::Fatal, "the run has ended"))??;
        self.window.store(context_window, Ordering::Relaxed);
        Ok(Reply { content, stop_reason, usage, cost })
    }
}

#[async_trait]
impl Model for ModelStandIn {
    fn id(&self) -> &str {
        self.real.id()
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        Ok(self.window.load(Ordering::Relaxed))
    }

    fn price(&self) -> Option<Price> {
        self.real.price()
    }

    async fn stream(&self, request: ModelRequest<'_>, _: DeltaSink<'_>) -> Result<Reply, ModelError> {
        self.order(request, false).await
    }

    async fn stream_forced(&self, request: ModelRequest<'_>, _: DeltaSink<'_>) -> Result<Reply, ModelError> {
        self.order(request, true).await
    }
}

pub(crate) struct ToolStandIn {
    pub(crate) real: Arc<dyn Tool>,
    pub(crate) orders: Orders,
}

#[async_trait]
impl Tool for ToolStandIn {
    fn spec(&self) -> &ToolSpec {
        self.real.spec()
    }

    fn aliases(&self) -> &[&str] {
        self.real.aliases()
    }

    fn access(&self, input: &Value) -> Access {
        self.real.access(input)
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let read_only =
            matches!(self.access(&input), Access::ReadFile(_) | Access::Web { read_only: true, .. });
        let (call, (done, result)) =
            (ToolUse::new(cx.tool_use_id, &self.spec().name, input), oneshot::channel());
        lock(&self.orders).push(Order::Tool { call, read_only, done });
        let ToolResult { status, content, .. } = result.await?;
        Ok(ToolOutput { status, content, change: None })
    }
}
