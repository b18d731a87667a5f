//! The harness behind a server, with each session's history, memory and files out of the others' sight.
//!
//! All of that lives under `~/.strands/serve`, which the sandbox hides. A session's own directory shows through.
//! History and memory can be in a bucket instead, which any number of servers share.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use futures_util::TryFutureExt;
use serde_json::{Value, json};
use strands_core::hook::{BeforeToolCall, HookResult};
use strands_core::trace::{TraceContext, Tracer, Work};
use strands_core::{
    Access, Approval, ApprovalRequest, BoxError, CancellationToken, Event, Hook, Interrupt, Start,
    StopReason, ToolContext, async_trait, is_yes, lock,
};
use strands_harness::secrets::Secrets;
use strands_harness::{
    Command, Connections, Controller, Error, SandboxMode, Setup, Update, Updates, bucket_url, model_in_force,
};
use strands_storage::{LocalFileStorage, S3Storage, create_private_dir};

use crate::session::check_answers;
use crate::{Description, Ending, Fault, Options, Server, Session, Turn, new_id, private};

/// Beside the sessions, none of whose ids holds a dot.
const TASKS_IN_BUCKET: &str = ".a2a";

/// Whether sessions see what the others write.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Files {
    /// They do not. Each has a directory of its own or, in the shell sandbox, its own view of the workspace.
    Separate,
    /// All work in the workspace.
    Shared,
}

/// What every session starts from.
struct Template {
    setup: Setup,
    /// The parent of each session's memory.
    memory: PathBuf,
    /// The parent of each session's directory, if they have one.
    files: Option<PathBuf>,
}

struct Running {
    controller: Controller,
    updates: Updates,
    description: Description,
    /// The approvals that the turn waits for, by the controller's ids.
    questions: Vec<(u64, Interrupt)>,
    /// A directory that goes when the session does.
    scratch: Option<PathBuf>,
    caller: Option<Arc<Caller>>,
}

/// Puts a session's work into the trace of its latest request.
struct Caller {
    root: Arc<dyn Tracer>,
    trace: Mutex<Option<TraceContext>>,
}

impl Server {
    /// Serves the agent that `setup` describes. A call that needs approval pauses for the client's answer.
    pub async fn harness(mut setup: Setup, files: Files, mut options: Options) -> Result<Self, Error> {
        check(&setup, files)?;
        let root = root_of(&setup);
        if setup.parts.model.is_none() && setup.parts.backend.is_none() {
            setup.profile.model = Some(model_in_force(&setup)?);
        }
        setup.parts.connections = Some(Connections::of(&setup));
        setup.options.warnings.drain(..).for_each(|warning| (options.warn)(&warning));
        setup.options.lazy_sandbox = true;

        // What was said in chats in the workspace is no client's business either.
        let chats = [".agent/sessions", ".agent/memory"].map(|name| setup.host.workspace.join(name));
        let hidden = chats.into_iter().chain(setup.session_dir()).chain(setup.memory_dir());
        setup.options.hidden.extend(hidden.filter(|place| bucket_url(place).is_none()));
        setup.options.tenant = true;
        let is_chosen = setup.profile.memory.0.iter().any(|memory| memory.dir.is_some());
        let memory = setup.memory_dir().filter(|_| is_chosen).unwrap_or_else(|| root.join("memory"));
        if let Some(place) = setup.session_dir().filter(|place| bucket_url(place).is_some()) {
            // A bucket that cannot be used stops the server now, and not each client later.
            strands_harness::session::Session::exists_for(&setup, "any")?;
            let tasks = S3Storage::new(&text_of(&place.join(TASKS_IN_BUCKET)), setup.host.env.clone());
            options.tasks.get_or_insert(Arc::new(tasks.map_err(|error| Error::file("use", &place, error))?));
            options.tasks_are_shared = true;
        }
        if let Some(session) = &mut setup.profile.session.0 {
            session.dir.get_or_insert_with(|| text_of(&root.join("sessions")));
            options.tasks.get_or_insert_with(|| Arc::new(LocalFileStorage::new(root.clone())));
        }
        options.tasks = options.tasks.map(|tasks| Secrets::new(&setup).masking(tasks));
        if files == Files::Separate {
            private::hide(&mut setup, options.warn);
            setup.host.temp_dir = root.join("tmp");
            make_dir(&setup.host.temp_dir)?;
            setup.parts.hooks.push(Arc::new(StayInSandbox));
        }
        let has_directories = files == Files::Separate && setup.sandbox_mode() == SandboxMode::Workspace;
        let template =
            Arc::new(Template { setup, memory, files: has_directories.then(|| root.join("files")) });

        let (warn, is_first) = (options.warn, std::sync::atomic::AtomicBool::new(true));
        let open = move |key: Option<String>| {
            // Every session would repeat what is amiss in the configuration.
            let is_first = is_first.swap(false, std::sync::atomic::Ordering::Relaxed);
            let opening = template.clone().open(key, is_first.then_some(warn));
            // At the start, the operator is to read the hint too.
            opening.map_err(
                move |error| if is_first { BoxError::from(error) } else { Fault::from(error).into() },
            )
        };
        let made = Self::new(options, open).await;
        made.map_err(|error| error.downcast::<Error>().map_or_else(Error::new, |ours| *ours))
    }
}

