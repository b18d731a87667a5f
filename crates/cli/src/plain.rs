//! Plain mode: a chat of prompts and lines, whose output can be redirected to a file.

use std::collections::VecDeque;
use std::io::{self, IsTerminal, Write};
use std::process::ExitCode;
use std::sync::mpsc;

use rustix::termios::{self, LocalModes, OptionalActions, QueueSelector, Termios};
use rustyline::error::ReadlineError;
use rustyline::{Behavior, DefaultEditor};
use strands_core::sandbox::Exit;
use strands_core::text::spelled_out;
use strands_core::{Access, Approval, ApprovalRequest, StopReason};
use strands_harness::commands::{Builtin, Input, Panel, Response, ShellEvent, Spec};
use strands_harness::mcp::Project;
use strands_harness::permissions::Suggestions;
use strands_harness::{Command, Controller, Error, Result, Setup, Update};
use tokio::sync::mpsc::{UnboundedReceiver, unbounded_channel};

use crate::console::{self, Console, output_failed};
use crate::mcp_questions::{self, Form, TRUST_QUESTION};
use crate::signals::{INTERRUPTED, Signals};

const PROMPT: &str = "you > ";
const SECRET: &str = "key (not shown) > ";
const QUESTION: &str = "allow? [y/N, or say why not] ";

pub(crate) async fn run(setup: Setup, request: Option<String>) -> Result<ExitCode> {
    let mut keyboard = Keyboard::open()?;
    let (console, mut signals) = (Console::transcript(&setup), Signals::catch()?);
    if let Some(project) = Project::awaiting_trust(&setup) {
        mcp_questions::introduce(&project);
        keyboard.ask(TRUST_QUESTION);
        tokio::select! {
            status = signals.next() => return Ok(status.into()),
            line = keyboard.line() => match line {
                Ok(line) if mcp_questions::is_yes(&line) => project.trust()?,
                Err(ReadlineError::Interrupted) => return Ok(INTERRUPTED.into()),
                _ => {}
            },
        }
    }
    let (controller, mut updates) = tokio::select! {
        started = Controller::start(setup) => started?,
        status = signals.next() => return Ok(status.into()),
    };
    let request = request.filter(|request| !request.trim().is_empty());
    let mut chat = Chat {
        controller,
        console,
        keyboard,
        request,
        questions: VecDeque::new(),
        forms: VecDeque::new(),
        key_wanted: None,
        greeted: false,
        granting: false,
        busy: true,
        exit: None,
    };
    loop {
        let shown = tokio::select! {
            biased;
            status = signals.next() => {
                if chat.exit.is_some() {
                    return Ok(status.into());
                }
                chat.signal(status);
                Ok(())
            }
            // Output waits while a question is on the screen, so that nothing can push it out of sight.
            update = updates.recv(), if !chat.keyboard.reading || chat.exit.is_some() => match update {
                Some(Update::Closed) | None => return Ok(chat.exit.unwrap_or(1).into()),
                Some(update) => chat.show(update),
            },
            line = chat.keyboard.line() => chat.take(line),
        };
        if let Err(error) = shown.and_then(|()| if updates.is_empty() { chat.next_input() } else { Ok(()) }) {
            console::report(&output_failed(error));
            chat.close(1);
        }
    }
}

struct Chat {
    controller: Controller,
    console: Console,
    keyboard: Keyboard,
    /// The request from the command line, until it is sent.
    request: Option<String>,
    questions: VecDeque<Question>,
    /// Questions from MCP servers, which are asked after those.
    forms: VecDeque<Form>,
    /// The variable whose value the next line is.
    key_wanted: Option<&'static str>,
    greeted: bool,
    /// Whether a grant is on its way, which may settle the questions that wait.
    granting: bool,
    busy: bool,
    /// The exit status, once the session is closing.
    exit: Option<u8>,
}

struct Question {
    id: u64,
    request: Box<ApprovalRequest>,
    suggestions: Suggestions,
}

