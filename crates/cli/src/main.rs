//! The `strands` command: arguments, wiring, and the print and plain modes.

mod args;
mod chat;
mod commands;
mod console;
mod context_args;
mod logging;
mod mcp_questions;
mod plain;
mod print;
mod project;
mod protocols;
mod resident;
mod review;
mod setup;
mod signals;
mod telemetry;
mod voice;

use std::io::{self, IsTerminal, Read};
use std::process::ExitCode;

use args::{Cli, OutputFormat};
use strands_harness::permissions::PermissionMode;
use strands_harness::{Error, Result};
use tokio::runtime::Runtime;

/// Far above what any model's window holds.
const MAX_REQUEST_BYTES: u64 = 64 << 20;

fn main() -> ExitCode {
    resident::release_loader_pages();
    strands_tools::run_code_worker_if_asked();
    run().unwrap_or_else(|error| {
        console::report(&error);
        if args::names_eval() { commands::eval::BAD_INPUT.into() } else { ExitCode::FAILURE }
    })
}

fn run() -> Result<ExitCode> {
    let Some((cli, command)) = args::parse()? else { return Ok(ExitCode::SUCCESS) };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(|error| Error::new(format!("cannot start: {error}")))?;
    let status = run_mode(cli, command, &runtime);
    // A thread that waits for input or for a name server must not hold up the exit.
    runtime.shutdown_background();
    status
}

fn run_mode(mut cli: Cli, command: Option<commands::Command>, runtime: &Runtime) -> Result<ExitCode> {
    if cli.fabric_adapter {
        // Before the user's configuration is read, since it must have no effect here.
        let host = setup::host(&cli.agent)?;
        return runtime
            .block_on(protocols::run(async |connection| strands_acp::serve_fabric(host, connection).await));
    }
    if let Some(outcome) = command.as_ref().and_then(commands::run_unconfigured) {
        return outcome.map(|()| ExitCode::SUCCESS);
    }
    let prints = cli.print || cli.apply || cli.output_format.is_some() || !io::stdin().is_terminal();
    let is_full_screen = command.is_none() && !prints && !cli.acp_server && chat::has_screen();
    if cli.setup && !is_full_screen {
        return Err(Error::new("--setup needs a terminal, and takes no subcommand")
            .hint("run `strands --setup` in one, or edit ~/.strands/cli/config.json"));
    }
    cli.agent.in_setup = cli.setup;
    let usual_mode = if is_full_screen { PermissionMode::Default } else { PermissionMode::Auto };
    let (mut setup, origin) = setup::gather(&cli.agent, usual_mode)?;
    if let Some(threads) = setup.local_thread_limit() {
        // SAFETY: the process has no other thread yet.
        unsafe { std::env::set_var("RAYON_NUM_THREADS", threads.to_string()) };
    }
    logging::start(&setup, is_full_screen)?;
    // The wizard starts the program again before such an agent runs, so removing one needs no trust in it.
    let is_deferred = cli.setup && setup.is_authored();
    if !is_deferred && command.as_ref().is_none_or(commands::Command::runs_agent_code) {
        origin.admit(&cli.agent, &mut setup, !prints && !cli.acp_server)?;
    }

    let _exporting = match command.as_ref().is_none_or(commands::Command::runs_agent_code) {
        true => telemetry::start(&mut setup, is_full_screen)?,
        false => None,
    };

    if let Some(command) = command {
        if !matches!(command, commands::Command::Doctor) {
            setup.options.warnings.drain(..).for_each(|warning| console::warn(&warning));
        }
        runtime.block_on(commands::run(command, setup))
    } else if cli.acp_server {
        runtime.block_on(protocols::run(async |connection| strands_acp::serve(setup, connection).await))
    } else if prints {
        let format = cli.output_format.unwrap_or(OutputFormat::Text);
        let review = review::Review::new(&setup, cli.apply)?;
        runtime.block_on(print::run(setup, print_request(cli)?, format, review))
    } else if is_full_screen {
        setup.options.opens_wizard = cli.setup;
        chat::run(runtime, setup, cli.agent, cli.request.or(cli.prompt))
    } else {
        setup.options.can_ask = true;
        runtime.block_on(plain::run(setup, cli.request.or(cli.prompt)))
    }
}

/// Standard input is read only if no argument holds the request.
fn print_request(cli: Cli) -> Result<String> {
    let request = match cli.request.or(cli.prompt) {
        Some(request) => request,
        None if io::stdin().is_terminal() => String::new(),
        None => piped_text()?,
    };
    if request.trim().is_empty() {
        return Err(Error::new("the request is empty")
            .hint("run `strands -p \"your request\"`, or pipe the request in"));
    }
    Ok(request)
}

fn piped_text() -> Result<String> {
    let mut bytes = Vec::new();
    let read = io::stdin().take(MAX_REQUEST_BYTES + 1).read_to_end(&mut bytes);
    if read.map_err(|error| Error::new(format!("cannot read standard input: {error}")))? as u64
        > MAX_REQUEST_BYTES
    {
        return Err(Error::new(format!("the piped request is larger than {} MiB", MAX_REQUEST_BYTES >> 20))
            .hint("save it in a file, and ask the agent to search that"));
    }
    let text = strands_core::text::decode(&bytes).map_err(|error| {
        Error::new(format!("cannot read the piped request: {error}"))
            .hint("convert it first, for instance with `iconv -t UTF-8`")
    })?;
    Ok(text.trim().to_owned())
}
