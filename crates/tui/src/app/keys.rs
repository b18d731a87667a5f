//! Gives each key to what is on top: a panel, the search bar, a question, the suggestions or the composer.

use std::rc::Rc;
use std::time::{Duration, Instant};

use crossterm::event::{Event, KeyCode, KeyEvent, KeyEventKind, KeyModifiers};
use strands_harness::commands::{Builtin, Input, Line, Spec};

use super::search::Search;
use super::{App, Errand, FLASH, INTERRUPTED, Mail};
use crate::composer::{Menu, files};
use crate::look::plural;
use crate::panel::{Item, List, Panel, Reaction};
use crate::transcript::Entry;

/// The time within which two presses are a double press.
const DOUBLE_PRESS: Duration = Duration::from_secs(1);
/// How much of an earlier prompt is listed and searched.
const LISTED_BYTES: usize = 16 << 10;

/// A press that changes what the next one means.
#[derive(Clone, Copy)]
pub(super) enum Press {
    /// Escape, with nothing to stop or close.
    Escape,
    Stop,
    Leave,
}

type LastPress = Option<(Press, Instant)>;

impl App {
    pub(super) fn input(&mut self, event: Event) {
        match event {
            Event::Key(key) if key.kind != KeyEventKind::Release => self.key(key),
            Event::Key(_) => {}
            Event::Paste(text) => self.paste(&text),
            Event::Mouse(event) => self.mouse(event),
            Event::Resize(width, height) => {
                self.look.resize((width, height));
                (self.selection, self.errand) = (None, Some(Errand::Resize));
            }
            Event::FocusGained => {
                self.is_focused = true;
                self.branch = crate::external::git_branch(&self.look.host.workspace);
            }
            Event::FocusLost => self.is_focused = false,
        }
    }

    pub(super) fn react(&mut self, reaction: Reaction) {
        if reaction.closes {
            self.panels.pop();
        }
        if let Some(action) = reaction.action {
            action(self);
        }
    }

    fn key(&mut self, key: KeyEvent) {
        (self.selection, self.flash) = (None, None);
        self.wizard.iter_mut().for_each(|wizard| wizard.problem = None);
        if let Some(welcome) = self.chat_mut().transcript.welcome() {
            welcome.intro = None;
        }
        let (last, has_draft) = (self.last_press.take(), !self.composer.is_empty());
        if key.modifiers == KeyModifiers::CONTROL && self.anywhere(key.code, last) || self.voice_key(key) {
            return;
        }
        // Several keys may come between two frames.
        self.refill();
        if let Some(panel) = self.panels.last_mut() {
            let reaction = panel.key(key);
            self.react(reaction);
        } else if self.search.is_some() {
            self.search_key(key);
        } else if let Some(reaction) =
            self.chat_mut().questions.front_mut().and_then(|question| question.key(key, has_draft))
        {
            self.react(reaction);
        } else {
            let before = self.composer.editor.text().to_owned();
            self.release_key();
            if !self.menu_key(key) {
                self.composer_key(key, last);
            }
            if before != self.composer.editor.text() {
                self.typed();
            } else if !matches!(key.code, KeyCode::Up | KeyCode::Down | KeyCode::Esc) {
                self.suggest();
            }
        }
    }

    fn paste(&mut self, text: &str) {
        if let Some(panel) = self.panels.last_mut() {
            panel.paste(text);
        } else if let Some(Search { editor, .. }) = &mut self.search {
            editor.insert(&strands_core::text::clip(text.lines().next().unwrap_or_default(), 200));
            self.search_again();
        } else {
            self.release_key();
            match files::dropped(text, &self.look.host)
                .filter(|_| !self.composer.editor.text().starts_with(['!', '/']))
            {
                Some(path) => self.composer.editor.insert(&format!("{} ", files::mention(&path))),
                None => self.composer.paste(text),
            }
            self.typed();
        }
    }

    fn paste_image(&self) {
        let (env, mail) = (self.look.host.env.clone(), self.mail.clone());
        tokio::spawn(async move { mail.send(Mail::Clipboard(crate::clipboard::image(&env).await)).is_ok() });
    }

    /// A key that pointed at a question's choice was the start of a draft after all.
    fn release_key(&mut self) {
        if let Some(key) = self.chat_mut().questions.front_mut().and_then(|question| question.release_key()) {
            self.composer.editor.insert(&key.to_string());
        }
    }

