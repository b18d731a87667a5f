//! Reading the host. Each call takes a directory's handle and one name, and follows no link.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rustix::fs::{AtFlags, FileType, OFlags, Stat};

use crate::{Bind, Error, Kind, Metadata, Quota, Result, path, recent};

/// A bind that has been opened.
#[derive(Debug)]
pub(crate) struct Mount {
    /// With a canonical destination.
    pub(crate) bind: Bind,
    /// The source, or the directory that holds it if it is a file.
    pub(crate) root: Arc<OwnedFd>,
    /// The source's name in `root`, if it is a file.
    pub(crate) file: Option<Vec<u8>>,
}

/// A name in a host directory.
#[derive(Debug)]
pub(crate) struct HostNode {
    pub(crate) mount: Arc<Mount>,
    pub(crate) parent: Arc<OwnedFd>,
    /// From the mount's root. Empty for the root itself.
    pub(crate) path: Vec<u8>,
    pub(crate) kind: Kind,
    /// As it was when the name was looked up, if that had to ask.
    pub(crate) seen: Option<Box<Metadata>>,
}

/// An open host directory.
#[derive(Debug)]
pub(crate) struct HostDirectory {
    mount: Arc<Mount>,
    pub(crate) handle: Arc<OwnedFd>,
    path: Vec<u8>,
}

/// Enough about a file to tell that it has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Stamp(Kind, u32, Option<(u64, SystemTime)>);

impl Stamp {
    pub(crate) fn of(metadata: &Metadata) -> Self {
        Self(metadata.kind, metadata.mode, (!metadata.is_dir()).then_some((metadata.size, metadata.modified)))
    }
}

impl Mount {
    pub(crate) fn node(self: &Arc<Self>) -> HostNode {
        let kind = if self.file.is_some() { Kind::File } else { Kind::Directory };
        let path = self.file.clone().unwrap_or_default();
        HostNode { mount: self.clone(), parent: self.root.clone(), path, kind, seen: None }
    }

    pub(crate) fn directory(self: &Arc<Self>, path: &[u8]) -> Result<HostDirectory> {
        let root = HostDirectory { mount: self.clone(), handle: self.root.clone(), path: Vec::new() };
        path::components(path).try_fold(root, |directory, name| directory.node(name, Kind::Directory).enter())
    }
}

impl HostNode {
    pub(crate) fn name(&self) -> &[u8] {
        if self.path.is_empty() { b"." } else { path::base_name(&self.path) }
    }

    pub(crate) fn metadata(&self) -> Result<Metadata> {
        Ok(metadata(&rustix::fs::statat(&self.parent, self.name(), AtFlags::SYMLINK_NOFOLLOW)?))
    }

    pub(crate) fn read_link(&self) -> Result<Vec<u8>> {
        Ok(rustix::fs::readlinkat(&self.parent, self.name(), Vec::new())?.into_bytes())
    }

    pub(crate) fn enter(&self) -> Result<HostDirectory> {
        let handle = match self.path.is_empty() {
            true => self.parent.clone(),
            false if let Some(handle) = recent::find(&self.mount, &self.path) => handle,
            false => {
                let handle = open_directory(&self.parent, self.name())?.into();
                recent::remember(&self.mount, &self.path, &handle);
                handle
            }
        };
        Ok(HostDirectory { mount: self.mount.clone(), handle, path: self.path.clone() })
    }

    /// The entries of a directory, in no order.
    pub(crate) fn list(&self) -> Result<Vec<HostNode>> {
        let handle = Arc::new(open_directory(&self.parent, self.name())?);
        HostDirectory { mount: self.mount.clone(), handle: handle.clone(), path: self.path.clone() }
            .children_through(&handle)
    }

    pub(crate) fn open(&self, flags: OFlags) -> Result<(File, Metadata)> {
        match self.kind {
            Kind::Other => Err(Error::Denied),
            _ => open_file(&self.parent, self.name(), flags, 0),
        }
    }

    pub(crate) fn read(&self, quota: &Quota) -> Result<(Vec<u8>, Metadata)> {
        let (file, metadata) = self.open(OFlags::RDONLY)?;
        let size = usize::try_from(metadata.size).unwrap_or(usize::MAX);
        quota.fits(size)?;
        let mut content = Vec::new();
        content.try_reserve_exact(size).map_err(|_| Error::OutOfMemory)?;
        file.take(metadata.size).read_to_end(&mut content)?;
        Ok((content, metadata))
    }
}

