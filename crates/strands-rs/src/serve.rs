//! An agent behind a URL, and a client for other agents there. An [`Agent`] is a [`Session`].

use strands_core::text::error_chain;
use strands_core::{Spend, async_trait};
pub use strands_serve::*;

use crate::{Agent, AgentResult, Error, Invocation};

#[async_trait]
impl Session for Agent {
    fn describe(&self) -> Description {
        let tools = self.tools().iter().map(|tool| (tool.name.clone(), tool.description.clone())).collect();
        Description { name: self.name().to_owned(), description: self.description.clone(), tools }
    }

    async fn turn(&mut self, Turn { start, events, cancel, trace, .. }: Turn) -> Result<Ending, Fault> {
        let invocation = Invocation::new(self, start).cancel_on(&cancel).on_event(move |event| events(event));
        let invocation = trace.into_iter().fold(invocation.relayed(), Invocation::in_trace);
        let AgentResult { text, stop_reason, interrupts, usage, cost, .. } =
            invocation.await.map_err(fault)?;
        Ok(Ending { text, stop_reason, interrupts, spend: Spend { usage, cost } })
    }

    async fn dismiss(&mut self) -> Result<(), Fault> {
        self.dismiss_interrupts().await.map_err(fault)
    }

    fn is_mid_turn(&self) -> bool {
        !self.has_session && !self.interrupts().is_empty()
    }
}

fn fault(error: Error) -> Fault {
    match error {
        Error::Interrupt(cause) => Fault::Conflict(cause),
        other => Fault::Failed(error_chain(&other)),
    }
}
