//! `wc`

use memchr::memchr_iter;
use strands_shell_kit::{Context, Options, Reader, Result};

const OPTIONS: &str = "l,lines w,words m,chars c,bytes L,max-line-length";
/// In the order that they are printed.
const COLUMNS: [&str; 5] = ["l", "w", "m", "c", "L"];

type Counts = [u64; 5];

pub(crate) fn wc(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let wanted = match options.flags.is_empty() {
        true => [true, true, false, true, false],
        false => COLUMNS.map(|column| options.has(column)),
    };
    let paths = &options.operands;
    let single = paths.len() <= 1 && wanted.iter().filter(|&&wanted| wanted).count() == 1;
    let width = if single { 1 } else { width(cx, paths) };
    let print = |cx: &mut Context, counts: Counts, name: Option<&[u8]>| {
        let shown = counts.iter().zip(wanted).filter(|(_, wanted)| *wanted);
        for (index, (count, _)) in shown.enumerate() {
            write!(cx.out, "{}{count:width$}", if index == 0 { "" } else { " " })?;
        }
        cx.out.line(&name.map(|name| [b" ", name].concat()).unwrap_or_default())
    };

    let mut total = Counts::default();
    let status = cx.each_input(paths, |cx, name, mut input| {
        let counts = count(&mut input, wanted)?;
        (0..4).for_each(|column| total[column] += counts[column]);
        total[4] = total[4].max(counts[4]);
        print(cx, counts, Some(name).filter(|_| !paths.is_empty()))
    })?;
    if paths.len() > 1 {
        print(cx, total, Some(b"total"))?;
    }
    Ok(status)
}

/// Wide enough for the sum of the files' sizes, and at least 7 if one of them has none.
fn width(cx: &Context, paths: &[&[u8]]) -> usize {
    let (mut sum, mut least) = (0, 1);
    for &path in if paths.is_empty() { &[b"-" as &[u8]] } else { paths } {
        match if path == b"-" { Ok(cx.stdin().metadata()) } else { cx.fs.metadata(path).map(Some) } {
            Ok(Some(file)) if file.is_file() => sum += file.size,
            Ok(_) => least = 7,
            Err(_) => {}
        }
    }
    sum.to_string().len().max(least)
}

fn count(input: &mut Reader, wanted: [bool; 5]) -> Result<Counts> {
    let [mut lines, mut words, mut characters, mut bytes, mut longest] = Counts::default();
    let (mut previous, mut column) = (b' ', 0);
    let is_space = |byte: u8| (byte == b' ') | (byte.wrapping_sub(b'\t') < 5);
    let starts_character = |byte: u8| byte & 0xc0 != 0x80;
    while let Some(block) = input.block()? {
        bytes += block.len() as u64;
        if wanted[0] {
            lines += memchr_iter(b'\n', &block).count() as u64;
        }
        if wanted[1] {
            words += u64::from(is_space(previous) && !is_space(block[0]));
            // Sums that fit a byte let the compiler use the widest vectors.
            for (before, after) in block.chunks(128).zip(block[1..].chunks(128)) {
                let starts = before.iter().zip(after).map(|(&a, &b)| u8::from(is_space(a) & !is_space(b)));
                words += u64::from(starts.sum::<u8>());
            }
            previous = block[block.len() - 1];
        }
        if wanted[2] {
            characters += block.iter().filter(|&&byte| starts_character(byte)).count() as u64;
        }
        for &byte in block.iter().take_while(|_| wanted[4]) {
            column = match byte {
                b'\n' | b'\r' | 0x0c => 0,
                b'\t' => column + 8 - column % 8,
                _ => column + u64::from(!byte.is_ascii_control() && starts_character(byte)),
            };
            longest = longest.max(column);
        }
    }
    Ok([lines, words, characters, bytes, longest])
}
