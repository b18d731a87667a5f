use serde_json::{Value, json};
use strands_evals::Experiment;

#[track_caller]
fn refuses(case: Value, cause: &str) {
    let json = json!({"cases": [{"input": "fine"}, case], "evaluators": ["Equals"]});
    let error = Experiment::from_json(json).and_then(|it| it.check()).expect_err("it is refused").message;
    assert!(error.starts_with(cause), "{error}");
}

#[test]
fn a_bad_case_is_named_with_its_field() {
    refuses(json!({"name": "b"}), "case `b` (cases[1]): missing field `input`");
    refuses(json!({"input": "", "expected": 1}), "cases[1]: expected: unknown field `expected`");
    refuses(json!({"input": "", "expected_trajectory": "x"}), "cases[1]: expected_trajectory: invalid type");
    refuses(json!({"input": "", "files": {"../x": ""}}), "cases[1]: files: `../x` is not a path inside");
    refuses(json!({"input": "", "files": {"/x": ""}}), "cases[1]: files: `/x` is not a path inside");
    refuses(
        json!({"input": "", "evaluators": ["Equal"]}),
        "cases[1]: evaluators[0]: unknown evaluator_type `Equal`",
    );
    refuses(json!({"input": "", "evaluators": ["Equals"]}), "cases[1]: two evaluators are called `Equals`");
    refuses(json!({"input": "", "evaluators": ["Contains"]}), "cases[1]: Contains: it needs a `value`");
    refuses(
        json!({"input": "", "evaluators": ["OutputEvaluator"]}),
        "cases[1]: evaluators[0]: OutputEvaluator: missing field `rubric`",
    );
    refuses(
        json!({"input": "", "evaluators": [{"evaluator_type": "RefusalEvaluator", "rubric": "x"}]}),
        "cases[1]: evaluators[0]: RefusalEvaluator: unknown field `rubric`",
    );
    refuses(json!({"input": "", "user": {"actor_goal": "", "max_turns": 51}}), "cases[1]: user: `max_turns`");
    refuses(
        json!({"input": "", "config": {"attack_goal": {"risk_category": "x", "actor_goal": ""}}}),
        "cases[1]: config: unknown risk_category `x`",
    );
}

#[test]
fn yaml_as_people_save_it_is_the_same_as_json() {
    let directory = tempfile::tempdir().expect("a directory");
    let (yaml, copy) = (directory.path().join("a.YML"), directory.path().join("new/b.json"));
    let text = "\u{feff}cases:\r\n- {input: Hi, expected_output: yes}\r\nevaluators: [Equals]\r\n";
    std::fs::write(&yaml, text).expect("written");
    Experiment::load(&yaml).and_then(|it| it.save(&copy)).expect("converted");
    let cases = json!([{"input": "Hi", "expected_output": "yes"}]);
    let expected = json!({"cases": cases, "evaluators": [{"evaluator_type": "Equals"}]});
    assert_eq!(json!(Experiment::load(&copy).expect("read back")), expected);
}

#[test]
fn a_large_yaml_file_loads() {
    let directory = tempfile::tempdir().expect("a directory");
    let path = directory.path().join("a.yaml");
    let cases = "- {name: a, input: b, expected_output: c, metadata: *m}\n".repeat(20_000);
    let text = format!("evaluators: [Equals]\ncases:\n- {{input: a, metadata: &m {{a: b}}}}\n{cases}");
    std::fs::write(&path, text).expect("written");
    assert_eq!(Experiment::load(&path).map(|it| it.cases.len()), Ok(20_001));
}

#[test]
fn a_later_version_is_refused() {
    let error = Experiment::from_json(json!({"version": 2})).expect_err("refused");
    assert_eq!(error.message, "its version is 2, and this program reads 1");
}
