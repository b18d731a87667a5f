//! From a profile to a working agent.
//!
//! A front end gathers a [`Setup`], starts a [`Controller`] with it, sends it [`Command`]s and reads
//! [`Update`]s. This crate knows nothing of terminals or of JSON-RPC.

#![warn(missing_docs)]

pub mod agents;
mod answer;
mod assemble;
pub mod background;
mod bucket;
pub mod checkpoints;
pub mod commands;
pub mod config;
pub mod context;
mod controller;
pub mod diff;
pub mod doctor;
mod error;
mod lean;
mod link;
pub mod mcp;
pub mod memory;
pub mod permissions;
pub mod plugins;
mod prompt;
mod router;
mod sandbox;
pub mod script_hooks;
pub mod secrets;
pub mod self_config;
mod services;
pub mod session;
mod setup;
pub mod skills;
mod subagent;
pub mod team;
pub mod trust;
pub mod usage_ping;
pub mod wizard;

pub use bucket::{Buckets, bucket_url};
pub use commands::Exporter;
pub use controller::{
    Backend, Command, Controller, Extraction, Fork, Relay, SessionInfo, TurnReport, Update,
};
pub use error::{Error, Result};
pub use link::Updates;
pub use sandbox::{SandboxMode, SavedChanges};
pub use services::{Connections, connect_model, list_models, model_in_force};
pub use setup::{Host, ModelLayer, Options, Parts, Regather, SandboxLayer, Setup};
use strands_context::markup;
pub use strands_models::{Effort, PROVIDERS};
