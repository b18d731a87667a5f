//! `strands-temporal`: a worker, and the commands that start, await and cancel its runs.

#![allow(clippy::print_stderr)]

mod agents;

use std::io::{self, Read, Write};
use std::num::NonZeroU64;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use strands_core::text::{self, error_chain, printable};
use strands_core::{Block, BoxError};
use strands_temporal::{Error, RunOptions, Temporal};
use tokio::signal::unix::{SignalKind, signal};

/// More than a task may have, so that a longer one is refused by its size rather than cut.
const MAX_STDIN_BYTES: u64 = 8 << 20;

/// Runs agents and teams durably on Temporal.
///
/// TEMPORAL_ADDRESS, TEMPORAL_NAMESPACE, TEMPORAL_API_KEY, TEMPORAL_TLS_* and temporal.toml say where the
/// server is, as they do for `temporal`.
#[derive(Parser)]
#[command(name = "strands-temporal", version)]
struct Arguments {
    /// The queue that workers and runs share
    #[arg(long, global = true, default_value = "strands")]
    task_queue: String,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Work on runs until stopped
    Worker(agents::Options),
    /// Start a run, and print its answer
    Run {
        /// `agent`, or the name of a worker's team file without its extension
        name: String,
        /// What to do, or `-` to read that from standard input
        task: String,
        /// The run's id [default: a random one]
        #[arg(long)]
        id: Option<String>,
        /// How many model calls each agent may make
        #[arg(long)]
        max_turns: Option<NonZeroU64>,
        /// Print the run's id, and do not wait
        #[arg(long)]
        detach: bool,
    },
    /// Wait for a run, and print its answer
    Result { id: String },
    /// Stop a run, and wait until its calls have ended
    Cancel { id: String },
}

#[tokio::main]
async fn main() -> ExitCode {
    match execute(Arguments::parse()).await {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {}", printable(&error_chain(&*error)));
            ExitCode::FAILURE
        }
    }
}

async fn execute(Arguments { task_queue, command }: Arguments) -> Result<(), BoxError> {
    let connect = Temporal::connect(&task_queue);
    match command {
        Command::Worker(options) => {
            let registry = options.registry().await?;
            let (temporal, stop) = (connect.await?, stop_signal()?);
            eprintln!("Working on the queue `{task_queue}`: {}", registry.names().join(", "));
            Ok(temporal.work(registry, stop).await?)
        }
        Command::Run { name, task, id, max_turns, detach } => {
            let (task, temporal) = (read_task(task)?, connect.await?);
            let options = RunOptions { id, max_turns: max_turns.map(NonZeroU64::get) };
            let id = temporal.start(&name, vec![Block::Text(task)], options).await?;
            if detach {
                return print(&id);
            }
            eprintln!("Started `{}`. It goes on if you leave.", printable(&id));
            print(&temporal.result(&id).await?)
        }
        Command::Result { id } => print(&connect.await?.result(&id).await?),
        Command::Cancel { id } => {
            let temporal = connect.await?;
            temporal.cancel(&id).await?;
            match temporal.result(&id).await {
                Err(Error::Cancelled(_)) => Ok(()),
                Ok(_) | Err(Error::Failed(..)) => Err(format!("the run `{id}` had already ended").into()),
                Err(error) => Err(error.into()),
            }
        }
    }
}

fn read_task(mut task: String) -> Result<String, BoxError> {
    if task == "-" {
        let mut bytes = Vec::new();
        io::stdin().take(MAX_STDIN_BYTES).read_to_end(&mut bytes)?;
        task = text::decode_lossy(&bytes).into_owned();
    }
    if task.trim().is_empty() { Err("the task is empty".into()) } else { Ok(task) }
}

fn print(text: &str) -> Result<(), BoxError> {
    Ok(writeln!(io::stdout(), "{}", printable(text))?)
}

/// Ready at the first SIGINT or SIGTERM. The second ends the process.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    let (stop, stopped) = tokio::sync::oneshot::channel::<()>();
    tokio::spawn(async move {
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        eprintln!("Finishing the calls that have begun. Another signal cuts them short.");
        drop(stop);
        tokio::select! { _ = interrupt.recv() => {}, _ = terminate.recv() => {} }
        std::process::exit(130);
    });
    Ok(async { drop(stopped.await) })
}
