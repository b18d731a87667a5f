//! The strip at the bottom.

use std::ops::Range;

use ratatui_core::style::Style;
use strands_core::text::clip;
use strands_harness::permissions::PermissionMode;
use strands_harness::{Effort, SandboxMode};

use super::App;
use super::activity::Phase;
use crate::look::{dollars, plural};
use crate::row::{Row, width};

const SEPARATOR: &str = " · ";

/// The columns that a click on runs a command.
pub(super) type Buttons = Vec<(Range<usize>, &'static str)>;

struct Field {
    text: String,
    style: Style,
    command: &'static str,
    /// On a narrow screen, the highest go first.
    rank: u8,
    is_right: bool,
}

impl App {
    pub(super) fn status_strip(&self) -> (Row, Buttons) {
        let (theme, columns) = (&self.look.theme, self.look.width);
        // Nothing may take the place of an open microphone.
        let badge = self.voice_badge();
        let mut buttons: Buttons =
            (!badge.is_empty()).then(|| (0..badge.width(), "/voice")).into_iter().collect();
        let mut row = if badge.is_empty() { Row::blank(1) } else { badge.with(SEPARATOR, theme.border) };
        if let Some((text, _)) = &self.flash {
            return (row.with(text, theme.hover).clipped(columns), buttons);
        }
        let mut fields = self.fields();
        let needed = |fields: &[Field]| fields.iter().map(|field| width(&field.text) + 3).sum::<usize>();
        while needed(&fields) + row.width() > columns + 1 && fields.len() > 1 {
            let least = fields.iter().map(|field| field.rank).max();
            fields.retain(|field| Some(field.rank) != least);
        }
        let right_at = fields.iter().position(|field| field.is_right);
        for (index, field) in fields.iter().enumerate() {
            if right_at == Some(index) {
                row = row.fitted((columns + 2).saturating_sub(needed(&fields[index..])));
            } else if index > 0 {
                row.push(SEPARATOR, theme.border);
            }
            buttons.push((row.width()..row.width() + width(&field.text), field.command));
            row.push(&field.text, field.style);
        }
        (row, buttons)
    }

    fn fields(&self) -> Vec<Field> {
        let (theme, chat, mut fields) = (&self.look.theme, self.chat(), Vec::new());
        let mut add = |text: String, style, command, rank, is_right| {
            fields.push(Field { text, style, command, rank, is_right })
        };
        let (state, style) = match chat.activity.as_ref().map(|activity| &activity.phase) {
            _ if !chat.questions.is_empty() => ("● waiting", theme.warning),
            _ if self.is_setting_up() => ("○ setup", theme.muted),
            _ if chat.info.is_none() => ("○ starting", theme.muted),
            Some(Phase::Retrying { .. } | Phase::Stalled { .. }) => ("● working", theme.warning),
            Some(Phase::Running(_)) => ("● working", theme.hover),
            Some(_) => ("● working", theme.accent),
            None if chat.has_failed => ("● failed", theme.error),
            None => ("○ ready", theme.muted),
        };
        add(state.into(), style, "/help", 0, false);
        let Some(info) = &chat.info else { return fields };

        let others =
            || self.chats.iter().enumerate().filter(|(index, other)| *index != self.shown && other.is_open());
        let asking = others().filter(|(_, other)| !other.questions.is_empty()).count();
        if asking > 0 {
            add(format!("{} waiting: /agents", plural(asking, "agent")), theme.warning, "/agents", 2, false);
        } else if others().next().is_some() {
            add(
                format!("{} ({} agents)", chat.name(), others().count() + 1),
                theme.hover,
                "/agents",
                4,
                false,
            );
        }
        add(info.model.rsplit('/').next().unwrap_or_default().into(), theme.text, "/model", 3, false);
        if info.setup.profile.effort != Effort::Auto || info.efforts.len() > 2 {
            add(format!("{} effort", info.setup.profile.effort), theme.muted, "/effort", 8, false);
        }
        let (mode, style) = match info.setup.options.permission_mode {
            PermissionMode::Plan => ("plan mode", theme.hover),
            PermissionMode::BypassPermissions => ("bypass mode", theme.error),
            _ if chat.granted.stop_asking => ("not asking", theme.warning),
            PermissionMode::Auto => ("auto mode", theme.accent),
            PermissionMode::Default => ("asks first", theme.muted),
        };
        let unconfined = if info.setup.sandbox_mode() == SandboxMode::Off { ", no sandbox" } else { "" };
        add(format!("{mode}{unconfined}"), style, "/permissions", 1, false);

        let percent = |part: u64, whole: u64| (part as f64 * 100.0 / whole as f64).round();
        if let Some((tokens, window)) = chat.context.filter(|(_, window)| *window > 0) {
            let used = percent(tokens, window);
            add(
                format!("{used}% context"),
                if used >= 80.0 { theme.warning } else { theme.muted },
                "/context",
                5,
                true,
            );
        }
        let usage = chat.spend.usage;
        if let (Some(read), Some(input @ 1..)) = (usage.cache_read_input_tokens, usage.input_tokens) {
            add(format!("{}% cached", percent(read, input)), theme.muted, "/context", 9, true);
        }
        if let Some(cost) = chat.spend.cost {
            add(dollars(cost), theme.muted, "/context", 6, true);
        }
        if let Some(branch) = &self.branch {
            add(format!("on {}", clip(branch, 24)), theme.muted, "/diff", 7, true);
        }
        fields
    }
}
