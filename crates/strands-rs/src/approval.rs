//! Human in the loop: the policy that has a person approve tool calls.

use std::io::{self, Write};
use std::sync::Arc;

use futures_util::future::BoxFuture;
use serde_json::{Map, Value, json};
use strands_core::hook::{AfterToolCall, BeforeToolCall, HookResult};
use strands_core::text::spelled_out;
use strands_core::{
    Access, BoxError, Classifier, Decision, Intervention, ToolContext, ToolUse, async_trait, is_yes,
};

const TRUSTED: &str = "hitl:trusted_tools";
/// The prompt of each call that is being asked about, by its id.
const ASKING: &str = "hitl:asking";

type Ask = Arc<dyn Fn(Question) -> BoxFuture<'static, Value> + Send + Sync>;

/// Has a person approve tool calls. By default it pauses the invocation for every one.
///
/// The first of these that applies decides:
///
/// 1. A tool that is listed as `!name` asks, and can never be trusted.
/// 2. A tool that is trusted, listed by name or `*`, or [internal](Access::Internal) runs.
/// 3. The classifier says. If it fails, the call asks.
/// 4. The call asks.
///
/// `true`, `"y"` and `"yes"` approve. Any other answer refuses, and the model is told so.
#[derive(Clone, Default)]
#[must_use]
pub struct HumanInTheLoop {
    allowed: Vec<String>,
    classifier: Option<Arc<dyn Classifier>>,
    trust: bool,
    ask: Option<Ask>,
}

/// What [`HumanInTheLoop::ask`] puts to a person.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Question {
    /// One line that names the call, and is safe to show in a terminal.
    pub prompt: String,
    /// Exactly what will run.
    pub call: ToolUse,
    /// Whether `"t"` or `"trust"` would approve this call and the tool's later ones.
    pub can_trust: bool,
}

impl HumanInTheLoop {
    /// A policy that asks about every call.
    pub fn new() -> Self {
        Self::default()
    }

    /// Lists tools that run unasked: names, or `*` for all. `!name` always asks.
    ///
    /// If a `!name` is none of the agent's tools, neither `*` nor the classifier passes a call.
    pub fn allowed_tools(mut self, names: impl IntoIterator<Item = impl Into<String>>) -> Self {
        self.allowed.extend(names.into_iter().map(|name| name.into().split_whitespace().collect()));
        self
    }

    /// Lets a classifier pass the calls of tools that are not listed.
    pub fn classifier(self, classifier: impl Classifier + 'static) -> Self {
        Self { classifier: Some(Arc::new(classifier)), ..self }
    }

    /// Lets `"t"` or `"trust"` approve a tool for the rest of the conversation.
    pub fn enable_trust(self) -> Self {
        Self { trust: true, ..self }
    }

    /// Waits for `ask` instead of pausing. This also works for nested calls, which cannot pause.
    pub fn ask<F>(self, ask: impl Fn(Question) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output: Into<Value>> + Send + 'static,
    {
        let ask = move |question| {
            let answer = ask(question);
            Box::pin(async move { answer.await.into() }) as _
        };
        Self { ask: Some(Arc::new(ask)), ..self }
    }

    /// Asks on standard error and reads the answer from standard input. The end of input refuses.
    pub fn ask_on_terminal(self) -> Self {
        self.ask(|Question { prompt, can_trust, .. }| async move {
            let read = move || {
                // Held while asking, so that calls that run together take turns.
                let mut lines = io::stdin().lines();
                write!(io::stderr(), "{prompt} [y/n{}] ", if can_trust { "/t" } else { "" }).ok()?;
                lines.next()?.ok()
            };
            tokio::task::spawn_blocking(read).await.ok().flatten()
        })
    }

    fn is_negated(&self, tool: &str) -> bool {
        self.allowed
            .iter()
            .any(|entry| entry.strip_prefix('!').is_some_and(|name| name == tool || name == "*"))
    }

    fn stray_negation(&self, cx: &ToolContext) -> Option<&str> {
        let mut negated = self.allowed.iter().filter_map(|entry| entry.strip_prefix('!'));
        negated.find(|name| *name != "*" && cx.tools().iter().all(|tool| tool.spec().name != *name))
    }

    /// What to add to the question, or `None` if the call needs none.
    async fn objection(&self, cx: &ToolContext, event: &BeforeToolCall) -> Option<String> {
        let tool = &event.call.name;
        let is_trusted =
            || cx.state.get(TRUSTED).as_array().is_some_and(|tools| tools.contains(&json!(tool)));
        let passes = self.trust && is_trusted()
            || self.allowed.contains(tool)
            || event.tool.access(&event.call.input) == Access::Internal;
        let passes_all = self.allowed.iter().any(|entry| entry == "*");
        // A misspelt name would otherwise let the very tool that it was meant to guard run unasked.
        if let Some(name) = self.stray_negation(cx).filter(|_| !passes) {
            return Some(format!(" (`!{name}` names none of the agent's tools)"));
        }
        match &self.classifier {
            _ if self.is_negated(tool) => Some(String::new()),
            _ if passes || passes_all => None,
            Some(classifier) => classifier.review(cx, &event.call).await.map(|reason| format!(" ({reason})")),
            None => Some(String::new()),
        }
    }
}

#[async_trait]
impl Intervention for HumanInTheLoop {
    fn name(&self) -> &str {
        "human-in-the-loop"
    }

    async fn before_tool_call(
        &self,
        cx: &ToolContext,
        event: &mut BeforeToolCall,
    ) -> Result<Decision, BoxError> {
        // After a pause, a second verdict or new trust must not let the call past the answer that it got.
        if let Value::String(prompt) = &cx.state.get(ASKING)[&cx.tool_use_id] {
            return Ok(Decision::Confirm(prompt.clone()));
        }
        let Some(why) = self.objection(cx, event).await else { return Ok(Decision::Proceed) };
        let prompt = spelled_out(&format!("Run `{}` with {}?{why}", event.call.name, event.call.input));
        cx.state.update(ASKING, |asking| {
            let mut prompts = asking.as_object().cloned().unwrap_or_default();
            prompts.insert(cx.tool_use_id.clone(), prompt.clone().into());
            *asking = prompts.into();
        });
        Ok(Decision::Confirm(prompt))
    }

    async fn confirm(&self, cx: &ToolContext, call: &ToolUse, prompt: &str) -> Result<bool, BoxError> {
        let can_trust = self.trust && !self.is_negated(&call.name);
        let answer = match &self.ask {
            Some(ask) => ask(Question { prompt: prompt.into(), call: call.clone(), can_trust }).await,
            None => cx.interrupt(self.name(), prompt)?,
        };
        let word = answer.as_str().unwrap_or_default().trim().to_lowercase();
        let trusts = can_trust && (word == "t" || word == "trust");
        if trusts {
            cx.state.update(TRUSTED, |trusted| {
                let others = trusted.as_array().into_iter().flatten().filter(|tool| **tool != call.name);
                *trusted = others.cloned().chain([json!(call.name)]).collect();
            });
        }
        Ok(trusts || is_yes(&answer))
    }

    async fn after_tool_call(&self, cx: &ToolContext, _: &mut AfterToolCall<'_>) -> HookResult {
        if !cx.state.get(ASKING)[&cx.tool_use_id].is_null() {
            let settle = |prompts: &mut Map<_, _>| prompts.remove(&cx.tool_use_id);
            cx.state.update(ASKING, |asking| asking.as_object_mut().map(settle));
        }
        Ok(())
    }
}
