//! Unified diffs, and the form in which a person reads them.
//!
//! Invariant: in that form, two lines that differ only in blanks, endings or hidden characters never look alike.

use std::collections::HashMap;
use std::time::Duration;

use similar::TextDiff;
use strands_core::text::spelled_out;

/// Follows a last line that has no line feed.
const UNENDED: &str = "\\ No newline at end of file\n";

/// The hunks that make `new` of `old`. After `patience` they are still right, but no longer the shortest.
///
/// Only a line feed ends a line. `similar`'s own patches also end one at a carriage return.
pub fn hunks(old: &str, new: &str, patience: Duration) -> String {
    let [old, new] = [old, new].map(|text| text.split_inclusive('\n').collect::<Vec<_>>());
    let (diff, mut text) = (TextDiff::configure().timeout(patience).diff_slices(&old, &new), String::new());
    let unified = diff.unified_diff();
    for hunk in unified.iter_hunks() {
        text += &format!("{}\n", hunk.header());
        for change in hunk.iter_changes() {
            let line: &str = change.value();
            text += &format!("{}{line}", change.tag());
            if !line.ends_with('\n') {
                text += &format!("\n{UNENDED}");
            }
        }
    }
    text
}

/// `patch` for a person to judge, with controls and hidden characters spelled out.
///
/// CRLF endings are left out of a hunk that has no others, before or after. Blanks are spelled out in a line that
/// would look like the one that it replaces.
pub fn readable(patch: &str) -> String {
    let lines: Vec<_> = patch.split_inclusive('\n').collect();
    lines.chunk_by(|_, next| !next.starts_with("@@ ")).map(readable_hunk).collect()
}

fn readable_hunk(lines: &[&str]) -> String {
    let Some((header, lines)) = lines.split_first().filter(|(header, _)| header.starts_with("@@ ")) else {
        return spelled_out(&lines.concat());
    };
    let is_ended = |index: usize| lines[index] != UNENDED && lines.get(index + 1) != Some(&UNENDED);
    let mut ended = (0..lines.len()).filter(|&index| is_ended(index)).map(|index| lines[index]);
    let is_crlf =
        ended.clone().all(|line| line.ends_with("\r\n")) && ended.any(|line| !line.starts_with('+'));

    // For each outline, the texture of its first line, the sides that have it, and whether any texture differs.
    let mut alike = HashMap::<String, (String, [bool; 2], bool)>::new();
    for (side, text) in lines.iter().filter_map(|line| changed(line)) {
        let (first, sides, differ) = alike.entry(outline(text)).or_insert((texture(text), [false; 2], false));
        sides[side] = true;
        *differ |= *first != texture(text);
    }
    let has_twin =
        |(_, text): (usize, &str)| matches!(alike.get(&outline(text)), Some((_, [true, true], true)));

    let show = |(index, line): (usize, &&str)| {
        let text = line.strip_suffix(if is_crlf && is_ended(index) { "\r\n" } else { "\n" }).unwrap_or(line);
        let shown = if changed(line).is_some_and(has_twin) { with_blanks(text) } else { spelled_out(text) };
        shown + "\n"
    };
    std::iter::once(spelled_out(header)).chain(lines.iter().enumerate().map(show)).collect()
}

/// The side of a line that is removed (0) or added (1), and its text without the ending.
fn changed(line: &str) -> Option<(usize, &str)> {
    let text = line.strip_prefix(['-', '+'])?;
    Some((usize::from(line.starts_with('+')), text.trim_end_matches(['\r', '\n'])))
}

/// What can be seen of a line: its words, and whether it is indented.
fn outline(text: &str) -> String {
    let seen = text.replace(|c| is_unseen(c) && !c.is_whitespace(), "");
    let indent = if seen.trim_end().starts_with(char::is_whitespace) { " " } else { "" };
    indent.to_owned() + &seen.split_whitespace().collect::<Vec<_>>().join(" ")
}

/// A line without the widths of its gaps, since a change of those shows by itself.
fn texture(text: &str) -> String {
    let (words, trailing) = text.split_at(text.trim_end().len());
    let mut kept: Vec<_> = words.chars().collect();
    kept.dedup_by(|next, last| next == last && next.is_whitespace());
    kept.into_iter().chain(trailing.chars()).collect()
}

fn with_blanks(text: &str) -> String {
    let end = text.trim_end().len();
    let show = |(at, c): (usize, char)| match c {
        ' ' if at >= end => "·".into(),
        _ if is_unseen(c) => c.escape_default().to_string(),
        _ => c.to_string(),
    };
    spelled_out(&text.char_indices().map(show).collect::<String>())
}

/// Any blank but a space, and what has no width. Rust escapes just those, and the vowel signs of some scripts.
fn is_unseen(c: char) -> bool {
    c.is_control() || !c.is_ascii() && !c.is_alphabetic() && c.escape_debug().len() > 1
}
