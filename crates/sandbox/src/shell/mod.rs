//! The [`Sandbox`] that starts no process: Strands Shell, over an overlay of the workspace.
//!
//! Invariant: only [`ShellSandbox::apply`] writes to the host.

mod apply;
mod changes;
mod overlay;

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use apply::Host;
pub use apply::{ApplyError, Difference};
use async_trait::async_trait;
pub use changes::{Changes, Entry, Update};
use overlay::{Guard, Overlay, bytes, io_error};
use rustix::io::Errno;
use strands_core::lock;
use strands_core::sandbox::{Command, Exit, OpenFile, OutputSink, Sandbox, Stream};
use strands_shell::kit::vfs::{self, Vfs};
use strands_shell::{Bind, Channel, Config, Limit, Limits, Network, Run, Shell};
use tokio::sync::{RwLock, mpsc};
use tokio::task::spawn_blocking;

use crate::launcher::Feed;
use crate::links;
use crate::policy::{Mode, Policy};
use crate::rules::{HOME_READABLE, Rules};

const TEMP: &str = "/tmp";
/// Chunks of output that a command may be ahead of its reader.
const BACKLOG: usize = 16;
const CANCEL_AGAIN: Duration = Duration::from_millis(5);

/// Runs commands and file operations in Strands Shell, where the workspace has the path that it has on the
/// host. What they write stays in memory until it is applied.
///
/// [`Command::unconfined`] has no effect: there is no way out.
pub struct ShellSandbox(Arc<Shared>);

struct Shared {
    policy: Policy,
    rules: Arc<Rules>,
    fs: Vfs,
    /// It never runs: each command gets a shell like it.
    template: Mutex<Shell>,
    overlay: Mutex<Overlay>,
    /// Shared by whatever writes to the overlay, and held alone to build that anew.
    writers: Arc<RwLock<()>>,
}

