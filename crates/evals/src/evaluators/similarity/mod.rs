//! How close one JSON object is to another, field by field.
//!
//! The scores are those of Stickler, which `strands-agents-evals` uses. It takes each field's type from a Python
//! class. Here the expected value stands for the class.

mod measure;

use std::cell::Cell;
use std::ops::AddAssign;

use serde_json::{Map, Value, json};
use strands_core::text::json_object_in;

use self::measure::Rule;
use super::pairing;
use crate::Score;

type Object = Map<String, Value>;

/// A step compares two letters. Texts and lists both cost the product of their lengths.
const MAX_STEPS: usize = 1_000_000_000;
/// What it costs to begin comparing two values.
const STEPS_PER_PAIR: usize = 100;
const NAMED_FIELDS: usize = 4;
/// Two objects in lists that are less alike than this score nothing.
const LEAST_ITEM_SCORE: f64 = 0.01;

/// Compares one answer.
pub(super) struct Comparer {
    threshold: f64,
    weight_hints: bool,
    budget: Budget,
}

/// The steps that have been taken.
#[derive(Default)]
struct Budget(Cell<usize>);

/// What became of the fields, or of the items of those that are lists.
#[derive(Clone, Copy, Default)]
struct Tally {
    right: usize,
    wrong: usize,
    missed: usize,
    invented: usize,
}

impl Comparer {
    pub(super) fn new(threshold: f64, weight_hints: bool) -> Self {
        Self { threshold, weight_hints, budget: Budget::default() }
    }

    /// `class` is the dotted path of a Python class, whose name becomes the label.
    pub(super) fn score(self, expected: &Value, actual: &Value, class: Option<&str>) -> Score {
        if expected.is_null() {
            return Score::not_applicable("the case has no expected_output");
        }
        let score = self.judge(expected, actual).unwrap_or_else(|reason| Score::binary(false, reason));
        Score { label: class.and_then(|path| path.rsplit('.').next()).map(Into::into), ..score }
    }

    fn judge(&self, expected: &Value, actual: &Value) -> Result<Score, String> {
        let object = |value: &Value| value.as_object().cloned().or_else(|| json_object_in(value.as_str()?));
        let expected = object(expected).ok_or("expected_output is not an object")?;
        let actual = object(actual).ok_or("actual_output holds no JSON object")?;
        if !actual.is_empty() && !expected.keys().any(|name| actual.contains_key(name)) {
            return Err("actual_output has none of the expected fields".into());
        }
        if let Some(path) = self.mistyped(&expected, &actual) {
            return Err(format!("`{path}` of actual_output has another type than expected"));
        }
        let (mut tally, mut scores) = (Tally::default(), Vec::new());
        let score = self.mean(fields(&expected, &actual), |name, expected, actual| {
            let (score, counts) = self.field(name, expected, actual);
            tally += counts;
            scores.push((name, score));
            score
        });
        if !self.budget.spend(0) {
            return Err("the texts or lists are too long to compare".into());
        }

        let Tally { right, wrong, missed, invented } = tally;
        let share = |others: usize| right as f64 / (right + others).max(1) as f64;
        let (precision, recall) = (share(wrong + invented), share(missed));
        // Fields that are blank on both sides raise the score, so an answer must also have found enough.
        let found = if right + wrong + missed == 0 { invented == 0 } else { recall >= self.threshold };
        let matched = score >= self.threshold;
        let field_scores: Object = scores.iter().map(|&(name, score)| (name.into(), score.into())).collect();
        let f1 = if right == 0 { 0.0 } else { 2.0 * precision * recall / (precision + recall) };
        let metadata = json!({
            "field_scores": field_scores, "precision": precision, "recall": recall, "f1": f1, "matched": matched,
        });
        let score = Score::new(score, matched && found, weakest(scores));
        Ok(Score { metadata: metadata.as_object().cloned(), ..score })
    }

    /// The path of a field that the expected one's type cannot hold.
    fn mistyped(&self, expected: &Object, actual: &Object) -> Option<String> {
        fields(expected, actual).find_map(|(name, expected, actual)| match (expected, actual) {
            (Value::Object(expected), Value::Object(actual)) => {
                self.mistyped(expected, actual).map(|path| format!("{name}.{path}"))
            }
            _ => (!self.fits(expected, actual)).then(|| name.to_owned()),
        })
    }

    fn fits(&self, expected: &Value, actual: &Value) -> bool {
        match (expected, actual) {
            _ if !self.budget.spend(STEPS_PER_PAIR) => true,
            (Value::Null, _) | (_, Value::Null) | (Value::String(_), Value::String(_)) => true,
            (Value::Object(expected), Value::Object(actual)) => self.mistyped(expected, actual).is_none(),
            (Value::Array(expected), Value::Array(actual)) => {
                expected.is_empty() || actual.iter().all(|item| expected.iter().any(|it| self.fits(it, item)))
            }
            (Value::Number(_), _) => measure::number(actual).is_some(),
            (Value::Bool(_), _) => measure::truth(actual).is_some(),
            _ => false,
        }
    }

