//! Which nodes of a graph are due, as answers travel along its edges.
//!
//! A node's forward edges and its back edges are two separate gates, since a loop's head must not wait for
//! the loop's end on the way in. A gate opens when all of its edges have an answer or are dead. An edge is
//! dead if its source runs at most once and did not take it. What a loop will still send cannot be known, so
//! a gate that is partly full opens when nothing else is left to do, the most upstream one first.

use std::collections::BTreeSet;
use std::sync::Arc;

use crate::{Join, Plan, Upstream};

pub(super) struct Routing {
    /// The latest answer on each edge, and whether its target has yet to get it.
    answers: Vec<(Option<Arc<str>>, bool)>,
    /// A node's forward gate is at twice its index, and its back gate follows.
    gates: Vec<Gate>,
    /// The gates that hold an answer, by rank.
    filling: BTreeSet<(usize, usize)>,
}

#[derive(Clone, Default)]
struct Gate {
    live_edges: usize,
    fresh_answers: usize,
    rank: usize,
}

impl Routing {
    pub(super) fn new(plan: &Plan) -> Self {
        let mut gates = vec![Gate::default(); 2 * plan.nodes.len()];
        for (index, edge) in plan.edges.iter().enumerate() {
            let gate = &mut gates[gate_of(plan, index)];
            gate.live_edges += 1;
            // A back gate comes just after the last node that feeds it.
            let rank =
                if edge.is_back { 2 * plan.nodes[edge.from].rank + 1 } else { 2 * plan.nodes[edge.to].rank };
            gate.rank = gate.rank.max(rank);
        }
        Self { answers: vec![(None, false); plan.edges.len()], gates, filling: BTreeSet::new() }
    }

    /// Sends an answer along the `taken` edges, which are sorted. Returns the nodes that may have become due.
    pub(super) fn send(&mut self, plan: &Plan, node: usize, text: &Arc<str>, taken: &[usize]) -> Vec<usize> {
        let (mut touched, mut dead) = (vec![node], Vec::new());
        for &edge in &plan.nodes[node].outgoing {
            let (answer, is_fresh) = &mut self.answers[edge];
            if taken.binary_search(&edge).is_ok() {
                let gate = gate_of(plan, edge);
                *answer = Some(text.clone());
                self.gates[gate].fresh_answers += usize::from(!std::mem::replace(is_fresh, true));
                self.filling.insert((self.gates[gate].rank, gate));
                touched.push(plan.edges[edge].to);
            } else if !plan.nodes[node].repeats {
                dead.push(edge);
            } else if !*is_fresh {
                *answer = None;
            }
        }
        while let Some(edge) = dead.pop() {
            let (gate, target) = (&mut self.gates[gate_of(plan, edge)], plan.edges[edge].to);
            gate.live_edges -= 1;
            if gate.live_edges == 0 && plan.entries.binary_search(&target).is_err() {
                dead.extend(plan.nodes[target].outgoing.iter().filter(|&&edge| !plan.edges[edge].is_back));
            }
            touched.push(target);
        }
        touched
    }

    pub(super) fn is_due(&self, plan: &Plan, node: usize) -> bool {
        self.gates[2 * node..][..2].iter().any(|gate| {
            gate.fresh_answers > 0
                && (plan.nodes[node].join == Join::Any || gate.fresh_answers >= gate.live_edges)
        })
    }

    /// The node to run when nothing else is left to do.
    pub(super) fn first_waiting(&self) -> Option<usize> {
        self.filling.first().map(|(_, gate)| gate / 2)
    }

    /// Empties a node's gates, and returns its inputs.
    pub(super) fn take(&mut self, plan: &Plan, node: usize) -> Vec<Upstream> {
        for gate in [2 * node, 2 * node + 1] {
            self.gates[gate].fresh_answers = 0;
            self.filling.remove(&(self.gates[gate].rank, gate));
        }
        let input = |&edge: &usize| {
            let (answer, is_fresh) = &mut self.answers[edge];
            *is_fresh = false;
            Some(Upstream { text: answer.clone()?, node: plan.nodes[plan.edges[edge].from].id.clone() })
        };
        plan.nodes[node].incoming.iter().filter_map(input).collect()
    }
}

fn gate_of(plan: &Plan, edge: usize) -> usize {
    2 * plan.edges[edge].to + usize::from(plan.edges[edge].is_back)
}
