//! Reading JSON, a value at a time, from bytes that may end in the middle of one.

use memchr::memchr2;
use strands_shell_kit::text::{parse, push_char, show};
use strands_shell_kit::{Error, Result};

use super::value::{Entries, Value};
use crate::heap::{Meter, Text};

/// jq's own limit.
const MAX_DEPTH: usize = 10_000;

pub(super) struct Parser<'a> {
    text: &'a [u8],
    pub(super) at: usize,
    meter: &'a Meter<'a>,
    /// The members of the objects that are open, so that each is allocated once.
    members: Vec<(Text, Value)>,
}

/// One whole value, and nothing else.
pub(super) fn single(text: &[u8], meter: &Meter) -> Result<Value> {
    let mut parser = Parser::new(text, 0, meter);
    match (parser.next()?, parser.peek()) {
        (Some(value), None) => Ok(value),
        (None, _) => Err(parser.error("Expected JSON value")),
        _ => Err(parser.error("Unexpected extra JSON values")),
    }
}

pub(super) fn number(text: &[u8]) -> Option<Value> {
    let digits = text.strip_prefix(b"-").unwrap_or(text);
    let is_integer = !digits.is_empty() && digits.iter().all(u8::is_ascii_digit);
    if is_integer && digits.len() < 16 {
        let size = digits.iter().fold(0, |sum, digit| 10 * sum + i64::from(digit - b'0')) as f64;
        return Some(Value::Number(if digits.len() < text.len() { -size } else { size }));
    }
    let number =
        parse(text).filter(|_| matches!(digits, [b'0'..=b'9' | b'.', ..] | b"nan" | b"NaN" | b"Infinity"))?;
    Some(if is_integer && digits[0] != b'0' {
        Value::Long((number, text.into()).into())
    } else {
        Value::Number(number)
    })
}

/// Text from outside, with U+FFFD for what is not UTF-8.
#[inline]
pub(super) fn valid(text: &[u8]) -> Text {
    if text.is_ascii() { text.into() } else { show(text).as_bytes().into() }
}

impl<'a> Parser<'a> {
    pub(super) fn new(text: &'a [u8], at: usize, meter: &'a Meter<'a>) -> Self {
        Self { text, at, meter, members: Vec::new() }
    }

    /// After a failure, `at` is the end of the text if more text could have helped.
    pub(super) fn next(&mut self) -> Result<Option<Value>> {
        while self.peek() == Some(0x1e) {
            self.at += 1;
        }
        if self.text[self.at..].starts_with(b"\xef\xbb\xbf") {
            self.at += 3;
        }
        self.peek().map(|_| self.value(0)).transpose()
    }

    fn value(&mut self, depth: usize) -> Result<Value> {
        match self.peek() {
            Some(b'"') => self.string().map(Value::String),
            Some(b'[' | b'{') if depth >= MAX_DEPTH => Err(self.error("Exceeds depth limit for parsing")),
            Some(b'[') => {
                let mut values = Vec::new();
                while self.has_member(b']', values.is_empty())? {
                    if values.len() == values.capacity() {
                        self.meter.fits(2 * size_of_val(&values[..]))?;
                    }
                    values.push(self.value(depth + 1)?);
                }
                Ok(values.into())
            }
            Some(b'{') => {
                let first = self.members.len();
                while self.has_member(b'}', self.members.len() == first)? {
                    if self.peek() != Some(b'"') {
                        return Err(self.error("Object keys must be strings"));
                    }
                    let key = self.string()?;
                    if self.peek() != Some(b':') {
                        return Err(self.error("Objects must consist of key:value pairs"));
                    }
                    self.at += 1;
                    let value = self.value(depth + 1)?;
                    self.meter.fits(2 * size_of_val(&self.members[..]))?;
                    self.members.push((key, value));
                }
                Ok(self.members.drain(first..).collect::<Entries>().into())
            }
            _ => {
                let rest = &self.text[self.at..];
                let length =
                    rest.iter().take_while(|it| it.is_ascii_alphanumeric() || b"+-.".contains(it)).count();
                let value = match &rest[..length] {
                    b"null" => Value::Null,
                    b"true" => Value::Bool(true),
                    b"false" => Value::Bool(false),
                    b"" => return Err(self.error("Expected a value")),
                    word => number(word).ok_or_else(|| self.error("Invalid literal"))?,
                };
                self.at += length;
                Ok(value)
            }
        }
    }

    /// Passes the opening bracket, a comma or the closing bracket.
    #[inline]
    fn has_member(&mut self, close: u8, is_first: bool) -> Result<bool> {
        if is_first {
            self.meter.check()?;
            self.at += 1;
        }
        let has_member = match self.peek() {
            Some(byte) if byte == close => false,
            _ if is_first => return Ok(true),
            Some(b',') => true,
            _ => return Err(self.error("Expected separator between values")),
        };
        self.at += 1;
        Ok(has_member)
    }

    fn string(&mut self) -> Result<Text> {
        let mut decoded = Vec::new();
        self.at += 1;
        loop {
            let rest = &self.text[self.at..];
            let length = memchr2(b'"', b'\\', rest).unwrap_or(rest.len());
            if rest[..length].iter().fold(false, |found, &byte| found | (byte < b' ')) {
                return Err(self.error("Invalid string: control characters must be escaped"));
            }
            self.at += length;
            self.meter.fits(decoded.len() + length)?;
            if rest.get(length) == Some(&b'"') {
                self.at += 1;
                if decoded.is_empty() {
                    return Ok(valid(&rest[..length]));
                }
                decoded.extend_from_slice(&rest[..length]);
                return Ok(valid(&decoded));
            }
            decoded.extend_from_slice(&rest[..length]);
            if let Some(unit) = self.code_unit() {
                let low = if (0xd800..0xdc00).contains(&unit) { self.code_unit() } else { None };
                for character in char::decode_utf16([unit].into_iter().chain(low)) {
                    push_char(&mut decoded, character.unwrap_or(char::REPLACEMENT_CHARACTER));
                }
                continue;
            }
            let escape = rest.get(length + 1).and_then(|&letter| memchr::memchr(letter, b"\"\\/bfnrt"));
            decoded.push(b"\"\\/\x08\x0c\n\r\t"[escape.ok_or_else(|| self.error("Invalid escape"))?]);
            self.at += 2;
        }
    }

    fn code_unit(&mut self) -> Option<u16> {
        let digits = self.text[self.at..].strip_prefix(b"\\u")?.get(..4)?;
        let unit = digits.iter().try_fold(0, |sum, &it| Some(16 * sum + char::from(it).to_digit(16)?))?;
        self.at += 6;
        Some(unit as u16)
    }

    #[inline]
    fn peek(&mut self) -> Option<u8> {
        while let Some(b' ' | b'\n' | b'\t' | b'\r') = self.text.get(self.at) {
            self.at += 1;
        }
        self.text.get(self.at).copied()
    }

    #[cold]
    fn error(&self, message: &str) -> Error {
        Error::new(if self.at == self.text.len() { "Unfinished JSON term at EOF" } else { message })
    }
}
