//! The output formats of `diff`.

use std::ops::Range;

use strands_shell_kit::regex::Regex;
use strands_shell_kit::text::chars;
use strands_shell_kit::{Result, Writer};

use super::changes::Change;

pub(super) struct Printer<'a> {
    pub(super) out: &'a mut Writer,
    pub(super) lines: [&'a [&'a [u8]]; 2],
    pub(super) colored: bool,
    /// Finds the line that names a hunk's function.
    pub(super) heading: Option<&'a Regex>,
    /// How far headings have been looked for, and the last one.
    pub(super) last_heading: (usize, &'a [u8]),
}

impl Printer<'_> {
    pub(super) fn normal(&mut self, [old, new]: &Change) -> Result<()> {
        let letter = if old.is_empty() {
            'a'
        } else if new.is_empty() {
            'd'
        } else {
            'c'
        };
        self.line("36", b"", format!("{}{letter}{}\n", first_and_last(old), first_and_last(new)).as_bytes())?;
        self.range(0, old.clone(), "31", b"< ")?;
        self.out.write(if letter == 'c' { b"---\n" } else { b"" })?;
        self.range(1, new.clone(), "32", b"> ")
    }

    pub(super) fn unified(&mut self, hunk: &[Change], context: usize) -> Result<()> {
        let [old, new] = self.extent(hunk, context);
        let describe = |range: &Range<usize>| match range.len() {
            1 => range.end.to_string(),
            length => format!("{},{length}", range.start + length.min(1)),
        };
        let heading = self.heading(old.start)?;
        let title = format!("@@ -{} +{} @@", describe(&old), describe(&new));
        self.line("36", title.as_bytes(), &heading)?;
        let mut at = old.start;
        for [removed, added] in hunk {
            self.range(0, at..removed.start, "", b" ")?;
            self.range(0, removed.clone(), "31", b"-")?;
            self.range(1, added.clone(), "32", b"+")?;
            at = removed.end;
        }
        self.range(0, at..old.end, "", b" ")
    }

    pub(super) fn context(&mut self, hunk: &[Change], context: usize) -> Result<()> {
        let extent = self.extent(hunk, context);
        let heading = self.heading(extent[0].start)?;
        self.line("", b"***************", &heading)?;
        for (side, (mark, color, sign)) in [("*", "31", b"- "), ("-", "32", b"+ ")].into_iter().enumerate() {
            let title = format!("{} {} {}\n", mark.repeat(3), first_and_last(&extent[side]), mark.repeat(4));
            self.line("36", b"", title.as_bytes())?;
            if hunk.iter().all(|change| change[side].is_empty()) {
                continue;
            }
            let mut at = extent[side].start;
            for change in hunk {
                self.range(side, at..change[side].start, color, b"  ")?;
                self.range(
                    side,
                    change[side].clone(),
                    color,
                    if change[1 - side].is_empty() { sign } else { b"! " },
                )?;
                at = change[side].end;
            }
            self.range(side, at..extent[side].end, color, b"  ")?;
        }
        Ok(())
    }

    pub(super) fn side_by_side(
        &mut self,
        changes: &[Change],
        width: usize,
        shows_common: bool,
    ) -> Result<()> {
        let offset = (width + 11) / 16 * 8;
        let half = offset.saturating_sub(3).min(width.saturating_sub(offset));
        let ([left, right], mut at) = (self.lines, [0, 0]);
        for [old, new] in changes.iter().chain([&[left.len()..left.len(), right.len()..right.len()]]) {
            let common = left[at[0]..old.start].iter().zip(&right[at[1]..new.start]).filter(|_| shows_common);
            let common = common.map(|(a, b)| (Some(a), b' ', Some(b)));
            let changed = (0..old.len().max(new.len())).map(|row| {
                let (a, b) = (left[old.clone()].get(row), right[new.clone()].get(row));
                (
                    a,
                    if a.is_none() {
                        b'>'
                    } else if b.is_none() {
                        b'<'
                    } else {
                        b'|'
                    },
                    b,
                )
            });
            for (a, mark, b) in common.chain(changed) {
                let out = self.out.buffer();
                let mut column = a.map_or(0, |line| clip(line, half, out));
                if mark != b' ' {
                    column = pad(column, (half + offset).saturating_sub(1) / 2, out) + 1;
                    out.push(mark);
                }
                if let Some(line) = b.filter(|line| **line != b"\n") {
                    pad(column, offset, out);
                    clip(line, half, out);
                }
                self.out.byte(b'\n')?;
            }
            at = [old.end, new.end];
        }
        Ok(())
    }

    /// `text` ends in a newline, unless it is the last of a file that lacks one.
    pub(super) fn line(&mut self, color: &str, prefix: &[u8], text: &[u8]) -> Result<()> {
        let is_colored = self.colored && !color.is_empty();
        if is_colored {
            write!(self.out, "\x1b[{color}m")?;
        }
        self.out.write(prefix)?;
        self.out.write(text.strip_suffix(b"\n").unwrap_or(text))?;
        self.out.line(if is_colored { b"\x1b[0m" } else { b"" })?;
        self.out.write(if text.ends_with(b"\n") { b"" } else { b"\\ No newline at end of file\n" })
    }

    fn range(&mut self, side: usize, range: Range<usize>, color: &str, prefix: &[u8]) -> Result<()> {
        self.lines[side][range].iter().try_for_each(|line| self.line(color, prefix, line))
    }

    fn extent(&self, hunk: &[Change], context: usize) -> Change {
        let (first, last) = (&hunk[0], &hunk[hunk.len() - 1]);
        let end = |side: usize| last[side].end.saturating_add(context).min(self.lines[side].len());
        [0, 1].map(|side| first[side].start.saturating_sub(context)..end(side))
    }

    /// The end of a hunk's title.
    fn heading(&mut self, before: usize) -> Result<Vec<u8>> {
        let Some(regex) = self.heading else { return Ok(b"\n".into()) };
        for line in self.lines[0].get(self.last_heading.0..before).unwrap_or_default().iter().rev() {
            if regex.is_match(line.trim_ascii_end())? {
                self.last_heading.1 = line.trim_ascii_start();
                break;
            }
        }
        self.last_heading.0 = before;
        let text = self.last_heading.1[..self.last_heading.1.len().min(40)].trim_ascii_end();
        Ok([&b" "[..text.len().min(1)], text, b"\n"].concat())
    }
}

fn first_and_last(range: &Range<usize>) -> String {
    if range.len() > 1 { format!("{},{}", range.start + 1, range.end) } else { range.end.to_string() }
}

/// Writes what fits of a line, and gives the column that it reaches.
fn clip(line: &[u8], width: usize, out: &mut Vec<u8>) -> usize {
    let mut column = 0;
    for character in chars(line).filter(|it| *it != b"\n") {
        let next = if character == b"\t" { column / 8 * 8 + 8 } else { column + 1 };
        if next + usize::from(character == b"\t") > width {
            break;
        }
        out.extend_from_slice(character);
        column = next;
    }
    column
}

fn pad(mut column: usize, to: usize, out: &mut Vec<u8>) -> usize {
    while column < to {
        let stop = column / 8 * 8 + 8;
        out.push(if stop <= to { b'\t' } else { b' ' });
        column = if stop <= to { stop } else { column + 1 };
    }
    to
}
