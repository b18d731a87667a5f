//! Why a team cannot be built, cannot run, or ended early.

use std::io;

use strands_core::{Interrupt, StopReason};

/// What is wrong with a graph, swarm or workflow.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum BuildError {
    /// There is nothing to run.
    #[error("there are no nodes")]
    Empty,
    /// This id is blank, too long or has a character that is not allowed.
    #[error("`{0}` cannot be a node's id: use 1 to 64 letters, digits, `_`, `-` or `.`")]
    BadId(String),
    /// Two nodes have this id.
    #[error("two nodes are called `{0}`")]
    DuplicateNode(String),
    /// An edge from the first node to the second was added twice.
    #[error("there are two edges from `{0}` to `{1}`; use one, with both conditions")]
    DuplicateEdge(String, String),
    /// Something names a node that was never added.
    #[error("{place} names the unknown node `{id}`; the nodes are {known}")]
    UnknownNode {
        /// The name that was used.
        id: String,
        /// Where it was used.
        place: String,
        /// The first few ids that exist.
        known: String,
    },
    /// Every node waits for another.
    #[error("there is no way in: every node has an incoming edge, so name an entry")]
    NoEntry,
    /// This node could never run.
    #[error("no path leads from an entry to `{0}`")]
    Unreachable(String),
    /// This task of a workflow waits for itself, or for tasks that do.
    #[error("`{0}` can never start, because the dependencies form a cycle; for a loop, use a graph")]
    Cycle(String),
    /// The node with this id could never run, as the second field says.
    #[error("`{0}` cannot be a node: {1}")]
    Unfit(String, String),
    /// A limit has a value that makes no sense.
    #[error("{0}")]
    BadLimit(&'static str),
}

/// Why a team could not start, resume or save a run. What a node does wrong is a [`TeamStop`].
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TeamError {
    /// The storage failed on this key.
    #[error("cannot read or write the run's record `{0}`")]
    Storage(String, #[source] io::Error),
    /// The record with this key is damaged or from a newer version, as the second field says.
    #[error("cannot use the run's record `{0}`: {1}")]
    Unreadable(String, String),
    /// A record does not follow from those before it.
    #[error("the run's records do not fit together")]
    Inconsistent,
    /// The nodes or edges are not those with which the run began.
    #[error("the run began with other nodes or edges: {0}")]
    Changed(String),
    /// The task is blank, and there are no assignments to stand for it.
    #[error("the task is empty")]
    EmptyTask,
    /// `resume` got an empty journal.
    #[error("there is no run to resume")]
    NotStarted,
    /// `start` got a journal that is not empty.
    #[error("the journal already holds a run; resume it, or use another id")]
    AlreadyStarted,
    /// Another call is using the journal.
    #[error("the run is already in progress")]
    Busy,
    /// The storage has records that this journal has not read. Nothing was overwritten.
    #[error("the run has gone on since this journal was opened; open it again")]
    Outdated,
    /// A response has this id, and no open interrupt does.
    #[error("no node waits for a response to `{0}`")]
    UnknownInterrupt(String),
    /// The response to the interrupt with this id is null.
    #[error("the response to `{0}` is null")]
    NullResponse(String),
}

/// Why a run ended before it was complete. Each can be resumed.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum TeamStop {
    /// Nodes wait for responses. An id starts with its node's, as in `review/…`.
    #[error("waiting for a response to {}", .0.iter().map(|each| format!("`{}`", each.id)).collect::<Vec<_>>().join(", "))]
    Interrupted(Vec<Interrupt>),
    /// The run was cancelled.
    #[error("the run was cancelled")]
    Cancelled,
    /// [`TeamLimits::timeout`](crate::TeamLimits::timeout) passed.
    #[error("the run reached its time limit")]
    TimedOut,
    /// This many nodes ran, and more were due.
    #[error("the run reached its limit of {0} node runs")]
    MaxNodeRuns(u64),
    /// These agents of a swarm only handed the task to each other.
    #[error("the agents keep handing the task back and forth: {}", .0.join(", "))]
    Repetition(Vec<String>),
    /// A node reached a limit, such as the shared budget, or was refused.
    #[error("node `{node}` stopped early ({})", serde_json::json!(reason).as_str().unwrap_or_default())]
    NodeStopped {
        /// Its id.
        node: String,
        /// Why it stopped.
        reason: StopReason,
    },
    /// The node with this id ran out of time.
    #[error("node `{0}` reached its time limit")]
    NodeTimedOut(String),
    /// A node returned an error or panicked.
    #[error("node `{node}` failed: {error}")]
    NodeFailed {
        /// Its id.
        node: String,
        /// The error and its causes.
        error: String,
    },
}
