//! Lua's patterns. The matcher in Lua's C library cannot be interrupted; this one counts its work.

use strands_shell_kit::{Budget, Result, fail};

const MAX_CAPTURES: usize = 32;
const MAX_DEPTH: usize = 200;
/// Roughly how many bytes are looked at between two checks of the budget.
const WORK_PER_CHECK: usize = 1 << 14;

#[derive(Clone, Copy)]
pub(crate) enum Capture {
    Open(usize),
    Text(usize, usize),
    Position(usize),
}

pub(crate) struct Matcher<'a> {
    pub(crate) subject: &'a [u8],
    /// Of the latest match.
    pub(crate) captures: Vec<Capture>,
    budget: &'a Budget,
    work: usize,
}

impl<'a> Matcher<'a> {
    pub(crate) fn new(subject: &'a [u8], budget: &'a Budget) -> Self {
        Self { subject, captures: Vec::new(), budget, work: 0 }
    }

    /// The first match from `start` on, or just there if `anchored`, that does not end at `not_ending`.
    pub(crate) fn search(
        &mut self,
        pattern: &[u8],
        mut start: usize,
        anchored: bool,
        not_ending: Option<usize>,
    ) -> Result<Option<(usize, usize)>> {
        let first = match pattern {
            [_, b'*' | b'?' | b'-', ..] => None,
            [byte, ..] if !anchored && !b"$%().[".contains(byte) => Some(*byte),
            _ => None,
        };
        while start <= self.subject.len() {
            if let Some(byte) = first {
                let Some(offset) = memchr::memchr(byte, &self.subject[start..]) else { break };
                start += offset;
            }
            self.captures.clear();
            match self.matches(start, pattern, 0)? {
                Some(end) if Some(end) != not_ending => return Ok(Some((start, end))),
                _ if anchored => break,
                _ => start += 1,
            }
        }
        Ok(None)
    }

    /// Where a match that begins at `at` ends.
    fn matches(&mut self, mut at: usize, mut pattern: &[u8], depth: usize) -> Result<Option<usize>> {
        if depth > MAX_DEPTH {
            fail!("pattern too complex");
        }
        loop {
            self.spend(1)?;
            let step = match pattern {
                [] => return Ok(Some(at)),
                [b'$'] => return Ok((at == self.subject.len()).then_some(at)),
                [b'(', b')', rest @ ..] => return self.open(Capture::Position(at), at, rest, depth),
                [b'(', rest @ ..] => return self.open(Capture::Open(at), at, rest, depth),
                [b')', rest @ ..] => return self.close(at, rest, depth),
                [b'%', b'b', open, close, rest @ ..] => self.balanced(at, *open, *close)?.zip(Some(rest)),
                [b'%', b'b', ..] => fail!("malformed pattern (missing arguments to '%b')"),
                [b'%', b'f', rest @ ..] => self.frontier(at, rest)?,
                [b'%', digit @ b'0'..=b'9', rest @ ..] => self.repeated(at, digit - b'0')?.zip(Some(rest)),
                _ => {
                    let (item, rest) = split_item(pattern)?;
                    let is_here = self.is_at(at, item)?;
                    match rest {
                        [b'?' | b'*' | b'-', rest @ ..] if !is_here => Some((at, rest)),
                        _ if !is_here => None,
                        [b'?', rest @ ..] => match self.matches(at + 1, rest, depth + 1)? {
                            None => Some((at, rest)),
                            end => return Ok(end),
                        },
                        [b'+', rest @ ..] => return self.longest(at + 1, item, rest, depth),
                        [b'*', rest @ ..] => return self.longest(at, item, rest, depth),
                        [b'-', rest @ ..] => return self.shortest(at, item, rest, depth),
                        _ => Some((at + 1, rest)),
                    }
                }
            };
            let Some(next) = step else { return Ok(None) };
            (at, pattern) = next;
        }
    }

    fn longest(&mut self, start: usize, item: &[u8], rest: &[u8], depth: usize) -> Result<Option<usize>> {
        let mut last = start;
        while self.is_at(last, item)? {
            last += 1;
        }
        (start..=last).rev().find_map(|at| self.matches(at, rest, depth + 1).transpose()).transpose()
    }

    fn shortest(&mut self, mut at: usize, item: &[u8], rest: &[u8], depth: usize) -> Result<Option<usize>> {
        loop {
            match self.matches(at, rest, depth + 1)? {
                None if self.is_at(at, item)? => at += 1,
                end => return Ok(end),
            }
        }
    }

    fn open(&mut self, capture: Capture, at: usize, rest: &[u8], depth: usize) -> Result<Option<usize>> {
        if self.captures.len() == MAX_CAPTURES {
            fail!("too many captures");
        }
        self.captures.push(capture);
        let end = self.matches(at, rest, depth + 1)?;
        if end.is_none() {
            self.captures.pop();
        }
        Ok(end)
    }

