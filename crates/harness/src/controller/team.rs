//! A session whose turn is the run of a team. The front end sees the same updates as for one agent.
//!
//! The conversation holds the task, the answer and the id of the run's journal, so that a chat can follow up
//! on a run, and rewinding its first turn forgets the run together with its files.

use strands_core::text::error_chain;
use strands_core::{Block, Change, Event, Message, Outcome, Run, StopReason};
use strands_multiagent::{Journal, TeamError, TeamOutcome, TeamStop};

use super::Live;
use crate::team::{self, TeamFile};
use crate::{Error, Result};

const JOURNAL_KEY: &str = "strands.teamJournal";

impl Live {
    /// Starts the run, or resumes the one that the session holds.
    pub(super) async fn run_team(
        &mut self,
        file: &TeamFile,
        input: Vec<Block>,
        run: &Run,
    ) -> Result<Outcome> {
        let team = team::build(file, &self.services)?;
        let given = Message::user(input).text().trim().to_owned();
        let saved = self.agent.conversation().state().get(JOURNAL_KEY);
        let id = saved.as_str().map_or_else(|| format!("{:016x}", fastrand::u64(..)), String::from);
        let journal = match &self.services.session {
            Some(session) => {
                let storage = self.services.secrets.masking(session.files());
                Journal::open(storage, &id).await.map_err(unusable)?
            }
            None => Journal::default(),
        };
        let task = match journal.task().await.map(|task| Message::user(task).text()) {
            Some(task) if given.is_empty() || task == self.services.secrets.mask(&given) => None,
            Some(_) => {
                return Err(Error::new("this session holds a run with another task")
                    .hint("leave the task out to resume that run, or use another session"));
            }
            None if self.services.setup.options.continue_latest => {
                return Err(Error::new("the latest session holds no run to resume")
                    .hint("name the run's session with --session-id; `strands sessions` lists them"));
            }
            None if !given.is_empty() => Some(given.as_str()),
            None => Some(file.default_task().ok_or_else(|| {
                Error::new("there is no task")
                    .hint("give one after the file's name, or as `task` in the file")
            })?),
        };

        let title = format!("run {} {}", file.path().display(), task.unwrap_or("(resumed)"));
        self.begin_turn(&title, run).await?;
        if let Some(staging) = self.services.sandbox.staging() {
            staging.begin_turn().await?;
        }
        if task.is_some() {
            self.agent.commit(Change::State { key: JOURNAL_KEY.into(), value: id.into() }, run).await?;
            self.agent.append(Message::user(vec![Block::Text(title)]), run).await?;
        }
        let ended = match task {
            Some(task) => team.start(vec![task.into()], &journal, run).await,
            None => team.resume(Vec::new(), &journal, run).await,
        };
        let TeamOutcome { stop, text, .. } = ended.map_err(unusable)?;
        if let Some(stop) = stop {
            return self.end_early(stop, run);
        }
        run.emit(Event::TextDelta { text: text.clone() });
        self.agent.append(Message::assistant(vec![Block::Text(text.clone())]), run).await?;
        Ok(Outcome { stop_reason: StopReason::EndTurn, text })
    }

    /// A cancel or a limit ends the turn as it would end one agent's. The rest are failures.
    fn end_early(&self, stop: TeamStop, run: &Run) -> Result<Outcome> {
        let resume = match &self.services.session {
            Some(session) => {
                format!("finished nodes are saved: run it again with --session-id {} to go on", session.id())
            }
            None => "with --session on, a run can go on from where it stopped".into(),
        };
        let stop_reason = match stop {
            TeamStop::Cancelled => StopReason::Cancelled,
            TeamStop::NodeStopped { reason, .. } => reason,
            TeamStop::MaxNodeRuns(_) | TeamStop::TimedOut | TeamStop::NodeTimedOut(_) => {
                return Err(Error::new(stop).hint(resume + ", or raise the file's `limits`"));
            }
            _ => return Err(Error::new(stop).hint(resume)),
        };
        run.emit(Event::Notice { text: format!("{stop}; {resume}") });
        Ok(Outcome { stop_reason, text: String::new() })
    }
}

fn unusable(error: TeamError) -> Error {
    let hint = match error {
        TeamError::Changed(_) => "undo the change to resume the run, or start a new one in another session",
        TeamError::Storage(..) => {
            "finished nodes are saved: once the session's folder or bucket can be used, add --continue"
        }
        _ => "check the session's folder, or start a new run in another session",
    };
    Error::new(error_chain(&error)).hint(hint)
}
