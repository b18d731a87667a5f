//! The one scheduler under graphs, swarms and workflows.
//!
//! Invariant: its state is the sum of the records that it was given. It reads no clock, draws no random
//! number, iterates over no hash table and does no I/O. A record holds the edges that were taken, so a replay
//! asks no condition again.

mod routing;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use routing::Routing;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use strands_core::{Block, Interrupt};

use crate::node::panic_text;
use crate::plan::Kind;
use crate::{NodeCall, NodeOutcome, NodeStatus, Peer, Plan, Results, TeamError, TeamStop, Upstream};

/// Decides which node runs next, as a deterministic state machine. [`Team`](crate::Team) drives one on Tokio;
/// a workflow engine can drive one with activities and timers of its own.
///
/// ```
/// # use strands_multiagent::{Graph, Scheduler, node_fn};
/// # let idle = || node_fn(async |_, _| Ok(""));
/// let team = Graph::new().node("a", idle()).node("b", idle()).edge("a", "b").build()?;
/// let (mut scheduler, _first_record) = Scheduler::begin(team.plan().clone(), vec!["Go.".into()]);
/// while let Some(call) = scheduler.next_call() {
///     let answer = format!("{} had {} inputs", call.node, call.inputs.len());
///     let _record = scheduler.finish(call.step, answer.into())?;
/// }
/// assert_eq!((scheduler.stop(), scheduler.text()), (None, "b had 1 inputs".into()));
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub struct Scheduler {
    plan: Arc<Plan>,
    pub(crate) task: Arc<[Block]>,
    nodes: Vec<NodeState>,
    routing: Routing,
    /// The work that is not complete: ready, running, paused or failed.
    steps: BTreeMap<u64, Step>,
    ready: BTreeSet<(Reverse<i32>, u64)>,
    next_step: u64,
    /// The nodes in the order in which they completed.
    history: Vec<usize>,
    shared: Map<String, Value>,
    leg: Leg,
}

/// One thing that happened in a run. Store them in order and give them to [`Scheduler::replay`].
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Record(pub(crate) Entry);

/// This is the journal format.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) enum Entry {
    Began { task: Arc<[Block]>, shape: Vec<String> },
    Finished { step: u64, node: String, outcome: NodeOutcome, taken: Vec<usize> },
    Resumed { responses: Vec<(String, Value)> },
}

#[derive(Default)]
struct NodeState {
    text: Option<Arc<str>>,
    visits: u32,
    /// Whether its latest answer went nowhere, which makes it part of the team's.
    is_last: bool,
    /// Whether it has a step. A node never has two.
    is_busy: bool,
    saved: Vec<Arc<Value>>,
}

#[derive(Default)]
struct Step {
    node: usize,
    inputs: Vec<Upstream>,
    is_running: bool,
    resumed: bool,
    interrupts: Vec<Interrupt>,
    responses: Vec<(String, Value)>,
}

/// What counts from the start or the last resume.
#[derive(Default)]
struct Leg {
    started: u64,
    running: usize,
    history_start: usize,
    stop: Option<TeamStop>,
}

impl Scheduler {
    /// Starts a run, and gives its first record.
    pub fn begin(plan: Arc<Plan>, task: Vec<Block>) -> (Self, Record) {
        let task: Arc<[Block]> = task.into();
        let record = Record(Entry::Began { task: task.clone(), shape: plan.shape() });
        (Self::new(plan, task), record)
    }

    /// Rebuilds a run from its records. Call [`Scheduler::resume`] before going on with it.
    pub fn replay(plan: Arc<Plan>, records: &[Record]) -> Result<Self, TeamError> {
        let (first, rest) = records.split_first().ok_or(TeamError::NotStarted)?;
        let Entry::Began { task, shape } = &first.0 else { return Err(TeamError::Inconsistent) };
        let now = plan.shape();
        if let Some(line) = (0..now.len().max(shape.len())).find(|&line| now.get(line) != shape.get(line)) {
            let [was, is] = [shape, &now].map(|shape| shape.get(line).map_or("nothing", String::as_str));
            return Err(TeamError::Changed(format!("where it had `{was}`, there is now `{is}`")));
        }
        let mut scheduler = Self::new(plan, task.clone());
        rest.iter().try_for_each(|record| scheduler.apply(&record.0))?;
        Ok(scheduler)
    }

