//! Takes a snapshot, one level of directories at a time, so that the limits cut off the deepest files first.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read};
use std::num::NonZero;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU64, AtomicUsize};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::SystemTime;

use rustix::fs::{FileType, Mode, fstat, fstatvfs, openat};
use strands_core::lock;

use super::pack::{Digest, Pack};
use super::rules::{self, Rules};
use super::tree::{Content, Node, Tree, encode};
use super::workspace::{self, DIRECTORY};
use super::{LeftOut, Reason, Shared};

/// A thread is worth starting for this many directories.
const DIRECTORIES_PER_THREAD: usize = 16;
const MAX_THREADS: usize = 8;

/// The earlier snapshot that a new one builds on.
#[derive(Clone, Copy)]
pub(super) enum Base<'a> {
    /// It only saves work.
    Cache(Option<Digest>),
    /// It will be compared with the new one, which therefore covers the same things: its ignore rules
    /// apply, what it left out stays out, and only growth counts against the limits.
    TurnStart(&'a Node),
}

/// Returns the root, and what limits and failed reads left out.
pub(super) fn snapshot(shared: &Shared, pack: &Pack, base: Base<'_>) -> io::Result<(Node, Vec<LeftOut>)> {
    let (base, ends_turn) = match base {
        Base::Cache(digest) => (digest, false),
        Base::TurnStart(root) if root.left_out().is_some() => return Ok((root.clone(), Vec::new())),
        Base::TurnStart(root) => (root.tree(), true),
    };
    let root = workspace::open_root(&shared.workspace)?;
    let mut node = Node::new(&fstat(&root)?);
    let scan = Scan {
        shared,
        pack,
        root,
        ends_turn,
        started: SystemTime::now(),
        bytes: AtomicU64::new(shared.options.max_total_bytes),
        entries: AtomicU64::new(shared.options.max_entries),
    };

    let rules = shared.rules.around(&shared.workspace);
    let mut level = vec![Directory { path: PathBuf::new(), inode: node.meta.inode, base, rules, slot: None }];
    let (mut listings, mut left_out) = (Vec::new(), Vec::new());
    while !level.is_empty() {
        let mut next = Vec::new();
        let results = in_parallel(&level, |directory| scan.list(directory));
        for (directory, listing) in level.into_iter().zip(results) {
            match &listing {
                Ok(listing) => listing.follow_up(&directory.path, listings.len(), &mut next, &mut left_out),
                Err(reason) => left_out.push(LeftOut { path: directory.path, reason: *reason }),
            }
            listings.push((directory.slot, listing));
        }
        level = next;
    }

    // Children come after their parents, so from the end every tree is complete when it is reached.
    while let Some((slot, listing)) = listings.pop() {
        let content = listing.map_or_else(Content::LeftOut, |listing| {
            Content::Tree(listing.unchanged.unwrap_or_else(|| pack.put(&encode(&listing.tree))))
        });
        let Some((parent, entry)) = slot else {
            node.content = content;
            break;
        };
        if let Ok(parent) = &mut listings[parent].1
            && std::mem::replace(&mut parent.tree.entries[entry].1.content, content) != content
        {
            parent.unchanged = None;
        }
    }
    left_out.retain(|entry| !matches!(entry.reason, Reason::Ignored | Reason::Skipped));
    left_out.sort_unstable();
    Ok((node, left_out))
}

struct Scan<'a> {
    shared: &'a Shared,
    pack: &'a Pack,
    root: OwnedFd,
    ends_turn: bool,
    started: SystemTime,
    /// What remains of the limits.
    bytes: AtomicU64,
    entries: AtomicU64,
}

/// A directory that is still to be listed.
struct Directory {
    path: PathBuf,
    inode: u64,
    base: Option<Digest>,
    rules: Arc<Rules>,
    /// The positions of its parent among the listings, and of its entry there.
    slot: Option<(usize, usize)>,
}

/// A directory's entries. Subdirectories hold their earlier trees until they are listed in turn.
struct Listing {
    tree: Tree,
    rules: Arc<Rules>,
    /// The digest of the earlier tree, while this one equals it.
    unchanged: Option<Digest>,
}

