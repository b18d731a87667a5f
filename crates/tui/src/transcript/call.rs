//! A tool call: what was asked, how it is going, and what came of it.

use std::path::Path;
use std::time::{Duration, Instant};

use serde_json::Value;
use strands_core::text::clip;
use strands_core::{Event, FileChange, ToolResult, ToolStatus, ToolUse};
use strands_harness::background::TaskStatus;
use strands_harness::config::ToolOutputStyle;

use super::Todos;
use super::entry::{MARGINS, head, more};
use crate::diff::Diff;
use crate::look::{Look, duration, plural};
use crate::row::{Break, Row, hang, indent};

const OUTPUT_ROWS: usize = 5;
const DIFF_LINES: usize = 24;
const NEW_FILE_LINES: usize = 10;
const COMMAND_ROWS: usize = 4;
const STEPS_SHOWN: usize = 3;
/// Of a running command's output, only the end is kept. Its result replaces it.
const LIVE_BYTES: usize = 64 << 10;
/// The first of these inputs that a call has says what it is about.
const SUBJECTS: [&str; 7] = ["command", "code", "path", "url", "query", "task", "taskId"];
const TASK_TOOL: &str = "strands_manage_background_task";

pub(crate) struct Call {
    pub(crate) id: String,
    pub(crate) name: String,
    /// The input that says what the call is about, and its text.
    subject: (&'static str, String),
    state: State,
    output: String,
    exit_code: Option<i64>,
    diff: Option<Diff>,
    /// Becomes the diff if the call succeeded.
    intended: Option<Diff>,
    todos: Option<Todos>,
    /// The calls of a subagent, or of code.
    steps: Vec<Call>,
    task: Option<TaskStatus>,
    /// Whether it is shown whole unless the user shortens it.
    is_in_full: bool,
    began: Instant,
    took: Duration,
}

#[derive(Clone, Copy, PartialEq)]
enum State {
    Running,
    /// For the user's approval.
    Waiting,
    Succeeded,
    Failed,
    /// It has no result.
    Unknown,
}

impl Call {
    pub(crate) fn started(call: &ToolUse) -> Self {
        Self { state: State::Running, ..Self::recorded(call) }
    }

    /// A call from the history.
    pub(super) fn recorded(call: &ToolUse) -> Self {
        let named =
            SUBJECTS.into_iter().find_map(|key| Some((key, call.input[key].as_str()?.trim().to_owned())));
        let todos = (call.name == "todo_write").then(|| Todos::from_json(&call.input["todos"]));
        let listed = || {
            let show = |(key, value): (&String, &Value)| format!("{key}: {value}");
            let fields = call.input.as_object().into_iter().flatten().filter(|_| todos.is_none());
            ("", fields.map(show).collect::<Vec<_>>().join(", "))
        };
        Self {
            id: call.id.clone(),
            name: if call.name == TASK_TOOL { "task".into() } else { call.name.clone() },
            subject: named.unwrap_or_else(listed),
            state: State::Unknown,
            output: String::new(),
            exit_code: None,
            diff: None,
            intended: None,
            todos,
            steps: Vec::new(),
            task: None,
            is_in_full: false,
            began: Instant::now(),
            took: Duration::ZERO,
        }
    }

    /// A call from an earlier run. The journal keeps no diffs, so that of a file comes from the input.
    pub(super) fn replayed(call: &ToolUse) -> Self {
        let text = |key: &str| call.input[key].as_str();
        let texts = match call.name.as_str() {
            "edit" => text("old_str").map(Some).zip(text("new_str")),
            "write" => text("content").map(|content| (None, content)),
            _ => None,
        };
        let diff = text("path").zip(texts).map(|(path, (old, new))| Diff::of_input(path.into(), old, new));
        Self { intended: diff, ..Self::recorded(call) }
    }

    pub(crate) fn in_full(self) -> Self {
        Self { is_in_full: true, ..self }
    }

    pub(crate) fn is_running(&self) -> bool {
        self.state == State::Running || self.is_in_background()
    }

    /// Whether the turn waits for it.
    pub(crate) fn is_pending(&self) -> bool {
        matches!(self.state, State::Running | State::Waiting)
    }

    /// Whether its output is the numbered lines of a file, which the user has no need to see.
    fn is_listing(&self) -> bool {
        self.name == "read" && self.state == State::Succeeded && self.output.contains('\t')
    }

