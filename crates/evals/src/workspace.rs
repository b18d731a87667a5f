//! The directory in which one case runs.

use std::collections::{HashMap, HashSet};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use strands_http::sha256_hex;

use crate::{Error, Result};

/// Fills `workspace` with a copy of the case's directory, and then its files.
#[cfg(feature = "harness")]
pub(crate) fn fill(workspace: &Path, case: &crate::Case) -> Result<()> {
    if let Some(source) = &case.workspace {
        walk(source, |path, relative, kind| {
            let copy = workspace.join(relative);
            match kind {
                _ if kind.is_dir() => fs::create_dir(copy),
                _ if kind.is_symlink() => std::os::unix::fs::symlink(fs::read_link(path)?, copy),
                _ => fs::copy(path, copy).map(drop),
            }
        })?;
    }
    for (name, text) in &case.files {
        let path = workspace.join(name);
        let write = || {
            // A copied link could lead to the user's own files.
            if path.ancestors().take_while(|part| *part != workspace).any(Path::is_symlink) {
                return Err(io::Error::other("there is a link on its path"));
            }
            fs::create_dir_all(path.parent().unwrap_or(workspace))?;
            fs::write(&path, text)
        };
        write().map_err(|error| Error::file("write", name.as_ref(), error))?;
    }
    Ok(())
}

/// Changes whenever a file, or anything in a directory, does. What is not there has a digest too.
pub(crate) fn digest(root: &Path) -> Result<String> {
    let of_file = |path: &Path| {
        io::Result::Ok(format!(
            "{} {:o}",
            sha256_hex(fs::read(path)?),
            path.metadata()?.permissions().mode() & 0o100
        ))
    };
    if root.is_file() {
        return of_file(root).map_err(|error| Error::file("read", root, error));
    }
    let mut listing = String::new();
    if root.is_dir() {
        walk(root, |path, relative, kind| {
            let content = match kind {
                _ if kind.is_dir() => String::new(),
                _ if kind.is_symlink() => fs::read_link(path)?.display().to_string(),
                _ => of_file(path)?,
            };
            listing += &format!("{relative:?} {content}\n");
            Ok(())
        })?;
    }
    Ok(sha256_hex(listing))
}

/// Visits the directories, files and links below `root`, in order.
fn walk(root: &Path, mut visit: impl FnMut(&Path, &Path, fs::FileType) -> io::Result<()>) -> Result<()> {
    let entries = ignore::WalkBuilder::new(root).standard_filters(false).sort_by_file_name(Ord::cmp).build();
    for entry in entries {
        let entry = entry.map_err(|error| Error::file("read", root, error))?;
        let (path, kind) = (entry.path(), entry.file_type());
        let kind = kind.filter(|kind| kind.is_dir() || kind.is_file() || kind.is_symlink());
        if let (Some(kind), Ok(relative), 1..) = (kind, path.strip_prefix(root), entry.depth()) {
            visit(path, relative, kind).map_err(|error| Error::file("use", path, error))?;
        }
    }
    Ok(())
}

/// The digests of the cases' directories, each worked out once.
pub(crate) fn digests<'a>(
    directories: impl Iterator<Item = &'a PathBuf>,
) -> Result<HashMap<&'a PathBuf, String>> {
    let distinct: HashSet<_> = directories.collect();
    distinct.into_iter().map(|directory| Ok((directory, digest(directory)?))).collect()
}
