//! The wheel, clicks, and drags that copy.

use crossterm::event::{MouseButton, MouseEvent, MouseEventKind};

use super::App;
use crate::selection::{CONTROLS, Selection};
use crate::terminal;
use crate::transcript::Place;

const WHEEL_ROWS: isize = 3;

impl App {
    pub(super) fn mouse(&mut self, event: MouseEvent) {
        let (column, y) = (usize::from(event.column), usize::from(event.row));
        let place = self.painted.places.iter().take(y + 1).rev().find_map(|place| *place);
        match (event.kind, place) {
            (MouseEventKind::ScrollUp, _) => self.wheel(-WHEEL_ROWS, y),
            (MouseEventKind::ScrollDown, _) => self.wheel(WHEEL_ROWS, y),
            (MouseEventKind::Down(MouseButton::Left), Some(place)) => {
                self.selection = Some(Selection { anchor: (place, column), head: (place, column) });
            }
            (MouseEventKind::Drag(MouseButton::Left), Some(place)) => self.drag(place, column, y),
            (MouseEventKind::Up(MouseButton::Left), _) => match self.selection {
                Some(selection) if !selection.is_click() => self.copy_selection(selection),
                Some(selection) if self.painted.places.get(y).is_some_and(Option::is_some) => {
                    self.click(selection.anchor)
                }
                _ => {}
            },
            _ => {}
        }
    }

    pub(super) fn scroll(&mut self, rows: isize) {
        if !self.look.settings.native_scrollback {
            self.chats[self.shown].transcript.scroll(rows, self.painted.height, &self.look);
        }
    }

    pub(super) fn copy(&mut self, text: &str) {
        if !text.is_empty() && terminal::copy(text).is_ok() {
            self.flash(format!("Copied {}", crate::look::plural(text.chars().count(), "character")));
        }
    }

    fn wheel(&mut self, rows: isize, y: usize) {
        match (self.panels.last_mut(), self.chats[self.shown].questions.front_mut()) {
            _ if y < self.painted.height => self.scroll(rows),
            (Some(panel), _) => {
                let reaction = panel.scroll(rows);
                self.react(reaction);
            }
            (None, Some(question)) => question.scroll(rows),
            (None, None) => self.scroll(rows),
        }
    }

    /// A selection stays on the side where it began, and at an edge of the conversation scrolls it.
    fn drag(&mut self, place: Place, column: usize, y: usize) {
        let Some(selection) = &mut self.selection else { return };
        let began_in_controls = selection.anchor.0.entry == CONTROLS;
        if began_in_controls == (place.entry == CONTROLS) {
            selection.head = (place, column);
        } else if let Some(last) =
            self.painted.places.iter().flatten().rfind(|place| place.entry != CONTROLS && !began_in_controls)
        {
            selection.head = (*last, self.look.width);
        }
        if !began_in_controls && (y == 0 || y >= self.painted.height) {
            self.scroll(if y == 0 { -1 } else { 1 });
        }
    }

    fn copy_selection(&mut self, selection: Selection) {
        let rows = |entry| match entry {
            CONTROLS => (entry, self.painted.controls.as_slice().into()),
            _ => (entry, self.chats[self.shown].transcript.rows(entry, &self.look)),
        };
        let entries: Vec<(usize, std::rc::Rc<[_]>)> = selection.entries().map(rows).collect();
        let rows = entries.iter().flat_map(|(entry, rows)| {
            rows.iter().enumerate().map(|(row, text)| (Place { entry: *entry, row }, text))
        });
        self.copy(&selection.text(rows));
    }

    fn click(&mut self, (place, column): (Place, usize)) {
        let chat = &mut self.chats[self.shown];
        if place.entry != CONTROLS {
            return chat.transcript.toggle(place.entry);
        }
        if place.row + 1 == self.painted.controls.len() {
            if let Some((_, command)) =
                self.painted.buttons.iter().find(|(columns, _)| columns.contains(&column))
            {
                self.command(*command);
            }
            return;
        }
        let reaction = match (
            place.row.checked_sub(self.painted.panel_at),
            self.panels.last_mut(),
            chat.questions.front_mut(),
        ) {
            (Some(row), Some(panel), _) => panel.click(row),
            (Some(row), None, Some(question)) => question.click(row),
            _ => return chat.transcript.scroll_to_end(),
        };
        self.react(reaction);
    }
}
