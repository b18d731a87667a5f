//! `cut`. As in GNU's, `-c` counts bytes.

use std::ops::Range;

use memchr::{memchr, memchr_iter};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Context, Options, Result, fail};

use super::records::{each_record, terminator};

const OPTIONS: &str = "b,bytes= c,characters= complement d,delimiter= f,fields= n output-delimiter= \
    s,only-delimited z,zero-terminated";

pub(crate) fn cut(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let mut lists = options.flags.iter().filter(|flag| matches!(flag.name, "b" | "c" | "f"));
    let (by_field, mut ranges) = match (lists.next(), lists.next()) {
        (Some(list), None) => (list.name == "f", ranges(list.value.unwrap_or_default())?),
        (None, _) => fail!("you must specify a list of bytes, characters, or fields"),
        _ => fail!("only one list may be specified"),
    };
    if options.has("complement") {
        let starts = std::iter::once(0).chain(ranges.iter().map(|range| range.end));
        let ends = ranges.iter().map(|range| range.start).chain([usize::MAX]);
        ranges = starts.zip(ends).map(|(start, end)| start..end).filter(|gap| !gap.is_empty()).collect();
    }
    if !by_field && options.last_of(&["d", "s"]).is_some() {
        fail!("an input delimiter may be specified only when operating on fields");
    }
    let delimiter = match options.value("d").unwrap_or(b"\t") {
        [] => 0,
        &[delimiter] => delimiter,
        _ => fail!("the delimiter must be a single character"),
    };
    let default = [delimiter];
    let joint = options.value("output-delimiter").unwrap_or(if by_field { &default } else { b"" });
    let (terminator, only_delimited) = (terminator(&options), options.has("s"));

    cx.each_input(&options.operands, |cx, _, mut input| {
        each_record(&mut input, &mut cx.out, terminator, |out, line| {
            let mut first = true;
            let mut put = |part: &[u8]| {
                if !std::mem::take(&mut first) {
                    out.write(joint)?;
                }
                out.write(part)
            };
            if !by_field {
                for range in ranges.iter().take_while(|range| range.start < line.len()) {
                    put(&line[range.start..range.end.min(line.len())])?;
                }
            } else if memchr(delimiter, line).is_some() {
                let (mut wanted, mut start) = (&ranges[..], 0);
                for (field, end) in memchr_iter(delimiter, line).chain([line.len()]).enumerate() {
                    let Some(range) = wanted.first() else { break };
                    if field >= range.start {
                        if range.end == usize::MAX && joint == default {
                            put(&line[start..])?;
                            break;
                        }
                        put(&line[start..end])?;
                    }
                    wanted = &wanted[usize::from(field + 1 == range.end)..];
                    start = end + 1;
                }
            } else if only_delimited {
                return Ok(());
            } else {
                put(line)?;
            }
            out.byte(terminator)
        })
    })
}

/// Reads a list such as `1,3-5,7-` into sorted ranges that count from 0 and do not overlap.
pub(super) fn ranges(list: &[u8]) -> Result<Vec<Range<usize>>> {
    let mut ranges = Vec::new();
    for item in list.split(|byte| b", \t".contains(byte)) {
        let (low, high) = memchr(b'-', item).map_or((item, item), |at| (&item[..at], &item[at + 1..]));
        let number =
            |text: &[u8], default| if text.is_empty() { Some(default) } else { parse::<usize>(text) };
        match (number(low, 1), number(high, usize::MAX)) {
            _ if item == b"-" => fail!("invalid range with no endpoint: -"),
            (Some(low), Some(_)) if low == 0 || item.is_empty() => {
                fail!("fields and positions are numbered from 1")
            }
            (Some(low), Some(high)) if high < low => fail!("invalid decreasing range"),
            (Some(low), Some(high)) => ranges.push(low - 1..high),
            _ => fail!("invalid field value '{}'", show(item)),
        }
    }
    ranges.sort_by_key(|range| range.start);
    ranges.dedup_by(|next, kept| {
        let overlaps = next.start < kept.end;
        kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
        overlaps
    });
    Ok(ranges)
}