impl Scan<'_> {
    fn list(&self, directory: &Directory) -> Result<Listing, Reason> {
        let loaded = directory.base.and_then(|digest| Tree::load(self.pack, &digest).ok());
        let base = loaded.as_ref();
        let handle = self.open(directory)?;
        let mut entries = self.read_entries(&handle, base)?;
        let absolute = self.shared.workspace.join(&directory.path);
        let rules = match self.ignore_file(&handle, &entries, base) {
            Some(text) => self.shared.rules.extend(directory.rules.clone(), &absolute, &text),
            None => directory.rules.clone(),
        };
        let judged_by = base.filter(|_| self.ends_turn).map_or(rules.digest, |base| base.rules);
        let verdicts_hold = base.is_some_and(|base| base.rules == judged_by);
        let skipped = self.shared.options.skip.iter().filter(|path| path.parent() == Some(&directory.path));
        let skipped: Vec<_> = skipped.filter_map(|path| path.file_name()).chain([".git".as_ref()]).collect();

        for (name, node) in &mut entries {
            let earlier = base.and_then(|base| base.get(name)).filter(|old| old.is_dir() == node.is_dir());
            let ignored = || match earlier.map(Node::left_out) {
                Some(reason) if verdicts_hold && reason != Some(Reason::Skipped) => {
                    reason == Some(Reason::Ignored)
                }
                _ => rules.ignore(&absolute.join(&*name), node.is_dir()),
            };
            node.content = if node.left_out().is_some() || skipped.contains(&name.as_os_str()) {
                Content::LeftOut(Reason::Skipped)
            } else if let Some(reason) = earlier.and_then(Node::left_out).filter(|_| self.ends_turn) {
                Content::LeftOut(reason)
            } else if ignored() {
                Content::LeftOut(Reason::Ignored)
            } else if node.is_dir() {
                Content::Tree(earlier.and_then(Node::tree).unwrap_or_default())
            } else {
                node.settled = node.meta.settled_by(self.started);
                self.save(&handle, name, node, earlier).map_or_else(Content::LeftOut, Content::Blob)
            };
        }
        let tree = Tree { rules: judged_by, entries };
        Ok(Listing { unchanged: directory.base.filter(|_| base == Some(&tree)), tree, rules })
    }

    fn open(&self, directory: &Directory) -> Result<OwnedFd, Reason> {
        let path = Path::new(".").join(&directory.path);
        let handle = openat(&self.root, path, DIRECTORY, Mode::empty()).map_err(unreadable)?;
        // A directory on the way may just have been swapped for a link that leads elsewhere.
        if Node::new(&fstat(&handle).map_err(unreadable)?).meta.inode != directory.inode {
            return Err(Reason::Unreadable);
        }
        // The likes of /proc and /sys hold no data, and reading them can have effects.
        let is_virtual = || fstatvfs(&handle).is_ok_and(|filesystem| filesystem.f_blocks == 0);
        if directory.slot.is_some() && directory.inode == 1 && is_virtual() {
            return Err(Reason::Skipped);
        }
        Ok(handle)
    }

    fn read_entries(&self, handle: &OwnedFd, base: Option<&Tree>) -> Result<Vec<(OsString, Node)>, Reason> {
        let free = base.filter(|_| self.ends_turn).map_or(0, |base| base.entries.len());
        let room = self.entries.load(Relaxed).min(self.shared.options.max_entries / 2) as usize + free;
        let mut names = workspace::names(handle, room + 1).map_err(unreadable)?;
        // A directory that turns out too large is paid for as well, or many such would have no bound.
        if !spend(&self.entries, names.len().saturating_sub(free) as u64) || names.len() > room {
            return Err(Reason::OverTotal);
        }
        names.sort_unstable();
        let entry =
            |name: OsString| workspace::stat(handle, &name).map(|node| Some((name, node?))).transpose();
        names.into_iter().filter_map(entry).collect::<Result<_, _>>().map_err(unreadable)
    }

    /// The text of the directory's `.gitignore`. A directory that is new in this turn goes by its own.
    fn ignore_file(
        &self,
        handle: &OwnedFd,
        entries: &[(OsString, Node)],
        base: Option<&Tree>,
    ) -> Option<Vec<u8>> {
        let name = OsStr::new(rules::FILE_NAME);
        if let Some(base) = base.filter(|_| self.ends_turn)
            && let Node { content: Content::Blob(digest), meta, .. } = base.get(name)?
        {
            return self.pack.get(digest).ok().filter(|_| meta.kind() == FileType::RegularFile);
        }
        let (_, node) = entries.iter().find(|(entry, _)| entry == name)?;
        let usable = node.meta.kind() == FileType::RegularFile;
        (usable && node.meta.size <= self.shared.options.max_file_bytes)
            .then(|| read(handle, name, node).ok())?
    }

    fn save(
        &self,
        handle: &OwnedFd,
        name: &OsStr,
        node: &Node,
        earlier: Option<&Node>,
    ) -> Result<Digest, Reason> {
        if node.meta.size > self.shared.options.max_file_bytes {
            return Err(Reason::TooLarge);
        }
        let paid = earlier.filter(|_| self.ends_turn).map_or(0, |earlier| earlier.meta.size);
        if !spend(&self.bytes, node.meta.size.saturating_sub(paid)) {
            return Err(Reason::OverTotal);
        }
        match earlier {
            Some(Node { content: Content::Blob(digest), meta, settled: true }) if *meta == node.meta => {
                Ok(*digest)
            }
            _ => Ok(self.pack.put(&read(handle, name, node).map_err(unreadable)?)),
        }
    }
}

