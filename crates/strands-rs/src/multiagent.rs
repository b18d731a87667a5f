//! Several agents on one task: agents as tools, graphs, swarms and workflows. An [`Agent`] is a [`Node`].

use std::sync::Arc;

use serde_json::json;
use strands_core::{BoxError, Change, RetryPolicy, async_trait};
pub use strands_multiagent::*;

use crate::Agent;

impl Agent {
    /// The agent as a tool for another, under its own name and description.
    pub fn into_tool(self) -> AgentTool {
        let (name, description) = (self.name().to_owned(), self.description.clone());
        AgentTool::new(&name, &description, self)
    }
}

#[async_trait]
impl Node for Agent {
    /// Runs a copy that starts from this agent's messages and state. The agent itself does not change.
    ///
    /// Its own limits bound each run, within those of its caller.
    async fn run(&self, mut call: NodeCall, cx: &NodeContext) -> Result<NodeOutcome, BoxError> {
        self.check()?;
        let mut cx = cx.clone();
        cx.run = self.watchers.iter().fold(cx.run, |run, watcher| run.watched_by(watcher.clone()));
        cx.run = cx.run.within(self.limits);
        if self.retry != RetryPolicy::default() {
            cx.run.retry = self.retry;
        }
        let history = Change::Replace { start: 0, end: 0, messages: self.messages().to_vec() };
        let state = self.state().entries().into_iter().map(|(key, value)| Change::State { key, value });
        call.saved.insert(0, Arc::new(json!([history].into_iter().chain(state).collect::<Vec<_>>())));
        self.core.to_builder().run(call, &cx).await
    }

    fn check(&self) -> Result<(), String> {
        if self.has_session {
            return Err("an agent in a team or tool cannot have a session: its caller saves its work".into());
        }
        self.check_price(self.limits).map_err(|error| error.to_string())
    }
}
