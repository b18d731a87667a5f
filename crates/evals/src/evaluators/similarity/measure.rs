//! How two texts or numbers are compared, which depends on the words in the field's name.

use std::collections::BTreeSet;

use serde_json::Value;

use self::Measure::{AnyCase, Edits, Exact, Near, Phone, SharedWords, SortedWords};
use super::Budget;
use crate::evaluators::python;

/// A thousandth, and a little for what binary fractions lose.
const TOLERANCE: f64 = 0.001 + 1e-15;

/// The words, the measure, the threshold and the weight. Only the first row with a word of the name is looked at.
const BY_NAME: [(&str, Measure, f64, f64, Takes); 10] = [
    ("phone", Phone, 1.0, 1.5, Takes::Text),
    ("zip postal postcode", Exact, 1.0, 1.5, Takes::Text),
    ("id uuid guid sku code ref isbn ssn", Exact, 1.0, 3.0, Takes::Both),
    ("email url uri", AnyCase, 1.0, 1.5, Takes::Text),
    ("amount price total subtotal cost balance fee tax salary revenue", Near, 1.0, 2.5, Takes::Numbers),
    ("quantity qty count units", Exact, 1.0, 1.2, Takes::Numbers),
    // Stickler has these for Python's dates. As text they get the usual rule.
    ("date dob expiry expires created updated issued due birthdate", Edits, 0.7, 1.0, Takes::Text),
    ("name customer vendor company contact author recipient", Edits, 0.85, 1.5, Takes::Text),
    ("address addr street city location", SortedWords, 0.8, 1.5, Takes::Text),
    ("description desc summary note comment remarks memo body text", SharedWords, 0.6, 0.3, Takes::Text),
];

#[derive(Clone, Copy)]
pub(super) struct Rule {
    measure: Measure,
    /// The likeness from which a value is right.
    pub(super) threshold: f64,
    pub(super) weight: f64,
}

#[derive(Clone, Copy, PartialEq)]
enum Measure {
    Exact,
    AnyCase,
    Phone,
    Near,
    Edits,
    SortedWords,
    SharedWords,
}

#[derive(Clone, Copy, PartialEq)]
enum Takes {
    Text,
    Numbers,
    Both,
}

impl Rule {
    /// The rule of a list is that of its items.
    pub(super) fn of_field(name: &str, expected: &Value) -> Self {
        let items = expected.as_array().map_or(std::slice::from_ref(expected), Vec::as_slice);
        // A blank field may be of any type, and only its weight is used.
        let is_blank = items.iter().all(Value::is_null);
        let (has_text, has_numbers) =
            (items.iter().any(Value::is_string), items.iter().any(Value::is_number));
        let words = words_of(name);
        let is_named =
            |word: &str| words.split(' ').any(|it| matches!(it.strip_prefix(word), Some("" | "s" | "es")));
        match BY_NAME.into_iter().find(|(words, ..)| words.split(' ').any(is_named)) {
            Some((_, measure, threshold, weight, takes))
                if is_blank || has_text && takes != Takes::Numbers || has_numbers && takes != Takes::Text =>
            {
                Self { measure, threshold, weight }
            }
            _ if has_text => Self { measure: Edits, threshold: 0.7, weight: 1.0 },
            _ if items.iter().any(Value::is_f64) => Self { measure: Near, threshold: 1.0, weight: 1.0 },
            _ => Self { measure: Exact, threshold: 1.0, weight: 1.0 },
        }
    }

    pub(super) fn without_threshold(self) -> Self {
        Self { threshold: 0.0, ..self }
    }

    /// Whether a value under the threshold still scores.
    pub(super) fn keeps_near_misses(self) -> bool {
        self.measure == SharedWords
    }

    /// From 0 to 1.
    pub(super) fn measure(self, expected: &Value, actual: &Value, budget: &Budget) -> f64 {
        match (expected, actual) {
            (Value::String(expected), Value::String(actual)) => self.texts(expected, actual, budget),
            (Value::Bool(expected), _) => f64::from(truth(actual) == Some(*expected)),
            (Value::Number(_), _) => f64::from(number(actual).is_some_and(|actual| {
                let near =
                    |(a, b): (f64, f64)| (a - b).abs() <= TOLERANCE * if a == 0.0 { 1.0 } else { a.abs() };
                python::equal(expected, &actual)
                    || self.measure == Near && expected.as_f64().zip(actual.as_f64()).is_some_and(near)
            })),
            _ => f64::from(python::equal(expected, actual)),
        }
    }

