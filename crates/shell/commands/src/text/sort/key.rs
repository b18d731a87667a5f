//! Sort keys: which part of a line, and in what order.

use std::cmp::Ordering;
use std::hash::{DefaultHasher, Hash, Hasher};

use memchr::memchr;
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Result, fail};

use crate::text::records::{is_blank, span};

/// How many bytes of text one digest covers. The eighth holds the length.
pub(super) const DIGEST_BYTES: usize = 7;

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) struct Key {
    start: Position,
    end: Option<Position>,
    pub(super) separator: Option<u8>,
    order: Order,
    fold: bool,
    dictionary: bool,
    printable: bool,
    pub(super) reverse: bool,
}

/// The field counts from 0. The character counts from 1, and 0 is the field's edge.
#[derive(Clone, Copy, Default, PartialEq)]
struct Position {
    field: usize,
    character: usize,
    skip_blanks: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Order {
    #[default]
    Text,
    Numeric,
    General,
    Human,
    Month,
    Version,
    Random(u64),
}

impl Key {
    /// Reads `F[.C][OPTS][,F[.C][OPTS]]`. A key without options of its own takes the global ones.
    pub(super) fn parse(text: &[u8], global: &Self) -> Result<Self> {
        let mut key = Self { separator: global.separator, ..Self::default() };
        let mut has_options = false;
        for (index, part) in text.splitn(2, |&byte| byte == b',').enumerate() {
            let (numbers, letters) = part.split_at(span(part, |it| it.is_ascii_digit() || *it == b'.'));
            let mut numbers = numbers.splitn(2, |&byte| byte == b'.').map(parse::<usize>);
            let field = numbers.next().flatten().and_then(|field| field.checked_sub(1));
            let character = numbers.next().map_or(Some(0), |it| it.filter(|&it| it > 0 || index == 1));
            let Some((field, character)) = field.zip(character) else {
                fail!("invalid field specification '{}'", show(text));
            };
            let position = Position { field, character, skip_blanks: letters.contains(&b'b') };
            *(if index == 0 { &mut key.start } else { key.end.insert(position) }) = position;
            for &letter in letters.iter().filter(|&&letter| letter != b'b') {
                if !key.set(letter)? {
                    fail!("stray character in field spec: invalid field specification '{}'", show(text));
                }
            }
            has_options |= !letters.is_empty();
        }
        let inherit = |position| Position { skip_blanks: global.start.skip_blanks, ..position };
        Ok(if has_options {
            key
        } else {
            Self { start: inherit(key.start), end: key.end.map(inherit), ..*global }
        })
    }

    /// The whole line, byte by byte.
    pub(super) fn bytes(reverse: bool) -> Self {
        Self { reverse, ..Self::default() }
    }

    /// Applies an ordering option, and tells whether it is one.
    pub(super) fn set(&mut self, letter: u8) -> Result<bool> {
        let before = self.order;
        match letter {
            b'b' => self.start.skip_blanks = true,
            b'd' => self.dictionary = true,
            b'f' => self.fold = true,
            b'i' => self.printable = true,
            b'r' => self.reverse = true,
            b'g' => self.order = Order::General,
            b'h' => self.order = Order::Human,
            b'M' => self.order = Order::Month,
            b'n' => self.order = Order::Numeric,
            b'R' if before == Order::Text => self.order = Order::Random(fastrand::u64(..)),
            b'R' => {}
            b'V' => self.order = Order::Version,
            _ => return Ok(false),
        }
        if before != Order::Text && before != self.order {
            fail!("option '-{}' is incompatible with the order given before it", char::from(letter));
        }
        Ok(true)
    }

