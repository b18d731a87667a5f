//! `lua`, through a shell.

mod library;
mod limits;
mod mcp;
mod patterns;

use strands_shell::{Output, Run, Shell};

fn run_in(shell: &mut Shell, program: &str) -> Output {
    shell.run(Run::new("lua").stdin(program.to_owned()))
}

#[track_caller]
fn expect(output: Output, stdout: &str, status: i32) {
    assert_eq!((&*output.stdout_text(), output.status), (stdout, status), "{}", output.stderr_text());
}

#[track_caller]
fn check(program: &str, stdout: &str) {
    expect(run_in(&mut Shell::in_memory(), program), stdout, 0);
}
