//! A list to choose from, which typing narrows.

use std::rc::Rc;

use crossterm::event::{KeyCode, KeyEvent};

use ratatui_core::style::Style;
use strands_core::text::clip;

use super::{Action, Drawn, Reaction, SIDES};
use crate::app::App;
use crate::composer::Editor;
use crate::look::Look;
use crate::row::{Row, boxed, paragraph, width};

const MAX_ROWS: usize = 17;
/// In fewer columns, a detail goes under the list and not beside its label.
const NARROW: usize = 52;
const DETAIL_ROWS: usize = 2;

/// Makes the items. It is asked again for each frame, so a list is never out of date.
pub(crate) type Source = Rc<dyn Fn(&App) -> Vec<Item>>;

pub(crate) struct List {
    title: String,
    hint: &'static str,
    pub(crate) source: Source,
    items: Vec<Item>,
    remarks: Vec<(String, Style)>,
    filter: Editor,
    /// An index into `items`, once there are any.
    chosen: Option<usize>,
    first_shown: usize,
    shown: usize,
    cancel: Option<Action>,
}

#[derive(Default)]
pub(crate) struct Item {
    label: String,
    detail: String,
    /// At the right edge.
    value: Row,
    is_heading: bool,
    /// Makes it text under the list.
    remark: Option<Style>,
    /// Shown under the list while it is the chosen one.
    footnote: String,
    /// Whether it is what is in force, and so where the choice starts.
    is_current: bool,
    choose: Option<(Action, Closing)>,
    preview: Option<Action>,
    /// For the left and right keys.
    turn: Option<[Action; 2]>,
    remove: Option<Action>,
}

#[derive(Clone, Copy, PartialEq)]
enum Closing {
    Closes,
    Stays,
}

impl Item {
    pub(crate) fn new(label: impl Into<String>, detail: impl Into<String>) -> Self {
        Self { label: label.into(), detail: detail.into(), ..Self::default() }
    }

    /// A title, which cannot be chosen.
    pub(crate) fn heading(label: impl Into<String>) -> Self {
        Self { is_heading: true, ..Self::new(label, "") }
    }

    /// Text that is wrapped under the list, wherever that has scrolled to.
    pub(crate) fn remark(text: impl Into<String>, style: Style) -> Self {
        Self { remark: Some(style), ..Self::new(text, "") }
    }

    pub(crate) fn footnote(self, text: impl Into<String>) -> Self {
        Self { footnote: text.into(), ..self }
    }

    pub(crate) fn value(self, value: Row) -> Self {
        Self { value, ..self }
    }

    pub(crate) fn current(self, is_current: bool) -> Self {
        Self { is_current, ..self }
    }

    /// Choosing it closes the list and does this.
    pub(crate) fn then(self, action: impl Fn(&mut App) + 'static) -> Self {
        Self { choose: Some((Rc::new(action), Closing::Closes)), ..self }
    }

    /// Choosing it does this, and the list stays.
    pub(crate) fn does(self, action: impl Fn(&mut App) + 'static) -> Self {
        Self { choose: Some((Rc::new(action), Closing::Stays)), ..self }
    }

    /// It has values in a ring: choosing it or the right key gives 1 to `turn`, and the left key -1.
    pub(crate) fn turns(self, turn: impl Fn(&mut App, isize) + Clone + 'static) -> Self {
        let [back, on] = [-1, 1].map(|by| -> Action {
            let turn = turn.clone();
            Rc::new(move |app| turn(app, by))
        });
        Self { choose: Some((on.clone(), Closing::Stays)), turn: Some([back, on]), ..self }
    }

    pub(crate) fn preview(self, action: impl Fn(&mut App) + 'static) -> Self {
        Self { preview: Some(Rc::new(action)), ..self }
    }

    /// For the delete key.
    pub(crate) fn remove(self, action: impl Fn(&mut App) + 'static) -> Self {
        Self { remove: Some(Rc::new(action)), ..self }
    }
}

