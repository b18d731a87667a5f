//! Writing JSON.

use std::fmt;
use std::io::Write;

use strands_shell_kit::Result;
use strands_shell_kit::text::{char_offset, show};

use super::value::Value;
use crate::heap::Meter;

#[derive(Clone, Copy, Default)]
pub(super) struct Style {
    /// Empty for one line.
    pub(super) indent: &'static [u8],
    pub(super) sorted: bool,
    pub(super) ascii: bool,
    pub(super) colored: bool,
}

/// Called before each value with the output so far, which it may take, or refuse as too long.
type Drain<'a> = dyn FnMut(&mut Vec<u8>) -> Result<()> + 'a;

/// On one line.
pub(super) fn compact(value: &Value, meter: &Meter) -> Result<Vec<u8>> {
    let mut text = Vec::new();
    Style::default()
        .write(value, 0, &mut text, &mut |text| meter.check().and_then(|()| meter.fits(2 * text.len())))?;
    Ok(text)
}

impl Style {
    pub(super) fn write(
        &self,
        value: &Value,
        depth: usize,
        out: &mut Vec<u8>,
        drain: &mut Drain,
    ) -> Result<()> {
        drain(out)?;
        let color = match value {
            Value::Null => "1;30",
            Value::String(_) => "0;32",
            Value::Array(_) | Value::Object(_) => "1;39",
            _ => "0;39",
        };
        self.paint(out, color);
        match value {
            Value::Null => out.extend_from_slice(b"null"),
            Value::Bool(truth) => out.extend_from_slice(if *truth { b"true" } else { b"false" }),
            Value::Number(number) => write_number(out, *number),
            Value::Long(long) => out.extend_from_slice(&long.1),
            Value::String(text) => write_string(out, text, self.ascii),
            Value::Array(list) => {
                out.push(b'[');
                for (index, item) in list.iter().enumerate() {
                    self.separate(out, index > 0, depth + 1);
                    self.write(item, depth + 1, out, drain)?;
                    self.paint(out, color);
                }
                self.close(out, list.len(), depth, b']');
            }
            Value::Object(map) => {
                out.push(b'{');
                let sorted = self.sorted.then(|| map.sorted());
                let given = sorted.is_none().then(|| map.iter());
                for (index, (key, item)) in
                    sorted.into_iter().flatten().chain(given.into_iter().flatten()).enumerate()
                {
                    self.separate(out, index > 0, depth + 1);
                    self.paint(out, "34;1");
                    write_string(out, key, self.ascii);
                    self.paint(out, color);
                    out.extend_from_slice(if self.indent.is_empty() { b":" } else { b": " });
                    self.write(item, depth + 1, out, drain)?;
                    self.paint(out, color);
                }
                self.close(out, map.len(), depth, b'}');
            }
        }
        self.paint(out, "0");
        Ok(())
    }

    #[inline]
    fn separate(&self, out: &mut Vec<u8>, has_comma: bool, depth: usize) {
        out.extend(has_comma.then_some(b','));
        if !self.indent.is_empty() {
            out.push(b'\n');
            (0..depth).for_each(|_| out.extend_from_slice(self.indent));
        }
    }

    fn close(&self, out: &mut Vec<u8>, length: usize, depth: usize, bracket: u8) {
        if length > 0 {
            self.separate(out, false, depth);
        }
        out.push(bracket);
    }

    #[inline]
    fn paint(&self, out: &mut Vec<u8>, color: &str) {
        if self.colored {
            write!(out, "\x1b[{color}m").ok();
        }
    }
}

pub(super) fn write_string(out: &mut Vec<u8>, mut text: &[u8], ascii: bool) {
    let is_special =
        |&byte: &u8| byte < b' ' || byte == b'"' || byte == b'\\' || byte == 0x7f || (ascii && byte > 0x7f);
    out.push(b'"');
    while let Some(at) = text.iter().position(is_special) {
        out.extend_from_slice(&text[..at]);
        let (character, length) = strands_shell_kit::text::first_char(&text[at..]);
        match memchr::memchr(text[at], b"\"\\\x08\x0c\n\r\t") {
            Some(index) => out.extend([b'\\', b"\"\\bfnrt"[index]]),
            None => {
                for unit in character.unwrap_or(char::REPLACEMENT_CHARACTER).encode_utf16(&mut [0; 2]) {
                    write!(out, "\\u{unit:04x}").ok();
                }
            }
        }
        text = &text[at + length..];
    }
    out.extend_from_slice(text);
    out.push(b'"');
}

/// The shortest form that reads back the same, laid out as jq does.
fn write_number(out: &mut Vec<u8>, number: f64) {
    if number.abs() < 1e15 && number.to_bits() == ((number as i64) as f64).to_bits() {
        return out.extend_from_slice(itoa::Buffer::new().format(number as i64).as_bytes());
    }
    if number.is_nan() {
        return out.extend_from_slice(b"null");
    }
    let number = number.clamp(f64::MIN, f64::MAX);
    if number == 0.0 || (1e-4..1e15).contains(&number.abs()) {
        return write!(out, "{number}").unwrap_or_default();
    }
    let scientific = format!("{number:e}");
    let (digits, exponent) = scientific.split_once('e').unwrap_or_default();
    let (exponent, count) =
        (exponent.parse::<i32>().unwrap_or(0), digits.bytes().filter(u8::is_ascii_digit).count());
    match exponent > 0 && exponent < count as i32 + 15 {
        true => write!(out, "{number}").ok(),
        false => write!(out, "{digits}e{exponent:+03}").ok(),
    };
}

/// For messages: its kind, and how it begins.
impl fmt::Display for Value {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        let enough =
            &mut |text: &mut Vec<u8>| if text.len() > 60 { strands_shell_kit::fail!("") } else { Ok(()) };
        Style::default().write(self, 0, &mut text, enough).ok();
        match text.len() {
            ..=14 => write!(f, "{} ({})", self.kind(), show(&text)),
            _ => write!(f, "{} ({}...)", self.kind(), show(&text[..char_offset(&text, 11)])),
        }
    }
}
