//! The seam between the loop and a model provider.

use std::any::Any;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use serde::{Deserialize, Serialize};

use crate::{Block, Message, Price, ToolSpec, Usage};

/// A language model. One value may serve many conversations at once.
#[async_trait]
pub trait Model: Send + Sync {
    /// `provider/model`, as a user writes it.
    fn id(&self) -> &str;

    /// How many tokens a request and its reply may hold together. May ask the server, once.
    async fn context_window(&self) -> Result<u64, ModelError>;

    /// What tokens cost, where that is known.
    fn price(&self) -> Option<Price> {
        None
    }

    /// Makes one attempt at a reply, passing its pieces to `sink` as they arrive.
    ///
    /// A stream that ends without a stop signal is an error. Dropping the future abandons the request.
    async fn stream(&self, request: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError>;

    /// Like [`Model::stream`], but makes the model call one of the tools, where a provider can do that. The
    /// request's cache is empty, and is not used again.
    async fn stream_forced(
        &self,
        request: ModelRequest<'_>,
        sink: DeltaSink<'_>,
    ) -> Result<Reply, ModelError> {
        self.stream(request, sink).await
    }
}

/// What a model is asked.
///
/// Every tool call in `messages` has exactly one result, in call order, in the message after it. No text
/// block is blank and no message is empty. Roles need not alternate.
pub struct ModelRequest<'a> {
    /// The system prompt. Empty for none.
    pub system: &'a str,
    /// The tools that are offered.
    pub tools: &'a [ToolSpec],
    /// The history.
    pub messages: &'a [Arc<Message>],
    /// The provider's own, from the last request of this conversation.
    pub cache: &'a mut RequestCache,
}

/// Checks that `messages` are what a [`ModelRequest`] promises, or says how they are not.
pub fn check_history(messages: &[Arc<Message>]) -> Result<(), String> {
    let mut open: Vec<&str> = Vec::new();
    for (index, message) in messages.iter().enumerate() {
        let blank = |block: &Block| matches!(block, Block::Text(text) if text.trim().is_empty());
        if message.content.is_empty() || message.content.iter().any(blank) {
            return Err(format!("message {index} is empty or has blank text"));
        }
        if !message.tool_results().map(|result| result.id.as_str()).eq(open) {
            return Err(format!("message {index} does not answer the calls before it"));
        }
        open = message.tool_uses().map(|call| call.id.as_str()).collect();
    }
    if open.is_empty() { Ok(()) } else { Err("it ends in an unanswered call".into()) }
}

/// Where a provider keeps the encoded form of a conversation, so that a step encodes only what is new.
///
/// While a cache holds a value, the model, system prompt and tools stay the same, and messages are only
/// appended. The owner clears it for any other change.
#[derive(Default)]
pub struct RequestCache(Option<Box<dyn Any + Send + Sync>>);

impl RequestCache {
    /// The stored value, made with `make` on first use.
    pub fn get_or_insert_with<T: Any + Send + Sync>(&mut self, make: impl FnOnce() -> T) -> &mut T {
        self.0.take_if(|stored| !stored.is::<T>());
        self.0.get_or_insert_with(|| Box::new(make())).downcast_mut().expect("any other type was removed")
    }

    /// Forgets the stored value.
    pub fn clear(&mut self) {
        self.0 = None;
    }
}

/// Receives the pieces of a reply.
pub type DeltaSink<'a> = &'a (dyn Fn(Delta<'_>) + Send + Sync);

/// A piece of a reply that is still arriving. For display only: the [`Reply`] has the whole.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delta<'a> {
    /// More of the answer.
    Text(&'a str),
    /// More of the reasoning.
    Reasoning(&'a str),
    /// The model began to write a call to the named tool.
    ToolName(&'a str),
    /// More of a tool call's arguments.
    ToolInput(&'a str),
}

/// A model's complete answer, as it came. The loop repairs blank blocks and unusable ids.
#[derive(Debug, Clone, PartialEq)]
pub struct Reply {
    /// Its parts, in order.
    pub content: Vec<Block>,
    /// Tool calls run after `EndTurn` as well as `ToolUse`, since some protocols have no such value.
    pub stop_reason: StopReason,
    /// What the call consumed.
    pub usage: Usage,
    /// US dollars, if the provider itself says what the call cost.
    pub cost: Option<f64>,
}

/// Why a reply or an invocation ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum StopReason {
    /// The model has answered.
    EndTurn,
    /// The model called tools. An invocation ends so when it has its typed answer.
    ToolUse,
    /// The model wrote a stop sequence.
    StopSequence,
    /// A server-side tool needs the reply sent back to go on.
    PauseTurn,
    /// The reply reached the output limit and was cut off.
    MaxTokens,
    /// A Bedrock guardrail blocked or masked something.
    GuardrailIntervened,
    /// The provider's filter blocked the reply.
    ContentFiltered,
    /// The model declined.
    Refusal,
    /// The caller cancelled.
    Cancelled,
    /// [`Limits::turns`](crate::Limits::turns) was reached.
    LimitTurns,
    /// [`Limits::total_tokens`](crate::Limits::total_tokens) was reached.
    LimitTotalTokens,
    /// [`Limits::output_tokens`](crate::Limits::output_tokens) was reached.
    LimitOutputTokens,
    /// [`Limits::cost`](crate::Limits::cost) was reached.
    LimitCost,
    /// The model failed too often to give a valid typed answer.
    LimitStructuredOutputAttempts,
    /// Something asked a question, and the invocation can go on once it is answered.
    Interrupt,
}

/// A failed model call. It never holds a credential.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct ModelError {
    /// What the loop does about it.
    pub kind: ModelErrorKind,
    /// What failed, and why.
    pub message: String,
    /// What the user can do about it.
    pub hint: Option<String>,
    /// How long the server asked us to wait.
    pub retry_after: Option<Duration>,
}

/// What the loop should do about a failure.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ModelErrorKind {
    /// Back off and send the same request.
    Throttled,
    /// A lost connection, a stall or a server fault: send the same request again.
    Transient,
    /// The request does not fit the window: a context manager may shorten it.
    Overflow,
    /// An image or document was refused: replace it with a note.
    MediaRejected,
    /// Earlier reasoning was refused: drop it.
    StaleReasoning,
    /// Nothing that the loop can do will help.
    Fatal,
}

impl ModelError {
    /// An error with no hint and no wait.
    pub fn new(kind: ModelErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), hint: None, retry_after: None }
    }

    /// Adds the way out.
    pub fn with_hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}
