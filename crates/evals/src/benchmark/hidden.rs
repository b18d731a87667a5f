//! What must be hidden from an agent because it gives the answers away.

use std::path::{Path, PathBuf};

use strands_harness::config::document;

use super::{Plan, root};

/// The tasks, the repository that they are kept in, and earlier results.
pub(super) fn answers(plan: &Plan) -> Vec<PathBuf> {
    let own = [root(plan).join("repos"), plan.artifacts.clone()];
    with_history(&plan.path).into_iter().chain(own).filter(|path| path.exists()).collect()
}

/// `path`, and the git directories that may hold a version of it.
pub(super) fn with_history(path: &Path) -> Vec<PathBuf> {
    let named_in = |file: &Path, prefix: &str| {
        let text = document::read_text(file, 4 << 10).ok()??;
        file.parent()?.join(text.strip_prefix(prefix)?.trim()).canonicalize().ok()
    };
    let mut found = vec![path.to_owned()];
    for marker in path.ancestors().map(|directory| directory.join(".git")).filter(|it| it.exists()) {
        // A worktree or a submodule has only a file, which says where its objects are.
        let elsewhere = named_in(&marker, "gitdir:");
        found.extend(elsewhere.map(|own| named_in(&own.join("commondir"), "").unwrap_or(own)));
        found.push(marker);
    }
    found
}
