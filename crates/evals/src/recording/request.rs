//! Tells whether two requests are the same, although each run has its own directories, ids and time.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use regex::{Captures, Regex};
use serde::Serialize;
use serde_json::value::RawValue;
use serde_json::{Value, json};
use strands_core::{Block, Message, ModelError, ModelErrorKind, ToolSpec};
use strands_harness::Setup;
use strands_harness::secrets::Secrets;
use strands_http::sha256_hex;

use super::file::{Answer, Key};
use crate::scope::Scope;

/// The names of a case's workspace, a benchmark's stage, a sandbox's `$TMPDIR` and a container.
const THROWAWAY: &str =
    r"strands-(?:eval-[A-Za-z0-9]{6}(?:/task-[A-Za-z0-9]{6})?|[0-9]+-[0-9a-f]{8}|[0-9a-f]{16})";
/// How much of a digest is kept.
const DIGITS: usize = 32;

/// What the agent is told of the machine and the day, and the ids that the loop makes up.
static INCIDENTAL: LazyLock<Regex> =
    LazyLock::new(|| pattern(r"Platform: [A-Za-z]+\\+nDate: [0-9-]+|call_[0-9a-f]{16}"));
/// Dates, times of day and durations.
static CLOCK: LazyLock<Regex> = LazyLock::new(|| {
    pattern(concat!(
        r"[0-9]{4}-[0-9]{2}-[0-9]{2}|[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?|",
        r"(?:(?:Mon|Tue|Wed|Thu|Fri|Sat|Sun) )?(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec) +[0-9]{1,2}|",
        r"[0-9]+\.[0-9]+ ?(?:s|ms|µs|seconds)(?-u:\b)|[0-9]+ ?ms(?-u:\b)",
    ))
});

pub(super) struct Normalizer {
    /// Finds, in JSON, the paths that another run or machine has otherwise.
    places: Regex,
    secrets: Secrets,
    effort: String,
}

/// A conversation so far.
#[derive(Default)]
pub(super) struct Digest {
    system: String,
    tools: String,
    messages: usize,
    exact: String,
    timeless: String,
    /// In the order in which the model met them, which is how its replies name them in the file.
    places: Vec<String>,
}

impl Normalizer {
    pub(super) fn new(setup: &Setup) -> Self {
        let literal = |path: &Path| {
            let quoted = Value::from(path.to_string_lossy().trim_end_matches('/')).to_string();
            regex::escape(&quoted[1..quoted.len() - 1])
        };
        let temp = &setup.host.temp_dir;
        let parents =
            [temp.canonicalize().unwrap_or_else(|_| temp.clone()), temp.clone()].map(|path| literal(&path));
        let mut fixed = vec![literal(setup.project()), literal(&setup.host.home)];
        fixed.retain(|path| !path.is_empty());
        fixed.sort_by_key(|path| std::cmp::Reverse(path.len()));
        let fixed: String = fixed.iter().map(|path| format!(r"|{path}(?-u:\b)")).collect();
        let places = pattern(&format!("(?:(?:{})/)?{THROWAWAY}{fixed}", parents.join("|")));
        Self { places, secrets: Secrets::new(setup), effort: setup.profile.effort.to_string() }
    }

    pub(super) fn begin(&self, model: &str, system: &str, tools: &[ToolSpec], forced: bool) -> Digest {
        let mut digest = Digest::default();
        let tools: Vec<_> =
            tools.iter().map(|tool| (&tool.name, &tool.description, &tool.input_schema)).collect();
        digest.system = hash(&[&self.normal(&mut digest.places, &system)]);
        digest.tools = hash(&[&self.normal(&mut digest.places, &tools)]);
        digest.exact =
            hash(&[&json!([model, self.effort, forced]).to_string(), &digest.system, &digest.tools]);
        digest.timeless = digest.exact.clone();
        digest
    }

    /// Takes in the messages that are new. A clock shows in what tools return, and a judge is quoted all that.
    pub(super) fn extend(&self, digest: &mut Digest, messages: &[Arc<Message>], is_judge: bool) {
        for message in messages.iter().skip(digest.messages) {
            for block in &message.content {
                let text = self.normal(&mut digest.places, &(message.role, block));
                let has_clock = is_judge || matches!(block, Block::ToolResult(_));
                let timeless = if has_clock { CLOCK.replace_all(&text, "") } else { text.as_str().into() };
                digest.exact = hash(&[&digest.exact, &text]);
                digest.timeless = hash(&[&digest.timeless, &timeless]);
            }
        }
        digest.messages = messages.len();
    }

    /// `answer` as the file holds it: with no secret, and none of the paths that its request had.
    pub(super) fn portable(&self, digest: &Digest, answer: &Answer) -> Result<Box<RawValue>, ModelError> {
        let number = |found: &Captures| match digest.places.iter().position(|place| *place == found[0]) {
            Some(index) => stand_in(index),
            None => found[0].to_owned(),
        };
        RawValue::from_string(self.places.replace_all(&self.masked(answer), number).into_owned())
            .map_err(damaged)
    }

    fn normal(&self, places: &mut Vec<String>, value: &impl Serialize) -> String {
        let number = |found: &Captures| {
            stand_in(places.iter().position(|place| *place == found[0]).unwrap_or_else(|| {
                places.push(found[0].to_owned());
                places.len() - 1
            }))
        };
        INCIDENTAL.replace_all(&self.places.replace_all(&self.masked(value), number), "").into_owned()
    }

    fn masked(&self, value: &impl Serialize) -> String {
        let json = serde_json::to_string(value).expect("every key is a string");
        self.secrets.mask_json(&json).into_owned()
    }
}

impl Digest {
    pub(super) fn key(&self, scope: &Scope) -> Key {
        Key {
            case: scope.case.clone(),
            repeat: scope.repeat,
            system: self.system[..8].to_owned(),
            tools: self.tools[..8].to_owned(),
            messages: self.messages,
            exact: self.exact.clone(),
            timeless: self.timeless.clone(),
        }
    }

    /// A stored answer with this run's paths.
    pub(super) fn restore(&self, answer: &RawValue) -> Result<Answer, ModelError> {
        let put_back = |json: String, (index, place): (usize, &String)| json.replace(&stand_in(index), place);
        serde_json::from_str(&self.places.iter().enumerate().fold(answer.get().to_owned(), put_back))
            .map_err(damaged)
    }
}

fn stand_in(index: usize) -> String {
    format!("{{{{strands-path-{index}}}}}")
}

fn hash(parts: &[&str]) -> String {
    sha256_hex(parts.join("\n"))[..DIGITS].to_owned()
}

fn damaged(error: serde_json::Error) -> ModelError {
    ModelError::new(ModelErrorKind::Fatal, format!("a recorded reply is damaged: {error}"))
}

fn pattern(text: &str) -> Regex {
    Regex::new(text).expect("every literal is escaped")
}
