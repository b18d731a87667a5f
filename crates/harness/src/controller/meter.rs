//! Follows a session's events, to know its size and its spending while the agent is busy.

use std::sync::Mutex;

use strands_core::{Agent, Event, Spend, lock};

#[derive(Default)]
pub(crate) struct Meter(Mutex<Reading>);

#[derive(Clone, Copy, Default)]
pub(crate) struct Reading {
    pub(crate) tokens: u64,
    pub(crate) messages: usize,
    /// Spent and not yet in the session's total. A detached task adds to it after its turn has ended.
    pub(crate) unbilled: Spend,
}

impl Meter {
    pub(crate) fn read(&self) -> Reading {
        *lock(&self.0)
    }

    pub(super) fn observe(&self, event: &Event) {
        match event {
            Event::Spent(spend) => lock(&self.0).unbilled += *spend,
            Event::ContextUsed { tokens, .. } => lock(&self.0).tokens = *tokens,
            Event::MessageAdded { .. } => lock(&self.0).messages += 1,
            _ => {}
        }
    }

    pub(super) fn measure(&self, agent: &Agent) {
        let mut reading = lock(&self.0);
        (reading.tokens, reading.messages) = (agent.context_tokens(), agent.conversation().messages().len());
    }

    pub(super) fn take_spend(&self) -> Spend {
        std::mem::take(&mut lock(&self.0).unbilled)
    }
}
