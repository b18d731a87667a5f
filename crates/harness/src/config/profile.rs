//! The portable profile: what an agent is, whichever machine runs it.

use std::collections::BTreeMap;
use std::fmt;
use std::marker::PhantomData;
use std::num::{NonZeroU32, NonZeroU64};
use std::time::Duration;

use serde::de::value::MapAccessDeserializer;
use serde::de::{self, MapAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::{Map, Value};
use strands_core::{Executor, RetryPolicy};
use strands_models::Effort;

use super::tools::Transport;
use super::{BuiltinTools, document};
use crate::background::BackgroundConfig;
use crate::context::ContextConfig;
use crate::permissions::DecisionConfig;

/// The fields that name JavaScript or Python code.
const MODULE_FIELDS: [&str; 8] = [
    "tools",
    "subagents",
    "plugins",
    "memoryStores",
    "interventionModules",
    "modelModule",
    "sandbox",
    "agentConfigModules",
];

/// A checked profile.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct Profile {
    /// The agent's name, if it has one; see [`Self::display_name`].
    #[serde(deserialize_with = "not_blank")]
    pub name: Option<String>,
    /// What the agent is for. May be empty.
    pub description: String,
    /// Appended to the system prompt.
    pub instructions: String,
    /// `None` picks a model by the credentials at hand.
    #[serde(deserialize_with = "not_blank")]
    pub model: Option<String>,
    /// How hard the model is to think.
    pub effort: Effort,
    /// Which built-in tools the agent has, and their options.
    pub builtin_tools: BuiltinTools,
    /// The built-in plugins in use, each once. By default, all of them.
    #[serde(deserialize_with = "distinct")]
    pub builtin_plugins: Vec<Plugin>,
    /// Whether to place cache points, where the model needs them. On by default.
    pub caching: bool,
    /// How the conversation is kept within the model's context window.
    pub context_manager: ContextConfig,
    /// Whether the session is saved, and where.
    pub session: Switch<SessionConfig>,
    /// Whether memories are kept across sessions, and where.
    pub memory: Switch<MemoryConfig>,
    /// `None` is off; no sources means `./.agent/skills`.
    #[serde(deserialize_with = "skill_sources")]
    pub skills: Option<Vec<String>>,
    /// A server map, `{mcpServers: map}`, the path of a file with either, or null.
    pub mcp_servers: Value,
    /// The policies that tool calls must pass. Written as null, one string, or an array of them.
    #[serde(deserialize_with = "strings")]
    pub interventions: Vec<String>,
    /// Options of the loop itself.
    pub agent_config: AgentConfig,
    /// The fields in use that name code.
    #[serde(skip)]
    pub module_fields: Vec<&'static str>,
    /// What all this was read from.
    #[serde(skip)]
    written: Map<String, Value>,
}

/// A built-in plugin.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Plugin {
    /// Lets the model keep a list of tasks.
    Todos,
    /// Tells the model about the environment it works in.
    Environment,
}

impl Plugin {
    /// Every plugin.
    pub const ALL: [Self; 2] = [Self::Todos, Self::Environment];
}

/// The object form of `session`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct SessionConfig {
    /// The session to resume or create. `None` starts a new one, unless the latest is continued.
    #[serde(deserialize_with = "not_blank")]
    pub id: Option<String>,
    /// Where sessions are saved, if not in the default directory: another, or `s3://bucket/prefix`.
    #[serde(deserialize_with = "not_blank")]
    pub dir: Option<String>,
}

/// The object form of `memory`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct MemoryConfig {
    /// Where memories are kept, if not in the workspace's default directory: another, or `s3://bucket/prefix`.
    #[serde(deserialize_with = "not_blank")]
    pub dir: Option<String>,
}

