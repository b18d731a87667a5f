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
    let headers = options.last_of(&["q", "v"]).map_or(options.operands.len() > 1, |flag| flag == "v");
    let mut separator = "";

    cx.each_input(&options.operands, |cx, name, mut input| {
        if headers {
            write!(cx.out, "{}==> ", std::mem::replace(&mut separator, "\n"))?;
            cx.out.write(if name == b"-" { b"standard input" } else { name })?;
            cx.out.line(b" <==")?;
        }
        match given.starts_with(b"-") {
            true => all_but_last(&mut input, &mut cx.out, count, terminator),
            false => first(&mut input, &mut cx.out, count, terminator),
        }
    })
}

/// Counts lines if there is a terminator, and otherwise bytes.
fn first(input: &mut Reader, out: &mut Writer, mut left: usize, terminator: Option<u8>) -> Result<()> {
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
