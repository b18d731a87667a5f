//! The seam between a team and its members.

use std::future::Future;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use futures_util::FutureExt;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strands_core::text::error_chain;
use strands_core::{AgentBuilder, Block, BoxError, Interrupt, Message, Run, StopReason, async_trait};

use crate::Team;
use crate::journal::Folder;

/// A member of a team. An [`AgentBuilder`] and a [`Team`] are nodes, and
/// [`node_fn`] makes one of a function.
///
/// A node keeps nothing between runs: what it wants to remember goes out in [`NodeOutcome::saved`] and comes
/// back in [`NodeCall::saved`]. So one node can serve many runs at once, in this process or in another.
#[async_trait]
pub trait Node: Send + Sync {
    /// Does the work. It should return soon after `cx.run` is cancelled; five seconds later it is dropped.
    async fn run(&self, call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError>;

    /// Says why it could never run, so that a builder can refuse it.
    fn check(&self) -> Result<(), String> {
        Ok(())
    }

    /// The team inside this node, if any, so that it can be drawn.
    fn as_team(&self) -> Option<&Team> {
        None
    }

    /// The agent that this node is, if any, so that another engine can make its calls one by one.
    fn as_agent(&self) -> Option<&AgentBuilder> {
        None
    }
}

/// What a node is asked to do. It is plain data, which can be sent to another process.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct NodeCall {
    /// The number of this piece of work in the run. It is the same when the work is resumed.
    pub step: u64,
    /// The node's id.
    pub node: String,
    /// 1 for the node's first run.
    pub visit: u32,
    /// What the whole team was asked.
    pub task: Arc<[Block]>,
    /// In a workflow, this node's part of the task.
    pub assignment: String,
    /// The latest answer that came over each incoming edge, or the handoff that led here.
    pub inputs: Vec<Upstream>,
    /// In a swarm, the agents that this one can hand the task to.
    pub peers: Vec<Peer>,
    /// In a swarm, the agents that have had the task, in order.
    pub trail: Vec<String>,
    /// In a swarm, what the handoffs so far have shared.
    pub shared: Map<String, Value>,
    /// What the node saved earlier, oldest first.
    pub saved: Vec<Arc<Value>>,
    /// Whether the last of `saved` is from this same step, which ended early and should go on from there.
    pub resumed: bool,
    /// Responses to the node's interrupts in this step, by id.
    pub responses: Vec<(String, Value)>,
    /// Whether a later visit can get what this one saves. If not, a node that completes need save nothing.
    pub remember: bool,
}

/// The answer of an earlier node.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Upstream {
    /// Its id.
    pub node: String,
    /// Its answer.
    pub text: Arc<str>,
}

/// Another agent of a swarm.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Peer {
    /// Its id.
    pub id: String,
    /// What it is good for.
    pub description: String,
}

/// What a running node can reach.
#[derive(Clone)]
pub struct NodeContext {
    /// The team's budget, with this node's own events and cancellation.
    pub run: Run,
    /// Where a nested team records its progress.
    pub(crate) folder: Option<Folder>,
}

/// How one run of a node ended. This is part of the journal format.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeOutcome {
    /// Whether the work is done.
    pub status: NodeStatus,
    /// The answer, which later nodes get.
    pub text: Arc<str>,
    /// In a swarm, who goes on. Without one, the run is complete.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub handoff: Option<Handoff>,
    /// What to add to [`NodeCall::saved`].
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub saved: Option<Arc<Value>>,
}

/// Whether a node's work is done. If not, a resumed run calls the node again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum NodeStatus {
    /// It has answered.
    #[default]
    Completed,
    /// It waits for responses. Other branches go on.
    Interrupted(Vec<Interrupt>),
    /// It was cancelled or refused, or reached a limit.
    Stopped(StopReason),
    /// It ran out of time.
    TimedOut,
    /// It failed with this error.
    Failed(String),
}

/// An agent's choice of who in its swarm goes on. The message is the outcome's text.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Handoff {
    /// The id of a peer.
    pub to: String,
    /// Values for every later agent. They replace earlier ones of the same key.
    #[serde(default)]
    pub context: Map<String, Value>,
}

impl NodeCall {
    /// A first call on its own, outside any team.
    pub fn new(task: Vec<Block>) -> Self {
        Self { visit: 1, task: task.into(), ..Self::default() }
    }

