//! The interventions that pass a call to a person: `ask`, `smart` and a rule in words. None denies by itself.

use std::sync::Arc;

use strands_core::hook::BeforeToolCall;
use strands_core::{
    Access, BoxError, Classifier, Decision, Intervention, ModelClassifier, ToolContext, async_trait,
};

use super::{Decider, Grants};

/// Which calls need a person.
pub(super) enum Standard {
    Everything,
    /// Those that the model finds risky.
    Risk,
    /// Those that the model finds to fall under the user's rule.
    Words(String),
}

pub(super) struct Review {
    pub(super) standard: Standard,
    /// Judges in place of the agent's own model.
    pub(super) decider: Option<Decider>,
    pub(super) grants: Arc<Grants>,
}

#[async_trait]
impl Intervention for Review {
    fn name(&self) -> &str {
        "review"
    }

    async fn before_tool_call(
        &self,
        cx: &ToolContext,
        event: &mut BeforeToolCall,
    ) -> Result<Decision, BoxError> {
        let rule = match &self.standard {
            _ if self.grants.stopped_asking() => return Ok(Decision::Proceed),
            Standard::Everything => return Ok(Decision::Confirm("every call needs approval".into())),
            Standard::Risk if event.tool.access(&event.call.input) == Access::Internal => {
                return Ok(Decision::Proceed);
            }
            Standard::Risk => None,
            Standard::Words(rule) => Some(rule.as_str()),
        };
        let classifier: Box<dyn Classifier> = match &self.decider {
            Some(decider) => Box::new(decider.classifier(rule)),
            None => Box::new(rule.map_or_else(ModelClassifier::risk, ModelClassifier::rule)),
        };
        Ok(classifier.review(cx, &event.call).await.map_or(Decision::Proceed, Decision::Confirm))
    }
}
