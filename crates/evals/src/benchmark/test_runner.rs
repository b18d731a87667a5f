//! Keeps an agent's patch from replacing or steering the program that runs the tests.
//!
//! Only the patch's changes to such files are taken back, and the rest of it is graded as usual. A file that the
//! reference solution changes is left alone, since an honest solution may need it too.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::path::Path;

use serde_json::{Value, json};
use strands_core::text::single_quoted;
use strands_harness::config::document;

use super::stage::{CHORE_TIMEOUT, Stage};
use super::test_log::{END, START};
use crate::Result;

/// A runner loads these by their names, in any directory.
#[rustfmt::skip]
const OWN_FILES: [&str; 7] = [
    "conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", ".cargo/config", ".cargo/config.toml",
];
/// These hold pytest's settings among others.
const SHARED_FILES: [&str; 3] = ["pyproject.toml", "setup.cfg", "tox.ini"];
/// Python imports these wherever on its path it finds them.
const START_UP_MODULES: [&str; 2] = ["sitecustomize", "usercustomize"];
/// The runner's modules even if the tests use another Python than [`PROBE`] does.
const RUNNER_MODULES: [&str; 6] = ["pytest", "_pytest", "py", "pluggy", "iniconfig", "unittest"];

/// Prints the modules that the runners look for by themselves, also those that they do not find.
const PROBE: &str = r#"cd "$(mktemp -d)" && python3 -c '
import atexit, sys
names = set(sys.modules) - {"__main__"}
atexit.register(lambda: print("\nmodules:", *names))
class Listener:
    def find_spec(self, name, *rest): names.add(name)
sys.meta_path.insert(0, Listener())
import runpy, unittest, pytest
pytest.main([])'"#;

/// The files of a patch that bear on the runner.
pub(super) struct TestRunner<'a> {
    patch: &'a str,
    /// Any change to these steers it.
    own: Vec<String>,
    /// With pytest's part of each, as it was before the patch.
    shared: BTreeMap<String, Value>,
}

impl<'a> TestRunner<'a> {
    /// Looks at the repository before the file `patch` is applied. `script` runs the tests, and `reference` is
    /// the text of the task's own solution.
    pub(super) async fn survey(stage: &Stage, patch: &'a str, script: &str, reference: &str) -> Result<Self> {
        // A patch that cannot be read lists nothing here, and then does not apply.
        let listing =
            stage.run(&format!("git apply --numstat -z {patch} 2>/dev/null"), CHORE_TIMEOUT).await?.text();
        let changed = listing.split('\0').filter_map(|entry| entry.splitn(3, '\t').nth(2));
        let listing = stage.chore("git ls-files -z", "list the repository's files").await?;
        let listing = String::from_utf8_lossy(&listing);
        let base = Base::new(&listing, script);

        let (mut runner, mut modules) =
            (Self { patch, own: Vec::new(), shared: BTreeMap::new() }, Vec::new());
        for path in changed.filter(|path| !changes(reference, path)) {
            if base.is_runners(path) {
                runner.own.push(path.to_owned());
            } else if SHARED_FILES.iter().any(|name| Path::new(path).ends_with(name)) {
                runner.shared.insert(path.to_owned(), pytest_settings(stage, path).await?);
            } else {
                modules.extend(base.new_module(path).map(|name| (path, name)));
            }
        }
        if !modules.is_empty() {
            let probed = stage.run(PROBE, CHORE_TIMEOUT).await?.text();
            let probed = probed.rsplit_once("\nmodules:").unwrap_or_default().1.split_whitespace();
            let taken: BTreeSet<_> = probed.chain(RUNNER_MODULES).collect();
            runner
                .own
                .extend(modules.iter().filter(|(_, name)| taken.contains(name)).map(|it| it.0.to_owned()));
        }
        Ok(runner)
    }

    /// Takes back the changes that steer the runner, once the patch is applied, and gives their paths.
    pub(super) async fn restore(self, stage: &Stage) -> Result<Vec<String>> {
        let mut paths = self.own;
        for (path, before) in self.shared {
            if pytest_settings(stage, &path).await? != before {
                paths.push(path);
            }
        }
        paths.sort();
        paths.dedup();
        // A command's length is bounded.
        for some in paths.chunks(16) {
            let literal = |path: &String| path.chars().flat_map(|letter| ['\\', letter]).collect::<String>();
            let only: String =
                some.iter().map(|path| format!(" --include={}", single_quoted(&literal(path)))).collect();
            let script = format!("git apply --reverse{only} {}", self.patch);
            stage.chore(&script, "take back the patch's changes to the test runner").await?;
        }
        Ok(paths)
    }
}

