//! Everything that decides what a session is like, gathered before it starts.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{env, fmt};

use strands_core::trace::Tracer;
use strands_core::{Env, Hook, Intervention, Limits, Middleware, Model, ModelError, Sandbox, Tool};
use strands_storage::S3Storage;

use crate::config::{Config, Profile, ProfileSource};
use crate::context::ContextOverrides;
use crate::permissions::PermissionMode;
use crate::sandbox::SandboxMode;
use crate::secrets::Secrets;
use crate::team::TeamFile;
use crate::{Backend, Exporter};
use crate::{Error, Result};

/// The input of a session.
#[derive(Debug, Clone)]
pub struct Setup {
    /// Where it runs.
    pub host: Host,
    /// The user's saved configuration.
    pub config: Config,
    /// The saved profile with this run's overrides.
    pub profile: Profile,
    /// Choices for this run alone.
    pub options: Options,
    /// What the program supplies itself.
    pub parts: Parts,
}

/// What a program supplies in place of what the profile names.
#[derive(Clone, Default)]
pub struct Parts {
    /// Serves every model call, the auxiliary ones too.
    pub model: Option<Arc<dyn Model>>,
    /// Wraps every model as it is connected, the auxiliary ones too.
    pub model_layer: Option<ModelLayer>,
    /// Values to mask besides those in the environment. More can be added while the session runs.
    pub secrets: Secrets,
    /// The connections to S3, which all that is made from this setup or its clones shares.
    pub buckets: crate::Buckets,
    /// Stands between the tools and the sandbox, as an editor's buffers do. Only on the host.
    pub tool_sandbox: Option<SandboxLayer>,
    /// More tools for every agent. One with the name of a built-in tool replaces it.
    pub tools: Vec<Arc<dyn Tool>>,
    /// More hooks for every agent.
    pub hooks: Vec<Arc<dyn Hook>>,
    /// More middleware for every agent.
    pub middleware: Vec<Arc<dyn Middleware>>,
    /// Consulted before the gate's own policies, which so judge a call as these leave it.
    pub interventions: Vec<Arc<dyn Intervention>>,
    /// Lets setup see what this run would be with another configuration.
    pub regather: Option<Regather>,
    /// Runs the whole session in place of the built-in agent.
    pub backend: Option<Backend>,
    /// Where changes to the profile are saved, if not in the user's configuration.
    pub source: Option<Arc<dyn ProfileSource>>,
    /// Shared with other sessions, in place of its own.
    pub connections: Option<crate::Connections>,
    /// Where turns are traced.
    pub tracer: Option<Arc<dyn Tracer>>,
    /// Serves `/export`.
    pub exporter: Option<Exporter>,
}

/// Gathers the run's flags and variables again, over this configuration.
pub type Regather = Arc<dyn Fn(Config) -> crate::Result<Setup> + Send + Sync>;

/// Gives the model of a name. It is passed the real one, or why there is none, such as a missing key.
pub type ModelLayer =
    Arc<dyn Fn(&str, Result<Arc<dyn Model>, ModelError>) -> Result<Arc<dyn Model>, ModelError> + Send + Sync>;

/// Wraps a sandbox in another.
pub type SandboxLayer = Arc<dyn Fn(Arc<dyn Sandbox>) -> Arc<dyn Sandbox> + Send + Sync>;

/// What the process knows about where it runs.
#[derive(Debug, Clone)]
pub struct Host {
    /// Absolute, with links resolved.
    pub workspace: PathBuf,
    /// The directory that holds `.strands`.
    pub home: PathBuf,
    /// Where temporary files go.
    pub temp_dir: PathBuf,
    /// This program, which also serves as its own worker processes.
    pub executable: PathBuf,
    /// The process's variables over saved ones over those from env files.
    pub env: Env,
    /// Variables that are not UTF-8. They are only passed on to commands.
    pub opaque_env: Vec<(OsString, OsString)>,
}

/// Choices that hold for one run and are not part of the portable profile.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Resume the workspace's latest session.
    pub continue_latest: bool,
    /// Whether the front end can put a question to a person.
    pub can_ask: bool,
    /// Whether a turn may end while background tasks run. Their results then start turns of their own.
    pub detach_tasks: bool,
    /// Whether the front end can show several agents. `/fork` then starts one, and they can message each other.
    pub live_forks: bool,
    /// Whether the main agent gets `strands_config`, which needs a person to ask.
    pub self_config: bool,
    /// Whether the chat opens with setup, although it is not due.
    pub opens_wizard: bool,
    /// Which calls need a person.
    pub permission_mode: PermissionMode,
    /// The mode that `/plan off` returns to.
    pub mode_after_plan: PermissionMode,
    /// Where tools act.
    pub sandbox: SandboxMode,
    /// Whether the sandbox's launcher runs only from a turn's first command to the turn's end, for a program
    /// that holds many sessions. It stays for as long as a background process does.
    pub lazy_sandbox: bool,
    /// Whether the session belongs to a server's client. It then takes no checkpoints, and is in no catalog.
    pub tenant: bool,
    /// Whether commands in the sandbox may use the network.
    pub allow_network: bool,
    /// Absolute directories that commands may write besides the workspace.
    pub allow_write: Vec<PathBuf>,
    /// Absolute paths that tools and commands can read, although [`Options::hidden`] has a directory above them.
    pub allow_read: Vec<PathBuf>,
    /// Links in `/` that only the host's sandbox has, such as `/app`, and where they lead.
    pub root_links: BTreeMap<PathBuf, PathBuf>,
    /// Secret-looking variables that commands get all the same.
    pub pass_env: Vec<String>,
    /// The user's home, if [`Host::home`] is a stand-in. Its credentials stay hidden from commands.
    pub real_home: Option<PathBuf>,
    /// Where the project's skills, subagents and MCP servers are, if the workspace is a stand-in.
    pub project: Option<PathBuf>,
    /// Absolute paths that tools and commands cannot read.
    pub hidden: Vec<PathBuf>,
    /// Absolute paths of the env files that were loaded.
    pub env_files: Vec<PathBuf>,
    /// Absolute paths of further MCP configuration files.
    pub mcp_configs: Vec<PathBuf>,
    /// MCP servers that the front end supplies, by name, as a file would define them. They replace any others
    /// of the same name, and `${NAME}` in them is only text.
    pub mcp_servers: serde_json::Map<String, serde_json::Value>,
    /// Where this program's own output goes. Checkpoints leave these files out.
    pub output_files: Vec<PathBuf>,
    /// With this, a prompt goes to the team instead of the main agent.
    pub team: Option<Arc<TeamFile>>,
    /// Bounds on each turn.
    pub limits: Limits,
    /// Changes to the profile's context management.
    pub context: ContextOverrides,
    /// What was amiss in gathering all this. The session shows it once, as it starts.
    pub warnings: Vec<String>,
}

