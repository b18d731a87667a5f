use std::sync::Arc;

use strands_rs::testing::{ScriptedModel, Step, call};
use strands_rs::*;

use crate::add;

fn answer(value: impl Into<Value>) -> Step {
    Step::call("FinalAnswer", json!({"answer": value.into()}))
}

fn is_lower_case(title: &str) -> Result<(), String> {
    if title == title.to_lowercase() { Ok(()) } else { Err(format!("`{title}` has capitals")) }
}

/// Title {text:?} in at most {words} words. {{No quotes.}}
#[ai_function(
    model = model.clone(),
    system_prompt = "Be terse.",
    tools = [add],
    post_conditions = [is_lower_case, |title| title.split(' ').count() <= words],
    max_attempts = 1
)]
async fn title(model: &Arc<ScriptedModel>, text: &str, words: usize) -> Result<String> {}

#[tokio::test]
async fn failed_post_conditions_go_back_to_the_model() {
    let model = ScriptedModel::new([answer("A b c"), answer("a b")]);
    assert_eq!(title(&model, "x", 2).await.unwrap(), "a b");
    let request = &model.requests()[1];
    assert_eq!((&*request.system, request.tools.len()), ("Be terse.", 2));
    assert_eq!(request.messages[0].text(), "Title \"x\" in at most 2 words. {No quotes.}");
    let feedback = request.messages.last().unwrap().text();
    assert!(
        feedback.contains("`A b c` has capitals\n") && feedback.ends_with("<= words` does not hold"),
        "{feedback}"
    );
}

#[tokio::test]
async fn attempts_are_bounded() {
    let model = ScriptedModel::new([answer("A"), answer("B"), answer("c")]);
    let error = tokio::spawn(async move { title(&model, "x", 2).await }).await.unwrap().unwrap_err();
    assert_eq!(error.to_string(), "no answer of `title` passed in 2 runs: `B` has capitals");

    let wrong_types = ScriptedModel::new([answer(1), answer(2), answer("c")]);
    let error = title(&wrong_types, "x", 2).await.unwrap_err();
    assert!(matches!(error, Error::Stopped(StopReason::LimitStructuredOutputAttempts)));
}

/// Is {number} even?
#[ai_function(model = ScriptedModel::new([Step::call("PostCondition", json!({"passed": number.is_multiple_of(2), "message": "odd"}))]))]
async fn is_even(number: &u8) -> Result<PostCondition> {}

/// Pick a number from {least} up.
#[ai_function(model = ScriptedModel::new([answer(least), answer(least + 1)]), post_conditions = [is_even], tool)]
async fn pick(least: u8) -> Result<u8> {}

#[tokio::test]
async fn an_ai_function_can_be_a_post_condition_and_a_tool() {
    assert_eq!(pick(3).await.unwrap(), 4);
    assert_eq!(call(pick_tool(), json!({"least": 6})).await.text(), "6");
}
