//! A row of styled text, and wrapping.
//!
//! Everything on the screen is a [`Row`], and text enters a row only through [`Row::push`], which drops what a
//! terminal would act on. So no caller can forget to.

use ratatui_core::style::Style;
use strands_core::text::printable;
use unicode_segmentation::UnicodeSegmentation;
use unicode_width::UnicodeWidthStr;

pub(crate) const TAB: &str = "    ";

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Row {
    spans: Vec<(String, Style)>,
    /// The style under the text, out to the right edge.
    pub(crate) fill: Style,
    /// The columns at the left that are decoration, which a copy leaves out.
    pub(crate) gutter: usize,
    /// Whether the next row is the rest of the same line.
    pub(crate) continues: bool,
}

/// Where a line that is too long may break.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Break {
    Words,
    Anywhere,
}

impl Row {
    pub(crate) fn new(text: impl AsRef<str>, style: Style) -> Self {
        Self::default().with(text, style)
    }

    pub(crate) fn blank(columns: usize) -> Self {
        Self::new(" ".repeat(columns), Style::new())
    }

    pub(crate) fn push(&mut self, text: impl AsRef<str>, style: Style) {
        let mut text = printable(text.as_ref());
        if text.contains(['\t', '\n']) {
            text = text.replace('\t', TAB).replace('\n', " ").into();
        }
        self.push_clean(&text, style);
    }

    pub(crate) fn with(mut self, text: impl AsRef<str>, style: Style) -> Self {
        self.push(text, style);
        self
    }

    /// This row, and then `other`, whose fill goes under its own text only.
    pub(crate) fn join(mut self, other: &Self) -> Self {
        other.spans().for_each(|(text, style)| self.push_clean(text, style));
        self
    }

    /// This row behind a decoration.
    pub(crate) fn behind(self, prefix: &Self) -> Self {
        let spans = prefix.spans.iter().cloned().chain(self.spans).collect();
        Self { spans, gutter: self.gutter + prefix.width(), ..self }
    }

    pub(crate) fn filled(self, fill: Style) -> Self {
        Self { fill, ..self }
    }

    pub(crate) fn spans(&self) -> impl Iterator<Item = (&str, Style)> {
        self.spans.iter().map(|(text, style)| (text.as_str(), self.fill.patch(*style)))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    pub(crate) fn width(&self) -> usize {
        self.spans.iter().map(|(text, _)| width(text)).sum()
    }

    pub(crate) fn text(&self) -> String {
        self.spans.iter().map(|(text, _)| text.as_str()).collect()
    }

    /// The text in these columns.
    pub(crate) fn text_in(&self, columns: std::ops::Range<usize>) -> String {
        self.cells().filter(|cell| columns.contains(&cell.column)).map(|cell| cell.text).collect()
    }

    /// The row with `style` over these columns.
    pub(crate) fn marked(&self, columns: std::ops::Range<usize>, style: Style) -> Self {
        let mut marked = Self { spans: Vec::new(), ..*self };
        for cell in self.cells() {
            let inside = columns.contains(&cell.column);
            marked.push_clean(cell.text, if inside { cell.style.patch(style) } else { cell.style });
        }
        marked
    }

    /// At most `columns` wide, with an ellipsis where it was cut.
    pub(crate) fn clipped(self, columns: usize) -> Self {
        let Some(first_out) = self.cells().find(|cell| cell.column + cell.width > columns) else {
            return self;
        };
        let mut clipped = Self { spans: Vec::new(), ..self };
        for cell in self.cells().take_while(|cell| cell.column + cell.width < columns) {
            clipped.push_clean(cell.text, cell.style);
        }
        // The space at which a line was wrapped may hang over the edge.
        if self.continues && first_out.text == " " {
            clipped.push_clean(&self.text_in(clipped.width()..columns), first_out.style);
        } else if columns > 0 {
            clipped.push_clean("…", first_out.style);
        }
        clipped
    }

    /// Exactly `columns` wide.
    pub(crate) fn fitted(self, columns: usize) -> Self {
        let row = self.clipped(columns);
        let padding = " ".repeat(columns.saturating_sub(row.width()));
        row.with(padding, Style::new())
    }

    /// This row at the left and `right` at the right edge. The left one yields.
    pub(crate) fn spread(self, right: &Self, columns: usize) -> Self {
        self.fitted(columns.saturating_sub(right.width())).join(right)
    }

    /// At least one row, none wider than `columns` but for a space at its end.
    pub(crate) fn wrap(self, columns: usize, at: Break) -> Vec<Self> {
        let columns = columns.max(2);
        if self.width() <= columns {
            return vec![self];
        }
        let mut rows = Vec::new();
        let mut flush = |cells: &[Cell<'_>], continues| {
            let mut row = Self { continues, fill: self.fill, ..Self::default() };
            cells.iter().for_each(|cell| row.push_clean(cell.text, cell.style));
            rows.push(row);
        };
        let mut open: Vec<Cell<'_>> = Vec::new();
        for cell in self.cells() {
            let hangs = usize::from(at == Break::Words && cell.text == " ");
            while open.first().is_some_and(|first| cell.column + cell.width - first.column > columns + hangs)
            {
                // Wide scripts have no spaces, and may break after any character.
                let gap = open.iter().rposition(|cell| cell.text == " " || cell.width > 1);
                let end = gap.filter(|_| at == Break::Words).map_or(open.len(), |gap| gap + 1);
                flush(&open[..end], true);
                open.drain(..end);
            }
            open.push(cell);
        }
        flush(&open, false);
        rows
    }

    fn push_clean(&mut self, text: &str, style: Style) {
        match self.spans.last_mut() {
            _ if text.is_empty() => {}
            Some((last, last_style)) if *last_style == style => last.push_str(text),
            _ => self.spans.push((text.to_owned(), style)),
        }
    }

    fn cells(&self) -> impl Iterator<Item = Cell<'_>> {
        let graphemes =
            self.spans.iter().flat_map(|(text, style)| text.graphemes(true).map(move |text| (text, *style)));
        graphemes.scan(0, |column, (text, style)| {
            let cell = Cell { text, style, column: *column, width: text.width() };
            *column += cell.width;
            Some(cell)
        })
    }
}

