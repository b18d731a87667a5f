//! The built-in functions on text: conversions, formats and regular expressions.

use std::io::Write;
use std::ops::Range;

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use memchr::memmem;
use strands_shell_kit::About;
use strands_shell_kit::regex::{Captures, Flags, Regex, Syntax};
use strands_shell_kit::text::{char_count, chars, first_char, push_char, show};

use super::functions::Function;
use super::value::{Entries, List, Step, Value, throw};
use super::{read, write};
use crate::heap::{Meter, Text};

pub(super) fn function(name: &str, count: usize) -> Option<Function> {
    Some(match (name, count) {
        ("tostring" | "@text", 0) => |m, input, _| Ok(Value::String(to_text(&input, m.meter)?)),
        ("tojson" | "@json", 0) => |m, input, _| Ok(write::compact(&input, m.meter)?.into()),
        ("fromjson", 0) => |m, input, _| {
            Ok(read::single(input.text()?, m.meter).context(|| format!("while parsing {input}"))?)
        },
        ("tonumber", 0) => |_, input, _| match &input {
            Value::Number(_) | Value::Long(_) => Ok(input),
            Value::String(text) if let Some(number) = read::number(text.trim_ascii()) => Ok(number),
            _ => throw!("{input} cannot be parsed as a number"),
        },
        ("utf8bytelength", 0) => |_, input, _| Ok(input.text()?.len().into()),
        ("ascii_downcase" | "downcase", 0) => |_, input, _| Ok(input.text()?.to_ascii_lowercase().into()),
        ("ascii_upcase" | "upcase", 0) => |_, input, _| Ok(input.text()?.to_ascii_uppercase().into()),
        ("trim", 0) => |_, input, _| Ok(show(input.text()?).trim().into()),
        ("ltrim", 0) => |_, input, _| Ok(show(input.text()?).trim_start().into()),
        ("rtrim", 0) => |_, input, _| Ok(show(input.text()?).trim_end().into()),
        ("startswith", 1) => |_, input, part| Ok(input.text()?.starts_with(part[0].text()?).into()),
        ("endswith", 1) => |_, input, part| Ok(input.text()?.ends_with(part[0].text()?).into()),
        ("ltrimstr", 1) => |_, input, part| Ok(strip(input, &part[0], |text, part| text.strip_prefix(part))),
        ("rtrimstr", 1) => |_, input, part| Ok(strip(input, &part[0], |text, part| text.strip_suffix(part))),
        ("split", 1) => |m, input, separator| split(input.text()?, separator[0].text()?, m.meter),
        ("explode", 0) => |m, input, _| {
            m.meter.fits(input.text()?.len() * size_of::<Value>())?;
            Ok(show(input.text()?).chars().map(|it| Value::Number(u32::from(it).into())).collect())
        },
        ("implode", 0) => |_, input, _| {
            let mut text = Vec::new();
            for code in input.list()? {
                push_char(
                    &mut text,
                    char::from_u32(code.number()? as u32).unwrap_or(char::REPLACEMENT_CHARACTER),
                );
            }
            Ok(text.into())
        },
        ("join", 1) => |m, input, separator| {
            join(input.children()?, separator[0].text()?, m.meter, |text, out| out.extend(text))
        },
        ("@csv", 0) => |m, input, _| {
            join(input.list()?.iter(), b",", m.meter, |text, out| quote(text, b'"', b"\"\"", out))
        },
        ("@tsv", 0) => |m, input, _| {
            join(input.list()?.iter(), b"\t", m.meter, |text, out| {
                escape(text, b"\\\t\n\r", &[r"\\", r"\t", r"\n", r"\r"], out)
            })
        },
        ("@sh", 0) => |m, input, _| {
            let words = input.list().unwrap_or(std::slice::from_ref(&input));
            let word = |(at, it): (usize, &Value)| match it {
                Value::Array(_) | Value::Object(_) => throw!("{it} can not be escaped for shell"),
                Value::String(text) => {
                    let mut word = vec![b' '; at.min(1)];
                    quote(text, b'\'', br"'\''", &mut word);
                    Ok(word.into())
                }
                _ => Ok([&b" "[..at.min(1)], &to_text(it, m.meter)?].concat().into()),
            };
            let mut line = Text::default();
            for word in words.iter().enumerate().map(word) {
                let word: Text = word?;
                line.append(&word, m.meter)?;
            }
            Ok(Value::String(line))
        },
        ("@html", 0) => |m, input, _| {
            encode(&input, m.meter, |text, out| {
                escape(text, b"<>&'\"", &["&lt;", "&gt;", "&amp;", "&apos;", "&quot;"], out)
            })
        },
        ("@uri", 0) => |m, input, _| {
            encode(&input, m.meter, |text, out| {
                for &byte in text {
                    match byte.is_ascii_alphanumeric() || b"-_.~".contains(&byte) {
                        true => out.push(byte),
                        false => write!(out, "%{byte:02X}").unwrap_or_default(),
                    }
                }
            })
        },
        ("@base64", 0) => {
            |m, input, _| encode(&input, m.meter, |text, out| *out = STANDARD.encode(text).into())
        }
        ("@base64d", 0) => |m, input, _| {
            let text = to_text(&input, m.meter)?;
            let Ok(bytes) = STANDARD_NO_PAD.decode(show(&text).trim_end().trim_end_matches('=')) else {
                throw!("{input} is not valid base64 data")
            };
            Ok(Value::String(read::valid(&bytes)))
        },
        ("test", 2) => |_, input, it| Ok(Search::new(&input, it)?.regex.is_match(input.text()?)?.into()),
        ("_matches", 2) => |m, input, it| Search::new(&input, it)?.matches(m.meter),
        ("_pieces", 2) => |m, input, it| Search::new(&input, it)?.pieces(m.meter),
        _ => return None,
    })
}

