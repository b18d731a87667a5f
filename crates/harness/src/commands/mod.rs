//! What a person can type besides a prompt: slash commands, `!commands` and `@file` mentions.
//!
//! A front end sends the line as [`Command::Input`](crate::Command::Input). Every command answers in text, and
//! everything that a panel can do has a typed form, so a panel is only another way to show and to type.

mod attach;
mod complete;
mod export;
mod query;
mod report;
pub(crate) mod shell;
mod table;
mod text;

use std::path::{Path, PathBuf};

pub use attach::{attachment, attachment_from_bytes};
pub(crate) use attach::{expand_mentions, has_mentions};
pub use complete::{Completion, complete};
pub(crate) use export::export;
pub use export::{EXPORT_LANGUAGES, Exporter};
pub(crate) use query::{View, unquoted};
pub use report::ContextReport;
pub(crate) use report::{features, todos as describe_todos};
pub use shell::ShellEvent;
use strands_core::Block;
pub use table::{API_KEYS, BUILTINS, Builtin, Spec};
pub(crate) use text::{on_off, switch, table, turns as describe_turns};

use crate::agents::AgentInfo;
use crate::background::TaskInfo;
use crate::checkpoints::{FileDiff, Rewound, TurnSummary};
use crate::plugins::todos::Todo;
use crate::session::CatalogEntry;
use crate::{Error, SessionInfo, memory};

/// What a person sent.
#[derive(Debug, Clone, Default)]
pub struct Input {
    /// The line as it was typed.
    pub text: String,
    /// Images and documents. With any, the text is a prompt whatever it starts with.
    pub attachments: Vec<Block>,
    /// Whether a prompt joins the running turn rather than wait for it.
    pub steer: bool,
}

/// What a line of text asks for.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Line<'a> {
    /// For the model. It may start with a skill or an MCP prompt.
    Prompt,
    /// A `!command`, without the `!`.
    Shell(&'a str),
    /// With its arguments.
    Builtin(&'static Spec, &'a str),
    /// It has the form of a command, and none has this name.
    Unknown(&'a str),
}

/// The answer to a slash command. Files, servers and models wrote parts of it, so escape it before display.
#[derive(Debug, Clone, PartialEq)]
pub struct Response {
    /// The whole answer, for a front end that does not draw this panel. Columns are aligned with spaces.
    pub text: String,
    /// The answer as data, if a panel can show it.
    pub panel: Option<Panel>,
}

/// An answer as data. What is already in [`SessionInfo`] or [`Update::Granted`](crate::Update) is not repeated.
#[derive(Debug, Clone, PartialEq)]
pub enum Panel {
    /// The commands, which are in [`BUILTINS`].
    Help,
    /// What fills the context window.
    Context(ContextReport),
    /// The background tasks.
    Tasks {
        /// Those that are open, and the latest that were delivered.
        tasks: Vec<TaskInfo>,
        /// Whether a turn stays open until every result is delivered.
        waits: bool,
    },
    /// The models to choose from.
    Models {
        /// As `provider/id`.
        models: Vec<String>,
        /// Why each provider that could not be listed failed.
        problems: Vec<Error>,
    },
    /// The choice of reasoning effort.
    Effort,
    /// The choice among [`EXPORT_LANGUAGES`].
    Export,
    /// The live agents of this chat.
    Agents(Vec<AgentInfo>),
    /// Newest first.
    Sessions(Vec<CatalogEntry>),
    /// The skills, which are in [`SessionInfo`].
    Skills {
        /// The names of those that this conversation has used.
        active: Vec<String>,
    },
    /// The MCP servers, which are in [`SessionInfo`].
    Mcp,
    /// The permission mode, and what passes without a question.
    Permissions,
    /// The settings, to view or change.
    Settings,
    /// The front end is to open the setup wizard.
    Setup,
    /// The front end is to control its microphone.
    Voice(VoiceRequest),
    /// The agent's to-do list.
    Todos(Vec<Todo>),
    /// The response's text is this file's, with numbered lines.
    File(PathBuf),
    /// Each of [`API_KEYS`]' variables, and whether it is set.
    ApiKeys(Vec<(&'static str, bool)>),
    /// Read this variable's value without showing it, and send it in
    /// [`Command::SetVariables`](crate::Command::SetVariables).
    EnterKey(&'static str),
    /// The turns to choose from for a rewind.
    Rewind(Vec<TurnSummary>),
    /// What a rewind did.
    Rewound(Rewound),
    /// The changes to files, one entry for each.
    Diff(Vec<FileDiff>),
    /// What the agent remembers.
    Memory(Vec<memory::Entry>),
    /// The front end is to close its sessions and end.
    Exit,
}

/// What `/voice` asks for.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum VoiceRequest {
    /// The controls.
    Panel,
    /// To start listening, or to stop.
    Switch(bool),
    /// What is in use.
    Status,
}

impl Input {
    /// A line with nothing attached, which waits for the running turn if it is a prompt.
    pub fn new(text: impl Into<String>) -> Self {
        Self { text: text.into(), ..Self::default() }
    }

    /// What this asks for in the session that `info` describes.
    pub fn line(&self, info: &SessionInfo) -> Line<'_> {
        let text = self.text.trim();
        let (word, rest) = split_word(text);
        if !self.attachments.is_empty() {
            return Line::Prompt;
        }
        if let Some(script) = text.strip_prefix('!') {
            return Line::Shell(script.trim_start());
        }
        let Some(name) = word.strip_prefix('/') else { return Line::Prompt };
        if let Some(spec) = Spec::named(name) {
            return Line::Builtin(spec, rest);
        }
        let mut prompts = info.mcp.servers.iter().flat_map(|server| &server.prompts);
        let is_prompt = !name.chars().all(|c| c.is_ascii_alphanumeric() || "-_:".contains(c))
            || info.skills.iter().any(|skill| skill.name == name)
            || prompts.any(|prompt| prompt.command == word)
            || !rest.is_empty() && Path::new(word).exists();
        if is_prompt { Line::Prompt } else { Line::Unknown(word) }
    }

    pub(crate) fn into_blocks(self) -> Vec<Block> {
        let text = Block::Text(self.text);
        (!text.is_blank()).then_some(text).into_iter().chain(self.attachments).collect()
    }
}

impl Response {
    pub(crate) fn text(text: impl Into<String>) -> Self {
        Self { text: text.into(), panel: None }
    }

    pub(crate) fn panel(text: impl Into<String>, panel: Panel) -> Self {
        Self { text: text.into(), panel: Some(panel) }
    }
}

/// The first word, and the rest without its leading space.
pub(crate) fn split_word(text: &str) -> (&str, &str) {
    text.split_once(char::is_whitespace).map_or((text, ""), |(word, rest)| (word, rest.trim_start()))
}
