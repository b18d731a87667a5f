//! The built-in functions.

use std::ops::Range;

use jiff::tz::TimeZone;
use memchr::memmem;
use strands_shell_kit::printf::{Conversion, Piece, pieces};
use strands_shell_kit::regex::{Captures, Regex};
use strands_shell_kit::text::{lower, map_chars, parse, push_char};
use strands_shell_kit::{Error, Result, fail};

use super::machine::{Machine, Step};
use super::record::Splitter;
use super::tree::{Builtin, Expression, Place, slot};
use super::value::{Array, Key, Value, write_number};
use crate::heap::Charge;
use crate::locale::Locale;
use crate::system::date;

impl Machine<'_, '_> {
    /// The parser has checked how many arguments there are.
    #[inline(never)]
    pub(super) fn builtin(&mut self, builtin: Builtin, arguments: &[Expression]) -> Step<Value> {
        let locale = self.program.locale;
        let value = match builtin {
            Builtin::Length => match &arguments[0] {
                field @ Expression::Get(Place::Field(_)) => {
                    self.with_bytes(field, |text| locale.count(text))?.into()
                }
                other => match self.argument(other)? {
                    Value::Array(array) => array.borrow().entries.len().into(),
                    value => locale.count(&self.to_text(value)).into(),
                },
            },
            Builtin::Substr => {
                let (text, start) = (self.text(&arguments[0])?, self.number(&arguments[1])?);
                let length = arguments.get(2).map_or(Ok(f64::INFINITY), |it| self.number(it))?;
                let rest = &text[locale.offset(&text, (start - 1.0) as usize)..];
                Value::String(rest[..locale.offset(rest, length as usize)].into())
            }
            Builtin::Index => {
                let (mut text, mut wanted) = (self.text(&arguments[0])?, self.text(&arguments[1])?);
                if self.ignore_case {
                    (text, wanted) = (map_chars(&text, lower).into(), map_chars(&wanted, lower).into());
                }
                memmem::find(&text, &wanted).map_or(0, |at| locale.count(&text[..at]) + 1).into()
            }
            Builtin::Split | Builtin::Patsplit => {
                self.split(matches!(builtin, Builtin::Patsplit), arguments)?
            }
            Builtin::Sub | Builtin::Gsub => self.substitute(matches!(builtin, Builtin::Gsub), arguments)?,
            Builtin::Gensub => self.gensub(arguments)?,
            Builtin::Match => self.find(arguments)?,
            Builtin::Sprintf => {
                let mut text = self.buffer();
                self.format(arguments, &mut text)?;
                self.string(text)?
            }
            Builtin::Case(map) => {
                let quick =
                    if map('a') == 'a' { <[u8]>::to_ascii_lowercase } else { <[u8]>::to_ascii_uppercase };
                let mapped = |text: &[u8]| {
                    if locale == Locale::Bytes || text.is_ascii() {
                        quick(text)
                    } else {
                        map_chars(text, map)
                    }
                };
                Value::String(self.with_bytes(&arguments[0], mapped)?.into())
            }
            Builtin::Math(function) => Value::Number(function(self.number(&arguments[0])?)),
            _ => self.uncommon(builtin, arguments)?,
        };
        Ok(self.meter.fits(value.bytes().len()).map(|()| value)?)
    }

