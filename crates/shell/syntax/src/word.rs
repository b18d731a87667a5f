//! Words, and the quoting and expansions inside them.

use std::borrow::Cow;
use std::fmt;

use bytes::Bytes;
use memchr::memchr;

use crate::error::Result;
use crate::parser::{ByteSet, METACHARACTERS, continues_name, starts_name};
use crate::{Arithmetic, ErrorKind, List, Parameter, Parser, Sequence, SyntaxError};

/// A word, split into the parts that expand differently.
#[derive(Clone, Default, PartialEq)]
pub struct Word {
    pub parts: Vec<Part>,
    /// As written.
    pub source: Bytes,
}

/// A piece of a word. Neighbours may be of the same kind.
#[derive(Debug, Clone, PartialEq)]
pub enum Part {
    /// Unquoted text, in which patterns (extended ones included) are active.
    Literal(Bytes),
    /// Text that stands for itself, with its quotes removed and its escapes decoded.
    Quoted(Bytes),
    DoubleQuoted(Vec<Part>),
    /// `~` with what follows it up to a slash: nothing, a user's name, `+` or `-`.
    Tilde(Bytes),
    Parameter(Box<Parameter>),
    /// `$(list)` or `` `list` ``.
    Command(List),
    /// `$((expression))` or `$[expression]`.
    Arithmetic(Box<Arithmetic>),
    /// `<(list)`
    ProcessOutput(List),
    /// `>(list)`
    ProcessInput(List),
    /// `{a,b}`. Tildes in a word with braces are known only once those are expanded: see
    /// [`Word::from_expanded`].
    Alternatives(Vec<Vec<Part>>),
    /// `{1..9}`
    Sequence(Sequence),
    /// A fault that bash reports only if the word is expanded, such as `${a b}`.
    Invalid(SyntaxError),
}

/// What the bytes of a word mean at some place in the grammar, and which of them end it.
#[derive(Clone, Copy)]
pub(crate) struct Context {
    quoting: Quoting,
    stops: ByteSet,
    /// An opener and its closer. A closer that matches no opener ends the text.
    pair: Option<(u8, u8)>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Quoting {
    /// A word of a command.
    Word,
    /// The right side of `=~`, where parentheses group and `|` is text.
    Regex,
    /// Unquoted, inside `${ }` or a pattern's parentheses.
    Bare,
    /// As `Bare`, but `<(` is an operator and a parenthesis.
    Subscript,
    Double,
    Document,
    /// Arithmetic, or the word in `"${name:-word}"`. Single quotes hide the end, but stay as text.
    Inner,
}

/// Where a tilde is special.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tildes {
    Leading,
    /// Also after each colon.
    Assignment,
}

/// Parses text in which only `$`, `` ` `` and `\` are special, such as a prompt.
pub fn parse_text(text: impl Into<Bytes>) -> Result<Word> {
    Parser::new(text).text(Context::DOCUMENT)
}

