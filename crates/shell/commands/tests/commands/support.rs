//! Running scripts in a shell of their own.

use strands_shell::Shell;

/// Runs a script in an empty directory, and compares its standard output and status.
#[track_caller]
pub(crate) fn check(script: &str, stdout: &str, status: i32) {
    let output = Shell::in_memory().run(script);
    let actual = (&*output.stdout_text(), output.status);
    assert_eq!(actual, (stdout, status), "script: {script}\nstderr: {}", output.stderr_text());
}
