//! Shell patterns: `*`, `?`, `[a-z]` and, where asked for, `@(a|b)` and its kin. A backslash quotes.
//!
//! Nothing here backtracks exponentially. A long match checks the running task's budget, and gives up as
//! "no match" once that is spent, which ends the run anyway.

use memchr::{memchr, memmem};

use crate::task;
use crate::text::{class, first_char, lower, map_chars, upper};

/// Deeper groups are plain text.
const MAX_NESTING: usize = 32;

/// A compiled pattern. `/` and a leading `.` are ordinary characters to it.
#[derive(Debug, Clone)]
pub struct Glob {
    tokens: Vec<Token>,
    ignore_case: bool,
}

/// How a pattern is read.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Flags {
    pub extglob: bool,
    pub ignore_case: bool,
}

#[derive(Debug, Clone)]
enum Token {
    Text(Vec<u8>),
    Any,
    Star,
    Set {
        negated: bool,
        members: Vec<Member>,
    },
    /// One of `?*+@!`, and the alternatives.
    Group(u8, Vec<Vec<Token>>),
}

#[derive(Debug, Clone, Copy)]
enum Member {
    Range(u32, u32),
    Class(fn(char) -> bool),
}

/// Whether a pattern could match anything but itself.
pub fn has_wildcards(pattern: &[u8], extglob: bool) -> bool {
    let mut bytes = pattern.iter().enumerate();
    let mut in_set = false;
    while let Some((at, byte)) = bytes.next() {
        match byte {
            b'\\' => drop(bytes.next()),
            b'*' | b'?' => return true,
            b'[' => in_set = true,
            b']' if in_set => return true,
            b'+' | b'@' | b'!' if extglob && pattern.get(at + 1) == Some(&b'(') => return true,
            _ => {}
        }
    }
    false
}

/// Appends text so that it matches only itself.
pub fn escape(pattern: &mut Vec<u8>, text: &[u8]) {
    for &byte in text {
        pattern.extend(b"\\*?[]!^-+@()|:".contains(&byte).then_some(b'\\'));
        pattern.push(byte);
    }
}

/// The text that a pattern without wildcards matches.
pub fn unescape(pattern: &[u8]) -> Vec<u8> {
    let mut bytes = pattern.iter().copied();
    std::iter::from_fn(|| bytes.next().map(|it| if it == b'\\' { bytes.next().unwrap_or(it) } else { it }))
        .collect()
}

impl Glob {
    pub fn new(pattern: &[u8]) -> Self {
        Self::with_flags(pattern, Flags::default())
    }

    pub fn with_flags(pattern: &[u8], flags: Flags) -> Self {
        Self { tokens: tokens(pattern, flags, 0), ignore_case: flags.ignore_case }
    }

    /// Whether the whole of `text` matches.
    pub fn matches(&self, text: &[u8]) -> bool {
        if self.tokens.iter().any(|token| matches!(token, Token::Group(..))) {
            return self.prefix(text, true) == Some(text.len());
        }
        // Only the last star needs to be tried again, so this is at worst quadratic.
        let (mut index, mut at, mut retry, mut tries) = (0, 0, None, 0_u16);
        loop {
            let next = match &self.tokens[index..] {
                [] if at == text.len() => return true,
                [] => None,
                [Token::Star] => return true,
                [Token::Star, Token::Text(end)] if !self.ignore_case => return text[at..].ends_with(end),
                [Token::Star, following, ..] => {
                    if let (Token::Text(wanted), false) = (following, self.ignore_case) {
                        let Some(skipped) = memchr(wanted[0], &text[at..]) else { return false };
                        at += skipped;
                    }
                    retry = Some((index, at));
                    Some(at)
                }
                [token, ..] => self.step(token, text, at),
            };
            (index, at) = match (next, retry) {
                (Some(next), _) => (index + 1, next),
                (None, Some((star, from))) if from < text.len() => {
                    tries = tries.wrapping_add(1);
                    if tries % 1024 == 0 && task::check().is_err() {
                        return false;
                    }
                    (star, from + first_char(&text[from..]).1)
                }
                (None, _) => return false,
            };
        }
    }

