//! Swarms: each agent chooses who goes on.

use std::sync::Arc;

use crate::plan::{Kind, Place};
use crate::{BuildError, Node, Plan, Team, TeamLimits};

const DEFAULT_MAX_NODE_RUNS: u64 = 20;

/// Builds a [`Team`] in which one agent works at a time. Each gets the tool `handoff_to_agent`, and an answer
/// without a handoff completes the run.
#[derive(Default)]
#[must_use]
pub struct Swarm {
    places: Vec<Place>,
    nodes: Vec<Arc<dyn Node>>,
    entry: Option<String>,
    repetition: Option<(usize, usize)>,
    limits: TeamLimits,
    reset_on_revisit: bool,
}

impl Swarm {
    /// A swarm with no agents.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an agent. The others choose it by its `description`.
    pub fn agent(
        mut self,
        id: impl Into<String>,
        description: impl Into<String>,
        node: impl Node + 'static,
    ) -> Self {
        self.places.push(Place {
            id: id.into(),
            description: description.into(),
            repeats: true,
            ..Place::default()
        });
        self.nodes.push(Arc::new(node));
        self
    }

    /// Names the agent that starts. By default it is the first.
    pub fn entry(self, id: impl Into<String>) -> Self {
        Self { entry: Some(id.into()), ..self }
    }

    /// Stops the run when fewer than `distinct` agents did the last `window` runs, and the task is handed on.
    pub fn stop_repetition(self, window: usize, distinct: usize) -> Self {
        Self { repetition: Some((window, distinct)), ..self }
    }

    /// Sets the limits.
    pub fn limits(self, limits: TeamLimits) -> Self {
        Self { limits, ..self }
    }

    /// Sets whether an agent forgets its earlier turns with the task. By default it keeps its conversation.
    pub fn reset_on_revisit(self, reset_on_revisit: bool) -> Self {
        Self { reset_on_revisit, ..self }
    }

    /// Checks the swarm.
    pub fn build(self) -> Result<Team, BuildError> {
        let (window, distinct) = self.repetition.unwrap_or_default();
        if self.repetition.is_some() && !(2..=window).contains(&distinct) {
            return Err(BuildError::BadLimit(
                "to detect repetition, the number of distinct agents must be from 2 to the size of the window",
            ));
        }
        let mut plan = Plan::new(Kind::Swarm { window, distinct }, self.places, self.limits)?;
        plan.reset_on_revisit = self.reset_on_revisit;
        plan.limits.max_node_runs.get_or_insert(DEFAULT_MAX_NODE_RUNS);
        plan.entries.push(self.entry.map_or(Ok(0), |id| plan.find(&id, || "the entry".into()))?);
        Team::new(plan, self.nodes)
    }
}
