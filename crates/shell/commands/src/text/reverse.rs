//! `tac` and `rev`

use memchr::{memmem, memrchr_iter};
use strands_shell_kit::regex::{Flags, Regex, Syntax, translate};
use strands_shell_kit::text::chars;
use strands_shell_kit::{Budget, Context, Lease, Options, Result, Writer, fail};

use super::records::records;
use crate::locale::Locale;

pub(crate) fn tac(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "b,before r,regex s,separator=")?;
    let separator = options.value("s").map_or(&b"\n"[..], |it| if it.is_empty() { b"\0" } else { it });
    let shift = if options.has("b") { 0 } else { separator.len() };
    let regex = options
        .has("r")
        .then(|| emacs_regex(options.value("s").unwrap_or(b"\n"), Locale::of(cx)))
        .transpose()?;
    cx.each_input(&options.operands, |cx, _, mut input| {
        let text = input.read_all()?;
        if let Some(regex) = &regex {
            let (starts, _lease) = last_matches(regex, &text, options.has("b"), cx.budget)?;
            return backwards(&mut cx.out, &text, starts.into_iter());
        }
        match *separator {
            [byte] => backwards(&mut cx.out, &text, memrchr_iter(byte, &text).map(|at| at + shift)),
            _ => backwards(&mut cx.out, &text, memmem::rfind_iter(&text, separator).map(|at| at + shift)),
        }
    })
}

/// As the basic syntax, except that `+` and `?` are operators, and `^` and `$` hold at each line.
fn emacs_regex(pattern: &[u8], locale: Locale) -> Result<Regex> {
    if pattern.is_empty() {
        fail!("separator cannot be empty");
    }
    let (mut basic, mut rest) = (Vec::new(), pattern);
    while !rest.is_empty() {
        let (item, length): (&[u8], _) = match rest {
            [b'+', ..] => (br"\+", 1),
            [b'?', ..] => (br"\?", 1),
            [b'.', ..] => (b"[^\n]", 1),
            [b'\\', b'+' | b'?', ..] => (&rest[1..2], 2),
            [b'\\', _, ..] => (&rest[..2], 2),
            [b'[', b'^', _, after @ ..] | [b'[', _, after @ ..]
                if let Some(end) = memchr::memchr(b']', after) =>
            {
                let length = rest.len() - after.len() + end + 1;
                (&rest[..length], length)
            }
            _ => (&rest[..1], 1),
        };
        basic.extend_from_slice(item);
        rest = &rest[length..];
    }
    let flags = Flags { bytes: locale == Locale::Bytes, ..Flags::default() };
    Regex::from_translation(translate(&basic, Syntax::Basic, flags)?, Flags { multi_line: true, ..flags })
}

/// Where records begin, from the last. Each separator is the match that begins latest before the one after it.
fn last_matches(regex: &Regex, text: &[u8], before: bool, budget: &Budget) -> Result<(Vec<usize>, Lease)> {
    let (mut places, mut lease, mut at) = (Vec::new(), budget.lease(), 0);
    while at < text.len()
        && let Some(found) = regex.find_at(text, at)?
    {
        budget.check().and_then(|()| lease.grow(4 * size_of::<usize>()))?;
        places.push(found.start);
        at = found.start + 1;
    }
    let (mut starts, mut end) = (Vec::new(), text.len());
    for place in places.into_iter().rev() {
        budget.check()?;
        if let Some(found) = regex.find_at(&text[..end], place)?.filter(|it| it.start == place && place < end)
        {
            starts.push(if before { place } else { found.end });
            end = place;
        }
    }
    Ok((starts, lease))
}

fn backwards(out: &mut Writer, text: &[u8], starts: impl Iterator<Item = usize>) -> Result<()> {
    let mut end = text.len();
    starts.chain([0]).try_for_each(|start| out.write(&text[start..std::mem::replace(&mut end, start)]))
}

pub(crate) fn rev(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "0,zero")?;
    let terminator = if options.has("0") { 0 } else { b'\n' };
    let by_bytes = Locale::of(cx) == Locale::Bytes;
    cx.each_input(&options.operands, |cx, _, mut input| {
        while let Some(block) = input.lines(terminator)? {
            cx.budget.fits(block.len())?;
            let buffer = cx.out.buffer();
            let mut start = buffer.len();
            buffer.extend_from_slice(&block);
            for line in records(&block, terminator) {
                let copy = &mut buffer[start..start + line.len()];
                if by_bytes || line.is_ascii() {
                    copy.reverse();
                } else {
                    chars(line).fold(line.len(), |end, character| {
                        copy[end - character.len()..end].copy_from_slice(character);
                        end - character.len()
                    });
                }
                start += line.len() + 1;
            }
            cx.out.settle()?;
            cx.out.flush_unless(input.is_ready())?;
        }
        Ok(())
    })
}