    /// The length of the longest, or else the shortest, prefix of `text` that matches.
    pub fn prefix(&self, text: &[u8], longest: bool) -> Option<usize> {
        if self.tokens.iter().any(|token| matches!(token, Token::Group(..))) {
            let ends = self.ends(&self.tokens, text, vec![0]);
            return if longest { ends.last() } else { ends.first() }.copied();
        }
        // Between stars, the earliest place for each run of tokens is the best; only the last has a choice.
        let run_at =
            |run: &[Token], at: usize| run.iter().try_fold(at, |at, token| self.step(token, text, at));
        let mut runs = self.tokens.split(|token| matches!(token, Token::Star)).peekable();
        let mut at = run_at(runs.next()?, 0)?;
        while let Some(run) = runs.next() {
            let is_boundary = |&start: &usize| text.get(start).is_none_or(|byte| byte & 0xc0 != 0x80);
            let mut ends = (at..=text.len()).filter(is_boundary).filter_map(|start| match start % 4096 {
                4095 if task::check().is_err() => Some(None),
                _ => run_at(run, start).map(Some),
            });
            at = if longest && runs.peek().is_none() { ends.next_back() } else { ends.next() }??;
        }
        Some(at)
    }

    /// The first offset at which a match could begin, by a quick test.
    pub fn first_candidate(&self, text: &[u8]) -> Option<usize> {
        match self.tokens.first() {
            Some(Token::Text(start)) if !self.ignore_case => memmem::find(text, start),
            _ => Some(0),
        }
    }

    /// Whether it begins with `*`. If such a pattern fails at the start of a text, it fails anywhere in it.
    pub fn starts_with_star(&self) -> bool {
        matches!(self.tokens.first(), Some(Token::Star))
    }

    /// Whether it can match a name's leading `.` by naming it.
    pub fn names_leading_dot(&self) -> bool {
        fn names(tokens: &[Token]) -> bool {
            match tokens {
                [Token::Text(text), ..] => text[0] == b'.',
                [Token::Group(kind, choices), rest @ ..] if *kind != b'!' => {
                    choices.iter().any(|choice| names(choice)) || (b"?*".contains(kind) && names(rest))
                }
                _ => false,
            }
        }
        names(&self.tokens)
    }

    /// Where a token of fixed length ends, if it matches at `at`.
    #[inline]
    fn step(&self, token: &Token, text: &[u8], at: usize) -> Option<usize> {
        let rest = &text[at..];
        match token {
            Token::Text(wanted) if self.ignore_case => {
                let length = crate::text::char_offset(rest, crate::text::char_count(wanted));
                (map_chars(&rest[..length], lower) == *wanted).then_some(at + length)
            }
            Token::Text(wanted) => rest.starts_with(wanted).then_some(at + wanted.len()),
            Token::Set { negated, members } => {
                let (character, length) = first_char(rest);
                let code = code_of(character, *rest.first()?);
                let folded = character.filter(|_| self.ignore_case).map(|it| [lower(it), upper(it)]);
                let found = members.iter().any(|member| match *member {
                    Member::Class(test) => character.is_some_and(test),
                    Member::Range(low, high) => {
                        let others = folded.into_iter().flatten().map(u32::from);
                        others.chain([code]).any(|code| (low..=high).contains(&code))
                    }
                });
                (found != *negated).then_some(at + length)
            }
            _ => (!rest.is_empty()).then(|| at + first_char(rest).1),
        }
    }

    /// Every offset that `tokens` can reach from any of `starts`. Both are sorted, without repeats.
    fn ends(&self, tokens: &[Token], text: &[u8], mut starts: Vec<usize>) -> Vec<usize> {
        let onwards = |from: usize| {
            std::iter::successors(Some(from), |&at| (at < text.len()).then(|| at + first_char(&text[at..]).1))
        };
        let mut tokens = tokens.iter().peekable();
        while let (Some(token), Some(&first)) = (tokens.next(), starts.first()) {
            if task::check().is_err() {
                return Vec::new();
            }
            starts = match token {
                Token::Star => match tokens.next_if(|next| !matches!(next, Token::Group(..))) {
                    Some(next) => onwards(first).filter_map(|at| self.step(next, text, at)).collect(),
                    None => onwards(first).collect(),
                },
                Token::Group(b'!', choices) => {
                    let mut reached = vec![false; text.len() + 1 - first];
                    for start in starts {
                        let excluded = self.either(choices, text, &[start]);
                        if task::check().is_err() {
                            return Vec::new();
                        }
                        onwards(start)
                            .for_each(|at| reached[at - first] |= excluded.binary_search(&at).is_err());
                    }
                    (first..).zip(reached).filter_map(|(at, reached)| reached.then_some(at)).collect()
                }
                Token::Group(kind, choices) => {
                    let mut fresh = self.either(choices, text, &starts);
                    let mut reached: std::collections::BTreeSet<_> = fresh.iter().copied().collect();
                    while b"*+".contains(kind) && !fresh.is_empty() {
                        fresh = self.either(choices, text, &fresh);
                        fresh.retain(|&at| reached.insert(at));
                    }
                    reached.extend(starts.iter().filter(|_| b"*?".contains(kind)));
                    reached.into_iter().collect()
                }
                _ => starts.into_iter().filter_map(|at| self.step(token, text, at)).collect(),
            };
        }
        starts
    }

