//! The kinds of entry, and how each looks.

use ratatui_core::style::{Modifier, Style};
use strands_core::Block;
use strands_core::text::clip;
use strands_harness::Error;

use super::{Call, Welcome};
use crate::look::{Look, plural};
use crate::markdown;
use crate::row::{Row, hang, indent, paragraph};

/// The columns left of an entry's text, and the one right of it.
pub(super) const MARGINS: usize = 4;
const PROMPT_ROWS: usize = 12;
const REASONING_ROWS: usize = 3;

pub(crate) enum Entry {
    Welcome(Welcome),
    Prompt {
        text: String,
        attachments: Vec<String>,
    },
    /// A reply, or some blocks of one.
    Reply {
        text: String,
        first: bool,
    },
    Reasoning(String),
    Call(Box<Call>),
    Note(Level, String),
    Error(Error),
    /// What a slash command answered.
    Output {
        command: String,
        text: String,
    },
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Level {
    Info,
    Warning,
}

impl Entry {
    pub(crate) fn prompt(blocks: &[Block]) -> Option<Self> {
        let (mut texts, mut attachments) = (Vec::new(), Vec::new());
        for block in blocks {
            match block {
                Block::Text(text) => texts.push(text.as_str()),
                Block::Image(image) => attachments.push(format!("{} image", image.format.name())),
                Block::Document(document) => attachments.push(document.name.clone()),
                _ => {}
            }
        }
        (texts.len() + attachments.len() > 0).then(|| Self::Prompt { text: texts.join("\n\n"), attachments })
    }

    /// Whether it changes with time.
    pub(super) fn is_moving(&self) -> bool {
        match self {
            Self::Call(call) => call.is_running(),
            Self::Welcome(welcome) => welcome.is_playing(),
            _ => false,
        }
    }

    /// Whether any of its text, shown or not, passes `test`.
    pub(super) fn any_text(&self, test: &dyn Fn(&str) -> bool) -> bool {
        match self {
            Self::Welcome(_) => false,
            Self::Prompt { text, .. }
            | Self::Reply { text, .. }
            | Self::Reasoning(text)
            | Self::Note(_, text)
            | Self::Output { text, .. } => test(text),
            Self::Call(call) => call.any_text(test),
            Self::Error(error) => test(&error.message),
        }
    }

    pub(super) fn rows(&self, look: &Look, expanded: bool, is_open: bool) -> Vec<Row> {
        let (theme, columns) = (&look.theme, look.width.saturating_sub(MARGINS));
        let marked = |marker: &str, style: Style, rows| hang(&Row::new(format!(" {marker} "), style), rows);
        match self {
            Self::Welcome(welcome) => welcome.rows(look),
            Self::Prompt { text, attachments } => {
                let mut rows = head(text, theme.text, (!expanded).then_some(PROMPT_ROWS), columns, look);
                rows.extend(attachments.iter().map(|name| Row::new(format!("+ {name}"), theme.hover)));
                let rows = marked("❯", theme.accent.patch(theme.strong), rows);
                rows.into_iter().map(|row| row.filled(theme.surface)).collect()
            }
            Self::Reply { text, first } => marked(
                if *first { "●" } else { " " },
                theme.accent,
                markdown::render(text, theme.text, columns, look),
            ),
            Self::Reasoning(_) if !look.settings.show_reasoning => Vec::new(),
            Self::Reasoning(text) => {
                marked("∴", theme.muted, reasoning(text, expanded, is_open, columns, look))
            }
            Self::Call(call) => call.rows(expanded, look),
            Self::Note(Level::Info, text) => marked(" ", theme.muted, paragraph(text, theme.muted, columns)),
            Self::Note(Level::Warning, text) => {
                marked("!", theme.warning, paragraph(text, theme.warning, columns))
            }
            Self::Error(Error { message, hint }) => {
                let hint = paragraph(hint.as_deref().unwrap_or_default(), theme.muted, columns);
                marked("✗", theme.error, [paragraph(message, theme.error, columns), hint].concat())
            }
            Self::Output { command, text } => {
                let rows = indent(
                    &Row::new("│ ", theme.border),
                    paragraph(text, theme.text, columns.saturating_sub(2)),
                );
                marked("❯", theme.muted, [vec![Row::new(command, theme.muted)], rows].concat())
            }
        }
    }
}

/// The first `limit` rows of `text`, or all. What is left out costs no layout.
pub(super) fn head(text: &str, style: Style, limit: Option<usize>, columns: usize, look: &Look) -> Vec<Row> {
    let Some(limit) = limit else { return paragraph(text, style, columns) };
    let (mut rows, mut lines) = (Vec::new(), text.lines());
    while rows.len() < limit
        && let Some(line) = lines.next()
    {
        rows.extend(
            Row::new(clip(line, columns * (limit + 1)), style).wrap(columns, crate::row::Break::Words),
        );
    }
    let hidden = lines.count() + usize::from(rows.len() > limit);
    rows.truncate(limit);
    rows.extend((hidden > 0).then(|| more(hidden, "more", look)));
    rows
}

/// The row that stands for lines that are left out.
pub(super) fn more(lines: usize, which: &str, look: &Look) -> Row {
    Row::new(format!("… {} (ctrl+o)", plural(lines, &format!("{which} line"))), look.theme.muted)
}

/// While the model thinks, its latest thoughts; afterwards, how it began.
fn reasoning(text: &str, expanded: bool, is_open: bool, columns: usize, look: &Look) -> Vec<Row> {
    let style = look.theme.muted.add_modifier(Modifier::ITALIC);
    if expanded {
        return markdown::render(text, style, columns, look);
    }
    let enough = columns * REASONING_ROWS * 8;
    // Starting at a line keeps the rows still as the text grows.
    let last_lines =
        || text[..text.floor_char_boundary(text.len().saturating_sub(enough))].rfind('\n').unwrap_or(0);
    let part = if is_open { &text[last_lines()..] } else { &text[..text.floor_char_boundary(enough)] };
    let mut rows = markdown::render(part, style, columns, look);
    rows.retain(|row| !row.is_empty());
    if is_open {
        rows.drain(..rows.len().saturating_sub(REASONING_ROWS));
    } else if rows.len() > REASONING_ROWS + 1 {
        rows.truncate(REASONING_ROWS);
        rows.push(Row::new("… (ctrl+o)", look.theme.muted));
    }
    rows
}
