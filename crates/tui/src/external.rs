//! What the chat asks of other programs' files and of other programs: git's branch, and the user's editor.

use std::fs;
use std::path::Path;
use std::process::Command;

use strands_harness::{Error, Host, Result};

/// The branch that `workspace` is on, or the start of its commit. It is read from git's files, since git itself
/// would run whatever the repository configures.
pub(crate) fn git_branch(workspace: &Path) -> Option<String> {
    let marker =
        workspace.ancestors().map(|directory| directory.join(".git")).find(|marker| marker.exists())?;
    let directory = match first_line(&marker) {
        Some(link) => marker.parent()?.join(link.strip_prefix("gitdir: ")?),
        None => marker,
    };
    let head = first_line(&directory.join("HEAD"))?;
    Some(head.strip_prefix("ref: refs/heads/").map_or_else(|| head.chars().take(7).collect(), str::to_owned))
}

fn first_line(path: &Path) -> Option<String> {
    fs::metadata(path).ok().filter(|file| file.is_file() && file.len() < 4096)?;
    fs::read_to_string(path).ok()?.lines().next().map(str::to_owned)
}

/// Lets the user edit `text` in `editor`, a shell command, which has the terminal until it ends.
pub(crate) fn edit(editor: &str, text: &str, host: &Host) -> Result<String> {
    let failed = |cause: String| {
        Error::new(format!("cannot edit with `{editor}`: {cause}")).hint("check VISUAL and EDITOR")
    };
    let run = || {
        let file = tempfile::Builder::new().prefix("strands-").suffix(".md").tempfile_in(&host.temp_dir)?;
        fs::write(&file, text)?;
        let mut command = Command::new("sh");
        let status = command.args(["-c", &format!("{editor} \"$1\""), "sh"]).arg(file.path()).status()?;
        std::io::Result::Ok((status, fs::read(&file)?))
    };
    match run().map_err(|error| failed(error.to_string()))? {
        (status, _) if !status.success() => Err(failed(format!("it ended with {status}"))),
        (_, bytes) => Ok(strands_core::text::decode_lossy(&bytes).trim_end().to_owned()),
    }
}
