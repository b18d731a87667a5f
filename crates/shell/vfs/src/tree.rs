//! The table of inodes. It is shared page by page, so a clone is free and a write copies one page.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use bytes::Bytes;

use crate::host::{HostNode, Mount, Stamp};
use crate::{Device, Error, Guard, Kind, Metadata, PROGRAM_MARK, Quota, Result, USER};

const PAGE: usize = 16;
/// What an inode and its name cost in memory, roughly.
pub(crate) const INODE_BYTES: usize = 256;
pub(crate) const ROOT: Id = Id { index: 0, serial: 0 };

/// An inode's place in the table, and a number that no later tenant of that place has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Id {
    index: usize,
    serial: u64,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Tree {
    pages: Arc<Vec<Arc<[Cell; PAGE]>>>,
    length: usize,
    first_free: Option<usize>,
    /// Totals over the inodes that count against the quota.
    pub(crate) bytes: usize,
    inodes: usize,
    pub(crate) mounts: Arc<Vec<Arc<Mount>>>,
    /// What the host had at each overlaid path when the sandbox first changed it.
    pub(crate) origins: Arc<BTreeMap<Vec<u8>, Option<Stamp>>>,
    pub(crate) guard: Option<Arc<dyn Guard>>,
}

#[derive(Debug, Clone)]
enum Cell {
    Free { next: Option<usize> },
    Used { serial: u64, inode: Inode },
}

#[derive(Debug, Clone)]
pub(crate) struct Inode {
    pub(crate) body: Body,
    pub(crate) mode: u32,
    pub(crate) links: u32,
    pub(crate) modified: SystemTime,
    pub(crate) accessed: SystemTime,
    /// Owned by root rather than the user.
    pub(crate) system: bool,
    /// The bytes that it takes from the quota.
    charged: usize,
}

#[derive(Debug, Clone)]
pub(crate) enum Body {
    File(Bytes),
    Symlink(Bytes),
    Directory(Arc<Directory>),
    Device(Device),
    /// `/dev/fd`, which has a child for every number.
    Descriptors,
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Directory {
    pub(crate) slots: BTreeMap<Arc<[u8]>, Slot>,
    /// The host directory that shows through where there is no slot: its mount, and its path in that.
    pub(crate) lower: Option<(Arc<Mount>, Vec<u8>)>,
}

#[derive(Debug, Clone)]
pub(crate) enum Slot {
    Inode(Id),
    /// The root of a bind.
    Host(Arc<HostNode>),
    /// Hides the lower directory's entry.
    Removed,
}

impl Inode {
    pub(crate) fn new(body: Body, mode: u32) -> Self {
        let now = SystemTime::now();
        Self { body, mode, links: 1, modified: now, accessed: now, system: false, charged: 0 }
    }

    pub(crate) fn like(metadata: &Metadata, body: Body) -> Self {
        let Metadata { mode, modified, accessed, .. } = *metadata;
        Self { body, mode, links: 1, modified, accessed, system: false, charged: 0 }
    }

    pub(crate) fn system(body: Body, mode: u32) -> Self {
        Self { system: true, ..Self::new(body, mode) }
    }

    pub(crate) fn program(name: &str) -> Self {
        Self::system(Body::File([PROGRAM_MARK, name.as_bytes(), b"\n"].concat().into()), 0o755)
    }

    pub(crate) fn kind(&self) -> Kind {
        match self.body {
            Body::File(_) => Kind::File,
            Body::Symlink(_) => Kind::Symlink,
            Body::Directory(_) | Body::Descriptors => Kind::Directory,
            Body::Device(_) => Kind::Device,
        }
    }

    pub(crate) fn metadata(&self, id: Id) -> Metadata {
        let Self { mode, modified, accessed, system, .. } = *self;
        let (kind, size) = (self.kind(), self.size() as u64);
        let (size, links) = if kind == Kind::Directory { (4096, 2) } else { (size, self.links.into()) };
        Metadata { kind, mode, size, links, modified, accessed, system, device: 0, inode: id.serial + 1 }
    }

