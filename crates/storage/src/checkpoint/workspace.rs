//! Reads and writes in a workspace through directory handles, so that no link is ever followed out of it.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{self, Cursor, Read};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use rustix::fs::{self as at, AtFlags, Dir, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::Errno;

use super::pack::Pack;
use super::tree::{Content, Node};

const NO_LINK: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC);
pub(super) const DIRECTORY: OFlags = NO_LINK.union(OFlags::DIRECTORY);

pub(super) fn open_root(workspace: &Path) -> io::Result<OwnedFd> {
    Ok(at::open(workspace, DIRECTORY, Mode::empty())?)
}

/// The directory at `path`, or `None` if it or one on the way is missing or something else, such as a link.
pub(super) fn open_directory(root: &OwnedFd, path: &Path) -> io::Result<Option<OwnedFd>> {
    let step = |parent: OwnedFd, name| at::openat(parent, name, DIRECTORY, Mode::empty());
    match path.iter().try_fold(root.try_clone()?, step) {
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
        other => Ok(Some(other?)),
    }
}

/// The directory that holds `path`, if there is one, and the name in it.
pub(super) fn locate<'a>(root: &OwnedFd, path: &'a Path) -> io::Result<Option<(OwnedFd, &'a OsStr)>> {
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
    Ok(open_directory(root, parent)?.map(|directory| (directory, name)))
}

/// Up to `limit` of the names in a directory.
pub(super) fn names(directory: &OwnedFd, limit: usize) -> io::Result<Vec<OsString>> {
    let names = Dir::new(directory.try_clone()?)?
        .map(|entry| Ok(OsStr::from_bytes(entry?.file_name().to_bytes()).to_owned()))
        .filter(|name| !name.as_ref().is_ok_and(|name| name == "." || name == ".."));
    names.take(limit).collect()
}

pub(super) fn stat(directory: &OwnedFd, name: &OsStr) -> io::Result<Option<Node>> {
    match at::statat(directory, name, AtFlags::SYMLINK_NOFOLLOW) {
        Err(Errno::NOENT) => Ok(None),
        other => Ok(Some(Node::new(&other?))),
    }
}

/// A file's bytes or a link's target.
pub(super) fn content(directory: &OwnedFd, name: &OsStr, node: &Node) -> io::Result<Box<dyn Read>> {
    if node.meta.kind() == FileType::Symlink {
        return Ok(Box::new(Cursor::new(at::readlinkat(directory, name, Vec::new())?.into_bytes())));
    }
    // Without NONBLOCK, a file that has just become a pipe would hang here.
    let file = at::openat(directory, name, NO_LINK | OFlags::NONBLOCK, Mode::empty())?;
    Ok(Box::new(File::from(file).take(node.meta.size)))
}

pub(super) fn remove(root: &OwnedFd, path: &Path, node: &Node) -> io::Result<()> {
    let flags = if node.is_dir() { AtFlags::REMOVEDIR } else { AtFlags::empty() };
    edit(root, path, |directory, name| Ok(at::unlinkat(directory, name, flags)?))
}

/// Puts `node` at `path`. A file or link there is replaced in one step and never written to, since it may
/// be a hard link to a file elsewhere.
pub(super) fn create(root: &OwnedFd, path: &Path, node: &Node, pack: &Pack) -> io::Result<()> {
    edit(root, path, |directory, name| {
        let Content::Blob(digest) = &node.content else {
            match at::mkdirat(directory, name, Mode::RWXU) {
                Ok(()) | Err(Errno::EXIST) => {}
                Err(error) => return Err(error.into()),
            }
            return set_attributes(&at::openat(directory, name, DIRECTORY, Mode::empty())?.into(), node);
        };
        let temporary = format!(".rewind-{:016x}", fastrand::u64(..));
        let write = || {
            if node.meta.kind() == FileType::Symlink {
                at::symlinkat(pack.get(digest)?, directory, &temporary)?;
            } else {
                let flags = NO_LINK | OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
                let mut file = File::from(at::openat(directory, &temporary, flags, Mode::RUSR | Mode::WUSR)?);
                pack.copy(digest, &mut file)?;
                set_attributes(&file, node)?;
            }
            Ok(at::renameat(directory, &temporary, directory, name)?)
        };
        write().inspect_err(|_| _ = at::unlinkat(directory, &temporary, AtFlags::empty()))
    })
}

fn set_attributes(file: &File, node: &Node) -> io::Result<()> {
    // Only root may give a file away. Anyone else ends up owning it, as after an edit.
    let (user, group) = node.meta.owner;
    at::fchown(file, Some(Uid::from_raw(user)), Some(Gid::from_raw(group))).ok();
    Ok(at::fchmod(file, node.meta.permissions())?)
}

/// Changes an entry of a directory, which is made writable for the moment if it is not.
fn edit(
    root: &OwnedFd,
    path: &Path,
    change: impl FnOnce(&OwnedFd, &OsStr) -> io::Result<()>,
) -> io::Result<()> {
    let (directory, name) = locate(root, path)?.ok_or(Errno::NOENT)?;
    let mode = Node::new(&at::fstat(&directory)?).meta.permissions();
    let opened_up = !mode.contains(Mode::WUSR) && at::fchmod(&directory, mode | Mode::WUSR).is_ok();
    let result = change(&directory, name);
    if opened_up {
        at::fchmod(&directory, mode)?;
    }
    result
}
