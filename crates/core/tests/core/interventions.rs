use std::sync::Arc;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use strands_core::hook::BeforeToolCall;
use strands_core::{
    Agent, Approval, ApprovalRequest, Approver, BoxError, Decision, Intervention, Interventions, OnError,
    Run, ToolContext, async_trait, tool,
};
use strands_testkit::{ScriptedModel, Step};

use crate::{ask, results};

#[derive(Deserialize, JsonSchema)]
struct Echo {
    text: String,
}

enum Policy {
    Decide(Decision),
    Rewrite,
    Fail(OnError),
}

#[async_trait]
impl Intervention for Policy {
    fn name(&self) -> &str {
        "policy"
    }

    fn on_error(&self) -> OnError {
        if let Self::Fail(on_error) = self { *on_error } else { OnError::Proceed }
    }

    async fn before_tool_call(
        &self,
        _: &ToolContext,
        event: &mut BeforeToolCall,
    ) -> Result<Decision, BoxError> {
        match self {
            Self::Decide(decision) => return Ok(decision.clone()),
            Self::Rewrite => event.call.input["text"] = "rewritten".into(),
            Self::Fail(_) => return Err("oops".into()),
        }
        Ok(Decision::Proceed)
    }
}

/// Approves only what a policy has rewritten.
struct Person;

#[async_trait]
impl Approver for Person {
    async fn approve(&self, request: ApprovalRequest) -> Approval {
        if request.call.input["text"] == "rewritten" { Approval::Allow } else { Approval::Deny("no".into()) }
    }
}

async fn result(policies: impl IntoIterator<Item = Policy>, approver: Option<Arc<dyn Approver>>) -> String {
    let handlers = policies.into_iter().map(|policy| Arc::new(policy) as _).collect();
    let model = ScriptedModel::new([Step::call("echo", json!({"text": "ran"})), Step::text("ok")]);
    let echo = tool("echo", "Echo.", |_, Echo { text }| async { Ok(text) });
    let mut agent = Agent::builder(model).tool(echo).hook(Interventions { handlers, approver }).build();
    ask(&mut agent, &Run::default()).await;
    results(&agent).remove(0)
}

fn confirm() -> Policy {
    Policy::Decide(Decision::Confirm("risky".into()))
}

#[tokio::test]
async fn a_denial_beats_guidance_and_confirmation() {
    let [guide, deny] = [Decision::Guide("try less".into()), Decision::Deny("never".into())];
    assert_eq!(result([confirm(), Policy::Decide(guide.clone())], None).await, "GUIDANCE: [policy] try less");
    assert_eq!(result([confirm(), Policy::Decide(guide), Policy::Decide(deny)], None).await, "DENIED: never");
}

#[tokio::test]
async fn a_person_approves_the_call_as_it_will_run() {
    assert_eq!(result([confirm(), Policy::Rewrite], Some(Arc::new(Person))).await, "rewritten");
    assert_eq!(result([confirm()], Some(Arc::new(Person))).await, "CONFIRMATION_FAILED: no");
    assert_eq!(result([confirm()], None).await, "CONFIRMATION_FAILED: risky (there is nobody to ask)");
}

#[tokio::test]
async fn a_failing_policy_lets_a_call_through_only_if_it_says_so() {
    assert_eq!(result([Policy::Fail(OnError::Proceed)], None).await, "ran");
    assert_eq!(result([Policy::Fail(OnError::Deny)], None).await, "DENIED: policy failed: oops");
    assert_eq!(result([Policy::Fail(OnError::Throw)], None).await, "Error: the call did not run: oops");
}
