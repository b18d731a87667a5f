//! The `strands-shell` command. It is in the library so that other packages can offer it too.

use std::ffi::OsString;
use std::io::{self, IsTerminal, Write};
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;
use std::sync::Arc;

use clap::{Parser, Subcommand};
use rustix::event::{PollFd, PollFlags, Timespec};
use rustyline::error::ReadlineError;
use strands_shell_kit::{Bytes, Endpoint, Reader, Stream, task, vfs};

use crate::{Channel, Config, Output, Run, Shell, mcp};

/// A bash in a sandbox. Without arguments, it reads commands from a prompt or a pipe.
#[derive(Parser)]
#[command(name = "strands-shell", version)]
struct Arguments {
    /// Run this script, and exit with its status
    #[arg(short = 'c', value_name = "SCRIPT", conflicts_with = "mcp", allow_hyphen_values = true)]
    script: Option<OsString>,
    /// Read binds, limits and credentials from this TOML file
    #[arg(long, value_name = "PATH")]
    config: Option<PathBuf>,
    /// Serve MCP on standard input and output
    #[arg(long)]
    mcp: bool,
    #[command(subcommand)]
    command: Option<Command>,
}

#[derive(Subcommand)]
enum Command {
    /// Print the name of each command, apart from builtins
    ListCommands,
}

/// The process's standard input.
struct Stdin;

/// Runs the command on these arguments, which begin with its name, and gives its exit status.
pub fn main(arguments: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match Arguments::try_parse_from(arguments) {
        Ok(arguments) => arguments,
        Err(error) => return error.print().map_or(1, |()| error.exit_code() as u8),
    };
    let mut shell = match arguments.config.map_or(Ok(Config::default()), Config::load).and_then(Shell::new) {
        Ok(shell) => shell,
        Err(error) => return complain(format_args!("--config: {error}")),
    };
    let stdin = || Stream::from_endpoint(Arc::new(Stdin));
    let status = match (arguments.command, arguments.script) {
        (Some(Command::ListCommands), _) => {
            writeln!(io::stdout(), "{}", shell.commands().join("\n")).map(|()| 0)
        }
        (None, Some(script)) => Ok(run(&mut shell, script.into_vec(), stdin()).status),
        _ if arguments.mcp => {
            mcp::serve(&mut shell, io::BufReader::new(io::stdin()), io::stdout().lock()).map(|()| 0)
        }
        _ if io::stdin().is_terminal() => prompt(&mut shell, &stdin()),
        _ => piped(&mut shell, &stdin()),
    };
    match status {
        Ok(status) => status as u8,
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => 141,
        Err(error) => complain(error),
    }
}

fn complain(message: impl std::fmt::Display) -> u8 {
    writeln!(io::stderr(), "strands-shell: {message}").ok();
    1
}

fn run(shell: &mut Shell, script: Vec<u8>, stdin: Stream) -> Output {
    shell.run(Run::new(script).stdin_stream(stdin).on_output(|channel, bytes| match channel {
        Channel::Stdout => io::stdout().write_all(bytes).and_then(|()| io::stdout().flush()),
        Channel::Stderr => io::stderr().write_all(bytes),
    }))
}

/// Runs each command as soon as its lines are complete, until `exit` or the end of the input.
fn converse(
    shell: &mut Shell,
    stdin: &Stream,
    mut next_line: impl FnMut(&mut Vec<u8>) -> io::Result<bool>,
) -> io::Result<i32> {
    let (mut script, most) = (Vec::new(), shell.config().limits.max_input);
    shell.keep_options();
    loop {
        let more = next_line(&mut script)?;
        if more && script.len() <= most && strands_shell_interp::is_incomplete(&script) {
            continue;
        }
        let output =
            (!script.trim_ascii().is_empty()).then(|| run(shell, std::mem::take(&mut script), stdin.clone()));
        script.clear();
        match output {
            Some(output) if output.exited => return Ok(output.status),
            _ if !more => return Ok(0),
            _ => {}
        }
    }
}

fn piped(shell: &mut Shell, stdin: &Stream) -> io::Result<i32> {
    let budget = strands_shell_kit::Budget::new(shell.config().limits);
    converse(shell, stdin, |script| {
        // The reader gives back what follows the line, for a command that reads it.
        let mut reader = Reader::new(stdin.clone(), &budget);
        let line = task::run(&budget, || {
            reader.line(b'\n').map(|line| line.map(|line| script.extend_from_slice(line)))
        });
        Ok(line.flatten()?.is_some())
    })
}

fn prompt(shell: &mut Shell, stdin: &Stream) -> io::Result<i32> {
    let mut editor = rustyline::DefaultEditor::new().map_err(io::Error::other)?;
    converse(shell, stdin, |script| match editor.readline(if script.is_empty() { "$ " } else { "> " }) {
        Ok(line) => {
            editor.add_history_entry(&line).ok();
            writeln!(script, "{line}").map(|()| true)
        }
        Err(ReadlineError::Interrupted) => {
            script.clear();
            Ok(true)
        }
        Err(ReadlineError::Eof) => Ok(false),
        Err(error) => Err(io::Error::other(error)),
    })
}

impl Endpoint for Stdin {
    fn is_ready(&self) -> bool {
        rustix::event::poll(&mut [PollFd::new(&io::stdin(), PollFlags::IN)], Some(&Timespec::default()))
            != Ok(0)
    }

    fn read(&self) -> strands_shell_kit::Result<Bytes> {
        // A blocking read would hold up the other stages, and the timeout.
        task::poll(|| self.is_ready())?;
        let mut block = Vec::with_capacity(128 << 10);
        rustix::io::read(io::stdin(), rustix::buffer::spare_capacity(&mut block))
            .map_err(vfs::Error::from)?;
        block.shrink_to_fit();
        Ok(block.into())
    }
}
