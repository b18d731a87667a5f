//! What a worker can run, by name.

use std::collections::BTreeMap;
use std::sync::Arc;

use strands_multiagent::Node;

use crate::{Error, Masker};

/// Agents and teams by name, each with its models, tools and sandbox. The workers of one task queue must
/// all register the same.
#[derive(Clone, Default)]
pub struct Registry {
    nodes: BTreeMap<String, Arc<dyn Node>>,
    pub(crate) masker: Option<Masker>,
}

impl Registry {
    /// An empty registry.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds an [`AgentBuilder`](strands_core::AgentBuilder) or a [`Team`](strands_multiagent::Team). Any other
    /// node, here or in a team, runs as one activity, at most once.
    ///
    /// An agent's hooks and middleware and a graph's conditions are workflow code: they run again on a replay,
    /// so they must not read a clock, draw random numbers or do I/O.
    pub fn register(mut self, name: impl Into<String>, node: impl Node + 'static) -> Result<Self, Error> {
        let name = name.into();
        node.check().map_err(|cause| Error::Register(name.clone(), cause))?;
        match self.nodes.insert(name.clone(), Arc::new(node)) {
            Some(_) => Err(Error::Register(name, "the name is taken".into())),
            None => Ok(self),
        }
    }

    /// Masks what `masker` knows in the agents' tool results and model errors before Temporal or a model sees
    /// them, and refuses a call that would write a mask back. A hook could not: it gets a result from the history.
    pub fn masking(self, masker: Masker) -> Self {
        Self { masker: Some(masker), ..self }
    }

    /// The registered names, sorted.
    pub fn names(&self) -> Vec<&str> {
        self.nodes.keys().map(String::as_str).collect()
    }

    pub(crate) fn find(&self, path: &[String]) -> Result<&dyn Node, String> {
        let found = path.split_first().and_then(|(name, ids)| {
            ids.iter().try_fold(self.nodes.get(name)?, |node, id| node.as_team()?.node(id))
        });
        found.map(|node| &**node).ok_or_else(|| {
            format!("the worker has nothing called `{}`; it has {}", path.join("/"), self.names().join(", "))
        })
    }
}
