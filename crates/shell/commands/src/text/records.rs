//! What the line filters share.

use memchr::memchr_iter;
use strands_shell_kit::text::{first_char, show};
use strands_shell_kit::vfs::Open;
use strands_shell_kit::{About, Context, Options, Reader, Result, Writer, fail};
use unicode_width::UnicodeWidthChar;

/// What ends a line: NUL under `-z`.
pub(crate) fn terminator(options: &Options) -> u8 {
    if options.has("z") { 0 } else { b'\n' }
}

/// The lines of a block, without their terminators.
pub(crate) fn records(block: &[u8], terminator: u8) -> impl Iterator<Item = &[u8]> {
    let unterminated = block.last().is_some_and(|&last| last != terminator).then_some(block.len());
    let mut start = 0;
    memchr_iter(terminator, block)
        .chain(unterminated)
        .map(move |end| &block[std::mem::replace(&mut start, end + 1)..end])
}

/// Calls `each` with every line, without its terminator. Output is never held back while waiting for input.
pub(crate) fn each_record(
    input: &mut Reader,
    out: &mut Writer,
    terminator: u8,
    mut each: impl FnMut(&mut Writer, &[u8]) -> Result<()>,
) -> Result<()> {
    while let Some(block) = input.lines(terminator)? {
        records(&block, terminator).try_for_each(|line| each(out, line))?;
        out.flush_unless(input.is_ready())?;
    }
    Ok(())
}

/// Copies the rest of the input. A file in memory is shared with the output.
pub(crate) fn pour(input: &mut Reader, out: &mut Writer) -> Result<()> {
    if input.metadata().is_some_and(|file| file.device == 0) && out.stream().metadata().is_some() {
        return out.write_shared(input.read_all()?);
    }
    while let Some(block) = input.block()? {
        out.write_shared(block)?;
        out.flush_unless(input.is_ready())?;
    }
    Ok(())
}

/// Passes over `count` bytes, and gives how many there were.
pub(crate) fn skip(input: &mut Reader, count: u64) -> Result<u64> {
    if let Some((file, at)) = input.metadata().zip(input.position()) {
        let count = count.min(file.size.saturating_sub(at));
        input.seek(at + count);
        return Ok(count);
    }
    let mut left = count;
    while left > 0 && !input.is_at_end()? {
        let length = left.min(input.peek()?.len() as u64);
        input.consume(length as usize);
        left -= length;
    }
    Ok(count - left)
}

/// The named file, or standard output.
pub(crate) fn output(cx: &Context, path: Option<&[u8]>) -> Result<Writer> {
    match path {
        None | Some(b"-") => Ok(Writer::new(cx.out.stream().clone(), cx.budget)),
        Some(path) => cx.create(path, Open::Write).about(path),
    }
}

/// The first operand, or standard input, for a command that takes at most `most` operands.
pub(crate) fn only_input(cx: &Context, options: &Options, most: usize) -> Result<Reader> {
    at_most(options, most)?;
    let path = options.operands.first().copied().unwrap_or(b"-");
    cx.open(path).about(path)
}

pub(crate) fn at_most(options: &Options, most: usize) -> Result<()> {
    match options.operands.get(most) {
        Some(extra) => fail!("extra operand '{}'", show(extra)),
        None => Ok(()),
    }
}

/// Writes `count` of one byte, however many that is.
pub(crate) fn repeat(out: &mut Writer, byte: u8, mut count: usize) -> Result<()> {
    while count > 0 {
        let (buffer, length) = (out.buffer(), count.min(4096));
        buffer.resize(buffer.len() + length, byte);
        count -= length;
        out.settle()?;
    }
    Ok(())
}

/// How many columns of a terminal the text takes.
pub(crate) fn display_width(mut text: &[u8]) -> usize {
    if text.is_ascii() {
        return text.iter().filter(|byte| !byte.is_ascii_control()).count();
    }
    let mut width = 0;
    while !text.is_empty() {
        let (character, length) = first_char(text);
        width += character.and_then(UnicodeWidthChar::width).unwrap_or(0);
        text = &text[length..];
    }
    width
}

pub(crate) fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t' | b'\n')
}

/// The length of the leading bytes that pass a test.
#[inline]
pub(crate) fn span(text: &[u8], test: impl Fn(&u8) -> bool) -> usize {
    text.iter().position(|byte| !test(byte)).unwrap_or(text.len())
}
