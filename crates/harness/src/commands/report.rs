//! The text form of what commands show.

use serde_json::{Map, Value, json};
use strands_core::Spend;

use super::BUILTINS;
use super::text::{grouped, lines_or, local_time, on_off, summary, table, table_or};
use crate::agents::AgentInfo;
use crate::background::TaskInfo;
use crate::context::{Keep, Threshold};
use crate::permissions::Granted;
use crate::plugins::todos::{Todo, TodoStatus};
use crate::session::CatalogEntry;
use crate::{SessionInfo, Setup, mcp};

/// How full the model's window is.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct ContextReport {
    /// The size of the next request.
    pub tokens: u64,
    /// `None` if the provider could not say.
    pub window: Option<u64>,
    /// The size at which older messages are summarized, if they ever are.
    pub summarizes_at: Option<u64>,
    /// Estimates of two parts of `tokens`.
    pub system_tokens: u64,
    /// The estimated part of `tokens` that describes the tools.
    pub tool_tokens: u64,
    /// How many messages the conversation has.
    pub messages: usize,
    /// What the session has consumed.
    pub spend: Spend,
}

pub(super) fn help(info: &SessionInfo) -> String {
    let builtins = BUILTINS.iter().map(|spec| {
        let aliases: Vec<_> = spec.aliases.iter().map(|alias| format!("/{alias}")).collect();
        let also = if aliases.is_empty() { String::new() } else { format!(" ({})", aliases.join(" ")) };
        [spec.signature(), format!("{}{also}", spec.help)]
    });
    let own_command = match info.setup.options.sandbox.is_on_host() {
        true => "Run a shell command yourself, outside the sandbox",
        false => "Run a shell command yourself, in the sandbox",
    };
    let others = [
        ["$<skill> [request]", "Use a skill; /<skill> works too"],
        ["/<server>:<prompt> [arguments]", "Use an MCP server's prompt"],
        ["!<command>", own_command],
        ["@<path>", "In a prompt, attach a file, an image or a directory's listing"],
    ];
    let tools: Vec<_> = info.tools.iter().map(|tool| tool.name.as_str()).collect();
    let tools = if tools.is_empty() { "none".into() } else { tools.join(", ") };
    format!("{}\n\nTools: {tools}", table(builtins.chain(others.map(|row| row.map(String::from)))))
}

pub(super) fn context(report: &ContextReport) -> String {
    let ContextReport { tokens, system_tokens, tool_tokens, spend: Spend { usage, cost }, .. } = *report;
    let used = match report.window {
        Some(window) => {
            let percent = tokens.saturating_mul(100) / window.max(1);
            format!("{} of {} tokens ({percent}%)", grouped(tokens), grouped(window))
        }
        None => format!("{} tokens", grouped(tokens)),
    };
    let pair = |a: Option<u64>, first, b: Option<u64>, second| {
        let known =
            [(a, first), (b, second)].map(|(count, what)| Some(format!("{} {what}", grouped(count?))));
        a.or(b).map(|_| known.into_iter().flatten().collect::<Vec<_>>().join(", "))
    };
    let rows = [
        ("Context", Some(used)),
        ("System prompt", Some(format!("about {} tokens", grouped(system_tokens)))),
        ("Tools", Some(format!("about {} tokens", grouped(tool_tokens)))),
        ("Messages", Some(grouped(report.messages as u64))),
        ("Summarized at", report.summarizes_at.map(|tokens| format!("{} tokens", grouped(tokens)))),
        ("Session", pair(usage.input_tokens, "in", usage.output_tokens, "out")),
        ("Cache", pair(usage.cache_read_input_tokens, "read", usage.cache_write_input_tokens, "written")),
        ("Cost", cost.map(|cost| format!("${cost:.4}"))),
    ];
    table(rows.into_iter().filter_map(|(label, value)| Some([label.into(), value?])))
}

pub(crate) fn features(setup: &Setup) -> String {
    let policy = setup.context_policy();
    let eviction =
        policy.offloading.map(|it| format!("on, for results over {} tokens", grouped(it.above_tokens)));
    let summarizing = policy.summarizing.map(|summarizing| {
        let at = match summarizing.at {
            Threshold::Percent(percent) => format!("{percent}% of the window"),
            Threshold::Tokens(tokens) => format!("{} tokens", grouped(tokens)),
        };
        let kept = match summarizing.keep {
            Keep::Messages(count) => format!("{count} messages"),
            Keep::Percent(percent) => format!("{percent}% of the messages"),
            Keep::Nothing => "no message".into(),
        };
        format!("on, at {at}, keeping {kept}")
    });
    let rows = [
        ("Caching", setup.profile.caching.then(|| "on".into())),
        ("Eviction", eviction),
        ("Summarizing", summarizing),
    ];
    table(rows.map(|(label, state)| [label.into(), state.unwrap_or("off".into())]))
}

