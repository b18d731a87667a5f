//! An agent from JSON.

use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use strands_core::Tool;

use crate::{Agent, AgentBuilder, Error, Result};

const KEYS: &str = "the keys are name, description, model, prompt and tools";

/// Strands' agent configuration. Every key is optional, and an unknown one is an error.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(deny_unknown_fields, default, expecting = "an object")]
pub struct AgentConfig {
    /// The agent's name.
    pub name: Option<String>,
    /// What it is for.
    pub description: Option<String>,
    /// `provider/id`, or the id of a Bedrock model.
    pub model: Option<String>,
    /// The system prompt.
    pub prompt: Option<String>,
    /// The names of its tools, among those that the program offers.
    pub tools: Vec<String>,
}

impl AgentConfig {
    /// Reads JSON text.
    pub fn from_json(text: &str) -> Result<Self> {
        let invalid = |cause: String| Error::invalid(format!("invalid agent configuration: {cause}"), KEYS);
        let json: serde_json::Map<_, _> = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|error| invalid(error.to_string()))?;
        serde_path_to_error::deserialize(serde_json::Value::Object(json))
            .map_err(|error| invalid(error.to_string()))
    }

    /// Reads a JSON file. The path may start with `file://`.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        let path = path.to_str().and_then(|path| path.strip_prefix("file://")).map_or(path, Path::new);
        let unread = |error| Error::Invalid {
            message: format!("cannot read `{}`: {error}", path.display()),
            hint: None,
        };
        Self::from_json(
            &std::fs::read(path).and_then(|bytes| strands_core::text::decode(&bytes)).map_err(unread)?,
        )
    }

    /// A builder with these settings, which later calls override. The agent gets those of `offered` that
    /// `tools` names: a file cannot load code.
    pub fn builder(self, offered: impl IntoIterator<Item = Arc<dyn Tool>>) -> Result<AgentBuilder> {
        let offered: Vec<_> = offered.into_iter().collect();
        let mut agent = Agent::builder().system_prompt(self.prompt.unwrap_or_default());
        agent = self.name.into_iter().fold(agent, AgentBuilder::name);
        agent = self.description.into_iter().fold(agent, AgentBuilder::description);
        if let Some(model) = self.model {
            agent = agent.model(crate::ModelChoice::named(model)?);
        }
        for name in &self.tools {
            let Some(tool) = offered.iter().find(|tool| tool.spec().name == name.trim()) else {
                let names: Vec<_> = offered.iter().map(|tool| &*tool.spec().name).collect();
                let hint = format!("the program offers [{}]", names.join(", "));
                return Err(Error::invalid(
                    format!("the configuration names an unknown tool `{name}`"),
                    hint,
                ));
            };
            agent = agent.tool(tool.clone());
        }
        Ok(agent)
    }
}
