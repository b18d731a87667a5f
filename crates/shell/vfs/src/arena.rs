//! Memory for the files of a copy bind. Most of the time to load one goes on page faults, so a large bind is
//! read into long runs of huge pages.

use std::fs::File;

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
    pub(crate) fn read(&mut self, file: File, size: u64) -> Result<Bytes> {
        let size = usize::try_from(size).map_err(|_| Error::OutOfMemory)?;
        self.total += size;
        if self.free.capacity() < size {
            // A small bind takes little more than it needs.
            let spare = if self.total < HUGE_PAGE / 2 { self.total - size } else { RUN };
            let mut run = Vec::new();
            run.try_reserve_exact(size + spare).map_err(|_| Error::OutOfMemory)?;
            prefer_huge_pages(run.as_ptr(), run.capacity());
            let skipped = if spare == RUN { run.as_ptr().align_offset(HUGE_PAGE) } else { 0 };
            self.free = BytesMut::from(Bytes::from(run));
            self.free = self.free.split_off(skipped.min(self.free.capacity()));
        }
        while self.free.len() < size {
            let filled = self.free.len();
            match rustix::io::read(&file, &mut self.free.spare_capacity_mut()[..size - filled]) {
                Ok(([], _)) => break,
                Ok((read, _)) => {
                    let length = filled + read.len();
                    // SAFETY: the call has initialized these bytes.
                    unsafe { self.free.set_len(length) }
                }
                Err(error) => {
                    self.free.clear();
                    return Err(error.into());
                }
            }
        }
        Ok(self.free.split().freeze())
    }
}

/// Asks for huge pages for an allocation, if it is large enough that the last of them wastes little.
#[cfg(target_os = "linux")]
pub(crate) fn prefer_huge_pages(start: *const u8, capacity: usize) {
    if capacity >= 2 * HUGE_PAGE {
        // Advice for only a part would split the mapping, which could then not grow in place.
        // SAFETY: neither call reads or changes memory of ours.
        unsafe {
            let before = start.addr() % libc::sysconf(libc::_SC_PAGESIZE) as usize;
            libc::madvise(
                start.wrapping_sub(before).cast_mut().cast(),
                before + capacity,
                libc::MADV_HUGEPAGE,
            );
        }
    }
}

#[cfg(not(target_os = "linux"))]
pub(crate) fn prefer_huge_pages(_: *const u8, _: usize) {}