pub(crate) fn todos(todos: &[Todo]) -> String {
    let line = |todo: &Todo| match todo.status {
        TodoStatus::Pending => format!("[ ] {}", todo.label()),
        TodoStatus::InProgress => format!("[>] {}", todo.label()),
        TodoStatus::Completed => format!("[x] {}", todo.label()),
    };
    lines_or(todos.iter().map(line), "The todo list is empty.")
}

pub(super) fn tasks(tasks: &[TaskInfo], waits: bool) -> String {
    let row = |task: &TaskInfo| [task.task_id.clone(), word(json!(task.status)), task.tool_name.clone()];
    let list = table_or(tasks.iter().map(row), "There is no background task.");
    format!("{list}\nWait for completion: {}", on_off(waits))
}

pub(super) fn agents(agents: &[AgentInfo], own: &str) -> String {
    let row = |it: &AgentInfo| [mark(it.id == own), it.id.clone(), word(json!(it.status)), it.name.clone()];
    table(agents.iter().map(row))
}

pub(super) fn sessions(sessions: &[CatalogEntry], info: &SessionInfo) -> String {
    let row = |entry: &CatalogEntry| {
        let here = entry.workspace == info.setup.host.workspace;
        [
            mark(here && info.session_id.as_ref() == Some(&entry.id)),
            entry.id.clone(),
            local_time(entry.modified.try_into().unwrap_or_default()),
            summary(entry.title()),
            if here { String::new() } else { format!("in {}", entry.workspace.display()) },
        ]
    };
    table_or(sessions.iter().map(row), "There is no saved session.")
}

pub(super) fn skills(info: &SessionInfo, active: &[String]) -> String {
    let rows = info.skills.iter().map(|skill| {
        let state = if active.contains(&skill.name) { "active" } else { "" };
        [skill.name.clone(), state.into(), summary(&skill.description)]
    });
    table_or(rows, "There is no skill. Put one in .agent/skills/NAME/SKILL.md.")
}

pub(super) fn mcp(status: &mcp::Status) -> String {
    let servers =
        lines_or(status.servers.iter().flat_map(mcp::ServerStatus::describe), "No MCP server is configured.");
    status.skipped.iter().fold(servers, |text, skipped| format!("{text}\nskipped: {skipped}"))
}

pub(super) fn permissions(setup: &Setup, granted: &Granted) -> String {
    let rules = |label: &'static str, rules: &[String]| {
        rules.iter().map(|rule| [label.into(), rule.clone()]).collect::<Vec<_>>()
    };
    let state = [
        ["Mode", setup.options.permission_mode.name()],
        ["Sandbox", &setup.sandbox_mode().to_string()],
        ["Auto-approve", on_off(granted.stop_asking)],
    ]
    .map(|row| row.map(String::from));
    let (allowed, denied) = (rules("Allow", &granted.allow), rules("Deny", &setup.config.permissions.deny));
    table(state.into_iter().chain(allowed).chain(denied))
}

pub(super) fn settings(info: &SessionInfo) -> String {
    let settings = table(settings_of(&info.setup).into_iter().map(|(name, value)| [name, word(value)]));
    format!("{settings}\n\n{}", session(info))
}

pub(super) fn session(info: &SessionInfo) -> String {
    let setup = &info.setup;
    let saved = setup.session_dir().zip(info.session_id.as_ref()).map(|(root, id)| root.join(id));
    table([
        ["Session".into(), info.session_id.clone().unwrap_or("off".into())],
        ["Saved in".into(), saved.map_or("nowhere".into(), |folder| folder.display().to_string())],
        ["Workspace".into(), setup.host.workspace.display().to_string()],
        ["Model".into(), format!("{}, effort {}", info.model, setup.profile.effort)],
    ])
}

pub(super) fn settings_of(setup: &Setup) -> Map<String, Value> {
    serde_json::from_value(json!(setup.config.settings)).unwrap_or_default()
}

pub(super) fn mark(current: bool) -> String {
    if current { "*" } else { "" }.into()
}

fn word(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Bool(on) => on_off(on).into(),
        other => other.to_string(),
    }
}
