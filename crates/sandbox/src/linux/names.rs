//! Judges the file names in a system call.
//!
//! Mounts and Landlock bind files that exist. This check goes by name, so it also covers files that do not
//! exist yet and repositories at any depth, with no search of the workspace. It can only refuse: a call that
//! passes is still made by the caller, inside the other walls. A program that rewrites the name from a second
//! thread can slip past it, but not past them.

use std::ffi::{CStr, c_int, c_long};
use std::path::{Path, PathBuf};

use rustix::io::Errno;

use self::Action::{Describe, Link, Make, Open, OpenHow, Remove, Rename, Symlink, Write};
use self::Follow::{Always, Never, Unless};
use self::Name::{At, Descriptor, Plain};
use super::supervisor::Call;
use crate::rules::{Access, Rules};

/// The flags with which `open` can change a file.
pub(super) const WRITING: c_int = libc::O_WRONLY | libc::O_RDWR | libc::O_CREAT | libc::O_TRUNC;

const SYS_FCHMODAT2: c_long = 452;

/// What a call does to the file that it names. Numbers are the positions of arguments.
#[derive(Clone, Copy)]
pub(super) enum Action {
    Open {
        flags: usize,
    },
    OpenHow,
    Write,
    Make,
    Remove,
    Symlink,
    Link {
        to: Name,
        flags: Option<usize>,
    },
    Rename {
        to: Name,
    },
    /// Changes its mode, owner, times or attributes.
    Describe(Follow),
}

#[derive(Clone, Copy)]
pub(super) enum Follow {
    Always,
    Never,
    /// Unless these flags have `AT_SYMLINK_NOFOLLOW`.
    Unless(usize),
}

/// Which argument names a file.
#[derive(Clone, Copy)]
pub(super) enum Name {
    Plain(usize),
    /// A directory, with a path in the next argument.
    At(usize),
    Descriptor,
}

#[rustfmt::skip]
pub(super) const CALLS: &[(c_long, Action, Name)] = &[
    (libc::SYS_openat, Open { flags: 2 }, At(0)),
    (libc::SYS_openat2, OpenHow, At(0)),
    (libc::SYS_truncate, Write, Plain(0)),
    (libc::SYS_mkdirat, Make, At(0)),
    (libc::SYS_mknodat, Make, At(0)),
    (libc::SYS_unlinkat, Remove, At(0)),
    (libc::SYS_symlinkat, Symlink, At(1)),
    (libc::SYS_linkat, Link { to: At(2), flags: Some(4) }, At(0)),
    (libc::SYS_renameat2, Rename { to: At(2) }, At(0)),
    (libc::SYS_fchmod, Describe(Always), Descriptor),
    (libc::SYS_fchmodat, Describe(Always), At(0)),
    (SYS_FCHMODAT2, Describe(Unless(3)), At(0)),
    (libc::SYS_fchown, Describe(Always), Descriptor),
    (libc::SYS_fchownat, Describe(Unless(4)), At(0)),
    (libc::SYS_utimensat, Describe(Unless(3)), At(0)),
    (libc::SYS_setxattr, Describe(Always), Plain(0)),
    (libc::SYS_lsetxattr, Describe(Never), Plain(0)),
    (libc::SYS_fsetxattr, Describe(Always), Descriptor),
    (libc::SYS_removexattr, Describe(Always), Plain(0)),
    (libc::SYS_lremovexattr, Describe(Never), Plain(0)),
    (libc::SYS_fremovexattr, Describe(Always), Descriptor),
    #[cfg(target_arch = "aarch64")] (38, Rename { to: At(2) }, At(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_renameat, Rename { to: At(2) }, At(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_open, Open { flags: 1 }, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_creat, Write, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_mkdir, Make, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_mknod, Make, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_unlink, Remove, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_rmdir, Remove, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_symlink, Symlink, Plain(1)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_link, Link { to: Plain(1), flags: None }, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_rename, Rename { to: Plain(1) }, Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_chmod, Describe(Always), Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_chown, Describe(Always), Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_lchown, Describe(Never), Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_utime, Describe(Always), Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_utimes, Describe(Always), Plain(0)),
    #[cfg(target_arch = "x86_64")] (libc::SYS_futimesat, Describe(Always), At(0)),
];

