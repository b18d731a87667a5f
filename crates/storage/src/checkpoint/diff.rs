//! The difference between two snapshots, which is all that a checkpoint keeps.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::pack::Pack;
use super::tree::{Node, Tree};
use super::{LeftOut, Reason};

/// What happened to one path. `None` means that nothing was there.
#[derive(Debug, Serialize, Deserialize)]
pub(super) struct Change {
    /// Not a `PathBuf`, which serde refuses unless it is UTF-8.
    pub(super) path: OsString,
    pub(super) before: Option<Node>,
    pub(super) after: Option<Node>,
    /// Whether the change may be someone else's.
    pub(super) doubtful: bool,
}

/// The changes from one root to another, each directory before what is in it.
pub(super) fn between(pack: &Pack, before: &Node, after: &Node) -> io::Result<Vec<Change>> {
    let mut changes = Vec::new();
    let mut pending = vec![Change::new(PathBuf::new(), Some(before.clone()), Some(after.clone()))];
    while let Some(change) = pending.pop() {
        let trees = [&change.before, &change.after].map(|node| node.as_ref().and_then(Node::tree));
        if trees[0] != trees[1] && change.irreversible().is_none() {
            let [old, new] =
                trees.map(|tree| tree.map_or(Ok(Tree::default()), |tree| Tree::load(pack, &tree)));
            let (old, new) = (old?, new?);
            let names: BTreeSet<_> = old.entries.iter().chain(&new.entries).map(|(name, _)| name).collect();
            for name in names.into_iter().rev() {
                let (old, new) = (old.get(name), new.get(name));
                if old != new {
                    pending.push(Change::new(Path::new(&change.path).join(name), old.cloned(), new.cloned()));
                }
            }
        }
        if change.matters() {
            changes.push(change);
        }
    }
    spare_moved(&mut changes);
    Ok(changes)
}

/// The changed paths that are more than a directory.
pub(super) fn files(changes: &[Change]) -> Vec<PathBuf> {
    let is_file = |change: &&Change| change.before.iter().chain(&change.after).any(|node| !node.is_dir());
    changes.iter().filter(is_file).map(|change| PathBuf::from(&change.path)).collect()
}

impl Change {
    pub(super) fn new(path: PathBuf, before: Option<Node>, after: Option<Node>) -> Self {
        Self { path: path.into(), before, after, doubtful: false }
    }

    /// Why a rewind has to leave this path as it is, if it does.
    pub(super) fn irreversible(&self) -> Option<LeftOut> {
        let replaces_saved_content = |after: &&Node| !after.is_dir() && self.before.is_some();
        let unknown_after = self.after.as_ref().filter(|after| !replaces_saved_content(after));
        let reason = self.before.iter().chain(unknown_after).find_map(Node::left_out)?;
        Some(LeftOut { path: PathBuf::from(&self.path), reason })
    }

    /// Marks the change as doubtful if the file was last touched after `time`.
    pub(super) fn doubt_after(&mut self, time: SystemTime) {
        self.doubtful =
            self.after.as_ref().is_some_and(|after| !after.is_dir() && after.meta.changed() > time);
    }

    /// Marks the change as doubtful if the file was surely last touched in one of `periods`.
    pub(super) fn doubt_within(&mut self, periods: &[Range<SystemTime>]) {
        let Some(Node { meta, .. }) = self.after.as_ref().filter(|after| !after.is_dir()) else { return };
        self.doubtful =
            periods.iter().any(|period| meta.changed() > period.start && meta.settled_by(period.end));
    }

    fn matters(&self) -> bool {
        match (&self.before, self.after.as_ref().and_then(Node::left_out)) {
            // Such as build output.
            (None, Some(Reason::Ignored | Reason::Skipped)) => false,
            (Some(before), Some(_)) if before.tree().is_some() => true,
            _ => !self.path.is_empty() && !Node::same(self.before.as_ref(), self.after.as_ref()),
        }
    }
}

/// Something unsaved that was renamed looks new, and deleting it would destroy the only copy. Makes such
/// changes irreversible.
fn spare_moved(changes: &mut Vec<Change>) {
    let unsaved =
        changes.iter().filter_map(|change| change.before.clone().filter(|node| node.left_out().is_some()));
    let unsaved: HashMap<_, _> = unsaved.map(|node| (node.meta.identity(), node)).collect();
    let mut moved: Option<PathBuf> = None;
    changes.retain_mut(|change| {
        if moved.as_ref().is_some_and(|moved| Path::new(&change.path).starts_with(moved)) {
            return false;
        }
        if let (None, Some(after)) = (&change.before, &change.after)
            && let Some(origin) = unsaved.get(&after.meta.identity())
        {
            (change.before, moved) = (Some(origin.clone()), Some(PathBuf::from(&change.path)));
        }
        true
    });
}
