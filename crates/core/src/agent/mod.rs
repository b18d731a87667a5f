//! The agent loop: call the model, run the tools it asks for, and repeat until it answers.

mod model_call;

use std::io;
use std::sync::Arc;

use futures_util::StreamExt;
use serde_json::Value;

use crate::executor::Toolbox;
use crate::hook::{AfterInvocation, AfterTools, BeforeInvocation, BeforeTools, Scope};
use crate::interrupt::{self, Questions};
use crate::output::{Progress, Receiver};
use crate::text::estimate_tokens;
use crate::trace::{Done, Work};
use crate::{
    Block, BoxError, Change, Conversation, Event, Interrupt, InvalidChange, Message, Metadata, Model,
    ModelError, Output, Reply, Run, StopReason, ToolContext, ToolResult, ToolSpec, ToolUse, Unanswered, lock,
};

/// A model, its tools and a conversation.
pub struct Agent {
    name: String,
    model: Arc<dyn Model>,
    system: String,
    prompt_tokens: u64,
    toolbox: Arc<Toolbox>,
    conversation: Conversation,
    /// Messages that hooks have yet to hear of. As in Strands, they hear of results after `after_tools`.
    unannounced: Vec<Arc<Message>>,
    questions: Questions,
    hooks_may_pause: bool,
    /// Only while a typed answer is wanted.
    output: Option<Arc<Progress>>,
}

/// What an invocation begins with.
#[derive(Debug, Clone, PartialEq)]
pub enum Start {
    /// A user's message. With no blocks, the history is the input.
    Input(Vec<Block>),
    /// Answers to the open interrupts, by [`Interrupt::id`]. Those left out are asked again.
    Answers(Vec<(String, Value)>),
}

/// How an invocation ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Outcome {
    /// Why it ended.
    pub stop_reason: StopReason,
    /// The text of the last reply. Empty if the loop stopped before the model had answered.
    pub text: String,
}

