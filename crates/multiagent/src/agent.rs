//! An agent as a node. Each run builds a new one, and what it saves is the changes to its conversation.

use std::io;
use std::sync::{Arc, Mutex};

use serde::Deserialize;
use serde_json::{Map, Value, json};
use strands_core::hook::{AfterTools, HookResult, Scope};
use strands_core::text::error_chain;
use strands_core::{
    Access, AgentBuilder, Block, BoxError, Change, Conversation, Hook, Message, Outcome, Recorder, Role,
    Start, StopReason, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, lock, parse_input,
};

use crate::{Handoff, Node, NodeCall, NodeContext, NodeOutcome, NodeStatus, Peer, TeamError};

/// The handoff is kept with the conversation, since another call of the same reply may pause the agent.
const HANDOFF_KEY: &str = "strands.handoff";
const ANSWER_AGAIN: &str = "Your last reply was cut short, and nobody has seen it. Go on with the task, and then \
                            give your whole answer from its start, briefly enough to finish it.";

#[async_trait]
impl Node for AgentBuilder {
    async fn run(&self, call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        let mut conversation = Conversation::default();
        for saved in &call.saved {
            for change in Vec::<Change>::deserialize(&**saved)? {
                conversation.apply(change)?;
            }
        }
        let (changes, state) = (Arc::<Changes>::default(), conversation.state().clone());
        conversation.record_to(changes.clone());
        let mut builder = self.clone();
        if !call.peers.is_empty() {
            builder = builder.tool(HandoffTool::new(&call.peers)).hook(EndAfterHandoff);
        }
        let mut agent = builder.build();
        agent.replace_conversation(conversation);

        let open = agent.interrupts();
        let start = if !open.is_empty() {
            let is_open = |(id, _): &(String, Value)| open.iter().any(|interrupt| interrupt.id == *id);
            Start::Answers(call.responses.into_iter().filter(is_open).collect())
        } else if call.resumed {
            // Only its last reply is passed on, so one that merely went on would lack its beginning.
            let was_cut =
                |last: &Arc<Message>| last.role == Role::Assistant && last.tool_uses().next().is_none();
            let cut = agent.conversation().messages().last().filter(|last| was_cut(last));
            Start::Input(cut.map(|_| Block::injected("team", ANSWER_AGAIN)).into_iter().collect())
        } else {
            if !state.get(HANDOFF_KEY).is_null() {
                state.set(HANDOFF_KEY, Value::Null);
            }
            let prompt = call.prompt();
            if prompt.iter().all(Block::is_blank) {
                return Err(TeamError::EmptyTask.into());
            }
            Start::Input(prompt)
        };
        let mut outcome = match agent.start(start, &cx.run).await {
            Ok(Outcome { stop_reason: StopReason::EndTurn | StopReason::StopSequence, text }) => {
                let handoff = Option::<HandoffInput>::deserialize(state.get(HANDOFF_KEY))?;
                let handoff = handoff.map(|input| Handoff { to: input.agent_name, context: input.context });
                NodeOutcome { handoff, ..text.into() }
            }
            Ok(Outcome { stop_reason: StopReason::Interrupt, .. }) => {
                NodeOutcome::of(NodeStatus::Interrupted(agent.interrupts()))
            }
            Ok(Outcome { stop_reason, text }) => {
                NodeOutcome { status: NodeStatus::Stopped(stop_reason), ..text.into() }
            }
            Err(error) => NodeOutcome::of(NodeStatus::Failed(error_chain(&error))),
        };
        let changes = lock(&changes.0);
        // Unless the input is among the changes, a resumed run must give it again.
        let has_begun = call.resumed || changes.iter().any(|change| matches!(change, Change::Message(_)));
        if has_begun && (call.remember || outcome.status != NodeStatus::Completed) {
            outcome.saved = Some(Arc::new(json!(*changes)));
        }
        Ok(outcome)
    }

    fn as_agent(&self) -> Option<&AgentBuilder> {
        Some(self)
    }
}

#[derive(Default)]
struct Changes(Mutex<Vec<Change>>);

#[async_trait]
impl Recorder for Changes {
    async fn record(&self, change: &Change) -> io::Result<()> {
        lock(&self.0).push(change.clone());
        Ok(())
    }
}

#[derive(Deserialize, schemars::JsonSchema)]
struct HandoffInput {
    agent_name: String,
    /// What you did, and what that agent should do. It sees nothing else of your work.
    message: String,
    /// Facts for every later agent.
    #[serde(default)]
    context: Map<String, Value>,
}

struct HandoffTool {
    spec: ToolSpec,
    peers: Vec<String>,
}

impl HandoffTool {
    fn new(peers: &[Peer]) -> Self {
        let list: String = peers.iter().map(|peer| format!("\n{}: {}", peer.id, peer.description)).collect();
        let description = format!(
            "End your turn and pass the task to another agent. If the task is done, answer instead. Agents:{list}"
        );
        let mut spec = ToolSpec::of::<HandoffInput>("handoff_to_agent", description);
        let peers: Vec<_> = peers.iter().map(|peer| peer.id.clone()).collect();
        spec.input_schema.edit_properties(|properties| properties["agent_name"]["enum"] = json!(peers));
        Self { spec, peers }
    }
}

#[async_trait]
impl Tool for HandoffTool {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    fn access(&self, _: &Value) -> Access {
        Access::Internal
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let HandoffInput { agent_name, message, .. } = parse_input(&input)?;
        if !self.peers.contains(&agent_name) {
            let peers = self.peers.join(", ");
            return Err(ToolError(format!(
                "you cannot hand the task to `{agent_name}`; choose from {peers}"
            )));
        }
        if message.trim().is_empty() {
            return Err(ToolError::new("`message` is empty"));
        }
        cx.state.update(HANDOFF_KEY, |slot| match slot {
            Value::Null => {
                *slot = input;
                Ok(format!("Handed to {agent_name}.").into())
            }
            _ => Err(ToolError::new("you have already handed the task on")),
        })
    }
}

struct EndAfterHandoff;

#[async_trait]
impl Hook for EndAfterHandoff {
    async fn after_tools(&self, cx: &mut Scope<'_>, event: &mut AfterTools) -> HookResult {
        if let Some(message) = cx.agent.conversation().state().get(HANDOFF_KEY)["message"].as_str() {
            event.end_turn = Some(message.to_owned());
        }
        Ok(())
    }
}
