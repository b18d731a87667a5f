//! One conversation with a remote agent, inside the task that owns it.

use std::collections::VecDeque;

use serde_json::{Value, json};
use strands_core::{Block, Event, Outcome, Role, Spend, StopReason, ToolSpec};
use strands_harness::permissions::PermissionMode;
use strands_harness::plugins::todos::Todo;
use strands_harness::{
    Command, Controller, Error, Relay, Result, SessionInfo, Setup, TurnReport, Update, Updates,
};
use tokio::time::{Instant, sleep_until};

use super::Remote;
use super::events::{self, Translator};
use super::peer::{GRACE, Peer, object, outcome};
use super::permission::Question;
use crate::content;

pub(super) struct Session {
    pub(super) remote: Remote,
    pub(super) relay: Relay,
    pub(super) info: Box<SessionInfo>,
    /// `None` after the agent has stopped. The next prompt starts it again.
    peer: Option<Peer>,
    pub(super) agent: Agent,
    pub(super) translator: Translator,
    pub(super) questions: Vec<Question>,
    pub(super) asked: u64,
    /// Commands that wait for the agent.
    queue: VecDeque<Command>,
    /// Whether the request that is under way was cancelled.
    pub(super) cancelled: bool,
    /// Whether updates are a saved conversation, which is shown as a whole.
    opening: bool,
    closing: bool,
    /// Whether the source is to be loaded again after this turn.
    pub(super) reload: bool,
    /// Tells the agent, with the next prompt, why that failed.
    reload_failure: Option<Block>,
}

/// What the agent has said of itself.
#[derive(Default)]
pub(super) struct Agent {
    pub(super) session_id: Value,
    capabilities: Value,
    pub(super) options: Value,
    /// Each with its slash, and its help.
    pub(super) commands: Vec<[String; 2]>,
}

pub(super) async fn start(remote: Remote, setup: Setup) -> Result<(Controller, Updates)> {
    let (relay, channels) = Relay::open(&setup);
    let mut warnings = setup.options.warnings.clone();
    let unused = |name| format!("the MCP server `{name}` is not given to an agent that is another program");
    warnings.extend(setup.options.mcp_servers.keys().map(unused));
    let info = Box::new(SessionInfo {
        session_id: None,
        agent_id: "main".into(),
        model: String::new(),
        efforts: Vec::new(),
        tools: Vec::new(),
        mcp: Default::default(),
        skills: Vec::new(),
        setup: setup.clone(),
        spend: Spend::default(),
        context_tokens: 0,
        todos: Vec::new(),
    });
    let mut session = Session {
        remote,
        relay,
        info,
        peer: None,
        agent: Agent::default(),
        translator: Translator::default(),
        questions: Vec::new(),
        asked: 0,
        queue: VecDeque::new(),
        cancelled: false,
        opening: false,
        closing: false,
        reload: false,
        reload_failure: None,
    };
    session.open(setup, Value::Null).await?;
    warnings.into_iter().for_each(|text| session.relay.send(Update::Event(Event::Warning { text })));
    tokio::spawn(session.serve());
    Ok(channels)
}

impl Session {
    async fn serve(mut self) {
        while !self.closing {
            if let Some(command) = self.queue.pop_front() {
                self.cancelled = false;
                if let Err(error) = self.obey(command).await {
                    self.relay.send(Update::Failed(error));
                }
                continue;
            }
            tokio::select! {
                command = self.relay.receive() => self.sort(command),
                message = async { self.peer.as_mut()?.next().await }, if self.peer.is_some() => match message {
                    Some(message) => self.receive(message),
                    None => {
                        let text = self.stop().await.message;
                        self.relay.send(Update::Event(Event::Warning { text }));
                    }
                },
            }
        }
        self.stop().await;
        self.relay.send(Update::Closed);
    }

    /// Starts the program again for `setup`, with the conversation kept. If that fails, the old one stays.
    pub(super) async fn restart(&mut self, mut setup: Setup) -> Result<()> {
        let has_messages = self.peer.is_some() && self.remote.bridge.is_some();
        let messages =
            if has_messages { self.call("_strands/messages", json!({})).await? } else { Value::Null };
        let saved_id = self.info.session_id.clone().filter(|_| setup.profile.session.0.is_some());
        setup.profile.session.0.iter_mut().for_each(|session| session.id.clone_from(&saved_id));
        self.open(setup, messages).await
    }

    /// Replaces the program with a new one, which a bridge gives `messages`. If that fails, the old one stays.
    pub(super) async fn open(&mut self, setup: Setup, messages: Value) -> Result<()> {
        let definition = self.remote.bridge.as_ref().map(|bridge| bridge.definition(&setup)).transpose()?;
        let old_peer = self.peer.replace(Peer::spawn(&self.remote.command, &setup.host)?);
        let (old_agent, is_continued) = (std::mem::take(&mut self.agent), !messages.is_null());
        let meta =
            definition.map(|definition| json!({"strands": definition, "messages": messages["messages"]}));
        self.opening = true;
        let opened = self.handshake(setup, meta).await;
        self.opening = false;
        let history = std::mem::take(&mut self.translator).into_history();
        if opened.is_err() {
            (self.peer, self.agent) = (old_peer, old_agent);
            return opened;
        }
        if let Some(peer) = old_peer {
            peer.close().await;
        }
        if !is_continued {
            self.relay.send(Update::Transcript(history));
        }
        self.announce();
        Ok(())
    }

