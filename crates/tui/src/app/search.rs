//! The search bar.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use regex::{Regex, RegexBuilder};

use super::App;
use crate::composer::Editor;
use crate::look::Look;
use crate::panel::Drawn;
use crate::row::{Row, boxed, width};
use crate::transcript::Place;

#[derive(Default)]
pub(super) struct Search {
    pub(super) editor: Editor,
    pub(super) pattern: Option<Regex>,
    pub(super) at: Option<Place>,
}

impl Search {
    pub(super) fn draw(&self, look: &Look) -> Drawn {
        let (theme, text) = (&look.theme, self.editor.text());
        let outcome = if self.pattern.is_some() && self.at.is_none() { " · no match" } else { "" };
        let title = Row::new("Search", theme.strong).with(outcome, theme.warning);
        let row = Row::new("❯ ", theme.accent).with(text, theme.text);
        let rows = boxed(
            vec![row],
            [title, Row::new("↑ older · ↓ newer · esc close", theme.muted)],
            theme.accent,
            look.width,
        );
        (rows, Some((4 + width(&text[..self.editor.cursor()]), 1)))
    }
}

impl App {
    pub(super) fn open_search(&mut self) {
        if self.look.settings.native_scrollback {
            self.flash("The conversation is in the terminal's scrollback: use its search");
        } else {
            self.search = Some(Search::default());
        }
    }

    pub(super) fn search_key(&mut self, key: KeyEvent) {
        let Some(search) = &mut self.search else { return };
        match key.code {
            KeyCode::Esc => self.search = None,
            KeyCode::Enter | KeyCode::Up => self.find(true),
            KeyCode::Char('f') if key.modifiers == KeyModifiers::CONTROL => self.find(true),
            KeyCode::Down => self.find(false),
            _ if search.editor.key(key) => self.search_again(),
            _ => {}
        }
    }

    /// Case counts only if the text has a capital.
    pub(super) fn search_again(&mut self) {
        let Some(search) = &mut self.search else { return };
        let text = search.editor.text();
        let pattern = RegexBuilder::new(&regex::escape(text))
            .case_insensitive(!text.contains(char::is_uppercase))
            .build();
        (search.pattern, search.at) = (pattern.ok().filter(|_| !text.is_empty()), None);
        self.find(true);
    }

    /// Past the last match, it starts again at the other end.
    fn find(&mut self, backwards: bool) {
        let Some(Search { pattern: Some(pattern), at, .. }) = &mut self.search else { return };
        let (transcript, look) = (&mut self.chats[self.shown].transcript, &self.look);
        let end = (!backwards).then(Place::default);
        *at = at
            .and_then(|at| transcript.find(pattern, Some(at), backwards, look))
            .or_else(|| transcript.find(pattern, end, backwards, look));
        if let Some(place) = *at {
            transcript.reveal(place, self.painted.height, look);
        }
    }
}
