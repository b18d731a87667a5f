//! The bash 5.2 language, run over a virtual filesystem with no host process.
//!
//! A subshell is a clone of the [`Interpreter`], whose tables are shared until written. A lone command is a
//! plain call, and so are `( )` and `$( )`; only pipeline stages and background jobs become tasks.
//!
//! Invariant: whatever a script can make grow is charged to the budget, and every recursion checks the
//! stack, so input ends in a [`Limit`] rather than a crash.

mod arithmetic;
mod assign;
mod builtins;
mod compound;
mod condition;
mod dynamic;
mod execute;
mod expand;
mod flow;
mod process;
mod programs;
mod quote;
mod redirect;
mod settings;
mod signals;
mod simple;
mod variables;

use std::sync::Arc;
use std::time::{Duration, Instant};

use flow::Flow;
pub use programs::{Program, Programs};
use settings::{Setting, Settings};
use strands_shell_kit::vfs::{HOME, USER, Vfs};
use strands_shell_kit::{Budget, Bytes, Error, Grants, Limit, Result, Stream, task};
use strands_shell_syntax::Aliases;
use variables::{Attributes, Variables};

const DEFAULT_PATH: &str = "/usr/bin:/bin";

type Map<K, V> = foldhash::HashMap<K, V>;

/// The state of one shell process.
#[derive(Clone)]
pub struct Interpreter {
    fs: Vfs,
    budget: Budget,
    programs: Arc<Programs>,
    grants: Arc<Grants>,
    variables: Variables,
    functions: Arc<Map<Bytes, simple::Function>>,
    aliases: Arc<Aliases>,
    settings: Settings,
    keeps_options: bool,
    descriptors: redirect::Descriptors,
    /// `$0`
    name: Bytes,
    arguments: Arc<variables::Arguments>,
    /// `$?`
    status: i32,
    /// `PIPESTATUS`
    statuses: Vec<i32>,
    /// Of the last command substitution in the current command.
    substitution_status: Option<i32>,
    /// `$_`
    last_argument: Bytes,
    line: u32,
    /// The functions and sourced files being run.
    frame: Option<Arc<simple::Frame>>,
    /// Of functions, scripts and subshells.
    depth: usize,
    subshells: usize,
    loops: usize,
    /// Inside a condition, where a failure triggers neither `set -e` nor the `ERR` trap.
    testing: bool,
    traps: signals::Traps,
    identity: Arc<signals::Identity>,
    jobs: process::Jobs,
    /// The `pushd` stack, without the working directory.
    directories: Arc<Vec<Bytes>>,
    /// How far `getopts` has come in the argument that `OPTIND` names.
    option_offset: usize,
    random: dynamic::Random,
    /// When `SECONDS` had the given value.
    clock: (Instant, i64),
}

/// How a run ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Ending {
    pub status: i32,
    /// The limit that cut it short. The status is then not 0.
    pub limit: Option<Limit>,
    /// It ended by `exit`, `set -e` or a signal, which would have ended a shell process.
    pub exited: bool,
}

impl Interpreter {
    pub fn new(fs: Vfs, budget: Budget, programs: Arc<Programs>, grants: Arc<Grants>) -> Result<Self> {
        let environment = [("HOME", HOME), ("PATH", DEFAULT_PATH), ("USER", USER)];
        let mut shell = Self::bare(fs, budget, programs, grants, signals::Identity::first());
        shell
            .start(environment.map(|(name, value)| (name.into(), value.into())))
            .map_err(Flow::into_error)?;
        Ok(shell)
    }

    /// Runs a script on these standard streams, and waits for its background jobs.
    ///
    /// Variables, functions, aliases, `shopt` options, the directory and descriptors above 2 are kept for the
    /// next run. `set` options and traps are not.
    pub fn run(&mut self, script: Bytes, streams: [Stream; 3], timeout: Duration) -> Ending {
        let budget = self.budget.clone();
        if script.len() > budget.limits().max_input {
            return Ending { status: 1, limit: Some(Limit::Input), exited: false };
        }
        budget.begin(timeout);
        self.identity = signals::Identity::first();
        (0..).zip(streams).for_each(|(number, stream)| drop(self.descriptors.set(number, Some(stream))));
        let ended = task::run(&budget, || {
            let outcome = self.run_text(script, 1);
            let exited = matches!(outcome, Err(Flow::Exit(_)));
            let status = self.finish(outcome);
            self.forget_run();
            status.map(|status| (status, exited))
        });
        let (ended, limit) = match ended.flatten() {
            Ok(ended) => (ended, None),
            Err(error) => ((1, false), if let Error::Limit(limit) = error { Some(limit) } else { None }),
        };
        let limit = budget.stopped().or(limit);
        if limit.is_some() {
            self.forget_run();
        }
        self.status = if limit.is_some() { 1 } else { ended.0 };
        budget.begin(Duration::MAX);
        Ending { status: self.status, limit, exited: ended.1 }
    }

