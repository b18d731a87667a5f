//! The texts of an agent that can be tuned.

use std::fmt;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use strands_harness::config::document;
use strands_harness::{SessionInfo, Setup};

use super::Change;
use crate::{Case, Error, Result, workspace};

const MAX_TEXT_BYTES: usize = 64 << 10;

/// Something to tune, written `prompt`, `tool:NAME` or `skill:NAME`.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Formula {
    /// The profile's `instructions`, or its system prompt if that is replaced.
    Prompt,
    /// The description of a tool.
    Tool(String),
    /// The `SKILL.md` of a skill.
    Skill(String),
}

/// Where a formula's text is kept.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Target {
    /// The profile's `instructions`.
    Instructions,
    /// The profile's `agentConfig.systemPrompt`.
    SystemPrompt,
    /// This tool's entry in the profile's `agentConfig.toolDescriptions`.
    ToolDescription(String),
    /// This `SKILL.md`.
    Skill(PathBuf),
}

#[derive(Deserialize)]
struct FrontMatter {
    name: String,
    description: String,
}

impl Formula {
    /// Where it is in this agent, as a change that changes nothing yet.
    pub(super) fn locate(&self, agent: &SessionInfo, setup: &Setup) -> Result<Change> {
        let unknown = |kind: &str, name: &str, known: Vec<&str>| {
            let hint =
                if known.is_empty() { "it has none".into() } else { format!("it has {}", known.join(", ")) };
            Error::new(format!("the agent has no {kind} `{name}`")).hint(hint)
        };
        let (target, text) = match (self, &setup.profile.agent_config.system_prompt) {
            (Self::Prompt, Some(prompt)) => (Target::SystemPrompt, prompt.clone()),
            (Self::Prompt, None) => (Target::Instructions, setup.profile.instructions.clone()),
            (Self::Tool(_), _) if setup.parts.source.is_some() => {
                return Err(Error::new(
                    "a project has no option for a tool's description, so none could be applied",
                )
                .hint("tune its prompt or a skill"));
            }
            (Self::Tool(name), _) => {
                let tool = agent.tools.iter().find(|tool| tool.name == *name);
                let tool = tool
                    .ok_or_else(|| unknown("tool", name, agent.tools.iter().map(|it| &*it.name).collect()))?;
                (Target::ToolDescription(name.clone()), tool.description.clone())
            }
            (Self::Skill(name), _) => {
                let skill = agent.skills.iter().find(|skill| skill.name == *name);
                let skill = skill.ok_or_else(|| {
                    unknown("skill", name, agent.skills.iter().map(|it| &*it.name).collect())
                })?;
                let path = Path::new(&skill.location).canonicalize().map_err(|_| {
                    Error::new(format!("the skill `{name}` is not a file on this machine"))
                        .hint("save a copy, and tune that")
                })?;
                let target = Target::Skill(path);
                let text = target.saved(setup)?.unwrap_or_default();
                (target, text)
            }
        };
        Ok(Change { saved: target.saved(setup)?, target, before: text.clone(), after: text })
    }
}

impl Target {
    /// Its path in a profile. Empty for a file.
    pub(super) fn keys(&self) -> Vec<&str> {
        match self {
            Self::Instructions => vec!["instructions"],
            Self::SystemPrompt => vec!["agentConfig", "systemPrompt"],
            Self::ToolDescription(tool) => vec!["agentConfig", "toolDescriptions", tool],
            Self::Skill(_) => Vec::new(),
        }
    }

    /// What the user's files hold for it now.
    pub(super) fn saved(&self, setup: &Setup) -> Result<Option<String>> {
        if let Self::Skill(path) = self {
            return Ok(document::read_text(path, 1 << 20)?);
        }
        let profile = serde_json::Value::Object(setup.config.profile.clone());
        Ok(self.keys().into_iter().fold(&profile, |value, key| &value[key]).as_str().map(String::from))
    }

    /// What the reflecting model is told that it is rewriting.
    pub(super) fn description(&self) -> String {
        match self {
            Self::Instructions => "the instructions at the end of the agent's system prompt".into(),
            Self::SystemPrompt => "the agent's system prompt".into(),
            Self::ToolDescription(tool) => format!("the description of the agent's tool `{tool}`"),
            Self::Skill(_) => {
                "a skill's file. The agent always sees the `description` in its front matter, and \
                               reads the rest if it loads the skill. Keep the front matter and its `name`"
                    .into()
            }
        }
    }
}

impl Change {
    /// Says why `text` could not stand in this place.
    pub(super) fn check(&self, text: &str) -> Result<(), String> {
        if text.trim().is_empty() || text.len() > MAX_TEXT_BYTES {
            return Err(format!("the text must not be blank, or over {} KiB", MAX_TEXT_BYTES >> 10));
        }
        if let Target::Skill(_) = self.target {
            let read = |text| document::front_matter::<FrontMatter>(text).map(|(front, _)| front);
            let (old, new) = (read(&self.before)?, read(text)?);
            if new.name != old.name || new.description.trim().is_empty() {
                return Err(format!("the front matter must keep `name: {}` and a description", old.name));
            }
        }
        Ok(())
    }

    /// Makes the change in `setup` alone. A skill is copied into `scratch` for that.
    pub(super) fn try_on(&self, setup: &mut Setup, scratch: &Path) -> Result<()> {
        let usual_skills = setup.project().join(".agent/skills");
        let (profile, text) = (&mut setup.profile, self.after.clone());
        match &self.target {
            Target::Instructions => profile.instructions = text,
            Target::SystemPrompt => profile.agent_config.system_prompt = Some(text),
            Target::ToolDescription(tool) => {
                _ = profile.agent_config.tool_descriptions.insert(tool.clone(), text)
            }
            Target::Skill(path) => {
                let copy = scratch.join(path.parent().and_then(Path::file_name).unwrap_or_default());
                std::fs::create_dir(&copy).map_err(|error| Error::file("create", &copy, error))?;
                let files =
                    [(path.file_name().unwrap_or_default().to_string_lossy().into_owned(), text)].into();
                workspace::fill(
                    &copy,
                    &Case { workspace: path.parent().map(Path::to_owned), files, ..Case::default() },
                )?;
                // An empty list stands for the usual directory. Of two skills with one name, the later counts.
                let sources = profile.skills.get_or_insert_default();
                let more = sources.is_empty().then_some(usual_skills).into_iter().chain([copy]);
                sources.extend(more.map(|path| path.to_string_lossy().into_owned()));
            }
        }
        Ok(())
    }
}

impl FromStr for Formula {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let (kind, name) = text.split_once(':').unwrap_or((text, ""));
        match (&*kind.trim().to_ascii_lowercase(), name.trim().to_owned()) {
            ("prompt", name) if name.is_empty() => Ok(Self::Prompt),
            ("tool", name) if !name.is_empty() => Ok(Self::Tool(name)),
            ("skill", name) if !name.is_empty() => Ok(Self::Skill(name)),
            _ => Err("expected prompt, tool:NAME or skill:NAME"),
        }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Skill(path) => write!(f, "{}", path.display()),
            _ => write!(f, "profile.{}", self.keys().join(".")),
        }
    }
}
