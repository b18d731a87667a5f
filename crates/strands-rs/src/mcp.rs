//! Tools from MCP servers.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::try_join_all;
use regex::Regex;
use strands_core::text::error_chain;
use strands_core::{Env, Tool};
use strands_mcp::{Host, Program, Remote, Server, ServerConfig, Toolset, Transport};

use crate::{Error, Result};

/// An MCP server whose tools an agent gets. The connection lasts for as long as any of its tools does.
#[derive(Clone)]
#[must_use]
pub struct McpServer {
    /// A command, or with no `args` an address.
    target: String,
    args: Option<Vec<String>>,
    env: BTreeMap<String, String>,
    dir: Option<PathBuf>,
    headers: BTreeMap<String, String>,
    prefix: String,
    only: Option<Vec<String>>,
    except: Vec<String>,
    timeout: Option<Duration>,
}

impl McpServer {
    /// A program that is started, and spoken to on its standard input and output.
    pub fn stdio(command: impl Into<String>, args: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { args: Some(args.into_iter().map(Into::into).collect()), ..Self::http(command) }
    }

    /// A server at this address, on streamable HTTP or on HTTP with SSE.
    pub fn http(url: impl Into<String>) -> Self {
        let (env, dir, headers, prefix, only, except, timeout) = Default::default();
        Self { target: url.into(), args: None, env, dir, headers, prefix, only, except, timeout }
    }

    /// Sets a variable for the program. Of this process's own, it gets only the basic ones, such as `PATH`.
    pub fn env(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.env.insert(name.into(), value.into());
        self
    }

    /// Sets the directory in which the program starts.
    pub fn dir(self, dir: impl Into<PathBuf>) -> Self {
        Self { dir: Some(dir.into()), ..self }
    }

    /// Sends a header with each request to the address.
    pub fn header(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
        self.headers.insert(name.into(), value.into());
        self
    }

    /// Names its tools `<prefix>_<name>`.
    pub fn prefix(self, prefix: impl Into<String>) -> Self {
        Self { prefix: prefix.into(), ..self }
    }

    /// Takes only the tools that the server calls by these names.
    pub fn only(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { only: Some(names.into_iter().map(Into::into).collect()), ..self }
    }

    /// Leaves out the tools that the server calls by these names.
    pub fn except(self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self { except: names.into_iter().map(Into::into).collect(), ..self }
    }

    /// Sets how long a call may take. The default is five minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout: Some(timeout), ..self }
    }

    /// Connects and gives the tools, for several agents to share through
    /// [`AgentBuilder::tools`](crate::AgentBuilder::tools).
    pub async fn connect(self) -> Result<Vec<Arc<dyn Tool>>> {
        let env: Env = crate::process_variables();
        let (only, host) = (self.only.clone(), Host::new(env.clone(), strands_http::Client::new(env)));
        let server =
            Server::connect(self.config()?, host).await.map_err(|error| invalid(error_chain(&error)))?;
        let offered = server.tool_definitions();
        if let Some(name) =
            only.iter().flatten().find(|name| !offered.iter().any(|tool| tool["name"] == **name))
        {
            return Err(invalid(format!("the MCP server `{}` has no tool `{name}`", server.name())));
        }
        let Toolset { tools, skipped } = Toolset::new(&[server], &[]);
        skipped.iter().for_each(|reason| tracing::warn!("{reason}"));
        Ok(tools.into_iter().map(|tool| tool as _).collect())
    }

    fn config(self) -> Result<ServerConfig> {
        let (name, transport) = match self.args {
            Some(args) if self.headers.is_empty() => {
                let (command, cwd) = (self.target.clone(), self.dir.unwrap_or_else(|| ".".into()));
                (self.target, Transport::Stdio(Program { command, args, env: self.env, cwd }))
            }
            None if self.env.is_empty() && self.dir.is_none() => {
                let url: strands_mcp::Url =
                    self.target.parse().map_err(|error| invalid(format!("invalid MCP address: {error}")))?;
                // The rest of an address may hold a key.
                let name = url.host_str().unwrap_or_default().to_owned();
                (name, Transport::Http(Remote { headers: self.headers, ..Remote::new(url) }))
            }
            _ => {
                return Err(invalid(
                    "`header` is for an MCP address, and `env` and `dir` for a program".into(),
                ));
            }
        };
        let exactly = |names: Vec<String>| {
            let patterns = names.iter().map(|name| Regex::new(&format!("{}$", regex::escape(name))));
            patterns.collect::<Result<Vec<_>, _>>().map_err(|error| invalid(error.to_string()))
        };
        let mut config = ServerConfig { prefix: self.prefix, ..ServerConfig::new(name, transport) };
        config.filter.allowed = self.only.map(exactly).transpose()?;
        config.filter.rejected = exactly(self.except)?;
        config.timeout = self.timeout.unwrap_or(config.timeout);
        Ok(config)
    }
}

pub(crate) async fn connect(servers: Vec<McpServer>) -> Result<Vec<Arc<dyn Tool>>> {
    Ok(try_join_all(servers.into_iter().map(McpServer::connect)).await?.concat())
}

fn invalid(message: String) -> Error {
    Error::Invalid { message, hint: None }
}