impl ShellSandbox {
    /// The workspace and [`Policy::allow_write`] get an overlay, [`Policy::readable`] is bound read-only, and
    /// nothing else of the host's is there. Protected and hidden files are as on the host, even with
    /// [`Mode::Off`]. Commands get none of [`Policy::env`].
    pub fn new(mut policy: Policy) -> io::Result<Self> {
        policy.resolve_directories()?;
        // The shell's own /tmp is in no bind, so the rules are given one that cannot exist.
        let rules_in =
            |mode| Arc::new(Rules::new(&Policy { mode, ..policy.clone() }, Path::new("/dev/null/tmp")));
        let writable_rules = rules_in(Mode::Workspace);
        let rules =
            if policy.mode == Mode::ReadOnly { rules_in(policy.mode) } else { writable_rules.clone() };
        let skills = policy.home.iter().flat_map(|home| HOME_READABLE.iter().map(|name| home.join(name)));
        let readable = skills.chain(policy.readable.iter().map(|path| policy.workspace.join(path)));
        let writable = policy.allow_write.iter().chain([&policy.workspace]).cloned();
        let mut roots: Vec<_> = writable.map(|path| (path, vfs::Mode::Overlay)).collect();
        roots.sort_by(|a, b| a.0.cmp(&b.0));
        roots.extend(readable.filter(|path| path.exists()).map(|path| (path, vfs::Mode::Direct)));
        let (mut bound, mut binds) = (Vec::<PathBuf>::new(), Vec::new());
        for (root, mode) in roots {
            if !bound.iter().any(|outer| root.starts_with(outer)) {
                binds.push(Bind {
                    readonly: mode == vfs::Mode::Direct,
                    ..Bind::new(&root, bytes(&root), mode)
                });
                bound.push(root);
            }
        }
        let mut shell = Shell::new(Config {
            binds,
            env: [("TMPDIR".into(), TEMP.into())].into(),
            // The reader bounds what it keeps.
            limits: Limits { max_output: 0, ..Limits::default() },
            network: if policy.allow_network { Network::Public } else { Network::Listed },
            ..Config::default()
        })
        .map_err(io::Error::other)?;
        let fs = shell.fs().clone();
        let guards = [rules.clone(), writable_rules].map(|rules| Arc::new(Guard::new(rules, &bound)));
        let workspace = policy.workspace.clone().into_os_string().into_vec();
        shell.set_env("WORKSPACE", workspace).map_err(io::Error::other)?;
        let entered = shell.run(r#"cd -- "$WORKSPACE" && unset WORKSPACE OLDPWD"#);
        if entered.status != 0 {
            return Err(io::Error::other(entered.stderr_text().trim().to_owned()));
        }
        let overlay = Overlay::new(fs.clone(), policy.workspace.clone(), guards).into();
        Ok(Self(Arc::new(Shared {
            policy,
            rules,
            fs,
            template: shell.into(),
            overlay,
            writers: Arc::default(),
        })))
    }

    /// Gives later commands a variable.
    pub fn export(&self, name: &str, value: &str) -> io::Result<()> {
        lock(&self.0.template).set_env(name, value).map_err(io::Error::other)
    }

    /// What a model needs to know to write commands for it.
    pub fn description(&self) -> String {
        let policy = &self.0.policy;
        let commands = lock(&self.0.template).commands().join(" ");
        let others: String = policy.allow_write.iter().map(|path| format!(", {}", path.display())).collect();
        let writes = match policy.mode {
            Mode::ReadOnly => "The workspace is read-only",
            _ => "The user reviews your changes before they reach the disk",
        };
        let network = if policy.allow_network { "curl reaches public addresses" } else { "No network" };
        format!(
            "It is a bash simulated in memory, which sees only the workspace{others} and a scratch /tmp. \
             {writes}. {network}. Besides shell scripts and builtins only these commands exist, so no git, \
             python, compilers or tests: {commands}"
        )
    }

    /// As [`Sandbox::execute`], with input and more variables.
    pub async fn execute_fed(
        &self,
        command: Command<'_>,
        feed: Feed,
        sink: OutputSink<'_>,
    ) -> io::Result<Exit> {
        let writing = self.0.writers.clone().read_owned().await;
        let mut shell = lock(&self.0.template).share();
        for (name, value) in &feed.variables {
            shell.set_env(name, value).map_err(io::Error::other)?;
        }
        let (sender, mut output) = mpsc::channel(BACKLOG);
        let run = Run::new(command.script).timeout(command.timeout).on_output(move |channel, chunk| {
            let stream = if channel == Channel::Stdout { Stream::Stdout } else { Stream::Stderr };
            sender.blocking_send((stream, chunk.to_vec())).map_err(|_| ErrorKind::BrokenPipe.into())
        });
        let run = if feed.input.is_empty() { run } else { run.stdin(feed.input) };

        let (stop, canceller) = (command.cancel.child_token(), shell.canceller());
        if stop.is_cancelled() {
            return Ok(Exit::Cancelled);
        }
        let _stop_if_dropped = stop.clone().drop_guard();
        let stopper = tokio::spawn(async move {
            stop.cancelled().await;
            // A run that has not begun yet would miss the first.
            loop {
                canceller.cancel();
                tokio::time::sleep(CANCEL_AGAIN).await;
            }
        });
        let shared = self.0.clone();
        let running = spawn_blocking(move || {
            let ended = shell.run(run);
            stopper.abort();
            let recorded = lock(&shared.overlay).record();
            drop(writing);
            recorded.map(|()| ended)
        });
        while let Some((stream, chunk)) = output.recv().await {
            sink(stream, &chunk);
        }
        let ended = running.await??;
        Ok(match ended.limit {
            Some(Limit::Time) => Exit::TimedOut,
            Some(Limit::Cancelled) => Exit::Cancelled,
            _ => Exit::Code(ended.status),
        })
    }

    /// Whether something is at `path`.
    pub fn exists(&self, path: &Path) -> bool {
        self.resolve(path).is_ok_and(|path| self.0.fs.metadata(bytes(&path)).is_ok())
    }

    /// What waits to be applied, as of the last command that ended.
    pub fn changes(&self) -> Changes {
        lock(&self.0.overlay).changes.clone()
    }

    /// Has `observer` told whenever the changes change, with the step if there was only one, before the call
    /// that caused it returns. Its error becomes that call's.
    pub fn observe(
        &self,
        observer: impl FnMut(&Changes, Option<&Update>) -> io::Result<()> + Send + 'static,
    ) {
        lock(&self.0.overlay).observer = Some(Box::new(observer));
    }

    /// Goes on from other changes, without telling the observer. Like those below, it waits for running
    /// commands.
    pub async fn restore(&self, changes: Changes) -> io::Result<()> {
        self.alone(move |_, overlay| overlay.rebuild(changes)).await
    }

    /// Shows the host's later edits of files that were written but not changed. Does nothing while a command
    /// runs.
    pub async fn refresh(&self) -> io::Result<()> {
        let is_idle = self.0.writers.try_write().is_ok();
        if is_idle { self.alone(|_, overlay| overlay.refresh()).await } else { Ok(()) }
    }

    /// Hands over each difference from the host, which holds the host's file if that is up to 1 MiB.
    pub async fn review<T: Send + 'static>(
        &self,
        show: impl FnMut(Difference) -> T + Send + 'static,
    ) -> io::Result<Vec<T>> {
        let shared = self.0.clone();
        let review = move || {
            let changes = lock(&shared.overlay).changes.clone();
            shared.host(&changes).differences().map(show).collect()
        };
        Ok(spawn_blocking(review).await?)
    }

