//! A remote agent as a member of a team, and so as a tool.

use std::sync::Arc;

use serde::Deserialize;
use serde_json::json;
use strands_core::{BoxError, StopReason, async_trait};
use strands_multiagent::{AgentTool, Node, NodeCall, NodeContext, NodeOutcome, NodeStatus};

use super::{A2aAgent, A2aError, A2aReply};

impl A2aAgent {
    /// The agent as a tool for another. If it needs an answer, its caller pauses.
    pub fn into_tool(self, name: &str, description: &str) -> AgentTool {
        AgentTool::new(name, description, self)
    }
}

#[async_trait]
impl Node for A2aAgent {
    /// What it saves is where the remote conversation stands: the history stays with the remote agent.
    async fn run(&self, call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        let earlier = call.saved.last().map(|saved| A2aReply::deserialize(&**saved)).transpose()?;
        let replied = match earlier {
            Some(paused) if call.resumed && !paused.interrupts.is_empty() => {
                let mut answers = call.responses.clone();
                answers.retain(|(id, _)| paused.interrupts.iter().any(|open| open.id == *id));
                if answers.is_empty() { Ok(paused) } else { self.resume(&paused, &answers, &cx.run).await }
            }
            earlier => self.send(&call.prompt(), earlier.as_ref(), &cx.run).await,
        };
        let reply = match replied {
            Err(A2aError::Cancelled) => {
                return Ok(NodeOutcome::of(NodeStatus::Stopped(StopReason::Cancelled)));
            }
            other => other?,
        };
        let saved = Some(Arc::new(json!(reply)));
        let status = match reply.interrupts {
            interrupts if interrupts.is_empty() => NodeStatus::Completed,
            interrupts => NodeStatus::Interrupted(interrupts),
        };
        Ok(NodeOutcome { status, saved, ..NodeOutcome::from(reply.text) })
    }
}
