//! Sorts commands into those that act at once and those that wait for the agent.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;

use strands_core::{Block, Run};
use tokio::sync::mpsc;

use super::Command;
use crate::Setup;
use crate::checkpoints::Target;
use crate::link::Link;
use crate::permissions::Grants;

/// Work that needs the agent to itself.
pub(super) enum Job {
    Turn(Vec<Block>),
    Compact,
    Reconfigure(Box<Setup>),
    Rewind { target: Target, force: bool },
    ListTurns,
    Diff { turn: Option<usize> },
}

pub(super) struct Inbox {
    commands: mpsc::UnboundedReceiver<Command>,
    jobs: VecDeque<Job>,
    link: Arc<Link>,
    grants: Arc<Grants>,
    closing: bool,
}

impl Inbox {
    pub(super) fn new(
        commands: mpsc::UnboundedReceiver<Command>,
        link: Arc<Link>,
        grants: Arc<Grants>,
    ) -> Self {
        Self { commands, jobs: VecDeque::new(), link, grants, closing: false }
    }

    /// The next job, or `None` when the session is to close. Nothing is lost if the future is dropped.
    pub(super) async fn next(&mut self) -> Option<Job> {
        while !self.closing {
            if let Some(job) = self.jobs.pop_front() {
                return Some(job);
            }
            let command = self.commands.recv().await;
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
                command = self.commands.recv(), if !self.closing => self.sort(command, Some(run)),
                done = &mut work => break done,
            }
        };
        let too_late = run.steering.take();
        if !too_late.is_empty() {
            self.jobs.push_front(Job::Turn(too_late));
        }
        done
    }

    fn sort(&mut self, command: Option<Command>, running: Option<&Run>) {
        let cancel = || running.inspect(|run| run.cancel.cancel());
        match (command.unwrap_or(Command::Close), running) {
            (Command::Steer(input), Some(run)) => run.steering.push(input),
            (Command::Prompt(input) | Command::Steer(input), _) => self.jobs.push_back(Job::Turn(input)),
            (Command::Cancel, _) => _ = cancel(),
            (Command::Approve { id, approval }, _) => self.link.answer(id, approval),
            (Command::AlwaysAllow(rules), _) => self.grants.allow(&rules),
            (Command::Revoke(rule), _) => self.grants.revoke(&rule),
            (Command::StopAsking(stop), _) => self.grants.stop_asking(stop),
            (Command::Compact, _) => self.jobs.push_back(Job::Compact),
            (Command::Reconfigure(setup), _) => self.jobs.push_back(Job::Reconfigure(setup)),
            (Command::Rewind { target, force }, _) => self.jobs.push_back(Job::Rewind { target, force }),
            (Command::ListTurns, _) => self.jobs.push_back(Job::ListTurns),
            (Command::Diff { turn }, _) => self.jobs.push_back(Job::Diff { turn }),
            (Command::Close, _) => {
                self.closing = true;
                cancel();
            }
        }
    }
}
