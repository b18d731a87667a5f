//! Graphs: you say which node may follow which.

use std::sync::Arc;
use std::time::Duration;

use serde::Deserialize;

use crate::plan::{Condition, Kind, Place};
use crate::{BuildError, Node, Plan, Results, Team, TeamLimits};

/// Builds a [`Team`] whose answers flow along edges. Edges can have conditions and form loops, and branches
/// run at the same time.
#[derive(Default)]
#[must_use]
pub struct Graph {
    places: Vec<Place>,
    nodes: Vec<Arc<dyn Node>>,
    edges: Vec<(String, String, Option<Condition>)>,
    entries: Vec<String>,
    joins: Vec<(String, Join)>,
    timeouts: Vec<(String, Duration)>,
    limits: TeamLimits,
    reset_on_revisit: bool,
}

/// When a node with several incoming edges runs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Join {
    /// Once, when every answer that can still come has come. A branch that was not taken is not waited for.
    #[default]
    All,
    /// As soon as an answer comes. Answers that come meanwhile start one more run.
    Any,
}

impl Graph {
    /// A graph with no nodes.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a node.
    pub fn node(mut self, id: impl Into<String>, node: impl Node + 'static) -> Self {
        self.places.push(Place { id: id.into(), ..Place::default() });
        self.nodes.push(Arc::new(node));
        self
    }

    /// Sends each answer of `from` to `to`.
    pub fn edge(mut self, from: impl Into<String>, to: impl Into<String>) -> Self {
        self.edges.push((from.into(), to.into(), None));
        self
    }

    /// Sends an answer of `from` to `to` if `condition` holds. `label` stands for it in a drawing.
    pub fn edge_if(
        mut self,
        from: impl Into<String>,
        to: impl Into<String>,
        label: impl Into<String>,
        condition: impl Fn(&Results<'_>) -> bool + Send + Sync + 'static,
    ) -> Self {
        let condition = Condition { label: label.into(), holds: Arc::new(condition) };
        self.edges.push((from.into(), to.into(), Some(condition)));
        self
    }

    /// Names a node that starts with the task. By default, those without incoming edges do.
    pub fn entry(mut self, id: impl Into<String>) -> Self {
        self.entries.push(id.into());
        self
    }

    /// Sets when a node with several incoming edges runs.
    pub fn join(mut self, id: impl Into<String>, join: Join) -> Self {
        self.joins.push((id.into(), join));
        self
    }

    /// Gives one node a time limit in place of [`TeamLimits::node_timeout`].
    pub fn timeout(mut self, id: impl Into<String>, timeout: Duration) -> Self {
        self.timeouts.push((id.into(), timeout));
        self
    }

    /// Sets the limits.
    pub fn limits(self, limits: TeamLimits) -> Self {
        Self { limits, ..self }
    }

    /// Sets whether a node forgets its earlier visits. By default an agent keeps its conversation.
    pub fn reset_on_revisit(self, reset_on_revisit: bool) -> Self {
        Self { reset_on_revisit, ..self }
    }

    /// Checks the graph: every name must be known, and every node reachable.
    pub fn build(self) -> Result<Team, BuildError> {
        let mut plan = Plan::new(Kind::Graph, self.places, self.limits)?;
        plan.reset_on_revisit = self.reset_on_revisit;
        for (from, to, condition) in self.edges {
            let place = || format!("the edge from `{from}` to `{to}`");
            plan.connect(plan.find(&from, place)?, plan.find(&to, place)?, condition);
        }
        for id in self.entries {
            plan.entries.push(plan.find(&id, || "the entry".into())?);
        }
        for (id, join) in self.joins {
            let node = plan.find(&id, || "a join".into())?;
            plan.nodes[node].join = join;
        }
        for (id, timeout) in self.timeouts {
            let node = plan.find(&id, || "a timeout".into())?;
            plan.nodes[node].timeout = Some(timeout);
        }
        plan.analyse()?;
        Team::new(plan, self.nodes)
    }
}
