//! The [`Sandbox`] of the machine that the agent runs on.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use async_trait::async_trait;
use strands_core::sandbox::{Command, Exit, OpenFile, OutputSink, Sandbox};

use crate::launcher::{Feed, Launcher};
use crate::os::Jail;
use crate::policy::{Enforcement, Mode, Policy};
use crate::rules::{Access, Rules};
use crate::temp::PrivateTemp;
use crate::{files, links};

/// Runs commands and file operations on this machine, within a [`Policy`].
///
/// Dropping it, like the death of this process, ends every process that its commands started.
pub struct HostSandbox {
    scope: Arc<Scope>,
    /// Locked while it is being set up.
    jail: Arc<tokio::sync::Mutex<Option<io::Result<Jail>>>>,
}

/// A policy, and what is worked out from it on first use.
struct Scope {
    policy: Policy,
    rules: Mutex<Option<Arc<Rules>>>,
    temp: Mutex<Option<PrivateTemp>>,
    unconfined: Mutex<Option<Arc<Launcher>>>,
}

impl HostSandbox {
    /// Checks the policy. No process starts yet.
    pub fn new(mut policy: Policy) -> io::Result<Self> {
        policy.resolve_directories()?;
        policy.check_root_links()?;
        let scope = Arc::new(Scope {
            policy,
            rules: Mutex::default(),
            temp: Mutex::default(),
            unconfined: Mutex::default(),
        });
        Ok(Self { scope, jail: Arc::default() })
    }

    /// Starts an outer sandbox and an inner one, each with its own view of the files. They have one network, so
    /// commands reach the servers of both. Those of the outer one can see and signal the processes of the inner
    /// one, under other ids, and not the other way round. This takes [`Enforcement::Full`] on Linux.
    pub fn nested(outer: Policy, inner: Policy) -> io::Result<[Self; 2]> {
        if [outer.mode, inner.mode].contains(&Mode::Off) || outer.allow_network != inner.allow_network {
            return Err(io::Error::other("nested sandboxes must both confine, and agree on the network"));
        }
        let (outer, inner) = (Self::new(outer)?.scope, Self::new(inner)?.scope);
        let [outer_jail, inner_jail] = Jail::start_nested(outer.confined()?, inner.confined()?)?;
        let started = |(scope, jail)| Self { scope, jail: Arc::new(Some(Ok(jail)).into()) };
        Ok([(outer, outer_jail), (inner, inner_jail)].map(started))
    }

    /// Starts the launcher in the background, ahead of the first command.
    pub fn warm_up(&self) {
        // Without a thread, the first command does the work.
        let (scope, background) = (self.scope.clone(), thread::Builder::new());
        if scope.policy.mode == Mode::Off {
            let _ = background.spawn(move || drop(scope.unconfined_launcher()));
        } else if let Ok(mut jail) = self.jail.clone().try_lock_owned()
            && jail.is_none()
        {
            let _ = background.spawn(move || *jail = Some(scope.start_jail()));
        }
    }

    /// Ends the launchers that have nothing running, to save their memory. The next command starts one again.
    pub fn rest(&self) {
        if let Ok(mut jail) = self.jail.try_lock() {
            jail.take_if(|jail| jail.as_ref().is_ok_and(|jail| !jail.is_in_use()));
        }
        self.scope
            .unconfined
            .lock()
            .unwrap_or_else(PoisonError::into_inner)
            .take_if(|launcher| !launcher.is_in_use());
    }

    /// How commands are confined here. Waits for the set-up, which takes a few milliseconds.
    pub async fn enforcement(&self) -> Enforcement {
        if self.scope.policy.mode == Mode::Off {
            return Enforcement::None;
        }
        self.with_jail(|jail| Ok(jail.enforcement())).await.unwrap_or(Enforcement::None)
    }

    /// As [`Sandbox::execute`], with input and more variables.
    pub async fn execute_fed(
        &self,
        command: Command<'_>,
        feed: Feed,
        sink: OutputSink<'_>,
    ) -> io::Result<Exit> {
        self.launcher(&command).await?.run(&command, Some(feed), sink).await
    }

    async fn launcher(&self, command: &Command<'_>) -> io::Result<Arc<Launcher>> {
        if self.scope.policy.mode == Mode::Off || command.unconfined {
            self.scope.unconfined_launcher()
        } else {
            self.with_jail(Jail::launcher).await
        }
    }

    async fn with_jail<T>(&self, action: impl FnOnce(&mut Jail) -> io::Result<T>) -> io::Result<T> {
        self.warm_up();
        match self.jail.lock().await.get_or_insert_with(|| self.scope.start_jail()) {
            Ok(jail) => action(jail),
            Err(cause) => Err(io::Error::new(
                io::ErrorKind::PermissionDenied,
                format!(
                    "commands cannot be confined here ({cause}); pass `--sandbox off` to run them unconfined"
                ),
            )),
        }
    }
}

#[async_trait]
impl Sandbox for HostSandbox {
    fn workspace(&self) -> &Path {
        &self.scope.policy.workspace
    }

