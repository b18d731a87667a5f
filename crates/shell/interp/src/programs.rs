//! Commands that are files: utilities, scripts and the shell itself.

use std::borrow::Cow;
use std::sync::Arc;

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{self, Access, PROGRAM_MARK, path};
use strands_shell_kit::{
    About, Bytes, Context, Error, Grants, Process, Reader, Result, Spawn, Stream, Task, Utility, fail,
};

use crate::flow::{Flow, Outcome};
use crate::settings::Setting;
use crate::simple::Frame;
use crate::variables::{Arguments, Attributes, Variables, decimal};
use crate::{DEFAULT_PATH, Interpreter, Map, builtins};

const SHELLS: [&str; 3] = ["bash", "lash", "sh"];
/// Builtins that `env`, `xargs` and `find` can run too.
const BUILTINS: [&str; 8] = ["[", "echo", "false", "kill", "printf", "pwd", "test", "true"];

/// A command that the embedding program supplies.
pub type Program = Arc<dyn Fn(&mut Context) -> Result<i32> + Send + Sync>;

/// The commands in `/bin`.
#[derive(Clone)]
pub struct Programs {
    table: Map<Vec<u8>, Entry>,
    substitute_for: fn(&[u8]) -> Option<&'static str>,
}

#[derive(Clone)]
enum Entry {
    Utility(&'static Utility),
    Supplied(Program),
    Builtin,
    Shell,
}

impl Programs {
    /// `substitute_for` says what to use instead of a missing command.
    pub fn new(
        utilities: impl Iterator<Item = &'static Utility>,
        substitute_for: fn(&[u8]) -> Option<&'static str>,
    ) -> Self {
        let own = SHELLS
            .map(|name| (name, Entry::Shell))
            .into_iter()
            .chain(BUILTINS.map(|name| (name, Entry::Builtin)));
        let all = own.chain(utilities.map(|utility| (utility.name, Entry::Utility(utility))));
        Self { table: all.map(|(name, entry)| (name.into(), entry)).collect(), substitute_for }
    }

    /// Adds a command, or replaces one.
    pub fn insert(&mut self, name: &str, program: Program) {
        self.table.insert(name.into(), Entry::Supplied(program));
    }

    /// In no order.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.table.keys().filter_map(|name| str::from_utf8(name).ok())
    }
}

impl Interpreter {
    pub(crate) fn run_program(&self, argv: &[Vec<u8>]) -> Outcome {
        self.budget.check_stack()?;
        let name = &argv[0];
        // Nobody can write to `/usr/bin`, so if it comes first there is no need to look.
        if self.search_path().starts_with(b"/usr/bin:") && self.programs.table.contains_key(name) {
            return self.run_installed(name, &argv[1..]);
        }
        let found =
            if name.contains(&b'/') { Some(name.clone()) } else { self.search(name, Access::Execute).next() };
        let outcome = match found.or_else(|| self.search(name, Access::Read).next()) {
            Some(path) => self.run_file(&path, &argv[1..]),
            None => Err(self.not_found(name).into()),
        };
        self.reported("", outcome)
    }

    /// The regular files of this name along `PATH` that allow `access`.
    pub(crate) fn search(&self, name: &[u8], access: Access) -> impl Iterator<Item = Vec<u8>> {
        let directories = if name.contains(&b'/') { Cow::from(&b""[..]) } else { self.search_path() };
        let within = |directory: &[u8]| {
            path::join(if directory.is_empty() && !name.contains(&b'/') { b"." } else { directory }, name)
        };
        let paths: Vec<_> = directories.split(|&byte| byte == b':').take(4096).map(within).collect();
        paths.into_iter().filter(move |path| {
            self.fs.metadata(path).is_ok_and(|file| file.is_file()) && self.fs.access(path, access).is_ok()
        })
    }

