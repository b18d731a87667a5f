//! C's conversions, for the shell's and awk's `printf`, `seq -f`, `find -printf` and `stat -c`.
//!
//! A caller splits its format with [`pieces`], fetches an argument in its own way, and has the
//! [`Conversion`] write it.

use std::io::Write;

use memchr::memchr;

use crate::text::{char_count, char_offset, push_char};
use crate::{Result, fail};

/// The most for a width or precision, which bounds what one conversion writes.
const MAX_WIDTH: usize = 1 << 27;
/// A double has no more decimals than this. Rust's formatter refuses a precision far beyond it.
const MAX_DECIMALS: usize = 1100;

/// A part of a format.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Piece<'a> {
    /// Escapes in it are not decoded. `%%` gives `%`.
    Text(&'a [u8]),
    Conversion(Conversion),
}

/// `%-08.3d` and its kin.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Conversion {
    pub left: bool,
    pub plus: bool,
    pub space: bool,
    pub alternate: bool,
    pub zero: bool,
    pub width: usize,
    pub precision: Option<usize>,
    /// Whether the width and the precision were `*`: see [`Conversion::resolve`].
    pub starred: (bool, bool),
    /// 0 if the format ended first.
    pub letter: u8,
}

/// Which backslash escapes a text has. They differ in how octal is written, and in `\c`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Escapes {
    /// A format: `\101`, and `\"` is `"`.
    Format,
    /// `echo -e`: `\0101`, and `\c` ends all output.
    Echo,
    /// An argument of `%b`: as `Echo`, and `\101` too.
    Argument,
}

/// The pieces of a format.
#[derive(Debug)]
pub struct Pieces<'a> {
    /// What has not been read. A conversion with syntax of its own, such as `%(…)T`, takes that from here.
    pub rest: &'a [u8],
}

/// Splits a format. Length modifiers, such as the `l` of `%ld`, are skipped.
pub fn pieces(format: &[u8]) -> Pieces<'_> {
    Pieces { rest: format }
}

impl<'a> Iterator for Pieces<'a> {
    type Item = Result<Piece<'a>>;

    fn next(&mut self) -> Option<Self::Item> {
        let format = &mut self.rest;
        match format {
            [] => None,
            [b'%', b'%', ..] => format.split_off(..2).map(|both| Ok(Piece::Text(&both[1..]))),
            [b'%', ..] => {
                *format = &format[1..];
                Some(Conversion::parse(format, b"hjlLtz").map(Piece::Conversion))
            }
            _ => {
                format.split_off(..memchr(b'%', format).unwrap_or(format.len())).map(|it| Ok(Piece::Text(it)))
            }
        }
    }
}

impl Conversion {
    /// Takes what follows a `%` from the front of `rest`, skipping any `modifiers` before the letter.
    pub fn parse(rest: &mut &[u8], modifiers: &[u8]) -> Result<Self> {
        let mut conversion = Self::default();
        while let Some(flag) = take_if(rest, |byte| b"-+ #0'".contains(&byte)) {
            conversion.left |= flag == b'-';
            conversion.plus |= flag == b'+';
            conversion.space |= flag == b' ';
            conversion.alternate |= flag == b'#';
            conversion.zero |= flag == b'0';
        }
        (conversion.width, conversion.starred.0) = count(rest)?;
        if take_if(rest, |byte| byte == b'.').is_some() {
            let (precision, starred) = count(rest)?;
            (conversion.precision, conversion.starred.1) = (Some(precision), starred);
        }
        while take_if(rest, |byte| modifiers.contains(&byte)).is_some() {}
        conversion.letter = take_if(rest, |_| true).unwrap_or(0);
        Ok(conversion)
    }

    /// Fills in each `*` from the next argument.
    pub fn resolve(mut self, mut next: impl FnMut() -> Result<i64>) -> Result<Self> {
        if self.starred.0 {
            let width = next()?;
            self.left |= width < 0;
            self.width = bounded(width.unsigned_abs())?;
        }
        if self.starred.1 {
            self.precision = u64::try_from(next()?).ok().map(bounded).transpose()?;
        }
        Ok(self)
    }

    /// `%s`, counting bytes.
    pub fn bytes(&self, out: &mut Vec<u8>, text: &[u8]) {
        let text = &text[..self.precision.map_or(text.len(), |most| most.min(text.len()))];
        self.padded(out, text.len(), |out| out.extend_from_slice(text));
    }

