//! Open files.

use std::io::Write;
use std::os::unix::fs::FileExt;
use std::sync::Arc;
use std::time::SystemTime;

use bytes::{Bytes, BytesMut};
use rustix::fs::OFlags;

use crate::arena::prefer_huge_pages;
use crate::host::open_file;
use crate::modify::{Parent, Target};
use crate::node::Place;
use crate::tree::{Body, Id, Inode};
use crate::{Access, Device, Error, Metadata, Node, Result, Shared, State, Vfs};

/// How a file is opened. All but `Read` create one that is missing.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Open {
    Read,
    /// Empties the file.
    Write,
    Append,
    ReadWrite,
    /// Fails if the name exists, even as a link.
    CreateNew,
}

/// An open file, with a position. Nothing is buffered: every reader sees a write at once.
#[derive(Debug)]
pub struct File {
    shared: Arc<Shared>,
    backing: Backing,
    how: Open,
    /// Where the next read or write happens.
    pub position: u64,
}

#[derive(Debug)]
enum Backing {
    Memory(Id),
    /// A file in memory, as it was when it was opened.
    Frozen(Bytes, Metadata),
    Host(std::fs::File, Metadata),
    Device(Device, Metadata),
}

impl Vfs {
    pub fn open(&self, path: &[u8], how: Open) -> Result<File> {
        let (state, quota) = (&mut *self.state_mut(), &self.shared.quota);
        let tree = &mut state.tree;
        let mut trail = self.resolve(tree, path, how != Open::CreateNew)?;
        let flags = match how {
            Open::Read => OFlags::RDONLY,
            Open::Write | Open::CreateNew => OFlags::WRONLY | OFlags::TRUNC,
            Open::Append => OFlags::WRONLY | OFlags::APPEND,
            Open::ReadWrite => OFlags::RDWR,
        };
        let backing = match trail.found() {
            Err(error) if how == Open::Read => return Err(error),
            Err(_) if path.ends_with(b"/") => return Err(Error::IsADirectory),
            Err(_) => match (tree.parent(&mut trail, quota)?, 0o666 & !self.umask) {
                (Parent::Host(parent), mode) => {
                    let flags = flags | OFlags::CREATE | OFlags::EXCL;
                    let (file, metadata) = open_file(&parent.handle, trail.name(), flags, mode)?;
                    Backing::Host(file, metadata)
                }
                (Parent::Memory(parent), mode) => {
                    let id = tree.create(Inode::new(Body::File(Bytes::new()), mode), quota)?;
                    tree.set_entry(parent, trail.name(), Some(id))?;
                    Backing::Memory(id)
                }
            },
            Ok(_) if how == Open::CreateNew => return Err(Error::Exists),
            Ok(place) => match (state.readable(place, how == Open::Read)?, place) {
                (Some(Backing::Frozen(..)), Place::Memory(id)) => Backing::Memory(*id),
                (Some(backing), _) => backing,
                (None, _) => {
                    state.tree.writable_mode(&trail.path)?;
                    let metadata = state.tree.metadata_as_found(place)?;
                    if metadata.is_dir() {
                        return Err(Error::IsADirectory);
                    }
                    metadata.permit(Access::Write)?;
                    if how == Open::ReadWrite {
                        metadata.permit(Access::Read)?;
                    }
                    match state.tree.target(&mut trail, how != Open::Write, quota)? {
                        Target::Host(node) => node.open(flags).map(|(file, it)| Backing::Host(file, it))?,
                        Target::Memory(id) if how == Open::Write => {
                            state.edit(&self.shared, id, |_| 0, |content| *content = Bytes::new())?;
                            Backing::Memory(id)
                        }
                        Target::Memory(id) => Backing::Memory(id),
                    }
                }
            },
        };
        if let Backing::Memory(id) = backing {
            state.open.push(id);
        }
        Ok(File { shared: self.shared.clone(), backing, how, position: 0 })
    }

    /// Replaces a file's content, or creates it. A file in memory shares the bytes.
    pub fn write(&self, path: &[u8], content: impl Into<Bytes>) -> Result<()> {
        let content = content.into();
        // Checked first, so that a refusal leaves the old content.
        self.shared.quota.allows_size(content.len() as u64)?;
        self.open(path, Open::Write)?.write_shared(content)
    }
}

