//! Memory for the files of a copy bind. Most of the time to load one goes on page faults, so a large bind is
//! read into long runs of huge pages.

use std::fs::File;
use std::io::Read;

use bytes::{Bytes, BytesMut};

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
/// Address space: only the pages that are filled take memory.
const RUN: usize = 32 << 20;

#[derive(Debug, Default)]
pub(crate) struct Arena {
    free: BytesMut,
    total: usize,
}

impl Arena {
    /// Reads up to `size` bytes.
    pub(crate) fn read(&mut self, mut file: File, size: u64) -> Result<Bytes> {
        let size = usize::try_from(size).map_err(|_| Error::OutOfMemory)?;
        self.total += size;
        if self.free.capacity() < size {
            // A small bind takes no more than it needs.
            let spare = if self.total < HUGE_PAGE / 2 { 0 } else { RUN };
            let mut run = Vec::new();
            run.try_reserve_exact(size + spare).map_err(|_| Error::OutOfMemory)?;
            let skipped = if spare == 0 { 0 } else { prefer_huge_pages(&mut run) };
            self.free = BytesMut::from(Bytes::from(run));
            self.free = self.free.split_off(skipped.min(self.free.capacity()));
        }
        self.free.resize(size, 0);
        let mut filled = 0;
        while filled < size {
            match file.read(&mut self.free[filled..])? {
                0 => break,
                count => filled += count,
            }
        }
        self.free.truncate(filled);
        Ok(self.free.split().freeze())
    }
}

/// Gives the offset at which the huge pages begin.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(run: &mut Vec<u8>) -> usize {
    let skipped = run.as_ptr().align_offset(HUGE_PAGE);
    let pages = &mut run.spare_capacity_mut()[skipped..];
    // SAFETY: the range lies inside the vector's allocation, and this advice changes no content.
    unsafe {
        libc::madvise(pages.as_mut_ptr().cast(), pages.len() / HUGE_PAGE * HUGE_PAGE, libc::MADV_HUGEPAGE)
    };
    skipped
}

#[cfg(not(target_os = "linux"))]
fn prefer_huge_pages(_: &mut Vec<u8>) -> usize {
    0
}
