//! Puts rows on the terminal, sending only what changed: on the whole screen, or below the shell's prompt.

use std::io::{self, Write};

use crossterm::cursor::{Hide, MoveTo, MoveToColumn, MoveUp, Show};
use crossterm::queue;
use crossterm::style::{ContentStyle, PrintStyledContent};
use crossterm::terminal::{BeginSynchronizedUpdate, Clear, ClearType, EndSynchronizedUpdate};
use ratatui_core::backend::Backend;
use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;
use ratatui_crossterm::{CrosstermBackend, IntoCrossterm};

use crate::look::Look;
use crate::row::Row;
use crate::terminal::{self, Modes};

/// What to show.
#[derive(Default)]
pub(crate) struct Frame {
    /// Rows that are final, and go above the others into the terminal's own scrollback.
    pub(crate) finished: Vec<Row>,
    pub(crate) rows: Vec<Row>,
    /// A column and an index into `rows`.
    pub(crate) cursor: Option<(usize, usize)>,
}

pub(crate) struct Screen {
    shown: Shown,
    _modes: Modes,
}

enum Shown {
    Full(Buffer),
    Inline { rows: Vec<Row>, cursor_row: usize },
}

impl Screen {
    pub(crate) fn open(inline: bool) -> io::Result<Self> {
        let shown = if inline {
            Shown::Inline { rows: Vec::new(), cursor_row: 0 }
        } else {
            Shown::Full(Buffer::default())
        };
        Ok(Self { shown, _modes: Modes::set(!inline)? })
    }

    pub(crate) fn is_inline(&self) -> bool {
        matches!(self.shown, Shown::Inline { .. })
    }

    /// Starts again from an empty screen, when what is on it is no longer known.
    pub(crate) fn clear(&mut self) -> io::Result<()> {
        match &mut self.shown {
            Shown::Full(buffer) => *buffer = Buffer::default(),
            Shown::Inline { rows, cursor_row } => {
                (*rows, *cursor_row) = (Vec::new(), 0);
                // An erase from the very first cell would make tmux copy the screen into its scrollback.
                terminal::write(b"\x1b[1;2H\x1b[J\r\x1b[K")?;
            }
        }
        Ok(())
    }

    /// Allows for what the terminal has done to the rows that it shows.
    pub(crate) fn resized(&mut self, width: usize) {
        match &mut self.shown {
            Shown::Full(buffer) => *buffer = Buffer::default(),
            // It has wrapped those that are now too long, so the cursor is further from the first.
            Shown::Inline { rows, cursor_row } => {
                let added = |row: &Row| row.width().saturating_sub(1) / width.max(1);
                *cursor_row += rows.iter().take(*cursor_row).map(added).sum::<usize>();
                rows.clear();
            }
        }
    }

    pub(crate) fn paint(&mut self, frame: Frame, look: &Look) -> io::Result<()> {
        let mut out = Vec::new();
        queue!(out, BeginSynchronizedUpdate, Hide)?;
        let has_cursor = frame.cursor.is_some();
        match &mut self.shown {
            Shown::Full(shown) => paint_full(&mut out, shown, &frame, look)?,
            Shown::Inline { rows, cursor_row } => {
                paint_inline(&mut out, rows, cursor_row, frame, look.width)?
            }
        }
        if has_cursor {
            queue!(out, Show)?;
        }
        queue!(out, EndSynchronizedUpdate)?;
        terminal::write(&out)
    }
}

impl Drop for Screen {
    /// Takes away the composer, and leaves the conversation.
    fn drop(&mut self) {
        if let Shown::Inline { cursor_row, .. } = self.shown {
            let mut out = Vec::new();
            let _ = go_up(&mut out, cursor_row).and_then(|()| queue!(out, Clear(ClearType::FromCursorDown)));
            let _ = terminal::write(&out);
        }
    }
}

fn paint_full(out: &mut Vec<u8>, shown: &mut Buffer, frame: &Frame, look: &Look) -> io::Result<()> {
    let area = Rect::new(0, 0, look.width as u16, look.height as u16);
    if shown.area != area {
        queue!(out, Clear(ClearType::All))?;
        *shown = Buffer::empty(area);
    }
    let mut next = Buffer::empty(area);
    for (y, row) in (0..area.height).zip(frame.rows.iter().chain(std::iter::repeat(&Row::default()))) {
        let mut x = 0;
        for (text, style) in row.spans() {
            (x, _) = next.set_stringn(x, y, text, usize::MAX, look.theme.base.patch(style));
        }
        next.set_style(Rect::new(x, y, area.width - x, 1), look.theme.base.patch(row.fill));
    }
    CrosstermBackend::new(&mut *out).draw(shown.diff(&next).into_iter())?;
    *shown = next;
    frame.cursor.map_or(Ok(()), |(x, y)| queue!(out, MoveTo(x as u16, y as u16)))
}

/// Every move is relative, since the terminal scrolls when it likes. `frame.rows` must fit on the screen.
fn paint_inline(
    out: &mut Vec<u8>,
    shown: &mut Vec<Row>,
    cursor_row: &mut usize,
    frame: Frame,
    width: usize,
) -> io::Result<()> {
    go_up(out, *cursor_row)?;
    for row in &frame.finished {
        print_row(out, row, width)?;
        out.write_all(b"\r\n")?;
    }
    for (index, row) in frame.rows.iter().enumerate() {
        out.write_all(if index > 0 { b"\r\n" } else { b"" })?;
        if index + 1 == frame.rows.len() {
            queue!(out, Clear(ClearType::FromCursorDown))?;
        } else if frame.finished.is_empty() && shown.get(index) == Some(row) {
            continue;
        }
        print_row(out, row, width)?;
    }
    let last = frame.rows.len().saturating_sub(1);
    let (x, y) = frame.cursor.unwrap_or((0, last));
    go_up(out, last.saturating_sub(y))?;
    (*shown, *cursor_row) = (frame.rows, y.min(last));
    queue!(out, MoveToColumn(x as u16))
}

fn print_row(out: &mut Vec<u8>, row: &Row, width: usize) -> io::Result<()> {
    queue!(out, Clear(ClearType::CurrentLine))?;
    let row = if row.fill.bg.is_some() { row.clone().fitted(width) } else { row.clone().clipped(width) };
    row.spans().try_for_each(|(text, style)| {
        let style: ContentStyle = style.into_crossterm();
        queue!(out, PrintStyledContent(style.apply(text)))
    })
}

/// To the start of the row that is `rows` above.
fn go_up(out: &mut Vec<u8>, rows: usize) -> io::Result<()> {
    out.write_all(b"\r")?;
    if rows > 0 { queue!(out, MoveUp(rows as u16)) } else { Ok(()) }
}
