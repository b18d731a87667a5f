//! From Fabric's `start` payload to a session that knows nothing of the user's own profile.
//!
//! What Fabric can express and this adapter cannot honour is refused, never passed over.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::{Env, Limits};
use strands_harness::config::{CREDENTIAL_VARIABLES, Config, Profile, document};
use strands_harness::{Error, Host, Options, Parts, Result, SandboxMode, Setup};
use tempfile::TempDir;
use url::Url;

const TOOLS: [&str; 5] = ["shell", "read", "write", "edit", "web_fetch"];
const MAX_INVOCATIONS: u32 = 10_000;
const INHERITED: [&str; 9] = ["PATH", "SHELL", "USER", "LANG", "LANGUAGE", "TZ", "TMPDIR", "TEMP", "TMP"];
const INHERITED_PREFIXES: [&str; 3] = ["LC_", "SSL_CERT_", "AWS_"];

/// A runtime that is ready to start.
pub(super) struct Plan {
    pub(super) runtime_id: String,
    pub(super) setup: Setup,
    pub(super) max_invocations: u32,
    pub(super) home: TempDir,
}

#[derive(Deserialize)]
#[serde(expecting = "an object")]
struct Start {
    base_dir: PathBuf,
    #[serde(default)]
    config: AgentConfig,
    runtime_context: RuntimeContext,
}

#[derive(Deserialize)]
struct RuntimeContext {
    runtime_id: String,
    environment: Environment,
}