    #[inline(never)]
    fn uncommon(&mut self, builtin: Builtin, arguments: &[Expression]) -> Step<Value> {
        if let Builtin::Sort { keys } = builtin {
            return self.sort(keys, arguments);
        }
        let values = arguments.iter().map(|it| self.argument(it)).collect::<Step<Vec<_>>>()?;
        let first = self.to_text(values.first().cloned().unwrap_or_default());
        let now = || jiff::Timestamp::now().as_second() as f64;
        Ok(Value::Number(match builtin {
            Builtin::Atan2 => values[0].number().atan2(values[1].number()),
            Builtin::Bits(combine) => {
                values.iter().map(|it| it.number() as u64).reduce(combine).unwrap_or(0) as f64
            }
            Builtin::Rand => self.random.0.f64(),
            Builtin::Srand => {
                let seed = values.first().map_or_else(now, Value::number);
                std::mem::replace(&mut self.random, (fastrand::Rng::with_seed(seed as u64), seed)).1
            }
            Builtin::Strtonum => match first.trim_ascii() {
                [b'0', b'x' | b'X', digits @ ..] => in_radix(digits, 16),
                digits @ [b'0', ..] if digits.iter().all(|it| matches!(it, b'0'..=b'7')) => {
                    in_radix(digits, 8)
                }
                _ => values[0].number(),
            },
            Builtin::System => self.system(&first)?.into(),
            Builtin::Close => self.close(&first)?.into(),
            Builtin::Fflush => self.flush().map(|()| 0.0)?,
            Builtin::Systime => now(),
            Builtin::Strftime => {
                let time = jiff::Timestamp::from_second(values.get(1).map_or_else(now, Value::number) as i64);
                let zone = self.time_zone(values.get(2));
                let format = if values.is_empty() { &b"%a %b %e %H:%M:%S %Z %Y"[..] } else { &first };
                self.meter.fits(format.len().saturating_mul(64))?;
                let mut text = self.buffer();
                date::format_date(&mut text, format, &time.map_err(Error::new)?.to_zoned_datetime(zone));
                return self.string(text);
            }
            Builtin::Mktime => make_time(&first, self.time_zone(values.get(1))).map_or(-1.0, |it| it as f64),
            Builtin::Isarray => matches!(values[0], Value::Array(_)).into(),
            _ => {
                let name = match &values[0] {
                    Value::Array(_) => "array",
                    Value::Unset => "untyped",
                    Value::Number(_) => "number",
                    input if input.as_numeric().is_some() => "strnum",
                    _ => "string",
                };
                return Ok(Value::String(name.into()));
            }
        }))
    }

    fn time_zone(&self, wants_utc: Option<&Value>) -> TimeZone {
        if wants_utc.is_some_and(Value::is_true) { TimeZone::UTC } else { date::zone(self.cx) }
    }

    /// The array that an argument names, emptied.
    fn cleared(&mut self, argument: Option<&Expression>) -> Step<Option<Array>> {
        let Some(Expression::Get(place)) = argument else { return Ok(None) };
        let array = self.array(place)?;
        array.borrow_mut().entries.clear();
        Ok(Some(array))
    }

    fn split(&mut self, by_content: bool, arguments: &[Expression]) -> Step<Value> {
        let text = self.text(&arguments[0])?;
        let default = Expression::Get(Place::Global(if by_content { slot::FPAT } else { slot::FS }));
        let splitter = match arguments.get(2).unwrap_or(&default) {
            pattern if by_content => Splitter::Content(self.regex(pattern)?),
            _ if self.is_csv && arguments.len() == 2 => Splitter::Csv,
            pattern @ Expression::Regex(_) => Splitter::Separator(self.regex(pattern)?),
            separator => self.text(separator).and_then(|separator| self.splitter(&separator))?,
        };
        let (array, separators) =
            (self.cleared(arguments.get(1))?.unwrap_or_default(), self.cleared(arguments.get(3))?);
        let (mut bounds, mut resume, mut done) = (Vec::<Range<usize>>::with_capacity(16), Some(0), 0);
        while let Some(at) = resume {
            resume = splitter.split(&text, at, &mut bounds, done + 4096)?;
            for index in done..bounds.len() {
                array.borrow_mut().push(splitter.value(&text[bounds[index].clone()]));
                if let Some(separators) = separators.as_ref().filter(|_| index > 0) {
                    separators
                        .borrow_mut()
                        .push(Value::Input(text[bounds[index - 1].end..bounds[index].start].into()));
                }
            }
            done = bounds.len();
            self.meter.fits(done * size_of::<Value>())?;
        }
        Ok(done.into())
    }

    fn substitute(&mut self, global: bool, arguments: &[Expression]) -> Step<Value> {
        let (regex, template) = (self.regex(&arguments[0])?, self.text(&arguments[1])?);
        let address =
            if let Expression::Get(place) = &arguments[2] { Some(self.address(place)?) } else { None };
        let text = match &address {
            Some(address) => self.load(address)?,
            None => self.value(&arguments[2])?,
        };
        let (text, mut changed) = (self.to_text(text), self.buffer());
        let count = self.replace(&regex, &text, (!global).then_some(1), &mut changed, |found, out| {
            let mut rest = &template[..];
            while !rest.is_empty() {
                let (piece, length): (&[u8], _) = match rest {
                    [b'\\', b'\\', b'\\', b'&' | b'\\', ..] => (&rest[2..4], 4),
                    [b'\\', b'\\', b'&', ..] => (b"\\", 2),
                    [b'\\', b'&', ..] => (b"&", 2),
                    [b'&', ..] => (&text[found.clone()], 1),
                    _ => (&rest[..1], 1),
                };
                out.extend_from_slice(piece);
                self.meter.fits(out.len())?;
                rest = &rest[length..];
            }
            Ok(())
        })?;
        let changed = self.string(changed)?;
        if let Some(address) = address.filter(|_| count > 0) {
            self.store(address, changed)?;
        }
        Ok(count.into())
    }