impl HostDirectory {
    pub(crate) fn child(&self, name: &[u8]) -> Result<Option<HostNode>> {
        let node = self.node(name, Kind::Directory);
        if recent::find(&self.mount, &node.path).is_some() {
            return Ok(Some(node));
        }
        match rustix::fs::statat(&self.handle, name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) => Ok(Some(HostNode {
                kind: kind(FileType::from_raw_mode(stat.st_mode)),
                seen: Some(metadata(&stat).into()),
                ..node
            })),
            Err(rustix::io::Errno::NOENT) => Ok(None),
            Err(errno) => Err(errno.into()),
        }
    }

    /// In no order.
    pub(crate) fn children(&self) -> Result<Vec<HostNode>> {
        self.children_through(&open_directory(&self.handle, b".")?)
    }

    /// `unread` is a handle on this directory that nothing has listed yet.
    fn children_through(&self, unread: &OwnedFd) -> Result<Vec<HostNode>> {
        let mut children = Vec::new();
        let mut add = |name: &[u8], file_type| {
            match (name, file_type) {
                (b"." | b"..", _) => {}
                (name, FileType::Unknown) => children.extend(self.child(name)?),
                (name, known) => children.push(self.node(name, kind(known))),
            }
            Ok(())
        };
        each_entry(unread, &mut add).map(|()| children)
    }

    pub(crate) fn node(&self, name: &[u8], kind: Kind) -> HostNode {
        let path = path::join(&self.path, name);
        HostNode { mount: self.mount.clone(), parent: self.handle.clone(), path, kind, seen: None }
    }
}

#[cfg(target_os = "linux")]
fn each_entry(directory: &OwnedFd, each: &mut dyn FnMut(&[u8], FileType) -> Result<()>) -> Result<()> {
    let mut buffer = [std::mem::MaybeUninit::uninit(); 32 << 10];
    let mut entries = rustix::fs::RawDir::new(directory, &mut buffer);
    while let Some(entry) = entries.next().transpose()? {
        each(entry.file_name().to_bytes(), entry.file_type())?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
fn each_entry(directory: &OwnedFd, each: &mut dyn FnMut(&[u8], FileType) -> Result<()>) -> Result<()> {
    rustix::fs::Dir::read_from(directory)?.try_for_each(|entry| {
        let entry = entry?;
        each(entry.file_name().to_bytes(), entry.file_type())
    })
}

/// Opens a regular file. A pipe or device could block, or reach beyond the bind, so it is refused.
pub(crate) fn open_file(parent: &OwnedFd, name: &[u8], flags: OFlags, mode: u32) -> Result<(File, Metadata)> {
    let flags = flags | OFlags::NOFOLLOW | OFlags::CLOEXEC | OFlags::NONBLOCK | OFlags::NOCTTY;
    let handle = rustix::fs::openat(parent, name, flags, permissions(mode))?;
    let metadata = metadata(&rustix::fs::fstat(&handle)?);
    match metadata.kind {
        Kind::File => Ok((handle.into(), metadata)),
        Kind::Directory => Err(Error::IsADirectory),
        _ => Err(Error::Denied),
    }
}

/// The sandbox never makes a set-user-ID file on the host.
pub(crate) fn permissions(mode: u32) -> rustix::fs::Mode {
    rustix::fs::Mode::from_raw_mode((mode & 0o1777) as _)
}

fn open_directory(parent: &OwnedFd, name: &[u8]) -> Result<OwnedFd> {
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    Ok(rustix::fs::openat(parent, name, flags, rustix::fs::Mode::empty())?)
}

fn kind(file_type: FileType) -> Kind {
    match file_type {
        FileType::RegularFile => Kind::File,
        FileType::Directory => Kind::Directory,
        FileType::Symlink => Kind::Symlink,
        _ => Kind::Other,
    }
}

#[allow(clippy::unnecessary_cast, reason = "the fields' types differ between systems")]
fn metadata(stat: &Stat) -> Metadata {
    let time = |seconds: i64, nanoseconds: u32| {
        let whole = Duration::from_secs(seconds.unsigned_abs());
        let epoch = SystemTime::UNIX_EPOCH;
        let whole = if seconds < 0 { epoch.checked_sub(whole) } else { epoch.checked_add(whole) };
        whole.and_then(|time| time.checked_add(Duration::from_nanos(nanoseconds.into()))).unwrap_or(epoch)
    };
    Metadata {
        kind: kind(FileType::from_raw_mode(stat.st_mode)),
        mode: stat.st_mode as u32 & 0o7777,
        size: stat.st_size as u64,
        links: stat.st_nlink as u64,
        modified: time(stat.st_mtime as i64, stat.st_mtime_nsec as u32),
        accessed: time(stat.st_atime as i64, stat.st_atime_nsec as u32),
        system: false,
        device: stat.st_dev as u64,
        inode: stat.st_ino as u64,
    }
}
