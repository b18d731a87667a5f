//! What a front end and a session say to each other.

use std::sync::Arc;

use strands_core::{
    Approval, ApprovalRequest, Block, Env, Event, Message, Outcome, Spend, StopReason, ToolSpec,
};
use strands_models::Effort;

use super::{Extraction, Fork};
use crate::agents::AgentInfo;
use crate::background::TaskInfo;
use crate::checkpoints::{FileDiff, Rewound, Target, TurnSummary};
use crate::commands::{Input, Response, ShellEvent};
use crate::context::Compaction;
use crate::permissions::{Granted, Suggestions};
use crate::plugins::todos::Todo;
use crate::session::CatalogEntry;
use crate::skills::SkillInfo;
use crate::{Error, Result, Setup, mcp};

/// A request to a session. Those that need the agent wait, in order, for the running turn to end.
#[derive(Debug)]
pub enum Command {
    /// What a person typed: a prompt, a slash command or a `!command`. Unless it joins the running turn, it
    /// ends with one of [`Update::TurnEnded`], [`Update::Responded`], [`ShellEvent::Ended`] and
    /// [`Update::Failed`].
    Input(Input),
    /// Starts a turn with exactly this content.
    Prompt(Vec<Block>),
    /// Likewise, for a typed answer, which is ready before [`Update::TurnEnded`]. Only the built-in agent can.
    Extract(Vec<Block>, Extraction),
    /// Joins the running turn before its next model call, or else starts one.
    Steer(Vec<Block>),
    /// Stops the running turn or command. Queued prompts stay queued.
    Cancel,
    /// Answers an [`Update::ApprovalRequested`].
    Approve {
        /// That of the question.
        id: u64,
        /// The answer.
        approval: Approval,
    },
    /// Adds allow rules and saves them in the user's configuration. Open questions that they settle are
    /// withdrawn, and those calls run.
    AlwaysAllow(Vec<String>),
    /// Removes an allow rule, from the configuration too.
    Revoke(String),
    /// Lets calls pass without a question until the session closes, or with `false` ends that. Open questions
    /// are settled likewise. Deny rules, Cedar, plan mode and the sandbox stay.
    StopAsking(bool),
    /// Summarizes the older messages now. Ends with [`Update::Compacted`] or, after a cancel too,
    /// [`Update::Failed`].
    Compact,
    /// Rebuilds the agent and keeps the conversation. If that fails, the old agent stays.
    Reconfigure(Box<Setup>),
    /// Cancels background tasks, and restores files and conversation. Ends with [`Update::Transcript`] and
    /// [`Update::Rewound`]. Without `force`, it fails rather than overwrite a later edit.
    Rewind {
        /// Where the rewind goes.
        target: Target,
        /// Whether later edits may be overwritten.
        force: bool,
    },
    /// Asks for [`Update::Turns`].
    ListTurns,
    /// Asks for [`Update::Diff`]: the changes since this turn began, or since the session did.
    Diff {
        /// The number of the turn, or `None` for the whole session.
        turn: Option<usize>,
    },
    /// Leaves this session for a saved one. Ends with [`Update::Responded`] or, if this one goes on,
    /// [`Update::Failed`].
    Resume(Box<CatalogEntry>),
    /// Sets variables, such as an API key, in memory alone. Ends likewise.
    SetVariables(Env),
    /// Stops everything, saves, and ends with [`Update::Closed`].
    Close,
}

