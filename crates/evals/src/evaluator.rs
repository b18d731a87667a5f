//! What scores an answer.

use std::fmt;
use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};
use serde_json::{Map, Value};
use strands_core::async_trait;

use crate::{Case, Context, Result, TaskOutput, evaluators};

const NOT_APPLICABLE: &str = "not_applicable";

/// Scores what a task did with a case.
#[async_trait]
pub trait Evaluator: Send + Sync {
    /// Its kind, which files give as `evaluator_type`.
    fn kind(&self) -> &str;

    /// Its arguments, as a file gives them. A stored verdict is reused only while they stay the same.
    fn arguments(&self) -> Map<String, Value> {
        Map::new()
    }

    /// The id of the model that it asks, if it asks one. Only then are its verdicts stored and reused.
    fn model(&self, _models: &crate::Models) -> Result<Option<String>> {
        Ok(None)
    }

    /// The name of a state that the task must capture for it.
    fn state(&self) -> Option<String> {
        None
    }

    /// Fails if `case` lacks something that it needs. It is called before anything runs.
    fn check(&self, _case: &Case) -> Result<()> {
        Ok(())
    }

    /// The case gets the mean of the scores, and passes if all of them do. An error is that case's alone.
    async fn evaluate(&self, case: &Case, output: &TaskOutput, cx: &Context) -> Result<Vec<Score>>;
}

/// One finding of an evaluator.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Score {
    /// From 0 to 1.
    pub score: f64,
    /// Whether it is good enough.
    pub test_pass: bool,
    /// Why.
    pub reason: Option<String>,
    /// The level on a judge's scale.
    pub label: Option<String>,
    /// Anything else.
    pub metadata: Option<Map<String, Value>>,
}

/// An evaluator and its name. It reads and writes as `{evaluator_type, name, ...arguments}`.
#[derive(Clone)]
pub struct AnyEvaluator {
    evaluator: Arc<dyn Evaluator>,
    name: Option<String>,
}

impl Score {
    /// A score with its reason.
    pub fn new(score: f64, test_pass: bool, reason: impl Into<String>) -> Self {
        Self { score, test_pass, reason: Some(reason.into()), ..Self::default() }
    }

    /// 1 if it passed, or else 0.
    pub fn binary(passed: bool, reason: impl Into<String>) -> Self {
        Self::new(f64::from(u8::from(passed)), passed, reason)
    }

    /// There was nothing to judge. It passes, and is left out of every mean.
    pub fn not_applicable(reason: impl Into<String>) -> Self {
        Self { label: Some(NOT_APPLICABLE.into()), ..Self::new(0.0, true, reason) }
    }

    pub(crate) fn counts(&self) -> bool {
        !self.test_pass || self.label.as_deref() != Some(NOT_APPLICABLE)
    }
}

impl AnyEvaluator {
    /// A built-in evaluator, from its form in a file.
    pub fn from_json(json: &Value) -> Result<Self> {
        crate::files::parse(json)
    }

    /// Gives it a name, which tells it from others of its kind.
    pub fn named(self, name: impl Into<String>) -> Self {
        Self { name: Some(name.into()), ..self }
    }

    /// What reports call it: its name, or else its kind.
    pub fn name(&self) -> &str {
        self.name.as_deref().unwrap_or(self.kind())
    }
}

impl<E: Evaluator + 'static> From<E> for AnyEvaluator {
    fn from(evaluator: E) -> Self {
        let name = evaluator.arguments().get("name").and_then(Value::as_str).map(str::to_owned);
        Self { evaluator: Arc::new(evaluator), name }
    }
}

impl Deref for AnyEvaluator {
    type Target = dyn Evaluator;

    fn deref(&self) -> &Self::Target {
        &*self.evaluator
    }
}

impl fmt::Debug for AnyEvaluator {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {:?}", self.name(), self.arguments())
    }
}

impl Serialize for AnyEvaluator {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut json = Map::from_iter([("evaluator_type".to_owned(), self.kind().into())]);
        json.extend(self.name.clone().map(|name| ("name".to_owned(), name.into())));
        json.extend(self.arguments());
        json.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for AnyEvaluator {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let mut arguments = match Value::deserialize(deserializer)? {
            Value::Object(arguments) => arguments,
            // One that takes no arguments can be given by its kind alone.
            kind => Map::from_iter([("evaluator_type".to_owned(), kind)]),
        };
        arguments.retain(|_, value| !value.is_null());
        let mut take = |key| match arguments.shift_remove(key) {
            Some(Value::String(text)) => Ok(Some(text)),
            Some(_) => Err(de::Error::custom(format!("`{key}` is not text"))),
            None => Ok(None),
        };
        let kind = take("evaluator_type")?.ok_or_else(|| de::Error::missing_field("evaluator_type"))?;
        let name = take("name")?;
        let built = evaluators::build(&kind, name.as_deref(), arguments).map_err(de::Error::custom)?;
        Ok(Self { name, ..built })
    }
}
