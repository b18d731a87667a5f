//! Subshells, and everything that runs in one: substitutions, pipeline stages and background jobs.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use strands_shell_kit::{Bytes, Error, Limit, Reader, Result, Stream, Task, task};
use strands_shell_syntax::{Command, CommandKind, Connector, Redirect, Statement, Target, Word};

use crate::Interpreter;
use crate::flow::{Flow, Outcome};
use crate::settings::Setting;
use crate::signals::{Identity, Trap};
use crate::variables::decimal;

/// How many finished jobs are remembered for `wait`.
const REMEMBERED: usize = 1024;

#[derive(Debug, Clone, Default)]
pub(crate) struct Jobs {
    pub(crate) list: Arc<Vec<Job>>,
    /// `$!`
    pub(crate) last_pid: Option<u32>,
    /// Counted over a shell and all its subshells.
    running: Arc<AtomicUsize>,
}

#[derive(Debug, Clone)]
pub(crate) struct Job {
    /// 0 for a process substitution, which `jobs` does not list.
    pub(crate) number: usize,
    pub(crate) identity: Arc<Identity>,
    pub(crate) task: Task,
    pub(crate) text: Bytes,
    /// `wait` has reported it.
    pub(crate) collected: bool,
}

impl Jobs {
    /// Tells whether any is still running.
    pub(crate) fn forget(&mut self) -> bool {
        let running = self.list.iter().any(|job| job.task.status().is_none());
        if !self.list.is_empty() {
            self.list = Arc::default();
        }
        running
    }

    fn add(&mut self, listed: bool, identity: Arc<Identity>, task: Task, text: Bytes) {
        let list = Arc::make_mut(&mut self.list);
        if list.len() > 2 * REMEMBERED {
            let mut index = 0..;
            list.retain(|job| index.next() >= Some(REMEMBERED) || job.task.status().is_none());
        }
        let last = list.iter().rfind(|job| job.number > 0 && !job.collected).map_or(0, |job| job.number);
        self.last_pid = Some(identity.pid);
        list.push(Job { number: if listed { last + 1 } else { 0 }, identity, task, text, collected: false });
    }

    pub(crate) fn inherit_count(&mut self, parent: &Self) {
        self.running = parent.running.clone();
    }
}

impl Interpreter {
    /// Boxed, since it stays on the stack through all that it runs.
    pub(crate) fn subshell(&self) -> Box<Self> {
        let mut child = Box::new(self.clone());
        child.identity = self.identity.child(false);
        (child.subshells, child.loops) = (self.subshells + 1, 0);
        child.reset_traps();
        child
    }

    /// Runs a shell process to its end, and gives its status.
    pub(crate) fn live(mut self: Box<Self>, run: impl FnOnce(&mut Self) -> Outcome) -> Result<i32> {
        let outcome = self.deeper(run);
        self.finish(outcome)
    }

    /// Runs the `EXIT` trap. Only a limit, or a signal to the whole task, is an error.
    pub(crate) fn finish(&mut self, outcome: Outcome) -> Result<i32> {
        let settle = |shell: &Self, outcome| match shell.reported("", outcome) {
            Ok(status) | Err(Flow::Exit(status) | Flow::Return(status)) => Ok(status),
            Err(Flow::Error(Error::BROKEN_PIPE)) => Ok(141),
            Err(Flow::Error(error)) => Err(error),
            Err(Flow::Abort) => Ok(1),
            Err(Flow::Break(_) | Flow::Continue(_)) => Ok(shell.status),
        };
        if let Err(Flow::Error(Error::Signal(signal @ 1..32))) = outcome
            && !matches!(signal, 9 | 13)
        {
            // A limit that an action hits stays in the budget.
            task::shielded(|| {
                [Trap(signal as u8), Trap::EXIT].into_iter().for_each(|trap| _ = self.run_trap(trap))
            });
        }
        let status = settle(self, outcome)?;
        (self.status, self.testing) = (status, false);
        let trapped = self.run_trap(Trap::EXIT).map(|()| status);
        settle(self, trapped)
    }

