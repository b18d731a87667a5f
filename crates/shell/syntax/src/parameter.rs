//! Everything that starts with `$`.

use bytes::Bytes;

use crate::error::{Result, excerpt};
use crate::parser::starts_name;
use crate::word::{Context, Quoting, Tildes};
use crate::{Arithmetic, ErrorKind, Parser, Part, Word};

const SPECIAL: &[u8] = b"@*#?-$!";
const OPERAND: Context = Context::new(Quoting::Bare, b"}");
const QUOTED_OPERAND: Context = Context::new(Quoting::Inner, b"}");

/// `$name` or `${…}`.
#[derive(Debug, Clone, PartialEq)]
pub struct Parameter {
    /// A variable's name, a position's digits, or one of `@*#?-$!`.
    pub name: Bytes,
    /// Written with braces. Without them, a name takes in the letters that brace expansion puts after it.
    pub braced: bool,
    /// `${!name}`: the parameter's value names the one to expand.
    pub indirect: bool,
    pub subscript: Option<Subscript>,
    pub operator: Option<Operator>,
}

/// Which elements of an array are meant.
#[derive(Debug, Clone, PartialEq)]
pub enum Subscript {
    /// `[@]`
    Each,
    /// `[*]`
    Joined,
    /// An index or, for an associative array, a key.
    Index(Box<Arithmetic>),
}

/// What is done with a parameter's value.
#[derive(Debug, Clone, PartialEq)]
pub enum Operator {
    /// `${#name}`
    Length,
    /// `${!name[@]}`
    Keys,
    /// `${!prefix@}`, or `${!prefix*}` if joined.
    Names { joined: bool },
    /// `${name-word}` and its kin. With a colon, an empty value counts as unset.
    Fallback { kind: Fallback, colon: bool, word: Word },
    /// `${name#pattern}` or `${name##pattern}`.
    RemovePrefix { longest: bool, pattern: Word },
    /// `${name%pattern}` or `${name%%pattern}`.
    RemoveSuffix { longest: bool, pattern: Word },
    /// `${name/pattern/replacement}` and its kin.
    Replace { anchor: Anchor, pattern: Word, replacement: Word },
    /// `${name^pattern}` and its kin; `all` if the sign is doubled.
    Case { case: LetterCase, all: bool, pattern: Word },
    /// `${name:offset:length}`
    Slice { offset: Box<Arithmetic>, length: Option<Box<Arithmetic>> },
    /// `${name@Q}`, with its letter.
    Transform(char),
}

/// `-`, `=`, `?` or `+`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fallback {
    Default,
    Assign,
    Error,
    Alternative,
}

/// `/`, `//`, `/#` or `/%`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Anchor {
    First,
    All,
    Start,
    End,
}

/// `^`, `,` or `~`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum LetterCase {
    Upper,
    Lower,
    Toggle,
}

/// Parses text that names a parameter, such as `name`, `name[subscript]` or `1`.
pub fn parse_reference(text: &[u8]) -> Option<Parameter> {
    let mut parser = Parser::new([text, b"}"].concat());
    let parameter = parser.parameter(Quoting::Bare).ok()??;
    (parser.rest() == b"}" && parameter.operator.is_none() && !parameter.indirect).then_some(parameter)
}

impl Parser {
    pub(crate) fn dollar(&mut self, quoting: Quoting) -> Result<Part> {
        let start = self.at;
        let sign = self.take(1);
        let has_quotes = !matches!(quoting, Quoting::Double | Quoting::Document);
        let name = match self.peek() {
            Some(b'\'') if has_quotes => return self.ansi_quoted(),
            Some(b'"') if has_quotes => return self.double_quoted(),
            Some(b'{') => return self.nested(|parser| parser.braced(start, quoting)),
            Some(b'(') => {
                self.at += 1;
                return Ok(match self.nested(Self::double_parenthesized)? {
                    Some(expression) => Part::Arithmetic(expression),
                    None => Part::Command(self.substitution()?),
                });
            }
            Some(b'[') => {
                self.at += 1;
                let inside = const { Context::new(Quoting::Inner, b"").between(b'[', b']') };
                let text = self.nested(|parser| parser.text(inside))?;
                self.expect("]")?;
                return self.arithmetic(text).map(Part::Arithmetic);
            }
            Some(byte) if byte.is_ascii_digit() || SPECIAL.contains(&byte) => self.take(1),
            Some(byte) if starts_name(byte) => self.name(),
            _ => return Ok(quoting.plain(sign)),
        };
        Ok(Part::Parameter(Box::new(Parameter {
            name,
            braced: false,
            indirect: false,
            subscript: None,
            operator: None,
        })))
    }

    fn braced(&mut self, start: usize, quoting: Quoting) -> Result<Part> {
        self.eat("{");
        if let Some(parameter) = self.parameter(quoting)?
            && self.eat("}")
        {
            return Ok(Part::Parameter(Box::new(parameter)));
        }
        self.text(OPERAND)?;
        self.expect("}")?;
        let fault = ErrorKind::BadSubstitution(excerpt(&self.source[start..self.at]));
        Ok(Part::Invalid(self.error(fault)))
    }

