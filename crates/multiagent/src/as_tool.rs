//! Agents as tools: a coordinator stays in control and calls specialists.

use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::hook::{AfterTools, HookResult, Scope};
use strands_core::{
    Access, Block, Hook, Interrupt, State, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, ToolStatus,
    ToolUse, async_trait, parse_input,
};
use tokio::sync::Mutex;

use crate::node::attempt;
use crate::{Node, NodeCall, NodeContext, NodeStatus, TeamStop};

/// Offers an agent, a team or any other [`Node`] as a tool with one parameter, `input`.
///
/// The specialist shares its caller's budget and cancellation, and its events are nested in the call. If it
/// pauses for a response, so does its caller. The caller's interventions judge this call, and not the calls
/// that the specialist makes: give it interventions of its own.
#[derive(Clone)]
pub struct AgentTool {
    spec: ToolSpec,
    node: Arc<dyn Node>,
    access: Access,
    /// With a preserved context, calls take turns.
    turn: Option<Arc<Mutex<()>>>,
}

#[derive(Deserialize, schemars::JsonSchema)]
struct Input {
    /// The request. The agent sees nothing of this conversation.
    input: String,
}

/// A call that waits for responses. It is kept with the caller's conversation.
#[derive(Default, Serialize, Deserialize)]
struct Paused {
    saved: Vec<Arc<Value>>,
    open: Vec<Interrupt>,
    responses: Vec<(String, Value)>,
    round: u32,
}

impl AgentTool {
    /// A tool whose every call starts the specialist afresh.
    pub fn new(name: &str, description: &str, node: impl Node + 'static) -> Self {
        Self {
            spec: ToolSpec::of::<Input>(name, description),
            node: Arc::new(node),
            access: Access::External,
            turn: None,
        }
    }

    /// Lets the specialist remember its earlier calls. That memory is saved with the caller's conversation.
    pub fn preserve_context(self) -> Self {
        Self { turn: Some(Arc::default()), ..self }
    }

    /// Declares that the call needs no permission, because each call that the specialist makes is judged.
    pub fn internal(self) -> Self {
        Self { access: Access::Internal, ..self }
    }

    /// A hook for the caller. With it, the specialist's answer is the final one, if the reply made no other
    /// call and this one succeeded.
    pub fn delegation(&self) -> impl Hook + 'static {
        Delegation(self.spec.name.clone())
    }

    /// One key for each entry, so that a call records only what is new.
    fn memory_key(&self, index: usize) -> String {
        format!("strands.agentTool.{}.{index}", self.spec.name)
    }

    fn memory(&self, state: &State) -> Vec<Arc<Value>> {
        (0..)
            .map(|index| state.get(&self.memory_key(index)))
            .take_while(|entry| !entry.is_null())
            .map(Arc::new)
            .collect()
    }
}

#[async_trait]
impl Tool for AgentTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn access(&self, _: &Value) -> Access {
        self.access.clone()
    }

    fn handles_cancel(&self) -> bool {
        true
    }

    fn check(&self) -> Result<(), String> {
        self.node.check()
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let Input { input } = parse_input(&input)?;
        if input.trim().is_empty() {
            return Err(ToolError::new("`input` is empty"));
        }
        let (_turn, memory) = match &self.turn {
            Some(turn) => (Some(turn.lock().await), self.memory(&cx.state)),
            None => (None, Vec::new()),
        };
        let pause_key = format!("strands.agentTool.paused.{}", cx.tool_use_id);
        let mut paused = Option::<Paused>::deserialize(cx.state.get(&pause_key))?.unwrap_or_default();
        let mut inner = NodeContext::new(cx.run.nested(&cx.tool_use_id));
        inner.run.can_pause = cx.run.can_pause && !cx.nested;
        let _cancel = inner.run.cancel.clone().drop_guard();

        let outcome = loop {
            paused.ask(&cx)?;
            let call = NodeCall {
                node: self.spec.name.clone(),
                saved: memory.iter().chain(&paused.saved).cloned().collect(),
                resumed: !paused.saved.is_empty(),
                responses: paused.responses.clone(),
                remember: self.turn.is_some(),
                ..NodeCall::new(vec![Block::Text(input.clone())])
            };
            let mut outcome = attempt(&*self.node, call, &inner).await;
            paused.saved.extend(outcome.saved.take());
            match outcome.status {
                NodeStatus::Interrupted(open) if !open.is_empty() => {
                    (paused.open, paused.round) = (open, paused.round + 1);
                    cx.state.set(&pause_key, json!(paused));
                }
                _ => break outcome,
            }
        };
        if paused.round > 0 {
            cx.state.set(&pause_key, Value::Null);
        }
        let node = self.spec.name.clone();
        let stop = match outcome.status {
            NodeStatus::Completed => {
                for (index, entry) in paused.saved.iter().enumerate().filter(|_| self.turn.is_some()) {
                    cx.state.set(&self.memory_key(memory.len() + index), Value::clone(entry));
                }
                return Ok(outcome.text.to_string().into());
            }
            NodeStatus::Stopped(reason) => TeamStop::NodeStopped { node, reason },
            NodeStatus::TimedOut => TeamStop::NodeTimedOut(node),
            NodeStatus::Failed(error) => TeamStop::NodeFailed { node, error },
            NodeStatus::Interrupted(_) => {
                TeamStop::NodeFailed { node, error: "it paused without an interrupt".into() }
            }
        };
        Err(ToolError(format!("{stop}\n{}", outcome.text).trim_end().into()))
    }
}

impl Paused {
    /// Puts every open question to the caller's user, and fails unless all have responses.
    fn ask(&mut self, cx: &ToolContext) -> Result<(), ToolError> {
        // Numbered, so that a question that is asked again does not get its old answer.
        let ask = |(index, open): (usize, &Interrupt)| {
            let name = format!("{}#{}.{}", open.name, self.round, index + 1);
            cx.interrupt(&name, open.reason.clone()).map(|response| (open.id.clone(), response))
        };
        let asked: Vec<_> = self.open.iter().enumerate().map(ask).collect();
        for answered in asked {
            let (id, response) = answered?;
            self.responses.retain(|(earlier, _)| *earlier != id);
            self.responses.push((id, response));
        }
        Ok(())
    }
}

struct Delegation(String);

#[async_trait]
impl Hook for Delegation {
    async fn after_tools(&self, cx: &mut Scope<'_>, event: &mut AfterTools) -> HookResult {
        if let [.., reply, results] = cx.agent.conversation().messages()
            && let [ToolUse { name, .. }] = reply.tool_uses().collect::<Vec<_>>()[..]
            && *name == self.0
            && let Some(result) = results.tool_results().find(|result| result.status == ToolStatus::Success)
        {
            event.end_turn = Some(result.text());
        }
        Ok(())
    }
}
