//! Decision models through their public surface.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{Agent, Classifier, Env, Run, ToolUse};
use strands_decisions::{
    Answer, Decided, DecisionClassifier, DecisionModel, HttpDecisionModel, LlmDecisionModel, Question,
};
use strands_http::Client;
use strands_testkit::{Response, ScriptedModel, Server, Step};

fn at(url: &str) -> Result<HttpDecisionModel, String> {
    HttpDecisionModel::new(Client::new(Env::default()), url).map_err(|error| error.to_string())
}

fn served(server: &Server) -> HttpDecisionModel {
    at(&format!("{}/v1/systemone", server.url())).expect("a valid URL")
}

fn one_answer(answer: Value) -> Response {
    Response::json(200, &json!({"answers": {"q1": answer}}))
}

fn questions() -> [Question; 3] {
    [
        Question::yes_no("Urgent?"),
        Question::choice("Who?", ["billing", "support"]),
        Question::score("How angry?", ["calm", "cross", "furious"]),
    ]
}

fn answers(choice_confidence: f64, score_confidence: f64) -> [Answer; 3] {
    [
        Answer::YesNo(Decided { value: true, confidence: 0.5, probabilities: vec![0.25, 0.75] }),
        Answer::Choice(Decided {
            value: "billing".into(),
            confidence: choice_confidence,
            probabilities: vec![1.0, 0.0],
        }),
        Answer::Score(Decided {
            value: 1.5,
            confidence: score_confidence,
            probabilities: vec![0.0, 0.5, 0.5],
        }),
    ]
}

#[tokio::test]
async fn a_server_gets_all_three_kinds_in_one_request_which_is_retried_and_counted() {
    let reply = json!({
        "answers": {
            "q1": {"type": "noul", "noul": 0.75},
            "q2": {"type": "choice", "choice": "billing", "probabilities": {"support": 0, "billing": 1}, "confidence": 0.9},
            "q3": {"type": "score", "score": 1.5, "probabilities": {"0": 0, "1": 0.5, "2": 0.5}, "confidence": 0.7},
        },
        "usage": {"input_tokens": 30, "output_tokens": 3},
    });
    let busy = Response::json(429, &json!({})).header("retry-after", "0");
    let (server, run) = (Server::scripted([busy, Response::json(200, &reply)]), Run::default());
    let model = served(&server).model("small").api_key("k-1\n").unwrap();
    assert_eq!(model.ask(&json!({"mail": "Refund!"}), &questions(), &run).await.unwrap(), answers(0.9, 0.7));
    assert_eq!(run.spend().usage.total_tokens(), Some(33));
    let request = &server.requests()[1];
    assert_eq!(request.header("authorization"), Some("Bearer k-1"));
    let questions = json!({
        "q1": {"type": "noul", "instructions": "Urgent?"},
        "q2": {"type": "choice", "instructions": "Who?", "criteria": {"billing": null, "support": null}},
        "q3": {"type": "score", "instructions": "How angry?", "criteria": ["calm", "cross", "furious"]},
    });
    assert_eq!(
        request.json(),
        json!({"state": {"mail": "Refund!"}, "questions": questions, "model": "small"})
    );
}

#[tokio::test]
async fn a_bad_reply_is_an_error_that_names_the_cause() {
    let choice = |probabilities, confidence| {
        one_answer(json!({"probabilities": probabilities, "confidence": confidence}))
    };
    for (response, cause) in [
        (choice(json!({"a": 0.9, "b": 0.9}), 1), "sum to 1"),
        (choice(json!({"a": 1.5, "b": -0.5}), 1), "from 0 to 1"),
        (choice(json!({"c": 1}), 1), "`c` is not one of the outcomes"),
        (choice(json!({"a": 1}), 7), "no confidence"),
        (Response::json(200, &json!([])), "it gave no probabilities"),
        (Response::new(200, "text/html", "<p>"), "did not answer in JSON"),
        (Response::new(422, "text/plain", "too long"), "HTTP 422: too long"),
        (Response::new(401, "text/plain", "bad key k-1"), "HTTP 401: check the key"),
    ] {
        let server = Server::scripted([response]);
        let error = served(&server).choice("", "Which?", &["a", "b"], &Run::default()).await.unwrap_err();
        assert!(error.to_string().contains(cause), "{error}");
    }
}

#[tokio::test]
async fn bad_settings_and_questions_are_refused_before_anything_is_sent() {
    for url in ["localhost:8000", "ftp://host.invalid", "https://me:secret@host.invalid"] {
        assert_eq!(
            at(url).err().unwrap(),
            "the endpoint must be an http or https URL without a user or password"
        );
    }
    assert!(
        at("http://host.invalid").unwrap().api_key("k").err().unwrap().to_string().contains("needs an https")
    );
    let model = ScriptedModel::new([]);
    let (decider, run) = (LlmDecisionModel::new(model.clone()), Run::default());
    for options in [&["a"][..], &["a", "a"], &["a", " "]] {
        let error = decider.choice("", "Which?", options, &run).await.unwrap_err();
        assert_eq!(error.to_string(), "`Which?` needs 2 to 255 options, none blank or repeated");
    }
    assert_eq!(decider.yes_no("", " ", &run).await.unwrap_err().to_string(), "a question is blank");
    assert!(model.requests().is_empty());
}

#[tokio::test]
async fn a_language_model_gets_one_more_try() {
    let good = r#"```json
        {"q1": {"yes": 0.75, "no": 0.25}, "q2": {"billing": 1}, "q3": {"cross": 0.5, "furious": 0.5}}```"#;
    let model = ScriptedModel::new(["Surely.", good, "", "No."].map(Step::text));
    let (decider, run) = (LlmDecisionModel::new(model.clone()), Run::default());
    assert_eq!(decider.ask(&"Refund!".into(), &questions(), &run).await.unwrap(), answers(1.0, 0.5));
    assert!(model.requests()[1].messages[2].text().contains("it is not a JSON object"));
    assert!(decider.yes_no("", "Urgent?", &run).await.unwrap_err().to_string().contains("not usable"));
}

#[tokio::test]
async fn only_a_confident_no_passes_the_classifier() {
    let replies = [0.1, 0.4, 0.9].map(|yes| one_answer(json!({"noul": yes})));
    let server = Server::scripted(replies.into_iter().chain([one_answer(json!({}))]));
    let classifier = DecisionClassifier::risk(Arc::new(served(&server)));
    let cx = Agent::builder(ScriptedModel::new([])).build().tool_context("1", &Run::default());
    let call = ToolUse::new("1", "shell", json!({"command": "ls"}));
    assert_eq!(classifier.review(&cx, &call).await, None);
    for reason in
        ["not sure whether it is risky (confidence 0.20)", "finds that it is risky", "could not be reviewed"]
    {
        assert!(classifier.review(&cx, &call).await.unwrap().contains(reason), "{reason}");
    }
}
