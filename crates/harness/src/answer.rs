//! Asks once more when a model ends its turn without a word, as some do after a tool result.

use strands_core::hook::{AfterInvocation, HookResult, Scope};
use strands_core::{Block, Hook, StopReason, async_trait};

const SOURCE: &str = "answer";
const REMINDER: &str = "Your last reply was empty. Go on with the task, or give your final answer.";

pub(crate) struct InsistOnAnswer;

#[async_trait]
impl Hook for InsistOnAnswer {
    /// After the hooks that may have something better to go on with.
    fn order(&self) -> i32 {
        100
    }

    async fn after_invocation(&self, cx: &mut Scope<'_>, event: &mut AfterInvocation) -> HookResult {
        let silent = event.outcome.stop_reason == StopReason::EndTurn && event.outcome.text.trim().is_empty();
        // Other hooks add blocks and a reply may hold only reasoning, so the reminder need not be the last.
        let recent =
            cx.agent.conversation().messages().iter().rev().flat_map(|message| message.content.iter().rev());
        let reminded = recent
            .take_while(|block| !matches!(block, Block::Text(_) | Block::ToolResult(_)))
            .any(|block| matches!(block, Block::Injected { source, .. } if source == SOURCE));
        if silent && !reminded && event.resume.is_none() {
            event.resume = Some(vec![Block::injected(SOURCE, REMINDER)]);
        }
        Ok(())
    }
}
