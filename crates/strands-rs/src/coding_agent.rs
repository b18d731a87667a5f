//! The CLI's own agent, as a library: the same profile, controller, gate and sandbox.

use std::path::PathBuf;
use std::sync::Arc;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use strands_core::{
    Approval, Approver, Block, CancellationToken, Event, EventSink, Hook, Intervention, Limits, Message,
    Middleware, Model, Output, Sandbox, ToolSpec,
};
use strands_harness::config::{Config, ProfileDraft, document};
use strands_harness::{
    Command, Controller, Extraction, Host, Options, Parts, SessionInfo, Setup, Update, Updates,
};

use crate::builder::check_tools;
use crate::invocation::check_input;
use crate::{AgentResult, AgentStream, Error, IntoTools, Prompt, Result, code};

/// A coding agent with everything that the `strands` command has: shell, file and web tools in a sandbox,
/// subagents, sessions, memory, skills and context management.
///
/// Dropping it closes it in the background. [`Harness::close`] waits for that.
pub struct Harness {
    controller: Controller,
    updates: Updates,
    info: Box<SessionInfo>,
    approver: Option<Arc<dyn Approver>>,
    /// What happened outside any turn, such as a warning at the start. The next turn's events begin with it.
    backlog: Vec<Event>,
    transcript: Vec<Arc<Message>>,
    /// Whether a turn's future was dropped, so that its updates are still to come.
    in_turn: bool,
}

type Edit = Arc<dyn Fn(&mut Setup) + Send + Sync>;

/// Gathers a [`Harness`]. It starts from the CLI's defaults, and reads nothing from the user's configuration.
#[derive(Clone)]
#[must_use]
pub struct HarnessBuilder {
    profile: ProfileDraft,
    workspace: PathBuf,
    parts: Parts,
    limits: Limits,
    approver: Option<Arc<dyn Approver>>,
    edits: Vec<Edit>,
}

impl Harness {
    /// Starts from the default profile.
    pub fn builder() -> HarnessBuilder {
        HarnessBuilder::new(&Config::default())
    }

    /// Starts from a profile, as it stands under `profile` in the CLI's configuration. Comments are allowed.
    pub fn from_profile_json(text: &str) -> Result<HarnessBuilder> {
        let Value::Object(profile) =
            document::from_text(text.trim_start_matches('\u{feff}'), "profile".as_ref())?
        else {
            return Err(Error::invalid("the profile is not a JSON object", "write `{}` for the defaults"));
        };
        let mut config = Config::default();
        config.profile = profile;
        let builder = HarnessBuilder::new(&config);
        builder.profile.clone().finish().map_err(invalid_profile)?;
        Ok(builder)
    }

    /// Answers a prompt. Dropping the future cancels the turn.
    pub async fn invoke(&mut self, prompt: impl Into<Prompt>) -> Result<AgentResult> {
        self.stream(prompt).finish().await
    }

