//! The host directories that a command has just been through.
//!
//! A path is resolved one name at a time, which takes three system calls for each directory on it. A command
//! that goes through many files pays that once for each directory instead.
//!
//! Invariant: a directory is remembered only while a [`RecentDirectories`] lives, and only until the sandbox
//! removes or renames one. A command can thus miss a rename on the host, as it does while it walks a tree.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::marker::PhantomData;
use std::os::fd::OwnedFd;
use std::sync::Arc;

use crate::host::Mount;

const REMEMBERED: usize = 24;

thread_local! {
    static USERS: Cell<usize> = const { Cell::new(0) };
    /// The latest first.
    static DIRECTORIES: RefCell<VecDeque<Directory>> = const { RefCell::new(VecDeque::new()) };
}

/// While it lives, the host directories that this thread goes through stay open.
#[derive(Debug)]
pub struct RecentDirectories(PhantomData<*const ()>);

struct Directory {
    mount: Arc<Mount>,
    path: Vec<u8>,
    handle: Arc<OwnedFd>,
}

impl RecentDirectories {
    #[must_use]
    pub fn keep() -> Self {
        USERS.set(USERS.get() + 1);
        Self(PhantomData)
    }
}

impl Drop for RecentDirectories {
    fn drop(&mut self) {
        USERS.set(USERS.get() - 1);
        forget();
    }
}

pub(crate) fn find(mount: &Arc<Mount>, path: &[u8]) -> Option<Arc<OwnedFd>> {
    DIRECTORIES.with_borrow_mut(|directories| {
        let at = directories.iter().position(|it| it.path == path && Arc::ptr_eq(&it.mount, mount))?;
        let found = directories.remove(at)?;
        directories.push_front(found);
        Some(directories[0].handle.clone())
    })
}

pub(crate) fn remember(mount: &Arc<Mount>, path: &[u8], handle: &Arc<OwnedFd>) {
    if USERS.get() > 0 {
        DIRECTORIES.with_borrow_mut(|directories| {
            directories.truncate(REMEMBERED - 1);
            directories.push_front(Directory {
                mount: mount.clone(),
                path: path.to_vec(),
                handle: handle.clone(),
            });
        });
    }
}

pub(crate) fn forget() {
    DIRECTORIES.with_borrow_mut(VecDeque::clear);
}
