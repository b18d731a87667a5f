//! What differs from a snapshot, and writing that to the host.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::host::Stamp;
use crate::node::Place;
use crate::tree::{Body, Directory, Id, Slot, Tree};
use crate::{
    Bind, Bytes, Error, Kind, Metadata, Mode, Node, Open, Quota, Result, Snapshot, State, Vfs, path,
};

/// The names in a directory, each with what it stood for and what it stands for now.
type Children = BTreeMap<Arc<[u8]>, [Option<Node>; 2]>;

/// A path that was added, removed or modified. A directory is listed before what it holds.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Change {
    pub path: Vec<u8>,
    /// `None` if it was added.
    pub before: Option<Metadata>,
    /// `None` if it was removed.
    pub after: Option<Metadata>,
}

/// Why changes did not reach the host. The sandbox still has them all.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum CommitError {
    /// Nothing was written.
    #[error("changed on the host too: {}", String::from_utf8_lossy(&.0.join(&b", "[..])))]
    Conflicts(Vec<Vec<u8>>),
    /// Earlier paths were written. Committing again goes on from here.
    #[error("cannot commit `{}`", String::from_utf8_lossy(.path))]
    Failed { path: Vec<u8>, source: Error },
}

impl Snapshot {
    /// A filesystem of its own with these files, and no quota.
    pub fn view(&self) -> Vfs {
        Vfs::new(self, Arc::default())
    }
}

impl Vfs {
    /// Differences in kind, mode or content. Direct binds have none, since both sides are the host.
    pub fn changes_since(&self, base: &Snapshot) -> Result<Vec<Change>> {
        Ok(self.changed_nodes(base)?.into_iter().map(|(change, _)| change).collect())
    }

    /// As [`Vfs::changes_since`], with each file's bytes or link's target, whatever the permissions.
    pub fn contents_since(&self, base: &Snapshot) -> Result<Vec<(Change, Bytes)>> {
        let read = |(change, node): (Change, Option<Node>)| {
            let bytes = node.zip(change.after).map(|(node, after)| content(self, &node, after.kind));
            Ok((change, bytes.transpose()?.unwrap_or_default()))
        };
        self.changed_nodes(base)?.into_iter().map(read).collect()
    }

    /// Whether an overlaid path has changed on the host since the sandbox first changed it. `host` is a view
    /// in which nothing has been written.
    pub fn is_overtaken(&self, path: &[u8], host: &Vfs) -> bool {
        let now = || find(host, path).and_then(|node| node.metadata(host).ok()).as_ref().map(Stamp::of);
        let origin = self.state().tree.origins.get(path).copied().flatten();
        origin != now()
    }

    fn changed_nodes(&self, base: &Snapshot) -> Result<Vec<(Change, Option<Node>)>> {
        if self.state().tree.is_clone_of(&base.0) {
            return Ok(Vec::new());
        }
        let (old, mut changes) = (base.view(), Vec::new());
        let mut pending = vec![(b"/".to_vec(), Some(old.lookup(b"/")?), Some(self.lookup(b"/")?))];
        while let Some((path, from, to)) = pending.pop() {
            if matches!((&from, &to), (Some(Node(Place::Host(_))), Some(Node(Place::Host(_))))) {
                continue;
            }
            let before = from.as_ref().map(|node| node.metadata(&old)).transpose()?;
            let after = to.as_ref().map(|node| node.metadata(self)).transpose()?;
            let children = children_to_compare([
                (&base.0, from.as_ref().filter(|_| before.is_some_and(|it| it.is_dir()))),
                (&self.state().tree, to.as_ref().filter(|_| after.is_some_and(|it| it.is_dir()))),
            ])?;
            pending.extend(
                children.into_iter().rev().map(|(name, [from, to])| (path::join(&path, &name), from, to)),
            );
            if !same((&old, from.as_ref()), (self, to.as_ref()))? {
                changes.push((Change { path, before, after }, to));
            }
        }
        Ok(changes)
    }

    /// Whether a canonical path is in a bind whose changes [`Vfs::commit`] writes.
    pub fn is_committable(&self, path: &[u8]) -> bool {
        self.state().tree.mount_at(path).is_some_and(|mount| mount.bind.mode != Mode::Direct)
    }

