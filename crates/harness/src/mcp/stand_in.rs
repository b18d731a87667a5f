//! Moves a local server to a workspace that stands in for the project, so that it leaves the project's files alone.

use std::path::Path;

use strands_mcp::Program;

const SCRIPT_EXTENSIONS: [&str; 11] = ["py", "js", "mjs", "cjs", "ts", "mts", "sh", "rb", "pl", "php", "jar"];
/// As in `python -m`, `npm start` and `cargo run`, which find their code by the directory that they start in.
const LAUNCHING_WORDS: [&str; 4] = ["-m", "run", "start", "exec"];

/// Has `program` start in `workspace`, with its code still taken from where it would have started. Other relative
/// paths then name the workspace's files. False, with nothing changed, if it may not find its code from there.
pub(super) fn relocate(program: &mut Program, workspace: &Path) -> bool {
    if program.args.iter().any(|arg| LAUNCHING_WORDS.contains(&arg.as_str())) {
        return false;
    }
    let project = std::mem::replace(&mut program.cwd, workspace.to_owned());
    let is_script = |arg: &str| arg.rsplit_once('.').is_some_and(|(_, end)| SCRIPT_EXTENSIONS.contains(&end));
    let command = program.command.contains('/').then_some(&mut program.command);
    for word in command.into_iter().chain(program.args.iter_mut().filter(|arg| is_script(arg))) {
        let path = project.join(&*word);
        if path.is_file() {
            *word = path.to_string_lossy().into_owned();
        }
    }
    true
}