impl Chat {
    fn show(&mut self, update: Update) -> io::Result<()> {
        match update {
            Update::Ready(info) if !self.greeted => {
                self.greeted = true;
                let session = info.session_id.map(|id| format!(", session {id}")).unwrap_or_default();
                let name = info.setup.profile.display_name();
                self.console.note(&format!("{name} on {}{session}. Type exit to leave.", info.model))?;
                self.busy = false;
                if let Some(request) = self.request.take() {
                    self.console.note(&format!("{PROMPT}{request}"))?;
                    self.send(request);
                }
            }
            Update::Event(event) => self.console.show(&event)?,
            Update::Elicitation(question) => self.forms.push_back(Form::new(question)),
            Update::ApprovalRequested { id, request, suggestions } => {
                self.questions.push_back(Question { id, request, suggestions })
            }
            Update::ApprovalWithdrawn { id } => self.questions.retain(|question| question.id != id),
            Update::Granted(_) => self.granting = false,
            Update::TurnEnded(report) => {
                self.forms.clear();
                self.busy = false;
                self.console.totals(report.spend, report.session_spend)?;
                self.console.settle()?;
                match (&report.outcome, report.answer()) {
                    (Ok(outcome), _) if outcome.stop_reason == StopReason::Cancelled => {
                        self.console.note("[cancelled]")?
                    }
                    (_, Err(error)) => console::report(&error),
                    _ => {}
                }
                self.console.note("")?;
            }
            Update::Responded(Response { panel: Some(Panel::Exit), .. }) => self.close(0),
            Update::Responded(Response { text, panel }) => {
                self.busy = false;
                self.key_wanted = if let Some(Panel::EnterKey(name)) = panel { Some(name) } else { None };
                self.console.text(&format!("{text}\n\n"))?;
            }
            Update::Shell(ShellEvent::Output(text)) => self.console.text(&text)?,
            Update::Shell(ShellEvent::Ended { exit, saved }) => {
                self.busy = false;
                if let Some(path) = saved {
                    self.console.note(&format!("[the whole output is in {}]", path.display()))?;
                }
                match exit {
                    Exit::Code(0) => {}
                    Exit::Code(code) => self.console.note(&format!("(exit status {code})"))?,
                    Exit::TimedOut | Exit::Cancelled => self.console.note("[cancelled]")?,
                }
                self.console.note("")?;
            }
            // A rule that cannot be granted fails inside a turn, which goes on.
            Update::Failed(error) if self.granting => {
                self.granting = false;
                console::report(&error);
            }
            Update::Failed(error) => {
                self.busy = false;
                self.console.settle()?;
                console::report(&error);
            }
            _ => {}
        }
        Ok(())
    }

    /// Flushes, and asks for a line if one is due.
    fn next_input(&mut self) -> io::Result<()> {
        self.console.flush()?;
        if self.keyboard.reading || self.granting || self.exit.is_some() {
            return Ok(());
        }
        self.forms.retain(Form::is_open);
        if let Some(question) = self.questions.front() {
            self.console.settle()?;
            let _ = io::stderr().write_all(question.describe().as_bytes());
            // Keys typed before the question appeared are not an answer to it.
            let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
            self.keyboard.ask(QUESTION);
        } else if let Some(form) = self.forms.front() {
            self.console.settle()?;
            self.keyboard.ask(form.ask());
        } else if !self.busy {
            self.keyboard.ask(if self.key_wanted.is_some() { SECRET } else { PROMPT });
        }
        Ok(())
    }

    fn take(&mut self, line: Result<String, ReadlineError>) -> io::Result<()> {
        match (line, self.questions.pop_front()) {
            (Ok(line), Some(question)) => {
                let (grant, approval) = question.answer(&line);
                self.granting = grant.is_some();
                let commands = grant.into_iter().chain([Command::Approve { id: question.id, approval }]);
                commands.for_each(|command| self.controller.send(command));
            }
            (Ok(line), None) if !self.forms.is_empty() => self.forms[0].take(&line),
            (Err(ReadlineError::Interrupted), None) if !self.forms.is_empty() => _ = self.forms.pop_front(),
            (Err(ReadlineError::Interrupted), Some(_)) => self.signal(INTERRUPTED),
            (Err(ReadlineError::Interrupted), None) => self.close(INTERRUPTED),
            (Err(ReadlineError::Eof), _) => self.close(0),
            (Err(error), _) => {
                console::report(&Error::new(format!("cannot read from the terminal: {error}")));
                self.close(1);
            }
            (Ok(key), None) if self.key_wanted.is_some() => {
                self.busy = true;
                let variables = self.key_wanted.take().map(|name| (name, key)).into_iter().collect();
                self.controller.send(Command::SetVariables(variables));
            }
            (Ok(line), None) if is(&line, &["exit", "quit", "/exit", "/quit"]) => self.close(0),
            (Ok(line), None) if is(&line, &[""]) => {}
            (Ok(line), None) => {
                if !io::stdout().is_terminal() {
                    self.console.note(&format!("{PROMPT}{}", without_key(&line)))?;
                }
                self.send(line);
            }
        }
        Ok(())
    }

    fn send(&mut self, request: String) {
        self.busy = true;
        self.controller.send(Command::Input(Input::new(request)));
    }

    fn signal(&mut self, status: u8) {
        if status == INTERRUPTED && self.busy && !self.keyboard.reading {
            self.questions.clear();
            self.controller.send(Command::Cancel);
        } else {
            self.close(status);
        }
    }

    fn close(&mut self, status: u8) {
        self.exit.get_or_insert(status);
        self.controller.send(Command::Close);
    }
}

