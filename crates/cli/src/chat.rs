//! Starts the full-screen chat.

use std::io::{self, IsTerminal};
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};
use std::sync::Arc;

use strands_harness::permissions::PermissionMode;
use strands_harness::{Error, Result, Setup};
use tokio::runtime::Runtime;
use tokio::sync::{mpsc, oneshot};

use crate::args::AgentArgs;
use crate::signals::Signals;
use crate::{console, project, setup, voice};

/// Whether standard output is a terminal that can be drawn on.
pub(crate) fn has_screen() -> bool {
    io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|name| name != "dumb")
}

/// The screen gets this thread, and the sessions another.
pub(crate) fn run(
    runtime: &Runtime,
    setup: Setup,
    args: AgentArgs,
    request: Option<String>,
) -> Result<ExitCode> {
    let mut setup = on_screen(setup);
    let (backend, agent_flag) = (setup.parts.backend.clone(), project::flag(&args));
    let tracer = setup.parts.tracer.clone();
    setup.parts.regather = Some(Arc::new(move |config| {
        let (mut setup, _) = setup::gather_over(&args, PermissionMode::Default, setup::host(&args)?, config)?;
        // Without it, an agent with code would run as if it had none.
        setup.parts.backend = backend.clone();
        setup.parts.tracer = tracer.clone();
        Ok(on_screen(setup))
    }));
    let executable = setup.host.executable.clone();
    let mut signals = runtime.block_on(async { Signals::catch() })?;
    let (sender, statuses) = mpsc::unbounded_channel();
    runtime.spawn(async move { while sender.send(signals.next().await).is_ok() {} });

    let ending = std::thread::scope(|scope| {
        // Dropped when the chat ends, in a panic too.
        let (_chatting, ended) = oneshot::channel::<()>();
        scope.spawn(|| runtime.block_on(ended));
        runtime.handle().block_on(strands_tui::run(setup, request, statuses, Arc::new(voice::Backend)))
    })?;
    if let Some(variables) = ending.start_over {
        let mut program = Command::new(executable);
        program.args(std::env::args_os().skip(1).filter(|arg| arg != "--setup")).envs(variables.iter());
        return Err(Error::new(format!("cannot start again: {}", program.exec())).hint("run `strands`"));
    }
    if let Some(id) = ending.session_id {
        // After a hang-up there is nobody to tell.
        let _ = console::say(&format!("To resume: strands{agent_flag} --session-id {id}"));
    }
    Ok(ending.status.into())
}

/// With what only this front end can do.
fn on_screen(mut setup: Setup) -> Setup {
    let options = &mut setup.options;
    (options.can_ask, options.detach_tasks, options.live_forks, options.self_config) =
        (true, true, true, true);
    setup
}
