//! The subcommands. Each takes the agent's flags too.

mod models;
mod sessions;

use clap::Subcommand;
use strands_harness::{Result, Setup};

#[derive(Subcommand)]
pub(crate) enum Command {
    /// List the models that providers offer
    Models(models::Args),
    /// List this workspace's saved sessions, newest first
    Sessions,
}

pub(crate) async fn run(command: Command, setup: Setup) -> Result<()> {
    match command {
        Command::Models(args) => models::run(args, &setup).await,
        Command::Sessions => sessions::run(&setup),
    }
}