    /// The draft has changed.
    fn typed(&mut self) {
        self.last_key = Instant::now();
        if let Some(question) = self.chats[self.shown].questions.front_mut() {
            question.wait_for_quiet(self.last_key);
        }
        self.suggest();
    }

    /// The Ctrl keys that work whatever is on top.
    fn anywhere(&mut self, code: KeyCode, last: LastPress) -> bool {
        match code {
            KeyCode::Char('c') => self.interrupt(last),
            KeyCode::Char('d') if self.composer.is_empty() => self.leave(0, last),
            KeyCode::Char('l') => self.errand = Some(Errand::Redraw),
            KeyCode::Char('z') => self.errand = Some(Errand::Suspend),
            KeyCode::Char('o') => {
                self.look.expanded = !self.look.expanded;
                self.look.epoch += 1;
                self.errand = self.look.settings.native_scrollback.then_some(Errand::Redraw);
            }
            _ => return false,
        }
        true
    }

    /// Ctrl-C ends the nearest thing, and with nothing left to end, the program.
    fn interrupt(&mut self, last: LastPress) {
        if self.is_setting_up() {
            self.leave(INTERRUPTED, last);
        } else if !self.panels.is_empty() || self.search.is_some() {
            self.key(KeyCode::Esc.into());
        } else if self.chat().activity.is_some() {
            self.stop(last);
        } else if !self.composer.is_empty() {
            self.composer.history.add(&self.composer.text(), false);
            self.composer.set("");
            self.suggest();
        } else {
            self.leave(INTERRUPTED, last);
        }
    }

    /// A double press stops one turn, and not the queued one that starts between the two.
    fn stop(&mut self, last: LastPress) {
        if matches!(last, Some((Press::Stop, at)) if at.elapsed() < DOUBLE_PRESS) {
            self.last_press = last;
        } else {
            self.last_press = Some((Press::Stop, Instant::now()));
            self.voice.hush();
            self.chat_mut().interrupt();
        }
    }

    /// Work that goes on out of sight takes a second press to end.
    fn leave(&mut self, status: u8, last: LastPress) {
        let tasks: usize = self.chats.iter().map(|chat| chat.running_tasks().count()).sum();
        let others = self
            .chats
            .iter()
            .enumerate()
            .filter(|(index, chat)| *index != self.shown && chat.activity.is_some());
        let running: Vec<_> = others
            .map(|(_, chat)| format!("agent {}", chat.name()))
            .chain((tasks > 0).then(|| plural(tasks, "background task")))
            .collect();
        if running.is_empty() || matches!(last, Some((Press::Leave, at)) if at.elapsed() < FLASH) {
            self.ending = Some(Ok(status));
        } else {
            self.last_press = Some((Press::Leave, Instant::now()));
            self.flash(format!("Press again to exit and stop {}", running.join(", ")));
        }
    }

    fn menu_key(&mut self, key: KeyEvent) -> bool {
        if !self.has_menu() || self.menu.suggestions.is_empty() || !key.modifiers.is_empty() {
            return false;
        }
        match key.code {
            KeyCode::Up => self.menu.step(-1),
            KeyCode::Down => self.menu.step(1),
            KeyCode::Esc => self.menu = Menu::default(),
            KeyCode::Tab => self.accept_suggestion(),
            KeyCode::Enter => return self.enter_on_suggestion(),
            _ => return false,
        }
        true
    }

