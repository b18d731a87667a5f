//! Runs what the scheduler decides: tasks, timers, events and storage.

use std::collections::BTreeMap;
use std::fmt;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strands_core::trace::{Done, Work};
use strands_core::{Block, BoxError, Event, Run, Spend, StopReason, async_trait};
use tokio::task::JoinSet;

use crate::journal::{Records, Versioned};
use crate::node::attempt;
use crate::plan::Kind;
use crate::scheduler::Entry;
use crate::{
    BuildError, Journal, Node, NodeCall, NodeContext, NodeOutcome, NodeStatus, Plan, Record, Scheduler,
    TeamError, TeamStop, mermaid,
};

/// How long a cancelled node may take to wind up. It is longer than an agent gives its tools.
const CANCEL_GRACE: Duration = Duration::from_secs(5);

/// A graph, swarm or workflow that is ready to run, any number of times and at once. It is a [`Node`] too.
///
/// Its nodes share the [`Run`]: its limits, its cancellation and its events. When a node fails or a limit is
/// reached, the nodes that are running finish and no more start. Dropping a run's future aborts its nodes.
#[derive(Clone)]
pub struct Team {
    plan: Arc<Plan>,
    pub(crate) nodes: Arc<[Arc<dyn Node>]>,
}

/// How a run ended, and what its nodes answered.
#[derive(Debug, Clone)]
pub struct TeamOutcome {
    /// Why the run is not complete, or `None` if it is.
    pub stop: Option<TeamStop>,
    /// The answer of each node whose answer went to no other. Several are labelled with their nodes.
    pub text: String,
    /// The latest answer of each node that has one.
    pub results: BTreeMap<String, Arc<str>>,
    /// The nodes in the order in which they completed, before any resume too.
    pub order: Vec<String>,
    /// What has been consumed under the [`Run`].
    pub spend: Spend,
    /// What [`Team::resume`] needs.
    pub journal: Journal,
}

impl TeamOutcome {
    /// The team's answer, or why there is none.
    pub fn answer(&self) -> Result<&str, TeamStop> {
        self.stop.clone().map_or(Ok(&self.text), Err)
    }
}

impl Team {
    /// Runs the team on a task, with a journal in memory. Only a workflow's task may be blank.
    pub async fn invoke(&self, task: impl Into<String>, run: &Run) -> Result<TeamOutcome, TeamError> {
        self.start(vec![Block::Text(task.into())], &Journal::default(), run).await
    }

    /// Runs the team on a task, and records each node's outcome in `journal`, which must be empty.
    pub async fn start(
        &self,
        task: Vec<Block>,
        journal: &Journal,
        run: &Run,
    ) -> Result<TeamOutcome, TeamError> {
        let mut records = journal.claim()?;
        if !records.list.is_empty() {
            return Err(TeamError::AlreadyStarted);
        }
        let has_assignments = self.plan.nodes.iter().any(|place| !place.assignment.trim().is_empty());
        if task.iter().all(Block::is_blank) && !has_assignments {
            return Err(TeamError::EmptyTask);
        }
        let (scheduler, record) = Scheduler::begin(self.plan.clone(), task);
        records.append(record).await?;
        self.drive(scheduler, &mut records, journal, run).await
    }

    /// Goes on with a run that was interrupted, stopped, failed or died with its process. No node that has
    /// completed runs again. `responses` answer some or all of its interrupts, by id.
    pub async fn resume(
        &self,
        responses: Vec<(String, Value)>,
        journal: &Journal,
        run: &Run,
    ) -> Result<TeamOutcome, TeamError> {
        let mut records = journal.claim()?;
        let mut scheduler = Scheduler::replay(self.plan.clone(), &records.list)?;
        let record = scheduler.resume(responses)?;
        if scheduler.stop().is_some() {
            records.append(record).await?;
        }
        self.drive(scheduler, &mut records, journal, run).await
    }