    #[inline]
    pub(super) fn extract<'a>(&self, line: &'a [u8]) -> &'a [u8] {
        let blanks = |at: usize, position: Position| {
            if position.skip_blanks { span(&line[at..], is_blank) } else { 0 }
        };
        let field = self.skip_fields(line, 0, self.start.field);
        let start =
            (field + blanks(field, self.start)).saturating_add(self.start.character.saturating_sub(1));
        let end = self.end.map_or(line.len(), |end| {
            let at = match end.field.checked_sub(self.start.field) {
                Some(further) => self.skip_fields(line, field, further),
                None => self.skip_fields(line, 0, end.field),
            };
            match end.character {
                0 => self.field_end(line, at),
                count => (at + blanks(at, end)).saturating_add(count).min(line.len()),
            }
        });
        &line[start.min(end)..end]
    }

    pub(super) fn compare(&self, a: &[u8], b: &[u8]) -> Ordering {
        let (a, b) = (self.extract(a), self.extract(b));
        let ordering = match self.order {
            Order::Text if !(self.fold || self.dictionary || self.printable) => a.cmp(b),
            Order::Text => self.significant(a).cmp(self.significant(b)),
            Order::Numeric => Number::new(a).compare(&Number::new(b)),
            Order::Human => {
                let (a, b) = (Number::new(a), Number::new(b));
                a.unit().cmp(&b.unit()).then_with(|| a.compare(&b))
            }
            Order::Version if self.fold => compare_versions(&a.to_ascii_uppercase(), &b.to_ascii_uppercase()),
            Order::Version => compare_versions(a, b),
            Order::General | Order::Month => self.rank(a).cmp(&self.rank(b)),
            Order::Random(_) => {
                self.rank(a).cmp(&self.rank(b)).then_with(|| self.significant(a).cmp(self.significant(b)))
            }
        };
        if self.reverse { ordering.reverse() } else { ordering }
    }

    /// A number whose order never contradicts that of keys which agree in their first `offset` bytes.
    #[inline]
    pub(super) fn digest(&self, line: &[u8], offset: usize) -> u64 {
        let key = self.extract(line);
        let digest = if self.is_text() {
            let rest = key.get(offset..).unwrap_or_default();
            let mut bytes = rest
                .first_chunk()
                .copied()
                .unwrap_or_else(|| std::array::from_fn(|at| rest.get(at).copied().unwrap_or(0)));
            if self.fold {
                bytes.make_ascii_uppercase();
            }
            u64::from_be_bytes(bytes) & !0xff | rest.len().min(DIGEST_BYTES + 1) as u64
        } else {
            self.rank(key)
        };
        if self.reverse { !digest } else { digest }
    }

    /// Whether digests cover the key piece by piece.
    pub(super) fn is_text(&self) -> bool {
        self.order == Order::Text && !self.dictionary && !self.printable
    }

    /// Whether a text key goes on after this digest.
    pub(super) fn continues(&self, digest: u64) -> bool {
        (if self.reverse { !digest } else { digest }) as u8 as usize > DIGEST_BYTES
    }

    fn rank(&self, key: &[u8]) -> u64 {
        match self.order {
            Order::Numeric => Number::new(key).rank(),
            Order::Human => {
                let number = Number::new(key);
                ((number.unit() + 16) as u64) << 58 | number.rank() >> 6
            }
            Order::General => general_rank(key),
            Order::Month => {
                let name = key.trim_ascii_start().get(..3).unwrap_or_default();
                let mut months = b"janfebmaraprmayjunjulaugsepoctnovdec".chunks(3);
                months.position(|month| month.eq_ignore_ascii_case(name)).map_or(0, |at| at as u64 + 1)
            }
            Order::Random(seed) => {
                let mut hasher = DefaultHasher::new();
                seed.hash(&mut hasher);
                self.significant(key).for_each(|byte| hasher.write_u8(byte));
                hasher.finish()
            }
            Order::Version if !self.fold => version_rank(key),
            Order::Text | Order::Version => 0,
        }
    }

    fn significant(&self, key: &[u8]) -> impl Iterator<Item = u8> {
        let counts = |byte: &&u8| match self.dictionary {
            true => byte.is_ascii_alphanumeric() || is_blank(byte),
            false => !self.printable || matches!(byte, b' '..=b'~'),
        };
        key.iter().filter(counts).map(|&byte| if self.fold { byte.to_ascii_uppercase() } else { byte })
    }

    fn skip_fields(&self, line: &[u8], mut at: usize, count: usize) -> usize {
        for _ in 0..count {
            at = self.field_end(line, at) + usize::from(self.separator.is_some());
            if at >= line.len() {
                return line.len();
            }
        }
        at
    }

    fn field_end(&self, line: &[u8], at: usize) -> usize {
        let rest = &line[at..];
        at + match self.separator {
            Some(separator) => memchr(separator, rest).unwrap_or(rest.len()),
            None => {
                let blanks = span(rest, is_blank);
                blanks + span(&rest[blanks..], |byte| !is_blank(byte))
            }
        }
    }
}

/// A decimal of any length, without the zeros that do not count.
struct Number<'a> {
    sign: i8,
    whole: &'a [u8],
    fraction: &'a [u8],
    suffix: Option<u8>,
}

