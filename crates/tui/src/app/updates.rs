//! What the sessions say.

use std::sync::Arc;

use serde_json::json;
use strands_core::sandbox::Exit;
use strands_core::{Event, Message, Role, StopReason, ToolUse};
use strands_harness::commands::ShellEvent;
use strands_harness::plugins::todos;
use strands_harness::secrets::Secrets;
use strands_harness::{Command, Controller, Error, SessionInfo, TurnReport, Update, Updates};

use super::activity::Activity;
use super::chat::Chat;
use super::{App, Errand, Mail};
use crate::look::{count, dollars, duration};
use crate::transcript::{Call, Entry, Todos};
use crate::{external, terminal};

/// Stands for the id of the call that shows a `!command`. No model's call can have it.
const OWN_COMMAND: &str = "!";

impl App {
    pub(super) fn receive(&mut self, mail: Mail) {
        match mail {
            Mail::Started(Ok(channels)) => self.connect(0, channels),
            Mail::Started(Err(error)) => self.start_failed(error),
            Mail::Found(round, finding) => self.take_finding(round, finding),
            Mail::Clipboard(Ok(image)) => self.composer.attach(image),
            Mail::Exported(Ok(report)) => self.chat_mut().note(report),
            Mail::Clipboard(Err(error)) | Mail::Exported(Err(error)) => self.chat_mut().report(&error),
            Mail::Update(index, update) => self.update(index, *update),
            Mail::Voice(round, news) => self.take_voice_news(round, news),
            Mail::VoiceEnded(round, ended) => self.end_voice(round, ended),
            Mail::Files(paths) => {
                (self.files.paths, self.files.is_listing) = (paths, false);
                self.suggest();
            }
        }
    }

    pub(super) fn switch_to(&mut self, index: usize) {
        (self.shown, self.search, self.selection) = (index, None, None);
        self.voice.abandon_reply();
        self.chat_mut().questions.iter_mut().for_each(|question| question.hide());
        self.errand = Some(Errand::Redraw);
        self.follow_workspace();
    }

    /// Rings the bell, if the user is looking elsewhere.
    pub(super) fn call_attention(&self) {
        if !self.is_focused {
            let _ = terminal::ring();
        }
    }

    fn connect(&mut self, index: usize, (controller, mut updates): (Controller, Updates)) {
        self.chats[index].controller = Some(controller);
        let mail = self.mail.clone();
        tokio::spawn(async move {
            while let Some(update) = updates.recv().await {
                let _ = mail.send(Mail::Update(index, Box::new(update)));
            }
            // Even a session that has crashed must not be waited for.
            let _ = mail.send(Mail::Update(index, Box::new(Update::Closed)));
        });
    }

    fn update(&mut self, index: usize, update: Update) {
        if index == self.shown {
            self.speak(&update);
        }
        let chat = &mut self.chats[index];
        match update {
            Update::Interruptions(places) => chat.interruptions = places,
            Update::Transcript(messages) => {
                chat.replace_history(&messages);
                (self.search, self.selection) = (None, None);
            }
            Update::Ready(info) => {
                if index == 0 && chat.info.is_none() {
                    strands_harness::usage_ping::send(&info);
                }
                let settings = &info.setup.config.settings;
                if chat.info.as_ref().is_some_and(|before| before.setup.config.settings != *settings) {
                    self.look.restyle(settings.clone());
                }
                chat.become_ready(info);
                self.follow_workspace();
            }
            Update::ToolsChanged(info) => chat.info = Some(info),
            Update::TurnStarted { input } => {
                chat.activity = Some(Activity::of_turn());
                (chat.is_echoed, chat.has_failed, chat.has_messages) = (!input.is_empty(), false, true);
                chat.transcript.add_prompt(&input);
            }
            Update::Event(event) => chat.take_event(event),
            Update::ApprovalRequested { id, request, suggestions } => {
                self.ask_for_approval(index, id, *request, suggestions)
            }
            Update::ApprovalWithdrawn { id } => chat.withdraw(id),
            Update::Elicitation(elicitation) => self.ask_for_server(index, elicitation),
            Update::Granted(granted) => chat.granted = granted,
            Update::Task(task) => {
                chat.transcript.update_task(&task);
                match chat.tasks.iter_mut().find(|known| known.task_id == task.task_id) {
                    Some(known) => *known = task,
                    None => chat.tasks.push(task),
                }
            }
            Update::TurnEnded(report) => {
                chat.end_turn(&report);
                self.follow_workspace();
                self.call_attention();
            }
            Update::Responded(response) => {
                self.show_response(index, response);
                self.chats[index].answered();
            }
            Update::Shell(event) => {
                let has_ended = matches!(event, ShellEvent::Ended { .. });
                chat.take_shell_event(event);
                if has_ended {
                    self.follow_workspace();
                }
            }
            Update::Forked(fork) => {
                let Some(channels) = fork.take() else { return };
                self.chats.push(Chat::new(""));
                self.connect(self.chats.len() - 1, channels);
                match self.ending {
                    None => self.switch_to(self.chats.len() - 1),
                    Some(_) => self.chats[self.chats.len() - 1].send(Command::Close),
                }
            }
            Update::Agents(agents) => chat.agents = agents,
            Update::Failed(error) => {
                chat.report(&error);
                chat.answered();
            }
            Update::Closed if chat.controller.take().is_some() => {
                let crashed =
                    Error::new("the session stopped unexpectedly").hint("resume it with --continue");
                self.ending.get_or_insert(Err(crashed));
            }
            // The others answer commands that the chat does not send.
            _ => {}
        }
    }