    /// The weighted mean of what `score` makes of the fields.
    fn mean<'a>(
        &self,
        fields: impl Iterator<Item = (&'a str, &'a Value, &'a Value)>,
        mut score: impl FnMut(&'a str, &Value, &Value) -> f64,
    ) -> f64 {
        let (mut sum, mut weights) = (0.0, 0.0);
        for (name, expected, actual) in fields.take_while(|_| self.budget.spend(STEPS_PER_PAIR)) {
            let weight = if self.weight_hints { Rule::of_field(name, expected).weight } else { 1.0 };
            (sum, weights) = (sum + weight * score(name, expected, actual), weights + weight);
        }
        if weights > 0.0 { sum / weights } else { 1.0 }
    }

    /// An object's score, to which a field that is too far off adds nothing.
    fn strict(&self, expected: &Object, actual: &Object) -> f64 {
        self.mean(fields(expected, actual), |name, expected, actual| self.field(name, expected, actual).0)
    }

    /// An object's score with credit for every near miss, and none for fields that are blank on both sides.
    /// Stickler goes from one to the other at each level of nesting.
    fn lenient(&self, expected: &Object, actual: &Object) -> f64 {
        let filled = fields(expected, actual).filter(|(_, a, b)| !is_blank(a) || !is_blank(b));
        self.mean(filled, |name, expected, actual| match (expected, actual) {
            _ if is_blank(expected) || is_blank(actual) => 0.0,
            (Value::Object(expected), Value::Object(actual)) => self.strict(expected, actual),
            (Value::Array(items), Value::Array(others)) => {
                self.list(Rule::of_field(name, expected).without_threshold(), items, others).0
            }
            _ => self.likeness(Rule::of_field(name, expected), expected, actual),
        })
    }

    fn field(&self, name: &str, expected: &Value, actual: &Value) -> (f64, Tally) {
        let (rule, none) = (Rule::of_field(name, expected), Tally::default());
        let count = |value: &Value| value.as_array().map_or(1, Vec::len);
        match (expected, actual) {
            _ if is_blank(expected) && is_blank(actual) => (1.0, none),
            _ if is_blank(expected) => (0.0, Tally { invented: count(actual), ..none }),
            _ if is_blank(actual) => (0.0, Tally { missed: count(expected), ..none }),
            (Value::Array(expected), Value::Array(actual)) => self.list(rule, expected, actual),
            (Value::Object(_), _) => {
                let score = self.likeness(rule, expected, actual);
                (score, Tally::one(score >= self.threshold))
            }
            _ => {
                let score = self.likeness(rule, expected, actual);
                let is_right = score >= rule.threshold;
                (if is_right || rule.keeps_near_misses() { score } else { 0.0 }, Tally::one(is_right))
            }
        }
    }

    /// Items are paired so that the pairs are as alike as can be. One without a partner scores nothing.
    fn list(&self, rule: Rule, expected: &[Value], actual: &[Value]) -> (f64, Tally) {
        let likeness = |a: usize, b: usize| self.likeness(rule, &expected[a], &actual[b]);
        let may_spend = |steps| self.budget.spend(steps);
        let pairs =
            match may_spend(expected.len().saturating_mul(actual.len()).saturating_mul(STEPS_PER_PAIR)) {
                true => pairing::best(expected.len(), actual.len(), &likeness, &may_spend),
                false => Vec::new(),
            };
        let (missed, invented) = (expected.len() - pairs.len(), actual.len() - pairs.len());
        let (mut sum, mut tally) = (0.0, Tally { missed, invented, ..Tally::default() });
        for (a, b, likeness) in pairs {
            let (score, is_right) = match (&expected[a], &actual[b]) {
                (Value::Object(expected), Value::Object(actual)) => {
                    let score = self.strict(expected, actual);
                    (if score < LEAST_ITEM_SCORE { 0.0 } else { score }, likeness >= self.threshold)
                }
                _ => {
                    let is_right = likeness > rule.threshold - 1e-10;
                    (if is_right || rule.keeps_near_misses() { likeness } else { 0.0 }, is_right)
                }
            };
            sum += score;
            tally += Tally::one(is_right);
        }
        (sum / expected.len().max(actual.len()) as f64, tally)
    }

    fn likeness(&self, rule: Rule, expected: &Value, actual: &Value) -> f64 {
        match (expected, actual) {
            (Value::Object(expected), Value::Object(actual)) => self.lenient(expected, actual),
            _ => rule.measure(expected, actual, &self.budget),
        }
    }
}

impl Budget {
    /// Whether the steps may be taken.
    fn spend(&self, steps: usize) -> bool {
        self.0.set(self.0.get().saturating_add(steps));
        self.0.get() <= MAX_STEPS
    }
}

impl Tally {
    fn one(is_right: bool) -> Self {
        Self { right: is_right.into(), wrong: (!is_right).into(), ..Self::default() }
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.right += other.right;
        self.wrong += other.wrong;
        self.missed += other.missed;
        self.invented += other.invented;
    }
}

/// Fields that were not expected do not count.
fn fields<'a>(
    expected: &'a Object,
    actual: &'a Object,
) -> impl Iterator<Item = (&'a str, &'a Value, &'a Value)> {
    expected.iter().map(|(name, value)| (name.as_str(), value, actual.get(name).unwrap_or(&Value::Null)))
}

fn is_blank(value: &Value) -> bool {
    value.is_null() || value == "" || value.as_array().is_some_and(Vec::is_empty)
}

fn weakest(mut scores: Vec<(&str, f64)>) -> String {
    scores.retain(|(_, score)| *score < 1.0);
    scores.sort_by(|a, b| a.1.total_cmp(&b.1));
    let mut named: Vec<_> =
        scores.iter().take(NAMED_FIELDS).map(|(name, score)| format!("{name}={score:.2}")).collect();
    if scores.len() > NAMED_FIELDS {
        named.push(format!("(+{} more)", scores.len() - NAMED_FIELDS));
    }
    match named.is_empty() {
        true => "all fields matched".into(),
        false => format!("weakest fields: {}", named.join("; ")),
    }
}
