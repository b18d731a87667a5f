//! Reads requests, answers those about the connection, and hands the rest to a task for each session.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde::Deserialize;
use serde_json::{Map, Value, json};
use strands_core::text::clip;
use strands_harness::session::{self as saved, CatalogEntry};
use strands_harness::{Error, Setup};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use crate::lines::{BadLine, Lines};
use crate::offers::Models;
use crate::rpc::{self, Client, Fault, parse};
use crate::session::{Launch, Opening, Request};
use crate::{Connection, editor};

const PROTOCOL_VERSION: u16 = 1;
const DEFINITION: &str = "strands/agent-definition";
const PAGE: usize = 100;
const MAX_ID_LEN: usize = 512;

/// Serves version 1 of the Agent Client Protocol until the connection ends. Each session is `setup` in the
/// workspace that the client names.
pub async fn serve(mut setup: Setup, connection: Connection) {
    (setup.options.can_ask, setup.options.lazy_sandbox) = (true, true);
    let warn = connection.warn;
    let lines = Lines::open(connection);
    let client = Arc::new(Client::new(lines.output.clone(), warn));
    let (sessions, tasks, models) = Default::default();
    let mut server = Server { setup, client, lines, sessions, tasks, models };
    while let Some(line) = server.lines.next().await {
        match line {
            Ok(message) => server.receive(message),
            Err(bad @ BadLine::TooLong) => server.refuse(&Value::Null, rpc::INVALID_REQUEST, bad),
            Err(bad) => server.refuse(&Value::Null, rpc::PARSE_ERROR, bad),
        }
        while server.tasks.try_join_next().is_some() {}
    }
    server.sessions.clear();
    while server.tasks.join_next().await.is_some() {}
    server.lines.close().await;
}

