//! Shows a session as lines of text. Nothing that a model, a tool or a file wrote can act on the terminal.

use std::io::{self, BufWriter, IsTerminal, Write};

use strands_core::text::{clip, printable};
use strands_core::{Event, Spend, ToolResult, ToolStatus};
use strands_harness::config::ToolOutputStyle;
use strands_harness::{Error, Setup};

const CALL_CHARS: usize = 80;
const RESULT_LINES: usize = 4;
const RESULT_LINE_CHARS: usize = 160;
const DIM: &str = "2";
const BOLD: &str = "1";
const RED: &str = "31";
const CYAN: &str = "36";

/// Prints an error and its hint.
pub(crate) fn report(error: &Error) {
    diagnose("error", &error.message);
    if let Some(hint) = &error.hint {
        diagnose("hint", hint);
    }
}

pub(crate) fn warn(text: &str) {
    diagnose("warning", text);
}

pub(crate) fn note(text: &str) {
    diagnose("note", text);
}

/// Prints `text` and a line break on standard output.
pub(crate) fn say(text: &str) -> Result<(), Error> {
    listed(writeln!(io::stdout(), "{}", printable(text)))
}

/// The outcome of printing a listing. A reader such as `head` that has seen enough is no failure.
pub(crate) fn listed(written: io::Result<()>) -> Result<(), Error> {
    match written {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(output_failed(error)),
        _ => Ok(()),
    }
}

/// The same JSON in a form that no terminal acts on: JSON lets DEL and the C1 controls stand as they are.
pub(crate) fn inert_json(json: &str) -> String {
    let mut inert = String::with_capacity(json.len());
    for c in json.chars() {
        match c {
            '\u{7f}'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                inert += &format!("\\u{:04x}", u32::from(c));
            }
            _ => inert.push(c),
        }
    }
    inert
}

pub(crate) fn output_failed(error: io::Error) -> Error {
    Error::new(format!("cannot write to standard output: {error}"))
}

/// One line on standard error. If that is closed, there is nowhere left to complain.
fn diagnose(label: &str, text: &str) {
    let text = printable(text);
    let line = format!("{label}: {}\n", text.lines().map(str::trim).collect::<Vec<_>>().join(" "));
    let _ = io::stderr().write_all(line.as_bytes());
}

/// Writes a turn's events to one stream. Warnings always go to standard error.
pub(crate) struct Console {
    out: BufWriter<Box<dyn Write>>,
    styled: bool,
    /// Whether the model's words are shown, or only its work.
    words: bool,
    reasoning: bool,
    tool_output: ToolOutputStyle,
    /// The label of the streamed text whose line is still open.
    open: Option<&'static str>,
    /// Output of running commands is shown only where someone is watching.
    live: bool,
    /// The calls whose output has been shown live.
    streamed: Vec<String>,
}

impl Console {
    /// The whole conversation, on standard output.
    pub(crate) fn transcript(setup: &Setup) -> Self {
        Self::new(Box::new(io::stdout()), io::stdout().is_terminal(), true, setup)
    }

    /// Tool calls and totals, on standard error.
    pub(crate) fn progress(setup: &Setup) -> Self {
        Self::new(Box::new(io::stderr()), io::stderr().is_terminal(), false, setup)
    }

    fn new(out: Box<dyn Write>, terminal: bool, words: bool, setup: &Setup) -> Self {
        let (env, settings) = (&setup.host.env, &setup.config.settings);
        Self {
            out: BufWriter::new(out),
            styled: terminal && env.get("NO_COLOR").is_none() && env.get("TERM") != Some("dumb"),
            words,
            reasoning: words && settings.show_reasoning,
            tool_output: settings.tool_output,
            open: None,
            live: terminal && settings.tool_output != ToolOutputStyle::Hidden,
            streamed: Vec::new(),
        }
    }

    pub(crate) fn show(&mut self, event: &Event) -> io::Result<()> {
        self.show_at(0, event)
    }

    /// Ends a turn with what it consumed, if the provider said.
    pub(crate) fn totals(&mut self, spend: Spend, session: Spend) -> io::Result<()> {
        self.close()?;
        let usage = spend.usage;
        let Some(total) = usage.total_tokens() else { return Ok(()) };
        let count = |tokens: Option<u64>| tokens.map_or("?".into(), |tokens| tokens.to_string());
        let mut line =
            format!("{total} tokens  ({} in / {} out", count(usage.input_tokens), count(usage.output_tokens));
        let (written, read) = (usage.cache_write_input_tokens, usage.cache_read_input_tokens);
        let cached = written.unwrap_or(0).saturating_add(read.unwrap_or(0));
        if cached > 0 {
            line += &format!(" / {cached} cached: {}w {}r", count(written), count(read));
        }
        line.push(')');
        if let Some(cost) = spend.cost {
            line += &format!("  ${cost:.4}");
        }
        if let Some(cost) = session.cost.filter(|_| session.cost != spend.cost) {
            line += &format!("  (session ${cost:.4})");
        }
        self.line(0, DIM, &line)
    }