    /// Hands out a node that should start now. Call it until it gives `None`, then wait for a node to end.
    /// The run is over when it gives `None` and no node is running.
    pub fn next_call(&mut self) -> Option<NodeCall> {
        let (plan, leg) = (&*self.plan, &mut self.leg);
        let &(_, number) = self.ready.first()?;
        if leg.stop.is_some() || plan.limits.max_concurrency.is_some_and(|most| leg.running >= most) {
            return None;
        }
        if let Some(most) = plan.limits.max_node_runs.filter(|&most| leg.started >= most) {
            leg.stop = Some(TeamStop::MaxNodeRuns(most));
            return None;
        }
        self.ready.pop_first();
        (leg.started, leg.running) = (leg.started + 1, leg.running + 1);
        let step = self.steps.get_mut(&number)?;
        step.is_running = true;
        let (place, state) = (&plan.nodes[step.node], &self.nodes[step.node]);
        let mut call = NodeCall {
            step: number,
            node: place.id.clone(),
            visit: state.visits + 1,
            task: self.task.clone(),
            assignment: place.assignment.clone(),
            inputs: step.inputs.clone(),
            saved: state.saved.clone(),
            resumed: step.resumed,
            responses: step.responses.clone(),
            remember: place.repeats && !plan.reset_on_revisit,
            ..NodeCall::default()
        };
        if plan.kind != Kind::Graph {
            let peers = plan.nodes.iter().filter(|peer| peer.id != place.id);
            call.peers = peers
                .map(|peer| Peer { id: peer.id.clone(), description: peer.description.clone() })
                .collect();
            call.trail = self.order().map(String::from).collect();
            call.shared = self.shared.clone();
        }
        Some(call)
    }

    /// Takes the outcome of a step and asks the conditions on its node's edges. Store the record before
    /// starting more nodes.
    pub fn finish(&mut self, step: u64, mut outcome: NodeOutcome) -> Result<Record, TeamError> {
        let node = self.steps.get(&step).ok_or(TeamError::Inconsistent)?.node;
        let taken = self.route(node, &outcome).unwrap_or_else(|error| {
            outcome = NodeOutcome::of(NodeStatus::Failed(error));
            Vec::new()
        });
        let entry = Entry::Finished { step, node: self.plan.nodes[node].id.clone(), outcome, taken };
        self.apply(&entry).map(|()| Record(entry))
    }

    /// Makes unfinished work ready again and restarts the limits. A paused node stays so until it is answered.
    pub fn resume(&mut self, responses: Vec<(String, Value)>) -> Result<Record, TeamError> {
        let open: BTreeSet<_> = self.interrupts().into_iter().map(|interrupt| interrupt.id).collect();
        for (id, response) in &responses {
            if !open.contains(id) {
                return Err(TeamError::UnknownInterrupt(id.clone()));
            }
            if response.is_null() {
                return Err(TeamError::NullResponse(id.clone()));
            }
        }
        let entry = Entry::Resumed { responses };
        self.apply(&entry).map(|()| Record(entry))
    }

    /// Starts no more nodes, for a reason that only the driver knows, such as the time. The first reason stays.
    pub fn halt(&mut self, stop: TeamStop) {
        self.leg.stop.get_or_insert(stop);
    }

    /// Once the run is over: why it is not complete, or `None` if it is.
    pub fn stop(&self) -> Option<TeamStop> {
        let interrupted = || TeamStop::Interrupted(self.interrupts());
        (!self.steps.is_empty()).then(|| self.leg.stop.clone().unwrap_or_else(interrupted))
    }