    async fn handshake(&mut self, mut setup: Setup, meta: Option<Value>) -> Result<()> {
        let hello = json!({
            "protocolVersion": 1,
            "clientCapabilities": {"session": {"notices": {}}},
            "clientInfo": {"name": "strands", "version": env!("CARGO_PKG_VERSION")},
        });
        let mut agent = self.call("initialize", hello).await?;
        if agent["protocolVersion"] != 1 {
            return Err(Error::new(format!("the agent speaks version {} of ACP", agent["protocolVersion"]))
                .hint("use a release of it that speaks version 1"));
        }
        self.agent.capabilities = agent["agentCapabilities"].take();
        let saves = self.agent.capabilities["loadSession"] == true;
        // A bridge finds the id in its definition.
        let wanted = setup.profile.session.0.as_ref().and_then(|it| it.id.clone()).filter(|_| meta.is_none());
        if wanted.is_some() && !saves {
            return Err(Error::new("this agent cannot resume a session").hint("leave out --session-id"));
        }
        let cwd = setup.host.workspace.to_string_lossy();
        let params =
            crate::rpc::known(json!({"cwd": cwd, "mcpServers": [], "sessionId": wanted, "_meta": meta}));
        let mut opened =
            self.call(if wanted.is_some() { "session/load" } else { "session/new" }, params).await?;

        self.agent.session_id = wanted.map_or_else(|| opened["sessionId"].take(), Value::from);
        self.agent.options = opened["configOptions"].take();
        let own = &opened["_meta"]["strands"];
        let is_saved = own["saved"].as_bool().unwrap_or(saves);
        self.info.session_id = self.agent.session_id.as_str().filter(|_| is_saved).map(str::to_owned);
        let names = [&own["name"], &agent["agentInfo"]["title"], &agent["agentInfo"]["name"]];
        setup.profile.name =
            Some(names.into_iter().find_map(Value::as_str).unwrap_or("ACP agent").to_owned());
        self.info.model = own["model"].as_str().unwrap_or("its own model").to_owned();
        let tool = |name: &str| ToolSpec {
            name: name.into(),
            description: String::new(),
            input_schema: json!({}).into(),
        };
        self.info.tools =
            own["tools"].as_array().into_iter().flatten().filter_map(Value::as_str).map(tool).collect();
        self.info.setup = setup;
        Ok(())
    }

    pub(super) fn announce(&mut self) {
        if let Some(model) = self.option("model").and_then(|option| option["currentValue"].as_str()) {
            self.info.model = model.to_owned();
        }
        self.relay.send(Update::Ready(self.info.clone()));
    }

    /// The agent's configuration option in this category.
    pub(super) fn option(&self, category: &str) -> Option<&Value> {
        self.agent.options.as_array()?.iter().find(|option| option["category"] == category)
    }

    /// A project's own interventions ask whatever the mode, as a profile's do.
    pub(super) fn allows_all(&self) -> bool {
        self.remote.bridge.is_none()
            && self.info.setup.options.permission_mode == PermissionMode::BypassPermissions
    }

    pub(super) async fn turn(&mut self, input: Vec<Block>) {
        let revived = if self.peer.is_none() { self.restart(self.info.setup.clone()).await } else { Ok(()) };
        self.relay.send(Update::TurnStarted { input: input.clone() });
        let response = match revived {
            // The cancel came while the program was starting, so a prompt would run on after it.
            Ok(()) if self.cancelled => Ok(Value::Null),
            Ok(()) => self.prompt(input).await,
            Err(error) => Err(error),
        };
        self.withdraw(None);
        let text = self.translator.finish();
        self.show_events();
        let spend = response.as_ref().map(events::spend).unwrap_or_default();
        self.info.spend += spend;
        let outcome = match response {
            _ if self.cancelled => Ok(StopReason::Cancelled),
            response => response.map(|response| stop_reason(&response["stopReason"])),
        };
        if std::mem::take(&mut self.reload) && !self.cancelled {
            self.load_source_again().await;
        }
        let outcome = outcome.map(|stop_reason| Outcome { stop_reason, text });
        self.relay.send(Update::TurnEnded(TurnReport { outcome, spend, session_spend: self.info.spend }));
    }