#[derive(Deserialize)]
struct Environment {
    workspace: Option<PathBuf>,
    #[serde(default)]
    env: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct AgentConfig {
    harness: Harness,
    models: Models,
    instructions: Instructions,
    runtime: RuntimeConfig,
    mcp: Mcp,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Harness {
    settings: Settings,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Settings {
    builtin_tools: Option<Vec<String>>,
    max_invocations: Option<u32>,
    insecure_http_model_hosts: Vec<String>,
    sandbox: SandboxMode,
    allow_network: bool,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Models {
    default: Option<Model>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Model {
    provider: String,
    model: String,
    api_key_env: Option<String>,
    base_url: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Instructions {
    system: Option<Instruction>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Instruction {
    content: String,
    mode: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct RuntimeConfig {
    max_turns: Option<NonZeroU64>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Mcp {
    servers: BTreeMap<String, McpServer>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct McpServer {
    transport: String,
    /// For stdio, the executable.
    url: String,
    #[serde(default)]
    args: Vec<String>,
    #[serde(default)]
    env: BTreeMap<String, String>,
    #[serde(default)]
    custom_headers: BTreeMap<String, String>,
}

impl Plan {
    pub(super) fn new(payload: &Value, parent: &Host) -> Result<Self> {
        let Start { base_dir, config, runtime_context } = document::parse(payload).map_err(Error::new)?;
        let (settings, Environment { workspace, env: task }) =
            (config.harness.settings, runtime_context.environment);
        let visible: Env =
            parent.env.iter().chain(task.iter().map(|(name, value)| (&**name, &**value))).collect();

        let max_invocations = settings.max_invocations.unwrap_or(100);
        if !(1..=MAX_INVOCATIONS).contains(&max_invocations) {
            return Err(Error::new(format!("`max_invocations` must be from 1 to {MAX_INVOCATIONS}")));
        }
        let tools =
            settings.builtin_tools.unwrap_or_else(|| TOOLS[..4].iter().map(|&tool| tool.into()).collect());
        document::all_known(&tools, &TOOLS).map_err(|cause| Error::new(format!("builtin_tools: {cause}")))?;
        let instructions = match config.instructions.system {
            Some(Instruction { content, mode }) if mode.as_deref() == Some("append") => content,
            Some(_) => return Err(Error::new("`instructions.system` supports only the mode `append`")),
            None => String::new(),
        };

        let inherited = parent.env.iter().filter(|(name, _)| is_inherited(name));
        let mut env: BTreeMap<_, _> =
            inherited.map(|(name, value)| (name.to_owned(), value.to_owned())).collect();
        env.extend(task.clone());
        let model = config
            .models
            .default
            .map(|it| it.resolve(&settings.insecure_http_model_hosts, &visible, &mut env));
        let profile = json!({
            "model": model.transpose()?,
            "instructions": instructions,
            "builtinTools": tools,
            "builtinPlugins": ["environment"],
            "session": false,
            "memory": false,
            "skills": false,
            "agentConfig": {"backgroundTasks": false},
        });
        let (profile, _) = Profile::from_json(&crate::rpc::known(profile)).map_err(Error::new)?;

        let entry = |(name, server): (String, McpServer)| match server.entry(&visible) {
            Ok(entry) => Ok((name, entry)),
            Err(cause) => Err(Error::new(format!("MCP server `{name}`: {cause}"))),
        };
        let mcp_servers = config.mcp.servers.into_iter().map(entry).collect::<Result<_>>()?;
        let workspace = base_dir.join(workspace.unwrap_or_default());
        let workspace = workspace
            .join(".")
            .canonicalize()
            .map_err(|error| Error::file("use the workspace", &workspace, error))?;

        let home =
            temporary_home(parent).map_err(|error| Error::file("make a home in", &parent.temp_dir, error))?;
        env.extend(["HOME", "USERPROFILE"].map(|name| (name.into(), home.path().to_string_lossy().into())));
        let options = Options {
            sandbox: settings.sandbox,
            allow_network: settings.allow_network,
            allow_write: vec![home.path().to_owned()],
            // The task's variables were given for its commands, but for the model's own credentials.
            pass_env: task
                .into_keys()
                .filter(|name| !CREDENTIAL_VARIABLES.contains(&name.as_str()))
                .collect(),
            real_home: Some(parent.home.clone()),
            mcp_servers,
            limits: Limits { turns: config.runtime.max_turns.map(NonZeroU64::get), ..Limits::default() },
            ..Options::default()
        };
        let (env, opaque_env) = (env.into_iter().collect(), Vec::new());
        let host = Host { workspace, home: home.path().to_owned(), env, opaque_env, ..parent.clone() };
        let setup = Setup { host, config: Config::default(), profile, options, parts: Parts::default() };
        Ok(Self { runtime_id: runtime_context.runtime_id, setup, max_invocations, home })
    }
}

impl Model {
    /// The model's name here. Its endpoint and key go into `env`.
    fn resolve(
        self,
        insecure_hosts: &[String],
        visible: &Env,
        env: &mut BTreeMap<String, String>,
    ) -> Result<String> {
        match (self.provider.as_str(), self.base_url, self.api_key_env) {
            ("bedrock", None, None) => Ok(format!("bedrock/{}", self.model)),
            ("bedrock", ..) => Err(Error::new("a bedrock model takes neither `base_url` nor `api_key_env`")),
            ("openai" | "nvidia", Some(base_url), variable) => {
                check_url(&base_url, insecure_hosts).map_err(|cause| {
                    Error::new(format!("the model's `base_url` {cause}; `insecure_http_model_hosts` names hosts that may use HTTP"))
                })?;
                let key = match variable {
                    Some(name) => {
                        env.remove(&name);
                        visible.get(&name).ok_or_else(|| {
                            Error::new(format!("`api_key_env` names {name}, which is not set"))
                        })?
                    }
                    None => "unused",
                };
                env.extend([("LITELLM_BASE_URL".into(), base_url), ("LITELLM_API_KEY".into(), key.into())]);
                Ok(format!("litellm/{}", self.model))
            }
            ("openai" | "nvidia", None, _) => {
                Err(Error::new(format!("the provider {} needs a `base_url`", self.provider)))
            }
            (other, ..) => {
                Err(Error::new(format!("the provider `{other}` is not one of bedrock, openai and nvidia")))
            }
        }
    }
}

impl McpServer {
    /// The server as a configuration file would define it. A runtime never starts without it.
    fn entry(self, visible: &Env) -> Result<Value, String> {
        match self.transport.as_str() {
            "stdio" if Path::new(&self.url).is_relative() => {
                Err("its executable must be an absolute path".into())
            }
            "stdio" if self.custom_headers.is_empty() => {
                Ok(json!({"command": self.url, "args": self.args, "env": self.env, "required": true}))
            }
            "streamable-http" | "sse" if self.args.is_empty() && self.env.is_empty() => {
                check_url(&self.url, &[]).map_err(|cause| format!("its URL {cause}"))?;
                let header = |(name, value): (String, String)| Ok((name, expand(&value, visible)?));
                let headers = self
                    .custom_headers
                    .into_iter()
                    .map(header)
                    .collect::<Result<BTreeMap<_, _>, String>>()?;
                Ok(
                    json!({"transport": self.transport, "url": self.url, "headers": headers, "required": true}),
                )
            }
            _ => {
                Err("use stdio with `args` and `env`, or streamable-http or sse with `custom_headers`".into())
            }
        }
    }
}

/// The rest of a sentence about the URL, if it is not one to send credentials and prompts to.
fn check_url(text: &str, insecure_hosts: &[String]) -> Result<(), String> {
    let url = Url::parse(text).map_err(|error| format!("is not a URL ({error})"))?;
    let bare = |host: &str| host.trim().trim_matches(['[', ']']).to_lowercase();
    let host = bare(url.host_str().unwrap_or_default());
    let is_loopback = host == "localhost" || host.parse().is_ok_and(|address: IpAddr| address.is_loopback());
    match url.scheme() {
        _ if !url.username().is_empty() || url.password().is_some() => {
            Err("must not hold a user or a password".into())
        }
        "https" => Ok(()),
        "http" if is_loopback || insecure_hosts.iter().any(|listed| bare(listed) == host) => Ok(()),
        _ => Err("must use HTTPS, except on loopback".into()),
    }
}

/// Replaces each `${NAME}`.
fn expand(mut text: &str, visible: &Env) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, (name, after))) =
        text.split_once("${").and_then(|(a, b)| Some((a, b.split_once('}')?)))
    {
        expanded
            .extend([before, visible.get(name).ok_or(format!("a header names {name}, which is not set"))?]);
        text = after;
    }
    Ok(expanded + text)
}

fn is_inherited(name: &str) -> bool {
    INHERITED.contains(&name)
        || INHERITED_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
        || ["http_proxy", "https_proxy", "all_proxy", "no_proxy"]
            .iter()
            .any(|proxy| name.eq_ignore_ascii_case(proxy))
}

/// An empty home, through which AWS profiles and SSO caches are still found.
fn temporary_home(parent: &Host) -> std::io::Result<TempDir> {
    let home = tempfile::Builder::new().prefix("strands-fabric-").tempdir_in(&parent.temp_dir)?;
    let aws = parent.home.join(".aws");
    if aws.exists() {
        std::os::unix::fs::symlink(aws, home.path().join(".aws"))?;
    }
    Ok(home)
}
