//! Changing the tree. In a direct bind a change goes to the host; anywhere else it stays in memory, after
//! whatever it touches of an overlay has been copied up.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use rustix::fs::{AtFlags, OFlags, Timespec, Timestamps};

use crate::host::{HostDirectory, HostNode, Stamp, permissions};
use crate::node::Place;
use crate::resolve::Trail;
use crate::tree::{Body, Directory, Id, Inode, Slot, Tree};
use crate::{Access, Error, Kind, Mode, Open, Quota, Result, State, Vfs, path, recent};

/// A directory whose entries may be changed.
pub(crate) enum Parent {
    Memory(Id),
    Host(HostDirectory),
}

/// A file that may be changed.
pub(crate) enum Target {
    Memory(Id),
    Host(Arc<HostNode>),
}

impl Vfs {
    /// Makes a directory with the mode that the umask leaves.
    pub fn create_dir(&self, path: &[u8]) -> Result<()> {
        let mode = 0o777 & !self.umask;
        self.add(path, Inode::new(Body::directory(), mode), |parent, name| {
            rustix::fs::mkdirat(&parent.handle, name, permissions(mode))
        })
    }

    pub fn create_dir_all(&self, path: &[u8]) -> Result<()> {
        let ends = (1..=path.len()).filter(|&end| path.get(end).is_none_or(|&byte| byte == b'/'));
        for end in ends {
            match self.create_dir(&path[..end]) {
                Err(Error::Exists) if end < path.len() || self.metadata(path).is_ok_and(|it| it.is_dir()) => {
                }
                other => other?,
            }
        }
        if path.is_empty() { Err(Error::NotFound) } else { Ok(()) }
    }

    pub fn symlink(&self, target: &[u8], path: &[u8]) -> Result<()> {
        match target.len() {
            0 => return Err(Error::NotFound),
            4096.. => return Err(Error::NameTooLong),
            _ if target.contains(&0) => return Err(Error::Invalid),
            _ => {}
        }
        let link = Inode::new(Body::Symlink(Bytes::copy_from_slice(target)), 0o777);
        self.add(path, link, |parent, name| rustix::fs::symlinkat(target, &parent.handle, name))
    }

    pub fn hard_link(&self, existing: &[u8], path: &[u8]) -> Result<()> {
        let (tree, quota) = (&mut self.state_mut().tree, &self.shared.quota);
        let mut from = self.resolve(tree, existing, false)?;
        if tree.kind(from.found()?)? == Kind::Directory || tree.metadata_as_found(from.found()?)?.system {
            return Err(Error::NotPermitted);
        }
        let to = self.resolve(tree, path, false)?;
        if !to.missing {
            return Err(Error::Exists);
        }
        if !tree.same_mount(&from.path, &to.path) {
            return Err(Error::CrossDevice);
        }
        let target = tree.target(&mut from, true, quota)?;
        // Copying one path up may have replaced directories on the other.
        let mut to = self.resolve(tree, path, false)?;
        match (target, tree.parent(&mut to, quota)?) {
            (Target::Host(node), Parent::Host(parent)) => Ok(rustix::fs::linkat(
                &node.parent,
                node.name(),
                &parent.handle,
                to.name(),
                AtFlags::empty(),
            )?),
            (Target::Memory(id), Parent::Memory(parent)) if tree.get(id)?.links < 65_000 => {
                tree.get_mut(id)?.links += 1;
                tree.set_entry(parent, to.name(), Some(id))
            }
            _ => Err(Error::NotPermitted),
        }
    }

    /// Removes anything but a directory.
    pub fn remove_file(&self, path: &[u8]) -> Result<()> {
        self.remove(path, false)
    }

    /// Removes an empty directory.
    pub fn remove_dir(&self, path: &[u8]) -> Result<()> {
        self.remove(path, true)
    }

    /// Moves a file or a whole directory, between binds too.
    pub fn rename(&self, from: &[u8], to: &[u8]) -> Result<()> {
        let [mut old, mut new] = Default::default();
        let is_copied = match self.rename_in_place(from, to, [&mut old, &mut new]) {
            Err(Error::CrossDevice) => self.copy_tree(from, to).map(|()| true),
            other => other.map(|()| false),
        }?;
        self.move_working_directories(&old, &new);
        // Nothing is removed until all has arrived.
        if is_copied { self.remove_tree(&old) } else { Ok(()) }
    }

    /// Sets the permission bits, following a final link.
    pub fn set_mode(&self, path: &[u8], mode: u32) -> Result<()> {
        self.change(
            path,
            true,
            |inode| inode.mode = mode & 0o7777,
            |node| {
                let (parent, name, mode) = (&node.parent, node.name(), permissions(mode));
                set_host_mode(parent, name, mode)
            },
        )
    }

