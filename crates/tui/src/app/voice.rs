//! `/voice`: finished utterances go to the chat on the screen, and its replies may be spoken.
//!
//! Invariant: the microphone is open only while the status strip says so. Before the chat gives up the terminal,
//! for an editor or for good, it waits until the devices are closed.

use std::sync::Arc;

use crossterm::event::{KeyCode, KeyEvent};
use serde_json::json;
use strands_core::{Event, Role};
use strands_harness::commands::VoiceRequest;
use strands_harness::config::{Settings, VoiceService, VoiceTurn};
use strands_harness::{Result, Setup, Update};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};
use tokio::task::JoinHandle;

use super::{App, Mail};
use crate::panel::{Item, List, Panel};
use crate::row::Row;
use crate::{VoiceBackend, VoiceControl, VoiceNews};

const TITLE: &str = "Voice";
const SERVICES: [(VoiceService, &str); 4] = [
    (VoiceService::Local, "this machine"),
    (VoiceService::Bedrock, "Nova Sonic"),
    (VoiceService::OpenAi, "OpenAI Realtime"),
    (VoiceService::Google, "Gemini Live"),
];
const TURNS: [(VoiceTurn, &str); 3] =
    [(VoiceTurn::Fast, "fast"), (VoiceTurn::Balanced, "balanced"), (VoiceTurn::Patient, "patient")];

pub(super) struct Voice {
    backend: Arc<dyn VoiceBackend>,
    pub(super) is_on: bool,
    is_muted: bool,
    /// Where the user was told that the sound goes.
    service: VoiceService,
    session: Option<Session>,
    /// Counts the sessions, so that late news of one is not taken for the next one's.
    round: u32,
}

struct Session {
    task: JoinHandle<()>,
    controls: UnboundedSender<VoiceControl>,
    settings: Settings,
    state: &'static str,
}

impl Voice {
    pub(super) fn new(backend: Arc<dyn VoiceBackend>) -> Self {
        Self { backend, is_on: false, is_muted: false, service: VoiceService::Local, session: None, round: 0 }
    }

    /// Returns once the devices are closed. If voice is on, [`App::follow_voice`] opens them again.
    pub(super) async fn release(&mut self) {
        if let Some(Session { task, .. }) = self.session.take() {
            task.abort();
            let _ = task.await;
        }
    }

    pub(super) fn hush(&self) {
        self.tell(VoiceControl::Hush);
    }

    /// Drops a reply whose end will not be heard of.
    pub(super) fn abandon_reply(&self) {
        self.hush();
        self.tell(VoiceControl::EndReply);
    }

    fn tell(&self, control: VoiceControl) {
        if let Some(session) = &self.session {
            let _ = session.controls.send(control);
        }
    }

    fn state(&self) -> &'static str {
        match &self.session {
            _ if !self.is_on => "off",
            _ if self.is_muted => "muted",
            Some(session) => session.state,
            None => "starting",
        }
    }
}

impl App {
    pub(super) fn obey_voice(&mut self, request: VoiceRequest) {
        match request {
            VoiceRequest::Panel => {
                let list = List::new(TITLE, "space mute · enter change · esc back", App::voice_items);
                self.panels.push(Panel::List(list));
            }
            VoiceRequest::Switch(on) => self.switch_voice(on),
            VoiceRequest::Status => {
                let settings = &self.look.settings;
                let status = format!(
                    "Voice is {}. Service: {}. End of turn: {}. Spoken replies: {}.",
                    self.voice.state(),
                    label(&SERVICES, settings.voice_service),
                    label(&TURNS, settings.voice_turn),
                    on_off(settings.voice_replies),
                );
                self.chat_mut().note(status);
            }
        }
    }

    /// Sound goes only where the user was told. The setting may even have been changed by another chat, and have
    /// come in with the next one that this chat saved.
    pub(super) fn stop_voice_for_other_service(&mut self) {
        let service = self.look.settings.voice_service;
        if self.voice.is_on && service != self.voice.service {
            self.chat_mut().note(format!("The voice service is now {}.", label(&SERVICES, service)));
            self.switch_voice(false);
        }
    }