    /// `%s`, counting characters, as awk does.
    pub fn text(&self, out: &mut Vec<u8>, text: &[u8]) {
        let text = &text[..self.precision.map_or(text.len(), |most| char_offset(text, most))];
        let length = if self.width == 0 { 0 } else { char_count(text) };
        self.padded(out, length, |out| out.extend_from_slice(text));
    }

    /// `%o`, `%u`, `%x` and `%X`, which see the bits as unsigned; `%d` for any other letter.
    pub fn integer(&self, out: &mut Vec<u8>, value: i64) {
        let (mut decimal, other);
        let (prefix, digits): (&str, &str) = match self.letter {
            b'o' | b'u' | b'x' | b'X' => {
                let (bits, marked) = (value.cast_unsigned(), self.alternate && value != 0);
                let prefix;
                (prefix, other) = match self.letter {
                    b'o' if marked => ("", format!("0{bits:o}")),
                    b'o' => ("", format!("{bits:o}")),
                    b'x' => (if marked { "0x" } else { "" }, format!("{bits:x}")),
                    b'X' => (if marked { "0X" } else { "" }, format!("{bits:X}")),
                    _ => ("", bits.to_string()),
                };
                (prefix, &other)
            }
            _ => {
                decimal = itoa::Buffer::new();
                (self.sign(value < 0), decimal.format(value.unsigned_abs()))
            }
        };
        let digits = if value == 0 && self.precision == Some(0) { "" } else { digits };
        let zeros = self.precision.map(|least| least.saturating_sub(digits.len()));
        self.number(out, prefix, zeros, digits.as_bytes());
    }

    /// `%e`, `%g`, `%a` and their capitals; `%f` for any other letter.
    pub fn float(&self, out: &mut Vec<u8>, value: f64) {
        let (size, precision) = (value.abs(), self.precision.unwrap_or(6));
        let mut body = Vec::new();
        match self.letter.to_ascii_lowercase() {
            _ if !size.is_finite() => body.extend(if size.is_nan() { b"nan" } else { b"inf" }),
            b'e' => scientific(&mut body, size, precision),
            b'a' => hexadecimal(&mut body, size),
            b'g' => general(&mut body, size, precision.max(1), self.alternate),
            _ => fixed(&mut body, size, precision),
        }
        if self.alternate && size.is_finite() && !body.contains(&b'.') {
            body.insert(body.iter().position(|byte| b"ep".contains(byte)).unwrap_or(body.len()), b'.');
        }
        if self.letter.is_ascii_uppercase() {
            body.make_ascii_uppercase();
        }
        self.number(out, self.sign(value.is_sign_negative()), (!size.is_finite()).then_some(0), &body);
    }

    fn sign(&self, negative: bool) -> &'static str {
        [(negative, "-"), (self.plus, "+"), (self.space, " ")].iter().find(|it| it.0).map_or("", |it| it.1)
    }

    /// Without a count of `zeros`, the `0` flag decides.
    fn number(&self, out: &mut Vec<u8>, prefix: &str, zeros: Option<usize>, digits: &[u8]) {
        let length = prefix.len() + digits.len();
        let filling = if self.zero && !self.left { self.width.saturating_sub(length) } else { 0 };
        let zeros = zeros.unwrap_or(filling);
        self.padded(out, length + zeros, |out| {
            out.extend_from_slice(prefix.as_bytes());
            out.resize(out.len() + zeros, b'0');
            out.extend_from_slice(digits);
        });
    }

    fn padded(&self, out: &mut Vec<u8>, length: usize, write: impl FnOnce(&mut Vec<u8>)) {
        let padding = self.width.saturating_sub(length);
        out.resize(out.len() + if self.left { 0 } else { padding }, b' ');
        write(out);
        out.resize(out.len() + if self.left { padding } else { 0 }, b' ');
    }
}

