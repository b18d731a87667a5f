//! Open models, run in this process: [`LocalModel`] is a [`strands_core::Model`] that needs no server or key.
//!
//! A name leads to files (`source`, through [`hub`]). Safetensors are converted to GGUF once (`convert`), so
//! that is the only format that is loaded. `network` turns tokens into logits, and `chat` turns a conversation
//! into tokens and tokens into a reply.
//!
//! Nothing is read, started or downloaded before a model's first request.

mod chat;
mod convert;
mod engine;
mod error;
mod gguf;
pub mod hub;
mod machine;
mod model;
mod network;
mod shortlist;
mod source;

pub use machine::Machine;
pub use model::{DEFAULT_WINDOW, Example, LocalModel, Settings, list};

/// Receives a line for the user about slow work, such as a download.
pub type Notify = std::sync::Arc<dyn Fn(String) + Send + Sync>;
