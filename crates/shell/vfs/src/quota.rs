//! How much a filesystem may hold. Its meter of memory is shared with the shell above it.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicU8, AtomicUsize};

use crate::{Error, Result};

const CAUSES: [Error; 3] = [Error::FileTooLarge, Error::TooManyInodes, Error::OutOfMemory];

/// Caps on what is made in the sandbox. Bound files count only once they are changed.
#[derive(Debug)]
pub struct Quota {
    max_file_size: usize,
    max_inodes: usize,
    max_memory: usize,
    /// `max_memory`, or a little more after that was reached.
    ceiling: AtomicUsize,
    used: AtomicUsize,
    /// One more than an index in `CAUSES`, or 0.
    exceeded: AtomicU8,
}

impl Default for Quota {
    fn default() -> Self {
        Self::new(usize::MAX, usize::MAX, usize::MAX)
    }
}

impl Quota {
    pub fn new(max_file_size: usize, max_inodes: usize, max_memory: usize) -> Self {
        Self {
            max_file_size,
            max_inodes,
            max_memory,
            ceiling: max_memory.into(),
            used: 0.into(),
            exceeded: 0.into(),
        }
    }

    /// Bytes of memory in use.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }

    /// Bytes of memory that could still be used.
    #[inline]
    pub fn free(&self) -> usize {
        self.ceiling.load(Relaxed).saturating_sub(self.used())
    }

    /// Fails unless this many more bytes would fit in memory.
    #[inline]
    pub fn fits(&self, bytes: usize) -> Result<()> {
        self.require(bytes <= self.free(), Error::OutOfMemory)
    }

    /// Records that something of `old` bytes now has `new`, without a check.
    #[inline]
    pub fn adjust(&self, old: usize, new: usize) {
        if old != new {
            self.used.fetch_add(new.wrapping_sub(old), Relaxed);
        }
    }

    /// The cap that was hit since the last [`Quota::forgive`], so that a swallowed error is still seen.
    #[inline]
    pub fn exceeded(&self) -> Option<Error> {
        self.exceeded.load(Relaxed).checked_sub(1).map(|index| CAUSES[usize::from(index)])
    }

    /// Starts afresh. Memory that is full gets a margin, so that a command which frees some can still run.
    pub fn forgive(&self) {
        let (most, margin) = (self.max_memory, (self.max_memory / 64).min(1 << 20));
        self.ceiling.store((self.used() + margin).clamp(most, most.saturating_add(16 * margin)), Relaxed);
        self.exceeded.store(0, Relaxed);
    }

    pub(crate) fn allows_size(&self, size: u64) -> Result<()> {
        self.require(size <= self.max_file_size as u64, Error::FileTooLarge)
    }

    pub(crate) fn allows_inodes(&self, count: usize) -> Result<()> {
        self.require(count <= self.max_inodes, Error::TooManyInodes)
    }

    #[inline]
    fn require(&self, holds: bool, error: Error) -> Result<()> {
        if holds {
            return Ok(());
        }
        let code = (1..).zip(CAUSES).find_map(|(code, cause)| (cause == error).then_some(code));
        self.exceeded.store(code.unwrap_or(0), Relaxed);
        Err(error)
    }
}
