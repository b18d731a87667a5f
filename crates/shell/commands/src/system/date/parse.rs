//! Dates as people write them: a calendar date, a time, a zone, a weekday and relative items, in any order.

use jiff::civil::{Date, Time};
use jiff::tz::{Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, ZonedDateTime};

const MONTHS: &str = "january february march april may june july august september october november december";
const WEEKDAYS: &str = "sunday monday tuesday wednesday thursday friday saturday";
/// With their offsets in minutes.
const ZONES: &[(&str, i64)] = &[
    ("z", 0),
    ("ut", 0),
    ("utc", 0),
    ("gmt", 0),
    ("bst", 60),
    ("cet", 60),
    ("cest", 120),
    ("eet", 120),
    ("eest", 180),
    ("msk", 180),
    ("ist", 330),
    ("jst", 540),
    ("kst", 540),
    ("est", -300),
    ("edt", -240),
    ("cst", -360),
    ("cdt", -300),
    ("mst", -420),
    ("mdt", -360),
    ("pst", -480),
    ("pdt", -420),
    ("hst", -600),
];
const LONGEST: usize = 1000;

#[derive(Clone, Copy, PartialEq)]
enum Token<'a> {
    Number(Number<'a>),
    Word(&'a str),
    Mark(u8),
}

#[derive(Clone, Copy, PartialEq)]
struct Number<'a> {
    /// With its sign.
    value: i64,
    signed: bool,
    digits: &'a str,
}

#[derive(Default)]
struct Items {
    year: Option<i64>,
    month_and_day: Option<(i64, i64)>,
    time: Option<Time>,
    offset_minutes: Option<i64>,
    /// Which one, where 0 is the coming one or today, and the day from Sunday.
    weekday: Option<(i64, i64)>,
    /// Months, days and seconds.
    relative: Option<[i64; 3]>,
}

pub(crate) fn parse_date(text: &str, now: &ZonedDateTime) -> Option<ZonedDateTime> {
    let (shown_in, text) = (now.time_zone().clone(), Some(text.trim()).filter(|it| it.len() < LONGEST)?);
    if let Some(seconds) = text.strip_prefix('@') {
        let (whole, fraction) = seconds.split_once('.').unwrap_or((seconds, "0"));
        let sign = if whole.starts_with('-') { -1 } else { 1 };
        let time = Timestamp::new(whole.parse().ok()?, sign * nanoseconds(fraction)?).ok()?;
        return Some(time.to_zoned_datetime(shown_in));
    }
    let (zone, text) = match text.strip_prefix("TZ=\"").and_then(|rest| rest.split_once('"')) {
        Some((name, rest)) => (super::named_zone(name), rest),
        None => (shown_in.clone(), text),
    };
    let text = text.to_ascii_lowercase();
    let (tokens, mut items) = (tokens(&text)?, Items::default());
    let mut rest = &tokens[..];
    while !rest.is_empty() {
        rest = items.take(rest)?;
    }
    Some(items.resolve(&now.timestamp().to_zoned_datetime(zone))?.to_zoned_datetime(shown_in))
}

fn nanoseconds(fraction: &str) -> Option<i32> {
    format!("{fraction:0<9.9}").parse().ok()
}

fn tokens(mut text: &str) -> Option<Vec<Token<'_>>> {
    let mut tokens = Vec::new();
    while let Some(first) = text.bytes().next() {
        let signed = b"+-".contains(&first);
        let body = if signed { text[1..].trim_start() } else { text };
        let (digits, after_digits) = body.split_at(body.bytes().take_while(u8::is_ascii_digit).count());
        let (word, after_word) = text.split_at(text.bytes().take_while(u8::is_ascii_alphabetic).count());
        text = if !digits.is_empty() {
            let value =
                digits.parse::<i64>().ok().filter(|&it| it < 1 << 40)? * if first == b'-' { -1 } else { 1 };
            tokens.push(Token::Number(Number { value, signed, digits }));
            after_digits
        } else if !word.is_empty() {
            tokens.push(Token::Word(word));
            after_word.strip_prefix('.').unwrap_or(after_word)
        } else {
            tokens.extend((!signed && !first.is_ascii_whitespace()).then_some(Token::Mark(first)));
            text.get(1..)?
        };
    }
    Some(tokens)
}

/// The place of a name, or of its first three or more letters.
fn position(names: &str, word: &str) -> Option<i64> {
    names.split(' ').position(|name| word.len() >= 3 && name.starts_with(word)).map(|at| at as i64)
}