impl List {
    pub(crate) fn new(
        title: impl Into<String>,
        hint: &'static str,
        source: impl Fn(&App) -> Vec<Item> + 'static,
    ) -> Self {
        let (title, source, filter) = (title.into(), Rc::new(source), Editor::default());
        Self {
            title,
            hint,
            source,
            items: Vec::new(),
            remarks: Vec::new(),
            filter,
            chosen: None,
            first_shown: 0,
            shown: 0,
            cancel: None,
        }
    }

    /// For Escape.
    pub(crate) fn on_cancel(self, action: impl Fn(&mut App) + 'static) -> Self {
        Self { cancel: Some(Rc::new(action)), ..self }
    }

    /// Whether it is the list with this title, and nothing is typed into it.
    pub(crate) fn is_unfiltered(&self, title: &str) -> bool {
        self.title == title && self.filter.text().is_empty()
    }

    /// Keeps the items that have every word of the filter.
    pub(crate) fn fill(&mut self, mut items: Vec<Item>) {
        let remarks = items.extract_if(.., |item| item.remark.is_some());
        self.remarks = remarks.map(|item| (item.label, item.remark.unwrap_or_default())).collect();
        let filter = self.filter.text().to_lowercase();
        if !filter.is_empty() {
            items.retain(|item| {
                let text = format!("{} {}", item.label, item.detail).to_lowercase();
                !item.is_heading && filter.split_whitespace().all(|word| text.contains(word))
            });
        }
        let current = || items.iter().position(|item| item.is_current && filter.is_empty());
        let wanted = self.chosen.or_else(current).unwrap_or(0);
        let choosable = (0..items.len()).filter(|&index| !items[index].is_heading);
        self.chosen = choosable.min_by_key(|index| index.abs_diff(wanted));
        self.items = items;
    }

    pub(super) fn paste(&mut self, text: &str) {
        self.filter.insert(text);
        self.chosen = None;
    }

    pub(super) fn key(&mut self, key: KeyEvent) -> Reaction {
        let item = self.chosen.and_then(|index| self.items.get(index));
        let turn = item.and_then(|item| item.turn.clone());
        match (key.code, turn) {
            (KeyCode::Esc, _) => Reaction::close(self.cancel.clone()),
            (KeyCode::Enter, _) => self.choose(),
            (KeyCode::Left, Some([action, _])) | (KeyCode::Right, Some([_, action])) => {
                Reaction::stay(Some(action))
            }
            (KeyCode::Delete, _) => Reaction::stay(item.and_then(|item| item.remove.clone())),
            (KeyCode::Up | KeyCode::Left | KeyCode::BackTab, _) => self.step(-1),
            (KeyCode::Down | KeyCode::Right | KeyCode::Tab, _) => self.step(1),
            (KeyCode::PageUp, _) => self.step(-10),
            (KeyCode::PageDown, _) => self.step(10),
            _ => {
                if self.filter.key(key) {
                    self.chosen = None;
                }
                Reaction::default()
            }
        }
    }

    pub(super) fn step(&mut self, by: isize) -> Reaction {
        let choosable: Vec<_> =
            (0..self.items.len()).filter(|&index| !self.items[index].is_heading).collect();
        let Some(at) = choosable.iter().position(|&index| Some(index) == self.chosen) else {
            return Reaction::default();
        };
        self.point_at(choosable[at.saturating_add_signed(by).min(choosable.len() - 1)])
    }

    /// An item with a preview shows it at the first click, and is chosen at the second.
    pub(super) fn click(&mut self, row: usize) -> Reaction {
        let index = row.checked_sub(1).filter(|row| *row < self.shown).map(|row| row + self.first_shown);
        match index.zip(index.and_then(|index| self.items.get(index)).filter(|item| !item.is_heading)) {
            Some((index, item)) if item.preview.is_some() && self.chosen != Some(index) => {
                self.point_at(index)
            }
            Some((index, _)) => {
                self.chosen = Some(index);
                self.choose()
            }
            None => Reaction::default(),
        }
    }

