//! The agent's todo list.

use ratatui_core::style::Modifier;
use serde_json::Value;
use strands_harness::plugins::todos::{Todo, TodoStatus};

use crate::look::Look;
use crate::row::{Row, hang, paragraph};

#[derive(Default)]
pub(crate) struct Todos(pub(crate) Vec<Todo>);

impl Todos {
    /// A list that cannot be read is empty: the tool reports what is wrong with it.
    pub(crate) fn from_json(list: &Value) -> Self {
        Self(Todo::list(list))
    }

    /// The item that is being worked on, or else the next, and how many are done.
    pub(crate) fn progress(&self, look: &Look) -> Option<Row> {
        let with = |status| self.0.iter().filter(move |todo| todo.status == status);
        let current = with(TodoStatus::InProgress).chain(with(TodoStatus::Pending)).next()?;
        let done = format!(" · {} of {} done", with(TodoStatus::Completed).count(), self.0.len());
        Some(
            Row::new(" ▸ ", look.theme.accent)
                .with(current.label(), look.theme.text)
                .with(done, look.theme.muted),
        )
    }

    pub(crate) fn rows(&self, columns: usize, look: &Look) -> Vec<Row> {
        let theme = &look.theme;
        let row = |todo: &Todo| {
            let (marker, marker_style, style) = match todo.status {
                TodoStatus::Completed => {
                    ("✓ ", theme.success, theme.muted.add_modifier(Modifier::CROSSED_OUT))
                }
                TodoStatus::InProgress => ("▸ ", theme.accent, theme.strong),
                TodoStatus::Pending => ("○ ", theme.muted, theme.text),
            };
            hang(&Row::new(marker, marker_style), paragraph(todo.label(), style, columns.saturating_sub(2)))
        };
        self.0.iter().flat_map(row).collect()
    }
}
