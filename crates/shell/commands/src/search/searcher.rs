//! Searching one input and printing what is found, for `grep` and `rg`.

use std::collections::VecDeque;
use std::ops::Range;

use memchr::{memchr, memchr_iter, memrchr, memrchr_iter};
use strands_shell_kit::regex::Captures;
use strands_shell_kit::text::{char_offset, first_char, parse, show};
use strands_shell_kit::{Budget, Bytes, Context, Lease, Reader, Result, Writer};

use super::json::{Lines, Statistics};
use super::matcher::Matcher;

/// What is printed for a file.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Report {
    #[default]
    Lines,
    Count,
    MatchCount,
    NameIfFound,
    NameUnlessFound,
    Nothing,
}

/// What to do with a file that holds a NUL.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Binary {
    #[default]
    Mention,
    Skip,
    Text,
}

/// The escapes that begin each coloured part, and the one that ends them.
#[derive(Clone, Copy, Default)]
pub(super) struct Colors {
    pub(super) name: &'static str,
    pub(super) number: &'static str,
    pub(super) separator: &'static str,
    pub(super) found: &'static str,
    pub(super) end: &'static str,
}

#[derive(Default)]
pub(super) struct Settings<'a> {
    /// Follow ripgrep where the two differ.
    pub(super) ripgrep: bool,
    pub(super) json: bool,
    /// In place of `:` and `-`.
    pub(super) field_separators: [Option<&'a [u8]>; 2],
    /// Print the start of a line that is over `max_columns`.
    pub(super) previews: bool,
    pub(super) report: Report,
    pub(super) binary: Binary,
    pub(super) terminator: u8,
    pub(super) invert: bool,
    pub(super) max_count: Option<usize>,
    pub(super) before: usize,
    pub(super) after: usize,
    /// Print the lines that are not selected too.
    pub(super) passthrough: bool,
    pub(super) group_separator: Option<&'a [u8]>,
    pub(super) names: bool,
    pub(super) heading: bool,
    pub(super) null_after_name: bool,
    pub(super) line_numbers: bool,
    pub(super) columns: bool,
    pub(super) offsets: bool,
    pub(super) only_matching: bool,
    /// Print a line once for each match in it.
    pub(super) per_match: bool,
    pub(super) across_lines: bool,
    pub(super) zero_counts: bool,
    pub(super) trim: bool,
    pub(super) max_columns: Option<usize>,
    pub(super) replacement: Option<&'a [u8]>,
    pub(super) colors: Colors,
}

pub(super) struct Searcher<'a> {
    pub(super) settings: Settings<'a>,
    /// Kept for `rg --json` and `rg --stats`.
    pub(super) statistics: Option<Statistics>,
    matcher: Matcher<'a>,
    has_printed: bool,
}

/// The state of a search through one input.
struct Scan<'a> {
    settings: &'a Settings<'a>,
    matcher: &'a Matcher<'a>,
    out: &'a mut Writer,
    budget: &'a Budget,
    name: &'a [u8],
    has_printed: &'a mut bool,
    /// Of the next line.
    place: Place,
    last_printed: Option<usize>,
    count: usize,
    matches: usize,
    after_left: usize,
    before: VecDeque<(Place, Bytes)>,
    lease: Option<Lease>,
    statistics: Option<Statistics>,
}

#[derive(Clone, Copy)]
struct Place {
    number: usize,
    offset: usize,
}

impl<'a> Searcher<'a> {
    pub(super) fn new(matcher: Matcher<'a>, settings: Settings<'a>) -> Self {
        Self { settings, statistics: None, matcher, has_printed: false }
    }

