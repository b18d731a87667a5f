//! Gives back memory that only the dynamic loader needed.

/// Unmaps the pages of the relocation table: some megabytes that the loader read once, and that would count as
/// this process's memory for as long as it runs.
#[cfg(all(target_os = "linux", target_pointer_width = "64"))]
pub(crate) fn release_loader_pages() {
    unsafe extern "C" fn release(program: *mut libc::dl_phdr_info, _: usize, _: *mut libc::c_void) -> i32 {
        // SAFETY: the loader passes a valid description, with that many headers. A segment that is only readable
        // has never been written, so its pages come back from the file unchanged when they are next read.
        unsafe {
            let headers = std::slice::from_raw_parts((*program).dlpi_phdr, (*program).dlpi_phnum.into());
            let first = headers.iter().find(|header| header.p_type == libc::PT_LOAD);
            if let Some(first) = first.filter(|first| first.p_flags == libc::PF_R) {
                let whole_pages = first.p_filesz as usize & !(libc::sysconf(libc::_SC_PAGESIZE) as usize - 1);
                libc::madvise(((*program).dlpi_addr + first.p_vaddr) as _, whole_pages, libc::MADV_DONTNEED);
            }
        }
        // The program is listed first, and its libraries do not matter.
        1
    }
    // SAFETY: `release` ignores the pointer.
    unsafe { libc::dl_iterate_phdr(Some(release), std::ptr::null_mut()) };
}

#[cfg(not(all(target_os = "linux", target_pointer_width = "64")))]
pub(crate) fn release_loader_pages() {}