    fn search_path(&self) -> Cow<'_, [u8]> {
        self.value(b"PATH").unwrap_or(DEFAULT_PATH.as_bytes().into())
    }

    fn not_found(&self, name: &[u8]) -> Error {
        let hint = (self.programs.substitute_for)(name).map(|other| format!("; use {other} instead"));
        Error::new(format_args!("{}: command not found{}", show(name), hint.unwrap_or_default()))
            .with_status(127)
    }

    fn run_installed(&self, name: &[u8], args: &[Vec<u8>]) -> Outcome {
        let shown = show(name);
        let context = || Context::new(&shown, args, &self.fs, &self.budget, self);
        Ok(match self.programs.table.get(name) {
            Some(Entry::Utility(utility)) => context().execute(utility.failure, &utility.run)?,
            Some(Entry::Supplied(program)) => context().execute(1, &**program)?,
            Some(Entry::Builtin) => {
                let argv: Vec<_> = [name.to_vec()].into_iter().chain(args.iter().cloned()).collect();
                self.subshell().live(|shell| shell.run_unshadowed(&argv, Vec::new()))?
            }
            Some(Entry::Shell) => self.new_shell()?.live(|shell| shell.run_as_command(name, args))?,
            None => return Err(self.not_found(name).into()),
        })
    }

    fn run_file(&self, path: &[u8], args: &[Vec<u8>]) -> Outcome {
        let content =
            self.fs.read(path).and_then(|content| self.fs.access(path, Access::Execute).map(|()| content));
        let content = content.map_err(|error| unrunnable(error, path))?;
        let first_line = content.split(|&byte| byte == b'\n').next().unwrap_or_default();
        if let Some(name) = first_line.strip_prefix(PROGRAM_MARK) {
            return self.run_installed(name, args);
        }
        let line = first_line
            .strip_prefix(b"\xef\xbb\xbf")
            .unwrap_or(first_line)
            .strip_prefix(b"#!")
            .unwrap_or_default();
        let mut words =
            line.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).take(64).peekable();
        if words.next_if(|word| path::base_name(word) == b"env").is_some() {
            words.next_if(|word| *word == b"-S");
        }
        // An interpreter is known by its name, wherever the script expects it to be installed.
        let interpreter = words.next().map_or(&b"bash"[..], path::base_name);
        if !self.programs.table.contains_key(interpreter) {
            return Err(self.not_found(interpreter)).about(path).map_err(Flow::from);
        }
        let args: Vec<_> = words.chain([path]).map(<[u8]>::to_vec).chain(args.iter().cloned()).collect();
        self.run_installed(interpreter, &args)
    }

    /// What `exec bash` would give: only the environment, the directory and the descriptors.
    fn new_shell(&self) -> Outcome<Box<Self>> {
        let (programs, grants) = (self.programs.clone(), self.grants.clone());
        let mut shell = Box::new(Self::bare(
            self.fs.clone(),
            self.budget.clone(),
            programs,
            grants,
            self.identity.child(true),
        ));
        (shell.descriptors, shell.depth) = (self.descriptors.clone(), self.depth);
        shell.jobs.inherit_count(&self.jobs);
        let exported = self.functions.iter().filter(|(_, function)| function.exported);
        shell.functions =
            Arc::new(exported.map(|(name, function)| (name.clone(), function.clone())).collect());
        shell.start(self.environment())?;
        let level =
            self.value(b"SHLVL").and_then(|level| strands_shell_kit::text::parse::<u16>(&level)).unwrap_or(0);
        shell.import([(b"SHLVL".to_vec(), decimal(u32::from(level) + 1))])?;
        Ok(shell)
    }

    /// `bash [options] [-c text | file] [arguments]`
    fn run_as_command(&mut self, name: &[u8], args: &[Vec<u8>]) -> Outcome {
        if args.first().is_some_and(|first| first == b"--version") {
            let version = self.get(b"BASH_VERSION").unwrap_or_default();
            return self.print_line(&[b"bash, version ", &version, b" (Strands Shell)"]).map(|()| 0);
        }
        let (letters, operands) =
            builtins::apply_options(self, args, b"cils").map_err(|flow| match flow {
                Flow::Error(error) => error.with_status(2).into(),
                flow => flow,
            })?;
        self.name = Bytes::copy_from_slice(name);
        let (text, arguments) = match operands.unwrap_or_default() {
            [] if letters.contains(&b'c') => {
                return Err(Error::new("-c: option requires an argument").with_status(2).into());
            }
            [text, rest @ ..] if letters.contains(&b'c') => {
                self.name = rest.first().map_or(self.name.clone(), |name| name.clone().into());
                (self.budget.hold(text.clone())?, rest.get(1..).unwrap_or_default())
            }
            [file, rest @ ..] if !letters.contains(&b's') => {
                self.name = file.clone().into();
                let (name, source) = (Bytes::from_static(b"main"), self.name.clone());
                self.frame = Some(Arc::new(Frame {
                    name,
                    source,
                    line: 0,
                    caller: None,
                    returns: false,
                    settings: Default::default(),
                }));
                (self.read_script(file)?, rest)
            }
            rest => (self.read_script(b"/dev/stdin")?, rest),
        };
        self.arguments = Arguments::new(arguments.to_vec(), &self.budget)?;
        if name == b"sh" {
            self.settings.set(Setting::ExpandAliases, true);
        }
        if let Some(file) =
            self.get(b"BASH_ENV").filter(|file| name != b"sh" && self.fs.metadata(file).is_ok())
        {
            self.run_unshadowed(
                &[b".".to_vec(), path::join(&self.get(b"PWD").unwrap_or_default(), &file)],
                Vec::new(),
            )?;
        }
        self.run_text(text, 1)
    }

    /// A file as an editor may have saved it: a byte order mark, and CRLF from the first line on, are dropped.
    pub(crate) fn read_script(&self, path: &[u8]) -> Outcome<Bytes> {
        let file = self.fs.open(path, vfs::Open::Read).map_err(|error| unrunnable(error, path))?;
        let text =
            Reader::new(Stream::from_file(file, |it| self.descriptor(it))?, &self.budget).read_all()?;
        let text = text.slice(if text.starts_with(b"\xef\xbb\xbf") { 3 } else { 0 }..);
        let first_line = text.split_inclusive(|&byte| byte == b'\n').next().unwrap_or_default();
        if first_line.contains(&0) {
            return Err(Error::new(format_args!("{}: cannot execute binary file", show(path)))
                .with_status(126)
                .into());
        }
        if !first_line.ends_with(b"\r\n") {
            return Ok(text);
        }
        let kept = (0..text.len()).filter(|&at| !text[at..].starts_with(b"\r\n")).map(|at| text[at]);
        Ok(self.budget.hold(kept.collect())?)
    }
}

