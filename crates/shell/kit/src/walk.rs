//! Walking a directory tree: depth first, in byte order, without recursion.

use crate::vfs::{self, Entry, Kind, Node, Vfs};
use crate::{Budget, Result};

/// A walk from one starting path, which is itself the first visit.
#[derive(Debug)]
pub struct Walk<'a> {
    fs: &'a Vfs,
    budget: &'a Budget,
    follow: Follow,
    /// Whether to skip the entries of another bind, which is what counts as another file system here.
    pub stays_in_bind: bool,
    started: bool,
    path: Vec<u8>,
    /// The last visit's node and kind.
    current: Option<(Node, Kind)>,
    descend: bool,
    open: Vec<Level>,
}

/// Which symbolic links a walk follows: the `-P`, `-H` and `-L` of `find`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Follow {
    Never,
    Start,
    Always,
}

/// What a walk came to.
#[derive(Debug)]
pub enum Step<'w> {
    /// Any file, or a directory before its entries.
    Enter(Visit<'w>),
    /// A directory after its entries, even if they were skipped or could not be read.
    Leave(Visit<'w>),
    /// A path that is missing, or a directory that cannot be read. The walk goes on.
    Failed { path: &'w [u8], error: vfs::Error },
}

/// A file on a walk.
#[derive(Debug, Clone, Copy)]
pub struct Visit<'w> {
    /// It begins with the starting path as that was given.
    pub path: &'w [u8],
    /// Of the target, if a link was followed.
    pub kind: Kind,
    pub node: &'w Node,
    /// 0 for the starting path.
    pub depth: usize,
}

#[derive(Debug)]
struct Level {
    node: Node,
    path_length: usize,
    entries: std::vec::IntoIter<Entry>,
}

impl<'a> Walk<'a> {
    pub fn new(fs: &'a Vfs, budget: &'a Budget, start: &[u8], follow: Follow) -> Self {
        let path = start.to_vec();
        Self {
            fs,
            budget,
            follow,
            stays_in_bind: false,
            started: false,
            path,
            current: None,
            descend: false,
            open: Vec::new(),
        }
    }

    /// Skips the entries of the directory that was just entered.
    pub fn prune(&mut self) {
        self.descend = false;
    }

    /// The next step. The error is always fatal.
    pub fn step(&mut self) -> Result<Option<Step<'_>>> {
        self.budget.check()?;
        if !std::mem::replace(&mut self.started, true) {
            let node = self.fs.lookup_link(&self.path);
            let found = node.and_then(|node| node.metadata(self.fs).map(|metadata| (node, metadata.kind)));
            return Ok(Some(self.enter(found, self.follow != Follow::Never)));
        }
        if let Some((node, Kind::Directory)) = self.current.take() {
            let is_beyond = self.stays_in_bind && !self.open.is_empty() && self.fs.is_bind(&self.path);
            let entries = if self.descend && !is_beyond { node.read_dir(self.fs) } else { Ok(Vec::new()) };
            let error = entries.as_ref().err().copied();
            let entries = entries.unwrap_or_default().into_iter();
            self.open.push(Level { node, path_length: self.path.len(), entries });
            if let Some(error) = error {
                return Ok(Some(Step::Failed { path: &self.path, error }));
            }
        }
        let Some(mut level) = self.open.pop() else { return Ok(None) };
        self.path.truncate(level.path_length);
        let Some(entry) = level.entries.next() else {
            // As a file, so that the next step does not open it again.
            let (node, _) = self.current.insert((level.node, Kind::File));
            return Ok(Some(Step::Leave(Visit {
                path: &self.path,
                kind: Kind::Directory,
                node,
                depth: self.open.len(),
            })));
        };
        self.open.push(level);
        if !self.path.ends_with(b"/") {
            self.path.push(b'/');
        }
        self.path.extend_from_slice(&entry.name);
        Ok(Some(self.enter(Ok((entry.node, entry.kind)), self.follow == Follow::Always)))
    }

    fn enter(&mut self, found: vfs::Result<(Node, Kind)>, follow: bool) -> Step<'_> {
        let found = found.and_then(|(node, kind)| match follow && kind == Kind::Symlink {
            true => Ok(self.target()?.unwrap_or((node, kind))),
            false => Ok((node, kind)),
        });
        match found {
            Err(error) => Step::Failed { path: &self.path, error },
            Ok(found) => {
                self.descend = true;
                let (node, kind) = self.current.insert(found);
                Step::Enter(Visit { path: &self.path, kind: *kind, node, depth: self.open.len() })
            }
        }
    }

    /// What the current link leads to, unless it dangles.
    fn target(&self) -> vfs::Result<Option<(Node, Kind)>> {
        let node = match self.fs.lookup(&self.path) {
            Err(vfs::Error::NotFound) => return Ok(None),
            node => node?,
        };
        let target = node.metadata(self.fs)?;
        let is_target = |level: &Level| level.node.metadata(self.fs).is_ok_and(|it| it.is_same_file(&target));
        if target.is_dir() && self.open.iter().any(is_target) {
            return Err(vfs::Error::Loop);
        }
        Ok(Some((node, target.kind)))
    }
}
