//! The suggestions for the word at the cursor.

use std::ops::Range;

use crate::look::Look;
use crate::row::{Row, width};

pub(crate) struct Suggestion {
    /// What takes the place of the word.
    pub(crate) text: String,
    pub(crate) label: String,
    pub(crate) detail: String,
}

#[derive(Default)]
pub(crate) struct Menu {
    pub(crate) suggestions: Vec<Suggestion>,
    /// The draft that it was made for.
    pub(crate) draft: String,
    /// The bytes of the draft that a suggestion replaces.
    pub(crate) word: Range<usize>,
    pub(crate) chosen: usize,
    /// What the command that is being typed takes.
    pub(crate) signature: Option<Suggestion>,
}

impl Menu {
    pub(crate) fn step(&mut self, by: isize) {
        self.chosen = (self.chosen as isize + by).rem_euclid(self.suggestions.len().max(1) as isize) as usize;
    }

    pub(crate) fn rows(&self, height: usize, look: &Look) -> Vec<Row> {
        let theme = &look.theme;
        let first = (self.chosen + 1).saturating_sub(height);
        let widest = self.suggestions.iter().map(|suggestion| width(&suggestion.label)).max().unwrap_or(0);
        let row = |(index, suggestion): (usize, &Suggestion)| {
            let is_chosen = index == self.chosen;
            let label = Row::new(if is_chosen { "  ▸ " } else { "    " }, theme.accent);
            let mut label = label.with(
                &suggestion.label,
                if is_chosen { theme.accent.patch(theme.strong) } else { theme.text },
            );
            if !suggestion.detail.is_empty() {
                label = label.fitted((widest + 4).min(look.width / 2));
            }
            label.with("  ", theme.text).with(&suggestion.detail, theme.muted).clipped(look.width)
        };
        let signature = self.signature.iter().map(|signature| {
            Row::blank(4)
                .with(&signature.label, theme.hover)
                .with("  ", theme.text)
                .with(&signature.detail, theme.muted)
                .clipped(look.width)
        });
        self.suggestions
            .iter()
            .enumerate()
            .skip(first)
            .map(row)
            .take(height)
            .chain(signature)
            .take(height)
            .collect()
    }
}
