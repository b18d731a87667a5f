//! Running scripts, lists and pipelines, and what a failure sets off.

use std::mem::replace;
use std::time::Instant;

use strands_shell_kit::{Bytes, Lease, Limit};
use strands_shell_syntax::{
    Command, CommandKind, Connector, ErrorKind, Parser, Pipeline, Statement, TimeFormat,
};

use crate::Interpreter;
use crate::flow::{Flow, Outcome};
use crate::settings::Setting;
use crate::signals::Trap;

/// What the parser's count of nodes is worth in memory, roughly.
const NODE_BYTES: usize = 512;

impl Interpreter {
    /// Parses and runs one complete command at a time. A syntax error ends it with status 2.
    pub(crate) fn run_text(&mut self, text: Bytes, line: u32) -> Outcome {
        let (mut parser, mut status) = (Parser::new(text).starting_at_line(line), 0);
        let mut lease = self.budget.lease();
        loop {
            let allowed = self.budget.free_memory() / NODE_BYTES;
            (parser.extglob, parser.max_nodes) = (self.is(Setting::ExtGlob), allowed);
            parser.aliases =
                (self.is(Setting::ExpandAliases) && !self.aliases.is_empty()).then(|| self.aliases.clone());
            let list = match parser.next() {
                None => return Ok(status),
                Some(Ok(list)) => list,
                Some(Err(error)) if error.kind == ErrorKind::TooLarge => {
                    return Err(self.exceed(Limit::Memory));
                }
                Some(Err(error)) => {
                    self.line = error.line;
                    return self.warn(error.kind).map(|()| 2);
                }
            };
            lease.set((allowed - parser.max_nodes) * NODE_BYTES)?;
            if self.is(Setting::Verbose) {
                list.iter().try_for_each(|it| {
                    self.print_error(&[&crate::process::describe(it)[..], b"\n"].concat())
                })?;
            }
            status = match self.run_list(&list) {
                Err(Flow::Abort) if self.subshells == 0 => 1,
                outcome => outcome?,
            };
            self.status = status;
        }
    }

    /// For text that is parsed in the middle of an expansion, and so recursively. Keep the lease as long as
    /// the tree.
    pub(crate) fn check_parsable(&self, text: &[u8]) -> Outcome<Option<Lease>> {
        self.budget.check_stack()?;
        self.retain(text.len().saturating_mul(NODE_BYTES / 4))
    }

    /// Charges for a value that is kept while more is expanded or run, since that may recurse. What is small
    /// is bounded by the limit on depth.
    #[inline]
    pub(crate) fn retain(&self, bytes: usize) -> Outcome<Option<Lease>> {
        Ok((bytes > 4096).then(|| self.budget.reserve(bytes)).transpose()?)
    }

    pub(crate) fn run_list(&mut self, list: &[Statement]) -> Outcome {
        let mut status = 0;
        for statement in list {
            status = match statement.background {
                _ if self.is(Setting::NoExec) => break,
                true => self.start_job(statement)?,
                false => self.run_statement(statement)?,
            };
        }
        Ok(status)
    }

    pub(crate) fn run_statement(&mut self, statement: &Statement) -> Outcome {
        let mut pipeline = Some(&statement.first);
        for (connector, next) in &statement.rest {
            if let Some(pipeline) = pipeline {
                self.tested(|shell| shell.run_pipeline(pipeline))?;
            }
            pipeline = ((self.status == 0) == (*connector == Connector::And)).then_some(next);
        }
        pipeline.map_or(Ok(self.status), |pipeline| self.run_pipeline(pipeline))
    }

    /// Runs something whose failure is an answer rather than an error.
    #[inline]
    pub(crate) fn tested(&mut self, run: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        let outer = replace(&mut self.testing, true);
        let outcome = run(self);
        self.testing = outer;
        outcome
    }

    /// Runs a function, a script or a subshell, one level deeper.
    pub(crate) fn deeper(&mut self, run: impl FnOnce(&mut Self) -> Outcome) -> Outcome {
        if self.depth >= self.budget.limits().max_depth {
            return Err(self.exceed(Limit::Depth));
        }
        self.budget.check_stack()?;
        self.depth += 1;
        let outcome = run(self);
        self.depth -= 1;
        outcome
    }

    pub(crate) fn run_command(&mut self, command: &Command) -> Outcome {
        self.budget.check_stack()?;
        self.line = command.line;
        let mark = self.descriptors.mark();
        let outcome = match &command.kind {
            CommandKind::Simple { assignments, arguments } => {
                self.run_simple(command, assignments, arguments)
            }
            _ if command.redirects.is_empty() => self.run_compound(command),
            kind => self.redirect(&command.redirects).and_then(|done| match done {
                true => self.run_compound(command),
                false if reports_failure(kind) => Ok(1),
                false => self.failed(1).map(|()| 1),
            }),
        };
        self.restore_descriptors(mark)?;
        outcome.map_err(|flow| self.aborted(flow))
    }

