//! Finds what a script may run and touch, as far as its text tells, for deny rules to judge.
//!
//! It errs towards finding too much, and gives up on a script that hides which program it runs. It cannot
//! see into a program or a file, so it is no substitute for the sandbox.

use strands_shell_syntax::{
    Argument, Command, CommandKind, Node, Part, Redirect, Target, Value, parse, walk,
};

use super::command::{is_glob, is_option};

/// Stands in a word for text that is known only when the script runs.
pub(super) const UNKNOWN: char = '\0';

/// Programs that run some of their arguments as a command.
const WRAPPERS: &[&str] = &[
    "builtin",
    "bunx",
    "busybox",
    "caffeinate",
    "chroot",
    "chrt",
    "command",
    "doas",
    "env",
    "exec",
    "fakeroot",
    "flock",
    "ionice",
    "ltrace",
    "nice",
    "nohup",
    "npx",
    "nsenter",
    "parallel",
    "pkexec",
    "runuser",
    "setsid",
    "stdbuf",
    "strace",
    "sudo",
    "taskset",
    "time",
    "timeout",
    "unbuffer",
    "unshare",
    "uvx",
    "watch",
    "xargs",
];
/// Programs that do so after one of these words.
const RUNNERS: &[(&[&str], &[&str])] = &[
    (&["find"], &["-exec", "-execdir", "-ok", "-okdir"]),
    (&["fd"], &["-x", "-X", "--exec", "--exec-batch"]),
    (&["uv", "poetry", "pipenv", "pdm", "conda"], &["run"]),
    (&["npm", "pnpm", "yarn", "bundle"], &["exec", "dlx"]),
];
const SHELLS: &[&str] = &["sh", "bash", "dash", "ash", "ksh", "zsh", "fish"];
/// Other programs whose `-c` takes a script.
const SCRIPT_TAKERS: &[&str] = &["su", "runuser", "script", "flock"];

/// Together these keep the work linear in the size of the script.
const MAX_NESTING: usize = 8;
const MAX_WRAPPED_WORDS: usize = 256;
const TOO_COMPLEX: &str = "it is nested too deeply, or wraps too many words";

/// What a script shows of itself.
#[derive(Default)]
pub(super) struct Findings {
    pub(super) invocations: Vec<Invocation>,
    /// The targets of redirections.
    pub(super) reads: Vec<String>,
    pub(super) writes: Vec<String>,
    /// Why some of what it runs cannot be told.
    pub(super) obscurity: Option<String>,
    /// How many more bytes of nested scripts may be read.
    budget: usize,
}

/// One simple command, with its quotes removed.
pub(super) struct Invocation {
    pub(super) words: Vec<String>,
    /// Where a wrapper's own arguments start. Their syntax differs, so any of them may be a program.
    wrapped: Option<usize>,
}

pub(super) fn inspect(script: &str) -> Findings {
    let mut findings = Findings { budget: script.len() * (MAX_NESTING + 1), ..Findings::default() };
    findings.script(script, 0);
    findings
}

/// The name by which rules know a program. Some file systems ignore case.
pub(super) fn program_name(word: &str) -> String {
    word.rsplit('/').next().unwrap_or(word).to_ascii_lowercase()
}

impl Findings {
    fn script(&mut self, script: &str, depth: usize) {
        match self.budget.checked_sub(script.len()).filter(|_| depth <= MAX_NESTING) {
            Some(left) => self.budget = left,
            None => return self.give_up(TOO_COMPLEX),
        }
        match parse(script.replace(UNKNOWN, "$_")) {
            Ok(list) => walk(&list, &mut |node| match node {
                Node::Command(command) => self.command(command, depth),
                Node::Part(Part::Invalid(error)) => self.give_up(error),
                _ => {}
            }),
            Err(error) => self.give_up(error),
        }
    }

    fn command(&mut self, command: &Command, depth: usize) {
        for Redirect { target, .. } in &command.redirects {
            let file = text(&target.word().parts);
            match target {
                Target::HereString(_) | Target::HereDocument(_) | Target::DuplicateInput(_) => {}
                Target::DuplicateOutput(_) if file.bytes().all(|byte| b"0123456789-".contains(&byte)) => {}
                Target::Read(_) => self.reads.push(file),
                _ => self.writes.push(file),
            }
        }
        let CommandKind::Simple { arguments, .. } = &command.kind else { return };
        let words = arguments.iter().map(|argument| match argument {
            Argument::Word(word) => text(&word.parts),
            Argument::Assignment(assignment) => match &assignment.value {
                Value::Scalar(word) => {
                    format!("{}={}", String::from_utf8_lossy(&assignment.name), text(&word.parts))
                }
                Value::Array(_) => UNKNOWN.into(),
            },
        });
        let words: Vec<_> = words.collect();
        let invocation = Invocation { wrapped: wrapped(&words), words };
        if invocation.wrapped.is_some_and(|start| invocation.words.len() - start > MAX_WRAPPED_WORDS) {
            self.invocations.push(invocation);
            return self.give_up(TOO_COMPLEX);
        }

        if let Some((program, arguments)) = invocation.likely_command() {
            let name = program_name(program);
            if name.contains(UNKNOWN) || is_glob(name.as_bytes()) {
                self.give_up("the name of a program is computed");
            } else if SHELLS.contains(&name.as_str()) && reads_its_script(arguments) {
                self.shell_input(&command.redirects, depth);
            }
        }
        for (program, arguments) in invocation.commands() {
            for script in nested_scripts(&program_name(program), arguments) {
                self.script(&script, depth + 1);
            }
        }
        self.invocations.push(invocation);
    }

