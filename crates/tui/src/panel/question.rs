//! A question that the user did not ask for: an approval, trust in a project, or a server's request.
//!
//! It can appear in the middle of a word. So it takes no key until it has been on the screen for a moment and the
//! keyboard has been quiet, and Enter means nothing until a choice has been pointed at. A letter answers only
//! while there is no draft, and no single key grants more than the one call.

use std::rc::Rc;
use std::sync::Arc;
use std::time::{Duration, Instant};

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use strands_harness::mcp::Elicitation;

use super::pager::Body;
use super::{Action, Reaction, SIDES};
use crate::app::App;
use crate::look::Look;
use crate::row::{Row, boxed};

const AFTER_APPEARING: Duration = Duration::from_millis(300);
const AFTER_TYPING: Duration = Duration::from_millis(1200);
const MIN_CHOICE_ROWS: usize = 4;

pub(crate) enum Topic {
    Trust,
    Approval { id: u64, tool_use_id: String },
    Elicitation(Arc<Elicitation>),
}

pub(crate) struct Question {
    pub(crate) topic: Topic,
    title: String,
    body: Body,
    /// Whether nothing can be granted until the end of the body has been shown.
    must_be_read: bool,
    /// The one with the key `n` is also that of Escape.
    choices: Vec<Choice>,
    chosen: Option<usize>,
    /// The key that pointed at `chosen`, which may turn out to be the start of a word.
    held: Option<char>,
    /// The row of the first choice that is shown, and the index of each.
    choices_at: (usize, Vec<usize>),
    state: State,
}

pub(crate) struct Choice {
    key: char,
    label: String,
    action: Action,
    /// Whether its effect outlasts the question, so that its key only points at it.
    lasts: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Unseen,
    DeafUntil(Instant),
    Listening,
}

impl Choice {
    pub(crate) fn new(key: char, label: impl Into<String>, action: impl Fn(&mut App) + 'static) -> Self {
        Self { key, label: label.into(), action: Rc::new(action), lasts: false }
    }

    pub(crate) fn lasting(self) -> Self {
        Self { lasts: true, ..self }
    }

    fn refuses(&self) -> bool {
        matches!(self.key, 'n' | 'r')
    }
}

impl Question {
    pub(crate) fn new(
        topic: Topic,
        title: String,
        choices: Vec<Choice>,
        body: impl Fn(usize, &Look) -> Vec<Row> + 'static,
    ) -> Self {
        let body = Body::new(body);
        Self {
            topic,
            title,
            body,
            must_be_read: true,
            choices,
            chosen: None,
            held: None,
            choices_at: Default::default(),
            state: State::Unseen,
        }
    }

    pub(crate) fn must_be_read(self, must_be_read: bool) -> Self {
        Self { must_be_read, ..self }
    }

    /// When to call [`Self::listen`], if no key comes first.
    pub(crate) fn deaf_until(&self) -> Option<Instant> {
        if let State::DeafUntil(time) = self.state { Some(time) } else { None }
    }

    pub(crate) fn listen(&mut self) {
        if self.deaf_until().is_some_and(|time| time <= Instant::now()) {
            self.state = State::Listening;
        }
    }

    /// Something else has covered it.
    pub(crate) fn hide(&mut self) {
        (self.state, self.chosen, self.held) = (State::Unseen, None, None);
    }

    /// Whether a key points at a choice, and may yet be the start of a draft.
    pub(crate) fn holds_key(&self) -> bool {
        self.held.is_some()
    }

    /// Gives back a key that pointed at a choice, now that other typing has followed it.
    pub(crate) fn release_key(&mut self) -> Option<char> {
        self.held.take().inspect(|_| self.chosen = None)
    }

    /// The user is writing something else.
    pub(crate) fn wait_for_quiet(&mut self, last_key: Instant) {
        let earliest = self.deaf_until().unwrap_or_else(|| Instant::now() + AFTER_APPEARING);
        (self.state, self.chosen) = (State::DeafUntil(earliest.max(last_key + AFTER_TYPING)), None);
    }

