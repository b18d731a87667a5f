//! A change to a file, as numbered and coloured lines.

use std::ops::Range;
use std::path::PathBuf;
use std::time::Duration;

use similar::ChangeTag;
use strands_core::FileChange;
use strands_core::text::{clip, spelled_out};
use strands_harness::diff::{hunks, readable};

use crate::look::Look;
use crate::row::{Break, Row, width};

/// After this long the diff is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_millis(100);
/// Of one line, where only some of the lines are shown.
const PREVIEW_CHARS: usize = 400;
const CONFLICT: &str = "conflict: changed on the host too";

#[derive(Debug)]
pub(crate) struct Diff {
    path: PathBuf,
    pub(crate) is_new: bool,
    /// Whether the rest of the file is unknown, and so the lines' numbers and whether it was there before.
    is_partial: bool,
    /// What a patch says above its lines: a mode, a removal, a conflict.
    notes: Vec<String>,
    hunks: Vec<Vec<Line>>,
}

#[derive(Debug)]
struct Line {
    tag: ChangeTag,
    number: usize,
    /// With hidden characters spelled out, since a person may approve it.
    text: String,
    /// Whether it ends the file without a line feed, and the other side does not.
    is_unended: bool,
}

impl Diff {
    pub(crate) fn new(change: &FileChange) -> Self {
        let before = change.before.as_deref().unwrap_or_default();
        let patch = hunks(before, &change.after, PATIENCE);
        Self { is_new: change.before.is_none(), ..Self::from_patch(change.path.clone(), &patch) }
    }

    /// From what a tool was given: the text to replace, if any, and the new text.
    pub(crate) fn of_input(path: PathBuf, old: Option<&str>, new: &str) -> Self {
        // The texts end in the middle of a line, which must not count as a change to it.
        let ended = |text: &str| {
            if text.is_empty() || text.ends_with('\n') { text.to_owned() } else { format!("{text}\n") }
        };
        Self {
            is_partial: true,
            ..Self::new(&FileChange { path, before: old.map(ended), after: ended(new) })
        }
    }

    /// From a unified diff of one file. One of a binary file has no hunks.
    pub(crate) fn from_patch(path: PathBuf, patch: &str) -> Self {
        let (mut hunks, mut next) = (Vec::<Vec<Line>>::new(), [0, 0]);
        let patch = readable(patch);
        let marks_an_ending = changes_the_last_ending(&patch);
        for line in patch.lines() {
            let (tag, sides) = match line.as_bytes().first() {
                Some(b'@') => {
                    let start = |range: &str| range.get(1..)?.split(',').next()?.parse().ok();
                    next = [1, 2].map(|word| line.split(' ').nth(word).and_then(start).unwrap_or(0));
                    hunks.push(Vec::new());
                    continue;
                }
                Some(b'-') => (ChangeTag::Delete, 0..1),
                Some(b'+') => (ChangeTag::Insert, 1..2),
                Some(b' ') => (ChangeTag::Equal, 0..2),
                Some(b'\\') => {
                    let last = hunks.last_mut().and_then(|hunk| hunk.last_mut());
                    last.into_iter().for_each(|line| line.is_unended = marks_an_ending);
                    continue;
                }
                _ => continue,
            };
            if let Some(hunk) = hunks.last_mut() {
                hunk.push(Line {
                    tag,
                    number: next[sides.end - 1],
                    text: line[1..].into(),
                    is_unended: false,
                });
            }
            next[sides].iter_mut().for_each(|number| *number += 1);
        }
        let mut notes: Vec<_> = patch
            .lines()
            .take_while(|line| !line.starts_with("--- ") && !line.starts_with("@@ "))
            .filter_map(note)
            .collect();
        let is_new = patch.starts_with("--- /dev/null");
        if notes.is_empty() && patch.starts_with("--- ") && patch.lines().nth(1) == Some("+++ /dev/null") {
            notes.push("deleted".into());
        } else if is_new && hunks.is_empty() {
            notes.push("new empty file".into());
        }
        Self { path, is_new, is_partial: false, notes, hunks }
    }

    pub(crate) fn len(&self) -> usize {
        self.hunks.iter().map(Vec::len).sum()
    }

    pub(crate) fn lines(&self) -> impl Iterator<Item = &str> {
        self.hunks.iter().flatten().map(|line| line.text.as_str())
    }

    pub(crate) fn title(&self, look: &Look) -> Row {
        let path = spelled_out(&look.path(&self.path)).replace('\n', "\\n");
        let mut title = Row::new(path, look.theme.strong);
        for note in &self.notes {
            let ink = if note == CONFLICT { look.theme.error } else { look.theme.warning };
            title = title.with(format!("  {note}"), ink);
        }
        if self.hunks.is_empty() && !self.notes.is_empty() {
            return title;
        }
        title.with("  ", look.theme.text).join(&self.summary(look))
    }

    /// `+3 -1`.
    pub(crate) fn summary(&self, look: &Look) -> Row {
        if self.hunks.is_empty() {
            return Row::new("no lines to show", look.theme.muted);
        }
        let count = |tag| self.hunks.iter().flatten().filter(|line| line.tag == tag).count();
        let added = Row::new(format!("+{}", count(ChangeTag::Insert)), look.theme.success);
        if self.is_new {
            return added.with(if self.is_partial { "" } else { " new file" }, look.theme.muted);
        }
        added.with(format!(" -{}", count(ChangeTag::Delete)), look.theme.error)
    }

