//! The cursor over a script. The grammar is spread over the other modules, as methods of [`Parser`].
//!
//! There is no token stream, because what a byte means depends on where the grammar is. A backslash before
//! a newline vanishes wherever it stands, even inside `&&`, so the primitives here step over it.

use std::sync::Arc;

use bytes::Bytes;
use memchr::{memchr, memchr_iter};

use crate::alias::Splices;
use crate::error::{Result, excerpt};
use crate::redirect::PendingDocument;
use crate::{Aliases, ErrorKind, List, SyntaxError};

/// How deeply commands, expansions and expressions may nest.
pub const MAX_DEPTH: usize = 64;

/// The bytes that end an unquoted word.
pub(crate) const METACHARACTERS: ByteSet = ByteSet::of(b" \t\n|&;()<>");

const RESERVED: [&str; 22] = [
    "!", "[[", "]]", "{", "}", "case", "coproc", "do", "done", "elif", "else", "esac", "fi", "for",
    "function", "if", "in", "select", "then", "time", "until", "while",
];

/// Parses a whole script, with `extglob` off.
pub fn parse(source: impl Into<Bytes>) -> Result<List> {
    Parser::new(source).script()
}

/// Yields one complete command at a time: the statements up to a newline, with their here-documents. A shell
/// runs each before it reads the next, since a command can change how the rest is parsed. An error is the
/// last item.
#[derive(Debug)]
pub struct Parser {
    /// Whether `@(a|b)` and its kin are patterns, as after `shopt -s extglob`.
    pub extglob: bool,
    /// Whether more input may follow, as at a prompt. Then an open here-document or a final backslash is
    /// incomplete; otherwise the end of the input closes it, as in bash.
    pub partial: bool,
    /// The aliases to expand, as after `shopt -s expand_aliases`.
    pub aliases: Option<Arc<Aliases>>,
    /// How many more nodes may be made, each of a few hundred bytes. It counts down.
    pub max_nodes: usize,
    pub(crate) splices: Splices,
    pub(crate) source: Bytes,
    pub(crate) at: usize,
    pub(crate) depth: usize,
    /// Here-documents whose bodies start after the next newline.
    pub(crate) pending: Vec<PendingDocument>,
    pub(crate) in_substitution: bool,
    pub(crate) in_template: bool,
    /// An offset and its line, from which the next line number is counted.
    counted: (usize, u32),
    /// How many more bytes may be read again after a wrong guess. This is what keeps time linear.
    rereads: usize,
}

/// A set of ASCII bytes.
#[derive(Clone, Copy)]
pub(crate) struct ByteSet(u128);

impl Iterator for Parser {
    type Item = Result<List>;

    fn next(&mut self) -> Option<Self::Item> {
        self.splices = Splices::default();
        let command = self.complete_command();
        if command.is_err() {
            self.at = self.source.len();
            self.pending.clear();
        }
        command.transpose()
    }
}

impl Parser {
    /// A parser at the start of `source`. Like bash, it ignores NUL bytes.
    pub fn new(source: impl Into<Bytes>) -> Self {
        let mut source = source.into();
        if memchr(0, &source).is_some() {
            source = source.iter().copied().filter(|&byte| byte != 0).collect();
        }
        Self {
            extglob: false,
            partial: false,
            aliases: None,
            max_nodes: usize::MAX,
            splices: Splices::default(),
            in_template: false,
            rereads: source.len().saturating_mul(8).saturating_add(1 << 16),
            source,
            at: 0,
            depth: 0,
            pending: Vec::new(),
            in_substitution: false,
            counted: (0, 1),
        }
    }

    /// Numbers the first line `line`, as `eval` needs.
    pub fn starting_at_line(self, line: u32) -> Self {
        Self { counted: (0, line), ..self }
    }

    pub(crate) fn script(&mut self) -> Result<List> {
        let mut script = List::new();
        for command in self {
            script.append(&mut command?);
        }
        Ok(script)
    }