    /// The team as a Mermaid flowchart, nested teams included.
    pub fn to_mermaid(&self) -> String {
        mermaid::render(self)
    }

    /// What a [`Scheduler`] needs.
    pub fn plan(&self) -> &Arc<Plan> {
        &self.plan
    }

    /// The node with this id.
    pub fn node(&self, id: &str) -> Option<&Arc<dyn Node>> {
        self.nodes.get(self.plan.position(id)?)
    }

    pub(crate) fn new(plan: Plan, nodes: Vec<Arc<dyn Node>>) -> Result<Self, BuildError> {
        for (place, node) in plan.nodes.iter().zip(&nodes) {
            node.check().map_err(|cause| BuildError::Unfit(place.id.clone(), cause))?;
        }
        Ok(Self { plan: Arc::new(plan), nodes: nodes.into() })
    }

    async fn drive(
        &self,
        scheduler: Scheduler,
        records: &mut Records,
        journal: &Journal,
        run: &Run,
    ) -> Result<TeamOutcome, TeamError> {
        let kind = if self.plan.kind == Kind::Graph { "graph" } else { "swarm" };
        let span = run.begin(Work::Team { kind, task: &scheduler.task });
        let outcome = self.run_nodes(scheduler, records, journal, &span).await;
        match outcome.as_ref().map(TeamOutcome::answer) {
            Ok(Ok(text)) => span.end(Done::Team(Ok(text))),
            Ok(Err(TeamStop::Cancelled | TeamStop::Interrupted(_))) => {}
            Ok(Err(stop)) => span.end(Done::Team(Err(&stop.to_string()))),
            Err(error) => span.end(Done::Team(Err(&error.to_string()))),
        }
        outcome
    }

    async fn run_nodes(
        &self,
        mut scheduler: Scheduler,
        records: &mut Records,
        journal: &Journal,
        outer: &Run,
    ) -> Result<TeamOutcome, TeamError> {
        let mut run = outer.clone();
        run.cancel = outer.cancel.child_token();
        let mut deadline = pin!(sleep(self.plan.limits.timeout));
        let mut running = JoinSet::new();
        loop {
            if run.cancel.is_cancelled() {
                scheduler.halt(TeamStop::Cancelled);
            }
            while let Some(call) = scheduler.next_call() {
                let (step, id) = (call.step, &call.node);
                run.emit(Event::NodeStarted { node: id.clone(), visit: call.visit });
                let node = self.node(id).ok_or(TeamError::Inconsistent)?.clone();
                let folder = records.folder.as_ref().map(|folder| folder.of_step(step));
                let (mut cx, timeout) =
                    (NodeContext { run: run.nested(id), folder }, self.plan.node_timeout(id));
                cx.run.can_pause = run.can_pause;
                running.spawn(async move { (step, supervise(&*node, call, &cx, timeout).await) });
            }
            let joined = tokio::select! {
                biased;
                () = &mut deadline, if !run.cancel.is_cancelled() => {
                    scheduler.halt(TeamStop::TimedOut);
                    run.cancel.cancel();
                    continue;
                }
                joined = running.join_next() => joined,
            };
            if run.cancel.is_cancelled() {
                scheduler.halt(TeamStop::Cancelled);
            }
            let Some(joined) = joined else { break };
            // A node's panic is caught inside its task, so only a runtime that shuts down ends one early.
            let Ok((step, outcome)) = joined else {
                run.cancel.cancel();
                continue;
            };
            let record = scheduler.finish(step, outcome)?;
            let events = self.events(&record);
            records.append(record).await?;
            events.into_iter().for_each(|event| run.emit(event));
        }
        Ok(TeamOutcome {
            stop: scheduler.stop(),
            text: scheduler.text(),
            results: scheduler.results().map(|(id, text)| (id.to_owned(), text.clone())).collect(),
            order: scheduler.order().map(String::from).collect(),
            spend: run.spend(),
            journal: journal.clone(),
        })
    }

