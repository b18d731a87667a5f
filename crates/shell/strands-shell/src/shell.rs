//! The shell, its files and its history.

use std::sync::{Arc, LazyLock};

use strands_shell_interp::{Interpreter, Programs};
use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{self, Vfs, path};
use strands_shell_kit::{Budget, Bytes, Context, Grants, Stream, task};

use crate::run::Terminal;
use crate::{Canceller, Change, CommitError, Config, ConfigError, FileError, FileInfo, Output, Run, files};

/// The commands and files that every shell starts with, made once and shared.
static STANDARD: LazyLock<(Arc<Programs>, vfs::Snapshot)> = LazyLock::new(|| {
    let utilities =
        strands_shell_commands::utilities().chain([&strands_shell_lua::LUA, &strands_shell_net::CURL]);
    let programs = Programs::new(utilities, strands_shell_commands::substitute_for);
    let files = vfs::Snapshot::with_programs(programs.names());
    (programs.into(), files)
});

/// A sandbox with one shell in it. It may be moved between threads.
pub struct Shell {
    interpreter: Interpreter,
    terminal: Arc<Terminal>,
    /// A shell and its forks share one.
    pub(crate) config: Arc<Config>,
    /// The files as the host has them: at the start, or after the last commit.
    committed: vfs::Snapshot,
}

/// A shell's files, variables, functions and directory at one moment. Taking one copies no data.
#[derive(Debug, Clone)]
pub struct Snapshot {
    files: vfs::Snapshot,
    interpreter: Interpreter,
}

impl Shell {
    pub fn new(config: Config) -> Result<Self, ConfigError> {
        let (budget, (programs, files)) = (Budget::new(config.limits), &*STANDARD);
        let mut fs = Vfs::new(files, budget.quota().clone());
        fs.umask = config.umask & 0o777;
        // An outer bind would hide one that was made before it.
        let mut binds: Vec<_> = config.binds.iter().collect();
        binds.sort_by_key(|bind| path::components(&path::normalize(&fs.cwd(), &bind.destination)).count());
        for bind in binds {
            fs.bind(bind).map_err(|cause| match cause {
                FileError::NotFound if !bind.source.exists() => {
                    ConfigError::SourceNotFound(bind.source.clone())
                }
                _ => ConfigError::Bind {
                    path: bind.source.clone(),
                    destination: show(&bind.destination).into(),
                    cause,
                },
            })?;
        }
        let mut grants = Grants::default();
        grants.credentials = config.credentials.iter().map(|it| it.resolve()).collect::<Result<_, _>>()?;
        (grants.network, grants.allowed_urls) = (config.network, config.allowed_urls.clone());
        grants.mcp_servers = config.mcp_servers.clone();

        let (committed, terminal) = (fs.snapshot(), Terminal::new(&budget));
        let mut interpreter = Interpreter::new(fs, budget, programs.clone(), grants.into())
            .map_err(ConfigError::Environment)?;
        for (name, value) in &config.env {
            interpreter.export(name.as_bytes(), value.as_bytes()).map_err(ConfigError::Environment)?;
        }
        Ok(Self { interpreter, terminal, config: config.into(), committed })
    }