    /// The text of the task.
    pub fn task_text(&self) -> String {
        Message::user(self.task.to_vec()).text()
    }

    /// The response to the question `name`, which [`NodeOutcome::pause`] asked earlier in this step.
    pub fn response(&self, name: &str) -> Option<&Value> {
        self.responses.iter().rev().find(|(id, _)| id == name).map(|(_, response)| response)
    }

    /// The task and everything else in this call, as input for a model. For an entry node it is just the task.
    pub fn prompt(&self) -> Vec<Block> {
        let mut sections = Vec::new();
        for Upstream { node, text } in &self.inputs {
            sections.push(format!("From {node}:\n{text}"));
        }
        if !self.trail.is_empty() {
            sections.push(format!("Agents so far: {}", self.trail.join(" → ")));
        }
        if !self.shared.is_empty() {
            sections.push(format!("Shared context: {}", Value::Object(self.shared.clone())));
        }
        if !self.assignment.is_empty() {
            sections.push(format!("Your part of the work:\n{}", self.assignment));
        }
        let more = (!sections.is_empty()).then(|| Block::Text(sections.join("\n\n")));
        self.task.iter().cloned().chain(more).collect()
    }
}

impl NodeContext {
    /// The context for running a node outside a team, as another engine does.
    pub fn new(run: Run) -> Self {
        Self { run, folder: None }
    }
}

impl<T: Into<Arc<str>>> From<T> for NodeOutcome {
    /// A completed run with this answer.
    fn from(text: T) -> Self {
        Self { text: text.into(), ..Self::default() }
    }
}

impl NodeOutcome {
    /// An outcome with no answer and nothing saved.
    pub fn of(status: NodeStatus) -> Self {
        Self { status, ..Self::default() }
    }

    /// Pauses for a response. The node is then called again, and finds it with [`NodeCall::response`].
    pub fn pause(name: &str, reason: impl Into<Value>) -> Self {
        let (id, name) = (name.into(), name.into());
        Self::of(NodeStatus::Interrupted(vec![Interrupt {
            id,
            name,
            reason: reason.into(),
            tool_use_id: None,
        }]))
    }
}

impl NodeStatus {
    /// As [`Event::NodeStopped`](strands_core::Event::NodeStopped) spells it.
    pub fn name(&self) -> &'static str {
        match self {
            Self::Completed => "completed",
            Self::Interrupted(_) => "interrupted",
            Self::Stopped(_) => "stopped",
            Self::TimedOut => "timedOut",
            Self::Failed(_) => "failed",
        }
    }
}

#[async_trait]
impl<N: Node + ?Sized> Node for Arc<N> {
    async fn run(&self, call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        (**self).run(call, cx).await
    }

    fn check(&self) -> Result<(), String> {
        (**self).check()
    }

    fn as_team(&self) -> Option<&Team> {
        (**self).as_team()
    }

    fn as_agent(&self) -> Option<&AgentBuilder> {
        (**self).as_agent()
    }
}

/// Makes a node of an async function, which returns text or a whole [`NodeOutcome`].
pub fn node_fn<F, Fut, O>(run: F) -> FnNode<F>
where
    F: Fn(NodeCall, Run) -> Fut,
    Fut: Future<Output = Result<O, BoxError>>,
{
    FnNode(run)
}

/// A node made by [`node_fn`].
pub struct FnNode<F>(F);

#[async_trait]
impl<F, Fut, O> Node for FnNode<F>
where
    F: Fn(NodeCall, Run) -> Fut + Send + Sync,
    Fut: Future<Output = Result<O, BoxError>> + Send,
    O: Into<NodeOutcome>,
{
    async fn run(&self, call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        (self.0)(call, cx.run.clone()).await.map(Into::into)
    }
}

/// Runs a node. An error or a panic becomes its status.
pub(crate) async fn attempt(node: &dyn Node, call: NodeCall, cx: &NodeContext) -> NodeOutcome {
    let error = match AssertUnwindSafe(node.run(call, cx)).catch_unwind().await {
        Ok(Ok(outcome)) => return outcome,
        Ok(Err(error)) => error_chain(&*error),
        Err(panic) => panic_text(&*panic),
    };
    NodeOutcome::of(NodeStatus::Failed(error))
}

pub(crate) fn panic_text(panic: &(dyn std::any::Any + Send)) -> String {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
    format!("it panicked: {}", text.unwrap_or("no message"))
}