    fn either(&self, choices: &[Vec<Token>], text: &[u8], starts: &[usize]) -> Vec<usize> {
        let mut ends = Vec::new();
        for choice in choices {
            ends.extend(self.ends(choice, text, starts.to_vec()));
            ends.sort();
            ends.dedup();
        }
        ends
    }
}

fn tokens(mut pattern: &[u8], flags: Flags, depth: usize) -> Vec<Token> {
    let mut tokens = Vec::new();
    // After one opener without its closer, later ones are not searched for theirs, so time stays linear.
    let (mut sets, mut groups) = (true, flags.extglob && depth < MAX_NESTING);
    while let [byte, rest @ ..] = pattern {
        let mut special = None;
        if let (b'?' | b'*' | b'+' | b'@' | b'!', [b'(', inside @ ..], true) = (byte, rest, groups) {
            special = alternatives(inside).map(|(choices, rest)| {
                let choices = choices.into_iter().map(|choice| self::tokens(choice, flags, depth + 1));
                (Token::Group(*byte, choices.collect()), rest)
            });
            groups = special.is_some();
        } else if *byte == b'[' && sets {
            special = set(rest);
            sets = special.is_some();
        }
        let (token, rest) = match (special, byte) {
            (Some(special), _) => special,
            (_, b'*') => (Token::Star, rest),
            (_, b'?') => (Token::Any, rest),
            _ => {
                let quoted = usize::from(*byte == b'\\' && !rest.is_empty());
                match tokens.last_mut() {
                    Some(Token::Text(text)) => text.push(pattern[quoted]),
                    _ => tokens.push(Token::Text(vec![pattern[quoted]])),
                }
                pattern = &rest[quoted..];
                continue;
            }
        };
        if !matches!((tokens.last(), &token), (Some(Token::Star), Token::Star)) {
            tokens.push(token);
        }
        pattern = rest;
    }
    for token in tokens.iter_mut().filter(|_| flags.ignore_case) {
        if let Token::Text(text) = token {
            *text = map_chars(text, lower);
        }
    }
    tokens
}

/// Splits what follows `(` at its top-level bars, and gives what follows the `)`.
fn alternatives(inside: &[u8]) -> Option<(Vec<&[u8]>, &[u8])> {
    let (mut choices, mut start, mut at, mut depth, mut sets) = (Vec::new(), 0, 0, 0_usize, true);
    loop {
        match *inside.get(at)? {
            b'\\' => at += 1,
            b'[' if sets => match set(&inside[at + 1..]) {
                Some((_, rest)) => at = inside.len() - rest.len() - 1,
                None => sets = false,
            },
            b'(' => depth += 1,
            b')' if depth > 0 => depth -= 1,
            end @ (b')' | b'|') if depth == 0 => {
                choices.push(&inside[start..at]);
                start = at + 1;
                if end == b')' {
                    return Some((choices, &inside[start..]));
                }
            }
            _ => {}
        }
        at += 1;
    }
}

/// Reads what follows `[`, and gives what follows the `]`.
fn set(mut rest: &[u8]) -> Option<(Token, &[u8])> {
    let negated = matches!(rest.first()?, b'!' | b'^');
    rest = &rest[usize::from(negated)..];
    let member = |rest: &mut &[u8]| {
        let (skip, after) = match **rest {
            [b'[', open @ (b'.' | b'='), _, close, b']', ..] if open == close => (2, 2),
            [b'\\', _, ..] => (1, 0),
            _ => (0, 0),
        };
        let (character, length) = first_char(&rest[skip..]);
        let code = code_of(character, *rest.get(skip)?);
        *rest = rest.get(skip + length + after..)?;
        Some(code)
    };
    let mut members = Vec::new();
    loop {
        match rest {
            [b']', after @ ..] if !members.is_empty() => {
                return Some((Token::Set { negated, members }, after));
            }
            [b'[', b':', name @ ..] if let Some(end) = memmem::find(&name[..name.len().min(12)], b":]") => {
                members.push(Member::Class(class(&name[..end]).unwrap_or(|_| false)));
                rest = &name[end + 2..];
            }
            _ => {
                let low = member(&mut rest)?;
                let ranged = matches!(rest, [b'-', next, ..] if *next != b']');
                rest = &rest[usize::from(ranged)..];
                members.push(Member::Range(low, if ranged { member(&mut rest)? } else { low }));
            }
        }
    }
}

/// A byte that is no character gets a code above them all.
fn code_of(character: Option<char>, byte: u8) -> u32 {
    character.map_or(0x11_0000 + u32::from(byte), u32::from)
}
