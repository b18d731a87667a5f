//! Sorting by a comparison that a user's program makes, which may fail or contradict itself.

/// Stable. `is_after` tells whether its first argument belongs after its second.
pub(crate) fn merge_sort<T, E>(
    mut items: Vec<T>,
    is_after: &mut impl FnMut(&T, &T) -> Result<bool, E>,
) -> Result<Vec<T>, E> {
    if items.len() < 2 {
        return Ok(items);
    }
    let mut merged = Vec::with_capacity(items.len());
    let mut right = merge_sort(items.split_off(items.len() / 2), is_after)?.into_iter();
    let mut left = merge_sort(items, is_after)?.into_iter();
    while let ([first, ..], [second, ..]) = (left.as_slice(), right.as_slice()) {
        merged.extend(if is_after(first, second)? { right.next() } else { left.next() });
    }
    merged.extend(left.chain(right));
    Ok(merged)
}
