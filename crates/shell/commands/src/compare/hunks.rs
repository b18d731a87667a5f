//! Reading a patch: unified, context or normal, with git's headers.

use std::mem::take;

use strands_shell_kit::printf::{Escapes, unescape};
use strands_shell_kit::text::{parse, show};
use strands_shell_kit::{Error, Result};

/// What is done to one file. Pairs are before and after.
#[derive(Default)]
pub(super) struct FilePatch<'a> {
    /// Empty where the patch names none.
    pub(super) names: [Vec<u8>; 2],
    pub(super) is_absent: [bool; 2],
    pub(super) modes: [Option<u32>; 2],
    /// `renamed` or `copied`.
    pub(super) movement: Option<&'static str>,
    pub(super) is_binary: bool,
    pub(super) hunks: Vec<Hunk<'a>>,
}

#[derive(Clone)]
pub(super) struct Hunk<'a> {
    /// The index of the first line, before and after.
    pub(super) starts: [usize; 2],
    /// Each has ` `, `-` or `+`.
    pub(super) lines: Vec<(u8, &'a [u8])>,
}

struct Parser<'a> {
    lines: &'a [&'a [u8]],
    at: usize,
}

pub(super) fn read<'a>(lines: &'a [&'a [u8]]) -> Result<Vec<FilePatch<'a>>> {
    let (mut parser, mut patches) = (Parser { lines, at: 0 }, Vec::new());
    let (mut patch, mut is_git) = (FilePatch::default(), false);
    while let Some(line) = parser.next() {
        let next = parser.peek();
        let is_header = (line.starts_with(b"--- ") && next.starts_with(b"+++ "))
            || (line.starts_with(b"*** ")
                && next.starts_with(b"--- ")
                && !line.trim_ascii_end().ends_with(b"****"));
        let git_names = line.trim_ascii_end().strip_prefix(b"diff --git ");
        if git_names.is_some() || (is_header && (!is_git || !patch.hunks.is_empty())) {
            patches.push(take(&mut patch));
            is_git = git_names.is_some();
        }
        let mode = |prefix: &[u8]| u32::from_str_radix(show(line.strip_prefix(prefix)?).trim(), 8).ok();
        if let Some(names) = git_names {
            let middle = memchr::memmem::rfind(names, b" b/").or(memchr::memrchr(b' ', names)).unwrap_or(0);
            patch.names = [&names[..middle], &names[middle..]].map(|it| unquote(it.trim_ascii()));
        } else if is_header {
            parser.at += 1;
            for (side, line) in [line, next].into_iter().enumerate() {
                let (name, time) = name_and_time(line[4..].trim_ascii());
                patch.is_absent[side] |= name == b"/dev/null" || time.starts_with(b"1970-01-01 00:00:00");
                patch.names[side] = if name == b"/dev/null" { Vec::new() } else { unquote(name) };
            }
        } else if line.starts_with(b"@@ -") {
            patch.hunks.push(parser.unified(line).ok_or_else(|| parser.malformed())?);
        } else if line.starts_with(b"********") && next.starts_with(b"*** ") {
            patch.hunks.push(parser.context().ok_or_else(|| parser.malformed())?);
        } else if line[0].is_ascii_digit() && matches!(next, [b'<' | b'>', ..]) {
            patch.hunks.extend(parser.normal(line));
        } else if is_git && patch.hunks.is_empty() {
            patch.is_absent[0] |= line.starts_with(b"new file mode");
            patch.is_absent[1] |= line.starts_with(b"deleted file mode");
            patch.is_binary |= line.starts_with(b"GIT binary patch") || line.starts_with(b"Binary files ");
            patch.modes[0] = mode(b"old mode").or(mode(b"deleted file mode")).or(patch.modes[0]);
            patch.modes[1] = mode(b"new mode").or(mode(b"new file mode")).or(patch.modes[1]);
            let movement = [("rename to ", "renamed"), ("copy to ", "copied")]
                .into_iter()
                .find(|it| line.starts_with(it.0.as_bytes()));
            patch.movement = movement.map(|it| it.1).or(patch.movement);
        }
    }
    patches.push(patch);
    patches
        .retain(|it| !it.hunks.is_empty() || it.movement.is_some() || it.modes != [None; 2] || it.is_binary);
    Ok(patches)
}

impl<'a> Parser<'a> {
    fn unified(&mut self, title: &[u8]) -> Option<Hunk<'a>> {
        let mut words = title.split(|&byte| byte == b' ').skip(1).map(|word| numbers(word.get(1..)?));
        let ranges = [words.next()??, words.next()??].map(|(first, count)| (first, count.unwrap_or(1)));
        let starts = ranges.map(|(first, count)| first.saturating_sub(count.min(1)));
        let (mut left, mut lines) = (ranges.map(|range| range.1), Vec::new());
        while left != [0, 0] {
            let (mark, text) = match self.next() {
                // Editors drop the space of a blank line, and such lines at the end.
                None if left[0] == left[1] && left[0] <= 3 => break,
                Some(line @ (b"\n" | b"\r\n" | [b'\t', ..])) => (b' ', line),
                Some([mark @ (b' ' | b'-' | b'+'), text @ ..]) => (*mark, text),
                _ => return None,
            };
            left = [left[0].checked_sub((mark != b'+').into())?, left[1].checked_sub((mark != b'-').into())?];
            lines.push((mark, self.ended(text)));
        }
        // More changes than the title counts would otherwise be dropped in silence.
        let is_cut = matches!(self.peek(), [b'+' | b'-', ..])
            && ![&b"---"[..], b"+++", b"-- \n"].iter().any(|it| self.peek().starts_with(it));
        self.at += usize::from(is_cut);
        (!is_cut).then_some(Hunk { starts, lines })
    }

    fn context(&mut self) -> Option<Hunk<'a>> {
        let mut half = || {
            let (first, _) = numbers(self.next()?.split(|&byte| byte == b' ').nth(1)?)?;
            let mut lines = Vec::new();
            while let [mark @ (b' ' | b'-' | b'+' | b'!'), b' ', text @ ..] = self.peek() {
                self.at += 1;
                lines.push((*mark, self.ended(text)));
            }
            Some((first, lines))
        };
        let (old, new) = (half()?, half()?);
        let (mut before, mut after, mut lines) =
            (old.1.into_iter().peekable(), new.1.into_iter().peekable(), Vec::new());
        loop {
            lines.extend(std::iter::from_fn(|| before.next_if(|it| it.0 != b' ')).map(|it| (b'-', it.1)));
            lines.extend(std::iter::from_fn(|| after.next_if(|it| it.0 != b' ')).map(|it| (b'+', it.1)));
            let Some(common) = before.next().or(after.next()) else { break };
            lines.push(common);
        }
        let start =
            |first: usize, other: u8| first.saturating_sub(lines.iter().any(|it| it.0 != other).into());
        Some(Hunk { starts: [start(old.0, b'+'), start(new.0, b'-')], lines })
    }

    fn normal(&mut self, title: &[u8]) -> Option<Hunk<'a>> {
        let at = title.iter().position(|byte| b"acd".contains(byte))?;
        let (old, new, mut lines) = (numbers(&title[..at])?.0, numbers(&title[at + 1..])?.0, Vec::new());
        while let line @ ([b'<' | b'>', ..] | b"---\n") = self.peek() {
            self.at += 1;
            if line[0] != b'-' {
                let text = line[1..].strip_prefix(b" ").unwrap_or(&line[1..]);
                lines.push((if line[0] == b'<' { b'-' } else { b'+' }, self.ended(text)));
            }
        }
        let starts =
            [old.saturating_sub((title[at] != b'a').into()), new.saturating_sub((title[at] != b'd').into())];
        Some(Hunk { starts, lines })
    }

    /// Without its newline if the next line says so.
    fn ended(&mut self, text: &'a [u8]) -> &'a [u8] {
        let is_bare = self.peek().starts_with(b"\\");
        self.at += usize::from(is_bare);
        text.strip_suffix(b"\n").filter(|_| is_bare).unwrap_or(text)
    }

    fn peek(&self) -> &'a [u8] {
        self.lines.get(self.at).copied().unwrap_or_default()
    }

    fn next(&mut self) -> Option<&'a [u8]> {
        self.lines.get(self.at).copied().inspect(|_| self.at += 1)
    }

    fn malformed(&self) -> Error {
        let line = show(self.lines[self.at - 1].trim_ascii_end());
        Error::new(format_args!(
            "**** malformed patch at line {}: {line}\nCheck the counts in the hunk's title.",
            self.at
        ))
    }
}

