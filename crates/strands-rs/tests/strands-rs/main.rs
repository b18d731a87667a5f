//! The library, through its public surface.

#![allow(clippy::unwrap_used)]

mod ai_functions;
mod approval;
mod control;
mod harness;
mod output;
mod parity;
mod providers;
mod serve;
mod sessions;
mod teams;
mod tools;
mod voice;

use std::sync::Arc;

use strands_rs::testing::{ScriptedModel, Step};
use strands_rs::{Agent, AgentBuilder, tool};

/// Adds.
#[tool]
async fn add(a: i64, b: i64) -> i64 {
    a + b
}

fn scripted(steps: impl IntoIterator<Item = Step>) -> (AgentBuilder, Arc<ScriptedModel>) {
    let model = ScriptedModel::new(steps);
    (Agent::builder().model(model.clone()), model)
}

/// The text of every tool result in the history.
fn results(agent: &Agent) -> Vec<String> {
    agent.messages().iter().flat_map(|message| message.tool_results()).map(|result| result.text()).collect()
}

fn texts(agent: &Agent) -> Vec<String> {
    agent.messages().iter().map(|message| message.text()).collect()
}
