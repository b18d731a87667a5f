//! Brace expansion: finding `{a,b}` and `{1..9}` among the unquoted parts of a word.

use std::mem::take;

use crate::error::Result;
use crate::{ErrorKind, MAX_DEPTH, Parser, Part, Word};

/// `{first..last..step}`, which counts towards `last` in either direction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Sequence {
    pub first: i64,
    pub last: i64,
    /// At least 1.
    pub step: u64,
    /// The width to which numbers are padded with zeros.
    pub width: usize,
    /// Whether the values are the codes of ASCII characters.
    pub letters: bool,
}

/// The index of a literal part, and an offset in it.
type Place = (usize, usize);

enum Mark {
    Open,
    Comma,
    Close,
    /// With the length of its text.
    Sequence(Sequence, usize),
}

impl Parser {
    pub(crate) fn find_braces(&mut self, word: Word) -> Result<Word> {
        if !word.source.contains(&b'{') {
            return Ok(word);
        }
        self.count_nodes(memchr::memchr2_iter(b'{', b',', &word.source).count() / 4)?;
        let mut marks = marks(&word.parts).into_iter().peekable();
        let mut parts = Vec::new();
        // For each open brace: the parts before it, and its alternatives so far.
        let mut open: Vec<(Vec<Part>, Vec<Vec<Part>>)> = Vec::new();
        for (index, part) in word.parts.into_iter().enumerate() {
            let Part::Literal(text) = part else {
                parts.push(part);
                continue;
            };
            let mut done = 0;
            while let Some(((_, at), mark)) = marks.next_if(|((part, _), _)| *part == index) {
                parts.extend((done < at).then(|| Part::Literal(text.slice(done..at))));
                done = at + 1;
                match mark {
                    Mark::Open if self.depth + open.len() >= MAX_DEPTH => {
                        return Err(self.error(ErrorKind::TooDeep));
                    }
                    Mark::Open => open.push((take(&mut parts), Vec::new())),
                    Mark::Comma | Mark::Close => {
                        let (before, mut alternatives) = open.pop().expect("marks are balanced");
                        alternatives.push(take(&mut parts));
                        if matches!(mark, Mark::Comma) {
                            open.push((before, alternatives));
                        } else {
                            parts = before;
                            parts.push(Part::Alternatives(alternatives));
                        }
                    }
                    Mark::Sequence(sequence, length) => {
                        parts.push(Part::Sequence(sequence));
                        done = at + length;
                    }
                }
            }
            parts.extend((done < text.len()).then(|| Part::Literal(text.slice(done..))));
        }
        Ok(Word { parts, source: word.source })
    }
}

/// The braces and commas that take part in an expansion, in order. The others are text.
fn marks(parts: &[Part]) -> Vec<(Place, Mark)> {
    let mut marks = Vec::new();
    let mut open: Vec<(Place, Vec<Place>)> = Vec::new();
    for (index, part) in parts.iter().enumerate() {
        let Part::Literal(text) = part else { continue };
        for at in memchr::memchr3_iter(b'{', b',', b'}', text) {
            let here = (index, at);
            match (text[at], open.pop()) {
                (b'{', None) if here == (0, 0) && text.starts_with(b"{}") => {}
                (b'{', outer) => open.extend(outer.into_iter().chain([(here, Vec::new())])),
                (_, None) => {}
                (b',', Some((start, mut commas))) => {
                    commas.push(here);
                    open.push((start, commas));
                }
                (_, Some((start, commas))) if !commas.is_empty() => {
                    marks.extend([(start, Mark::Open), (here, Mark::Close)]);
                    marks.extend(commas.into_iter().map(|comma| (comma, Mark::Comma)));
                }
                (_, Some((start, commas))) => {
                    let inside = (start.0 == index).then(|| &text[start.1 + 1..at]);
                    match inside.and_then(sequence) {
                        Some(sequence) => marks.push((start, Mark::Sequence(sequence, at + 1 - start.1))),
                        // bash goes on looking for the outermost brace's comma: `{a}b,c}` is `a}b c`.
                        None if open.is_empty() => open.push((start, commas)),
                        None => {}
                    }
                }
            }
        }
    }
    marks.sort_by_key(|(place, _)| *place);
    marks
}

fn sequence(inside: &[u8]) -> Option<Sequence> {
    // Longer text holds no three 64-bit numbers, and looking at it again for each `}` would be quadratic.
    let inside = str::from_utf8(Some(inside).filter(|inside| inside.len() <= 256)?).ok()?;
    let (first, rest) = inside.split_once("..")?;
    let (last, step) = rest.split_once("..").unwrap_or((rest, "1"));
    let step = step.parse::<i64>().ok()?.unsigned_abs().max(1);
    if let (&[first], &[last]) = (first.as_bytes(), last.as_bytes())
        && first.is_ascii_alphabetic()
        && last.is_ascii_alphabetic()
    {
        return Some(Sequence { first: first.into(), last: last.into(), step, width: 0, letters: true });
    }
    let is_padded = |end: &str| matches!(end.trim_start_matches('-').as_bytes(), [b'0', _, ..]);
    let width = if is_padded(first) || is_padded(last) { first.len().max(last.len()) } else { 0 };
    Some(Sequence { first: first.parse().ok()?, last: last.parse().ok()?, step, width, letters: false })
}
