//! The filesystem that a sandboxed shell sees: a tree in memory, with host directories bound into it.
//!
//! Paths are bytes. Calls behave as their POSIX namesakes do for one unprivileged user.
//!
//! ```
//! use strands_shell_vfs::Vfs;
//!
//! let fs = Vfs::default();
//! fs.write(b"notes.txt", "first")?;
//! let before = fs.snapshot();
//! fs.write(b"/home/lash/notes.txt", "second")?;
//! fs.restore(&before);
//! assert_eq!(fs.read(b"notes.txt")?, "first");
//! # Ok::<(), strands_shell_vfs::Error>(())
//! ```
//!
//! Invariant: the host is reached only by opening one name at a time, relative to a bind's handle and
//! without following links. Links and `..` are resolved here, in the sandbox's namespace, so no path, link
//! or race leads out of a bind.

mod arena;
mod bind;
mod changes;
mod error;
mod file;
mod guard;
mod host;
mod load;
mod modify;
mod node;
pub mod path;
mod quota;
mod recent;
mod resolve;
mod tree;

use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard, Weak};

pub use bind::{Bind, Mode};
pub use bytes::Bytes;
pub use changes::{Change, CommitError};
pub use error::{Error, Result};
pub use file::{File, Open};
pub use guard::Guard;
pub use node::{Access, Device, Entry, Kind, Metadata, Node};
pub use quota::Quota;
pub use recent::RecentDirectories;
use tree::Tree;

/// The one user.
pub const USER: &str = "lash";
/// The user's directory, where a shell starts.
pub const HOME: &str = "/home/lash";
/// A file in `/bin` holds this, then the name of the command that it stands for.
pub const PROGRAM_MARK: &[u8] = b"#!strands-shell ";

/// A process's view of a filesystem. Clones share the files, and have their own directory and umask.
#[derive(Debug, Clone)]
pub struct Vfs {
    shared: Arc<Shared>,
    /// Shared with clones until one of them moves, so that a rename reaches them all.
    cwd: Arc<RwLock<Bytes>>,
    /// Permission bits that new files do not get.
    pub umask: u32,
}

/// The files at one moment. Taking one copies nothing. What is read from the host stays live.
#[derive(Debug, Clone)]
pub struct Snapshot(Tree);

#[derive(Debug)]
struct Shared {
    state: RwLock<State>,
    quota: Arc<Quota>,
}

#[derive(Debug)]
struct State {
    tree: Tree,
    /// An entry for each open file, which outlives its last name.
    open: Vec<tree::Id>,
    working_directories: Vec<Weak<RwLock<Bytes>>>,
}

impl Default for Vfs {
    fn default() -> Self {
        Self::new(&Snapshot::with_programs([]), Arc::default())
    }
}

impl Snapshot {
    /// The standard directories and devices, with a file in `/bin` and `/usr/bin` for each name.
    pub fn with_programs<'a>(names: impl IntoIterator<Item = &'a str>) -> Self {
        Self(Tree::standard(names))
    }
}

impl Vfs {
    /// A filesystem of its own that starts with these files.
    pub fn new(files: &Snapshot, quota: Arc<Quota>) -> Self {
        quota.adjust(0, files.0.bytes);
        let state =
            RwLock::new(State { tree: files.0.clone(), open: Vec::new(), working_directories: Vec::new() });
        let cwd = Arc::new(Bytes::from_static(HOME.as_bytes()).into());
        Self { shared: Arc::new(Shared { state, quota }), cwd, umask: 0o022 }
    }

    pub fn snapshot(&self) -> Snapshot {
        Snapshot(self.state().tree.clone())
    }

    /// Returns to a snapshot. Files that are open and did not exist then become stale.
    pub fn restore(&self, files: &Snapshot) {
        let mut state = self.state_mut();
        self.shared.quota.adjust(state.tree.bytes, files.0.bytes);
        state.tree = files.0.clone();
    }

    /// Adds a file for a command to `/bin` and `/usr/bin`.
    pub fn install_program(&self, name: &str) -> Result<()> {
        if matches!(name, "" | "." | "..") || name.contains(['/', '\0', '\n']) {
            return Err(Error::Invalid);
        }
        let tree = &mut self.state_mut().tree;
        let id = tree.insert(tree::Inode::program(name));
        for directory in [&b"/bin"[..], b"/usr/bin"] {
            if let node::Place::Memory(directory) = *self.resolve(tree, directory, true)?.found()? {
                tree.set_slot(directory, name.as_bytes(), Some(tree::Slot::Inode(id)))?;
            }
        }
        Ok(())
    }

    /// The working directory, with links resolved. It follows a rename that is made in the sandbox.
    pub fn cwd(&self) -> Bytes {
        self.cwd.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub fn set_cwd(&mut self, path: &[u8]) -> Result<()> {
        let cwd = self.canonicalize(path)?;
        if !self.metadata(&cwd)?.is_dir() {
            return Err(Error::NotADirectory);
        }
        self.access(&cwd, Access::Execute)?;
        self.cwd = Arc::new(Bytes::from(cwd).into());
        let known = &mut self.state_mut().working_directories;
        if known.len() == known.capacity() {
            known.retain(|directory| directory.strong_count() > 0);
            known.reserve(known.len());
        }
        known.push(Arc::downgrade(&self.cwd));
        Ok(())
    }

    /// Takes along every process that works in a directory that has moved. The paths are canonical.
    fn move_working_directories(&self, from: &[u8], to: &[u8]) {
        for directory in self.state().working_directories.iter().filter_map(Weak::upgrade) {
            let mut directory = directory.write().unwrap_or_else(PoisonError::into_inner);
            if path::is_within(&directory, from) {
                *directory = [to, &directory[from.len()..]].concat().into();
            }
        }
    }

    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.shared.state()
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.shared.state_mut()
    }
}

impl Shared {
    fn state(&self) -> RwLockReadGuard<'_, State> {
        self.state.read().unwrap_or_else(PoisonError::into_inner)
    }

    fn state_mut(&self) -> RwLockWriteGuard<'_, State> {
        self.state.write().unwrap_or_else(PoisonError::into_inner)
    }
}
