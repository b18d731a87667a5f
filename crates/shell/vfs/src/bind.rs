//! Putting a host directory or file into the sandbox.

use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use rustix::fs::OFlags;

use crate::arena::Arena;
use crate::host::{HostDirectory, HostNode, Mount};
use crate::tree::{Body, Id, Inode, Slot, Tree};
use crate::{Error, Kind, Result, Vfs, path};

/// Files read by one thread at a time. With a single batch, no thread is started.
const BATCH: usize = 64;
const MAX_THREADS: usize = 8;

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

/// Something to read into a directory in memory.
struct Wanted {
    parent: Id,
    path: Vec<u8>,
    kind: Kind,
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
        let (parent, destination) = self.mount_point(tree, &path::normalize(&self.cwd, &bind.destination))?;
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

impl Tree {
    /// Reads a whole bind into inodes that do not count against the quota.
    fn load(&mut self, mount: &Arc<Mount>) -> Result<Id> {
        let root = mount.node();
        let id = self.insert(read(&root, &mut Arena::default())?);
        let mut wanted = Vec::new();
        if root.kind == Kind::Directory {
            self.load_directories(id, &root, &mut wanted)?;
        }
        let (batches, next) = (wanted.chunks(BATCH).collect::<Vec<_>>(), AtomicUsize::new(0));
        let work = || {
            let (mut inodes, mut arena) = (Vec::new(), Arena::default());
            while let Some(batch) = batches.get(next.fetch_add(1, Ordering::Relaxed)) {
                read_batch(mount, batch, &mut arena, &mut inodes)?;
            }
            Ok(inodes)
        };
        let threads = match batches.len() {
            0 | 1 => 1,
            many => std::thread::available_parallelism().map_or(1, usize::from).min(many).min(MAX_THREADS),
        };
        let loaded: Result<Vec<_>> = std::thread::scope(|scope| {
            let others: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
            let mine = work();
            others
                .into_iter()
                .map(|other| other.join().unwrap_or(Err(Error::Invalid)))
                .chain([mine])
                .collect()
        });
        for (wanted, inode) in loaded?.into_iter().flatten() {
            let id = self.insert(inode);
            self.set_slot(wanted.parent, path::base_name(&wanted.path), Some(Slot::Inode(id)))?;
        }
        Ok(id)
    }

    fn load_directories(&mut self, parent: Id, node: &HostNode, wanted: &mut Vec<Wanted>) -> Result<()> {
        let children = match node.enter().and_then(|directory| directory.children()) {
            Err(Error::Denied) if !node.path.is_empty() => return self.get_mut(parent).map(|it| it.mode = 0),
            children => children?,
        };
        let (directories, others): (Vec<_>, _) =
            children.into_iter().partition(|it| it.kind == Kind::Directory);
        let files = others.into_iter().filter(|child| child.kind != Kind::Other);
        wanted.extend(files.map(|HostNode { path, kind, .. }| Wanted { parent, path, kind }));
        for child in directories {
            let id = self.insert(read(&child, &mut Arena::default())?);
            self.set_slot(parent, child.name(), Some(Slot::Inode(id)))?;
            self.load_directories(id, &child, wanted)?;
        }
        Ok(())
    }
}

fn read_batch<'a>(
    mount: &Arc<Mount>,
    batch: &'a [Wanted],
    arena: &mut Arena,
    inodes: &mut Vec<(&'a Wanted, Inode)>,
) -> Result<()> {
    for siblings in batch.chunk_by(|a, b| a.parent == b.parent) {
        let above = &siblings[0].path[..siblings[0].path.len() - path::base_name(&siblings[0].path).len()];
        let directory: HostDirectory = mount.directory(above)?;
        for wanted in siblings {
            match read(&directory.node(path::base_name(&wanted.path), wanted.kind), arena) {
                Err(Error::NotFound) => {}
                inode => inodes.push((wanted, inode?)),
            }
        }
    }
    Ok(())
}

fn read(node: &HostNode, arena: &mut Arena) -> Result<Inode> {
    let body = match node.kind {
        Kind::Directory => Body::directory(),
        Kind::Symlink => Body::Symlink(node.read_link()?.into()),
        _ => match node.open(OFlags::RDONLY) {
            Ok((file, metadata)) => {
                return Ok(Inode::like(&metadata, Body::File(arena.read(file, metadata.size)?)));
            }
            // It stays unreadable, rather than passing for an empty file.
            Err(Error::Denied) => return Ok(Inode::system(Body::File(Default::default()), 0)),
            Err(error) => return Err(error),
        },
    };
    Ok(Inode::like(&node.metadata()?, body))
}
