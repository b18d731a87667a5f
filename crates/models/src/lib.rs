//! Model providers: [`Providers`] turns a name such as `openai/gpt-5.6` into a [`strands_core::Model`].
//!
//! Each wire protocol is a module of `protocol` that says how a turn is written and an event is read.
//! Everything else is written once: what a model may be shown (`turn`), the growing request body
//! (`transcript`), sending (`endpoint`), reading a stream (`stream`) and judging a failure (`strands_http::failure`).
//!
//! A model makes one attempt and returns a typed error. Waiting and trying again is the agent loop's job.

#![warn(missing_docs)]

mod access;
mod aws;
mod catalog;
mod claude;
mod draft;
mod effort;
mod endpoint;
mod guardrail;
mod listing;
mod opening;
mod protocol;
mod provider;
mod providers;
mod remote;
mod stream;
mod target;
mod transcript;
mod turn;

pub use access::Address;
pub use catalog::ModelFacts;
pub use effort::{Effort, UnknownEffort};
pub use guardrail::GuardrailId;
pub use provider::PROVIDERS;
pub use providers::{Capabilities, ModelSettings, Providers};
use strands_http::failure;
