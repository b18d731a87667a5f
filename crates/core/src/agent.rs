//! The agent loop: call the model, run the tools it asks for, and repeat until it answers.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::StreamExt;

use crate::executor::Toolbox;
use crate::hook::{
    AfterInvocation, AfterModelCall, AfterTools, BeforeInvocation, BeforeModelCall, BeforeTools, Hooks, Scope,
};
use crate::reply::normalize;
use crate::text::estimate_tokens;
use crate::{
    Block, BoxError, Change, Conversation, Delta, Event, Executor, Hook, InvalidChange, Message, Metadata,
    Model, ModelError, ModelErrorKind, ModelRequest, Reply, Run, Sandbox, StopReason, Tool, ToolContext,
    ToolResult, ToolSpec, ToolUse, Usage, lock,
};

/// How long a model may be silent before the watcher hears of it.
const STALL_NOTICE: Duration = Duration::from_secs(15);
const DEFAULT_PARALLEL_TOOLS: usize = 16;

/// A model, its tools and a conversation.
pub struct Agent {
    model: Arc<dyn Model>,
    system: String,
    prompt_tokens: u64,
    toolbox: Arc<Toolbox>,
    conversation: Conversation,
}

/// Gathers the parts of an [`Agent`].
#[derive(Clone)]
pub struct AgentBuilder {
    pub model: Arc<dyn Model>,
    pub system_prompt: String,
    pub tools: Vec<Arc<dyn Tool>>,
    pub hooks: Vec<Arc<dyn Hook>>,
    pub sandbox: Option<Arc<dyn Sandbox>>,
    pub executor: Executor,
    /// How many calls of one reply may run at once.
    pub max_parallel_tools: usize,
}

/// How an invocation ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    pub stop_reason: StopReason,
    /// The text of the last reply. Empty if the loop stopped before the model had answered.
    pub text: String,
}

