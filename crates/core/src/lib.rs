//! The agent loop and the vocabulary that every other crate shares.
//!
//! This crate knows nothing of files, processes, networks or the environment. It reaches them through
//! [`Model`], [`Tool`], [`Sandbox`], [`Storage`] and [`Recorder`].

#![warn(missing_docs)]

mod agent;
mod builder;
mod conversation;
mod env;
mod event;
mod executor;
mod hinted;
pub mod hook;
mod interrupt;
mod intervention;
mod message;
mod middleware;
mod model;
mod output;
mod reply;
mod retry;
mod review;
mod run;
pub mod sandbox;
mod schema;
mod state;
mod storage;
pub mod text;
mod tool;
pub mod trace;
mod usage;

pub use agent::{Agent, AgentError, Outcome, Start};
pub use async_trait::async_trait;
pub use builder::AgentBuilder;
pub use conversation::{Change, Conversation, InvalidChange, Recorder};
pub use env::Env;
pub use event::{Event, EventSink};
pub use executor::Executor;
pub use hinted::HintedError;
pub use hook::Hook;
pub use interrupt::{Interrupt, Unanswered, is_yes};
pub use intervention::{Approval, ApprovalRequest, Approver, Decision, Intervention, Interventions, OnError};
pub use message::{
    Block, CommandResult, Document, Image, ImageFormat, MediaSource, Message, Metadata, Reasoning,
    ResultBlock, Role, ToolResult, ToolStatus, ToolUse,
};
pub use middleware::{Middleware, ModelCall, NextModel, NextTool, ToolCall};
pub use model::{
    Delta, DeltaSink, Model, ModelError, ModelErrorKind, ModelRequest, Reply, RequestCache, StopReason,
    check_history,
};
pub use output::Output;
pub use retry::{Backoff, Jitter, Retries, RetryPolicy};
pub use review::{Classifier, ModelClassifier};
pub use run::{Limits, Run, Steering};
pub use sandbox::Sandbox;
pub use schema::Schema;
pub use state::State;
pub use storage::Storage;
pub use tokio_util::sync::CancellationToken;
pub use tool::{
    Access, FileChange, FnTool, Tool, ToolContext, ToolError, ToolOutput, ToolSpec, parse_input, tool,
};
pub use usage::{Price, Spend, Usage};

/// An error from code that this crate calls but does not know.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;

/// Locks a mutex whose data stays valid even if a holder panicked.
pub fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
