//! Where one attempt at a task happens: a directory behind the kernel's sandbox, or a container.
//!
//! Whatever a task or the agent has written is only ever run or read through the stage's sandbox. This process
//! itself writes only where that sandbox cannot, so no link that was left behind can lead it elsewhere.

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, Read};
use std::path::{Component, Path, PathBuf};
use std::process::Stdio;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use strands_core::sandbox::{Command, Exit};
use strands_core::text::single_quoted;
use strands_core::{
    CancellationToken, Middleware, NextTool, Sandbox, ToolCall, ToolError, ToolOutput, async_trait,
};
use strands_harness::config::{SearchChoice, Switch};
use strands_harness::{Error, Result, SandboxMode, Setup};
use strands_sandbox::{HostSandbox, Remote, RemoteSandbox};
use tempfile::TempDir;

use super::docker::{Container, Docker};

/// For what prepares a task or collects its results.
pub(super) const CHORE_TIMEOUT: Duration = Duration::from_secs(600);
pub(super) const MAX_OUTPUT_BYTES: usize = 64 << 20;
/// They exist from the moment that they are provided, and the sandbox cannot change them.
const GIVEN: [&str; 2] = ["tests", "solution"];
/// Working directories that may stand in for the host's own.
const CUSTOMARY: [&str; 3] = ["/app", "/testbed", "/workspace"];

/// What a task asks of the place where it runs.
#[derive(Clone, Default)]
pub(super) struct Needs {
    /// With one, the stage is a container.
    pub(super) image: Option<String>,
    /// Absolute. By default the image's, or `/app`.
    pub(super) workdir: Option<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) forbids_network: bool,
    pub(super) cpus: Option<f64>,
    pub(super) memory_mb: Option<u64>,
}

pub(super) struct Stage {
    /// Puts an agent on this stage.
    pub(super) setup: Setup,
    sandbox: Arc<dyn Sandbox>,
    container: Option<(Docker, Container)>,
    scratch: TempDir,
}

/// How a script ended, and the start of both its outputs.
pub(super) struct Ran {
    pub(super) exit: Exit,
    pub(super) output: Vec<u8>,
}

