//! What libFuzzer calls. `FUZZ_TARGET` names the target.

#![no_main]

use std::sync::LazyLock;
use std::{env, panic, process, slice};

use strands_fuzz::{TARGETS, Target};

static TARGET: LazyLock<Target> = LazyLock::new(|| {
    // The shell survives a command's panic, which would hide it.
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |panic| {
        report(panic);
        process::abort();
    }));
    let wanted = env::var("FUZZ_TARGET").unwrap_or_default();
    TARGETS.iter().find(|(name, _)| *name == wanted).expect("FUZZ_TARGET names a target").1
});

/// # Safety
///
/// `data` points to `size` bytes.
#[unsafe(no_mangle)]
unsafe extern "C" fn LLVMFuzzerTestOneInput(data: *const u8, size: usize) -> i32 {
    // SAFETY: libFuzzer lends an allocation of this size, even for an empty input.
    TARGET(unsafe { slice::from_raw_parts(data, size) });
    0
}