    /// Sets the times that are given, following a final link.
    pub fn set_times(
        &self,
        path: &[u8],
        accessed: Option<SystemTime>,
        modified: Option<SystemTime>,
    ) -> Result<()> {
        self.change_times(path, true, accessed, modified)
    }

    /// As [`Vfs::set_times`], for a link itself.
    pub fn set_link_times(
        &self,
        path: &[u8],
        accessed: Option<SystemTime>,
        modified: Option<SystemTime>,
    ) -> Result<()> {
        self.change_times(path, false, accessed, modified)
    }

    fn change_times(
        &self,
        path: &[u8],
        follow: bool,
        accessed: Option<SystemTime>,
        modified: Option<SystemTime>,
    ) -> Result<()> {
        self.change(
            path,
            follow,
            |inode| {
                inode.accessed = accessed.unwrap_or(inode.accessed);
                inode.modified = modified.unwrap_or(inode.modified);
            },
            |node| {
                let times =
                    Timestamps { last_access: timespec(accessed), last_modification: timespec(modified) };
                Ok(rustix::fs::utimensat(&node.parent, node.name(), &times, AtFlags::SYMLINK_NOFOLLOW)?)
            },
        )
    }

    fn change(
        &self,
        path: &[u8],
        follow: bool,
        in_memory: impl FnOnce(&mut Inode),
        on_host: impl FnOnce(&HostNode) -> Result<()>,
    ) -> Result<()> {
        let tree = &mut self.state_mut().tree;
        let mut trail = self.resolve(tree, path, follow)?;
        if tree.metadata_as_found(trail.found()?)?.system {
            return Err(Error::NotPermitted);
        }
        match tree.target(&mut trail, true, &self.shared.quota)? {
            Target::Memory(id) => tree.get_mut(id).map(in_memory),
            Target::Host(node) => on_host(&node),
        }
    }

    fn add(
        &self,
        path: &[u8],
        inode: Inode,
        on_host: impl FnOnce(&HostDirectory, &[u8]) -> rustix::io::Result<()>,
    ) -> Result<()> {
        let (tree, quota) = (&mut self.state_mut().tree, &self.shared.quota);
        let mut trail = self.resolve(tree, path, false)?;
        if !trail.missing {
            return Err(Error::Exists);
        }
        match tree.parent(&mut trail, quota)? {
            Parent::Host(parent) => Ok(on_host(&parent, trail.name())?),
            Parent::Memory(parent) => {
                let id = tree.create(inode, quota)?;
                tree.set_entry(parent, trail.name(), Some(id))
            }
        }
    }

    fn remove(&self, path: &[u8], directory: bool) -> Result<()> {
        let (state, quota) = (&mut *self.state_mut(), &self.shared.quota);
        let tree = &mut state.tree;
        let mut trail = self.resolve(tree, path, false)?;
        let place = trail.found()?.clone();
        tree.check_replaceable(&trail, directory)?;
        if matches!(path::base_name(path), b"." | b"..") {
            return Err(Error::Invalid);
        }
        match tree.parent(&mut trail, quota)? {
            Parent::Host(parent) => {
                if directory {
                    recent::forget();
                }
                let flags = if directory { AtFlags::REMOVEDIR } else { AtFlags::empty() };
                Ok(rustix::fs::unlinkat(&parent.handle, trail.name(), flags)?)
            }
            Parent::Memory(parent) => {
                tree.set_entry(parent, trail.name(), None)?;
                state.unlink(&place, quota)
            }
        }
    }

