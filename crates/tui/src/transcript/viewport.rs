//! Which rows are on the screen. Positions are counted from an entry, never from the top, which would need every
//! entry laid out.

use super::{Entry, Transcript};
use crate::look::Look;
use crate::row::Row;

/// A resumed session prints this many entries into the terminal's own scrollback.
const MAX_PRINTED_AT_ONCE: usize = 1_000;

/// A row of an entry.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Place {
    pub(crate) entry: usize,
    pub(crate) row: usize,
}

impl Transcript {
    pub(crate) fn is_scrolled(&self) -> bool {
        self.top.is_some()
    }

    pub(crate) fn scroll_to_start(&mut self) {
        self.top = Some(Place::default());
    }

    pub(crate) fn scroll_to_end(&mut self) {
        self.top = None;
    }

    /// Down by `rows`, or up if that is negative.
    pub(crate) fn scroll(&mut self, rows: isize, height: usize, look: &Look) {
        let top = self.top.unwrap_or_else(|| self.last_top(height, look));
        self.top = Some(match usize::try_from(rows) {
            Ok(down) => self.below(top, down, look),
            Err(_) => self.above(top, rows.unsigned_abs(), look),
        });
    }

    /// Puts `place` in the middle of the view.
    pub(crate) fn reveal(&mut self, place: Place, height: usize, look: &Look) {
        self.top = Some(self.above(place, height / 2, look));
    }

    /// At most `height` rows.
    pub(crate) fn view(&mut self, height: usize, look: &Look) -> Vec<(Place, Row)> {
        let last_top = self.last_top(height, look);
        self.top = self.top.filter(|top| *top < last_top);
        self.rows_from(self.top.unwrap_or(last_top), height, look)
    }

    /// The rows that have become final since this was last asked, or with `all`, whatever is left.
    pub(crate) fn take_finished(&mut self, all: bool, look: &Look) -> Vec<Row> {
        self.printed = self.printed.max(self.slots.len().saturating_sub(MAX_PRINTED_AT_ONCE));
        let mut finished = Vec::new();
        while self.printed < self.slots.len() {
            let rows = self.rows(self.printed, look);
            let slot = &self.slots[self.printed];
            let may_change = match &slot.entry {
                Entry::Call(call) if call.is_pending() || call.is_running() => call.is_pending(),
                _ => {
                    self.is_open(self.printed)
                        || slot
                            .layout
                            .as_ref()
                            .is_some_and(|layout| layout.frame.is_some() || layout.provisional.is_some())
                }
            };
            if may_change && !all {
                break;
            }
            finished.extend_from_slice(&rows);
            self.slots[self.printed].layout = None;
            self.printed += 1;
        }
        finished
    }

    /// The last `height` rows of what is not final.
    pub(crate) fn unfinished(&mut self, height: usize, look: &Look) -> Vec<(Place, Row)> {
        let top = self.last_top(height, look).max(Place { entry: self.printed, row: 0 });
        self.rows_from(top, height, look)
    }

    /// Has the last screenful printed again, for a screen that was cleared.
    pub(crate) fn reprint(&mut self, look: &Look) {
        self.printed = self.last_top(look.height, look).entry;
    }

    fn rows_from(&mut self, top: Place, height: usize, look: &Look) -> Vec<(Place, Row)> {
        let mut view = Vec::new();
        for entry in top.entry..self.slots.len() {
            if view.len() == height {
                break;
            }
            let rows = self.rows(entry, look);
            let wanted = rows
                .iter()
                .enumerate()
                .skip(if entry == top.entry { top.row } else { 0 })
                .take(height - view.len());
            view.extend(wanted.map(|(row, text)| (Place { entry, row }, text.clone())));
        }
        view
    }

    /// The top of the view that shows the end.
    fn last_top(&mut self, height: usize, look: &Look) -> Place {
        self.above(Place { entry: self.slots.len(), row: 0 }, height, look)
    }

    fn above(&mut self, mut place: Place, mut rows: usize, look: &Look) -> Place {
        while place.row < rows && place.entry > 0 {
            rows -= place.row;
            place = Place { entry: place.entry - 1, row: self.rows(place.entry - 1, look).len() };
        }
        Place { row: place.row.saturating_sub(rows), ..place }
    }

    fn below(&mut self, mut place: Place, rows: usize, look: &Look) -> Place {
        place.row += rows;
        while place.entry < self.slots.len()
            && let Some(row) = place.row.checked_sub(self.rows(place.entry, look).len())
        {
            place = Place { entry: place.entry + 1, row };
        }
        place
    }
}
