//! One conversation: its session, what it has shown, and what waits to be sent to it.

use std::collections::VecDeque;

use strands_core::{Block, Spend};
use strands_harness::agents::AgentInfo;
use strands_harness::background::{TaskInfo, TaskStatus};
use strands_harness::commands::{Builtin, Input, Line};
use strands_harness::permissions::Granted;
use strands_harness::secrets::Secrets;
use strands_harness::{Command, Controller, Error, SessionInfo};

use super::activity::{Activity, Phase};
use crate::panel::{Question, Topic};
use crate::transcript::{Entry, Level, Todos, Transcript, Welcome};

#[derive(Default)]
pub(super) struct Chat {
    /// While the session is open.
    pub(super) controller: Option<Controller>,
    pub(super) info: Option<Box<SessionInfo>>,
    pub(super) secrets: Option<Secrets>,
    pub(super) transcript: Transcript,
    pub(super) activity: Option<Activity>,
    pub(super) questions: VecDeque<Question>,
    /// Lines that wait for the agent. They are held here, and not by the session, so that they can be taken back.
    pub(super) queue: VecDeque<String>,
    /// Pasted images by their labels. A line that holds a label is sent with the image.
    pub(super) images: Vec<(String, Block)>,
    /// For the transcript that comes next.
    pub(super) interruptions: Vec<usize>,
    /// Sent to the running turn, and not yet in its history.
    pub(super) steering: Vec<String>,
    /// How many commands that run beside the turn have not answered.
    pub(super) asides: usize,
    pub(super) last_command: String,
    /// Whether the prompt of the running turn is shown, and has yet to come back as a message.
    pub(super) is_echoed: bool,
    pub(super) has_failed: bool,
    pub(super) has_messages: bool,
    pub(super) todos: Todos,
    pub(super) tasks: Vec<TaskInfo>,
    pub(super) agents: Vec<AgentInfo>,
    pub(super) granted: Granted,
    /// The tokens in use, and the size of the window.
    pub(super) context: Option<(u64, u64)>,
    pub(super) spend: Spend,
}

impl Chat {
    pub(super) fn new(name: &str) -> Self {
        let mut chat = Self::default();
        chat.transcript.push(Entry::Welcome(Welcome { name: name.into(), intro: None }));
        chat
    }

    pub(super) fn is_open(&self) -> bool {
        self.controller.is_some()
    }

    pub(super) fn is_moving(&self) -> bool {
        self.activity.is_some() && self.questions.is_empty() || self.running_tasks().next().is_some()
    }

    pub(super) fn agent_id(&self) -> Option<&str> {
        self.info.as_ref().map(|info| info.agent_id.as_str())
    }

    pub(super) fn name(&self) -> &str {
        let own = self.agents.iter().find(|agent| Some(agent.id.as_str()) == self.agent_id());
        own.map_or("", |agent| &agent.name)
    }

    pub(super) fn resumable(&self) -> Option<String> {
        self.info.as_ref().filter(|_| self.has_messages)?.session_id.clone()
    }

    pub(super) fn running_tasks(&self) -> impl Iterator<Item = &TaskInfo> {
        self.tasks.iter().filter(|task| matches!(task.status, TaskStatus::Queued | TaskStatus::Working))
    }

    pub(super) fn send(&self, command: Command) {
        self.controller.iter().zip([command]).for_each(|(controller, command)| controller.send(command));
    }

    /// Sends a command that needs the agent, and that will be answered.
    pub(super) fn request(&mut self, doing: &'static str, command: Command) {
        self.activity.get_or_insert_with(|| Activity::new(Phase::Sent(doing)));
        self.send(command);
    }

    /// Sends a typed line now if it need not wait, and otherwise when its turn comes.
    pub(super) fn submit(&mut self, text: String, steer: bool) {
        let input = Input { steer, ..self.input(text) };
        let is_in_turn = self.activity.as_ref().is_some_and(|activity| activity.is_turn);
        match self.info.as_ref().map(|info| input.line(info)) {
            Some(Line::Prompt) if steer && is_in_turn => self.steering.push(input.text.clone()),
            Some(Line::Builtin(spec, arguments)) if !spec.waits(arguments) => {
                (self.last_command, self.asides) = (format!("/{}", spec.name), self.asides + 1);
            }
            Some(Line::Unknown(_)) => self.asides += 1,
            _ => {
                self.queue.push_back(input.text);
                return self.go_on();
            }
        }
        self.send(Command::Input(input));
    }

    /// Sends the next line in the queue, if the agent is free.
    pub(super) fn go_on(&mut self) {
        let Some(info) = self.info.as_ref().filter(|_| self.activity.is_none()) else { return };
        let Some(input) = self.queue.pop_front().map(|text| self.input(text)) else { return };
        let doing = match input.line(info) {
            Line::Builtin(spec, _) => {
                self.last_command = format!("/{}", spec.name);
                if spec.builtin == Builtin::Compact { "Summarizing" } else { "Working" }
            }
            Line::Shell(_) => "Running your command",
            Line::Prompt | Line::Unknown(_) => "Thinking",
        };
        self.request(doing, Command::Input(input));
    }

    fn input(&self, text: String) -> Input {
        let named = self.images.iter().filter(|(label, _)| text.contains(label));
        Input { attachments: named.map(|(_, image)| image.clone()).collect(), ..Input::new(text) }
    }

    /// A line has had its answer.
    pub(super) fn answered(&mut self) {
        if let Some(asides) = self.asides.checked_sub(1) {
            self.asides = asides;
        } else if self.activity.take_if(|activity| !activity.is_turn).is_some() {
            self.transcript.end_turn();
            self.go_on();
        }
    }

    pub(super) fn interrupt(&mut self) {
        self.activity.iter_mut().for_each(|activity| activity.phase = Phase::Stopping);
        self.send(Command::Cancel);
    }

    pub(super) fn withdraw(&mut self, approval: u64) {
        self.questions.retain(|question| match &question.topic {
            Topic::Approval { id, tool_use_id } if *id == approval => {
                self.transcript.with_call(tool_use_id, |call| call.set_waiting(false));
                false
            }
            _ => true,
        });
    }

    pub(super) fn drop_stale_questions(&mut self) {
        self.questions
            .retain(|question| !matches!(&question.topic, Topic::Elicitation(asked) if !asked.is_open()));
    }

    pub(super) fn report(&mut self, error: &Error) {
        self.transcript.push(Entry::Error(error.clone()));
    }

    pub(super) fn note(&mut self, text: impl Into<String>) {
        self.transcript.note(Level::Info, text);
    }
}