/// Options of the loop itself.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct AgentConfig {
    /// Replaces the whole prompt, `instructions` included.
    pub system_prompt: Option<String>,
    /// Replaces what the model is told about these tools.
    pub tool_descriptions: BTreeMap<String, String>,
    /// Whether the tool calls of one reply run together or one after another.
    pub tool_executor: Executor,
    /// How many tool calls may run at once, if set.
    pub max_parallel_tools: Option<NonZeroU32>,
    /// Whether tool calls may run in the background, and the options for that.
    pub background_tasks: Switch<BackgroundConfig>,
    /// The model that helps decide whether a tool call may run, if any.
    pub decision_model: Option<DecisionConfig>,
    retry: RetryConfig,
    stream_idle_timeout_ms: Option<NonZeroU64>,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, expecting = "an object")]
struct RetryConfig {
    max_attempts: Option<NonZeroU32>,
    initial_delay_ms: Option<u32>,
    max_delay_ms: Option<u32>,
}

/// A feature that is `false`, `true`, or an object of options. It is on by default.
#[derive(Debug, Clone, PartialEq)]
pub struct Switch<T>(pub Option<T>);

impl Profile {
    /// The fields that are read here, in the order in which an exported source lists them.
    pub const FIELDS: [&str; 15] = [
        "name",
        "description",
        "model",
        "effort",
        "instructions",
        "builtinTools",
        "builtinPlugins",
        "caching",
        "contextManager",
        "session",
        "memory",
        "skills",
        "mcpServers",
        "interventions",
        "agentConfig",
    ];

    /// Checks a profile, and returns it with a warning for each key that has no effect.
    /// An error starts with the field's path.
    pub fn from_json(json: &Value) -> Result<(Self, Vec<String>), String> {
        let mut profile: Self = document::parse(json)?;
        profile.module_fields = MODULE_FIELDS.into_iter().filter(|field| is_set(&json[field])).collect();
        profile.written = json.as_object().cloned().unwrap_or_default();

        let keys = |object: &'_ Value| {
            object.as_object().into_iter().flatten().map(|(key, _)| key.clone()).collect::<Vec<_>>()
        };
        let unknown = keys(json).into_iter().filter(|key| !Self::has_field(key));
        let unused =
            keys(&json["agentConfig"]).into_iter().filter(|key| !AgentConfig::FIELDS.contains(&key.as_str()));
        let ignored = unknown.chain(unused.map(|key| format!("agentConfig.{key}")));
        let mut warnings: Vec<_> =
            ignored.map(|key| format!("the profile key `{key}` is unknown and has no effect")).collect();
        if profile
            .builtin_tools
            .web_fetch
            .0
            .as_ref()
            .is_some_and(|fetch| fetch.transport == Some(Transport::Curl))
        {
            warnings.push(
                "`web_fetch` has no `curl` transport: it fetches directly, and never from private addresses"
                    .into(),
            );
        }
        if profile.agent_config.system_prompt.is_some() && !profile.instructions.trim().is_empty() {
            warnings.push(
                "the profile's `instructions` have no effect, since the system prompt is replaced".into(),
            );
        }
        Ok((profile, warnings))
    }

    /// The profile as it was written, with the model, effort and caching that commands have chosen since.
    pub fn to_json(&self) -> Map<String, Value> {
        let mut json = self.written.clone();
        let live = [
            ("model", self.model.as_deref().into(), self.model.is_some()),
            ("effort", self.effort.to_string().into(), self.effort != Effort::default()),
            ("caching", self.caching.into(), !self.caching),
        ];
        for (field, value, is_chosen) in live {
            if is_chosen || json.contains_key(field) {
                json.insert(field.into(), value);
            }
        }
        json
    }

    /// Whether a profile can have this top-level field.
    pub fn has_field(name: &str) -> bool {
        Self::FIELDS.contains(&name) || name == "dependencies" || MODULE_FIELDS.contains(&name)
    }

    /// The agent's name.
    pub fn display_name(&self) -> &str {
        self.name.as_deref().unwrap_or("Strands harness")
    }
}

