//! Tells the model when it is planning. The words join the history, so the cached prompt stays as it is.

use strands_core::hook::{BeforeInvocation, HookResult, Scope};
use strands_core::{Block, Hook, async_trait};

/// Names the injected text, and the state that says what the model was last told.
const KEY: &str = "planning";
const PLANNING: &str = "Plan mode is on: you can read, and run commands that change nothing. Investigate, then \
                        answer with a plan. The user will end plan mode when they want it carried out.";
const ENDED: &str = "Plan mode is off: you may make changes.";

/// Holds whether plan mode is on.
pub(super) struct Planning(pub(super) bool);

#[async_trait]
impl Hook for Planning {
    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        let (planning, state) = (self.0, cx.agent.conversation().state());
        let changed = planning != (state.get(KEY) == true);
        if changed {
            state.set(KEY, planning.into());
        }
        // Said with each prompt, since a compaction may have dropped it.
        if changed || planning && !event.input.is_empty() {
            event.input.push(Block::injected(KEY, if planning { PLANNING } else { ENDED }));
        }
        Ok(())
    }
}
