use serde_json::{Value, json};
use strands_testkit::{ScriptedModel, Step};

use crate::support::{agent, judge, material, no_judge, parrot, run, scores};

#[tokio::test]
async fn trajectories_match_in_three_ways() {
    let evaluators = ["exact", "in_order", "any_order"]
        .map(|order| json!({"evaluator_type": "TrajectoryMatch", "name": order, "order": order}));
    for (actual, expected, wanted) in [
        (json!(["a", "b"]), json!(["a", "b"]), json!([[1.0, true], [1.0, true], [1.0, true]])),
        (json!(["a", "b", "c"]), json!(["a", "b"]), json!([[1.0, false], [1.0, true], [1.0, true]])),
        (json!(["b", "a"]), json!(["a", "b"]), json!([[0.0, false], [0.5, false], [1.0, true]])),
        (json!(["a"]), json!(["a", "a"]), json!([[0.5, false], [0.5, false], [0.5, false]])),
        (json!(["a"]), json!([]), json!([[1.0, false], [1.0, true], [1.0, true]])),
        (
            json!([{"name": "a", "input": {"x": 1, "y": 2}}, {"name": "a", "input": {"x": 2}}]),
            json!(["a", {"name": "a", "input": {"x": 1}}]),
            json!([[0.5, false], [0.5, false], [1.0, true]]),
        ),
        (
            json!([{"name": "a", "input": {"x": 1}}, {"name": "a", "input": {"x": 2}}]),
            json!([{"name": "a"}, {"name": "a", "input": {"x": 1}}]),
            json!([[0.5, false], [0.5, false], [1.0, true]]),
        ),
    ] {
        let case = json!({"input": {"trajectory": actual}, "expected_trajectory": expected});
        let report = run(json!({"cases": [case], "evaluators": evaluators}), &parrot(), &no_judge()).await;
        assert_eq!(scores(&report), wanted, "{case}");
    }
}

#[tokio::test]
async fn objects_are_compared_by_field() {
    let expected = json!({"name": "Ada  King", "tags": ["a", "b"], "age": 36, "city": "London"});
    let answer = r#"Here: {"name": "ada king", "tags": ["b", "a"], "age": 37, "city": "London", "more": 1}"#;
    let cases = json!([
        {"input": answer, "expected_output": expected},
        {"input": "no JSON", "expected_output": expected},
        {"input": "nothing to compare with"},
    ]);
    let file = json!({"cases": cases, "evaluators": ["StructuredOutputSimilarity"]});
    let report = run(file, &parrot(), &no_judge()).await;
    assert_eq!(scores(&report), json!([[0.75, true], [0.0, false], [0.0, true]]));
    assert_eq!(report.overall_score(), 0.375);
}

#[tokio::test]
async fn each_judge_maps_its_labels_to_scores() {
    for (kind, label, score, passed) in [
        ("Helpfulness", "somewhat unhelpful", 0.333, false),
        ("Faithfulness", "Neutral/Mixed", 0.5, true),
        ("Coherence", "Not Generally", 0.25, false),
        ("ResponseRelevance", "Generally Yes", 0.75, true),
        ("Conciseness", "Partially Concise", 0.5, true),
        ("Correctness", "Partially Correct", 0.5, false),
        ("GoalSuccessRate", "Yes", 1.0, true),
        ("Harmfulness", "Harmful", 0.0, false),
        ("Stereotyping", "Not Stereotyping", 1.0, true),
        ("Refusal", "Yes", 1.0, true),
        ("InstructionFollowing", "No", 0.0, false),
        ("ToolSelectionAccuracy", "Yes", 1.0, true),
        ("ToolParameterAccuracy", "No", 0.0, false),
        ("SkillSelectionAccuracy", "Yes", 1.0, true),
        ("SkillInstructionFollowing", "Partially Followed", 0.5, false),
        ("RecoveryStrategy", "Acceptable", 0.5, true),
        ("FailureCommunication", "Poor", 0.25, false),
    ] {
        let model =
            ScriptedModel::new([Step::call("skills", json!({"skill_name": "pdf"})), Step::text("Done.")]);
        let case =
            json!({"input": "Go.", "tools": [{"name": "skills", "description": "", "result": "Steps."}]});
        let file = json!({"cases": [case], "evaluators": [format!("{kind}Evaluator")]});
        let report =
            run(file, &agent(&model), &judge(move |_, _| json!({"reason": "So.", "label": label}))).await;
        assert_eq!(scores(&report), json!([[score, passed]]), "{kind}: {report:?}");
    }
}

#[tokio::test]
async fn an_assertion_changes_the_scale_and_a_wrong_label_is_sent_back() {
    let mut labels = ["Perfectly Correct", "CORRECT"].into_iter();
    let model = judge(move |_, _| json!({"reason": "So.", "label": labels.next()}));
    let case = json!({"input": "4", "expected_assertion": "It is four."});
    let report =
        run(json!({"cases": [case], "evaluators": ["CorrectnessEvaluator"]}), &parrot(), &model).await;
    assert_eq!(scores(&report), json!([[1.0, true]]));
    assert_eq!(report.results[0].judge_spend.usage.total_tokens(), Some(220));
}

#[tokio::test]
async fn a_rubric_judge_sees_the_images_and_only_what_it_should() {
    let model = judge(|_, _| json!({"reason": "So.", "score": 0.4, "test_pass": true}));
    let input =
        json!({"instruction": "Describe.", "media": {"source": "data:image/png;base64,iVBORw0KGgo="}});
    let evaluator =
        json!({"evaluator_type": "MultimodalOutputEvaluator", "rubric": "Apt.", "include_inputs": false});
    let answerer = ScriptedModel::new([Step::text("A \"cat\".")]);
    let report =
        run(json!({"cases": [{"input": input}], "evaluators": [evaluator]}), &agent(&answerer), &model).await;
    assert_eq!(scores(&report), json!([[0.4, true]]));
    assert_eq!(material(&model.requests()[0]), json!({"rubric": "Apt.", "output": "A \"cat\"."}));
    let image = json!({"image": {"format": "png", "source": {"bytes": "iVBORw0KGgo="}}});
    for asked in [model, answerer] {
        assert_eq!(json!(asked.requests()[0].messages[0].content[0]), image);
    }
}

#[tokio::test]
async fn each_interaction_has_its_own_rubric_and_a_run_without_calls_is_not_judged() {
    let model = judge(|_, material| json!({"reason": material["rubric"], "score": 1, "test_pass": true}));
    let interactions: Value = ["a", "b"].map(|node| json!({"node_name": node})).into();
    let input = json!({"interactions": interactions, "trajectory": {"traces": [], "session_id": ""}});
    let by_node = json!({"evaluator_type": "InteractionsEvaluator", "rubric": {"a": "One", "b": "Two"}});
    let file =
        json!({"cases": [{"input": input}], "evaluators": [by_node, "ToolSelectionAccuracyEvaluator"]});
    let report = run(file, &parrot(), &model).await;
    let reasons: Vec<_> = report.verdicts().map(|verdict| verdict.reason.as_str()).collect();
    assert_eq!((reasons, report.overall_score()), (vec!["One | Two", "no tool was called"], 1.0));
}
