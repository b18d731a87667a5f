//! How to reach a server, and what this side offers it. None of it is `Debug`, since it holds secrets.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use regex::Regex;
use strands_core::{Env, Storage};
use url::Url;

use crate::Elicitor;

/// One server.
#[derive(Clone)]
pub struct ServerConfig {
    pub name: String,
    pub transport: Transport,
    /// Tools are named `<prefix>_<tool>`, or keep their names if this is empty.
    pub prefix: String,
    pub filter: ToolFilter,
    /// How long the server may take to start and say what it offers.
    pub startup_timeout: Duration,
    /// How long a request may go without an answer or a report of progress.
    pub timeout: Duration,
    /// Lets the server run calls as tasks. A tool that works in no other way runs as one regardless.
    pub tasks: Option<Tasks>,
    /// Lets the server use the agent's model while one of its tools runs.
    pub sampling: bool,
}

/// Where a server is.
#[derive(Clone)]
#[allow(clippy::large_enum_variant, reason = "there is one for each server")]
pub enum Transport {
    Stdio(Program),
    Http(Remote),
}

/// A server that runs as a child process.
#[derive(Clone)]
pub struct Program {
    pub command: String,
    pub args: Vec<String>,
    /// Added to the few variables that are inherited, such as `PATH` and `HOME`.
    pub env: BTreeMap<String, String>,
    pub cwd: PathBuf,
}

/// A server behind a URL.
#[derive(Clone)]
pub struct Remote {
    pub url: Url,
    /// An `Authorization` header turns OAuth off.
    pub headers: BTreeMap<String, String>,
    /// `None` tries streamable HTTP and then SSE.
    pub protocol: Option<HttpProtocol>,
    pub auth: Auth,
}

/// The two ways to carry MCP over HTTP.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum HttpProtocol {
    Streamable,
    Sse,
}

/// How to get a token when a server asks for one.
#[derive(Clone, Default)]
pub struct Auth {
    /// Whether the client's id and secret are enough. If not, a person signs in with [`Login`](crate::Login).
    pub client_credentials: bool,
    /// Without one, signing in registers a client.
    pub client_id: Option<String>,
    pub client_secret: Option<String>,
    /// Empty asks for what the server suggests.
    pub scopes: Vec<String>,
    /// The only authorization server that may see the secret.
    pub issuer: Option<String>,
    /// The loopback port that the browser returns to. 0 picks a free one.
    pub callback_port: u16,
}

/// Which tools to offer, by the server's names for them.
#[derive(Debug, Clone, Default)]
pub struct ToolFilter {
    /// `None` allows all.
    pub allowed: Option<Vec<Regex>>,
    pub rejected: Vec<Regex>,
}

/// Bounds on a call that runs as a task.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Tasks {
    /// How long the server is asked to keep the task.
    pub ttl: Duration,
    /// How long to wait for its result.
    pub poll_timeout: Duration,
}

/// What all servers share.
#[derive(Clone)]
pub struct Host {
    pub env: Env,
    pub http: strands_http::Client,
    /// The directories that servers are told to work in.
    pub roots: Vec<PathBuf>,
    /// Where OAuth tokens are kept.
    pub tokens: Option<Arc<dyn Storage>>,
    /// Without one, servers are told that they cannot ask the user anything.
    pub elicitor: Option<Arc<dyn Elicitor>>,
}

impl ServerConfig {
    /// A server whose name is also its prefix.
    pub fn new(name: impl Into<String>, transport: Transport) -> Self {
        let name = name.into();
        Self {
            prefix: name.clone(),
            name,
            transport,
            filter: ToolFilter::default(),
            startup_timeout: Duration::from_secs(30),
            timeout: Duration::from_secs(300),
            tasks: None,
            sampling: false,
        }
    }
}

impl Remote {
    /// A server that needs no headers.
    pub fn new(url: Url) -> Self {
        Self { url, headers: BTreeMap::new(), protocol: None, auth: Auth::default() }
    }
}

impl ToolFilter {
    /// Patterns match from the start of the name.
    pub(crate) fn admits(&self, name: &str) -> bool {
        let matches = |patterns: &Vec<Regex>| {
            patterns.iter().any(|pattern| pattern.find(name).is_some_and(|found| found.start() == 0))
        };
        self.allowed.as_ref().is_none_or(matches) && !matches(&self.rejected)
    }
}

impl Default for Tasks {
    fn default() -> Self {
        Self { ttl: Duration::from_secs(60), poll_timeout: Duration::from_secs(300) }
    }
}

impl Host {
    /// A host with no roots, no stored tokens and nobody to ask.
    pub fn new(env: Env, http: strands_http::Client) -> Self {
        Self { env, http, roots: Vec::new(), tokens: None, elicitor: None }
    }
}