    /// The session on the screen may be in another workspace, or on another branch.
    fn follow_workspace(&mut self) {
        if let Some(info) = &self.chats[self.shown].info
            && info.setup.host.workspace != self.look.host.workspace
        {
            self.look.host.workspace.clone_from(&info.setup.host.workspace);
            self.look.epoch += 1;
        }
        self.branch = external::git_branch(&self.look.host.workspace);
    }
}

impl Chat {
    fn replace_history(&mut self, messages: &[Arc<Message>]) {
        if let Some(info) = &self.info {
            self.transcript = Self::new(info.setup.profile.display_name()).transcript;
        }
        self.transcript.replay(messages, &std::mem::take(&mut self.interruptions));
        (self.has_messages, self.has_failed) = (!messages.is_empty(), false);
        self.tasks.clear();
    }

    fn become_ready(&mut self, info: Box<SessionInfo>) {
        if let Some(welcome) = self.transcript.welcome() {
            welcome.name = info.setup.profile.display_name().into();
        }
        let is_same_model = self.info.as_ref().is_some_and(|before| before.model == info.model);
        self.context =
            self.context.filter(|_| is_same_model).map(|(_, window)| (info.context_tokens, window));
        (self.spend, self.todos, self.secrets) =
            (info.spend, Todos(info.todos.clone()), Some(Secrets::new(&info.setup)));
        self.info = Some(info);
        self.go_on();
    }

    fn take_event(&mut self, event: Event) {
        let mut innermost = &event;
        while let Event::Nested { event, .. } = innermost {
            innermost = event;
        }
        if let Event::Spent(spend) = innermost {
            self.spend += *spend;
        }
        self.activity
            .iter_mut()
            .filter(|activity| activity.is_turn)
            .for_each(|activity| activity.follow(&event));
        match &event {
            Event::ContextUsed { tokens, window } => self.context = Some((*tokens, *window)),
            Event::StateChanged { key, value } if key == todos::STATE_KEY => {
                self.todos = Todos::from_json(value)
            }
            Event::ModelCallStarted => self.is_echoed = false,
            Event::MessageAdded { message } if message.role == Role::User && !message.text().is_empty() => {
                if self.is_echoed {
                    self.is_echoed = false;
                } else {
                    self.steering.clear();
                    self.transcript.add_prompt(&message.content);
                }
            }
            _ => {}
        }
        self.transcript.apply(event);
    }

    fn end_turn(&mut self, report: &TurnReport) {
        let took = self.activity.take().map(|activity| activity.began.elapsed()).unwrap_or_default();
        self.transcript.end_turn();
        self.spend = report.session_spend;
        match (&report.outcome, report.answer()) {
            (Ok(outcome), _) if outcome.stop_reason == StopReason::Cancelled => self.note("Interrupted."),
            (_, Err(mut error)) => {
                // There is no need to leave the chat to go on.
                error.hint =
                    error.hint.map(|hint| hint.replace("resume with --continue", "send a message to go on"));
                self.has_failed = true;
                self.report(&error);
            }
            (_, Ok(_)) => {
                let tokens =
                    report.spend.usage.total_tokens().map(|tokens| format!("{} tokens", count(tokens)));
                let totals =
                    [(took.as_secs() > 0).then(|| duration(took)), tokens, report.spend.cost.map(dollars)];
                self.note(totals.into_iter().flatten().collect::<Vec<_>>().join(" · "));
            }
        }
        // Steering that came too late starts the next turn by itself, ahead of the queue.
        self.steering.clear();
        self.go_on();
    }

    fn take_shell_event(&mut self, event: ShellEvent) {
        match event {
            ShellEvent::Started { command } => {
                let call = ToolUse::new(OWN_COMMAND, "!", json!({"command": command}));
                self.transcript.push(Entry::Call(Box::new(Call::started(&call).in_full())));
            }
            ShellEvent::Output(text) => self.transcript.with_call(OWN_COMMAND, |call| call.add_output(&text)),
            ShellEvent::Ended { exit, saved } => {
                match exit {
                    Exit::Code(code) => self.transcript.with_call(OWN_COMMAND, |call| call.exit(code.into())),
                    Exit::TimedOut => self.note("Timed out."),
                    Exit::Cancelled => self.note("Interrupted."),
                }
                saved
                    .into_iter()
                    .for_each(|path| self.note(format!("The whole output is in {}", path.display())));
                self.answered();
            }
        }
    }
}
