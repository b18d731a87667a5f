//! Agent Skills: instructions that the system prompt only lists, and that join the history when they are used.

mod skill;
mod sources;

use std::collections::BTreeMap;
use std::future::ready;
use std::sync::Arc;

use futures_util::{StreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use skill::Skill;
use sources::Source;
use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::text::clip;
use strands_core::{AgentBuilder, Block, Hook, State, ToolContext, ToolError, async_trait, tool};
use strands_http::Client;

use crate::Setup;
use crate::assemble::Role;
use crate::context::Compacted;
use crate::link::Link;
use crate::markup::{escape_line, reminder};

/// Where the conversation's state has `{"activatedSkills": [names]}`.
pub const STATE_KEY: &str = "agent_skills";
const ACTIVATED: &str = "activatedSkills";
pub(crate) const TOOL: &str = strands_context::SKILLS_TOOL;
const DESCRIPTION: &str =
    "Load a skill's instructions. When a task fits one in <available_skills>, do this first.";
const PARALLEL_FETCHES: usize = 16;

/// A skill, for a front end to list and complete.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SkillInfo {
    /// What invokes it, as `/name` or `$name`.
    pub name: String,
    /// What it is for, in the words of its `SKILL.md`.
    pub description: String,
    /// The path or URL of its `SKILL.md`.
    pub location: String,
}

/// A session's skills by name.
pub(crate) struct Skills {
    sources: Vec<Source>,
    by_name: BTreeMap<String, Skill>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    #[serde(alias = "skillName", alias = "name")]
    skill_name: String,
}

impl Skills {
    /// Reads every source, unless they are those of `previous`. A bad skill is reported and skipped.
    pub(crate) async fn load(
        setup: &Setup,
        http: &Client,
        link: &Link,
        previous: Option<&Arc<Self>>,
    ) -> Arc<Self> {
        let sources = sources::list(setup);
        if let Some(previous) = previous.filter(|previous| previous.sources == sources) {
            return previous.clone();
        }
        let reads: Vec<_> = sources.iter().map(|source| source.clone().read(http.clone())).collect();
        let mut by_name = BTreeMap::new();
        for found in stream::iter(reads).buffered(PARALLEL_FETCHES).concat().await {
            match found {
                Ok(skill) => _ = by_name.insert(skill.name.clone(), skill),
                Err(warning) => link.warn(warning),
            }
        }
        for skill in by_name.values() {
            if let Some(fault) = skill.name_fault() {
                link.warn(format!("in `{}`: the skill's name `{}` {fault}", skill.location, skill.name));
            }
        }
        Arc::new(Self { sources, by_name })
    }

    pub(crate) fn list(&self) -> Vec<SkillInfo> {
        let info = |Skill { name, description, location, .. }: &Skill| SkillInfo {
            name: name.clone(),
            description: description.clone(),
            location: location.clone(),
        };
        self.by_name.values().map(info).collect()
    }

    /// Lists the skills at the end of the system prompt, and adds the ways to use them.
    pub(crate) fn install(self: &Arc<Self>, agent: &mut AgentBuilder, role: &Role) {
        if self.by_name.is_empty() {
            return;
        }
        let listings: String = self.offered().map(Skill::listing).collect();
        let prompt = format!("{}\n\n<available_skills>\n{listings}</available_skills>", agent.system_prompt);
        agent.system_prompt = prompt.trim_start().to_owned();
        let skills = self.clone();
        let load = move |cx: ToolContext, input: Input| {
            ready(skills.load_for_model(input.skill_name.trim(), &cx.state))
        };
        agent.tools.push(Arc::new(tool(TOOL, DESCRIPTION, load).internal()));
        // A subagent's prompt is written by a model, which must not reach what is only for the user.
        if role.depth == 0 {
            agent.hooks.push(self.clone());
        }
    }

    fn offered(&self) -> impl Iterator<Item = &Skill> {
        self.by_name.values().filter(|skill| !skill.user_only)
    }

    fn load_for_model(&self, name: &str, state: &State) -> Result<String, ToolError> {
        match self
            .by_name
            .get(name)
            .filter(|skill| !skill.user_only || activated(state).contains(&skill.name))
        {
            Some(skill) => Ok(activate(skill, state)),
            None => {
                let names: Vec<_> = self.offered().map(|skill| skill.name.as_str()).collect();
                Err(ToolError(format!(
                    "there is no skill `{}`. Available: {}",
                    clip(name, 100),
                    names.join(", ")
                )))
            }
        }
    }

    /// The skill that `prompt` starts with, as `/name` or `$name`.
    fn invoked_by(&self, prompt: &str) -> Option<&Skill> {
        let word = prompt.trim_start().strip_prefix(['/', '$'])?.split(char::is_whitespace).next()?;
        self.by_name.get(word)
    }
}

#[async_trait]
impl Hook for Skills {
    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        let prompt = event
            .input
            .iter()
            .find_map(|block| if let Block::Text(text) = block { Some(text) } else { None });
        if let Some(skill) = prompt.and_then(|prompt| self.invoked_by(prompt)) {
            let (name, text) = (escape_line(&skill.name), activate(skill, cx.agent.conversation().state()));
            let text = format!(
                "The user invoked the skill {name}, and it is now loaded. Follow it for the request below.\n\n{text}"
            );
            event.input.insert(0, reminder(&block_source(&skill.name), &text));
        }
        Ok(())
    }
}

/// Names the skills whose instructions a compaction has removed.
pub(crate) fn reminders(compacted: &Compacted) -> Vec<Block> {
    let mut lost = activated(compacted.state);
    lost.retain(|name| {
        !compacted.after.iter().flat_map(|message| &message.content).any(|block| match block {
            Block::Injected { source, .. } => *source == block_source(name),
            Block::ToolUse(call) => call.name == TOOL && call.input["skill_name"] == **name,
            _ => false,
        })
    });
    let text = format!(
        "You used these skills earlier. To go on with one, load it again: {}",
        escape_line(&lost.join(", "))
    );
    Vec::from_iter((!lost.is_empty()).then(|| reminder(TOOL, &text)))
}

fn activate(skill: &Skill, state: &State) -> String {
    let mut names = activated(state);
    if !names.contains(&skill.name) {
        names.push(skill.name.clone());
        state.set(STATE_KEY, json!({ACTIVATED: names}));
    }
    skill.text()
}

pub(crate) fn activated(state: &State) -> Vec<String> {
    Vec::deserialize(&state.get(STATE_KEY)[ACTIVATED]).unwrap_or_default()
}

fn block_source(name: &str) -> String {
    format!("skill:{name}")
}