impl Process for Interpreter {
    fn descriptor(&self, number: i32) -> Option<Stream> {
        self.descriptors.get(number).cloned()
    }

    fn env(&self, name: &[u8]) -> Option<Vec<u8>> {
        self.variables.get(name)?.exported().map(<[u8]>::to_vec)
    }

    fn environment(&self) -> Vec<(Vec<u8>, Vec<u8>)> {
        let all = self.variables.sorted().into_iter();
        all.filter_map(|(name, variable)| Some((name.to_vec(), variable.exported()?.to_vec()))).collect()
    }

    fn which(&self, name: &[u8]) -> Option<Vec<u8>> {
        self.search(name, Access::Execute).next()
    }

    fn grants(&self) -> &Grants {
        &self.grants
    }

    fn spawn(&self, command: Spawn) -> Result<Task> {
        let Spawn { argv, stdin, stdout, stderr, environment, fs } = command;
        if argv.is_empty() {
            fail!("no command to run");
        }
        let mut child = self.subshell();
        for (number, stream) in (0..).zip([stdin, stdout, stderr]).filter(|(_, stream)| stream.is_some()) {
            child.descriptors.set(number, stream);
        }
        if let Some(environment) = environment {
            child.variables = Variables::default();
            child.import(environment)?;
        } else if self.variables.get(b"PATH").is_some_and(|path| !path.has(Attributes::EXPORTED)) {
            child.variables.uncover(b"PATH");
        }
        child.fs = fs.unwrap_or(child.fs);
        let argv = Arguments::new(argv, &self.budget)?;
        child.start_task(move |shell| shell.run_program(argv.all()))
    }
}

fn unrunnable(error: vfs::Error, path: &[u8]) -> Error {
    Error::new(format_args!("{}: {error}", show(path))).with_status(if error == vfs::Error::NotFound {
        127
    } else {
        126
    })
}
