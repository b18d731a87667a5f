//! The user's own agent as a task: the same profile, gate and sandbox as any run, in a workspace that is thrown away.

use std::collections::HashMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use strands_core::{Block, Model, Outcome, Run, StopReason, async_trait, lock};
use strands_harness::plugins::INSTRUCTION_FILES;
use strands_harness::{Command, Controller, SandboxMode, SessionInfo, Setup, Update, Updates, connect_model};
use tempfile::TempDir;

use crate::dialogue::{Rig, Speaker, Subject, play};
use crate::scope::Scope;
use crate::scratch::Scratch;
use crate::{Case, Context, Error, Models, Result, Task, TaskOutput, workspace};

/// Runs each case on a new session of the agent that a [`Setup`] describes.
///
/// Skills, subagents and MCP servers are those of the setup's workspace, which no case works in. Sessions and
/// memory are off, and a call that needs a person is denied.
#[derive(Debug, Clone)]
pub struct HarnessTask {
    /// The agent. Its `parts.model_layer` wraps every model, those from [`HarnessTask::models`] too.
    pub setup: Setup,
    scratch: Scratch,
}

/// A session and the directory that it works in.
struct Live {
    controller: Controller,
    updates: Updates,
    workspace: Option<TempDir>,
}

impl HarnessTask {
    /// Has all cases share one pool of connections.
    pub fn new(mut setup: Setup) -> Self {
        setup.parts.connections = Some(strands_harness::Connections::of(&setup));
        Self { setup, scratch: Scratch::default() }
    }

    /// The setup's providers, for judges and simulators. Those that name no model get `usual`, or else the agent's.
    pub fn models(&self, usual: Option<String>) -> Models {
        let (setup, connected) = (self.setup.clone(), Mutex::new(HashMap::<_, Arc<dyn Model>>::new()));
        Models::new(move |name| {
            let (name, mut connected) = (name.or(usual.as_deref()).map(str::to_owned), lock(&connected));
            if !connected.contains_key(&name) {
                connected.insert(name.clone(), connect_model(&setup, name.as_deref())?);
            }
            Ok(connected[&name].clone())
        })
    }

    /// The setup of a case that works in `workspace`, which is absolute and has its links resolved.
    pub fn setup_in(&self, workspace: &Path) -> Setup {
        let mut setup = self.setup.clone();
        setup.options.project = Some(setup.project().clone());
        setup.host.workspace = workspace.to_owned();
        (setup.profile.session.0, setup.profile.memory.0) = (None, None);
        let options = &mut setup.options;
        (options.continue_latest, options.can_ask, options.self_config) = (false, false, false);
        (options.detach_tasks, options.live_forks) = (false, false);
        // A case that runs no command starts no process.
        options.lazy_sandbox = true;
        setup
    }

    /// Runs a case in a place that the caller has prepared and can inspect afterwards. `setup` is from
    /// [`HarnessTask::setup_in`], with any changes.
    pub async fn run_with(setup: Setup, case: &Case, cx: &Context) -> Result<TaskOutput> {
        play(&setup, case, cx).await
    }

    /// What the agent is like once it has started.
    pub(crate) async fn describe(&self) -> Result<Box<SessionInfo>> {
        let directory = self.prepare(&Case::default())?;
        let mut live = Live::start(self.setup_in(directory.path()), Rig::default()).await?;
        let info = loop {
            if let Update::Ready(info) = live.next().await? {
                break info;
            }
        };
        live.close().await;
        Ok(info)
    }

    pub(crate) fn scratch(&self) -> Result<TempDir> {
        self.scratch.directory(&self.setup.host.temp_dir)
    }

    /// A new directory with the case's files. Unless it brings a directory, it has the project's instructions too.
    fn prepare(&self, case: &Case) -> Result<TempDir> {
        if let SandboxMode::Remote(remote) = &self.setup.options.sandbox {
            return Err(Error::new(format!("cases cannot each have a workspace of their own in {remote}"))
                .hint("use --sandbox workspace or --sandbox shell"));
        }
        let directory = self.scratch()?;
        let path = directory.path();
        if let Some((name, source)) = self.instructions().filter(|_| case.workspace.is_none()) {
            fs::copy(&source, path.join(name)).map_err(|error| Error::file("copy", &source, error))?;
        }
        workspace::fill(path, case)?;
        Ok(directory)
    }

    /// The name and path of the project's instructions. As in any run, a link out of the project is not followed.
    fn instructions(&self) -> Option<(&'static str, PathBuf)> {
        let project = self.setup.project();
        let name = INSTRUCTION_FILES.into_iter().find(|name| project.join(name).is_file())?;
        Some((name, project.join(name).canonicalize().ok().filter(|real| real.starts_with(project))?))
    }
}

