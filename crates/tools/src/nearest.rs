//! Finds the passage that a failed edit most likely meant, in one pass over the file.

use std::collections::VecDeque;
use std::ops::Range;

use strands_core::text::clip;

use crate::read::push_numbered;

const MAX_LINES: usize = 40;
const MAX_LINE_CHARS: usize = 400;
const TRIGRAM_BITS: u32 = 15;

/// The numbered lines of `text` that are most like `wanted`, unless nothing is close.
pub(crate) fn nearest(text: &[u8], wanted: &[u8]) -> Option<String> {
    let span = best_span(text, wanted)?;
    let [first, last] = [span.start, span.end].map(|offset| line_number(text, offset));
    let lines = (1..=last).zip(text.split(|&byte| byte == b'\n')).skip(first - 1);
    let mut page = String::new();
    for (number, line) in lines.take(MAX_LINES) {
        push_numbered(&mut page, number, &clip(&String::from_utf8_lossy(line), MAX_LINE_CHARS));
    }
    Some(page)
}

pub(crate) fn line_number(text: &[u8], offset: usize) -> usize {
    memchr::memchr_iter(b'\n', &text[..offset]).count() + 1
}

/// Slides a window as long as `wanted` over `text`, and keeps the one that shares the most trigrams with it.
fn best_span(text: &[u8], wanted: &[u8]) -> Option<Range<usize>> {
    // For each trigram, how many more of it the window would need.
    let mut missing = vec![0_i32; 1 << TRIGRAM_BITS];
    let width = trigrams(wanted).inspect(|&(_, gram)| missing[gram] += 1).count();
    let (mut window, mut shared) = (VecDeque::<(usize, usize)>::new(), 0);
    let (mut best, mut most) = (None, width.saturating_sub(1) / 2);
    for (offset, gram) in trigrams(text) {
        if window.len() == width {
            let (_, leaving) = window.pop_front()?;
            missing[leaving] += 1;
            shared -= usize::from(missing[leaving] > 0);
        }
        window.push_back((offset, gram));
        shared += usize::from(missing[gram] > 0);
        missing[gram] -= 1;
        if shared > most {
            (best, most) = (Some(window[0].0..offset), shared);
        }
    }
    best
}

/// A hash of each three bytes in a row, white space aside, and where the third one is.
fn trigrams(text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let solid = text.iter().enumerate().filter(|(_, byte)| !byte.is_ascii_whitespace());
    let hashes = solid.scan(0, |hash, (offset, &byte)| {
        *hash = (*hash << (TRIGRAM_BITS / 3) ^ usize::from(byte)) % (1 << TRIGRAM_BITS);
        Some((offset, *hash))
    });
    hashes.skip(2)
}