    /// The open interrupts, each with its node's id and a `/` before its own.
    pub fn interrupts(&self) -> Vec<Interrupt> {
        let open = self.steps.values().flat_map(|step| step.interrupts.iter().map(|each| (step.node, each)));
        open.map(|(node, each)| Interrupt {
            id: format!("{}/{}", self.plan.nodes[node].id, each.id),
            ..each.clone()
        })
        .collect()
    }

    /// The team's answer: that of each node whose latest answer went to no other. Several are labelled.
    pub fn text(&self) -> String {
        let last = self.plan.nodes.iter().zip(&self.nodes).filter(|(_, state)| state.is_last);
        let last: Vec<_> =
            last.filter_map(|(place, state)| Some((&place.id, state.text.as_ref()?))).collect();
        match &last[..] {
            [(_, text)] => text.to_string(),
            _ => last.iter().map(|(id, text)| format!("From {id}:\n{text}")).collect::<Vec<_>>().join("\n\n"),
        }
    }

    /// The latest answer of each node that has one.
    pub fn results(&self) -> impl Iterator<Item = (&str, &Arc<str>)> {
        self.plan
            .nodes
            .iter()
            .zip(&self.nodes)
            .filter_map(|(place, state)| Some((&*place.id, state.text.as_ref()?)))
    }

    /// The nodes in the order in which they completed.
    pub fn order(&self) -> impl Iterator<Item = &str> {
        self.history.iter().map(|&node| self.plan.nodes[node].id.as_str())
    }

    fn new(plan: Arc<Plan>, task: Arc<[Block]>) -> Self {
        let mut scheduler = Self {
            task,
            nodes: plan.nodes.iter().map(|_| NodeState::default()).collect(),
            routing: Routing::new(&plan),
            steps: BTreeMap::new(),
            ready: BTreeSet::new(),
            next_step: 0,
            history: Vec::new(),
            shared: Map::new(),
            leg: Leg::default(),
            plan: plan.clone(),
        };
        plan.entries.iter().for_each(|&node| scheduler.enqueue(node, Vec::new()));
        scheduler
    }

    /// The edges that an outcome takes, or why it cannot be used.
    fn route(&self, node: usize, outcome: &NodeOutcome) -> Result<Vec<usize>, String> {
        let plan = &*self.plan;
        match (&outcome.status, &outcome.handoff) {
            (NodeStatus::Interrupted(open), _) if open.is_empty() => {
                return Err("it paused without an interrupt".into());
            }
            (NodeStatus::Completed, Some(handoff)) if self.peer(&handoff.to).is_none() => {
                return Err(format!("it handed the task to `{}`, which is not in its swarm", handoff.to));
            }
            (NodeStatus::Completed, _) => {}
            _ => return Ok(Vec::new()),
        }
        let latest = |other: usize| match &self.nodes[other] {
            state if other == node => (Some(&*outcome.text), state.visits + 1),
            state => (state.text.as_deref(), state.visits),
        };
        let results = Results { plan, source: node, latest: &latest };
        let passes =
            |&edge: &usize| plan.edges[edge].condition.as_ref().is_none_or(|test| (test.holds)(&results));
        catch_unwind(AssertUnwindSafe(|| plan.nodes[node].outgoing.iter().copied().filter(passes).collect()))
            .map_err(|panic| {
                format!("a condition on its edges could not be asked, because {}", panic_text(&*panic))
            })
    }

    fn peer(&self, id: &str) -> Option<usize> {
        self.plan.position(id).filter(|_| self.plan.kind != Kind::Graph)
    }

    fn apply(&mut self, entry: &Entry) -> Result<(), TeamError> {
        match entry {
            Entry::Began { .. } => Err(TeamError::Inconsistent),
            Entry::Finished { step, node, outcome, taken } => self.end_step(*step, node, outcome, taken),
            Entry::Resumed { responses } => {
                self.reopen(responses);
                Ok(())
            }
        }
    }