    fn confinement(&self) -> Option<String> {
        let policy = &self.scope.policy;
        let mut places = match policy.mode {
            Mode::Off => return None,
            Mode::Workspace => String::from("the workspace (not git config or hooks), "),
            Mode::ReadOnly => String::new(),
        };
        places.extend(policy.allow_write.iter().map(|path| format!("{}, ", path.display())));
        let network = if policy.allow_network { "" } else { " No network but servers you start." };
        let reads =
            if policy.hides_host() { " Readable: those, the project and installed programs." } else { "" };
        Some(format!("Writable: only {places}$TMPDIR.{reads}{network}"))
    }

    async fn execute(&self, command: Command<'_>, sink: OutputSink<'_>) -> io::Result<Exit> {
        self.launcher(&command).await?.run(&command, None, sink).await
    }

    async fn open(&self, path: &Path) -> io::Result<OpenFile> {
        let (scope, path) = (self.scope.clone(), self.resolve(path)?);
        tokio::task::spawn_blocking(move || scope.open(&path)).await?
    }

    async fn write_file(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        let (scope, path) = (self.scope.clone(), self.resolve(path)?);
        tokio::task::spawn_blocking(move || scope.write(&path, &content)).await?
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let policy = &self.scope.policy;
        // The model knows the temporary directory only by this name.
        let path = match path.strip_prefix("$TMPDIR") {
            Ok(rest) if policy.mode == Mode::Off => policy.temp_dir.join(rest),
            Ok(rest) => self.scope.rules()?.temp.join(rest),
            Err(_) => path.to_owned(),
        };
        let read_link = |path: &Path| links::read(path, &policy.root_links);
        links::resolve_from(PathBuf::new(), &policy.workspace.join(path), read_link)
    }
}

impl Scope {
    fn rules(&self) -> io::Result<Arc<Rules>> {
        let mut slot = self.rules.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(rules) = &*slot {
            return Ok(rules.clone());
        }
        let parent = self.policy.workspace.join(&self.policy.temp_dir);
        let temp = PrivateTemp::name(&parent).map_err(|error| self.no_temp(&error))?;
        Ok(slot.insert(Arc::new(Rules::new(&self.policy, &temp))).clone())
    }

    /// The rules, once their temporary directory exists. It costs a process, which reading does without.
    fn rules_for_writing(&self) -> io::Result<Arc<Rules>> {
        let (rules, mut temp) = (self.rules()?, self.temp.lock().unwrap_or_else(PoisonError::into_inner));
        if temp.is_none() {
            *temp = Some(PrivateTemp::create(&rules.temp).map_err(|error| self.no_temp(&error))?);
        }
        Ok(rules)
    }

    fn no_temp(&self, cause: &io::Error) -> io::Error {
        let parent = self.policy.workspace.join(&self.policy.temp_dir);
        explain(&format!("cannot make a temporary directory in `{}`", parent.display()), cause)
    }

    fn start_jail(&self) -> io::Result<Jail> {
        self.confined().and_then(|(policy, rules)| Jail::start(policy, rules))
    }

    /// The policy and the rules of confined commands.
    fn confined(&self) -> io::Result<(Policy, Arc<Rules>)> {
        let rules = self.rules_for_writing()?;
        let mut policy = self.policy.clone();
        policy.env.retain(|(name, _)| name != "TMPDIR");
        policy.env.push(("TMPDIR".into(), rules.temp.clone().into()));
        Ok((policy, rules))
    }

    fn unconfined_launcher(&self) -> io::Result<Arc<Launcher>> {
        let mut slot = self.unconfined.lock().unwrap_or_else(PoisonError::into_inner);
        match &*slot {
            Some(launcher) if launcher.is_alive() => Ok(launcher.clone()),
            _ => Ok(slot.insert(Arc::new(Launcher::plain(&self.policy, &[])?)).clone()),
        }
    }

    fn open(&self, path: &Path) -> io::Result<OpenFile> {
        let rules = (self.policy.mode != Mode::Off).then(|| self.rules()).transpose()?;
        rules.iter().try_for_each(|rules| rules.check_read(path))?;
        let (file, metadata) = files::open(path)?;
        rules.iter().try_for_each(|rules| rules.check_read_links(&metadata))?;
        Ok(OpenFile { size: metadata.len(), reader: Box::new(file) })
    }

    fn write(&self, path: &Path, content: &[u8]) -> io::Result<()> {
        if self.policy.mode == Mode::Off {
            return files::write(path, content, |_| Ok(()));
        }
        let rules = self.rules_for_writing()?;
        if self.policy.mode == Mode::ReadOnly && rules.access(path) != Access::Write {
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, "the sandbox is read-only"));
        }
        // The directories that the write would create are judged like the file.
        let created = path.ancestors().skip(1).take_while(|dir| !dir.exists());
        [path].into_iter().chain(created).try_for_each(|path| rules.check_write(path))?;
        files::write(path, content, |file| rules.check_write_links(file))
    }
}

pub(crate) fn explain(what: &str, cause: &io::Error) -> io::Error {
    io::Error::new(cause.kind(), format!("{what}: {cause}"))
}
