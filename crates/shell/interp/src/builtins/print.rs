//! `echo` and `printf`.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use strands_shell_kit::printf::{Conversion, Escapes, Piece, pieces, unescape};
use strands_shell_kit::text::{first_char, parse, show};
use strands_shell_kit::{Process, fail};

use super::usage;
use crate::flow::Outcome;
use crate::settings::Setting;
use crate::{Interpreter, quote};

/// One run of `printf`.
struct Printer<'a> {
    shell: &'a Interpreter,
    args: &'a [Vec<u8>],
    out: Vec<u8>,
    status: i32,
}

pub(super) fn echo(shell: &mut Interpreter, mut args: &[Vec<u8>]) -> Outcome {
    let (mut newline, mut escapes) = (true, shell.is(Setting::XpgEcho));
    while let Some([b'-', letters @ ..]) = args.first().map(Vec::as_slice)
        && !letters.is_empty()
        && letters.iter().all(|letter| b"neE".contains(letter))
    {
        newline &= !letters.contains(&b'n');
        escapes = letters.iter().rfind(|&&letter| letter != b'n').map_or(escapes, |&letter| letter == b'e');
        args = &args[1..];
    }
    let mut out = Vec::with_capacity(args.iter().map(|arg| arg.len() + 1).sum());
    for (index, arg) in args.iter().enumerate() {
        out.extend((index > 0).then_some(b' '));
        if !escapes {
            out.extend_from_slice(arg);
        } else if !unescape(&mut out, arg, Escapes::Echo) {
            return shell.print(&out).map(|()| 0);
        }
    }
    out.extend(newline.then_some(b'\n'));
    shell.print(&out).map(|()| 0)
}

pub(super) fn printf(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let (variable, args) = match args {
        [flag, name, rest @ ..] if flag == b"-v" => (Some(&name[..]), rest),
        [flag, rest @ ..] if flag.starts_with(b"-v") && flag.len() > 2 => (Some(&flag[2..]), rest),
        [flag, ..] if flag.starts_with(b"-") && flag.len() > 1 && flag != b"--" => {
            return Err(usage(format_args!("{}: invalid option", show(&flag[..2]))));
        }
        _ => (None, args),
    };
    let Some((format, args)) = super::operands(args).split_first() else {
        return Err(usage("usage: printf [-v var] format [arguments]"));
    };
    let target = variable
        .map(|name| shell.locate_text(name).map_err(|flow| flow.into_error().with_status(2)))
        .transpose()?;
    let mut printer = Printer { shell, args, out: Vec::new(), status: 0 };
    let outcome = loop {
        let before = printer.args.len();
        match printer.format(format) {
            Ok(true) if (1..before).contains(&printer.args.len()) => printer.shell.budget.check()?,
            outcome => break outcome.map(|_| printer.status),
        }
        if target.is_none() && printer.out.len() > 1 << 16 {
            printer.shell.print(&std::mem::take(&mut printer.out))?;
        }
    };
    let mut out = printer.out;
    match target {
        Some(location) => {
            out.truncate(memchr::memchr(0, &out).unwrap_or(out.len()));
            shell.store(location, out, false)?;
        }
        None if out.is_empty() => {}
        None => shell.print(&out)?,
    }
    outcome
}

impl<'a> Printer<'a> {
    /// Goes through the format once. Gives false if `\c` ended the output.
    fn format(&mut self, format: &[u8]) -> Outcome<bool> {
        let mut pieces = pieces(format);
        while let Some(piece) = pieces.next() {
            let conversion = match piece? {
                Piece::Text(text) => {
                    unescape(&mut self.out, text, Escapes::Format);
                    continue;
                }
                Piece::Conversion(conversion) => {
                    conversion.resolve(|| self.integer(true).map_err(|flow| flow.into_error()))?
                }
            };
            let coming =
                self.args.first().map_or(0, Vec::len) + conversion.width + conversion.precision.unwrap_or(0);
            self.shell.budget.fits(self.out.len() + 2 * coming)?;
            match conversion.letter {
                b's' => {
                    let text = self.next();
                    conversion.bytes(&mut self.out, text);
                }
                b'c' => {
                    let first = self.next().first().copied().unwrap_or(0);
                    Conversion { precision: None, ..conversion }.bytes(&mut self.out, &[first]);
                }
                b'b' => {
                    let mut decoded = Vec::new();
                    let whole = unescape(&mut decoded, self.next(), Escapes::Argument);
                    conversion.bytes(&mut self.out, &decoded);
                    if !whole {
                        return Ok(false);
                    }
                }
                b'q' | b'Q' => {
                    let (text, cut) =
                        (self.next(), conversion.precision.filter(|_| conversion.letter == b'Q'));
                    let quoted = quote::backslashes(&text[..cut.unwrap_or(usize::MAX).min(text.len())]);
                    Conversion { precision: conversion.precision.xor(cut), ..conversion }
                        .bytes(&mut self.out, &quoted);
                }
                b'd' | b'i' | b'o' | b'u' | b'x' | b'X' => {
                    let value = self.integer(b"di".contains(&conversion.letter))?;
                    conversion.integer(&mut self.out, value);
                }
                b'a' | b'A' | b'e' | b'E' | b'f' | b'F' | b'g' | b'G' => {
                    let value = self.float()?;
                    conversion.float(&mut self.out, value);
                }
                b'(' if let Some(end) = memchr::memmem::find(pieces.rest, b")T") => {
                    let time = self.time(&pieces.rest[..end])?;
                    pieces.rest = &pieces.rest[end + 2..];
                    conversion.bytes(&mut self.out, time.as_bytes());
                }
                0 => fail!("`%': missing format character"),
                letter => fail!("`{}': invalid format character", char::from(letter)),
            }
        }
        Ok(true)
    }

