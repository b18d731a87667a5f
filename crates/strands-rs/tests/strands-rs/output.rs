use strands_rs::testing::Step;
use strands_rs::*;

use crate::{add, results, scripted};

#[derive(Debug, PartialEq, serde::Deserialize, schemars::JsonSchema)]
struct Person {
    age: u8,
}

#[tokio::test]
async fn faults_go_back_to_the_model_until_the_answer_is_valid() {
    let ages = [json!("old"), json!(200), json!(40)].map(|age| Step::call("Person", json!({"age": age})));
    let (agent, model) = scripted(ages.into_iter().chain([Step::text("plain")]));
    let mut agent = agent.build().await.unwrap();
    let output = Output::new()
        .validate(|person: &Person| if person.age < 130 { Ok(()) } else { Err("too old".into()) });
    assert_eq!(agent.invoke("go").output_with(output).await.unwrap().output, Some(Person { age: 40 }));
    assert_eq!(
        results(&agent),
        [
            "Error: Validation failed for input parameters: age: invalid type: string \"old\", expected u8",
            "Error: too old",
            "The answer is accepted."
        ]
    );
    assert_eq!(agent.invoke("and now?").await.unwrap().text, "plain");
    assert_eq!(model.requests()[3].tools, []);
}

#[tokio::test]
async fn a_type_that_is_no_object_is_wrapped() {
    let (agent, _) = scripted([Step::call("FinalAnswer", json!({"answer": [1, 2]}))]);
    assert_eq!(agent.build().await.unwrap().extract::<Vec<u8>>("go").await.unwrap(), [1, 2]);
}

#[tokio::test]
async fn a_forced_reply_that_is_still_not_valid_is_an_error_unless_attempts_are_limited() {
    let (agent, model) = scripted(["a", "b", "c", "d", "e", "f"].map(Step::text));
    let mut agent = agent.tool(add).build().await.unwrap();
    let error = agent.extract::<Person>("go").await.unwrap_err();
    assert_eq!(error.to_string(), "the model gave no valid `Person`: it did not give one when told to");
    let offered: Vec<_> = model.take_requests().iter().map(|request| request.tools.len()).collect();
    assert_eq!((offered, agent.tools().len()), (vec![2, 1], 1));

    let result = agent.invoke("again").output_with(Output::<Person>::new().attempts(2)).await.unwrap();
    assert_eq!((result.stop_reason, result.output), (StopReason::LimitStructuredOutputAttempts, None));
    assert_eq!(model.requests().len(), 3);
}

#[tokio::test]
async fn an_abandoned_typed_invocation_leaves_no_tool_behind() {
    let (agent, _) = scripted([Step::Hang("so")]);
    let mut agent = agent.build().await.unwrap();
    assert_eq!(agent.invoke("go").output::<Person>().stream().next_text().await.unwrap(), "so");
    assert_eq!(agent.tools(), []);
}
