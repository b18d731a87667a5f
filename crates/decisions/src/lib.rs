//! Decision models: ask yes or no, a choice or a score, and get an answer with a confidence.
//!
//! ```
//! use strands_core::Run;
//! use strands_decisions::{DecisionModel, LlmDecisionModel};
//! use strands_testkit::{ScriptedModel, Step};
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let model = ScriptedModel::new([Step::text(r#"{"q1": {"billing": 0.9, "support": 0.1}}"#)]);
//! let decider = LlmDecisionModel::new(model);
//! let team = decider.choice("I was charged twice.", "Who handles this?", &["billing", "support"], &Run::default()).await?;
//! assert_eq!(team.at_least(0.5).as_deref(), Some("billing"));
//! # Ok(())
//! # }
//! ```

#![deny(missing_docs)]

#[cfg(feature = "http")]
mod http;
mod llm;
mod question;
mod risk;

#[cfg(feature = "http")]
pub use http::HttpDecisionModel;
pub use llm::LlmDecisionModel;
pub use question::{Answer, Decided, Question};
pub use risk::DecisionClassifier;
use serde_json::Value;
use strands_core::{ModelError, Run, async_trait};

/// Something that answers closed questions about a state: any text or JSON.
///
/// Calls are retried, cancelled and counted as the [`Run`] says.
#[async_trait]
pub trait DecisionModel: Send + Sync {
    /// Answers each question, in order, in one request.
    async fn ask(
        &self,
        state: &Value,
        questions: &[Question],
        run: &Run,
    ) -> Result<Vec<Answer>, DecisionError>;

    /// Asks whether something is so.
    async fn yes_no(&self, state: &str, question: &str, run: &Run) -> Result<Decided<bool>, DecisionError> {
        match self.ask(&state.into(), &[Question::yes_no(question)], run).await?.pop() {
            Some(Answer::YesNo(decided)) => Ok(decided),
            _ => Err(DecisionError::Answer("it is not a yes or a no".into())),
        }
    }

    /// Asks for one of `options`.
    async fn choice(
        &self,
        state: &str,
        question: &str,
        options: &[&str],
        run: &Run,
    ) -> Result<Decided<String>, DecisionError> {
        match self
            .ask(&state.into(), &[Question::choice(question, options.iter().copied())], run)
            .await?
            .pop()
        {
            Some(Answer::Choice(decided)) => Ok(decided),
            _ => Err(DecisionError::Answer("it is not a choice".into())),
        }
    }

    /// Asks for a place on a scale. The first of `levels` is 0, the next 1, and so on.
    async fn score(
        &self,
        state: &str,
        question: &str,
        levels: &[&str],
        run: &Run,
    ) -> Result<Decided<f64>, DecisionError> {
        match self.ask(&state.into(), &[Question::score(question, levels.iter().copied())], run).await?.pop()
        {
            Some(Answer::Score(decided)) => Ok(decided),
            _ => Err(DecisionError::Answer("it is not a score".into())),
        }
    }
}

/// Why there is no decision.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum DecisionError {
    /// A question or a setting is not valid. Nothing was sent.
    #[error("{0}")]
    Invalid(String),
    /// The model or the server failed.
    #[error(transparent)]
    Model(#[from] ModelError),
    /// The reply does not answer the questions.
    #[error("the decision model's answer is not usable: {0}")]
    Answer(String),
    /// The run was cancelled.
    #[error("it was cancelled")]
    Cancelled,
}
