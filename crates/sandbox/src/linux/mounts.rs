//! The file system as confined commands see it: the host's, read-only, with a mount for each layer of the
//! rules. A mount also cannot be renamed or removed, so the directories above a layer get one too.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString};
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use rustix::fs::{CWD, FileType, Mode};
use rustix::io::Errno;
use rustix::mount::{MountFlags, MountPropagationFlags, MoveMountFlags, OpenTreeFlags};

use super::{Identity, c_path, check, devices};
use crate::rules::{Access, Rules};

const READ_ONLY: u64 = 1;
const NO_DEVICES: u64 = 4;

const DEVICE_LINKS: [(&CStr, &CStr); 5] = [
    (c"/dev/fd", c"/proc/self/fd"),
    (c"/dev/stdin", c"/proc/self/fd/0"),
    (c"/dev/stdout", c"/proc/self/fd/1"),
    (c"/dev/stderr", c"/proc/self/fd/2"),
    (c"/dev/ptmx", c"pts/ptmx"),
];

/// What is mounted at a path.
#[derive(Clone, Copy, PartialEq)]
enum Cover {
    Layer(Access),
    /// The directory itself, unchanged.
    Pin,
    /// A new file system: its type, its options and whether it is read-only.
    Fresh(&'static CStr, &'static CStr, bool),
}

const EMPTY: Cover = Cover::Fresh(c"tmpfs", c"mode=755", true);

/// The covers, and the files that they were last put on.
pub(super) struct View {
    entries: Vec<Entry>,
}

#[derive(Clone)]
struct Entry {
    path: PathBuf,
    cover: Cover,
    identity: Option<Identity>,
    /// Whether the host may replace it.
    watched: bool,
}

impl View {
    pub(super) fn new(rules: &Rules) -> Self {
        let system = [
            ("/dev", EMPTY),
            ("/dev/pts", Cover::Fresh(c"devpts", c"ptmxmode=666,mode=620", false)),
            ("/dev/shm", Cover::Fresh(c"tmpfs", c"mode=1777", false)),
            ("/proc", Cover::Fresh(c"proc", c"", true)),
        ];
        let mut covers = BTreeMap::new();
        for layer in &rules.layers {
            covers.insert(layer.path.clone(), (Cover::Layer(layer.access), true));
            if layer.within == Access::Write {
                let root = rules.paths(Access::Write).filter(|&root| root != layer.path);
                let root = root.filter(|root| layer.path.starts_with(root)).last();
                for dir in layer.path.ancestors().skip(1).take_while(|&dir| Some(dir) != root) {
                    covers.entry(dir.to_owned()).or_insert((Cover::Pin, true));
                }
            }
        }
        // A device can be written on a read-only mount; its mode cannot.
        covers.extend(devices().map(|path| (path, (Cover::Layer(Access::Read), false))));
        for (path, cover) in system {
            covers.entry(path.into()).or_insert((cover, false));
        }
        let entry = |(path, (cover, watched)): (PathBuf, _)| Entry {
            identity: Identity::of(&path, false),
            path,
            cover,
            watched,
        };
        Self { entries: covers.into_iter().map(entry).collect() }
    }

    /// The mounts for a new namespace.
    pub(super) fn whole(&self, root_links: &BTreeMap<PathBuf, PathBuf>) -> io::Result<Mounts> {
        // Unless it is to be hidden, `/` needs no mount: it is sealed, or left as it is to be writable.
        let stays =
            |entry: &Entry| entry.path.parent().is_none() && entry.cover != Cover::Layer(Access::Hidden);
        let (root, rest): (Vec<_>, Vec<_>) = self.entries.iter().cloned().partition(stays);
        let seal_root = !root.iter().any(|entry| entry.cover == Cover::Layer(Access::Write));
        let new_root = (!root_links.is_empty()).then(|| NewRoot::plan(root_links)).transpose()?;
        Ok(Mounts { is_new: true, seal_root, list: plan(&rest), new_root })
    }

