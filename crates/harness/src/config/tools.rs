//! The `builtinTools` field: an array of exactly the tools to have, or an object of edits to the defaults.

use std::time::Duration;

use serde::{Deserialize, Deserializer, de};
use serde_json::{Map, Value};

use super::profile::{distinct, not_blank};
use super::{Switch, document};

/// The built-in tools, in the order in which the model sees them.
pub(crate) const NAMES: [&str; 8] =
    ["shell", "read", "write", "edit", "web_fetch", "web_search", "programmatic_tool_caller", "subagent"];

/// Which built-in tools an agent has, and their options.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(remote = "Self", deny_unknown_fields, default)]
pub struct BuiltinTools {
    /// Runs commands.
    pub shell: Switch<ShellConfig>,
    /// Reads files.
    pub read: Switch<ReadConfig>,
    /// Writes whole files.
    pub write: Switch<NoOptions>,
    /// Changes part of a file.
    pub edit: Switch<NoOptions>,
    /// Fetches web pages.
    pub web_fetch: Switch<FetchConfig>,
    /// Whether the web can be searched, and where searches go.
    #[serde(deserialize_with = "search_choice")]
    pub web_search: SearchChoice,
    /// Runs code that calls other tools.
    pub programmatic_tool_caller: Switch<CodeConfig>,
    /// Hands a task to another agent.
    pub subagent: Switch<SubagentConfig>,
    /// The tools that the profile names, rather than leaves at their default.
    #[serde(skip)]
    pub(crate) named: Vec<String>,
}

/// A tool that is only on or off.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct NoOptions {}

/// Options of `shell`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct ShellConfig {
    #[serde(deserialize_with = "not_blank")]
    pub description: Option<String>,
}

/// Options of `read`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ReadConfig {
    /// By default, whether the model takes images and documents.
    pub media: Option<bool>,
}

/// Options of `web_fetch`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(deny_unknown_fields, default)]
pub struct FetchConfig {
    /// The small model, which also extracts memories.
    #[serde(deserialize_with = "not_blank")]
    pub model: Option<String>,
    pub transport: Option<Transport>,
}

/// How Strands fetches pages. Here they are always fetched directly, behind the address guard.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Transport {
    Curl,
    Direct,
}

/// Where web searches go.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum SearchChoice {
    /// To the provider, if it offers search.
    #[default]
    NativeIfAvailable,
    /// To the provider, which must offer search.
    Native,
    /// To Exa.
    Exa,
    /// To Tavily.
    Tavily,
    /// Nowhere: the agent has no web search.
    Off,
}

/// Options of `programmatic_tool_caller`.
#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields, default)]
pub struct CodeConfig {
    /// The tools that the code may call. `None` does not narrow them.
    #[serde(alias = "allowed_tools")]
    pub allowed_tools: Option<Vec<String>>,
    /// Null sets no limit.
    #[serde(deserialize_with = "positive_seconds")]
    pub timeout: Option<Duration>,
}

impl Default for CodeConfig {
    fn default() -> Self {
        Self { allowed_tools: None, timeout: Some(Duration::from_secs(900)) }
    }
}

/// Options of `subagent`.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
pub struct SubagentConfig {
    #[serde(alias = "max_depth")]
    pub max_depth: Option<u32>,
}

impl BuiltinTools {
    /// The names of those that are not switched off.
    pub fn names(&self) -> impl Iterator<Item = &'static str> + use<> {
        let on = [
            self.shell.0.is_some(),
            self.read.0.is_some(),
            self.write.0.is_some(),
            self.edit.0.is_some(),
            self.web_fetch.0.is_some(),
            self.web_search != SearchChoice::Off,
            self.programmatic_tool_caller.0.is_some(),
            self.subagent.0.is_some(),
        ];
        NAMES.into_iter().zip(on).filter_map(|(name, on)| on.then_some(name))
    }
}

impl<'de> Deserialize<'de> for BuiltinTools {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut edits = as_edits(Value::deserialize(deserializer)?).map_err(de::Error::custom)?;
        match edits.shift_remove("*") {
            None | Some(Value::Bool(true)) => {}
            Some(Value::Bool(false)) => {
                NAMES.iter().for_each(|&name| _ = edits.entry(name).or_insert(false.into()))
            }
            Some(_) => return Err(de::Error::custom("`*` must be true or false")),
        }
        let named = edits.keys().cloned().collect();
        let mut track = serde_path_to_error::Track::new();
        let tools =
            Self::deserialize(serde_path_to_error::Deserializer::new(Value::Object(edits), &mut track));
        tools
            .map(|tools| Self { named, ..tools })
            .map_err(|error| de::Error::custom(serde_path_to_error::Error::new(track.path(), error)))
    }
}

/// A checked `builtinTools` as an object without `*`, in which a missing tool has its default.
pub(crate) fn tool_edits(tools: &Value) -> Map<String, Value> {
    let mut edits = as_edits(tools.clone()).unwrap_or_default();
    if edits.shift_remove("*") == Some(false.into()) {
        NAMES.iter().for_each(|&name| _ = edits.entry(name).or_insert(false.into()));
    }
    edits
}

/// The object form that means the same as `tools`.
pub(super) fn as_edits(tools: Value) -> Result<Map<String, Value>, String> {
    let names: Vec<String> = match tools {
        Value::Object(edits) => return Ok(edits),
        Value::Array(_) => distinct(tools).map_err(|error| error.to_string())?,
        _ => return Err("expected an array of tool names or an object".into()),
    };
    document::all_known(&names, &NAMES)?;
    if names.len() == NAMES.len() {
        // The full list is the default, so it does not insist on native search.
        return Ok(Map::new());
    }
    Ok(names.into_iter().map(|name| (name, true.into())).chain([("*".into(), false.into())]).collect())
}

fn search_choice<'de, D: Deserializer<'de>>(deserializer: D) -> Result<SearchChoice, D::Error> {
    match Value::deserialize(deserializer)? {
        Value::Bool(true) => Ok(SearchChoice::Native),
        Value::Bool(false) => Ok(SearchChoice::Off),
        engine if engine == "exa" => Ok(SearchChoice::Exa),
        engine if engine == "tavily" => Ok(SearchChoice::Tavily),
        _ => Err(de::Error::custom(r#"expected true, false, "exa" or "tavily""#)),
    }
}

pub(crate) fn positive_seconds<'de, D: Deserializer<'de>>(
    deserializer: D,
) -> Result<Option<Duration>, D::Error> {
    let duration = |seconds| Duration::try_from_secs_f64(seconds).ok().filter(|time| !time.is_zero());
    let seconds = Option::<f64>::deserialize(deserializer)?;
    seconds.map(|seconds| duration(seconds).ok_or(de::Error::custom("must be above 0"))).transpose()
}
