//! The checked shape of a team: what the scheduler needs, without the nodes themselves.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use strands_core::text::clip;

use crate::{BuildError, Join};

const MAX_ID_CHARS: usize = 64;
const IDS_IN_AN_ERROR: usize = 10;

/// Bounds on one start or resume of a team. Tokens, turns and cost are bounded by the
/// [`Run`](strands_core::Run), which all nodes share.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct TeamLimits {
    /// How many nodes may start. The default is 20 in a swarm, ten for each node (at least 100) in a graph
    /// with a cycle, and no limit otherwise.
    pub max_node_runs: Option<u64>,
    /// How many nodes may run at once. By default, all that are ready.
    pub max_concurrency: Option<usize>,
    /// How long the whole run may take.
    pub timeout: Option<Duration>,
    /// How long one run of a node may take.
    pub node_timeout: Option<Duration>,
}

/// The nodes' ids, the edges and the limits of a [`Team`](crate::Team).
pub struct Plan {
    pub(crate) kind: Kind,
    pub(crate) nodes: Vec<Place>,
    pub(crate) edges: Vec<Edge>,
    pub(crate) entries: Vec<usize>,
    pub(crate) limits: TeamLimits,
    pub(crate) reset_on_revisit: bool,
    index: HashMap<String, usize>,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Kind {
    Graph,
    /// The run stops if the last `window` runs had fewer than `distinct` agents.
    Swarm {
        window: usize,
        distinct: usize,
    },
}

/// A node's place in the plan.
#[derive(Default)]
pub(crate) struct Place {
    pub(crate) id: String,
    pub(crate) description: String,
    pub(crate) assignment: String,
    pub(crate) join: Join,
    pub(crate) priority: i32,
    pub(crate) timeout: Option<Duration>,
    pub(crate) incoming: Vec<usize>,
    pub(crate) outgoing: Vec<usize>,
    /// Whether it can run more than once.
    pub(crate) repeats: bool,
    /// Lower than that of every node downstream, back edges aside.
    pub(crate) rank: usize,
}

pub(crate) struct Edge {
    pub(crate) from: usize,
    pub(crate) to: usize,
    pub(crate) condition: Option<Condition>,
    /// Whether it closes a loop.
    pub(crate) is_back: bool,
}

#[derive(Clone)]
pub(crate) struct Condition {
    pub(crate) label: String,
    pub(crate) holds: Arc<dyn Fn(&Results<'_>) -> bool + Send + Sync>,
}

/// What an edge's condition can look at.
pub struct Results<'a> {
    pub(crate) plan: &'a Plan,
    pub(crate) source: usize,
    pub(crate) latest: &'a dyn Fn(usize) -> (Option<&'a str>, u32),
}

impl Results<'_> {
    /// The answer that the edge's source has just given.
    pub fn text(&self) -> &str {
        (self.latest)(self.source).0.unwrap_or_default()
    }

    /// The latest answer of a node, if it has one.
    pub fn text_of(&self, node: &str) -> Option<&str> {
        (self.latest)(self.plan.position(node)?).0
    }

    /// How many times a node has completed.
    pub fn visits(&self, node: &str) -> u32 {
        self.plan.position(node).map_or(0, |node| (self.latest)(node).1)
    }
}

impl Plan {
    /// The limits, with the defaults filled in.
    pub fn limits(&self) -> TeamLimits {
        self.limits
    }

    /// How long a run of this node may take.
    pub fn node_timeout(&self, node: &str) -> Option<Duration> {
        self.nodes[self.position(node)?].timeout.or(self.limits.node_timeout)
    }

    pub(crate) fn new(kind: Kind, nodes: Vec<Place>, limits: TeamLimits) -> Result<Self, BuildError> {
        if nodes.is_empty() {
            return Err(BuildError::Empty);
        }
        if limits.max_concurrency == Some(0) || limits.max_node_runs == Some(0) {
            return Err(BuildError::BadLimit("a limit on node runs or concurrency must be at least 1"));
        }
        let mut index = HashMap::with_capacity(nodes.len());
        for (position, Place { id, .. }) in nodes.iter().enumerate() {
            let is_legal = |c: char| c.is_alphanumeric() || matches!(c, '_' | '-' | '.');
            if !(1..=MAX_ID_CHARS).contains(&id.chars().count()) || !id.chars().all(is_legal) {
                return Err(BuildError::BadId(clip(id, MAX_ID_CHARS).into_owned()));
            }
            if index.insert(id.clone(), position).is_some() {
                return Err(BuildError::DuplicateNode(id.clone()));
            }
        }
        Ok(Self {
            kind,
            nodes,
            edges: Vec::new(),
            entries: Vec::new(),
            limits,
            reset_on_revisit: false,
            index,
        })
    }

    pub(crate) fn position(&self, id: &str) -> Option<usize> {
        self.index.get(id).copied()
    }

