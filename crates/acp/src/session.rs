//! One session: turns the client's requests into commands, and the controller's updates into messages.
//!
//! Invariant: the controller has one request at a time, so whatever ends a command answers that request.

use std::collections::VecDeque;
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{Block, CancellationToken, Event, StopReason, Usage};
use strands_harness::commands::{Input, Line, Panel, Response};
use strands_harness::permissions::PermissionMode;
use strands_harness::{Command, Controller, SessionInfo, Setup, TurnReport, Update, Updates};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::choices::Choices;
use crate::content;
use crate::offers::{self, Models};
use crate::questions::Questions;
use crate::rpc::{self, Client, Fault, parse};
use crate::transcript::Transcript;

/// What the client wants of an open session. The values are requests' ids.
pub(crate) enum Request {
    Prompt(Value, Vec<Block>),
    /// With the slash command that does it.
    Change(Value, Change, String),
    Cancel,
    Close(Value),
}

/// What a request changes, which decides its response.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Change {
    Mode,
    Option,
    Title,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Opening {
    New,
    Replayed,
    Resumed,
}

/// A session that is yet to start.
pub(crate) struct Launch {
    pub(crate) request_id: Value,
    pub(crate) session_id: String,
    pub(crate) opening: Opening,
    pub(crate) client: Arc<Client>,
    pub(crate) models: Arc<Models>,
    pub(crate) ended: CancellationToken,
    pub(crate) requests: mpsc::UnboundedReceiver<Request>,
}

struct Session {
    id: String,
    client: Arc<Client>,
    models: Arc<Models>,
    controller: Controller,
    info: Box<SessionInfo>,
    choices: Choices,
    transcript: Transcript,
    questions: Questions,
    /// The first is with the controller.
    queue: VecDeque<Pending>,
    /// The requests to answer once it has closed. `Some` while it closes.
    closing: Option<Vec<Value>>,
}