    /// Sets `canonical` to the two paths, even if it then fails.
    fn rename_in_place(&self, from_path: &[u8], to_path: &[u8], canonical: [&mut Vec<u8>; 2]) -> Result<()> {
        let (state, quota) = (&mut *self.state_mut(), &self.shared.quota);
        let tree = &mut state.tree;
        let (mut from, to) = (self.resolve(tree, from_path, false)?, self.resolve(tree, to_path, false)?);
        (*canonical[0], *canonical[1]) = (from.path.clone(), to.path.clone());
        let source = tree.metadata_as_found(from.found()?)?;
        if let Ok(replaced) = to.found() {
            if tree.metadata_as_found(replaced)?.is_same_file(&source) {
                return Ok(());
            }
            if !source.is_dir()
                && tree.mounts.iter().any(|it| it.file.is_some() && it.bind.destination == to.path)
            {
                // A bound file cannot be replaced, but can be written over, which is what `sed -i` needs.
                return Err(Error::CrossDevice);
            }
            tree.check_replaceable(&to, source.is_dir())?;
        } else if to_path.ends_with(b"/") && !source.is_dir() {
            return Err(Error::NotADirectory);
        }
        tree.check_not_mounted(&from.path)?;
        if path::is_within(&to.path, &from.path) || matches!(path::base_name(from_path), b"." | b"..") {
            return Err(Error::Invalid);
        }
        let modes = [tree.writable_mode(&from.path)?, tree.writable_mode(&to.path)?];
        let old_parent = tree.parent(&mut from, quota)?;
        if (modes.contains(&Mode::Direct) && !tree.same_mount(&from.path, &to.path))
            // A guard must be asked about all that a directory brings with it.
            || ((modes[0] == Mode::Overlay || tree.guard.is_some()) && source.is_dir())
        {
            return Err(Error::CrossDevice);
        }
        let moved = tree.target(&mut from, true, quota)?;
        let mut to = self.resolve(tree, to_path, false)?;
        match (old_parent, moved, tree.parent(&mut to, quota)?) {
            (Parent::Host(old), _, Parent::Host(new)) => {
                if source.is_dir() {
                    recent::forget();
                }
                Ok(rustix::fs::renameat(&old.handle, from.name(), &new.handle, to.name())?)
            }
            (Parent::Memory(old), Target::Memory(id), Parent::Memory(new)) => {
                tree.set_entry(old, from.name(), None)?;
                tree.set_entry(new, to.name(), Some(id))?;
                to.found().map_or(Ok(()), |replaced| state.unlink(replaced, quota))
            }
            _ => Err(Error::CrossDevice),
        }
    }

    fn copy_tree(&self, from: &[u8], to: &[u8]) -> Result<()> {
        let source = self.symlink_metadata(from)?;
        match self.remove(to, source.is_dir()) {
            Err(Error::NotFound | Error::Busy) => {}
            other => other?,
        }
        match source.kind {
            Kind::Symlink => return self.symlink(&self.read_link(from)?, to),
            Kind::Directory => {
                self.create_dir(to)?;
                let copy = |name: &[u8]| self.copy_tree(&path::join(from, name), &path::join(to, name));
                let copied = self.read_dir(from).and_then(|all| all.iter().try_for_each(|it| copy(&it.name)));
                // A move that fails leaves no half of a copy.
                copied.inspect_err(|_| _ = self.remove_tree(to))?;
            }
            _ => {
                let content = self.read(from)?;
                self.open(to, Open::Write)?.write_shared(content)?;
            }
        }
        self.set_times(to, Some(source.accessed), Some(source.modified))?;
        self.set_mode(to, source.mode)
    }

    fn remove_tree(&self, path: &[u8]) -> Result<()> {
        let directory = self.symlink_metadata(path)?.is_dir();
        if directory {
            self.read_dir(path)?
                .iter()
                .try_for_each(|entry| self.remove_tree(&path::join(path, &entry.name)))?;
        }
        self.remove(path, directory)
    }
}

impl State {
    pub(crate) fn unlink(&mut self, place: &Place, quota: &Quota) -> Result<()> {
        if let Place::Memory(id) = *place {
            self.tree.get_mut(id)?.links -= 1;
            self.collect(id, quota);
        }
        Ok(())
    }

    /// Frees an inode that has no name and is not open.
    pub(crate) fn collect(&mut self, id: Id, quota: &Quota) {
        if self.tree.get(id).is_ok_and(|inode| inode.links == 0) && !self.open.contains(&id) {
            self.tree.free(id, quota);
        }
    }
}

impl Tree {
    /// Prepares to add, replace or remove the entry that a trail ends in.
    pub(crate) fn parent(&mut self, trail: &mut Trail, quota: &Quota) -> Result<Parent> {
        let index = trail.parent()?;
        let mode = self.writable_mode(&trail.path)?;
        self.metadata_as_found(&trail.places[index])?.permit(Access::Write)?;
        if mode == Mode::Direct {
            return self.host_node(&trail.places[index])?.enter().map(Parent::Host);
        }
        self.note_origin(trail, mode)?;
        self.copy_up(trail, index, true, quota).map(Parent::Memory)
    }

    /// Prepares to change the file that a trail ends in.
    pub(crate) fn target(&mut self, trail: &mut Trail, keep_content: bool, quota: &Quota) -> Result<Target> {
        let mode = self.writable_mode(&trail.path)?;
        if mode == Mode::Direct {
            return self.host_node(trail.found()?).map(Target::Host);
        }
        trail.found()?;
        self.note_origin(trail, mode)?;
        self.copy_up(trail, trail.places.len() - 1, keep_content, quota).map(Target::Memory)
    }

