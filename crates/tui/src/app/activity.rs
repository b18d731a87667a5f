//! The rows between the conversation and the composer: what the agent is doing, and what is waiting for it.

use std::time::{Duration, Instant};

use strands_core::Event;
use strands_core::text::clip;

use super::chat::Chat;
use crate::look::{Look, count, duration};
use crate::row::Row;

const TASK_ROWS: usize = 3;
const WAITING_ROWS: usize = 3;

/// Work that has the agent to itself.
pub(super) struct Activity {
    pub(super) phase: Phase,
    pub(super) began: Instant,
    /// Whether it is a turn, and not a command.
    pub(super) is_turn: bool,
    /// The bytes that the model has written.
    written: usize,
}

pub(super) enum Phase {
    /// A line has been sent, and nothing has come of it yet.
    Sent(&'static str),
    Thinking,
    Writing,
    Calling(String),
    Running(String),
    Retrying {
        at: Instant,
        attempt: u32,
        of: u32,
        reason: String,
    },
    Stalled {
        since: Instant,
    },
    Stopping,
}

impl Activity {
    pub(super) fn new(phase: Phase) -> Self {
        Self { phase, began: Instant::now(), is_turn: false, written: 0 }
    }

    pub(super) fn of_turn() -> Self {
        Self { is_turn: true, ..Self::new(Phase::Thinking) }
    }

    pub(super) fn follow(&mut self, event: &Event) {
        let now = Instant::now();
        if let Event::TextDelta { text } | Event::ReasoningDelta { text } = event {
            self.written += text.len();
        }
        self.phase = match event {
            _ if matches!(self.phase, Phase::Stopping) => return,
            Event::ModelCallStarted | Event::ReasoningDelta { .. } => Phase::Thinking,
            Event::TextDelta { .. } => Phase::Writing,
            Event::ToolCallStreaming { name } => Phase::Calling(name.clone()),
            Event::ToolStarted { call } => Phase::Running(call.name.clone()),
            Event::Retrying { attempt, max_attempts, delay_ms, reason } => Phase::Retrying {
                at: now + Duration::from_millis(*delay_ms),
                attempt: *attempt,
                of: *max_attempts,
                reason: reason.clone(),
            },
            Event::Stalled { seconds } => {
                Phase::Stalled { since: now.checked_sub(Duration::from_secs(*seconds)).unwrap_or(now) }
            }
            _ => return,
        };
    }

    fn rows(&self, look: &Look) -> Vec<Row> {
        let theme = &look.theme;
        let (style, doing) = match &self.phase {
            Phase::Sent(doing) => (theme.accent, (*doing).to_owned()),
            Phase::Thinking => (theme.accent, "Thinking".into()),
            Phase::Writing => (theme.accent, "Writing".into()),
            Phase::Calling(tool) => (theme.accent, format!("Preparing {tool}")),
            Phase::Running(tool) => (theme.accent, format!("Running {tool}")),
            Phase::Retrying { at, attempt, of, .. } => {
                let left = at.saturating_duration_since(Instant::now()).as_secs_f32().ceil();
                (theme.warning, format!("Retrying in {left}s (attempt {attempt} of {of})"))
            }
            Phase::Stalled { since } => {
                (theme.warning, format!("The model has been silent for {}", duration(since.elapsed())))
            }
            Phase::Stopping => (theme.warning, "Stopping".into()),
        };
        let tokens = self.written / strands_core::text::BYTES_PER_TOKEN;
        let written =
            if tokens >= 100 { format!(" · ~{} tokens", count(tokens as u64)) } else { String::new() };
        let facts = format!(" · {}{written} · esc to interrupt", duration(self.began.elapsed()));
        let mut rows = vec![Row::new(format!(" {} {doing}", look.spinner()), style).with(facts, theme.muted)];
        if let Phase::Retrying { reason, .. } = &self.phase {
            rows.push(Row::blank(3).with(reason, theme.muted));
        }
        rows
    }
}

impl Chat {
    /// The most important come first, since a small screen shows only some.
    pub(super) fn activity_rows(&self, look: &Look) -> Vec<Row> {
        let (theme, columns) = (&look.theme, look.width.saturating_sub(4));
        let mut rows = match &self.activity {
            Some(activity) if self.questions.is_empty() => activity
                .rows(look)
                .into_iter()
                .chain(self.todos.progress(look).filter(|_| activity.is_turn))
                .collect(),
            _ => Vec::new(),
        };
        let steering = self.steering.iter().map(|text| ("steering", text));
        let waiting: Vec<_> = steering.chain(self.queue.iter().map(|text| ("queued", text))).collect();
        for (kind, text) in waiting.iter().take(WAITING_ROWS) {
            rows.push(Row::new(format!(" ↳ {kind}: "), theme.muted).with(clip(text, columns), theme.text));
        }
        if waiting.len() > WAITING_ROWS {
            rows.push(Row::new(format!("   and {} more", waiting.len() - WAITING_ROWS), theme.muted));
        }
        let tasks = self.running_tasks().filter_map(|task| self.transcript.call(&task.tool_use_id));
        rows.extend(tasks.take(TASK_ROWS).map(|call| call.summary(columns, look).behind(&Row::blank(1))));
        rows.into_iter().map(|row| row.clipped(look.width)).collect()
    }
}