    /// Has `apply` cover the files that have appeared or been replaced. False if that takes a new namespace.
    pub(super) fn refresh(&mut self, apply: impl FnOnce(&mut Mounts) -> bool) -> bool {
        let mut changed = Vec::new();
        for entry in self.entries.iter().filter(|entry| entry.watched) {
            let identity = Identity::of(&entry.path, false);
            if identity != entry.identity {
                changed.push(Entry { identity, ..entry.clone() });
            }
        }
        // What is writable, or shows through a hidden directory, is out of reach from inside.
        if changed.iter().any(|entry| matches!(entry.cover, Cover::Layer(Access::Write | Access::Read))) {
            return false;
        }
        let list = plan(&changed);
        if !list.is_empty() && !apply(&mut Mounts { is_new: false, seal_root: false, list, new_root: None }) {
            return false;
        }
        for changed in changed {
            if let Some(entry) = self.entries.iter_mut().find(|entry| entry.path == changed.path) {
                *entry = changed;
            }
        }
        true
    }
}

/// Mounts that are ready to be made without allocating.
pub(super) struct Mounts {
    is_new: bool,
    seal_root: bool,
    /// Outer ones first.
    list: Vec<Mount>,
    new_root: Option<NewRoot>,
}

/// A `/` with more links than the host's, which cannot be written to. It is laid over the finished view.
struct NewRoot {
    directories: Vec<Mount>,
    links: Vec<(CString, CString)>,
}

struct Mount {
    path: CString,
    source: Source,
}

enum Source {
    Copy {
        from: CString,
        attributes: u64,
        tree: Option<OwnedFd>,
    },
    /// `stubs` are the directories (true) and files in it on which later mounts go.
    Fresh {
        kind: &'static CStr,
        options: &'static CStr,
        read_only: bool,
        stubs: Vec<(CString, bool)>,
    },
}

fn plan(entries: &[Entry]) -> Vec<Mount> {
    let existing = || entries.iter().filter_map(|entry| Some((entry, entry.identity?.is_dir)));
    let mount = |(entry, is_dir): (&Entry, bool)| {
        let path = c_path(&entry.path);
        let copy = |from: &CStr, attributes| Source::Copy { from: from.into(), attributes, tree: None };
        let source =
            match if is_dir && entry.cover == Cover::Layer(Access::Hidden) { EMPTY } else { entry.cover } {
                Cover::Pin | Cover::Layer(Access::Write) => copy(&path, 0),
                Cover::Layer(Access::Protected | Access::Read) => copy(&path, READ_ONLY),
                // A device that not even root can open.
                Cover::Layer(Access::Hidden) => copy(c"/dev/null", READ_ONLY | NO_DEVICES),
                Cover::Fresh(kind, options, read_only) => {
                    let inside = |path: &Path| path != entry.path && path.starts_with(&entry.path);
                    let mut stubs = BTreeMap::new();
                    for (inner, is_dir) in existing().filter(|_| kind == c"tmpfs") {
                        let steps = inner.path.ancestors().take_while(|path| inside(path));
                        stubs.extend(steps.map(|path| (c_path(path), is_dir || path != inner.path)));
                    }
                    Source::Fresh { kind, options, read_only, stubs: stubs.into_iter().collect() }
                }
            };
        Mount { path, source }
    };
    existing().map(mount).collect()
}

impl Mounts {
    /// Makes the mounts in this process's namespace.
    pub(super) fn apply(&mut self) -> Result<(), Errno> {
        // A file that has just gone needs no cover, and the next refresh sees whether it is back.
        let unless_gone = |result| if result == Err(Errno::NOENT) { Ok(()) } else { result };
        if self.is_new {
            rustix::mount::mount_change(c"/", MountPropagationFlags::PRIVATE | MountPropagationFlags::REC)?;
        }
        // Copies are taken first, while the originals are still writable and in sight.
        self.list.iter_mut().try_for_each(|mount| unless_gone(mount.take_copy()))?;
        if self.seal_root {
            restrict(CWD, c"/", READ_ONLY)?;
        }
        self.list.iter_mut().try_for_each(|mount| unless_gone(mount.attach()))?;
        self.new_root.iter_mut().try_for_each(NewRoot::enter)
    }
}

