//! Finding text. The sources are searched, and only an entry that has the text is laid out.

use std::ops::Range;

use regex::Regex;

use super::{Place, Transcript};
use crate::look::Look;
use crate::row::{Row, width};

impl Transcript {
    /// The nearest match before `from`, or after it. An entry whose match is hidden is expanded.
    pub(crate) fn find(
        &mut self,
        pattern: &Regex,
        from: Option<Place>,
        backwards: bool,
        look: &Look,
    ) -> Option<Place> {
        let count = self.slots.len();
        let from = from.unwrap_or(Place { entry: count, row: 0 });
        let mut entries = if backwards { 0..count.min(from.entry + 1) } else { from.entry..count };
        while let Some(entry) = if backwards { entries.next_back() } else { entries.next() } {
            if !self.slots[entry].entry.any_text(&|text| pattern.is_match(text)) {
                continue;
            }
            let mut rows = self.matching_rows(entry, pattern, look);
            if rows.is_empty() && self.slots[entry].expanded == look.expanded {
                self.toggle(entry);
                rows = self.matching_rows(entry, pattern, look);
            }
            let mut places = rows.into_iter().map(|row| Place { entry, row });
            let found = if backwards {
                places.rfind(|place| *place < from)
            } else {
                places.find(|place| *place > from)
            };
            if found.is_some() {
                return found;
            }
        }
        None
    }

    /// The rows where a match starts. It may go on in the next.
    fn matching_rows(&mut self, entry: usize, pattern: &Regex, look: &Look) -> Vec<usize> {
        let rows = self.rows(entry, look);
        let text = |row: &Row| row.text_in(row.gutter..usize::MAX);
        let matches = |index: &usize| {
            let own = text(&rows[*index]);
            let rest = rows.get(index + 1).filter(|_| rows[*index].continues).map(text).unwrap_or_default();
            pattern.find(&format!("{own}{rest}")).is_some_and(|found| found.start() < own.len())
        };
        (0..rows.len()).filter(matches).collect()
    }
}

/// The columns of each match in a row.
pub(crate) fn occurrences(row: &Row, pattern: &Regex) -> Vec<Range<usize>> {
    let text = row.text();
    pattern.find_iter(&text).map(|found| width(&text[..found.start()])..width(&text[..found.end()])).collect()
}
