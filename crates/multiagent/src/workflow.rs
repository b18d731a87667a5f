//! Workflows: fixed tasks, each of which runs once after those it depends on.

use std::sync::Arc;
use std::time::Duration;

use crate::plan::{Kind, Place};
use crate::{BuildError, Node, Plan, Team, TeamLimits};

/// Builds a [`Team`] of [`Task`]s. Those that do not depend on each other run at the same time.
#[derive(Default)]
#[must_use]
pub struct Workflow {
    tasks: Vec<Task>,
    limits: TeamLimits,
}

/// One piece of a [`Workflow`].
#[must_use]
pub struct Task {
    place: Place,
    node: Arc<dyn Node>,
    dependencies: Vec<String>,
}

impl Task {
    /// A task that `node` does. It is told `assignment` after the workflow's own input.
    pub fn new(id: impl Into<String>, assignment: impl Into<String>, node: impl Node + 'static) -> Self {
        let place = Place { id: id.into(), assignment: assignment.into(), ..Place::default() };
        Self { place, node: Arc::new(node), dependencies: Vec::new() }
    }

    /// Makes it wait for these tasks, and gives it their answers.
    pub fn after(mut self, ids: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.dependencies.extend(ids.into_iter().map(Into::into));
        self
    }

    /// Of the tasks that are ready, those with a higher priority start first. The default is 0.
    pub fn priority(mut self, priority: i32) -> Self {
        self.place.priority = priority;
        self
    }

    /// Gives it a time limit in place of [`TeamLimits::node_timeout`].
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.place.timeout = Some(timeout);
        self
    }
}

impl Workflow {
    /// A workflow with no tasks.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a task.
    pub fn task(mut self, task: Task) -> Self {
        self.tasks.push(task);
        self
    }

    /// Sets the limits.
    pub fn limits(self, limits: TeamLimits) -> Self {
        Self { limits, ..self }
    }

    /// Checks the workflow: every dependency must be known, and none circular.
    pub fn build(self) -> Result<Team, BuildError> {
        let parts = self.tasks.into_iter().map(|task| (task.place, task.node, task.dependencies));
        let (places, nodes, dependencies): (Vec<_>, Vec<_>, Vec<_>) = parts.collect();
        let mut plan = Plan::new(Kind::Graph, places, self.limits)?;
        for (to, ids) in dependencies.iter().enumerate() {
            for id in ids {
                plan.connect(plan.find(id, || format!("the task `{}`", plan.nodes[to].id))?, to, None);
            }
        }
        match plan.analyse() {
            Err(BuildError::NoEntry) => return Err(BuildError::Cycle(plan.nodes[0].id.clone())),
            Err(BuildError::Unreachable(id)) => return Err(BuildError::Cycle(id)),
            analysed => analysed?,
        }
        match plan.edges.iter().find(|edge| edge.is_back) {
            Some(edge) => Err(BuildError::Cycle(plan.nodes[edge.to].id.clone())),
            None => Team::new(plan, nodes),
        }
    }
}
