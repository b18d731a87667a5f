use std::sync::{Arc, Mutex};
use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use strands_core::{Agent, AgentBuilder, Executor, Run, ToolError, lock, tool};
use strands_testkit::{ScriptedModel, Step};

use crate::{ask, results};

#[derive(Deserialize, JsonSchema)]
struct Nap {
    seconds: u64,
}

/// Makes one reply of naps, and gives the order in which they ended and the results.
async fn naps(configure: impl FnOnce(AgentBuilder) -> AgentBuilder) -> (Vec<u64>, Vec<String>) {
    let ended = Arc::<Mutex<Vec<u64>>>::default();
    let nap = tool("nap", "Sleep.", {
        let ended = ended.clone();
        move |_, Nap { seconds }| {
            let ended = ended.clone();
            async move {
                tokio::time::sleep(Duration::from_secs(seconds)).await;
                lock(&ended).push(seconds);
                Ok(seconds.to_string())
            }
        }
    });
    let model = ScriptedModel::new([
        Step::calls([5, 2, 1].map(|seconds| ("nap", json!({"seconds": seconds})))),
        Step::text("ok"),
    ]);
    let mut agent = configure(Agent::builder(model).tool(nap)).build();
    ask(&mut agent, &Run::default()).await;
    (lock(&ended).clone(), results(&agent))
}

#[tokio::test(start_paused = true)]
async fn results_are_in_call_order_however_calls_are_scheduled() {
    let in_order = ["5", "2", "1"].map(String::from).to_vec();
    assert_eq!(naps(|agent| agent).await, (vec![1, 2, 5], in_order.clone()));
    assert_eq!(
        naps(|agent| AgentBuilder { max_parallel_tools: 2, ..agent }).await,
        (vec![2, 1, 5], in_order.clone())
    );
    assert_eq!(naps(|agent| agent.executor(Executor::Sequential)).await, (vec![5, 2, 1], in_order));
}

#[tokio::test]
async fn every_kind_of_failure_is_a_result_that_the_model_can_read() {
    let odd = tool("odd", "Misbehave.", |_, Nap { seconds }| async move {
        match seconds {
            0 => Ok(String::new()),
            1 => Err(ToolError::new("it broke")),
            _ => panic!("a bug in the tool"),
        }
    });
    let inputs = [
        json!({"seconds": 0}),
        json!({"seconds": 1}),
        json!({"seconds": 2}),
        json!({"seconds": "x"}),
        json!([]),
    ];
    let calls = inputs.into_iter().map(|input| ("odd", input)).chain([("other", json!({}))]);
    let mut agent =
        Agent::builder(ScriptedModel::new([Step::calls(calls), Step::text("ok")])).tool(odd).build();
    assert_eq!(ask(&mut agent, &Run::default()).await.text, "ok");
    let expected = [
        "(no output)",
        "Error: it broke",
        "Error: the tool `odd` crashed",
        "Error: Validation failed for input parameters: seconds: invalid type: string \"x\", expected u64",
        "Error: the call did not run, because the arguments are not a JSON object. Send it again.",
        "Unknown tool: other. Available: odd",
    ];
    assert_eq!(results(&agent), expected);
}