impl Stage {
    /// `parent` holds every stage of the run, and each hides it but for its own part.
    pub(super) async fn start(mut setup: Setup, parent: &Path, needs: &Needs) -> Result<Self> {
        let unusable = |error| Error::file("set up a task in", parent, error);
        let scratch = tempfile::Builder::new().prefix("task-").tempdir_in(parent).map_err(unusable)?;
        let network = setup.options.allow_network && !needs.forbids_network;
        if !network {
            // These run in this process, and would find the published solution.
            setup.profile.builtin_tools.web_fetch = Switch(None);
            setup.profile.builtin_tools.web_search = SearchChoice::Off;
        }
        setup.options.hidden.push(parent.to_owned());
        setup.options.allow_network = network && needs.image.is_none();
        let Some(image) = &needs.image else {
            let sandbox = confine(&mut setup, scratch.path(), needs)?;
            return Ok(Self { setup, sandbox, container: None, scratch });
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
        setup.host.workspace = scratch.path().to_owned();
        setup.options.sandbox = SandboxMode::Remote(Box::new(remote));
        setup.parts.middleware.push(Arc::new(KeepRunning::default()));
        Ok(Self { setup, sandbox: Arc::new(sandbox), container: Some((docker, container)), scratch })
    }

    /// The working directory as this process reaches it, unless it is in a container.
    pub(super) fn on_host(&self) -> Option<&Path> {
        self.container.is_none().then(|| self.sandbox.workspace())
    }

    /// Makes `/name` a copy of `directory`, and nothing else. The name is `tests` or `solution`.
    pub(super) async fn provide(&self, directory: &Path, name: &str) -> Result<()> {
        self.withdraw(name).await?;
        match &self.container {
            Some((docker, container)) => docker.copy(directory, container, &format!("/{name}")).await,
            None => {
                let mut copy = tokio::process::Command::new("cp");
                copy.arg("-RP").arg(directory.join(".")).arg(self.given(name));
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
        if self.container.is_some() {
            return self.chore(&format!("rm -rf /{name}"), "remove files").await.map(drop);
        }
        match fs::remove_dir_all(self.given(name)) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => {
                Err(Error::file("remove", &self.given(name), error))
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

    /// Whether anything still runs in the sandbox. A container always has processes of its own, so it is not asked.
    pub(super) async fn has_processes(&self) -> Result<bool> {
        // Signal 0 is never delivered. Unlike a listing of `/proc`, it cannot miss a process that keeps forking.
        Ok(self.container.is_none() && self.run("kill -0 -1", CHORE_TIMEOUT).await?.exit == Exit::Code(0))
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

    fn given(&self, name: &str) -> PathBuf {
        self.scratch.path().join("given").join(name)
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

/// Makes the directories that stand for `/app` and the like, and one sandbox for the agent and the task's
/// scripts. So a server that the agent starts is still there for the tests.
fn confine(setup: &mut Setup, scratch: &Path, needs: &Needs) -> Result<Arc<dyn Sandbox>> {
    let workdir = Path::new(needs.workdir.as_deref().unwrap_or("/app"));
    let top: PathBuf = workdir.components().take(2).collect();
    let is_plain = workdir.components().skip(1).all(|part| matches!(part, Component::Normal(_)));
    let is_free = CUSTOMARY.iter().any(|name| top == Path::new(name)) || !top.exists();
    let Some(inside) = workdir.strip_prefix("/").ok().filter(|_| is_plain && is_free) else {
        return Err(Error::new(format!(
            "the sandbox cannot provide the working directory `{}`",
            workdir.display()
        ))
        .hint("use --engine docker"));
    };
    let (own, given) = (scratch.join("own"), scratch.join("given"));
    for directory in [&own.join(inside), &own.join("logs/verifier"), &given] {
        fs::create_dir_all(directory).map_err(|error| Error::file("create", directory, error))?;
    }
    let writable = inside.iter().take(1).chain(["logs".as_ref()]).map(|name| own.join(name));
    let targets = GIVEN.iter().map(|name| given.join(name)).chain(writable);
    setup.options.root_links =
        targets.filter_map(|path| Some((Path::new("/").join(path.file_name()?), path))).collect();
    setup.host.workspace = own.join(inside);
    setup.options.allow_write.push(own);
    setup.options.sandbox = SandboxMode::Workspace;
    setup.options.lazy_sandbox = true;

    let mut policy = setup.sandbox_policy();
    policy.readable.push(given);
    policy.env.retain(|(name, _)| !name.to_str().is_some_and(|name| needs.env.contains_key(name)));
    policy.env.extend(needs.env.iter().map(|(name, value)| (name.into(), value.into())));
    let sandbox = HostSandbox::new(policy)
        .map_err(|error| Error::new(format!("cannot set up the sandbox: {error}")))?;
    let sandbox: Arc<dyn Sandbox> = Arc::new(sandbox);
    let shared = sandbox.clone();
    setup.parts.tool_sandbox = Some(Arc::new(move |_| shared.clone()));
    Ok(sandbox)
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

/// Runs a program of the host's to its end, and gives what it printed. `purpose` completes "cannot".
pub(super) async fn finish(command: &mut tokio::process::Command, purpose: &str) -> Result<String> {
    let failed = |cause: &str| Error::new(format!("cannot {purpose}: {cause}"));
    let output = command.stdin(Stdio::null()).kill_on_drop(true).output().await;
    let output =
        output.map_err(|error| failed(&format!("{}: {error}", command.as_std().get_program().display())))?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned()),
        false => Err(failed(&ending(&String::from_utf8_lossy(&output.stderr)))),
    }
}

/// The lines of a script that export these variables.
pub(super) fn exports(env: &BTreeMap<String, String>) -> String {
    env.iter()
        .map(|(name, value)| format!("export {}\n", single_quoted(&format!("{name}={value}"))))
        .collect()
}

/// The end of an output on one line, which is where its cause usually is.
pub(super) fn ending(output: &str) -> String {
    let end = &output[output.ceil_char_boundary(output.len().saturating_sub(400))..];
    end.split_whitespace().collect::<Vec<_>>().join(" ")
}