    /// While voice is on, sees that there is a session with the settings that are in force.
    pub(super) async fn follow_voice(&mut self) {
        let now = &self.look.settings;
        match &mut self.voice.session {
            _ if !self.voice.is_on => return,
            Some(Session { settings, .. }) if starts_alike(settings, now) => {
                if std::mem::replace(&mut settings.voice_replies, now.voice_replies) && !now.voice_replies {
                    self.voice.abandon_reply();
                }
                return;
            }
            _ => self.voice.release().await,
        }
        let Some(setup) = self.voice_setup() else { return };
        let (controls, told) = unbounded_channel();
        self.voice.round += 1;
        let is_muted = self.voice.is_muted;
        let (backend, round, mail) = (self.voice.backend.clone(), self.voice.round, self.mail.clone());
        let task = tokio::spawn(async move {
            let news = mail.clone();
            let ended = backend
                .listen(setup, is_muted, told, Arc::new(move |it| drop(news.send(Mail::Voice(round, it)))))
                .await;
            let _ = mail.send(Mail::VoiceEnded(round, ended));
        });
        self.voice.session =
            Some(Session { task, controls, settings: self.look.settings.clone(), state: "starting" });
    }

    /// Space mutes where it would type nothing of use, and Escape also ends the speech.
    pub(super) fn voice_key(&mut self, key: KeyEvent) -> bool {
        let is_free = match self.panels.last() {
            Some(Panel::List(list)) => list.is_unfiltered(TITLE),
            Some(_) => false,
            None => {
                self.search.is_none()
                    && self.composer.is_empty()
                    && !self.chat().questions.front().is_some_and(|question| question.holds_key())
            }
        };
        let mutes = self.voice.is_on && is_free && key.code == KeyCode::Char(' ') && key.modifiers.is_empty();
        if mutes {
            self.toggle_mute();
        } else if key.code == KeyCode::Esc && self.panels.is_empty() {
            self.voice.hush();
        }
        mutes
    }

    pub(super) fn take_voice_news(&mut self, round: u32, news: VoiceNews) {
        let Some(session) = self.voice.session.as_mut().filter(|_| round == self.voice.round) else { return };
        let chat = &mut self.chats[self.shown];
        match news {
            VoiceNews::Listening => session.state = "listening",
            VoiceNews::Hearing => session.state = "hearing",
            VoiceNews::Reconnecting => session.state = "reconnecting",
            VoiceNews::Utterance(words) => {
                session.state = "listening";
                // What is heard is always a prompt: anyone in the room could say a command.
                let words =
                    words.trim_start_matches(|c: char| c.is_whitespace() || "/!$".contains(c)).trim_end();
                if words.contains(char::is_alphanumeric) {
                    chat.transcript.scroll_to_end();
                    chat.submit(words.to_owned(), true);
                }
            }
            VoiceNews::Notice(text) => chat.note(text),
            VoiceNews::Problem(error) => chat.report(&error),
        }
    }

    pub(super) fn end_voice(&mut self, round: u32, ended: Result<()>) {
        if round == self.voice.round && self.voice.session.is_some() {
            if let Err(error) = ended {
                self.chat_mut().report(&error);
            }
            self.switch_voice(false);
        }
    }

    /// Takes each update of the chat on the screen.
    pub(super) fn speak(&self, update: &Update) {
        if self.voice.session.is_none() || !self.look.settings.voice_replies {
            return;
        }
        match update {
            Update::Event(Event::TextDelta { text }) => self.voice.tell(VoiceControl::Say(text.clone())),
            Update::Event(Event::MessageAdded { message }) if message.role == Role::Assistant => {
                self.voice.tell(VoiceControl::EndReply);
            }
            Update::TurnEnded(_) => self.voice.tell(VoiceControl::EndReply),
            Update::Event(Event::ReplyDiscarded) | Update::Transcript(_) => self.voice.abandon_reply(),
            _ => {}
        }
    }

    /// For the start of the status strip. Empty while voice is off.
    pub(super) fn voice_badge(&self) -> Row {
        let theme = &self.look.theme;
        match self.voice.state() {
            "off" => Row::default(),
            "muted" => Row::new(" ◌ mic muted", theme.warning),
            state => Row::new(format!(" ◉ mic {state}"), theme.error.patch(theme.strong)),
        }
    }

