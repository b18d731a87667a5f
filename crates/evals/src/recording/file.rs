//! The file of a recording: one JSON record per line, only ever appended. A line that a crash cut short is skipped.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use strands_core::{Block, ModelError, ModelErrorKind, Price, Reply, StopReason, Usage, lock};

use crate::files::read_bytes;
use crate::store::open_alone;
use crate::{Error, Result};

const VERSION: u64 = 1;
const MAX_BYTES: u64 = 1 << 30;

pub(super) struct Tape {
    pub(super) path: PathBuf,
    /// The agent's, when the file was begun.
    pub(super) model: String,
    facts: Mutex<HashMap<String, Facts>>,
    /// By case and repeat.
    exchanges: Mutex<HashMap<(String, usize), Vec<Slot>>>,
    file: Option<Mutex<File>>,
}

/// A request, and its answer until that is used.
type Slot = (Key, Option<Box<RawValue>>);

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Record {
    Recording { version: u64, model: String },
    Model { name: String, facts: Facts },
    Exchange(Exchange),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(super) struct Facts {
    pub(super) id: String,
    pub(super) price: Option<Price>,
    pub(super) window: Option<u64>,
}

#[derive(Serialize, Deserialize)]
pub(super) struct Exchange {
    pub(super) request: Key,
    /// An [`Answer`].
    pub(super) answer: Box<RawValue>,
}

/// What is kept of a request.
#[derive(Serialize, Deserialize)]
pub(super) struct Key {
    pub(super) case: String,
    pub(super) repeat: usize,
    /// These three only serve to say why a request was not found.
    pub(super) system: String,
    pub(super) tools: String,
    pub(super) messages: usize,
    pub(super) exact: String,
    /// The same with dates, times and durations left out.
    pub(super) timeless: String,
}

/// A reply, or a refusal that the loop acts on and that so shapes the requests after it.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Answer {
    Reply { content: Vec<Block>, stop_reason: StopReason, usage: Usage, cost: Option<f64> },
    Overflow(String),
    MediaRejected(String),
    StaleReasoning(String),
}

impl Tape {
    pub(super) fn read(path: &Path) -> Result<Self> {
        let bytes = read_bytes(path, MAX_BYTES)?;
        let text = strands_core::text::decode_lossy(&bytes);
        let mut records = text.lines().map(serde_json::from_str);
        let model = match records.next() {
            Some(Ok(Record::Recording { version: VERSION, model })) => model,
            Some(Ok(Record::Recording { version, .. })) => {
                return Err(Error::file(
                    "use",
                    path,
                    format!("its version is {version}, and this program reads {VERSION}"),
                ));
            }
            _ => {
                return Err(
                    Error::file("use", path, "it is not a recording").hint("name a file that --record wrote")
                );
            }
        };
        let (mut facts, mut exchanges) = (HashMap::new(), HashMap::<_, Vec<_>>::new());
        for record in records.flatten() {
            match record {
                Record::Model { name, facts: latest } => _ = facts.insert(name, latest),
                Record::Exchange(Exchange { request, answer }) => {
                    exchanges
                        .entry((request.case.clone(), request.repeat))
                        .or_default()
                        .push((request, Some(answer)));
                }
                Record::Recording { .. } => {}
            }
        }
        Ok(Self {
            path: path.to_owned(),
            model,
            facts: facts.into(),
            exchanges: exchanges.into(),
            file: None,
        })
    }

    /// Opens the file for more, or begins it. A file that is no recording is left as it is.
    pub(super) fn extend(path: &Path, model: String) -> Result<Self> {
        let failed = |error| Error::file("record to", path, error);
        let mut file = open_alone(path).map_err(failed)?;
        let mut last = *b"\n";
        match file.metadata().map_err(failed)?.len() {
            0 => append(&mut file, &Record::Recording { version: VERSION, model }),
            size => file.read_exact_at(&mut last, size - 1),
        }
        .map_err(failed)?;
        let tape = Self::read(path)?;
        if last != *b"\n" {
            file.write_all(b"\n").map_err(failed)?;
        }
        Ok(Self { file: Some(file.into()), ..tape })
    }

