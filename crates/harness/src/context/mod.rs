//! Keeps a conversation inside the model's window.

use serde::Deserialize;
use serde_json::Value;

/// The profile's `contextManager`.
#[derive(Debug, Clone, Default, Deserialize)]
pub struct ContextConfig(pub Value);

/// Changes to the context manager for one run.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ContextOverrides {}