/// A string itself, and anything else as JSON.
pub(super) fn to_text(value: &Value, meter: &Meter) -> Step<Text> {
    Ok(if let Value::String(text) = value { text.clone() } else { write::compact(value, meter)?.into() })
}

pub(super) fn split(text: &[u8], separator: &[u8], meter: &Meter) -> Step<Value> {
    if separator.is_empty() || text.is_empty() {
        meter.fits(text.len() * size_of::<Value>())?;
        return Ok(chars(text).map(Value::from).collect());
    }
    let (mut pieces, mut start) = (List::default(), 0);
    for end in memmem::find_iter(text, separator).chain([text.len()]) {
        pieces.push(text[start..end].into());
        start = end + separator.len();
        meter.check()?;
    }
    Ok(pieces.into())
}

fn strip(input: Value, part: &Value, strip: for<'a> fn(&'a [u8], &[u8]) -> Option<&'a [u8]>) -> Value {
    match (&input, part) {
        (Value::String(text), Value::String(part)) if let Some(rest) = strip(text, part) => rest.into(),
        _ => input,
    }
}

/// `string` writes those that are strings. Null is nothing.
fn join<'a>(
    values: impl Iterator<Item = &'a Value>,
    separator: &[u8],
    meter: &Meter,
    string: fn(&[u8], &mut Vec<u8>),
) -> Step<Value> {
    let mut line = Vec::new();
    for (at, value) in values.enumerate() {
        line.extend_from_slice(if at > 0 { separator } else { b"" });
        match value {
            Value::Null => {}
            Value::String(text) => string(text, &mut line),
            Value::Array(_) | Value::Object(_) => throw!("{value} cannot be joined into a line"),
            _ => line.extend(write::compact(value, meter)?),
        }
        meter.fits(line.len())?;
    }
    Ok(line.into())
}

fn encode(value: &Value, meter: &Meter, encode: fn(&[u8], &mut Vec<u8>)) -> Step<Value> {
    let (text, mut encoded) = (to_text(value, meter)?, Vec::new());
    meter.fits(3 * text.len())?;
    encode(&text, &mut encoded);
    Ok(encoded.into())
}

fn quote(text: &[u8], mark: u8, escaped: &[u8], out: &mut Vec<u8>) {
    out.push(mark);
    escape(text, &[mark], &[&show(escaped)], out);
    out.push(mark);
}

fn escape(text: &[u8], special: &[u8], replacements: &[&str], out: &mut Vec<u8>) {
    for byte in text {
        match special.iter().position(|it| it == byte) {
            Some(at) => out.extend_from_slice(replacements[at].as_bytes()),
            None => out.push(*byte),
        }
    }
}

struct Search<'a> {
    text: &'a [u8],
    pattern: Text,
    regex: Regex,
    is_global: bool,
    skips_empty: bool,
}

