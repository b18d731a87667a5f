//! `column`, as in util-linux.

use std::num::NonZeroUsize;

use strands_shell_kit::text::{chars, parse, show};
use strands_shell_kit::{Context, Options, Result, Writer, fail};

use super::records::{display_width, is_blank, records, repeat};

const OPTIONS: &str = "c,output-width= d,table-noheadings L,keep-empty-lines N,table-columns= o,output-separator= \
    R,table-right= s,separator= H,table-hide= l,table-columns-limit= t,table x,fillrows";

pub(crate) fn column(cx: &mut Context) -> Result<i32> {
    let options = Options::parse(cx.args, OPTIONS)?;
    let mut texts = Vec::new();
    let status =
        cx.each_input(&options.operands, |_, _, mut input| input.read_all().map(|it| texts.push(it)))?;
    let keep_empty = options.has("L");
    let lines = || {
        texts
            .iter()
            .flat_map(|text| records(text, b'\n'))
            .filter(|it| keep_empty || !it.trim_ascii().is_empty())
    };
    if !options.has("t") {
        let _lease = cx.budget.reserve(lines().count() * size_of::<&[u8]>())?;
        let width =
            options.number("c", "columns argument")?.or_else(|| parse(&cx.env("COLUMNS")?)).unwrap_or(80);
        return fill(&mut cx.out, &lines().collect::<Vec<_>>(), width, options.has("x")).map(|()| status);
    }

    let separators: Option<Vec<_>> = options.value("s").map(|list| chars(list).collect());
    let names: Vec<_> =
        options.value("N").into_iter().flat_map(|it| it.split(|&byte| byte == b',')).collect();
    let headed = !names.is_empty() && !options.has("d");
    let mut widths: Vec<_> = names.iter().map(|name| if headed { display_width(name) } else { 0 }).collect();
    let (mut cells, most) =
        (Vec::new(), options.number("l", "columns limit")?.map_or(usize::MAX, NonZeroUsize::get));
    for line in lines() {
        cx.budget.check()?;
        cx.budget.fits(line.len() * 24)?;
        split(line, separators.as_deref(), most, &mut cells);
        widths.resize(widths.len().max(cells.len()), 0);
        widths.iter_mut().zip(&cells).for_each(|(width, cell)| *width = display_width(cell).max(*width));
    }
    let chosen = |option| {
        let mut flags = vec![false; widths.len()];
        for name in options.value(option).into_iter().flat_map(|it| it.split(|&byte| byte == b',')) {
            let index =
                names.iter().position(|it| *it == name).or_else(|| parse::<usize>(name)?.checked_sub(1));
            let Some(flag) = index.and_then(|it| flags.get_mut(it)) else {
                fail!("undefined column name '{}'", show(name))
            };
            *flag = true;
        }
        Result::<_>::Ok(flags)
    };
    let (right, hidden) = (chosen("R")?, chosen("H")?);
    let last_shown = hidden.iter().rposition(|hidden| !hidden);
    let joint = options.value("o").unwrap_or(b"  ");
    let mut print = |cells: &[&[u8]]| {
        for (index, width) in widths.iter().enumerate().filter(|(index, _)| !hidden[*index]) {
            let (cell, last) = (cells.get(index).copied().unwrap_or_default(), Some(index) == last_shown);
            let padding = width - display_width(cell);
            repeat(&mut cx.out, b' ', if right[index] { padding } else { 0 })?;
            cx.out.write(cell)?;
            repeat(&mut cx.out, b' ', if right[index] || last { 0 } else { padding })?;
            cx.out.write(if last { b"" } else { joint })?;
        }
        cx.out.byte(b'\n')
    };
    if headed && lines().next().is_some() {
        print(&names)?;
    }
    for line in lines() {
        split(line, separators.as_deref(), most, &mut cells);
        print(&cells)?;
    }
    Ok(status)
}

/// The last of `most` cells takes the rest of the line.
fn split<'a>(line: &'a [u8], separators: Option<&[&[u8]]>, most: usize, cells: &mut Vec<&'a [u8]>) {
    split_all(line, separators, cells);
    if cells.len() > most {
        cells.truncate(most);
        cells[most - 1] = &line[cells[most - 1].as_ptr().addr() - line.as_ptr().addr()..];
    }
}

/// Runs of blanks separate cells, but each named separator counts.
fn split_all<'a>(line: &'a [u8], separators: Option<&[&[u8]]>, cells: &mut Vec<&'a [u8]>) {
    cells.clear();
    let Some(separators) = separators else {
        return cells.extend(line.split(is_blank).filter(|cell| !cell.is_empty()));
    };
    let (mut start, mut at) = (0, 0);
    for character in chars(line) {
        if separators.contains(&character) {
            cells.push(&line[std::mem::replace(&mut start, at + character.len())..at]);
        }
        at += character.len();
    }
    cells.push(&line[start..]);
}

/// Lays items out in columns that are a whole number of tabs wide.
fn fill(out: &mut Writer, items: &[&[u8]], width: usize, across: bool) -> Result<()> {
    let step = (items.iter().map(|item| display_width(item)).max().unwrap_or(0) + 8) & !7;
    let columns = (width / step).max(1);
    let rows = items.len().div_ceil(columns);
    for row in 0..rows {
        let mut tabs = 0;
        let (start, stride) = if across { (row * columns, 1) } else { (row, rows) };
        for item in items[start..].iter().step_by(stride).take(columns) {
            repeat(out, b'\t', std::mem::replace(&mut tabs, (step - display_width(item)).div_ceil(8)))?;
            out.write(item)?;
        }
        out.byte(b'\n')?;
    }
    Ok(())
}
