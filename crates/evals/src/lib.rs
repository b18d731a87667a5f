//! Measuring and improving agents.
//!
//! An [`Experiment`] holds [`Case`]s and [`Evaluator`]s. A [`Runner`] has a [`Task`] answer each case, has the
//! evaluators score the answers, and gives a [`Report`]. The files are those of `strands-agents-evals`.

#![warn(missing_docs)]

#[cfg(feature = "harness")]
pub mod benchmark;
mod case;
mod context;
mod diagnosis;
mod dialogue;
mod evaluator;
pub mod evaluators;
mod experiment;
mod files;
#[cfg(feature = "harness")]
mod harness;
#[cfg(feature = "harness")]
pub mod optimize;
#[cfg(feature = "harness")]
pub mod recording;
pub mod report;
mod runner;
mod scope;
#[cfg(feature = "harness")]
mod scratch;
pub mod simulation;
mod store;
mod task;
pub mod trajectory;
mod transcript;
mod workspace;

pub use case::{Case, Interaction, NamedState};
pub use context::{Context, Models};
pub use diagnosis::{Confidence, Diagnoser, Diagnosis, Failure, RootCause};
pub use dialogue::AgentTask;
pub use evaluator::{AnyEvaluator, Evaluator, Score};
pub use experiment::Experiment;
#[cfg(feature = "harness")]
pub use harness::HarnessTask;
pub use report::{CaseResult, Report, Verdict};
pub use runner::{Progress, Runner};
pub use store::Store;
pub use strands_core::HintedError as Error;
pub use task::{Task, TaskOutput, task_fn};
pub use trajectory::Trajectory;

/// A result whose error is ready to show.
pub type Result<T, E = Error> = std::result::Result<T, E>;
