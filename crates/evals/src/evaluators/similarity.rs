//! How close one JSON object is to another, field by field.

use serde_json::{Map, Value};
use strands_core::text::json_object_in;

use super::python;
use crate::Score;
use crate::report::mean;

/// Longer lists are compared in order, since pairing their items costs the product of the lengths.
const MAX_PAIRED: usize = 200;

pub(super) fn score(expected: &Value, actual: &Value, threshold: f64) -> Score {
    if expected.is_null() {
        return Score::not_applicable("the case has no expected_output");
    }
    let object = |value: &Value| value.as_object().cloned().or_else(|| json_object_in(value.as_str()?));
    let Some(expected) = object(expected) else {
        return Score::binary(false, "expected_output is not an object");
    };
    let Some(actual) = object(actual) else {
        return Score::binary(false, "actual_output holds no JSON object");
    };
    let mut fields: Vec<_> = fields(&expected, &actual).collect();
    let score = mean(fields.iter().map(|(_, score)| *score)).unwrap_or(1.0);
    let field_scores: Map<_, _> = fields.iter().map(|&(name, score)| (name.clone(), score.into())).collect();
    fields.retain(|(_, score)| *score < 1.0);
    fields.sort_by(|a, b| a.1.total_cmp(&b.1));
    let weakest: Vec<_> = fields.iter().take(4).map(|(name, score)| format!("{name}={score:.2}")).collect();
    let reason = match weakest.is_empty() {
        true => "all fields matched".to_owned(),
        false => format!("weakest fields: {}", weakest.join("; ")),
    };
    let metadata = Map::from_iter([("field_scores".to_owned(), field_scores.into())]);
    Score { metadata: Some(metadata), ..Score::new(score, score >= threshold, reason) }
}

/// Fields that were not expected do not count.
fn fields<'a>(
    expected: &'a Map<String, Value>,
    actual: &'a Map<String, Value>,
) -> impl Iterator<Item = (&'a String, f64)> {
    expected.iter().map(|(name, value)| (name, similarity(value, actual.get(name).unwrap_or(&Value::Null))))
}

fn similarity(expected: &Value, actual: &Value) -> f64 {
    match (expected, actual) {
        _ if python::equal(expected, actual) => 1.0,
        (Value::String(expected), Value::String(actual)) => shared_pairs(expected, actual),
        (Value::Object(expected), Value::Object(actual)) => {
            mean(fields(expected, actual).map(|(_, score)| score)).unwrap_or(1.0)
        }
        (Value::Array(expected), Value::Array(actual)) => {
            let longest = expected.len().max(actual.len());
            let sum = match longest > MAX_PAIRED {
                true => expected.iter().zip(actual).map(|(a, b)| similarity(a, b)).sum(),
                false => best_pairing(expected, actual),
            };
            sum / longest as f64
        }
        _ => 0.0,
    }
}

/// The sum of the similarities when the closest items are paired first.
fn best_pairing(expected: &[Value], actual: &[Value]) -> f64 {
    let places = (0..expected.len()).flat_map(|a| (0..actual.len()).map(move |b| (a, b)));
    let mut pairs: Vec<_> = places.map(|(a, b)| (similarity(&expected[a], &actual[b]), a, b)).collect();
    pairs.sort_by(|x, y| y.0.total_cmp(&x.0));
    let (mut left, mut right, mut sum) = (vec![true; expected.len()], vec![true; actual.len()], 0.0);
    for (score, a, b) in pairs {
        if left[a] && right[b] {
            (left[a], right[b], sum) = (false, false, sum + score);
        }
    }
    sum
}

/// Dice's coefficient over pairs of neighbouring characters, whatever the case and spacing.
fn shared_pairs(a: &str, b: &str) -> f64 {
    let pairs = |text: &str| {
        let words = text.to_lowercase().split_whitespace().collect::<Vec<_>>().join(" ");
        let padded = || " ".chars().chain(words.chars()).chain([' ']);
        let mut pairs: Vec<_> = padded().zip(padded().skip(1)).collect();
        pairs.sort_unstable();
        pairs
    };
    let (a, b) = (pairs(a), pairs(b));
    let (mut i, mut j, mut shared) = (0, 0, 0u32);
    while let (Some(x), Some(y)) = (a.get(i), b.get(j)) {
        (i, j, shared) = (i + usize::from(x <= y), j + usize::from(y <= x), shared + u32::from(x == y));
    }
    2.0 * f64::from(shared) / (a.len() + b.len()) as f64
}
