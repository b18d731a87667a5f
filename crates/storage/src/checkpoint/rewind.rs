//! Reverses checkpoints. Everything is checked, and all that will be overwritten is safely on disk, before
//! the first file is touched.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use super::diff::{self, Change};
use super::store::Store;
use super::tree::{Content, Node};
use super::{CheckpointId, Error, LeftOut, Reason, Shared, workspace};

/// What to do about paths that something other than the turns has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Overwrite {
    /// Fail with [`Error::Conflict`].
    Refuse,
    /// Restore them too. Undoing the rewind brings the edits back.
    Force,
}

/// A rewind that is ready to be applied. It holds the store's lock.
pub struct Rewind {
    id: CheckpointId,
    /// From what is there now to what will be, each directory before what is in it.
    changes: Vec<Change>,
    left_out: Vec<LeftOut>,
    root: OwnedFd,
    store: Store,
}

impl Rewind {
    /// The checkpoint to take back in order to undo this rewind, even if applying it fails halfway.
    pub fn id(&self) -> CheckpointId {
        self.id
    }

    /// The files and links that will be restored or removed.
    pub fn files(&self) -> Vec<PathBuf> {
        diff::files(&self.changes)
    }

    /// What the turns changed that stays as it is, because there is no copy.
    pub fn left_out(&self) -> &[LeftOut] {
        &self.left_out
    }

    /// Changes the workspace.
    pub fn apply(self) -> Result<(), Error> {
        let failed = |change: &Change, source| Error::Restore { path: PathBuf::from(&change.path), source };
        for change in self.changes.iter().rev() {
            if let Some(now) = &change.before
                && change.after.as_ref().is_none_or(|target| target.is_dir() != now.is_dir())
            {
                workspace::remove(&self.root, change.path.as_ref(), now)
                    .map_err(|error| failed(change, error))?;
            }
        }
        for change in &self.changes {
            if let Some(target) = &change.after {
                workspace::create(&self.root, change.path.as_ref(), target, &self.store.pack)
                    .map_err(|error| failed(change, error))?;
            }
        }
        Ok(())
    }

    pub(super) fn plan(
        shared: &Shared,
        store: Store,
        ids: &[CheckpointId],
        overwrite: Overwrite,
    ) -> Result<Self, Error> {
        let in_store = |source| shared.store_error(source);
        let (net, left_out) = combine(history(shared, &store, ids)?);

        let root = workspace::open_root(&shared.workspace)
            .map_err(|source| Error::Read { path: shared.workspace.clone(), source })?;
        let mut plan =
            Plan { root: &root, store: &store, steps: BTreeMap::new(), conflicts: BTreeSet::new() };
        // Children first, since whether a directory can go depends on what stays in it.
        for (path, change) in net.iter().rev() {
            plan.reverse(path, change).map_err(|source| Error::Read { path: path.clone(), source })?;
        }
        for (path, _) in net.iter().filter(|(_, change)| change.before.is_some()) {
            plan.provide_parents(path).map_err(|source| Error::Read { path: path.clone(), source })?;
        }
        if overwrite == Overwrite::Refuse && !plan.conflicts.is_empty() {
            return Err(Error::Conflict(plan.conflicts.into_iter().collect()));
        }

        let (id, changes) = (CheckpointId::random(), Vec::from_iter(plan.steps.into_values()));
        store.pack.sync().map_err(in_store)?;
        for change in &changes {
            if let Some(Node { content: Content::Blob(digest), .. }) = &change.after {
                let checked = store.pack.copy(digest, &mut io::sink());
                checked.map_err(|source| Error::Restore { path: PathBuf::from(&change.path), source })?;
            }
        }
        store.save_changes(id, &changes).and_then(|file| file.sync_all()).map_err(in_store)?;
        Ok(Self { id, changes, left_out, root, store })
    }
}

/// The changes of these checkpoints, one after the other.
pub(super) fn history(shared: &Shared, store: &Store, ids: &[CheckpointId]) -> Result<Vec<Change>, Error> {
    let mut history = Vec::new();
    for &id in ids {
        let missing = || if store.is_open(id) { Error::Running } else { Error::Expired };
        history.extend(store.changes(id).map_err(|source| shared.store_error(source))?.ok_or_else(missing)?);
    }
    Ok(history)
}

