//! An embedder's say over single paths within binds.

use std::sync::Arc;

use crate::host::HostNode;
use crate::tree::Tree;
use crate::{Vfs, path};

/// Is asked about canonical paths within binds.
pub trait Guard: std::fmt::Debug + Send + Sync {
    /// Whether the host's file is left out of listings, and refused by name.
    fn hides(&self, path: &[u8]) -> bool;

    /// Whether nothing may be made, changed or removed there.
    fn protects(&self, path: &[u8]) -> bool;
}

impl Vfs {
    /// Later snapshots keep the guard. It cannot hide what a copy bind has already read.
    pub fn set_guard(&self, guard: Arc<dyn Guard>) {
        self.state_mut().tree.guard = Some(guard);
    }
}

impl Tree {
    pub(crate) fn hides(&self, node: &HostNode) -> bool {
        let path = || path::join(&node.mount.bind.destination, &node.path);
        self.guard.as_ref().is_some_and(|guard| guard.hides(&path()))
    }

    pub(crate) fn protects(&self, path: &[u8]) -> bool {
        self.guard.as_ref().is_some_and(|guard| guard.protects(path))
    }
}
