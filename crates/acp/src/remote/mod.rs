//! A client of the Agent Client Protocol: another program as the agent behind a controller's channels.
//!
//! The program acts for itself. It is offered neither files nor a terminal, and no sandbox holds it.

mod commands;
mod events;
mod peer;
mod permission;
mod session;

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::Arc;

use serde_json::Value;
use strands_harness::{Backend, Result, Setup};

/// An agent that is another program.
#[derive(Clone)]
pub struct Remote {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    /// Set if the program is a bridge to a project's code.
    pub bridge: Option<Arc<dyn Bridge>>,
}

/// What a bridge has over other agents: it is told which agent to build, and can be started again with the
/// conversation kept.
pub trait Bridge: Send + Sync {
    /// The agent to build. Fails if its code is not what the user agreed to.
    fn definition(&self, setup: &Setup) -> Result<Value>;

    /// The file that defines the agent, if one does.
    fn source(&self) -> Option<PathBuf>;

    /// The code as it is now, for the user to agree to.
    fn review(&self, setup: &Setup) -> Result<Review>;
}

/// Code that waits for the user's agreement.
pub struct Review {
    pub description: String,
    /// Records the agreement.
    pub accept: Box<dyn FnOnce() -> Result<()> + Send + Sync>,
}

impl Remote {
    /// For [`Parts::backend`](strands_harness::Parts::backend). Each session starts the program anew.
    pub fn into_backend(self) -> Backend {
        Arc::new(move |setup| Box::pin(session::start(self.clone(), setup)))
    }
}
