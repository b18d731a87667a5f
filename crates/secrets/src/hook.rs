//! Where masking meets the agent: tool results, what watchers are shown, and calls that carry a mask.

use std::sync::Arc;

use serde_json::Value;
use strands_core::hook::{AfterToolCall, BeforeInvocation, BeforeToolCall, HookResult, Scope};
use strands_core::{
    Access, Block, Event, FileChange, Hook, ResultBlock, Tool, ToolContext, ToolError, ToolResult,
    async_trait,
};

use super::{Masker, masks_in};

/// Masks tool results, and keeps masks from being taken for the values that they hide.
pub struct Masking(pub Masker);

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
        if let Err(ToolError(reason)) = refuse_masks(cx, &*event.tool, &event.call.input).await {
            event.cancel = Some(reason);
        }
        Ok(())
    }

    async fn after_tool_call(&self, _: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        self.0.mask_result(&mut event.result);
        Ok(())
    }
}

/// Fails if a call would put a mask where the value that it hides belongs.
pub async fn refuse_masks(cx: &ToolContext, tool: &dyn Tool, input: &Value) -> Result<(), ToolError> {
    let text = input.to_string();
    let Some(mask) = masks_in(&text).next() else { return Ok(()) };
    let harmless = match tool.access(input) {
        Access::Internal | Access::ReadFile(_) => true,
        // A file may hold such text of its own, as a page about masking does.
        Access::WriteFile(_) => tool.preview(cx, input).await.is_some_and(adds_no_mask),
        _ => false,
    };
    if harmless {
        return Ok(());
    }
    Err(ToolError(format!(
        "Error: the call did not run. `{mask}` is not real text: it hides a secret from you, and must not \
         replace it. Leave that value where it is and use `edit` on the text beside it, or refer to its \
         variable, which commands get only if the user passes it with --pass-env."
    )))
}

fn adds_no_mask(FileChange { before, after, .. }: FileChange) -> bool {
    let mut present: Vec<_> = masks_in(before.as_deref().unwrap_or_default()).collect();
    masks_in(&after)
        .all(|mask| present.iter().position(|old| *old == mask).map(|at| present.swap_remove(at)).is_some())
}

impl Masker {
    /// Masks the text and JSON of a result. Images and documents are not searched.
    pub fn mask_result(&self, result: &mut ToolResult) {
        for block in &mut result.content {
            match block {
                ResultBlock::Text(text) => _ = self.mask_string(text),
                ResultBlock::Json(json) => _ = self.mask_value(json),
                ResultBlock::Image(_) | ResultBlock::Document(_) => {}
            }
        }
    }

    /// Masks what an event shows beside a tool's result.
    pub fn mask_event(&self, event: &mut Event) {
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

    /// Masks both sides of a change.
    pub fn mask_change(&self, change: &mut FileChange) {
        change.before.iter_mut().chain([&mut change.after]).for_each(|text| _ = self.mask_string(text));
    }
}