impl Question {
    /// The whole of what would run, with nothing hidden, and the answers that last.
    fn describe(&self) -> String {
        let Self { request, suggestions, .. } = self;
        let what = match &request.access {
            Access::Command { script, unconfined: true } => format!("{script}\n(outside the sandbox)"),
            Access::Command { script, .. } => script.clone(),
            _ => format!("{:#}", request.call.input),
        };
        let reasons: String = request.reasons.iter().map(|(_, reason)| format!("{reason}\n")).collect();
        let mut text =
            format!("{} needs your approval: {reasons}  {}\n", request.call.name, what.replace('\n', "\n  "));
        for (rules, key) in suggestions.always.iter().zip(1..) {
            text += &format!("{key}: always allow {}\n", rules.join(", ").replace('\n', "\n  "));
        }
        if suggestions.stop_asking {
            text += "a: stop asking for this run\n";
        }
        spelled_out(&text)
    }

    /// What a typed line grants beyond this call, and what it says of this call.
    fn answer(&self, line: &str) -> (Option<Command>, Approval) {
        let Suggestions { always, stop_asking } = &self.suggestions;
        let key = if is(line, &["always"]) { Some(1) } else { line.trim().parse::<usize>().ok() };
        match key.and_then(|key| always.get(key.checked_sub(1)?)) {
            Some(rules) => (Some(Command::AlwaysAllow(rules.clone())), Approval::Allow),
            None if *stop_asking && is(line, &["a"]) => (Some(Command::StopAsking(true)), Approval::Allow),
            None if is(line, &["y", "yes", "true"]) => (None, Approval::Allow),
            None if is(line, &["", "n", "no"]) => (None, Approval::Deny("the user declined".into())),
            None => (None, Approval::Deny(format!("the user declined: {}", line.trim()))),
        }
    }
}

/// `line`, or only its command if someone may have typed a key after that.
fn without_key(line: &str) -> &str {
    let first = line.split_whitespace().next().unwrap_or_default();
    let spec = first.strip_prefix('/').and_then(Spec::named);
    if spec.is_some_and(|spec| spec.builtin == Builtin::ApiKey) { first } else { line }
}

/// Reads a line that the terminal does not show.
fn read_secret() -> Result<String, ReadlineError> {
    let shown = termios::tcgetattr(io::stdin()).map_err(io::Error::from)?;
    let mut hidden = shown.clone();
    hidden.local_modes = (hidden.local_modes - LocalModes::ECHO) | LocalModes::ECHONL;
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &hidden).map_err(io::Error::from)?;
    let mut line = String::new();
    let read = io::stderr().write_all(SECRET.as_bytes()).and_then(|()| io::stdin().read_line(&mut line));
    termios::tcsetattr(io::stdin(), OptionalActions::Now, &shown).map_err(io::Error::from)?;
    Ok(read.map(|_| line)?)
}

fn is(line: &str, words: &[&str]) -> bool {
    words.iter().any(|word| line.trim().eq_ignore_ascii_case(word))
}

/// A line editor on a thread of its own, which reads only when asked.
struct Keyboard {
    prompts: mpsc::Sender<&'static str>,
    lines: UnboundedReceiver<Result<String, ReadlineError>>,
    reading: bool,
    /// Put back at the end, since a signal can end the program while the editor has the terminal.
    modes: Option<Termios>,
}

impl Keyboard {
    fn open() -> Result<Self> {
        let config = rustyline::Config::builder().behavior(Behavior::PreferTerm).build();
        let mut editor = DefaultEditor::with_config(config)
            .map_err(|error| Error::new(format!("cannot use the terminal: {error}")))?;
        let (prompts, asked) = mpsc::channel();
        let (sender, lines) = unbounded_channel();
        let modes = termios::tcgetattr(io::stdin()).ok();
        std::thread::spawn(move || {
            for prompt in asked {
                let line = if prompt == SECRET { read_secret() } else { editor.readline(prompt) };
                if let (Ok(line), PROMPT) = (&line, prompt) {
                    let _ = editor.add_history_entry(without_key(line));
                }
                let _ = sender.send(line);
            }
        });
        Ok(Self { prompts, lines, reading: false, modes })
    }

    fn ask(&mut self, prompt: &'static str) {
        self.reading = true;
        let _ = self.prompts.send(prompt);
    }

    async fn line(&mut self) -> Result<String, ReadlineError> {
        let line = self.lines.recv().await.unwrap_or(Err(ReadlineError::Eof));
        self.reading = false;
        line
    }
}

impl Drop for Keyboard {
    fn drop(&mut self) {
        const BRACKETED_PASTE_OFF: &[u8] = b"\x1b[?2004l\n";
        if let Some(modes) = self.modes.as_ref().filter(|_| self.reading) {
            let _ = termios::tcsetattr(io::stdin(), OptionalActions::Now, modes);
            let _ = std::fs::write("/dev/tty", BRACKETED_PASTE_OFF);
        }
    }
}
