//! What git must be able to write, and what in a repository makes it run programs.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use crate::{files, links};

/// The files of a git directory that are configuration, or say where it is.
const SETTINGS: [&str; 3] = ["config", "config.worktree", "commondir"];
/// The most submodules, worktrees or hooks that are listed. The rest are still known by their names.
const MAX_LISTED: usize = 32;

/// The repository that holds a workspace.
pub(crate) struct Repository {
    /// The top of the working tree.
    pub(crate) root: PathBuf,
    /// The git directory of this working tree.
    own: PathBuf,
    /// Where objects and references are. In a linked worktree, the main git directory.
    pub(crate) common: PathBuf,
}

impl Repository {
    /// Finds it as git does, but never takes a repository of dotfiles in `home` for the project's.
    pub(crate) fn find(workspace: &Path, home: Option<&Path>) -> Option<Self> {
        let mut dirs = workspace.ancestors().take_while(|&dir| dir == workspace || Some(dir) != home);
        let root = dirs.find(|dir| dir.join(".git").exists())?.to_owned();
        let marker = root.join(".git");
        let follow = |base: &Path, text: &str| links::resolve(&base.join(text.trim())).ok();
        let (own, common) = if marker.symlink_metadata().ok()?.is_dir() {
            (marker.clone(), marker)
        } else {
            // The project's own `.git` could name any directory, so that directory has to point back.
            let own = follow(&root, read(&marker)?.strip_prefix("gitdir:")?)?;
            if let Some(back) = read(&own.join("gitdir")) {
                let worktrees = own.parent().filter(|dir| dir.ends_with("worktrees"))?;
                let common = worktrees.parent()?.to_owned();
                (follow(&own, &back)? == marker).then_some((own, common))?
            } else {
                let back = follow(&own, values(&read(&own.join("config"))?, "worktree").next()?)?;
                (back == root).then(|| (own.clone(), own))?
            }
        };
        (common.join("HEAD").is_file() && common.join("objects").is_dir()).then_some(Self {
            root,
            own,
            common,
        })
    }

    /// The hooks and configuration of the repository, its worktrees and its submodules.
    pub(crate) fn protected(&self, home: Option<&Path>) -> Vec<PathBuf> {
        let mut dirs = vec![self.common.clone(), self.own.clone()];
        dirs.extend(list(&self.common.join("worktrees")));
        let mut pending = list(&self.common.join("modules"));
        for _ in 0..MAX_LISTED {
            let Some(dir) = pending.pop() else { break };
            // A submodule's name may have slashes in it.
            let is_git_dir = dir.join("HEAD").exists();
            pending.extend(list(&if is_git_dir { dir.join("modules") } else { dir.clone() }));
            dirs.extend(is_git_dir.then_some(dir));
        }
        dirs.dedup();
        let mut paths: Vec<_> =
            dirs.iter().flat_map(|dir| entry_points(dir)).filter(|p| p.exists()).collect();
        paths.extend(list(&self.common.join("hooks")).into_iter().filter(|hook| hook.is_symlink()));
        paths.extend(Some(self.root.join(".git")).filter(|marker| marker.is_file()));

        let config = read(&self.common.join("config")).unwrap_or_default();
        for hooks in values(&config, "hooksPath").map(|value| expand(&self.root, value, home)) {
            // Husky's hooks, in `_`, only run the scripts one level up.
            paths.push(hooks.parent().filter(|_| hooks.ends_with("_")).map_or(hooks.clone(), Path::to_owned));
        }
        paths.extend(values(&config, "path").map(|value| expand(&self.common, value, home)));
        paths
    }
}

/// A configuration file, and the files that it and its includes have git read.
pub(crate) fn with_named_files(config: PathBuf, home: Option<&Path>) -> Vec<PathBuf> {
    let mut found = vec![config];
    for index in 0..MAX_LISTED {
        let Some(file) = found.get(index).cloned() else { break };
        let (text, base) = (read(&file).unwrap_or_default(), file.parent().unwrap_or(&file));
        let named = ["path", "excludesFile", "attributesFile"].into_iter().flat_map(|key| values(&text, key));
        found.extend(named.map(|value| expand(base, value, home)).filter(|path| path.is_file()));
    }
    found
}

fn expand(base: &Path, value: &str, home: Option<&Path>) -> PathBuf {
    match home.zip(value.strip_prefix("~/")) {
        Some((home, rest)) => home.join(rest),
        None => base.join(value),
    }
}

/// The hooks and configuration of a git directory, whether or not they exist.
pub(crate) fn entry_points(git_dir: &Path) -> impl Iterator<Item = PathBuf> {
    SETTINGS.into_iter().chain(["hooks"]).map(|name| git_dir.join(name))
}

/// The part of a path after its first `.git`.
pub(crate) fn inside_dot_git(path: &Path) -> Option<&Path> {
    let mut names = path.iter();
    names.find(|name| name.eq_ignore_ascii_case(".git"))?;
    Some(names.as_path())
}

/// Whether a path within a git directory is the directory itself, a hook or configuration.
pub(crate) fn is_entry_point(inside: &Path) -> bool {
    let among = |name: &OsStr, list: &[&str]| list.iter().any(|known| name.eq_ignore_ascii_case(known));
    let Some(first) = inside.iter().next() else { return true };
    if !among(first, &["modules", "worktrees"]) {
        return among(first, &SETTINGS) || among(first, &["hooks"]);
    }
    // A branch may be called `config`.
    let names: Vec<_> = inside.iter().skip(2).collect();
    !names.iter().any(|name| *name == "refs")
        && (names.iter().any(|name| among(name, &["hooks"]))
            || names.last().is_some_and(|name| among(name, &SETTINGS)))
}

/// The values of `key` in a git configuration, in whatever section.
fn values<'a>(config: &'a str, key: &'a str) -> impl Iterator<Item = &'a str> {
    let pairs = config.lines().filter_map(|line| line.split_once('='));
    (pairs.filter(move |(name, _)| name.trim().eq_ignore_ascii_case(key)))
        .map(|(_, value)| value.trim().trim_matches('"'))
        .filter(|value| !value.is_empty())
}

/// The start of a regular file. A project can put anything at these names.
fn read(path: &Path) -> Option<String> {
    let mut bytes = Vec::new();
    files::open(&links::resolve(path).ok()?).ok()?.0.take(1 << 20).read_to_end(&mut bytes).ok()?;
    Some(String::from_utf8_lossy(&bytes).into_owned())
}

fn list(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().take(MAX_LISTED).map(|entry| entry.path()).collect()
}
