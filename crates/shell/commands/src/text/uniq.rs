//! `uniq`

use strands_shell_kit::text::show;
use strands_shell_kit::{Context, Options, Result, Writer, fail};

use super::records::{each_record, is_blank, only_input, output, repeat, span, terminator};

const OPTIONS: &str = "c,count d,repeated D all-repeated? f,#,skip-fields= group? i,ignore-case s,skip-chars= \
    u,unique w,check-chars= z,zero-terminated";

pub(crate) fn uniq(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let key = Key {
        fields: options.number("f", "number of fields to skip")?.unwrap_or(0),
        bytes: options.number("s", "number of bytes to skip")?.unwrap_or(0),
        width: options.number("w", "number of bytes to compare")?.unwrap_or(usize::MAX),
    };
    let (terminator, fold, counts, group) =
        (terminator(&options), options.has("i"), options.has("c"), options.has("group"));
    let every = group || options.last_of(&["D", "all-repeated"]).is_some();
    let (singles, repeats) = (group || !(every || options.has("d")), !options.has("u"));
    if every && counts {
        fail!("printing all duplicated lines and repeat counts is meaningless");
    }
    let method = options.value("group").or(options.value("all-repeated"));
    let (mut before, between, after) = match method.unwrap_or(if group { b"separate" } else { b"none" }) {
        b"none" => (false, false, false),
        b"separate" => (false, true, false),
        b"prepend" => (true, true, false),
        b"append" => (false, true, true),
        b"both" => (true, true, true),
        other => fail!("invalid argument '{}' for how to separate groups", show(other)),
    };
    let mut input = only_input(cx, &options, 2)?;
    let mut out = output(cx, options.operands.get(1).copied())?;

    // A group's first line is printed as soon as its fate is known.
    let due = if counts || !repeats {
        0
    } else if singles {
        1
    } else {
        2
    };
    let finish = |out: &mut Writer, line: &[u8], count: u64| {
        if due > 0 || count == 0 || !(if count == 1 { singles } else { repeats }) {
            return Ok(());
        }
        if counts {
            repeat(out, b' ', 6_usize.saturating_sub(count.ilog10() as usize))?;
            out.number(count)?;
            out.byte(b' ')?;
        }
        out.write(line)?;
        out.byte(terminator)
    };
    let (mut first, mut count) = (Vec::new(), 0);
    each_record(&mut input, &mut out, terminator, |out, line| {
        let (a, b) = (key.of(&first), key.of(line));
        if count == 0 || !(a == b || fold && a.eq_ignore_ascii_case(b)) {
            finish(out, &first, std::mem::take(&mut count))?;
            line.clone_into(&mut first);
        }
        count += 1;
        if count == due {
            if std::mem::replace(&mut before, between) {
                out.byte(terminator)?;
            }
            out.write(&first)?;
            out.byte(terminator)?;
        }
        if every && count > 1 && repeats {
            out.write(line)?;
            out.byte(terminator)?;
        }
        Ok(())
    })?;
    finish(&mut out, &first, count)?;
    if after && count > 0 {
        out.byte(terminator)?;
    }
    out.flush().map(|()| 0)
}

/// The part of a line that is compared.
struct Key {
    fields: usize,
    bytes: usize,
    width: usize,
}

impl Key {
    #[inline]
    fn of<'a>(&self, mut line: &'a [u8]) -> &'a [u8] {
        for _ in 0..self.fields.min(line.len()) {
            line = &line[span(line, is_blank)..];
            line = &line[span(line, |byte| !is_blank(byte))..];
        }
        line = line.get(self.bytes..).unwrap_or_default();
        &line[..line.len().min(self.width)]
    }
}
