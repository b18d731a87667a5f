//! A model sees text with plain line feeds and writes it back so. This module keeps that from changing a
//! file's own line endings, or the bytes that it could not see.

use std::borrow::Cow;
use std::time::{Duration, Instant};

use memchr::memmem;
use similar::{Algorithm, DiffTag};

/// After this long a diff settles for a coarser answer.
const DIFF_TIME: Duration = Duration::from_secs(2);

/// `bytes` with every CRLF as a line feed.
pub(crate) fn normalize(bytes: &[u8]) -> Cow<'_, [u8]> {
    if memmem::find(bytes, b"\r\n").is_none() {
        return bytes.into();
    }
    let (mut plain, mut start) = (Vec::with_capacity(bytes.len()), 0);
    for at in memmem::find_iter(bytes, b"\r\n").chain([bytes.len()]) {
        plain.extend(&bytes[start..at]);
        start = at + 1;
    }
    plain.into()
}

/// The place in `bytes` that `offset` in [`normalize`]`(bytes)` came from.
pub(crate) fn original_offset(bytes: &[u8], offset: usize) -> usize {
    let pairs = memmem::find_iter(bytes, b"\r\n").enumerate();
    offset + pairs.take_while(|(removed, at)| at - removed < offset).count()
}

/// The ending of the line that holds `offset`, or else of the one before it.
pub(crate) fn ending_at(bytes: &[u8], offset: usize) -> &'static [u8] {
    let next = memchr::memchr(b'\n', &bytes[offset..]).map(|at| offset + at);
    let end = next.or_else(|| memchr::memrchr(b'\n', bytes));
    end.and_then(|end| split(&bytes[..=end]).1).unwrap_or(b"\n")
}

/// `new`, in the style of the `old` that it replaces. A line that reads the same keeps its bytes, and any
/// other ends like the old line in its place, or in `fallback` if that one had no ending.
pub(crate) fn restyle(old: &[u8], new: &[u8], fallback: &[u8]) -> Vec<u8> {
    if fallback == b"\n" && !old.contains(&b'\r') && str::from_utf8(old).is_ok() {
        return new.to_vec();
    }
    let [old, new] =
        [old, new].map(|bytes| bytes.split_inclusive(|&byte| byte == b'\n').map(split).collect::<Vec<_>>());
    let [seen, wanted] = [&old, &new]
        .map(|lines| lines.iter().map(|(text, _)| String::from_utf8_lossy(text)).collect::<Vec<_>>());
    let deadline = Some(Instant::now() + DIFF_TIME);
    let mut styled = Vec::new();
    for step in similar::capture_diff_slices_deadline(Algorithm::Myers, &seen, &wanted, deadline) {
        let (tag, from, to) = step.as_tag_tuple();
        for (index, &(text, ending)) in new[to].iter().enumerate() {
            let counterpart = old.get((from.start + index).min(from.end.saturating_sub(1)));
            styled.extend(counterpart.filter(|_| tag == DiffTag::Equal).map_or(text, |line| line.0));
            if ending.is_some() {
                styled.extend(counterpart.and_then(|line| line.1).unwrap_or(fallback));
            }
        }
    }
    styled
}

/// A line's text and its ending.
fn split(line: &[u8]) -> (&[u8], Option<&'static [u8]>) {
    match line {
        [text @ .., b'\r', b'\n'] => (text, Some(b"\r\n")),
        [text @ .., b'\n'] => (text, Some(b"\n")),
        text => (text, None),
    }
}
