//! A profile that is kept somewhere other than the user's configuration.

use std::path::Path;

use serde_json::{Map, Value};

use crate::Result;

/// A file that defines the agent, such as a project's entry point.
pub trait ProfileSource: Send + Sync {
    /// The file, for people and models to read.
    fn path(&self) -> &Path;

    /// The profile that it holds now.
    fn load(&self) -> Result<Map<String, Value>>;

    /// Makes it hold `profile`, and changes nothing else in it.
    fn save(&self, profile: &Map<String, Value>) -> Result<()>;
}
