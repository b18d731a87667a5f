//! A typed answer. Its schema is offered to the model as one more tool, and a valid call ends the invocation.

use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{
    Access, AgentError, Block, StopReason, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, ToolUse, lock,
    parse_input,
};

const DESCRIPTION: &str = "Give your final answer by calling this, once you need no other tool.";

type Check<T> = Arc<dyn Fn(&T) -> Result<(), String> + Send + Sync>;

/// Asks for an answer of the type `T`.
pub struct Output<T> {
    spec: ToolSpec,
    read: fn(&Value) -> Result<T, ToolError>,
    checks: Vec<Check<T>>,
    attempts: Option<u32>,
}

/// A tool's input is an object, so any other type is put inside one.
#[derive(Deserialize, JsonSchema)]
struct FinalAnswer<T> {
    answer: T,
}

impl<T: DeserializeOwned + JsonSchema> Output<T> {
    /// The schema comes from the type and the doc comments on its fields.
    pub fn new() -> Self {
        let mut name = ToolUse::new("id", T::schema_name(), Value::Null);
        name.make_portable(|_| false);
        let spec = ToolSpec::of::<T>(name.name, DESCRIPTION);
        let (spec, read): (_, fn(&Value) -> _) = if spec.input_schema["type"] == "object" {
            (spec, parse_input)
        } else {
            let spec = ToolSpec::of::<FinalAnswer<T>>("FinalAnswer", DESCRIPTION);
            (spec, |input| parse_input(input).map(|FinalAnswer { answer }| answer))
        };
        Self { spec, read, checks: Vec::new(), attempts: None }
    }
}

impl<T: DeserializeOwned + JsonSchema> Default for Output<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Output<T> {
    fn clone(&self) -> Self {
        Self { spec: self.spec.clone(), checks: self.checks.clone(), ..*self }
    }
}

impl<T> Output<T> {
    /// Adds a check beyond the type. The model reads its error and tries again.
    pub fn validate(mut self, check: impl Fn(&T) -> Result<(), String> + Send + Sync + 'static) -> Self {
        self.checks.push(Arc::new(check));
        self
    }

    /// Stops with [`StopReason::LimitStructuredOutputAttempts`] after this many failures. Without it, a
    /// failure after the model was forced to answer is an error.
    pub fn attempts(self, attempts: u32) -> Self {
        Self { attempts: Some(attempts), ..self }
    }
}

/// The tool that takes the answer.
pub(crate) struct Receiver<T> {
    output: Output<T>,
    pub(crate) value: Mutex<Option<T>>,
    pub(crate) progress: Arc<Progress>,
}

/// How the model is doing at giving the answer.
pub(crate) struct Progress {
    pub(crate) spec: ToolSpec,
    attempts: Option<u32>,
    tally: Mutex<Tally>,
}

#[derive(Default)]
struct Tally {
    answered: bool,
    forced: bool,
    failures: u32,
    complaint: Option<String>,
}

impl<T> Receiver<T> {
    pub(crate) fn new(output: Output<T>) -> Self {
        let progress =
            Progress { spec: output.spec.clone(), attempts: output.attempts, tally: Mutex::default() };
        Self { output, value: Mutex::default(), progress: Arc::new(progress) }
    }
}

#[async_trait]
impl<T: Send> Tool for Receiver<T> {
    fn spec(&self) -> &ToolSpec {
        &self.output.spec
    }

    fn access(&self, _input: &Value) -> Access {
        Access::Internal
    }

    async fn call(&self, _cx: ToolContext, input: Value) -> Result<ToolOutput, ToolError> {
        let checked = (self.output.read)(&input).and_then(|value| {
            let faults: Vec<_> = self.output.checks.iter().filter_map(|check| check(&value).err()).collect();
            if faults.is_empty() { Ok(value) } else { Err(ToolError(faults.join("\n"))) }
        });
        let mut tally = lock(&self.progress.tally);
        *lock(&self.value) = Some(checked.inspect_err(|error| tally.complaint = Some(error.0.clone()))?);
        tally.answered = true;
        Ok("The answer is accepted.".to_owned().into())
    }
}

impl Progress {
    pub(crate) fn is_forced(&self) -> bool {
        lock(&self.tally).forced
    }

    /// Judges a turn, whose reply had these calls. Gives the reason to stop, if there is one.
    pub(crate) fn judge(&self, calls: &[ToolUse]) -> Result<Option<StopReason>, AgentError> {
        let mut tally = lock(&self.tally);
        if tally.answered {
            return Ok(Some(StopReason::ToolUse));
        }
        tally.failures += u32::from(tally.forced || calls.iter().any(|call| call.name == self.spec.name));
        match self.attempts {
            Some(attempts) if tally.failures >= attempts.max(1) => {
                Ok(Some(StopReason::LimitStructuredOutputAttempts))
            }
            None if tally.forced => Err(AgentError::Output {
                name: self.spec.name.clone(),
                cause: tally.complaint.take().unwrap_or_else(|| "it did not give one when told to".into()),
            }),
            _ => Ok(None),
        }
    }

    /// Forces the tool from now on, and gives the words that tell the model so.
    pub(crate) fn force(&self) -> Block {
        lock(&self.tally).forced = true;
        Block::injected("output", format!("Now give that answer by calling `{}`.", self.spec.name))
    }
}
