//! The pieces from which answers are written, and the words that several commands take.

use jiff::Timestamp;
use jiff::tz::TimeZone;
use strands_core::text::clip;

use crate::checkpoints::TurnSummary;

const SUMMARY_CHARS: usize = 80;

/// What `on`, `off` or no word at all makes of a switch.
pub(crate) fn switch(word: &str, current: bool) -> Option<bool> {
    match word.to_ascii_lowercase().as_str() {
        "" => Some(!current),
        "on" | "true" => Some(true),
        "off" | "false" => Some(false),
        _ => None,
    }
}

pub(crate) fn on_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}

pub(crate) fn turns(turns: &[TurnSummary]) -> String {
    let row = |turn: &TurnSummary| {
        let files = match turn.files.as_deref() {
            None => "no checkpoint".into(),
            Some([file]) => summary(&file.to_string_lossy()),
            Some(files) => format!("{} files", files.len()),
        };
        [
            turn.number.to_string(),
            local_time(turn.started_at.parse().unwrap_or_default()),
            files,
            summary(&turn.prompt),
        ]
    };
    table_or(turns.iter().map(row), "There is no turn to take back.")
}

/// The start of `text`, on one line.
pub(super) fn summary(text: &str) -> String {
    let words: Vec<_> = text.split_whitespace().take(SUMMARY_CHARS).collect();
    clip(&words.join(" "), SUMMARY_CHARS).into_owned()
}

pub(super) fn local_time(time: Timestamp) -> String {
    time.to_zoned_datetime(TimeZone::system()).strftime("%F %R").to_string()
}

/// Such as `12,345`.
pub(super) fn grouped(number: u64) -> String {
    match number {
        ..1000 => number.to_string(),
        _ => format!("{},{:03}", grouped(number / 1000), number % 1000),
    }
}

/// Rows with their columns aligned.
pub(crate) fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> String {
    table_or(rows, "")
}

pub(super) fn table_or<const N: usize>(rows: impl IntoIterator<Item = [String; N]>, none: &str) -> String {
    const MAX_WIDTH: usize = 80;
    let rows: Vec<_> = rows.into_iter().collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count().min(MAX_WIDTH)).max();
    let widths: [usize; N] = std::array::from_fn(|column| width(column).unwrap_or(0));
    let line = |row: &[String; N]| {
        let cells = row.iter().zip(widths).filter(|(_, width)| *width > 0);
        let line: String = cells.map(|(cell, width)| format!("{cell:width$}  ")).collect();
        line.trim_end().to_owned()
    };
    lines_or(rows.iter().map(line), none)
}

pub(super) fn lines_or(lines: impl IntoIterator<Item = String>, none: &str) -> String {
    let lines: Vec<_> = lines.into_iter().collect();
    if lines.is_empty() { none.into() } else { lines.join("\n") }
}
