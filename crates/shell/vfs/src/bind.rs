//! Putting a host directory or file into the sandbox.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use rustix::fs::OFlags;

use crate::host::Mount;
use crate::tree::{Body, Id, Inode, Slot, Tree};
use crate::{Error, Kind, Result, Vfs, path};

/// A host path, and where the sandbox sees it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Bind {
    pub source: PathBuf,
    pub destination: Vec<u8>,
    pub mode: Mode,
    pub readonly: bool,
}

/// How a bind follows the host.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Mode {
    /// Read into memory at once. Neither side sees the other's later changes.
    Copy,
    /// Live in both directions.
    Direct,
    /// Reads go to the host, and writes stay in memory.
    Overlay,
}

impl Bind {
    pub fn new(source: impl Into<PathBuf>, destination: impl Into<Vec<u8>>, mode: Mode) -> Self {
        Self { source: source.into(), destination: destination.into(), mode, readonly: false }
    }

    pub fn readonly(self) -> Self {
        Self { readonly: true, ..self }
    }
}

impl std::str::FromStr for Mode {
    type Err = String;

    fn from_str(name: &str) -> std::result::Result<Self, String> {
        match name.trim().to_ascii_lowercase().as_str() {
            "copy" => Ok(Self::Copy),
            "direct" => Ok(Self::Direct),
            "overlay" => Ok(Self::Overlay),
            _ => Err(format!("unknown mode `{name}`, expected `copy`, `direct` or `overlay`")),
        }
    }
}

impl Vfs {
    /// Adds a bind, which hides whatever was at its destination. Missing parents are created.
    pub fn bind(&self, bind: &Bind) -> Result<()> {
        let source = bind.source.canonicalize()?;
        let (root, file) = match (source.is_dir(), source.parent(), source.file_name()) {
            (false, Some(parent), Some(name)) => (parent, Some(name.as_bytes().to_vec())),
            _ => (&*source, None),
        };
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let root = rustix::fs::open(root, flags, rustix::fs::Mode::empty())?.into();

        let tree = &mut self.state_mut().tree;
        let (parent, destination) =
            self.mount_point(tree, &path::normalize(&self.cwd(), &bind.destination))?;
        if tree.mounts.iter().any(|mount| mount.bind.destination == destination) {
            return Err(Error::Busy);
        }
        let mount = Arc::new(Mount { bind: Bind { destination, ..bind.clone() }, root, file });
        let slot = match bind.mode {
            Mode::Copy => Slot::Inode(tree.load(&mount)?),
            Mode::Direct | Mode::Overlay => Slot::Host(mount.node().into()),
        };
        tree.set_slot(parent, path::base_name(&mount.bind.destination), Some(slot))?;
        Arc::make_mut(&mut tree.mounts).push(mount);
        Ok(())
    }

    /// Whether a path leads to the destination of a bind.
    pub fn is_bind(&self, path: &[u8]) -> bool {
        self.canonicalize(path)
            .is_ok_and(|path| self.state().tree.mounts.iter().any(|it| it.bind.destination == path))
    }

    /// Makes the directories above a destination. Gives the last of them, and the canonical destination.
    fn mount_point(&self, tree: &mut Tree, destination: &[u8]) -> Result<(Id, Vec<u8>)> {
        if destination == b"/" {
            return Err(Error::Busy);
        }
        let quota = &self.shared.quota;
        let above = path::parent(destination);
        let mut trail = match self.resolve(tree, above, true) {
            Ok(trail) if !trail.missing => trail,
            Ok(_) | Err(Error::NotFound) => {
                let (parent, _) = self.mount_point(tree, above)?;
                let system = tree.get(parent)?.system;
                let made = if system { Inode::system } else { Inode::new };
                let id = tree.insert(made(Body::directory(), 0o755));
                tree.set_slot(parent, path::base_name(above), Some(Slot::Inode(id)))?;
                self.resolve(tree, above, true)?
            }
            Err(error) => return Err(error),
        };
        if tree.kind(trail.found()?)? != Kind::Directory {
            return Err(Error::NotADirectory);
        }
        let last = trail.places.len() - 1;
        let parent = tree.copy_up(&mut trail, last, true, quota)?;
        Ok((parent, path::join(&trail.path, path::base_name(destination))))
    }
}
