//! The user's configuration: `~/.strands/cli.toml` if it exists, or else `~/.strands/cli/config.json`.
//!
//! Nothing in a workspace is ever read as configuration, so a project cannot widen its own permissions.

mod changes;
pub mod document;
mod edit;
pub mod env_file;
mod overrides;
mod profile;
mod settings;
mod source;
mod tools;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

pub(crate) use changes::{Change, changes};
pub(crate) use edit::lock_directory;
pub use overrides::ProfileDraft;
pub use profile::{AgentConfig, MemoryConfig, Plugin, Profile, SessionConfig, Switch};
use serde::Deserialize;
use serde_json::{Map, Value};
pub use settings::{
    ColorMode, ColorRole, CustomTheme, Rgb, Settings, ThemeName, ToolOutputStyle, TranscriptSpacing,
    VoiceService, VoiceTurn,
};
pub use source::ProfileSource;
use strands_models::{ModelFacts, PROVIDERS};
pub use strands_secrets::CREDENTIAL_VARIABLES;
pub use tools::{BuiltinTools, CodeConfig, SearchChoice};
pub(crate) use tools::{NAMES as TOOL_NAMES, positive_seconds, tool_edits};

use crate::permissions::PermissionConfig;
use crate::script_hooks::HookConfig;
use crate::{Error, Result};

/// The newest layout that this build understands. A file without a `version` has this first one.
const VERSION: u32 = 1;
const JSON_FILE: &str = ".strands/cli/config.json";

const NULL_PATHS: &str = "__strands_null_paths";
/// The top-level keys.
const KEYS: [&str; 10] = [
    "version",
    "onboarding",
    "providers",
    "profile",
    "profileBaseDir",
    "agentProject",
    "permissions",
    "settings",
    "models",
    "hooks",
];

/// The variables that the config may set.
pub const STORABLE_VARIABLES: [&str; 15] = [
    "AWS_PROFILE",
    "AWS_CONFIG_FILE",
    "AWS_SHARED_CREDENTIALS_FILE",
    "AWS_REGION",
    "AWS_DEFAULT_REGION",
    "ANTHROPIC_BASE_URL",
    "OPENAI_BASE_URL",
    "GOOGLE_GEMINI_BASE_URL",
    "OLLAMA_HOST",
    "OLLAMA_MODEL",
    "LITELLM_BASE_URL",
    "LITELLM_MODEL",
    "COSMOS3_BASE_URL",
    "COSMOS3_MODEL",
    "COSMOS3_PARAMS",
];

/// The configuration file. Every key is optional, and an unknown one gives a warning.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default, expecting = "an object")]
pub struct Config {
    version: Option<u32>,
    /// Whether the user has been through setup.
    pub onboarding: Onboarding,
    /// The enabled providers and their saved variables, if the file has the key.
    pub providers: Option<ProviderConfig>,
    /// The saved profile, as written. [`ProfileDraft`] applies a run's overrides to it.
    pub profile: Map<String, Value>,
    /// The directory from which the saved profile's relative paths start.
    pub profile_base_dir: Option<String>,
    /// The path of an agent project, as written.
    pub agent_project: Option<String>,
    /// The permission mode and the saved rules.
    pub permissions: PermissionConfig,
    /// The user's preferences.
    pub settings: Settings,
    /// Windows, output limits and prices by `provider/model`, over the built-in table.
    pub models: BTreeMap<String, ModelFacts>,
    /// The user's scripts, by the event that runs them.
    pub hooks: HookConfig,
    /// What the file holds that has no effect.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// The `onboarding` key.
#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default, expecting = "an object")]
pub struct Onboarding {
    /// 0 until the user has been through setup.
    pub version: u32,
}

/// The `providers` key.
#[derive(Debug, Clone, Deserialize)]
#[serde(expecting = "an object")]
pub struct ProviderConfig {
    /// The providers whose models are listed.
    #[serde(default)]
    pub enabled: Vec<String>,
    /// Saved variables, each one of [`STORABLE_VARIABLES`]. Credentials are dropped on loading.
    #[serde(default)]
    pub environment: BTreeMap<String, String>,
}

impl Config {
    /// The file in use for this home directory. It may not exist.
    pub fn path(home: &Path) -> PathBuf {
        let toml = home.join(".strands/cli.toml");
        if toml.exists() { toml } else { home.join(JSON_FILE) }
    }

