//! Policies that allow, change, guide or stop what an agent does, and the person whom they can ask.

use std::sync::Arc;

use async_trait::async_trait;

use crate::hook::{
    AfterModelCall, AfterToolCall, BeforeInvocation, BeforeModelCall, BeforeToolCall, HookResult, Scope,
};
use crate::text::error_chain;
use crate::{Access, Block, BoxError, FileChange, Hook, Message, ToolContext, ToolUse, Unanswered, is_yes};

/// A named policy. Every check is optional; to transform something, edit the event and proceed.
#[allow(unused_variables)]
#[async_trait]
pub trait Intervention: Send + Sync {
    /// Shown to the model beside guidance.
    fn name(&self) -> &str;

    /// What a failure of this policy means.
    fn on_error(&self) -> OnError {
        OnError::Throw
    }

    /// May deny or guide.
    async fn before_invocation(&self, event: &mut BeforeInvocation) -> Result<Decision, BoxError> {
        Ok(Decision::Proceed)
    }

    /// May deny, or guide with a message that the model reads next.
    async fn before_model_call(&self, cx: &Scope<'_>) -> Result<Decision, BoxError> {
        Ok(Decision::Proceed)
    }

    /// May guide, which discards the reply and asks again.
    async fn after_model_call(&self, event: &mut AfterModelCall) -> Result<Decision, BoxError> {
        Ok(Decision::Proceed)
    }

    /// May deny, guide or ask a person.
    async fn before_tool_call(
        &self,
        cx: &ToolContext,
        event: &mut BeforeToolCall,
    ) -> Result<Decision, BoxError> {
        Ok(Decision::Proceed)
    }

    /// Asks about a call for which this policy said [`Decision::Confirm`], once every policy has passed it.
    /// By default the invocation pauses, and `true`, `"y"` or `"yes"` agree. An [`Approver`] takes its place.
    async fn confirm(&self, cx: &ToolContext, call: &ToolUse, prompt: &str) -> Result<bool, BoxError> {
        Ok(is_yes(&cx.interrupt(self.name(), prompt)?))
    }

    /// May only transform the result.
    async fn after_tool_call(&self, cx: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        Ok(())
    }
}

/// A policy's verdict.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Decision {
    /// No objection.
    Proceed,
    /// Stop, with this reason. Later policies are skipped.
    Deny(String),
    /// Have the model think again, with this feedback.
    Guide(String),
    /// Go on only if a person agrees, for this reason. Anywhere but before a tool call, it denies.
    Confirm(String),
}

/// What happens when a policy itself fails.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum OnError {
    /// It fails as a hook does.
    Throw,
    /// The policy is passed over.
    Proceed,
    /// The policy denies.
    Deny,
}

/// A way to ask a person.
#[async_trait]
pub trait Approver: Send + Sync {
    /// Waits for the answer. Dropping the future withdraws the question.
    async fn approve(&self, request: ApprovalRequest) -> Approval;
}

/// A tool call that needs a person's consent.
#[derive(Debug, Clone, PartialEq)]
pub struct ApprovalRequest {
    /// Exactly what will run.
    pub call: ToolUse,
    /// What it would touch.
    pub access: Access,
    /// What it would do to a file.
    pub preview: Option<FileChange>,
    /// The name of each policy that asks, and its reason.
    pub reasons: Vec<(String, String)>,
}

/// A person's answer.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Approval {
    /// The call may run.
    Allow,
    /// With the reason that the model is given.
    Deny(String),
}

/// Policies in the order in which they are consulted, as one hook.
///
/// A person is asked at most once for a call, after every policy has passed it and made its changes, so an
/// approval covers exactly what runs. With no approver, each policy asks in its own way.
pub struct Interventions {
    /// The policies.
    pub handlers: Vec<Arc<dyn Intervention>>,
    /// Who is asked for all of them at once.
    pub approver: Option<Arc<dyn Approver>>,
}

/// The decisions of all policies at one point.
#[derive(Default)]
struct Verdict<'a> {
    denial: Option<String>,
    guidance: Vec<String>,
    confirmations: Vec<(&'a dyn Intervention, String)>,
}

/// Consults each policy until one denies. A macro, because the checks borrow their events differently.
macro_rules! consult {
    ($self:ident, $handler:ident => $check:expr) => {{
        let mut verdict = Verdict::default();
        for $handler in &$self.handlers {
            verdict.add(&**$handler, $check.await)?;
            if verdict.denial.is_some() {
                break;
            }
        }
        verdict
    }};
}

