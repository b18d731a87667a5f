//! The report file of `strands-agents-evals`: parallel lists, with an entry for each evaluator and case.
//!
//! What that form has no place for is under `run` in each entry of `cases`, which the Python package keeps.

use std::collections::HashMap;
use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::Value;
use strands_core::{Spend, StopReason};

use super::{CaseResult, Report, Verdict};
use crate::files::{VERSION, parse, read, take_version};
use crate::{Case, Diagnosis, Error, Interaction, NamedState, Result, Score, TaskOutput, Trajectory};

#[derive(Serialize)]
struct Written<'a> {
    version: u64,
    overall_score: f64,
    scores: Vec<f64>,
    cases: Vec<Row<'a>>,
    test_passes: Vec<bool>,
    reasons: Vec<&'a str>,
    detailed_results: Vec<&'a [Score]>,
    diagnoses: Vec<Option<&'a Diagnosis>>,
    recommendations: Vec<Option<String>>,
}

#[derive(Serialize)]
struct Row<'a> {
    name: Option<&'a str>,
    input: &'a Value,
    actual_output: &'a Value,
    expected_output: &'a Value,
    expected_assertion: &'a Option<String>,
    expected_trajectory: &'a Option<Vec<Value>>,
    actual_trajectory: &'a Option<Trajectory>,
    metadata: &'a Option<serde_json::Map<String, Value>>,
    actual_interactions: &'a Option<Vec<Interaction>>,
    expected_interactions: &'a Option<Vec<Interaction>>,
    actual_environment_state: &'a Option<Vec<NamedState>>,
    expected_environment_state: &'a Option<Vec<NamedState>>,
    evaluator: &'a str,
    evaluator_type: &'a str,
    run: Run,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Run {
    id: String,
    repeat: usize,
    error: Option<String>,
    warnings: Vec<String>,
    stop_reason: Option<StopReason>,
    spend: Spend,
    judge_spend: Spend,
    seconds: f64,
    reused: bool,
}

#[derive(Deserialize)]
#[serde(expecting = "a report")]
struct Read {
    scores: Vec<f64>,
    test_passes: Vec<bool>,
    cases: Vec<Value>,
    #[serde(default)]
    reasons: Vec<String>,
    #[serde(default)]
    detailed_results: Vec<Vec<Score>>,
    #[serde(default)]
    diagnoses: Vec<Option<Diagnosis>>,
}

impl Report {
    /// The report as `strands-agents-evals` writes it.
    pub fn to_json(&self) -> String {
        let rows: Vec<_> = self.by_evaluator().into_iter().flat_map(|(_, rows)| rows).collect();
        let verdicts = || rows.iter().map(|(_, verdict)| verdict);
        let diagnoses = || rows.iter().map(|(result, _)| result.diagnosis.as_ref());
        let file = Written {
            version: VERSION,
            // As upstream has it, an attack's score is not turned.
            overall_score: super::mean(self.verdicts().filter_map(Verdict::counted_score)).unwrap_or(0.0),
            scores: verdicts().map(|verdict| verdict.score).collect(),
            cases: rows.iter().map(|(result, verdict)| row(result, verdict)).collect(),
            test_passes: verdicts().map(|verdict| verdict.passed).collect(),
            reasons: verdicts().map(|verdict| verdict.reason.as_str()).collect(),
            detailed_results: verdicts().map(|verdict| verdict.details.as_slice()).collect(),
            diagnoses: diagnoses().collect(),
            recommendations: diagnoses().map(|diagnosis| diagnosis?.recommendation()).collect(),
        };
        serde_json::to_string(&file).expect("every key is a string")
    }

    /// Reads a report of ours or of `strands-agents-evals`.
    pub fn load(path: &Path) -> Result<Self> {
        Self::from_json(read(path)?)
            .map_err(|error| error.within(format!("in the report `{}`", path.display())))
    }

