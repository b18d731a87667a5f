//! Code that runs before and after each node of a team.

use std::sync::Arc;

use strands_core::{BoxError, Run, async_trait};

use crate::{Node, NodeCall, NodeContext, NodeOutcome, Team};

/// Code that runs around each node, again whenever the node is resumed. An error fails the node.
#[allow(unused_variables)]
#[async_trait]
pub trait NodeHook: Send + Sync {
    /// Can change the call. If it gives an outcome, such as an answer or [`NodeOutcome::pause`], that stands for
    /// the node, and neither the node nor [`NodeHook::after_node`] runs.
    async fn before_node(&self, run: &Run, call: &mut NodeCall) -> Result<Option<NodeOutcome>, BoxError> {
        Ok(None)
    }

    /// Can change the outcome before it is recorded. It also sees a node that paused, failed or panicked.
    async fn after_node(
        &self,
        run: &Run,
        call: &NodeCall,
        outcome: &mut NodeOutcome,
    ) -> Result<(), BoxError> {
        Ok(())
    }
}

impl Team {
    /// Adds a hook, outside any that was added before. To it, a nested team is one node.
    #[must_use]
    pub fn hook(mut self, hook: impl NodeHook + 'static) -> Self {
        let hook: Arc<dyn NodeHook> = Arc::new(hook);
        let wrap = |node: &Arc<dyn Node>| {
            Arc::new(Hooked { node: node.clone(), hook: hook.clone() }) as Arc<dyn Node>
        };
        self.nodes = self.nodes.iter().map(wrap).collect();
        self
    }
}

struct Hooked {
    node: Arc<dyn Node>,
    hook: Arc<dyn NodeHook>,
}

#[async_trait]
impl Node for Hooked {
    async fn run(&self, mut call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        if let Some(outcome) = self.hook.before_node(&cx.run, &mut call).await? {
            return Ok(outcome);
        }
        let mut outcome = crate::node::attempt(&*self.node, call.clone(), cx).await;
        self.hook.after_node(&cx.run, &call, &mut outcome).await?;
        Ok(outcome)
    }

    fn as_team(&self) -> Option<&Team> {
        self.node.as_team()
    }
}
