//! The servers of a session: started together, shared by its agents, and ended with it.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use futures_util::future::{join_all, try_join_all};
use strands_core::text::clip;
use strands_core::{AgentBuilder, Tool, lock};
use strands_http::Client;
use strands_mcp::{Elicitor, Failure, Server, Toolset};

use super::entry::Entry;
use super::prompts::{ExpandPrompts, PromptCommand};
use super::sources::{Plan, Planned};
use super::{ServerStatus, State, Status, client_host};
use crate::assemble::Role;
use crate::link::Link;
use crate::secrets::Secrets;
use crate::{Error, Result, Setup};

const MAX_INSTRUCTION_CHARS: usize = 4_000;

/// Names that no server's tool gets, even where ours is switched off: rules and saved grants go by name.
const RESERVED: &[&str] = &[
    "add_memory",
    "edit",
    "message_agent",
    "pin_context",
    "programmatic_tool_caller",
    "read",
    "retrieve_context",
    "retrieve_offloaded_content",
    "search_memory",
    "shell",
    "skills",
    "strands_manage_background_task",
    "subagent",
    "summarize_context",
    "todo_write",
    "truncate_context",
    "web_fetch",
    "web_search",
    "write",
];

/// Every configured server, in the order of their names.
pub(crate) struct Servers {
    slots: Vec<Slot>,
    skipped: Vec<String>,
    toolset: Mutex<Toolset>,
    link: Arc<Link>,
    secrets: Arc<Secrets>,
}

struct Slot {
    name: String,
    source: String,
    entry: Entry,
    server: Result<Arc<Server>, State>,
}

impl Servers {
    /// Starts the servers at once and waits for all. Those that `previous` has unchanged are carried over.
    pub(crate) async fn start(
        plan: Plan,
        setup: &Setup,
        (http, link, secrets): (&Client, &Arc<Link>, &Arc<Secrets>),
        previous: Option<&Self>,
    ) -> Result<Self> {
        let elicitor = setup.options.can_ask.then(|| link.clone() as Arc<dyn Elicitor>);
        let connect = async |(name, Planned { source, entry, required, config }): (String, Planned)| {
            let known =
                previous.and_then(|old| old.slots.iter().find(|old| old.name == name && old.entry == entry));
            let server = match (known.map(|old| &old.server), config) {
                (_, None) => Err(State::Disabled),
                (_, Some(Err(cause))) => Err(State::Failed(format!("cannot be started: {cause}"))),
                // Trying a dead server again would hold up every change of model.
                (Some(outcome @ (Ok(_) | Err(State::Failed(_)))), _) => outcome.clone(),
                (_, Some(Ok(config))) => {
                    let host = strands_mcp::Host { elicitor: elicitor.clone(), ..client_host(setup, http) };
                    Server::connect(config, host).await.map_err(|error| match error.failure {
                        Failure::SignIn => State::NeedsSignIn,
                        failure => State::Failed(secrets.mask(&failure.to_string()).into_owned()),
                    })
                }
            };
            let slot = Slot { name, source, entry, server };
            match slot.problem().filter(|_| required) {
                Some(problem) => Err(Error::new(problem).hint(format!(
                    "to start without it, set its `continueOnError` to true in `{}`",
                    slot.source
                ))),
                None => Ok(slot),
            }
        };
        let starts: Vec<_> = plan.servers.into_iter().map(connect).collect();
        let slots = try_join_all(starts).await?;
        let servers = Self {
            slots,
            skipped: plan.skipped,
            toolset: Mutex::default(),
            link: link.clone(),
            secrets: secrets.clone(),
        };
        servers.gather_tools(&previous.map(Self::problems).unwrap_or_default());
        Ok(servers)
    }

    /// Takes in the changes that servers have announced. If there were any, agents need assembling again.
    pub(crate) async fn refresh(&self) -> bool {
        let refreshes: Vec<_> = self.connected().map(|server| server.refresh()).collect();
        let outcomes = join_all(refreshes).await;
        outcomes
            .iter()
            .filter_map(|outcome| outcome.as_ref().err())
            .for_each(|error| self.link.warn(self.secrets.mask(&error.to_string())));
        let changed = outcomes.contains(&Ok(true));
        if changed {
            self.gather_tools(&self.problems());
        }
        changed
    }

