//! Patterns for files: `src/*`, `~/notes`, `*.pem`.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};
use strands_core::Sandbox;

use super::rule::Side;

pub(super) const GLOB_CHARACTERS: [char; 5] = ['*', '?', '[', '{', '\\'];

/// A pattern that covers what it matches, and everything below that.
pub(super) struct PathPattern {
    /// The components before the first wildcard.
    base: PathBuf,
    rest: Option<GlobMatcher>,
}

/// What gives a path its meaning.
#[derive(Clone, Copy)]
pub(super) struct Places<'a> {
    pub(super) sandbox: &'a dyn Sandbox,
    pub(super) home: &'a Path,
}

impl PathPattern {
    pub(super) fn parse(text: &str, side: Side) -> Result<Self, String> {
        let mut components: Vec<_> = Path::new(text).components().collect();
        if side == Side::Deny && text != "~" && matches!(components[..], [Component::Normal(_)]) {
            // As in .gitignore, a bare name is that name at any depth.
            components.insert(0, Component::Normal("**".as_ref()));
        }
        let is_glob =
            |component: &Component| component.as_os_str().to_string_lossy().contains(GLOB_CHARACTERS);
        let (base, rest) =
            components.split_at(components.iter().position(is_glob).unwrap_or(components.len()));
        if rest.contains(&Component::ParentDir) {
            return Err("has `..` after a wildcard".into());
        }
        let compile = || {
            let glob = rest.iter().collect::<PathBuf>();
            let glob = GlobBuilder::new(&glob.to_string_lossy()).case_insensitive(side == Side::Deny).build();
            glob.map(|glob| glob.compile_matcher())
                .map_err(|error| format!("has a bad pattern: {}", error.kind()))
        };
        Ok(Self { base: base.iter().collect(), rest: (!rest.is_empty()).then(compile).transpose()? })
    }

    /// Judges where `path` leads. A link in the workspace is the project's or the model's doing, so it
    /// never extends the pattern.
    pub(super) fn allows(&self, path: &Path, places: Places) -> bool {
        let Places { sandbox, .. } = places;
        let base =
            places.absolute(&self.base).components().try_fold(PathBuf::new(), |mut base, component| {
                let in_workspace = base.starts_with(sandbox.workspace());
                step(&mut base, component);
                if in_workspace { Ok(base) } else { sandbox.resolve(&base) }
            });
        let (Ok(base), Ok(path)) = (base, sandbox.resolve(path)) else { return false };
        path.strip_prefix(base).is_ok_and(|rest| self.covers(rest))
    }

    /// Judges both the name and where it leads, in any case, since some file systems ignore case.
    pub(super) fn denies(&self, path: &Path, places: Places) -> bool {
        let (bases, paths) = (places.readings(&self.base), places.readings(path));
        let below = |base: &PathBuf, path: &PathBuf| {
            let mut rest = path.iter();
            base.iter().all(|name| rest.next().is_some_and(|other| other.eq_ignore_ascii_case(name)))
                && self.covers(rest.as_path())
        };
        bases.iter().any(|base| paths.iter().any(|path| below(base, path)))
    }

    fn covers(&self, rest: &Path) -> bool {
        self.rest.as_ref().is_none_or(|glob| rest.ancestors().any(|path| glob.is_match(path)))
    }
}

impl Places<'_> {
    pub(super) fn absolute(&self, path: &Path) -> PathBuf {
        path.strip_prefix("~")
            .map_or_else(|_| self.sandbox.workspace().join(path), |rest| self.home.join(rest))
    }

    /// A path as it is spelled, with the links to its directory followed, and with all links followed.
    fn readings(&self, path: &Path) -> Vec<PathBuf> {
        let (path, mut spelled) = (self.absolute(path), PathBuf::new());
        path.components().for_each(|component| step(&mut spelled, component));
        let resolve = |path: &Path| self.sandbox.resolve(path).ok();
        let entry = || Some(resolve(path.parent()?)?.join(path.file_name()?));
        [Some(spelled), entry(), resolve(&path)].into_iter().flatten().collect()
    }
}

fn step(path: &mut PathBuf, component: Component) {
    match component {
        Component::ParentDir => _ = path.pop(),
        _ => path.push(component),
    }
}
