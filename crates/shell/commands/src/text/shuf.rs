//! `shuf`

use std::collections::HashMap;
use std::hash::{DefaultHasher, Hasher};

use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{About, Context, Options, Result, fail};

use super::records::{at_most, only_input, output, records, terminator};

const OPTIONS: &str =
    "e,echo i,input-range= n,head-count= o,output= r,repeat random-source= z,zero-terminated";

pub(crate) fn shuf(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let (terminator, repeats) = (terminator(&options), options.has("r"));
    let wanted = options.number("n", "line count")?.unwrap_or(usize::MAX);
    let mut random = fastrand::Rng::new();
    if let Some(path) = options.value("random-source") {
        let (mut source, mut hasher) = (cx.open(path).about(path)?, DefaultHasher::new());
        source.peek()?.iter().take(256).for_each(|&byte| hasher.write_u8(byte));
        random.seed(hasher.finish());
    }
    let text;
    let mut lease = cx.budget.lease();
    let (mut lines, mut low) = (Vec::new(), None);
    let count = if let Some(range) = options.value("i") {
        at_most(&options, 0)?;
        match range.split(|&byte| byte == b'-').map(parse::<usize>).collect::<Vec<_>>()[..] {
            [Some(first), Some(last)] if last < usize::MAX && first <= last + 1 => {
                last + 1 - *low.insert(first)
            }
            _ => fail!("invalid input range: '{}'", show(range)),
        }
    } else if options.has("e") {
        lines.clone_from(&options.operands);
        lines.len()
    } else {
        text = only_input(cx, &options, 1)?.read_all()?;
        lease.grow((memchr::memchr_iter(terminator, &text).count() + 1) * size_of::<&[u8]>())?;
        lines.extend(records(&text, terminator));
        lines.len()
    };
    if repeats && count == 0 && wanted > 0 {
        fail!("no lines to repeat");
    }
    // A few of a huge range are drawn by remembering only the numbers that were moved.
    let mut moved = HashMap::new();
    let mut numbers = Vec::new();
    if low.is_some() && !repeats && wanted > count / 8 {
        lease.grow(count.saturating_mul(size_of::<usize>()))?;
        numbers.extend(0..count);
    }
    let mut out = output(cx, options.value("o"))?;
    for drawn in 0..if repeats { wanted } else { wanted.min(count) } {
        let pick = random.usize(if repeats { 0 } else { drawn }..count);
        match low {
            None if repeats => out.write(lines[pick])?,
            None => {
                let displaced = lines[drawn];
                out.write(std::mem::replace(&mut lines[pick], displaced))?;
            }
            Some(low) if repeats => out.number(low + pick)?,
            Some(low) if numbers.is_empty() => {
                lease.grow(48)?;
                let displaced = moved.get(&drawn).copied().unwrap_or(drawn);
                out.number(low + moved.insert(pick, displaced).unwrap_or(pick))?;
            }
            Some(low) => {
                numbers.swap(drawn, pick);
                out.number(low + numbers[drawn])?;
            }
        }
        out.byte(terminator)?;
    }
    out.flush().map(|()| 0)
}
