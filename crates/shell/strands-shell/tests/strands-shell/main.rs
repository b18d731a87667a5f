//! The shell, through its library and its command.

#![allow(clippy::unwrap_used, reason = "helpers of tests may panic as tests do")]

mod against_bash;
mod bad_input;
mod binds;
mod command;
mod embed;
mod language;
mod library;

use std::io::Write;
use std::process::{Command, Stdio};

use strands_shell::Shell;

const BINARY: &str = env!("CARGO_BIN_EXE_strands-shell");

#[track_caller]
fn check_in(shell: &mut Shell, script: &str, stdout: &str, status: i32) {
    let output = shell.run(script);
    assert_eq!(
        (&*output.stdout_text(), output.status),
        (stdout, status),
        "{script}\n{}",
        output.stderr_text()
    );
}

/// Gives stdout, stderr and the exit status.
fn converse(command: &mut Command, input: &[u8]) -> (String, String, Option<i32>) {
    let mut child =
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    let output = std::thread::scope(|scope| {
        scope.spawn(move || stdin.write_all(input));
        child.wait_with_output().unwrap()
    });
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    (text(&output.stdout), text(&output.stderr), output.status.code())
}
