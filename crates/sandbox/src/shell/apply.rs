//! Compares changes with the host, and writes them there. Everything here blocks.
//!
//! Invariant: changes may have been stored where others can write, so each is judged again, and is written
//! without following any link.

use std::fs;
use std::io;
use std::path::{Component, Path, PathBuf};

use rustix::fs::{AtFlags, Mode, OFlags};

use super::changes::{Changes, Entry, host_metadata};
use crate::files;
use crate::rules::Rules;

/// How one path in the sandbox differs from the host.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Difference {
    /// Relative to the workspace, if it is in it.
    pub path: PathBuf,
    /// What the host has there. Absent also if the path may not be read.
    pub host: Entry,
    /// What the sandbox has there.
    pub sandbox: Entry,
    /// Whether the host has changed there too.
    pub conflicts: bool,
}

/// Why changes did not reach the host. The sandbox still has them.
#[derive(Debug, thiserror::Error)]
pub enum ApplyError {
    /// Nothing was written.
    #[error("some files have changed on the host too")]
    Conflicts(Vec<PathBuf>),
    /// Nothing was written.
    #[error("`{}` may not be changed", path.display())]
    Refused {
        /// Relative to the workspace, if it is in it.
        path: PathBuf,
        /// Why it was refused.
        source: io::Error,
    },
    /// Others may have been written. Applying again goes on from there.
    #[error("cannot write `{}`", path.display())]
    Failed {
        /// Relative to the workspace, if it is in it.
        path: PathBuf,
        /// Why the write failed.
        source: io::Error,
    },
    /// An I/O failure that names no path.
    #[error(transparent)]
    Other(#[from] io::Error),
}

/// The host's side of some changes.
pub(super) struct Host<'a> {
    pub(super) workspace: &'a Path,
    pub(super) rules: &'a Rules,
    pub(super) changes: &'a Changes,
}

