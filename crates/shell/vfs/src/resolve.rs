//! From a path to a place, one name at a time.

use std::sync::Arc;

use crate::host::Mount;
use crate::node::Place;
use crate::tree::{Body, Directory, ROOT, Tree};
use crate::{Access, Error, Kind, Mode, Result, Vfs, path};

const MAX_LINKS: usize = 40;
const MAX_NAME: usize = 255;
/// It also holds for canonical paths, which bounds the depth of the tree.
const MAX_PATH: usize = 4095;

/// Where a path led.
#[derive(Debug)]
pub(crate) struct Trail {
    /// From the root to the file or, if that is missing, to its directory.
    pub(crate) places: Vec<Place>,
    pub(crate) missing: bool,
    /// Canonical, with the last name even if that is missing.
    pub(crate) path: Vec<u8>,
}

impl Trail {
    pub(crate) fn found(&self) -> Result<&Place> {
        self.places.last().filter(|_| !self.missing).ok_or(Error::NotFound)
    }

    pub(crate) fn name(&self) -> &[u8] {
        path::base_name(&self.path)
    }

    /// The index of the directory that holds the file.
    pub(crate) fn parent(&self) -> Result<usize> {
        self.places.len().checked_sub(if self.missing { 1 } else { 2 }).ok_or(Error::Busy)
    }
}

impl Vfs {
    pub(crate) fn resolve(&self, tree: &Tree, path: &[u8], follow: bool) -> Result<Trail> {
        match path {
            [] => return Err(Error::NotFound),
            _ if path.len() > MAX_PATH => return Err(Error::NameTooLong),
            _ if path.contains(&0) => return Err(Error::Invalid),
            _ => {}
        }
        let mut trail = Trail { places: Vec::with_capacity(8), missing: false, path: Vec::with_capacity(64) };
        trail.places.push(Place::Memory(ROOT));
        trail.path.push(b'/');
        let mut links = 0;
        if !path.starts_with(b"/") {
            tree.walk(&mut trail, &self.cwd(), true, &mut links)?;
        }
        tree.walk(&mut trail, path, follow, &mut links)?;
        Ok(trail)
    }
}

impl Tree {
    /// The innermost bind that holds a canonical path.
    pub(crate) fn mount_at(&self, path: &[u8]) -> Option<&Arc<Mount>> {
        self.mounts.iter().rev().find(|mount| path::is_within(path, &mount.bind.destination))
    }

    /// How writes to a canonical path are kept. Outside any bind, that is as in a copy.
    pub(crate) fn writable_mode(&self, path: &[u8]) -> Result<Mode> {
        match self.mount_at(path) {
            Some(mount) if mount.bind.readonly => Err(Error::ReadOnly),
            Some(_) if self.protects(path) => Err(Error::Denied),
            mount => Ok(mount.map_or(Mode::Copy, |mount| mount.bind.mode)),
        }
    }

    fn walk(&self, trail: &mut Trail, path: &[u8], follow: bool, links: &mut usize) -> Result<()> {
        let mut names = path::components(path).peekable();
        while let Some(name) = names.next() {
            let directory = trail.found()?;
            if matches!(name, b"." | b"..") {
                if self.kind(directory)? != Kind::Directory {
                    return Err(Error::NotADirectory);
                }
                if name == b".." && trail.places.len() > 1 {
                    trail.places.pop();
                    path::pop(&mut trail.path);
                }
                continue;
            }
            if name.len() > MAX_NAME || trail.path.len() + name.len() >= MAX_PATH {
                return Err(Error::NameTooLong);
            }
            let child = self.child(directory, name)?;
            if matches!(&child, Some(Place::Host(node)) if self.hides(node)) {
                return Err(Error::Denied);
            }
            if let Some(child) = &child
                && (follow || names.peek().is_some() || path.ends_with(b"/"))
                && let Some(target) = self.link_target(child)?
            {
                *links += 1;
                if *links > MAX_LINKS {
                    return Err(Error::Loop);
                }
                if target.starts_with(b"/") {
                    trail.places.truncate(1);
                    trail.path.truncate(1);
                }
                self.walk(trail, &target, true, links)?;
                continue;
            }
            path::push(&mut trail.path, name);
            trail.missing = child.is_none();
            trail.places.extend(child);
        }
        match trail.found() {
            Ok(place) if path.ends_with(b"/") && self.kind(place)? != Kind::Directory => {
                Err(Error::NotADirectory)
            }
            _ => Ok(()),
        }
    }

    fn child(&self, directory: &Place, name: &[u8]) -> Result<Option<Place>> {
        let inode = match directory {
            Place::Memory(id) => self.get(*id)?,
            Place::Host(node) if node.kind == Kind::Directory => {
                return Ok(node.enter()?.child(name)?.map(|node| Place::Host(node.into())));
            }
            _ => return Err(Error::NotADirectory),
        };
        match &inode.body {
            Body::Directory(directory) => {
                inode.permit(Access::Execute)?;
                directory.child(name)
            }
            Body::Descriptors => {
                Ok(str::from_utf8(name).ok().and_then(|name| name.parse().ok()).map(Place::Descriptor))
            }
            _ => Err(Error::NotADirectory),
        }
    }
}

impl Directory {
    /// Whatever the permissions, and even if it is hidden.
    pub(crate) fn child(&self, name: &[u8]) -> Result<Option<Place>> {
        match (self.slots.get(name), &self.lower) {
            (Some(slot), _) => Ok(slot.place()),
            (None, None) => Ok(None),
            (None, Some((mount, at))) => match mount.directory(at) {
                Err(Error::NotFound | Error::NotADirectory) => Ok(None),
                lower => Ok(lower?.child(name)?.map(|node| Place::Host(node.into()))),
            },
        }
    }
}
