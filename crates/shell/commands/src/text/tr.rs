//! `tr`. As GNU's does, it works on bytes.

use memchr::memmem;
use strands_shell_kit::text::{class, show};
use strands_shell_kit::{Context, Options, Result, fail};

use super::records::{at_most, span};

/// No set needs more, and a repeat count cannot exhaust memory.
const LONGEST_SET: usize = 1 << 20;

pub(crate) fn tr(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "+c,C,complement d,delete s,squeeze-repeats t,truncate-set1")?;
    let (delete, squeeze, sets) = (options.has("d"), options.has("s"), &options.operands);
    at_most(&options, if delete && !squeeze { 1 } else { 2 })?;
    match sets[..] {
        [] => fail!("missing operand"),
        [only] if delete == squeeze => fail!("missing operand after '{}'", show(only)),
        _ => {}
    }
    let mut from = expand(sets[0], None)?;
    if options.has("c") {
        let named = members(&from);
        from = (0..=255).filter(|&byte| !named[usize::from(byte)]).collect();
    }
    let to = sets.get(1).map(|set| expand(set, Some(from.len()))).transpose()?;
    let mut table: [u8; 256] = std::array::from_fn(|byte| byte as u8);
    if let Some(to) = to.as_ref().filter(|_| !delete) {
        let padding = to.last().filter(|_| !options.has("t"));
        if to.is_empty() && !from.is_empty() && !options.has("t") {
            fail!("when not truncating set1, string2 must be non-empty");
        }
        for (&from, &to) in from.iter().zip(to.iter().chain(padding.into_iter().cycle())) {
            table[usize::from(from)] = to;
        }
    }
    let deleted = members(if delete { &from } else { &[] });
    let squeezed = members(if squeeze { to.as_ref().unwrap_or(&from) } else { &[] });

    let (mut input, mut previous) = (cx.stdin(), 256);
    while let Some(block) = input.block()? {
        let buffer = cx.out.buffer();
        let start = buffer.len();
        if !delete && !squeeze {
            buffer.extend(block.iter().map(|&byte| table[usize::from(byte)]));
        } else {
            buffer.resize(start + block.len(), 0);
            let (room, mut kept) = (&mut buffer[start..], 0);
            // Without branches, whose outcome would depend on the data.
            if squeeze {
                for &byte in &block {
                    let (mapped, gone) = (usize::from(table[usize::from(byte)]), deleted[usize::from(byte)]);
                    room[kept] = mapped as u8;
                    kept += usize::from(!(gone | (squeezed[mapped] & (mapped == previous))));
                    previous = std::hint::select_unpredictable(gone, previous, mapped);
                }
            } else {
                for &byte in &block {
                    room[kept] = byte;
                    kept += usize::from(!deleted[usize::from(byte)]);
                }
            }
            buffer.truncate(start + kept);
        }
        cx.out.settle()?;
        cx.out.flush_unless(input.is_ready())?;
    }
    Ok(0)
}

fn members(set: &[u8]) -> [bool; 256] {
    let mut members = [false; 256];
    set.iter().for_each(|&byte| members[usize::from(byte)] = true);
    members
}

/// The bytes of a set. `[x*]` fills the second set up to `fill`, the length of the first.
fn expand(mut text: &[u8], fill: Option<usize>) -> Result<Vec<u8>> {
    let (mut set, mut filler) = (Vec::new(), None);
    while !text.is_empty() && set.len() < LONGEST_SET {
        if let Some(rest) = text.strip_prefix(b"[:")
            && let Some(end) = memmem::find(rest, b":]")
        {
            let Some(test) = class(&rest[..end]) else {
                fail!("invalid character class '{}'", show(&rest[..end]))
            };
            set.extend((0..128).filter(|&byte| test(char::from(byte))));
            text = &rest[end + 2..];
        } else if let [b'[', b'=', byte, b'=', b']', rest @ ..] = text {
            set.push(*byte);
            text = rest;
        } else if let Some((byte, digits, rest)) = repetition(text) {
            match usize::from_str_radix(&show(digits), if digits.starts_with(b"0") { 8 } else { 10 }) {
                Ok(count @ 1..) => set.resize(set.len() + count.min(LONGEST_SET), byte),
                Err(_) if !digits.is_empty() => {
                    fail!("invalid repeat count '{}' in [c*n] construct", show(digits))
                }
                _ if fill.is_none() => fail!("the [c*] repeat construct may not appear in string1"),
                _ => filler = Some((set.len(), byte)),
            }
            text = rest;
        } else {
            let low = character(&mut text);
            let high = match text {
                [b'-', _, ..] => {
                    text = &text[1..];
                    character(&mut text)
                }
                _ => low,
            };
            if high < low {
                fail!(
                    "range-endpoints of '{}' are in reverse collating sequence order",
                    show(&[low, b'-', high])
                );
            }
            set.extend(low..=high);
        }
    }
    if let Some(((at, byte), length)) = filler.zip(fill) {
        set.splice(at..at, vec![byte; length.saturating_sub(set.len())]);
    }
    Ok(set)
}

/// `[x*N]`: the byte, the digits, and what follows.
fn repetition(text: &[u8]) -> Option<(u8, &[u8], &[u8])> {
    let mut rest = text.strip_prefix(b"[").filter(|rest| !rest.is_empty())?;
    let byte = character(&mut rest);
    let rest = rest.strip_prefix(b"*")?;
    let (digits, rest) = rest.split_at(span(rest, u8::is_ascii_digit));
    Some((byte, digits, rest.strip_prefix(b"]")?))
}

/// Takes one byte or escape from text that is not empty.
fn character(text: &mut &[u8]) -> u8 {
    let (byte, length) = match **text {
        [b'\\', first @ b'0'..=b'7', ..] => {
            let count =
                span(&text[1..], |it| matches!(it, b'0'..=b'7')).min(if first < b'4' { 3 } else { 2 });
            (text[1..=count].iter().fold(0, |value, digit| value * 8 + (digit - b'0')), count + 1)
        }
        [b'\\', letter, ..] => {
            (b"abtnvfr".iter().position(|&it| it == letter).map_or(letter, |at| at as u8 + 7), 2)
        }
        _ => (text[0], 1),
    };
    *text = &text[length..];
    byte
}
