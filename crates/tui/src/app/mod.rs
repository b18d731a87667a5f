//! The state of the whole chat, and the loop that feeds it keys and updates and paints it.

mod activity;
mod appearance;
mod chat;
mod completion;
mod help;
mod keys;
mod mouse;
mod questions;
mod responses;
mod search;
mod status;
mod updates;
mod view;
mod voice;
mod wizard;

use std::future::ready;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use chat::Chat;
use completion::Files;
use crossterm::event::EventStream;
use futures_util::StreamExt;
use keys::Press;
use rustix::process::{Signal, kill_current_process_group};
use search::Search;
use strands_core::{Block, Env};
use strands_harness::mcp::Project;
use strands_harness::wizard::{Finding, is_due};
use strands_harness::{Command, Controller, Error, Result, Setup, Update, Updates};
use tokio::sync::mpsc::{UnboundedReceiver, UnboundedSender, unbounded_channel};
use view::Painted;
use voice::Voice;
use wizard::Wizard;

use crate::composer::{Composer, Menu};
use crate::highlight::Highlighter;
use crate::look::Look;
use crate::panel::Panel;
use crate::screen::{Frame, Screen};
use crate::selection::Selection;
use crate::{Ending, VoiceBackend, VoiceNews, external};

/// Updates are painted at most this often.
const FRAME: Duration = Duration::from_millis(16);
/// Keys are painted at once, but a burst of them shares frames.
const KEY_FRAME: Duration = Duration::from_millis(1);
const FLASH: Duration = Duration::from_secs(3);
const INTERRUPTED: u8 = 130;
const HUNG_UP: u8 = 129;

pub(crate) struct App {
    look: Look,
    /// The first conversation and its forks.
    chats: Vec<Chat>,
    shown: usize,
    composer: Composer,
    menu: Menu,
    files: Files,
    /// The models that were last listed, for completion.
    models: Vec<String>,
    /// The last is on top.
    panels: Vec<Panel>,
    wizard: Option<Wizard>,
    voice: Voice,
    start_over: Option<Env>,
    search: Option<Search>,
    selection: Option<Selection>,
    /// A remark in the status strip, and when it goes.
    flash: Option<(String, Instant)>,
    branch: Option<String>,
    painted: Painted,
    last_key: Instant,
    /// What the last key did and when, if a second press means something else.
    last_press: Option<(Press, Instant)>,
    is_focused: bool,
    errand: Option<Errand>,
    ending: Option<Result<u8>>,
    mail: UnboundedSender<Mail>,
}

/// News from the other thread.
enum Mail {
    Started(Result<(Controller, Updates)>),
    /// For the chat with this index.
    Update(usize, Box<Update>),
    Files(Vec<String>),
    /// For this round of the wizard's search.
    Found(u32, Finding),
    Clipboard(Result<Block>),
    Exported(Result<String>),
    /// For this round of listening.
    Voice(u32, VoiceNews),
    VoiceEnded(u32, Result<()>),
}

/// What needs the screen itself.
enum Errand {
    Resize,
    Redraw,
    Edit,
    Suspend,
}

pub(crate) async fn run(
    setup: Setup,
    request: Option<String>,
    mut signals: UnboundedReceiver<u8>,
    voice: Arc<dyn VoiceBackend>,
) -> Result<Ending> {
    let (sender, mut mail) = unbounded_channel();
    let mut app = App::new(&setup, request, Voice::new(voice), sender);
    let shown = app.show(setup, &mut mail, &mut signals).await;
    app.voice.release().await;
    let lost = || match shown {
        Err(error) if rustix::termios::isatty(io::stdout()) => {
            Err(Error::new(format!("cannot use the terminal: {error}")))
        }
        _ => Ok(HUNG_UP),
    };
    let ending = app.ending.get_or_insert_with(lost).clone();

    // The terminal is the user's again while the sessions save, and another signal stops the wait.
    app.chats.iter().for_each(|chat| chat.send(Command::Close));
    while app.chats.iter().any(Chat::is_open) {
        tokio::select! {
            Some(status) = signals.recv() => if status != HUNG_UP { break },
            Some(mail) = mail.recv() => app.receive(mail),
        }
    }
    Ok(Ending { status: ending?, session_id: app.chat().resumable(), start_over: app.start_over })
}

impl App {
    fn new(setup: &Setup, request: Option<String>, voice: Voice, mail: UnboundedSender<Mail>) -> Self {
        let composer = Composer::new(&setup.host);
        let is_first_launch = composer.history.begin();
        let mut chat = Chat::new(setup.profile.display_name());
        if let Some(welcome) = chat.transcript.welcome() {
            welcome.intro = (is_first_launch && setup.config.settings.animations).then(Instant::now);
        }
        chat.queue.extend(request.filter(|request| !request.trim().is_empty()));
        Self {
            look: Look::new(setup.config.settings.clone(), setup.host.clone(), Highlighter::default()),
            chats: vec![chat],
            shown: 0,
            composer,
            menu: Menu::default(),
            files: Files::default(),
            models: Vec::new(),
            panels: Vec::new(),
            wizard: None,
            voice,
            start_over: None,
            search: None,
            selection: None,
            flash: None,
            branch: external::git_branch(&setup.host.workspace),
            painted: Painted::default(),
            last_key: Instant::now().checked_sub(FLASH).unwrap_or_else(Instant::now),
            last_press: None,
            is_focused: true,
            errand: None,
            ending: None,
            mail,
        }
    }

