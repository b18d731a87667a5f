use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use strands_evals::{Case, Confidence, Diagnoser, Error, Runner, Store, TaskOutput, task_fn};
use strands_testkit::{ScriptedModel, Step};

use crate::support::{agent, experiment, judge, runner, scores};

#[tokio::test]
async fn a_task_or_judge_that_fails_is_an_error_of_that_case_alone() {
    let task = task_fn(|case: Case| async move {
        match case.input.as_str() {
            Some("fails") => Err(Error::new("no luck")),
            Some("panics") => panic!("on purpose"),
            Some("hangs") => std::future::pending().await,
            _ => Ok(TaskOutput::new(case.input)),
        }
    });
    let model = judge(
        |_, material| json!({"reason": "Fine.", "score": if material["output"] == "odd" { 7 } else { 1 }, "test_pass": true}),
    );
    let cases = ["fails", "panics", "hangs", "odd", "good"].map(|input| json!({"input": input}));
    let file =
        json!({"cases": cases, "evaluators": [{"evaluator_type": "OutputEvaluator", "rubric": "Any."}]});
    let runner = Runner { timeout: Some(Duration::from_millis(500)), ..runner(&model) };
    let report = runner.run(&experiment(file), &task).await.expect("the run goes on");
    let outcomes: Vec<_> =
        report.verdicts().map(|verdict| (verdict.is_error(), verdict.reason.as_str())).collect();
    let expected = [
        (true, "An error occurred: no luck"),
        (true, "An error occurred: it panicked"),
        (true, "An error occurred: it took longer than 0.5 s"),
        (true, "Evaluator error: scripted/model gave no answer of the required form"),
        (false, "Fine."),
    ];
    assert_eq!((outcomes, report.overall_score()), (expected.to_vec(), 0.2));
}

#[tokio::test]
async fn cases_run_at_once() {
    let barrier = tokio::sync::Barrier::new(6);
    let task = task_fn(|_| async { Ok(TaskOutput::new(barrier.wait().await.is_leader())) });
    let file =
        json!({"cases": [{"name": "a", "input": 1}, {"name": "a", "input": 1}], "evaluators": ["Equals"]});
    let report =
        Runner { repeats: 3, ..Runner::default() }.run(&experiment(file), &task).await.expect("ends");
    let runs: Vec<_> =
        report.results.iter().map(|result| format!("{}/{}", result.id, result.repeat)).collect();
    assert_eq!(runs, ["a/0", "a/1", "a/2", "a (2)/0", "a (2)/1", "a (2)/2"]);
}

#[tokio::test]
async fn only_what_changed_is_paid_for_again() {
    let directory = tempfile::tempdir().expect("a directory");
    let path = directory.path().join("results.jsonl");
    let paid = async |prompt: &str, cases: Value, rubric: &str, repeats| {
        let answerer = ScriptedModel::from_fn(200_000, |_| Step::text("Yes."));
        let grader = judge(|_, _| json!({"reason": "So.", "score": 1, "test_pass": true}));
        let mut task = agent(&answerer);
        task.agent.system_prompt = prompt.into();
        let store = Some(Arc::new(Store::open(&path, true).expect("it opens")));
        assert!(
            Store::open(&path, true).is_err_and(|error| error.message.ends_with("another run is using it"))
        );
        let file =
            json!({"cases": cases, "evaluators": [{"evaluator_type": "OutputEvaluator", "rubric": rubric}]});
        let report = Runner { store, repeats, ..runner(&grader) }.run(&experiment(file), &task).await;
        assert!(report.expect("the run ends").passed());
        (answerer.requests().len(), grader.requests().len())
    };
    let cases = json!([{"input": "a"}, {"input": "b"}]);
    assert_eq!(paid("P", cases.clone(), "R", 1).await, (2, 2));
    let whole = std::fs::read_to_string(&path).expect("the store");
    std::fs::write(&path, &whole[..whole.len() - 9]).expect("as after a crash");
    assert_eq!(paid("P", cases.clone(), "R", 1).await, (0, 1));
    assert_eq!(paid("P", cases.clone(), "R", 1).await, (0, 0));
    assert_eq!(paid("P", cases.clone(), "R", 2).await, (2, 2));
    assert_eq!(paid("P", cases.clone(), "another rubric", 1).await, (0, 2));
    assert_eq!(paid("P", json!([{"input": "new"}, {"input": "b"}, {"input": "b"}]), "R", 1).await, (2, 2));
    assert_eq!(paid("P", json!([{"input": "a", "expected_output": "No."}]), "R", 1).await, (0, 1));
    assert_eq!(paid("another prompt", cases, "R", 1).await, (2, 2));
}

#[tokio::test]
async fn failures_are_diagnosed() {
    let model = judge(|_, material| {
        let finding = |confidence: &str, fix: &str| {
            let span = &material["conversation"][1]["span"];
            let cause = json!({
                "failure_span_id": span, "location": span, "causality": "PRIMARY_FAILURE",
                "failure_detection_timing": "ONLY_AT_TASK_END", "completion_status": "COMPLETE_FAILURE",
                "root_cause_explanation": "It guessed.", "fix_type": "SYSTEM_PROMPT_FIX", "fix_recommendation": fix,
            });
            json!({"evidence": "No.", "category": "hallucination", "confidence": confidence, "cause": cause})
        };
        json!({"findings": [finding("high", "Tell it to check."), finding("low", "Pray.")]})
    });
    let cases = json!([{"input": "a", "expected_output": "No."}, {"input": "b", "expected_output": "Yes."}]);
    let diagnoser = Some(Diagnoser { always: false, confidence: Confidence::Medium });
    let task = agent(&ScriptedModel::from_fn(200_000, |_| Step::text("No.")));
    let file = experiment(json!({"cases": cases, "evaluators": ["Equals"]}));
    let report = Runner { diagnoser, ..runner(&model) }.run(&file, &task).await.expect("the run ends");
    assert_eq!(scores(&report), json!([[1.0, true], [0.0, false]]));
    let json: Value = serde_json::from_str(&report.to_json()).expect("JSON");
    assert_eq!(json["recommendations"], json!([null, "Tell it to check."]));
    let failure =
        json!({"span_id": "1.0", "category": ["hallucination"], "confidence": [0.9], "evidence": ["No."]});
    assert_eq!(json["diagnoses"][1]["failures"], json!([failure]));
}