impl Word {
    /// The word without its quotes, if it has no expansions. Patterns in it are not looked at.
    pub fn text(&self) -> Option<Cow<'_, [u8]>> {
        text_of(&self.parts)
    }

    /// One result of brace expansion, with its neighbouring literals joined and its names and tildes found.
    pub fn from_expanded(parts: impl IntoIterator<Item = Part>) -> Self {
        let parts: Vec<_> = parts.into_iter().collect();
        let runs = parts.chunk_by(|a, b| matches!((a, b), (Part::Literal(_), Part::Literal(_))));
        let joined = runs.map(|run| match run {
            [only] => only.clone(),
            _ => Part::Literal(text_of(run).unwrap_or_default().into_owned().into()),
        });
        let mut parts = Vec::new();
        for mut part in joined {
            if let (Some(Part::Parameter(before)), Part::Literal(text)) = (parts.last_mut(), &mut part)
                && !before.braced
                && starts_name(before.name[0])
            {
                let more = text.split_to(text.iter().take_while(|&&byte| continues_name(byte)).count());
                before.name = [&before.name[..], &more].concat().into();
            }
            parts.push(part);
        }
        Self { parts, source: Bytes::new() }.with_tildes(Tildes::Leading)
    }

    pub(crate) fn with_tildes(self, tildes: Tildes) -> Self {
        self.with_tildes_from(0, tildes)
    }

    /// Finds the tildes of a word whose first `skip` bytes are the `name=` of an assignment.
    fn with_tildes_from(self, skip: usize, tildes: Tildes) -> Self {
        let has_tilde = |part: &Part| matches!(part, Part::Literal(text) if text.contains(&b'~'));
        let has_braces = |part: &Part| matches!(part, Part::Alternatives(_) | Part::Sequence(_));
        if !self.parts.iter().any(has_tilde) || self.parts.iter().any(has_braces) {
            return self;
        }
        let (last, mut parts) = (self.parts.len() - 1, Vec::new());
        for (index, part) in self.parts.into_iter().enumerate() {
            let Part::Literal(text) = part else {
                parts.push(part);
                continue;
            };
            let mut done = 0;
            for at in memchr::memchr_iter(b'~', &text) {
                let after_colon = tildes == Tildes::Assignment && text[..at].ends_with(b":");
                if !(after_colon || (index, at) == (0, skip)) {
                    continue;
                }
                let end = text[at..].iter().position(|byte| b"/:".contains(byte)).map(|length| at + length);
                // A name that runs on into quotes or an expansion is no user's name.
                let Some(end) = end.or((index == last).then_some(text.len())) else { continue };
                parts.extend((done < at).then(|| Part::Literal(text.slice(done..at))));
                parts.push(Part::Tilde(text.slice(at + 1..end)));
                done = end;
            }
            parts.extend((done < text.len()).then(|| Part::Literal(text.slice(done..))));
        }
        Self { parts, source: self.source }
    }
}

impl fmt::Debug for Word {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.parts.fmt(f)
    }
}

fn text_of(parts: &[Part]) -> Option<Cow<'_, [u8]>> {
    match parts {
        [Part::Literal(text) | Part::Quoted(text)] => Some(Cow::Borrowed(text)),
        [Part::DoubleQuoted(inner)] => text_of(inner),
        [_] => None,
        _ => parts.chunks(1).map(text_of).collect::<Option<Vec<_>>>().map(|texts| texts.concat().into()),
    }
}

impl Context {
    pub(crate) const WORD: Self = Self { quoting: Quoting::Word, stops: METACHARACTERS, pair: None };
    pub(crate) const REGEX: Self = Self::new(Quoting::Regex, b" \t\n&;()<>");
    pub(crate) const DOCUMENT: Self = Self::new(Quoting::Document, b"");
    pub(crate) const SUBSCRIPT: Self = Self::new(Quoting::Subscript, b"").between(b'[', b']');
    pub(crate) const TIGHT_SUBSCRIPT: Self = Self { stops: METACHARACTERS, ..Self::SUBSCRIPT };
    const DOUBLE: Self = Self::new(Quoting::Double, b"\"");
    const GROUP: Self = Self::new(Quoting::Bare, b"").between(b'(', b')');

    pub(crate) const fn new(quoting: Quoting, stops: &[u8]) -> Self {
        Self { quoting, stops: ByteSet::of(stops), pair: None }
    }

    pub(crate) const fn between(self, open: u8, close: u8) -> Self {
        Self { pair: Some((open, close)), ..self }
    }
}

impl Quoting {
    pub(crate) fn is_quoted(self) -> bool {
        matches!(self, Self::Double | Self::Document | Self::Inner)
    }

    pub(crate) fn plain(self, text: Bytes) -> Part {
        if self.is_quoted() { Part::Quoted(text) } else { Part::Literal(text) }
    }
}

impl Parser {
    /// The next word, after any blanks.
    pub(crate) fn word(&mut self, context: Context) -> Result<Option<Word>> {
        self.skip_blanks();
        Ok(Some(self.text(context)?).filter(|word| !word.parts.is_empty()))
    }

    pub(crate) fn required_word(&mut self, context: Context) -> Result<Word> {
        self.word(context)?.ok_or_else(|| self.unexpected("a word"))
    }

    /// Finds the braces and tildes of a word that can expand to several.
    pub(crate) fn with_braces(&mut self, word: Word) -> Result<Word> {
        let word = self.find_braces(word)?;
        // bash gives an argument that looks like an assignment the tildes of one.
        if let Some(Part::Literal(text)) = word.parts.first()
            && let Some(end) = text.iter().position(|&byte| !continues_name(byte))
            && text[end] == b'='
            && starts_name(text[0])
        {
            return Ok(word.with_tildes_from(end + 1, Tildes::Assignment));
        }
        Ok(word.with_tildes(Tildes::Leading))
    }