/// Appends `text` with its escapes decoded. Returns false if `\c` cut it short.
pub fn unescape(out: &mut Vec<u8>, mut text: &[u8], escapes: Escapes) -> bool {
    while let Some(at) = memchr(b'\\', text) {
        out.extend_from_slice(&text[..at]);
        text = &text[at + 1..];
        let number = |text: &mut &[u8], radix: u32, most: usize| {
            let digits = (0..most).map_while(|_| take_if(text, |byte| char::from(byte).is_digit(radix)));
            digits
                .filter_map(|byte| char::from(byte).to_digit(radix))
                .fold(0, |sum, digit| sum * radix + digit)
        };
        match (text, escapes) {
            ([b'c', ..], Escapes::Echo | Escapes::Argument) => return false,
            ([b'0', rest @ ..], Escapes::Echo | Escapes::Argument) => {
                text = rest;
                out.push(number(&mut text, 8, 3) as u8);
            }
            ([b'0'..=b'7', ..], Escapes::Format | Escapes::Argument) => {
                out.push(number(&mut text, 8, 3) as u8)
            }
            ([size @ (b'x' | b'u' | b'U'), digit, ..], _) if digit.is_ascii_hexdigit() => {
                text = &text[1..];
                match size {
                    b'x' => out.push(number(&mut text, 16, 2) as u8),
                    _ => {
                        let code = number(&mut text, 16, if *size == b'u' { 4 } else { 8 });
                        push_char(out, char::from_u32(code).unwrap_or(char::REPLACEMENT_CHARACTER));
                    }
                }
            }
            ([b'"' | b'\'' | b'?', ..], Escapes::Format) => {}
            _ => match text.first().and_then(|&letter| memchr(letter, b"abeEfnrtv\\")) {
                Some(index) => {
                    out.push(b"\x07\x08\x1b\x1b\x0c\n\r\t\x0b\\"[index]);
                    text = &text[1..];
                }
                None => out.push(b'\\'),
            },
        }
    }
    out.extend_from_slice(text);
    true
}

fn take_if(rest: &mut &[u8], wanted: impl FnOnce(u8) -> bool) -> Option<u8> {
    let byte = rest.first().copied().filter(|&byte| wanted(byte))?;
    *rest = &rest[1..];
    Some(byte)
}

/// Digits, or a star.
fn count(rest: &mut &[u8]) -> Result<(usize, bool)> {
    if take_if(rest, |byte| byte == b'*').is_some() {
        return Ok((0, true));
    }
    let digits = std::iter::from_fn(|| take_if(rest, |byte| byte.is_ascii_digit()));
    let count = digits.fold(0_u64, |sum, digit| sum.saturating_mul(10).saturating_add((digit - b'0').into()));
    Ok((bounded(count)?, false))
}

fn bounded(count: u64) -> Result<usize> {
    match usize::try_from(count) {
        Ok(count @ ..=MAX_WIDTH) => Ok(count),
        _ => fail!("a field width or precision exceeds the limit of {MAX_WIDTH}"),
    }
}

fn fixed(out: &mut Vec<u8>, size: f64, precision: usize) {
    write!(out, "{size:.*}", precision.min(MAX_DECIMALS)).ok();
    out.resize(out.len() + precision.saturating_sub(MAX_DECIMALS), b'0');
}

fn split_scientific(size: f64, precision: usize) -> (String, i32) {
    let mut text = format!("{size:.*e}", precision.min(MAX_DECIMALS));
    let at = text.rfind('e').unwrap_or(0);
    let exponent = text[at + 1..].parse().unwrap_or(0);
    text.truncate(at);
    (text + &"0".repeat(precision.saturating_sub(MAX_DECIMALS)), exponent)
}

fn scientific(out: &mut Vec<u8>, size: f64, precision: usize) {
    let (digits, exponent) = split_scientific(size, precision);
    write!(out, "{digits}e{exponent:+03}").ok();
}

fn general(out: &mut Vec<u8>, size: f64, precision: usize, keep_zeros: bool) {
    let (digits, exponent) = split_scientific(size, precision - 1);
    let decimals = precision.checked_add_signed(-1 - exponent as isize).filter(|_| exponent >= -4);
    match decimals {
        Some(decimals) => fixed(out, size, decimals),
        None => out.extend_from_slice(digits.as_bytes()),
    }
    if !keep_zeros && out.contains(&b'.') {
        while out.pop_if(|last| *last == b'0').is_some() {}
        out.pop_if(|last| *last == b'.');
    }
    if decimals.is_none() {
        write!(out, "e{exponent:+03}").ok();
    }
}

fn hexadecimal(out: &mut Vec<u8>, size: f64) {
    let (biased, fraction) = ((size.to_bits() >> 52) as i32, format!(".{:013x}", size.to_bits() % (1 << 52)));
    let exponent = if size == 0.0 { 0 } else { biased.max(1) - 1023 };
    write!(out, "0x{}{}p{exponent:+}", biased.min(1), fraction.trim_end_matches(['0', '.'])).ok();
}