    /// Reads the file. With no file, gives the defaults.
    pub fn load(home: &Path) -> Result<Self> {
        let path = Self::path(home);
        let hint = |error: Error| error.hint("correct the file, or move it aside to use the defaults");
        let Some(document) = document::read(&path).map_err(hint)? else { return Ok(Self::default()) };
        let guards =
            |document: &Value| ["/permissions/deny", "/hooks"].map(|key| document.pointer(key).is_some());
        let [denies, hooks] = guards(&document);
        let mut config = Self::from_document(document, &path).map_err(hint)?;
        if document::is_toml(&path)
            && let Ok(Some(unused)) = document::read(&home.join(JSON_FILE))
            && let [had_denies, had_hooks] = guards(&unused)
            && (had_denies && !denies || had_hooks && !hooks)
        {
            let text = format!(
                "the deny rules or hooks in `~/{JSON_FILE}` have no effect, since `{}` is used instead",
                path.display()
            );
            config.warnings.push(text);
        }
        Ok(config)
    }

    /// Changes the value at `keys` in the file and nothing else, and returns the new configuration.
    ///
    /// `change` gets the present value, or null, while other processes are locked out. A file that is
    /// broken, or would become so, is left as it is.
    pub fn update(home: &Path, keys: &[&str], change: impl FnOnce(Value) -> Value) -> Result<Self> {
        edit::update(&Self::path(home), keys, change)
    }

    /// Saves the setting at `keys` under `settings`. Another voice service starts with its own model and voice,
    /// since one service's names mean nothing to another.
    pub fn save_setting(home: &Path, keys: &[&str], value: Value) -> Result<Self> {
        let change = |keys: &[&str], after| {
            let keys = ["settings"].iter().chain(keys).map(|&key| key.into()).collect();
            Change { keys, before: None, after }
        };
        edit::rewrite(&Self::path(home), |document| {
            let service = document.pointer("/settings/voiceService").cloned();
            let service = service.unwrap_or_else(|| serde_json::json!(Settings::default().voice_service));
            let is_new_service = keys == ["voiceService"] && value != service;
            let stale = ["voiceModel", "voiceName"].into_iter().filter(|_| is_new_service);
            stale.map(|key| change(&[key], None)).chain([change(keys, Some(value))]).collect()
        })
    }

    /// Like [`Self::update`], for several values at once.
    pub(crate) fn save(home: &Path, changes: &[Change]) -> Result<Self> {
        edit::rewrite(&Self::path(home), |_| changes.to_vec())
    }

    /// The saved variables.
    pub fn variables(&self) -> impl Iterator<Item = (String, String)> {
        self.providers.iter().flat_map(|providers| providers.environment.clone())
    }

    pub(crate) fn from_document(mut document: Value, path: &Path) -> Result<Self> {
        let invalid = |cause: String| Error::new(format!("in `{}`: {cause}", path.display()));
        if !document.is_object() {
            return Err(invalid("expected an object".into()));
        }
        restore_nulls(&mut document);
        let mut config: Self = document::parse(&document).map_err(invalid)?;
        if let Some(version) = config.version.filter(|&version| version > VERSION) {
            return Err(invalid(format!("version {version} needs a newer strands")));
        }
        Profile::from_json(&Value::Object(config.profile.clone()))
            .map_err(|cause| invalid(format!("profile.{cause}")))?;
        config.warnings = unknown_keys(&document)
            .map(|key| format!("in `{}`: the key `{key}` is unknown and has no effect", path.display()))
            .collect();
        if let Some(providers) = &mut config.providers {
            providers.environment.retain(|name, _| !CREDENTIAL_VARIABLES.contains(&name.as_str()));
            document::all_known(&providers.enabled, &PROVIDERS)
                .map_err(|cause| invalid(format!("providers.enabled: {cause}")))?;
            document::all_known(providers.environment.keys(), &STORABLE_VARIABLES)
                .map_err(|cause| invalid(format!("providers.environment: {cause}")))?;
        }
        Ok(config)
    }
}

/// A misspelt key may hold a rule that the user relies on.
fn unknown_keys(document: &Value) -> impl Iterator<Item = String> {
    let keys = |object: &Value| Vec::from_iter(object.as_object().into_iter().flat_map(Map::keys).cloned());
    let settings = keys(&serde_json::json!(Settings::default()));
    let top = keys(document).into_iter().filter(|key| !KEYS.contains(&key.as_str()));
    let inner = keys(&document["settings"]).into_iter().filter(move |key| !settings.contains(key));
    top.chain(inner.map(|key| format!("settings.{key}")))
}

/// TOML has no null, so the TOML form lists the paths that hold one.
pub(crate) fn restore_nulls(document: &mut Value) {
    let paths = document.as_object_mut().and_then(|root| root.shift_remove(NULL_PATHS));
    for path in paths.iter().filter_map(Value::as_array).flatten() {
        let keys: Vec<&str> = match path {
            Value::Array(keys) => keys.iter().filter_map(Value::as_str).collect(),
            other => other.as_str().into_iter().flat_map(|dotted| dotted.split('.')).collect(),
        };
        if !keys.is_empty() {
            *document::slot(document, &keys) = Value::Null;
        }
    }
}
