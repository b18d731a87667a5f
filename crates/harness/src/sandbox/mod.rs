//! The sandbox that a session's tools, hooks and `!commands` act in.

mod mode;
mod staging;
mod store;

use std::io;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::sync::Arc;

pub use mode::SandboxMode;
pub use staging::SavedChanges;
pub(crate) use staging::Staging;
pub(crate) use store::{NOTE_PREFIX, paths_staged_in, saved_head};
use strands_core::Sandbox;
use strands_core::sandbox::{Command, Exit, OutputSink};
use strands_sandbox::{Feed, HostSandbox, Mode, Policy, Remote, RemoteSandbox};

use crate::config::Config;
use crate::link::Link;
use crate::services::Services;
use crate::session::Session;
use crate::{Error, Result, Setup, memory, permissions, secrets};

/// The chosen sandbox, which it dereferences to.
#[derive(Clone)]
pub(crate) struct Place {
    /// It starts no process until it is given a command.
    pub(crate) host: Arc<HostSandbox>,
    kind: Kind,
}

#[derive(Clone)]
enum Kind {
    Host,
    Shell(Arc<Staging>),
    Remote(Arc<RemoteSandbox>),
}

impl Place {
    /// Takes over from `previous` whatever has not changed.
    pub(crate) async fn start(
        setup: &Setup,
        session: Option<&Arc<Session>>,
        link: &Link,
        previous: Option<&Services>,
        is_same_session: bool,
    ) -> Result<Self> {
        let policy = policy(setup);
        let alike = previous.filter(|previous| self::policy(&previous.setup) == policy);
        let host = match alike {
            Some(previous) => previous.sandbox.host.clone(),
            None => Arc::new(HostSandbox::new(policy).map_err(cannot_set_up)?),
        };
        let mode = &setup.options.sandbox;
        let staging = previous.filter(|_| is_same_session).and_then(|it| it.sandbox.staging());
        if *mode != SandboxMode::Shell && staging.is_some_and(|it| !it.sandbox.changes().is_empty()) {
            return Err(Error::new("cannot leave the shell sandbox while changes wait in it")
                .hint("/apply or /discard them first"));
        }
        let earlier = previous.filter(|it| it.setup.options.sandbox == *mode).map(|it| &it.sandbox.kind);
        let kind = match (mode, earlier) {
            (SandboxMode::Shell, Some(Kind::Shell(earlier))) if is_same_session => Kind::Shell(match alike {
                Some(_) => earlier.clone(),
                None => earlier.under(setup).await?.into(),
            }),
            (SandboxMode::Shell, _) => {
                let staging = Staging::new(setup, session)?;
                // Otherwise they are loaded along with the conversation.
                if let Some(session) = session.filter(|_| is_same_session) {
                    staging.load(saved_head(&session.load()?)).await?;
                }
                Kind::Shell(staging.into())
            }
            (SandboxMode::Remote(_), Some(earlier)) => earlier.clone(),
            (SandboxMode::Remote(remote), None) => Kind::Remote(connect(remote, setup, link).await?.into()),
            _ => Kind::Host,
        };
        Ok(Self { host, kind })
    }

    pub(crate) fn shared(&self) -> Arc<dyn Sandbox> {
        match &self.kind {
            Kind::Host => self.host.clone(),
            Kind::Shell(staging) => staging.sandbox.clone(),
            Kind::Remote(remote) => remote.clone(),
        }
    }

    /// Where the files are that a person names: at this machine's paths, with the changes that wait.
    pub(crate) fn for_naming(&self, path: &Path) -> Arc<dyn Sandbox> {
        let shell = self.staging().filter(|staging| {
            path.starts_with(self.workspace()) || staging.sandbox.exists(path) && !path.exists()
        });
        shell.map_or_else(|| self.host.clone() as _, |_| self.shared())
    }

    /// Whether a path that a person names is there.
    pub(crate) fn has(&self, path: &Path) -> bool {
        path.exists() || self.staging().is_some_and(|staging| staging.sandbox.exists(path))
    }

    pub(crate) fn staging(&self) -> Option<&Arc<Staging>> {
        if let Kind::Shell(staging) = &self.kind { Some(staging) } else { None }
    }

    pub(crate) fn remote(&self) -> Option<&RemoteSandbox> {
        if let Kind::Remote(remote) = &self.kind { Some(remote) } else { None }
    }

    /// What the `shell` tool's description adds.
    pub(crate) fn description(&self) -> Option<String> {
        match &self.kind {
            Kind::Host => None,
            Kind::Shell(staging) => Some(staging.sandbox.description()),
            Kind::Remote(remote) => Some(remote.description()),
        }
    }