struct Pending {
    id: Value,
    /// `None` for a prompt.
    change: Option<Change>,
    command: Option<Command>,
    cancelled: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetMode {
    mode_id: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct SetOption {
    config_id: String,
    value: String,
}

#[derive(Deserialize)]
struct SetTitle {
    title: String,
}

impl Request {
    /// `None` if `method` is not one of a session's.
    pub(crate) fn parse(method: &str, id: &Value, params: &Value) -> Option<Result<Self, Fault>> {
        let change = |change, line| Self::Change(id.clone(), change, line);
        Some(match method {
            "session/prompt" => content::prompt(params).map(|blocks| Self::Prompt(id.clone(), blocks)),
            "session/set_mode" => parse(params)
                .and_then(|SetMode { mode_id }| offers::command_for("mode", &mode_id))
                .map(|line| change(Change::Mode, line)),
            "session/set_config_option" => parse(params)
                .and_then(|SetOption { config_id, value }| offers::command_for(&config_id, &value))
                .map(|line| change(Change::Option, line)),
            "session/set_title" => {
                parse(params).map(|SetTitle { title }| change(Change::Title, format!("/rename {title}")))
            }
            "session/close" => Ok(Self::Close(id.clone())),
            _ => return None,
        })
    }
}

impl Launch {
    pub(crate) async fn run(mut self, setup: Box<Setup>) {
        let started = tokio::select! {
            biased;
            started = Box::pin(self.start(setup)) => started,
            () = self.ended.cancelled() => Err(Fault::new(rpc::CANCELLED, "the connection has ended")),
        };
        let closers = match started {
            Ok((session, updates)) => session.serve(&mut self.requests, updates).await,
            Err(fault) => {
                self.requests.close();
                self.client.respond(&self.request_id, Err(fault));
                Vec::new()
            }
        };
        // First, so that whoever hears of the end can open the session again.
        self.requests.close();
        closers.iter().for_each(|id| self.client.respond(id, Ok(json!({}))));
        while let Ok(request) = self.requests.try_recv() {
            if let Request::Prompt(id, _) | Request::Change(id, ..) | Request::Close(id) = request {
                self.client.respond(&id, Err(closed()));
            }
        }
    }

    async fn start(&self, mut setup: Box<Setup>) -> Result<(Box<Session>, Updates), Fault> {
        let (id, client) = (self.session_id.clone(), self.client.clone());
        let mut transcript = Transcript::new(client.clone(), id.clone(), setup.host.workspace.clone());
        let choices = Choices::restore(&mut setup, &id).await;
        let (controller, mut updates) = match choices.with_model(&setup) {
            None => Controller::start(*setup).await?,
            Some(chosen) => match Controller::start(chosen).await {
                Ok(started) => started,
                // A session that cannot be opened could never be given another model.
                Err(error) => {
                    setup
                        .options
                        .warnings
                        .push(format!("cannot go on with the session's own model: {}", error.message));
                    Controller::start(*setup).await?
                }
            },
        };
        // A client cannot place an update for a session that it has not heard of.
        let mut early = Vec::new();
        let info = loop {
            match updates.recv().await.ok_or_else(closed)? {
                Update::Ready(info) => break without_tools(info),
                Update::Transcript(messages) if self.opening == Opening::Replayed => {
                    transcript.replay(&messages)
                }
                Update::Event(event) => early.push(event),
                _ => {}
            }
        };
        if self.opening == Opening::Replayed && !info.todos.is_empty() {
            transcript.plan(&info.todos);
        }
        let result = json!({
            "sessionId": (self.opening == Opening::New).then_some(&id),
            "modes": offers::modes(&info),
            "configOptions": offers::options(&info, &self.models),
        });
        client.respond(&self.request_id, Ok(rpc::known(result)));
        client.update(&id, offers::commands(&info));
        early.iter().for_each(|event| transcript.show(event));

        let questions = Questions::new(client.clone(), id.clone(), controller.clone());
        let (models, queue) = (self.models.clone(), VecDeque::new());
        let session = Session {
            id,
            client,
            models,
            controller,
            info,
            choices,
            transcript,
            questions,
            queue,
            closing: None,
        };
        Ok((Box::new(session), updates))
    }
}

impl Session {
    /// Returns the requests that asked it to close.
    async fn serve(
        mut self: Box<Self>,
        requests: &mut mpsc::UnboundedReceiver<Request>,
        mut updates: Updates,
    ) -> Vec<Value> {
        let mut listing = JoinSet::new();
        if self.models.are_due(&self.info.setup) {
            listing.spawn(self.models.clone().list(self.info.setup.clone()));
        }
        let mut connected = true;
        loop {
            tokio::select! {
                biased;
                request = requests.recv(), if connected => match request {
                    Some(request) => self.take(request),
                    None => {
                        connected = false;
                        self.close();
                    }
                },
                update = updates.recv() => match update {
                    Some(Update::Closed) | None => break,
                    Some(update) => self.show(update).await,
                },
                Some(_) = listing.join_next() => self.announce_options(),
            }
        }
        for pending in &self.queue {
            let outcome =
                if pending.change.is_none() { Ok(json!({"stopReason": "cancelled"})) } else { Err(closed()) };
            self.client.respond(&pending.id, outcome);
        }
        self.closing.unwrap_or_default()
    }

    fn take(&mut self, request: Request) {
        match request {
            Request::Close(id) => self.close().push(id),
            Request::Prompt(id, _) | Request::Change(id, ..) if self.closing.is_some() => {
                self.client.respond(&id, Err(closed()));
            }
            Request::Prompt(id, _) if self.queue.iter().any(|pending| pending.change.is_none()) => {
                let cause = "the session is busy with another prompt; wait for it, or cancel it";
                self.client.respond(&id, Err(Fault::new(rpc::INVALID_REQUEST, cause)));
            }
            Request::Prompt(id, blocks) => self.enqueue(id, None, self.command_for(blocks)),
            Request::Change(id, change, line) => {
                self.enqueue(id, Some(change), Command::Input(Input::new(line)))
            }
            Request::Cancel => match self.queue.iter().position(|pending| pending.change.is_none()) {
                Some(0) => {
                    self.queue[0].cancelled = true;
                    self.controller.send(Command::Cancel);
                }
                Some(index) => {
                    let waiting = self.queue.remove(index).map(|pending| pending.id).unwrap_or_default();
                    self.client.respond(&waiting, Ok(json!({"stopReason": "cancelled"})));
                }
                None => {}
            },
        }
    }

    /// Only the commands on offer are commands. A client may be a program that passes on other people's text,
    /// so `!` runs nothing and `@` reads nothing.
    fn command_for(&self, blocks: Vec<Block>) -> Command {
        if let [Block::Text(text)] = blocks.as_slice()
            && text.starts_with('/')
        {
            let input = Input::new(text);
            if matches!(input.line(&self.info), Line::Builtin(spec, _) if offers::is_offered(spec)) {
                return Command::Input(input);
            }
        }
        Command::Prompt(blocks)
    }

    fn enqueue(&mut self, id: Value, change: Option<Change>, command: Command) {
        self.queue.push_back(Pending { id, change, command: Some(command), cancelled: false });
        self.send_next();
    }

    fn send_next(&mut self) {
        if let Some(command) = self.queue.front_mut().and_then(|pending| pending.command.take()) {
            self.controller.send(command);
        }
    }

    fn close(&mut self) -> &mut Vec<Value> {
        self.controller.send(Command::Close);
        self.closing.get_or_insert_default()
    }

    async fn show(&mut self, update: Update) {
        match update {
            Update::Event(event) => self.transcript.show(&event),
            Update::Task(task) => self.transcript.task(&task),
            Update::ApprovalRequested { id, request, suggestions } => {
                self.questions.approval(id, self.transcript.describe_request(&request), suggestions);
            }
            Update::ApprovalWithdrawn { id } => self.questions.withdraw(id),
            Update::Elicitation(elicitation) => self.questions.elicitation(elicitation),
            Update::Ready(info) | Update::ToolsChanged(info) => Box::pin(self.reconfigured(info)).await,
            Update::TurnEnded(report) => {
                self.questions.withdraw_all();
                self.transcript.end_turn(&report);
                self.finish(prompt_result(report));
            }
            Update::Responded(response) => self.responded(response),
            // While the model works, only a rule that a person granted can fail, and the turn goes on.
            Update::Failed(error) if self.transcript.is_in_turn() => {
                self.transcript.show(&Event::Warning { text: error.message });
            }
            Update::Failed(error) => self.finish(Err(Fault::invalid(error))),
            Update::TurnStarted { .. } => self.transcript.begin_turn(),
            _ => {}
        }
    }

    fn responded(&mut self, Response { text, panel }: Response) {
        let result = match self.queue.front().and_then(|pending| pending.change) {
            Some(Change::Mode) => json!({}),
            Some(Change::Option) => json!({"configOptions": offers::options(&self.info, &self.models)}),
            Some(Change::Title) => json!({"title": self.saved_title()}),
            None => {
                let language = if matches!(panel, Some(Panel::Diff(_))) { "diff" } else { "" };
                let is_sentence = !text.contains('\n') && !text.contains("  ");
                self.transcript.say(&if is_sentence { text } else { content::fenced(language, &text) });
                json!({"stopReason": "end_turn"})
            }
        };
        self.finish(Ok(result));
    }

    fn saved_title(&self) -> String {
        strands_harness::session::name_of(&self.info.setup, &self.id).unwrap_or_default()
    }

    fn finish(&mut self, outcome: Result<Value, Fault>) {
        if let Some(Pending { id, cancelled, .. }) = self.queue.pop_front() {
            // Whatever else went wrong meanwhile, a client that cancels expects to hear so.
            let outcome = match outcome {
                _ if !cancelled => outcome,
                Ok(mut result) => {
                    result["stopReason"] = "cancelled".into();
                    Ok(result)
                }
                Err(_) => Ok(json!({"stopReason": "cancelled"})),
            };
            self.client.respond(&id, outcome);
        }
        self.send_next();
    }

    async fn reconfigured(&mut self, info: Box<SessionInfo>) {
        let old = std::mem::replace(&mut self.info, without_tools(info));
        if let Err(error) = self.choices.follow(&old, &self.info).await {
            let text = format!("this choice will be lost when the session closes: {error}");
            self.transcript.show(&Event::Warning { text });
        }
        let mode = |info: &SessionInfo| PermissionMode::name(info.setup.options.permission_mode);
        if mode(&old) != mode(&self.info) {
            self.client.update(
                &self.id,
                json!({"sessionUpdate": "current_mode_update", "currentModeId": mode(&self.info)}),
            );
        }
        if offers::options(&old, &self.models) != offers::options(&self.info, &self.models) {
            self.announce_options();
        }
        if offers::commands(&old) != offers::commands(&self.info) {
            self.client.update(&self.id, offers::commands(&self.info));
        }
        self.transcript.plan(&self.info.todos);
    }

    fn announce_options(&self) {
        let options = offers::options(&self.info, &self.models);
        self.client
            .update(&self.id, json!({"sessionUpdate": "config_option_update", "configOptions": options}));
    }
}

/// They are large, and the protocol has no place for them.
fn without_tools(mut info: Box<SessionInfo>) -> Box<SessionInfo> {
    info.tools = Vec::new();
    info
}

fn closed() -> Fault {
    Fault::new(rpc::NOT_FOUND, "the session has closed")
}

fn prompt_result(report: TurnReport) -> Result<Value, Fault> {
    let stop_reason = stop_reason(report.outcome?.stop_reason);
    Ok(rpc::known(json!({"stopReason": stop_reason, "usage": usage(report.spend.usage)})))
}

/// The protocol's word for why a turn ended.
pub(crate) fn stop_reason(reason: StopReason) -> &'static str {
    use StopReason::*;
    match reason {
        Cancelled => "cancelled",
        MaxTokens | LimitTotalTokens | LimitOutputTokens | LimitCost => "max_tokens",
        LimitTurns | LimitStructuredOutputAttempts => "max_turn_requests",
        Refusal | ContentFiltered | GuardrailIntervened => "refusal",
        EndTurn | ToolUse | StopSequence | PauseTurn | Interrupt => "end_turn",
    }
}

fn usage(usage: Usage) -> Option<Value> {
    Some(rpc::known(json!({
        "inputTokens": usage.input_tokens?,
        "outputTokens": usage.output_tokens?,
        "totalTokens": usage.total_tokens(),
        "cachedReadTokens": usage.cache_read_input_tokens,
        "cachedWriteTokens": usage.cache_write_input_tokens,
    })))
}