    fn events(&self, record: &Record) -> Vec<Event> {
        let Entry::Finished { node, outcome, taken, .. } = &record.0 else { return Vec::new() };
        let text = match &outcome.status {
            NodeStatus::Failed(error) => error.clone(),
            _ => outcome.text.to_string(),
        };
        let stopped = Event::NodeStopped { node: node.clone(), status: outcome.status.name().into(), text };
        let handoff = outcome.handoff.iter().filter(|_| outcome.status == NodeStatus::Completed);
        let targets = taken.iter().map(|&edge| &self.plan.nodes[self.plan.edges[edge].to].id);
        let targets = targets.chain(handoff.map(|handoff| &handoff.to));
        [stopped]
            .into_iter()
            .chain(targets.map(|to| Event::Handoff { from: node.clone(), to: to.clone() }))
            .collect()
    }
}

impl fmt::Debug for Team {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Team").field(&self.plan.shape()).finish()
    }
}

#[async_trait]
impl Node for Team {
    /// Each visit is a new run. Its records go to the outer team's storage, or else into the outcome.
    async fn run(&self, call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        let journal = match (&cx.folder, call.saved.last().filter(|_| call.resumed)) {
            (Some(folder), _) => Journal::load(folder.clone()).await?,
            (None, Some(saved)) => Journal::of(Versioned::read(saved)?),
            (None, None) => Journal::default(),
        };
        let ended = if journal.task().await.is_none() {
            self.start(call.prompt(), &journal, &cx.run).await?
        } else {
            // Some may have been used before the run last stopped.
            let open = Scheduler::replay(self.plan.clone(), &journal.claim()?.list)?.interrupts();
            let mut responses = call.responses;
            responses.retain(|(id, _)| open.iter().any(|interrupt| interrupt.id == *id));
            self.resume(responses, &journal, &cx.run).await?
        };
        let status = match ended.stop {
            None => return Ok(ended.text.into()),
            Some(TeamStop::Interrupted(interrupts)) => NodeStatus::Interrupted(interrupts),
            Some(TeamStop::Cancelled) => NodeStatus::Stopped(StopReason::Cancelled),
            Some(TeamStop::NodeStopped { reason, .. }) => NodeStatus::Stopped(reason),
            Some(stop) => NodeStatus::Failed(stop.to_string()),
        };
        let records = journal.claim()?;
        let saved = cx.folder.is_none().then(|| Arc::new(json!(Versioned::new(&records.list))));
        Ok(NodeOutcome { saved, ..NodeOutcome::of(status) })
    }

    fn as_team(&self) -> Option<&Team> {
        Some(self)
    }
}

/// Runs a node until it ends, or until it has ignored a cancel or its time limit for too long.
async fn supervise(
    node: &dyn Node,
    call: NodeCall,
    cx: &NodeContext,
    timeout: Option<Duration>,
) -> NodeOutcome {
    // If this task is aborted, whatever the node has started must end too.
    let _cancel = cx.run.cancel.clone().drop_guard();
    let mut work = pin!(attempt(node, call, cx));
    let cause = tokio::select! {
        biased;
        outcome = &mut work => return outcome,
        () = cx.run.cancel.cancelled() => NodeStatus::Stopped(StopReason::Cancelled),
        () = sleep(timeout) => NodeStatus::TimedOut,
    };
    cx.run.cancel.cancel();
    match tokio::time::timeout(CANCEL_GRACE, work).await {
        Ok(outcome) if matches!(outcome.status, NodeStatus::Completed | NodeStatus::Interrupted(_)) => {
            outcome
        }
        Ok(outcome) => NodeOutcome { status: cause, ..outcome },
        Err(_) => NodeOutcome::of(cause),
    }
}

async fn sleep(duration: Option<Duration>) {
    match duration {
        Some(duration) => tokio::time::sleep(duration).await,
        None => std::future::pending().await,
    }
}
