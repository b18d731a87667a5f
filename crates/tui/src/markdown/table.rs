//! Tables that fit: wide columns wrap, and where even that fails each record becomes a list.

use pulldown_cmark::Alignment;

use crate::row::{Break, Row};
use crate::theme::Theme;

const GAP: usize = 3;
const MIN_COLUMN: usize = 8;

pub(super) struct Table {
    alignments: Vec<Alignment>,
    /// Record by record, the heading first.
    cells: Vec<Row>,
}

impl Table {
    pub(super) fn new(alignments: Vec<Alignment>) -> Self {
        Self { alignments, cells: Vec::new() }
    }

    pub(super) fn add_cell(&mut self, cell: Row) {
        self.cells.push(cell);
    }

    pub(super) fn rows(&self, room: usize, theme: &Theme) -> Vec<Row> {
        let Some(widths) = self.widths(room) else { return self.as_list(room, theme) };
        let rule = widths.iter().map(|width| "─".repeat(*width)).collect::<Vec<_>>().join("─┼─");
        let records: Vec<_> = self.records().map(|record| self.record(record, &widths, theme)).collect();
        let wraps = records.iter().any(|rows| rows.len() > 1);
        let mut rows = Vec::new();
        for (index, record) in records.into_iter().enumerate() {
            if index == 1 || index > 1 && wraps {
                rows.push(Row::new(&rule, theme.border));
            }
            rows.extend(record);
        }
        rows
    }

    fn records(&self) -> impl Iterator<Item = &[Row]> {
        self.cells.chunks(self.alignments.len().max(1))
    }

    /// Narrow columns get what they need, and the others share the rest.
    fn widths(&self, room: usize) -> Option<Vec<usize>> {
        let count = self.alignments.len();
        let widest =
            |column| self.cells.iter().skip(column).step_by(count).map(Row::width).max().unwrap_or(0);
        let mut widths: Vec<usize> = (0..count).map(widest).collect();
        let mut order: Vec<usize> = (0..count).collect();
        order.sort_by_key(|&column| widths[column]);
        let mut left = room.checked_sub(GAP * count.saturating_sub(1))?;
        for (done, column) in order.into_iter().enumerate() {
            let share = left / (count - done);
            if share < widths[column].min(MIN_COLUMN) {
                return None;
            }
            widths[column] = widths[column].min(share);
            left -= widths[column];
        }
        Some(widths)
    }

    fn record(&self, cells: &[Row], widths: &[usize], theme: &Theme) -> Vec<Row> {
        let wrapped: Vec<_> =
            cells.iter().zip(widths).map(|(cell, width)| cell.clone().wrap(*width, Break::Words)).collect();
        let line = |index: usize| {
            let mut row = Row::default();
            for (column, (cell, &width)) in wrapped.iter().zip(widths).enumerate() {
                let part = cell.get(index).cloned().unwrap_or_default();
                let slack = width.saturating_sub(part.width());
                let before = match self.alignments[column] {
                    Alignment::Right => slack,
                    Alignment::Center => slack / 2,
                    Alignment::Left | Alignment::None => 0,
                };
                row.push(if column > 0 { " │ " } else { "" }, theme.border);
                row = row.join(&part.behind(&Row::blank(before)).fitted(width));
            }
            row
        };
        (0..wrapped.iter().map(Vec::len).max().unwrap_or(0)).map(line).collect()
    }

    fn as_list(&self, room: usize, theme: &Theme) -> Vec<Row> {
        let mut records = self.records();
        let headings = records.next().unwrap_or_default();
        let mut rows = Vec::new();
        for record in records {
            rows.extend((!rows.is_empty()).then(Row::default));
            for (heading, cell) in headings.iter().zip(record) {
                rows.extend(heading.clone().with(": ", theme.muted).join(cell).wrap(room, Break::Words));
            }
        }
        rows
    }
}