    /// The first `limit` lines, or all.
    pub(crate) fn rows(&self, limit: Option<usize>, columns: usize, look: &Look) -> Vec<Row> {
        let theme = &look.theme;
        let digits = self.hunks.iter().flatten().map(|line| line.number).max().unwrap_or(0).to_string().len();
        let language = self.path.extension().or(self.path.file_name()).unwrap_or_default().to_string_lossy();
        let (mut rows, mut left) = (Vec::new(), limit.unwrap_or(usize::MAX));
        for hunk in &self.hunks {
            let hunk = &hunk[..hunk.len().min(left)];
            left -= hunk.len();
            if !rows.is_empty() && !hunk.is_empty() {
                rows.push(Row::new(format!("{:>digits$}", "⋮"), theme.muted));
            }
            let texts: Vec<_> = hunk
                .iter()
                .map(|line| clip(&line.text, limit.map_or(usize::MAX, |_| PREVIEW_CHARS)))
                .collect();
            let texts: Vec<&str> = texts.iter().map(AsRef::as_ref).collect();
            let mut painted = look.highlighter.rows(&language, &texts, theme);
            for (old, new) in replacements(hunk) {
                let [gone, come] = changed_columns([painted[old].text(), painted[new].text()]);
                painted[old] = painted[old].marked(gone, theme.removed_words);
                painted[new] = painted[new].marked(come, theme.added_words);
            }
            for (line, code) in hunk.iter().zip(painted) {
                let (sign, ink, paper) = match line.tag {
                    ChangeTag::Insert if !self.is_new => ('+', theme.success, theme.added),
                    ChangeTag::Delete => ('-', theme.error, theme.removed),
                    _ => (' ', theme.muted, theme.text),
                };
                let number =
                    if self.is_partial && !self.is_new { String::new() } else { line.number.to_string() };
                let number = Row::new(format!("{number:>digits$} {sign} "), ink);
                let code = code.with(if line.is_unended { " (no final newline)" } else { "" }, theme.muted);
                let parts = code.wrap(columns.saturating_sub(number.width()), Break::Anywhere);
                rows.extend(crate::row::hang(&number, parts).into_iter().map(|part| {
                    let (gutter, continues) = (part.gutter, part.continues);
                    let mut row = Row::default().join(&part.fitted(columns).filled(paper));
                    (row.gutter, row.continues) = (gutter, continues);
                    row
                }));
            }
        }
        rows
    }
}

/// Whether one side has a final line feed and the other has none. Where both lack it, that is no news.
fn changes_the_last_ending(patch: &str) -> bool {
    let mut marked = patch.lines().zip(patch.lines().skip(1)).filter(|(_, next)| next.starts_with('\\'));
    let is_one_side =
        marked.next().is_some_and(|(line, _)| !line.starts_with(' ')) && marked.next().is_none();
    is_one_side && !patch.lines().any(|line| line.starts_with("@@ -0,0 ") || line.ends_with(" +0,0 @@"))
}

/// What a line of a patch's header means.
fn note(line: &str) -> Option<String> {
    if line.starts_with("conflict:") {
        return Some(CONFLICT.into());
    } else if line.starts_with("Files ") {
        return Some("binary or too large to show".into());
    } else if line.starts_with("Secrets ") {
        return Some("only masked secrets differ".into());
    }
    let (what, mode) = line.rsplit_once(" mode ").filter(|_| !line.starts_with("diff "))?;
    let mode = u32::from_str_radix(mode, 8).ok()?;
    let kind = match (mode & 0o170_000, mode & 0o7777) {
        (0o120_000, _) => "link".into(),
        (0o040_000, bits) => format!("directory {bits:o}"),
        (_, bits) => format!("file {bits:o}"),
    };
    Some(match what {
        "old" => format!("was {kind}"),
        "new" => format!("now {kind}"),
        _ if what.starts_with("deleted") => "deleted".into(),
        _ => format!("new {kind}"),
    })
}

/// The pairs of lines where some were replaced by just as many.
fn replacements(hunk: &[Line]) -> Vec<(usize, usize)> {
    let (mut pairs, mut start, mut deleted) = (Vec::new(), 0, 0);
    for run in hunk.chunk_by(|a, b| a.tag == b.tag) {
        if run[0].tag == ChangeTag::Insert && run.len() == deleted {
            pairs.extend((start..start + deleted).map(|new| (new - deleted, new)));
        }
        deleted = if run[0].tag == ChangeTag::Delete { run.len() } else { 0 };
        start += run.len();
    }
    pairs
}

/// What is left of each line between their common start and end. Nothing, if they share only their indent.
fn changed_columns([old, new]: [String; 2]) -> [Range<usize>; 2] {
    let same = |(a, b): &(char, char)| a == b;
    let start: usize = old.chars().zip(new.chars()).take_while(same).map(|(c, _)| c.len_utf8()).sum();
    let ends = old[start..].chars().rev().zip(new[start..].chars().rev());
    let end: usize = ends.take_while(same).map(|(c, _)| c.len_utf8()).sum();
    if old[..start].trim().len() + end < 3 {
        return [0..0, 0..0];
    }
    [old, new].map(|line| width(&line[..start])..width(&line[..line.len() - end]))
}
