//! Text that may be longer than its box.

use crossterm::event::{KeyCode, KeyEvent};

use super::{Reaction, SIDES};
use crate::highlight::Provisional;
use crate::look::{Look, plural};
use crate::row::{Row, boxed, paragraph};

pub(crate) struct Pager {
    title: String,
    pub(super) body: Body,
}

/// Lays something out in so many columns.
type Render = Box<dyn Fn(usize, &Look) -> Vec<Row>>;

/// Rows, and a window on them.
pub(super) struct Body {
    render: Render,
    rows: Vec<Row>,
    /// The epoch of `rows`, once there are any.
    epoch: Option<u64>,
    provisional: Option<Provisional>,
    top: usize,
    height: usize,
    has_shown_end: bool,
}

impl Pager {
    pub(crate) fn new(title: impl Into<String>, render: impl Fn(usize, &Look) -> Vec<Row> + 'static) -> Self {
        Self { title: title.into(), body: Body::new(render) }
    }

    pub(crate) fn text(title: impl Into<String>, text: String) -> Self {
        Self::new(title, move |columns, look| paragraph(&text, look.theme.text, columns))
    }

    pub(super) fn key(&mut self, key: KeyEvent) -> Reaction {
        match key.code {
            KeyCode::Esc | KeyCode::Enter | KeyCode::Char('q') => return Reaction::close(None),
            KeyCode::Up | KeyCode::Char('k') => self.body.scroll(-1),
            KeyCode::Down | KeyCode::Char('j') => self.body.scroll(1),
            KeyCode::PageUp => self.body.page(-1),
            KeyCode::PageDown | KeyCode::Char(' ') => self.body.page(1),
            KeyCode::Home => self.body.scroll(isize::MIN),
            KeyCode::End => self.body.scroll(isize::MAX),
            _ => {}
        }
        Reaction::default()
    }

    pub(super) fn rows(&mut self, height: usize, look: &Look) -> Vec<Row> {
        let theme = &look.theme;
        let rows = self.body.window(height.saturating_sub(2), look);
        let hint =
            self.body.position().map_or("esc back".into(), |position| format!("{position} · esc back"));
        boxed(
            rows,
            [Row::new(&self.title, theme.strong), Row::new(hint, theme.muted)],
            theme.border,
            look.width,
        )
    }
}

impl Body {
    pub(super) fn new(render: impl Fn(usize, &Look) -> Vec<Row> + 'static) -> Self {
        Self {
            render: Box::new(render),
            rows: Vec::new(),
            epoch: None,
            provisional: None,
            top: 0,
            height: 1,
            has_shown_end: false,
        }
    }

    pub(super) fn scroll(&mut self, by: isize) {
        self.top = self.top.saturating_add_signed(by).min(self.rows.len().saturating_sub(self.height));
    }

    pub(super) fn page(&mut self, by: isize) {
        self.scroll(by * self.height as isize);
    }

    pub(super) fn has_shown_end(&self) -> bool {
        self.has_shown_end
    }

    pub(super) fn window(&mut self, height: usize, look: &Look) -> Vec<Row> {
        if self.epoch.replace(look.epoch) != Some(look.epoch) || look.highlighter.has_news(self.provisional) {
            (self.rows, self.provisional) =
                look.highlighter.watch(|| (self.render)(look.width.saturating_sub(SIDES), look));
        }
        self.height = height.max(1);
        self.scroll(0);
        self.has_shown_end |= self.top + self.height >= self.rows.len();
        self.rows.iter().skip(self.top).take(self.height).cloned().collect()
    }

    /// What lies outside the window, if anything does.
    pub(super) fn position(&self) -> Option<String> {
        match (self.top, self.rows.len().saturating_sub(self.top + self.height)) {
            (0, 0) => None,
            (above, 0) => Some(format!("↑ {} (pgup)", plural(above, "more line"))),
            (_, below) => Some(format!("↓ {} (pgdn)", plural(below, "more line"))),
        }
    }
}
