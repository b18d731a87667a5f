//! The directory that an archive is unpacked into.
//!
//! Invariant: nothing outside it changes. A name loses its leading slashes and may not hold `..`; every
//! directory on the way to it must lie inside once links are resolved; and what it names is replaced,
//! never written through.

use std::io::Read;
use std::time::SystemTime;

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{self, RecentDirectories, path};
use strands_shell_kit::{About, Context, Error, Lease, Result, Writer, fail};

use crate::files::place::create_with_mode;

pub(super) struct Target {
    root: Vec<u8>,
    /// The last directory that was checked, as the archive names it, and its canonical path.
    checked: Option<(Vec<u8>, Vec<u8>)>,
    /// Directories get their attributes last, so that they can be filled first.
    directories: Vec<(Vec<u8>, Attributes)>,
    lease: Lease,
    _recent: RecentDirectories,
}

#[derive(Clone, Copy)]
pub(super) struct Attributes {
    pub(super) mode: u32,
    pub(super) modified: Option<SystemTime>,
}

impl Target {
    pub(super) fn new(cx: &Context, directory: &[u8]) -> Result<Self> {
        let root = cx.fs.canonicalize(&path::join(directory, b".")).about(directory)?;
        Ok(Self {
            root,
            checked: None,
            directories: Vec::new(),
            lease: cx.budget.lease(),
            _recent: RecentDirectories::keep(),
        })
    }

    /// Where a member goes. The directories above it are made.
    pub(super) fn place(&mut self, cx: &Context, name: &[u8]) -> Result<Vec<u8>> {
        let mut names: Vec<_> = path::components(name).filter(|it| *it != b".").collect();
        if names.contains(&&b".."[..]) {
            fail!("{}: Member name contains '..'", show(name));
        }
        let Some(last) = names.pop() else { return Ok(self.root.clone()) };
        let parent = names.join(&b'/');
        if let Some((_, directory)) = self.checked.as_ref().filter(|checked| checked.0 == parent) {
            return Ok(path::join(directory, last));
        }
        let mut directory = self.root.clone();
        for component in names {
            directory = path::join(&directory, component);
            match cx.fs.canonicalize(&directory) {
                Ok(real) if path::is_within(&real, &self.root) => directory = real,
                Ok(_) => fail!("{}: a link on its path leads outside the target directory", show(name)),
                Err(_) => cx.fs.create_dir(&directory).about(name)?,
            }
        }
        Ok(path::join(&self.checked.insert((parent, directory)).1, last))
    }

    pub(super) fn directory(&mut self, cx: &Context, name: &[u8], attributes: Attributes) -> Result<()> {
        let place = self.place(cx, name)?;
        if !cx.fs.symlink_metadata(&place).is_ok_and(|it| it.is_dir()) {
            cx.fs.create_dir(&self.vacate(cx, name)?).about(name)?;
        }
        self.lease.grow(place.len() + 64)?;
        self.directories.extend((place != self.root).then_some((place, attributes)));
        Ok(())
    }

    pub(super) fn file(
        &mut self,
        cx: &Context,
        name: &[u8],
        attributes: Attributes,
        content: &mut dyn Read,
    ) -> Result<()> {
        let place = self.place(cx, name)?;
        let out = match create_with_mode(cx, &place, attributes.mode) {
            Err(Error::Fs(vfs::Error::Exists)) => {
                create_with_mode(cx, &self.vacate(cx, name)?, attributes.mode)
            }
            out => out,
        };
        drain(content, &mut out.about(name)?).about(name)?;
        cx.fs.set_times(&place, None, attributes.modified).about(name)
    }

    pub(super) fn symlink(&mut self, cx: &Context, name: &[u8], target: &[u8]) -> Result<()> {
        cx.fs.symlink(target, &self.vacate(cx, name)?).about(name)
    }

    pub(super) fn hard_link(&mut self, cx: &Context, name: &[u8], existing: &[u8]) -> Result<()> {
        let existing = self.place(cx, existing)?;
        if existing == self.place(cx, name)? {
            return Ok(());
        }
        cx.fs.hard_link(&existing, &self.vacate(cx, name)?).about(name)
    }

    pub(super) fn finish(self, cx: &Context) -> Result<()> {
        // No member replaces a directory, so these paths are still free of links.
        self.directories.iter().rev().try_for_each(|(place, attributes)| {
            cx.fs
                .set_times(place, None, attributes.modified)
                .and(cx.fs.set_mode(place, attributes.mode))
                .about(place)
        })
    }

    /// The member's place, with nothing at it.
    fn vacate(&mut self, cx: &Context, name: &[u8]) -> Result<Vec<u8>> {
        let place = self.place(cx, name)?;
        match cx.fs.remove_file(&place) {
            Err(vfs::Error::NotFound) => {}
            outcome => {
                self.checked = None;
                outcome.about(name)?;
            }
        }
        Ok(place)
    }
}

/// Copies what a decoder gives, within the limits, and counts it.
pub(super) fn drain(content: &mut dyn Read, out: &mut Writer) -> Result<u64> {
    let (mut block, mut total) = (vec![0; 4096], 0);
    loop {
        let length = content.read(&mut block)?;
        if length == 0 {
            return out.flush().map(|()| total);
        }
        out.write(&block[..length])?;
        total += length as u64;
        // Most members are small, so the buffer starts small.
        if length == block.len() {
            block.resize(128 << 10, 0);
        }
    }
}