    fn is_in_background(&self) -> bool {
        matches!(self.task, Some(TaskStatus::Queued | TaskStatus::Working))
    }

    /// The time that a person takes to approve is not the tool's.
    pub(crate) fn set_waiting(&mut self, waiting: bool) {
        if self.is_pending() {
            self.state = if waiting { State::Waiting } else { State::Running };
            self.began = Instant::now();
        }
    }

    pub(crate) fn add_output(&mut self, text: &str) {
        self.output.push_str(text);
        if self.output.len() > 2 * LIVE_BYTES {
            self.output.drain(..self.output.floor_char_boundary(self.output.len() - LIVE_BYTES));
        }
    }

    pub(super) fn add_nested(&mut self, event: Event) {
        match event {
            Event::ToolStarted { call } => self.steps.push(Self::started(&call)),
            Event::ToolFinished { result, change } => {
                if let Some(step) = self.steps.iter_mut().rev().find(|step| step.id == result.id) {
                    step.finish(&result, change.as_deref());
                    step.output = String::new();
                }
            }
            _ => {}
        }
    }

    pub(crate) fn finish(&mut self, result: &ToolResult, change: Option<&FileChange>) {
        (self.state, self.took, self.diff) = (State::Unknown, self.began.elapsed(), change.map(Diff::new));
        self.record(result);
    }

    /// Ends a command whose output has all been added.
    pub(crate) fn exit(&mut self, code: i64) {
        self.state = if code == 0 { State::Succeeded } else { State::Failed };
        (self.exit_code, self.took) = (Some(code), self.began.elapsed());
    }

    pub(super) fn record(&mut self, result: &ToolResult) {
        if self.state != State::Unknown {
            return;
        }
        let (text, exit_code) = result.display_text();
        let failed = result.status == ToolStatus::Error;
        self.state =
            if failed || exit_code.is_some_and(|code| code != 0) { State::Failed } else { State::Succeeded };
        self.exit_code = exit_code;
        if let Some(diff) = self.intended.take().filter(|_| !failed) {
            self.diff = Some(diff);
        }
        // What a task's start answers is meant for the model.
        if self.task.is_none() {
            let labels = ["Error: ", "CONFIRMATION_FAILED: "].iter().filter(|_| failed);
            labels
                .fold(text.trim_end(), |text, label| text.trim_start_matches(label))
                .clone_into(&mut self.output);
        }
    }

    pub(super) fn set_task(&mut self, status: TaskStatus) {
        (self.task, self.took) = (Some(status), self.began.elapsed());
    }

    pub(super) fn abandon(&mut self) {
        if self.is_pending() {
            self.state = State::Unknown;
        }
    }

    pub(super) fn any_text(&self, test: &dyn Fn(&str) -> bool) -> bool {
        test(&self.subject.1) || test(&self.output) || self.diff.iter().flat_map(Diff::lines).any(test)
    }

    /// The call on one row, with the step that it is at.
    pub(crate) fn summary(&self, columns: usize, look: &Look) -> Row {
        let step = self.steps.last().filter(|_| self.is_running()).map(|step| format!(" · {}", step.name));
        let facts = self.facts(look).with(step.unwrap_or_default(), look.theme.muted);
        let title = self.marker(look).with(&self.name, look.theme.strong).with(" ", look.theme.text);
        title
            .with(clip(&self.subject(look), columns), look.theme.text)
            .clipped(columns.saturating_sub(facts.width()))
            .join(&facts)
    }

    pub(super) fn rows(&self, expanded: bool, look: &Look) -> Vec<Row> {
        let style = look.settings.tool_output;
        let whole = expanded != (self.is_in_full || style == ToolOutputStyle::Full);
        let columns = look.width.saturating_sub(MARGINS);
        let mut rows = self.title(whole, columns, look);
        if whole || style != ToolOutputStyle::Hidden || self.state == State::Failed {
            rows.extend(self.body(whole, columns, look));
        }
        hang(&Row::blank(1).join(&self.marker(look)), rows)
    }

    fn marker(&self, look: &Look) -> Row {
        let theme = &look.theme;
        let (marker, style) = match (self.state, self.task) {
            _ if self.is_in_background() && look.settings.native_scrollback => ("→", theme.hover),
            _ if self.is_running() => (look.spinner(), theme.hover),
            (State::Waiting, _) => ("?", theme.warning),
            (State::Failed, _) | (_, Some(TaskStatus::Failed)) => ("✗", theme.error),
            (State::Unknown, _) | (_, Some(TaskStatus::Cancelled)) => ("○", theme.muted),
            _ => ("✓", theme.success),
        };
        Row::new(format!("{marker} "), style)
    }