    /// A shell that reaches nothing of the host's.
    pub fn in_memory() -> Self {
        Self::new(Config::default()).expect("the default config names nothing that could be missing")
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    /// Runs a script, and waits for its background jobs. Files, variables, functions and the directory last
    /// to the next run; `set` options and traps do not.
    pub fn run(&mut self, run: impl Into<Run>) -> Output {
        let Run { script, stdin, timeout, sink, watcher } = run.into();
        let [stdout, stderr] = self.terminal.open(sink);
        let streams = [stdin.unwrap_or_else(Stream::null), stdout, stderr];
        let timeout = timeout.unwrap_or(self.config.limits.timeout);
        let ending = task::watched(watcher, || self.interpreter.run(script, streams, timeout));
        let [stdout, stderr] = self.terminal.close(ending.limit);
        Output { status: ending.status, stdout, stderr, limit: ending.limit, exited: ending.exited }
    }

    pub(crate) fn keep_options(&mut self) {
        self.interpreter.keep_options();
    }

    pub fn canceller(&self) -> Canceller {
        Canceller(self.interpreter.budget().clone())
    }

    /// Adds a command, or replaces one. Builtins and functions come before it.
    pub fn register(
        &mut self,
        name: &str,
        run: impl Fn(&mut Context) -> strands_shell_kit::Result<i32> + Send + Sync + 'static,
    ) -> Result<(), FileError> {
        self.fs().install_program(name)?;
        self.interpreter.install(name, Arc::new(run));
        Ok(())
    }

    /// The commands in `/bin`, sorted.
    pub fn commands(&self) -> Vec<&str> {
        let mut names: Vec<_> = self.interpreter.programs().names().collect();
        names.sort_unstable();
        names
    }

    pub fn get_env(&self, name: &str) -> Option<Vec<u8>> {
        self.interpreter.get(name.as_bytes())
    }

    /// Sets a variable and exports it.
    pub fn set_env(&mut self, name: &str, value: impl AsRef<[u8]>) -> strands_shell_kit::Result<()> {
        self.interpreter.export(name.as_bytes(), value.as_ref())
    }

    /// The files, as seen from the shell's working directory.
    pub fn fs(&self) -> &Vfs {
        self.interpreter.fs()
    }

    pub fn read_file(&self, path: impl AsRef<[u8]>) -> Result<Bytes, FileError> {
        self.fs().read(path.as_ref())
    }

    /// Creates missing parents.
    pub fn write_file(&self, path: impl AsRef<[u8]>, content: impl Into<Bytes>) -> Result<(), FileError> {
        files::write(self.fs(), path.as_ref(), content.into())
    }

    pub fn remove_file(&self, path: impl AsRef<[u8]>) -> Result<(), FileError> {
        self.fs().remove_file(path.as_ref())
    }

    /// Sorted by name.
    pub fn list_files(&self, directory: impl AsRef<[u8]>) -> Result<Vec<FileInfo>, FileError> {
        files::list(self.fs(), directory.as_ref())
    }

    pub fn snapshot(&self) -> Snapshot {
        let files = self.fs().snapshot();
        // On files of its own, so that a later rename does not move its working directory.
        let apart = Vfs::new(&files, Arc::default());
        Snapshot {
            files,
            interpreter: self.interpreter.transplant(&apart, self.interpreter.budget().clone()),
        }
    }

    /// Goes back to a snapshot. What was written to a direct bind stays, and descriptors are closed.
    pub fn restore(&mut self, snapshot: &Snapshot) {
        self.fs().restore(&snapshot.files);
        self.interpreter = snapshot.interpreter.transplant(self.fs(), self.interpreter.budget().clone());
    }

    /// A shell that starts as this one is, with a budget of its own. Only direct binds are still shared.
    pub fn fork(&self) -> Self {
        let budget = Budget::new(self.config.limits);
        let (fs, terminal) =
            (Vfs::new(&self.fs().snapshot(), budget.quota().clone()), Terminal::new(&budget));
        let interpreter = self.interpreter.transplant(&fs, budget);
        Self { interpreter, terminal, config: self.config.clone(), committed: self.committed.clone() }
    }

    /// As [`Shell::fork`], but on the same files: each sees the other's writes at once.
    pub fn share(&self) -> Self {
        let budget = Budget::new(self.config.limits);
        let (terminal, interpreter) =
            (Terminal::new(&budget), self.interpreter.transplant(self.fs(), budget));
        Self { interpreter, terminal, config: self.config.clone(), committed: self.committed.clone() }
    }

    /// What [`Shell::commit`] would write: the changes in copy and overlay binds.
    pub fn changes(&self) -> Result<Vec<Change>, FileError> {
        let mut changes = self.fs().changes_since(&self.committed)?;
        changes.retain(|change| self.fs().is_committable(&change.path));
        Ok(changes)
    }

    /// The changes since a snapshot, anywhere in the sandbox.
    pub fn changes_since(&self, snapshot: &Snapshot) -> Result<Vec<Change>, FileError> {
        self.fs().changes_since(&snapshot.files)
    }

    /// [`Shell::changes`] as a unified diff.
    pub fn diff(&self) -> Result<String, FileError> {
        let before = self.committed.view();
        self.changes()?.iter().map(|change| crate::diff::describe(change, &before, self.fs())).collect()
    }

    /// Writes [`Shell::changes`] to the host, unless any of those paths has changed there too.
    pub fn commit(&mut self) -> Result<Vec<Change>, CommitError> {
        let changes = self.fs().commit(&self.committed)?;
        self.committed = self.fs().snapshot();
        Ok(changes)
    }
}

impl std::fmt::Debug for Shell {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Shell").field("config", &self.config).finish_non_exhaustive()
    }
}
