//! Finds a project's entry point in a file, a folder or a ZIP, and reads it.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::{Map, Value};
use strands_harness::config::{Profile, document};
use strands_harness::{Error, Host, Result};

use crate::source::Source;
use crate::{Script, archive};

pub(crate) const ENTRY_MARKER: &str = ".strands-entrypoint";
/// The files that say what a project needs installed.
pub(crate) const MANIFESTS: [&str; 5] =
    ["requirements.txt", "pyproject.toml", "package.json", "package-lock.json", "npm-shrinkwrap.json"];
const EXTENSIONS: [&str; 5] = ["ts", "mts", "js", "mjs", "py"];
const MAX_SOURCE_BYTES: u64 = 4 << 20;
const CACHE: &str = "cli/cache/agents";
const WHAT_TO_NAME: &str = "name an agent.ts or agent.py, its folder, or an exported ZIP";

/// An agent's source, as it was when it was read.
pub struct Project {
    pub(crate) root: PathBuf,
    pub(crate) source: Source,
    /// Whether it came from a ZIP, which makes installing its dependencies our job.
    pub(crate) is_unpacked: bool,
}

impl Project {
    /// Reads the project at `path`. A ZIP is unpacked under the user's home. Nothing is run.
    pub fn open(path: &Path, host: &Host) -> Result<Self> {
        let unusable =
            |cause: &dyn std::fmt::Display| Error::file("open the agent", path, cause).hint(WHAT_TO_NAME);
        let real = host.absolute(&host.workspace, path).canonicalize().map_err(|error| unusable(&error))?;
        let cache = host.state_dir().join(CACHE);
        let (root, entry) = if real.is_dir() {
            let entry = entry_in(&real, path)?;
            // Its paths may start above the folder that was named.
            (if entry.parent() == Some(&real) { root_of(&entry) } else { real }, entry)
        } else if archive::is_zip(&real) {
            let unpacked =
                archive::unpack(&real, &cache, |folder| entry_in(&unwrapped(folder), path).map(drop))?;
            let root = unwrapped(&unpacked).canonicalize().map_err(|error| unusable(&error))?;
            (root.clone(), entry_in(&root, path)?)
        } else {
            (root_of(&real), real)
        };
        let is_unpacked = cache.canonicalize().is_ok_and(|cache| root.starts_with(cache));
        Self::read(root, entry, is_unpacked)
    }

    /// The same project, with the edits that have been made since.
    pub fn reread(&self) -> Result<Self> {
        Self::read(self.root.clone(), self.source.path.clone(), self.is_unpacked)
    }

    /// The file that defines the agent.
    pub fn entry(&self) -> &Path {
        &self.source.path
    }

    /// The profile that the source spells out, or `None` if it is real code. Paths into the project are absolute.
    pub fn profile(&self) -> Option<&Map<String, Value>> {
        self.source.profile.as_ref().ok()
    }

    /// Changes the options in the file to say `profile`. Comments and the other options stay as they are.
    pub fn save(&self, profile: &Map<String, Value>) -> Result<()> {
        let path = self.entry();
        let text = self.source.edited(profile).map_err(|cause| Error::file("change", path, cause))?;
        let write = || {
            let draft = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&self.root))?;
            fs::write(&draft, &text)?;
            fs::set_permissions(&draft, fs::metadata(path)?.permissions())?;
            draft.as_file().sync_data()?;
            draft.persist(path).map(drop).map_err(|error| error.error)
        };
        write().map_err(|cause| Error::file("save", path, cause))
    }

    fn read(root: PathBuf, entry: PathBuf, is_unpacked: bool) -> Result<Self> {
        let unusable = |cause| Error::file("open the agent", &entry, cause).hint(WHAT_TO_NAME);
        let script =
            Script::of(&entry).ok_or_else(|| unusable("it is not TypeScript, JavaScript or Python"))?;
        let text = document::read_text(&entry, MAX_SOURCE_BYTES).map_err(|error| error.hint(WHAT_TO_NAME))?;
        let python = python_in(&root, is_unpacked);
        let source =
            Source::parse(entry.clone(), script, text.ok_or_else(|| unusable("it has gone"))?, &python);
        if let Ok(profile) = &source.profile {
            Profile::from_json(&profile.clone().into()).map_err(|cause| {
                Error::new(format!("in `{}`: invalid value for {cause}", entry.display()))
                    .hint("correct the option")
            })?;
        }
        Ok(Self { root, source, is_unpacked })
    }
}

/// The interpreter for Python under `root`: its own, if it has one or is going to.
pub(crate) fn python_in(root: &Path, is_unpacked: bool) -> PathBuf {
    let own = root.join(".venv/bin/python");
    let will_have = is_unpacked && MANIFESTS[..2].iter().any(|name| root.join(name).is_file());
    if will_have || own.is_file() { own } else { "python3".into() }
}

/// `named` is what the user called the project.
fn entry_in(root: &Path, named: &Path) -> Result<PathBuf> {
    let unusable = |cause: String| Error::file("open the agent", named, cause);
    let inside = |name: &str| {
        let path = root.join(name).canonicalize().ok()?;
        (path.is_file() && path.starts_with(root.canonicalize().ok()?)).then_some(path)
    };
    if let Some(text) = document::read_text(&root.join(ENTRY_MARKER), 4 << 10)? {
        return inside(text.trim()).filter(|path| Script::of(path).is_some()).ok_or_else(|| {
            unusable(format!("its {ENTRY_MARKER} names no source file inside it"))
                .hint("put the entry point's relative path in that file")
        });
    }
    let names = EXTENSIONS.into_iter().flat_map(|end| [format!("agent.{end}"), format!("agent/agent.{end}")]);
    let mut found: Vec<_> = names.filter_map(|name| Some((inside(&name)?, name))).collect();
    match found.as_slice() {
        [_] => Ok(found.remove(0).0),
        [] if root.join("Cargo.toml").is_file() => {
            Err(unusable("it is a Rust project".into()).hint("start it with `cargo run`"))
        }
        [] => {
            Err(unusable("it holds no agent.ts or agent.py, at its top or in agent/".into())
                .hint(WHAT_TO_NAME))
        }
        [(_, one), (_, other), ..] => Err(unusable(format!("it holds both {one} and {other}"))
            .hint(format!("name the file, or put its path in {ENTRY_MARKER}"))),
    }
}

fn root_of(entry: &Path) -> PathBuf {
    let folder = entry.parent().unwrap_or(entry);
    let is_root =
        |it: &Path| MANIFESTS.iter().chain(&[ENTRY_MARKER, ".venv"]).any(|name| it.join(name).exists());
    let is_inner = (folder.ends_with("agent") || folder.ends_with("src")) && !is_root(folder);
    folder.parent().filter(|parent| is_inner && is_root(parent)).unwrap_or(folder).to_owned()
}

/// Archivers put a folder around what they are given, and macOS adds its own files beside that.
fn unwrapped(folder: &Path) -> PathBuf {
    let children = fs::read_dir(folder).into_iter().flatten().flatten().map(|child| child.path());
    let children: Vec<_> =
        children.filter(|it| !it.ends_with("__MACOSX") && !it.ends_with(".DS_Store")).collect();
    match children.as_slice() {
        [only] if only.is_dir() => unwrapped(only),
        _ => folder.to_owned(),
    }
}