    fn texts(self, a: &str, b: &str, budget: &Budget) -> f64 {
        if a == b || !budget.spend(a.len() + b.len()) {
            return 1.0;
        }
        let lower = [a, b].map(str::to_lowercase);
        let mut words = lower.each_ref().map(|text| text.split_whitespace().collect::<Vec<_>>());
        let likeness = |distance: usize, length: usize| 1.0 - distance as f64 / length.max(1) as f64;
        match self.measure {
            Exact | Near => 0.0,
            AnyCase => f64::from(lower[0] == lower[1]),
            Phone => f64::from(dialled(a).is_some() && dialled(a) == dialled(b)),
            Edits => {
                let [a, b] = words.map(|words| letters(&words));
                likeness(distance(&a, &b, 1, budget), a.len().max(b.len()))
            }
            SortedWords => {
                words.iter_mut().for_each(|words| words.sort_unstable());
                let [a, b] = words.map(|words| letters(&words));
                likeness(distance(&a, &b, 2, budget), a.len() + b.len())
            }
            // RapidFuzz's token set ratio: each text is the shared words and then its own.
            SharedWords => {
                let [a, b] = words.map(BTreeSet::from_iter);
                let [shared, a, b] = [&a & &b, &a - &b, &b - &a].map(|words| letters(&Vec::from_iter(words)));
                if shared.is_empty() {
                    return likeness(distance(&a, &b, 2, budget), a.len() + b.len());
                }
                let own = [&a, &b].map(|own| own.len() + usize::from(!own.is_empty()));
                let whole = likeness(distance(&a, &b, 2, budget), 2 * shared.len() + own[0] + own[1]);
                own.map(|own| likeness(own, 2 * shared.len() + own)).into_iter().fold(whole, f64::max)
            }
        }
    }
}

/// The value as Pydantic reads it into a number.
pub(super) fn number(value: &Value) -> Option<Value> {
    match value {
        Value::Number(_) => Some(value.clone()),
        Value::Bool(truth) => Some(u8::from(*truth).into()),
        Value::String(text) => text
            .trim()
            .parse::<i64>()
            .map(Value::from)
            .or_else(|_| text.trim().parse::<f64>().map(Value::from))
            .ok(),
        _ => None,
    }
}

/// The value as Pydantic reads it into a Boolean.
pub(super) fn truth(value: &Value) -> Option<bool> {
    match python::text(value).to_lowercase().as_str() {
        "true" | "t" | "yes" | "y" | "on" | "1" => Some(true),
        "false" | "f" | "no" | "n" | "off" | "0" => Some(false),
        _ => None,
    }
}

/// `billingAddress2` is `billing address 2`.
fn words_of(name: &str) -> String {
    let (mut words, mut last) = (String::new(), ' ');
    for next in name.chars() {
        if next.is_ascii_uppercase() && (last.is_ascii_lowercase() || last.is_ascii_digit())
            || next.is_ascii_digit() && last.is_ascii_alphabetic()
        {
            words.push(' ');
        }
        words.push(if next.is_ascii_alphanumeric() { next.to_ascii_lowercase() } else { ' ' });
        last = next;
    }
    words
}

/// The digits of a whole telephone number. One without a country is North American.
fn dialled(text: &str) -> Option<String> {
    let digits: String = text.chars().filter(char::is_ascii_digit).collect();
    match digits.len() {
        ..10 => None,
        10 if !text.contains('+') => Some(format!("1{digits}")),
        _ => Some(digits),
    }
}

fn letters(words: &[&str]) -> Vec<char> {
    words.join(" ").chars().collect()
}

/// The least cost of turning `a` into `b`, where adding or dropping a letter costs 1.
fn distance(a: &[char], b: &[char], replacing: usize, budget: &Budget) -> usize {
    if !budget.spend(a.len().saturating_mul(b.len())) {
        return 0;
    }
    let mut row: Vec<_> = (0..=b.len()).collect();
    for x in a {
        let mut diagonal = row[0];
        row[0] += 1;
        for (at, y) in b.iter().enumerate() {
            let cost = (diagonal + replacing * usize::from(x != y)).min(row[at].min(row[at + 1]) + 1);
            diagonal = std::mem::replace(&mut row[at + 1], cost);
        }
    }
    row[b.len()]
}
