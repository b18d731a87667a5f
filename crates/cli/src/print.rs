//! Print mode: one request, one answer, and an exit status that says whether there was one.

use std::io::{self, BufWriter, IsTerminal, Stdout, Write};
use std::process::ExitCode;

use serde::Serialize;
use serde_json::{Value, json};
use strands_core::text::printable;
use strands_core::{Block, Event, Role, Spend};
use strands_harness::{Command, Controller, Error, Result, Setup, TurnReport, Update};

use crate::args::OutputFormat;
use crate::console::{Console, output_failed};
use crate::review::Review;
use crate::signals::Signals;

pub(crate) async fn run(
    setup: Setup,
    request: String,
    format: OutputFormat,
    review: Option<Review>,
) -> Result<ExitCode> {
    let mut printer = Printer::new(&setup, format, review);
    let mut signals = Signals::catch()?;
    let started = tokio::select! {
        started = Controller::start(setup) => started,
        status = signals.next() => return Ok(status.into()),
    };
    let (controller, mut updates) = started.inspect_err(|error| {
        let _ = printer.finish(&TurnReport::failed(error.clone()));
    })?;
    controller.send(Command::Prompt(vec![Block::Text(request)]));

    let (mut report, mut signalled, mut written) = (None, None, Ok(()));
    loop {
        let update = tokio::select! {
            update = updates.recv() => update,
            status = signals.next() => {
                // The first signal winds the turn up; a second one does not wait.
                if signalled.replace(status).is_some() {
                    return Ok(status.into());
                }
                controller.send(Command::Close);
                continue;
            }
        };
        let Some(update) = update.filter(|update| !matches!(update, Update::Closed)) else { break };
        if let Update::TurnEnded(ended) = &update {
            report = Some(ended.clone());
        }
        match update {
            Update::TurnEnded(_) | Update::Diff(_) | Update::Responded(_) | Update::Failed(_) => {
                let next = printer.review.as_mut().map_or(Command::Close, |review| review.next(update));
                if let Some(report) = report.as_ref().filter(|_| matches!(next, Command::Close)) {
                    written = written.and_then(|()| printer.finish(report));
                }
                controller.send(next);
            }
            update => written = written.and_then(|()| printer.show(update)),
        }
        if updates.is_empty() {
            written = written.and_then(|()| printer.flush());
        }
        if written.is_err() {
            controller.send(Command::Close);
        }
    }
    if let Some(report) = &report {
        // A signal may have closed the session before the review was done.
        written = written.and_then(|()| printer.finish(report));
    }
    if let Some(status) = signalled {
        return Ok(status.into());
    }
    written.and_then(|()| printer.flush()).map_err(output_failed)?;
    report.ok_or(Error::new("the session ended before it answered"))?.answer()?;
    printer.review.and_then(|review| review.failure).map_or(Ok(ExitCode::SUCCESS), Err)
}

struct Printer {
    format: OutputFormat,
    console: Console,
    /// Whether the console has standard output, and shows the answer itself.
    interactive: bool,
    stdout: BufWriter<Stdout>,
    wrote_text: bool,
    session_id: Option<String>,
    model: Option<String>,
    review: Option<Review>,
    finished: bool,
}

impl Printer {
    fn new(setup: &Setup, format: OutputFormat, review: Option<Review>) -> Self {
        let interactive = format == OutputFormat::Text && io::stdout().is_terminal();
        let console = if interactive { Console::transcript(setup) } else { Console::progress(setup) };
        let stdout = BufWriter::new(io::stdout());
        Self {
            format,
            console,
            interactive,
            stdout,
            wrote_text: false,
            session_id: None,
            model: None,
            review,
            finished: false,
        }
    }

    fn show(&mut self, update: Update) -> io::Result<()> {
        let streams = self.format == OutputFormat::StreamJson;
        match update {
            Update::Ready(info) => {
                (self.session_id, self.model) = (info.session_id, Some(info.model));
                if streams {
                    self.json(
                        &json!({"type": "session", "sessionId": self.session_id, "model": self.model}),
                    )?;
                }
            }
            Update::Event(event) if streams => self.json(&event)?,
            Update::Event(event) => {
                let shown = self.console.show(&event);
                self.check(shown)?;
                // Whole replies only: the pieces of an attempt that fails cannot be taken back from a pipe.
                if let Event::MessageAdded { message } = event
                    && (self.format, self.interactive, message.role)
                        == (OutputFormat::Text, false, Role::Assistant)
                {
                    self.paragraph(&message.text())?;
                }
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, report: &TurnReport) -> io::Result<()> {
        if std::mem::replace(&mut self.finished, true) {
            return Ok(());
        }
        match self.format {
            OutputFormat::Text => {
                let shown = self.console.totals(report.spend, report.session_spend);
                self.check(shown)?;
                if let Some(patch) = self.review.as_ref().map(Review::patch).filter(|patch| !patch.is_empty())
                {
                    self.flush()?;
                    write!(self.stdout, "\n{}", printable(&patch))?;
                }
            }
            OutputFormat::Json => self.json(&self.summary(report, json!({})))?,
            OutputFormat::StreamJson => self.json(&self.summary(report, json!({"type": "result"})))?,
        }
        self.flush()?;
        self.review.iter().for_each(|review| review.conclude(self.session_id.as_deref()));
        Ok(())
    }

    fn summary(&self, report: &TurnReport, mut summary: Value) -> Value {
        let outcome = report.outcome.as_ref();
        let Spend { usage, cost } = report.spend;
        summary["response"] = outcome.map_or("", |outcome| &outcome.text).into();
        summary["stopReason"] = outcome.map_or(json!("error"), |outcome| json!(outcome.stop_reason));
        summary["usage"] = json!(usage);
        if let Some(total) = usage.total_tokens() {
            summary["usage"]["totalTokens"] = total.into();
        }
        summary["sessionId"] = json!(self.session_id);
        summary["model"] = json!(self.model);
        if let Some(cost) = cost {
            summary["cost"] = cost.into();
        }
        self.review.iter().for_each(|review| review.add_to(&mut summary));
        if let Err(error) = report.answer() {
            summary["error"] = error.message.into();
        }
        summary
    }

    fn paragraph(&mut self, text: &str) -> io::Result<()> {
        if text.trim().is_empty() {
            return Ok(());
        }
        let gap = if std::mem::replace(&mut self.wrote_text, true) { "\n" } else { "" };
        writeln!(self.stdout, "{gap}{}", printable(text.trim_end()))
    }

    fn json(&mut self, value: &impl Serialize) -> io::Result<()> {
        writeln!(self.stdout, "{}", crate::console::inert_json(&serde_json::to_string(value)?))
    }

    fn flush(&mut self) -> io::Result<()> {
        let shown = self.console.flush();
        self.check(shown)?;
        self.stdout.flush()
    }

    /// Progress that cannot be shown is no reason to stop the work.
    fn check(&self, shown: io::Result<()>) -> io::Result<()> {
        if self.interactive { shown } else { Ok(()) }
    }
}
