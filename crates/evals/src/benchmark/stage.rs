//! Where one attempt at a task happens: a directory behind the kernel's sandbox, or a container.
//!
//! Whatever a task or the agent has written is only ever run or read through the stage's sandbox. This process
//! itself writes only where that sandbox cannot, so no link that was left behind can lead it elsewhere.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use strands_core::sandbox::{Command, Exit};
use strands_core::{
    CancellationToken, Middleware, NextTool, Sandbox, ToolCall, ToolError, ToolOutput, async_trait,
};
use strands_harness::config::{SearchChoice, Switch};
use strands_harness::{SandboxMode, Setup};
use strands_sandbox::{Remote, RemoteSandbox};
use tempfile::TempDir;

use super::confinement::{View, confine};
use super::docker::{Container, Docker};
use super::script::{ending, finish};
use crate::{Error, Result};

/// For what prepares a task or collects its results.
pub(super) const CHORE_TIMEOUT: Duration = Duration::from_secs(600);
pub(super) const MAX_OUTPUT_BYTES: usize = 64 << 20;

/// What a task asks of the place where it runs.
#[derive(Clone, Default)]
pub(super) struct Needs {
    /// With one, the stage is a container.
    pub(super) image: Option<String>,
    /// Absolute. By default the image's, or `/app`.
    pub(super) workdir: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) forbids_network: bool,
    /// Whether tests will run beside what the agent has left running. See [`Stage::hand_to_verifier`].
    pub(super) verifier: bool,
    pub(super) cpus: Option<f64>,
    pub(super) memory_mb: Option<u64>,
}

pub(super) struct Stage {
    /// Puts an agent on this stage.
    pub(super) setup: Setup,
    sandbox: Arc<dyn Sandbox>,
    place: Place,
    scratch: TempDir,
}

enum Place {
    Host {
        /// That of the [`View`] which the sandbox belongs to.
        given: PathBuf,
        verifier: Option<View>,
    },
    Container(Docker, Container),
}

/// How a script ended, and the start of both its outputs.
pub(super) struct Ran {
    pub(super) exit: Exit,
    pub(super) output: Vec<u8>,
}

impl Stage {
    /// The parent of `scratch` holds every stage of the run, and each hides it but for its own part.
    pub(super) async fn start(mut setup: Setup, scratch: TempDir, needs: &Needs) -> Result<Self> {
        let network = setup.options.allow_network && !needs.forbids_network;
        if !network {
            // These run in this process, and would find the published solution.
            setup.profile.builtin_tools.web_fetch = Switch(None);
            setup.profile.builtin_tools.web_search = SearchChoice::Off;
        }
        setup.options.hidden.extend(scratch.path().parent().map(Path::to_owned));
        setup.options.allow_network = network && needs.image.is_none();
        let Some(image) = &needs.image else {
            let (View { sandbox, given }, verifier) = confine(&mut setup, scratch.path(), needs)?;
            return Ok(Self { setup, sandbox, place: Place::Host { given, verifier }, scratch });
        };

        let mut options = Vec::from_iter((!network).then(|| "--network=none".to_owned()));
        options.extend(needs.workdir.iter().map(|workdir| format!("--workdir={workdir}")));
        options.extend(needs.cpus.map(|cpus| format!("--cpus={cpus}")));
        options.extend(needs.memory_mb.map(|megabytes| format!("--memory={megabytes}m")));
        options.extend(needs.env.iter().map(|(name, value)| format!("--env={name}={value}")));
        let docker = Docker::new(&setup.host);
        let container = docker.start(image, &options).await?;
        let remote: Remote = format!("docker:{}", container.name).parse().map_err(Error::new)?;
        let sandbox = RemoteSandbox::connect(remote.clone(), docker.env.clone()).await;
        let sandbox =
            sandbox.map_err(|error| Error::new(format!("cannot use the image `{image}`: {error}")))?;
        setup.options.sandbox = SandboxMode::Remote(Box::new(remote));
        setup.parts.middleware.push(Arc::new(KeepRunning::default()));
        Ok(Self { setup, sandbox: Arc::new(sandbox), place: Place::Container(docker, container), scratch })
    }

    /// The working directory as this process reaches it, unless it is in a container.
    pub(super) fn on_host(&self) -> Option<&Path> {
        matches!(self.place, Place::Host { .. }).then(|| self.sandbox.workspace())
    }