/// Where a server in this workspace keeps its clients' data.
pub(crate) fn root_of(setup: &Setup) -> PathBuf {
    let digest = strands_http::sha256_hex(setup.host.workspace.as_os_str().as_bytes());
    setup.host.state_dir().join("serve").join(&digest[..16])
}

fn check(setup: &Setup, files: Files) -> Result<(), Error> {
    if setup.options.continue_latest || setup.profile.session.0.as_ref().is_some_and(|it| it.id.is_some()) {
        return Err(Error::new("a server's clients choose their sessions")
            .hint("leave out --continue, --session-id and the profile's `session.id`"));
    }
    let obstacle = match &setup.options.sandbox {
        _ if files == Files::Shared => return Ok(()),
        _ if setup.parts.backend.is_some() => "an agent that runs its own code".to_owned(),
        mode @ (SandboxMode::Off | SandboxMode::Remote(_)) => format!("--sandbox {mode}"),
        _ => return Ok(()),
    };
    Err(Error::new(format!("sessions cannot be kept from each other's files with {obstacle}"))
        .hint("add --shared-files if all clients trust each other"))
}

impl Template {
    async fn open(self: Arc<Self>, key: Option<String>, warn: Option<fn(&str)>) -> Result<Running, Error> {
        let mut setup = self.setup.clone();
        // Nobody could come back to answer a question, or to use what was saved.
        setup.options.can_ask = key.is_some();
        match &key {
            Some(key) => {
                setup.profile.session.0.iter_mut().for_each(|session| session.id = Some(key.clone()));
                let dir = text_of(&self.memory.join(key));
                setup.profile.memory.0.iter_mut().for_each(|memory| memory.dir = Some(dir.clone()));
            }
            None => (setup.profile.session.0, setup.profile.memory.0) = (None, None),
        }
        let is_saved = setup.profile.session.0.is_some();
        let name = key.filter(|_| is_saved).unwrap_or_else(|| format!("tmp.{}", new_id()));
        let directory = self.files.as_ref().map(|files| files.join(name));
        if let Some(directory) = &directory {
            make_dir(directory)?;
            setup.options.project = Some(setup.project().clone());
            setup.host.workspace =
                directory.canonicalize().map_err(|error| Error::file("open", directory, error))?;
        }
        let scratch = directory.filter(|_| !is_saved);
        let caller = setup.parts.tracer.take().map(|root| Arc::new(Caller { root, trace: Mutex::default() }));
        setup.parts.tracer = caller.clone().map(|caller| caller as _);
        let started = Controller::start(setup).await;
        let (controller, updates) =
            started.inspect_err(|_| drop(scratch.as_ref().map(fs::remove_dir_all)))?;
        let mut running = Running {
            controller,
            updates,
            description: Description::default(),
            questions: Vec::new(),
            scratch,
            caller,
        };
        loop {
            match (running.updates.recv().await, warn) {
                (Some(Update::Event(Event::Warning { text })), Some(warn)) => warn(&text),
                (Some(Update::Ready(info)), Some(_)) => {
                    let (name, description) = (
                        info.setup.profile.display_name().to_owned(),
                        info.setup.profile.description.clone(),
                    );
                    let tools = info.tools.into_iter().map(|tool| (tool.name, tool.description)).collect();
                    running.description = Description { name, description, tools };
                    return Ok(running);
                }
                (Some(Update::Ready(_)), None) => return Ok(running),
                (Some(Update::Failed(error)), _) => return Err(error),
                (None, _) => return Err(Error::new("the session closed as it opened")),
                _ => {}
            }
        }
    }
}

fn make_dir(path: &Path) -> Result<(), Error> {
    create_private_dir(path)
        .map_err(|error| Error::file("create", path, error).hint("set HOME to a writable place"))
}

pub(crate) fn text_of(path: &Path) -> String {
    path.to_string_lossy().into_owned()
}

#[async_trait]
impl Session for Running {
    fn describe(&self) -> Description {
        self.description.clone()
    }

