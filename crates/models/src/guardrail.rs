//! Bedrock guardrails.

use serde_json::{Value, json};
use strands_core::{Block, Reply};

/// Which guardrail checks a Bedrock model's requests and replies.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct GuardrailId {
    /// Its id or ARN.
    pub id: String,
    /// A number, or `DRAFT`.
    pub version: String,
    /// Whether, of a request, it checks only the user's latest text and images.
    pub latest_message_only: bool,
}

impl GuardrailId {
    /// Whether a guardrail blocked this exchange. The stop reason is the same if it only masked something.
    pub fn has_blocked(reply: &Reply) -> bool {
        reply
            .content
            .iter()
            .any(|block| matches!(block, Block::ProviderData(data) if *data == blocked_mark()))
    }

    /// Only the trace says what the guardrail did.
    pub(crate) fn config(&self) -> Value {
        json!({"guardrailIdentifier": self.id, "guardrailVersion": self.version, "trace": "enabled"})
    }
}

/// What a reply holds in place of the trace, which quotes what was blocked.
pub(crate) fn blocked_mark() -> Value {
    json!({"guardrail": "blocked"})
}

/// Whether any assessment in a trace led to a block.
pub(crate) fn reports_block(trace: &Value) -> bool {
    match trace {
        Value::Object(_) if trace["action"] == "BLOCKED" && trace["detected"] != false => true,
        Value::Object(fields) => fields.values().any(reports_block),
        Value::Array(items) => items.iter().any(reports_block),
        _ => false,
    }
}