    fn from_json(mut json: Value) -> Result<Self> {
        take_version(&mut json)?;
        let file: Read = parse(&json)?;
        drop(json);
        if file.scores.len() != file.cases.len() || file.test_passes.len() != file.cases.len() {
            return Err(Error::new("`cases`, `scores` and `test_passes` differ in length"));
        }
        let (mut results, mut places) = (Vec::<CaseResult>::new(), HashMap::new());
        let mut ids = HashMap::<_, (usize, crate::case::Ids)>::new();
        for (index, row) in file.cases.iter().enumerate() {
            let evaluator = row["evaluator"].as_str().unwrap_or("Evaluator");
            let verdict = Verdict {
                evaluator: evaluator.to_owned(),
                evaluator_type: row["evaluator_type"].as_str().unwrap_or(evaluator).to_owned(),
                score: file.scores[index],
                passed: file.test_passes[index],
                reason: file.reasons.get(index).cloned().unwrap_or_default(),
                details: file.detailed_results.get(index).cloned().unwrap_or_default(),
            };
            let mut result = result(row).map_err(|error| error.within(format!("cases[{index}]")))?;
            if result.id.is_empty() {
                let (place, ids) = ids.entry(evaluator).or_default();
                result.id = ids.next(&result.case, *place);
                *place += 1;
            }
            result.diagnosis = file.diagnoses.get(index).cloned().flatten();
            let place = *places.entry((result.id.clone(), result.repeat)).or_insert_with(|| {
                results.push(result);
                results.len() - 1
            });
            results[place].verdicts.push(verdict);
        }
        Ok(Self { results })
    }
}

fn row<'a>(result: &'a CaseResult, verdict: &'a Verdict) -> Row<'a> {
    let &CaseResult { ref case, ref output, repeat, spend, judge_spend, seconds, reused, .. } = result;
    let (id, error, stop_reason) = (result.id.clone(), result.error.clone(), output.stop_reason);
    Row {
        name: case.name.as_deref(),
        input: &case.input,
        actual_output: &output.output,
        expected_output: &case.expected_output,
        expected_assertion: &case.expected_assertion,
        expected_trajectory: &case.expected_trajectory,
        actual_trajectory: &output.trajectory,
        metadata: &case.metadata,
        actual_interactions: &output.interactions,
        expected_interactions: &case.expected_interactions,
        actual_environment_state: &output.environment_state,
        expected_environment_state: &case.expected_environment_state,
        evaluator: &verdict.evaluator,
        evaluator_type: &verdict.evaluator_type,
        run: Run {
            id,
            repeat,
            error,
            warnings: result.warnings.clone(),
            stop_reason,
            spend,
            judge_spend,
            seconds,
            reused,
        },
    }
}

fn result(row: &Value) -> Result<CaseResult> {
    fn field<T: serde::de::DeserializeOwned>(row: &Value, name: &str) -> Result<Option<T>> {
        parse(&row[name]).map_err(|error| error.within(name))
    }
    let Run { id, repeat, error, warnings, stop_reason, spend, judge_spend, seconds, reused } =
        field(row, "run")?.unwrap_or_default();
    let case = Case {
        name: field(row, "name")?,
        input: row["input"].clone(),
        expected_output: row["expected_output"].clone(),
        expected_assertion: field(row, "expected_assertion")?,
        expected_trajectory: row["expected_trajectory"].as_array().cloned(),
        expected_interactions: field(row, "expected_interactions")?,
        expected_environment_state: field(row, "expected_environment_state")?,
        metadata: field(row, "metadata")?,
        ..Case::default()
    };
    let output = TaskOutput {
        trajectory: field(row, "actual_trajectory")?,
        interactions: field(row, "actual_interactions")?,
        environment_state: field(row, "actual_environment_state")?,
        stop_reason,
        ..TaskOutput::new(row["actual_output"].clone())
    };
    Ok(CaseResult {
        id,
        repeat,
        case,
        output,
        error,
        warnings,
        spend,
        judge_spend,
        seconds,
        reused,
        ..CaseResult::default()
    })
}
