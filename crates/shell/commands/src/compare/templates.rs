//! The output of `diff` in formats that the user gives.

use std::ops::Range;

use strands_shell_kit::text::show;
use strands_shell_kit::{Result, Writer, fail};

use super::changes::Change;

/// The formats are of old, new and unchanged lines, then of old, new, changed and unchanged groups.
pub(super) fn print(
    out: &mut Writer,
    [old_line, new_line, same_line, old, new, changed, same]: [Option<&[u8]>; 7],
    [a, b]: [&[&[u8]]; 2],
    changes: &[Change],
) -> Result<()> {
    let (removal, addition) = (old.or(changed).unwrap_or(b"%<"), new.or(changed).unwrap_or(b"%>"));
    let (both, mut at) = ([removal, addition].concat(), 0);
    for [removed, added] in changes.iter().chain([&[a.len()..a.len(), 0..0]]) {
        let common = at..removed.start;
        if !common.is_empty() {
            expand(out, same.unwrap_or(b"%="), "%<, %>, %=", |out, rest| match rest {
                [b'<' | b'>' | b'=', ..] => lines(out, a, common.clone(), same_line).map(|()| Some(1)),
                _ => Ok(None),
            })?;
        }
        let format = match (removed.is_empty(), added.is_empty()) {
            (true, true) => b"",
            (false, true) => removal,
            (true, false) => addition,
            (false, false) => changed.unwrap_or(&both),
        };
        expand(out, format, "%<, %>", |out, rest| match rest {
            [b'<', ..] => lines(out, a, removed.clone(), old_line).map(|()| Some(1)),
            [b'>', ..] => lines(out, b, added.clone(), new_line).map(|()| Some(1)),
            _ => Ok(None),
        })?;
        at = removed.end;
    }
    Ok(())
}

fn lines(out: &mut Writer, file: &[&[u8]], mut range: Range<usize>, format: Option<&[u8]>) -> Result<()> {
    range.try_for_each(|number| {
        let line = file[number];
        expand(out, format.unwrap_or(b"%l\n"), "%L, %l, %dn", |out, rest| match rest {
            [b'L', ..] => out.write(line).map(|()| Some(1)),
            [b'l', ..] => out.write(line.strip_suffix(b"\n").unwrap_or(line)).map(|()| Some(1)),
            [b'd', b'n', ..] => out.number(number + 1).map(|()| Some(2)),
            _ => Ok(None),
        })
    })
}

/// `directive` writes what the text after a `%` stands for, and gives its length, if it is one of those `known`.
fn expand(
    out: &mut Writer,
    mut format: &[u8],
    known: &str,
    directive: impl Fn(&mut Writer, &[u8]) -> Result<Option<usize>>,
) -> Result<()> {
    while !format.is_empty() {
        let length = match format {
            [b'%', b'%', ..] => out.byte(b'%').map(|()| 2)?,
            [b'%', rest @ ..] => match directive(out, rest)? {
                Some(length) => 1 + length,
                None => fail!("this format can have {known} and %%, but not '{}'", show(format)),
            },
            _ => out.byte(format[0]).map(|()| 1)?,
        };
        format = &format[length..];
    }
    Ok(())
}