    /// Writes what changed in copy and overlay binds since `base`, which is how they began or the snapshot
    /// after the last commit. Each file is replaced in one step.
    pub fn commit(&self, base: &Snapshot) -> std::result::Result<Vec<Change>, CommitError> {
        let failed = |path: &[u8]| {
            let path = path.to_vec();
            move |source| CommitError::Failed { path, source }
        };
        let mut changes = self.changes_since(base).map_err(failed(b"/"))?;
        changes.retain(|change| self.is_committable(&change.path));
        let (host, old, mounts) = (Vfs::default(), base.view(), self.state().tree.mounts.clone());
        for mount in mounts.iter() {
            host.bind(&Bind { mode: Mode::Direct, ..mount.bind.clone() })
                .map_err(failed(&mount.bind.destination))?;
        }
        let changed: BTreeSet<_> = changes.iter().map(|change| &change.path[..]).collect();
        let (mut due, mut conflicts) = (Vec::new(), Vec::new());
        for change in &changes {
            let at = &change.path[..];
            if same_at(&host, self, at).map_err(failed(at))? {
                continue;
            }
            match self.conflicts(change, &old, &host, &changed).map_err(failed(at))? {
                true => conflicts.push(at.to_vec()),
                false => due.push(change),
            }
        }
        if !conflicts.is_empty() {
            return Err(CommitError::Conflicts(conflicts));
        }
        for Change { path, after, .. } in due.iter().rev() {
            match host.symlink_metadata(path) {
                Ok(there) if after.is_some_and(|after| after.kind == there.kind && !after.is_symlink()) => {
                    Ok(())
                }
                Ok(there) if there.is_dir() => host.remove_dir(path),
                Ok(_) => host.remove_file(path),
                Err(_) => Ok(()),
            }
            .map_err(failed(path))?;
        }
        let kept = || due.iter().filter_map(|change| Some((&change.path[..], change.after?)));
        kept().try_for_each(|(path, after)| self.write_out(&host, path, &after).map_err(failed(path)))?;
        // Last, since a directory may end up read-only.
        for (path, after) in kept().rev().filter(|(_, after)| after.is_dir()) {
            host.set_mode(path, after.mode).map_err(failed(path))?;
        }
        self.drop_overlays().map_err(failed(b"/"))?;
        Ok(changes)
    }

    fn conflicts(&self, change: &Change, old: &Vfs, host: &Vfs, changed: &BTreeSet<&[u8]>) -> Result<bool> {
        let (at, parent) = (&change.path[..], path::parent(&change.path));
        let there = find(host, at).map(|node| node.metadata(host)).transpose()?;
        let origin = {
            let tree = &self.state().tree;
            (tree.writable_mode(at)? == Mode::Overlay).then(|| tree.origins.get(at).copied().flatten())
        };
        let untouched = match origin {
            Some(origin) => origin == there.as_ref().map(Stamp::of),
            None => same_at(host, old, at)?,
        };
        let orphaned = !changed.contains(parent) && !host.canonicalize(parent).is_ok_and(|it| it == parent);
        let dissolves = there.is_some_and(|it| it.is_dir()) && !change.after.is_some_and(|it| it.is_dir());
        let has_strangers =
            dissolves && host.read_dir(at)?.iter().any(|it| !changed.contains(&path::join(at, &it.name)[..]));
        Ok(!untouched || orphaned || has_strangers)
    }

    fn write_out(&self, host: &Vfs, path: &[u8], after: &Metadata) -> Result<()> {
        let content = content(self, &self.lookup_link(path)?, after.kind)?;
        match after.kind {
            Kind::Directory => return host.create_dir_all(path),
            Kind::Symlink => return host.symlink(&content, path),
            _ => {}
        }
        let is_bound_file = self.state().tree.mounts.iter().any(|mount| mount.bind.destination == path);
        let name = format!(".strands-shell-{}-{}", std::process::id(), after.inode);
        let staged =
            if is_bound_file { path.to_vec() } else { path::join(path::parent(path), name.as_bytes()) };
        let private = Vfs { umask: 0o077, ..host.clone() };
        let mut file = private.open(&staged, if is_bound_file { Open::Write } else { Open::CreateNew })?;
        let written = file.write(&content).and_then(|()| host.set_mode(&staged, after.mode));
        if is_bound_file {
            return written;
        }
        written.and_then(|()| host.rename(&staged, path)).inspect_err(|_| _ = host.remove_file(&staged))
    }

    /// Forgets what overlays hold in memory, so that they show the host as it is.
    pub fn drop_overlays(&self) -> Result<()> {
        let (state, quota) = (&mut *self.state_mut(), &self.shared.quota);
        for mount in state.tree.mounts.clone().iter().filter(|mount| mount.bind.mode == Mode::Overlay) {
            let trail = self.resolve(&state.tree, &mount.bind.destination, false)?;
            if let (Ok(&Place::Memory(root)), Place::Memory(parent)) =
                (trail.found(), &trail.places[trail.parent()?])
                && state.discard(root, &trail.path, quota)?
            {
                state.tree.set_slot(*parent, trail.name(), Some(Slot::Host(mount.node().into())))?;
            }
        }
        state.tree.origins = Arc::default();
        Ok(())
    }
}

