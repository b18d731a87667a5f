//! `envsubst`

use std::ops::Range;

use memchr::memchr_iter;
use strands_shell_kit::{Context, Options, Result, fail};

use super::records::{at_most, span};

pub(crate) fn envsubst(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, "v,variables")?;
    at_most(&options, 1)?;
    let listed: Option<Vec<_>> =
        options.operands.first().map(|list| references(list).map(|it| it.1).collect());
    if options.has("v") {
        let Some(names) = listed else { fail!("missing arguments") };
        return names.iter().try_for_each(|name| cx.out.line(name)).map(|()| 0);
    }
    let mut input = cx.stdin();
    while let Some(block) = input.lines(b'\n')? {
        let mut done = 0;
        for (range, name) in
            references(&block).filter(|it| listed.as_ref().is_none_or(|names| names.contains(&it.1)))
        {
            cx.out.write(&block[std::mem::replace(&mut done, range.end)..range.start])?;
            cx.out.write(&cx.process.env(name).unwrap_or_default())?;
        }
        cx.out.write(&block[done..])?;
        cx.out.flush_unless(input.is_ready())?;
    }
    Ok(0)
}

/// Each `$NAME` and `${NAME}`, with its name.
fn references(text: &[u8]) -> impl Iterator<Item = (Range<usize>, &[u8])> {
    memchr_iter(b'$', text).filter_map(|at| {
        let braces = usize::from(text.get(at + 1) == Some(&b'{'));
        let rest = &text[at + 1 + braces..];
        let (name, after) = rest.split_at(span(rest, |&it| it.is_ascii_alphanumeric() || it == b'_'));
        let valid = !name.first()?.is_ascii_digit() && (braces == 0 || after.starts_with(b"}"));
        valid.then_some((at..at + 1 + name.len() + 2 * braces, name))
    })
}