    pub(super) fn facts(&self, model: &str) -> Option<Facts> {
        lock(&self.facts).get(model).cloned()
    }

    pub(super) fn add_facts(&self, model: &str, facts: Facts) -> Result<Facts, ModelError> {
        if lock(&self.facts).insert(model.into(), facts.clone()).as_ref() != Some(&facts) {
            self.write(&Record::Model { name: model.into(), facts: facts.clone() })?;
        }
        Ok(facts)
    }

    pub(super) fn add(&self, exchange: Exchange) -> Result<(), ModelError> {
        self.write(&Record::Exchange(exchange))
    }

    /// Each answer is given once, so a request that was made twice gets both of its answers in turn.
    pub(super) fn take(&self, key: &Key) -> Option<Box<RawValue>> {
        let mut exchanges = lock(&self.exchanges);
        let slots = exchanges.get_mut(&(key.case.clone(), key.repeat))?.iter_mut();
        let fitting = slots.filter(|(stored, answer)| answer.is_some() && stored.timeless == key.timeless);
        fitting.min_by_key(|(stored, _)| stored.exact != key.exact)?.1.take()
    }

    /// What sets `key` apart from the requests of its case.
    pub(super) fn why_not(&self, key: &Key) -> String {
        let exchanges = lock(&self.exchanges);
        let Some(slots) = exchanges.get(&(key.case.clone(), key.repeat)) else {
            return match key.repeat {
                0 => "this case was not recorded".into(),
                repeat => format!("repeat {} of this case was not recorded", repeat + 1),
            };
        };
        let alike: Vec<_> = slots.iter().filter(|(stored, _)| stored.system == key.system).collect();
        match key.messages {
            _ if alike.is_empty() => "the system prompt differs".into(),
            _ if alike.iter().all(|(stored, _)| stored.tools != key.tools) => "the tools differ".into(),
            1 => "the prompt, the model or its effort differs".into(),
            count => format!("message {count}, a prompt or what a tool returned, differs"),
        }
    }

    fn write(&self, record: &Record) -> Result<(), ModelError> {
        self.file.iter().try_for_each(|file| append(&mut lock(file), record)).map_err(|error| {
            ModelError::new(ModelErrorKind::Fatal, Error::file("record to", &self.path, error).message)
        })
    }
}

fn append(file: &mut File, record: &Record) -> io::Result<()> {
    file.write_all((serde_json::to_string(record)? + "\n").as_bytes())
}

impl Answer {
    /// `None` for a failure that another attempt need not meet.
    pub(super) fn of(result: &Result<Reply, ModelError>) -> Option<Self> {
        match result.clone() {
            Ok(Reply { content, stop_reason, usage, cost }) => {
                Some(Self::Reply { content, stop_reason, usage, cost })
            }
            Err(ModelError { kind, message, .. }) => match kind {
                ModelErrorKind::Overflow => Some(Self::Overflow(message)),
                ModelErrorKind::MediaRejected => Some(Self::MediaRejected(message)),
                ModelErrorKind::StaleReasoning => Some(Self::StaleReasoning(message)),
                ModelErrorKind::Throttled | ModelErrorKind::Transient | ModelErrorKind::Fatal => None,
            },
        }
    }

    pub(super) fn into_result(self) -> Result<Reply, ModelError> {
        match self {
            Self::Reply { content, stop_reason, usage, cost } => {
                Ok(Reply { content, stop_reason, usage, cost })
            }
            Self::Overflow(message) => Err(ModelError::new(ModelErrorKind::Overflow, message)),
            Self::MediaRejected(message) => Err(ModelError::new(ModelErrorKind::MediaRejected, message)),
            Self::StaleReasoning(message) => Err(ModelError::new(ModelErrorKind::StaleReasoning, message)),
        }
    }
}
