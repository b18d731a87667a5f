//! Lua's allocator, which charges the shell's budget.

use std::alloc::{Layout, handle_alloc_error};
use std::cell::{Cell, RefCell};
use std::ffi::c_void;

use strands_shell_kit::{Budget, Lease};

/// The lease grows and shrinks by this much, so that most allocations do not touch it.
const STEP: usize = 64 << 10;

pub(crate) struct Memory {
    budget: Budget,
    lease: RefCell<Lease>,
    used: Cell<usize>,
    /// The size of an allocation that was refused, until Lua collects garbage and gets it after all.
    refused: Cell<Option<usize>>,
    /// Set while Rust code runs. Nothing is then refused, since Lua would raise an error through its frames.
    pub(crate) lenient: Cell<bool>,
}

impl Memory {
    pub(crate) fn new(budget: &Budget) -> Self {
        let lease = budget.lease().into();
        Self { budget: budget.clone(), lease, used: 0.into(), refused: None.into(), lenient: true.into() }
    }

    pub(crate) fn has_refused(&self) -> bool {
        self.refused.get().is_some()
    }

    /// Charges for all that is in use, and tells whether that fits.
    #[inline]
    pub(crate) fn is_paid(&self) -> bool {
        self.cover(self.used.get())
    }

    #[inline]
    fn cover(&self, bytes: usize) -> bool {
        let mut lease = self.lease.borrow_mut();
        if (bytes..bytes.saturating_add(2 * STEP)).contains(&lease.size()) {
            return true;
        }
        let most = lease.size() + self.budget.free_memory();
        bytes <= most && lease.set(most.min(bytes.saturating_add(STEP))).is_ok()
    }
}

/// # Safety
///
/// `memory` points to a live [`Memory`], and the rest is as `lua_Alloc` specifies.
pub(crate) unsafe extern "C" fn allocate(
    memory: *mut c_void,
    block: *mut c_void,
    old_size: usize,
    size: usize,
) -> *mut c_void {
    // SAFETY: by the contract above.
    let memory = unsafe { &*memory.cast::<Memory>() };
    // For a new block, Lua passes its type in place of a size.
    let old_size = if block.is_null() { 0 } else { old_size };
    let total = (memory.used.get() - old_size).saturating_add(size);
    let mut moved = std::ptr::null_mut();
    if size == 0 {
        // SAFETY: the block is null or came from `realloc` below.
        unsafe { libc::free(block) };
    } else {
        if size <= old_size || memory.cover(total) || memory.lenient.get() {
            // SAFETY: as for `free`.
            moved = unsafe { libc::realloc(block, size) };
            if moved.is_null() && memory.lenient.get() {
                // The host itself has no memory left. End as the Rust code around would, rather than jump over it.
                handle_alloc_error(Layout::array::<u8>(size).unwrap_or(Layout::new::<u8>()));
            }
        }
        if moved.is_null() {
            memory.refused.set(memory.refused.get().or(Some(size)));
            return moved;
        }
        memory.refused.set(memory.refused.get().filter(|&refused| refused != size));
    }
    memory.used.set(total);
    moved
}