impl Host<'_> {
    /// Leaves out what the host already has.
    pub(super) fn differences(&self) -> impl Iterator<Item = Difference> {
        self.changes.0.iter().filter_map(|(path, change)| {
            let absolute = self.absolute(path);
            let is_readable = is_plain(path) && self.rules.check_read(&absolute).is_ok();
            let host = if is_readable { Entry::on_host(&absolute) } else { Entry::Absent };
            if change.entry.matches(&host, &absolute) {
                return None;
            }
            let conflicts =
                change.base != Some(host.fingerprint()) || self.holds_others(path, &host, &change.entry);
            Some(Difference { path: path.clone(), host, sandbox: change.entry.clone(), conflicts })
        })
    }

    /// Gives the paths that it wrote. `force` overwrites the host's changes, but never removes a file that
    /// the sandbox has not seen.
    pub(super) fn apply(&self, force: bool) -> Result<Vec<PathBuf>, ApplyError> {
        let forget_content = |mut it: Difference| {
            if let Entry::File { content, .. } = &mut it.host {
                *content = Default::default();
            }
            it
        };
        let mut due: Vec<_> = self.differences().map(forget_content).collect();
        for it in &due {
            self.check(it).map_err(|source| ApplyError::Refused { path: it.path.clone(), source })?;
        }
        let conflicts: Vec<_> = due.iter().filter(|it| it.conflicts).map(|it| it.path.clone()).collect();
        if !conflicts.is_empty() && !force {
            return Err(ApplyError::Conflicts(conflicts));
        }
        let attempt = |it: &Difference, step: fn(&Path, &Difference) -> io::Result<()>| {
            step(&self.absolute(&it.path), it)
                .map_err(|source| ApplyError::Failed { path: it.path.clone(), source })
        };
        // What is new comes before what goes, so that a failure halfway loses nothing that was moved.
        let is_in_the_way = |it: &Difference| {
            let replaced = |path: &Path| self.changes.0.get(path).is_some_and(|it| it.entry != Entry::Absent);
            let is_file = |path: &Path| replaced(path) && !self.changes.0[path].entry.is_directory();
            replaced(&it.path) || it.path.ancestors().any(is_file)
        };
        let (early, late): (Vec<_>, Vec<_>) =
            due.iter().rev().filter(|it| !it.host.can_become(&it.sandbox)).partition(|it| is_in_the_way(it));
        early.into_iter().try_for_each(|it| attempt(it, remove))?;
        due.iter().try_for_each(|it| attempt(it, create))?;
        late.into_iter().try_for_each(|it| attempt(it, remove))?;
        due.iter().rev().try_for_each(|it| attempt(it, set_directory_mode))?;
        due.retain(|it| it.sandbox != Entry::Absent || host_metadata(&self.absolute(&it.path)).is_none());
        Ok(due.into_iter().map(|it| it.path).collect())
    }

    fn absolute(&self, path: &Path) -> PathBuf {
        self.workspace.join(path).components().collect()
    }

    /// Whether a directory that is to go holds something that is not.
    fn holds_others(&self, path: &Path, host: &Entry, sandbox: &Entry) -> bool {
        let is_other = |entry: fs::DirEntry| !self.changes.0.contains_key(&path.join(entry.file_name()));
        host.is_directory()
            && !sandbox.is_directory()
            && fs::read_dir(self.absolute(path)).is_ok_and(|entries| entries.flatten().any(is_other))
    }

    /// Refuses what the host's sandbox would refuse a command.
    fn check(&self, Difference { path, host, sandbox, .. }: &Difference) -> io::Result<()> {
        let refuse = |why| Err(io::Error::new(io::ErrorKind::PermissionDenied, why));
        if !is_plain(path) {
            return refuse("it is not a plain path");
        }
        let absolute = self.absolute(path);
        let created = absolute.ancestors().skip(1).take_while(|dir| !dir.exists());
        [&*absolute].into_iter().chain(created).try_for_each(|path| self.rules.check_write(path))?;
        if matches!(sandbox, Entry::Link { .. }) && self.rules.is_pinned(&absolute) {
            return refuse("a link there could stand in for a protected file");
        }
        let is_obstacle = |above: &Path| {
            !self.changes.0.get(above).is_some_and(|it| it.entry.is_directory())
                && host_metadata(&self.absolute(above)).is_some_and(|found| !found.is_dir())
        };
        if path.ancestors().skip(1).any(is_obstacle) {
            return refuse("a directory above it has become a file or a link on the host");
        }
        if *sandbox != Entry::Absent && self.holds_others(path, host, sandbox) {
            return refuse("the directory that it replaces holds new files on the host");
        }
        match host_metadata(&absolute).filter(|found| found.is_file() && host.can_become(sandbox)) {
            Some(found) => self.rules.check_write_links(&found),
            None => Ok(()),
        }
    }
}

fn is_plain(path: &Path) -> bool {
    path.components().all(|part| matches!(part, Component::RootDir | Component::Normal(_)))
}

fn remove(path: &Path, it: &Difference) -> io::Result<()> {
    let (dir, name) = files::open_parent(path, false)?;
    let flags = if it.host.is_directory() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    match rustix::fs::unlinkat(dir, name, flags) {
        // It holds the host's new files.
        Err(rustix::io::Errno::NOTEMPTY) if it.sandbox == Entry::Absent => Ok(()),
        removed => Ok(removed?),
    }
}

fn create(path: &Path, it: &Difference) -> io::Result<()> {
    let parent = || files::open_parent(path, true);
    match &it.sandbox {
        Entry::File { mode, content } => files::write_with_mode(path, content, *mode),
        Entry::Link { target } => {
            parent().and_then(|(dir, name)| Ok(rustix::fs::symlinkat(&target[..], dir, name)?))
        }
        Entry::Directory { mode } if !it.host.is_directory() => {
            let (dir, name) = parent()?;
            Ok(rustix::fs::mkdirat(dir, name, Mode::from_raw_mode((mode & 0o1777 | 0o700) as _))?)
        }
        Entry::Directory { .. } | Entry::Absent | Entry::Opaque { .. } => Ok(()),
    }
}

/// Last, since a directory may end up read-only.
fn set_directory_mode(path: &Path, it: &Difference) -> io::Result<()> {
    match it.sandbox {
        Entry::Directory { mode } if it.host.is_directory() || mode & 0o700 != 0o700 => {
            let (dir, name) = files::open_parent(path, false)?;
            let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let directory = rustix::fs::openat(dir, name, flags, Mode::empty())?;
            Ok(rustix::fs::fchmod(directory, Mode::from_raw_mode(mode as _))?)
        }
        _ => Ok(()),
    }
}
