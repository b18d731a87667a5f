//! What a front end has been shown and the journal does not hold yet: the reasoning and text of a reply that is
//! streaming, and the output of calls that are running.
//!
//! Pieces gather in memory. They are written, without a sync, as the front end takes an update, so one write
//! serves all that came since the last, and a reply that is recorded before anyone looks costs none. The file goes
//! when the next message is recorded.

use std::collections::BTreeMap;
use std::fs::{self, File, OpenOptions};
use std::io::{self, BufRead, BufReader, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};
use strands_core::{Block, Change, Event, Message, Reasoning, ToolResult, lock};
use strands_tools::Capture;

use super::journal::{self, Record};
use crate::Setup;
use crate::secrets::Secrets;

/// Version 1 had no reasoning.
const VERSION: u32 = 2;
/// A recovered result is not offloaded, so it has to be small enough to stay in the context.
const MAX_OUTPUT_BYTES: usize = 50_000;
const INTERRUPTED: &str = "The call was cut short, and may have had effects. Its output until then:\n";

pub(crate) struct Shown {
    path: PathBuf,
    secrets: Arc<Secrets>,
    /// A program's own code may be there to keep a result from the model, and would not see this one.
    keeps_output: bool,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// How many records the journal had when the last message was in it.
    after: usize,
    /// The calls of that message that have no result.
    open_calls: Vec<String>,
    unwritten: Vec<Piece>,
    /// The end of what was shown that may be the start of a secret.
    held: BTreeMap<Source, String>,
    file: Option<File>,
    /// Whether a write failed. Later pieces would leave a gap.
    has_failed: bool,
    has_recovered: bool,
}

/// The first line.
#[derive(Serialize, Deserialize)]
struct Header {
    version: u32,
    after: usize,
}

/// Each further line.
#[derive(Serialize, Deserialize)]
struct Piece {
    #[serde(flatten)]
    source: Source,
    text: String,
    /// Stands for an end that was held back. It counts only in the last piece from its source.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    end: String,
}

/// What a piece is part of. With neither field, it is the reply's text.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Source {
    /// The call whose output it is.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    call: Option<String>,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    reasoning: bool,
}

impl Shown {
    pub(super) fn new(path: PathBuf, setup: &Setup, secrets: Arc<Secrets>) -> Arc<Self> {
        let parts = &setup.parts;
        let keeps_output = parts.hooks.is_empty() && parts.interventions.is_empty();
        Arc::new(Self { path, secrets, keeps_output, state: Mutex::default() })
    }

    /// Takes note of an event of the main agent, before it is sent to the front end.
    pub(crate) fn observe(&self, event: &Event) {
        let (source, text) = match event {
            Event::TextDelta { text } => (Source::default(), text),
            Event::ReasoningDelta { text } => (Source { call: None, reasoning: true }, text),
            Event::ToolOutput { tool_use_id, text } if self.keeps_output => {
                (Source { call: Some(tool_use_id.clone()), reasoning: false }, text)
            }
            Event::ReplyDiscarded => return self.clear(&mut lock(&self.state)),
            _ => return,
        };
        let mut state = lock(&self.state);
        if state.has_failed || source.call.as_ref().is_some_and(|id| !state.open_calls.contains(id)) {
            return;
        }
        match state.unwritten.last_mut().filter(|last| last.source == source) {
            Some(last) => last.text += text,
            None => state.unwritten.push(Piece { source, text: text.clone(), end: String::new() }),
        }
    }

    /// Writes all that was observed. If it cannot, neither can the journal, which reports that.
    pub(crate) fn flush(&self) {
        let mut state = lock(&self.state);
        if !state.unwritten.is_empty()
            && let Err(error) = self.write(&mut state)
        {
            tracing::warn!(%error, "cannot save what is being shown");
            state.has_failed = true;
        }
    }

    /// Drops what `record` makes needless. With it, the journal has `records` of them.
    pub(super) fn follow(&self, record: &Record<&Change>, records: usize) {
        let mut state = lock(&self.state);
        if supersedes(record) {
            self.clear(&mut state);
            state.after = records;
            state.open_calls.clear();
        }
        match record {
            Record::Change(Change::Message(message)) => {
                state.open_calls.extend(message.tool_uses().map(|call| call.id.clone()));
            }
            Record::Change(Change::ToolResult(result)) => {
                state.open_calls.retain(|id| *id != result.id);
                state.unwritten.retain(|piece| piece.source.call.as_ref() != Some(&result.id));
            }
            _ => {}
        }
    }

