//! `head`

use std::collections::VecDeque;

use memchr::memchr_iter;
use strands_shell_kit::text::{parse_size, show};
use strands_shell_kit::{Budget, Bytes, Context, Options, Reader, Result, Writer, fail};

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
            true => all_but_last(&mut input, &mut cx.out, count, terminator, cx.budget),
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

/// Holds back only the blocks that the end may lie in.
fn all_but_last(
    input: &mut Reader,
    out: &mut Writer,
    count: usize,
    terminator: Option<u8>,
    budget: &Budget,
) -> Result<()> {
    let (mut held, mut units, mut lease) = (VecDeque::<(Bytes, usize)>::new(), 0, budget.lease());
    while let Some(block) =
        if let Some(terminator) = terminator { input.lines(terminator)? } else { input.block()? }
    {
        let own = terminator.map_or(block.len(), |it| 1 + memchr_iter(it, &block[..block.len() - 1]).count());
        lease.grow(block.len() + size_of::<(Bytes, usize)>())?;
        held.push_back((block, own));
        units += own;
        while let Some((block, own)) = held.pop_front_if(|first| units - first.1 >= count) {
            lease.shrink(block.len() + size_of::<(Bytes, usize)>());
            units -= own;
            out.write_shared(block)?;
        }
    }
    let (Some((block, _)), wanted @ 1..) = (held.front(), units.saturating_sub(count)) else { return Ok(()) };
    let end = terminator.map_or(wanted, |it| memchr_iter(it, block).nth(wanted - 1).map_or(0, |end| end + 1));
    out.write(&block[..end])
}
