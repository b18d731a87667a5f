//! The agent loop, through its public surface.

mod interventions;
mod models;
mod tools;

use std::sync::Arc;

use strands_core::{Agent, Outcome, Run};

async fn ask(agent: &mut Agent, run: &Run) -> Outcome {
    agent.invoke(vec!["go".into()], run).await.expect("the invocation succeeds")
}

/// The text of each tool result in the history.
fn results(agent: &Agent) -> Vec<String> {
    let messages = agent.conversation().messages().iter().map(Arc::as_ref);
    messages.flat_map(|message| message.tool_results()).map(|result| result.text()).collect()
}
