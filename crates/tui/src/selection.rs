//! Text selected with the mouse. Its ends are rows of entries, so it holds while the view scrolls.

use std::ops::Range;

use crate::row::Row;
use crate::transcript::Place;

/// The entry number of the rows below the transcript.
pub(crate) const CONTROLS: usize = usize::MAX;

#[derive(Clone, Copy)]
pub(crate) struct Selection {
    /// Where the button went down, with its column.
    pub(crate) anchor: (Place, usize),
    pub(crate) head: (Place, usize),
}

impl Selection {
    pub(crate) fn is_click(&self) -> bool {
        self.anchor == self.head
    }

    pub(crate) fn entries(&self) -> std::ops::RangeInclusive<usize> {
        self.anchor.min(self.head).0.entry..=self.anchor.max(self.head).0.entry
    }

    /// The selected columns of a row, less its decoration.
    pub(crate) fn columns(&self, place: Place, row: &Row) -> Option<Range<usize>> {
        let ((first, start), (last, end)) = (self.anchor.min(self.head), self.anchor.max(self.head));
        let start = if place == first { start.max(row.gutter) } else { row.gutter };
        ((first..=last).contains(&place) && !self.is_click())
            .then_some(start..if place == last { end + 1 } else { usize::MAX })
    }

    /// The selected text of `rows`, with wrapped lines in one piece again.
    pub(crate) fn text<'a>(&self, rows: impl Iterator<Item = (Place, &'a Row)>) -> String {
        let mut text = String::new();
        for (place, row) in rows {
            let Some(columns) = self.columns(place, row) else { continue };
            let part = row.text_in(columns);
            // A box pads its rows, and has a right side.
            let part = part
                .strip_suffix(" │")
                .filter(|_| place.entry == CONTROLS)
                .map_or(part.clone(), |inner| format!("{} ", inner.trim_end()));
            if row.continues { text.push_str(&part) } else { text.extend([part.trim_end(), "\n"]) }
        }
        text.trim_matches('\n').to_owned()
    }
}