    /// The inside of `${ }`, or `None` as soon as it makes no sense.
    fn parameter(&mut self, quoting: Quoting) -> Result<Option<Parameter>> {
        // `#` and `!` are also parameters: `${#-}` is the length of `$-`, and `${#-1}` is `$#` or else 1.
        let mut ahead = self.ahead().map(|(byte, _)| byte);
        let prefix = match (ahead.next(), ahead.next(), ahead.next()) {
            (sign @ Some(b'#' | b'!'), Some(next), _) if starts_name(next) || next.is_ascii_digit() => sign,
            (sign @ Some(b'#'), Some(next), Some(b'}')) if SPECIAL.contains(&next) => sign,
            (sign @ Some(b'!'), Some(b'#' | b'?' | b'@' | b'*'), _) => sign,
            _ => None,
        };
        drop(ahead);
        if prefix.is_some() {
            self.peek();
            self.at += 1;
        }
        let name = match self.peek() {
            Some(b'0'..=b'9') => self.take_while(|byte| byte.is_ascii_digit()),
            // In `${$(…)}` the `$` starts a substitution, which decides where the braces end.
            Some(b'$') if matches!(self.peek_second(), Some(b'(' | b'{' | b'[' | b'\'')) => return Ok(None),
            Some(byte) if SPECIAL.contains(&byte) => self.take(1),
            Some(byte) if starts_name(byte) => self.name(),
            _ => return Ok(None),
        };
        let is_variable = starts_name(name[0]);
        let mut subscript = None;
        if is_variable {
            subscript = self.eat_one_of(&[("[@]", true), ("[*]", false)]).map(|each| match each {
                true => Subscript::Each,
                false => Subscript::Joined,
            });
            if subscript.is_none() && self.eat("[") {
                let index =
                    self.text(const { Context::new(Quoting::Subscript, b"}").between(b'[', b']') })?;
                if index.parts.is_empty() || !self.eat("]") {
                    return Ok(None);
                }
                subscript = Some(Subscript::Index(self.arithmetic(index)?));
            }
        }
        let operator = match (prefix, &subscript, self.peek()) {
            (Some(b'#'), ..) => Some(Operator::Length),
            (Some(_), Some(Subscript::Each | Subscript::Joined), Some(b'}')) => Some(Operator::Keys),
            (Some(_), None, Some(b'@' | b'*')) if is_variable && self.peek_second() == Some(b'}') => {
                Some(Operator::Names { joined: self.take(1) == "*" })
            }
            (.., Some(b'}')) => None,
            _ => match self.operator(quoting)? {
                None => return Ok(None),
                operator => operator,
            },
        };
        let indirect =
            prefix == Some(b'!') && !matches!(operator, Some(Operator::Keys | Operator::Names { .. }));
        Ok(Some(Parameter { name, braced: true, indirect, subscript, operator }))
    }

    fn operator(&mut self, quoting: Quoting) -> Result<Option<Operator>> {
        use {Anchor::*, Fallback::*, LetterCase::*};

        let colon = self.eat(":");
        let fallback = self.eat_one_of(&[("-", Default), ("=", Assign), ("?", Error), ("+", Alternative)]);
        Ok(Some(if let Some(kind) = fallback {
            let word = self.text(if quoting.is_quoted() { QUOTED_OPERAND } else { OPERAND })?;
            Operator::Fallback { kind, colon, word: word.with_tildes(Tildes::Leading) }
        } else if colon {
            if self.peek() == Some(b'}') {
                return Ok(None);
            }
            // The colon of a conditional expression does not end the offset.
            let offset = self.text(const { QUOTED_OPERAND.between(b'?', b':') })?;
            let length = self.eat(":").then(|| self.text(QUOTED_OPERAND)).transpose()?;
            let length = length.map(|text| self.arithmetic(text)).transpose()?;
            Operator::Slice { offset: self.arithmetic(offset)?, length }
        } else if self.eat("#") {
            Operator::RemovePrefix { longest: self.eat("#"), pattern: self.operand()? }
        } else if self.eat("%") {
            Operator::RemoveSuffix { longest: self.eat("%"), pattern: self.operand()? }
        } else if let Some(anchor) = self.eat_one_of(&[("//", All), ("/#", Start), ("/%", End), ("/", First)])
        {
            let (start, mut parts) = (self.at, Vec::new());
            if anchor == All && self.peek() == Some(b'/') {
                parts.push(Part::Literal(self.take(1)));
            }
            self.parts(&mut parts, const { Context::new(Quoting::Bare, b"/}") })?;
            let pattern = Word { parts, source: self.since(start) }.with_tildes(Tildes::Leading);
            self.eat("/");
            Operator::Replace { anchor, pattern, replacement: self.operand()? }
        } else if let Some((case, again)) =
            self.eat_one_of(&[("^", (Upper, "^")), (",", (Lower, ",")), ("~", (Toggle, "~"))])
        {
            Operator::Case { case, all: self.eat(again), pattern: self.operand()? }
        } else if self.eat("@") && self.peek().is_some_and(|letter| b"AEKLPQUaku".contains(&letter)) {
            Operator::Transform(self.take(1)[0].into())
        } else {
            return Ok(None);
        }))
    }

    /// A pattern or replacement. Quotes around the whole expansion do not reach it.
    fn operand(&mut self) -> Result<Word> {
        Ok(self.text(OPERAND)?.with_tildes(Tildes::Leading))
    }
}
