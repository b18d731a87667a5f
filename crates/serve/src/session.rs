//! The seam between the server and whatever answers.

use serde::Deserialize;
use serde_json::{Value, json};
use strands_core::text::clip;
use strands_core::trace::TraceContext;
use strands_core::{CancellationToken, EventSink, Interrupt, Spend, Start, StopReason, async_trait};

const MAX_ID_BYTES: usize = 256;
const MAX_PLAIN_KEY_BYTES: usize = 64;

/// One conversation. The server runs one turn at a time on it.
#[async_trait]
pub trait Session: Send + 'static {
    /// What the agent card says.
    fn describe(&self) -> Description;

    /// Runs until there is an answer or a pause. It should return soon after a cancel.
    async fn turn(&mut self, turn: Turn) -> Result<Ending, Fault>;

    /// Gives up on a pause. The calls that waited never run.
    async fn dismiss(&mut self) -> Result<(), Fault>;

    /// Whether it is paused in a way that would not survive [`Session::close`].
    fn is_mid_turn(&self) -> bool {
        false
    }

    /// Lets go of it, so that any process can open it again.
    async fn close(&mut self) {}
}

/// What a client asks of a session.
#[non_exhaustive]
pub struct Turn {
    /// The prompt, or answers to a pause.
    pub start: Start,
    /// Where its events go.
    pub events: EventSink,
    /// Stops it.
    pub cancel: CancellationToken,
    /// The trace that the request is part of.
    pub trace: Option<TraceContext>,
}

/// What an agent tells others about itself.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Description {
    /// Its name.
    pub name: String,
    /// What it is for.
    pub description: String,
    /// The name and description of each tool.
    pub tools: Vec<(String, String)>,
}

/// How a turn ended.
#[derive(Debug, Clone, PartialEq)]
pub struct Ending {
    /// The text of the last reply.
    pub text: String,
    /// Why it ended.
    pub stop_reason: StopReason,
    /// What must be answered, after [`StopReason::Interrupt`].
    pub interrupts: Vec<Interrupt>,
    /// What it consumed.
    pub spend: Spend,
}

/// Why a request got no answer. The client reads the text.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// The request is wrong, and nothing has changed: 400.
    #[error("{0}")]
    Invalid(String),
    /// It does not fit what the session is doing, and nothing has changed: 409.
    #[error("{0}")]
    Conflict(String),
    /// As many turns run as may: 429.
    #[error("the server is running as many turns as it may; try again")]
    Full,
    /// The server is stopping: 503.
    #[error("the server is stopping; try again")]
    Draining,
    /// The agent or its store failed: 500.
    #[error("{0}")]
    Failed(String),
}

impl Ending {
    pub(crate) fn silent(stop_reason: StopReason) -> Self {
        Self { text: String::new(), stop_reason, interrupts: Vec::new(), spend: Spend::default() }
    }
}

/// The name of the session that a client calls `id`. It is safe as a file's name, and no two ids share one,
/// even where case is ignored.
pub(crate) fn key_of(id: &str) -> Result<String, Fault> {
    if id.trim().is_empty() || id.len() > MAX_ID_BYTES {
        return Err(Fault::Invalid(format!("a session or context id must have 1 to {MAX_ID_BYTES} bytes")));
    }
    let is_plain = id.len() <= MAX_PLAIN_KEY_BYTES && !id.starts_with(['_', '-']) && is_key(id);
    Ok(if is_plain { id.to_owned() } else { format!("_{}", strands_http::sha256_hex(id)) })
}

pub(crate) fn is_key(text: &str) -> bool {
    (1..=MAX_PLAIN_KEY_BYTES + 1).contains(&text.len())
        && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
}

/// The key of an answer to an interrupt, in both protocols.
pub(crate) const RESPONSE: &str = "interruptResponse";

/// Reads what stands under [`RESPONSE`].
pub(crate) fn read_response(value: &Value) -> Result<(String, Value), Fault> {
    match (value["interruptId"].as_str(), &value["response"]) {
        (Some(id), response) if !response.is_null() => Ok((id.to_owned(), response.clone())),
        _ => Err(Fault::Invalid(format!("`{RESPONSE}` needs an `interruptId` and a `response`"))),
    }
}

/// Fails unless each answer is the only one to an open interrupt.
pub(crate) fn check_answers<'a>(
    answers: &[(String, Value)],
    open: impl IntoIterator<Item = &'a Interrupt>,
) -> Result<(), Fault> {
    let mut open: Vec<_> = open.into_iter().map(|interrupt| &interrupt.id).collect();
    for (id, _) in answers {
        let Some(index) = open.iter().position(|open| *open == id) else {
            return Err(Fault::Conflict(format!("no interrupt `{}` waits for an answer", clip(id, 80))));
        };
        open.swap_remove(index);
    }
    Ok(())
}

/// A message is either content or answers.
pub(crate) fn start_of(
    mut blocks: Vec<strands_core::Block>,
    answers: Vec<(String, Value)>,
) -> Result<Start, Fault> {
    blocks.retain(|block| !block.is_blank());
    match (blocks.is_empty(), answers.is_empty()) {
        (false, true) => Ok(Start::Input(blocks)),
        (true, false) => Ok(Start::Answers(answers)),
        (true, true) => Err(Fault::Invalid("the prompt is empty".into())),
        (false, false) => Err(Fault::Invalid(format!("`{RESPONSE}` cannot come with other content"))),
    }
}

/// Interrupts as Strands sends them.
pub(crate) fn show_interrupts(interrupts: &[Interrupt]) -> Value {
    let show = |it: &Interrupt| json!({"interruptId": it.id, "name": it.name, "reason": it.reason});
    interrupts.iter().map(show).collect()
}

pub(crate) fn parse<'a, T: Deserialize<'a>>(what: &str, value: &'a Value) -> Result<T, Fault> {
    T::deserialize(value)
        .map_err(|error| Fault::Invalid(format!("invalid {what}: {}", clip(&error.to_string(), 200))))
}
