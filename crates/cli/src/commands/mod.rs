//! The subcommands. Each takes the agent's flags too.

mod mcp;
mod models;
mod sessions;

use clap::Subcommand;
use strands_harness::{Result, Setup};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List MCP servers, sign in to them, and trust a project's
    #[command(subcommand)]
    Mcp(mcp::Action),
    /// List the models that providers offer
    Models(models::Args),
    /// List this workspace's saved sessions, newest first
    Sessions,
}

pub(crate) async fn run(command: Command, setup: Setup) -> Result<()> {
    match command {
        Command::Mcp(action) => mcp::run(action, &setup).await,
        Command::Models(args) => models::run(args, &setup).await,
        Command::Sessions => sessions::run(&setup),
    }
}