impl State {
    /// Frees an inode and all below it, but for the way to another bind. Tells whether the inode went.
    fn discard(&mut self, id: Id, at: &[u8], quota: &Quota) -> Result<bool> {
        if let Body::Directory(directory) = &self.tree.get(id)?.body {
            let mut kept = BTreeMap::new();
            for (name, slot) in directory.slots.clone() {
                let child = path::join(at, &name);
                let stays = self.tree.mounts.iter().any(|mount| mount.bind.destination == child)
                    || matches!(slot, Slot::Inode(id) if !self.discard(id, &child, quota)?);
                kept.extend(stays.then_some((name, slot)));
            }
            if let (false, Body::Directory(directory)) = (kept.is_empty(), &mut self.tree.get_mut(id)?.body) {
                Arc::make_mut(directory).slots = kept;
                return Ok(false);
            }
        }
        self.unlink(&Place::Memory(id), quota).map(|()| true)
    }
}

/// What may differ between two directories, either of which may be missing.
fn children_to_compare(sides: [(&Tree, Option<&Node>); 2]) -> Result<Children> {
    let in_memory = sides.map(|(tree, node)| match node?.0 {
        Place::Memory(id) if let Body::Directory(directory) = &tree.get(id).ok()?.body => {
            Some((tree, &**directory))
        }
        _ => None,
    });
    let lower = |it: &Directory| it.lower.as_ref().map(|(mount, at)| (Arc::as_ptr(mount), at.clone()));
    if let [Some(old), Some(new)] = in_memory
        && lower(old.1) == lower(new.1)
    {
        return touched_children([old, new]);
    }
    let mut children = Children::new();
    for (side, (tree, node)) in sides.into_iter().enumerate() {
        for entry in node.map(|node| tree.entries(&node.0)).transpose()?.into_iter().flatten() {
            children.entry(entry.name).or_default()[side] = Some(entry.node);
        }
    }
    Ok(children)
}

/// Over one host directory, only slots can differ. So the host is not listed, and a file that has not been
/// written in between costs a comparison of pointers.
fn touched_children(sides: [(&Tree, &Directory); 2]) -> Result<Children> {
    let [(old_tree, old), (tree, new)] = sides;
    let is_shared = std::ptr::eq(old, new);
    let is_touched = |&(name, slot): &(&Arc<[u8]>, &Slot)| match (
        if is_shared { Some(slot) } else { old.slots.get(name) },
        slot,
    ) {
        (Some(Slot::Inode(was)), Slot::Inode(id)) if was == id && tree.shares(old_tree, *id) => {
            tree.get(*id).is_ok_and(|inode| inode.kind() == Kind::Directory)
        }
        (Some(Slot::Removed), Slot::Removed) => false,
        _ => true,
    };
    let gone = old.slots.keys().take_while(|_| !is_shared).filter(|name| !new.slots.contains_key(*name));
    let pair = |name: &Arc<[u8]>| {
        let [from, to] = sides.map(|(tree, directory)| {
            let is_listed = |place: &Place| !matches!(place, Place::Host(node) if tree.hides(node));
            directory.child(name).map(|place| place.filter(is_listed).map(Node))
        });
        Ok((name.clone(), [from?, to?]))
    };
    new.slots.iter().filter(is_touched).map(|(name, _)| name).chain(gone).map(pair).collect()
}

/// What is at exactly this path, with no link on the way.
fn find(fs: &Vfs, at: &[u8]) -> Option<Node> {
    let trail = fs.resolve(&fs.state().tree, at, false).ok().filter(|trail| trail.path == at)?;
    trail.found().ok().cloned().map(Node)
}

fn same_at(a: &Vfs, b: &Vfs, at: &[u8]) -> Result<bool> {
    same((a, find(a, at).as_ref()), (b, find(b, at).as_ref()))
}

fn same(a: (&Vfs, Option<&Node>), b: (&Vfs, Option<&Node>)) -> Result<bool> {
    let (Some(first), Some(second)) = (a.1, b.1) else { return Ok(a.1.is_none() && b.1.is_none()) };
    let shape = |it: Metadata| {
        (it.kind, if it.is_symlink() { 0 } else { it.mode }, if it.is_dir() { 0 } else { it.size })
    };
    let (one, other) = (shape(first.metadata(a.0)?), shape(second.metadata(b.0)?));
    if one != other {
        return Ok(false);
    }
    let (one, other) = (content(a.0, first, one.0)?, content(b.0, second, one.0)?);
    Ok(std::ptr::eq(&*one, &*other) || one == other)
}

/// A file's bytes or a link's target, whatever the permissions.
fn content(fs: &Vfs, node: &Node, kind: Kind) -> Result<Bytes> {
    match (kind, &node.0) {
        (Kind::Symlink, _) => Ok(node.read_link(fs)?.into()),
        (Kind::File, Place::Host(node)) => Ok(node.read(&Quota::default())?.0.into()),
        (Kind::File, Place::Memory(id)) if let Body::File(content) = &fs.state().tree.get(*id)?.body => {
            Ok(content.clone())
        }
        _ => Ok(Bytes::new()),
    }
}