impl Node {
    /// Opens it for reading. A file in memory is seen as it is now, and no other thread is held up.
    pub fn open(&self, fs: &Vfs) -> Result<File> {
        let backing = fs.state().readable(&self.0, true)?.ok_or(Error::Invalid)?;
        Ok(File { shared: fs.shared.clone(), backing, how: Open::Read, position: 0 })
    }
}

impl File {
    /// The device that this is, if any. Here it reads as empty, and discards or refuses what is written.
    pub fn device(&self) -> Option<Device> {
        if let Backing::Device(device, _) = self.backing { Some(device) } else { None }
    }

    /// Whether it was opened for reading alone.
    pub fn is_read_only(&self) -> bool {
        self.how == Open::Read
    }

    /// The same file for reading, with a position of its own at the start.
    pub fn reopen(&self) -> Result<Self> {
        let backing = match &self.backing {
            Backing::Memory(id) => {
                self.metadata()?.permit(Access::Read)?;
                self.shared.state_mut().open.push(*id);
                Backing::Memory(*id)
            }
            Backing::Frozen(content, metadata) => Backing::Frozen(content.clone(), *metadata),
            Backing::Host(file, metadata) => Backing::Host(file.try_clone()?, *metadata),
            Backing::Device(device, metadata) => Backing::Device(*device, *metadata),
        };
        Ok(Self { shared: self.shared.clone(), backing, how: Open::Read, position: 0 })
    }

    pub fn is_on_host(&self) -> bool {
        matches!(self.backing, Backing::Host(..))
    }

    /// For a host file, as it was when opened.
    pub fn metadata(&self) -> Result<Metadata> {
        match &self.backing {
            Backing::Memory(id) => Ok(self.shared.state().tree.get(*id)?.metadata(*id)),
            Backing::Frozen(_, it) | Backing::Host(_, it) | Backing::Device(_, it) => Ok(*it),
        }
    }

    /// Up to `most` bytes, and none at the end. Those of a file in memory are shared, not copied.
    pub fn read(&mut self, most: usize) -> Result<Bytes> {
        if !matches!(self.how, Open::Read | Open::ReadWrite) {
            return Err(Error::BadDescriptor);
        }
        let position = usize::try_from(self.position).unwrap_or(usize::MAX);
        let slice = |content: &Bytes| {
            content.slice(position.min(content.len())..position.saturating_add(most).min(content.len()))
        };
        let block = match &self.backing {
            Backing::Frozen(content, _) => slice(content),
            Backing::Memory(id) => match &self.shared.state().tree.get(*id)?.body {
                Body::File(content) => slice(content),
                _ => return Err(Error::IsADirectory),
            },
            Backing::Host(file, metadata) => {
                let expected = usize::try_from(metadata.size).unwrap_or(usize::MAX).saturating_sub(position);
                let size = most.min(if expected == 0 { 4096 } else { expected });
                self.shared.quota.fits(size)?;
                let mut block = Vec::with_capacity(size);
                prefer_huge_pages(block.as_ptr(), size);
                rustix::io::pread(file, rustix::buffer::spare_capacity(&mut block), self.position)?;
                block.into()
            }
            Backing::Device(..) => Bytes::new(),
        };
        self.position += block.len() as u64;
        Ok(block)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.write_with(bytes, None)
    }

    /// As [`File::write`], but an empty file in memory takes the bytes without copying them.
    pub fn write_shared(&mut self, bytes: Bytes) -> Result<()> {
        self.write_with(&bytes, Some(&bytes))
    }

    pub fn set_len(&mut self, size: u64) -> Result<()> {
        self.shared.quota.allows_size(size)?;
        match &self.backing {
            _ if self.how == Open::Read => Err(Error::BadDescriptor),
            Backing::Host(file, _) => Ok(file.set_len(size)?),
            Backing::Memory(id) => {
                let size = size as usize;
                let resize = |content: &mut Bytes| in_place(content, |content| content.resize(size, 0));
                self.shared.state_mut().edit(&self.shared, *id, |_| size, resize)
            }
            Backing::Frozen(..) | Backing::Device(..) => Ok(()),
        }
    }

