//! Several agents on one task: agents as tools, graphs, swarms and workflows.
//!
//! [`Graph`], [`Swarm`] and [`Workflow`] each build a [`Team`]. Its members are [`Node`]s: agents, functions,
//! other teams, or a type of your own. [`AgentTool`] offers any node to an agent as a tool.
//!
//! ```
//! use strands_core::{Agent, Run};
//! use strands_multiagent::Graph;
//! use strands_testkit::{ScriptedModel, Step};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = ScriptedModel::new([Step::text("Notes."), Step::text("An article.")]);
//! let team = Graph::new()
//!     .node("research", Agent::builder(model.clone()).system_prompt("Gather facts."))
//!     .node("write", Agent::builder(model).system_prompt("Write from the notes."))
//!     .edge("research", "write")
//!     .build()?;
//! let outcome = team.invoke("Explain tides.", &Run::default()).await?;
//! assert_eq!(outcome.answer()?, "An article.");
//! # Ok(())
//! # }
//! ```
//!
//! The [`Scheduler`] decides what runs next and does nothing else, so another engine can drive it.

#![deny(missing_docs)]

mod agent;
mod as_tool;
#[cfg(feature = "declaration")]
mod declaration;
mod error;
mod graph;
mod hook;
mod journal;
mod mermaid;
mod node;
mod plan;
mod scheduler;
mod swarm;
mod team;
mod workflow;

pub use as_tool::AgentTool;
#[cfg(feature = "declaration")]
pub use declaration::Declaration;
pub use error::{BuildError, TeamError, TeamStop};
pub use graph::{Graph, Join};
pub use hook::NodeHook;
pub use journal::Journal;
pub use node::{
    FnNode, Handoff, Node, NodeCall, NodeContext, NodeOutcome, NodeStatus, Peer, Upstream, node_fn,
};
pub use plan::{Plan, Results, TeamLimits};
pub use scheduler::{Record, Scheduler};
pub use swarm::Swarm;
pub use team::{Team, TeamOutcome};
pub use workflow::{Task, Workflow};
