//! The start of a request, with its system prompt and tools, encoded once for all the agents that are alike.

use std::collections::VecDeque;
use std::sync::Mutex;

use strands_core::{ToolSpec, lock};

use crate::ModelSettings;
use crate::transcript::Transcript;

/// Enough for an agent, its subagents and its side tasks.
const KEPT: usize = 8;

/// The openings that were last made, newest first.
#[derive(Default)]
pub(crate) struct Openings(Mutex<VecDeque<Opening>>);

/// A transcript, and everything that it follows from.
struct Opening {
    model: String,
    settings: ModelSettings,
    system: String,
    tools: Vec<ToolSpec>,
    transcript: Transcript,
}

impl Openings {
    /// What `begin` gives, or gave for the same arguments.
    pub(crate) fn get(
        &self,
        (model, settings): (&str, &ModelSettings),
        (system, tools): (&str, &[ToolSpec]),
        begin: impl FnOnce() -> Transcript,
    ) -> Transcript {
        let mut openings = lock(&self.0);
        let fits = |it: &&Opening| {
            (&*it.model, &it.settings, &*it.system, it.tools.len()) == (model, settings, system, tools.len())
                && it.tools.iter().zip(tools).all(is_same)
        };
        if let Some(known) = openings.iter().find(fits) {
            return known.transcript.clone();
        }
        let transcript = begin().shared();
        openings.truncate(KEPT - 1);
        openings.push_front(Opening {
            model: model.into(),
            settings: settings.clone(),
            system: system.into(),
            tools: tools.into(),
            transcript: transcript.clone(),
        });
        transcript
    }
}

/// Schemas are mostly shared. If not, their text is compared, since a model sees the order of their keys.
fn is_same((a, b): (&ToolSpec, &ToolSpec)) -> bool {
    let (first, second) = (&*a.input_schema, &*b.input_schema);
    let text = |schema| serde_json::to_vec(schema).ok();
    (&a.name, &a.description) == (&b.name, &b.description)
        && (std::ptr::eq(first, second) || text(first) == text(second))
}