    /// Parses text that was lifted out of the source, under the same limits.
    pub(crate) fn within<T>(
        &mut self,
        text: Bytes,
        line: u32,
        parse: impl FnOnce(&mut Self) -> Result<T>,
    ) -> Result<T> {
        let Self { extglob, depth, rereads, max_nodes, .. } = *self;
        let (aliases, fresh) = (self.aliases.clone(), Self::new(text).starting_at_line(line));
        let mut inner = Self { extglob, depth, rereads, max_nodes, aliases, ..fresh };
        let parsed = inner.nested(parse);
        (self.rereads, self.max_nodes) = (inner.rereads, inner.max_nodes);
        parsed
    }

    pub(crate) fn count_nodes(&mut self, count: usize) -> Result<()> {
        self.max_nodes = self.max_nodes.checked_sub(count).ok_or_else(|| self.error(ErrorKind::TooLarge))?;
        Ok(())
    }

    pub(crate) fn nested<T>(&mut self, parse: impl FnOnce(&mut Self) -> Result<T>) -> Result<T> {
        if self.depth >= MAX_DEPTH {
            return Err(self.error(ErrorKind::TooDeep));
        }
        self.depth += 1;
        let parsed = parse(self);
        self.depth -= 1;
        parsed
    }

    /// Tries one reading of what follows, and goes back if it yields nothing.
    pub(crate) fn attempt<T>(
        &mut self,
        parse: impl FnOnce(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let (start, pending) = (self.at, self.pending.len());
        let parsed = parse(self)?;
        if parsed.is_none() {
            let rereads = self.rereads.checked_sub(self.at - start);
            self.rereads = rereads.ok_or_else(|| self.error(ErrorKind::TooAmbiguous))?;
            self.at = start;
            self.pending.truncate(pending);
        }
        Ok(parsed)
    }

    pub(crate) fn rest(&self) -> &[u8] {
        &self.source[self.at..]
    }

    pub(crate) fn since(&self, start: usize) -> Bytes {
        self.source.slice(start..self.at)
    }

    /// Takes `length` bytes exactly as they are.
    pub(crate) fn take(&mut self, length: usize) -> Bytes {
        self.at += length;
        self.since(self.at - length)
    }

    /// The coming bytes without line continuations, each with the offset after it.
    pub(crate) fn ahead(&self) -> impl Iterator<Item = (u8, usize)> {
        let (source, mut at) = (&self.source[..], self.at);
        std::iter::from_fn(move || {
            while source[at..].starts_with(b"\\\n") {
                at += 2;
            }
            let byte = *source.get(at)?;
            at += 1;
            Some((byte, at))
        })
    }

    pub(crate) fn peek(&mut self) -> Option<u8> {
        while self.rest().starts_with(b"\\\n") {
            self.at += 2;
        }
        self.rest().first().copied()
    }

    pub(crate) fn peek_second(&self) -> Option<u8> {
        self.ahead().nth(1).map(|(byte, _)| byte)
    }

    pub(crate) fn eat(&mut self, text: &str) -> bool {
        self.end_of(text).map(|end| self.at = end).is_some()
    }

    /// Takes the first of `choices` that comes next.
    pub(crate) fn eat_one_of<T: Copy>(&mut self, choices: &[(&str, T)]) -> Option<T> {
        choices.iter().find(|(text, _)| self.eat(text)).map(|&(_, value)| value)
    }

    pub(crate) fn expect(&mut self, text: &'static str) -> Result<()> {
        if self.eat(text) { Ok(()) } else { Err(self.unexpected(text)) }
    }

    /// Takes `word` if it is the whole of the next word, unquoted.
    pub(crate) fn eat_word(&mut self, word: &str) -> bool {
        self.skip_blanks();
        self.is_at_word(word) && self.eat(word)
    }

    pub(crate) fn expect_word(&mut self, word: &'static str) -> Result<()> {
        if self.eat_word(word) { Ok(()) } else { Err(self.unexpected(word)) }
    }

    /// The reserved word that comes next, if any.
    pub(crate) fn reserved(&mut self) -> Option<&'static str> {
        self.skip_blanks();
        let first = self.peek()?;
        RESERVED.into_iter().find(|word| word.as_bytes()[0] == first && self.is_at_word(word))
    }

    pub(crate) fn is_at_process(&self) -> bool {
        matches!(self.ahead().next(), Some((b'<' | b'>', _))) && self.peek_second() == Some(b'(')
    }