    /// Writes the changes at and below `paths`, or all if there are none, and gives the paths written.
    /// Without `force`, it writes nothing if the host has changed at any of them.
    pub async fn apply(&self, paths: Vec<PathBuf>, force: bool) -> Result<Vec<PathBuf>, ApplyError> {
        self.alone(move |shared, overlay| {
            // A file needs the directories above it.
            let (chosen, rest) = shared.split(&overlay.changes, &paths, Entry::is_directory)?;
            let written = shared.host(&chosen).apply(force)?;
            overlay.replace(rest)?;
            Ok(written)
        })
        .await
    }

    /// Forgets the changes at and below `paths`, or all if there are none, and gives their paths.
    pub async fn discard(&self, paths: Vec<PathBuf>) -> io::Result<Vec<PathBuf>> {
        self.alone(move |shared, overlay| {
            // A file that is to stay needs its directory to stay.
            let (chosen, rest) = shared.split(&overlay.changes, &paths, |above| !above.is_directory())?;
            overlay.replace(rest)?;
            Ok(chosen.paths().map(Path::to_owned).collect())
        })
        .await
    }

    async fn alone<T: Send + 'static, E: From<io::Error> + Send + 'static>(
        &self,
        work: impl FnOnce(&Shared, &mut Overlay) -> Result<T, E> + Send + 'static,
    ) -> Result<T, E> {
        let (shared, alone) = (self.0.clone(), self.0.writers.clone().write_owned().await);
        let work = move || {
            let _alone = alone;
            work(&shared, &mut lock(&shared.overlay))
        };
        spawn_blocking(work).await.map_err(io::Error::from)?
    }
}

#[async_trait]
impl Sandbox for ShellSandbox {
    fn workspace(&self) -> &Path {
        &self.0.policy.workspace
    }

    /// `None`, since no limit can be lifted. See [`ShellSandbox::description`].
    fn confinement(&self) -> Option<String> {
        None
    }

    async fn execute(&self, command: Command<'_>, sink: OutputSink<'_>) -> io::Result<Exit> {
        self.execute_fed(command, Feed { input: Vec::new(), variables: Vec::new() }, sink).await
    }

