//! The seam between the loop and the things that a model can do.

use std::future::Future;
use std::marker::PhantomData;
use std::path::PathBuf;
use std::sync::Arc;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::executor::Toolbox;
use crate::interrupt::Questions;
use crate::message::estimate_json;
use crate::text::{error_chain, estimate_tokens};
use crate::{
    BoxError, Event, Message, Model, ResultBlock, Run, Sandbox, Schema, State, ToolResult, ToolStatus,
    ToolUse, Unanswered,
};

/// Something that a model can call.
#[async_trait]
pub trait Tool: Send + Sync {
    /// What the model is told. It must not change, or the provider's prompt cache is lost.
    fn spec(&self) -> &ToolSpec;

    /// Other names that reach this tool and that the model is not told about.
    fn aliases(&self) -> &[&str] {
        &[]
    }

    /// What a call with this input would touch. Permissions, checkpoints and ordering rely on it.
    fn access(&self, _input: &Value) -> Access {
        Access::External
    }

    /// The change that a call would make to a file, to show a person before it runs.
    async fn preview(&self, _cx: &ToolContext, _input: &Value) -> Option<FileChange> {
        None
    }

    /// Whether [`Tool::call`] returns soon after a cancel, with what it has. If not, its future is dropped.
    fn handles_cancel(&self) -> bool {
        false
    }

    /// Says why no call could ever work, so that a builder can refuse the tool.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// Runs the tool. An error is a result for the model, not a failure of the invocation.
    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError>;
}

/// A tool's name, purpose and parameters.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolSpec {
    /// Of the form `[A-Za-z_][A-Za-z0-9_-]{0,63}`.
    pub name: String,
    /// What the tool does, and when to use it.
    pub description: String,
    /// A JSON Schema whose root is an object.
    pub input_schema: Schema,
}

/// What a tool call touches.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Access {
    /// Only the agent's own state, or other tools, whose calls are judged one by one.
    Internal,
    /// It reads this file.
    ReadFile(PathBuf),
    /// It writes this file.
    WriteFile(PathBuf),
    /// It runs a shell command.
    Command {
        /// What the shell runs.
        script: String,
        /// Whether it asks to leave the sandbox.
        unconfined: bool,
    },
    /// It makes a request.
    Web {
        /// Where to.
        url: String,
        /// Whether it only fetches.
        read_only: bool,
    },
    /// Anything else, such as a tool on an MCP server.
    External,
}

/// What a tool returns.
#[derive(Debug, Clone, PartialEq)]
pub struct ToolOutput {
    /// Whether the tool did its job.
    pub status: ToolStatus,
    /// What the model reads.
    pub content: Vec<ResultBlock>,
    /// For display only: the model does not see it and the journal does not keep it.
    pub change: Option<FileChange>,
}

/// A text file before and after a tool call.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct FileChange {
    /// The file.
    pub path: PathBuf,
    /// `None` for a new file.
    pub before: Option<String>,
    /// Its new text.
    pub after: String,
}

/// Why a tool failed, in words that the model can act on. `?` converts any error, with its causes.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ToolError(pub String);

/// What a tool call, and the hooks around it, can reach.
#[derive(Clone)]
pub struct ToolContext {
    /// The id of the call.
    pub tool_use_id: String,
    /// The invocation.
    pub run: Run,
    /// The conversation's values.
    pub state: State,
    /// The agent's model.
    pub model: Arc<dyn Model>,
    /// The history, ending with the message that holds the model's call.
    pub messages: Arc<Vec<Arc<Message>>>,
    /// Whether another tool made this call, so that its result goes to code rather than to the model.
    pub nested: bool,
    pub(crate) toolbox: Arc<Toolbox>,
    /// `None` where a call cannot pause.
    pub(crate) questions: Option<Questions>,
}

impl ToolContext {
    /// Where commands run and files live.
    pub fn sandbox(&self) -> Result<&Arc<dyn Sandbox>, ToolError> {
        self.toolbox.sandbox.as_ref().ok_or_else(|| ToolError::new("this agent has no sandbox"))
    }

    /// The agent's tools.
    pub fn tools(&self) -> &[Arc<dyn Tool>] {
        &self.toolbox.tools
    }

    /// Shows output while the tool is still running.
    pub fn progress(&self, text: String) {
        self.run.emit(Event::ToolOutput { tool_use_id: self.tool_use_id.clone(), text });
    }