    fn end_step(
        &mut self,
        number: u64,
        id: &str,
        outcome: &NodeOutcome,
        taken: &[usize],
    ) -> Result<(), TeamError> {
        let step = self.steps.get_mut(&number).filter(|step| self.plan.nodes[step.node].id == id);
        let step = step.ok_or(TeamError::Inconsistent)?;
        let node = step.node;
        self.ready.remove(&(Reverse(self.plan.nodes[node].priority), number));
        self.leg.running -= usize::from(std::mem::take(&mut step.is_running));
        if let Some(saved) = &outcome.saved {
            self.nodes[node].saved.push(saved.clone());
            step.resumed = true;
        }
        let id = id.to_owned();
        match &outcome.status {
            NodeStatus::Completed => {
                self.steps.remove(&number);
                self.complete(node, outcome, taken);
            }
            NodeStatus::Interrupted(interrupts) => {
                // A question that is asked again must not get its old answer.
                step.responses.retain(|(id, _)| interrupts.iter().all(|open| open.id != *id));
                step.interrupts.clone_from(interrupts);
            }
            NodeStatus::Stopped(reason) => self.halt(TeamStop::NodeStopped { node: id, reason: *reason }),
            NodeStatus::TimedOut => self.halt(TeamStop::NodeTimedOut(id)),
            NodeStatus::Failed(error) => self.halt(TeamStop::NodeFailed { node: id, error: error.clone() }),
        }
        Ok(())
    }

    fn complete(&mut self, node: usize, outcome: &NodeOutcome, taken: &[usize]) {
        let (plan, state) = (self.plan.clone(), &mut self.nodes[node]);
        (state.text, state.visits, state.is_busy) = (Some(outcome.text.clone()), state.visits + 1, false);
        state.is_last = taken.is_empty() && outcome.handoff.is_none();
        if plan.reset_on_revisit || !plan.nodes[node].repeats {
            state.saved = Vec::new();
        }
        self.history.push(node);

        if let Some((handoff, next)) = outcome.handoff.as_ref().and_then(|to| Some((to, self.peer(&to.to)?)))
        {
            self.shared.extend(handoff.context.clone());
            self.enqueue(
                next,
                vec![Upstream { node: plan.nodes[node].id.clone(), text: outcome.text.clone() }],
            );
            self.check_repetition();
        }
        for node in self.routing.send(&plan, node, &outcome.text, taken) {
            if !self.nodes[node].is_busy && self.routing.is_due(&plan, node) {
                self.enqueue_routed(node);
            }
        }
        if let Some(node) = self.routing.first_waiting().filter(|_| self.steps.is_empty()) {
            self.enqueue_routed(node);
        }
    }

    fn check_repetition(&mut self) {
        let Kind::Swarm { window, distinct } = self.plan.kind else { return };
        let Some(recent) = self.history[self.leg.history_start..].rchunks_exact(window.max(1)).next() else {
            return;
        };
        let agents: BTreeSet<_> = recent.iter().collect();
        if agents.len() < distinct {
            let ids = agents.into_iter().map(|&node| self.plan.nodes[node].id.clone()).collect();
            self.halt(TeamStop::Repetition(ids));
        }
    }

    fn reopen(&mut self, responses: &[(String, Value)]) {
        self.leg = Leg { history_start: self.history.len(), ..Leg::default() };
        for (&number, step) in &mut self.steps {
            let place = &self.plan.nodes[step.node];
            for (id, response) in responses {
                let Some((_, own)) = id.split_once('/').filter(|(node, _)| *node == place.id) else {
                    continue;
                };
                step.responses.push((own.to_owned(), response.clone()));
                step.interrupts.clear();
            }
            step.is_running = false;
            if step.interrupts.is_empty() {
                self.ready.insert((Reverse(place.priority), number));
            }
        }
    }

    fn enqueue_routed(&mut self, node: usize) {
        let inputs = self.routing.take(&self.plan, node);
        self.enqueue(node, inputs);
    }

    fn enqueue(&mut self, node: usize, inputs: Vec<Upstream>) {
        self.nodes[node].is_busy = true;
        self.steps.insert(self.next_step, Step { node, inputs, ..Step::default() });
        self.ready.insert((Reverse(self.plan.nodes[node].priority), self.next_step));
        self.next_step += 1;
    }
}
