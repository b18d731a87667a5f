//! Looking at files, by path or through a [`Node`] that a look-up or a listing returned.

use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;

use crate::host::HostNode;
use crate::tree::{Body, Id, Inode, ROOT, Slot, Tree};
use crate::{Error, Result, Vfs};

/// A file that has been found, so that using it resolves no path again.
///
/// A node in a host directory keeps that directory open. To remember a whole tree, keep paths.
#[derive(Debug, Clone)]
pub struct Node(pub(crate) Place);

#[derive(Debug, Clone)]
pub(crate) enum Place {
    Memory(Id),
    Host(Arc<HostNode>),
    /// In `/dev/fd`.
    Descriptor(i32),
}

/// A name in a directory.
#[derive(Debug, Clone)]
pub struct Entry {
    pub name: Arc<[u8]>,
    /// Of the entry itself, not of what it links to.
    pub kind: Kind,
    pub node: Node,
}

/// What sort of file something is.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    File,
    Directory,
    Symlink,
    /// In `/dev`.
    Device,
    /// A socket, pipe or device in a bind. It is listed, and cannot be opened.
    Other,
}

/// A file in `/dev`. The shell gives it its behaviour.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Device {
    Null,
    Zero,
    Full,
    Random,
    /// One of the open descriptors of whoever opens it.
    Descriptor(i32),
}

/// What `stat` reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Metadata {
    pub kind: Kind,
    /// The twelve permission bits.
    pub mode: u32,
    pub size: u64,
    pub links: u64,
    pub modified: SystemTime,
    pub accessed: SystemTime,
    /// Owned by root (0) rather than by the user (1000).
    pub system: bool,
    /// With `inode`, it identifies the file.
    pub device: u64,
    pub inode: u64,
}

/// A use of a file, with its permission bit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Access {
    Read = 4,
    Write = 2,
    Execute = 1,
}

impl Device {
    pub(crate) const NAMED: [(&str, Self); 8] = [
        ("null", Self::Null),
        ("zero", Self::Zero),
        ("full", Self::Full),
        ("random", Self::Random),
        ("urandom", Self::Random),
        ("stdin", Self::Descriptor(0)),
        ("stdout", Self::Descriptor(1)),
        ("stderr", Self::Descriptor(2)),
    ];
}

impl Metadata {
    pub fn is_dir(&self) -> bool {
        self.kind == Kind::Directory
    }

    pub fn is_file(&self) -> bool {
        self.kind == Kind::File
    }

    pub fn is_symlink(&self) -> bool {
        self.kind == Kind::Symlink
    }

    pub fn is_same_file(&self, other: &Self) -> bool {
        (self.device, self.inode) == (other.device, other.inode)
    }

    /// `root` or the user's name. Each has a group of the same name.
    pub fn owner(&self) -> &'static str {
        if self.system { "root" } else { crate::USER }
    }

    /// As in `drwxr-xr-x`.
    pub fn mode_text(&self) -> String {
        let mut text = String::from(match self.kind {
            Kind::File => '-',
            Kind::Directory => 'd',
            Kind::Symlink => 'l',
            Kind::Device => 'c',
            Kind::Other => 'p',
        });
        for (shift, special, marks) in [(6, 0o4000, b"-xSs"), (3, 0o2000, b"-xSs"), (0, 0o1000, b"-xTt")] {
            let bits = self.mode >> shift;
            text.push(if bits & 4 == 0 { '-' } else { 'r' });
            text.push(if bits & 2 == 0 { '-' } else { 'w' });
            text.push(marks[(bits & 1) as usize + 2 * usize::from(self.mode & special != 0)].into());
        }
        text
    }

    pub(crate) fn permit(&self, access: Access) -> Result<()> {
        permit(self.mode, self.system, access)
    }
}

impl Inode {
    pub(crate) fn permit(&self, access: Access) -> Result<()> {
        permit(self.mode, self.system, access)
    }
}

fn permit(mode: u32, system: bool, access: Access) -> Result<()> {
    if (if system { mode } else { mode >> 6 }) & access as u32 == 0 { Err(Error::Denied) } else { Ok(()) }
}

/// By path.
impl Vfs {
    /// Finds a file, following a final link.
    pub fn lookup(&self, path: &[u8]) -> Result<Node> {
        Ok(Node(self.resolve(&self.state().tree, path, true)?.found()?.clone()))
    }

    /// Finds a file or link.
    pub fn lookup_link(&self, path: &[u8]) -> Result<Node> {
        Ok(Node(self.resolve(&self.state().tree, path, false)?.found()?.clone()))
    }

    pub fn metadata(&self, path: &[u8]) -> Result<Metadata> {
        self.inspect(path, true).map(|found| found.1)
    }

    pub fn symlink_metadata(&self, path: &[u8]) -> Result<Metadata> {
        self.inspect(path, false).map(|found| found.1)
    }

    /// Finds a file, or a link itself unless `follow`, and describes it. It asks the host only once.
    pub fn inspect(&self, path: &[u8], follow: bool) -> Result<(Node, Metadata)> {
        let tree = &self.state().tree;
        let place = self.resolve(tree, path, follow)?.found()?.clone();
        tree.metadata_as_found(&place).map(|metadata| (Node(place), metadata))
    }

    pub fn read(&self, path: &[u8]) -> Result<Bytes> {
        self.lookup(path)?.read(self)
    }

    pub fn read_dir(&self, path: &[u8]) -> Result<Vec<Entry>> {
        self.lookup(path)?.read_dir(self)
    }

