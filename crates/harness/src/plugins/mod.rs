//! The built-in plugins. What they tell the model stays in the history, so they say each thing once, and
//! again only if it changed or a compaction removed it.

pub(crate) mod environment;
pub mod todos;

use std::sync::Arc;

pub use environment::INSTRUCTION_FILES;
use strands_core::AgentBuilder;

use crate::config::Plugin;
use crate::services::Services;

pub(crate) fn install(agent: &mut AgentBuilder, services: &Arc<Services>) {
    for plugin in &services.setup.profile.builtin_plugins {
        match plugin {
            Plugin::Todos => agent.tools.push(todos::todo_write()),
            Plugin::Environment => {
                agent.hooks.push(Arc::new(environment::Environment::new(services.clone())))
            }
        }
    }
}
