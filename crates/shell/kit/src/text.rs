//! Bytes as text. The locale is C.UTF-8: a character is a valid UTF-8 sequence, or any other single byte.

use std::borrow::Cow;
use std::str::FromStr;

/// For a message.
pub fn show(bytes: &[u8]) -> Cow<'_, str> {
    String::from_utf8_lossy(bytes)
}

pub fn parse<T: FromStr>(bytes: &[u8]) -> Option<T> {
    str::from_utf8(bytes).ok()?.parse().ok()
}

/// A count with an optional suffix: `b` is 512, `K` and `KiB` are 1024, `KB` is 1000, and so on to `E`.
pub fn parse_size(bytes: &[u8]) -> Option<u64> {
    let (digits, suffix) = bytes.split_at(bytes.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let unit = match suffix {
        [] => 1,
        b"b" => 512,
        [letter, rest @ ..] => {
            let power = b"KMGTPE".iter().position(|unit| unit.eq_ignore_ascii_case(letter))? as u32 + 1;
            match rest {
                b"" | b"iB" => 1024_u64.pow(power),
                b"B" => 1000_u64.pow(power),
                _ => return None,
            }
        }
    };
    let count = if digits.is_empty() && !suffix.is_empty() { 1 } else { parse::<u64>(digits)? };
    Some(count.saturating_mul(unit))
}

/// A size as `ls -h` and `du -h` give it, rounded up. `base` is 1024 or 1000.
pub fn human_size(bytes: u64, base: u64) -> String {
    let (bytes, base, mut unit) = (u128::from(bytes), u128::from(base), 1);
    if bytes < base {
        return bytes.to_string();
    }
    for letter in [if base == 1000 { 'k' } else { 'K' }, 'M', 'G', 'T', 'P', 'E'] {
        unit *= base;
        match ((bytes * 10).div_ceil(unit), bytes.div_ceil(unit)) {
            (tenths @ ..100, _) => return format!("{}.{}{letter}", tenths / 10, tenths % 10),
            (_, whole) if whole < base => return format!("{whole}{letter}"),
            _ => {}
        }
    }
    bytes.to_string()
}

/// The first character, if it is valid, and its length in bytes. The length is 0 only for no bytes.
#[inline]
pub fn first_char(bytes: &[u8]) -> (Option<char>, usize) {
    let length = match bytes.first() {
        None => return (None, 0),
        Some(&ascii @ ..0x80) => return (Some(ascii.into()), 1),
        Some(lead) => lead.leading_ones() as usize,
    };
    let valid = bytes.get(..length).and_then(|it| str::from_utf8(it).ok()).and_then(|it| it.chars().next());
    (valid, if valid.is_some() { length } else { 1 })
}

/// The bytes of each character.
pub fn chars(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || bytes.split_off(..first_char(bytes).1).filter(|it| !it.is_empty()))
}

pub fn char_count(bytes: &[u8]) -> usize {
    if bytes.is_ascii() {
        return bytes.len();
    }
    bytes.utf8_chunks().map(|chunk| chunk.valid().chars().count() + chunk.invalid().len()).sum()
}

/// The offset after `count` characters, or the length if there are fewer.
pub fn char_offset(bytes: &[u8], count: usize) -> usize {
    let count = count.min(bytes.len());
    if bytes[..count].is_ascii() { count } else { chars(bytes).take(count).map(<[u8]>::len).sum() }
}

pub fn push_char(out: &mut Vec<u8>, character: char) {
    out.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
}

/// One character for one, as `towupper` does: `ß` stays.
pub fn upper(character: char) -> char {
    only(character.to_uppercase()).unwrap_or(character)
}

pub fn lower(character: char) -> char {
    only(character.to_lowercase()).unwrap_or(character)
}

/// Maps each valid character, and keeps other bytes.
pub fn map_chars(bytes: &[u8], mut map: impl FnMut(char) -> char) -> Vec<u8> {
    let mut mapped = Vec::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        chunk.valid().chars().for_each(|character| push_char(&mut mapped, map(character)));
        mapped.extend_from_slice(chunk.invalid());
    }
    mapped
}

/// The test for a class such as `alpha`.
pub fn class(name: &[u8]) -> Option<fn(char) -> bool> {
    Some(match name {
        b"alnum" => char::is_alphanumeric,
        b"alpha" => char::is_alphabetic,
        b"ascii" => |it| it.is_ascii(),
        b"blank" => |it| it == ' ' || it == '\t',
        b"cntrl" => char::is_control,
        b"digit" => |it| it.is_ascii_digit(),
        b"graph" => |it| !it.is_control() && !it.is_whitespace(),
        b"lower" => char::is_lowercase,
        b"print" => |it| !it.is_control(),
        b"punct" => |it| !it.is_control() && !it.is_whitespace() && !it.is_alphanumeric(),
        b"space" => char::is_whitespace,
        b"upper" => char::is_uppercase,
        b"word" => |it| it.is_alphanumeric() || it == '_',
        b"xdigit" => |it| it.is_ascii_hexdigit(),
        _ => return None,
    })
}

/// Applies a mode such as `644` or `u+x,go-w` to `old`. The umask matters where a clause names nobody.
pub fn apply_mode(mode: &[u8], old: u32, is_dir: bool, umask: u32) -> Option<u32> {
    if mode.first()?.is_ascii_digit() {
        return u32::from_str_radix(str::from_utf8(mode).ok()?, 8).ok().filter(|&mode| mode <= 0o7777);
    }
    mode.split(|&byte| byte == b',').try_fold(old, |mut bits, clause| {
        let (who, mut rest) = clause.split_at(clause.iter().position(|byte| b"+-=".contains(byte))?);
        let who = who.iter().try_fold(0, |who, letter| {
            Some(who | [0o4700, 0o2070, 0o1007, 0o7777][b"ugoa".iter().position(|it| it == letter)?])
        })?;
        while let [operator, after @ ..] = rest {
            let letters;
            (letters, rest) = after.split_at(after.iter().take_while(|it| !b"+-=".contains(it)).count());
            let named = letters.iter().try_fold(0, |named, letter| {
                let these = match letter {
                    b'r' => 0o444,
                    b'w' => 0o222,
                    b'x' => 0o111,
                    b'X' => 0o111 * u32::from(is_dir || bits & 0o111 != 0),
                    b's' => 0o6000,
                    b't' => 0o1000,
                    _ => 0o111 * (bits >> (3 * b"ogu".iter().position(|it| it == letter)?) & 7),
                };
                Some(named | these)
            })?;
            let named = named & if who == 0 { !umask } else { who };
            bits = match operator {
                b'+' => bits | named,
                b'-' => bits & !named,
                _ => bits & if who == 0 { 0 } else { !who } | named,
            };
        }
        Some(bits)
    })
}

fn only(mut characters: impl ExactSizeIterator<Item = char>) -> Option<char> {
    characters.next().filter(|_| characters.len() == 0)
}
