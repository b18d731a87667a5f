//! `fold`, `expand` and `unexpand`. A character is never cut in two, and takes the columns that it is wide.

use memchr::memchr;
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Context, Options, Result, Writer, fail};

use super::records::{repeat, span};
use crate::locale::Locale;

pub(crate) fn fold(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "b,bytes s,spaces w,#,width=")?;
    let width = options.number("w", "number of columns")?.map_or(80, std::num::NonZeroUsize::get);
    let (bytes, spaces, locale) = (options.has("b"), options.has("s"), Locale::of(cx));
    each_line(cx, &options, |out, line| {
        let (mut rest, ending) = line.split_at(line.len() - usize::from(line.ends_with(b"\n")));
        let plain = bytes || rest.iter().fold(true, |plain, byte| plain & matches!(byte, b' '..=b'~'));
        loop {
            let mut end = if plain { width.min(rest.len()) } else { fitting(rest, width, locale) };
            if end == rest.len() {
                out.write(rest)?;
                return out.write(ending);
            }
            if spaces && let Some(blank) = rest[..end].iter().rposition(|byte| b" \t".contains(byte)) {
                end = blank + 1;
            }
            out.line(&rest[..end])?;
            rest = &rest[end..];
        }
    })
}

/// The length of the characters that fit, and at least of one.
fn fitting(text: &[u8], width: usize, locale: Locale) -> usize {
    let (mut column, mut length) = (0_usize, 0);
    for character in locale.chars(text) {
        column = match character {
            b"\t" => column + 8 - column % 8,
            b"\r" => 0,
            b"\x08" => column.saturating_sub(1),
            [_] => column + 1,
            _ => column + locale.width(character),
        };
        if column > width && length > 0 {
            break;
        }
        length += character.len();
    }
    length
}

pub(crate) fn expand(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "i,initial t,#,tabs=")?;
    let (stops, initial, locale) = (Stops::new(&options)?, options.has("i"), Locale::of(cx));
    each_line(cx, &options, |out, line| {
        let (mut rest, kept) =
            line.split_at(if initial { span(line, |it| b" \t".contains(it)) } else { line.len() });
        let mut column = 0;
        while let Some(tab) = memchr(b'\t', rest) {
            out.write(&rest[..tab])?;
            column += locale.width(&rest[..tab]);
            let next = stops.after(column).unwrap_or(column + 1);
            repeat(out, b' ', next - column)?;
            (column, rest) = (next, &rest[tab + 1..]);
        }
        out.write(rest)?;
        out.write(kept)
    })
}

pub(crate) fn unexpand(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "a,all first-only t,tabs=")?;
    let (stops, locale) = (Stops::new(&options)?, Locale::of(cx));
    let all = options.last_of(&["a", "t"]).is_some() && !options.has("first-only");
    each_line(cx, &options, |out, mut rest| {
        let mut column = 0;
        while !rest.is_empty() {
            let (blanks, after) = rest.split_at(span(rest, |it| b" \t".contains(it)));
            let advance =
                |at: usize, blank: &u8| stops.after(at).filter(|_| *blank == b'\t').unwrap_or(at + 1);
            let end = blanks.iter().fold(column, advance);
            while blanks != b" "
                && let Some(stop) = stops.after(column).filter(|&stop| stop <= end)
            {
                out.byte(b'\t')?;
                column = stop;
            }
            repeat(out, b' ', end - column)?;
            let word;
            (word, rest) =
                after.split_at(if all { span(after, |it| !b" \t".contains(it)) } else { after.len() });
            out.write(word)?;
            column = end + locale.width(word);
        }
        Ok(())
    })
}

/// With its newline, if it has one.
fn each_line(
    cx: &mut Context,
    options: &Options,
    mut each: impl FnMut(&mut Writer, &[u8]) -> Result<()>,
) -> Result<i32> {
    cx.each_input(&options.operands, |cx, _, mut input| {
        while let Some(line) = input.line(b'\n')? {
            each(&mut cx.out, line)?;
            cx.out.flush_unless(input.is_ready())?;
        }
        Ok(())
    })
}

/// Tab stops. A single one repeats.
struct Stops(Vec<usize>);

impl Stops {
    fn new(options: &Options) -> Result<Self> {
        let mut stops = Vec::new();
        for text in options.values("t").flat_map(|list| list.split(|byte| b", ".contains(byte))) {
            match parse::<u32>(text).map(|stop| stop as usize) {
                Some(stop) if stop > stops.last().copied().unwrap_or(0) => stops.push(stop),
                _ => fail!("tab sizes must be positive and ascending: '{}'", show(text)),
            }
        }
        Ok(Self(if stops.is_empty() { vec![8] } else { stops }))
    }

    fn after(&self, column: usize) -> Option<usize> {
        match self.0[..] {
            [size] => Some(column + size - column % size),
            _ => self.0.iter().copied().find(|&stop| stop > column),
        }
    }
}
