//! Puts an agent together from a session's services. The main agent and subagents come from this one place,
//! so that all of them pass the same gate and act in the same sandbox.
//!
//! Hooks around a tool call run in this order. Before: refusal of masks (10), script hooks (80), the gate
//! (90), checkpoints (95). After: script hooks (-50), masking of secrets (10), offloading (50).

use std::collections::BTreeSet;
use std::sync::Arc;

use strands_core::{Agent, AgentBuilder, Tool, ToolSpec};
use strands_models::Effort;
use strands_tools::{CodeOptions, MediaTags, SearchEngine};

use crate::answer::InsistOnAnswer;
use crate::background::Tasks;
use crate::checkpoints::Checkpointing;
use crate::config::{SearchChoice, Switch};
use crate::secrets::{Masker, Masking};
use crate::services::Services;
use crate::{Error, Result, Setup, agents, context, lean, memory, plugins, prompt, script_hooks, subagent};

/// How an agent differs from the main one, which has the default role.
#[derive(Debug, Clone, Default)]
pub(crate) struct Role {
    /// 0 for the main agent, and one more for each level of delegation.
    pub(crate) depth: u32,
    /// What traces call it, if not by the profile's name.
    pub(crate) name: Option<String>,
    /// A subagent's id among the chat's agents.
    pub(crate) agent_id: Option<String>,
    /// Appended to the system prompt.
    pub(crate) instructions: String,
    pub(crate) model: Option<String>,
    /// The built-in and MCP tools that it may have, if not all. Bookkeeping tools are always there.
    pub(crate) tools: Option<BTreeSet<String>>,
    /// The MCP servers whose tools it may have, if not all.
    pub(crate) mcp_servers: Option<BTreeSet<String>>,
}

impl Role {
    pub(crate) fn allows(&self, tool: &str) -> bool {
        self.tools.as_ref().is_none_or(|tools| tools.contains(tool))
    }
}

/// An agent with an empty conversation. Its background work goes to `tasks`.
pub(crate) fn assemble(services: &Arc<Services>, role: &Role, tasks: &Arc<Tasks>) -> Result<Agent> {
    prepare(services, role, tasks).map(AgentBuilder::build)
}

/// The same, for a team that has tools of its own to add.
pub(crate) fn prepare(services: &Arc<Services>, role: &Role, tasks: &Arc<Tasks>) -> Result<AgentBuilder> {
    let config = &services.setup.profile.agent_config;
    let model_name = role.model.as_deref().unwrap_or(&services.model_name);
    let is_lean = services.setup.is_lean(model_name);
    let layers = services.setup.parts.tool_sandbox.iter();
    let mut agent = Agent::builder(services.agent_model(model_name, role.allows("web_search"))?)
        .sandbox(layers.fold(services.sandbox.shared(), |inner, wrap| wrap(inner)))
        .executor(config.tool_executor)
        .hook(Masking(Masker::clone(&services.secrets)))
        .hook(InsistOnAnswer);
    agent.name = role.name.as_deref().unwrap_or(services.setup.profile.display_name()).to_owned();
    if let Some(count) = config.max_parallel_tools {
        agent.max_parallel_tools = count.get() as usize;
    }

    services.gate.install(&mut agent);
    script_hooks::install(&mut agent, services, role);

    add_builtin_tools(&mut agent, services, model_name)?;
    add_cosmos(&mut agent, services)?;
    if is_lean {
        lean::shorten_tools(&mut agent);
    }
    services.mcp.install(&mut agent, role);
    let parts = &services.setup.parts;
    agent.tools.extend_from_slice(&parts.tools);
    agent.hooks.extend_from_slice(&parts.hooks);
    agent.middleware.extend_from_slice(&parts.middleware);

    agent.tools.retain(|tool| role.allows(&tool.spec().name));
    subagent::install(&mut agent, services, role);
    agents::install(&mut agent, services, role);
    crate::self_config::install(&mut agent, services, role);
    memory::install(&mut agent, services, role);
    Checkpointing::install(&mut agent, services, tasks);
    agent.system_prompt = prompt::system_prompt(&services.setup.profile, role, is_lean);
    agent.system_prompt += &services.mcp.instructions(role);
    plugins::install(&mut agent, services);
    services.skills.install(&mut agent, role);
    context::install(&mut agent, services);

    if is_lean {
        lean::drop_unasked_tools(&mut agent, &services.setup);
    }
    for tool in &mut agent.tools {
        if let Some(description) = config.tool_descriptions.get(&tool.spec().name).cloned() {
            let spec = ToolSpec { description, ..tool.spec().clone() };
            *tool = Arc::new(lean::Reworded { tool: tool.clone(), spec });
        }
    }
    // Last, since it wraps the tools that are there.
    if !is_lean || config.background_tasks != Switch::default() {
        tasks.install(&mut agent, &services.setup, role);
    }
    Ok(agent)
}

