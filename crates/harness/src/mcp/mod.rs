//! MCP servers in a session: where they are configured, which are trusted, and what state they are in.

mod elicitation;
mod entry;
mod prompts;
mod servers;
mod sources;
mod stand_in;
mod trust;
mod variables;

use std::sync::Arc;

pub use elicitation::{Elicitation, Field};
pub use prompts::PromptCommand;
pub(crate) use servers::Servers;
pub(crate) use sources::Plan;
use strands_core::text::clip;
use strands_http::Client;
use strands_mcp::ServerConfig;
pub use strands_mcp::{Answer, Login, Question};
use strands_storage::LocalFileStorage;
pub use trust::Project;

use crate::link::Link;
use crate::secrets::Secrets;
use crate::{Error, Result, Setup};

/// What became of the configuration. Servers and files wrote much of its text, so escape it before display.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Status {
    /// In the order of their names.
    pub servers: Vec<ServerStatus>,
    /// A sentence for each file, server, key or tool that was passed over.
    pub skipped: Vec<String>,
}

/// One configured server.
#[derive(Debug, Clone, PartialEq)]
pub struct ServerStatus {
    /// Its name in the configuration.
    pub name: String,
    /// The path of the file that defines it, `profile`, or `client` for [`Options::mcp_servers`](crate::Options).
    pub source: String,
    /// How starting it went.
    pub state: State,
    /// By the names that the model knows.
    pub tools: Vec<String>,
    /// Its prompts, as slash commands.
    pub prompts: Vec<PromptCommand>,
}

/// How starting a server went.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum State {
    /// If the connection is lost, the next call makes a new one.
    Connected,
    /// The configuration switches it off, so it was not started.
    Disabled,
    /// It is tried again at each reconfiguration.
    NeedsSignIn,
    /// With the rest of a sentence that begins with the server's name.
    Failed(String),
}

impl ServerStatus {
    /// A few lines for a person.
    pub fn describe(&self) -> Vec<String> {
        const DESCRIPTION_CHARS: usize = 80;
        let Self { name, source, state, tools, prompts } = self;
        let state = match state {
            State::Connected => "connected".into(),
            State::Disabled => "disabled".into(),
            State::NeedsSignIn => format!("needs `strands mcp login {name}`"),
            State::Failed(cause) => format!("failed: it {cause}"),
        };
        let mut lines = vec![format!("{name}: {state}"), format!("  from: {source}")];
        if !tools.is_empty() {
            lines.push(format!("  tools: {}", tools.join(", ")));
        }
        lines.extend(prompts.iter().map(|prompt| {
            let usage = format!("{} {}", prompt.command, prompt.arguments);
            let line =
                format!("  prompt: {}  {}", usage.trim_end(), clip(&prompt.description, DESCRIPTION_CHARS));
            line.trim_end().to_owned()
        }));
        lines
    }
}

/// Starts the configured servers, sees what they offer, and ends them.
pub async fn probe(setup: &Setup) -> Result<Status> {
    let mut plan = Plan::load(setup)?;
    plan.servers.values_mut().for_each(|planned| planned.required = false);
    let secrets = Arc::new(Secrets::new(setup).with(&plan.secrets));
    // The status holds every warning.
    let (link, _) = Link::open(Secrets::clone(&secrets));
    let servers =
        Servers::start(plan, setup, (&Client::new(setup.host.env.clone()), &link, &secrets), None).await?;
    let status = servers.status();
    servers.close().await;
    Ok(status)
}

/// Begins signing in to the server called `name`.
pub async fn login(setup: &Setup, name: &str) -> Result<Login> {
    let host = client_host(setup, &Client::new(setup.host.env.clone()));
    Ok(Login::start(&configured(setup, name)?, &host).await?)
}

/// Forgets the tokens of the server called `name`, and says whether there were any.
pub async fn logout(setup: &Setup, name: &str) -> Result<bool> {
    let host = client_host(setup, &Client::new(setup.host.env.clone()));
    Ok(strands_mcp::logout(&configured(setup, name)?, &host).await?)
}

fn configured(setup: &Setup, name: &str) -> Result<ServerConfig> {
    let problem = match Plan::load(setup)?.servers.remove(name).map(|planned| planned.config) {
        Some(Some(Ok(config))) => return Ok(config),
        Some(Some(Err(cause))) => format!("cannot be used: {cause}"),
        Some(None) => "is disabled".into(),
        None => "is not configured".into(),
    };
    Err(Error::new(format!("MCP server `{name}` {problem}")).hint(SEE_LIST))
}

fn client_host(setup: &Setup, http: &Client) -> strands_mcp::Host {
    strands_mcp::Host {
        roots: vec![setup.host.workspace.clone()],
        tokens: Some(Arc::new(LocalFileStorage::new(setup.host.state_dir().join("cli/mcp-tokens")))),
        ..strands_mcp::Host::new(setup.host.env.clone(), http.clone())
    }
}

const SEE_LIST: &str = "`strands mcp list` shows each server and where it is configured";

impl From<strands_mcp::Error> for Error {
    fn from(error: strands_mcp::Error) -> Self {
        Self::new(error).hint(SEE_LIST)
    }
}
