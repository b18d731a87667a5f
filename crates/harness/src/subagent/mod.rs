//! The `subagent` tool: a fresh agent with the same services, a narrower role and no session of its own.

mod definitions;

use std::collections::BTreeSet;
use std::sync::Arc;

pub(crate) use definitions::{Definitions, names_tool};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{
    Access, AgentBuilder, Block, Change, Conversation, Message, Outcome, Role as Speaker, Schema, StopReason,
    Tool, ToolContext, ToolError, ToolOutput, ToolSpec, async_trait, parse_input,
};

use crate::agents::Address;
use crate::assemble::{Role, assemble};
use crate::background::Tasks;
use crate::services::Services;

pub(crate) const NAME: &str = strands_context::SUBAGENT_SOURCE;
const GENERALIST: &str = "generalist";
const DEFAULT_MAX_DEPTH: u32 = 2;
const DESCRIPTION: &str = "Delegate a self-contained task to a new agent, to keep its work out of your context. Returns its final answer.";

#[derive(Deserialize, JsonSchema)]
struct Input {
    task: String,
    agent_type: Option<String>,
    instructions: Option<String>,
    /// Subset of your tools.
    tools: Option<BTreeSet<String>>,
    mcp_servers: Option<BTreeSet<String>>,
    /// What it sees of this conversation. Default none.
    #[serde(default)]
    context: Inherit,
    last_messages: Option<usize>,
}

#[derive(Default, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Inherit {
    #[default]
    None,
    All,
    NoTools,
}

struct Subagent {
    spec: ToolSpec,
    services: Arc<Services>,
    parent: Role,
    /// The parent's tools that a child can be given or denied.
    tools: BTreeSet<String>,
    mcp_servers: BTreeSet<String>,
    max_depth: u32,
}

/// Adds the tool. The tools that the agent has at this point are those that a child can be given.
pub(crate) fn install(agent: &mut AgentBuilder, services: &Arc<Services>, role: &Role) {
    let Some(config) = services.setup.profile.builtin_tools.subagent.0.as_ref().filter(|_| role.allows(NAME))
    else {
        return;
    };
    let own = agent.tools.iter().map(|tool| tool.spec().name.clone());
    let tools = own
        .chain([NAME, "web_search"].into_iter().filter(|name| role.allows(name)).map(String::from))
        .collect();
    let mcp_servers = services.mcp.names(role);

    let mut input_schema = Schema::shared::<Input>();
    input_schema.edit_properties(|properties| {
        properties["tools"].as_object_mut().map(|schema| schema.shift_remove("uniqueItems"));
        if mcp_servers.is_empty() {
            properties.shift_remove("mcp_servers");
        } else {
            properties["mcp_servers"] =
                json!({"type": "array", "items": {"type": "string", "enum": mcp_servers}});
        }
        if services.subagents.is_empty() {
            properties.shift_remove("agent_type");
        } else {
            let types = format!("{GENERALIST} (default){}", services.subagents.describe());
            properties["agent_type"]["description"] = types.into();
        }
    });
    let spec = ToolSpec { name: NAME.into(), description: DESCRIPTION.into(), input_schema };
    let max_depth = config.max_depth.unwrap_or(DEFAULT_MAX_DEPTH);
    let (services, parent) = (services.clone(), role.clone());
    agent.tools.push(Arc::new(Subagent { spec, services, parent, tools, mcp_servers, max_depth }));
}

#[async_trait]
impl Tool for Subagent {
    fn spec(&self) -> &ToolSpec {
        &self.spec
    }

    /// Each call that the child makes is judged on its own.
    fn access(&self, _: &Value) -> Access {
        Access::Internal
    }

    fn handles_cancel(&self) -> bool {
        true
    }