    /// `None` if the key is not for the question.
    pub(crate) fn key(&mut self, key: KeyEvent, has_draft: bool) -> Option<Reaction> {
        let count = self.choices.len();
        let with_key =
            |wanted: char| self.choices.iter().position(|choice| choice.key == wanted.to_ascii_lowercase());
        match key.code {
            KeyCode::PageUp => self.body.page(-1),
            KeyCode::PageDown => self.body.page(1),
            _ if self.state != State::Listening || !(key.modifiers - KeyModifiers::SHIFT).is_empty() => {
                return None;
            }
            KeyCode::Up => {
                self.chosen = Some(self.chosen.map_or(count - 1, |index| (index + count - 1) % count))
            }
            KeyCode::Down => self.chosen = Some(self.chosen.map_or(0, |index| (index + 1) % count)),
            KeyCode::Enter => return Some(self.choose(self.chosen?)),
            KeyCode::Esc => return Some(self.choose(with_key('n')?)),
            KeyCode::Char(character) if !has_draft && self.held.is_none() => {
                let index = with_key(character)?;
                if !self.choices[index].lasts {
                    return Some(self.choose(index));
                }
                (self.chosen, self.held) = (Some(index), Some(character));
            }
            _ => return None,
        }
        self.held.take_if(|_| matches!(key.code, KeyCode::Up | KeyCode::Down));
        Some(Reaction::default())
    }

    pub(crate) fn scroll(&mut self, by: isize) {
        self.body.scroll(by);
    }

    /// A first click points at a choice, and a second takes it.
    pub(crate) fn click(&mut self, row: usize) -> Reaction {
        let index = row.checked_sub(self.choices_at.0).and_then(|row| self.choices_at.1.get(row).copied());
        self.held = None;
        match index.filter(|_| self.state == State::Listening) {
            Some(index) if self.chosen.replace(index) == Some(index) => self.choose(index),
            _ => Reaction::default(),
        }
    }

    pub(crate) fn rows(&mut self, waiting: usize, has_draft: bool, height: usize, look: &Look) -> Vec<Row> {
        if self.state == State::Unseen {
            self.state = State::DeafUntil(Instant::now() + AFTER_APPEARING);
        }
        let (theme, is_listening) = (&look.theme, self.state == State::Listening);
        let visible = self.visible((height * 2 / 5).max(MIN_CHOICE_ROWS));
        let shown = visible.len();
        let mut rows = self.body.window(height.saturating_sub(shown + 3), look);
        rows.push(Row::new(self.body.position().unwrap_or_default(), theme.warning));
        self.choices_at = (rows.len() + 1, visible);
        for &index in &self.choices_at.1 {
            let (choice, is_chosen) = (&self.choices[index], self.chosen == Some(index));
            let (key, label) = if is_listening {
                (theme.accent.patch(theme.strong), theme.text)
            } else {
                (theme.muted, theme.muted)
            };
            let row = Row::new(format!("{} {}  ", if is_chosen { '▸' } else { ' ' }, choice.key), key)
                .with(&choice.label, label);
            rows.push(if is_chosen {
                row.fitted(look.width.saturating_sub(SIDES)).filled(theme.panel)
            } else {
                row
            });
        }
        let others = if waiting > 1 { format!(" · 1 of {waiting}") } else { String::new() };
        let title = Row::new(&self.title, theme.warning.patch(theme.strong)).with(others, theme.muted);
        let hint = match (is_listening, shown < self.choices.len()) {
            (false, _) => "",
            _ if self.chosen.is_some() => "enter confirms · ↑↓ · esc no",
            _ if has_draft => "in the draft · ↑↓ enter · esc no",
            (true, true) => "press a key · ↓ more · esc no",
            (true, false) => "press a key · ↑↓ enter · esc no",
        };
        boxed(rows, [title, Row::new(hint, theme.muted)], theme.warning, look.width)
    }

    /// The choices to show in so many rows. Those that refuse are always among them, and the others scroll.
    fn visible(&self, rows: usize) -> Vec<usize> {
        let (refusing, granting): (Vec<_>, Vec<_>) =
            (0..self.choices.len()).partition(|&index| self.choices[index].refuses());
        let room = rows.saturating_sub(refusing.len());
        let first = self.chosen.map_or(0, |index| index + 1).min(granting.len()).saturating_sub(room);
        granting.into_iter().skip(first).take(room).chain(refusing).collect()
    }

    fn choose(&mut self, index: usize) -> Reaction {
        let choice = &self.choices[index];
        if self.must_be_read && !choice.refuses() && !self.body.has_shown_end() {
            self.body.page(1);
            return Reaction::default();
        }
        Reaction::stay(Some(choice.action.clone()))
    }
}