/// The net change of each path, and the paths that cannot be restored.
fn combine(history: Vec<Change>) -> (BTreeMap<PathBuf, Change>, Vec<LeftOut>) {
    let (mut net, mut left_out) = (BTreeMap::<PathBuf, Change>::new(), BTreeSet::new());
    for change in history {
        if let Some(entry) = change.irreversible() {
            left_out.insert(entry);
        } else if let Some(earlier) = net.get_mut(Path::new(&change.path)) {
            // An edit between two turns would be lost just like one after them.
            earlier.doubtful |=
                change.doubtful || !Node::same(earlier.after.as_ref(), change.before.as_ref());
            earlier.after = change.after;
        } else {
            net.insert(PathBuf::from(&change.path), change);
        }
    }
    net.retain(|_, change| !Node::same(change.before.as_ref(), change.after.as_ref()));
    left_out.retain(|entry: &LeftOut| !net.contains_key(&entry.path));
    (net, left_out.into_iter().collect())
}

struct Plan<'a> {
    root: &'a OwnedFd,
    store: &'a Store,
    steps: BTreeMap<PathBuf, Change>,
    conflicts: BTreeSet<PathBuf>,
}

impl Plan<'_> {
    fn reverse(&mut self, path: &Path, change: &Change) -> io::Result<()> {
        let (now, target) = (self.save(path)?, change.before.as_ref());
        if Node::same(now.as_ref(), target) {
            return Ok(());
        }
        if now.as_ref().is_some_and(Node::is_dir) && !target.is_some_and(Node::is_dir) {
            let mut others = self.staying_in(path)?;
            if target.is_none() && !others.is_empty() {
                return Ok(());
            }
            // They are in the way of a file.
            while let Some(other) = others.pop() {
                let node = self.save(&other)?;
                if node.as_ref().is_some_and(Node::is_dir) {
                    others.extend(self.staying_in(&other)?);
                }
                self.add(&other, node, None, true);
            }
        }
        let cannot_be_undone = now.as_ref().is_some_and(|now| now.left_out().is_some());
        let conflict =
            change.doubtful || cannot_be_undone || !Node::same(now.as_ref(), change.after.as_ref());
        self.add(path, now, target.cloned(), conflict);
        Ok(())
    }

    /// Plans the directories that a restored path needs and that someone has since removed or replaced.
    fn provide_parents(&mut self, path: &Path) -> io::Result<()> {
        for parent in path.ancestors().skip(1) {
            let planned = self.steps.get(parent).map(|step| step.after.as_ref().is_some_and(Node::is_dir));
            if planned == Some(true)
                || planned.is_none() && workspace::open_directory(self.root, parent)?.is_some()
            {
                break;
            }
            let like_the_root = Node::new(&rustix::fs::fstat(self.root)?);
            self.add(parent, self.save(parent)?, Some(like_the_root), true);
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, now: Option<Node>, target: Option<Node>, conflict: bool) {
        if conflict {
            self.conflicts.insert(path.into());
        }
        self.steps.insert(path.into(), Change::new(path.into(), now, target));
    }

    /// The entries of a directory that no step removes.
    fn staying_in(&self, path: &Path) -> io::Result<Vec<PathBuf>> {
        let Some(directory) = workspace::open_directory(self.root, path)? else { return Ok(Vec::new()) };
        let entries = workspace::names(&directory, usize::MAX)?.into_iter().map(|name| path.join(name));
        Ok(entries.filter(|entry| self.steps.get(entry).is_none_or(|step| step.after.is_some())).collect())
    }

    /// What is at `path` now, with a copy kept whatever its size.
    fn save(&self, path: &Path) -> io::Result<Option<Node>> {
        let Some((directory, name)) = workspace::locate(self.root, path)? else { return Ok(None) };
        let Some(mut node) = workspace::stat(&directory, name)? else { return Ok(None) };
        if let Content::Blob(_) = node.content {
            let copy =
                workspace::content(&directory, name, &node).and_then(|file| self.store.pack.put_stream(file));
            node.content = copy.map_or(Content::LeftOut(Reason::Unreadable), Content::Blob);
        }
        Ok(Some(node))
    }
}