    /// Starts a shell process as a task.
    pub(crate) fn start_task(
        self: Box<Self>,
        run: impl FnOnce(&mut Self) -> Outcome + 'static,
    ) -> Result<Task> {
        let budget = self.budget.clone();
        task::spawn(move || {
            self.live(run).unwrap_or_else(|error| {
                if let Error::Limit(limit) = error {
                    budget.stop(limit);
                }
                1
            })
        })
    }

    /// `$(list)`
    pub(crate) fn substitute(&mut self, list: &[Statement]) -> Outcome<Vec<u8>> {
        let (capture, mut child) = (Stream::capture(&self.budget), self.subshell());
        child.descriptors.set(1, Some(capture.clone()));
        child.traps.substitutions += 1;
        if !self.is(Setting::InheritErrExit) && !self.is(Setting::Posix) {
            child.settings.set(Setting::ErrExit, false);
        }
        let status = child.live(|shell| shell.run_substituted(list))?;
        (self.status, self.substitution_status) = (status, Some(status));
        let mut output = capture.into_captured()?;
        if memchr::memchr(0, &output).is_some() {
            self.warn("warning: command substitution: ignored null byte in input")?;
            output.retain(|&byte| byte != 0);
        }
        while output.pop_if(|last| *last == b'\n').is_some() {}
        Ok(output)
    }

    /// `<(list)`, or `>(list)` if it is to be written to. Gives the path.
    pub(crate) fn substitute_process(&mut self, list: &[Statement], written: bool) -> Outcome<Vec<u8>> {
        let ((reader, writer), mut child, list) = (Stream::pipe(), self.subshell(), list.to_vec());
        let (ours, theirs) = if written { (writer, reader) } else { (reader, writer) };
        child.descriptors.set(i32::from(!written), Some(theirs));
        let identity = child.identity.clone();
        let task = child.start_task(move |shell| shell.run_substituted(&list))?;
        self.jobs.add(false, identity, task.clone(), Bytes::new());
        let number = self.lend_descriptor(ours, written.then_some(task))?;
        Ok([b"/dev/fd/", &decimal(number)[..]].concat())
    }

    /// Every stage but the last is a task. The last runs here, which saves starting one.
    pub(crate) fn run_piped(&mut self, commands: &[Command]) -> Outcome {
        let Some((last, others)) = commands.split_last() else { return Ok(0) };
        if commands.len() > self.budget.limits().max_pipeline {
            return Err(self.exceed(Limit::Pipeline));
        }
        for command in commands.iter().filter(|it| matches!(it.kind, CommandKind::Simple { .. })) {
            self.line = command.line;
            self.announce(command)?;
        }
        let (mut tasks, mut input) = (Vec::with_capacity(others.len()), self.descriptors.get(0).cloned());
        for command in others {
            let ((reader, writer), mut child, command) = (Stream::pipe(), self.subshell(), command.clone());
            child.descriptors.set(0, input.replace(reader));
            child.descriptors.set(1, Some(writer));
            tasks.push(child.start_task(move |shell| shell.run_command(&command))?);
        }
        // The writers go first, as they nearly always do in bash, so that `echo | true` has no broken pipe.
        task::yield_now()?;
        let status = if self.is(Setting::LastPipe) {
            let outer = self.descriptors.set(0, input);
            let outcome = self.run_command(last);
            self.descriptors.set(0, outer);
            outcome?
        } else {
            let mut child = self.subshell();
            child.descriptors.set(0, input);
            child.live(|shell| shell.run_command(last))?
        };
        self.statuses = tasks.iter().map(Task::wait).chain([Ok(status)]).collect::<Result<_>>()?;
        let failed = self.statuses.iter().rfind(|&&status| status != 0 && self.is(Setting::PipeFail));
        Ok(failed.copied().unwrap_or(status))
    }