    pub(crate) fn warm_up(&self) {
        if let Kind::Host = self.kind {
            self.host.warm_up();
        }
    }

    pub(crate) fn rest(&self) {
        self.host.rest();
    }

    /// For the user's hooks, which alone can ask for the host whatever was chosen.
    pub(crate) async fn execute_fed(
        &self,
        command: Command<'_>,
        feed: Feed,
        sink: OutputSink<'_>,
    ) -> io::Result<Exit> {
        match &self.kind {
            Kind::Shell(staging) if !command.unconfined => {
                staging.sandbox.execute_fed(command, feed, sink).await
            }
            Kind::Remote(remote) if !command.unconfined => remote.execute_fed(command, feed, sink).await,
            _ => self.host.execute_fed(command, feed, sink).await,
        }
    }
}

impl Deref for Place {
    type Target = dyn Sandbox;

    fn deref(&self) -> &Self::Target {
        match &self.kind {
            Kind::Host => &*self.host,
            Kind::Shell(staging) => &*staging.sandbox,
            Kind::Remote(remote) => &**remote,
        }
    }
}

async fn connect(remote: &Remote, setup: &Setup, link: &Link) -> Result<RemoteSandbox> {
    let Setup { options, host, .. } = setup;
    let flags = [
        ("--allow-network", options.allow_network),
        ("--allow-write", !options.allow_write.is_empty()),
        ("--pass-env", !options.pass_env.is_empty()),
    ];
    for (flag, _) in flags.iter().filter(|(_, given)| *given) {
        link.warn(format!(
            "{flag} has no effect on commands in {remote}, which has its own limits and variables"
        ));
    }
    let env = host.env.iter().map(|(name, value)| (name.into(), value.into())).chain(host.opaque_env.clone());
    RemoteSandbox::connect(remote.clone(), env.collect()).await.map_err(|error| {
        Error::new(format!("cannot use {remote}: {error}")).hint(match remote.program() {
            "ssh" => {
                "check that `ssh` reaches the host without asking anything, and that the directory exists"
            }
            _ => "check that the container is running and has `sh`, and that the directory exists",
        })
    })
}

fn cannot_set_up(error: io::Error) -> Error {
    Error::new(format!("cannot set up the sandbox: {error}")).hint("check --dir and --allow-write")
}

impl Setup {
    /// What a session's commands may touch on the host, for running others under the same limits.
    pub fn sandbox_policy(&self) -> Policy {
        policy(self)
    }

    /// The files from which a session may read credentials. Some need not exist.
    pub fn credential_files(&self) -> Vec<PathBuf> {
        let Self { host, options, parts, .. } = self;
        let variable = |name: &str| host.env.get(name).map(|path| host.absolute(&host.workspace, path));
        let mut files = strands_sandbox::credential_stores(&variable);
        files.extend(self.mcp_files().chain(self.usual_mcp_files()).chain(options.env_files.iter().cloned()));
        // A profile can hold its MCP servers' tokens itself.
        files.push(Config::path(&host.home));
        files.extend(parts.source.as_ref().map(|source| source.path().to_owned()));
        files
    }
}

fn policy(setup: &Setup) -> Policy {
    let Setup { host, options, .. } = setup;
    let mode = match options.sandbox {
        _ if setup.is_read_only() => Mode::ReadOnly,
        SandboxMode::Off => Mode::Off,
        _ => Mode::Workspace,
    };
    let mut policy = Policy::new(mode, &host.workspace);
    policy.home = Some(options.real_home.as_ref().unwrap_or(&host.home).clone());
    policy.temp_dir.clone_from(&host.temp_dir);
    policy.env = secrets::command_env(setup);
    policy.allow_network = options.allow_network;
    policy.allow_write.clone_from(&options.allow_write);
    policy.readable.clone_from(&options.allow_read);
    policy.root_links.clone_from(&options.root_links);
    policy.protected = setup
        .session_dir()
        .into_iter()
        .chain(setup.memory_dir().filter(|dir| memory::is_private(dir)))
        .filter(|place| crate::bucket_url(place).is_none())
        .collect();
    policy.protected.extend(setup.mcp_files());
    policy.protected.extend(permissions::policy_file(setup));
    policy.hidden = [host.state_dir()].into_iter().chain(options.env_files.iter().cloned()).collect();
    policy.hidden.extend_from_slice(&options.hidden);
    policy.hidden.extend(options.real_home.iter().map(|home| home.join(".strands")));
    policy
}