    fn switch_voice(&mut self, on: bool) {
        (self.voice.is_on, self.voice.is_muted) = (on, false);
        self.voice.service = self.look.settings.voice_service;
        self.voice.tell(VoiceControl::Mute(!on));
        let note = match self.voice.service {
            _ if !on => "Voice is off.".to_owned(),
            VoiceService::Local => "Voice is on, and no sound leaves this machine. Space mutes.".to_owned(),
            service => {
                format!("Voice is on, and the sound goes to {}. Space mutes.", label(&SERVICES, service))
            }
        };
        self.chat_mut().note(note);
    }

    fn toggle_mute(&mut self) {
        self.voice.is_muted = !self.voice.is_muted;
        self.voice.tell(VoiceControl::Mute(self.voice.is_muted));
    }

    /// The session's, for the keys entered in it, with the settings that are on the screen.
    fn voice_setup(&self) -> Option<Setup> {
        let mut setup = self.chat().info.as_ref()?.setup.clone();
        setup.config.settings = self.look.settings.clone();
        Some(setup)
    }

    fn voice_items(&self) -> Vec<Item> {
        let (settings, theme, is_on) = (&self.look.settings, &self.look.theme, self.voice.is_on);
        let item = |name: &str, purpose: &str, value: &str| {
            Item::new(name, purpose).value(Row::new(value, theme.hover))
        };
        let switch = |name, purpose, key: &'static str, now: bool| {
            item(name, purpose, on_off(now)).turns(move |app, _| app.save(&[key], json!(!now)))
        };
        let voices = self.voice_setup().map(|setup| self.voice.backend.voices(&setup)).unwrap_or_default();
        let name = Some(&settings.voice_name).filter(|name| !name.is_empty()).or(voices.first()).cloned();
        let (service, turn) = (settings.voice_service, settings.voice_turn);

        let listen = if is_on { ("Stop", "Close the microphone") } else { ("Start", "Open the microphone") };
        let mute = item(
            "Mute",
            "Also Space, with nothing typed",
            if is_on { on_off(self.voice.is_muted) } else { "" },
        );
        vec![
            item(listen.0, listen.1, self.voice.state()).does(move |app| app.switch_voice(!is_on)),
            mute.turns(
                move |app, _| if is_on { app.toggle_mute() } else { app.flash("The microphone is off") },
            ),
            switch("Spoken replies", "Read the answers aloud", "voiceReplies", settings.voice_replies),
            item("Voice", "Who reads them", name.as_deref().unwrap_or("none installed")).turns(
                move |app, by| {
                    if !voices.is_empty() {
                        app.save(
                            &["voiceName"],
                            json!(voices[turned(voices.iter().map(Some), name.as_ref(), by)]),
                        );
                    }
                },
            ),
            item("End of turn", "How long a pause may be", label(&TURNS, turn)).turns(move |app, by| {
                app.save(&["voiceTurn"], json!(TURNS[turned(TURNS.iter().map(|it| it.0), turn, by)].0));
            }),
            item("Service", "Who hears the sound; a change stops it", label(&SERVICES, service)).turns(
                move |app, by| {
                    let next = turned(SERVICES.iter().map(|it| it.0), service, by);
                    app.save(&["voiceService"], json!(SERVICES[next].0));
                },
            ),
            switch("Headset", "No echo need be removed", "voiceHeadset", settings.voice_headset),
        ]
    }
}

/// Whether a session that was started with one also serves for the other.
fn starts_alike(a: &Settings, b: &Settings) -> bool {
    (a.voice_service, a.voice_turn, a.voice_headset) == (b.voice_service, b.voice_turn, b.voice_headset)
        && (&a.voice_model, &a.voice_name) == (&b.voice_model, &b.voice_name)
}

/// The place `by` steps from `now` in a ring that is not empty, or its start if `now` is not in it.
fn turned<T: PartialEq>(mut ring: impl ExactSizeIterator<Item = T>, now: T, by: isize) -> usize {
    let count = ring.len();
    ring.position(|value| value == now).map_or(0, |at| (at + count).saturating_add_signed(by) % count)
}

fn label<T: PartialEq>(labels: &[(T, &'static str)], of: T) -> &'static str {
    labels.iter().find(|(value, _)| *value == of).map_or("", |(_, label)| label)
}

fn on_off(on: bool) -> &'static str {
    if on { "on" } else { "off" }
}
