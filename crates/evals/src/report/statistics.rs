//! Means with 95% confidence intervals, and whether one run is better than another.
//!
//! The case is the unit. Its repeats are averaged first, since they are not independent samples of what the agent
//! will be asked.

use std::collections::HashMap;

use super::{CaseResult, Report, mean};

const Z: f64 = 1.96;

/// A figure and its 95% confidence interval.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Estimate {
    /// What was measured.
    pub value: f64,
    /// The lower bound.
    pub low: f64,
    /// The upper bound.
    pub high: f64,
}

/// How the cases did with one evaluator.
#[derive(Debug, Clone, PartialEq)]
pub struct Summary {
    /// Its name.
    pub evaluator: String,
    /// How many of its verdicts passed.
    pub passed: usize,
    /// How many it gave.
    pub total: usize,
    /// The mean over cases, unless it had nothing to judge.
    pub score: Option<Estimate>,
}

/// A run beside an earlier one, on the verdicts that both have. Higher is always better here, so the score of an
/// attack counts as 1 less that score.
#[derive(Debug, Clone, PartialEq)]
pub struct Comparison {
    /// The mean of each case's verdicts.
    pub overall: Difference,
    /// In the order of the evaluators.
    pub evaluators: Vec<Difference>,
    /// The cases whose score changed, with that before and after. The worst change is first.
    pub changed: Vec<(String, f64, f64)>,
}

/// How one measure changed.
#[derive(Debug, Clone, PartialEq)]
pub struct Difference {
    /// What was measured.
    pub name: String,
    /// How many cases both runs have it for.
    pub cases: usize,
    /// Its mean in the earlier run.
    pub before: f64,
    /// Its mean in this run.
    pub after: f64,
    /// The mean change of a case.
    pub change: Estimate,
}

/// Groups values by key, in the order in which the keys first come.
pub(super) fn grouped<K: std::hash::Hash + Eq + Copy, V>(
    pairs: impl Iterator<Item = (K, V)>,
) -> Vec<(K, Vec<V>)> {
    let (mut places, mut groups) = (HashMap::new(), Vec::new());
    for (key, value) in pairs {
        let place = *places.entry(key).or_insert_with(|| {
            groups.push((key, Vec::new()));
            groups.len() - 1
        });
        groups[place].1.push(value);
    }
    groups
}

fn average(values: &[f64]) -> f64 {
    mean(values.iter().copied()).unwrap_or(0.0)
}

impl Report {
    /// One for each evaluator.
    pub fn summaries(&self) -> Vec<Summary> {
        let summary = |(evaluator, rows): (&str, Vec<(&CaseResult, &super::Verdict)>)| {
            let scores =
                rows.iter().filter_map(|(result, verdict)| Some((&result.id, verdict.counted_score()?)));
            let scores: Vec<_> = grouped(scores).iter().map(|(_, repeats)| average(repeats)).collect();
            Summary {
                evaluator: evaluator.to_owned(),
                passed: rows.iter().filter(|(_, verdict)| verdict.passed).count(),
                total: rows.len(),
                score: (!scores.is_empty()).then(|| wilson(&scores)),
            }
        };
        self.by_evaluator().into_iter().map(summary).collect()
    }

    /// `None` if the runs have no verdict on the same case by the same evaluator.
    pub fn compare(&self, baseline: &Self) -> Option<Comparison> {
        let earlier: HashMap<_, _> = baseline.merits().into_iter().collect();
        let pairs: Vec<_> = self
            .merits()
            .into_iter()
            .filter_map(|(key, after)| Some((key, (*earlier.get(&key)?, after))))
            .collect();
        let by_case = grouped(pairs.iter().map(|&((case, _), pair)| (case, pair)));
        let (names, cases): (Vec<_>, Vec<_>) =
            by_case.into_iter().map(|(case, pairs)| (case, means(&pairs))).unzip();
        let mut changed: Vec<_> =
            names.iter().zip(&cases).map(|(name, it)| ((*name).to_owned(), it.0, it.1)).collect();
        changed.retain(|(_, before, after)| (after - before).abs() > 1e-9);
        changed.sort_by(|a, b| (a.2 - a.1).total_cmp(&(b.2 - b.1)));
        let by_evaluator = grouped(pairs.iter().map(|&((_, evaluator), pair)| (evaluator, pair)));
        let evaluators = by_evaluator.iter().map(|(name, pairs)| Difference::of(name, pairs)).collect();
        (!cases.is_empty()).then(|| Comparison {
            overall: Difference::of("Overall", &cases),
            evaluators,
            changed,
        })
    }

    /// By case and evaluator, the mean over the repeats.
    fn merits(&self) -> Vec<((&str, &str), f64)> {
        let merits = self.rows().filter_map(|(result, verdict)| {
            Some(((result.id.as_str(), verdict.evaluator.as_str()), verdict.merit()?))
        });
        grouped(merits).into_iter().map(|(key, repeats)| (key, average(&repeats))).collect()
    }
}

impl Comparison {
    /// The overall difference, and then each evaluator's if there are several.
    pub fn differences(&self) -> impl Iterator<Item = &Difference> {
        [&self.overall].into_iter().chain(self.evaluators.iter().filter(|_| self.evaluators.len() > 1))
    }
}

impl Difference {
    /// A paired t interval, with two imagined cases added as Agresti and Min do: half a gain, half a loss and a tie.
    /// Without them, a few cases that all change alike would seem to leave no doubt.
    fn of(name: &str, pairs: &[(f64, f64)]) -> Self {
        let ((before, after), count) = (means(pairs), pairs.len() as f64);
        let changes = || pairs.iter().map(|(before, after)| after - before);
        let centre = changes().sum::<f64>() / (count + 2.0);
        let variance =
            (changes().map(|change| change * change).sum::<f64>() + 1.0) / (count + 2.0) - centre * centre;
        // Student's t, by the first terms of its expansion around the normal.
        let freedom = (count - 1.0).max(0.5);
        let t = Z + 2.372 / freedom + 2.823 / freedom.powi(2) + 2.556 / freedom.powi(3);
        let margin = t * (variance / (count + 2.0)).sqrt();
        let change = Estimate {
            value: after - before,
            low: (centre - margin).max(-1.0),
            high: (centre + margin).min(1.0),
        };
        Self { name: name.to_owned(), cases: pairs.len(), before, after, change }
    }

    /// Whether the whole interval is above zero.
    pub fn is_better(&self) -> bool {
        self.change.low > 0.0
    }

    /// Whether the whole interval is below zero.
    pub fn is_worse(&self) -> bool {
        self.change.high < 0.0
    }

    pub(super) fn verdict(&self) -> &'static str {
        match self {
            _ if self.is_better() => "better",
            _ if self.is_worse() => "worse",
            _ => "no clear change",
        }
    }
}

fn means(pairs: &[(f64, f64)]) -> (f64, f64) {
    let (before, after): (Vec<_>, Vec<_>) = pairs.iter().copied().unzip();
    (average(&before), average(&after))
}

/// Wilson's interval. It is made for scores of 0 and 1, and errs on the wide side for those between.
fn wilson(scores: &[f64]) -> Estimate {
    let (value, count) = (average(scores), scores.len() as f64);
    let centre = (value * count + Z * Z / 2.0) / (count + Z * Z);
    let margin = Z * (value * (1.0 - value) * count + Z * Z / 4.0).sqrt() / (count + Z * Z);
    Estimate { value, low: (centre - margin).max(0.0), high: (centre + margin).min(1.0) }
}