    /// Tells whether any line was selected, or gives `None` for a binary file that was skipped.
    pub(super) fn search(
        &mut self,
        cx: &mut Context,
        name: &[u8],
        mut input: Reader,
    ) -> Result<Option<bool>> {
        let settings = &self.settings;
        let mut scan = Scan {
            settings,
            matcher: &self.matcher,
            out: &mut cx.out,
            budget: cx.budget,
            name,
            has_printed: &mut self.has_printed,
            place: Place { number: 1, offset: 0 },
            last_printed: None,
            count: 0,
            matches: 0,
            after_left: 0,
            before: VecDeque::new(),
            lease: None,
            statistics: self.statistics.map(|_| Statistics::new()),
        };
        let limit = match settings.report {
            Report::Lines | Report::Count | Report::MatchCount => usize::MAX,
            _ => 1,
        };
        let limit = limit.min(settings.max_count.unwrap_or(usize::MAX));
        let minds_nul = settings.binary == Binary::Skip
            || (settings.binary == Binary::Mention && settings.report == Report::Lines);
        let mut nul = None;
        while scan.count < limit || scan.after_left > 0 {
            let mut block = match settings.across_lines {
                true => input.read_all()?,
                false => input.lines(settings.terminator)?.unwrap_or_default(),
            };
            if settings.ripgrep && scan.place.offset == 0 && block.starts_with(b"\xef\xbb\xbf") {
                block = block.slice(3..);
            }
            if block.is_empty() {
                break;
            }
            if minds_nul && nul.is_none() && settings.terminator != 0 {
                nul = memchr(0, &block).map(|at| scan.place.offset + at);
            }
            // JSON can carry any bytes, so a binary file is reported like another.
            let Some(nul) = nul.filter(|_| !settings.json || settings.binary == Binary::Skip) else {
                let used = scan.block(&block, limit)?;
                if settings.max_count.is_some() && used < block.len() && input.metadata().is_some() {
                    // The next reader of the file goes on after the last line that was selected.
                    let stream = input.stream().clone();
                    drop(input);
                    stream.unread(block.slice(used..));
                    break;
                }
                scan.out.flush_unless(input.is_ready())?;
                continue;
            };
            if settings.binary == Binary::Skip {
                if settings.ripgrep && scan.count == 0 {
                    return Ok(None);
                }
                break;
            }
            if settings.invert || self.matcher.next_line(&block, 0, settings.terminator)?.is_some() {
                if settings.ripgrep {
                    let prefix = if settings.names { format!("{}: ", show(name)) } else { String::new() };
                    writeln!(cx.out, "{prefix}binary file matches (found \"\\0\" byte around offset {nul})")?;
                } else {
                    cx.warn(format_args!("{}: binary file matches", show(name)))?;
                }
                return Ok(Some(true));
            }
        }
        if let Some((file, total)) = scan.statistics.as_mut().zip(self.statistics.as_mut()) {
            file.finish(scan.place.offset, total);
            if settings.json {
                return file.end(scan.out, name, nul).map(|()| Some(scan.count > 0));
            }
        }
        scan.summarize()?;
        Ok(Some(scan.count > 0))
    }
}

