//! The current record. It is split only as far as the program looks.

use std::ops::Range;

use memchr::{memchr, memchr3};
use strands_shell_kit::Result;
use strands_shell_kit::regex::Regex;
use strands_shell_kit::text::first_char;

use super::value::Value;
use crate::heap::{Charge, Meter};
use crate::locale::Locale;

/// How text is cut into fields.
#[derive(Clone, Default)]
pub(super) enum Splitter {
    #[default]
    Blanks,
    Byte(u8),
    Characters,
    Separator(Regex),
    /// `FPAT`
    Content(Regex),
    /// `FIELDWIDTHS`: the characters to skip and to take.
    Widths(Locale, Vec<(usize, usize)>),
    Csv,
}

#[derive(Default)]
pub(super) struct Record {
    pub(super) splitter: Splitter,
    text: Vec<u8>,
    bounds: Vec<Range<usize>>,
    /// Where splitting goes on. `None` once it is done.
    resume: Option<usize>,
    /// The fields, once one has been assigned.
    assigned: Option<Vec<Value>>,
    /// `text` must be joined again from `assigned`.
    is_stale: bool,
    charge: Charge,
}

/// A field, without a copy.
pub(super) enum Field<'a> {
    Bytes(&'a [u8]),
    Value(&'a Value),
}

impl Splitter {
    /// Finds fields from `at` until there are `wanted`, and gives the offset to go on from.
    #[inline]
    pub(super) fn split(
        &self,
        text: &[u8],
        mut at: usize,
        bounds: &mut Vec<Range<usize>>,
        wanted: usize,
    ) -> Result<Option<usize>> {
        let is_blank = |byte: u8| byte == b' ' || byte == b'\t' || byte == b'\n';
        while bounds.len() < wanted {
            let (field, next) = match self {
                _ if text.is_empty() => return Ok(None),
                Self::Blanks => {
                    while at < text.len() && is_blank(text[at]) {
                        at += 1;
                    }
                    if at == text.len() {
                        return Ok(None);
                    }
                    let end = memchr3(b' ', b'\t', b'\n', &text[at..]).map(|length| at + length);
                    (at..end.unwrap_or(text.len()), end.map(|end| end + 1))
                }
                Self::Byte(separator) => {
                    let end = memchr(*separator, &text[at..]).map(|length| at + length);
                    (at..end.unwrap_or(text.len()), end.map(|end| end + 1))
                }
                _ => match self.next_field(text, at, bounds.len())? {
                    Some(found) => found,
                    None => return Ok(None),
                },
            };
            bounds.push(field);
            let Some(next) = next else { return Ok(None) };
            at = next;
        }
        Ok(Some(at))
    }

    fn next_field(
        &self,
        text: &[u8],
        at: usize,
        index: usize,
    ) -> Result<Option<(Range<usize>, Option<usize>)>> {
        let until =
            |field: Range<usize>| Some((field.clone(), Some(field.end).filter(|&end| end < text.len())));
        Ok(match self {
            Self::Separator(regex) => {
                let mut from = at;
                while let Some(found) = regex.find_at(text, from)?.filter(|it| it.start < text.len()) {
                    if !found.is_empty() {
                        return Ok(Some((at..found.start, Some(found.end))));
                    }
                    from = found.end + 1;
                }
                Some((at..text.len(), None))
            }
            Self::Content(regex) => match regex.find_at(text, at)? {
                // An empty match directly after a field is its separator, rather than another field.
                Some(found) if found.end == at && index > 0 => regex.find_at(text, at + 1)?.and_then(until),
                found => found.and_then(until),
            },
            Self::Widths(locale, widths) => widths.get(index).and_then(|&(skip, width)| {
                let start = at + locale.offset(&text[at..], skip);
                until(start..start + locale.offset(&text[start..], width))
            }),
            Self::Csv => {
                let mut is_quoted = false;
                let length = text[at..].iter().position(|&byte| {
                    is_quoted ^= byte == b'"' && text[at] == b'"';
                    byte == b',' && !is_quoted
                });
                Some((at..length.map_or(text.len(), |it| at + it), length.map(|it| at + it + 1)))
            }
            _ => until(at..at + first_char(&text[at..]).1),
        })
    }

    pub(super) fn value(&self, field: &[u8]) -> Value {
        let (Self::Csv, [b'"', inside @ .., b'"']) = (self, field) else { return Value::Input(field.into()) };
        let mut is_doubled = false;
        let single = inside.iter().copied().filter(|&byte| {
            is_doubled = byte == b'"' && !is_doubled;
            byte != b'"' || is_doubled
        });
        Value::Input(single.collect::<Vec<_>>().into())
    }
}

impl Record {
    /// Makes `text` the record, and leaves a spare buffer in its place.
    #[inline]
    pub(super) fn replace(&mut self, text: &mut Vec<u8>) {
        std::mem::swap(&mut self.text, text);
        self.bounds.clear();
        (self.resume, self.assigned, self.is_stale) = (Some(0), None, false);
        self.charge.set(self.text.capacity() + text.capacity() + 16 * self.bounds.capacity());
    }

    /// `$0`. The formats are `OFS` and `CONVFMT`.
    #[inline]
    pub(super) fn text(&mut self, formats: [&Value; 2], meter: &Meter) -> Result<&[u8]> {
        if self.is_stale {
            self.join(formats, meter)?;
        }
        Ok(&self.text)
    }

    /// Fields count from 1.
    #[inline]
    pub(super) fn field(&mut self, index: usize, meter: &Meter) -> Result<Field<'_>> {
        if self.bounds.len() < index {
            self.split(index, meter)?;
        }
        Ok(match &self.assigned {
            Some(fields) => fields.get(index - 1).map_or(Field::Bytes(b""), Field::Value),
            None => Field::Bytes(self.bounds.get(index - 1).map_or(&[], |range| &self.text[range.clone()])),
        })
    }

    #[inline]
    pub(super) fn count(&mut self, meter: &Meter) -> Result<usize> {
        self.split(usize::MAX, meter)?;
        Ok(self.assigned.as_ref().map_or(self.bounds.len(), Vec::len))
    }

    /// The fields, to change. There are at least `least`.
    pub(super) fn fields_mut(&mut self, least: usize, meter: &Meter) -> Result<&mut Vec<Value>> {
        let (count, size) = (self.count(meter)?, 2 * size_of::<Value>());
        if least > count || self.assigned.is_none() {
            meter.fits(least.max(count).saturating_mul(size))?;
            self.charge.set(self.text.capacity() + least.max(count) * size);
        }
        self.is_stale = true;
        let fields = self.values();
        fields.resize(least.max(count), Value::String("".into()));
        Ok(fields)
    }

    fn values(&mut self) -> &mut Vec<Value> {
        let value = |range: &Range<usize>| self.splitter.value(&self.text[range.clone()]);
        self.assigned.get_or_insert_with(|| self.bounds.iter().map(value).collect())
    }

    #[inline]
    fn split(&mut self, wanted: usize, meter: &Meter) -> Result<()> {
        let is_csv = matches!(self.splitter, Splitter::Csv);
        while let Some(at) = self.resume.filter(|_| is_csv || self.bounds.len() < wanted) {
            let most = if is_csv { usize::MAX } else { wanted }.min(self.bounds.len() + 4096);
            self.resume = self.splitter.split(&self.text, at, &mut self.bounds, most)?;
            meter.fits(self.bounds.len() * 2 * size_of::<Value>())?;
        }
        if is_csv && self.text.contains(&b'"') {
            self.values();
        }
        Ok(())
    }

    fn join(&mut self, [separator, format]: [&Value; 2], meter: &Meter) -> Result<()> {
        self.text.clear();
        self.is_stale = false;
        for (index, field) in self.assigned.iter().flatten().enumerate() {
            if index > 0 {
                separator.write(&mut self.text, format);
            }
            field.write(&mut self.text, format);
            meter.fits(self.text.len())?;
        }
        Ok(())
    }
}