    fn subject(&self, look: &Look) -> String {
        match &self.subject {
            ("path", path) => look.path(Path::new(path)),
            (_, text) => text.clone(),
        }
    }

    /// What follows the subject: sizes, status and time.
    fn facts(&self, look: &Look) -> Row {
        let took = if self.is_running() { self.began.elapsed() } else { self.took };
        let facts = [
            (self.is_listing())
                .then(|| plural(self.output.lines().filter(|line| line.contains('\t')).count(), "line")),
            self.exit_code.filter(|&code| code != 0).map(|code| format!("exit {code}")),
            (self.task == Some(TaskStatus::Queued)).then(|| "queued".into()),
            (!self.steps.is_empty()).then(|| plural(self.steps.len(), "call")),
            (took.as_secs() > 0).then(|| duration(took)),
        ];
        let row =
            self.diff.as_ref().map_or_else(Row::default, |diff| Row::blank(2).join(&diff.summary(look)));
        facts.into_iter().flatten().fold(row, |row, fact| row.with(format!(" · {fact}"), look.theme.muted))
    }

    fn title(&self, whole: bool, columns: usize, look: &Look) -> Vec<Row> {
        let name = Row::new(format!("{} ", clip(&self.name, columns / 2)), look.theme.strong);
        let (facts, room) = (self.facts(look), columns.saturating_sub(name.width()));
        let limit = if matches!(self.subject.0, "command" | "code") { COMMAND_ROWS } else { 2 };
        let mut rows = head(&self.subject(look), look.theme.text, (!whole).then_some(limit), room, look);
        let last = rows.pop().unwrap_or_default();
        rows.extend(last.join(&facts).wrap(room, Break::Words));
        let mut rows = hang(&name, rows);
        rows[0].gutter = 0;
        rows
    }

    fn body(&self, whole: bool, columns: usize, look: &Look) -> Vec<Row> {
        let succeeded = self.state == State::Succeeded;
        if let Some(todos) = self.todos.as_ref().filter(|_| succeeded) {
            return todos.rows(columns, look);
        }
        if let Some(diff) = &self.diff {
            let limit = (!whole).then_some(if diff.is_new { NEW_FILE_LINES } else { DIFF_LINES });
            let hidden = limit.map(|limit| diff.len().saturating_sub(limit)).filter(|&hidden| hidden > 0);
            return diff
                .rows(limit, columns, look)
                .into_iter()
                .chain(hidden.map(|lines| more(lines, "more", look)))
                .collect();
        }
        let columns = columns.saturating_sub(2);
        let skipped = if whole { 0 } else { self.steps.len().saturating_sub(STEPS_SHOWN) };
        let mut rows: Vec<_> = self.steps[skipped..].iter().map(|step| step.summary(columns, look)).collect();
        let style = if self.state == State::Failed && self.exit_code.is_none() {
            look.theme.error
        } else {
            look.theme.muted
        };
        let line = |line: &str| Row::new(as_displayed(line), style);
        if whole {
            rows.extend(self.output.lines().flat_map(|text| line(text).wrap(columns, Break::Anywhere)));
        } else if self.subject.0 == "command" && (self.exit_code.is_some() || self.is_running()) {
            // How a command ends says most.
            let hidden = self.output.lines().count().saturating_sub(OUTPUT_ROWS);
            rows.extend((hidden > 0).then(|| more(hidden, "earlier", look)));
            rows.extend(self.output.lines().skip(hidden).map(|text| line(text).clipped(columns)));
        } else if !self.is_listing() {
            rows.extend(head(&self.output, style, Some(OUTPUT_ROWS), columns, look));
        }
        indent(&Row::new("│ ", look.theme.border), rows)
    }
}

/// A line of a program's output without its colour codes, and with only the last state of a progress bar.
fn as_displayed(line: &str) -> String {
    let mut parts = line.trim_end_matches('\r').rsplit('\r').next().unwrap_or_default().split("\x1b[");
    let first = parts.next().unwrap_or_default().to_owned();
    parts.fold(first, |text, part| {
        text + part.split_once(|c| ('@'..='~').contains(&c)).map_or("", |(_, rest)| rest)
    })
}