/// Something that happened in a session.
#[derive(Debug, Clone)]
pub enum Update {
    /// The conversation as a whole: at the start, and whenever it is replaced.
    Transcript(Vec<Arc<Message>>),
    /// Comes just before a transcript in which turns were cancelled or cut short, with the number of messages
    /// up to the end of each.
    Interruptions(Vec<usize>),
    /// At the start, and after each reconfiguration.
    Ready(Box<SessionInfo>),
    /// An MCP server changed what it offers, and the turn that has just started has the new tools.
    ToolsChanged(Box<SessionInfo>),
    /// A turn has begun. The input is empty if results of background tasks started the turn.
    TurnStarted {
        /// The content that started it.
        input: Vec<Block>,
    },
    /// Something happened in the agent's loop.
    Event(Event),
    /// A call waits for [`Command::Approve`]. Only with [`Options::can_ask`](crate::Options).
    ApprovalRequested {
        /// Names the question in [`Command::Approve`] and [`Update::ApprovalWithdrawn`].
        id: u64,
        /// The call that waits.
        request: Box<ApprovalRequest>,
        /// What a person can answer besides yes and no.
        suggestions: Suggestions,
    },
    /// The call was cancelled or has since been allowed, so the question needs no answer.
    ApprovalWithdrawn {
        /// That of the [`Update::ApprovalRequested`].
        id: u64,
    },
    /// An MCP server asks the user something. Only with [`Options::can_ask`](crate::Options).
    Elicitation(Arc<mcp::Elicitation>),
    /// At the start, after each reconfiguration, and whenever a command changes it.
    Granted(Granted),
    /// A background task was added or changed its status.
    Task(TaskInfo),
    /// The last update of a turn.
    TurnEnded(TurnReport),
    /// The answer to a slash command.
    Responded(Response),
    /// The progress of a `!command`.
    Shell(ShellEvent),
    /// Only with [`Options::live_forks`](crate::Options), like `Agents`.
    Forked(Arc<Fork>),
    /// Every agent of the chat, whenever one joins, leaves, is renamed or changes its status.
    Agents(Vec<AgentInfo>),
    /// Answers [`Command::Compact`].
    Compacted(Compaction),
    /// Answers [`Command::Rewind`].
    Rewound(Rewound),
    /// Answers [`Command::ListTurns`].
    Turns(Vec<TurnSummary>),
    /// Answers [`Command::Diff`].
    Diff(Vec<FileDiff>),
    /// A command other than a prompt failed and changed nothing.
    Failed(Error),
    /// The last update. The session is saved and free for another process.
    Closed,
}

/// What the agent is now.
#[derive(Debug, Clone)]
pub struct SessionInfo {
    /// `None` if sessions are off.
    pub session_id: Option<String>,
    /// Its id in [`Update::Agents`].
    pub agent_id: String,
    /// `provider/id`.
    pub model: String,
    /// The levels that the model accepts.
    pub efforts: Vec<Effort>,
    /// What the model is told about each tool.
    pub tools: Vec<ToolSpec>,
    /// The MCP servers, and whether each has started.
    pub mcp: mcp::Status,
    /// Sorted by name. A prompt that starts with `/name` or `$name` uses one.
    pub skills: Vec<SkillInfo>,
    /// The setup in force, to edit and send back in [`Command::Reconfigure`].
    pub setup: Setup,
    /// Everything that the session has consumed, in earlier runs too.
    pub spend: Spend,
    /// The size of the next request.
    pub context_tokens: u64,
    /// The agent's list of tasks.
    pub todos: Vec<Todo>,
}

/// How a turn ended.
#[derive(Debug, Clone)]
pub struct TurnReport {
    /// Its stop reason and last text, or why it failed.
    pub outcome: Result<Outcome>,
    /// What the turn consumed, subagents and auxiliary calls included.
    pub spend: Spend,
    /// What the session has consumed, this turn included.
    pub session_spend: Spend,
}

impl TurnReport {
    /// The report of a turn that never started.
    pub fn failed(error: Error) -> Self {
        Self { outcome: Err(error), spend: Spend::default(), session_spend: Spend::default() }
    }

    /// The model's whole answer, or why there is none. A refusal in words is an answer.
    pub fn answer(&self) -> Result<&str> {
        use StopReason::*;
        let Outcome { stop_reason, text } = self.outcome.as_ref().map_err(Clone::clone)?;
        let (cause, hint) = match stop_reason {
            Cancelled => ("the turn was cancelled", "resume with --continue"),
            MaxTokens => (
                "the reply reached the model's output limit and was cut off",
                "resume with --continue, or ask for less at a time",
            ),
            LimitTurns => {
                ("the turn stopped at its step limit", "resume with --continue, or raise --max-steps")
            }
            LimitTotalTokens | LimitOutputTokens => {
                ("the turn stopped at its token limit", "resume with --continue, or raise --max-tokens")
            }
            LimitCost => {
                ("the turn stopped at its cost limit", "resume with --continue, or raise --max-cost")
            }
            _ if !text.trim().is_empty() => return Ok(text),
            Refusal | ContentFiltered | GuardrailIntervened => {
                ("the provider refused the request and gave no answer", "word the request differently")
            }
            EndTurn | ToolUse | StopSequence | PauseTurn | LimitStructuredOutputAttempts | Interrupt => {
                ("the model gave no answer", "try again, or choose another --model")
            }
        };
        Err(Error::new(cause).hint(hint))
    }
}