#[async_trait]
impl Task for HarnessTask {
    async fn run(&self, case: &Case, cx: &Context) -> Result<TaskOutput> {
        play(&(self, case), case, cx).await
    }

    /// Starts the agent once, so that it covers what the profile only names, and a bad profile is one error.
    async fn fingerprint(&self) -> Result<Option<String>> {
        let info = self.describe().await?;
        let path = info.setup.host.workspace.clone();
        let SessionInfo { model, tools, skills, .. } = *info;
        let Setup { host, config, profile, options, .. } = &self.setup;
        let project = self.setup.project();

        let mut files = vec![host.state_dir().join("agents"), project.join(".agent/agents")];
        files.extend(self.instructions().map(|(_, path)| path));
        files.extend(skills.iter().filter_map(|skill| Some(Path::new(&skill.location).parent()?.to_owned())));
        let policies = profile.interventions.iter().filter(|policy| policy.ends_with(".cedar"));
        files.extend(policies.map(|policy| self.setup.profile_path(policy)));
        files.extend(profile.mcp_servers.as_str().map(|path| self.setup.profile_path(path)));
        files.extend_from_slice(&options.mcp_configs);
        let files = files.iter().map(|path| workspace::digest(path)).collect::<Result<Vec<_>>>()?;

        let limits =
            (options.permission_mode, &options.sandbox, options.limits, &options.context, &options.team);
        let reach = (options.allow_network, &options.allow_write, &options.pass_env);
        let endpoints: Vec<_> = host.env.iter().filter(|(name, _)| is_endpoint(name)).collect();
        let saved = (&config.permissions, &config.hooks, &config.models);
        let agent =
            (env!("CARGO_PKG_VERSION"), model, tools, profile, files, limits, reach, endpoints, saved);
        // Code that is not ours can change unseen.
        Ok((!self.setup.is_authored()).then(|| format!("{agent:?}").replace(&*path.to_string_lossy(), ".")))
    }
}

/// Whether a variable says which server stands behind a model's name.
fn is_endpoint(name: &str) -> bool {
    name.ends_with("_BASE_URL") || name.starts_with("AWS_ENDPOINT_URL") || name == "OLLAMA_HOST"
}

#[async_trait]
impl Subject for Setup {
    async fn open(&self, rig: Rig) -> Result<Box<dyn Speaker>> {
        Ok(Box::new(Live::start(self.clone(), rig).await?))
    }
}

#[async_trait]
impl Subject for (&HarnessTask, &Case) {
    async fn open(&self, rig: Rig) -> Result<Box<dyn Speaker>> {
        let (task, case) = *self;
        let directory = match case.workspace {
            None => task.prepare(case)?,
            // Copying a tree must not hold up the other cases.
            Some(_) => {
                let (task, case) = (task.clone(), case.clone());
                tokio::task::spawn_blocking(move || task.prepare(&case)).await.map_err(Error::new)??
            }
        };
        let live = Live::start(task.setup_in(directory.path()), rig).await?;
        Ok(Box::new(Live { workspace: Some(directory), ..live }))
    }
}

impl Live {
    async fn start(mut setup: Setup, rig: Rig) -> Result<Self> {
        if setup.parts.backend.is_some() && (!rig.tools.is_empty() || rig.faults.is_some()) {
            return Err(Error::new("`tools` and `effects` cannot reach an agent that is another program"));
        }
        setup.parts.model_layer = setup.parts.model_layer.map(Scope::carry_into);
        setup.parts.tools.extend(rig.tools);
        setup.parts.hooks.extend(rig.observer.into_iter().chain(rig.faults));
        let (controller, updates) = Controller::start(setup).await?;
        Ok(Self { controller, updates, workspace: None })
    }

    async fn next(&mut self) -> Result<Update> {
        self.updates.recv().await.ok_or_else(|| Error::new("the agent ended before it answered"))
    }
}

#[async_trait]
impl Speaker for Live {
    async fn answer(&mut self, input: Vec<Block>, run: &Run) -> Result<Outcome> {
        self.controller.send(Command::Prompt(input));
        loop {
            match self.next().await? {
                Update::Event(event) => run.emit(event),
                Update::TurnEnded(report) => {
                    return match report.outcome? {
                        Outcome { stop_reason: StopReason::Cancelled, .. } => {
                            Err(Error::new("it was cancelled"))
                        }
                        outcome => Ok(outcome),
                    };
                }
                _ => {}
            }
        }
    }

    async fn close(&mut self) {
        self.controller.send(Command::Close);
        while !matches!(self.updates.recv().await, Some(Update::Closed) | None) {}
        self.workspace = None;
    }
}
