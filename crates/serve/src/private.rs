//! What a server's clients may not read, although the operator's own agent may.

use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use strands_harness::Setup;

/// As they are when the server starts.
pub(crate) fn paths(setup: &Setup) -> Vec<PathBuf> {
    let mut paths = credential_files(setup);
    if let Ok(home) = setup.host.home.canonicalize() {
        // Toolchains live under dotted names, and the sandbox hides the credentials among those.
        let personal = entries(&home).filter(|path| !name_of(path).starts_with(b"."));
        let needed = needed(setup, &home);
        personal.for_each(|path| hide_unless_needed(path, &needed, &mut paths));
    }
    paths
}

/// Where a project keeps its keys, and perhaps the server's token. A `.env` that is a directory is Python's.
fn credential_files(setup: &Setup) -> Vec<PathBuf> {
    let holds_keys =
        |name: &[u8]| matches!(name, b".env" | b".envrc" | b".mcp.json") || name.starts_with(b".env.");
    let own = entries(&setup.host.workspace).filter(|path| holds_keys(name_of(path)));
    own.chain(setup.options.mcp_configs.iter().cloned()).filter(|path| path.is_file()).collect()
}

/// The project with its repository, skills, shared directories, and the installations that `PATH` leads into.
fn needed(setup: &Setup, home: &Path) -> Vec<PathBuf> {
    let workspace = &setup.host.workspace;
    let repository =
        workspace.ancestors().take_while(|path| *path != home).find(|path| path.join(".git").exists());
    let skills = setup.profile.skills.iter().flatten().map(|source| setup.profile_path(source));
    let shared = setup.options.allow_write.iter().map(|path| workspace.join(path));
    let programs = std::env::split_paths(setup.host.env.get("PATH").unwrap_or_default())
        .filter_map(|bin| bin.canonicalize().ok().filter(|bin| bin.starts_with(home) && bin != home))
        .map(|bin| bin.parent().filter(|prefix| *prefix != home).unwrap_or(&bin).to_owned());
    let all =
        [repository.unwrap_or(workspace).to_owned()].into_iter().chain(skills).chain(shared).chain(programs);
    all.filter_map(|path| path.canonicalize().ok()).collect()
}

fn hide_unless_needed(path: PathBuf, needed: &[PathBuf], hidden: &mut Vec<PathBuf>) {
    // Hiding a link would hide what it leads to.
    if path.is_symlink() || needed.iter().any(|needed| path.starts_with(needed)) {
        return;
    }
    if needed.iter().any(|needed| needed.starts_with(&path)) {
        entries(&path).for_each(|inner| hide_unless_needed(inner, needed, hidden));
    } else {
        hidden.push(path);
    }
}

fn entries(directory: &Path) -> impl Iterator<Item = PathBuf> + use<> {
    fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path())
}

fn name_of(path: &Path) -> &[u8] {
    path.file_name().unwrap_or_default().as_bytes()
}
