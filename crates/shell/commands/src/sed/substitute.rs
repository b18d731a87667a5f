//! The `s` command.

use strands_shell_kit::regex::{Captures, Regex};
use strands_shell_kit::text::{lower, upper};
use strands_shell_kit::{Budget, Result};

use crate::locale::Locale;

#[derive(Default)]
pub(crate) struct Substitution {
    /// `None` is the last pattern used.
    pub(crate) regex: Option<Regex>,
    pub(crate) parts: Vec<Part>,
    pub(crate) locale: Locale,
    pub(crate) last_group: usize,
    pub(crate) occurrence: usize,
    pub(crate) global: bool,
    pub(crate) print: bool,
    pub(crate) execute: bool,
    pub(crate) output: Option<usize>,
}

pub(crate) enum Part {
    Text(Vec<u8>),
    Group(usize),
    /// `\U`, `\L` and `\E`
    Case(Option<fn(char) -> char>),
    /// `\u` and `\l`
    NextCase(fn(char) -> char),
}

/// A substitution that has only its replacement yet.
pub(crate) fn replacement(mut template: &[u8]) -> Substitution {
    let mut substitution = Substitution::default();
    while let Some(&byte) = template.split_off_first() {
        let part = match (byte, template.first()) {
            (b'&', _) => Part::Group(0),
            (b'\\', Some(digit @ b'0'..=b'9')) => Part::Group((digit - b'0').into()),
            (b'\\', Some(b'U')) => Part::Case(Some(upper)),
            (b'\\', Some(b'L')) => Part::Case(Some(lower)),
            (b'\\', Some(b'E')) => Part::Case(None),
            (b'\\', Some(b'u')) => Part::NextCase(upper),
            (b'\\', Some(b'l')) => Part::NextCase(lower),
            _ => {
                let byte = if byte == b'\\' { escape(&mut template).unwrap_or(byte) } else { byte };
                match substitution.parts.last_mut() {
                    Some(Part::Text(text)) => text.push(byte),
                    _ => substitution.parts.push(Part::Text(vec![byte])),
                }
                continue;
            }
        };
        if let Part::Group(group) = part {
            substitution.last_group = substitution.last_group.max(group);
        }
        template = &template[usize::from(byte == b'\\')..];
        substitution.parts.push(part);
    }
    substitution
}

/// Takes what follows a backslash, and gives the byte that it stands for.
pub(crate) fn escape(text: &mut &[u8]) -> Option<u8> {
    let letter = *text.split_off_first()?;
    let (radix, most) = match letter {
        b'x' => (16, 2),
        b'o' => (8, 3),
        b'd' => (10, 3),
        b'c' if !text.is_empty() => return text.split_off_first().map(|it| it.to_ascii_uppercase() ^ 0x40),
        _ => return Some(memchr::memchr(letter, b"afnrtv").map_or(letter, |at| b"\x07\x0c\n\r\t\x0b"[at])),
    };
    let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
    let (count, value) = digits.fold((0, 0), |(count, value), digit| (count + 1, value * radix + digit));
    *text = &text[count..];
    Some(if count == 0 { letter } else { value as u8 })
}

impl Substitution {
    /// Writes the changed text to `out`, and tells whether there is one.
    #[inline]
    pub(crate) fn apply(
        &self,
        regex: &Regex,
        text: &[u8],
        out: &mut Vec<u8>,
        captures: &mut Captures,
        budget: &Budget,
    ) -> Result<bool> {
        out.clear();
        let (mut at, mut copied, mut count, mut last_end) = (0, 0, 0, None);
        while at <= text.len() {
            let found = match self.last_group {
                0 => regex.find_at(text, at)?,
                _ => regex.captures_at(text, at, captures)?,
            };
            let Some(found) = found else { break };
            at = regex.resume_after(text, &found);
            if last_end.replace(found.end) == Some(found.end) {
                continue;
            }
            count += 1;
            if count > 1 {
                budget.check()?;
            }
            if count < self.occurrence {
                continue;
            }
            out.extend_from_slice(&text[copied..found.start]);
            copied = found.end;
            let (mut case, mut next_case) = (None, None);
            for part in &self.parts {
                let mut piece = match part {
                    Part::Text(piece) => &piece[..],
                    Part::Group(0) => &text[found.clone()],
                    Part::Group(group) => captures.text(*group, text),
                    Part::Case(map) => {
                        case = *map;
                        continue;
                    }
                    Part::NextCase(map) => {
                        next_case = Some(*map);
                        continue;
                    }
                };
                if out.len() + piece.len() > out.capacity() {
                    budget.fits(2 * (out.len() + piece.len()))?;
                }
                if let Some(map) = next_case.take_if(|_| !piece.is_empty()) {
                    out.extend(
                        self.locale
                            .map(piece.split_off(..self.locale.offset(piece, 1)).unwrap_or_default(), map),
                    );
                }
                match case {
                    Some(map) => out.extend(self.locale.map(piece, map)),
                    None => out.extend_from_slice(piece),
                }
            }
            if !self.global {
                break;
            }
        }
        if count >= self.occurrence {
            out.extend_from_slice(&text[copied..]);
        }
        Ok(count >= self.occurrence)
    }
}
