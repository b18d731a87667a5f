//! Asks for one line.

use std::rc::Rc;

use crossterm::event::{KeyCode, KeyEvent};

use super::{Action, Drawn, Reaction, SIDES};
use crate::app::App;
use crate::composer::Editor;
use crate::look::Look;
use crate::row::{Row, boxed, paragraph};

type Submit = Rc<dyn Fn(&mut App, &str)>;

pub(crate) struct Input {
    title: String,
    explanation: String,
    pub(crate) editor: Editor,
    is_secret: bool,
    submit: Submit,
    cancel: Option<Action>,
}

impl Input {
    pub(crate) fn new(
        title: impl Into<String>,
        explanation: impl Into<String>,
        submit: impl Fn(&mut App, &str) + 'static,
    ) -> Self {
        let (title, explanation) = (title.into(), explanation.into());
        Self {
            title,
            explanation,
            editor: Editor::default(),
            is_secret: false,
            submit: Rc::new(submit),
            cancel: None,
        }
    }

    /// What is typed is never shown.
    pub(crate) fn secret(self) -> Self {
        Self { is_secret: true, ..self }
    }

    pub(crate) fn on_cancel(self, action: impl Fn(&mut App) + 'static) -> Self {
        Self { cancel: Some(Rc::new(action)), ..self }
    }

    pub(super) fn key(&mut self, key: KeyEvent) -> Reaction {
        match key.code {
            KeyCode::Esc => Reaction::close(self.cancel.clone()),
            KeyCode::Enter => {
                let (submit, text) = (self.submit.clone(), self.editor.text().trim().to_owned());
                Reaction::close(Some(Rc::new(move |app| submit(app, &text))))
            }
            _ => {
                self.editor.key(key);
                Reaction::default()
            }
        }
    }

    pub(super) fn draw(&self, height: usize, look: &Look) -> Drawn {
        let (theme, columns) = (&look.theme, look.width.saturating_sub(SIDES));
        let layout = self.editor.layout(columns.saturating_sub(2));
        let (column, row) = self.editor.cursor_in(&layout);
        let typed = &self.editor.text()[layout[row].clone()];
        let shown = if self.is_secret { "•".repeat(crate::row::width(typed)) } else { typed.to_owned() };
        let mut rows = paragraph(&self.explanation, theme.muted, columns);
        rows.truncate(height.saturating_sub(3));
        rows.push(Row::new(if row == 0 { "❯ " } else { "… " }, theme.accent).with(shown, theme.text));
        let cursor = (column + 4, rows.len());
        let labels = [Row::new(&self.title, theme.strong), Row::new("enter confirm · esc back", theme.muted)];
        (boxed(rows, labels, theme.accent, look.width), Some(cursor))
    }
}