#[async_trait]
impl Hook for Interventions {
    /// Late, so that policies judge a call as other hooks left it.
    fn order(&self) -> i32 {
        90
    }

    async fn before_invocation(&self, _: &mut Scope<'_>, event: &mut BeforeInvocation) -> HookResult {
        let verdict = consult!(self, handler => handler.before_invocation(event));
        event.cancel = verdict.refusal().or_else(|| verdict.unconfirmed()).or(event.cancel.take());
        Ok(())
    }

    async fn before_model_call(&self, cx: &mut Scope<'_>, event: &mut BeforeModelCall) -> HookResult {
        let verdict = consult!(self, handler => handler.before_model_call(cx));
        match verdict.denial.clone().or_else(|| verdict.unconfirmed()) {
            Some(denial) => event.cancel = Some(denial),
            None => verdict.send_guidance(cx).await?,
        }
        Ok(())
    }

    async fn after_model_call(&self, cx: &mut Scope<'_>, event: &mut AfterModelCall) -> HookResult {
        let verdict = consult!(self, handler => handler.after_model_call(event));
        if let Some(denial) = verdict.denial.clone().or_else(|| verdict.unconfirmed()) {
            return Err(denial.into());
        }
        event.retry |= !verdict.guidance.is_empty();
        verdict.send_guidance(cx).await
    }

    async fn before_tool_call(&self, cx: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        let verdict = consult!(self, handler => handler.before_tool_call(cx, event));
        if let Some(refusal) = verdict.refusal() {
            event.cancel = Some(refusal);
        } else if !verdict.confirmations.is_empty() {
            let Some(approver) = &self.approver else {
                event.cancel = verdict.confirm(cx, &event.call).await?;
                return Ok(());
            };
            let request = ApprovalRequest {
                call: event.call.clone(),
                access: event.tool.access(&event.call.input),
                preview: event.tool.preview(cx, &event.call.input).await,
                reasons: verdict.confirmations.into_iter().map(|(by, why)| (by.name().into(), why)).collect(),
            };
            if let Approval::Deny(reason) = approver.approve(request).await {
                event.cancel = Some(format!("CONFIRMATION_FAILED: {reason}"));
            }
        }
        Ok(())
    }

    async fn after_tool_call(&self, cx: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        for handler in &self.handlers {
            let result = handler.after_tool_call(cx, event).await;
            if handler.on_error() != OnError::Proceed {
                result?;
            }
        }
        Ok(())
    }
}

impl<'a> Verdict<'a> {
    fn add(&mut self, handler: &'a dyn Intervention, decision: Result<Decision, BoxError>) -> HookResult {
        let name = handler.name();
        let decision = decision.or_else(|error| match handler.on_error() {
            OnError::Throw => Err(error),
            OnError::Proceed => Ok(Decision::Proceed),
            OnError::Deny => Ok(Decision::Deny(format!("{name} failed: {}", error_chain(&*error)))),
        })?;
        match decision {
            Decision::Proceed => {}
            Decision::Deny(reason) => self.denial = Some(format!("DENIED: {reason}")),
            Decision::Guide(feedback) => self.guidance.push(format!("[{name}] {feedback}")),
            Decision::Confirm(reason) => self.confirmations.push((handler, reason)),
        }
        Ok(())
    }

    fn refusal(&self) -> Option<String> {
        let guided =
            || (!self.guidance.is_empty()).then(|| format!("GUIDANCE: {}", self.guidance.join("\n")));
        self.denial.clone().or_else(guided)
    }

    fn unconfirmed(&self) -> Option<String> {
        self.confirmations.first().map(|(_, reason)| format!("CONFIRMATION_FAILED: {reason}"))
    }

    /// Lets each policy ask, and gives the first refusal.
    async fn confirm(&self, cx: &ToolContext, call: &ToolUse) -> Result<Option<String>, BoxError> {
        for (handler, prompt) in &self.confirmations {
            let note = match handler.confirm(cx, call, prompt).await {
                Ok(true) => continue,
                Ok(false) => "",
                Err(error) if error.downcast_ref() == Some(&Unanswered::CannotPause) => {
                    " (there is nobody to ask)"
                }
                Err(error) => return Err(error),
            };
            return Ok(Some(format!("CONFIRMATION_FAILED: {prompt}{note}")));
        }
        Ok(None)
    }

    async fn send_guidance(&self, cx: &mut Scope<'_>) -> HookResult {
        let guidance = Block::injected("guidance", self.guidance.join("\n"));
        Ok(cx.agent.append(Message::user(vec![guidance]), cx.run).await?)
    }
}
