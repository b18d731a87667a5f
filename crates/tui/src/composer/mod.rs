//! Where the user writes: the draft, long pastes folded into it, and earlier prompts.

mod editor;
pub(crate) mod files;
mod history;
mod menu;

use crossterm::event::{KeyCode, KeyEvent};
pub(crate) use editor::Editor;
pub(crate) use history::History;
pub(crate) use menu::{Menu, Suggestion};
use ratatui_core::style::Style;
use strands_core::Block;
use strands_harness::Host;

use crate::look::{Look, count, plural};
use crate::row::{Row, boxed};

/// A paste past either of these is shown as a label.
const PASTE_BYTES: usize = 1_000;
const PASTE_LINES: usize = 10;
/// The columns of the box and the marker.
const FRAME: usize = 6;

pub(crate) struct Composer {
    pub(crate) editor: Editor,
    pub(crate) history: History,
    /// Each label, and the text that it stands for.
    pastes: Vec<(String, String)>,
    /// Each pasted image, and the label that stands for it.
    pub(crate) images: Vec<(String, Block)>,
    /// The earlier prompt that is shown, and the draft that it displaced.
    recalled: Option<(usize, String)>,
}

impl Composer {
    pub(crate) fn new(host: &Host) -> Self {
        Self {
            editor: Editor::default(),
            history: History::new(host),
            pastes: Vec::new(),
            images: Vec::new(),
            recalled: None,
        }
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.editor.text().is_empty()
    }

    /// The draft, with each paste in the place of its label.
    pub(crate) fn text(&self) -> String {
        let (mut whole, mut rest) = (String::new(), self.editor.text());
        let first =
            |text: &str| self.pastes.iter().filter_map(|paste| Some((text.find(&paste.0)?, paste))).min();
        while let Some((at, (label, pasted))) = first(rest) {
            whole.extend([&rest[..at], pasted]);
            rest = &rest[at + label.len()..];
        }
        whole + rest
    }

    /// Replaces the draft. One that is too long to edit here is folded like a paste.
    pub(crate) fn set(&mut self, text: &str) {
        self.recalled = None;
        if text.len() > 20 * PASTE_BYTES {
            self.editor.set("");
            self.paste(text);
        } else {
            self.editor.set(text);
        }
    }

    pub(crate) fn paste(&mut self, text: &str) {
        // Terminals send line breaks as returns.
        let text = text.replace("\r\n", "\n").replace('\r', "\n");
        let lines = text.lines().count();
        if text.len() <= PASTE_BYTES && lines <= PASTE_LINES {
            return self.editor.insert(&text);
        }
        let size = if lines > 1 {
            plural(lines, "line")
        } else {
            format!("{} characters", count(text.chars().count() as u64))
        };
        let label = format!("[Paste {}: {size}]", self.pastes.len() - self.images.len() + 1);
        self.editor.insert(&label);
        self.pastes.push((label, text));
    }

    /// The label is a paste of itself, so it is shown and deleted as a whole, and stays in the prompt.
    pub(crate) fn attach(&mut self, image: Block) {
        let label = format!("[Image {}]", self.images.len() + 1);
        self.editor.insert(&label);
        self.pastes.push((label.clone(), label.clone()));
        self.images.push((label, image));
    }

    pub(crate) fn key(&mut self, key: KeyEvent) -> bool {
        let (text, at) = (self.editor.text(), self.editor.cursor());
        match self.pastes.iter().find(|(label, _)| text[..at].ends_with(label)) {
            Some((label, _)) if key.code == KeyCode::Backspace => {
                self.editor.replace(at - label.len()..at, "")
            }
            _ => return self.editor.key(key),
        }
        true
    }

    /// Moves up or down a row, and from the first or last row to another prompt.
    pub(crate) fn step(&mut self, by: isize, look: &Look) {
        if self.editor.move_rows(by, look.width.saturating_sub(FRAME)) {
            return;
        }
        let prompts = self.history.prompts();
        let Some(index) =
            self.recalled.as_ref().map_or(prompts.len(), |recalled| recalled.0).checked_add_signed(by)
        else {
            return;
        };
        let draft = self.recalled.take().map_or_else(|| self.editor.text().to_owned(), |recalled| recalled.1);
        match prompts.get(index).cloned() {
            Some(prompt) => {
                self.set(&prompt);
                self.recalled = Some((index, draft));
            }
            None => self.editor.set(&draft),
        }
    }

    /// Whether the draft is an earlier prompt, untouched.
    pub(crate) fn is_recalling(&mut self) -> bool {
        let index = self.recalled.as_ref().map(|recalled| recalled.0);
        index.is_some_and(|index| self.text() == self.history.prompts()[index])
    }

    /// The box, of at most `height` rows of text, and the cursor's place in it.
    pub(crate) fn rows(
        &self,
        hint: &str,
        edge: Style,
        height: usize,
        look: &Look,
    ) -> (Vec<Row>, (usize, usize)) {
        let (theme, text) = (&look.theme, self.editor.text());
        let layout = self.editor.layout(look.width.saturating_sub(FRAME));
        let (column, row) = self.editor.cursor_in(&layout);
        let first = (row + 1).saturating_sub(height.max(1));
        let show = |(index, bytes): (usize, &std::ops::Range<usize>)| {
            let mut row = if text.is_empty() {
                Row::new(hint, theme.muted)
            } else {
                Row::new(&text[bytes.clone()], theme.text)
            };
            for (label, _) in &self.pastes {
                if let Some(at) = row.text().find(label).map(|at| crate::row::width(&row.text()[..at])) {
                    row = row.marked(at..at + label.len(), theme.hover);
                }
            }
            row.behind(&Row::new(if index == 0 { "❯ " } else { "  " }, theme.accent.patch(theme.strong)))
        };
        let rows: Vec<_> = layout.iter().enumerate().skip(first).take(height.max(1)).map(show).collect();
        let hidden = |arrow: &str, rows: usize| {
            if rows > 0 { Row::new(format!("{arrow} {rows} more"), theme.muted) } else { Row::default() }
        };
        let title =
            if text.starts_with('!') && first == 0 { Row::new("shell", edge) } else { hidden("↑", first) };
        let labels = [title, hidden("↓", layout.len() - first - rows.len())];
        (boxed(rows, labels, edge, look.width), (column + 4, row - first + 1))
    }
}
