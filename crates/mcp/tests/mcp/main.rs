#![allow(clippy::unwrap_used)]

mod content;
mod http;
mod oauth;
mod protocol;
mod stdio;
mod tools;

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::{Agent, Env, Run, Tool, ToolOutput};
use strands_mcp::{Host, Remote, Server, ServerConfig, Toolset, Transport};
use strands_testkit::{self as testkit, Request, Response, ScriptedModel};

/// Long enough for anything that should happen at once, on a loaded machine.
const PATIENCE: Duration = Duration::from_secs(60);

fn host() -> Host {
    let path = std::env::var("PATH").unwrap();
    let env: Env = [("PATH", path.as_str()), ("ANTHROPIC_API_KEY", "secret")].into_iter().collect();
    Host::new(env.clone(), strands_http::Client::new(env))
}

fn remote(name: &str, mock: &testkit::Server) -> ServerConfig {
    ServerConfig::new(name, Transport::Http(Remote::new(format!("{}/mcp", mock.url()).parse().unwrap())))
}

fn remote_mut(config: &mut ServerConfig) -> &mut Remote {
    let Transport::Http(remote) = &mut config.transport else { panic!("a local server") };
    remote
}

/// Answers a streamable HTTP request. `script` has the first say, given the method and parameters.
fn serve(request: &Request, script: impl Fn(&str, &Value) -> Option<Value>) -> Response {
    if request.method != "POST" {
        return Response::new(405, "text/plain", "");
    }
    let message = request.json();
    let (Some(id), Some(method)) = (message.get("id"), message["method"].as_str()) else {
        return Response::new(202, "text/plain", "");
    };
    let result = script(method, &message["params"]).or_else(|| match method {
        "initialize" => Some(initialized(json!({"tools": {}}))),
        "tools/list" => Some(json!({"tools": [{"name": "t", "inputSchema": {"type": "object"}}]})),
        "tools/call" => Some(text_result("ok")),
        _ => None,
    });
    let error = json!({"jsonrpc": "2.0", "id": id, "error": {"code": -32601, "message": "no such method"}});
    Response::json(200, &result.map_or(error, |result| json!({"jsonrpc": "2.0", "id": id, "result": result})))
}

fn mock(script: impl Fn(&str, &Value) -> Option<Value> + Send + Sync + 'static) -> testkit::Server {
    testkit::Server::new(move |request| serve(request, &script))
}

fn initialized(capabilities: Value) -> Value {
    json!({"protocolVersion": "2025-11-25", "capabilities": capabilities, "serverInfo": {"name": "m", "version": "1"}})
}

fn text_result(text: &str) -> Value {
    json!({"content": [{"type": "text", "text": text}]})
}

/// The parameters of each message with this method that a mock was sent, without `_meta`.
fn sent(mock: &testkit::Server, method: &str) -> Vec<Value> {
    let messages =
        mock.requests().into_iter().filter_map(|request| serde_json::from_slice(&request.body).ok());
    let params = messages.filter(|message: &Value| message["method"] == method).map(|mut message| {
        message["params"].as_object_mut().map(|params| params.shift_remove("_meta"));
        message["params"].take()
    });
    params.collect()
}

async fn connect(config: ServerConfig) -> Arc<Server> {
    Server::connect(config, host()).await.unwrap()
}

async fn connect_error(config: ServerConfig, host: Host) -> String {
    Server::connect(config, host).await.err().unwrap().to_string()
}

fn names(servers: &[Arc<Server>]) -> Vec<String> {
    Toolset::new(servers, &["shell"]).tools.iter().map(|tool| tool.spec().name.clone()).collect()
}

/// Calls a tool as an agent would.
async fn call(server: &Arc<Server>, name: &str, input: Value) -> Result<ToolOutput, String> {
    call_in(&Agent::builder(ScriptedModel::new([])).build(), &Run::default(), server, name, input).await
}

async fn call_in(
    agent: &Agent,
    run: &Run,
    server: &Arc<Server>,
    name: &str,
    input: Value,
) -> Result<ToolOutput, String> {
    let tools = Toolset::new(std::slice::from_ref(server), &[]).tools;
    let tool = tools.iter().find(|tool| tool.spec().name == name).unwrap();
    tool.call(agent.tool_context("call", run), input).await.map_err(|error| error.0)
}

fn said(text: &str) -> Result<ToolOutput, String> {
    Ok(text.to_owned().into())
}

/// Waits for something that another process or task does, and that raises no event here.
async fn until(condition: impl Fn() -> bool) {
    let poll = async {
        while !condition() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    };
    tokio::time::timeout(PATIENCE, poll).await.unwrap();
}