    async fn show(
        &mut self,
        setup: Setup,
        mail: &mut UnboundedReceiver<Mail>,
        signals: &mut UnboundedReceiver<u8>,
    ) -> io::Result<()> {
        // The stream comes first, so that no change of size is missed.
        let (mut keys, mut screen) = (EventStream::new(), self.open_screen()?);
        screen.paint(self.frame(), &self.look)?;
        if setup.options.opens_wizard || is_due(&setup) {
            self.ending = self.open_wizard(&setup).err().map(Err);
        } else {
            self.begin(setup);
        }
        let colors = self.look.highlighter.progress();
        // When the screen is to be painted next, and when it last was.
        let (mut due, mut painted) = (Some(Instant::now()), Instant::now());
        while self.ending.is_none() {
            let soon = due.into_iter().chain([painted + FRAME]).min();
            tokio::select! {
                biased;
                Some(status) = signals.recv() => self.ending = Some(Ok(status)),
                event = keys.next() => {
                    self.input(event.ok_or(io::ErrorKind::UnexpectedEof)??);
                    due = Some(painted + KEY_FRAME);
                }
                () = ready(()), if due.is_some_and(|due| due <= Instant::now()) => {
                    screen.paint(self.frame(), &self.look)?;
                    (due, painted) = (self.next_change(), Instant::now());
                    // Only now does the screen show a microphone that is to be opened.
                    self.follow_voice().await;
                }
                Some(mail) = mail.recv() => {
                    let is_ready = matches!(&mail, Mail::Update(_, update) if matches!(**update, Update::Ready(_)));
                    self.receive(mail);
                    due = if is_ready { Some(painted) } else { soon };
                }
                () = colors.notified() => due = soon,
                () = tokio::time::sleep_until(due.unwrap_or(painted).into()), if due.is_some() => {}
            }
            self.stop_voice_for_other_service();
            if !self.voice.is_on {
                self.voice.release().await;
            }

            match self.errand.take() {
                None if screen.is_inline() == self.look.settings.native_scrollback => {}
                Some(Errand::Resize) => screen.resized(self.look.width),
                Some(Errand::Redraw) => {
                    screen.clear()?;
                    self.reprint();
                }
                errand => {
                    self.voice.release().await;
                    // The stream has a thread that would read the other program's keys.
                    drop((keys, screen));
                    self.step_aside(errand, signals);
                    (screen, keys) = (self.open_screen()?, EventStream::new());
                    due = Some(painted);
                }
            }
        }
        self.voice.release().await;
        if screen.is_inline() {
            let finished = self.chats[self.shown].transcript.take_finished(true, &self.look);
            screen.paint(Frame { finished, rows: vec![Default::default()], cursor: None }, &self.look)?;
        }
        Ok(())
    }

    fn open_screen(&mut self) -> io::Result<Screen> {
        self.look.resize(crossterm::terminal::size()?);
        Screen::open(self.look.settings.native_scrollback)
    }

    /// Does what needs the terminal in its usual state.
    fn step_aside(&mut self, errand: Option<Errand>, signals: &mut UnboundedReceiver<u8>) {
        match errand {
            Some(Errand::Edit) => {
                let env = &self.look.host.env;
                let editor = env.get("VISUAL").or(env.get("EDITOR")).unwrap_or("vi");
                match external::edit(editor, &self.composer.text(), &self.look.host) {
                    Ok(text) => self.composer.set(&text),
                    Err(error) => self.chat_mut().report(&error),
                }
                // Ctrl-C in the editor was meant for the editor.
                self.ending = std::iter::from_fn(|| signals.try_recv().ok())
                    .find(|&status| status != INTERRUPTED)
                    .map(Ok);
            }
            Some(Errand::Suspend) => _ = kill_current_process_group(Signal::TSTP),
            _ => self.reprint(),
        }
    }

    /// Starts the first session, once any question of trust is answered.
    fn begin(&mut self, setup: Setup) {
        match Project::awaiting_trust(&setup) {
            Some(project) => self.ask_for_trust(project, setup),
            None => self.start(setup),
        }
    }

    fn start(&self, setup: Setup) {
        let mail = self.mail.clone();
        tokio::spawn(async move { mail.send(Mail::Started(Controller::start(setup).await)).is_ok() });
    }

    /// When the screen will change with no key and no update.
    fn next_change(&self) -> Option<Instant> {
        let chat = self.chat();
        let is_playing = matches!(chat.transcript.entries().next(), Some(crate::transcript::Entry::Welcome(welcome)) if welcome.intro.is_some());
        let tick = if is_playing { Some(FRAME * 2) } else { chat.is_moving().then(|| self.look.tick()) };
        let question = chat.questions.front().and_then(|question| question.deaf_until());
        [tick.map(|tick| Instant::now() + tick), question, self.flash.as_ref().map(|flash| flash.1)]
            .into_iter()
            .flatten()
            .min()
    }

    fn reprint(&mut self) {
        if self.look.settings.native_scrollback {
            self.chats[self.shown].transcript.reprint(&self.look);
        }
    }

    fn chat(&self) -> &Chat {
        &self.chats[self.shown]
    }

    fn chat_mut(&mut self) -> &mut Chat {
        &mut self.chats[self.shown]
    }

    /// Runs a command as if it had been typed.
    fn command(&mut self, line: impl Into<String>) {
        self.chat_mut().submit(line.into(), false);
    }

    fn flash(&mut self, text: impl Into<String>) {
        self.flash = Some((text.into(), Instant::now() + FLASH));
    }
}
