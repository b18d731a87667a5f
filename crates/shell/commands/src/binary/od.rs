//! `od` and `hexdump`

use strands_shell_kit::printf::Conversion;
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Context, Options, Result, fail};

use super::rows::{HEX, Rows, amount, push_digits, push_printable};
use crate::text::records::span;

const OPTIONS: &str = "a A,address-radix= b c d endian= f i j,skip-bytes= l N,read-bytes= o s t,format= \
    v,output-duplicates w,width? x,h";
const CONTROLS: &[u8] =
    b"nulsohstxetxeotenqackbel bs ht nl vt ff cr so sidledc1dc2dc3dc4naksynetbcan emsubesc fs gs rs us sp";

/// One way to show a row.
#[derive(Clone, Copy)]
struct Format {
    letter: u8,
    size: usize,
    big_endian: bool,
    with_text: bool,
}

pub(crate) fn od(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let big_endian = match options.value("endian") {
        None | Some(b"little") => false,
        Some(b"big") => true,
        Some(other) => fail!("invalid argument '{}' for '--endian'", show(other)),
    };
    let mut formats = Vec::new();
    for flag in &options.flags {
        let types: &[u8] = match flag.name {
            "a" | "c" => flag.name.as_bytes(),
            "b" => b"o1",
            "d" => b"u2",
            "f" => b"f4",
            "i" => b"d4",
            "l" => b"d8",
            "o" => b"o2",
            "s" => b"d2",
            "x" => b"x2",
            "t" => flag.value.unwrap_or_default(),
            _ => continue,
        };
        Format::parse(types, big_endian, &mut formats)?;
    }
    if formats.is_empty() {
        Format::parse(b"o2", big_endian, &mut formats)?;
    }
    let (address, indent): (fn(&mut Vec<u8>, u64, usize), _) = match options.value("A").unwrap_or(b"o") {
        b"o" => (push_digits::<8>, 7),
        b"d" => (push_digits::<10>, 7),
        b"x" => (push_digits::<16>, 6),
        b"n" => (|_, _, _| {}, 0),
        other => {
            fail!("invalid output address radix '{}'; it must be one character from [doxn]", show(other))
        }
    };
    let largest = formats.iter().map(|format| format.size).max().unwrap_or(1);
    let width = amount(&options, "w")?.unwrap_or(if options.has("w") { 32 } else { 16 }) as usize;
    let width = if width > 0 && width.is_multiple_of(largest) { width } else { largest };
    cx.budget.fits(width.saturating_mul(8 * formats.len()))?;
    // Every format takes the same room, so that their columns line up.
    let room = formats.iter().map(|format| (format.width() + 1) * (width / format.size)).max().unwrap_or(0);
    let (start, limit) = (amount(&options, "j")?.unwrap_or(0), amount(&options, "N")?.unwrap_or(u64::MAX));
    let rows = Rows { start, limit, width, squeeze: !options.has("v") };

    let (status, end) = rows.dump(cx, &options.operands, |out, offset, row| {
        for (index, format) in formats.iter().enumerate() {
            if index == 0 {
                address(out, offset, indent)
            } else {
                out.extend(&b"       "[..indent])
            }
            let (start, fields) = (out.len(), width / format.size);
            for (field, bytes) in row.chunks(format.size).enumerate() {
                let end = start + room - room * (fields - 1 - field) / fields;
                out.resize(end - format.width(), b' ');
                format.push(out, bytes);
            }
            if format.with_text {
                out.resize(start + room, b' ');
                out.extend(b"  >");
                push_printable(out, row);
                out.push(b'<');
            }
            out.push(b'\n');
        }
    })?;
    if end < start {
        fail!("cannot skip past end of combined input");
    }
    address(cx.out.buffer(), end, indent);
    cx.out.write(if indent > 0 { b"\n" } else { b"" }).map(|()| status)
}

