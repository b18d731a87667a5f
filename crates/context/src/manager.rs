//! The hook that applies a policy.
//!
//! A large tool result is cut before it joins the history. The history itself changes only in a compaction,
//! so between two of them each request extends the last, and a step costs one comparison.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use strands_core::hook::{AfterModelCall, AfterToolCall, BeforeModelCall, HookResult, Scope};
use strands_core::{
    Agent, AgentBuilder, AgentError, Block, Event, Hook, Message, Model, ModelErrorKind, Run, ToolContext,
    async_trait, lock,
};

use crate::compact::{Removal, Space};
use crate::offload::{Offloader, Part, text_tokens};
use crate::policy::KEEP;
use crate::{ContextPolicy, Keep, Mask, READ_IN_ORDER, Reminder, Stash, StashUse, agentic, retrieve};

/// What stays in each attempt to recover from an overflow. After the last, the error stands.
const RECOVERY: [Keep; 3] = [KEEP, Keep::Messages(0), Keep::Nothing];

/// What a compaction that the user asked for did.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Compaction {
    /// How many messages were summarized. 0 if the conversation is too short.
    pub messages: usize,
    /// The size of the next request as it would have been.
    pub tokens_before: u64,
    /// An estimate, until the provider has counted the next request.
    pub tokens_after: u64,
}

struct ContextManager {
    policy: ContextPolicy,
    offloader: Offloader,
    /// A compaction that failed or gained too little is not tried again below this size.
    next_attempt: AtomicU64,
    requests: agentic::Queue,
    /// The tenth of the window that the model last heard of.
    reported_tenth: AtomicU64,
    unsummarized_hint: &'static str,
}

/// Context management for the agents of one session.
pub struct Context {
    /// What is done, and when.
    pub policy: ContextPolicy,
    /// Where removed content is kept.
    pub stash: Arc<Stash>,
    /// Applied to what is stashed.
    pub mask: Mask,
    /// What is said again after a compaction.
    pub reminders: &'static [Reminder],
    /// The hint for a user whose conversation overflowed and could not be summarized.
    pub unsummarized_hint: &'static str,
}

impl Context {
    /// Gives the agent the context manager and its tools.
    pub fn install(&self, agent: &mut AgentBuilder) {
        let Self { policy, unsummarized_hint, .. } = *self;
        if policy.is_off() {
            return;
        }
        let requests = agentic::Queue::default();
        if policy.stash == StashUse::Retrievable {
            agent.tools.push(Arc::new(retrieve::Retrieve::new(self.stash.clone())));
        }
        if policy.agentic {
            agentic::install(agent, &requests, &self.mask);
        }
        let (offloader, next_attempt, reported_tenth) = (self.offloader(), 0.into(), u64::MAX.into());
        let manager =
            ContextManager { policy, offloader, next_attempt, requests, reported_tenth, unsummarized_hint };
        agent.hooks.push(Arc::new(manager));
    }

    /// Summarizes all but the newest `keep` messages now, whatever the policy. `None` if it was cancelled.
    pub async fn compact(
        &self,
        agent: &mut Agent,
        keep: Option<usize>,
        run: &Run,
    ) -> Result<Option<Compaction>, AgentError> {
        agent.close_interrupted_calls(run).await?;
        let Some(window) =
            run.cancel.run_until_cancelled(agent.model().context_window()).await.transpose()?
        else {
            return Ok(None);
        };
        let removal = Removal::new(true, keep.map_or(KEEP, Keep::Messages));
        let (tokens_before, space) = (agent.context_tokens(), Space::new(agent, window));
        let messages = self.offloader().remove_messages(agent, run, removal, space).await?;
        if messages == 0 && run.cancel.is_cancelled() {
            return Ok(None);
        }
        run.emit(Event::ContextUsed { tokens: agent.context_tokens(), window });
        Ok(Some(Compaction { messages, tokens_before, tokens_after: agent.context_tokens() }))
    }

    fn offloader(&self) -> Offloader {
        let stash = (!self.policy.is_off() && self.policy.stash != StashUse::Off).then(|| self.stash.clone());
        Offloader { stash, mask: self.mask.clone(), reminders: self.reminders }
    }
}

/// The model's window. If it cannot be had, the model call reports why, or is retried.
pub async fn window_of(model: &dyn Model, run: &Run) -> Option<u64> {
    run.cancel.run_until_cancelled(model.context_window()).await?.ok()
}

#[async_trait]
impl Hook for ContextManager {
    /// After secrets are masked in a result, and after other hooks have added to the history.
    fn order(&self) -> i32 {
        50
    }

    async fn before_model_call(&self, cx: &mut Scope<'_>, _: &mut BeforeModelCall) -> HookResult {
        let Some(window) = window_of(&**cx.agent.model(), cx.run).await else { return Ok(()) };
        if self.policy.drops_stale_results {
            survive(self.offloader.drop_stale_results(cx.agent, cx.run).await, cx.run)?;
        }
        let outcomes = self.serve_requests(cx, window).await?;
        let limit = self.policy.compacts_at(window);
        let tokens = cx.agent.context_tokens();
        if tokens < limit {
            self.next_attempt.store(0, Relaxed);
        } else if self.policy.compacts() && tokens >= self.next_attempt.load(Relaxed) {
            let keep = self.policy.summarizing.map(|summarizing| summarizing.keep).or(self.policy.dropping);
            let space = Space::new(cx.agent, window);
            let changed = survive(self.shrink(cx, keep.unwrap_or(KEEP), space).await, cx.run)?;
            let tokens = cx.agent.context_tokens();
            if changed != Some(false) {
                self.next_attempt.store(tokens.saturating_add(limit / 20), Relaxed);
            }
            cx.run.emit(Event::ContextUsed { tokens, window });
        }
        if self.policy.agentic {
            self.report(cx, window, &outcomes).await?;
        }
        Ok(())
    }

