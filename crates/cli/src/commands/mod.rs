//! The subcommands. Each takes the agent's flags too.

mod mcp;
mod memory;
mod models;
mod rewind;
mod sessions;

use clap::Subcommand;
use strands_harness::{Result, Setup};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List MCP servers, sign in to them, and trust a project's
    #[command(subcommand)]
    Mcp(mcp::Action),
    /// List, search or forget long-term memories
    #[command(subcommand)]
    Memory(memory::Action),
    /// List the models that providers offer
    Models(models::Args),
    /// Restore files and conversation to before a turn
    Rewind(rewind::Args),
    /// List this workspace's saved sessions, newest first
    Sessions,
}

pub(crate) async fn run(command: Command, setup: Setup) -> Result<()> {
    match command {
        Command::Mcp(action) => mcp::run(action, &setup).await,
        Command::Models(args) => models::run(args, &setup).await,
        Command::Memory(action) => memory::run(action, &setup),
        Command::Rewind(args) => rewind::run(args, &setup),
        Command::Sessions => sessions::run(&setup),
    }
}