pub(crate) fn hexdump(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "b c C,canonical d n,length= o s,skip= v,no-squeezing x")?;
    let (start, limit) = (amount(&options, "s")?.unwrap_or(0), amount(&options, "n")?.unwrap_or(u64::MAX));
    let style = options.last_of(&["b", "c", "C", "d", "o", "x"]);
    // The letter, the bytes in a field, and the columns that it takes.
    let (letter, size, room) = match style {
        Some("b") => (b'o', 1, 4),
        Some("c") => (b'c', 1, 4),
        Some(flag) => (flag.as_bytes()[0], 2, 8),
        None => (b'x', 2, 5),
    };
    let format = Format { letter, size, big_endian: false, with_text: false };
    let digits = if style == Some("C") { 8 } else { 7 };
    let rows = Rows { start, limit, width: 16, squeeze: !options.has("v") };
    let (status, end) = rows.dump(cx, &options.operands, |out, offset, row| {
        push_digits::<16>(out, offset, digits);
        let start = out.len();
        if style == Some("C") {
            out.resize(start + 52, b' ');
            for (index, &byte) in row.iter().enumerate() {
                let at = start + 2 + 3 * index + index / 8;
                (out[at], out[at + 1]) = (HEX[usize::from(byte >> 4)], HEX[usize::from(byte & 15)]);
            }
            out.push(b'|');
            push_printable(out, row);
            return out.extend(b"|\n");
        }
        for (index, bytes) in row.chunks(size).enumerate() {
            out.resize(start + room * (index + 1) - if letter == b'd' { 5 } else { format.width() }, b' ');
            if letter == b'd' {
                push_digits::<10>(out, format.value(bytes), 5)
            } else {
                format.push(out, bytes)
            }
        }
        out.resize(start + room * 16 / size, b' ');
        out.push(b'\n');
    })?;
    if end > 0 {
        push_digits::<16>(cx.out.buffer(), end, digits);
        cx.out.byte(b'\n')?;
    }
    Ok(status)
}

impl Format {
    fn parse(types: &[u8], big_endian: bool, formats: &mut Vec<Self>) -> Result<()> {
        let mut rest = types;
        while let [letter, after @ ..] = rest {
            let (size, after) =
                after.split_at(span(after, |it| it.is_ascii_digit() || it.is_ascii_uppercase()));
            let size = match (letter, size) {
                (b'a' | b'c', []) | (b'd' | b'o' | b'u' | b'x', b"C") => 1,
                (b'd' | b'o' | b'u' | b'x', b"S") => 2,
                (b'd' | b'o' | b'u' | b'x', [] | b"I") | (b'f', b"4" | b"F") => 4,
                (b'd' | b'o' | b'u' | b'x', b"L") | (b'f', [] | b"8" | b"D") => 8,
                (b'd' | b'o' | b'u' | b'x', _) if let Some(size @ (1 | 2 | 4 | 8)) = parse(size) => size,
                _ => fail!("invalid type string '{}'", show(types)),
            };
            rest = after.strip_prefix(b"z").unwrap_or(after);
            formats.push(Self { letter: *letter, size, big_endian, with_text: rest.len() < after.len() });
        }
        Ok(())
    }

    fn width(&self) -> usize {
        let by_size = |widths: [usize; 4]| widths[self.size.ilog2() as usize];
        match self.letter {
            b'd' => by_size([4, 6, 11, 20]),
            b'u' => by_size([3, 5, 10, 20]),
            b'o' => by_size([3, 6, 11, 22]),
            b'f' => by_size([0, 0, 15, 24]),
            b'x' => self.size * 2,
            _ => 3,
        }
    }

    fn value(&self, bytes: &[u8]) -> u64 {
        let place = |index: usize| 8 * if self.big_endian { self.size - 1 - index } else { index };
        bytes.iter().enumerate().map(|(index, &byte)| u64::from(byte) << place(index)).sum()
    }

    /// Appends exactly [`Format::width`] bytes.
    fn push(&self, out: &mut Vec<u8>, bytes: &[u8]) {
        let (value, width, unused) = (self.value(bytes), self.width(), 64 - 8 * self.size);
        let conversion = Conversion { letter: self.letter, width, ..Conversion::default() };
        match (self.letter, if self.letter == b'a' { bytes[0] & 0x7f } else { bytes[0] }) {
            (b'a' | b'c', byte @ b'!'..=b'~') | (b'c', byte @ b' ') => out.extend([b' ', b' ', byte]),
            (b'a', 0x7f) => out.extend(b"del"),
            (b'a', byte) => out.extend(&CONTROLS[usize::from(byte) * 3..][..3]),
            (b'c', byte @ (0 | 7..=13)) => out.extend([b' ', b'\\', b"0......abtnvfr"[usize::from(byte)]]),
            (b'c' | b'o', _) => push_digits::<8>(out, value, width),
            (b'x', _) => push_digits::<16>(out, value, width),
            (b'd', _) => conversion.integer(out, (value << unused) as i64 >> unused),
            (b'u', _) => conversion.integer(out, value as i64),
            _ => {
                // As few digits as give the number back.
                let (number, shortest, least) = match self.size {
                    4 => (
                        f32::from_bits(value as u32).into(),
                        format!("{:e}", f32::from_bits(value as u32)),
                        6,
                    ),
                    _ => (f64::from_bits(value), format!("{:e}", f64::from_bits(value)), 15),
                };
                let digits = shortest.bytes().take_while(|&it| it != b'e').filter(u8::is_ascii_digit).count();
                Conversion { letter: b'g', precision: Some(digits.max(least)), ..conversion }
                    .float(out, number);
            }
        }
    }
}
