//! `xxd`

use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Options, Reader, Result, Writer, fail};

use super::rows::{HEX, Rows, amount, push_digits, push_printable};
use crate::text::records::{at_most, each_record, only_input, output, repeat};

const OPTIONS: &str =
    "b,bits c,cols= d g,groupsize= i,include l,len= n,name= o= p,ps,plain r,revert s,seek= u";

pub(crate) fn xxd(cx: &mut Context) -> Result<i32> {
    // Its long options have one dash.
    let is_long = |arg: &[u8]| {
        ["-ps", "-plain", "-cols", "-len", "-seek", "-revert"].iter().any(|it| it.as_bytes() == arg)
    };
    let args: Vec<_> = cx
        .args
        .iter()
        .map(|arg| if is_long(arg) { [b"-", &arg[..]].concat() } else { arg.clone() })
        .collect();
    let mut options = Options::parse(&args, OPTIONS)?;
    at_most(&options, 2)?;
    let (plain, include, bits) = (options.has("p"), options.has("i"), options.has("b"));
    let default = if plain {
        30
    } else if include {
        12
    } else if bits {
        6
    } else {
        16
    };
    let (width, unbroken) = match amount(&options, "c")? {
        Some(257..) if !plain => fail!("invalid number of columns (max. 256)."),
        Some(width @ 1..) => (width as usize, false),
        given => (default, plain && given.is_some()),
    };
    if options.has("r") {
        let mut input = only_input(cx, &options, 2)?;
        cx.out = output(cx, options.operands.get(1).copied())?;
        return revert(&mut input, &mut cx.out, plain, width).map(|()| 0);
    }
    let from_end = options.flags.iter_mut().rfind(|flag| flag.name == "s").is_some_and(|flag| {
        flag.value.and_then(|it| it.strip_prefix(b"-")).inspect(|&count| flag.value = Some(count)).is_some()
    });
    let start = match (amount(&options, "s")?.unwrap_or(0), only_input(cx, &options, 2)?.metadata()) {
        (start, _) if !from_end => start,
        (count, Some(file)) => file.size.saturating_sub(count),
        _ => fail!("Sorry, cannot seek."),
    };
    cx.out = output(cx, options.operands.get(1).copied())?;
    let group = amount(&options, "g")?
        .map_or(if bits { 1 } else { 2 }, |it| if it == 0 { width } else { it as usize });
    let (shift, decimal) = (amount(&options, "o")?.unwrap_or(0), options.has("d"));
    let digits = if options.has("u") { b"0123456789ABCDEF" } else { HEX };
    let pair = |byte: u8| [digits[usize::from(byte >> 4)], digits[usize::from(byte & 15)]];
    let paths = &options.operands[..options.operands.len().min(1)];
    let name = options.value("n").or(paths.first().copied()).filter(|_| include).map(|name| {
        let prefix = if name.first().is_some_and(u8::is_ascii_digit) { "__" } else { "" };
        prefix.to_owned() + &show(name).replace(|it: char| !it.is_ascii_alphanumeric(), "_")
    });
    name.iter().try_for_each(|name| writeln!(cx.out, "unsigned char {name}[] = {{"))?;

    let per_byte = if bits { 8 } else { 2 };
    let places: Vec<_> =
        (0..if plain { 0 } else { width }).map(|index| index * per_byte + index / group).collect();
    let rows = Rows { start, limit: amount(&options, "l")?.unwrap_or(u64::MAX), width, squeeze: false };
    cx.budget.fits(width.saturating_mul(4))?;
    let (status, end) = rows.dump(cx, paths, |out, offset, row| {
        if plain {
            out.extend(row.iter().flat_map(|&byte| pair(byte)));
            return out.extend((!unbroken).then_some(b'\n'));
        }
        if include {
            for (index, &byte) in row.iter().enumerate() {
                out.extend(if index > 0 {
                    &b", 0x"[..]
                } else if offset > start {
                    &b",\n  0x"[..]
                } else {
                    b"  0x"
                });
                out.extend(pair(byte));
            }
            return;
        }
        (if decimal { push_digits::<10> } else { push_digits::<16> })(out, offset.wrapping_add(shift), 8);
        out.extend(b": ");
        let start = out.len();
        out.resize(start + places[width - 1] + per_byte + 2, b' ');
        for (&byte, place) in row.iter().zip(&places) {
            match &mut out[start + place..][..per_byte] {
                [high, low] => [*high, *low] = pair(byte),
                field => {
                    field.iter_mut().rev().enumerate().for_each(|(bit, it)| *it = b'0' + (byte >> bit & 1))
                }
            }
        }
        push_printable(out, row);
        out.push(b'\n');
    })?;
    cx.out.write(if (include || unbroken) && end > start { b"\n" } else { b"" })?;
    name.iter().try_for_each(|name| {
        writeln!(cx.out, "}};\nunsigned int {name}_len = {};", end.saturating_sub(start))
    })?;
    Ok(status)
}

fn revert(input: &mut Reader, out: &mut Writer, plain: bool, width: usize) -> Result<()> {
    let (mut high, mut written) = (None, 0);
    each_record(input, out, b'\n', |out, mut line| {
        if !plain {
            let Some(colon) = line.iter().position(|&byte| byte == b':') else { return Ok(()) };
            let Ok(offset) = usize::from_str_radix(show(&line[..colon]).trim(), 16) else { return Ok(()) };
            let Some(gap) = offset.checked_sub(written) else { fail!("Sorry, cannot seek backwards.") };
            repeat(out, 0, gap)?;
            (written, high, line) = (offset, None, line[colon + 1..].trim_ascii_start());
            line = &line[..line.windows(3).position(|it| it == b"   ").unwrap_or(line.len())];
        }
        for digit in line.iter().filter_map(|&byte| char::from(byte).to_digit(16)).take(if plain {
            usize::MAX
        } else {
            2 * width
        }) {
            match high.take() {
                None => high = Some(digit),
                Some(high) => {
                    out.byte((high << 4 | digit) as u8)?;
                    written += 1;
                }
            }
        }
        Ok(())
    })
}