    /// Takes bytes while `keep` holds. It copies only if a line continuation interrupts them.
    pub(crate) fn take_while(&mut self, mut keep: impl FnMut(u8) -> bool) -> Bytes {
        let mut joined = Vec::new();
        loop {
            let rest = &self.source[self.at..];
            let length = rest.iter().position(|&byte| byte == b'\\' || !keep(byte)).unwrap_or(rest.len());
            let continues = rest[length..].starts_with(b"\\\n");
            if !continues && joined.is_empty() {
                return self.take(length);
            }
            joined.extend_from_slice(&rest[..length]);
            self.at += length;
            if !continues {
                return joined.into();
            }
            self.at += 2;
        }
    }

    /// Takes a variable's name, which is empty if there is none.
    pub(crate) fn name(&mut self) -> Bytes {
        if self.peek().is_some_and(starts_name) { self.take_while(continues_name) } else { Bytes::new() }
    }

    /// Skips spaces, tabs and a comment.
    pub(crate) fn skip_blanks(&mut self) {
        loop {
            match self.peek() {
                Some(b' ' | b'\t') => self.at += 1,
                Some(b'#') => self.at += memchr(b'\n', self.rest()).unwrap_or(self.rest().len()),
                _ => return,
            }
        }
    }

    /// Takes a newline, and the here-documents that start after it.
    pub(crate) fn eat_newline(&mut self) -> Result<bool> {
        self.skip_blanks();
        let found = self.eat("\n");
        if found {
            self.read_documents()?;
        }
        Ok(found)
    }

    pub(crate) fn skip_newlines(&mut self) -> Result<()> {
        while self.eat_newline()? {}
        Ok(())
    }

    pub(crate) fn line(&mut self) -> u32 {
        let (from, line) = self.counted;
        let between = &self.source[from.min(self.at)..from.max(self.at)];
        let newlines = u32::try_from(memchr_iter(b'\n', between).count()).unwrap_or(u32::MAX);
        let line =
            if from <= self.at { line.saturating_add(newlines) } else { line.saturating_sub(newlines) };
        self.counted = (self.at, line);
        line
    }

    pub(crate) fn error(&mut self, kind: ErrorKind) -> SyntaxError {
        SyntaxError { line: self.line(), kind }
    }

    /// The error for finding what comes next instead of `expected`.
    pub(crate) fn unexpected(&mut self, expected: &'static str) -> SyntaxError {
        let kind = match self.peek() {
            None => ErrorKind::Incomplete(expected),
            Some(b'\n') => ErrorKind::Unexpected("newline".into()),
            Some(first) => {
                let in_token = |byte: u8| match first {
                    b'(' | b')' => false,
                    _ if METACHARACTERS.has(first) => byte == first,
                    _ => !METACHARACTERS.has(byte),
                };
                let length = 1 + self.rest()[1..].iter().take(80).take_while(|&&byte| in_token(byte)).count();
                ErrorKind::Unexpected(excerpt(&self.rest()[..length]))
            }
        };
        self.error(kind)
    }

    fn end_of(&self, text: &str) -> Option<usize> {
        let mut ahead = self.ahead();
        text.bytes()
            .try_fold(self.at, |_, wanted| ahead.next().filter(|next| next.0 == wanted).map(|next| next.1))
    }

    fn is_at_word(&mut self, word: &str) -> bool {
        let Some(end) = self.end_of(word) else { return false };
        let start = std::mem::replace(&mut self.at, end);
        let whole = match self.peek() {
            Some(b'(') => !(self.extglob && word == "!"),
            Some(next) => METACHARACTERS.has(next) && !self.is_at_process(),
            None => true,
        };
        self.at = start;
        whole
    }
}

impl ByteSet {
    pub(crate) const fn of(bytes: &[u8]) -> Self {
        match bytes {
            [] => Self(0),
            [first, rest @ ..] => Self(1 << *first | Self::of(rest).0),
        }
    }

    pub(crate) fn has(self, byte: u8) -> bool {
        byte.is_ascii() && self.0 >> byte & 1 == 1
    }
}

pub(crate) fn starts_name(byte: u8) -> bool {
    byte.is_ascii_alphabetic() || byte == b'_'
}

pub(crate) fn continues_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'_'
}
