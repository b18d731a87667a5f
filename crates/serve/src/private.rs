//! What a server's clients may not read, although the operator's own agent may.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use strands_harness::{SandboxMode, Setup};

/// Leaves clients only what their work needs of the host, as it is when the server starts.
pub(crate) fn hide(setup: &mut Setup, warn: fn(&str)) {
    let credentials = setup.credential_files().into_iter().chain(project_keys(&setup.host.workspace));
    setup.options.hidden.extend(credentials);
    // Nothing of the host is in that sandbox unasked.
    if setup.options.sandbox == SandboxMode::Shell {
        return;
    }
    let home = setup.host.home.canonicalize().unwrap_or_else(|_| setup.host.home.clone());
    let skills = setup.skill_directories().into_iter().filter(|directory| !home.starts_with(directory));
    setup.options.allow_read.extend(skills);
    let mut policy = setup.sandbox_policy();
    policy.hide_host();
    let workspace = &setup.host.workspace;
    let is_open = policy.readable.iter().chain(&policy.allow_write).any(|open| workspace.starts_with(open));
    if !is_open && !setup.is_read_only() {
        warn(&format!(
            "clients cannot read the workspace `{}`, since it holds your home directory; choose another with \
             --dir, or open it with --allow-read",
            workspace.display()
        ));
    }
    (setup.options.hidden, setup.options.allow_read) = (policy.hidden, policy.readable);
}

/// Where a project keeps its keys, and perhaps the server's token: from the workspace up to the top of its
/// repository. A `.env` that is a directory is Python's.
fn project_keys(workspace: &Path) -> Vec<PathBuf> {
    let holds_keys =
        |name: &[u8]| matches!(name, b".env" | b".envrc" | b".mcp.json") || name.starts_with(b".env.");
    let top = workspace.ancestors().position(|directory| directory.join(".git").exists()).unwrap_or(0);
    let entries = workspace.ancestors().take(top + 1).flat_map(fs::read_dir).flatten().flatten();
    let named = entries.filter(|entry| holds_keys(entry.file_name().as_bytes()));
    named.map(|entry| entry.path()).filter(|path| path.is_file()).collect()
}
