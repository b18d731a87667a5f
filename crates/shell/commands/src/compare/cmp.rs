//! `cmp`

use memchr::memchr_iter;
use strands_shell_kit::text::{parse_size, show};
use strands_shell_kit::{About, Context, Error, Options, Reader, Result, fail};

const OPTIONS: &str = "b,print-bytes i,ignore-initial= l,verbose n,bytes= s,quiet,silent";

pub(super) fn cmp(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let (names, skips): ([&[u8]; 2], _) = match options.operands[..] {
        [] => fail!("missing operand"),
        [only] => ([only, b"-"], &[][..]),
        [first, second, ref skips @ ..] if skips.len() <= 2 => ([first, second], skips),
        [.., extra] => fail!("extra operand '{}'", show(extra)),
    };
    let size = |text: &[u8]| {
        parse_size(text).ok_or_else(|| Error::new(format_args!("invalid count '{}'", show(text))))
    };
    let initial: Vec<_> = options.value("i").unwrap_or(b"0").splitn(2, |&byte| byte == b':').collect();
    let open = |side: usize| {
        let skip = size(skips.get(side).unwrap_or(&initial[side.min(initial.len() - 1)]))?;
        cx.open(names[side]).and_then(|input| skipped(input, skip)).about(names[side])
    };
    let (mut a, mut b) = match (open(0), open(1)) {
        (Err(error), _) | (_, Err(error)) if options.has("s") && !error.is_fatal() => return Ok(2),
        (a, b) => (a?, b?),
    };
    let (limit, lists) = (options.value("n").map_or(Ok(u64::MAX), size)?, options.has("l"));
    let longest =
        [&a, &b].iter().filter_map(|it| it.metadata()).map(|it| it.size).min().unwrap_or(i64::MAX as u64);
    let (width, [first, second]) = (longest.min(limit).to_string().len(), names.map(show));
    let (mut offset, mut line, mut status) = (0, 1, 0);
    while offset < limit {
        let (x, y) = (a.peek()?, b.peek()?);
        let length = x.len().min(y.len()).min((limit - offset).try_into().unwrap_or(usize::MAX));
        if length == 0 {
            if x.len() == y.len() {
                break;
            }
            let name = if x.is_empty() { first } else { second };
            match offset {
                _ if options.has("s") => {}
                0 => cx.warn(format_args!("EOF on {name} which is empty"))?,
                _ => cx.warn(format_args!("EOF on {name} after byte {offset}"))?,
            }
            return Ok(1);
        }
        let (x, y) = (&x[..length], &y[..length]);
        for at in (0..if x == y { 0 } else { length }).filter(|&at| x[at] != y[at]) {
            let (byte, [p, q]) = (offset + at as u64 + 1, [x[at], y[at]]);
            let line = || line + memchr_iter(b'\n', &x[..at]).count();
            match (lists, options.has("b")) {
                _ if options.has("s") => {}
                (true, false) => writeln!(cx.out, "{byte:width$} {p:3o} {q:3o}")?,
                (true, true) => {
                    writeln!(cx.out, "{byte:width$} {p:3o} {:4} {q:3o} {}", visible(p), visible(q))?
                }
                (false, false) => writeln!(cx.out, "{first} {second} differ: byte {byte}, line {}", line())?,
                (false, true) => writeln!(
                    cx.out,
                    "{first} {second} differ: byte {byte}, line {} is {p:3o} {} {q:3o} {}",
                    line(),
                    visible(p),
                    visible(q)
                )?,
            }
            if !lists {
                return Ok(1);
            }
            status = 1;
        }
        (offset, line) = (offset + length as u64, line + memchr_iter(b'\n', x).count());
        a.consume(length);
        b.consume(length);
    }
    Ok(status)
}

fn skipped(mut input: Reader, mut count: u64) -> Result<Reader> {
    while count > 0 && !input.is_at_end()? {
        let length = count.min(input.peek()?.len() as u64);
        input.consume(length as usize);
        count -= length;
    }
    Ok(input)
}

fn visible(byte: u8) -> String {
    match byte {
        0x80.. => format!("M-{}", visible(byte - 0x80)),
        ..b' ' | 0x7f => format!("^{}", char::from(byte ^ 0x40)),
        _ => char::from(byte).into(),
    }
}