impl NewRoot {
    fn plan(root_links: &BTreeMap<PathBuf, PathBuf>) -> io::Result<Self> {
        let (mut links, mut directories) = (root_links.clone(), Vec::new());
        for entry in Path::new("/").read_dir()? {
            let path = entry?.path();
            match path.read_link() {
                Ok(target) => _ = links.entry(path).or_insert(target),
                Err(_) if path.is_dir() && !links.contains_key(&path) => {
                    let source = Source::Copy { from: c_path(&path), attributes: 0, tree: None };
                    directories.push(Mount { path: c_path(&path), source });
                }
                Err(_) => {}
            }
        }
        let links = links.iter().map(|(link, target)| (c_path(link), c_path(target))).collect();
        Ok(Self { directories, links })
    }

    fn enter(&mut self) -> Result<(), Errno> {
        self.directories.iter_mut().try_for_each(Mount::take_copy)?;
        rustix::mount::mount(c"tmpfs", c"/", c"tmpfs", MountFlags::NOSUID, c"mode=755")?;
        step_onto_root()?;
        for mount in &self.directories {
            rustix::fs::mkdir(&*mount.path, Mode::from_raw_mode(0o755))?;
        }
        self.links.iter().try_for_each(|(link, target)| rustix::fs::symlink(&**target, &**link))?;
        restrict(CWD, c"/", READ_ONLY)?;
        self.directories.iter_mut().try_for_each(Mount::attach)
    }
}

impl Mount {
    fn take_copy(&mut self) -> Result<(), Errno> {
        if let Source::Copy { from, attributes, tree } = &mut self.source {
            let flags = OpenTreeFlags::OPEN_TREE_CLONE
                | OpenTreeFlags::OPEN_TREE_CLOEXEC
                | OpenTreeFlags::AT_RECURSIVE
                | OpenTreeFlags::AT_SYMLINK_NOFOLLOW;
            let copy = rustix::mount::open_tree(CWD, &**from, flags)?;
            restrict(copy.as_fd(), c"", *attributes)?;
            *tree = Some(copy);
        }
        Ok(())
    }

    fn attach(&mut self) -> Result<(), Errno> {
        let path = &*self.path;
        match &mut self.source {
            Source::Copy { tree, .. } => {
                let tree = tree.take().ok_or(Errno::NOENT)?;
                rustix::mount::move_mount(tree, c"", CWD, path, MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH)
            }
            Source::Fresh { kind, options, read_only, stubs } => {
                rustix::mount::mount(*kind, path, *kind, MountFlags::NOSUID, *options)?;
                if path == c"/" {
                    step_onto_root()?;
                }
                let mode = Mode::from_raw_mode(0o755);
                for (stub, is_dir) in stubs {
                    match is_dir {
                        true => rustix::fs::mkdir(&**stub, mode)?,
                        false => rustix::fs::mknodat(CWD, &**stub, FileType::RegularFile, mode, 0)?,
                    }
                }
                if path == c"/dev" {
                    DEVICE_LINKS.iter().try_for_each(|(link, target)| rustix::fs::symlink(*target, *link))?;
                }
                restrict(CWD, path, if *read_only { READ_ONLY } else { 0 })
            }
        }
    }
}

/// Only `..` leads onto a mount that covers `/`. A process that joins the namespace starts there anyway.
fn step_onto_root() -> Result<(), Errno> {
    rustix::process::chroot(c"/..")?;
    rustix::process::chdir(c"/")
}

/// Sets attributes on a mount and all those under it.
fn restrict(dir: BorrowedFd, path: &CStr, attributes: u64) -> Result<(), Errno> {
    let (change, flags) = ([attributes, 0, 0, 0], libc::AT_RECURSIVE | libc::AT_EMPTY_PATH);
    // SAFETY: `change` has the layout of `struct mount_attr`, and the kernel only reads it.
    check(unsafe {
        libc::syscall(
            libc::SYS_mount_setattr,
            dir.as_raw_fd(),
            path.as_ptr(),
            flags,
            &change,
            size_of_val(&change),
        )
    })
    .map(drop)
}
