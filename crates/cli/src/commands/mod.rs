//! The subcommands. Each takes the agent's flags too.

mod apply;
mod benchmark;
mod completions;
mod doctor;
pub(crate) mod eval;
mod export;
mod man;
mod mcp;
mod memory;
mod models;
mod optimize;
mod pace;
mod recording;
mod rewind;
mod run;
mod serve;
mod sessions;

use std::process::ExitCode;

use clap::Subcommand;
use strands_harness::{Error, Result, Setup};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// Write, show or discard the changes that wait in a session of --sandbox shell
    Apply(apply::Args),
    /// Print a completion script for a shell
    Completions(completions::Args),
    /// Check the configuration, credentials, sandbox and MCP servers
    Doctor,
    /// Run test cases against the agent, and score its answers
    Eval(Box<eval::Args>),
    /// Print the manual page, in roff
    Man,
    /// Save the agent as a TypeScript, Python or Rust project
    Export(export::Args),
    /// List MCP servers, sign in to them, and trust a project's
    #[command(subcommand)]
    Mcp(mcp::Action),
    /// List, search or forget long-term memories
    #[command(subcommand)]
    Memory(memory::Action),
    /// List the models that providers offer
    Models(models::Args),
    /// Search for a prompt, tool descriptions and skills that score higher on test cases
    Optimize(Box<optimize::Args>),
    /// Restore files and conversation to before a turn
    Rewind(rewind::Args),
    /// Run the graph, swarm or workflow of agents that a file declares
    Run(run::Args),
    /// Serve the agent over HTTP: the AgentCore contract and A2A
    Serve(Box<serve::Args>),
    /// List this workspace's saved sessions, newest first
    Sessions,
    /// Say how to upgrade
    #[command(hide = true)]
    Update,
}

/// Runs a command that describes the program, which a broken configuration must not stop.
pub(crate) fn run_unconfigured(command: &Command) -> Option<Result<()>> {
    match command {
        Command::Completions(args) => Some(completions::run(args)),
        Command::Man => Some(man::run()),
        // Strands has this command. Left out, the word would go to the model as a request.
        Command::Update => Some(Err(Error::new("this program does not update itself")
            .hint("install the new version the way you installed this one"))),
        _ => None,
    }
}

impl Command {
    /// Whether it may start what a project names, such as its MCP servers.
    pub(crate) fn runs_agent_code(&self) -> bool {
        !matches!(
            self,
            Self::Export(_) | Self::Memory(_) | Self::Models(_) | Self::Rewind(_) | Self::Sessions
        )
    }
}

pub(crate) async fn run(command: Command, setup: Setup) -> Result<ExitCode> {
    let done = match command {
        Command::Eval(args) => return eval::run(*args, setup).await,
        Command::Optimize(args) => return optimize::run(*args, setup).await,
        Command::Run(args) => return run::run(args, setup).await,
        Command::Apply(args) => apply::run(args, &setup).await,
        Command::Completions(_) | Command::Man | Command::Update => {
            run_unconfigured(&command).unwrap_or(Ok(()))
        }
        Command::Doctor => doctor::run(&setup).await,
        Command::Export(args) => export::run(args, &setup),
        Command::Mcp(action) => mcp::run(action, &setup).await,
        Command::Models(args) => models::run(args, &setup).await,
        Command::Memory(action) => memory::run(action, &setup),
        Command::Rewind(args) => rewind::run(args, &setup),
        Command::Serve(args) => serve::run(*args, setup).await,
        Command::Sessions => sessions::run(&setup),
    };
    done.map(|()| ExitCode::SUCCESS)
}