impl Default for Profile {
    fn default() -> Self {
        Self {
            name: None,
            description: String::new(),
            instructions: String::new(),
            model: None,
            effort: Effort::default(),
            builtin_tools: BuiltinTools::default(),
            builtin_plugins: Plugin::ALL.into(),
            caching: true,
            context_manager: ContextConfig::default(),
            session: Switch::default(),
            memory: Switch::default(),
            skills: Some(Vec::new()),
            mcp_servers: Value::Null,
            interventions: Vec::new(),
            agent_config: AgentConfig::default(),
            module_fields: Vec::new(),
            written: Map::new(),
        }
    }
}

impl AgentConfig {
    /// The fields that are read here.
    pub const FIELDS: [&str; 8] = [
        "systemPrompt",
        "toolDescriptions",
        "toolExecutor",
        "maxParallelTools",
        "backgroundTasks",
        "retry",
        "streamIdleTimeoutMs",
        "decisionModel",
    ];

    /// The retry policy, with defaults for what is not set.
    pub fn retry_policy(&self) -> RetryPolicy {
        let default = RetryPolicy::default();
        let delay = |ms: Option<u32>, default| ms.map_or(default, |ms| Duration::from_millis(ms.into()));
        RetryPolicy {
            max_attempts: self.retry.max_attempts.map_or(default.max_attempts, NonZeroU32::get),
            initial_delay: delay(self.retry.initial_delay_ms, default.initial_delay),
            max_delay: delay(self.retry.max_delay_ms, default.max_delay),
            ..default
        }
    }

    /// How long a model stream may be silent, if set.
    pub fn stream_idle_timeout(&self) -> Option<Duration> {
        self.stream_idle_timeout_ms.map(|ms| Duration::from_millis(ms.get()))
    }
}

impl<T: Default> Default for Switch<T> {
    fn default() -> Self {
        Self(Some(T::default()))
    }
}

impl<'de, T: Deserialize<'de> + Default> Deserialize<'de> for Switch<T> {
    /// By hand, because an untagged enum would hide which field of the object is wrong.
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct BoolOrObject<T>(PhantomData<T>);

        impl<'de, T: Deserialize<'de> + Default> Visitor<'de> for BoolOrObject<T> {
            type Value = Option<T>;

            fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                f.write_str("true, false or an object")
            }

            fn visit_bool<E: de::Error>(self, on: bool) -> Result<Self::Value, E> {
                Ok(on.then(T::default))
            }

            fn visit_map<A: MapAccess<'de>>(self, map: A) -> Result<Self::Value, A::Error> {
                T::deserialize(MapAccessDeserializer::new(map)).map(Some)
            }
        }

        deserializer.deserialize_any(BoolOrObject(PhantomData)).map(Self)
    }
}

fn is_set(value: &Value) -> bool {
    match value {
        Value::Null => false,
        Value::Array(items) => !items.is_empty(),
        Value::Object(map) => !map.is_empty(),
        _ => true,
    }
}

pub(super) fn not_blank<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    match Option::<String>::deserialize(deserializer)? {
        Some(text) if text.trim().is_empty() => Err(de::Error::custom("must not be blank")),
        text => Ok(text.map(|text| text.trim().to_owned())),
    }
}

pub(super) fn distinct<'de, D, T>(deserializer: D) -> Result<Vec<T>, D::Error>
where
    D: Deserializer<'de>,
    T: Deserialize<'de> + PartialEq,
{
    let items = Vec::<T>::deserialize(deserializer)?;
    match (1..items.len()).find(|&index| items[..index].contains(&items[index])) {
        Some(index) => Err(de::Error::custom(format!("item {} repeats an earlier one", index + 1))),
        None => Ok(items),
    }
}

/// Null, one string, or an array of them.
fn strings<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    let items = match Value::deserialize(deserializer)? {
        Value::Null => Vec::new(),
        Value::Array(items) => items,
        one => vec![one],
    };
    items.into_iter().filter_map(|item| not_blank(item).map_err(de::Error::custom).transpose()).collect()
}

fn skill_sources<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Vec<String>>, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Bool(on) => Ok(on.then(Vec::new)),
        sources => Ok(Some(strings(sources).map_err(de::Error::custom)?).filter(|list| !list.is_empty())),
    }
}