impl Setup {
    /// The absolute form of a path that the profile names.
    pub fn profile_path(&self, path: impl AsRef<Path>) -> PathBuf {
        let base = self.host.absolute(self.project(), self.config.profile_base_dir.as_deref().unwrap_or("."));
        self.host.absolute(&base, path)
    }

    /// The directory whose files add to the agent: the workspace, unless that is a stand-in.
    pub fn project(&self) -> &PathBuf {
        self.options.project.as_ref().unwrap_or(&self.host.workspace)
    }

    /// Where sessions are kept, unless they are off: a directory, or a [bucket's URL](crate::bucket_url).
    pub fn session_dir(&self) -> Option<PathBuf> {
        let session = self.profile.session.0.as_ref()?;
        Some(self.data_dir(session.dir.as_deref(), ".agent/sessions"))
    }

    /// Where long-term memory is kept, unless it is off: a directory, or a [bucket's URL](crate::bucket_url).
    pub fn memory_dir(&self) -> Option<PathBuf> {
        let memory = self.profile.memory.0.as_ref()?;
        Some(self.data_dir(memory.dir.as_deref(), ".agent/memory"))
    }

    /// The sandbox mode in force: on the host, plan mode is read-only whatever was chosen.
    pub fn sandbox_mode(&self) -> SandboxMode {
        match &self.options.sandbox {
            mode if mode.is_on_host() && self.is_read_only() => SandboxMode::ReadOnly,
            mode => mode.clone(),
        }
    }

    /// Whether the workspace is to be left as it is.
    pub fn is_read_only(&self) -> bool {
        self.options.permission_mode == PermissionMode::Plan || self.options.sandbox == SandboxMode::ReadOnly
    }

    /// Whether the agent is a project, names code or is another program, and so is not the built-in one alone.
    pub fn is_authored(&self) -> bool {
        self.parts.source.is_some() || self.parts.backend.is_some() || !self.profile.module_fields.is_empty()
    }

    /// This run with another configuration.
    pub(crate) fn regathered(&self, config: Config) -> crate::Result<Self> {
        let Some(regather) = &self.parts.regather else {
            let (profile, _) = crate::config::ProfileDraft::new(&config).finish()?;
            return Ok(Self { config, profile, ..self.clone() });
        };
        let mut setup = regather(config)?;
        setup.parts.regather = Some(regather.clone());
        Ok(setup)
    }

    fn data_dir(&self, configured: Option<&str>, default: &str) -> PathBuf {
        match configured {
            Some(url) if S3Storage::is_url(url) => url.trim().into(),
            Some(dir) => self.profile_path(dir),
            None => self.host.workspace.join(default),
        }
    }
}

impl Host {
    /// This process's variables and directories. The workspace is left for the caller to set.
    pub fn of_this_process() -> Result<Self> {
        let (mut variables, mut opaque_env) = (Vec::new(), Vec::new());
        for (name, value) in env::vars_os() {
            match (name.to_str(), value.to_str()) {
                (Some(name), Some(value)) => variables.push((name.to_owned(), value.to_owned())),
                _ => opaque_env.push((name, value)),
            }
        }
        let home = env::home_dir().ok_or(Error::new("cannot find your home directory").hint("set HOME"))?;
        let executable =
            env::current_exe().map_err(|error| Error::new(format!("cannot find this program: {error}")))?;
        let (env, temp_dir) = (variables.into_iter().collect(), env::temp_dir());
        Ok(Self { workspace: PathBuf::new(), home, temp_dir, executable, env, opaque_env })
    }

    /// `~/.strands`, which holds the user's configuration and our state.
    pub fn state_dir(&self) -> PathBuf {
        self.home.join(".strands")
    }

    /// `path` with a leading `~` expanded, and made absolute against `base`.
    pub fn absolute(&self, base: &Path, path: impl AsRef<Path>) -> PathBuf {
        let path = path.as_ref();
        let joined = path.strip_prefix("~").map_or_else(|_| base.join(path), |rest| self.home.join(rest));
        joined.components().collect()
    }
}

impl fmt::Debug for Parts {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Parts").field("model", &self.model.as_ref().map(|model| model.id())).finish()
    }
}