    async fn prompt(&mut self, input: Vec<Block>) -> Result<Value> {
        let takes_images = self.agent.capabilities["promptCapabilities"]["image"] == true;
        let block =
            |block: Block| match block {
                Block::Text(text) => Ok(content::text(&text)),
                Block::Image(image) if takes_images => Ok(content::image(&image)),
                _ => Err(Error::new("this agent cannot take that attachment")
                    .hint("give it the file's path instead")),
            };
        let prompt =
            self.reload_failure.take().into_iter().chain(input).map(block).collect::<Result<Value>>()?;
        self.call("session/prompt", json!({"sessionId": self.agent.session_id, "prompt": prompt})).await
    }

    async fn load_source_again(&mut self) {
        let outcome = self.restart(self.info.setup.clone()).await;
        self.relay.send(Update::Event(match outcome {
            Ok(()) => Event::Notice { text: "The agent's source was loaded again.".into() },
            Err(error) => {
                let text = format!("the edited source did not load, so the agent is as it was: {error}");
                self.reload_failure = Some(Block::Text(format!("[strands_config: {text}]")));
                Event::Warning { text }
            }
        }));
    }

    /// Sends a request, and serves both sides until it is answered.
    pub(super) async fn call(&mut self, method: &str, params: Value) -> Result<Value> {
        let gone = || Error::new("the agent's program has stopped").hint("send a prompt to start it again");
        let id = self.peer.as_mut().ok_or_else(gone)?.request(method, params);
        let mut deadline = None;
        loop {
            if self.cancelled {
                deadline.get_or_insert_with(|| Instant::now() + GRACE);
            }
            tokio::select! {
                command = self.relay.receive(), if !self.closing => self.sort(command),
                message = async { self.peer.as_mut()?.next().await } => match message {
                    Some(message) if message["id"] == id && message["method"].is_null() => return outcome(message),
                    Some(message) => self.receive(message),
                    None => return Err(self.stop().await),
                },
                () = sleep_until(deadline.unwrap_or_else(Instant::now)), if deadline.is_some() => {
                    self.peer = None;
                    let text = "the agent did not stop when asked, so its program was ended".to_owned();
                    self.relay.send(Update::Event(Event::Warning { text }));
                    return Err(gone());
                }
            }
        }
    }

    pub(super) fn respond(&self, id: &Value, result: Value) {
        self.peer.iter().for_each(|peer| peer.respond(id, result.clone()));
    }

    pub(super) fn show_events(&mut self) {
        if self.opening {
            return;
        }
        for event in self.translator.drain() {
            match &event {
                // The front end has shown the prompt already.
                Event::MessageAdded { message } if message.role == Role::User => continue,
                Event::StateChanged { value, .. } => self.info.todos = Todo::list(value),
                Event::ContextUsed { tokens, .. } => self.info.context_tokens = *tokens,
                _ => {}
            }
            self.relay.send(Update::Event(event));
        }
    }

    fn sort(&mut self, command: Command) {
        match command {
            Command::Approve { id, approval } => self.settle(id, Some(approval)),
            Command::Cancel | Command::Close => {
                self.closing = matches!(command, Command::Close);
                self.cancelled = true;
                let params = json!({"sessionId": self.agent.session_id});
                self.peer.iter().for_each(|peer| peer.notify("session/cancel", params.clone()));
                self.withdraw(None);
            }
            command => self.queue.push_back(command),
        }
    }

    fn receive(&mut self, mut message: Value) {
        let (id, mut params) = (message["id"].take(), object(message["params"].take()));
        match message["method"].as_str().unwrap_or_default() {
            "session/update" => self.update(params["update"].take()),
            "$/cancel_request" => self.withdraw(Some(&params["requestId"])),
            method if method.is_empty() || id.is_null() => {}
            "session/request_permission" => self.ask_permission(id, params),
            "_strands/config" if self.remote.bridge.is_some() => self.configure(id, params),
            method => self.peer.iter().for_each(|peer| peer.refuse(&id, method)),
        }
    }

    fn update(&mut self, update: Value) {
        match update["sessionUpdate"].as_str() {
            Some("available_commands_update") => {
                let row = |command: &Value| {
                    let help = command["description"].as_str().unwrap_or_default();
                    Some([format!("/{}", command["name"].as_str()?), help.to_owned()])
                };
                let offered = update["availableCommands"].as_array().into_iter().flatten();
                self.agent.commands = offered.filter_map(row).collect();
            }
            Some("config_option_update") => self.agent.options = update["configOptions"].clone(),
            _ => {
                self.translator.take(&update);
                self.show_events();
            }
        }
    }

    /// Ends the program, and says how it ended.
    async fn stop(&mut self) -> Error {
        match self.peer.take() {
            Some(peer) => peer.close().await,
            None => Error::new("the agent's program has stopped"),
        }
    }
}

fn stop_reason(word: &Value) -> StopReason {
    match word.as_str() {
        Some("cancelled") => StopReason::Cancelled,
        Some("max_tokens") => StopReason::MaxTokens,
        Some("max_turn_requests") => StopReason::LimitTurns,
        Some("refusal") => StopReason::Refusal,
        _ => StopReason::EndTurn,
    }
}