impl Listing {
    /// Queues the subdirectories of this listing, which will be at `position`, and notes what it left out.
    fn follow_up(
        &self,
        path: &Path,
        position: usize,
        next: &mut Vec<Directory>,
        left_out: &mut Vec<LeftOut>,
    ) {
        for (index, (name, node)) in self.tree.entries.iter().enumerate() {
            match node.content {
                Content::Tree(base) => next.push(Directory {
                    path: path.join(name),
                    inode: node.meta.inode,
                    base: Some(base),
                    rules: self.rules.clone(),
                    slot: Some((position, index)),
                }),
                Content::LeftOut(reason) => left_out.push(LeftOut { path: path.join(name), reason }),
                Content::Blob(_) => {}
            }
        }
    }
}

fn read(handle: &OwnedFd, name: &OsStr, node: &Node) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(node.meta.size as usize);
    workspace::content(handle, name, node)?.read_to_end(&mut bytes)?;
    Ok(bytes)
}

fn spend(budget: &AtomicU64, amount: u64) -> bool {
    amount == 0 || budget.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(amount)).is_ok()
}

fn unreadable<E>(_: E) -> Reason {
    Reason::Unreadable
}

/// Maps `items` in order, on several threads if there are enough of them.
fn in_parallel<T: Sync, R: Send>(items: &[T], work: impl Fn(&T) -> R + Sync) -> Vec<R> {
    let wanted = (items.len() / DIRECTORIES_PER_THREAD).min(MAX_THREADS);
    if wanted < 2 {
        return items.iter().map(work).collect();
    }
    let (next, results) = (AtomicUsize::new(0), Mutex::new(Vec::from_iter(items.iter().map(|_| None))));
    let worker = || {
        loop {
            let index = next.fetch_add(1, Relaxed);
            let Some(item) = items.get(index) else { break };
            let result = work(item);
            lock(&results)[index] = Some(result);
        }
    };
    thread::scope(|scope| {
        for _ in 1..wanted.min(thread::available_parallelism().map_or(1, NonZero::get)) {
            // Whatever a thread that cannot start would have done falls to the others.
            thread::Builder::new().spawn_scoped(scope, worker).ok();
        }
        worker();
    });
    std::mem::take(&mut *lock(&results)).into_iter().flatten().collect()
}
