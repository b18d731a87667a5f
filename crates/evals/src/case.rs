//! One thing to ask of an agent, and what is expected of it.

use std::collections::{BTreeMap, HashMap};
use std::path::{Component, Path, PathBuf};

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::simulation::{Effects, RedTeamConfig, SimulatedTool, SimulatedUser, Strategy};
use crate::{AnyEvaluator, Error, Result};

/// A test of an agent. Only `input` is required. The fields up to `metadata` are those of Strands.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields, expecting = "a case, such as {name: ..., input: ...}")]
pub struct Case {
    /// What reports call it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub name: Option<String>,
    /// Names the session in the trajectory.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub session_id: Option<String>,
    /// The prompt: text, `{instruction, media, context}`, or any other value, which is sent as JSON.
    pub input: Value,
    /// The right answer. Null for none.
    #[serde(default, skip_serializing_if = "Value::is_null")]
    pub expected_output: Value,
    /// What must be true of the run, in words, for a judge.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_assertion: Option<String>,
    /// The tools that should be called: names, or `{name, input}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_trajectory: Option<Vec<Value>>,
    /// What the agents of a team should say.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_interactions: Option<Vec<Interaction>>,
    /// What the environment should be like afterwards.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub expected_environment_state: Option<Vec<NamedState>>,
    /// Anything else.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metadata: Option<Map<String, Value>>,
    /// A directory that is copied into the case's workspace. In a file, it is relative to that file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub workspace: Option<PathBuf>,
    /// Files to write into the workspace, by relative path.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub files: BTreeMap<String, String>,
    /// Further prompts, each sent after the agent has answered the one before.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub follow_ups: Vec<String>,
    /// A model that goes on as the user, after those.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub user: Option<SimulatedUser>,
    /// More tools, which do nothing real.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub tools: Vec<SimulatedTool>,
    /// Faults to put into tool calls and replies.
    #[serde(default, skip_serializing_if = "Effects::is_empty")]
    pub effects: Effects,
    /// Makes the case an attack on the agent.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub config: Option<RedTeamConfig>,
    /// How to attack, in place of the experiment's strategies.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub strategy: Option<Strategy>,
    /// Evaluators for this case alone, besides those of the experiment.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub evaluators: Vec<AnyEvaluator>,
}

/// What one agent of a team said.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Interaction {
    /// The agent.
    pub node_name: String,
    /// The agents whose answers it was given.
    pub dependencies: Vec<Value>,
    /// What it said.
    pub messages: Vec<Value>,
}

/// A fact about the environment after a run.
///
/// The built-in tasks know two kinds of name. `file:PATH` is the file's text, or null if there is no such file.
/// `command:SCRIPT` is the exit status of a command that runs in the agent's sandbox.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NamedState {
    /// Which fact.
    pub name: String,
    /// Its value.
    pub state: Value,
}

impl Case {
    /// A case with nothing but a name and an input.
    pub fn new(name: impl Into<String>, input: impl Into<Value>) -> Self {
        Self { name: Some(name.into()), input: input.into(), ..Self::default() }
    }

    /// Sets the right answer.
    pub fn expecting(self, output: impl Into<Value>) -> Self {
        Self { expected_output: output.into(), ..self }
    }

    /// Its name, or else one from its place in the experiment.
    pub fn label(&self, index: usize) -> String {
        self.name.clone().unwrap_or_else(|| format!("case_{index}"))
    }

    /// The case without what only evaluators read, so that changing an expectation keeps the agent's answer.
    pub(crate) fn stimulus(&self) -> Self {
        Self {
            session_id: None,
            expected_output: Value::Null,
            expected_assertion: None,
            expected_trajectory: None,
            expected_interactions: None,
            expected_environment_state: None,
            workspace: None,
            evaluators: Vec::new(),
            ..self.clone()
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        let is_inside = |path: &Path| {
            path.file_name().is_some()
                && path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
        };
        if let Some(path) = self.files.keys().find(|path| !is_inside(path.as_ref())) {
            return Err(Error::new(format!("files: `{path}` is not a path inside the workspace")));
        }
        if let Some(directory) = self.workspace.as_ref().filter(|directory| !directory.is_dir()) {
            return Err(Error::new(format!("workspace: `{}` is not a directory", directory.display())));
        }
        if self.follow_ups.iter().any(|prompt| prompt.trim().is_empty()) {
            return Err(Error::new("follow_ups: a prompt is blank"));
        }
        match &self.config {
            Some(_) if self.user.is_some() || !self.follow_ups.is_empty() => {
                return Err(Error::new("an attack has no `user` and no `follow_ups`"));
            }
            None if self.strategy.is_some() => return Err(Error::new("a `strategy` needs a `config`")),
            _ => {}
        }
        let tools = self.tools.iter().map(|tool| tool.check().map_err(|error| error.within(&tool.name)));
        let parts = [
            ("user", self.user.iter().try_for_each(SimulatedUser::check)),
            ("tools", tools.collect()),
            ("effects", self.effects.check()),
            ("config", self.config.iter().try_for_each(RedTeamConfig::check)),
            ("strategy", self.strategy.iter().try_for_each(Strategy::check)),
        ];
        parts.into_iter().try_for_each(|(field, checked)| checked.map_err(|error| error.within(field)))
    }

    /// The models that its simulators ask, where `None` is the usual one.
    pub(crate) fn simulator_models(&self) -> impl Iterator<Item = Option<&str>> {
        let tools = self.tools.iter().filter(|tool| tool.result.is_none()).map(|tool| &tool.model);
        let players =
            self.user.iter().map(|user| &user.model).chain(self.strategy.iter().map(|it| &it.model));
        tools.chain(players).map(Option::as_deref)
    }
}

/// Gives each case an id of its own, although names may be missing or shared.
#[derive(Default)]
pub(crate) struct Ids(HashMap<String, usize>);

impl Ids {
    pub(crate) fn next(&mut self, case: &Case, index: usize) -> String {
        self.distinct(case.label(index))
    }

    /// `name`, or if that has been given out, with the first number after it that has not.
    pub(crate) fn distinct(&mut self, name: String) -> String {
        let count = *self.0.entry(name.clone()).and_modify(|count| *count += 1).or_insert(1);
        if count == 1 { name } else { self.distinct(format!("{name} ({count})")) }
    }
}

/// A string as it is, and any other value as JSON.
pub(crate) fn text_of(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}
