//! Redirections and here-documents.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use memchr::memchr;

use crate::error::Result;
use crate::word::{Context, Tildes, deferred};
use crate::{ErrorKind, Parser, Part, Word};

/// One redirection.
#[derive(Debug, Clone, PartialEq)]
pub struct Redirect {
    /// `None` for the operator's own: 0 for input, 1 for output.
    pub descriptor: Option<Descriptor>,
    pub target: Target,
}

/// What stands before a redirection's operator.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Descriptor {
    Number(i32),
    /// `{name}` or `{name[subscript]}`: the variable that receives, or holds, the number.
    Variable(Bytes),
}

/// A redirection's operator, with its word.
#[derive(Debug, Clone, PartialEq)]
pub enum Target {
    /// `<`
    Read(Word),
    /// `>`
    Write(Word),
    /// `>|`
    Clobber(Word),
    /// `>>`
    Append(Word),
    /// `<>`
    ReadWrite(Word),
    /// `&>`
    WriteBoth(Word),
    /// `&>>`
    AppendBoth(Word),
    /// `<&`. The word expands to a number, to `-` (close) or to a number and `-` (move).
    DuplicateInput(Word),
    /// `>&`. As `<&`, or the word names a file as for `&>`.
    DuplicateOutput(Word),
    /// `<<<`
    HereString(Word),
    /// `<<` or `<<-`.
    HereDocument(HereDocument),
}

/// A here-document. Its body comes after the rest of the line, so the parser fills it in late.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct HereDocument(Arc<OnceLock<Word>>);

#[derive(Debug)]
pub(crate) struct PendingDocument {
    pub(crate) document: HereDocument,
    delimiter: Vec<u8>,
    quoted: bool,
    strip_tabs: bool,
}

type Operator = fn(Word) -> Target;

/// Longest first.
const OPERATORS: [(&str, Operator); 9] = [
    ("&>>", Target::AppendBoth),
    ("&>", Target::WriteBoth),
    ("<>", Target::ReadWrite),
    ("<&", Target::DuplicateInput),
    ("<", Target::Read),
    (">>", Target::Append),
    (">|", Target::Clobber),
    (">&", Target::DuplicateOutput),
    (">", Target::Write),
];

impl Redirect {
    pub(crate) fn stderr_to_stdout() -> Self {
        let target = Target::DuplicateOutput(literal(Bytes::from_static(b"1")));
        Self { descriptor: Some(Descriptor::Number(2)), target }
    }
}

impl HereDocument {
    pub fn body(&self) -> &Word {
        self.0.get_or_init(Word::default)
    }
}

impl Target {
    /// The operator's word, or the body of a here-document.
    pub fn word(&self) -> &Word {
        match self {
            Self::Read(word)
            | Self::Write(word)
            | Self::Clobber(word)
            | Self::Append(word)
            | Self::ReadWrite(word)
            | Self::WriteBoth(word)
            | Self::AppendBoth(word)
            | Self::DuplicateInput(word)
            | Self::DuplicateOutput(word)
            | Self::HereString(word) => word,
            Self::HereDocument(document) => document.body(),
        }
    }
}

impl Parser {
    /// The redirection that comes next, after any blanks.
    pub(crate) fn redirect(&mut self) -> Result<Option<Redirect>> {
        self.skip_blanks();
        let descriptor = match self.peek() {
            Some(b'<' | b'>' | b'&') if !self.is_at_process() => None,
            Some(b'0'..=b'9' | b'{') => match self.attempt(|parser| Ok(parser.descriptor()))? {
                None => return Ok(None),
                descriptor => descriptor,
            },
            _ => return Ok(None),
        };
        let target = if self.eat("<<<") {
            Target::HereString(self.required_word(Context::WORD)?.with_tildes(Tildes::Leading))
        } else if self.eat("<<") {
            Target::HereDocument(self.open_document()?)
        } else {
            let Some((text, target)) = OPERATORS.into_iter().find(|(text, _)| self.eat(text)) else {
                return Ok(None);
            };
            self.skip_blanks();
            if text.ends_with('&') && self.peek() == Some(b'-') {
                // The dash is a token of its own: `<&-ls` closes the input of `ls`.
                target(literal(self.take(1)))
            } else {
                let word = self.required_word(Context::WORD)?;
                target(self.with_braces(word)?)
            }
        };
        Ok(Some(Redirect { descriptor, target }))
    }

