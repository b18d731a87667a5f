//! Code that wraps a model call or a tool call, and decides whether and how it is made.

use std::borrow::Cow;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use serde_json::Value;

use crate::{
    DeltaSink, Message, Model, ModelError, ModelRequest, Reply, RequestCache, Run, State, Tool, ToolContext,
    ToolError, ToolOutput, ToolSpec, lock,
};

/// Wraps calls, inside the hooks. The first that was added is outermost. Every method is optional.
///
/// A method may change the call, change the result, run `next` several times, or not run it at all.
#[async_trait]
pub trait Middleware: Send + Sync {
    /// Wraps each attempt at a reply. Auxiliary calls, such as for a summary, do not pass here.
    async fn call_model(&self, call: ModelCall<'_>, next: NextModel<'_>) -> Result<Reply, ModelError> {
        next.run(call).await
    }

    /// Wraps each tool call that hooks and interventions have admitted.
    async fn call_tool(&self, call: ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        next.run(call).await
    }
}

/// One model call. A change holds for this call alone, and leaves the history as it is.
#[derive(Clone)]
#[non_exhaustive]
pub struct ModelCall<'a> {
    /// The model that will be asked.
    pub model: Arc<dyn Model>,
    /// The system prompt.
    pub system: Cow<'a, str>,
    /// The tools that are offered.
    pub tools: Cow<'a, [ToolSpec]>,
    /// What the model is shown. Keep each tool call together with its result.
    pub messages: Cow<'a, [Arc<Message>]>,
    /// Whether the model is made to call one of the tools.
    pub force_tool: bool,
    /// The conversation's values.
    pub state: &'a State,
    /// The invocation.
    pub run: &'a Run,
}

/// One tool call.
#[derive(Clone)]
#[non_exhaustive]
pub struct ToolCall {
    /// The tool that will run.
    pub tool: Arc<dyn Tool>,
    /// Its arguments.
    pub input: Value,
    /// What it can reach.
    pub cx: ToolContext,
}

/// The rest of the middleware, and then the model.
#[derive(Clone, Copy)]
pub struct NextModel<'a> {
    pub(crate) rest: &'a [Arc<dyn Middleware>],
    pub(crate) sender: &'a Sender<'a>,
}

/// The rest of the middleware, and then the tool.
#[derive(Clone, Copy)]
pub struct NextTool<'a>(pub(crate) &'a [Arc<dyn Middleware>]);

/// The end of the chain around a model.
pub(crate) struct Sender<'a> {
    /// The call that `cache` belongs to.
    pub(crate) usual: &'a ModelCall<'a>,
    pub(crate) cache: tokio::sync::Mutex<RequestCache>,
    pub(crate) sink: DeltaSink<'a>,
    /// The model that last answered.
    pub(crate) author: Mutex<Arc<dyn Model>>,
}

impl NextModel<'_> {
    /// Makes the call.
    pub async fn run(self, call: ModelCall<'_>) -> Result<Reply, ModelError> {
        match self.rest {
            [first, rest @ ..] => first.call_model(call, Self { rest, ..self }).await,
            [] => self.sender.send(call).await,
        }
    }
}

impl NextTool<'_> {
    /// Makes the call.
    pub async fn run(self, call: ToolCall) -> Result<ToolOutput, ToolError> {
        match self.0 {
            [first, rest @ ..] => first.call_tool(call, Self(rest)).await,
            [] => call.tool.call(call.cx, call.input).await,
        }
    }
}

impl Sender<'_> {
    async fn send(&self, call: ModelCall<'_>) -> Result<Reply, ModelError> {
        let ModelCall { model, system, tools, messages, force_tool, run, .. } = &call;
        let is_usual = Arc::ptr_eq(model, &self.usual.model)
            && std::ptr::eq(&**system, &*self.usual.system)
            && std::ptr::eq(&**tools, &*self.usual.tools)
            && std::ptr::eq(&**messages, &*self.usual.messages)
            && !force_tool;
        let (mut kept, mut fresh) =
            (self.cache.try_lock().ok().filter(|_| is_usual), RequestCache::default());
        let request =
            ModelRequest { system, tools, messages, cache: kept.as_deref_mut().unwrap_or(&mut fresh) };
        let reply = run.attempt(&**model, request, *force_tool, self.sink).await?;
        *lock(&self.author) = model.clone();
        Ok(reply)
    }
}