/// A Cosmos model is shown the files that a person tags. Any other gets tools to ask it, once it has a server.
fn add_cosmos(agent: &mut AgentBuilder, services: &Services) -> Result<()> {
    let Setup { host, profile, .. } = &services.setup;
    if agent.model.id().starts_with("cosmos/") {
        agent.hooks.push(Arc::new(MediaTags));
    } else if host.env.get("COSMOS3_BASE_URL").is_some() && profile.builtin_tools.read.0.is_some() {
        let name = format!("cosmos/{}", host.env.get("COSMOS3_MODEL").unwrap_or_default());
        let connect = |effort| services.server_model(&name, effort);
        agent.tools.extend(strands_tools::cosmos_tools(connect(Effort::Off)?, connect(Effort::High)?));
    }
    Ok(())
}

fn add_builtin_tools(agent: &mut AgentBuilder, services: &Services, model_name: &str) -> Result<()> {
    let tools = &services.setup.profile.builtin_tools;
    let mut add = |tool: Arc<dyn Tool>| agent.tools.push(tool);
    if let Some(shell) = &tools.shell.0 {
        let mut description = shell.description.clone();
        if let Some(place) = services.sandbox.description() {
            let usual = description.as_deref().unwrap_or(strands_tools::SHELL_DESCRIPTION);
            description = Some(format!("{usual} {place}"));
        }
        add(Arc::new(strands_tools::shell(description, services.sandbox.confinement())));
    }
    if let Some(read) = &tools.read.0 {
        add(Arc::new(strands_tools::read(read.media.unwrap_or(services.capabilities(model_name)?.media))));
    }
    if tools.write.0.is_some() {
        add(Arc::new(strands_tools::write()));
    }
    if tools.edit.0.is_some() {
        add(Arc::new(strands_tools::edit()));
    }
    if tools.web_fetch.0.is_some() {
        add(Arc::new(strands_tools::web_fetch(services.http.clone(), services.small_model()?)));
    }
    let engine = match tools.web_search {
        SearchChoice::Exa => Some(SearchEngine::Exa),
        SearchChoice::Tavily => Some(SearchEngine::Tavily),
        SearchChoice::Native | SearchChoice::NativeIfAvailable | SearchChoice::Off => None,
    };
    if let Some(engine) = engine {
        let search = strands_tools::web_search(engine, services.http.clone(), &services.setup.host.env);
        add(Arc::new(search.map_err(|cause| {
            Error::new(cause).hint("set it, or add --set builtinTools.web_search=false")
        })?));
    }
    // Its worker is a process of the host's.
    if let Some(code) =
        tools.programmatic_tool_caller.0.as_ref().filter(|_| services.sandbox.staging().is_none())
    {
        add(Arc::new(strands_tools::programmatic_tool_caller(CodeOptions {
            allowed_tools: code.allowed_tools.clone(),
            timeout: code.timeout,
            worker: services.setup.host.executable.clone(),
        })));
    }
    Ok(())
}