    fn size(&self) -> usize {
        match &self.body {
            Body::File(bytes) | Body::Symlink(bytes) => bytes.len(),
            _ => 0,
        }
    }
}

impl Body {
    pub(crate) fn directory() -> Self {
        Self::Directory(Arc::default())
    }
}

impl Tree {
    pub(crate) fn standard<'a>(programs: impl IntoIterator<Item = &'a str>) -> Self {
        let mut tree = Self::default();
        tree.insert_as(0, Inode::system(Body::directory(), 0o755));
        let mut add = |parent, name: &str, inode| {
            let id = tree.insert(inode);
            tree.set_slot(parent, name.as_bytes(), Some(Slot::Inode(id))).expect("parents are directories");
            id
        };
        let directory = |mode| Inode::system(Body::directory(), mode);
        let [bin, dev, home, usr] =
            ["bin", "dev", "home", "usr"].map(|name| add(ROOT, name, directory(0o755)));
        let usr_bin = add(usr, "bin", directory(0o755));
        add(ROOT, "tmp", directory(0o1777));
        add(home, USER, Inode::new(Body::directory(), 0o755));
        add(dev, "fd", Inode::system(Body::Descriptors, 0o555));
        for (name, device) in Device::NAMED {
            add(dev, name, Inode::system(Body::Device(device), 0o666));
        }
        for name in programs {
            add(bin, name, Inode::program(name));
        }
        let programs = tree.get(bin).expect("it was just made").body.clone();
        tree.get_mut(usr_bin).expect("it was just made").body = programs;
        tree
    }

    /// Whether neither has been written since one was cloned from the other.
    pub(crate) fn is_clone_of(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.pages, &other.pages)
    }

    /// Whether the inode is certainly as it is in `other`, since they share its page.
    pub(crate) fn shares(&self, other: &Self, id: Id) -> bool {
        let page = id.index / PAGE;
        self.pages
            .get(page)
            .zip(other.pages.get(page))
            .is_some_and(|(ours, theirs)| Arc::ptr_eq(ours, theirs))
    }

    pub(crate) fn get(&self, id: Id) -> Result<&Inode> {
        match self.pages.get(id.index / PAGE).map(|page| &page[id.index % PAGE]) {
            Some(Cell::Used { serial, inode }) if *serial == id.serial => Ok(inode),
            _ => Err(Error::Stale),
        }
    }

    pub(crate) fn get_mut(&mut self, id: Id) -> Result<&mut Inode> {
        self.get(id)?;
        match self.cell(id.index) {
            Cell::Used { inode, .. } => Ok(inode),
            Cell::Free { .. } => Err(Error::Stale),
        }
    }

    /// Adds an inode that does not count against the quota.
    pub(crate) fn insert(&mut self, inode: Inode) -> Id {
        static SERIALS: AtomicU64 = AtomicU64::new(1);
        self.insert_as(SERIALS.fetch_add(1, Ordering::Relaxed), inode)
    }

    /// Adds an inode that does.
    pub(crate) fn create(&mut self, inode: Inode, quota: &Quota) -> Result<Id> {
        let size = inode.size();
        let id = self.insert(inode);
        self.charge(id, size, quota).inspect_err(|_| self.free(id, quota))?;
        Ok(id)
    }

    /// Takes from the quota what an inode needs to hold `size` bytes.
    pub(crate) fn charge(&mut self, id: Id, size: usize, quota: &Quota) -> Result<()> {
        let (old, new) = (self.get(id)?.charged, size.saturating_add(INODE_BYTES));
        let inodes = self.inodes + usize::from(old == 0);
        if new > old {
            quota.allows_size(size as u64)?;
            quota.allows_inodes(inodes)?;
            quota.fits(new - old)?;
        }
        quota.adjust(old, new);
        (self.inodes, self.bytes) = (inodes, self.bytes - old + new);
        self.get_mut(id)?.charged = new;
        Ok(())
    }

    pub(crate) fn free(&mut self, id: Id, quota: &Quota) {
        let Ok(&Inode { charged, .. }) = self.get(id) else { return };
        quota.adjust(charged, 0);
        self.bytes -= charged;
        self.inodes -= usize::from(charged > 0);
        *self.cell(id.index) = Cell::Free { next: self.first_free.replace(id.index) };
    }

    pub(crate) fn set_slot(&mut self, parent: Id, name: &[u8], slot: Option<Slot>) -> Result<()> {
        let Body::Directory(directory) = &mut self.get_mut(parent)?.body else {
            return Err(Error::NotADirectory);
        };
        let directory = Arc::make_mut(directory);
        match slot.or(directory.lower.is_some().then_some(Slot::Removed)) {
            Some(slot) => directory.slots.insert(name.into(), slot),
            None => directory.slots.remove(name),
        };
        Ok(())
    }

    fn insert_as(&mut self, serial: u64, inode: Inode) -> Id {
        let index = self.first_free.unwrap_or(self.length);
        if index == self.pages.len() * PAGE {
            Arc::make_mut(&mut self.pages).push(Arc::new([const { Cell::Free { next: None } }; PAGE]));
        }
        self.length = self.length.max(index + 1);
        if let Cell::Free { next } = std::mem::replace(self.cell(index), Cell::Used { serial, inode }) {
            self.first_free = next;
        }
        Id { index, serial }
    }

    fn cell(&mut self, index: usize) -> &mut Cell {
        &mut Arc::make_mut(&mut Arc::make_mut(&mut self.pages)[index / PAGE])[index % PAGE]
    }
}