    fn shell_input(&mut self, redirects: &[Redirect], depth: usize) {
        let mut has_input = false;
        for Redirect { target, .. } in redirects {
            match target {
                Target::HereString(_) | Target::HereDocument(_) => {
                    self.script(&text(&target.word().parts), depth + 1)
                }
                Target::Read(_) => {}
                _ => continue,
            }
            has_input = true;
        }
        if !has_input {
            self.give_up("a shell reads its commands from a pipe");
        }
    }

    fn give_up(&mut self, why: impl ToString) {
        self.obscurity.get_or_insert_with(|| why.to_string());
    }
}

impl Invocation {
    /// Each word that may be a program, with the words after it.
    pub(super) fn commands(&self) -> impl Iterator<Item = (&String, &[String])> {
        let wrapped = self.wrapped.into_iter().flat_map(|start| start..self.words.len());
        [0].into_iter().chain(wrapped.take(MAX_WRAPPED_WORDS)).filter_map(|at| self.words[at..].split_first())
    }

    /// The first of those that does not look like a wrapper or its setting.
    fn likely_command(&self) -> Option<(&String, &[String])> {
        let is_setting =
            |word: &str| word.starts_with(|c: char| c == '-' || c.is_ascii_digit()) || word.contains('=');
        match self.wrapped {
            None => self.words.split_first(),
            Some(_) => (self.commands().skip(1))
                .find(|(word, _)| !is_setting(word) && !WRAPPERS.contains(&program_name(word).as_str())),
        }
    }
}

fn wrapped(words: &[String]) -> Option<usize> {
    let name = program_name(words.first()?);
    if name == "command" && words.get(1).is_some_and(|option| option.eq_ignore_ascii_case("-v")) {
        return None;
    }
    match RUNNERS.iter().find(|(programs, _)| programs.contains(&name.as_str())) {
        Some((_, markers)) => words.iter().position(|word| markers.contains(&word.as_str())).map(|at| at + 1),
        None => WRAPPERS.contains(&name.as_str()).then_some(1),
    }
}

/// The arguments that `program` runs as scripts.
fn nested_scripts(program: &str, arguments: &[String]) -> Vec<String> {
    let from = |start: Option<usize>| start.map_or(&[][..], |start| &arguments[start..]);
    match program {
        "eval" | "watch" => {
            let is_script = |word: &String| !word.starts_with(|c: char| c == '-' || c.is_ascii_digit());
            vec![from(arguments.iter().position(is_script)).join(" ")]
        }
        "trap" => operands(arguments).take(1).cloned().collect(),
        "alias" => arguments.iter().filter_map(|word| Some(word.split_once('=')?.1.to_owned())).collect(),
        "env" => {
            let split = |(at, word): (usize, &String)| {
                let first = word.strip_prefix("-S").or(word.strip_prefix("--split-string"))?;
                Some(format!("env {} {}", first.trim_start_matches('='), arguments[at + 1..].join(" ")))
            };
            arguments.iter().enumerate().find_map(split).into_iter().collect()
        }
        _ if SHELLS.contains(&program) || SCRIPT_TAKERS.contains(&program) => {
            let flag = arguments.iter().position(|word| has_flag(word, 'c') || word == "--command");
            operands(from(flag)).take(1).cloned().collect()
        }
        _ => Vec::new(),
    }
}

/// Whether a shell with these arguments takes commands from its standard input.
fn reads_its_script(arguments: &[String]) -> bool {
    let any_flag =
        |flag| arguments.iter().take_while(|word| is_option(word)).any(|word| has_flag(word, flag));
    let only_informs = arguments.iter().any(|word| word == "--version" || word == "--help");
    let file = operands(arguments).next().filter(|file| *file != "-" && !file.starts_with("/dev/"));
    !only_informs && !any_flag('c') && (file.is_none() || any_flag('s'))
}

/// A shell's arguments that are neither options nor the value of `-o`.
fn operands(arguments: &[String]) -> impl Iterator<Item = &String> {
    let takes_value =
        |word: &String| is_option(word) && !word.starts_with("--") && word.ends_with(['o', 'O']);
    let is_operand = move |&(at, word): &(usize, &String)| {
        !is_option(word) && (at == 0 || !takes_value(&arguments[at - 1]))
    };
    arguments.iter().enumerate().filter(is_operand).map(|(_, word)| word)
}

fn has_flag(word: &str, flag: char) -> bool {
    word.starts_with('-') && !word.starts_with("--") && word.contains(flag)
}

fn text(parts: &[Part]) -> String {
    let piece = |part: &Part| match part {
        Part::Literal(text) | Part::Quoted(text) => String::from_utf8_lossy(text).into_owned(),
        Part::DoubleQuoted(inner) => text(inner),
        Part::Tilde(user) => format!("~{}", String::from_utf8_lossy(user)),
        Part::Parameter(name) if name.name == "HOME" && name.operator.is_none() && !name.indirect => {
            "~".into()
        }
        _ => UNKNOWN.into(),
    };
    parts.iter().map(piece).collect()
}
