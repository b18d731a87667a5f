//! Finds secrets in text, whole or cut.
//!
//! A search starts from a secret's first or last twelve bytes and extends as far as the text agrees. Tokens
//! share public prefixes, so a piece counts only where a cut would leave it: at the edge of a word, or when
//! it is most of the secret.

use std::borrow::Cow;
use std::ops::Range;

use memchr::memmem::Finder;

use super::MIN_BYTES;

/// A piece this long counts wherever it stands, if it is also more than half of its secret.
const LONG_PIECE: usize = 24;

pub(super) struct Pattern {
    value: String,
    mask: String,
    head: Finder<'static>,
    tail: Finder<'static>,
    /// False for a URL or a document, whose ends are ordinary text.
    in_pieces: bool,
    escaped_in_json: bool,
}

impl Pattern {
    /// `value` has at least [`MIN_BYTES`].
    pub(super) fn new(value: String, mask: String) -> Self {
        let bytes = value.as_bytes();
        Self {
            head: Finder::new(&bytes[..MIN_BYTES]).into_owned(),
            tail: Finder::new(&bytes[bytes.len() - MIN_BYTES..]).into_owned(),
            in_pieces: !(value.contains("://") || value.contains('\n') || value.starts_with(['{', '-'])),
            escaped_in_json: bytes.iter().any(|byte| matches!(byte, ..0x20 | b'"' | b'\\')),
            value,
            mask,
        }
    }

    pub(super) fn value(&self) -> &str {
        &self.value
    }

    /// Whether it is worth parsing `json` to look.
    pub(super) fn may_be_in_json(&self, json: &str) -> bool {
        self.escaped_in_json || [&self.head, &self.tail].iter().any(|end| end.find(json.as_bytes()).is_some())
    }

    /// Where the longest end of `text` starts that the secret starts with.
    fn opening(&self, text: &str) -> Option<usize> {
        let (bytes, value) = (text.as_bytes(), self.value.as_bytes());
        (bytes.len().saturating_sub(value.len())..bytes.len()).find(|&at| value.starts_with(&bytes[at..]))
    }

    fn find(&self, text: &str, found: &mut impl FnMut(Range<usize>)) {
        let (bytes, value) = (text.as_bytes(), self.value.as_bytes());
        let counts = |length: usize, beyond: Option<char>| {
            let at_cut = beyond.is_none_or(|c| c.is_whitespace() || matches!(c, '…' | '\u{fffd}'));
            length == value.len()
                || self.in_pieces && (at_cut || length >= LONG_PIECE.max(value.len() / 2 + 1))
        };

        let mut from = 0;
        while let Some(start) = self.head.find(&bytes[from..]).map(|at| from + at) {
            let length = bytes[start..].iter().zip(value).take_while(|(a, b)| a == b).count();
            let end = text.floor_char_boundary(start + length);
            from = start + 1;
            if counts(length, text[end..].chars().next()) {
                found(start..end);
                from = end;
            }
        }
        from = 0;
        while self.in_pieces
            && let Some(at) = self.tail.find(&bytes[from..]).map(|at| from + at)
        {
            let end = at + MIN_BYTES;
            let length =
                bytes[..end].iter().rev().zip(value.iter().rev()).take_while(|(a, b)| a == b).count();
            let start = text.ceil_char_boundary(end - length);
            from = at + 1;
            if counts(length, text[..start].chars().next_back()) {
                found(start..end);
                from = end;
            }
        }
    }
}

/// Where the end of `text` starts that more text could make into a secret, and that secret's mask.
pub(super) fn open_end<'a>(patterns: &'a [Pattern], text: &str) -> Option<(usize, &'a str)> {
    let openings = patterns.iter().filter_map(|pattern| Some((pattern.opening(text)?, &*pattern.mask)));
    let mut end = openings.min()?;
    // One secret may end with what another starts with, and must not be cut there.
    let cut = end.0;
    for pattern in patterns {
        pattern.find(text, &mut |span| {
            if span.contains(&cut) {
                end = end.min((span.start, &*pattern.mask));
            }
        });
    }
    Some(end)
}

/// `text` with masks in place of what the patterns find. Finds that overlap share one mask.
pub(super) fn replace<'a>(patterns: &[Pattern], text: &'a str) -> Cow<'a, str> {
    let mut spans = Vec::new();
    for pattern in patterns {
        pattern.find(text, &mut |span| spans.push((span, pattern.mask.as_str())));
    }
    if spans.is_empty() {
        return text.into();
    }
    spans.sort_by_key(|(span, _)| (span.start, std::cmp::Reverse(span.end)));
    let (mut masked, mut done) = (String::with_capacity(text.len()), 0);
    for (span, mask) in spans {
        if span.start >= done {
            masked.extend([&text[done..span.start], mask]);
        }
        done = done.max(span.end);
    }
    (masked + &text[done..]).into()
}