impl<'a> Search<'a> {
    /// The arguments are a pattern and flags, or an array of both.
    fn new(input: &'a Value, arguments: &[Value]) -> Step<Self> {
        let Value::String(text) = input else { throw!("{input} cannot be matched, as it is not a string") };
        let (pattern, letters) = match (arguments[0].list().unwrap_or(arguments), &arguments[0]) {
            ([pattern, Value::Null] | [pattern], _) => (pattern.text()?, &[][..]),
            ([pattern, letters], _) => (pattern.text()?, &**letters.text()?),
            (_, other) => throw!("{other} is not a pattern and its flags"),
        };
        if !letters.iter().all(|letter| b"gixnps".contains(letter)) {
            throw!("{} is not a valid modifier string", show(letters));
        }
        let inline = |letter: u8, flag: &'static [u8]| if letters.contains(&letter) { flag } else { b"" };
        let source = [inline(b'x', b"(?x)"), inline(b'p', b"(?s)"), pattern].concat();
        let flags = Flags { ignore_case: letters.contains(&b'i'), ..Flags::default() };
        let regex = Regex::new(&source, Syntax::Perl, flags)
            .context(|| format!("{} is not a valid regex", show(pattern)))?;
        let (is_global, skips_empty) = (letters.contains(&b'g'), letters.contains(&b'n'));
        Ok(Self { text, pattern: pattern.clone(), regex, is_global, skips_empty })
    }

    fn each(&self, meter: &Meter, mut found: impl FnMut(Range<usize>, &Captures) -> Step) -> Step {
        let (mut at, mut captures) = (0, Captures::default());
        while at <= self.text.len()
            && let Some(range) = self.regex.captures_at(self.text, at, &mut captures)?
        {
            at = range.end + if range.is_empty() { first_char(&self.text[range.end..]).1.max(1) } else { 0 };
            meter.check()?;
            if !(self.skips_empty && range.is_empty()) {
                found(range, &captures)?;
                if !self.is_global {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Each named group's number and name.
    fn names(&self) -> Vec<(usize, &[u8])> {
        let named = |at: usize| {
            let name = self.pattern[at + 1..].split(|&byte| byte == b'>').next()?;
            Some((self.regex.group_named(&show(name))?, name))
        };
        memchr::memchr_iter(b'<', &self.pattern).filter_map(named).collect()
    }

    fn matches(&self, meter: &Meter) -> Step<Value> {
        let (names, mut list, mut at, mut characters) = (self.names(), List::default(), 0, 0);
        self.each(meter, |whole, captures| {
            (at, characters) = (whole.start, characters + char_count(&self.text[at..whole.start]));
            let describe = |range: Option<Range<usize>>, last: (&'static str, Value)| {
                let offset = |start: usize| match self.text.get(at..start) {
                    Some(between) => characters + char_count(between),
                    None => char_count(&self.text[..start]),
                };
                let text = range.clone().map(|range| &self.text[range]);
                Value::object([
                    ("offset", range.map_or(-1.0, |range| offset(range.start) as f64).into()),
                    ("length", text.map_or(0, char_count).into()),
                    ("string", text.map(Value::from).unwrap_or_default()),
                    last,
                ])
            };
            meter.fits(whole.len().saturating_mul(self.regex.group_count()))?;
            let name =
                |group| names.iter().find(|it| it.0 == group).map(|it| it.1.into()).unwrap_or_default();
            let groups = (1..=self.regex.group_count())
                .map(|group| describe(captures.get(group), ("name", name(group))));
            list.push(describe(Some(whole), ("captures", groups.collect())));
            Ok(())
        })?;
        Ok(list.into())
    }

    /// The text between matches, and for each match an object of its named groups.
    fn pieces(&self, meter: &Meter) -> Step<Value> {
        let (names, mut list, mut copied) = (self.names(), List::default(), 0);
        self.each(meter, |whole, captures| {
            meter.fits(whole.len().saturating_mul(names.len()))?;
            let text = |group| captures.get(group).map(|range| self.text[range].into()).unwrap_or_default();
            list.push(self.text[copied.min(whole.start)..whole.start].into());
            list.push(names.iter().map(|it| (it.1.into(), text(it.0))).collect::<Entries>().into());
            copied = whole.end;
            Ok(())
        })?;
        list.push(self.text[copied..].into());
        Ok(list.into())
    }
}
