//! `read` and `mapfile`.

use std::ops::Range;
use std::time::{Duration, Instant};

use strands_shell_kit::text::first_char;
use strands_shell_kit::{About, Options, Reader, fail, task, vfs};

use super::parse_options;
use crate::assign::{Location, check_name};
use crate::expand::Separators;
use crate::flow::Outcome;
use crate::variables::{Key, OVERHEAD, decimal};
use crate::{Interpreter, quote};

const TIMED_OUT: i32 = 142;

/// A line with its backslashes removed.
#[derive(Default)]
struct Line {
    text: Vec<u8>,
    /// The offsets of the bytes that had one, in order.
    escaped: Vec<usize>,
}

/// `-e`, `-i`, `-p` and `-s` apply only to a terminal, as in bash, and there is none.
pub(crate) fn read(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+r a= d= e i= n= N= p= s t= u=")?;
    let mut input = input(shell, &options)?;
    let timeout = options.number::<f64>("t", "timeout specification")?.map(Duration::try_from_secs_f64);
    let Ok(timeout) = timeout.transpose() else { fail!("invalid timeout specification") };
    if timeout.is_some_and(|timeout| timeout.is_zero()) {
        return Ok(task::yield_now().map(|()| i32::from(!input.is_ready()))?);
    }
    let (line, status) =
        read_line(shell, &mut input, &options, timeout.and_then(|it| Instant::now().checked_add(it)))?;
    drop(input);
    let names = &options.operands;
    if let Some(array) = options.value("a") {
        shell.budget.fits(line.text.len() * OVERHEAD / 2)?;
        let fields = line.split(shell.separators(), usize::MAX);
        shell.set_list(array, fields)?;
    } else if names.is_empty() {
        shell.set(b"REPLY", line.text)?;
    } else {
        let mut fields =
            if options.has("N") { vec![line.text] } else { line.split(shell.separators(), names.len()) }
                .into_iter();
        names.iter().try_for_each(|name| shell.set(name, fields.next().unwrap_or_default()))?;
    }
    Ok(status)
}

pub(super) fn mapfile(shell: &mut Interpreter, args: &[Vec<u8>]) -> Outcome {
    let options = parse_options(args, "+t c= C= d= n= O= s= u=")?;
    let (mut input, delimiter) = (input(shell, &options)?, delimiter(&options));
    let name = shell.follow(options.operands.first().copied().unwrap_or(b"MAPFILE"))?;
    check_name(&name)?;
    let count = options.number("n", "line count")?.filter(|&count| count > 0).unwrap_or(i64::MAX);
    let quantum =
        options.number::<std::num::NonZeroU32>("c", "callback quantum")?.map_or(5000, |it| it.get().into());
    let origin = options.number::<u32>("O", "array origin")?.map(i64::from);
    if origin.is_none() || shell.is_associative(&name) {
        shell.set_list(&name, [])?;
    }
    let mut skipped = options.number::<usize>("s", "line count")?.unwrap_or(0);
    while skipped > 0 && input.line(delimiter)?.is_some() {
        skipped -= 1;
    }
    let (trim, callback) = (options.has("t"), options.value("C"));
    for number in 0..count {
        let Some(line) = (if trim { input.record(delimiter)? } else { input.line(delimiter)? }) else {
            break;
        };
        let (line, index) =
            (line[..memchr::memchr(0, line).unwrap_or(line.len())].to_vec(), origin.unwrap_or(0) + number);
        if let Some(callback) = callback.filter(|_| (number + 1) % quantum == 0) {
            super::control::eval(shell, &[callback.to_vec(), decimal(index), quote::single(&line)])?;
        }
        shell.store(Location { name: name[..].into(), key: Some(Key::Index(index)) }, line, false)?;
    }
    Ok(0)
}

fn input(shell: &Interpreter, options: &Options) -> Outcome<Reader> {
    let number = options.number("u", "file descriptor specification")?.unwrap_or(0);
    let stream = shell.descriptors.get(number).ok_or(vfs::Error::BadDescriptor).context(|| number)?;
    Ok(Reader::new(stream.clone(), &shell.budget))
}

fn delimiter(options: &Options) -> u8 {
    options.value("d").map_or(b'\n', |given| given.first().copied().unwrap_or(0))
}

/// Also gives the status: 1 at the end of the input.
fn read_line(
    shell: &Interpreter,
    input: &mut Reader,
    options: &Options,
    deadline: Option<Instant>,
) -> Outcome<(Line, i32)> {
    let mut left = options.number::<usize>(options.last_of(&["n", "N"]).unwrap_or("n"), "number")?;
    let (delimiter, raw) = (Some(delimiter(options)).filter(|_| !options.has("N")), options.has("r"));
    let (mut line, mut after_backslash) = (Line::default(), false);
    while left != Some(0) {
        if let Some(deadline) = deadline {
            task::poll(|| input.is_ready() || Instant::now() >= deadline)?;
            if !input.is_ready() || Instant::now() >= deadline {
                return Ok((line, TIMED_OUT));
            }
        }
        let block = input.peek()?;
        let Some(&byte) = block.first() else { return Ok((line, 1)) };
        let (mut length, escaped) = (
            if byte.is_ascii() || shell.counts_bytes() { 1 } else { first_char(block).1 },
            std::mem::take(&mut after_backslash),
        );
        match byte {
            b'\n' if escaped => {}
            _ if Some(byte) == delimiter && !escaped => {
                input.consume(1);
                break;
            }
            b'\\' if !raw && !escaped => after_backslash = true,
            0 => {}
            _ => {
                if escaped {
                    line.escaped.push(line.text.len());
                } else if let (None, Some(delimiter)) = (left, delimiter) {
                    length += memchr::memchr3(delimiter, b'\\', 0, &block[length..])
                        .unwrap_or(block.len() - length);
                }
                shell.budget.fits(line.text.len() + length + 8 * line.escaped.len())?;
                line.text.extend_from_slice(&block[..length]);
                left = left.map(|left| left - 1);
            }
        }
        input.consume(length);
    }
    Ok((line, 0))
}

impl Line {
    /// At most `most` fields, of which the last takes the rest of the line.
    fn split(&self, separators: Separators, most: usize) -> Vec<Vec<u8>> {
        let is_space =
            |at: usize| separators.is_space(self.text[at]) && self.escaped.binary_search(&at).is_err();
        let end = (0..self.text.len()).rfind(|&at| !is_space(at)).map_or(0, |last| last + 1);
        let skip_spaces = |from: usize| (from..end).find(|&at| !is_space(at)).unwrap_or(end);
        let separator = |mut from: usize| -> Option<Range<usize>> {
            loop {
                let found = separators.find(&self.text[from..end])?;
                if self.escaped.binary_search(&(from + found.start)).is_err() {
                    return Some(from + found.start..from + found.end);
                }
                from += found.end;
            }
        };
        let (mut fields, mut at) = (Vec::new(), skip_spaces(0));
        while at < end {
            let found = separator(at).unwrap_or(end..end);
            let mut next = skip_spaces(found.end);
            // White space and one other separator after it make a single delimiter.
            if next < end
                && is_space(found.start)
                && let Some(other) = separator(next).filter(|other| other.start == next)
            {
                next = skip_spaces(other.end);
            }
            let is_last = fields.len() + 1 == most && next < end;
            fields.push(self.text[at..if is_last { end } else { found.start }].to_vec());
            at = if is_last { end } else { next };
        }
        fields
    }
}
