//! Bedrock guardrails, and taking what they block out of the history.

use std::sync::Arc;

use strands_core::hook::{AfterModelCall, HookResult, Scope};
use strands_core::{Block, Change, Hook, Message, ResultBlock, Role, async_trait};
use strands_models::GuardrailId;

/// A Bedrock guardrail. What it blocks leaves the history and the session, or it would block every later turn.
#[derive(Debug, Clone)]
#[must_use]
pub struct Guardrail {
    pub(crate) which: GuardrailId,
    input: Option<String>,
    output: Option<String>,
}

impl Guardrail {
    /// The guardrail with this id or ARN, in a version such as `"1"` or `"DRAFT"`.
    pub fn new(id: impl Into<String>, version: impl Into<String>) -> Self {
        let which = GuardrailId { id: id.into(), version: version.into(), latest_message_only: false };
        Self { which, input: Some("[User input redacted.]".into()), output: None }
    }

    /// Has it check, of each request, only the user's latest text and PNG or JPEG images. It then sees no tool
    /// result or document, and each new message misses the prompt cache from the one before it on.
    pub fn latest_message_only(mut self) -> Self {
        self.which.latest_message_only = true;
        self
    }

    /// Sets what replaces the input after a block: `[User input redacted.]` by default. `None` keeps it.
    pub fn redact_input(self, text: Option<&str>) -> Self {
        Self { input: text.map(Into::into), ..self }
    }

    /// Sets what replaces the reply after a block. By default it stays: it is the guardrail's own message.
    pub fn redact_output(self, text: Option<&str>) -> Self {
        Self { output: text.map(Into::into), ..self }
    }
}

#[async_trait]
impl Hook for Guardrail {
    /// Before other hooks see the reply.
    fn order(&self) -> i32 {
        -100
    }

    async fn after_model_call(&self, cx: &mut Scope<'_>, event: &mut AfterModelCall) -> HookResult {
        let Some(reply) = event.result.as_mut().ok().filter(|reply| GuardrailId::has_blocked(reply)) else {
            return Ok(());
        };
        reply.content.retain(|block| matches!(block, Block::Text(_)));
        if let Some(text) = &self.output {
            reply.content = vec![Block::Text(text.clone())];
        }
        let Some(text) = &self.input else { return Ok(()) };
        // Everything since the model last spoke is new to the guardrail. Results stay beside their calls.
        let history = cx.agent.conversation().messages();
        let start = history.iter().rposition(|message| message.role == Role::Assistant).unwrap_or(0);
        let messages = history[start..].iter().map(|message| redacted(message, text)).collect();
        Ok(cx.agent.commit(Change::Replace { start, end: history.len(), messages }, cx.run).await?)
    }
}

fn redacted(message: &Arc<Message>, text: &str) -> Arc<Message> {
    if message.role == Role::Assistant {
        return message.clone();
    }
    let mut results: Vec<_> = message.tool_results().cloned().collect();
    results.iter_mut().for_each(|result| result.content = vec![ResultBlock::Text(text.into())]);
    let content = match results.is_empty() {
        true => vec![text.into()],
        false => results.into_iter().map(Block::ToolResult).collect(),
    };
    Arc::new(Message::user(content))
}
