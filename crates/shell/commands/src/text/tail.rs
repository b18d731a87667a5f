//! `tail`

use std::collections::VecDeque;
use std::time::Duration;

use memchr::{memchr_iter, memrchr_iter};
use strands_shell_kit::text::{parse_size, show};
use strands_shell_kit::{Bytes, Context, Options, Reader, Result, Stream, Writer, fail, task};

use super::head::{Headers, first};
use super::records::{pour, skip, terminator};

const OPTIONS: &str = "n,#,lines= c,bytes= f F follow? q,quiet,silent retry s,sleep-interval= v,verbose \
    z,zero-terminated";
const BLOCK: u64 = 64 << 10;

pub(crate) fn tail(cx: &mut Context) -> Result<i32> {
    let mut options = Options::parse(cx.args, OPTIONS)?;
    let unit = options.last_of(&["n", "c"]).unwrap_or("n");
    let terminator = (unit == "n").then_some(terminator(&options));
    let given = match (options.value(unit), options.operands.first()) {
        (None, Some([b'+', b'0'..=b'9', ..])) => options.operands.remove(0),
        (given, _) => given.unwrap_or(b"10"),
    };
    let Some(count) = parse_size(given.strip_prefix(b"-").or(given.strip_prefix(b"+")).unwrap_or(given))
    else {
        fail!("invalid number of {}: '{}'", if unit == "n" { "lines" } else { "bytes" }, show(given));
    };
    let count = usize::try_from(count).unwrap_or(usize::MAX);
    let mut headers = Headers::new(&options);
    let retries = options.last_of(&["F", "retry"]).is_some();
    let mut followed: Vec<_> = options.operands.iter().map(|&name| (name, retries.then_some(0))).collect();

    let status = cx.each_input(&options.operands, |cx, name, mut input| {
        headers.print(&mut cx.out, name)?;
        if given.starts_with(b"+") {
            let mut nowhere = Writer::new(Stream::null(), cx.budget);
            first(&mut input, &mut nowhere, count.saturating_sub(1), terminator)?;
            pour(&mut input, &mut cx.out)?;
        } else {
            seek_near_end(&mut input, count, terminator)?;
            last(cx, &mut input, count, terminator)?;
        }
        if let Some(file) = followed.iter_mut().find(|file| file.0 == name && name != b"-") {
            file.1 = input.position();
        }
        Ok(())
    })?;
    let followed: Vec<_> = followed.into_iter().filter_map(|(name, at)| Some((name, at?))).collect();
    if options.last_of(&["f", "F", "follow"]).is_none() || followed.is_empty() {
        return Ok(status);
    }
    let interval = options.number("s", "number of seconds")?.unwrap_or(0.02);
    let Ok(interval) = Duration::try_from_secs_f64(interval) else { fail!("invalid number of seconds") };
    follow(cx, followed, headers, interval)
}

/// Moves a regular file to shortly before what is wanted, so that its size does not matter.
fn seek_near_end(input: &mut Reader, count: usize, terminator: Option<u8>) -> Result<()> {
    let Some((file, start)) = input.metadata().zip(input.position()) else { return Ok(()) };
    let Some(terminator) = terminator else {
        return skip(input, file.size.saturating_sub(start).saturating_sub(count as u64)).map(drop);
    };
    let (mut at, mut found) = (file.size.max(start), 0);
    while at > start && found <= count {
        let length = BLOCK.min(at - start);
        at -= length;
        input.seek(at);
        let block = input.peek()?;
        found += memchr_iter(terminator, &block[..block.len().min(length as usize)]).count();
    }
    input.seek(at);
    Ok(())
}

/// Keeps only the blocks that could hold the last `count` lines, or bytes if there is no terminator.
fn last(cx: &mut Context, input: &mut Reader, count: usize, terminator: Option<u8>) -> Result<()> {
    let (mut kept, mut total) = (VecDeque::<(Bytes, usize)>::new(), 0);
    let mut lease = cx.budget.lease();
    while let Some(block) = input.block()? {
        let units = terminator.map_or(block.len(), |it| memchr_iter(it, &block).count());
        lease.grow(block.len() + 128)?;
        kept.push_back((block, units));
        total += units;
        while let Some((block, units)) = kept.pop_front_if(|(_, units)| total - *units > count) {
            lease.shrink(block.len() + 128);
            total -= units;
        }
    }
    let ends_line =
        kept.back().is_some_and(|(block, _)| terminator.is_some() && block.last() == terminator.as_ref());
    let unterminated = usize::from(terminator.is_some() && !ends_line);
    let mut excess = (total + unterminated).saturating_sub(count);
    for (block, units) in kept {
        let start = match terminator {
            _ if excess == 0 => 0,
            _ if excess > units => block.len(),
            None => excess,
            Some(terminator) => memrchr_iter(terminator, &block).nth(units - excess).map_or(0, |at| at + 1),
        };
        excess = excess.saturating_sub(units);
        cx.out.write_shared(block.slice(start..))?;
    }
    Ok(())
}

/// Prints what is added to each file, by name, until the process is ended.
fn follow(
    cx: &mut Context,
    mut files: Vec<(&[u8], u64)>,
    mut headers: Headers,
    interval: Duration,
) -> Result<i32> {
    let mut shown = files.len() - 1;
    loop {
        cx.out.flush()?;
        cx.budget.check()?;
        task::sleep(interval)?;
        for (index, (name, at)) in files.iter_mut().enumerate() {
            let Ok(mut input) = cx.open(name) else { continue };
            let size = input.metadata().map_or(*at, |file| file.size);
            if size < *at {
                cx.warn(format_args!("{}: file truncated", show(name)))?;
                *at = 0;
            }
            if size > *at && input.seek(*at) {
                if std::mem::replace(&mut shown, index) != index {
                    headers.print(&mut cx.out, name)?;
                }
                pour(&mut input, &mut cx.out)?;
                *at = input.position().unwrap_or(size);
            }
        }
    }
}
