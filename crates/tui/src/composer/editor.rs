//! Text with a cursor, and the usual keys for editing it.

use std::ops::Range;

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};
use strands_core::text::printable;
use unicode_segmentation::UnicodeSegmentation;

use crate::row::{TAB, width};

const UNDO_STEPS: usize = 100;

#[derive(Default)]
pub(crate) struct Editor {
    text: String,
    /// A byte offset between two characters.
    cursor: usize,
    killed: String,
    undo: Vec<(String, usize)>,
    /// Whether the last change added to a word. A word is undone at once.
    in_word: bool,
}

impl Editor {
    pub(crate) fn text(&self) -> &str {
        &self.text
    }

    pub(crate) fn cursor(&self) -> usize {
        self.cursor
    }

    pub(crate) fn set(&mut self, text: &str) {
        self.replace(0..self.text.len(), text);
    }

    pub(crate) fn insert(&mut self, text: &str) {
        self.replace(self.cursor..self.cursor, text);
    }

    pub(crate) fn replace(&mut self, range: Range<usize>, text: &str) {
        let in_word = range.is_empty() && text.len() <= 4 && text.chars().all(char::is_alphanumeric);
        if !(std::mem::replace(&mut self.in_word, in_word) && in_word) {
            self.undo.drain(..self.undo.len().saturating_sub(UNDO_STEPS));
            self.undo.push((self.text.clone(), self.cursor));
        }
        let text = printable(text);
        self.cursor = range.start + text.len();
        self.text.replace_range(range, &text);
    }

    /// Whether the key is one that edits or moves along a line.
    pub(crate) fn key(&mut self, key: KeyEvent) -> bool {
        use KeyCode::{Backspace, Char, Delete, End, Home, Left, Right};
        let [control, alt] =
            [KeyModifiers::CONTROL, KeyModifiers::ALT].map(|held| key.modifiers.contains(held));
        let at = self.cursor;
        match (key.code, control, alt) {
            (Char(character), false, false) => self.insert(character.encode_utf8(&mut [0; 4])),
            (Backspace, false, false) | (Char('h'), true, _) => self.replace(self.previous()..at, ""),
            (Delete, false, false) | (Char('d'), true, _) => self.replace(at..self.next(), ""),
            (Backspace, ..) | (Char('w'), true, _) => self.kill(self.word_start()..at),
            (Delete, ..) | (Char('d'), _, true) => self.kill(at..self.word_end()),
            (Char('u'), true, _) => self.kill(self.line().start.min(self.previous())..at),
            (Char('k'), true, _) => self.kill(at..self.line().end.max(self.next())),
            (Char('y'), true, _) => self.insert(&self.killed.clone()),
            // Terminals report Ctrl+_ as Ctrl+7.
            (Char('_' | '7' | '-' | '/'), true, _) => {
                if let Some(before) = self.undo.pop() {
                    ((self.text, self.cursor), self.in_word) = (before, false);
                }
            }
            (Left, false, false) | (Char('b'), true, _) => self.cursor = self.previous(),
            (Right, false, false) => self.cursor = self.next(),
            (Left, ..) | (Char('b'), _, true) => self.cursor = self.word_start(),
            (Right, ..) | (Char('f'), _, true) => self.cursor = self.word_end(),
            (Home, ..) | (Char('a'), true, _) => self.cursor = self.line().start,
            (End, ..) | (Char('e'), true, _) => self.cursor = self.line().end,
            _ => return false,
        }
        true
    }

    /// Moves a row up or down, unless there is none.
    pub(crate) fn move_rows(&mut self, by: isize, columns: usize) -> bool {
        let rows = self.layout(columns);
        let (column, row) = self.cursor_in(&rows);
        let Some(target) = row.checked_add_signed(by).and_then(|row| rows.get(row)) else { return false };
        let stops = self.text[target.clone()].grapheme_indices(true).map(|(at, _)| target.start + at);
        let is_wrapped = rows.iter().any(|row| row.start == target.end && row != target);
        let stops = stops.chain((!is_wrapped).then_some(target.end));
        self.cursor = stops
            .take_while(|&at| shown_width(&self.text[target.start..at]) <= column)
            .last()
            .unwrap_or(target.start);
        true
    }

    /// The bytes of each row, when wrapped at words. A column is left for the cursor.
    pub(crate) fn layout(&self, columns: usize) -> Vec<Range<usize>> {
        let (mut rows, mut start, mut used, mut gap) = (Vec::new(), 0, 0, None);
        for (at, character) in self.text.grapheme_indices(true) {
            if character == "\n" {
                rows.push(start..at);
                (start, used, gap) = (at + 1, 0, None);
                continue;
            }
            if used + shown_width(character) >= columns && at > start {
                let end = gap.take().unwrap_or(at);
                rows.push(start..end);
                (start, used) = (end, shown_width(&self.text[end..at]));
            }
            used += shown_width(character);
            gap = if character == " " { Some(at + 1) } else { gap };
        }
        rows.push(start..self.text.len());
        rows
    }

    /// The cursor's column and row.
    pub(crate) fn cursor_in(&self, rows: &[Range<usize>]) -> (usize, usize) {
        let row = rows.iter().rposition(|row| row.start <= self.cursor).unwrap_or(0);
        (shown_width(&self.text[rows[row].start..self.cursor]), row)
    }

    fn kill(&mut self, range: Range<usize>) {
        if !range.is_empty() {
            self.killed = self.text[range.clone()].to_owned();
            self.replace(range, "");
        }
    }

    fn previous(&self) -> usize {
        self.cursor - self.text[..self.cursor].graphemes(true).next_back().map_or(0, str::len)
    }

    fn next(&self) -> usize {
        self.cursor + self.text[self.cursor..].graphemes(true).next().map_or(0, str::len)
    }

    fn word_start(&self) -> usize {
        self.text[..self.cursor].trim_end_matches(|c| !is_in_word(c)).trim_end_matches(is_in_word).len()
    }

    fn word_end(&self) -> usize {
        self.text.len()
            - self.text[self.cursor..]
                .trim_start_matches(|c| !is_in_word(c))
                .trim_start_matches(is_in_word)
                .len()
    }

    fn line(&self) -> Range<usize> {
        let end = self.text[self.cursor..].find('\n').map_or(self.text.len(), |end| self.cursor + end);
        self.text[..self.cursor].rfind('\n').map_or(0, |end| end + 1)..end
    }
}

fn is_in_word(character: char) -> bool {
    character.is_alphanumeric() || character == '_'
}

fn shown_width(text: &str) -> usize {
    text.split('\t').map(|part| width(part) + TAB.len()).sum::<usize>() - TAB.len()
}