    /// Everything up to where `context` ends, which may be nothing.
    pub(crate) fn text(&mut self, context: Context) -> Result<Word> {
        let (start, mut parts) = (self.at, Vec::new());
        self.parts(&mut parts, context)?;
        Ok(Word { parts, source: self.since(start) })
    }

    pub(crate) fn parts(&mut self, parts: &mut Vec<Part>, context: Context) -> Result<()> {
        let Context { quoting, stops, pair } = context;
        let has_processes = matches!(quoting, Quoting::Word | Quoting::Regex | Quoting::Bare);
        let (mut open_pairs, mut in_apostrophes) = (0_usize, false);
        loop {
            self.count_nodes(1)?;
            let text = self.take_while(|byte| match (byte, pair) {
                (b'$' | b'`', _) => false,
                (b'"', _) => quoting == Quoting::Document,
                (b'\'', _) => {
                    in_apostrophes ^= quoting == Quoting::Inner;
                    quoting.is_quoted()
                }
                _ if in_apostrophes => true,
                (b'<' | b'>', _) if has_processes => false,
                (_, Some((open, _))) if byte == open => {
                    open_pairs += 1;
                    true
                }
                (_, Some((_, close))) if byte == close => {
                    open_pairs.checked_sub(1).map(|fewer| open_pairs = fewer).is_some()
                }
                _ => !stops.has(byte),
            });
            let after_pattern_operator = text.last().is_some_and(|byte| b"?*+@!".contains(byte));
            if !text.is_empty() {
                // Most words have one part, and a vector would otherwise start with room for four.
                parts.reserve_exact(usize::from(parts.is_empty()));
                parts.push(quoting.plain(text));
            }
            let part = match self.peek() {
                Some(b'\\') => self.escape(quoting),
                Some(b'$') => self.dollar(quoting)?,
                Some(b'`') => self.backticks(quoting)?,
                Some(b'\'') => self.single_quoted()?,
                Some(b'"') if quoting != Quoting::Double => self.double_quoted()?,
                Some(b'<') if has_processes && self.eat("<(") => Part::ProcessOutput(self.substitution()?),
                Some(b'>') if has_processes && self.eat(">(") => Part::ProcessInput(self.substitution()?),
                Some(byte @ (b'<' | b'>')) if !stops.has(byte) => Part::Literal(self.take(1)),
                Some(b'(') if quoting == Quoting::Regex => self.group(parts)?,
                Some(b'(') if quoting == Quoting::Word && self.extglob && after_pattern_operator => {
                    self.group(parts)?
                }
                _ => return Ok(()),
            };
            parts.push(part);
        }
    }

    /// The statements and closing parenthesis of `$(` or `<(`.
    pub(crate) fn substitution(&mut self) -> Result<List> {
        // A newline inside does not start the bodies of here-documents that were opened outside.
        let outer = (std::mem::take(&mut self.pending), std::mem::replace(&mut self.in_substitution, true));
        let list = self.nested(Self::list);
        let unread = std::mem::take(&mut self.pending);
        (self.pending, self.in_substitution) = outer;
        let list = list?;
        self.expect(")")?;
        if !unread.is_empty() {
            return Err(self.error(ErrorKind::Unsupported("a here-document that outlasts its substitution")));
        }
        Ok(list)
    }

    /// Adds the opening parenthesis and the inside of a pattern's group, and returns the closing one.
    fn group(&mut self, parts: &mut Vec<Part>) -> Result<Part> {
        parts.push(Part::Literal(self.take(1)));
        self.parts(parts, Context::GROUP)?;
        self.expect(")")?;
        Ok(Part::Literal(Bytes::from_static(b")")))
    }

    fn escape(&mut self, quoting: Quoting) -> Part {
        let Some(&next) = self.rest().get(1) else { return Part::Quoted(self.take(1)) };
        let escapes = match (next, quoting) {
            (b'$' | b'`' | b'\\', _) | (b'"', Quoting::Double) | (b'"' | b'}', Quoting::Inner) => true,
            _ => !quoting.is_quoted(),
        };
        Part::Quoted(self.take(2).slice(usize::from(escapes)..))
    }

    fn single_quoted(&mut self) -> Result<Part> {
        let length =
            memchr(b'\'', &self.rest()[1..]).ok_or_else(|| self.error(ErrorKind::Incomplete("'")))?;
        Ok(Part::Quoted(self.take(length + 2).slice(1..length + 1)))
    }