    fn gensub(&mut self, arguments: &[Expression]) -> Step<Value> {
        let (regex, template) = (self.regex(&arguments[0])?, self.text(&arguments[1])?);
        let (which, text) = (self.value(&arguments[2])?, self.text(&arguments[3])?);
        let only = (!matches!(which.bytes(), [b'g' | b'G', ..])).then(|| which.number().max(1.0) as usize);
        let (mut changed, mut captures) = (self.buffer(), Captures::default());
        let count = self.replace(&regex, &text, only, &mut changed, |found, out| {
            regex.captures_at(&text, found.start, &mut captures)?;
            let mut rest = &template[..];
            while !rest.is_empty() {
                let (piece, length) = match rest {
                    [b'\\', digit @ b'0'..=b'9', ..] => (captures.text((digit - b'0').into(), &text), 2),
                    [b'\\', _, ..] => (&rest[1..2], 2),
                    [b'&', ..] => (&text[found.clone()], 1),
                    _ => (&rest[..1], 1),
                };
                out.extend_from_slice(piece);
                self.meter.fits(out.len())?;
                rest = &rest[length..];
            }
            Ok(())
        })?;
        if count == 0 { Ok(Value::String(text)) } else { self.string(changed) }
    }

    /// Replaces every match, or `only` the one of that number. `out` is left empty if there is none.
    fn replace(
        &self,
        regex: &Regex,
        text: &[u8],
        only: Option<usize>,
        out: &mut Vec<u8>,
        mut replacement: impl FnMut(Range<usize>, &mut Vec<u8>) -> Result<()>,
    ) -> Result<usize> {
        let (mut count, mut copied) = (0, 0);
        for (number, found) in (1..=only.unwrap_or(usize::MAX)).zip(regex.find_iter(text)) {
            let found = self.meter.budget.check().and(found)?;
            if only.is_none_or(|only| only == number) {
                out.extend_from_slice(&text[copied..found.start]);
                (count, copied) = (count + 1, found.end);
                replacement(found, out)?;
            }
        }
        if count > 0 {
            out.extend_from_slice(&text[copied..]);
        }
        Ok(count)
    }

    fn find(&mut self, arguments: &[Expression]) -> Step<Value> {
        let (text, regex) = (self.text(&arguments[0])?, self.regex(&arguments[1])?);
        let locale = self.program.locale;
        let measure =
            |range: Range<usize>| (locale.count(&text[..range.start]) + 1, locale.count(&text[range]));
        let found = match self.cleared(arguments.get(2))? {
            None => regex.find_at(&text, 0)?,
            Some(array) => {
                let (mut captures, mut array) = (Captures::default(), array.borrow_mut());
                let found = regex.captures_at(&text, 0, &mut captures)?;
                for (group, range) in (0..=regex.group_count()).filter_map(|it| Some((it, captures.get(it)?)))
                {
                    self.meter.fits(range.len())?;
                    *array.slot(Key::Integer(group as i64)) = Value::Input(text[range.clone()].into());
                    let (start, length) = measure(range);
                    for (name, number) in [("start", start), ("length", length)] {
                        let mut digits = itoa::Buffer::new();
                        let key = [
                            digits.format(group).as_bytes(),
                            self.globals[slot::SUBSEP].bytes(),
                            name.as_bytes(),
                        ];
                        *array.slot(Key::Text(key.concat().into())) = number.into();
                    }
                }
                found
            }
        };
        let (start, length) = found.map(measure).map_or((0, -1.0), |(start, length)| (start, length as f64));
        (self.globals[slot::RSTART], self.globals[slot::RLENGTH]) = (start.into(), Value::Number(length));
        Ok(start.into())
    }

