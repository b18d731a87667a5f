//! Comparing files, and applying their differences.

mod changes;
mod cmp;
mod diff;
mod format;
mod hunks;
mod patch;
mod templates;

use strands_shell_kit::{Budget, Lease, Result, Utility};

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("cmp", cmp::cmp).failing_with(2),
    Utility::new("diff", diff::diff).failing_with(2),
    Utility::new("patch", patch::patch).failing_with(2),
];

/// Each line with its newline, and a lease for them and for what is worked out about each.
fn lines<'a>(text: &'a [u8], budget: &Budget) -> Result<(Vec<&'a [u8]>, Lease)> {
    let count = memchr::memchr_iter(b'\n', text).count() + 1;
    let (lease, mut lines, mut start) = (budget.reserve(count * 80)?, Vec::with_capacity(count), 0);
    for end in memchr::memchr_iter(b'\n', text) {
        lines.push(&text[start..=end]);
        start = end + 1;
    }
    lines.extend((start < text.len()).then(|| &text[start..]));
    Ok((lines, lease))
}
