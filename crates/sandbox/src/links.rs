//! Where symbolic links lead, and what other names a file has.

use std::collections::BTreeMap;
use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::{DirEntryExt, MetadataExt};
use std::path::{Component, Path, PathBuf};

use rustix::io::Errno;

/// The most links on one path, as in Linux.
const MAX_LINKS: usize = 40;

/// Follows the links in an absolute path as far as they exist, and removes `.` and `..`.
pub(crate) fn resolve(path: &Path) -> io::Result<PathBuf> {
    resolve_from(PathBuf::new(), path, |path| fs::read_link(path))
}

/// Where the link at `path` leads, be it the host's or one of `root_links`.
pub(crate) fn read(path: &Path, root_links: &BTreeMap<PathBuf, PathBuf>) -> io::Result<PathBuf> {
    root_links.get(path).map_or_else(|| fs::read_link(path), |target| Ok(target.clone()))
}

/// As [`resolve`], from a resolved directory and with the caller's view of the links.
pub(crate) fn resolve_from(
    mut start: PathBuf,
    path: &Path,
    mut read_link: impl FnMut(&Path) -> io::Result<PathBuf>,
) -> io::Result<PathBuf> {
    follow(&mut start, path, &mut 0, &mut read_link)?;
    Ok(start)
}

fn follow(
    resolved: &mut PathBuf,
    path: &Path,
    links: &mut usize,
    read_link: &mut impl FnMut(&Path) -> io::Result<PathBuf>,
) -> io::Result<()> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = resolved.pop(),
            Component::RootDir | Component::Prefix(_) => resolved.push(component),
            Component::Normal(name) => {
                resolved.push(name);
                let target = match read_link(resolved) {
                    Ok(target) => target,
                    Err(error) => match Errno::from_io_error(&error) {
                        Some(Errno::INVAL | Errno::NOENT | Errno::NOTDIR) => continue,
                        // It may be a link, so where the path leads is unknown.
                        _ => return Err(error),
                    },
                };
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Errno::LOOP.into());
                }
                resolved.pop();
                follow(resolved, &target, links, read_link)?;
            }
        }
    }
    Ok(())
}

/// The names of `file` at or under `root`, found as they are asked for.
pub(crate) fn names_under(root: &Path, file: &Metadata) -> impl Iterator<Item = PathBuf> {
    let mut pending = vec![root.to_owned()];
    std::iter::from_fn(move || {
        while let Some(path) = pending.pop() {
            let Ok(found) = path.symlink_metadata() else { continue };
            if (found.dev(), found.ino()) == (file.dev(), file.ino()) {
                return Some(path);
            }
            if found.is_dir()
                && let Ok(entries) = path.read_dir()
            {
                let worth_a_look = |entry: &fs::DirEntry| {
                    entry.ino() == file.ino() || entry.file_type().is_ok_and(|kind| kind.is_dir())
                };
                pending.extend(entries.flatten().filter(worth_a_look).map(|entry| entry.path()));
            }
        }
        None
    })
}