    async fn call(&self, cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let input: Input = parse_input(&input)?;
        if self.parent.depth >= self.max_depth {
            return Err(ToolError(format!(
                "delegation is limited to a depth of {}; do this task yourself",
                self.max_depth
            )));
        }
        if input.task.trim().is_empty() {
            return Err(ToolError::new("`task` is empty"));
        }
        let tasks = Tasks::new(None);
        let (role, run) = (self.child_role(&input)?, cx.run.nested(&cx.tool_use_id));
        let parent = self.parent.agent_id.as_ref().unwrap_or(&self.services.member.id).clone();
        let address = Address::Subagent(run.steering.clone());
        let member = self.services.member.roster().join(
            &self.services.secrets.mask(&input.task),
            Some(parent),
            address,
        );
        let mut child =
            assemble(&self.services, &Role { agent_id: Some(member.id.clone()), ..role }, &tasks)?;
        let inherited = inherited(&cx.messages, input.last_messages);
        let mut request = Vec::new();
        match input.context {
            Inherit::None => {}
            Inherit::All => _ = child.replace_conversation(replay(inherited)?),
            Inherit::NoTools => request.push(Block::injected(NAME, transcript(inherited))),
        }
        request.push(Block::Text(input.task));

        // If this future is dropped, the child's own tasks must not go on.
        let _cancel = run.cancel.clone().drop_guard();
        let outcome = child.invoke(request, &run).await;
        tasks.cancel_all().await;
        match outcome? {
            Outcome { stop_reason: StopReason::EndTurn | StopReason::StopSequence, text } => Ok(text.into()),
            Outcome { stop_reason, text } => Err(ToolError(
                format!("the subagent stopped early ({})\n{text}", json!(stop_reason)).trim_end().into(),
            )),
        }
    }
}

impl Subagent {
    /// The child's role, which can only be narrower than its parent's.
    fn child_role(&self, input: &Input) -> Result<Role, ToolError> {
        let definition = match input.agent_type.as_deref() {
            None | Some(GENERALIST) => None,
            Some(name) => Some(self.services.subagents.get(name).ok_or_else(|| {
                ToolError(format!(
                    "unknown agent_type `{name}`; use {GENERALIST}{}",
                    self.services.subagents.describe()
                ))
            })?),
        };
        let mut tools = narrow("tools", &self.tools, input.tools.as_ref())?;
        if let Some(allowed) = definition.and_then(|definition| definition.tools.as_ref()) {
            tools.retain(|tool| allowed.iter().any(|name| names_tool(name, tool)));
        }
        let own = definition.map(|definition| definition.instructions.as_str());
        Ok(Role {
            depth: self.parent.depth + 1,
            name: Some(input.agent_type.as_deref().unwrap_or(GENERALIST).to_owned()),
            agent_id: None,
            instructions: own
                .into_iter()
                .chain(input.instructions.as_deref())
                .collect::<Vec<_>>()
                .join("\n\n"),
            model: definition.and_then(|definition| definition.model.clone()).or(self.parent.model.clone()),
            tools: Some(tools),
            mcp_servers: Some(narrow("mcp_servers", &self.mcp_servers, input.mcp_servers.as_ref())?),
        })
    }
}

fn narrow(
    field: &str,
    all: &BTreeSet<String>,
    chosen: Option<&BTreeSet<String>>,
) -> Result<BTreeSet<String>, ToolError> {
    match chosen.and_then(|chosen| chosen.difference(all).next()) {
        Some(name) => Err(ToolError(format!("`{field}` cannot hold `{name}`; choose from {}", json!(all)))),
        None => Ok(chosen.unwrap_or(all).clone()),
    }
}

/// The parent's history before the delegating call, or its last `count` messages from a prompt on.
fn inherited(messages: &[Arc<Message>], count: Option<usize>) -> &[Arc<Message>] {
    let before = &messages[..messages.len().saturating_sub(1)];
    let wanted = before.len().saturating_sub(count.unwrap_or(usize::MAX));
    let is_prompt =
        |message: &Arc<Message>| message.role == Speaker::User && message.tool_results().next().is_none();
    // A history must start with a prompt, so the cut moves back to one.
    let start = before.get(..=wanted).map_or(Some(before.len()), |head| head.iter().rposition(is_prompt));
    &before[start.unwrap_or(0)..]
}

/// A conversation of `messages`, less the reasoning, which is bound to the parent's prompt.
fn replay(messages: &[Arc<Message>]) -> Result<Conversation, ToolError> {
    let mut conversation = Conversation::default();
    conversation.apply(Change::Replace { start: 0, end: 0, messages: messages.to_vec() })?;
    conversation.apply(Change::DropReasoning {})?;
    Ok(conversation)
}

fn transcript(messages: &[Arc<Message>]) -> String {
    let turns = messages.iter().filter_map(|message| {
        let speaker = if message.role == Speaker::User { "user" } else { "assistant" };
        Some(message.text()).filter(|text| !text.is_empty()).map(|text| format!("{speaker}: {text}\n"))
    });
    format!("<parent_context>\n{}</parent_context>", turns.collect::<String>())
}