    fn composer_key(&mut self, key: KeyEvent, last: LastPress) {
        use KeyCode::{BackTab, Char, Down, End, Enter, Esc, Home, PageDown, PageUp, Up};
        const NONE: KeyModifiers = KeyModifiers::NONE;
        const CONTROL: KeyModifiers = KeyModifiers::CONTROL;
        const SHIFT: KeyModifiers = KeyModifiers::SHIFT;
        let page = self.painted.height.saturating_sub(2).max(1) as isize;
        let (is_empty, editor) = (self.composer.is_empty(), &mut self.composer.editor);
        match (key.code, key.modifiers) {
            (Enter, NONE) if editor.text()[..editor.cursor()].ends_with('\\') => {
                editor.replace(editor.cursor() - 1..editor.cursor(), "\n")
            }
            (Enter, SHIFT) | (Char('j'), CONTROL) => editor.insert("\n"),
            (Enter, modifiers) => self.submit(modifiers != NONE),
            (Esc, _) => self.escape(last),
            (BackTab, _) => self.command("/plan"),
            (PageUp, _) => self.scroll(-page),
            (PageDown, _) => self.scroll(page),
            (Up, SHIFT) => self.scroll(-1),
            (Down, SHIFT) => self.scroll(1),
            (Home, CONTROL) => self.chat_mut().transcript.scroll_to_start(),
            (End, CONTROL) => self.chat_mut().transcript.scroll_to_end(),
            (Up, _) if is_empty && let Some(text) = self.chats[self.shown].queue.pop_back() => {
                self.composer.set(&text)
            }
            (Up, _) | (Char('p'), CONTROL) => self.composer.step(-1, &self.look),
            (Down, _) | (Char('n'), CONTROL) => self.composer.step(1, &self.look),
            (Char('r'), CONTROL) => self.open_history(),
            (Char('f'), CONTROL) => self.open_search(),
            (Char('g'), CONTROL) => self.errand = Some(Errand::Edit),
            (Char('v'), CONTROL) => self.paste_image(),
            (Char('x'), CONTROL) => self.copy(&self.last_reply()),
            (Char('?'), NONE | SHIFT) if is_empty && self.chat().questions.is_empty() => self.open_help(),
            _ => _ = self.composer.key(key),
        }
    }

    fn escape(&mut self, last: LastPress) {
        let chat = self.chat_mut();
        if chat.activity.is_some() || chat.asides > 0 {
            self.stop(last);
        } else if chat.transcript.is_scrolled() {
            chat.transcript.scroll_to_end();
        } else if matches!(last, Some((Press::Escape, at)) if at.elapsed() < DOUBLE_PRESS) {
            self.command("/rewind");
        } else {
            self.last_press = Some((Press::Escape, Instant::now()));
            self.flash = Some(("Esc again to rewind".into(), Instant::now() + DOUBLE_PRESS));
        }
    }

    pub(super) fn submit(&mut self, steer: bool) {
        let text = self.composer.text();
        if text.trim().is_empty() {
            return;
        }
        self.chat_mut().transcript.scroll_to_end();
        let input = Input::new(&text);
        if self.chat().info.as_ref().is_some_and(|info| matches!(input.line(info), Line::Unknown(_))) {
            // The session says what is wrong, and the draft stays to be mended.
            return self.command(text);
        }
        // Someone may type a key after /apikey, although it asks for it.
        let command = text.split_whitespace().next().and_then(|word| Spec::named(word.strip_prefix('/')?));
        if command.is_none_or(|spec| spec.builtin != Builtin::ApiKey) {
            let has_secret = self.chat().secrets.as_ref().is_some_and(|secrets| secrets.mask(&text) != text);
            self.composer.history.add(
                &text,
                !has_secret && self.chat().info.as_ref().is_some_and(|info| info.session_id.is_some()),
            );
        }
        self.composer.set("");
        self.chats[self.shown].images.clone_from(&self.composer.images);
        self.chat_mut().submit(text, steer);
    }

    fn open_history(&mut self) {
        let mut seen = std::collections::HashSet::new();
        let prompts = self.composer.history.prompts().iter().rev().filter(|prompt| seen.insert(*prompt));
        let prompts: Vec<Rc<str>> = prompts.map(|prompt| prompt.as_str().into()).collect();
        let item = |prompt: &Rc<str>| {
            let prompt = prompt.clone();
            Item::new(&prompt[..prompt.floor_char_boundary(LISTED_BYTES)], "")
                .then(move |app| app.composer.set(&prompt))
        };
        let list = List::new("History", "type to search · enter use · esc back", move |_| {
            prompts.iter().map(item).collect()
        });
        self.panels.push(Panel::List(list));
    }

    /// As the model wrote it.
    fn last_reply(&self) -> String {
        let mut pieces = Vec::new();
        for entry in self.chat().transcript.entries().rev() {
            if let Entry::Reply { text, first } = entry {
                pieces.push(text.as_str());
                if *first {
                    break;
                }
            }
        }
        pieces.into_iter().rev().collect()
    }
}
