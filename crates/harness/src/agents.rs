//! The live agents of one chat: its conversations, forks among them, and their running subagents.

use std::sync::{Arc, Mutex, Weak};

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::text::clip;
use strands_core::{AgentBuilder, Block, Steering, ToolContext, ToolError, lock, tool};
use tokio::sync::mpsc::WeakUnboundedSender;

use crate::assemble::Role;
use crate::link::Link;
use crate::permissions::PermissionMode;
use crate::services::Services;
use crate::{Command, Update};

pub(crate) const TOOL: &str = "message_agent";
const DESCRIPTION: &str =
    "List the other live agents in this chat, or send one a message. Replies come as messages.";
const MAX_MESSAGE_CHARS: usize = 20_000;
const MAX_NAME_CHARS: usize = 60;
/// Two agents that answer each other would otherwise spend without end.
const MAX_UNATTENDED_MESSAGES: u32 = 20;

/// A live agent.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct AgentInfo {
    /// Such as `agent-1`, and unique in the chat.
    pub id: String,
    /// One line, to show. It need not be unique.
    pub name: String,
    /// Whether it is in a turn.
    pub status: AgentStatus,
    /// For a subagent, the agent that delegated to it. `None` for a conversation.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub parent: Option<String>,
}

/// Whether an agent is in a turn.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum AgentStatus {
    /// Between turns.
    Idle,
    /// In a turn.
    Working,
}

/// An agent's place in the chat, which it leaves when this is dropped.
pub(crate) struct Member {
    pub(crate) id: String,
    roster: Roster,
}

/// The agents of a chat. Clones share them.
#[derive(Clone, Default)]
pub(crate) struct Roster(Arc<Mutex<Entries>>);

#[derive(Default)]
struct Entries {
    agents: Vec<(AgentInfo, Address)>,
    joined: u32,
    /// Messages since a person last typed.
    unattended: u32,
}

/// How an agent is reached. It keeps no session open.
pub(crate) enum Address {
    Conversation {
        commands: WeakUnboundedSender<Command>,
        /// Hears of each change to the roster.
        watcher: Weak<Link>,
    },
    Subagent(Steering),
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    action: Action,
    /// An id from the list
    to: Option<String>,
    message: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Action {
    List,
    Send,
}

impl Roster {
    pub(crate) fn join(&self, name: &str, parent: Option<String>, address: Address) -> Member {
        let id = self.change(|entries| {
            entries.joined += 1;
            let id = format!("agent-{}", entries.joined);
            let status = if parent.is_some() { AgentStatus::Working } else { AgentStatus::Idle };
            entries
                .agents
                .push((AgentInfo { id: id.clone(), name: one_line(name), status, parent }, address));
            id
        });
        Member { id, roster: self.clone() }
    }

    fn change<T>(&self, change: impl FnOnce(&mut Entries) -> T) -> T {
        let mut entries = lock(&self.0);
        let outcome = change(&mut entries);
        for (_, address) in &entries.agents {
            if let Address::Conversation { watcher, .. } = address
                && let Some(link) = watcher.upgrade()
            {
                link.send(Update::Agents(entries.list()));
            }
        }
        outcome
    }

    fn serve(&self, sender: &str, planning: bool, input: Input) -> Result<Value, ToolError> {
        let mut entries = lock(&self.0);
        let mut others = entries.list();
        let own = others.extract_if(.., |agent| agent.id == sender).next();
        let (to, message) = match input {
            Input { action: Action::List, .. } => return Ok(json!({"agents": others})),
            Input { to: Some(to), message: Some(message), .. } if !message.trim().is_empty() => (to, message),
            _ => return Err(ToolError::new("`send` needs `to` and `message`")),
        };
        if planning {
            return Err(ToolError::new(
                "plan mode is on, and another agent could make changes; send nothing",
            ));
        }
        if message.chars().count() > MAX_MESSAGE_CHARS {
            return Err(ToolError(format!("the message is longer than {MAX_MESSAGE_CHARS} characters")));
        }
        if entries.unattended >= MAX_UNATTENDED_MESSAGES {
            return Err(ToolError(format!(
                "agents have sent {MAX_UNATTENDED_MESSAGES} messages since the user last wrote; report to the user"
            )));
        }
        let matching: Vec<_> = others.iter().filter(|agent| agent.id == to || agent.name == to).collect();
        let [recipient] = matching[..] else {
            return Err(ToolError(format!("`to` must be the id of one of {}", json!(others))));
        };
        let name = own.map(|own| own.name).unwrap_or_default();
        let text = vec![Block::Text(format!(
            "Message from {sender} ({name}), an agent and not the user:\n{message}"
        ))];
        match entries.agents.iter().find(|(agent, _)| agent.id == recipient.id).map(|(_, address)| address) {
            Some(Address::Subagent(steering)) => steering.push(text),
            Some(Address::Conversation { commands, .. })
                if commands
                    .upgrade()
                    .is_some_and(|commands| commands.send(Command::Steer(text.clone())).is_ok()) => {}
            _ => return Err(ToolError(format!("{} has closed", recipient.id))),
        }
        entries.unattended += 1;
        Ok(json!({"status": "queued", "recipient": recipient}))
    }
}

impl Entries {
    fn list(&self) -> Vec<AgentInfo> {
        self.agents.iter().map(|(agent, _)| agent.clone()).collect()
    }
}

impl Member {
    pub(crate) fn roster(&self) -> &Roster {
        &self.roster
    }

    /// Every agent of the chat, in the order in which they joined.
    pub(crate) fn agents(&self) -> Vec<AgentInfo> {
        lock(&self.roster.0).list()
    }

    pub(crate) fn name(&self) -> String {
        self.agents()
            .into_iter()
            .find(|agent| agent.id == self.id)
            .map(|agent| agent.name)
            .unwrap_or_default()
    }

    pub(crate) fn rename(&self, name: &str) {
        self.edit(|agent| agent.name = one_line(name));
    }

    pub(crate) fn set_status(&self, status: AgentStatus) {
        self.edit(|agent| agent.status = status);
    }

    pub(crate) fn user_wrote(&self) {
        lock(&self.roster.0).unattended = 0;
    }

    fn edit(&self, edit: impl FnOnce(&mut AgentInfo)) {
        self.roster.change(|entries| {
            entries.agents.iter_mut().map(|(agent, _)| agent).find(|agent| agent.id == self.id).map(edit);
        });
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.roster.change(|entries| entries.agents.retain(|(agent, _)| agent.id != self.id));
    }
}

/// Gives the agent `message_agent`, in a chat that can have other agents.
pub(crate) fn install(agent: &mut AgentBuilder, services: &Services, role: &Role) {
    let setup = &services.setup;
    if setup.options.live_forks && setup.config.settings.agent_messaging {
        let sender = role.agent_id.clone().unwrap_or_else(|| services.member.id.clone());
        let (roster, planning) =
            (services.member.roster.clone(), setup.options.permission_mode == PermissionMode::Plan);
        let serve = move |_: ToolContext, input| std::future::ready(roster.serve(&sender, planning, input));
        agent.tools.push(Arc::new(tool(TOOL, DESCRIPTION, serve).internal()));
    }
}

fn one_line(name: &str) -> String {
    clip(name.trim(), MAX_NAME_CHARS).replace(char::is_whitespace, " ")
}