    /// Calls another tool through the same hooks as a call by the model. It stays out of the history.
    pub async fn call_tool(&self, name: &str, input: Value) -> ToolResult {
        let call = ToolUse::new(ToolUse::new_id(), name, input);
        let run = self.run.nested(&self.tool_use_id);
        let cx = Self { tool_use_id: call.id.clone(), run: run.clone(), nested: true, ..self.unpausable() };
        let (result, change) = self.toolbox.run(cx, call).await;
        run.emit(Event::ToolFinished { result: result.clone(), change: change.map(Arc::new) });
        result
    }

    /// Runs this call, which hooks have admitted, on `tool`, and passes the result through the
    /// `after_tool_call` hooks. It is for a tool that defers its work, as a background task does.
    pub async fn run_deferred(&self, tool: &dyn Tool, input: Value) -> ToolResult {
        let call = ToolUse::new(&self.tool_use_id, &tool.spec().name, input);
        self.toolbox.run_admitted(self, tool, &call).await
    }

    /// Gives the answer to the question `name`, or else pauses the invocation until there is one.
    ///
    /// The call then runs again from its start, hooks included, so ask before doing anything that has an
    /// effect. Nested and background calls, and `after_tool_call`, cannot pause.
    pub fn interrupt(&self, name: &str, reason: impl Into<Value>) -> Result<Value, Unanswered> {
        let questions = self.questions.as_ref().ok_or(Unanswered::CannotPause)?;
        questions.ask(Some(&self.tool_use_id), name, reason.into())
    }

    pub(crate) fn is_paused(&self) -> bool {
        self.questions.as_ref().is_some_and(|questions| questions.holds_up(&self.tool_use_id))
    }

    pub(crate) fn unpausable(&self) -> Self {
        Self { questions: None, ..self.clone() }
    }
}

impl ToolSpec {
    /// A spec whose schema comes from the type `I` and the doc comments on its fields.
    pub fn of<I: JsonSchema>(name: impl Into<String>, description: impl Into<String>) -> Self {
        Self { name: name.into(), description: description.into(), input_schema: Schema::of::<I>() }
    }

    /// Estimates what the spec costs in a request.
    pub fn estimate_tokens(&self) -> u64 {
        estimate_tokens(&self.name) + estimate_tokens(&self.description) + estimate_json(&self.input_schema)
    }
}

impl ToolOutput {
    /// A successful result.
    pub fn new(content: Vec<ResultBlock>) -> Self {
        Self { status: ToolStatus::Success, content, change: None }
    }
}

impl From<String> for ToolOutput {
    fn from(text: String) -> Self {
        Self::new(vec![ResultBlock::Text(text)])
    }
}

impl From<Value> for ToolOutput {
    fn from(json: Value) -> Self {
        Self::new(vec![ResultBlock::Json(json)])
    }
}

impl ToolError {
    /// An error with this text.
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }
}

impl<E: std::error::Error + 'static> From<E> for ToolError {
    fn from(error: E) -> Self {
        Self(error_chain(&error))
    }
}

impl From<ToolError> for BoxError {
    fn from(error: ToolError) -> Self {
        error.0.into()
    }
}

/// Reads a tool's typed input, naming the field that does not fit.
pub fn parse_input<I: DeserializeOwned>(input: &Value) -> Result<I, ToolError> {
    serde_path_to_error::deserialize(input)
        .map_err(|error| ToolError(format!("Validation failed for input parameters: {error}")))
}

/// Makes a tool of an async function with a typed input.
pub fn tool<I, F, Fut, O>(name: &str, description: &str, run: F) -> FnTool<I, F>
where
    I: JsonSchema,
    F: Fn(ToolContext, I) -> Fut,
    Fut: Future<Output = Result<O, ToolError>>,
{
    FnTool { spec: ToolSpec::of::<I>(name, description), run, access: Access::External, input: PhantomData }
}

/// A tool made by [`tool`].
pub struct FnTool<I, F> {
    spec: ToolSpec,
    run: F,
    access: Access,
    input: PhantomData<fn(I)>,
}

impl<I, F> FnTool<I, F> {
    /// Declares that the tool touches nothing outside the agent, so that it needs no permission.
    pub fn internal(self) -> Self {
        Self { access: Access::Internal, ..self }
    }
}

#[async_trait]
impl<I, F, Fut, O> Tool for FnTool<I, F>
where
    I: DeserializeOwned + Send,
    F: Fn(ToolContext, I) -> Fut + Send + Sync,
    Fut: Future<Output = Result<O, ToolError>> + Send,
    O: Into<ToolOutput>,
{
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn access(&self, _input: &Value) -> Access {
        self.access.clone()
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let input = parse_input(&input)?;
        (self.run)(cx, input).await.map(Into::into)
    }
}