impl Hunk<'_> {
    pub(super) fn reversed(&self) -> Self {
        let mut lines: Vec<_> = self
            .lines
            .iter()
            .map(|&(mark, text)| (if mark == b' ' { mark } else { b'-' + b'+' - mark }, text))
            .collect();
        lines.split_mut(|line| line.0 == b' ').for_each(|run| run.sort_by_key(|line| line.0 == b'+'));
        Self { starts: [self.starts[1], self.starts[0]], lines }
    }
}

/// `N` or `N,M`.
fn numbers(text: &[u8]) -> Option<(usize, Option<usize>)> {
    let mut numbers =
        text.trim_ascii().splitn(2, |&byte| byte == b',').map(|it| parse::<u32>(it).map(|it| it as usize));
    Some((numbers.next()??, numbers.next().map_or(Some(None), |it| it.map(Some))?))
}

fn name_and_time(text: &[u8]) -> (&[u8], &[u8]) {
    let is_date = |at: &usize| matches!(text[*at..], [b' ', b'1' | b'2', _, _, _, b'-', ..]);
    let end = memchr::memchr(b'\t', text).or_else(|| (0..text.len()).find(is_date)).unwrap_or(text.len());
    (text[..end].trim_ascii_end(), text[end..].trim_ascii_start())
}

fn unquote(name: &[u8]) -> Vec<u8> {
    let [b'"', inside @ .., b'"'] = name else { return name.to_vec() };
    let mut plain = Vec::new();
    unescape(&mut plain, inside, Escapes::Format);
    plain
}