impl<'a> Number<'a> {
    #[inline]
    fn new(text: &'a [u8]) -> Self {
        let text = &text[span(text, is_blank)..];
        let (sign, text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
        let text = &text[span(text, |&byte| byte == b'0')..];
        let (whole, rest) = text.split_at(span(text, u8::is_ascii_digit));
        let (fraction, rest) = rest
            .strip_prefix(b".")
            .map_or((&rest[..0], rest), |it| it.split_at(span(it, u8::is_ascii_digit)));
        let fraction = &fraction[..fraction.iter().rposition(|&byte| byte != b'0').map_or(0, |at| at + 1)];
        let sign = if whole.is_empty() && fraction.is_empty() { 0 } else { sign };
        Self { sign, whole, fraction, suffix: rest.first().copied() }
    }

    fn compare(&self, other: &Self) -> Ordering {
        let size = |it: &Self| (it.whole.len(), it.whole, it.fraction);
        let magnitude = size(self).cmp(&size(other));
        self.sign.cmp(&other.sign).then(if self.sign < 0 { magnitude.reverse() } else { magnitude })
    }

    /// The sign, then the length of the whole part, then the first 16 digits.
    fn rank(&self) -> u64 {
        let digits = self.whole.iter().chain(self.fraction).take(16);
        let (leading, count) =
            digits.fold((0, 0), |(value, count), digit| (value * 10 + u64::from(digit - b'0'), count + 1));
        let magnitude = match self.whole.len() {
            length @ ..255 => ((length as u64) << 54) | (leading * 10_u64.pow(16 - count)),
            _ => 255 << 54,
        };
        if self.sign < 0 { (1 << 63) - magnitude } else { (1 << 63) + magnitude }
    }

    fn unit(&self) -> i8 {
        let suffix = self.suffix.map(|it| if it == b'k' { b'K' } else { it });
        b"KMGTPEZY".iter().position(|&unit| Some(unit) == suffix).map_or(0, |at| (at as i8 + 1) * self.sign)
    }
}

/// What is no number, then NaN, then the numbers.
fn general_rank(key: &[u8]) -> u64 {
    let key = key.trim_ascii_start();
    let length =
        span(key, |it| it.is_ascii_digit() || b"+-.einfa".contains(&it.to_ascii_lowercase())).min(400);
    match (1..=length).rev().find_map(|end| parse::<f64>(&key[..end])) {
        None => 0,
        Some(value) if value.is_nan() => 1,
        Some(value) if value < 0.0 => !value.to_bits(),
        Some(value) => value.to_bits() | 1 << 63,
    }
}

/// The order of `sort -V` and `ls -v`: runs of digits count as numbers, and suffixes only break ties.
pub(crate) fn compare_versions(a: &[u8], b: &[u8]) -> Ordering {
    class(a).cmp(&class(b)).then_with(|| compare_runs(stem(a), stem(b))).then_with(|| compare_runs(a, b))
}

fn class(name: &[u8]) -> u8 {
    match name {
        b"" => 0,
        b"." => 1,
        b".." => 2,
        [b'.', ..] => 3,
        _ => 4,
    }
}

/// The first 64 bits of a code whose order is that of [`compare_versions`]: ten bits for a character or the
/// end of a run of them, and for a number its length in bits and then its value.
fn version_rank(name: &[u8]) -> u64 {
    let (mut rest, mut code, mut used) = (stem(name), u128::from(class(name)), 3);
    while used < 64 {
        let is_text = rest.first().is_some_and(|byte| !byte.is_ascii_digit());
        (code, used) = (code << 10 | (if is_text { weight(rest) } else { 0 } + 2) as u128, used + 10);
        if is_text {
            rest = &rest[1..];
            continue;
        }
        let number;
        (number, rest) = digits(rest);
        // Numbers too long to tell apart end the code.
        let value = if number.len() > 14 { None } else { Some(parse::<u64>(number).unwrap_or(0)) };
        let length = value.map_or(48, |value| 64 - value.leading_zeros());
        (code, used) =
            ((code << 6 | u128::from(length)) << length | u128::from(value.unwrap_or(0)), used + 6 + length);
    }
    (code >> (used - 64)) as u64
}

fn weight(text: &[u8]) -> i32 {
    match text.first() {
        None => -1,
        Some(b'~') => -2,
        Some(b'0'..=b'9') => 0,
        Some(&byte) => i32::from(byte) + if byte.is_ascii_alphabetic() { 0 } else { 256 },
    }
}

/// The leading number without its zeros, and what follows.
fn digits(text: &[u8]) -> (&[u8], &[u8]) {
    let text = &text[span(text, |&byte| byte == b'0')..];
    text.split_at(span(text, u8::is_ascii_digit))
}

/// Without suffixes such as `.tar.gz`.
fn stem(mut name: &[u8]) -> &[u8] {
    while let Some(dot) = name.iter().rposition(|&it| !it.is_ascii_alphanumeric() && it != b'~')
        && matches!(name[dot..], [b'.', first, ..] if !first.is_ascii_digit())
    {
        name = &name[..dot];
    }
    name
}

fn compare_runs(mut a: &[u8], mut b: &[u8]) -> Ordering {
    while !a.is_empty() || !b.is_empty() {
        while [a, b].iter().any(|text| text.first().is_some_and(|byte| !byte.is_ascii_digit())) {
            match weight(a).cmp(&weight(b)) {
                Ordering::Equal => (a, b) = (&a[1..], &b[1..]),
                unequal => return unequal,
            }
        }
        let (left, right);
        ((left, a), (right, b)) = (digits(a), digits(b));
        if left != right {
            return (left.len(), left).cmp(&(right.len(), right));
        }
    }
    Ordering::Equal
}
