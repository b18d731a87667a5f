//! Shares the screen between the conversation and the controls below it.

use std::time::Instant;

use super::App;
use super::status::Buttons;
use crate::panel::{Drawn, Panel};
use crate::row::Row;
use crate::screen::Frame;
use crate::selection::CONTROLS;
use crate::transcript::{Place, occurrences};

const MENU_ROWS: usize = 8;

/// What the last frame had where, for the mouse.
#[derive(Default)]
pub(super) struct Painted {
    pub(super) places: Vec<Option<Place>>,
    /// The rows that the conversation has.
    pub(super) height: usize,
    pub(super) controls: Vec<Row>,
    /// Where a panel or a question starts among the controls.
    pub(super) panel_at: usize,
    pub(super) buttons: Buttons,
}

impl App {
    pub(super) fn frame(&mut self) -> Frame {
        self.flash.take_if(|(_, until)| *until <= Instant::now());
        let transcript = &mut self.chats[self.shown].transcript;
        if let Some(welcome) = transcript.welcome().filter(|welcome| !welcome.is_playing()) {
            welcome.intro = None;
        }
        transcript.begin_frame();

        let (controls, cursor) = self.controls();
        let (look, transcript) = (&self.look, &mut self.chats[self.shown].transcript);
        let (height, is_inline) =
            (look.height.saturating_sub(controls.len()), look.settings.native_scrollback);
        let finished = if is_inline { transcript.take_finished(false, look) } else { Vec::new() };
        let view =
            if is_inline { transcript.unfinished(height, look) } else { transcript.view(height, look) };
        let is_scrolled = transcript.is_scrolled();

        let mut placed: Vec<_> = view.into_iter().map(|(place, row)| (Some(place), row)).collect();
        if !is_inline {
            placed.resize(height, (None, Row::default()));
        }
        let cursor = cursor.map(|(column, row)| (column, row + placed.len()));
        placed.extend(
            controls
                .iter()
                .enumerate()
                .map(|(row, text)| (Some(Place { entry: CONTROLS, row }), text.clone())),
        );
        if let Some((_, gap)) = placed.get_mut(height).filter(|(_, row)| is_scrolled && row.is_empty()) {
            *gap = Row::default().spread(&Row::new("↓ more below (ctrl+end) ", look.theme.hover), look.width);
        }
        self.painted.places = placed.iter().map(|(place, _)| *place).collect();
        (self.painted.height, self.painted.controls) = (height, controls);
        let rows =
            placed.into_iter().map(|(place, row)| self.marked(place, row)).take(self.look.height).collect();
        Frame { finished, rows, cursor }
    }

    /// Everything below the conversation.
    fn controls(&mut self) -> Drawn {
        let height = self.look.height;
        let (strip, buttons) = self.status_strip();
        // A tall screen keeps some of the conversation in sight.
        let kept = height.saturating_sub(14).min(if self.is_setting_up() { 0 } else { height / 4 });
        let room = height.saturating_sub(1 + kept);
        let (mut rows, mut cursor) = self.focus(room);
        if self.has_menu() {
            let menu = self.menu.rows(MENU_ROWS.min(room.saturating_sub(rows.len())), &self.look);
            // It goes on the side where it does not move the composer.
            if self.look.settings.native_scrollback {
                rows.extend(menu);
            } else {
                cursor = cursor.map(|(column, row)| (column, row + menu.len()));
                rows.splice(..0, menu);
            }
        }

        let mut above = self.chat().activity_rows(&self.look);
        above.truncate(room.saturating_sub(rows.len()).min(height / 4));
        if height > 12 && above.len() + rows.len() + 1 < height {
            above.insert(0, Row::default());
        }
        (self.painted.panel_at, self.painted.buttons) = (above.len(), buttons);
        if self.voice.is_on {
            // However low the screen, the strip that shows the microphone stays on it.
            rows.truncate(height.saturating_sub(1 + above.len()));
            cursor = cursor.filter(|(_, row)| *row < rows.len());
        }
        let cursor = cursor.map(|(column, row)| (column, row + above.len()));
        ([above, rows, vec![strip]].concat(), cursor)
    }

    /// Whatever takes the keys.
    fn focus(&mut self, room: usize) -> Drawn {
        self.refill();
        let chat = &mut self.chats[self.shown];
        chat.drop_stale_questions();
        let (look, waiting, is_busy) = (&self.look, chat.questions.len(), chat.activity.is_some());
        match (self.panels.last_mut(), &self.search, chat.questions.front_mut()) {
            (Some(panel), _, question) => {
                question.into_iter().for_each(|question| question.hide());
                panel.draw(room, look)
            }
            (None, Some(search), question) => {
                question.into_iter().for_each(|question| question.hide());
                search.draw(look)
            }
            (None, None, Some(question)) => {
                question.listen();
                let shows_draft = !self.composer.is_empty() && room >= 14;
                let mut rows = question.rows(
                    waiting,
                    !self.composer.is_empty(),
                    if shows_draft { room - 3 } else { room },
                    look,
                );
                if !shows_draft {
                    return (rows, None);
                }
                let (draft, (column, row)) = self.composer.rows("", look.theme.border, 1, look);
                let cursor = Some((column, row + rows.len()));
                rows.extend(draft);
                (rows, cursor)
            }
            (None, None, None) => {
                let hint = if is_busy { "Enter queues a message, Alt+Enter steers" } else { "Ask anything" };
                let edge = if self.composer.editor.text().starts_with('!') {
                    look.theme.warning
                } else {
                    look.theme.border
                };
                let (rows, cursor) = self.composer.rows(hint, edge, look.height / 3, look);
                (rows, Some(cursor))
            }
        }
    }

    /// Brings the list on top up to date.
    pub(super) fn refill(&mut self) {
        let Some(Panel::List(list)) = self.panels.last() else { return };
        let items = (list.source)(self);
        if let Some(Panel::List(list)) = self.panels.last_mut() {
            list.fill(items);
        }
    }

    /// A row with the selection and the search's matches on it.
    fn marked(&self, place: Option<Place>, mut row: Row) -> Row {
        let (Some(place), theme) = (place, &self.look.theme) else { return row };
        if let Some((search, pattern)) =
            self.search.as_ref().and_then(|search| Some((search, search.pattern.as_ref()?)))
            && place.entry != CONTROLS
        {
            let style = if search.at == Some(place) { theme.found } else { theme.selection };
            row = occurrences(&row, pattern).into_iter().fold(row, |row, columns| row.marked(columns, style));
        }
        match self.selection.and_then(|selection| selection.columns(place, &row)) {
            Some(columns) => row.marked(columns, theme.selection),
            None => row,
        }
    }
}