    pub(crate) fn start_job(&mut self, statement: &Statement) -> Outcome {
        let (mut child, text, statement) = (self.subshell(), describe(statement), statement.clone());
        if self.subshells == 0 && !self.descriptors.is_redirected(0) {
            child.descriptors.set(0, Some(Stream::null()));
        }
        self.launch(child, text, move |shell| shell.run_statement(&statement))
    }

    pub(crate) fn start_coprocess(&mut self, name: Option<&Word>, body: &Command) -> Outcome {
        let name = name.map_or(Ok(b"COPROC".to_vec()), |name| self.expand_text(name))?;
        let ((their_input, our_output), (our_input, their_output)) = (Stream::pipe(), Stream::pipe());
        let (mut child, body) = (self.subshell(), body.clone());
        child.descriptors.set(0, Some(their_input));
        child.descriptors.set(1, Some(their_output));
        let pid = child.identity.pid;
        self.launch(child, body.source.to_vec(), move |shell| shell.run_command(&body))?;
        let numbers = [self.open_descriptor(60, our_input)?, self.open_descriptor(60, our_output)?];
        self.set_list(&name, numbers.map(decimal))?;
        self.set(&[&name[..], b"_PID"].concat(), decimal(pid)).map(|()| 0)
    }

    fn run_substituted(&mut self, list: &[Statement]) -> Outcome {
        let Some(redirects) = lone_input(list) else { return self.run_list(list) };
        if !self.redirect(redirects)? {
            return Ok(1);
        }
        let input = self.descriptors.get(0).cloned().unwrap_or_else(Stream::null);
        self.print(&Reader::new(input, &self.budget).read_all()?).map(|()| 0)
    }

    fn launch(
        &mut self,
        child: Box<Self>,
        text: Vec<u8>,
        run: impl FnOnce(&mut Self) -> Outcome + 'static,
    ) -> Outcome {
        let (running, most) = (self.jobs.running.clone(), self.budget.limits().max_bg_jobs);
        // Jobs that only need a turn to finish do not count.
        if running.load(Relaxed) >= most {
            task::yield_now()?;
        }
        if running.load(Relaxed) >= most {
            return Err(self.exceed(Limit::Jobs));
        }
        let (identity, counted) = (child.identity.clone(), Counted::new(running));
        let task = child.start_task(move |shell| {
            let _counted = counted;
            run(shell)
        })?;
        self.jobs.add(true, identity, task, self.budget.hold(text)?);
        self.status = 0;
        Ok(0)
    }
}

/// A place in the count of running jobs.
struct Counted(Arc<AtomicUsize>);

impl Counted {
    fn new(count: Arc<AtomicUsize>) -> Self {
        count.fetch_add(1, Relaxed);
        Self(count)
    }
}

impl Drop for Counted {
    fn drop(&mut self) {
        self.0.fetch_sub(1, Relaxed);
    }
}

/// A statement as it was written.
pub(crate) fn describe(statement: &Statement) -> Vec<u8> {
    let stages =
        |commands: &[Command]| commands.iter().map(|it| &it.source[..]).collect::<Vec<_>>().join(&b" | "[..]);
    let mut text = stages(&statement.first.commands);
    for (connector, pipeline) in &statement.rest {
        text.extend(if *connector == Connector::And { b" && " } else { b" || " });
        text.extend(stages(&pipeline.commands));
    }
    text
}

/// The redirection of `$(< file)`.
fn lone_input(list: &[Statement]) -> Option<&[Redirect]> {
    let [Statement { first, rest, .. }] = list else { return None };
    let [Command { kind: CommandKind::Simple { assignments, arguments }, redirects, .. }] =
        &first.commands[..]
    else {
        return None;
    };
    let reads = matches!(redirects[..], [Redirect { descriptor: None, target: Target::Read(_) }]);
    (reads && rest.is_empty() && assignments.is_empty() && arguments.is_empty()).then_some(redirects)
}