    /// From here on the stage is the verifier's, and `/logs/verifier` is empty. On the host, the agent's processes
    /// run on with no way to that directory or to what is provided next. A container has no such wall.
    pub(super) async fn hand_to_verifier(&mut self) -> Result<()> {
        if let Place::Host { given, verifier } = &mut self.place
            && let Some(view) = verifier.take()
        {
            // `setup` holds on to the agent's sandbox.
            (self.sandbox, *given) = (view.sandbox, view.given);
            return Ok(());
        }
        self.chore("rm -rf /logs/verifier; mkdir -p /logs/verifier", "clear /logs/verifier").await.map(drop)
    }

    /// Makes `/name` a copy of `directory`, and nothing else. The name is `tests` or `solution`.
    pub(super) async fn provide(&self, directory: &Path, name: &str) -> Result<()> {
        self.withdraw(name).await?;
        match &self.place {
            Place::Container(docker, container) => {
                docker.copy(directory, container, &format!("/{name}")).await
            }
            Place::Host { given, .. } => {
                let mut copy = tokio::process::Command::new("cp");
                copy.arg("-RP").arg(directory.join(".")).arg(given.join(name));
                finish(&mut copy, "copy the task's files").await.map(drop)
            }
        }
    }

    /// As [`Self::provide`], for files that are only in memory.
    pub(super) async fn provide_files(&self, files: &[(&str, &str)], name: &str) -> Result<()> {
        let write = || {
            let directory = tempfile::tempdir_in(self.scratch.path())?;
            files.iter().try_for_each(|(name, content)| fs::write(directory.path().join(name), content))?;
            io::Result::Ok(directory)
        };
        self.provide(
            write().map_err(|error| Error::file("write to", self.scratch.path(), error))?.path(),
            name,
        )
        .await
    }

    pub(super) async fn withdraw(&self, name: &str) -> Result<()> {
        let Place::Host { given, .. } = &self.place else {
            return self.chore(&format!("rm -rf /{name}"), "remove files").await.map(drop);
        };
        match fs::remove_dir_all(given.join(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::file("remove", &given.join(name), error))
            }
            _ => Ok(()),
        }
    }

    /// Runs a script in the working directory.
    pub(super) async fn run(&self, script: &str, timeout: Duration) -> Result<Ran> {
        let (script, mut output) = (format!("exec 2>&1\n{script}"), Vec::new());
        let command =
            Command { script: &script, timeout, cancel: &CancellationToken::new(), unconfined: false };
        let mut keep = |_, chunk: &[u8]| output.extend(chunk.iter().take(MAX_OUTPUT_BYTES - output.len()));
        let exit = self.sandbox.execute(command, &mut keep).await.map_err(Error::new)?;
        Ok(Ran { exit, output })
    }

    /// Runs a script that must succeed, and gives its output. `purpose` completes "cannot".
    pub(super) async fn chore(&self, script: &str, purpose: &str) -> Result<Vec<u8>> {
        self.run(&format!("set -e\n{script}"), CHORE_TIMEOUT).await?.succeeded(purpose)
    }

    /// The start of a small file, if there is one.
    pub(super) async fn read(&self, path: &str) -> Result<Option<String>> {
        let mut bytes = Vec::new();
        let opened = self.sandbox.open(Path::new(path)).await;
        match opened.and_then(|file| file.reader.take(64 << 10).read_to_end(&mut bytes)) {
            Ok(_) => Ok(Some(strands_core::text::decode_lossy(&bytes).into_owned())),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::file("read", Path::new(path), error)),
        }
    }
}

impl Ran {
    pub(super) fn text(&self) -> String {
        String::from_utf8_lossy(&self.output).into_owned()
    }

    pub(super) fn succeeded(self, purpose: &str) -> Result<Vec<u8>> {
        match self.exit {
            Exit::Code(0) => Ok(self.output),
            Exit::Code(code) => {
                Err(Error::new(format!("cannot {purpose} (status {code}): {}", ending(&self.text()))))
            }
            Exit::TimedOut | Exit::Cancelled => {
                Err(Error::new(format!("cannot {purpose}: it took too long")))
            }
        }
    }
}

/// Holds on to the agent's way into a container, since what it started there ends with that.
#[derive(Default)]
struct KeepRunning(OnceLock<Arc<dyn Sandbox>>);

#[async_trait]
impl Middleware for KeepRunning {
    async fn call_tool(&self, call: ToolCall, next: NextTool<'_>) -> Result<ToolOutput, ToolError> {
        if let Ok(sandbox) = call.cx.sandbox() {
            self.0.get_or_init(|| sandbox.clone());
        }
        next.run(call).await
    }
}
