//! Agents and teams that run durably on Temporal.
//!
//! Each agent and each team is a workflow, and each model call and tool call is an activity. The workflow runs
//! the usual agent loop and the usual scheduler, so a run behaves as it does in one process, while its work
//! spreads over every worker and survives the loss of any.
//!
//! ```no_run
//! use strands_core::{AgentBuilder, BoxError};
//! use strands_temporal::{Registry, RunOptions, Temporal};
//!
//! # async fn example(writer: AgentBuilder) -> Result<(), BoxError> {
//! let temporal = Temporal::connect("strands").await?;
//! // In each worker:
//! temporal.work(Registry::new().register("writer", writer)?, std::future::pending()).await?;
//! // Anywhere:
//! let id = temporal.start("writer", vec!["Explain tides.".into()], RunOptions::default()).await?;
//! let answer = temporal.result(&id).await?;
//! # Ok(())
//! # }
//! ```

#![warn(missing_docs)]

mod activities;
mod agent;
mod client;
mod registry;
mod stand_in;
mod team;
mod wire;
mod workflow;

pub use client::{Error, RunOptions, Temporal};
pub use registry::Registry;
pub use strands_secrets::Masker;