    /// Like [`Harness::invoke`], giving each event as it happens.
    pub fn stream(&mut self, prompt: impl Into<Prompt>) -> AgentStream<'_> {
        let (input, cancel) = (prompt.into().0, CancellationToken::new());
        AgentStream::new(cancel.clone(), |watcher| Box::pin(self.turn(input, None, watcher, cancel)))
    }

    /// Answers a prompt with a value of the type `T`, as [`Agent::extract`](crate::Agent::extract) does.
    pub async fn extract<T>(&mut self, prompt: impl Into<Prompt>) -> Result<T>
    where
        T: DeserializeOwned + JsonSchema + Send + 'static,
    {
        let result = self.stream_with(prompt, Output::new()).finish().await?;
        result.output.ok_or(Error::Stopped(result.stop_reason))
    }

    /// Like [`Harness::stream`], for a typed answer with checks of your own or a limit on attempts.
    pub fn stream_with<T: Send + 'static>(
        &mut self,
        prompt: impl Into<Prompt>,
        output: Output<T>,
    ) -> AgentStream<'_, T> {
        let (input, cancel) = (prompt.into().0, CancellationToken::new());
        AgentStream::new(cancel.clone(), |watcher| Box::pin(self.turn(input, Some(output), watcher, cancel)))
    }

    /// Every message since the harness was built, after those of a resumed session.
    pub fn messages(&self) -> &[Arc<Message>] {
        &self.transcript
    }

    /// What the model is told about each tool.
    pub fn tools(&self) -> &[ToolSpec] {
        &self.info.tools
    }

    /// The id under which the conversation is saved, unless sessions are off.
    pub fn session_id(&self) -> Option<&str> {
        self.info.session_id.as_deref()
    }

    /// Stops commands and MCP servers, and waits until the session is saved and free for another process.
    pub async fn close(mut self) {
        self.controller.send(Command::Close);
        while !matches!(self.updates.recv().await, Some(Update::Closed) | None) {}
    }

    async fn turn<T: Send + 'static>(
        &mut self,
        input: Vec<Block>,
        output: Option<Output<T>>,
        watcher: EventSink,
        cancel: CancellationToken,
    ) -> Result<AgentResult<T>> {
        check_input(&input, !self.transcript.is_empty())?;
        if output.is_some() && self.info.setup.parts.backend.is_some() {
            return Err(Error::invalid("only the built-in agent gives typed answers", "ask for text"));
        }
        if self.in_turn {
            drop(self.follow::<()>(&|_| {}, &CancellationToken::new()).await);
        }
        self.backlog.drain(..).for_each(&*watcher);
        let (extraction, answer) = output.map(Extraction::new).unzip();
        self.controller.send(match extraction {
            Some(extraction) => Command::Extract(input, extraction),
            None => Command::Prompt(input),
        });
        self.in_turn = true;
        let mut abandoned = CancelOnDrop(Some(self.controller.clone()));
        let result = self.follow::<T>(&*watcher, &cancel).await;
        abandoned.0 = None;
        Ok(AgentResult { output: answer.and_then(|mut answer| answer.try_recv().ok()), ..result? })
    }

    /// Reads updates until the turn ends.
    async fn follow<T>(
        &mut self,
        watcher: &(dyn Fn(Event) + Sync),
        cancel: &CancellationToken,
    ) -> Result<AgentResult<T>> {
        // Dropping this withdraws the questions that are still open.
        let mut questions = tokio::task::JoinSet::new();
        let mut started = false;
        loop {
            let update = tokio::select! {
                update = self.updates.recv() => update,
                // Until the turn has started, the controller would have nothing to cancel.
                () = cancel.cancelled(), if started => {
                    started = false;
                    self.controller.send(Command::Cancel);
                    continue;
                }
            };
            match update {
                Some(Update::TurnStarted { .. }) => started = true,
                Some(Update::Event(event)) => {
                    if let Event::MessageAdded { message } = &event {
                        self.transcript.push(message.clone());
                    }
                    watcher(event);
                }
                Some(Update::ApprovalRequested { id, request, .. }) => {
                    let (approver, controller) = (self.approver.clone(), self.controller.clone());
                    questions.spawn(async move {
                        let approval = match approver {
                            Some(approver) => approver.approve(*request).await,
                            None => Approval::Deny("there is nobody to ask".into()),
                        };
                        controller.send(Command::Approve { id, approval });
                    });
                }
                Some(Update::ToolsChanged(info)) => self.info = info,
                Some(Update::TurnEnded(report)) => {
                    self.in_turn = false;
                    return Ok(AgentResult::new(report.outcome?, report.spend));
                }
                Some(Update::Closed) | None => return Err(closed()),
                Some(_) => {}
            }
        }
    }
}

struct CancelOnDrop(Option<Controller>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.iter().for_each(|controller| controller.send(Command::Cancel));
    }
}

impl HarnessBuilder {
    fn new(config: &Config) -> Self {
        let (parts, limits, approver, edits) = Default::default();
        Self { profile: ProfileDraft::new(config), workspace: ".".into(), parts, limits, approver, edits }
    }

    /// Sets a field of the profile by its dotted path, as `--set` does: `.set("builtinTools.shell", false)`.
    pub fn set(mut self, path: &str, value: impl Into<Value>) -> Self {
        self.profile.set(&path.split('.').collect::<Vec<_>>(), value.into());
        self
    }

    /// Names the model, as `provider/id`.
    pub fn model(self, name: &str) -> Self {
        self.set("model", name)
    }

    /// Has this model serve every call, the auxiliary ones too, whatever the profile names.
    pub fn with_model(mut self, model: Arc<dyn Model>) -> Self {
        self.parts.model = Some(model);
        self
    }

    /// Adds to the harness's own system prompt.
    pub fn instructions(self, text: &str) -> Self {
        self.set("instructions", text)
    }