    async fn turn(&mut self, Turn { start, events, cancel, trace }: Turn) -> Result<Ending, Fault> {
        if let Some(caller) = &self.caller {
            *lock(&caller.trace) = trace;
        }
        // Until the turn has started, the controller would have nothing to cancel.
        let mut may_cancel = self.is_mid_turn();
        match start {
            Start::Input(_) if self.is_mid_turn() => {
                let ids: Vec<_> = self.questions.iter().map(|(_, open)| format!("`{}`", open.id)).collect();
                return Err(Fault::Conflict(format!(
                    "the agent is paused, and waits for {}",
                    ids.join(", ")
                )));
            }
            Start::Input(blocks) => self.controller.send(Command::Prompt(blocks)),
            Start::Answers(answers) => {
                check_answers(&answers, self.questions.iter().map(|(_, open)| open))?;
                for (name, answer) in answers {
                    for (id, _) in self.questions.extract_if(.., |(_, open)| open.id == name) {
                        self.controller.send(Command::Approve { id, approval: approval(&answer) });
                    }
                }
            }
        }
        loop {
            if self.is_mid_turn() && self.updates.is_empty() && !cancel.is_cancelled() {
                let interrupts = self.questions.iter().map(|(_, open)| open.clone()).collect();
                return Ok(Ending { interrupts, ..Ending::silent(StopReason::Interrupt) });
            }
            let update = tokio::select! {
                biased;
                () = cancel.cancelled(), if may_cancel => {
                    may_cancel = false;
                    self.controller.send(Command::Cancel);
                    continue;
                }
                update = self.updates.recv() => update,
            };
            match update {
                Some(Update::TurnStarted { .. }) => may_cancel = true,
                Some(Update::Event(event)) => events(event),
                Some(Update::ApprovalRequested { id, request, .. }) => {
                    self.questions.push((id, question(*request)));
                }
                Some(Update::ApprovalWithdrawn { id }) => self.questions.retain(|(open, _)| *open != id),
                Some(Update::TurnEnded(report)) => {
                    self.questions.clear();
                    let outcome = report.outcome.map_err(Fault::from)?;
                    let ending = Ending::silent(outcome.stop_reason);
                    return Ok(Ending { text: outcome.text, spend: report.spend, ..ending });
                }
                Some(Update::Failed(error)) => return Err(error.into()),
                Some(Update::Closed) | None => return Err(Fault::Failed("the session has closed".into())),
                Some(_) => {}
            }
        }
    }

    async fn dismiss(&mut self) -> Result<(), Fault> {
        if self.is_mid_turn() {
            let cancel = CancellationToken::new();
            cancel.cancel();
            let (start, events) = (Start::Answers(Vec::new()), Arc::new(|_| {}));
            self.turn(Turn { start, events, cancel, trace: None }).await?;
        }
        Ok(())
    }

    fn is_mid_turn(&self) -> bool {
        !self.questions.is_empty()
    }

    async fn close(&mut self) {
        self.controller.send(Command::Close);
        while !matches!(self.updates.recv().await, Some(Update::Closed) | None) {}
        // Most are empty, and those need no thread.
        if let Some(scratch) = self.scratch.take().filter(|scratch| fs::remove_dir(scratch).is_err()) {
            let _ = tokio::task::spawn_blocking(move || fs::remove_dir_all(scratch)).await;
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        if error.is_conflict() { Self::Conflict(error.message) } else { Self::Failed(error.message) }
    }
}

impl Tracer for Caller {
    fn begin(&self, work: Work<'_>) -> Arc<dyn Tracer> {
        match &*lock(&self.trace) {
            Some(trace) => self.root.begin(Work::Remote(trace)).begin(work),
            None => self.root.begin(work),
        }
    }
}

/// Its id is random, so that an answer that comes late approves no other call.
fn question(ApprovalRequest { call, reasons, .. }: ApprovalRequest) -> Interrupt {
    let reasons: Vec<_> = reasons.into_iter().map(|(_, reason)| reason).collect();
    let reason = json!({"tool": call.name, "input": call.input, "reasons": reasons});
    Interrupt { id: new_id(), name: "approval".into(), reason, tool_use_id: Some(call.id) }
}

fn approval(answer: &Value) -> Approval {
    if is_yes(answer) { Approval::Allow } else { Approval::Deny(format!("the user answered {answer}")) }
}

/// A client must not be able to approve a way to the other sessions' files.
struct StayInSandbox;

#[async_trait]
impl Hook for StayInSandbox {
    /// After the script hooks, which may change a call, and before the gate.
    fn order(&self) -> i32 {
        85
    }

    async fn before_tool_call(&self, _: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        if matches!(event.tool.access(&event.call.input), Access::Command { unconfined: true, .. }) {
            event.cancel = Some("Commands cannot leave the sandbox on this server.".into());
        }
        Ok(())
    }
}
