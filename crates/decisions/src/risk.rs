//! A decision model as the judge of which tool calls a person should see.

use std::sync::Arc;

use serde_json::json;
use strands_core::{BoxError, Classifier, ToolContext, ToolUse, async_trait};

use crate::DecisionModel;

const RISK: &str = "Could this tool call destroy data, change shared state, touch secrets or personal data, send \
                    something out, or have a wide effect? Reading and ordinary project work do not.";
const DEFAULT_MIN_CONFIDENCE: f64 = 0.5;

/// A [`Classifier`] that lets a call pass only on a confident no. The model sees the call, and nothing of the
/// conversation.
#[derive(Clone)]
pub struct DecisionClassifier {
    model: Arc<dyn DecisionModel>,
    question: String,
    finding: &'static str,
    min_confidence: f64,
}

impl DecisionClassifier {
    /// Flags what could destroy data, change shared state, touch secrets or send something out.
    pub fn risk(model: Arc<dyn DecisionModel>) -> Self {
        Self { model, question: RISK.into(), finding: "is risky", min_confidence: DEFAULT_MIN_CONFIDENCE }
    }

    /// Flags what falls under a rule in words.
    pub fn rule(model: Arc<dyn DecisionModel>, rule: &str) -> Self {
        let question =
            format!("Does this rule forbid the tool call, or ask for approval of it? The rule:\n{rule}");
        Self { question, finding: "falls under the rule", ..Self::risk(model) }
    }

    /// Sets the confidence, from 0 to 1, that a no needs. The default is 0.5.
    pub fn min_confidence(self, min_confidence: f64) -> Self {
        Self { min_confidence, ..self }
    }
}

#[async_trait]
impl Classifier for DecisionClassifier {
    async fn classify(&self, cx: &ToolContext, call: &ToolUse) -> Result<Option<String>, BoxError> {
        let state = json!({"tool": call.name, "input": call.input}).to_string();
        let decided = self.model.yes_no(&state, &self.question, &cx.run).await?;
        let confidence = decided.confidence;
        let verdict = match decided.at_least(self.min_confidence) {
            Some(false) => return Ok(None),
            Some(true) => "finds that",
            None => "is not sure whether",
        };
        Ok(Some(format!("the decision model {verdict} it {} (confidence {confidence:.2})", self.finding)))
    }
}
