//! Keeps the shell's files and the list of changes in step. Everything here blocks.

use std::ffi::OsStr;
use std::io;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use strands_shell::kit::vfs::{self, Kind, Vfs};

use super::changes::{Change, Changes, Entry, Update};
use crate::rules::{Access, Rules};

/// Is told of the changes as they now are, and of the step that led there if there was only one.
pub(super) type Observer = Box<dyn FnMut(&Changes, Option<&Update>) -> io::Result<()> + Send>;

pub(super) struct Overlay {
    fs: Vfs,
    workspace: PathBuf,
    guard: Arc<Guard>,
    /// Lets earlier changes be laid over a workspace that is now read-only.
    building_guard: Arc<Guard>,
    /// The same binds with nothing written.
    host: Vfs,
    /// The files as `changes` describes them.
    recorded: vfs::Snapshot,
    /// Whether something may have been written since the overlay was built.
    used: bool,
    pub(super) changes: Changes,
    pub(super) observer: Option<Observer>,
}

/// Holds the shell to the rules of the host's sandbox.
#[derive(Debug)]
pub(super) struct Guard {
    rules: Arc<Rules>,
    /// Whether anything that is bound is hidden. If not, a walk pays nothing.
    may_hide: bool,
}

impl Overlay {
    pub(super) fn new(fs: Vfs, workspace: PathBuf, [guard, building_guard]: [Arc<Guard>; 2]) -> Self {
        fs.set_guard(guard.clone());
        let recorded = fs.snapshot();
        let (host, changes) = (recorded.view(), Changes::default());
        Self { fs, workspace, guard, building_guard, host, recorded, used: false, changes, observer: None }
    }

    /// Adds what has been written since the last time to the changes.
    pub(super) fn record(&mut self) -> io::Result<()> {
        // Other commands may still be writing.
        let snapshot = self.fs.snapshot();
        let (now, mut update) = (snapshot.view(), Update::default());
        for (written, content) in now.contents_since(&self.recorded).map_err(io_error)? {
            if !now.is_committable(&written.path) {
                continue;
            }
            let entry = match written.after.map(|after| (after.kind, after.mode)) {
                None => Entry::Absent,
                Some((Kind::Directory, mode)) => Entry::Directory { mode },
                Some((Kind::Symlink, _)) => Entry::Link { target: content.to_vec() },
                Some((_, mode)) => Entry::File { mode, content },
            };
            let absolute = Path::new(OsStr::from_bytes(&written.path));
            let path = absolute.strip_prefix(&self.workspace).unwrap_or(absolute);
            let found = Entry::on_host(absolute);
            let change = (!entry.matches(&found, absolute)).then(|| {
                let base = match self.changes.0.get(path) {
                    Some(earlier) => earlier.base.clone(),
                    // Asked after the host was read, so that a change in between counts too.
                    None => (!now.is_overtaken(&written.path, &self.host)).then(|| found.fingerprint()),
                };
                Change { base, entry }
            });
            if change.is_some() || self.changes.0.contains_key(path) {
                update.0.push((path.into(), change));
            }
        }
        (self.recorded, self.used) = (snapshot, true);
        if update.0.is_empty() {
            return Ok(());
        }
        self.changes.update(&update);
        self.tell(Some(&update))
    }

    /// Puts other changes in place of these, and tells the observer.
    pub(super) fn replace(&mut self, changes: Changes) -> io::Result<()> {
        self.rebuild(changes)?;
        self.tell(None)
    }

    /// Lets the host show again through files that were written but not changed.
    pub(super) fn refresh(&mut self) -> io::Result<()> {
        if self.used { self.rebuild(self.changes.clone()) } else { Ok(()) }
    }

    /// Lays `changes` over the host as it is now. One that no longer fits stays listed, so nothing is lost.
    pub(super) fn rebuild(&mut self, changes: Changes) -> io::Result<()> {
        let fs = &self.fs;
        fs.drop_overlays().map_err(io_error)?;
        fs.set_guard(self.building_guard.clone());
        let absolute = |path: &Path| self.workspace.join(path).components().collect::<PathBuf>();
        let mut entries: Vec<_> = changes.0.iter().map(|(path, it)| (absolute(path), &it.entry)).collect();
        entries.retain(|(path, _)| fs.is_committable(bytes(path)));
        // Through a link, a change would land on another path.
        let is_direct = |path: &[u8]| {
            let parent = vfs::path::parent(path);
            fs.canonicalize(parent).is_ok_and(|resolved| resolved == parent)
        };
        for (path, entry) in entries.iter().rev().map(|(path, entry)| (bytes(path), entry)) {
            let _ = match fs.symlink_metadata(path) {
                Ok(_) if !is_direct(path) => Ok(()),
                Ok(found) if found.is_dir() && entry.is_directory() => fs.set_mode(path, found.mode | 0o700),
                Ok(found) if found.is_dir() => fs.remove_dir(path),
                _ => fs.remove_file(path),
            };
        }
        for (path, entry) in entries.iter().map(|(path, entry)| (bytes(path), entry)) {
            let has_place = || fs.create_dir_all(vfs::path::parent(path)).is_ok() && is_direct(path);
            let _ = match entry {
                Entry::Directory { .. } if has_place() => fs.create_dir_all(path),
                Entry::Link { target } if has_place() => fs.symlink(target, path),
                Entry::File { mode, content } if has_place() => {
                    fs.write(path, content.clone()).and_then(|()| fs.set_mode(path, *mode))
                }
                _ => Ok(()),
            };
        }
        // Last, since a directory may end up read-only.
        for (path, entry) in entries.iter().rev() {
            if let (Entry::Directory { mode }, true) = (entry, is_direct(bytes(path))) {
                let _ = fs.set_mode(bytes(path), *mode);
            }
        }
        fs.set_guard(self.guard.clone());
        (self.recorded, self.changes, self.used) = (fs.snapshot(), changes, false);
        Ok(())
    }

    fn tell(&mut self, update: Option<&Update>) -> io::Result<()> {
        self.observer.as_mut().map_or(Ok(()), |observer| observer(&self.changes, update))
    }
}

impl Guard {
    pub(super) fn new(rules: Arc<Rules>, bound: &[PathBuf]) -> Self {
        let holds_hidden = |root: &PathBuf| {
            rules.access(root) == Access::Hidden || rules.paths(Access::Hidden).any(|it| it.starts_with(root))
        };
        Self { may_hide: bound.iter().any(holds_hidden), rules }
    }
}

impl vfs::Guard for Guard {
    fn hides(&self, path: &[u8]) -> bool {
        self.may_hide && self.rules.access(Path::new(OsStr::from_bytes(path))) == Access::Hidden
    }

    fn protects(&self, path: &[u8]) -> bool {
        self.rules.access(Path::new(OsStr::from_bytes(path))) != Access::Write
    }
}

pub(super) fn bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

pub(super) fn io_error(error: vfs::Error) -> io::Error {
    let kind = match error {
        vfs::Error::NotFound => io::ErrorKind::NotFound,
        vfs::Error::NotADirectory => io::ErrorKind::NotADirectory,
        vfs::Error::IsADirectory => io::ErrorKind::IsADirectory,
        vfs::Error::Denied | vfs::Error::NotPermitted | vfs::Error::ReadOnly => {
            io::ErrorKind::PermissionDenied
        }
        _ => io::ErrorKind::Other,
    };
    io::Error::new(kind, error)
}
