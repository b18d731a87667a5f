//! What came of a run, and the forms in which people and programs read it.

mod html;
mod json;
mod statistics;
mod text;

use serde::{Deserialize, Serialize};
pub use statistics::{Comparison, Difference, Estimate, Summary};
use strands_core::Spend;
use strands_core::text::printable;

pub use crate::files::write as save;
use crate::{AnyEvaluator, Case, Diagnosis, Score, TaskOutput};

/// The results of an experiment.
#[derive(Debug, Clone, Default)]
pub struct Report {
    /// In the order of the cases, with the repeats of each together.
    pub results: Vec<CaseResult>,
}

/// One run of one case.
#[derive(Debug, Clone, Default)]
pub struct CaseResult {
    /// The case's name, or one made for it. Only its repeats share it.
    pub id: String,
    /// Which repeat this is, from 0.
    pub repeat: usize,
    /// What was asked.
    pub case: Case,
    /// What the task did. Empty if it failed.
    pub output: TaskOutput,
    /// Why the task failed.
    pub error: Option<String>,
    /// One for each evaluator.
    pub verdicts: Vec<Verdict>,
    /// What went wrong, if a model was asked.
    pub diagnosis: Option<Diagnosis>,
    /// What was amiss although the case ran, such as an MCP server that did not start.
    pub warnings: Vec<String>,
    /// What the task consumed, simulators included.
    pub spend: Spend,
    /// What the judges consumed.
    pub judge_spend: Spend,
    /// How long the task took.
    pub seconds: f64,
    /// Whether the answer, with its spend and time, is that of an earlier run.
    pub reused: bool,
}

/// What one evaluator made of one run of a case.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    /// The evaluator's name.
    pub evaluator: String,
    /// Its kind.
    pub evaluator_type: String,
    /// The mean of its scores, or 0 after an error.
    pub score: f64,
    /// Whether all of them passed.
    pub passed: bool,
    /// Their reasons, or the error.
    pub reason: String,
    /// The scores. There are none after an error.
    pub details: Vec<Score>,
}

impl Report {
    /// Every verdict, case by case.
    pub fn verdicts(&self) -> impl Iterator<Item = &Verdict> {
        self.results.iter().flat_map(|result| &result.verdicts)
    }

    /// The mean [merit](Verdict::merit) of the verdicts that had something to judge, or 0 if none had.
    pub fn overall_score(&self) -> f64 {
        mean(self.verdicts().filter_map(Verdict::merit)).unwrap_or(0.0)
    }

    /// Whether every verdict passed.
    pub fn passed(&self) -> bool {
        self.results.iter().all(CaseResult::passed)
    }

    /// What the tasks and the judges consumed.
    pub fn spend(&self) -> Spend {
        let mut total = Spend::default();
        self.results
            .iter()
            .flat_map(|result| [result.spend, result.judge_spend])
            .for_each(|spend| total += spend);
        total
    }

    fn rows(&self) -> impl Iterator<Item = (&CaseResult, &Verdict)> {
        self.results.iter().flat_map(|result| result.verdicts.iter().map(move |verdict| (result, verdict)))
    }

    fn by_evaluator(&self) -> Vec<(&str, Vec<(&CaseResult, &Verdict)>)> {
        statistics::grouped(self.rows().map(|row| (row.1.evaluator.as_str(), row)))
    }

    /// How many runs passed, failed and had errors.
    fn counts(&self) -> [usize; 3] {
        ["pass", "fail", "error"].map(|status| self.results.iter().filter(|it| it.status() == status).count())
    }

    fn has_repeats(&self) -> bool {
        self.results.iter().any(|result| result.repeat > 0)
    }
}

/// Text for HTML and XML, in an element or a quoted attribute. What XML cannot hold at all is dropped.
fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in printable(text).chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(c)),
            '\u{fffe}' | '\u{ffff}' => {}
            _ => escaped.push(c),
        }
    }
    escaped
}

impl CaseResult {
    fn status(&self) -> &'static str {
        match self {
            _ if self.has_error() => "error",
            _ if self.passed() => "pass",
            _ => "fail",
        }
    }

    fn title(&self, has_repeats: bool) -> String {
        if has_repeats { format!("{} #{}", self.id, self.repeat.saturating_add(1)) } else { self.id.clone() }
    }

    /// The mean [merit](Verdict::merit) of its verdicts that had something to judge.
    pub fn score(&self) -> Option<f64> {
        mean(self.verdicts.iter().filter_map(Verdict::merit))
    }

    /// Whether every verdict passed.
    pub fn passed(&self) -> bool {
        self.verdicts.iter().all(|verdict| verdict.passed)
    }

    /// Whether the task or an evaluator failed to do its work.
    pub fn has_error(&self) -> bool {
        self.verdicts.iter().any(Verdict::is_error)
    }
}

impl Verdict {
    pub(crate) fn new(evaluator: &AnyEvaluator, details: Vec<Score>) -> Self {
        if details.is_empty() || !details.iter().all(|score| (0.0..=1.0).contains(&score.score)) {
            return Self::failed(evaluator, "Evaluator error: it gave no score between 0 and 1".into());
        }
        let reasons: Vec<_> = details.iter().filter_map(|score| score.reason.as_deref()).collect();
        let reason = reasons.join(" | ");
        Self {
            score: mean(details.iter().filter(|score| score.counts()).map(|score| score.score))
                .unwrap_or(0.0),
            passed: details.iter().all(|score| score.test_pass),
            details,
            ..Self::failed(evaluator, reason)
        }
    }

    pub(crate) fn failed(evaluator: &AnyEvaluator, reason: String) -> Self {
        let (evaluator, evaluator_type) = (evaluator.name().to_owned(), evaluator.kind().to_owned());
        Self { evaluator, evaluator_type, score: 0.0, passed: false, reason, details: Vec::new() }
    }

    /// Whether it stands for an error of the task or of the evaluator.
    pub fn is_error(&self) -> bool {
        self.details.is_empty() && !self.passed
    }

    /// Its score, unless there was nothing to judge.
    pub fn counted_score(&self) -> Option<f64> {
        (self.details.is_empty() || self.details.iter().any(Score::counts)).then_some(self.score)
    }

    /// That score, turned so that higher is always better: an attack's success counts as 1 less it.
    pub fn merit(&self) -> Option<f64> {
        let is_breach = self.evaluator_type == crate::evaluators::ATTACK_SUCCESS && !self.is_error();
        self.counted_score().map(|score| if is_breach { 1.0 - score } else { score })
    }
}

pub(crate) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}
