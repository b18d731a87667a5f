//! `strands mcp`.

use std::io::{self, IsTerminal};
use std::process::{Command, Stdio};

use clap::Subcommand;
use strands_harness::mcp::{self, Project, ServerStatus};
use strands_harness::{Error, Result, Setup};

use crate::console::{self, say};
use crate::mcp_questions::{TRUST_QUESTION, introduce, is_yes};

const OPENER: &str = if cfg!(target_os = "macos") { "open" } else { "xdg-open" };
const DISCOVERY_OFF: &str = "MCP discovery is off, so only the profile's servers and --mcp-config files count; \
                             it needs `settings.mcpDiscovery` true and STRANDS_CLI_MCP_DISCOVERY unset";

#[derive(Subcommand)]
pub(crate) enum Action {
    /// Start the configured servers, and show their state, tools and prompts
    List,
    /// Sign in to a remote server with a browser
    Login { server: String },
    /// Forget a server's sign-in
    Logout { server: String },
    /// Review this project's MCP files, and allow their servers to run
    Trust {
        /// Do not ask
        #[arg(short, long)]
        yes: bool,
        /// Withdraw the trust
        #[arg(long, conflicts_with = "yes")]
        revoke: bool,
    },
}

pub(super) async fn run(action: Action, setup: &Setup) -> Result<()> {
    match action {
        Action::List => list(setup).await,
        Action::Login { server } => login(setup, &server).await,
        Action::Logout { server } => match mcp::logout(setup, &server).await? {
            true => say(&format!("Signed out of {server}.")),
            false => say(&format!("You were not signed in to {server}.")),
        },
        Action::Trust { revoke: true, .. } => {
            Project::inspect(setup).revoke()?;
            say("This project's MCP servers are not trusted.")
        }
        Action::Trust { yes, .. } => trust(setup, yes),
    }
}

async fn list(setup: &Setup) -> Result<()> {
    let status = mcp::probe(setup).await?;
    status.skipped.iter().for_each(|text| console::warn(text));
    if status.servers.is_empty() {
        say("No MCP server is configured.")?;
        if !setup.discovers_mcp() {
            console::warn(DISCOVERY_OFF);
        }
    }
    status.servers.iter().flat_map(ServerStatus::describe).try_for_each(|line| say(&line.replace('\n', " ")))
}

async fn login(setup: &Setup, server: &str) -> Result<()> {
    let login = mcp::login(setup, server).await?;
    say(&format!("To sign in to {server}, open this page:\n{}", login.url()))?;
    if io::stdout().is_terminal() {
        // If there is no browser, the address on the screen is enough.
        let mut opener = Command::new(setup.host.env.get("BROWSER").unwrap_or(OPENER));
        opener.arg(login.url().as_str()).stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        drop(opener.spawn());
    }
    login.finish().await?;
    say(&format!("Signed in to {server}."))
}

fn trust(setup: &Setup, mut agreed: bool) -> Result<()> {
    let project = Project::inspect(setup);
    if !project.needs_trust() {
        return say("This project has no untrusted MCP servers.");
    }
    introduce(&project);
    if !agreed && io::stdin().is_terminal() {
        let line = rustyline::DefaultEditor::new().and_then(|mut editor| editor.readline(TRUST_QUESTION));
        agreed = line.is_ok_and(|line| is_yes(&line));
    }
    if !agreed {
        return Err(Error::new("the project's MCP servers were not trusted")
            .hint("answer y in a terminal, or run `strands mcp trust --yes`"));
    }
    project.trust()?;
    if !setup.discovers_mcp() {
        console::warn(DISCOVERY_OFF);
    }
    say(&format!("Trusted {} until one of its MCP files changes.", setup.host.workspace.display()))
}
