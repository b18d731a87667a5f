//! Reading and replacing files.
//!
//! The policy judges a resolved path, and the file is then reached without following any link. So a link
//! that is swapped in after the judgement makes the operation fail instead of leading it elsewhere.

use std::ffi::OsStr;
use std::fs::{File, Metadata, Permissions};
use std::io::{self, ErrorKind, Write};
use std::os::fd::OwnedFd;
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt, fchown};
use std::path::Path;

use rustix::fs::{AtFlags, FileType, Mode, OFlags, XattrFlags};
use rustix::io::Errno;

/// Opens the regular file at a resolved path.
pub(crate) fn open(path: &Path) -> io::Result<(File, Metadata)> {
    let (dir, name) = open_parent(path, false)?;
    open_regular(&dir, name, OFlags::RDONLY)
}

/// Gives the file at a resolved path new content. `check` may refuse the file that is there.
pub(crate) fn write(
    path: &Path,
    content: &[u8],
    check: impl FnOnce(&Metadata) -> io::Result<()>,
) -> io::Result<()> {
    let (dir, name) = open_parent(path, true)?;
    let read_only = || io::Error::new(ErrorKind::PermissionDenied, "the file is read-only");
    let (old, metadata) = match open_regular(&dir, name, OFlags::WRONLY) {
        Err(error) if error.kind() == ErrorKind::NotFound => return create(&dir, name, content, 0o666),
        Err(error) if error.kind() == ErrorKind::PermissionDenied => return Err(read_only()),
        opened => opened?,
    };
    // The kernel lets root write to anything.
    if metadata.permissions().readonly() {
        return Err(read_only());
    }
    check(&metadata)?;
    if metadata.nlink() == 1 {
        match replace(&dir, name, content, 0o600, Some((&old, &metadata, metadata.mode()))) {
            // The directory is not ours to change, the owner is not ours to give, or the file is a mount.
            Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::ResourceBusy) => {}
            result => return result,
        }
    }
    overwrite(&old, metadata.len(), content)
}

/// Opens the directory that holds a resolved path, and gives the last name.
pub(crate) fn open_parent(path: &Path, create: bool) -> io::Result<(OwnedFd, &OsStr)> {
    #[cfg(target_os = "linux")]
    const ACCESS: OFlags = OFlags::PATH;
    #[cfg(not(target_os = "linux"))]
    const ACCESS: OFlags = OFlags::RDONLY;
    let flags = ACCESS | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::ISDIR)?;
    let mut dir = rustix::fs::open("/", flags, Mode::empty())?;
    for step in parent.iter().skip(1) {
        let enter = || rustix::fs::openat(&dir, step, flags, Mode::empty());
        dir = match enter() {
            Err(Errno::NOENT) if create => {
                match rustix::fs::mkdirat(&dir, step, Mode::from_raw_mode(0o777)) {
                    Ok(()) | Err(Errno::EXIST) => enter(),
                    Err(error) => Err(error),
                }
            }
            entered => entered,
        }?;
    }
    Ok((dir, name))
}

fn open_regular(dir: &OwnedFd, name: &OsStr, access: OFlags) -> io::Result<(File, Metadata)> {
    let require_regular = |mode| match FileType::from_raw_mode(mode) {
        FileType::RegularFile => Ok(()),
        FileType::Directory => Err(Errno::ISDIR.into()),
        _ => Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file")),
    };
    // Before, because opening a device can act on it; and after, because the name may have changed hands.
    require_regular(rustix::fs::statat(dir, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode)?;
    let flags = access | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::openat(dir, name, flags, Mode::empty())?);
    let metadata = file.metadata()?;
    require_regular(metadata.mode() as _)?;
    Ok((file, metadata))
}

/// As [`write`], for a file that is to have this mode. A new one has what the umask leaves of it.
#[cfg(feature = "shell")]
pub(crate) fn write_with_mode(path: &Path, content: &[u8], mode: u32) -> io::Result<()> {
    let (dir, name) = open_parent(path, true)?;
    match open_regular(&dir, name, OFlags::RDONLY) {
        Err(error) if error.kind() == ErrorKind::NotFound => create(&dir, name, content, mode & 0o777),
        Err(error) => Err(error),
        Ok((_, old)) if old.mode() & 0o7777 == mode && mode & 0o200 != 0 => write(path, content, |_| Ok(())),
        Ok((file, old)) => replace(&dir, name, content, 0o600, Some((&file, &old, mode & 0o777))),
    }
}

fn create(dir: &OwnedFd, name: &OsStr, content: &[u8], mode: u32) -> io::Result<()> {
    replace(dir, name, content, mode, None)
}

/// Writes a new file and renames it into place. `old` is the file that it takes after, and its final mode.
fn replace(
    dir: &OwnedFd,
    name: &OsStr,
    content: &[u8],
    mode: u32,
    old: Option<(&File, &Metadata, u32)>,
) -> io::Result<()> {
    let temporary = format!(".strands-{:016x}.tmp", fastrand::u64(..));
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mode = Mode::from_raw_mode(mode as _);
    let mut file = File::from(rustix::fs::openat(dir, &temporary, flags, mode)?);
    let result = file.write_all(content).and_then(|()| {
        if let Some((old, metadata, mode)) = old {
            // The owner comes first: changing it clears the set-id bits.
            fchown(&file, Some(metadata.uid()), Some(metadata.gid()))?;
            copy_attributes(old, &file);
            file.set_permissions(Permissions::from_mode(mode))?;
            file.sync_data()?;
        }
        Ok(rustix::fs::renameat(dir, &temporary, dir, name)?)
    });
    result.inspect_err(|_| _ = rustix::fs::unlinkat(dir, &temporary, AtFlags::empty()))
}

/// Copies the extended attributes, and so the access lists, that this user may set.
fn copy_attributes(from: &File, to: &File) {
    let (mut names, mut value) = (vec![0u8; 1 << 16], vec![0u8; 1 << 16]);
    let length = rustix::fs::flistxattr(from, &mut names[..]).unwrap_or(0);
    for name in names[..length].split(|&byte| byte == 0).filter(|name| !name.is_empty()) {
        if let Ok(length) = rustix::fs::fgetxattr(from, name, &mut value[..]) {
            let _ = rustix::fs::fsetxattr(to, name, &value[..length], XattrFlags::empty());
        }
    }
}

/// Changes a file in place. It grows first, so that a full disk leaves the old content whole.
fn overwrite(file: &File, old_length: u64, content: &[u8]) -> io::Result<()> {
    let (head, growth) = content.split_at(content.len().min(old_length as usize));
    file.write_all_at(growth, old_length).inspect_err(|_| _ = file.set_len(old_length))?;
    file.write_all_at(head, 0)?;
    file.set_len(content.len() as u64)?;
    file.sync_data()
}
