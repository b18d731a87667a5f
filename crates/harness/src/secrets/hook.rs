//! Where masking meets the agent: tool results, what watchers are shown, and calls that carry a mask.

use std::sync::Arc;

use strands_core::hook::{AfterToolCall, BeforeInvocation, BeforeToolCall, HookResult, Scope};
use strands_core::{
    Access, Block, Event, FileChange, Hook, ResultBlock, ToolContext, ToolResult, async_trait,
};

use super::{Secrets, masks_in};
use crate::Update;

/// Masks tool results, and keeps masks from being taken for the values that they hide.
pub(crate) struct Masking(pub(crate) Arc<Secrets>);

#[async_trait]
impl Hook for Masking {
    /// After the hooks that add files' text to a prompt.
    fn order(&self) -> i32 {
        10
    }

    async fn before_invocation(&self, _: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        for block in &mut event.input {
            if let Block::Injected { text, .. } = block {
                self.0.mask_string(text);
            }
        }
        Ok(())
    }

    async fn before_tool_call(&self, cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        let input = event.call.input.to_string();
        let Some(mask) = masks_in(&input).next() else { return Ok(()) };
        let harmless = match event.tool.access(&event.call.input) {
            Access::Internal | Access::ReadFile(_) => true,
            // A file may hold such text of its own, as a page about masking does.
            Access::WriteFile(_) => event.tool.preview(cx, &event.call.input).await.is_some_and(adds_no_mask),
            _ => false,
        };
        if !harmless {
            event.cancel = Some(format!(
                "Error: the call did not run. `{mask}` is not real text: it hides a secret from you, and must not \
                 replace it. Leave that value where it is and use `edit` on the text beside it, or refer to its \
                 variable, which commands get only if the user passes it with --pass-env."
            ));
        }
        Ok(())
    }

    async fn after_tool_call(&self, _: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        self.0.mask_result(&mut event.result);
        Ok(())
    }
}

fn adds_no_mask(FileChange { before, after, .. }: FileChange) -> bool {
    let mut present: Vec<_> = masks_in(before.as_deref().unwrap_or_default()).collect();
    masks_in(&after)
        .all(|mask| present.iter().position(|old| *old == mask).map(|at| present.swap_remove(at)).is_some())
}

impl Secrets {
    pub(crate) fn mask_result(&self, result: &mut ToolResult) {
        for block in &mut result.content {
            match block {
                ResultBlock::Text(text) => _ = self.mask_string(text),
                ResultBlock::Json(json) => _ = self.mask_value(json),
                ResultBlock::Image(_) | ResultBlock::Document(_) => {}
            }
        }
    }

    /// Masks what reaches a front end without having been a tool's result.
    pub(crate) fn mask_update(&self, update: &mut Update) {
        match update {
            Update::Event(event) => self.mask_event(event),
            Update::ApprovalRequested { request, .. } => {
                request.preview.iter_mut().for_each(|change| self.mask_change(change));
            }
            _ => {}
        }
    }

    fn mask_event(&self, event: &mut Event) {
        match event {
            Event::ToolOutput { text, .. }
            | Event::Notice { text }
            | Event::Warning { text }
            | Event::Retrying { reason: text, .. } => _ = self.mask_string(text),
            Event::ToolFinished { change: Some(change), .. } => self.mask_change(Arc::make_mut(change)),
            Event::Nested { event, .. } => self.mask_event(event),
            _ => {}
        }
    }

    fn mask_change(&self, change: &mut FileChange) {
        change.before.iter_mut().chain([&mut change.after]).for_each(|text| _ = self.mask_string(text));
    }
}