struct Server {
    setup: Setup,
    client: Arc<Client>,
    lines: Lines,
    /// A session that has ended has closed its channel.
    sessions: HashMap<String, mpsc::UnboundedSender<Request>>,
    tasks: JoinSet<()>,
    models: Arc<Models>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Initialize {
    protocol_version: u16,
    #[serde(default)]
    client_capabilities: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Open {
    cwd: PathBuf,
    additional_directories: Option<Vec<PathBuf>>,
    mcp_servers: Option<Vec<McpServer>>,
    #[serde(rename = "_meta", default)]
    meta: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", expecting = "an object")]
struct Named {
    session_id: String,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct McpServer {
    name: String,
    r#type: Option<String>,
    command: Option<String>,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: Vec<Pair>,
    url: Option<String>,
    #[serde(default)]
    headers: Vec<Pair>,
}

#[derive(Deserialize)]
struct Pair {
    name: String,
    value: String,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Definition {
    name: String,
    description: String,
    instructions: String,
}

#[derive(Default, Deserialize)]
#[serde(expecting = "an object")]
struct List {
    cwd: Option<PathBuf>,
    cursor: Option<String>,
}

impl Server {
    fn receive(&mut self, mut message: Value) {
        let id = message.get("id").cloned();
        let usable_id = id.as_ref().filter(|id| id.is_string() || id.is_number());
        let is_response = message.get("result").or(message.get("error")).is_some();
        let method = match message["method"].as_str() {
            None if is_response => return self.client.answered(message),
            Some(method)
                if message["jsonrpc"] == "2.0"
                    && id.as_ref().is_none_or(|id| id.is_null() || usable_id.is_some()) =>
            {
                method.to_owned()
            }
            _ => {
                let cause = "the message is not a JSON-RPC 2.0 request";
                return self.refuse(usable_id.unwrap_or(&Value::Null), rpc::INVALID_REQUEST, cause);
            }
        };
        let params = message["params"].take();
        let Some(id) = id else {
            if method == "session/cancel" {
                let _ = self.forward(&params, Request::Cancel);
            }
            return;
        };
        if let Some(outcome) = self.dispatch(&id, &method, params).transpose() {
            self.client.respond(&id, outcome);
        }
    }

    /// `None` if a task will answer.
    fn dispatch(&mut self, id: &Value, method: &str, params: Value) -> Result<Option<Value>, Fault> {
        match method {
            "initialize" => return self.initialize(parse(&params)?).map(Some),
            "authenticate" => return Ok(Some(json!({}))),
            "session/new" => self.open(id, new_id(), parse(&params)?, Opening::New)?,
            "session/load" | "session/resume" => {
                let opening = if method == "session/load" { Opening::Replayed } else { Opening::Resumed };
                self.open(id, parse::<Named>(&params)?.session_id, parse(&params)?, opening)?;
            }
            "session/list" => self.list(id, parse::<Option<List>>(&params)?.unwrap_or_default())?,
            "session/cancel" => return self.forward(&params, Request::Cancel).map(|()| Some(json!({}))),
            _ => {
                let Some(request) = Request::parse(method, id, &params) else {
                    return Err(Fault::new(
                        rpc::METHOD_NOT_FOUND,
                        format!("there is no method `{}`", clip(method, 80)),
                    ));
                };
                self.forward(&params, request?)?;
            }
        }
        Ok(None)
    }

    fn initialize(&self, request: Initialize) -> Result<Value, Fault> {
        let _ = self.client.capabilities.set(request.client_capabilities);
        let saves = self.setup.session_dir().is_some();
        let mut sessions = json!({"close": {}, "additionalDirectories": {}});
        for capability in ["list", "resume", "title"].into_iter().filter(|_| saves) {
            sessions[capability] = json!({});
        }
        Ok(json!({
            "protocolVersion": request.protocol_version.min(PROTOCOL_VERSION),
            "agentCapabilities": {
                "loadSession": saves,
                "promptCapabilities": {"image": true, "embeddedContext": true},
                "mcpCapabilities": {"http": true, "sse": true},
                "sessionCapabilities": sessions,
            },
            "authMethods": [],
            "agentInfo": {
                "name": "strands",
                "title": self.setup.profile.display_name(),
                "version": env!("CARGO_PKG_VERSION"),
            },
            "_meta": {DEFINITION: true},
        }))
    }

    fn open(&mut self, id: &Value, session_id: String, request: Open, opening: Opening) -> Result<(), Fault> {
        let invalid = |cause: &str| {
            Fault::new(rpc::INVALID_PARAMS, format!("session `{}` {cause}", clip(&session_id, 80)))
        };
        if !is_session_id(&session_id) {
            return Err(invalid("has an id that is not made of a-z, 0-9, `_` and `-`"));
        }
        self.sessions.retain(|_, session| !session.is_closed());
        if self.sessions.contains_key(&session_id) {
            return Err(invalid("is already open"));
        }
        let mut setup = self.setup_for(request)?;
        if opening != Opening::New && !saved::Session::exists_for(&setup, &session_id)? {
            let place = setup.host.workspace.display();
            return Err(Fault::new(
                rpc::NOT_FOUND,
                format!("no session `{session_id}` is saved for `{place}`"),
            ));
        }
        setup.profile.session.0.iter_mut().for_each(|session| session.id = Some(session_id.clone()));
        setup.parts.tool_sandbox = editor::buffers(&self.client, &session_id);

        let (sender, requests) = mpsc::unbounded_channel();
        self.sessions.insert(session_id.clone(), sender);
        let (client, models, ended) = (self.client.clone(), self.models.clone(), self.lines.ended.clone());
        let launch = Launch { request_id: id.clone(), session_id, opening, client, models, ended, requests };
        self.tasks.spawn(launch.run(Box::new(setup)));
        Ok(())
    }

    fn setup_for(&self, request: Open) -> Result<Setup, Fault> {
        let mut setup = self.setup.clone();
        setup.host.workspace = directory(&request.cwd)?;
        for path in request.additional_directories.iter().flatten() {
            setup.options.allow_write.push(directory(path)?);
        }
        for server in request.mcp_servers.into_iter().flatten() {
            let name = server.name.clone();
            if setup.options.mcp_servers.insert(name.clone(), server.entry()?).is_some() {
                return Err(Fault::new(rpc::INVALID_PARAMS, format!("two MCP servers are called `{name}`")));
            }
        }
        if let Some(Definition { name, description, instructions }) = parse(&request.meta[DEFINITION])? {
            let profile = &mut setup.profile;
            (profile.name, profile.description, profile.instructions) =
                (Some(name), description, instructions);
        }
        Ok(setup)
    }

    fn list(&mut self, id: &Value, List { cwd, cursor }: List) -> Result<(), Fault> {
        let start = cursor.map_or(Ok(0), |cursor| cursor.parse::<usize>());
        let start = start.map_err(|_| Fault::new(rpc::INVALID_PARAMS, "the cursor is not one of ours"))?;
        let (mut setup, client, id) = (self.setup.clone(), self.client.clone(), id.clone());
        if let Some(cwd) = &cwd {
            setup.host.workspace = directory(cwd)?;
        }
        self.tasks.spawn_blocking(move || {
            let mut entries = match saved::catalog(&setup) {
                Ok(entries) => entries,
                Err(error) => return client.respond(&id, Err(error.into())),
            };
            entries.retain(|entry| cwd.is_none() || entry.workspace == setup.host.workspace);
            let page: Vec<_> =
                entries.iter().skip(start).take(PAGE).map(|entry| listed(entry, cwd.as_deref())).collect();
            let next = Some(start.saturating_add(PAGE)).filter(|&next| next < entries.len());
            let result = json!({"sessions": page, "nextCursor": next.map(|next| next.to_string())});
            client.respond(&id, Ok(rpc::known(result)));
        });
        Ok(())
    }

    fn forward(&self, params: &Value, request: Request) -> Result<(), Fault> {
        let session_id = params["sessionId"].as_str();
        let session_id =
            session_id.ok_or_else(|| Fault::new(rpc::INVALID_PARAMS, "`sessionId` must be a string"))?;
        let sent = self.sessions.get(session_id).and_then(|session| session.send(request).ok());
        sent.ok_or_else(|| {
            Fault::new(rpc::NOT_FOUND, format!("session `{}` is not open", clip(session_id, 80)))
        })
    }

    fn refuse(&self, id: &Value, code: i32, cause: impl std::fmt::Display) {
        self.client.respond(id, Err(Fault::new(code, cause)));
    }
}

impl McpServer {
    /// The server as a configuration file would define it.
    fn entry(self) -> Result<Value, Fault> {
        let object = |pairs: Vec<Pair>| {
            pairs.into_iter().map(|pair| (pair.name, pair.value.into())).collect::<Map<_, _>>()
        };
        match (self.r#type.as_deref(), self.command, self.url) {
            (None | Some("stdio"), Some(command), _) => {
                Ok(json!({"command": command, "args": self.args, "env": object(self.env)}))
            }
            (Some(kind @ ("http" | "sse")), _, Some(url)) => {
                Ok(json!({"type": kind, "url": url, "headers": object(self.headers)}))
            }
            _ => {
                let cause = format!(
                    "MCP server `{}` needs a `command`, or a `url` and the `type` http or sse",
                    self.name
                );
                Err(Fault::new(rpc::INVALID_PARAMS, cause))
            }
        }
    }
}

/// `cwd` is the workspace as the client spells it, which may be through a link.
fn listed(entry: &CatalogEntry, cwd: Option<&Path>) -> Value {
    rpc::known(json!({
        "sessionId": entry.id,
        "cwd": cwd.unwrap_or(&entry.workspace).to_string_lossy(),
        "title": Some(entry.title()).filter(|title| !title.is_empty()),
        "updatedAt": jiff::Timestamp::try_from(entry.modified).ok().map(|time| format!("{time:.3}")),
    }))
}

fn directory(path: &Path) -> Result<PathBuf, Fault> {
    let refuse =
        |cause: &dyn std::fmt::Display| Fault::invalid(Error::file("use the directory", path, cause));
    if path.is_relative() {
        return Err(refuse(&"the path is not absolute"));
    }
    // The trailing dot makes a file fail as "not a directory".
    path.join(".").canonicalize().map_err(|error| refuse(&error))
}

fn is_session_id(id: &str) -> bool {
    let is_plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    id.len() <= MAX_ID_LEN
        && id.starts_with(is_plain)
        && id.chars().all(|c| is_plain(c) || c == '_' || c == '-')
}

/// A version 4 UUID.
fn new_id() -> String {
    let (a, b, c, d, e) = (
        fastrand::u32(..),
        fastrand::u16(..),
        fastrand::u16(..0x1000),
        fastrand::u16(0x8000..0xc000),
        fastrand::u64(..1 << 48),
    );
    format!("{a:08x}-{b:04x}-4{c:03x}-{d:04x}-{e:012x}")
}
