//! `wc`

use memchr::memchr_iter;
use strands_shell_kit::text::show;
use strands_shell_kit::{About, Context, Error, Options, Reader, Result, fail, vfs};

use super::records::{display_width, records, skip};
use crate::locale::Locale;

const OPTIONS: &str = "l,lines w,words m,chars c,bytes L,max-line-length files0-from= total=";
/// In the order that they are printed.
const COLUMNS: [&str; 5] = ["l", "w", "m", "c", "L"];

type Counts = [u64; 5];

pub(crate) fn wc(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let wanted = match options.last_of(&COLUMNS).is_none() {
        true => [true, true, false, true, false],
        false => COLUMNS.map(|column| options.has(column)),
    };
    let list = options.value("files0-from").map(|path| cx.open(path).about(path)?.read_all()).transpose()?;
    let paths = &list.as_ref().map_or_else(|| options.operands.clone(), |list| records(list, 0).collect());
    let (each, sum) = match options.value("total").unwrap_or(b"auto") {
        b"auto" => (true, paths.len() > 1),
        b"always" => (true, true),
        b"only" => (false, true),
        b"never" => (true, false),
        other => fail!("invalid argument '{}' for '--total'", show(other)),
    };
    if list.is_some() && paths.is_empty() {
        return Ok(0);
    }
    let single = paths.len() <= 1 && wanted.iter().filter(|&&wanted| wanted).count() == 1;
    let width = if single || !each { 1 } else { width(cx, paths) };
    let print = |cx: &mut Context, counts: Counts, name: Option<&[u8]>| {
        let shown = counts.iter().zip(wanted).filter(|(_, wanted)| *wanted);
        for (index, (count, _)) in shown.enumerate() {
            write!(cx.out, "{}{count:width$}", if index == 0 { "" } else { " " })?;
        }
        cx.out.line(&name.map(|name| [b" ", name].concat()).unwrap_or_default())
    };

    let (mut total, locale) = (Counts::default(), Locale::of(cx));
    let mut status = 0;
    for &name in if paths.is_empty() { &[b"-" as &[u8]] } else { &paths[..] } {
        let counts = match cx.open(name).and_then(|mut input| count(&mut input, wanted, locale)) {
            Ok(counts) => counts,
            Err(error) => {
                let is_dir = error == Error::Fs(vfs::Error::IsADirectory);
                status = Err(error).about(name).or_else(|error| cx.report(error))?;
                if !is_dir {
                    continue;
                }
                Counts::default()
            }
        };
        (0..4).for_each(|column| total[column] += counts[column]);
        total[4] = total[4].max(counts[4]);
        if each {
            print(cx, counts, Some(name).filter(|_| !paths.is_empty()))?;
        }
    }
    if sum {
        print(cx, total, each.then_some(b"total"))?;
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

fn count(input: &mut Reader, wanted: [bool; 5], locale: Locale) -> Result<Counts> {
    if wanted == [false, false, false, true, false] {
        return Ok([0, 0, 0, skip(input, u64::MAX)?, 0]);
    }
    let [mut lines, mut words, mut characters, mut bytes, mut longest] = Counts::default();
    let mut previous = b' ';
    let is_space = |byte: u8| (byte == b' ') | (byte.wrapping_sub(b'\t') < 5);
    let starts_character = |byte: u8| (byte & 0xc0 != 0x80) | (locale == Locale::Bytes);
    let printed = |text: &[u8]| match locale {
        Locale::Bytes => text.iter().filter(|byte| matches!(byte, b' '..=b'~')).count(),
        Locale::Utf8 => display_width(text),
    };
    while let Some(block) = if wanted[4] { input.lines(b'\n')? } else { input.block()? } {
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
        for line in records(&block, b'\n').take_while(|_| wanted[4]) {
            for part in line.split(|byte| matches!(byte, b'\r' | 0x0c)) {
                let cells = part.split(|&byte| byte == b'\t').map(printed);
                longest = longest
                    .max(cells.reduce(|column, width| column + 8 - column % 8 + width).unwrap_or(0) as u64);
            }
        }
    }
    Ok([lines, words, characters, bytes, longest])
}
