//! Sorts commands into those that act at once and those that wait for the agent.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use strands_core::{Block, CancellationToken, Env, Event, Run};
use tokio::sync::mpsc;
use tokio::task::JoinSet;

use super::{Command, Extraction, Update};
use crate::checkpoints::Target;
use crate::commands::{self, Builtin, Input, Line, Spec, View};
use crate::session::CatalogEntry;
use crate::{Error, Setup};

/// Work that needs the agent to itself.
pub(super) enum Job {
    Turn(Vec<Block>),
    /// Steering that found no turn to join. Other agents send it too.
    Steered(Vec<Block>),
    Extract(Vec<Block>, Extraction),
    /// A turn whose mentions are yet to be read.
    Typed(Input),
    Shell(String),
    Slash(&'static Spec, String),
    Resume(Box<CatalogEntry>),
    SetVariables(Env),
    Compact,
    Reconfigure(Box<Setup>),
    Rewind {
        target: Target,
        force: bool,
    },
    ListTurns,
    Diff {
        turn: Option<usize>,
    },
}

pub(super) struct Inbox {
    commands: mpsc::UnboundedReceiver<Command>,
    jobs: VecDeque<Job>,
    pub(super) view: Arc<View>,
    /// Commands that are being answered beside the agent. One may end with content to steer by.
    asides: JoinSet<Vec<Block>>,
    cancel_asides: CancellationToken,
    closing: bool,
}

impl Inbox {
    pub(super) fn new(commands: mpsc::UnboundedReceiver<Command>, view: Arc<View>) -> Self {
        let (asides, cancel_asides) = Default::default();
        Self { commands, jobs: VecDeque::new(), view, asides, cancel_asides, closing: false }
    }

    /// The next job, or `None` when the session is to close. Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Option<Job> {
        while !self.closing {
            if let Some(job) = self.jobs.pop_front() {
                return Some(job);
            }
            let command = self.receive().await;
            self.sort(command, None);
        }
        None
    }

    /// Takes commands until `work`, which `run` controls, is done.
    pub(super) async fn attend<T>(&mut self, run: &Run, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        let done = loop {
            tokio::select! {
                biased;
                command = self.receive(), if !self.closing => self.sort(command, Some(run)),
                done = &mut work => break done,
            }
        };
        let too_late = run.steering.take();
        if !too_late.is_empty() {
            self.do_next(Job::Steered(too_late));
        }
        done
    }

    pub(super) fn do_next(&mut self, job: Job) {
        self.jobs.push_front(job);
    }

    /// Lets go of the session.
    pub(super) async fn close(mut self) {
        self.asides.shutdown().await;
    }

    async fn receive(&mut self) -> Command {
        loop {
            tokio::select! {
                biased;
                Some(done) = self.asides.join_next() => match done {
                    Ok(content) if !content.is_empty() => return Command::Steer(content),
                    _ => {}
                },
                command = self.commands.recv() => return command.unwrap_or(Command::Close),
            }
        }
    }

    fn sort(&mut self, command: Command, running: Option<&Run>) {
        let services = &self.view.services;
        let job = match (command, running) {
            (Command::Input(input), _) => return self.read(input, running),
            (Command::Steer(input), Some(run)) => return run.steering.push(input),
            (Command::Cancel, _) => return self.cancel(running),
            (Command::Approve { id, approval }, _) => return services.link.answer(id, approval),
            (Command::AlwaysAllow(rules), _) => return services.gate.grants().allow(&rules),
            (Command::Revoke(rule), _) => return services.gate.grants().revoke(&rule),
            (Command::StopAsking(stop), _) => return services.gate.grants().stop_asking(stop),
            (Command::Close, _) => {
                self.closing = true;
                return self.cancel(running);
            }
            (Command::Prompt(input), _) => Job::Turn(input),
            (Command::Steer(input), None) => Job::Steered(input),
            (Command::Extract(input, extraction), _) => Job::Extract(input, extraction),
            (Command::Resume(entry), _) => Job::Resume(entry),
            (Command::SetVariables(variables), _) => Job::SetVariables(variables),
            (Command::Compact, _) => Job::Compact,
            (Command::Reconfigure(setup), _) => Job::Reconfigure(setup),
            (Command::Rewind { target, force }, _) => Job::Rewind { target, force },
            (Command::ListTurns, _) => Job::ListTurns,
            (Command::Diff { turn }, _) => Job::Diff { turn },
        };
        self.jobs.push_back(job);
    }

    fn read(&mut self, input: Input, running: Option<&Run>) {
        let view = self.view.clone();
        view.services.member.user_wrote();
        match (input.line(&view.info), running.filter(|_| input.steer)) {
            (Line::Prompt, None) => self.jobs.push_back(Job::Typed(input)),
            (Line::Prompt, Some(run)) if !commands::has_mentions(&input.text) => {
                run.steering.push(input.into_blocks());
            }
            (Line::Prompt, Some(_)) => {
                let run = self.aside_run();
                self.asides.spawn(async move {
                    let files = commands::expand_mentions(&input.text, &view.services, &run).await;
                    input.into_blocks().into_iter().chain(files).collect()
                });
            }
            (Line::Shell(script), _) => self.jobs.push_back(Job::Shell(script.into())),
            (Line::Builtin(spec, arguments), _)
                if spec.waits(arguments) || spec.builtin == Builtin::Fork && view.seed.is_none() =>
            {
                self.jobs.push_back(Job::Slash(spec, arguments.into()));
            }
            (Line::Builtin(spec, arguments), _) => {
                let (run, arguments) = (self.aside_run(), arguments.to_owned());
                self.asides.spawn(async move {
                    let answer = run.cancel.run_until_cancelled(view.answer(spec, &arguments, &run)).await;
                    let answer =
                        answer.unwrap_or_else(|| Err(Error::new(format!("/{} was cancelled", spec.name))));
                    view.services.link.send(answer.map_or_else(Update::Failed, Update::Responded));
                    Vec::new()
                });
            }
            (Line::Unknown(word), _) => {
                let error = Error::new(format!("there is no command {}", strands_core::text::clip(word, 60)));
                view.services.link.send(Update::Failed(error.hint("/help lists them")));
            }
        }
    }

    fn aside_run(&self) -> Run {
        let link = self.view.services.link.clone();
        let mut run = Run::new(move |event: Event| link.send(Update::Event(event)));
        (run.cancel, run.tracer) = (self.cancel_asides.clone(), self.view.services.tracer());
        run
    }

    fn cancel(&mut self, running: Option<&Run>) {
        running.inspect(|run| run.cancel.cancel());
        std::mem::take(&mut self.cancel_asides).cancel();
    }
}
