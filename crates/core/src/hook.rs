//! Points in the loop where other code can look and step in.
//!
//! An invocation runs `before_invocation`, then for each turn `before_model_call`, `after_model_call`,
//! `before_tools`, `before_tool_call` and `after_tool_call` for each call, and `after_tools`; then
//! `after_invocation`. Hooks run by ascending [`Hook::order`]. Ties go by registration, reversed for the
//! `after_` points.

use std::sync::Arc;

use async_trait::async_trait;

use crate::{
    Agent, Block, BoxError, Message, ModelError, Outcome, Reply, Run, Tool, ToolContext, ToolResult, ToolUse,
};

/// What a hook returns. An error ends the invocation; around a tool call, it fails only that call.
pub type HookResult = Result<(), BoxError>;

/// Code that runs at points in the loop. Every method is optional.
#[allow(unused_variables)]
#[async_trait]
pub trait Hook: Send + Sync {
    /// Lower runs earlier.
    fn order(&self) -> i32 {
        0
    }

    /// Before the input joins the history.
    async fn before_invocation(&self, cx: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        Ok(())
    }

    /// After the loop appended a message.
    async fn message_added(&self, cx: &mut Scope<'_>, message: &Message) -> HookResult {
        Ok(())
    }

    /// Before each attempt at a model call. The place to compact or to add a reminder.
    async fn before_model_call(&self, cx: &mut Scope<'_>, event: &mut BeforeModelCall) -> HookResult {
        Ok(())
    }

    /// After each attempt at a model call, before its reply joins the history.
    async fn after_model_call(&self, cx: &mut Scope<'_>, event: &mut AfterModelCall) -> HookResult {
        Ok(())
    }

    /// Before any call of a reply runs.
    async fn before_tools(&self, cx: &mut Scope<'_>, event: &mut BeforeTools<'_>) -> HookResult {
        Ok(())
    }

    /// Before each tool call, whoever makes it.
    async fn before_tool_call(&self, cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        Ok(())
    }

    /// After each tool call, before its result is recorded or shown.
    async fn after_tool_call(&self, cx: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        Ok(())
    }

    /// After every call of a reply has its result in the history, or one of them has paused the invocation.
    async fn after_tools(&self, cx: &mut Scope<'_>, event: &mut AfterTools) -> HookResult {
        Ok(())
    }

    /// After the loop stopped without an error.
    async fn after_invocation(&self, cx: &mut Scope<'_>, event: &mut AfterInvocation) -> HookResult {
        Ok(())
    }
}

/// What a hook can reach between tool calls.
pub struct Scope<'a> {
    /// The agent, with its conversation.
    pub agent: &'a mut Agent,
    /// The invocation.
    pub run: &'a Run,
}

/// See [`Hook::before_invocation`].
pub struct BeforeInvocation {
    /// The user's message. It is empty when a paused invocation goes on.
    pub input: Vec<Block>,
    /// Set to answer with this text and call no model.
    pub cancel: Option<String>,
}

/// See [`Hook::before_model_call`].
pub struct BeforeModelCall {
    /// Set to answer with this text and call no model.
    pub cancel: Option<String>,
}

/// See [`Hook::after_model_call`].
pub struct AfterModelCall {
    /// The reply or the failure. A hook may replace it.
    pub result: Result<Reply, ModelError>,
    /// How many times hooks have already had this call repeated.
    pub repeats: u32,
    /// Set to discard the result and call again at once, unless a hook answered in the model's place.
    pub retry: bool,
}

/// See [`Hook::before_tools`].
pub struct BeforeTools<'a> {
    /// The calls that have yet to run.
    pub calls: &'a [ToolUse],
    /// Set to fail every call with this text.
    pub cancel: Option<String>,
}

/// See [`Hook::before_tool_call`].
pub struct BeforeToolCall {
    /// Changes reach the tool and later hooks, not the history.
    pub call: ToolUse,
    /// The tool that will run. A hook may put another in its place.
    pub tool: Arc<dyn Tool>,
    /// Set to fail the call with this text. Later hooks are skipped.
    pub cancel: Option<String>,
}

/// See [`Hook::after_tool_call`].
pub struct AfterToolCall<'a> {
    /// The call as it ran.
    pub call: &'a ToolUse,
    /// What the model will read.
    pub result: ToolResult,
    /// Set to discard the result and make the call again.
    pub retry: bool,
}

/// See [`Hook::after_tools`].
pub struct AfterTools {
    /// Set to answer with this text instead of calling the model again.
    pub end_turn: Option<String>,
}

/// See [`Hook::after_invocation`].
pub struct AfterInvocation {
    /// What the caller will get.
    pub outcome: Outcome,
    /// Set to go on with this input, under the same limits. With no blocks, the history is the input.
    pub resume: Option<Vec<Block>>,
}

/// The hooks of an agent, in both running orders.
#[derive(Clone, Default)]
pub(crate) struct Hooks {
    pub(crate) before: Vec<Arc<dyn Hook>>,
    pub(crate) after: Vec<Arc<dyn Hook>>,
}

impl Hooks {
    pub(crate) fn new(mut before: Vec<Arc<dyn Hook>>) -> Self {
        let mut after: Vec<_> = before.iter().rev().cloned().collect();
        before.sort_by_key(|hook| hook.order());
        after.sort_by_key(|hook| hook.order());
        Self { before, after }
    }
}