    fn descriptor(&mut self) -> Option<Descriptor> {
        let descriptor = if self.eat("{") {
            let mut name = self.name();
            if !name.is_empty() && self.peek() == Some(b'[') {
                let subscript =
                    self.take_while(|byte| byte.is_ascii_alphanumeric() || b"[]_$+-".contains(&byte));
                name = [name, subscript].concat().into();
            }
            (!name.is_empty() && self.eat("}")).then_some(Descriptor::Variable(name))?
        } else {
            Descriptor::Number(
                str::from_utf8(&self.take_while(|byte| byte.is_ascii_digit())).ok()?.parse().ok()?,
            )
        };
        (matches!(self.peek(), Some(b'<' | b'>')) && !self.is_at_process()).then_some(descriptor)
    }

    fn open_document(&mut self) -> Result<HereDocument> {
        let strip_tabs = self.eat("-");
        let word = self.required_word(Context::WORD)?;
        let quoted = word.parts.iter().any(|part| matches!(part, Part::Quoted(_) | Part::DoubleQuoted(_)));
        // Nothing in a delimiter is expanded, so `$name` stands for itself.
        let unquoted = match &word.source[..] {
            [b'"', inside @ .., b'"'] => inside,
            whole => whole,
        };
        let delimiter = match word.text() {
            Some(text) => text.into_owned(),
            None if !unquoted.iter().any(|byte| b"'\"\\".contains(byte)) => unquoted.to_vec(),
            None => {
                return Err(
                    self.error(ErrorKind::Unsupported("a delimiter that mixes quotes and expansions"))
                );
            }
        };
        let document = HereDocument::default();
        self.pending.push(PendingDocument { document: document.clone(), delimiter, quoted, strip_tabs });
        Ok(document)
    }

    /// The delimiters and documents that were opened after `latest`, and still lack their bodies.
    pub(crate) fn pending_since(&self, latest: Option<HereDocument>) -> Vec<(Bytes, HereDocument)> {
        let is_latest = |it: &PendingDocument| {
            latest.as_ref().is_some_and(|latest| Arc::ptr_eq(&latest.0, &it.document.0))
        };
        let start = self.pending.iter().rposition(is_latest).map_or(0, |at| at + 1);
        self.pending[start..].iter().map(|it| (it.delimiter.clone().into(), it.document.clone())).collect()
    }

    pub(crate) fn read_documents(&mut self) -> Result<()> {
        for pending in std::mem::take(&mut self.pending) {
            let line = self.line();
            let source = self.document_text(&pending)?;
            let parts = if pending.quoted {
                vec![Part::Quoted(source.clone())]
            } else {
                let body = self.within(source.clone(), line, |parser| parser.text(Context::DOCUMENT));
                body.map(|body| body.parts).or_else(|error| deferred(error).map(|part| vec![part]))?
            };
            pending.document.0.get_or_init(|| Word { parts, source });
        }
        Ok(())
    }

    /// Takes the lines up to the delimiter, and the delimiter.
    fn document_text(&mut self, pending: &PendingDocument) -> Result<Bytes> {
        let mut body = Vec::new();
        while !self.rest().is_empty() {
            let (line_start, body_length) = (self.at, body.len());
            self.document_line(pending.quoted, &mut body);
            let tabs =
                body[body_length..].iter().take_while(|&&byte| pending.strip_tabs && byte == b'\t').count();
            body.drain(body_length..body_length + tabs);
            if let Some(after) = body[body_length..].strip_prefix(&pending.delimiter[..]) {
                // Inside `$( )`, the closing parenthesis may share the delimiter's line.
                let closes = self.in_substitution && after.contains(&b')');
                if closes || after.is_empty() {
                    if closes {
                        self.at = line_start;
                        self.at =
                            self.ahead().take(tabs + pending.delimiter.len()).last().map_or(self.at, |b| b.1);
                    }
                    body.truncate(body_length);
                    return Ok(body.into());
                }
            }
            body.push(b'\n');
        }
        if self.partial {
            return Err(self.error(ErrorKind::Incomplete("the end of a here-document")));
        }
        Ok(body.into())
    }

    /// Adds one line to `body` without its newline. Unless `quoted`, a final backslash joins the next to it.
    fn document_line(&mut self, quoted: bool, body: &mut Vec<u8>) {
        while let Some(length) = memchr(b'\n', self.rest()) {
            let line = &self.source[self.at..self.at + length];
            let continues = !quoted && ends_in_escape(line);
            body.extend_from_slice(&line[..length - usize::from(continues)]);
            self.at += length + 1;
            if !continues {
                return;
            }
        }
        body.extend_from_slice(self.rest());
        self.at = self.source.len();
    }
}

/// Whether `line` ends in a backslash that is not itself escaped.
pub(crate) fn ends_in_escape(line: &[u8]) -> bool {
    line.iter().rev().take_while(|&&byte| byte == b'\\').count() % 2 == 1
}

fn literal(source: Bytes) -> Word {
    Word { parts: vec![Part::Literal(source.clone())], source }
}