/// Months, days and seconds.
fn unit(word: &str) -> Option<[i64; 3]> {
    Some(match word.strip_suffix('s').unwrap_or(word) {
        "year" => [12, 0, 0],
        "month" => [1, 0, 0],
        "fortnight" => [0, 14, 0],
        "week" => [0, 7, 0],
        "day" => [0, 1, 0],
        "hour" => [0, 0, 3600],
        "minute" | "min" => [0, 0, 60],
        "second" | "sec" => [0, 0, 1],
        _ => return None,
    })
}

fn ordinal(word: &str) -> Option<i64> {
    ["last", "this", "next"]
        .iter()
        .position(|&it| it == word)
        .map(|at| at as i64 - 1)
        .or((word == "first").then_some(1))
}

type Rest<'t, 'a> = Option<&'t [Token<'a>]>;

impl Items {
    /// Takes one item, and gives what follows it.
    fn take<'t, 'a>(&mut self, tokens: &'t [Token<'a>]) -> Rest<'t, 'a> {
        use Token::{Mark, Number as N, Word};
        match tokens {
            [N(count), Word(word), rest @ ..] if let Some(unit) = unit(word) => {
                self.shift(count.value, unit, rest)
            }
            [N(hour), Mark(b':'), N(minute), rest @ ..] if !hour.signed => {
                self.clock(hour.value, minute.value, rest)
            }
            [N(hour), Word("am" | "pm"), ..] => self.clock(hour.value, 0, &tokens[1..]),
            [N(year), N(month), N(day), rest @ ..] if !year.signed && month.value < 0 && day.value < 0 => {
                self.date(Some(year), -month.value, -day.value, rest)
            }
            [N(a), Mark(b'/'), N(b), Mark(b'/'), N(c), rest @ ..] => match a.digits.len() {
                4.. => self.date(Some(a), b.value, c.value, rest),
                _ => self.date(Some(c), a.value, b.value, rest),
            },
            [N(month), Mark(b'/'), N(day), rest @ ..] => self.date(None, month.value, day.value, rest),
            [N(day), Word(word), rest @ ..] | [Word(word), N(day), rest @ ..]
                if let Some(month) = position(MONTHS, word) =>
            {
                self.date(None, month + 1, day.value.abs(), rest)
            }
            [N(number), rest @ ..] => match number.digits.len() {
                _ if self.month_and_day.is_some()
                    && self.year.is_none()
                    && (self.time.is_some() || number.digits.len() > 2) =>
                {
                    self.year = Some(number.value.abs());
                    Some(rest)
                }
                _ if number.signed => None,
                length @ 5.. => {
                    let year = Number {
                        value: number.value / 10000,
                        digits: &number.digits[..length - 4],
                        ..*number
                    };
                    self.date(Some(&year), number.value / 100 % 100, number.value % 100, rest)
                }
                3.. => self.clock(number.value / 100, number.value % 100, rest),
                _ => self.clock(number.value, 0, rest),
            },
            [Word(first), Word(word), rest @ ..] if let Some(count) = ordinal(first) => match unit(word) {
                Some(unit) => self.shift(count, unit, rest),
                None => self.weekday.replace((count, position(WEEKDAYS, word)?)).is_none().then_some(rest),
            },
            [Word("now" | "today"), rest @ ..] => self.shift(0, [0; 3], rest),
            [Word("tomorrow"), rest @ ..] => self.shift(1, [0, 1, 0], rest),
            [Word("yesterday"), rest @ ..] => self.shift(-1, [0, 1, 0], rest),
            [Word("t") | Mark(b','), rest @ ..] => Some(rest),
            [Word(word), rest @ ..] if let Some(unit) = unit(word) => self.shift(1, unit, rest),
            [Word(word), rest @ ..] if let Some(day) = position(WEEKDAYS, word) => {
                self.weekday.replace((0, day)).is_none().then_some(rest)
            }
            [Word(word), rest @ ..] => {
                self.offset_minutes = Some(ZONES.iter().find(|zone| zone.0 == *word)?.1);
                if matches!(rest, [N(_), Word(word), ..] if unit(word).is_some()) {
                    Some(rest)
                } else {
                    self.offset(rest)
                }
            }
            _ => None,
        }
    }

    fn shift<'t, 'a>(&mut self, count: i64, unit: [i64; 3], rest: &'t [Token<'a>]) -> Rest<'t, 'a> {
        let (count, rest) =
            rest.strip_prefix(&[Token::Word("ago")]).map_or((count, rest), |rest| (-count, rest));
        self.relative
            .get_or_insert_default()
            .iter_mut()
            .zip(unit)
            .for_each(|(sum, unit)| *sum += count * unit);
        Some(rest)
    }

    fn date<'t, 'a>(
        &mut self,
        year: Option<&Number>,
        month: i64,
        day: i64,
        rest: &'t [Token<'a>],
    ) -> Rest<'t, 'a> {
        self.year = year.map(|year| match (year.digits.len(), year.value) {
            (2, value @ ..69) => value + 2000,
            (2, value) => value + 1900,
            (_, value) => value,
        });
        self.month_and_day.replace((month, day)).is_none().then_some(rest)
    }

    fn clock<'t, 'a>(&mut self, mut hour: i64, minute: i64, rest: &'t [Token<'a>]) -> Rest<'t, 'a> {
        use Token::{Mark, Number as N, Word};
        let (second, fraction, mut rest) = match rest {
            [Mark(b':'), N(second), Mark(b'.' | b','), N(fraction), rest @ ..] => {
                (second.value, fraction.digits, rest)
            }
            [Mark(b':'), N(second), rest @ ..] => (second.value, "0", rest),
            _ => (0, "0", rest),
        };
        if let [Word(half @ ("am" | "pm")), after @ ..] = rest {
            hour =
                Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + if *half == "pm" { 12 } else { 0 };
            rest = after;
        } else {
            // As with GNU, a signed number straight after a time is its zone, even in `12:00 +1 day`.
            rest = self.offset(rest)?;
        }
        let time = Time::new(
            hour.try_into().ok()?,
            minute.try_into().ok()?,
            second.try_into().ok()?,
            nanoseconds(fraction)?,
        );
        self.time.replace(time.ok()?).is_none().then_some(rest)
    }

    /// Takes `+HH`, `+HHMM` or `+HH:MM`, if it is next.
    fn offset<'t, 'a>(&mut self, tokens: &'t [Token<'a>]) -> Rest<'t, 'a> {
        let [Token::Number(number @ Number { signed: true, value, .. }), rest @ ..] = tokens else {
            return Some(tokens);
        };
        let (minutes, rest) = match rest {
            [Token::Mark(b':'), Token::Number(minutes), rest @ ..] => {
                (value * 60 + minutes.value * if *value < 0 { -1 } else { 1 }, rest)
            }
            _ if number.digits.len() <= 2 => (value * 60, rest),
            _ => (value / 100 * 60 + value % 100, rest),
        };
        *self.offset_minutes.get_or_insert(0) += minutes;
        (minutes.abs() <= 24 * 60).then_some(rest)
    }

    fn resolve(&self, now: &ZonedDateTime) -> Option<Timestamp> {
        let days = |count: i64| Some(SignedDuration::from_secs(count.checked_mul(86400)?));
        let zone = match self.offset_minutes {
            Some(minutes) => TimeZone::fixed(Offset::from_seconds(i32::try_from(minutes * 60).ok()?).ok()?),
            None => now.time_zone().clone(),
        };
        let keeps_time = self.relative.is_some() && self.month_and_day.is_none() && self.weekday.is_none();
        let [months, day_count, seconds] = self.relative.unwrap_or_default();
        if keeps_time && self.time.is_none() && self.offset_minutes.is_none() && [months, day_count] == [0, 0]
        {
            return now.timestamp().checked_add(SignedDuration::from_secs(seconds)).ok();
        }
        let year = self.year.unwrap_or(now.year().into());
        let (month, day) = self.month_and_day.unwrap_or((now.month().into(), now.day().into()));
        let mut date = Date::new(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?).ok()?;
        if let Some((ordinal, wanted)) = self.weekday.filter(|_| self.month_and_day.is_none()) {
            let ahead = (wanted - i64::from(date.weekday().to_sunday_zero_offset())).rem_euclid(7);
            date =
                date.checked_add(days(ahead + 7 * (ordinal - i64::from(ordinal > 0 && ahead > 0)))?).ok()?;
        }
        // A day that the month lacks runs over into the next.
        let month = i64::from(date.year()) * 12 + i64::from(date.month()) - 1 + months;
        let first =
            Date::new(month.div_euclid(12).try_into().ok()?, month.rem_euclid(12) as i8 + 1, 1).ok()?;
        let date = first.checked_add(days(i64::from(date.day()) - 1 + day_count)?).ok()?;
        let time = self.time.unwrap_or(if keeps_time { now.time() } else { Time::MIN });
        zone.to_timestamp(date.to_datetime(time)).ok()?.checked_add(SignedDuration::from_secs(seconds)).ok()
    }
}