pub(super) fn judge(call: &Call, rules: &Rules) -> Result<(), Errno> {
    let &(_, action, name) =
        CALLS.iter().find(|(number, ..)| *number == call.number()).ok_or(Errno::NOSYS)?;
    let locate = |follow| name.locate(call, follow);
    let require = |allowed: bool| if allowed { Ok(()) } else { Err(Errno::ACCESS) };
    // What is merely outside the writable directories is left to the kernel, whose errors programs expect.
    let is_free = |path: &Path| rules.access(path) >= Access::Write;
    let open = |flags: c_int| match locate(true)? {
        path if flags & WRITING == 0 => require(rules.access(&path) != Access::Hidden),
        path => match rules.access(&path) {
            Access::Write => {
                let file = path.symlink_metadata().ok().filter(|file| file.is_file());
                require(file.is_none_or(|file| rules.check_write_links(&file).is_ok()))
            }
            access => require(access == Access::Read),
        },
    };
    match action {
        Open { flags } => open(call.int(flags)),
        OpenHow => open(c_int::from_le_bytes(call.read(2, 4)?.try_into().map_err(|_| Errno::FAULT)?)),
        Write => open(WRITING),
        Make => match locate(false)? {
            path if is_free(&path) => Ok(()),
            path => Err(path.symlink_metadata().map_or(Errno::ACCESS, |_| Errno::EXIST)),
        },
        Remove => match locate(false)? {
            path if is_free(&path) => Ok(()),
            path => Err(path.symlink_metadata().map_or(Errno::NOENT, |_| Errno::ACCESS)),
        },
        Symlink => locate(false).and_then(|path| require(is_free(&path) && !rules.is_pinned(&path))),
        Link { to, .. } | Rename { to } => {
            let follow = matches!(action, Link { flags: Some(flags), .. } if call.int(flags) & libc::AT_SYMLINK_FOLLOW != 0);
            let ends = [locate(follow)?, to.locate(call, false)?];
            require(ends.iter().all(|path| is_free(path)))?;
            // Both ends count, because a rename can exchange them.
            let kinds = || ends.iter().filter_map(|path| Some(path.symlink_metadata().ok()?.file_type()));
            require(!ends.iter().any(|path| rules.is_pinned(path)) || kinds().all(|kind| kind.is_file()))?;
            // This makes the caller copy the directory, so that each name in it is judged.
            let crosses = ends[0].starts_with(&rules.temp) != ends[1].starts_with(&rules.temp);
            if crosses && kinds().any(|kind| kind.is_dir()) { Err(Errno::XDEV) } else { Ok(()) }
        }
        Describe(follow) => {
            let path = locate(match follow {
                Always => true,
                Never => false,
                Unless(flags) => call.int(flags) & libc::AT_SYMLINK_NOFOLLOW == 0,
            })?;
            let is_own = ["/proc/self/fd", "/dev/pts", "/dev/shm"]
                .iter()
                .any(|dir| path.parent() == Some(dir.as_ref()));
            require(is_own || rules.access(&path) == Access::Write || path.symlink_metadata().is_err())
        }
    }
}

impl Name {
    fn locate(self, call: &Call, follow: bool) -> Result<PathBuf, Errno> {
        let (dir, path) = match self {
            Plain(path) => (libc::AT_FDCWD, path),
            At(dir) if call.pointer(dir + 1) != 0 => (call.int(dir), dir + 1),
            At(dir) => return call.resolve(call.int(dir), b"", follow),
            Descriptor => return call.resolve(call.int(0), b"", follow),
        };
        let bytes = call.read(path, libc::PATH_MAX as usize)?;
        call.resolve(
            dir,
            CStr::from_bytes_until_nul(&bytes).map_err(|_| Errno::NAMETOOLONG)?.to_bytes(),
            follow,
        )
    }
}
