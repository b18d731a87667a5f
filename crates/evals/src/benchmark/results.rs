//! What a run of a benchmark leaves: a grade in each result, files for each attempt, and predictions.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::PathBuf;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use strands_core::async_trait;
use strands_harness::connect_model;

use super::{Benchmark, Format, Solver};
use crate::files::{parse, write};
use crate::{Case, Context, Error, Evaluator, NamedState, Report, Result, Score, TaskOutput};

const STATE: &str = "grade";
const ARTIFACTS: [&str; 3] = ["trajectory.json", "patch.diff", "test_output.txt"];

#[derive(Serialize, Deserialize)]
pub(super) struct Grade {
    pub(super) reward: f64,
    pub(super) reason: String,
    /// What the tests printed.
    #[serde(skip)]
    pub(super) log: String,
}

impl Grade {
    pub(super) fn timed_out(limit: Duration, log: String) -> Self {
        Self { reward: 0.0, reason: format!("the tests took over {} s", limit.as_secs_f64()), log }
    }
}

/// Scores a case with the grade that its task gave it.
pub(super) struct Reward;

impl Reward {
    /// An error in grading is kept as a state too, so that the agent's work stays in the report.
    pub(super) fn attach(output: TaskOutput, grade: Result<Grade>) -> TaskOutput {
        let state = grade.map_or_else(|error| error.message.into(), |grade| json!(grade));
        TaskOutput { environment_state: Some(vec![NamedState { name: STATE.into(), state }]), ..output }
    }

    pub(super) fn grade_in(output: &TaskOutput) -> Result<Grade> {
        let found = output.environment_state.iter().flatten().find(|state| state.name == STATE);
        let state = &found.ok_or(Error::new("the task was not graded"))?.state;
        state.as_str().map_or_else(|| parse(state), |error| Err(Error::new(error)))
    }
}

#[async_trait]
impl Evaluator for Reward {
    fn kind(&self) -> &str {
        "Reward"
    }

    async fn evaluate(&self, _: &Case, output: &TaskOutput, _: &Context) -> Result<Vec<Score>> {
        let Grade { reward, reason, .. } = Self::grade_in(output)?;
        Ok(vec![Score::new(reward, reward >= 1.0, reason)])
    }
}

impl Benchmark {
    /// Writes SWE-bench's predictions, one file for each repeat, and gives their paths. A task that met an error
    /// has an empty patch. Terminal-Bench has no such file.
    pub fn save_predictions(&self, report: &Report) -> Result<Vec<PathBuf>> {
        let author = match self.plan.solver {
            _ if self.plan.format != Format::SweBench => return Ok(Vec::new()),
            Solver::Agent => connect_model(&self.agent.setup, None)?.id().to_owned(),
            Solver::Reference => "gold".into(),
            Solver::Empty => "empty".into(),
        };
        let mut files = BTreeMap::<_, String>::new();
        for result in &report.results {
            let patch = result.output.output.as_str().unwrap_or_default();
            let line = json!({"instance_id": result.id, "model_name_or_path": author, "model_patch": patch});
            *files.entry(result.repeat).or_default() += &format!("{line}\n");
        }
        let save = |(repeat, lines): (usize, String)| {
            let name = if repeat == 0 {
                "predictions.jsonl".into()
            } else {
                format!("predictions.{}.jsonl", repeat + 1)
            };
            let path = self.plan.artifacts.join(name);
            write(&path, &lines).map(|()| path)
        };
        files.into_iter().map(save).collect()
    }

    pub(super) fn keep(&self, case: &Case, cx: &Context, name: &str, text: &str) -> Result<()> {
        write(&self.artifact(case, cx, name), text)
    }

    /// Removes the files of an earlier attempt, which would pass for this one's.
    pub(super) fn clear(&self, case: &Case, cx: &Context) -> Result<()> {
        ARTIFACTS.iter().map(|name| self.artifact(case, cx, name)).try_for_each(|path| {
            match std::fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::file("remove", &path, error)),
                _ => Ok(()),
            }
        })
    }

    fn artifact(&self, case: &Case, cx: &Context, name: &str) -> PathBuf {
        self.plan.artifacts.join(case.label(0)).join((cx.repeat + 1).to_string()).join(name)
    }
}
