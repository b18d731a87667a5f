//! Tells the session's tracker when one agent's calls may write.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use strands_core::hook::{
    AfterInvocation, AfterModelCall, AfterToolCall, BeforeModelCall, BeforeToolCall, HookResult, Scope,
};
use strands_core::{Access, AgentBuilder, Block, Hook, StopReason, ToolContext, async_trait, lock};

use super::tracker::Busy;
use super::{Buffers, Tracker};
use crate::SandboxMode;
use crate::background::{self, Tasks};
use crate::services::Services;

pub(crate) struct Checkpointing {
    services: Arc<Services>,
    tracker: Arc<Tracker>,
    tasks: Arc<Tasks>,
    /// The running calls that may write, by id.
    calls: Mutex<HashMap<String, Busy>>,
    /// Held from the last reply until the hooks that end a turn have run, since they may write too.
    ending: Mutex<Option<Busy>>,
}

impl Checkpointing {
    /// Does nothing if sessions are off.
    pub(crate) fn install(agent: &mut AgentBuilder, services: &Arc<Services>, tasks: &Arc<Tasks>) {
        let Some(tracker) = services.checkpoints.clone() else { return };
        let (services, tasks) = (services.clone(), tasks.clone());
        agent.hooks.push(Arc::new(Self {
            services,
            tracker,
            tasks,
            calls: Mutex::default(),
            ending: Mutex::default(),
        }));
    }
}

#[async_trait]
impl Hook for Checkpointing {
    /// After the gate, so that a refused call costs nothing and the wait for a person counts as idle.
    fn order(&self) -> i32 {
        95
    }

    async fn before_tool_call(&self, cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        let setup = &self.services.setup;
        let read_only = setup.sandbox_mode() == SandboxMode::ReadOnly && setup.options.allow_write.is_empty();
        let is_elsewhere = !setup.options.sandbox.is_on_host();
        let access = event.tool.access(&event.call.input);
        let is_sandboxed = matches!(access, Access::Command { .. } | Access::WriteFile(_));
        if is_sandboxed && self.services.sandbox.remote().is_some() {
            self.tracker.note_outside(setup.options.sandbox.to_string());
        }
        let file = match access {
            Access::Internal | Access::ReadFile(_) | Access::Web { .. } => return Ok(()),
            _ if is_sandboxed && is_elsewhere && !setup.config.hooks.leaves_sandbox() => return Ok(()),
            _ if is_elsewhere => None,
            Access::Command { unconfined: false, .. } if read_only => return Ok(()),
            Access::WriteFile(path) => self.services.sandbox.resolve(&path).ok(),
            Access::Command { .. } | Access::External => None,
        };
        if let Some((buffers, path)) = Buffers::of(&self.services).zip(file.as_ref())
            && path.starts_with(&setup.host.workspace)
            && let Some(text) = buffers.unsaved(path).await
            // A call that is going to fail must leave the file alone.
            && event.tool.preview(cx, &event.call.input).await.is_some()
            && let Err(error) = self.tracker.between_checkpoints(buffers.save(path, text)).await
        {
            self.services
                .link
                .warn(format!("a rewind will lose the unsaved text of `{}`: {error}", path.display()));
        }
        let busy = self.tracker.before_write(setup, file).await;
        lock(&self.calls).insert(cx.tool_use_id.clone(), busy);
        Ok(())
    }

    async fn after_tool_call(&self, cx: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        // A background task comes here twice: when it is started, and when it ends.
        if !background::is_receipt(&event.result) {
            lock(&self.calls).remove(&cx.tool_use_id);
        }
        Ok(())
    }

    async fn before_model_call(&self, _: &mut Scope<'_>, _: &mut BeforeModelCall) -> HookResult {
        lock(&self.ending).take();
        Ok(())
    }

    async fn after_model_call(&self, _: &mut Scope<'_>, event: &mut AfterModelCall) -> HookResult {
        let answered = event.result.as_ref().is_ok_and(|reply| {
            reply.stop_reason == StopReason::EndTurn
                && !reply.content.iter().any(|block| matches!(block, Block::ToolUse(_)))
        });
        let setup = &self.services.setup;
        let reaches_host = setup.options.sandbox.is_on_host() || setup.config.hooks.leaves_sandbox();
        let busy = match (answered, setup.config.hooks.ends_turns() && reaches_host) {
            (true, true) => Some(self.tracker.before_write(setup, None).await),
            _ => answered.then(|| self.tracker.busy()),
        };
        *lock(&self.ending) = busy;
        Ok(())
    }

    async fn after_invocation(&self, _: &mut Scope<'_>, _: &mut AfterInvocation) -> HookResult {
        lock(&self.ending).take();
        // Calls that were abandoned, as by code that timed out, never report their end.
        if !self.tasks.any_undelivered() {
            lock(&self.calls).clear();
        }
        Ok(())
    }
}