    /// A shell with this one's state, over other files and another budget. Open descriptors stay behind.
    pub fn transplant(&self, files: &Vfs, budget: Budget) -> Self {
        let mut fs = files.clone();
        fs.umask = self.fs.umask;
        fs.set_cwd(&self.fs.cwd()).ok();
        Self { fs, budget, descriptors: redirect::Descriptors::default(), ..self.clone() }
    }

    pub fn fs(&self) -> &Vfs {
        &self.fs
    }

    pub fn budget(&self) -> &Budget {
        &self.budget
    }

    /// The value of a variable, exported or not.
    pub fn get(&self, name: &[u8]) -> Option<Vec<u8>> {
        self.value(name).map(|value| value.into_owned())
    }

    /// Sets a variable and exports it.
    pub fn export(&mut self, name: &[u8], value: &[u8]) -> Result<()> {
        assign::check_name(name)?;
        self.check_writable(name)?;
        self.import([(name.to_vec(), value.to_vec())])
    }

    pub fn programs(&self) -> &Programs {
        &self.programs
    }

    pub fn install(&mut self, name: &str, program: Program) {
        Arc::make_mut(&mut self.programs).insert(name, program);
    }

    /// Makes `set` options last from run to run, as a prompt needs, where each line is a run.
    pub fn keep_options(&mut self) {
        self.keeps_options = true;
    }

    fn bare(
        fs: Vfs,
        budget: Budget,
        programs: Arc<Programs>,
        grants: Arc<Grants>,
        identity: Arc<signals::Identity>,
    ) -> Self {
        Self {
            fs,
            budget,
            programs,
            grants,
            identity,
            variables: Variables::default(),
            functions: Arc::default(),
            aliases: Arc::default(),
            settings: Settings::INITIAL,
            keeps_options: false,
            descriptors: redirect::Descriptors::default(),
            name: Bytes::from_static(USER.as_bytes()),
            arguments: Arc::default(),
            status: 0,
            statuses: Vec::new(),
            substitution_status: None,
            last_argument: Bytes::new(),
            line: 0,
            frame: None,
            depth: 0,
            subshells: 0,
            loops: 0,
            testing: false,
            traps: signals::Traps::default(),
            jobs: process::Jobs::default(),
            directories: Arc::default(),
            option_offset: 0,
            random: dynamic::Random::default(),
            clock: (Instant::now(), 0),
        }
    }

    /// Gives a new shell its variables.
    fn start(&mut self, environment: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>) -> flow::Outcome<()> {
        self.import(environment)?;
        self.import([(b"PWD".to_vec(), self.working_directory())])?;
        for (name, value) in [("IFS", " \t\n"), ("OPTIND", "1"), ("PATH", DEFAULT_PATH), ("PS4", "+ ")] {
            if matches!(name, "IFS" | "OPTIND") || self.variables.get(name.as_bytes()).is_none() {
                self.set(name.as_bytes(), value.into())?;
            }
        }
        Ok(())
    }

    fn import(&mut self, environment: impl IntoIterator<Item = (Vec<u8>, Vec<u8>)>) -> Result<()> {
        for (name, value) in environment {
            let variable = self.variables.entry(&name);
            (variable.attributes, variable.value) = (Attributes::EXPORTED, variables::Value::Scalar(value));
            variable.settle(&self.budget)?;
        }
        Ok(())
    }

    fn forget_run(&mut self) {
        (0..3).for_each(|number| drop(self.descriptors.set(number, None)));
        if self.jobs.forget() {
            // A job that reads from a descriptor of ours would otherwise never end.
            self.descriptors.close_pipes();
        }
        if !self.keeps_options {
            self.settings.take_set_options(Settings::INITIAL);
        }
        self.variables.leave_all();
        self.traps = signals::Traps::default();
        (self.frame, self.depth, self.loops, self.testing) = (None, 0, 0, false);
    }

    fn is(&self, setting: Setting) -> bool {
        self.settings.has(setting)
    }
}

/// Whether a script needs more lines, as at a prompt.
pub fn is_incomplete(script: &[u8]) -> bool {
    let mut parser = strands_shell_syntax::Parser::new(script.to_vec());
    (parser.partial, parser.extglob) = (true, true);
    parser.any(|command| command.is_err_and(|error| error.is_incomplete()))
}

impl std::fmt::Debug for Interpreter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Interpreter").field("status", &self.status).finish_non_exhaustive()
    }
}