    pub(super) fn draw(&mut self, height: usize, look: &Look) -> Drawn {
        let (theme, columns) = (&look.theme, look.width.saturating_sub(SIDES));
        let is_narrow = columns < NARROW
            && self.items.iter().any(|item| {
                width(&item.label) + width(&item.detail) + item.value.width() + 5 > columns
                    && !item.detail.is_empty()
            });
        let mut footer = self.footer(is_narrow, columns, look);
        footer.truncate(height.saturating_sub(2) * 2 / 3);
        let (height, chosen) =
            (height.saturating_sub(2 + footer.len()).clamp(1, MAX_ROWS), self.chosen.unwrap_or(0));
        self.shown = height;
        // The row above the chosen one may be its heading.
        self.first_shown =
            self.first_shown.min(chosen.saturating_sub(1)).max((chosen + 1).saturating_sub(height));
        self.first_shown = self.first_shown.min(self.items.len().saturating_sub(height));
        let explained = self.items.iter().filter(|item| !item.detail.is_empty());
        let label_width = explained.map(|item| width(&item.label)).max().unwrap_or(0).min(columns * 3 / 5);
        let row = |(index, item): (usize, &Item)| {
            if item.is_heading {
                return Row::new(&item.label, theme.muted);
            }
            let is_chosen = self.chosen == Some(index);
            let label =
                Row::new(&item.label, if is_chosen { theme.accent.patch(theme.strong) } else { theme.text });
            let detail = if is_narrow { "" } else { &item.detail };
            let label =
                if detail.is_empty() { label } else { label.fitted(label_width).with("  ", theme.text) };
            let right =
                Row::blank(1).join(&item.value).with(if item.is_current { " ✓" } else { "" }, theme.success);
            let row = Row::new(if is_chosen { "▸ " } else { "  " }, theme.accent).join(&label);
            let row = row.with(detail, theme.muted).spread(&right, columns);
            if is_chosen { row.filled(theme.panel) } else { row }
        };
        let mut rows: Vec<_> =
            self.items.iter().enumerate().skip(self.first_shown).take(height).map(row).collect();
        if rows.is_empty() && (footer.is_empty() || !self.filter.text().is_empty()) {
            rows.push(Row::new(
                if self.filter.text().is_empty() { "Nothing here" } else { "Nothing matches" },
                theme.muted,
            ));
        }
        rows.extend(footer);
        let mut title = Row::new(&self.title, theme.strong);
        if self.items.len() > height {
            title.push(format!(" {}/{}", chosen + 1, self.items.len()), theme.muted);
        }
        let cursor = (!self.filter.text().is_empty()).then(|| {
            title.push(format!(" ❯ {}", self.filter.text()), theme.accent);
            (title.width() + 3, 0)
        });
        // The last of the hints say how to choose and to leave.
        let mut hint = self.hint;
        while let Some((_, rest)) = hint.split_once(" · ").filter(|_| width(hint) + 2 > columns) {
            hint = rest;
        }
        (boxed(rows, [title, Row::new(hint, theme.muted)], theme.border, look.width), cursor)
    }

    fn footer(&self, with_detail: bool, columns: usize, look: &Look) -> Vec<Row> {
        let (theme, chosen) = (&look.theme, self.chosen.and_then(|index| self.items.get(index)));
        let mut rows = paragraph(chosen.map_or("", |item| &item.footnote), theme.warning, columns);
        rows.extend(self.remarks.iter().flat_map(|(text, style)| paragraph(text, *style, columns)));
        if with_detail && rows.is_empty() {
            let start = chosen.map(|item| clip(&item.detail, columns * DETAIL_ROWS)).unwrap_or_default();
            // Always as high, so that the list does not jump.
            let mut detail = paragraph(&start, theme.muted, columns);
            detail.resize(DETAIL_ROWS, Row::default());
            rows.extend(detail);
        } else if !rows.is_empty() && !self.items.is_empty() && look.height > 16 {
            rows.insert(0, Row::default());
        }
        rows
    }

    fn point_at(&mut self, index: usize) -> Reaction {
        self.chosen = Some(index);
        Reaction::stay(self.items[index].preview.clone())
    }

    fn choose(&self) -> Reaction {
        match self.chosen.and_then(|index| self.items.get(index)?.choose.clone()) {
            Some((action, closing)) => Reaction { closes: closing == Closing::Closes, action: Some(action) },
            None => Reaction::default(),
        }
    }
}