/// Why an invocation failed. The conversation stays valid and can go on.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    #[error(transparent)]
    Model(#[from] ModelError),
    #[error("cannot save the session")]
    Record(#[source] io::Error),
    #[error(transparent)]
    Change(#[from] InvalidChange),
    #[error(transparent)]
    Hook(BoxError),
}

impl From<BoxError> for AgentError {
    /// Hooks call models and commit changes too; their errors keep their kind.
    fn from(error: BoxError) -> Self {
        error
            .downcast::<Self>()
            .map(|error| *error)
            .or_else(|error| error.downcast().map(|error| Self::Model(*error)))
            .unwrap_or_else(Self::Hook)
    }
}

/// Runs one hook point on every hook.
macro_rules! fire {
    ($agent:ident, $run:ident, $order:ident, $point:ident, $event:expr) => {
        for hook in &$agent.toolbox.clone().hooks.$order {
            hook.$point(&mut Scope { agent: $agent, run: $run }, $event).await?;
        }
    };
}

impl Agent {
    /// Starts to build an agent on `model`.
    pub fn builder(model: Arc<dyn Model>) -> AgentBuilder {
        AgentBuilder {
            model,
            system_prompt: String::new(),
            tools: Vec::new(),
            hooks: Vec::new(),
            sandbox: None,
            executor: Executor::default(),
            max_parallel_tools: DEFAULT_PARALLEL_TOOLS,
        }
    }

    /// Answers `input`, running tools as the model asks. With no input, goes on from the history.
    ///
    /// After a cancel, the history holds the text that had arrived and a result for every call.
    pub async fn invoke(&mut self, mut input: Vec<Block>, run: &Run) -> Result<Outcome, AgentError> {
        self.close_interrupted_calls(run).await?;
        loop {
            let mut before = BeforeInvocation { input, cancel: None };
            fire!(self, run, before, before_invocation, &mut before);
            let outcome = match before.cancel {
                Some(text) => Outcome { stop_reason: StopReason::EndTurn, text },
                None => {
                    self.append(Message::user(before.input), run).await?;
                    self.take_turns(run).await?
                }
            };
            let mut after = AfterInvocation { outcome, resume: None };
            fire!(self, run, after, after_invocation, &mut after);
            self.conversation.record_state(run).await?;
            match after.resume {
                Some(next) if !run.cancel.is_cancelled() => input = next,
                _ => return Ok(after.outcome),
            }
        }
    }

    /// Answers the calls that an earlier process left open, saying that they were interrupted.
    pub async fn close_interrupted_calls(&mut self, run: &Run) -> Result<(), AgentError> {
        for result in self.conversation.interrupted_results() {
            self.conversation.commit(Change::ToolResult(result), run).await?;
        }
        Ok(())
    }

    /// Appends a message, less its blank text. Does nothing if that leaves it empty.
    pub async fn append(&mut self, mut message: Message, run: &Run) -> Result<(), AgentError> {
        message.content.retain(|block| !block.is_blank());
        if message.content.is_empty() {
            return Ok(());
        }
        self.commit(Change::Message(Arc::new(message)), run).await
    }

    /// Records and applies a change to the conversation, and tells hooks of any message that it appends.
    pub async fn commit(&mut self, change: Change, run: &Run) -> Result<(), AgentError> {
        for message in self.conversation.commit(change, run).await? {
            fire!(self, run, before, message_added, &message);
        }
        Ok(())
    }

    /// The model.
    pub fn model(&self) -> &Arc<dyn Model> {
        &self.model
    }

    /// The system prompt.
    pub fn system_prompt(&self) -> &str {
        &self.system
    }

    /// What the model is told about each tool.
    pub fn tool_specs(&self) -> &[ToolSpec] {
        &self.toolbox.specs
    }

    /// The conversation so far.
    pub fn conversation(&self) -> &Conversation {
        &self.conversation
    }

    /// Swaps the conversation for another, and returns the old one.
    pub fn replace_conversation(&mut self, mut conversation: Conversation) -> Conversation {
        conversation.request_parts().1.clear();
        std::mem::replace(&mut self.conversation, conversation)
    }

    /// The size of the next request in tokens: what the provider last reported, plus an estimate of the rest.
    pub fn context_tokens(&self) -> u64 {
        self.conversation.context_tokens(self.prompt_tokens)
    }

    /// The context for a tool call with this id. [`ToolContext::call_tool`] on it calls a tool directly.
    pub fn tool_context(&self, tool_use_id: &str, run: &Run) -> ToolContext {
        ToolContext {
            tool_use_id: tool_use_id.to_owned(),
            run: run.clone(),
            state: self.conversation.state().clone(),
            model: self.model.clone(),
            messages: self.conversation.snapshot(),
            nested: false,
            toolbox: self.toolbox.clone(),
        }
    }

    async fn take_turns(&mut self, run: &Run) -> Result<Outcome, AgentError> {
        loop {
            if let Err(stop_reason) = run.begin_turn() {
                return Ok(Outcome { stop_reason, text: String::new() });
            }
            self.append(Message::user(run.steering.take()), run).await?;

            let Reply { content, stop_reason, usage, .. } = self.call_model(run).await?;
            let metadata = Some(Metadata { model: self.model.id().to_owned(), usage });
            let mut message = Message { metadata, ..Message::assistant(content) };
            let outcome = Outcome { stop_reason, text: message.text() };
            if matches!(stop_reason, StopReason::Refusal | StopReason::ContentFiltered) {
                // Sent back, the blocked reply would get every later request blocked too.
                message.content = vec![Block::injected("loop", "[This reply was withheld by the provider.]")];
            }
            let calls: Vec<_> = message.tool_uses().cloned().collect();
            self.append(message, run).await?;
            if let Some(Ok(window)) = run.cancel.run_until_cancelled(self.model.context_window()).await {
                run.emit(Event::ContextUsed { tokens: self.context_tokens(), window });
            }

            match stop_reason {
                StopReason::ToolUse => {
                    if let Some(text) = self.run_tools(&calls, run).await? {
                        self.append(Message::assistant(vec![Block::Text(text.clone())]), run).await?;
                        return Ok(Outcome { stop_reason: StopReason::EndTurn, text });
                    }
                }
                StopReason::PauseTurn => {}
                StopReason::EndTurn if !run.steering.is_empty() => {}
                _ => return Ok(outcome),
            }
        }
    }

    /// Gets one reply, through as many attempts as hooks, recovery and the retry policy call for.
    async fn call_model(&mut self, run: &Run) -> Result<Reply, AgentError> {
        let (mut retries, mut repeats) = (run.retry.start(), 0);
        loop {
            let mut before = BeforeModelCall { cancel: None };
            fire!(self, run, before, before_model_call, &mut before);
            if let Some(text) = before.cancel {
                return Ok(local_reply(text, StopReason::EndTurn));
            }
            let mut after = AfterModelCall { result: self.stream(run).await, repeats, retry: false };
            fire!(self, run, after, after_model_call, &mut after);
            match after.result {
                Ok(mut reply) if !after.retry || run.cancel.is_cancelled() => {
                    normalize(&mut reply, &self.conversation);
                    return Ok(reply);
                }
                _ => run.emit(Event::ReplyDiscarded),
            }
            match after.result {
                Err(error) if !after.retry => match self.recovery(&error) {
                    Some(change) => {
                        let text = format!("{error}; trying again without the part that was refused");
                        run.emit(Event::Warning { text });
                        self.commit(change, run).await?;
                    }
                    None => retries.wait(error, run).await?,
                },
                _ => repeats += 1,
            }
        }
    }

    /// A change to the history that may cure `error`. Each removes something, so recovery ends.
    fn recovery(&self, error: &ModelError) -> Option<Change> {
        match error.kind {
            ModelErrorKind::MediaRejected => self.conversation.without_media(),
            ModelErrorKind::StaleReasoning => self.conversation.without_reasoning(),
            _ => None,
        }
    }

    /// Makes one attempt. A cancel gives a reply that holds the text so far.
    async fn stream(&mut self, run: &Run) -> Result<Reply, ModelError> {
        let (partial, heard) = (Mutex::new(String::new()), AtomicBool::new(false));
        let sink = |delta: Delta<'_>| {
            heard.store(true, Ordering::Relaxed);
            match delta {
                Delta::Text(text) => {
                    lock(&partial).push_str(text);
                    run.emit(Event::TextDelta { text: text.to_owned() });
                }
                Delta::Reasoning(text) => run.emit(Event::ReasoningDelta { text: text.to_owned() }),
                Delta::ToolName(name) => run.emit(Event::ToolCallStreaming { name: name.to_owned() }),
                Delta::ToolInput(_) => {}
            }
        };
        let (messages, cache) = self.conversation.request_parts();
        tracing::debug!(model = self.model.id(), messages = messages.len(), "calling the model");
        run.emit(Event::ModelCallStarted);
        let request = ModelRequest { system: &self.system, tools: &self.toolbox.specs, messages, cache };
        let reply = tokio::select! {
            biased;
            () = run.cancel.cancelled() => {
                return Ok(local_reply(std::mem::take(&mut lock(&partial)), StopReason::Cancelled));
            }
            reply = self.model.stream(request, &sink) => reply?,
            never = report_stalls(&heard, run) => match never {},
        };
        run.charge(&*self.model, &reply);
        let has_calls = reply.content.iter().any(|block| matches!(block, Block::ToolUse(_)));
        if reply.stop_reason == StopReason::ToolUse && !has_calls {
            let message = "the model stopped to call a tool, but sent no call";
            let error = ModelError::new(ModelErrorKind::Transient, message);
            return Err(ModelError { retry_after: Some(Duration::ZERO), ..error });
        }
        Ok(reply)
    }

    /// Runs the calls of one reply, recording each result as it comes. Returns text that ends the turn.
    async fn run_tools(&mut self, calls: &[ToolUse], run: &Run) -> Result<Option<String>, AgentError> {
        let mut before = BeforeTools { calls, cancel: None };
        fire!(self, run, before, before_tools, &mut before);
        let (toolbox, refusal) = (self.toolbox.clone(), &before.cancel);
        for group in toolbox.schedule(calls) {
            let start = |call: &ToolUse| {
                let (toolbox, cx, call) = (&toolbox, self.tool_context(&call.id, run), call.clone());
                async move {
                    match refusal {
                        Some(text) => (ToolResult::error(call.id, text), None),
                        None => toolbox.run(cx, call).await,
                    }
                }
            };
            let waiting: Vec<_> = group.iter().map(start).collect();
            let mut running = futures_util::stream::iter(waiting).buffer_unordered(toolbox.max_parallel);
            while let Some((result, change)) = running.next().await {
                let finished = Event::ToolFinished { result: result.clone(), change: change.map(Arc::new) };
                self.commit(Change::ToolResult(result), run).await?;
                run.emit(finished);
            }
        }
        let mut after = AfterTools { end_turn: None };
        fire!(self, run, after, after_tools, &mut after);
        Ok(after.end_turn)
    }
}

impl AgentBuilder {
    /// Sets the system prompt.
    pub fn system_prompt(self, text: impl Into<String>) -> Self {
        Self { system_prompt: text.into(), ..self }
    }

    /// Adds a tool. It replaces an earlier one of the same name.
    pub fn tool(mut self, tool: impl Tool + 'static) -> Self {
        self.tools.push(Arc::new(tool));
        self
    }

    /// Adds a hook.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.hooks.push(Arc::new(hook));
        self
    }

    /// Sets where tools act.
    pub fn sandbox(self, sandbox: Arc<dyn Sandbox>) -> Self {
        Self { sandbox: Some(sandbox), ..self }
    }

    /// Sets how the calls of one reply are scheduled.
    pub fn executor(self, executor: Executor) -> Self {
        Self { executor, ..self }
    }

    /// The agent, with an empty conversation.
    pub fn build(self) -> Agent {
        let Self { model, system_prompt: system, tools: added, hooks, sandbox, executor, max_parallel_tools } =
            self;
        let mut tools: Vec<Arc<dyn Tool>> = Vec::new();
        for tool in added {
            tools.retain(|earlier| earlier.spec().name != tool.spec().name);
            tools.push(tool);
        }
        let specs: Vec<_> = tools.iter().map(|tool| tool.spec().clone()).collect();
        let prompt_tokens =
            estimate_tokens(&system) + specs.iter().map(ToolSpec::estimate_tokens).sum::<u64>();
        let (hooks, max_parallel) = (Hooks::new(hooks), max_parallel_tools.max(1));
        let toolbox = Arc::new(Toolbox { tools, specs, hooks, sandbox, executor, max_parallel });
        Agent { model, system, prompt_tokens, toolbox, conversation: Conversation::default() }
    }
}

fn local_reply(text: String, stop_reason: StopReason) -> Reply {
    Reply { content: vec![Block::Text(text)], stop_reason, usage: Usage::default(), cost: None }
}

async fn report_stalls(heard: &AtomicBool, run: &Run) -> std::convert::Infallible {
    let mut silence = Duration::ZERO;
    loop {
        tokio::time::sleep(STALL_NOTICE).await;
        if heard.swap(false, Ordering::Relaxed) {
            silence = Duration::ZERO;
        } else {
            silence += STALL_NOTICE;
            run.emit(Event::Stalled { seconds: silence.as_secs() });
        }
    }
}
