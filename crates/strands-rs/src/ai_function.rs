//! What the code of `#[ai_function]` calls.

use std::fmt::Display;

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Agent, Error, Output, Result};

/// A verdict on an answer. An AI function that returns one can be the post-condition of another.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct PostCondition {
    /// Whether the condition holds.
    pub passed: bool,
    /// What is wrong, if it does not.
    #[serde(default)]
    pub message: String,
}

/// One call of an AI function.
pub struct Task {
    name: &'static str,
    agent: Agent,
    prompt: String,
    max_attempts: u32,
    failures: u32,
    faults: Vec<String>,
}

impl Task {
    /// A call that has not asked the model yet.
    pub fn new(name: &'static str, agent: Agent, prompt: String, max_attempts: u32) -> Self {
        Self { name, agent, prompt, max_attempts, failures: 0, faults: Vec::new() }
    }

    /// Gets an answer, telling the model what was wrong with its last.
    pub async fn attempt<T: DeserializeOwned + JsonSchema + Send + 'static>(&mut self) -> Result<T> {
        if !self.has_passed() {
            let faults = std::mem::take(&mut self.faults).join("\n");
            self.failures += 1;
            if self.failures > self.max_attempts {
                let Self { name, failures, .. } = self;
                return Err(Error::Output(format!(
                    "no answer of `{name}` passed in {failures} runs: {faults}"
                )));
            }
            self.prompt = format!("That answer failed these checks. Give a corrected one.\n{faults}");
        }
        let output = Output::new().attempts(self.max_attempts.saturating_add(1));
        let result = self.agent.invoke(std::mem::take(&mut self.prompt)).output_with(output).await?;
        result.output.ok_or(Error::Stopped(result.stop_reason))
    }

    /// Notes what a post-condition said.
    pub fn judge(&mut self, condition: &str, verdict: impl Verdict) -> Result<()> {
        self.faults.extend(verdict.fault(condition)?);
        Ok(())
    }

    /// Whether no post-condition objected to the last answer.
    pub fn has_passed(&self) -> bool {
        self.faults.is_empty()
    }
}

/// What a post-condition may return.
#[diagnostic::on_unimplemented(
    message = "a post-condition cannot return `{Self}`",
    note = "return `bool`, `Result<(), impl Display>` or `strands_rs::Result<PostCondition>`"
)]
pub trait Verdict {
    /// What is wrong, if anything is.
    fn fault(self, condition: &str) -> Result<Option<String>>;
}

impl Verdict for bool {
    fn fault(self, condition: &str) -> Result<Option<String>> {
        Ok((!self).then(|| format!("`{condition}` does not hold")))
    }
}

impl<E: Display> Verdict for Result<(), E> {
    fn fault(self, _: &str) -> Result<Option<String>> {
        Ok(self.err().map(|error| error.to_string()))
    }
}

impl Verdict for Result<PostCondition> {
    fn fault(self, _: &str) -> Result<Option<String>> {
        self.map(|PostCondition { passed, message }| (!passed).then_some(message))
    }
}

/// Calls a closure so that the type of its parameter is inferred.
pub fn apply<'a, T, R>(answer: &'a T, condition: impl FnOnce(&'a T) -> R) -> R {
    condition(answer)
}

/// A post-condition's result: a future, or anything else.
pub struct Pending<T>(pub T);

impl<F: Future> Pending<F> {
    /// The future.
    pub fn wait(self) -> F {
        self.0
    }
}

/// For a result that is no future.
pub trait Ready<T> {
    /// A future of it.
    fn wait(self) -> std::future::Ready<T>;
}

impl<T> Ready<T> for Pending<T> {
    fn wait(self) -> std::future::Ready<T> {
        std::future::ready(self.0)
    }
}
