//! The local files that some code is made of, as far as its text shows.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use strands_harness::config::document;
use strands_harness::{Error, Result};
use tree_sitter::Node;

use super::{parts, strings, tree};
use crate::Script;

const MAX_FILES: usize = 10_000;
const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_PATH_BYTES: usize = 1024;
const SCRIPT_ENDINGS: [&str; 8] = ["", ".ts", ".mts", ".js", ".mjs", ".cjs", "/index.ts", "/index.js"];

/// `starts`, and every source file that they import or name in a string, in turn. Installed packages are left
/// out. A name is looked for beside its file, and in `root`.
pub(crate) fn closure(starts: impl IntoIterator<Item = PathBuf>, root: &Path) -> Result<BTreeSet<PathBuf>> {
    let (mut found, mut waiting) = (BTreeSet::new(), Vec::from_iter(starts));
    while let Some(path) = waiting.pop() {
        let Some(path) = path.canonicalize().ok().filter(|path| path.is_file()) else { continue };
        let (true, Some(script)) = (found.insert(path.clone()), Script::of(&path)) else { continue };
        if found.len() > MAX_FILES {
            return Err(Error::file("follow the imports of", &path, "there are more than 10,000 files"));
        }
        let text = String::from_utf8_lossy(&document::read_bytes(&path, MAX_FILE_BYTES)?.unwrap_or_default())
            .into_owned();
        let folder = path.parent().unwrap_or(root);
        for name in names(script, &text) {
            waiting.extend(
                [folder, root].map(|base| base.join(&name)).into_iter().filter(|it| Script::of(it).is_some()),
            );
        }
        if script == Script::Python {
            let packages = folder.ancestors().map(|package| package.join("__init__.py"));
            waiting.extend(packages.take_while(|it| it.is_file()));
        }
    }
    Ok(found)
}

/// The paths that a source may mean.
fn names(script: Script, text: &str) -> BTreeSet<String> {
    let mut names = BTreeSet::new();
    let Some(tree) = tree(script, text) else { return names };
    let mut waiting = vec![tree.root_node()];
    while let Some(node) = waiting.pop() {
        let is_path = |name: &String| name.len() <= MAX_PATH_BYTES && !name.contains("node_modules");
        match strings::value(node, text, script).filter(is_path) {
            Some(name) if name.starts_with('.') && script == Script::TypeScript => {
                // TypeScript is imported by the name that it has once compiled.
                let uncompiled = name.strip_suffix("js").map(|stem| format!("{stem}ts"));
                names.extend(
                    SCRIPT_ENDINGS.map(|ending| format!("{name}{ending}")).into_iter().chain(uncompiled),
                );
            }
            Some(name) => {
                names.extend([format!("{name}/__init__.py"), name].into_iter().filter(|it| it.contains('.')))
            }
            None if script == Script::Python && node.kind().starts_with("import_") => {
                let files = |module: String| [format!("{module}.py"), format!("{module}/__init__.py")];
                names.extend(python_modules(node, text).into_iter().flat_map(files));
            }
            None => waiting.extend(parts(node)),
        }
    }
    names
}

/// The modules that an import may load, as paths with no ending.
fn python_modules(statement: Node<'_>, text: &str) -> Vec<String> {
    let path = |node: Node<'_>| {
        let dotted = &text[node.child_by_field_name("name").unwrap_or(node).byte_range()];
        let name = dotted.trim_start_matches('.');
        format!("./{}{}", "../".repeat((dotted.len() - name.len()).saturating_sub(1)), name.replace('.', "/"))
    };
    let mut modules: Vec<_> = parts(statement).into_iter().map(path).collect();
    if statement.kind() == "import_from_statement"
        && let Some((package, members)) = modules.split_first_mut()
    {
        members.iter_mut().for_each(|member| *member = format!("{package}/{member}"));
    }
    modules
}
