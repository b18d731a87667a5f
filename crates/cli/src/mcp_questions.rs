//! The questions about MCP servers, and from them, as lines on standard error. The default answer is no.

use std::collections::VecDeque;
use std::io::{self, Write};
use std::sync::Arc;

use rustix::termios::{self, QueueSelector};
use serde_json::{Map, Value};
use strands_core::text::spelled_out;
use strands_harness::mcp::{Answer, Elicitation, Field, Project, Question};

pub(crate) const TRUST_QUESTION: &str = "trust these exact files? [y/N] ";

/// Shows what trusting a project would allow.
pub(crate) fn introduce(project: &Project) {
    show(&format!(
        "This project configures MCP servers. They run outside the sandbox and can be given your variables.\n{}",
        project.describe()
    ));
}

pub(crate) fn is_yes(line: &str) -> bool {
    strands_core::is_yes(&line.into())
}

/// A server's question, asked a line at a time: first whether to answer at all, and then each field.
pub(crate) struct Form {
    elicitation: Arc<Elicitation>,
    agreed: bool,
    blanks: VecDeque<Field>,
    values: Map<String, Value>,
}

impl Form {
    pub(crate) fn new(elicitation: Arc<Elicitation>) -> Self {
        Self { blanks: elicitation.fields().into(), elicitation, agreed: false, values: Map::new() }
    }

    pub(crate) fn is_open(&self) -> bool {
        self.elicitation.is_open()
    }

    /// Shows what is asked next, and returns the prompt for the answer.
    pub(crate) fn ask(&self) -> &'static str {
        let asks = format!("MCP server `{}` asks:", self.elicitation.server);
        let (text, prompt) = match (self.blanks.front().filter(|_| self.agreed), &self.elicitation.question) {
            (Some(field), _) => (field.describe(), "answer > "),
            (_, Question::Visit { message, url }) => {
                (format!("{asks} {message}\n{url}"), "will you open it? [y/N] ")
            }
            (_, Question::Form { message, .. }) if self.blanks.is_empty() => {
                (format!("{asks} {message}"), "agree? [y/N] ")
            }
            (_, Question::Form { message, .. }) => (format!("{asks} {message}"), "answer it? [y/N] "),
        };
        // Indented, so that no line of the server's can pass for one of ours.
        show(&format!("{}\n", text.replace('\n', "\n  ")));
        prompt
    }

    pub(crate) fn take(&mut self, line: &str) {
        match self.blanks.front().filter(|_| self.agreed).map(|field| (field.name.clone(), field.parse(line)))
        {
            None if is_yes(line) => self.agreed = true,
            None => return self.elicitation.answer(Answer::Decline),
            Some((_, Err(problem))) => show(&format!("{problem}\n")),
            Some((name, Ok(value))) => {
                self.values.extend(value.map(|value| (name, value)));
                self.blanks.pop_front();
            }
        }
        if self.blanks.is_empty() {
            self.elicitation.answer(Answer::Accept(std::mem::take(&mut self.values)));
        }
    }
}

pub(crate) fn show(text: &str) {
    // Keys typed before the question appeared are not an answer to it.
    let _ = termios::tcflush(io::stdin(), QueueSelector::IFlush);
    let _ = io::stderr().write_all(spelled_out(text).as_bytes());
}