    async fn after_model_call(&self, cx: &mut Scope<'_>, event: &mut AfterModelCall) -> HookResult {
        let error = match &mut event.result {
            Err(error) if error.kind == ModelErrorKind::Overflow && self.policy.compacts() => error,
            _ => return Ok(()),
        };
        let window = window_of(&**cx.agent.model(), cx.run).await.unwrap_or(u64::MAX);
        let mut cause = "nothing more can be removed".to_owned();
        let mut hint =
            "send a shorter request, use fewer tools or skills, or choose a model with a larger window";
        for &keep in RECOVERY.iter().skip(event.repeats as usize) {
            match self.shrink(cx, keep, Space::after_overflow(cx.agent, window)).await {
                Ok(false) if !cx.run.cancel.is_cancelled() => {}
                Ok(_) => {
                    event.retry = true;
                    return Ok(());
                }
                Err(AgentError::Model(failure)) => {
                    cause = format!("summarizing it failed ({failure})");
                    hint = self.unsummarized_hint;
                    break;
                }
                Err(other) => return Err(other.into()),
            }
        }
        error.message = format!("the conversation does not fit the model's window, and {cause}: {error}");
        error.hint = Some(hint.into());
        Ok(())
    }

    async fn after_tool_call(&self, cx: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        let for_model = !cx.nested && !READ_IN_ORDER.contains(&event.call.name.as_str());
        let Some(offloading) = self.policy.offloading.filter(|_| for_model) else { return Ok(()) };
        let (above, preview) = offloading.in_window(window_of(&*cx.model, &cx.run).await.unwrap_or(u64::MAX));
        if text_tokens(&event.result) > above {
            match self.offloader.shorten(&event.result, preview, Part::Ends).await {
                Ok(shorter) => event.result = shorter,
                Err(error) => {
                    let text =
                        format!("a large result stays in the context, since it cannot be stashed: {error}");
                    cx.run.emit(Event::Warning { text });
                }
            }
        }
        Ok(())
    }
}

impl ContextManager {
    /// Removes older messages, then cuts results if that was not enough. Says whether anything changed.
    async fn shrink(&self, cx: &mut Scope<'_>, keep: Keep, space: Space) -> Result<bool, AgentError> {
        let removal = Removal::new(self.policy.summarizing.is_some(), keep);
        let removed = self.offloader.remove_messages(cx.agent, cx.run, removal, space).await?;
        let cut =
            !cx.run.cancel.is_cancelled() && self.offloader.fit_results(cx.agent, cx.run, space).await?;
        Ok(removed > 0 || cut)
    }

    /// Makes the removals that the model asked for, and returns a line on each.
    async fn serve_requests(&self, cx: &mut Scope<'_>, window: u64) -> Result<String, AgentError> {
        let requests = std::mem::take(&mut *lock(&self.requests));
        let mut outcomes = String::new();
        for removal in requests {
            let space = Space::new(cx.agent, window);
            let removed = self.offloader.remove_messages(cx.agent, cx.run, removal, space).await;
            outcomes += &match survive(removed, cx.run)? {
                None => "That failed, and nothing was removed.\n".to_owned(),
                Some(0) => {
                    "Nothing was removed: the messages are recent, pinned or of another type.\n".to_owned()
                }
                Some(count) => format!(
                    "{} {count} messages.\n",
                    if removal.summarize { "Summarized" } else { "Dropped" }
                ),
            };
        }
        Ok(outcomes)
    }

    /// Tells the model how full its window is. Each report stays in the history, so one comes only with news.
    async fn report(&self, cx: &mut Scope<'_>, window: u64, outcomes: &str) -> Result<(), AgentError> {
        let (tokens, count) = (cx.agent.context_tokens(), cx.agent.conversation().messages().len());
        let percent = tokens.saturating_mul(100) / window.max(1);
        if self.reported_tenth.swap(percent / 10, Relaxed) == percent / 10 && outcomes.is_empty() {
            return Ok(());
        }
        let usage = format!("{tokens} of {window} tokens used ({percent}%), in {count} messages.");
        let status = format!("<context-status>\n{outcomes}{usage}\n</context-status>");
        cx.agent.append(Message::user(vec![Block::injected("context", status)]), cx.run).await
    }
}

/// Turns a failed summary or stash into a warning: the history is whole, and may still fit.
fn survive<T>(result: Result<T, AgentError>, run: &Run) -> Result<Option<T>, AgentError> {
    match result {
        Err(error @ (AgentError::Model(_) | AgentError::Hook(_))) => {
            run.emit(Event::Warning { text: format!("the conversation was not compacted: {error}") });
            Ok(None)
        }
        other => other.map(Some),
    }
}