    async fn open(&self, path: &Path) -> io::Result<OpenFile> {
        let (shared, path) = (self.0.clone(), self.resolve(path)?);
        spawn_blocking(move || shared.open(&path)).await?
    }

    async fn write_file(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        let writing = self.0.writers.clone().read_owned().await;
        let (shared, path) = (self.0.clone(), self.resolve(path)?);
        let write = move || {
            let _writing = writing;
            shared.write(&path, content)
        };
        spawn_blocking(write).await?
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        let path = match path.strip_prefix("$TMPDIR") {
            Ok(rest) => Path::new(TEMP).join(rest),
            Err(_) => self.workspace().join(path),
        };
        // Whatever cannot be read as a link cannot be followed either, and fails when it is used.
        let read_link = |path: &Path| match self.0.fs.read_link(bytes(path)) {
            Ok(target) => Ok(OsString::from_vec(target).into()),
            Err(_) => Err(Errno::INVAL.into()),
        };
        links::resolve_from(PathBuf::new(), &path, read_link)
    }
}

impl Shared {
    fn host<'a>(&'a self, changes: &'a Changes) -> Host<'a> {
        Host { workspace: &self.policy.workspace, rules: &self.rules, changes }
    }

    /// The changes that `paths` name, with those above them that `goes_along`; and the others.
    fn split(
        &self,
        changes: &Changes,
        paths: &[PathBuf],
        goes_along: impl Fn(&Entry) -> bool,
    ) -> io::Result<(Changes, Changes)> {
        let workspace = &self.policy.workspace;
        let mut wanted = Vec::new();
        for path in paths {
            let absolute = links::resolve_from(workspace.clone(), path, |_| Err(Errno::INVAL.into()))?;
            if !changes.paths().any(|changed| workspace.join(changed).starts_with(&absolute)) {
                let message = format!("there is no change to `{}`", path.display());
                return Err(io::Error::new(ErrorKind::NotFound, message));
            }
            wanted.push(absolute);
        }
        let (chosen, rest) = (*changes.0).clone().into_iter().partition(|(path, change)| {
            let path = workspace.join(path);
            let is_named =
                |it: &PathBuf| path.starts_with(it) || it.starts_with(&path) && goes_along(&change.entry);
            wanted.is_empty() || wanted.iter().any(is_named)
        });
        Ok((Changes(Arc::new(chosen)), Changes(Arc::new(rest))))
    }

    fn open(&self, path: &Path) -> io::Result<OpenFile> {
        self.rules.check_read(path)?;
        let found = self.fs.metadata(bytes(path)).map_err(io_error)?;
        if found.is_dir() {
            return Err(Errno::ISDIR.into());
        } else if !found.is_file() {
            return Err(io::Error::new(ErrorKind::InvalidInput, "not a regular file"));
        }
        if let (2.., Ok(on_host)) = (found.links, path.symlink_metadata()) {
            self.rules.check_read_links(&on_host)?;
        }
        let file = self.fs.open(bytes(path), vfs::Open::Read).map_err(io_error)?;
        Ok(OpenFile { size: found.size, reader: Box::new(Reader(file)) })
    }

    fn write(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        if self.fs.is_committable(bytes(path)) {
            self.rules.check_write(path).map_err(|error| match self.policy.mode {
                Mode::ReadOnly => io::Error::new(error.kind(), "the sandbox is read-only"),
                _ => error,
            })?;
        }
        let written = lock(&self.template).write_file(bytes(path), content).map_err(io_error);
        // Directories may have been made even so.
        let recorded = lock(&self.overlay).record();
        written.and(recorded)
    }
}

struct Reader(vfs::File);

impl Read for Reader {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let block = self.0.read(buffer.len()).map_err(io_error)?;
        buffer[..block.len()].copy_from_slice(&block);
        Ok(block.len())
    }
}