    /// Gives an inode to each place on a trail up to `last`.
    pub(crate) fn copy_up(
        &mut self,
        trail: &mut Trail,
        last: usize,
        content: bool,
        quota: &Quota,
    ) -> Result<Id> {
        let node = match &trail.places[last] {
            Place::Memory(id) => return Ok(*id),
            Place::Host(node) => node.clone(),
            Place::Descriptor(_) => return Err(Error::NotPermitted),
        };
        let parent = self.copy_up(trail, last - 1, true, quota)?;
        let metadata = node.metadata()?;
        let id = match node.kind {
            Kind::Directory => {
                let lower = Some((node.mount.clone(), node.path.clone()));
                let body = Body::Directory(Directory { lower, ..Directory::default() }.into());
                self.insert(Inode::like(&metadata, body))
            }
            Kind::Symlink => {
                self.create(Inode::like(&metadata, Body::Symlink(node.read_link()?.into())), quota)?
            }
            _ => {
                let content = if content { node.read(quota)?.0.into() } else { Bytes::new() };
                self.create(Inode::like(&metadata, Body::File(content)), quota)?
            }
        };
        let name = path::components(&trail.path).nth(last - 1).ok_or(Error::Invalid)?;
        self.set_slot(parent, name, Some(Slot::Inode(id)))?;
        trail.places[last] = Place::Memory(id);
        Ok(id)
    }

    pub(crate) fn set_entry(&mut self, parent: Id, name: &[u8], id: Option<Id>) -> Result<()> {
        self.get_mut(parent)?.modified = SystemTime::now();
        self.set_slot(parent, name, id.map(Slot::Inode))
    }

    /// In a direct bind, a directory is in memory only if another bind lies below it.
    fn host_node(&self, place: &Place) -> Result<Arc<HostNode>> {
        match place {
            Place::Host(node) => Ok(node.clone()),
            Place::Memory(id) => match &self.get(*id)?.body {
                Body::Directory(directory) => match &directory.lower {
                    Some((mount, at)) => Ok(mount.directory(at)?.node(b".", Kind::Directory).into()),
                    None => Err(Error::Denied),
                },
                _ => Err(Error::Denied),
            },
            Place::Descriptor(_) => Err(Error::Denied),
        }
    }

    fn note_origin(&mut self, trail: &Trail, mode: Mode) -> Result<()> {
        if mode == Mode::Overlay && !self.origins.contains_key(&trail.path) {
            let found = trail.found().ok().map(|place| self.metadata(place)).transpose()?;
            Arc::make_mut(&mut self.origins).insert(trail.path.clone(), found.as_ref().map(Stamp::of));
        }
        Ok(())
    }

    fn check_replaceable(&self, trail: &Trail, directory: bool) -> Result<()> {
        let place = trail.found()?;
        match (self.kind(place)? == Kind::Directory, directory) {
            (true, false) => Err(Error::IsADirectory),
            (false, true) => Err(Error::NotADirectory),
            (true, true) if !self.entries(place)?.is_empty() => Err(Error::NotEmpty),
            _ => self.check_not_mounted(&trail.path),
        }
    }

    fn check_not_mounted(&self, path: &[u8]) -> Result<()> {
        let mounted = self.mounts.iter().any(|mount| path::is_within(&mount.bind.destination, path));
        if mounted { Err(Error::Busy) } else { Ok(()) }
    }

    fn same_mount(&self, a: &[u8], b: &[u8]) -> bool {
        self.mount_at(a).map(Arc::as_ptr) == self.mount_at(b).map(Arc::as_ptr)
    }
}

/// `fchmodat` follows links on Linux, so the file is pinned by a handle first.
pub(crate) fn set_host_mode(
    parent: &std::os::fd::OwnedFd,
    name: &[u8],
    mode: rustix::fs::Mode,
) -> Result<()> {
    let flags = OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let open = |access| rustix::fs::openat(parent, name, flags | access, rustix::fs::Mode::empty());
    Ok(rustix::fs::fchmod(open(OFlags::RDONLY).or_else(|_| open(OFlags::WRONLY))?, mode)?)
}

fn timespec(time: Option<SystemTime>) -> Timespec {
    let Some(time) = time else { return Timespec { tv_sec: 0, tv_nsec: rustix::fs::UTIME_OMIT } };
    let nanoseconds = match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => after.as_nanos() as i128,
        Err(before) => -(before.duration().as_nanos() as i128),
    };
    let second = 1_000_000_000;
    Timespec { tv_sec: nanoseconds.div_euclid(second) as _, tv_nsec: nanoseconds.rem_euclid(second) as _ }
}