    /// The node called `id`. `place` says who asks.
    pub(crate) fn find(&self, id: &str, place: impl FnOnce() -> String) -> Result<usize, BuildError> {
        self.position(id).ok_or_else(|| {
            let ids: Vec<_> = self.nodes.iter().take(IDS_IN_AN_ERROR).map(|node| node.id.as_str()).collect();
            let known = ids.join(", ") + if self.nodes.len() > ids.len() { ", …" } else { "" };
            BuildError::UnknownNode { id: id.to_owned(), place: place(), known }
        })
    }

    pub(crate) fn connect(&mut self, from: usize, to: usize, condition: Option<Condition>) {
        self.nodes[from].outgoing.push(self.edges.len());
        self.nodes[to].incoming.push(self.edges.len());
        self.edges.push(Edge { from, to, condition, is_back: false });
    }

    /// Finds the entries if none is named, the loops, and an order for the nodes.
    pub(crate) fn analyse(&mut self) -> Result<(), BuildError> {
        let mut pairs = HashSet::with_capacity(self.edges.len());
        if let Some(edge) = self.edges.iter().find(|edge| !pairs.insert((edge.from, edge.to))) {
            let [from, to] = [edge.from, edge.to].map(|node| self.nodes[node].id.clone());
            return Err(BuildError::DuplicateEdge(from, to));
        }
        if self.entries.is_empty() {
            self.entries =
                (0..self.nodes.len()).filter(|&node| self.nodes[node].incoming.is_empty()).collect();
        }
        if self.entries.is_empty() {
            return Err(BuildError::NoEntry);
        }
        self.entries.sort_unstable();
        self.entries.dedup();

        let mut order = self.search()?;
        let component = self.components(&order);
        order.sort_by_key(|&node| component[node]);
        for (rank, &node) in order.iter().enumerate() {
            let place = &self.nodes[node];
            let mut incoming = place.incoming.iter().map(|&edge| &self.edges[edge]);
            let is_entry = self.entries.binary_search(&node).is_ok();
            let repeats = (place.join == Join::Any && incoming.len() > 1)
                || incoming.any(|edge| is_entry || edge.is_back || self.nodes[edge.from].repeats);
            (self.nodes[node].rank, self.nodes[node].repeats) = (rank, repeats);
        }
        if self.edges.iter().any(|edge| edge.is_back) {
            self.limits.max_node_runs.get_or_insert((10 * self.nodes.len() as u64).max(100));
        }
        Ok(())
    }

    /// One line for each entry, node and edge. A run can be resumed only while these stay the same.
    pub(crate) fn shape(&self) -> Vec<String> {
        let id = |node: usize| &self.nodes[node].id;
        let nodes = self.nodes.iter().map(|node| match (self.kind, node.join) {
            (Kind::Swarm { .. }, _) => format!("agent {}", node.id),
            (Kind::Graph, Join::All) => format!("node {}", node.id),
            (Kind::Graph, Join::Any) => format!("node {} (any)", node.id),
        });
        let edges = self.edges.iter().map(|edge| format!("edge {} -> {}", id(edge.from), id(edge.to)));
        nodes.chain(edges).chain(self.entries.iter().map(|&node| format!("entry {}", id(node)))).collect()
    }

    /// A depth-first search that marks back edges, and gives the nodes in reverse post-order.
    fn search(&mut self) -> Result<Vec<usize>, BuildError> {
        let (mut seen, mut on_path) = (vec![false; self.nodes.len()], vec![false; self.nodes.len()]);
        let (mut order, mut path) = (Vec::with_capacity(self.nodes.len()), Vec::new());
        for &entry in &self.entries {
            if !std::mem::replace(&mut seen[entry], true) {
                path.push((entry, self.nodes[entry].outgoing.iter()));
            }
            while let Some((node, edges)) = path.last_mut() {
                let next = edges.next();
                on_path[*node] = next.is_some();
                let Some(&edge) = next else {
                    order.extend(path.pop().map(|(node, _)| node));
                    continue;
                };
                let edge = &mut self.edges[edge];
                edge.is_back = on_path[edge.to];
                if !std::mem::replace(&mut seen[edge.to], true) {
                    path.push((edge.to, self.nodes[edge.to].outgoing.iter()));
                }
            }
        }
        match seen.iter().position(|seen| !seen) {
            Some(node) => Err(BuildError::Unreachable(self.nodes[node].id.clone())),
            None => Ok(order.into_iter().rev().collect()),
        }
    }

    /// Numbers each node's strongly connected component, upstream first (Kosaraju's second pass).
    fn components(&self, order: &[usize]) -> Vec<Option<usize>> {
        let (mut component, mut open) = (vec![None; order.len()], Vec::new());
        for (number, &root) in order.iter().enumerate() {
            open.push(root);
            while let Some(node) = open.pop() {
                if component[node].is_none() {
                    component[node] = Some(number);
                    open.extend(self.nodes[node].incoming.iter().map(|&edge| self.edges[edge].from));
                }
            }
        }
        component
    }
}
