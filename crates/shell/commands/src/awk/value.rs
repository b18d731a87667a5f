//! Values, arrays, and the conversions between numbers and text.

use std::cell::RefCell;
use std::cmp::Ordering;
use std::rc::Rc;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use strands_shell_kit::printf::{Piece, pieces};
use strands_shell_kit::text::parse;

use crate::heap::{Charge, Text};

#[derive(Clone, Default)]
pub(super) enum Value {
    #[default]
    Unset,
    Number(f64),
    String(Text),
    /// From outside the program, and so a number if it looks like one.
    Input(Text),
    Array(Array),
}

pub(super) type Array = Rc<RefCell<Table>>;

#[derive(Default)]
pub(super) struct Table {
    pub(super) entries: IndexMap<Key, Value, RandomState>,
    charge: Charge,
}

/// A subscript. Text that is the plain form of an integer is always kept as that integer.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Key {
    Integer(i64),
    Text(Text),
}

impl Value {
    #[inline]
    pub(super) fn number(&self) -> f64 {
        match self {
            Self::Number(number) => *number,
            Self::String(text) | Self::Input(text) => number_prefix(text).0,
            _ => 0.0,
        }
    }

    /// Its number, if it compares as one.
    #[inline]
    pub(super) fn as_numeric(&self) -> Option<f64> {
        match self {
            Self::Number(number) => Some(*number),
            Self::Input(text) => whole_number(text),
            Self::Unset => Some(0.0),
            _ => None,
        }
    }

    #[inline]
    pub(super) fn is_true(&self) -> bool {
        self.as_numeric().map_or_else(|| !self.bytes().is_empty(), |number| number != 0.0)
    }

    /// Empty unless it is text.
    #[inline]
    pub(super) fn bytes(&self) -> &[u8] {
        if let Self::String(text) | Self::Input(text) = self { text } else { &[] }
    }

    /// `format` is for numbers that are not integers.
    #[inline]
    pub(super) fn write(&self, out: &mut Vec<u8>, format: &Self) {
        match self {
            Self::Number(number) => write_number(out, *number, format.bytes()),
            _ => out.extend_from_slice(self.bytes()),
        }
    }

    #[inline]
    pub(super) fn into_text(self, format: &Self) -> Text {
        match self {
            Self::String(text) | Self::Input(text) => text,
            _ => {
                let mut text = Vec::new();
                self.write(&mut text, format);
                text.into()
            }
        }
    }

    /// The order of `asort`: numbers, then text, then arrays.
    pub(super) fn sort_order(&self, other: &Self) -> Ordering {
        let rank = |it: &Self| (matches!(it, Self::Array(_)), it.as_numeric().is_none());
        rank(self).cmp(&rank(other)).then_with(|| match self.as_numeric().zip(other.as_numeric()) {
            Some((a, b)) => a.total_cmp(&b),
            None => self.bytes().cmp(other.bytes()),
        })
    }
}

impl From<usize> for Value {
    fn from(count: usize) -> Self {
        Self::Number(count as f64)
    }
}

impl From<bool> for Value {
    fn from(truth: bool) -> Self {
        Self::Number(truth.into())
    }
}

impl Table {
    #[inline]
    pub(super) fn slot(&mut self, key: Key) -> &mut Value {
        if self.entries.len() == self.entries.capacity() {
            self.entries.reserve(1);
            self.charge.set(self.entries.capacity() * (size_of::<(Key, Value)>() + 24));
        }
        self.entries.entry(key).or_default()
    }

    /// Adds a value after those numbered from 1.
    pub(super) fn push(&mut self, value: Value) {
        *self.slot(Key::Integer(self.entries.len() as i64 + 1)) = value;
    }
}

impl Key {
    #[inline]
    pub(super) fn new(text: Text) -> Self {
        match *text {
            [b'0'] => Self::Integer(0),
            [b'1'..=b'9', ..] | [b'-', b'1'..=b'9', ..] if let Some(integer) = parse(&text) => {
                Self::Integer(integer)
            }
            _ => Self::Text(text),
        }
    }

    pub(super) fn text(&self) -> Text {
        match self {
            Self::Integer(integer) => itoa::Buffer::new().format(*integer).into(),
            Self::Text(text) => text.clone(),
        }
    }

    pub(super) fn into_value(self) -> Value {
        match self {
            Self::Integer(_) => Value::Input(self.text()),
            Self::Text(text) => Value::String(text),
        }
    }
}

/// The number that a text begins with, or else 0, and how long it is.
#[inline]
pub(super) fn number_prefix(text: &[u8]) -> (f64, usize) {
    let (mut integer, mut length) = (0, 0);
    while length < 15
        && let Some(digit @ b'0'..=b'9') = text.get(length)
    {
        (integer, length) = (10 * integer + i64::from(digit - b'0'), length + 1);
    }
    match text.get(length) {
        Some(b'0'..=b'9' | b'.' | b'e' | b'E') => general_prefix(text),
        Some(b'+' | b'-' | b' ' | b'\t' | b'\n') if length == 0 => general_prefix(text),
        _ => (integer as f64, length),
    }
}

#[inline]
pub(super) fn whole_number(text: &[u8]) -> Option<f64> {
    let (number, length) = number_prefix(text);
    (length > 0 && text[length..].iter().all(|byte| b" \t\n".contains(byte))).then_some(number)
}

fn general_prefix(text: &[u8]) -> (f64, usize) {
    let digits = |at: usize| at + text[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    let skip = |at: usize, bytes: &[u8]| at + usize::from(text.get(at).is_some_and(|it| bytes.contains(it)));
    let start = text.len() - text.trim_ascii_start().len();
    let mut end = digits(skip(digits(skip(start, b"+-")), b"."));
    let exponent = skip(skip(end, b"eE"), b"+-");
    if skip(end, b"eE") > end && digits(exponent) > exponent {
        end = digits(exponent);
    }
    parse(&text[start..end]).map_or((0.0, 0), |number| (number, end))
}

pub(super) fn write_number(out: &mut Vec<u8>, number: f64, format: &[u8]) {
    if number.abs() < 1e18 && number == (number as i64) as f64 {
        return out.extend_from_slice(itoa::Buffer::new().format(number as i64).as_bytes());
    }
    if !number.is_finite() {
        out.push(if number.is_sign_negative() { b'-' } else { b'+' });
        return out.extend_from_slice(if number.is_nan() { b"nan" } else { b"inf" });
    }
    let format = if number.abs() >= 1e18 { b"%.0f" } else { format };
    let mut is_written = false;
    for piece in pieces(format).map_while(Result::ok) {
        match piece {
            Piece::Text(text) => out.extend_from_slice(text),
            Piece::Conversion(_) if std::mem::replace(&mut is_written, true) => {}
            Piece::Conversion(conversion) if b"di".contains(&conversion.letter) => {
                conversion.integer(out, number as i64)
            }
            Piece::Conversion(conversion) => conversion.float(out, number),
        }
    }
}

/// Arrays of arrays can be as deep as memory allows, so they are not dropped by recursion.
impl Drop for Table {
    fn drop(&mut self) {
        let inner = |(_, value)| if let Value::Array(array) = value { Rc::into_inner(array) } else { None };
        let mut pending: Vec<_> = self.entries.drain(..).filter_map(inner).collect();
        while let Some(mut table) = pending.pop() {
            pending.extend(table.get_mut().entries.drain(..).filter_map(inner));
        }
    }
}
