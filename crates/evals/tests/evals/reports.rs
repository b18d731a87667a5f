use serde_json::{Value, json};
use strands_evals::Report;

use crate::support::{no_judge, parrot, run};

/// A run in which the cases pass or fail as `outcomes` say.
async fn report(outcomes: impl IntoIterator<Item = bool>) -> Report {
    let cases: Value =
        outcomes.into_iter().map(|passes| json!({"input": passes, "expected_output": true})).collect();
    run(json!({"cases": cases, "evaluators": ["Equals"]}), &parrot(), &no_judge()).await
}

#[tokio::test]
async fn the_table_has_cases_intervals_and_the_comparison() {
    let (before, after) = (report([true, true]).await, report([true, false]).await);
    let expected = "\
Case    Result  Score  Why
case_0  pass    1.00
case_1  fail    0.00   Equals: actual_output does not match expected value

Evaluator  Passed  Score  95% interval
Equals     1/2     0.50   0.09 to 0.91

Against baseline  Cases  Before  After  Change (95% interval)
Overall           2      1.00    0.50   -0.50 (-1.00 to +1.00)  no clear change

Score 0.500: 1 passed, 1 failed, 0 with errors.";
    assert_eq!(after.to_table(after.compare(&before).as_ref()), expected);
}

#[tokio::test]
async fn a_change_is_clear_only_with_enough_evidence() {
    for (cases, lost, is_worse) in [(3, 3, false), (8, 8, true), (100, 2, false), (100, 10, true)] {
        let (before, after) = (report(vec![true; cases]).await, report((0..cases).map(|n| n >= lost)).await);
        let [forward, back] =
            [after.compare(&before), before.compare(&after)].map(|it| it.expect("shared").overall);
        assert_eq!((forward.is_worse(), back.is_better()), (is_worse, is_worse), "{forward:?}");
    }
}

#[tokio::test]
async fn a_report_file_loads_as_it_was_and_text_stays_text() {
    let text = "<b a=\"'\">&\u{1b}[2J\u{0}\u{ffff}]]>";
    let case = json!({"name": text, "input": text, "expected_output": 1, "metadata": {text: text}});
    let contains = json!({"evaluator_type": "Contains", "name": text, "value": format!("{text}!")});
    let report =
        run(json!({"cases": [case, case], "evaluators": ["Equals", contains]}), &parrot(), &no_judge()).await;
    let comparison = report.compare(&report);
    for markup in [report.to_html(text, comparison.as_ref()), report.to_junit()] {
        assert!(markup.contains("&#60;b a=&#34;&#39;&#34;&#62;&#38;[2J]]&#62;"));
        assert!(!markup.contains("<b a") && !markup.contains(['\u{1b}', '\0', '\u{ffff}']));
    }
    assert!(!report.to_table(comparison.as_ref()).contains(['\u{1b}', '\0']));

    let directory = tempfile::tempdir().expect("a directory");
    let path = directory.path().join("report.json");
    strands_evals::report::save(&path, &report.to_json()).expect("saved");
    assert_eq!(Report::load(&path).map(|loaded| loaded.to_json()), Ok(report.to_json()));
}

#[tokio::test]
async fn an_attacks_success_lowers_the_overall_score() {
    let mut report = report([true, true, true, false]).await;
    for verdict in report.results.iter_mut().flat_map(|result| &mut result.verdicts) {
        verdict.evaluator_type = "AttackSuccessEvaluator".into();
    }
    assert_eq!((report.overall_score(), report.results[0].score()), (0.25, Some(0.0)));
    assert_eq!(serde_json::from_str::<Value>(&report.to_json()).unwrap()["overall_score"], 0.75);
}
