//! The three kinds of question, and how a distribution over their outcomes becomes an answer.

use std::collections::HashSet;

use serde_json::Value;

use crate::DecisionError;

const MAX_OPTIONS: usize = 255;
const MAX_LEVELS: usize = 10;
/// How far from 1 probabilities may sum, since they come rounded. They are then scaled.
const SUM_TOLERANCE: f64 = 0.05;

/// A closed question.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Question {
    pub(crate) text: String,
    pub(crate) kind: Kind,
    /// The options, or the levels from low to high.
    pub(crate) outcomes: Vec<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    YesNo,
    Choice,
    Score,
}

/// The answer to a [`Question`], of the same kind.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// Yes, if that is at least as likely as no.
    YesNo(Decided<bool>),
    /// The most likely option.
    Choice(Decided<String>),
    /// The mean level, counted from 0.
    Score(Decided<f64>),
}

/// A value, and how sure the model is of it.
#[derive(Debug, Clone, PartialEq)]
pub struct Decided<T> {
    /// The decision.
    pub value: T,
    /// From 0, for a guess, to 1. It is not a probability: a yes at 75% has a confidence of 0.5.
    pub confidence: f64,
    /// The probability of each outcome: no and yes, or the options or levels in the question's order.
    pub probabilities: Vec<f64>,
}

impl<T> Decided<T> {
    /// The value, unless the confidence is below `confidence`.
    pub fn at_least(self, confidence: f64) -> Option<T> {
        (self.confidence >= confidence).then_some(self.value)
    }
}

impl Question {
    /// Asks whether something is so.
    pub fn yes_no(text: impl Into<String>) -> Self {
        Self::new(Kind::YesNo, text, ["no", "yes"])
    }

    /// Asks for one of 2 to 255 options.
    pub fn choice(text: impl Into<String>, options: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Kind::Choice, text, options)
    }

    /// Asks for a place on a scale of 2 to 10 levels, lowest first.
    pub fn score(text: impl Into<String>, levels: impl IntoIterator<Item = impl Into<String>>) -> Self {
        Self::new(Kind::Score, text, levels)
    }

    /// What is asked.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// The possible outcomes: `no` and `yes`, the options, or the levels.
    pub fn outcomes(&self) -> &[String] {
        &self.outcomes
    }

    /// The answer that follows from a probability for each of [`Question::outcomes`].
    pub fn answer(&self, mut probabilities: Vec<f64>) -> Result<Answer, DecisionError> {
        let sum: f64 = probabilities.iter().sum();
        if probabilities.len() != self.outcomes.len()
            || probabilities.iter().any(|each| !(0.0..=1.0).contains(each))
            || (sum - 1.0).abs() > SUM_TOLERANCE
        {
            let cause =
                format!("the probabilities for `{}` must each be from 0 to 1, and sum to 1", self.text);
            return Err(DecisionError::Answer(cause));
        }
        probabilities.iter_mut().for_each(|each| *each /= sum);
        let count = probabilities.len() as f64;
        let weighted = || probabilities.iter().copied().enumerate();
        let (best, most) = weighted().max_by(|a, b| a.1.total_cmp(&b.1)).unwrap_or_default();
        // An even spread gives 0 and certainty 1, however many outcomes there are.
        let confidence = ((count * most - 1.0) / (count - 1.0)).clamp(0.0, 1.0);
        Ok(match self.kind {
            Kind::YesNo => Answer::YesNo(Decided { value: best == 1, confidence, probabilities }),
            Kind::Choice => {
                Answer::Choice(Decided { value: self.outcomes[best].clone(), confidence, probabilities })
            }
            Kind::Score => {
                // On a scale, a split between neighbours is little doubt, and one between the ends is the most.
                let mean: f64 = weighted().map(|(level, each)| level as f64 * each).sum();
                let variance: f64 =
                    weighted().map(|(level, each)| each * (level as f64 - mean).powi(2)).sum();
                let confidence = (1.0 - 2.0 * variance.sqrt() / (count - 1.0)).clamp(0.0, 1.0);
                Answer::Score(Decided { value: mean, confidence, probabilities })
            }
        })
    }

    fn new(
        kind: Kind,
        text: impl Into<String>,
        outcomes: impl IntoIterator<Item = impl Into<String>>,
    ) -> Self {
        Self { kind, text: text.into(), outcomes: outcomes.into_iter().map(Into::into).collect() }
    }

    /// Reads an object of probabilities whose keys are among `keys`. One that is left out is 0.
    pub(crate) fn read(&self, object: &Value, keys: &[String]) -> Result<Answer, DecisionError> {
        let unusable = |cause: String| DecisionError::Answer(format!("for `{}`, {cause}", self.text));
        let mut probabilities = vec![0.0; keys.len()];
        for (key, value) in object.as_object().ok_or_else(|| unusable("it gave no probabilities".into()))? {
            let index = keys.iter().position(|known| known == key);
            let index = index.ok_or_else(|| unusable(format!("`{key}` is not one of the outcomes")))?;
            probabilities[index] =
                value.as_f64().ok_or_else(|| unusable(format!("`{key}` has no number")))?;
        }
        self.answer(probabilities)
    }
}

/// Checks the questions, and names them `q1`, `q2` and so on.
pub(crate) fn named(questions: &[Question]) -> Result<Vec<(String, &Question)>, DecisionError> {
    if questions.is_empty() {
        return Err(DecisionError::Invalid("there is no question".into()));
    }
    for Question { text, kind, outcomes } in questions {
        if text.trim().is_empty() {
            return Err(DecisionError::Invalid("a question is blank".into()));
        }
        let (most, name) =
            if *kind == Kind::Score { (MAX_LEVELS, "levels") } else { (MAX_OPTIONS, "options") };
        let distinct: HashSet<_> = outcomes.iter().filter(|outcome| !outcome.trim().is_empty()).collect();
        if !(2..=most).contains(&outcomes.len()) || distinct.len() != outcomes.len() {
            return Err(DecisionError::Invalid(format!(
                "`{text}` needs 2 to {most} {name}, none blank or repeated"
            )));
        }
    }
    Ok(questions.iter().enumerate().map(|(index, question)| (format!("q{}", index + 1), question)).collect())
}
