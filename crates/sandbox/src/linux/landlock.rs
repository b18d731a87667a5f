//! Landlock: the kernel's own list of what a process may open.
//!
//! It can only grant, and a grant covers everything below. So to hide a file, each of its neighbours is
//! granted instead, at every level above it. The three system calls are made directly because they run in
//! the launcher, which must not allocate.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{FileType, Mode, OFlags};

use super::{Identity, c_path, check, devices, opened};
use crate::rules::{Access, Rules};

const WRITE_FILE: u64 = 1 << 1;
const READ_FILE: u64 = 1 << 2;
const READ_DIRECTORY: u64 = 1 << 3;
/// Removing and making each kind of file, and moving it between directories.
const CHANGE_DIRECTORY: u64 = (1 << 14) - (1 << 4);
const TRUNCATE: u64 = 1 << 14;
const WRITE: u64 = WRITE_FILE | CHANGE_DIRECTORY | TRUNCATE;
const SCOPE_SIGNALS: u64 = 1 << 1;

/// The first version that governs truncation (Linux 6.2), and the first that governs signals (6.12).
const MIN_VERSION: i64 = 3;
const SIGNALS_VERSION: i64 = 6;

#[repr(C, packed)]
struct PathBeneath {
    rights: u64,
    fd: i32,
}

pub(super) struct Ruleset {
    version: i64,
    governed: u64,
    /// Whether signals may go to processes that another ruleset binds.
    pub(super) signals_others: bool,
    grants: Vec<(CString, u64)>,
    /// What the grants were derived from, and whether its entries count.
    sources: Vec<(PathBuf, bool, Option<Identity>)>,
}

impl Ruleset {
    /// A second wall behind read-only mounts, which let pipes and devices be written. Old kernels go without.
    pub(super) fn writes(rules: &Rules) -> Self {
        // SAFETY: with this flag, the call only returns the version.
        let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, 1) };
        let grants = rules.paths(Access::Write).chain([Path::new("/dev")]).map(|path| (c_path(path), WRITE));
        Self {
            version,
            governed: WRITE,
            signals_others: false,
            grants: grants.collect(),
            sources: Vec::new(),
        }
    }

    /// The only wall, where there are no mounts.
    pub(super) fn reads_and_writes(rules: &Rules) -> io::Result<Self> {
        let mut ruleset = Self { governed: WRITE | READ_FILE, grants: Vec::new(), ..Self::writes(rules) };
        if ruleset.version < MIN_VERSION {
            return Err(io::Error::other("Landlock is off, or Linux is older than 6.2"));
        }
        // What is hidden inside a writable directory is left to the supervisor.
        let layers = rules.layers.iter().filter(|layer| layer.within != Access::Write);
        let mut hidden = vec![Path::new("/dev")];
        for layer in layers {
            let identity = Identity::of(&layer.path, false);
            ruleset.sources.push((layer.path.clone(), false, identity));
            hidden.extend((layer.access == Access::Hidden && identity.is_some()).then_some(&*layer.path));
        }
        let base = Path::new(if rules.hides_host() { "/proc" } else { "/" });
        for root in rules.paths(Access::Read).chain([base]) {
            ruleset.grant_reading(root, &hidden, READ_FILE);
        }
        if rules.hides_host() {
            ruleset.governed |= READ_DIRECTORY;
            // A directory with anything hidden below it could not be listed at all, so one exception is made:
            // where this sandbox's files stand beside those of others, whose names are secret too.
            hidden.retain(|dir| rules.temp.starts_with(dir));
            let open = rules.paths(Access::Read).chain(rules.paths(Access::Write));
            for root in open.chain([base, Path::new("/dev/pts")]) {
                ruleset.grant_reading(root, &hidden, READ_DIRECTORY);
            }
        }
        let shared = devices().into_iter().chain(["/dev/ptmx", "/dev/pts", "/dev/shm"].map(PathBuf::from));
        let writable = rules.paths(Access::Write).map(c_path).chain(shared.map(|path| c_path(&path)));
        ruleset.grants.extend(writable.map(|path| (path, WRITE | READ_FILE)));
        Ok(ruleset)
    }

    fn grant_reading(&mut self, path: &Path, hidden: &[&Path], right: u64) {
        let below = hidden.iter().filter_map(|hidden| hidden.strip_prefix(path).ok());
        // These are listed apart from the entries, because the directory may be one that cannot be read.
        let mut children: BTreeSet<_> =
            below.filter_map(|rest| Some(path.join(rest.iter().next()?))).collect();
        if children.is_empty() {
            return self.grants.push((c_path(path), right));
        }
        self.sources.push((path.to_owned(), true, Identity::of(path, true)));
        children.extend(path.read_dir().into_iter().flatten().flatten().map(|entry| entry.path()));
        for child in children.iter().filter(|child| !hidden.contains(&child.as_path())) {
            self.grant_reading(child, hidden, right);
        }
    }

    /// Whether the same grants would be made now.
    pub(super) fn is_current(&self) -> bool {
        self.sources.iter().all(|(path, entries, identity)| Identity::of(path, *entries) == *identity)
    }

    /// Binds this process and its descendants.
    pub(super) fn enforce(&self) -> io::Result<()> {
        if self.version < MIN_VERSION {
            return Ok(());
        }
        let scopes_signals = self.version >= SIGNALS_VERSION && !self.signals_others;
        let attributes = [self.governed, 0, if scopes_signals { SCOPE_SIGNALS } else { 0 }];
        // SAFETY: `attributes` has the layout of `struct landlock_ruleset_attr`, and the descriptor is new.
        let ruleset = unsafe {
            opened(libc::syscall(
                libc::SYS_landlock_create_ruleset,
                &attributes,
                size_of_val(&attributes),
                0,
            ))?
        };
        for (path, rights) in &self.grants {
            // A grant that fails, or lands on a link, only leaves less allowed.
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let Ok(file) = rustix::fs::open(&**path, flags, Mode::empty()) else { continue };
            let is_dir = FileType::from_raw_mode(rustix::fs::fstat(&file)?.st_mode).is_dir();
            let rights = if is_dir { *rights } else { rights & !(CHANGE_DIRECTORY | READ_DIRECTORY) };
            let rule = PathBeneath { rights, fd: file.as_raw_fd() };
            // SAFETY: `rule` has the layout of `struct landlock_path_beneath_attr`, whose type is 1.
            unsafe { libc::syscall(libc::SYS_landlock_add_rule, ruleset.as_raw_fd(), 1, &rule, 0) };
        }
        // SAFETY: takes no pointers.
        check(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) })?;
        Ok(())
    }
}