/// Why an invocation failed. The conversation stays valid and can go on.
#[derive(Debug, thiserror::Error)]
pub enum AgentError {
    /// A model call failed, and retrying did not or would not help.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// A change could not be recorded, and so was not made.
    #[error("cannot save the session")]
    Record(#[source] io::Error),
    /// A hook made a change that does not fit the history.
    #[error(transparent)]
    Change(#[from] InvalidChange),
    /// A hook or an intervention failed.
    #[error(transparent)]
    Hook(BoxError),
    /// The input does not fit the open interrupts. Nothing has changed.
    #[error("{0}")]
    Interrupt(String),
    /// There is no valid typed answer, even though the model was forced to give one.
    #[error("the model gave no valid `{name}`: {cause}")]
    Output {
        /// The name of the type.
        name: String,
        /// What was last wrong.
        cause: String,
    },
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
use fire;

impl Agent {
    pub(crate) fn new(name: String, model: Arc<dyn Model>, system: String, toolbox: Toolbox) -> Self {
        Self {
            name,
            model,
            prompt_tokens: prompt_tokens(&system, &toolbox),
            system,
            toolbox: Arc::new(toolbox),
            conversation: Conversation::default(),
            unannounced: Vec::new(),
            questions: Questions::default(),
            hooks_may_pause: false,
            output: None,
        }
    }

    /// Answers `input`, running tools as the model asks. With no input, goes on from the history.
    ///
    /// After a cancel, the history holds the text that had arrived and a result for every call.
    pub async fn invoke(&mut self, input: Vec<Block>, run: &Run) -> Result<Outcome, AgentError> {
        self.start(Start::Input(input), run).await
    }

    /// Like [`Agent::invoke`], and can also go on after a pause.
    pub async fn start(&mut self, start: Start, run: &Run) -> Result<Outcome, AgentError> {
        let input = if let Start::Input(input) = &start { &input[..] } else { &[] };
        let span = run.begin(Work::Agent { agent: self, input });
        let outcome = self.answer(start, &span).await;
        span.end(Done::Agent(outcome.as_ref()));
        outcome
    }

    async fn answer(&mut self, start: Start, run: &Run) -> Result<Outcome, AgentError> {
        let (mut input, mut resuming) = match start {
            Start::Input(input) => {
                let open = self.interrupts();
                if !open.is_empty() {
                    let text = format!("the agent is paused, and waits for {}", interrupt::ids(&open));
                    return Err(AgentError::Interrupt(text));
                }
                self.questions = Questions::default();
                self.close_interrupted_calls(run).await?;
                (input, false)
            }
            Start::Answers(answers) => {
                self.questions = Questions::answered(self.conversation.state(), answers)?;
                (Vec::new(), true)
            }
        };
        loop {
            self.hooks_may_pause = false;
            let mut before = BeforeInvocation { input, cancel: None };
            fire!(self, run, before, before_invocation, &mut before);
            let outcome = match before.cancel {
                Some(text) => Outcome { stop_reason: StopReason::EndTurn, text },
                None => {
                    if std::mem::take(&mut resuming) {
                        interrupt::forget(self.conversation.state());
                        self.conversation.record_state(run).await?;
                        // Nothing may come between the open calls and their results.
                        run.steering.push(before.input);
                    } else {
                        self.append(Message::user(before.input), run).await?;
                    }
                    self.take_turns_until_paused(run).await?
                }
            };
            let mut after = AfterInvocation { outcome, resume: None };
            fire!(self, run, after, after_invocation, &mut after);
            self.conversation.record_state(run).await?;
            match after.resume {
                Some(next) if !run.cancel.is_cancelled() && self.interrupts().is_empty() => input = next,
                _ => return Ok(after.outcome),
            }
        }
    }

    /// Like [`Agent::start`], for a typed answer. There is none if the loop stopped for another reason.
    pub async fn start_typed<T: Send + 'static>(
        &mut self,
        start: Start,
        output: Output<T>,
        run: &Run,
    ) -> Result<(Outcome, Option<T>), AgentError> {
        let (receiver, usual) = (Arc::new(Receiver::new(output)), self.toolbox.clone());
        let mut toolbox = Toolbox::clone(&usual);
        toolbox.add(receiver.clone());
        self.set_toolbox(Arc::new(toolbox));
        self.output = Some(receiver.progress.clone());
        let extended = Extended { agent: self, usual };
        let outcome = extended.agent.start(start, run).await?;
        Ok((outcome, lock(&receiver.value).take()))
    }

    /// The questions that the agent has paused for, in this process or an earlier one.
    pub fn interrupts(&self) -> Vec<Interrupt> {
        interrupt::pending(self.conversation.state())
    }

    /// Answers the calls that an earlier process or a pause left open, saying that they were interrupted.
    pub async fn close_interrupted_calls(&mut self, run: &Run) -> Result<(), AgentError> {
        interrupt::forget(self.conversation.state());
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
        let added = self.conversation.commit(change, run).await?;
        self.unannounced.extend(added);
        self.announce(run).await
    }

    /// Records the state values that changed, which otherwise waits for the next change to the conversation.
    pub async fn record_state(&mut self, run: &Run) -> Result<(), AgentError> {
        self.conversation.record_state(run).await
    }

    /// What traces call it.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The model.
    pub fn model(&self) -> &Arc<dyn Model> {
        &self.model
    }

    /// Its parts, from which to build more agents like it.
    pub fn to_builder(&self) -> crate::AgentBuilder {
        let Toolbox { tools, hooks, middleware, sandbox, executor, max_parallel, .. } = &*self.toolbox;
        crate::AgentBuilder {
            name: self.name.clone(),
            model: self.model.clone(),
            system_prompt: self.system.clone(),
            tools: tools.clone(),
            hooks: hooks.before.clone(),
            middleware: middleware.clone(),
            sandbox: sandbox.clone(),
            executor: *executor,
            max_parallel_tools: *max_parallel,
        }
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
            questions: None,
            toolbox: self.toolbox.clone(),
        }
    }

    /// Runs a model's calls apart from the loop and the history, as a live conversation needs. They cannot pause.
    pub fn run_apart(&self, calls: Vec<ToolUse>, run: &Run) -> impl Future<Output = Vec<ToolResult>> + use<> {
        let shared = self.tool_context("", run);
        async move {
            let mut results = Vec::new();
            for group in shared.toolbox.schedule(&calls) {
                let start = |call: &ToolUse| {
                    let (cx, call) =
                        (ToolContext { tool_use_id: call.id.clone(), ..shared.clone() }, call.clone());
                    async move {
                        let (result, change) = cx.toolbox.run(cx.clone(), call).await;
                        cx.run.emit(Event::ToolFinished {
                            result: result.clone(),
                            change: change.map(Arc::new),
                        });
                        result
                    }
                };
                let waiting: Vec<_> = group.iter().map(start).collect();
                let running = futures_util::stream::iter(waiting).buffered(shared.toolbox.max_parallel);
                results.extend(running.collect::<Vec<_>>().await);
            }
            results
        }
    }

    fn set_toolbox(&mut self, toolbox: Arc<Toolbox>) {
        self.prompt_tokens = prompt_tokens(&self.system, &toolbox);
        self.toolbox = toolbox;
        self.conversation.request_parts().1.clear();
    }

    async fn announce(&mut self, run: &Run) -> Result<(), AgentError> {
        for message in std::mem::take(&mut self.unannounced) {
            fire!(self, run, before, message_added, &message);
        }
        Ok(())
    }

    async fn take_turns_until_paused(&mut self, run: &Run) -> Result<Outcome, AgentError> {
        let outcome = self.take_turns(run).await;
        self.hooks_may_pause = false;
        match outcome {
            Err(AgentError::Hook(_)) if self.questions.any_pending() => {
                if run.cancel.is_cancelled() {
                    self.close_interrupted_calls(run).await?;
                    return Ok(Outcome::silent(StopReason::Cancelled));
                }
                self.questions.save(self.conversation.state());
                Ok(Outcome::silent(StopReason::Interrupt))
            }
            other => other,
        }
    }

    async fn take_turns(&mut self, whole: &Run) -> Result<Outcome, AgentError> {
        let mut calls = self.conversation.unanswered_calls();
        let mut cycle = (!calls.is_empty()).then(|| whole.begin(Work::Cycle));
        loop {
            if let Some(run) = cycle.take().as_deref().filter(|_| !calls.is_empty()) {
                if let Some(text) = self.run_tools(&calls, run).await? {
                    self.append(Message::assistant(vec![Block::Text(text.clone())]), run).await?;
                    return Ok(Outcome { stop_reason: StopReason::EndTurn, text });
                }
                if let Some(output) = self.output.as_ref().filter(|_| !run.cancel.is_cancelled())
                    && let Some(stop_reason) = output.judge(&calls)?
                {
                    return Ok(Outcome::silent(stop_reason));
                }
            }
            if let Err(stop_reason) = whole.begin_turn() {
                return Ok(Outcome::silent(stop_reason));
            }
            let run = &**cycle.insert(whole.begin(Work::Cycle));
            self.append(Message::user(run.steering.take()), run).await?;

            let (Reply { content, stop_reason, usage, .. }, author) = self.call_model(run).await?;
            self.questions.end_step();
            let metadata =
                Some(Metadata { model: author.as_ref().unwrap_or(&self.model).id().into(), usage });
            let mut message = Message { metadata, ..Message::assistant(content) };
            let outcome = Outcome { stop_reason, text: message.text() };
            if matches!(stop_reason, StopReason::Refusal | StopReason::ContentFiltered) {
                // Sent back, the blocked reply would get every later request blocked too.
                message.content = vec![Block::injected("loop", "[This reply was withheld by the provider.]")];
            }
            calls = message.tool_uses().cloned().collect();
            self.append(message, run).await?;
            if let Some(Ok(window)) = run.cancel.run_until_cancelled(self.model.context_window()).await {
                run.emit(Event::ContextUsed { tokens: self.context_tokens(), window });
            }

            match (stop_reason, self.output.clone()) {
                (StopReason::ToolUse | StopReason::PauseTurn, _) => {}
                (StopReason::EndTurn, _) if !run.steering.is_empty() => {}
                // A hook that answered in the model's place has the last word.
                (StopReason::EndTurn, Some(output)) if author.is_some() => match output.judge(&[])? {
                    Some(stop_reason) => return Ok(Outcome { stop_reason, ..outcome }),
                    None => self.append(Message::user(vec![output.force()]), run).await?,
                },
                _ => return Ok(outcome),
            }
        }
    }

    /// An open question pauses the invocation even if the code that asked it went on.
    fn pause_if_asked(&mut self) -> Result<(), AgentError> {
        self.hooks_may_pause = false;
        if self.questions.any_pending() { Err(AgentError::Hook(Unanswered::Paused.into())) } else { Ok(()) }
    }

    /// Runs the calls of one reply, recording each result as it comes. Returns text that ends the turn.
    async fn run_tools(&mut self, calls: &[ToolUse], run: &Run) -> Result<Option<String>, AgentError> {
        let mut before = BeforeTools { calls, cancel: None };
        self.hooks_may_pause = true;
        fire!(self, run, before, before_tools, &mut before);
        self.pause_if_asked()?;
        let (toolbox, refusal) = (self.toolbox.clone(), &before.cancel);
        for group in toolbox.schedule(calls) {
            let start = |call: &ToolUse| {
                let (toolbox, mut cx, call) = (&toolbox, self.tool_context(&call.id, run), call.clone());
                cx.questions = run.can_pause.then(|| self.questions.clone());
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
                if self.questions.holds_up(&result.id) {
                    continue;
                }
                let finished = Event::ToolFinished { result: result.clone(), change: change.map(Arc::new) };
                self.unannounced = self.conversation.commit(Change::ToolResult(result), run).await?;
                run.emit(finished);
            }
            if self.questions.any_pending() {
                break;
            }
        }
        let mut after = AfterTools { end_turn: None };
        fire!(self, run, after, after_tools, &mut after);
        self.pause_if_asked()?;
        self.questions.end_step();
        self.announce(run).await?;
        Ok(after.end_turn)
    }
}

impl Scope<'_> {
    /// Gives the answer to the question `name`, or else pauses the invocation until there is one.
    ///
    /// It is for `before_model_call` and `before_tools`, which then run again from their start.
    pub fn interrupt(&self, name: &str, reason: impl Into<Value>) -> Result<Value, Unanswered> {
        if !(self.run.can_pause && self.agent.hooks_may_pause) {
            return Err(Unanswered::CannotPause);
        }
        self.agent.questions.ask(None, name, reason.into())
    }
}

impl Outcome {
    fn silent(stop_reason: StopReason) -> Self {
        Self { stop_reason, text: String::new() }
    }
}

/// An agent with the tool that takes a typed answer. It loses that again, however the invocation ends.
struct Extended<'a> {
    agent: &'a mut Agent,
    usual: Arc<Toolbox>,
}

impl Drop for Extended<'_> {
    fn drop(&mut self) {
        self.agent.output = None;
        self.agent.set_toolbox(self.usual.clone());
    }
}

fn prompt_tokens(system: &str, toolbox: &Toolbox) -> u64 {
    estimate_tokens(system) + toolbox.specs.iter().map(ToolSpec::estimate_tokens).sum::<u64>()
}
