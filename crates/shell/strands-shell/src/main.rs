//! The `strands-shell` command.

fn main() -> std::process::ExitCode {
    strands_shell::cli::main(std::env::args_os()).into()
}