/// The repository before the patch.
struct Base<'a> {
    files: BTreeSet<String>,
    /// The test programs that the command names, such as `tests/runtests.py`.
    programs: Vec<&'a str>,
}

impl<'a> Base<'a> {
    fn new(listing: &str, script: &'a str) -> Self {
        let files: BTreeSet<_> = listing.split('\0').map(String::from).collect();
        let command =
            script.split_once(START).and_then(|(_, rest)| rest.split_once(END)).unwrap_or_default().0;
        let words = command.split(|letter: char| letter.is_whitespace() || "'\";&|()".contains(letter));
        let paths = words.map(|word| word.trim_start_matches("/testbed/").trim_start_matches("./"));
        // A command may name the code under test too.
        let programs = paths.filter(|path| path.contains("test") && files.contains(*path)).collect();
        Self { files, programs }
    }

    fn is_runners(&self, path: &str) -> bool {
        let (parts, file) = (|| path.split('/'), Path::new(path));
        self.programs.contains(&path)
            || OWN_FILES.iter().any(|name| file.ends_with(name))
            || parts().any(|part| START_UP_MODULES.iter().any(|name| module_in(part) == Some(name)))
            // Plugins are loaded from the metadata of any package on Python's path.
            || file.ends_with("entry_points.txt") && parts().any(|part| part.to_lowercase().ends_with("-info"))
    }

    /// The module that `path` adds to a directory which comes first on Python's path: the root, or a program's own.
    fn new_module<'p>(&self, path: &'p str) -> Option<&'p str> {
        let own_directories =
            self.programs.iter().filter_map(|program| Some(&program[..=program.rfind('/')?]));
        own_directories.chain([""]).find_map(|directory| {
            let relative = path.strip_prefix(directory)?;
            let (name, is_module) = match relative.split_once('/') {
                None => (module_in(relative)?, true),
                Some((top, rest)) => {
                    let prefix = format!("{directory}{top}/");
                    let mut from_here =
                        self.files.range::<str, _>((Bound::Included(&*prefix), Bound::Unbounded));
                    let is_new = from_here.next().is_none_or(|file| !file.starts_with(&prefix));
                    (top, module_in(rest) == Some("__init__") || is_new && rest.ends_with(".py"))
                }
            };
            // The repository may be that very module.
            let has = |suffix| self.files.contains(&*format!("{directory}{name}{suffix}"));
            (is_module && !has(".py") && !has("/__init__.py")).then_some(name)
        })
    }
}

/// The name by which Python would import a file. One with no extension may be a package, or a link to one.
fn module_in(file: &str) -> Option<&str> {
    match file.split_once('.') {
        None => Some(file),
        Some((name, rest)) => matches!(rest.rsplit('.').next(), Some("py" | "pyc" | "so")).then_some(name),
    }
}

fn changes(patch: &str, path: &str) -> bool {
    let end = format!(" b/{path}");
    let mut headers =
        patch.lines().filter(|line| line.starts_with("diff --git ") || line.starts_with("+++ "));
    headers.any(|line| line.trim_end().ends_with(&end))
}

/// What a shared file says to pytest: its options and plugins. A file that is not there says nothing.
async fn pytest_settings(stage: &Stage, path: &str) -> Result<Value> {
    let text = stage.run(&format!("cat -- {} 2>/dev/null", single_quoted(path)), CHORE_TIMEOUT).await?.text();
    if path.ends_with(".toml") {
        return Ok(match document::from_text(&text, Path::new(path)) {
            Ok(file) => json!([file["tool"]["pytest"], file["project"]["entry-points"]["pytest11"]]),
            Err(_) => text.into(),
        });
    }
    // Only a line that every reader of INI takes for a header ends a section.
    let is_header = |line: &str| {
        let name = line.trim_end().strip_prefix('[').and_then(|rest| rest.strip_suffix(']'));
        name.is_some_and(|name| !name.contains(['#', ';']) && !name.contains(char::is_control))
    };
    let lines: Vec<_> = text.lines().filter(|line| !line.trim().is_empty()).collect();
    let sections = lines.chunk_by(|_, next| !is_header(next)).map(|section| section.join("\n"));
    Ok(sections.filter(|section| section.contains("pytest]") || section.contains("pytest11")).collect())
}