impl Scan<'_> {
    /// Gives the length of what it looked at.
    fn block(&mut self, block: &Bytes, limit: usize) -> Result<usize> {
        let end = self.settings.terminator;
        let text = block.strip_suffix(&[end]).unwrap_or(block);
        let mut at = 0;
        while at < block.len() && self.count < limit {
            let found = match self.settings.across_lines {
                true => self.next_lines(block, at)?,
                false => self.matcher.next_line(text, at, end)?,
            };
            let found = found.map_or(block.len()..block.len(), |it| it.start..block.len().min(it.end + 1));
            if self.settings.invert {
                while at < found.start && self.count < limit {
                    let next = memchr(end, &block[at..]).map_or(block.len(), |it| at + it + 1);
                    self.select(&block[at..next])?;
                    at = next;
                }
                if self.count == limit {
                    break;
                }
                self.pass(block, found.clone())?;
            } else {
                self.pass(block, at..found.start)?;
                if !found.is_empty() {
                    self.select(&block[found.clone()])?;
                }
            }
            at = found.end;
        }
        if self.after_left > 0 {
            self.pass(block, at..block.len())?;
            at = block.len();
        }
        Ok(at)
    }

    /// The lines that the next match touches.
    fn next_lines(&self, text: &[u8], at: usize) -> Result<Option<Range<usize>>> {
        self.budget.check()?;
        let found = self.matcher.regex.find_at(text, at)?.filter(|found| found.start < text.len());
        Ok(found.map(|found| {
            let last = found.end - usize::from(!found.is_empty());
            let end = memchr(b'\n', &text[last..]).map_or(text.len(), |it| last + it);
            memrchr(b'\n', &text[at..found.start]).map_or(at, |it| at + it + 1)..end
        }))
    }

    /// Goes past lines that are not selected, which may be context.
    #[inline]
    fn pass(&mut self, block: &Bytes, mut lines: Range<usize>) -> Result<()> {
        let (settings, end) = (self.settings, self.settings.terminator);
        if lines.is_empty() || settings.report != Report::Lines {
            self.place.offset += lines.len();
            return Ok(());
        }
        while !lines.is_empty() && (self.after_left > 0 || settings.passthrough) {
            let length = memchr(end, &block[lines.clone()]).map_or(lines.len(), |it| it + 1);
            self.print(self.place, &block[lines.start..][..length], b'-')?;
            self.after_left = self.after_left.saturating_sub(1);
            self.place = Place { number: self.place.number + 1, offset: self.place.offset + length };
            lines.start += length;
        }
        let text = &block[lines.clone()];
        self.place.offset += text.len();
        if settings.line_numbers || settings.group_separator.is_some() {
            self.place.number += memchr_iter(end, text).count();
        }
        if settings.before > 0 && text.ends_with(&[end]) {
            let starts = memrchr_iter(end, &text[..text.len() - 1]).map(|it| it + 1).chain([0]);
            let (mut stop, kept) = (text.len(), self.before.len());
            let lease = self.lease.get_or_insert_with(|| self.budget.lease());
            for (index, start) in starts.take(settings.before).enumerate() {
                let number = self.place.number.saturating_sub(index + 1);
                let place = Place { number, offset: self.place.offset - (text.len() - start) };
                lease.grow(stop - start + size_of::<(Place, Bytes)>())?;
                self.before.push_back((place, block.slice(lines.start + start..lines.start + stop)));
                stop = start;
            }
            self.before.make_contiguous()[kept..].reverse();
            for (_, line) in self.before.drain(..self.before.len().saturating_sub(settings.before)) {
                lease.shrink(line.len() + size_of::<(Place, Bytes)>());
            }
        }
        Ok(())
    }

    #[inline]
    fn select(&mut self, lines: &[u8]) -> Result<()> {
        self.count += 1;
        if self.statistics.is_some() || self.settings.report == Report::MatchCount {
            self.count_matches(lines)?;
        }
        if self.settings.report == Report::Lines {
            while let Some((place, line)) = self.before.pop_front() {
                self.print(place, &line, b'-')?;
                self.lease = None;
            }
            self.print(self.place, lines, b':')?;
            self.after_left = self.settings.after;
        }
        self.place.number += if self.settings.across_lines { memchr_iter(b'\n', lines).count() } else { 1 };
        self.place.offset += lines.len();
        Ok(())
    }

    fn count_matches(&mut self, lines: &[u8]) -> Result<()> {
        let line = lines.strip_suffix(&[self.settings.terminator]).unwrap_or(lines);
        let mut matches = self.matcher.regex.find_iter(if self.settings.across_lines { lines } else { line });
        let count = matches.try_fold(0, |count, found| found.and(self.budget.check()).map(|()| count + 1))?;
        if self.settings.report == Report::MatchCount {
            self.matches += count.max(1);
        }
        if let Some(statistics) = &mut self.statistics {
            statistics.matches += count;
            statistics.matched_lines += 1 + memchr_iter(self.settings.terminator, line).count();
        }
        Ok(())
    }

    fn print(&mut self, place: Place, lines: &[u8], mark: u8) -> Result<()> {
        let settings = self.settings;
        let line = lines.strip_suffix(&[settings.terminator]).unwrap_or(lines);
        let has_matches = (mark == b':') != settings.invert;
        let text = if settings.across_lines { lines } else { line };
        if let Some(json) = self.statistics.as_mut().filter(|_| settings.json) {
            self.budget.fits(lines.len().saturating_mul(6))?;
            let number = settings.line_numbers.then_some(place.number);
            let lines = Lines { text: lines, is_context: mark != b':', number, offset: place.offset };
            let matches = self.matcher.regex.find_iter(text).take(if has_matches { usize::MAX } else { 0 });
            return json.print(self.out, self.name, &lines, matches);
        }
        self.begin_group(place)?;
        let decorated = settings.only_matching
            || settings.columns
            || settings.replacement.is_some()
            || !settings.colors.end.is_empty();
        if !decorated || !has_matches {
            let hidden = settings.only_matching && !settings.ripgrep;
            return if hidden { Ok(()) } else { self.emit(place, None, line, mark) };
        }
        let (mut shown, mut copied, mut first) = (Vec::new(), 0, None);
        let mut captures = Captures::default();
        for found in self.matcher.regex.find_iter(text) {
            let found = self.budget.check().and(found)?;
            first.get_or_insert(found.start);
            if settings.per_match {
                self.emit(place, Some(found.start), line, mark)?;
                continue;
            }
            if found.is_empty() && settings.replacement.is_none() {
                continue;
            }
            let own_place = Place { offset: place.offset + found.start, ..place };
            if !settings.only_matching {
                shown.extend_from_slice(&text[copied..found.start]);
            } else if settings.replacement.is_none() && settings.colors.end.is_empty() {
                self.emit(own_place, Some(found.start), &text[found], mark)?;
                continue;
            }
            shown.extend_from_slice(settings.colors.found.as_bytes());
            match settings.replacement {
                Some(template) => {
                    self.matcher.regex.captures_at(text, found.start, &mut captures)?;
                    self.expand(template, &captures, text, &mut shown)?;
                }
                None => shown.extend_from_slice(&text[found.clone()]),
            }
            shown.extend_from_slice(settings.colors.end.as_bytes());
            copied = found.end;
            if settings.only_matching {
                self.emit(own_place, Some(found.start), &shown, mark)?;
                shown.clear();
            }
        }
        if settings.only_matching || settings.per_match {
            return Ok(());
        }
        shown.extend_from_slice(line.get(copied..).unwrap_or_default());
        self.emit(place, first, &shown, mark)
    }

    /// `$1`, `${1}`, `$name` and `$$`.
    fn expand(&self, mut template: &[u8], captures: &Captures, text: &[u8], out: &mut Vec<u8>) -> Result<()> {
        while let Some(at) = memchr(b'$', template) {
            out.extend_from_slice(&template[..at]);
            let rest = &template[at + 1..];
            let word = rest.iter().take_while(|it| it.is_ascii_alphanumeric() || **it == b'_').count();
            let name;
            (name, template) = match rest {
                [b'$', after @ ..] => (&[][..], after),
                [b'{', inside @ ..] if let Some(end) = memchr(b'}', inside) => {
                    (&inside[..end], &inside[end + 1..])
                }
                _ => rest.split_at(word),
            };
            match parse(name).or_else(|| self.matcher.regex.group_named(&show(name))) {
                Some(group) => out.extend_from_slice(captures.text(group, text)),
                None if name.is_empty() => out.push(b'$'),
                None => {}
            }
            self.budget.fits(out.len())?;
        }
        out.extend_from_slice(template);
        self.budget.fits(out.len())
    }

    fn begin_group(&mut self, place: Place) -> Result<()> {
        let settings = self.settings;
        let last = self.last_printed.replace(place.number);
        let follows = std::mem::replace(self.has_printed, true);
        if last.is_none() && settings.heading && settings.names {
            self.out.write(if follows { b"\n" } else { b"" })?;
            self.paint(settings.colors.name, self.name)?;
            return self.out.byte(if settings.null_after_name { 0 } else { b'\n' });
        }
        match settings.group_separator {
            Some(separator) if follows && last != Some(place.number - 1) => {
                self.paint(settings.colors.separator, separator)?;
                self.out.byte(b'\n')
            }
            _ => Ok(()),
        }
    }

    fn emit(&mut self, mut place: Place, column: Option<usize>, mut text: &[u8], mark: u8) -> Result<()> {
        let settings = self.settings;
        while settings.across_lines
            && let Some(end) = memchr(b'\n', text)
        {
            self.emit(place, column, &text[..end], mark)?;
            place = Place { number: place.number + 1, offset: place.offset + end + 1 };
            self.last_printed = Some(place.number);
            text = &text[end + 1..];
            if text.is_empty() && settings.only_matching {
                return Ok(());
            }
        }
        if settings.names && !settings.heading {
            self.print_name(mark)?;
        }
        let numbers = [
            settings.line_numbers.then_some(place.number),
            column.filter(|_| settings.columns).map(|it| it + 1),
            settings.offsets.then_some(place.offset),
        ];
        for number in numbers.into_iter().flatten() {
            self.paint(settings.colors.number, itoa::Buffer::new().format(number).as_bytes())?;
            self.separate(mark)?;
        }
        while settings.trim && first_char(text).0.is_some_and(|it| it.is_ascii_whitespace()) {
            text = &text[1..];
        }
        let text = match mark {
            _ if settings.max_columns.is_none_or(|most| text.len() < most) => text,
            _ if settings.previews => {
                self.out.write(&text[..char_offset(text, settings.max_columns.unwrap_or(0))])?;
                b" [... omitted end of long line]"
            }
            b':' => b"[Omitted long matching line]",
            _ => b"[Omitted long context line]",
        };
        self.out.write(text)?;
        self.out.byte(settings.terminator)
    }

    fn summarize(&mut self) -> Result<()> {
        let settings = self.settings;
        match settings.report {
            Report::Count | Report::MatchCount if self.count > 0 || settings.zero_counts => {
                if settings.names {
                    self.print_name(b':')?;
                }
                self.out.number(self.count.max(self.matches))?;
                self.out.byte(b'\n')
            }
            report if report == [Report::NameUnlessFound, Report::NameIfFound][self.count.min(1)] => {
                self.paint(settings.colors.name, self.name)?;
                self.out.byte(if settings.null_after_name { 0 } else { b'\n' })
            }
            _ => Ok(()),
        }
    }

    fn print_name(&mut self, mark: u8) -> Result<()> {
        self.paint(self.settings.colors.name, self.name)?;
        match self.settings.null_after_name {
            true => self.out.byte(0),
            false => self.separate(mark),
        }
    }

    #[inline]
    fn separate(&mut self, mark: u8) -> Result<()> {
        let given = self.settings.field_separators[usize::from(mark != b':')];
        self.paint(self.settings.colors.separator, given.unwrap_or(&[mark]))
    }

    #[inline]
    fn paint(&mut self, color: &str, text: &[u8]) -> Result<()> {
        if color.is_empty() {
            return self.out.write(text);
        }
        self.out.write(&[color.as_bytes(), text, self.settings.colors.end.as_bytes()].concat())
    }
}