    /// Sets the directory that the agent works in. The default is the current one.
    pub fn workspace(self, directory: impl Into<PathBuf>) -> Self {
        Self { workspace: directory.into(), ..self }
    }

    /// Resumes the session with this id, or starts it.
    pub fn session_id(self, id: &str) -> Self {
        self.set("session.id", id)
    }

    /// Adds tools, for subagents too. One with the name of a built-in tool replaces it.
    pub fn tool<Kind>(mut self, tool: impl IntoTools<Kind>) -> Self {
        self.parts.tools.extend(tool.into_tools());
        self
    }

    /// Adds a hook, for subagents too.
    pub fn hook(mut self, hook: impl Hook + 'static) -> Self {
        self.parts.hooks.push(Arc::new(hook));
        self
    }

    /// Adds middleware, for subagents too.
    pub fn middleware(mut self, middleware: impl Middleware + 'static) -> Self {
        self.parts.middleware.push(Arc::new(middleware));
        self
    }

    /// Traces every turn, subagents included.
    pub fn tracer(mut self, tracer: Arc<dyn crate::trace::Tracer>) -> Self {
        self.parts.tracer = Some(tracer);
        self
    }

    /// Adds a policy ahead of the harness's own, which therefore judge a call as it leaves it.
    pub fn intervention(mut self, intervention: impl Intervention + 'static) -> Self {
        self.parts.interventions.push(Arc::new(intervention));
        self
    }

    /// Sets who is asked when a call needs approval. Without one, such a call is denied.
    pub fn approver(self, approver: impl Approver + 'static) -> Self {
        Self { approver: Some(Arc::new(approver)), ..self }
    }

    /// Has the tools act in this sandbox instead of the host's.
    pub fn sandbox(mut self, sandbox: Arc<dyn Sandbox>) -> Self {
        self.parts.tool_sandbox = Some(Arc::new(move |_| sandbox.clone()));
        self
    }

    /// Bounds each invocation.
    pub fn limits(self, limits: Limits) -> Self {
        Self { limits, ..self }
    }

    /// Changes anything else just before the start: permission rules, the sandbox mode, the environment.
    pub fn configure(mut self, edit: impl Fn(&mut Setup) + Send + Sync + 'static) -> Self {
        self.edits.push(Arc::new(edit));
        self
    }

    /// What [`build`](Self::build) starts, for a front end that drives the [`Controller`] itself.
    pub fn setup(&self) -> Result<Setup> {
        check_tools(&self.parts.tools)?;
        let (mut profile, mut warnings) = self.profile.clone().finish().map_err(invalid_profile)?;
        if !code::is_enabled() && profile.builtin_tools.programmatic_tool_caller.0.take().is_some() {
            warnings.push(format!("code mode is off; for it, {}", code::HINT));
        }
        let options =
            Options { can_ask: self.approver.is_some(), limits: self.limits, warnings, ..Options::default() };
        // The trailing dot makes a file fail as "not a directory".
        let workspace = self.workspace.join(".").canonicalize();
        let workspace =
            workspace.map_err(|error| strands_harness::Error::file("work in", &self.workspace, error))?;
        let host = Host { workspace, ..Host::of_this_process()? };
        let mut setup =
            Setup { host, config: Config::default(), profile, options, parts: self.parts.clone() };
        self.edits.iter().for_each(|edit| edit(&mut setup));
        Ok(setup)
    }

    /// Checks the profile, opens the session and starts MCP servers. It sends nothing to the model.
    pub async fn build(self) -> Result<Harness> {
        let (controller, mut updates) = Controller::start(self.setup()?).await?;
        let (mut backlog, mut transcript) = (Vec::new(), Vec::new());
        let info = loop {
            match updates.recv().await.ok_or_else(closed)? {
                Update::Event(event) => backlog.push(event),
                Update::Transcript(messages) => transcript = messages,
                Update::Ready(info) => break info,
                _ => {}
            }
        };
        Ok(Harness {
            controller,
            updates,
            info,
            approver: self.approver,
            backlog,
            transcript,
            in_turn: false,
        })
    }
}

impl From<strands_harness::Error> for Error {
    fn from(strands_harness::Error { message, hint }: strands_harness::Error) -> Self {
        Self::Harness { message, hint }
    }
}

fn invalid_profile(error: strands_harness::Error) -> Error {
    Error::invalid(error.message, "correct that field of the profile")
}

fn closed() -> Error {
    Error::Harness { message: "the harness has closed".into(), hint: None }
}