    /// What a process that died had shown, as the changes that `records` lack. Nothing, once that is settled.
    pub(super) fn leftover(&self, records: &[Option<Record>]) -> Vec<Change> {
        if lock(&self.state).has_recovered {
            return Vec::new();
        }
        self.read(records).unwrap_or_default()
    }

    /// To be called once the leftover is in the journal.
    pub(super) fn settle_leftover(&self) {
        if !std::mem::replace(&mut lock(&self.state).has_recovered, true) {
            drop(fs::remove_file(&self.path));
        }
    }

    pub(super) fn is_on_disk(&self) -> bool {
        self.path.exists()
    }

    fn read(&self, records: &[Option<Record>]) -> Option<Vec<Change>> {
        let file = journal::open(&self.path, OpenOptions::new().read(true)).ok()?;
        let mut lines = BufReader::new(file).lines().map_while(Result::ok);
        let Header { version, after } = serde_json::from_str(&lines.next()?).ok()?;
        let mut answered = Vec::new();
        for record in records.get(after..).filter(|_| version <= VERSION)?.iter().flatten() {
            match record {
                _ if supersedes(record) => return None,
                Record::Change(Change::ToolResult(result)) => answered.push(&result.id),
                _ => {}
            }
        }
        let (mut reasoning, mut reply, mut outputs) = (String::new(), String::new(), BTreeMap::new());
        let mut add = |source: Source, text: String| match source.call {
            None if source.reasoning => reasoning += &text,
            None => reply += &text,
            Some(id) if answered.contains(&&id) => {}
            Some(id) => {
                outputs.entry(id).or_insert_with(|| Capture::new(MAX_OUTPUT_BYTES)).push(text.as_bytes());
            }
        };
        let mut ends = BTreeMap::new();
        for Piece { source, text, end } in lines.map_while(|line| serde_json::from_str(&line).ok()) {
            ends.insert(source.clone(), end);
            add(source, text);
        }
        ends.into_iter().for_each(|(source, end)| add(source, end));
        let results = outputs.into_iter().map(|(id, output)| {
            let text = format!("{INTERRUPTED}{}", self.secrets.mask(&output.into_text()));
            Change::ToolResult(ToolResult::error(id, text))
        });
        let kept = |text: &str| (!text.trim().is_empty()).then(|| self.secrets.mask(text).into_owned());
        let reasoning =
            kept(&reasoning).map(|text| Block::Reasoning(Reasoning { text, ..Reasoning::default() }));
        let content: Vec<_> = reasoning.into_iter().chain(kept(&reply).map(Block::Text)).collect();
        // The message names no model, so no provider is sent the reasoning, which lacks its signature.
        let reply = (!content.is_empty()).then(|| Change::Message(Arc::new(Message::assistant(content))));
        Some(results.chain(reply).collect())
    }

    fn write(&self, state: &mut State) -> io::Result<()> {
        let (pieces, mut lines) = (std::mem::take(&mut state.unwritten), Vec::new());
        let file = match &mut state.file {
            Some(file) => file,
            none => {
                serde_json::to_writer(&mut lines, &Header { version: VERSION, after: state.after })?;
                lines.push(b'\n');
                none.insert(journal::open(
                    &self.path,
                    OpenOptions::new().write(true).create(true).truncate(true),
                )?)
            }
        };
        for mut piece in pieces {
            let held = state.held.entry(piece.source.clone()).or_default();
            piece.end = self.secrets.mask_piece(&mut piece.text, held);
            serde_json::to_writer(&mut lines, &piece)?;
            lines.push(b'\n');
        }
        file.write_all(&lines)
    }

    fn clear(&self, state: &mut State) {
        (state.unwritten, state.held, state.has_failed) = Default::default();
        if state.file.take().is_some() {
            drop(fs::remove_file(&self.path));
        }
    }
}

/// Whether all that was shown before `record` is, with it, in the history or never will be.
fn supersedes<C: std::borrow::Borrow<Change>>(record: &Record<C>) -> bool {
    match record {
        Record::Change(change) => matches!(change.borrow(), Change::Message(_)),
        Record::TurnStarted { .. } | Record::TurnEnded { .. } | Record::Rewind { .. } => true,
        Record::Session { .. } | Record::Note { .. } | Record::Spent(_) => false,
    }
}
