//! Writing YAML in block style.

use strands_shell_kit::Result;

use super::read::plain_scalar;
use crate::heap::Meter;
use crate::jq::value::Value;
use crate::jq::write::{compact, write_string};

pub(super) struct Emitter<'a> {
    pub(super) out: &'a mut Vec<u8>,
    /// Spaces for each level.
    pub(super) step: usize,
    pub(super) meter: &'a Meter<'a>,
}

pub(super) fn document(value: &Value, step: usize, out: &mut Vec<u8>, meter: &Meter) -> Result<()> {
    Emitter { out, step, meter }.value(value, 0)?;
    out.push(b'\n');
    Ok(())
}

/// Whether it takes lines of its own.
pub(super) fn is_block(value: &Value) -> bool {
    value.children().is_ok_and(|mut children| children.next().is_some())
}

impl Emitter<'_> {
    /// The output is at column `indent` already. No newline follows.
    pub(super) fn value(&mut self, value: &Value, indent: usize) -> Result<()> {
        self.meter.check()?;
        self.meter.fits(self.out.len())?;
        match value {
            Value::Array(list) if !list.is_empty() => {
                for (index, item) in list.iter().enumerate() {
                    self.line(index > 0, indent);
                    self.out.extend_from_slice(b"- ");
                    self.value(item, indent + 2)?;
                }
            }
            Value::Object(map) if !map.is_empty() => {
                for (index, (key, item)) in map.iter().enumerate() {
                    self.line(index > 0, indent);
                    self.scalar(key);
                    self.out.push(b':');
                    self.member(item, indent)?;
                }
            }
            Value::String(text) if is_literal(text) => {
                self.out.extend_from_slice(if text.ends_with(b"\n") { b"|" } else { b"|-" });
                for line in text.strip_suffix(b"\n").unwrap_or(text).split(|&byte| byte == b'\n') {
                    self.line(true, if line.is_empty() { 0 } else { indent.max(1) });
                    self.out.extend_from_slice(line);
                    self.meter.fits(self.out.len())?;
                }
            }
            Value::String(text) => self.scalar(text),
            Value::Number(number) if number.is_nan() => self.out.extend_from_slice(b".nan"),
            Value::Number(number) if number.is_infinite() => {
                self.out.extend_from_slice(&b"-.inf"[usize::from(*number > 0.0)..])
            }
            _ => self.out.extend(compact(value, self.meter)?),
        }
        Ok(())
    }

    /// What follows the colon of a key at column `indent`.
    pub(super) fn member(&mut self, value: &Value, indent: usize) -> Result<()> {
        match is_block(value) {
            true => self.line(true, indent + self.step),
            false => self.out.push(b' '),
        }
        self.value(value, indent + self.step)
    }

    pub(super) fn line(&mut self, is_wanted: bool, indent: usize) {
        if is_wanted {
            self.out.push(b'\n');
            self.out.resize(self.out.len() + indent, b' ');
        }
    }

    fn scalar(&mut self, text: &[u8]) {
        let is_plain = matches!(plain_scalar(text), Value::String(_))
            && text.trim_ascii() == text
            && !matches!(text, [b'-' | b'?' | b':'] | [b'-' | b'?', b' ', ..] | [b'-', b'-', b'-', ..] | [.., b':'] | b"<<")
            && !b"[]{},#&*!|>'\"%@`".contains(&text[0])
            && !text.iter().any(u8::is_ascii_control)
            && !text.windows(2).any(|pair| pair == b": " || pair == b" #")
            // YAML 1.1 reads these as booleans.
            && !matches!(&text.to_ascii_lowercase()[..], b"yes" | b"no" | b"on" | b"off");
        if is_plain { self.out.extend_from_slice(text) } else { write_string(self.out, text, false) }
    }
}

fn is_literal(text: &[u8]) -> bool {
    text.contains(&b'\n')
        && !text[0].is_ascii_whitespace()
        && !text.ends_with(b"\n\n")
        && !text.iter().any(|&byte| byte.is_ascii_control() && byte != b'\n' && byte != b'\t')
}
