//! Build agents in Rust.
//!
//! ```no_run
//! use strands_rs::{Agent, tool};
//!
//! /// Counts how often a letter occurs in a word.
//! #[tool]
//! fn count(word: &str, letter: char) -> usize { word.matches(letter).count() }
//!
//! #[tokio::main]
//! async fn main() -> strands_rs::Result<()> {
//!     let mut agent = Agent::builder().model("anthropic/claude-opus-5").tool(count).build().await?;
//!     println!("{}", agent.invoke("How many r's are in strawberry?").await?);
//!     Ok(())
//! }
//! ```
//!
//! Start from [`Agent::builder`]. The guides, and the table of Cargo features, are in the repository under
//! `docs/sdk`.

#![deny(missing_docs)]

mod agent;
mod ai_function;
mod approval;
mod builder;
#[cfg(feature = "code")]
mod code;
#[cfg(feature = "harness")]
mod coding_agent;
mod config;
#[cfg(feature = "decisions")]
pub mod decisions;
mod error;
#[cfg(feature = "providers")]
mod guardrail;
#[cfg(doctest)]
mod guides;
mod invocation;
#[cfg(feature = "mcp")]
mod mcp;
mod memory;
mod model;
#[cfg(feature = "multiagent")]
pub mod multiagent;
#[cfg(feature = "serve")]
pub mod serve;
mod session;
mod stream;
#[cfg(feature = "testing")]
pub mod testing;
mod tools;
#[cfg(feature = "voice")]
pub mod voice;

pub use agent::Agent;
pub use ai_function::PostCondition;
pub use approval::{HumanInTheLoop, Question};
pub use builder::{AgentBuilder, Plugin};
#[cfg(feature = "code")]
pub use code::enable_code_mode;
#[cfg(feature = "harness")]
pub use coding_agent::{Harness, HarnessBuilder};
pub use config::AgentConfig;
pub use error::{Error, Result};
#[cfg(feature = "providers")]
pub use guardrail::Guardrail;
pub use invocation::{AgentResult, Invocation, Prompt};
#[cfg(feature = "mcp")]
pub use mcp::McpServer;
pub use memory::Memory;
pub use model::ModelChoice;
#[cfg(feature = "providers")]
pub use model::ModelConfig;
pub use serde_json::{Value, json};
pub use session::Session;
#[cfg(feature = "cedar")]
pub use strands_cedar::{Cedar, CedarError};
pub use strands_context::memory::{Hit, MemoryStore};
pub use strands_context::{
    Compaction, ContextPolicy, Keep, Offloading, StashUse, Strategy, Summarizing, Threshold,
};
/// The loop and the traits beneath this crate, for those who write a model, a sandbox or a front end.
pub use strands_core as core;
pub use strands_core::trace;
pub use strands_core::{
    Access, Approval, ApprovalRequest, Approver, Backoff, Block, BoxError, CancellationToken, Classifier,
    Decision, Document, Event, Executor, Hook, Image, ImageFormat, Interrupt, Intervention, Jitter, Limits,
    MediaSource, Message, Middleware, Model, ModelCall, ModelClassifier, ModelError, ModelErrorKind,
    NextModel, NextTool, OnError, Output, Price, Reply, ResultBlock, RetryPolicy, Role, Run, Sandbox, Schema,
    State, Steering, StopReason, Storage, Tool, ToolCall, ToolContext, ToolError, ToolOutput, ToolResult,
    ToolSpec, ToolStatus, ToolUse, Unanswered, Usage, async_trait, hook, tool as tool_fn,
};
/// Measures an agent: cases, evaluators, simulators and reports.
#[cfg(feature = "evals")]
pub use strands_evals as evals;
/// What the `strands` command, its chat and its ACP server run an agent through, for a front end of your own.
/// [`HarnessBuilder::setup`] gives the [`Setup`](harness::Setup) to start from.
#[cfg(feature = "harness")]
pub use strands_harness as harness;
pub use strands_macros::{ai_function, tool};
#[cfg(feature = "providers")]
pub use strands_models::Effort;
/// The host's sandbox, those for Docker and SSH, and with `shell-sandbox` the one that starts no process.
#[cfg(feature = "sandbox")]
pub use strands_sandbox as sandbox;
#[cfg(feature = "storage")]
pub use strands_storage::{LocalFileStorage, MemoryStorage};
#[cfg(feature = "s3")]
pub use strands_storage::{S3Object, S3Storage};
#[cfg(feature = "telemetry")]
pub use strands_telemetry as telemetry;
#[cfg(feature = "cosmos")]
pub use strands_tools::{MediaTags, cosmos_tools};
pub use stream::AgentStream;
pub use tools::{IntoTools, Toolkit};

/// What the macros' code calls. It is no part of the API.
#[doc(hidden)]
pub mod __private {
    pub use schemars;
    pub use serde;

    pub use crate::ai_function::{Pending, Ready, Task, apply};
    pub use crate::tools::{Answer, AsJson, Infallible, Returned, blocking};
}

/// Storage under `s3://bucket/prefix`, with the credentials, region and endpoint that the AWS CLI would use.
#[cfg(feature = "s3")]
pub fn s3_storage(url: &str) -> std::io::Result<S3Storage> {
    S3Storage::new(url, process_variables())
}

/// The process's variables, less those that are not UTF-8.
#[cfg(any(feature = "providers", feature = "mcp", feature = "s3"))]
fn process_variables() -> strands_core::Env {
    strands_core::Env::from_os(std::env::vars_os())
}
