//! The `.gitignore` files that apply in a directory. Each is compiled only if a new name has to be judged.

use std::collections::HashMap;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use ignore::gitignore::{Gitignore, GitignoreBuilder};
use strands_core::lock;

use super::pack::Digest;

pub(super) const FILE_NAME: &str = ".gitignore";

/// One file of patterns, on top of those further out.
#[derive(Default)]
pub(super) struct Rules {
    /// Covers the outer rules too.
    pub(super) digest: Digest,
    outer: Option<Arc<Rules>>,
    directory: PathBuf,
    text: String,
    matcher: OnceLock<Gitignore>,
}

/// Keeps compiled rules from one snapshot to the next.
#[derive(Default)]
pub(super) struct Cache(Mutex<HashMap<Digest, Arc<Rules>>>);

impl Rules {
    pub(super) fn ignore(&self, path: &Path, is_dir: bool) -> bool {
        std::iter::successors(Some(self), |rules| rules.outer.as_deref())
            .filter(|rules| !rules.text.is_empty())
            .map(|rules| rules.matcher.get_or_init(|| rules.compile()).matched(path, is_dir))
            .find(|verdict| !verdict.is_none())
            .is_some_and(|verdict| verdict.is_ignore())
    }

    /// As in git, a pattern that makes no sense matches nothing.
    fn compile(&self) -> Gitignore {
        let mut builder = GitignoreBuilder::new(&self.directory);
        for line in self.text.trim_start_matches('\u{feff}').lines() {
            builder.add_line(None, line).ok();
        }
        builder.build().unwrap_or_else(|_| Gitignore::empty())
    }
}

impl Cache {
    /// The rules that the enclosing repository, if any, sets for the workspace from outside it.
    pub(super) fn around(&self, workspace: &Path) -> Arc<Rules> {
        let Some(top) = workspace.ancestors().find(|directory| directory.join(".git").exists()) else {
            return Arc::default();
        };
        let add = |rules, directory: &Path, name| {
            let file = Some(directory.join(name)).filter(|file| file.is_file());
            let text = file.and_then(|file| fs::read(file).ok());
            self.extend(rules, directory, &text.unwrap_or_default())
        };
        let mut rules = add(Arc::default(), top, ".git/info/exclude");
        let mut directory = top.to_owned();
        for name in workspace.components().skip(top.components().count()) {
            rules = add(rules, &directory, FILE_NAME);
            directory.push(name);
            if rules.ignore(&directory, true) {
                // The workspace is no part of that repository, whose rules would leave nothing to save.
                return Arc::default();
            }
        }
        rules
    }

    pub(super) fn extend(&self, outer: Arc<Rules>, directory: &Path, text: &[u8]) -> Arc<Rules> {
        let place = directory.as_os_str().as_bytes();
        let digest = Digest::of(&super::tree::encode(&(outer.digest, place, Digest::of(text))));
        let rules = || {
            let (directory, text) = (directory.into(), String::from_utf8_lossy(text).into());
            Arc::new(Rules { digest, outer: Some(outer), directory, text, matcher: OnceLock::new() })
        };
        lock(&self.0).entry(digest).or_insert_with(rules).clone()
    }
}
