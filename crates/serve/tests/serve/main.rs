//! The server and the client, over loopback, with the harness on a scripted model.

#![allow(clippy::unwrap_used)]

mod a2a;
mod agentcore;
mod bounds;
mod client;
mod isolation;

use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{CancellationToken, Model};
use strands_harness::config::{Config, Profile};
use strands_harness::permissions::PermissionMode;
use strands_harness::{Host, Parts, SandboxMode, Setup};
use strands_http::reqwest::{RequestBuilder, Response};
use strands_serve::{Files, Options, Server};
use strands_testkit::{ScriptedModel, SeenRequest, Step};
use tempfile::TempDir;
use tokio::task::JoinHandle;

const SESSION: &str = "X-Amzn-Bedrock-AgentCore-Runtime-Session-Id";

/// An empty home and workspace.
struct World(TempDir);

struct Served {
    address: SocketAddr,
    client: strands_http::Client,
    stop: CancellationToken,
    ended: JoinHandle<()>,
}

/// The events of a response, one at a time.
struct Events(Response, strands_http::sse::Framer);

impl World {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn dir(&self, name: &str) -> PathBuf {
        std::fs::create_dir_all(self.0.path().join(name)).unwrap();
        self.0.path().join(name).canonicalize().unwrap()
    }

    /// Memory is off, since its calls would use up a script. Writing a file needs approval.
    fn setup(&self, model: Arc<dyn Model>) -> Setup {
        let [workspace, home, temp_dir] = ["workspace", "home", "tmp"].map(|name| self.dir(name));
        let env = [("PATH", "/usr/bin:/bin")].into_iter().collect();
        Setup {
            host: Host { workspace, home, temp_dir, executable: PathBuf::new(), env, opaque_env: Vec::new() },
            config: Config::default(),
            profile: Profile::from_json(&json!({"name": "Tester", "memory": false})).unwrap().0,
            options: strands_harness::Options {
                sandbox: SandboxMode::Workspace,
                permission_mode: PermissionMode::Default,
                ..Default::default()
            },
            parts: Parts { model: Some(model), ..Parts::default() },
        }
    }

    async fn serve(&self, model: Arc<dyn Model>, options: Options) -> Served {
        Served::start(self.setup(model), options).await
    }
}

impl Served {
    async fn start(setup: Setup, options: Options) -> Self {
        Self::of(Server::harness(setup, Files::Separate, options).await.unwrap()).await
    }

    async fn of(server: Server) -> Self {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (address, stop) = (listener.local_addr().unwrap(), CancellationToken::new());
        let signal = stop.clone();
        let ended = tokio::spawn(async move { server.serve(listener, signal).await.unwrap() });
        Self { address, client: strands_http::Client::new(Default::default()), stop, ended }
    }

    fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.address)
    }

    fn get(&self, path: &str) -> RequestBuilder {
        self.client.shared().unwrap().get(self.url(path))
    }

    fn post(&self, path: &str, body: impl ToString) -> RequestBuilder {
        self.client.shared().unwrap().post(self.url(path)).body(body.to_string())
    }

    fn prompt(&self, session: &str, prompt: impl Into<Value>) -> RequestBuilder {
        self.post("/invocations", json!({"prompt": prompt.into()})).header(SESSION, session.as_bytes())
    }

    fn request(&self, method: &str, params: Value) -> RequestBuilder {
        self.post("/", json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params}))
    }

    async fn rpc(&self, method: &str, params: Value) -> Value {
        answer(self.request(method, params)).await.1
    }

    async fn until_status(&self, status: &str) {
        while answer(self.get("/ping")).await.1["status"] != status {}
    }

    async fn stop(self) {
        self.stop.cancel();
        self.ended.await.unwrap();
    }
}

impl Events {
    async fn of(request: RequestBuilder) -> Self {
        Self(request.header("accept", "text/event-stream").send().await.unwrap(), Default::default())
    }

    async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(event) = self.1.next_event().unwrap() {
                return Some(serde_json::from_str(event.data).unwrap());
            }
            let chunk = self.0.chunk().await.unwrap()?;
            self.1.push(&chunk);
        }
    }

    async fn rest(mut self) -> Vec<Value> {
        let mut events = Vec::new();
        while let Some(event) = self.next().await {
            events.push(event);
        }
        events
    }
}

async fn answer(request: RequestBuilder) -> (u16, Value) {
    let response = request.send().await.unwrap();
    (response.status().as_u16(), serde_json::from_slice(&response.bytes().await.unwrap()).unwrap())
}

fn prompts(request: &SeenRequest) -> Vec<String> {
    let own = request.messages.iter().filter(|message| message.role == strands_core::Role::User);
    own.map(|message| message.text()).filter(|text| !text.is_empty()).collect()
}

/// A model that repeats the prompts so far, or the result of a call. It obeys `hang`, `fail` and `TOOL {input}`.
fn parrot() -> Arc<ScriptedModel> {
    ScriptedModel::from_fn(200_000, |request| {
        let (prompts, last) = (prompts(request), request.messages.last().unwrap());
        let prompt = prompts.last().unwrap().as_str();
        let call =
            prompt.split_once(' ').and_then(|(tool, input)| Some((tool, input.parse::<Value>().ok()?)));
        match (last.tool_results().next().filter(|_| last.text().is_empty()), call) {
            (Some(result), _) => Step::text(&format!("{:?}: {}", result.status, result.text())),
            (_, Some((tool, input))) => Step::call(tool, input),
            _ if prompt == "hang" => Step::Hang("So far"),
            _ if prompt == "fail" => Step::error(strands_core::ModelErrorKind::Fatal, "no such model"),
            _ => Step::text(&prompts.join("+")),
        }
    })
}

fn write(path: &str, content: &str) -> String {
    format!("write {}", json!({"path": path, "content": content}))
}