struct Cell<'a> {
    text: &'a str,
    style: Style,
    column: usize,
    width: usize,
}

/// The columns that `text` takes, counted a character at a time as the screen does.
pub(crate) fn width(text: &str) -> usize {
    if text.is_ascii() { text.len() } else { text.graphemes(true).map(UnicodeWidthStr::width).sum() }
}

/// The lines of `text`, wrapped.
pub(crate) fn paragraph(text: &str, style: Style, columns: usize) -> Vec<Row> {
    text.lines().flat_map(|line| Row::new(line, style).wrap(columns, Break::Words)).collect()
}

/// `rows` with `marker` before the first, and the others lined up under it.
pub(crate) fn hang(marker: &Row, rows: Vec<Row>) -> Vec<Row> {
    let indent = Row::blank(marker.width());
    rows.into_iter()
        .enumerate()
        .map(|(index, row)| row.behind(if index == 0 { marker } else { &indent }))
        .collect()
}

/// `rows`, each behind `prefix`.
pub(crate) fn indent(prefix: &Row, rows: Vec<Row>) -> Vec<Row> {
    rows.into_iter().map(|row| row.behind(prefix)).collect()
}

/// `rows` in a rounded box that is `columns` wide, with a label in its top edge and one in its bottom edge.
pub(crate) fn boxed(rows: Vec<Row>, [top, bottom]: [Row; 2], edge: Style, columns: usize) -> Vec<Row> {
    let rule = |left: &str, label: Row, right: &str| {
        let mut row = Row::new(left, edge);
        if !label.is_empty() {
            row = row.with(" ", edge).join(&label.clipped(columns.saturating_sub(6))).with(" ", edge);
        }
        let rest = "─".repeat(columns.saturating_sub(row.width() + 1));
        Row { gutter: columns, ..row.with(rest, edge).with(right, edge) }
    };
    let side = |row: Row| {
        let (gutter, continues) = (row.gutter + 2, row.continues);
        let row = Row::new("│ ", edge).join(&row.fitted(columns.saturating_sub(4))).with(" │", edge);
        Row { gutter, continues, ..row }
    };
    [rule("╭─", top, "╮")]
        .into_iter()
        .chain(rows.into_iter().map(side))
        .chain([rule("╰─", bottom, "╯")])
        .collect()
}