    fn close(&mut self, at: usize, rest: &[u8], depth: usize) -> Result<Option<usize>> {
        for index in (0..self.captures.len()).rev() {
            let Capture::Open(start) = self.captures[index] else { continue };
            self.captures[index] = Capture::Text(start, at);
            let end = self.matches(at, rest, depth + 1)?;
            if end.is_none() {
                self.captures[index] = Capture::Open(start);
            }
            return Ok(end);
        }
        fail!("invalid pattern capture")
    }

    fn balanced(&mut self, at: usize, open: u8, close: u8) -> Result<Option<usize>> {
        let Some(inside) = self.subject[at..].strip_prefix(&[open]) else { return Ok(None) };
        let mut unclosed = 1_isize;
        let length = inside.iter().position(|&byte| {
            unclosed += if byte == close { -1 } else { isize::from(byte == open) };
            unclosed == 0
        });
        self.spend(length.unwrap_or(inside.len())).map(|()| length.map(|length| at + length + 2))
    }

    fn frontier<'p>(&mut self, at: usize, pattern: &'p [u8]) -> Result<Option<(usize, &'p [u8])>> {
        if !pattern.starts_with(b"[") {
            fail!("missing '[' after '%f' in pattern");
        }
        let (set, rest) = split_item(pattern)?;
        self.spend(set.len())?;
        let holds = |byte: Option<&u8>| item_has(set, byte.copied().unwrap_or(0));
        Ok((!holds(self.subject[..at].last()) && holds(self.subject.get(at))).then_some((at, rest)))
    }

    fn repeated(&mut self, at: usize, number: u8) -> Result<Option<usize>> {
        let text = match self.captures.get(usize::from(number).wrapping_sub(1)) {
            Some(&Capture::Text(start, end)) => &self.subject[start..end],
            Some(Capture::Position(_)) => return Ok(None),
            _ => fail!("invalid capture index %{number} in pattern"),
        };
        self.spend(text.len())?;
        Ok(self.subject[at..].starts_with(text).then_some(at + text.len()))
    }

    #[inline]
    fn is_at(&mut self, at: usize, item: &[u8]) -> Result<bool> {
        self.spend(item.len())?;
        Ok(self.subject.get(at).is_some_and(|&byte| item_has(item, byte)))
    }

    #[inline]
    fn spend(&mut self, work: usize) -> Result<()> {
        self.work += work;
        if self.work < WORK_PER_CHECK {
            return Ok(());
        }
        self.work = 0;
        self.budget.check()
    }
}

/// Splits off what matches one byte: a literal, `.`, a class or a set.
#[inline]
fn split_item(pattern: &[u8]) -> Result<(&[u8], &[u8])> {
    let length = match pattern {
        [b'%'] => fail!("malformed pattern (ends with '%')"),
        [b'%', ..] => 2,
        [b'[', rest @ ..] => {
            let mut at = if rest.starts_with(b"^") { 2 } else { 1 };
            // The first member may be `]`.
            loop {
                let Some(&member) = pattern.get(at) else { fail!("malformed pattern (missing ']')") };
                at += if member == b'%' { 2 } else { 1 };
                if pattern.get(at) == Some(&b']') {
                    break at + 1;
                }
            }
        }
        _ => 1,
    };
    Ok(pattern.split_at(length))
}

#[inline]
fn item_has(item: &[u8], byte: u8) -> bool {
    match item {
        [b'.'] => true,
        [b'%', class] => class_has(*class, byte),
        [b'[', b'^', members @ .., b']'] => !set_has(members, byte),
        [b'[', members @ .., b']'] => set_has(members, byte),
        _ => item == [byte],
    }
}

fn set_has(mut members: &[u8], byte: u8) -> bool {
    loop {
        let (found, rest) = match members {
            [] => return false,
            [b'%', class, rest @ ..] => (class_has(*class, byte), rest),
            [low, b'-', high, rest @ ..] => ((*low..=*high).contains(&byte), rest),
            [member, rest @ ..] => (*member == byte, rest),
        };
        if found {
            return true;
        }
        members = rest;
    }
}

#[inline]
fn class_has(class: u8, byte: u8) -> bool {
    let found = match class.to_ascii_lowercase() {
        b'a' => byte.is_ascii_alphabetic(),
        b'c' => byte.is_ascii_control(),
        b'd' => byte.is_ascii_digit(),
        b'g' => byte.is_ascii_graphic(),
        b'l' => byte.is_ascii_lowercase(),
        b'p' => byte.is_ascii_punctuation(),
        b's' => matches!(byte, b' ' | b'\t'..=b'\r'),
        b'u' => byte.is_ascii_uppercase(),
        b'w' => byte.is_ascii_alphanumeric(),
        b'x' => byte.is_ascii_hexdigit(),
        b'z' => byte == 0,
        _ => return class == byte,
    };
    found != class.is_ascii_uppercase()
}