    pub(crate) fn double_quoted(&mut self) -> Result<Part> {
        self.eat("\"");
        let mut parts = Vec::new();
        self.parts(&mut parts, Context::DOUBLE)?;
        self.expect("\"")?;
        Ok(Part::DoubleQuoted(parts))
    }

    /// Takes what stands between the next byte and its next unescaped occurrence.
    fn delimited(&mut self, delimiter: &'static str) -> Result<Bytes> {
        let mut escaped = false;
        let length = self.rest()[1..].iter().position(|&byte| {
            let ends = !escaped && delimiter.as_bytes() == [byte];
            escaped = !escaped && byte == b'\\';
            ends
        });
        let length = length.ok_or_else(|| self.error(ErrorKind::Incomplete(delimiter)))?;
        Ok(self.take(length + 2).slice(1..length + 1))
    }

    fn backticks(&mut self, quoting: Quoting) -> Result<Part> {
        let line = self.line();
        let mut text = self.delimited("`")?;
        if text.contains(&b'\\') {
            let (mut script, mut bytes) = (Vec::new(), text.iter().copied());
            while let Some(byte) = bytes.next() {
                match (byte == b'\\').then(|| bytes.next()).flatten() {
                    Some(b'\n') => {}
                    Some(next @ (b'$' | b'`' | b'\\')) => script.push(next),
                    Some(b'"') if quoting == Quoting::Double => script.push(b'"'),
                    next => script.extend([byte].into_iter().chain(next)),
                }
            }
            text = script.into();
        }
        self.within(text, line, Self::script).map(Part::Command).or_else(deferred)
    }

    /// The `'…'` of `$'…'`.
    pub(crate) fn ansi_quoted(&mut self) -> Result<Part> {
        let text = self.delimited("'")?;
        let (mut decoded, mut rest) = (Vec::new(), &text[..]);
        while let Some(at) = memchr(b'\\', rest) {
            decoded.extend_from_slice(&rest[..at]);
            rest = decode_escape(&rest[at + 1..], &mut decoded);
        }
        decoded.extend_from_slice(rest);
        // bash keeps strings as C does.
        decoded.truncate(memchr(0, &decoded).unwrap_or(decoded.len()));
        Ok(Part::Quoted(decoded.into()))
    }
}

/// Keeps an error for when the word is expanded.
pub(crate) fn deferred(error: SyntaxError) -> Result<Part> {
    if error.is_limit() { Err(error) } else { Ok(Part::Invalid(error)) }
}

/// Decodes what follows a backslash, and returns the rest.
fn decode_escape<'a>(text: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    let number = |text: &'a [u8], radix: u32, most: usize| {
        let digits = text.iter().take(most).map_while(|&byte| char::from(byte).to_digit(radix));
        let (count, value) =
            digits.fold((0, 0_u32), |(count, value), digit| (count + 1, value.wrapping_mul(radix) | digit));
        (count > 0).then(|| (value, &text[count..]))
    };
    let decoded = match text {
        [b'0'..=b'7', ..] => number(text, 8, 3),
        [b'x', b'{', rest @ ..] => {
            let (value, rest) = number(rest, 16, usize::MAX).unwrap_or((0, rest));
            Some((value, rest.strip_prefix(b"}").unwrap_or(rest)))
        }
        [b'x', rest @ ..] => number(rest, 16, 2),
        [size @ (b'u' | b'U'), rest @ ..] => {
            if let Some((value, rest)) = number(rest, 16, if *size == b'u' { 4 } else { 8 }) {
                let character = char::from_u32(value).unwrap_or(char::REPLACEMENT_CHARACTER);
                out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                return rest;
            }
            None
        }
        [b'c', b'?', rest @ ..] => Some((0x7f, rest)),
        [b'c', b'\\', key @ b'\\', rest @ ..] | [b'c', key, rest @ ..] => Some((u32::from(key & 0x1f), rest)),
        [letter, rest @ ..] => memchr(*letter, b"abeEfnrtv\\'\"?")
            .map(|index| (u32::from(b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\'\"?"[index]), rest)),
        [] => None,
    };
    let (value, rest) = decoded.unwrap_or((u32::from(b'\\'), text));
    out.push(value.to_le_bytes()[0]);
    rest
}