    /// Prints a line of `set -x`.
    #[inline]
    pub(crate) fn trace(&mut self, line: impl FnOnce() -> Vec<u8>) -> Outcome<()> {
        if self.is(Setting::XTrace) { self.print_trace(line()) } else { Ok(()) }
    }

    #[cold]
    fn print_trace(&mut self, line: Vec<u8>) -> Outcome<()> {
        let (prompt, statuses) =
            (self.get(b"PS4").unwrap_or_default(), (self.status, self.substitution_status));
        self.settings.set(Setting::XTrace, false);
        let expanded = self.expand_prompt(&prompt);
        self.settings.set(Setting::XTrace, true);
        (self.status, self.substitution_status) = statuses;
        let prompt = expanded.unwrap_or(prompt);
        let levels = prompt[..prompt.len().min(1)].repeat(self.traps.substitutions);
        self.print_error(&[&levels[..], &prompt, &line, b"\n"].concat())
    }

    fn run_pipeline(&mut self, pipeline: &Pipeline) -> Outcome {
        let timer = pipeline.time.map(|format| (format, Instant::now(), processor_time()));
        // A trap that the command itself sets does not see that command fail.
        let watched = self.is_trapped(Trap::ERROR);
        self.status = match pipeline.negated {
            true if self.is(Setting::ErrExit) => {
                i32::from(self.tested(|shell| shell.run_stages(&pipeline.commands))? == 0)
            }
            true => i32::from(self.run_stages(&pipeline.commands)? == 0),
            false => self.run_stages(&pipeline.commands)?,
        };
        if let Some((format, start, processor)) = timer {
            self.print_times(format, start.elapsed().as_secs_f64(), processor_time() - processor)?;
        }
        self.handle_signals()?;
        if self.status != 0
            && !pipeline.negated
            && pipeline.commands.iter().rev().enumerate().any(|(at, it)| at > 0 || reports_failure(&it.kind))
        {
            if watched { self.failed(self.status)? } else { self.exit_on_error(self.status)? }
        }
        Ok(self.status)
    }

    #[inline]
    fn run_stages(&mut self, commands: &[Command]) -> Outcome {
        let [command] = commands else { return self.run_piped(commands) };
        let status = self.run_command(command)?;
        if reports_failure(&command.kind) {
            self.statuses.clear();
            self.statuses.push(status);
        }
        Ok(status)
    }

    fn failed(&mut self, status: i32) -> Outcome<()> {
        self.status = status;
        if !self.testing {
            self.run_trap(Trap::ERROR)?;
        }
        self.exit_on_error(status)
    }

    fn exit_on_error(&self, status: i32) -> Outcome<()> {
        if self.is(Setting::ErrExit) && !self.testing { Err(Flow::Exit(status)) } else { Ok(()) }
    }

    fn print_times(&self, format: TimeFormat, real: f64, user: f64) -> Outcome<()> {
        let format = match format {
            TimeFormat::Posix => b"real %2R\nuser %2U\nsys %2S".to_vec(),
            TimeFormat::Bash => {
                self.get(b"TIMEFORMAT").unwrap_or(b"\nreal\t%3lR\nuser\t%3lU\nsys\t%3lS".into())
            }
        };
        let (mut report, mut bytes) = (Vec::new(), format.iter().copied().peekable());
        while let Some(byte) = bytes.next() {
            if byte != b'%' || bytes.next_if_eq(&b'%').is_some() {
                report.push(byte);
                continue;
            }
            let digits =
                bytes.next_if(u8::is_ascii_digit).map_or(3, |digit| usize::from(digit - b'0').min(3));
            let long = bytes.next_if_eq(&b'l').is_some();
            let seconds = match bytes.next() {
                Some(b'R') => real,
                Some(b'U') => user,
                Some(b'P') => 100.0 * user / real,
                _ => 0.0,
            };
            report
                .extend(if long { minutes(seconds, digits) } else { format!("{seconds:.digits$}") }.bytes());
        }
        if report.is_empty() { Ok(()) } else { self.print_error(&[&report[..], b"\n"].concat()) }
    }
}

/// Whether a command has a status of its own, rather than that of one inside it.
fn reports_failure(kind: &CommandKind) -> bool {
    use CommandKind::*;
    matches!(kind, Simple { .. } | Subshell(_) | Arithmetic(_) | Condition(_))
}

pub(crate) fn minutes(seconds: f64, digits: usize) -> String {
    format!("{}m{:.digits$}s", (seconds / 60.0).floor(), seconds % 60.0)
}

/// Seconds that this thread has run, in the kernel too.
pub(crate) fn processor_time() -> f64 {
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: the pointer is to a valid `timespec`, which is all that the call writes.
    unsafe { libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &raw mut time) };
    time.tv_sec as f64 + time.tv_nsec as f64 / 1e9
}
