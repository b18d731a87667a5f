//! `seq` and `yes`

use std::ops::RangeInclusive;

use strands_shell_kit::printf::{Conversion, Piece, pieces};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Bytes, Context, Options, Result, Writer, fail};

use super::records::{at_most, span};

pub(crate) fn yes(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "")?;
    let mut line = if options.operands.is_empty() { b"y".to_vec() } else { options.operands.join(&b' ') };
    line.push(b'\n');
    let block = Bytes::from(line.repeat((32_usize << 10).div_ceil(line.len())));
    loop {
        cx.out.write_shared(block.clone())?;
    }
}

/// The usual case, in which only the last digit changes from most numbers to the next.
fn count_up(out: &mut Writer, numbers: RangeInclusive<u64>, separator: u8) -> Result<()> {
    let (mut text, mut length, last) = ([0; 24], 0, *numbers.end());
    for number in numbers {
        if length == 0 || number % 10 == 0 {
            let mut digits = itoa::Buffer::new();
            let digits = digits.format(number).as_bytes();
            length = digits.len();
            text[..length].copy_from_slice(digits);
        }
        // A copy of a fixed size needs no call.
        let buffer = out.buffer();
        let end = buffer.len() + length;
        buffer.extend_from_slice(&text);
        buffer[end - 1] = b'0' + (number % 10) as u8;
        buffer[end] = if number == last { b'\n' } else { separator };
        buffer.truncate(end + 1);
        out.settle()?;
    }
    Ok(())
}

pub(crate) fn seq(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "-f,format= s,separator= w,equal-width")?;
    at_most(&options, 3)?;
    let texts: [&[u8]; 3] = match options.operands[..] {
        [last] => [b"1", b"1", last],
        [first, last] => [first, b"1", last],
        [first, step, last] => [first, step, last],
        _ => fail!("missing operand"),
    };
    let [first, step, last] = [float(texts[0])?, float(texts[1])?, float(texts[2])?];
    if step == 0.0 {
        fail!("invalid Zero increment value: '{}'", show(texts[1]));
    }
    let separator = options.value("s").unwrap_or(b"\n");
    let mut count = 0_u64;

    if options.last_of(&["f", "w"]).is_none()
        && let [Some(first), Some(step), Some(last)] = texts.map(parse::<i128>)
    {
        if let (Ok(first), 1, Ok(last), &[separator]) = (first.try_into(), step, last.try_into(), separator) {
            return count_up(&mut cx.out, first..=last, separator).map(|()| 0);
        }
        let numbers = std::iter::successors(Some(first), |number| number.checked_add(step));
        for number in numbers.take_while(|&number| if step > 0 { number <= last } else { number >= last }) {
            match separator {
                _ if count == 0 => {}
                &[byte] => cx.out.buffer().push(byte),
                _ => cx.out.write(separator)?,
            }
            match u64::try_from(number) {
                Ok(small) => cx.out.number(small)?,
                Err(_) => cx.out.number(number)?,
            }
            count += 1;
        }
    } else {
        let precision = decimals(texts[0]).max(decimals(texts[1]));
        let mut plain =
            Conversion { letter: b'f', precision: Some(precision), zero: true, ..Conversion::default() };
        if options.has("w") {
            plain.width = format!("{first:.precision$}").len().max(format!("{last:.precision$}").len());
            plain.width = span(texts[2], u8::is_ascii_digit).max(plain.width);
            plain.width = span(texts[0], u8::is_ascii_digit).max(plain.width);
        }
        let (before, conversion, after) = match options.value("f") {
            Some(_) if options.has("w") => {
                fail!("format string may not be specified when printing equal width strings")
            }
            Some(format) => float_format(format)?,
            None => (Vec::new(), plain, Vec::new()),
        };
        // Counting in units of the last decimal keeps 0.1 + 0.2 from passing 0.3.
        let scale = 10_f64.powi(precision.max(decimals(texts[2])) as i32);
        let [first, step, last] = [first, step, last].map(|value| (value * scale).round());
        let numbers = (0_u64..).map(|index| first + index as f64 * step);
        for number in numbers.take_while(|&number| if step > 0.0 { number <= last } else { number >= last }) {
            cx.out.write(if count == 0 { b"" } else { separator })?;
            cx.out.write(&before)?;
            conversion.float(cx.out.buffer(), number / scale);
            cx.out.write(&after)?;
            count += 1;
        }
    }
    cx.out.write(if count == 0 { b"" } else { b"\n" }).map(|()| 0)
}

/// A format with exactly one conversion, for a float, and the text around that.
pub(super) fn float_format(format: &[u8]) -> Result<(Vec<u8>, Conversion, Vec<u8>)> {
    let (mut before, mut found, mut after) = (Vec::new(), None, Vec::new());
    for piece in pieces(format) {
        match piece? {
            Piece::Text(text) => (if found.is_none() { &mut before } else { &mut after }).extend(text),
            Piece::Conversion(_) if found.is_some() => {
                fail!("format '{}' has too many % directives", show(format))
            }
            Piece::Conversion(it) if b"aefgAEFG".contains(&it.letter) => found = Some(it),
            Piece::Conversion(it) => {
                fail!("format '{}' has unknown %{} directive", show(format), char::from(it.letter))
            }
        }
    }
    let Some(conversion) = found else { fail!("format '{}' has no % directive", show(format)) };
    Ok((before, conversion, after))
}

fn float(text: &[u8]) -> Result<f64> {
    match parse::<f64>(text.trim_ascii_start()) {
        Some(value) if !value.is_nan() => Ok(value),
        _ => fail!("invalid floating point argument: '{}'", show(text)),
    }
}

/// How many digits a number has after its point.
fn decimals(text: &[u8]) -> usize {
    let mut halves = text.splitn(2, |byte| byte.eq_ignore_ascii_case(&b'e'));
    let fraction = halves.next().and_then(|it| it.splitn(2, |&byte| byte == b'.').nth(1)).unwrap_or_default();
    let exponent = halves.next().and_then(parse::<i32>).unwrap_or(0);
    (fraction.len() as i64 - i64::from(exponent)).clamp(0, 100) as usize
}
