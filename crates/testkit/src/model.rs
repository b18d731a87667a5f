//! A model that plays a script in the test's own process.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;
use strands_core::{
    Block, Delta, DeltaSink, Event, Message, Model, ModelError, ModelErrorKind, ModelRequest, Price, Reply,
    Run, StopReason, ToolSpec, ToolUse, Usage, check_history, lock,
};

/// What a [`ScriptedModel`] does with one request.
#[derive(Debug, Clone)]
pub enum Step {
    /// Streams its text, and returns it.
    Reply(Reply),
    /// Streams the text, then fails.
    Fail(&'static str, ModelError),
    /// Streams the text, then waits to be cancelled.
    Hang(&'static str),
}

impl Step {
    /// A final answer.
    pub fn text(text: &str) -> Self {
        Self::blocks(vec![text.into()], StopReason::EndTurn)
    }

    /// One tool call.
    pub fn call(name: &str, input: Value) -> Self {
        Self::calls([(name, input)])
    }

    /// Several tool calls in one reply.
    pub fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Self {
        let block = |(name, input)| Block::ToolUse(ToolUse::new(ToolUse::new_id(), name, input));
        Self::blocks(calls.into_iter().map(block).collect(), StopReason::ToolUse)
    }

    /// Any reply, with unknown usage.
    pub fn blocks(content: Vec<Block>, stop_reason: StopReason) -> Self {
        Self::Reply(Reply { content, stop_reason, usage: Usage::default(), cost: None })
    }

    /// A failure before any text.
    pub fn error(kind: ModelErrorKind, message: &str) -> Self {
        Self::Fail("", ModelError::new(kind, message))
    }

    /// Sets the token counts of a reply.
    pub fn with_usage(mut self, input: u64, output: u64) -> Self {
        if let Self::Reply(reply) = &mut self {
            reply.usage =
                Usage { input_tokens: Some(input), output_tokens: Some(output), ..Usage::default() };
        }
        self
    }
}

/// A request that a [`ScriptedModel`] got.
#[derive(Debug, Clone)]
pub struct SeenRequest {
    /// The system prompt.
    pub system: String,
    /// The tools that were offered.
    pub tools: Vec<ToolSpec>,
    /// The history.
    pub messages: Vec<Arc<Message>>,
}

/// A model that follows a script, and fails any request that breaks the contract of [`ModelRequest`].
pub struct ScriptedModel {
    script: Mutex<Script>,
    requests: Mutex<Vec<SeenRequest>>,
    window: u64,
}

type Script = Box<dyn FnMut(&SeenRequest) -> Step + Send>;

impl ScriptedModel {
    /// Plays `steps` in order, with a window of 200,000 tokens.
    pub fn new(steps: impl IntoIterator<Item = Step>) -> Arc<Self> {
        let mut steps: VecDeque<_> = steps.into_iter().collect();
        let ended = Step::error(ModelErrorKind::Fatal, "the script has ended");
        Self::from_fn(200_000, move |_| steps.pop_front().unwrap_or_else(|| ended.clone()))
    }

    /// Lets `script` answer each request.
    pub fn from_fn(window: u64, script: impl FnMut(&SeenRequest) -> Step + Send + 'static) -> Arc<Self> {
        Arc::new(Self { script: Mutex::new(Box::new(script)), requests: Mutex::default(), window })
    }

    /// Every request so far.
    pub fn requests(&self) -> Vec<SeenRequest> {
        lock(&self.requests).clone()
    }

    /// Removes and returns the requests so far.
    pub fn take_requests(&self) -> Vec<SeenRequest> {
        std::mem::take(&mut lock(&self.requests))
    }
}

#[async_trait]
impl Model for ScriptedModel {
    fn id(&self) -> &str {
        "scripted/model"
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        Ok(self.window)
    }

    /// A dollar per million tokens, in and out.
    fn price(&self) -> Option<Price> {
        Some(Price { input: 1.0, output: 1.0, cache_read: None, cache_write: None })
    }

    async fn stream(&self, request: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
        check_history(request.messages)
            .map_err(|fault| ModelError::new(ModelErrorKind::Fatal, format!("invalid request: {fault}")))?;
        let seen = SeenRequest {
            system: request.system.to_owned(),
            tools: request.tools.to_vec(),
            messages: request.messages.to_vec(),
        };
        let step = lock(&self.script)(&seen);
        lock(&self.requests).push(seen);
        let say = |text: &str| (!text.is_empty()).then(|| sink(Delta::Text(text)));
        match step {
            Step::Reply(reply) => {
                say(&Message::assistant(reply.content.clone()).text());
                Ok(reply)
            }
            Step::Fail(text, error) => {
                say(text);
                Err(error)
            }
            Step::Hang(text) => {
                say(text);
                std::future::pending().await
            }
        }
    }
}

/// A run, and the list that its events go to.
pub fn events_run() -> (Run, Arc<Mutex<Vec<Event>>>) {
    let events = Arc::<Mutex<Vec<Event>>>::default();
    let sink = events.clone();
    (Run::new(move |event| lock(&sink).push(event)), events)
}