    fn write_with(&mut self, bytes: &[u8], shared: Option<&Bytes>) -> Result<()> {
        let append = self.how == Open::Append;
        let mut end = self.position.saturating_add(bytes.len() as u64);
        match &mut self.backing {
            _ if self.how == Open::Read => return Err(Error::BadDescriptor),
            _ if bytes.is_empty() => {}
            Backing::Device(Device::Full, _) => return Err(Error::NoSpace),
            Backing::Device(Device::Descriptor(_), _) => return Err(Error::BadDescriptor),
            Backing::Host(file, _) if append => {
                self.shared.quota.allows_size(file.metadata()?.len() + bytes.len() as u64)?;
                file.write_all(bytes)?;
            }
            Backing::Host(file, _) => {
                self.shared.quota.allows_size(end)?;
                file.write_all_at(bytes, self.position)?;
            }
            Backing::Memory(id) => {
                let position = usize::try_from(self.position).unwrap_or(usize::MAX);
                let start = |length: usize| if append { length } else { position };
                let size = |length: usize| length.max(start(length).saturating_add(bytes.len()));
                self.shared.state_mut().edit(&self.shared, *id, size, |content| {
                    let start = start(content.len());
                    end = (start + bytes.len()) as u64;
                    match shared {
                        Some(shared) if content.is_empty() && start == 0 => *content = shared.clone(),
                        _ => in_place(content, |content| {
                            content.resize(content.len().max(start), 0);
                            let (over, beyond) = bytes.split_at(bytes.len().min(content.len() - start));
                            content[start..start + over.len()].copy_from_slice(over);
                            content.extend_from_slice(beyond);
                        }),
                    }
                })?;
            }
            Backing::Frozen(..) | Backing::Device(..) => {}
        }
        self.position = end;
        Ok(())
    }
}

impl Drop for File {
    fn drop(&mut self) {
        if let Backing::Memory(id) = self.backing {
            let mut state = self.shared.state_mut();
            if let Some(index) = state.open.iter().rposition(|open| *open == id) {
                state.open.swap_remove(index);
            }
            state.collect(id, &self.shared.quota);
        }
    }
}

impl State {
    /// Opens a device for any use, and anything else only if `reading`.
    fn readable(&self, place: &Place, reading: bool) -> Result<Option<Backing>> {
        Ok(Some(match place {
            Place::Descriptor(number) => {
                Backing::Device(Device::Descriptor(*number), self.tree.metadata(place)?)
            }
            Place::Host(_) if !reading => return Ok(None),
            Place::Host(node) => {
                let (file, metadata) = node.open(OFlags::RDONLY)?;
                metadata.permit(Access::Read)?;
                Backing::Host(file, metadata)
            }
            Place::Memory(id) => {
                let inode = self.tree.get(*id)?;
                match &inode.body {
                    Body::Device(device) => Backing::Device(*device, inode.metadata(*id)),
                    _ if !reading => return Ok(None),
                    Body::File(content) => {
                        inode.permit(Access::Read)?;
                        Backing::Frozen(content.clone(), inode.metadata(*id))
                    }
                    Body::Symlink(_) => return Err(Error::Loop),
                    Body::Directory(_) | Body::Descriptors => return Err(Error::IsADirectory),
                }
            }
        }))
    }

    /// Changes a file's content, once the quota has allowed the size that will result.
    fn edit(
        &mut self,
        shared: &Shared,
        id: Id,
        size: impl FnOnce(usize) -> usize,
        edit: impl FnOnce(&mut Bytes),
    ) -> Result<()> {
        let Body::File(content) = &self.tree.get(id)?.body else { return Err(Error::Invalid) };
        self.tree.charge(id, size(content.len()), &shared.quota)?;
        let inode = self.tree.get_mut(id)?;
        inode.modified = SystemTime::now();
        if let Body::File(content) = &mut inode.body {
            edit(content);
        }
        Ok(())
    }
}

/// This copies only if a reader or a snapshot shares the content.
fn in_place(content: &mut Bytes, edit: impl FnOnce(&mut BytesMut)) {
    let mut unique = BytesMut::from(std::mem::take(content));
    let capacity = unique.capacity();
    edit(&mut unique);
    if unique.capacity() > capacity {
        prefer_huge_pages(unique.as_ptr(), unique.capacity());
    }
    *content = unique.freeze();
}