    /// Disconnects. Local servers' processes have ended when this returns.
    pub(crate) async fn close(&self) {
        let shutdowns: Vec<_> = self.connected().map(|server| server.shutdown()).collect();
        join_all(shutdowns).await;
    }

    /// The connected servers that an agent in `role` may use.
    pub(crate) fn names(&self, role: &Role) -> BTreeSet<String> {
        let all = || self.connected().map(|server| server.name().to_owned()).collect();
        role.mcp_servers.clone().unwrap_or_else(all)
    }

    /// Gives an agent its servers' tools, and the main agent their prompts.
    pub(crate) fn install(&self, agent: &mut AgentBuilder, role: &Role) {
        agent.tools.extend(self.tools(role).into_iter().map(|tool| tool as Arc<dyn Tool>));
        if role.depth == 0 && self.connected().next().is_some() {
            agent.hooks.push(Arc::new(ExpandPrompts(self.connected().cloned().collect())));
        }
    }

    /// What the servers whose tools an agent has say about using them, to append to its system prompt.
    pub(crate) fn instructions(&self, role: &Role) -> String {
        let tools = self.tools(role);
        let in_use =
            self.connected().filter(|server| tools.iter().any(|tool| tool.server() == server.name()));
        let sections = in_use.filter_map(|server| {
            let text = server.instructions().filter(|text| !text.trim().is_empty())?;
            let text = clip(text.trim(), MAX_INSTRUCTION_CHARS).replace("</mcp_server", "<\\/mcp_server");
            Some(format!("\n\n<mcp_server name={:?}>\n{text}\n</mcp_server>", server.name()))
        });
        sections.collect()
    }

    pub(crate) fn status(&self) -> Status {
        let toolset = lock(&self.toolset);
        let describe = |slot: &Slot| {
            let tools = toolset.tools.iter().filter(|tool| tool.server() == slot.name);
            let prompts = slot.server.iter().flat_map(|server| {
                server.prompts().into_iter().map(|prompt| PromptCommand::new(server, &prompt))
            });
            ServerStatus {
                name: slot.name.clone(),
                source: slot.source.clone(),
                state: slot.server.as_ref().map_or_else(State::clone, |_| State::Connected),
                tools: tools.map(|tool| tool.spec().name.clone()).collect(),
                prompts: prompts.collect(),
            }
        };
        let skipped = [&self.skipped[..], &toolset.skipped].concat();
        Status { servers: self.slots.iter().map(describe).collect(), skipped }
    }

    fn connected(&self) -> impl Iterator<Item = &Arc<Server>> {
        self.slots.iter().flat_map(|slot| &slot.server)
    }

    fn tools(&self, role: &Role) -> Vec<Arc<strands_mcp::McpTool>> {
        let (names, mut tools) = (self.names(role), lock(&self.toolset).tools.clone());
        tools.retain(|tool| names.contains(tool.server()) && role.allows(&tool.spec().name));
        tools
    }

    /// Names the servers' tools, and warns of each problem but those in `told`.
    fn gather_tools(&self, told: &[String]) {
        *lock(&self.toolset) = Toolset::new(&self.connected().cloned().collect::<Vec<_>>(), RESERVED);
        self.problems()
            .into_iter()
            .filter(|problem| !told.contains(problem))
            .for_each(|text| self.link.warn(text));
    }

    fn problems(&self) -> Vec<String> {
        let failures: Vec<_> = self.slots.iter().filter_map(Slot::problem).collect();
        [&self.skipped[..], &failures, &lock(&self.toolset).skipped].concat()
    }
}

impl Slot {
    fn problem(&self) -> Option<String> {
        let name = &self.name;
        match self.server.as_ref().err()? {
            State::Failed(cause) => Some(format!("MCP server `{name}` {cause}")),
            State::NeedsSignIn => {
                Some(format!("MCP server `{name}` needs you to sign in with `strands mcp login {name}`"))
            }
            State::Connected | State::Disabled => None,
        }
    }
}