    /// A line of our own.
    pub(crate) fn note(&mut self, text: &str) -> io::Result<()> {
        self.line(0, DIM, text)
    }

    /// Text as it is, such as a command's output. A line that it leaves open ends before anything else.
    pub(crate) fn text(&mut self, text: &str) -> io::Result<()> {
        self.stream("", "", text)?;
        self.open.take_if(|_| text.ends_with('\n'));
        Ok(())
    }

    /// Ends any open line and flushes, so that something else can write to the terminal.
    pub(crate) fn settle(&mut self) -> io::Result<()> {
        self.close()?;
        self.flush()
    }

    pub(crate) fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }

    fn show_at(&mut self, depth: usize, event: &Event) -> io::Result<()> {
        match event {
            Event::TextDelta { text } if self.words && depth == 0 => self.stream("agent > ", "", text),
            Event::ReasoningDelta { text } if self.reasoning && depth == 0 => {
                self.stream("thinking > ", DIM, text)
            }
            Event::ToolOutput { tool_use_id, text } if self.live && depth == 0 => {
                if !self.streamed.contains(tool_use_id) {
                    self.streamed.push(tool_use_id.clone());
                }
                self.stream("  ", DIM, &text.replace('\n', "\n  "))
            }
            Event::ReplyDiscarded if self.open.is_some() && depth == 0 => {
                self.note("[that reply was discarded]")
            }
            Event::MessageAdded { .. } if depth == 0 => self.close(),
            Event::ToolStarted { call } => self.line(
                depth,
                CYAN,
                &format!("⚙ {}({})", call.name, clip(&call.input.to_string(), CALL_CHARS)),
            ),
            Event::ToolFinished { result, .. } => self.result(depth, result),
            Event::Retrying { attempt, max_attempts, delay_ms, reason } => {
                let seconds = *delay_ms as f64 / 1000.0;
                self.diagnose(
                    "warning",
                    &format!("{reason}; attempt {attempt} of {max_attempts} in {seconds:.1} s"),
                )
            }
            Event::Stalled { seconds } => {
                self.diagnose("warning", &format!("the model has been silent for {seconds} s"))
            }
            Event::NodeStarted { node, .. } => self.line(depth, BOLD, &format!("▶ {node}")),
            Event::NodeStopped { node, status, .. } => self.line(depth, DIM, &format!("■ {node} {status}")),
            Event::Warning { text } => self.diagnose("warning", text),
            Event::Notice { text } => self.diagnose("note", text),
            Event::Nested { event, .. } => self.show_at(depth + 1, event),
            _ => Ok(()),
        }
    }

    fn result(&mut self, depth: usize, result: &ToolResult) -> io::Result<()> {
        let streamed = self.streamed.extract_if(.., |id| *id == result.id).count() > 0;
        let (whole, exit_code) = result.display_text();
        let mut text = if streamed && result.status == ToolStatus::Success {
            String::new()
        } else {
            self.shorten(whole.trim())
        };
        if let Some(code) = exit_code.filter(|&code| code != 0) {
            text = format!("{text}\n(exit status {code})").trim_start().to_owned();
        }
        let text = text.replace('\n', &format!("\n{}  ", "  ".repeat(depth)));
        match result.status {
            ToolStatus::Error => {
                self.line(depth, RED, &format!("✗ error: {}", text.trim_start_matches("Error: ")))
            }
            ToolStatus::Success if self.tool_output == ToolOutputStyle::Hidden => Ok(()),
            ToolStatus::Success if text.is_empty() => self.line(depth, DIM, "✓ done"),
            ToolStatus::Success => self.line(depth, DIM, &format!("↳ {text}")),
        }
    }

    fn shorten(&self, text: &str) -> String {
        if self.tool_output == ToolOutputStyle::Full {
            return text.to_owned();
        }
        let mut lines = text.lines();
        let shown: Vec<_> =
            lines.by_ref().take(RESULT_LINES).map(|line| clip(line, RESULT_LINE_CHARS)).collect();
        match lines.count() {
            0 => shown.join("\n"),
            more => format!("{}\n… {more} more lines", shown.join("\n")),
        }
    }

    fn stream(&mut self, label: &'static str, style: &str, text: &str) -> io::Result<()> {
        if self.open != Some(label) {
            self.close()?;
            self.open = Some(label);
            self.write(if style.is_empty() { BOLD } else { style }, label)?;
        }
        self.write(style, text)
    }

    fn line(&mut self, depth: usize, style: &str, text: &str) -> io::Result<()> {
        self.close()?;
        self.write(style, &format!("{}{text}", "  ".repeat(depth)))?;
        self.out.write_all(b"\n")
    }

    fn close(&mut self) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |_| self.out.write_all(b"\n"))
    }

    fn write(&mut self, style: &str, text: &str) -> io::Result<()> {
        match printable(text) {
            text if self.styled && !style.is_empty() => write!(self.out, "\x1b[{style}m{text}\x1b[0m"),
            text => self.out.write_all(text.as_bytes()),
        }
    }

    fn diagnose(&mut self, label: &str, text: &str) -> io::Result<()> {
        self.settle()?;
        diagnose(label, text);
        Ok(())
    }
}
