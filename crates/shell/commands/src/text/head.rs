//! `head`

use memchr::{memchr_iter, memrchr_iter};
use strands_shell_kit::text::{parse_size, show};
use strands_shell_kit::{Context, Options, Reader, Result, Writer, fail};

const OPTIONS: &str = "n,#,lines= c,bytes= q,quiet,silent v,verbose z,zero-terminated";

pub(crate) fn head(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let unit = options.last_of(&["n", "c"]).unwrap_or("n");
    let terminator = (unit == "n").then_some(if options.has("z") { 0 } else { b'\n' });
    let given = options.value(unit).unwrap_or(b"10");
    let Some(count) = parse_size(given.strip_prefix(b"-").or(given.strip_prefix(b"+")).unwrap_or(given))
    else {
        fail!("invalid number of {}: '{}'", if unit == "n" { "lines" } else { "bytes" }, show(given));
    };
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    let mut headers = Headers::new(&options);

    cx.each_input(&options.operands, |cx, name, mut input| {
        headers.print(&mut cx.out, name)?;
        match given.starts_with(b"-") {
            true => all_but_last(&mut input, &mut cx.out, count, terminator),
            false => first(&mut input, &mut cx.out, count, terminator),
        }
    })
}

/// The `==> name <==` lines of `head` and `tail`.
pub(super) struct Headers {
    wanted: bool,
    separator: &'static str,
}

impl Headers {
    pub(super) fn new(options: &Options) -> Self {
        let wanted = options.last_of(&["q", "v"]).map_or(options.operands.len() > 1, |flag| flag == "v");
        Self { wanted, separator: "" }
    }

    pub(super) fn print(&mut self, out: &mut Writer, name: &[u8]) -> Result<()> {
        if !self.wanted {
            return Ok(());
        }
        write!(out, "{}==> ", std::mem::replace(&mut self.separator, "\n"))?;
        out.write(if name == b"-" { b"standard input" } else { name })?;
        out.line(b" <==")
    }
}

/// Counts lines if there is a terminator, and otherwise bytes.
pub(super) fn first(
    input: &mut Reader,
    out: &mut Writer,
    mut left: usize,
    terminator: Option<u8>,
) -> Result<()> {
    while left > 0 && !input.is_at_end()? {
        let block = input.peek()?;
        let (count, length) = match terminator {
            None => (left.min(block.len()), left.min(block.len())),
            Some(terminator) => match memchr_iter(terminator, block).count() {
                found if found < left => (found, block.len()),
                _ => (left, memchr_iter(terminator, block).nth(left - 1).map_or(0, |end| end + 1)),
            },
        };
        out.write(&block[..length])?;
        input.consume(length);
        out.flush_unless(input.is_ready())?;
        left -= count;
    }
    Ok(())
}

fn all_but_last(input: &mut Reader, out: &mut Writer, count: usize, terminator: Option<u8>) -> Result<()> {
    let all = input.read_all()?;
    let end = match (terminator, count.checked_sub(1)) {
        (Some(terminator), Some(index)) => {
            memrchr_iter(terminator, &all[..all.len().saturating_sub(1)]).nth(index).map_or(0, |end| end + 1)
        }
        _ => all.len().saturating_sub(count),
    };
    out.write_shared(all.slice(..end))
}