    pub fn read_link(&self, path: &[u8]) -> Result<Vec<u8>> {
        self.lookup_link(path)?.read_link(self)
    }

    /// The absolute path, without links, of a file that exists.
    pub fn canonicalize(&self, path: &[u8]) -> Result<Vec<u8>> {
        let trail = self.resolve(&self.state().tree, path, true)?;
        trail.found()?;
        Ok(trail.path)
    }

    pub fn access(&self, path: &[u8], access: Access) -> Result<()> {
        let tree = &self.state().tree;
        let trail = self.resolve(tree, path, true)?;
        tree.metadata_as_found(trail.found()?)?.permit(access)?;
        if access == Access::Write { tree.writable_mode(&trail.path).map(drop) } else { Ok(()) }
    }
}

impl Node {
    pub fn metadata(&self, fs: &Vfs) -> Result<Metadata> {
        fs.state().tree.metadata(&self.0)
    }

    /// The whole content of a regular file. One in memory is shared, not copied.
    pub fn read(&self, fs: &Vfs) -> Result<Bytes> {
        match &self.0 {
            Place::Host(node) => {
                let (content, metadata) = node.read(&fs.shared.quota)?;
                metadata.permit(Access::Read).map(|()| content.into())
            }
            Place::Memory(id) => {
                let state = fs.state();
                let inode = state.tree.get(*id)?;
                match &inode.body {
                    Body::File(content) => inode.permit(Access::Read).map(|()| content.clone()),
                    Body::Device(Device::Null) => Ok(Bytes::new()),
                    Body::Directory(_) | Body::Descriptors => Err(Error::IsADirectory),
                    Body::Symlink(_) | Body::Device(_) => Err(Error::Invalid),
                }
            }
            Place::Descriptor(_) => Err(Error::Invalid),
        }
    }

    /// The entries in byte order, without `.` and `..`.
    pub fn read_dir(&self, fs: &Vfs) -> Result<Vec<Entry>> {
        let tree = &fs.state().tree;
        if let Place::Memory(id) = self.0 {
            tree.get(id)?.permit(Access::Read)?;
        }
        tree.entries(&self.0)
    }

    pub fn read_link(&self, fs: &Vfs) -> Result<Vec<u8>> {
        fs.state().tree.link_target(&self.0)?.ok_or(Error::Invalid)
    }
}

impl Slot {
    pub(crate) fn place(&self) -> Option<Place> {
        match self {
            Self::Inode(id) => Some(Place::Memory(*id)),
            Self::Host(node) => Some(Place::Host(node.clone())),
            Self::Removed => None,
        }
    }
}

impl Tree {
    pub(crate) fn kind(&self, place: &Place) -> Result<Kind> {
        match place {
            Place::Memory(id) => Ok(self.get(*id)?.kind()),
            Place::Host(node) => Ok(node.kind),
            Place::Descriptor(_) => Ok(Kind::Device),
        }
    }

    pub(crate) fn metadata(&self, place: &Place) -> Result<Metadata> {
        match place {
            Place::Memory(id) => Ok(self.get(*id)?.metadata(*id)),
            Place::Host(node) => node.metadata(),
            Place::Descriptor(number) => {
                let device = Inode::system(Body::Device(Device::Descriptor(*number)), 0o666);
                Ok(Metadata { inode: u64::MAX - u64::from(number.unsigned_abs()), ..device.metadata(ROOT) })
            }
        }
    }

    /// For a place that was resolved a moment ago, about which the host need not be asked again.
    pub(crate) fn metadata_as_found(&self, place: &Place) -> Result<Metadata> {
        let seen = if let Place::Host(node) = place { node.seen.as_deref().copied() } else { None };
        seen.map_or_else(|| self.metadata(place), Ok)
    }

    pub(crate) fn link_target(&self, place: &Place) -> Result<Option<Vec<u8>>> {
        match place {
            Place::Memory(id) => match &self.get(*id)?.body {
                Body::Symlink(target) => Ok(Some(target.to_vec())),
                _ => Ok(None),
            },
            Place::Host(node) if node.kind == Kind::Symlink => node.read_link().map(Some),
            _ => Ok(None),
        }
    }

    pub(crate) fn entries(&self, place: &Place) -> Result<Vec<Entry>> {
        let (upper, lower) = match place {
            Place::Host(node) => (None, Some(node.list())),
            Place::Memory(id) => match &self.get(*id)?.body {
                Body::Directory(directory) => (
                    Some(&directory.slots),
                    directory.lower.as_ref().map(|(mount, at)| mount.directory(at)?.children()),
                ),
                Body::Descriptors => (None, None),
                _ => return Err(Error::NotADirectory),
            },
            Place::Descriptor(_) => return Err(Error::NotADirectory),
        };
        let mut entries = Vec::with_capacity(upper.map_or(0, |slots| slots.len()));
        for (name, slot) in upper.into_iter().flatten() {
            if let Some(place) = slot.place() {
                entries.push(Entry { name: name.clone(), kind: self.kind(&place)?, node: Node(place) });
            }
        }
        let lower = match lower {
            None => return Ok(entries),
            Some(Err(Error::NotFound | Error::NotADirectory)) if upper.is_some() => return Ok(entries),
            Some(lower) => lower?,
        };
        for node in lower {
            if !upper.is_some_and(|slots| slots.contains_key(node.name())) && !self.hides(&node) {
                let (name, kind) = (node.name().into(), node.kind);
                entries.push(Entry { name, kind, node: Node(Place::Host(node.into())) });
            }
        }
        entries.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        Ok(entries)
    }
}