    fn next(&mut self) -> &'a [u8] {
        self.args.split_off_first().map_or(&[], Vec::as_slice)
    }

    /// As `strtoimax` or `strtoumax` read it, or the code of the character after a quote.
    fn integer(&mut self, signed: bool) -> Outcome<i64> {
        let text = self.next();
        let (negative, unsigned) = match text.trim_ascii_start() {
            [b'"' | b'\'', rest @ ..] => {
                return Ok(first_char(rest)
                    .0
                    .filter(|_| !self.shell.counts_bytes())
                    .map_or(rest.first().map_or(0, |&it| it.into()), |it| it as i64));
            }
            [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
            rest => (false, rest),
        };
        let (radix, digits) = match unsigned {
            [b'0', b'x' | b'X', rest @ ..] => (16, rest),
            [b'0', ..] => (8, unsigned),
            _ => (10, unsigned),
        };
        let values = digits.iter().map_while(|&byte| char::from(byte).to_digit(radix));
        let (count, size) = values.fold((0, 0_i128), |(count, size), digit| {
            (count + 1, (size * i128::from(radix) + i128::from(digit)).min(1 << 64))
        });
        if count < digits.len() || (count == 0 && !text.is_empty()) {
            self.invalid(text)?;
        }
        let value = if negative { -size } else { size };
        let fitted = if signed {
            value.clamp(i64::MIN.into(), i64::MAX.into())
        } else if size >> 64 == 0 {
            value
        } else {
            -1
        };
        if fitted != value {
            self.shell
                .warn(format_args!("printf: warning: {}: Numerical result out of range", show(text)))?;
        }
        Ok(fitted as i64)
    }

    fn float(&mut self) -> Outcome<f64> {
        if self.args.first().is_none_or(|text| {
            matches!(text.trim_ascii_start(), [] | [b'"' | b'\'', ..] | [b'0', b'x' | b'X', ..])
        }) {
            return Ok(self.integer(true)? as f64);
        }
        let text = self.next().trim_ascii_start();
        if let Some(value) = parse(text) {
            return Ok(value);
        }
        self.invalid(text)?;
        Ok((1..text.len().min(400)).rev().find_map(|end| parse(&text[..end])).unwrap_or(0.0))
    }

    fn time(&mut self, format: &[u8]) -> Outcome<String> {
        let time = match if self.args.is_empty() { -1 } else { self.integer(true)? } {
            -2 | -1 => Timestamp::now(),
            seconds => Timestamp::from_second(seconds).unwrap_or_default(),
        };
        let name = self.shell.env(b"TZ").map(|name| show(&name).into_owned());
        let zone = name.and_then(|name| TimeZone::get(&name).or_else(|_| TimeZone::posix(&name)).ok());
        let format = if format.is_empty() { b"%H:%M:%S" } else { format };
        self.shell.budget.fits(format.len() * 128)?;
        match jiff::fmt::strtime::format(format, &time.to_zoned_datetime(zone.unwrap_or(TimeZone::UTC))) {
            Ok(text) => Ok(text),
            Err(error) => fail!("{}: {error}", show(format)),
        }
    }

    fn invalid(&mut self, text: &[u8]) -> Outcome<()> {
        self.status = 1;
        self.shell.warn(format_args!("printf: {}: invalid number", show(text)))
    }
}
