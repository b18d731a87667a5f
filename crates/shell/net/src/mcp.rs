//! The shell's MCP servers. Each starts when it is first used, and runs until the shell is dropped.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, OnceLock};

use serde_json::Value;
use strands_core::lock;
use strands_mcp::{Failure, Host, Program, Server, ServerConfig, Transport};
use strands_shell_kit::{Error, Grants, McpServer, Result};
use tokio::sync::OnceCell;

use crate::reactor::Reactor;
use crate::redact::Redactor;

#[derive(Default)]
struct Servers {
    by_name: Mutex<BTreeMap<String, Arc<OnceCell<Arc<Server>>>>>,
    reactor: OnceLock<Arc<Reactor>>,
}

/// The names of a server's tools.
pub fn tools(grants: &Grants, server: &McpServer) -> Result<Vec<String>> {
    let definitions = connect(grants, server)?.tool_definitions();
    Ok(definitions.iter().filter_map(|tool| Some(tool["name"].as_str()?.to_owned())).collect())
}

/// Calls a tool, and gives the result as MCP defines it.
pub fn call(grants: &Grants, server: &McpServer, tool: &str, arguments: Value) -> Result<Value> {
    let (server, tool) = (connect(grants, server)?, tool.to_owned());
    let result = Reactor::of(grants).run(async move { server.call_tool(&tool, arguments).await })?;
    let mut result = result.map_err(|error| explain(error, grants))?;
    redact(&mut result, &redactor(grants));
    Ok(result)
}

fn connect(grants: &Grants, server: &McpServer) -> Result<Arc<Server>> {
    let servers = grants.shared::<Servers>();
    let slot = lock(&servers.by_name).entry(server.name.clone()).or_default().clone();
    if let Some(connected) = slot.get() {
        return Ok(connected.clone());
    }
    let env = crate::host_env();
    // The configuration has no key for variables, so a server finds its tokens among the host's.
    let program = Program {
        command: server.command.clone(),
        args: server.args.clone(),
        env: env.iter().map(|(name, value)| (name.to_owned(), value.to_owned())).collect(),
        cwd: ".".into(),
    };
    let config = ServerConfig::new(&server.name, Transport::Stdio(program));
    let host = Host::new(env.clone(), strands_http::Client::new(env));
    let start = async move { slot.get_or_try_init(|| Server::connect(config, host)).await.cloned() };
    servers.reactor.get_or_init(|| Reactor::of(grants)).run(start)?.map_err(|error| explain(error, grants))
}

/// Leaves out what the server wrote to its standard error, which belongs to the host.
fn explain(mut error: strands_mcp::Error, grants: &Grants) -> Error {
    match &mut error.failure {
        Failure::Closed(detail) => detail.truncate(detail.find(';').unwrap_or(detail.len())),
        Failure::Timeout(_, detail) => detail.clear(),
        _ => {}
    }
    Error::new(redactor(grants).text(&error.to_string()))
}

fn redactor(grants: &Grants) -> Redactor {
    let mut redactor = Redactor::default();
    grants.credentials.iter().for_each(|credential| redactor.add(&credential.secret));
    redactor
}

fn redact(value: &mut Value, redactor: &Redactor) {
    match value {
        _ if redactor.is_empty() => {}
        Value::String(text) => *text = redactor.text(text),
        Value::Array(items) => items.iter_mut().for_each(|item| redact(item, redactor)),
        Value::Object(fields) => fields.values_mut().for_each(|field| redact(field, redactor)),
        _ => {}
    }
}

impl Drop for Servers {
    fn drop(&mut self) {
        let Some(reactor) = self.reactor.take() else { return };
        let Ok(handle) = reactor.handle().cloned() else { return };
        let servers = std::mem::take(&mut *lock(&self.by_name));
        handle.spawn(async move {
            for server in servers.values().filter_map(|slot| slot.get()) {
                server.shutdown().await;
            }
            // The runtime had to last until here.
            drop(reactor);
        });
    }
}