    fn sort(&mut self, keys: bool, arguments: &[Expression]) -> Step<Value> {
        let Expression::Get(place) = &arguments[0] else { fail!("asort: first argument is not an array") };
        let default = if keys { "@ind_str_asc" } else { "@val_type_asc" };
        let order = arguments.get(2).map_or(Ok(default.into()), |order| self.text(order))?;
        let source = self.array(place)?;
        let entries = self.sorted(&source, &order)?;
        let (count, target) =
            (entries.len(), self.cleared(arguments.get(1).or(arguments.first()))?.unwrap_or_default());
        for (key, value) in entries {
            if !keys && arguments.len() > 1 && matches!(value, Value::Array(_)) {
                fail!("asort: cannot copy an array of arrays");
            }
            target.borrow_mut().push(if keys { key.into_value() } else { value });
        }
        Ok(self.meter.check().map(|()| count.into())?)
    }

    /// `printf` and `sprintf`.
    pub(super) fn format(&mut self, arguments: &[Expression], out: &mut Vec<u8>) -> Step<()> {
        let (format, mut arguments) = (self.text(&arguments[0])?, arguments[1..].iter());
        for piece in pieces(&format) {
            let conversion = match piece? {
                Piece::Text(text) => {
                    out.extend_from_slice(text);
                    continue;
                }
                Piece::Conversion(conversion) if b"cdiouxXeEfFgGaAs".contains(&conversion.letter) => {
                    conversion
                }
                Piece::Conversion(unknown) => {
                    out.push(b'%');
                    out.extend(Some(unknown.letter).filter(|letter| !b"\0%".contains(letter)));
                    continue;
                }
            };
            let _charge = (out.len() > 4096).then(|| Charge::new(out.len()));
            let mut next = || match arguments.next() {
                Some(argument) => self.value(argument),
                None => fail!("not enough arguments to satisfy format string"),
            };
            let mut star =
                |is_starred: bool| is_starred.then(|| next().map(|it| it.number() as i64)).transpose();
            let mut counts = [star(conversion.starred.0)?, star(conversion.starred.1)?].into_iter().flatten();
            let (conversion, value) = (conversion.resolve(|| Ok(counts.next().unwrap_or(0)))?, next()?);
            self.meter.fits(out.len() + conversion.width.max(value.bytes().len()))?;
            self.convert(conversion, value, out);
        }
        for unused in arguments {
            self.value(unused)?;
        }
        Ok(())
    }

    fn convert(&self, conversion: Conversion, value: Value, out: &mut Vec<u8>) {
        let (plain, mut text) = (Conversion { precision: None, ..conversion }, Vec::new());
        let locale = self.program.locale;
        let write = if locale == Locale::Bytes { Conversion::bytes } else { Conversion::text };
        match conversion.letter {
            b's' => write(&conversion, out, &self.to_text(value)),
            b'c' => {
                match value.as_numeric() {
                    Some(code) if locale == Locale::Bytes => text.push(code as i64 as u8),
                    Some(code) => push_char(&mut text, char::from_u32(code as u32).unwrap_or_default()),
                    None => text.extend_from_slice(&value.bytes()[..locale.offset(value.bytes(), 1)]),
                }
                write(&plain, out, &text);
            }
            letter => match value.number() {
                number if !number.is_finite() => {
                    write_number(&mut text, number, b"");
                    write(&plain, out, &text);
                }
                number if !b"diouxX".contains(&letter) => conversion.float(out, number),
                number if number.abs() < 2_f64.powi(63) => conversion.integer(out, number as i64),
                number => Conversion { letter: b'f', precision: Some(0), ..conversion }.float(out, number),
            },
        }
    }
}

fn in_radix(digits: &[u8], radix: u32) -> f64 {
    let digits = digits.iter().map_while(|&byte| char::from(byte).to_digit(radix));
    digits.fold(0.0, |sum, digit| sum * f64::from(radix) + f64::from(digit))
}

/// `YYYY MM DD HH MM SS`, of which any may be out of its range.
fn make_time(text: &[u8], zone: TimeZone) -> Option<i64> {
    let mut parts = text.split(u8::is_ascii_whitespace).filter(|it| !it.is_empty()).map(parse::<i32>);
    let mut next = || parts.next().flatten().map(i64::from);
    let mut time = jiff::civil::DateTime::new(next()?.try_into().ok()?, 1, 1, 0, 0, 0, 0).ok()?;
    time = time.checked_add(jiff::Span::new().try_months(next()? - 1).ok()?).ok()?;
    let seconds = (next()? - 1) * 86_400 + next()? * 3600 + next()? * 60 + next()?;
    time = time.checked_add(jiff::SignedDuration::from_secs(seconds)).ok()?;
    Some(time.to_zoned_datetime(zone).ok()?.timestamp().as_second())
}
