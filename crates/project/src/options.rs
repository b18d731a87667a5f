//! Between a profile and the options of Strands' harness factory, as each language spells them.

use serde_json::{Map, Value, json};
use strands_harness::config::{AgentConfig, Profile};

use crate::Script;

/// The fields that name code, each with the option that it ends up in.
pub(crate) const MODULE_FIELDS: [(&str, &str); 7] = [
    ("modelModule", "model"),
    ("tools", "tools"),
    ("subagents", "tools"),
    ("plugins", "plugins"),
    ("memoryStores", "memory"),
    ("interventionModules", "interventions"),
    ("sandbox", "sandbox"),
];

/// The options of the loop that both Strands and we act on. Python has no word for an executor.
const LOOP_OPTIONS: [&str; 3] = ["systemPrompt", "backgroundTasks", "toolExecutor"];
/// For these, null means off.
const SWITCHES: [&str; 5] = ["caching", "contextManager", "session", "memory", "skills"];

/// Where Python spells an inner key in snake case. `*` is any name.
const SNAKE_KEYS: [(&[&str], [&str; 2]); 4] = [
    (&["builtinTools", "*"], ["allowedTools", "maxDepth"]),
    (&["backgroundTasks"], ["waitForCompletion", "maxConcurrency"]),
    (&["mcpServers", "*"], ["continueOnError", "toolFilters"]),
    (&["mcpServers", "*", "auth"], ["clientId", "clientSecret"]),
];

/// The name of the option for a field of the profile or of its `agentConfig`.
pub(crate) fn option_name(field: &str, script: Script) -> String {
    match (script, field) {
        (Script::TypeScript, _) => field.into(),
        (Script::Python, "id") => "agent_id".into(),
        (Script::Python, "appState") => "state".into(),
        (Script::Python, _) => snake_case(field),
    }
}

/// The options that say what `profile` says, apart from its modules, and the keys that have no option.
pub(crate) fn from_profile(
    profile: &Map<String, Value>,
    script: Script,
) -> (Map<String, Value>, Vec<String>) {
    let fields = option_fields().filter_map(|field| Some((field.to_owned(), profile.get(field)?.clone())));
    let mut options: Map<_, _> = fields.filter(|(_, value)| !value.is_null()).collect();
    if let Some(mode) = options.get_mut("contextManager").filter(|mode| *mode == "off") {
        *mode = false.into();
    }
    let mut left_out = Vec::new();
    for (key, value) in profile.get("agentConfig").and_then(Value::as_object).into_iter().flatten() {
        let not_python = ["toolExecutor", "printer", "modelState"].contains(&key.as_str());
        let is_ours_alone =
            AgentConfig::FIELDS.contains(&key.as_str()) && !LOOP_OPTIONS.contains(&key.as_str());
        match is_ours_alone || script == Script::Python && not_python {
            true => left_out.push(format!("agentConfig.{key}")),
            false => _ = options.entry(key).or_insert(value.clone()),
        }
    }
    if script == Script::Python {
        respell(&mut options, |camel| (camel.into(), snake_case(camel)));
        scale_task_timeout(&mut options, |milliseconds| json!(milliseconds / 1e3));
    }
    (options.into_iter().map(|(field, value)| (option_name(&field, script), value)).collect(), left_out)
}

/// The profile that says what `options` say, or the first option that only Strands' own harness can act on.
pub(crate) fn to_profile(options: Map<String, Value>, script: Script) -> Result<Map<String, Value>, String> {
    let mut fields = Map::new();
    for (name, value) in options {
        let mut known =
            option_fields().chain(script.pick(&LOOP_OPTIONS[..], &LOOP_OPTIONS[..2]).iter().copied());
        let Some(field) = known.find(|field| option_name(field, script) == name) else {
            // How Strands prints by itself does not matter here.
            if value.is_null() || value == json!([]) || name == "printer" {
                continue;
            }
            return Err(name);
        };
        let value = match value {
            Value::Null if SWITCHES.contains(&field) => false.into(),
            Value::Null => continue,
            auto if field == "caching" && auto == "auto" => true.into(),
            value => value,
        };
        fields.insert(field.into(), value);
    }
    if script == Script::Python {
        respell(&mut fields, |camel| (snake_case(camel), camel.into()));
        scale_task_timeout(&mut fields, |seconds| json!((seconds * 1e3).round() as u64));
    }
    let (agent_config, mut profile): (Map<_, _>, Map<_, _>) =
        fields.into_iter().partition(|(field, _)| LOOP_OPTIONS.contains(&field.as_str()));
    if !agent_config.is_empty() {
        profile.insert("agentConfig".into(), agent_config.into());
    }
    Ok(profile)
}

/// The names of the options that a profile's module references supply.
pub(crate) fn loaded_options(profile: &Map<String, Value>, script: Script) -> Vec<String> {
    let profile = Value::from(profile.clone());
    let is_set = |field: &str| profile[field].is_object() || profile[field].get(0).is_some();
    let listed = MODULE_FIELDS
        .into_iter()
        .filter(|(field, _)| is_set(field))
        .map(|(_, option)| option_name(option, script));
    // Strands passes these on as they are written.
    let keyed = profile["agentConfigModules"].as_object().into_iter().flat_map(Map::keys).cloned();
    let mut names: Vec<_> = listed.chain(keyed).collect();
    names.dedup();
    names
}

/// Every module reference in a profile.
pub(crate) fn references(profile: &mut Map<String, Value>) -> Vec<&mut Value> {
    let mut found = Vec::new();
    for (field, value) in profile {
        let names_code = MODULE_FIELDS.iter().any(|(name, _)| name == field);
        if field == "agentConfigModules" {
            found.extend(value.as_object_mut().into_iter().flat_map(Map::values_mut));
        } else if names_code && value.is_array() {
            found.extend(value.as_array_mut().into_iter().flatten());
        } else if names_code && !value.is_null() {
            found.push(value);
        }
    }
    found
}

/// The profile's fields that are options. Those of its `agentConfig` stand beside them.
fn option_fields() -> impl Iterator<Item = &'static str> {
    Profile::FIELDS.into_iter().filter(|field| *field != "agentConfig")
}

/// `names` gives the old and the new name for a key in camel case.
fn respell(fields: &mut Map<String, Value>, names: impl Fn(&str) -> (String, String)) {
    fn rename(object: &mut Map<String, Value>, place: &[&str], (old, new): &(String, String)) {
        let Some((step, rest)) = place.split_first() else {
            let renamed =
                |(key, value): (String, Value)| (if key == *old { new.clone() } else { key }, value);
            return *object = std::mem::take(object).into_iter().map(renamed).collect();
        };
        let children = object.iter_mut().filter(|(key, _)| *step == "*" || key == step);
        children
            .filter_map(|(_, it)| it.as_object_mut())
            .for_each(|it| rename(it, rest, &(old.clone(), new.clone())));
    }
    for (place, keys) in SNAKE_KEYS {
        keys.into_iter().for_each(|key| rename(fields, place, &names(key)));
    }
}

/// Python counts it in seconds.
fn scale_task_timeout(fields: &mut Map<String, Value>, scale: impl Fn(f64) -> Value) {
    if let Some(timeout) = fields.get_mut("backgroundTasks").and_then(|tasks| tasks.get_mut("timeout"))
        && let Some(number) = timeout.as_f64()
    {
        *timeout = scale(number);
    }
}

fn snake_case(camel: &str) -> String {
    let letter = |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    camel.chars().flat_map(letter).collect()
}
