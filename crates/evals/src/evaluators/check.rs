//! The evaluators that ask no model.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use strands_core::async_trait;

use super::similarity::Comparer;
use super::{pairing, python};
use crate::{Case, Context, Error, Evaluator, NamedState, Result, Score, TaskOutput, Trajectory};

/// An evaluator that asks no model.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub enum Check {
    /// The answer is exactly this.
    Equals {
        /// Null for the case's `expected_output`.
        #[serde(default)]
        value: Value,
    },
    /// The answer holds this text.
    Contains {
        /// `None` for the case's `expected_output`.
        value: Option<String>,
        /// The default is true.
        #[serde(default = "yes")]
        case_sensitive: bool,
    },
    /// The answer begins with this text.
    StartsWith {
        /// `None` for the case's `expected_output`.
        value: Option<String>,
        /// The default is true.
        #[serde(default = "yes")]
        case_sensitive: bool,
    },
    /// The agent called this tool.
    ToolCalled {
        /// The tool.
        tool_name: String,
    },
    /// The agent loaded this skill.
    SkillInvoked {
        /// The skill.
        skill_name: String,
    },
    /// A [state](NamedState) of the environment has this value.
    StateEquals {
        /// The state.
        name: String,
        /// Null for the one in the case's `expected_environment_state`.
        #[serde(default)]
        value: Value,
    },
    /// The JSON object in the answer is close to the case's `expected_output`, field by field.
    StructuredOutputSimilarity {
        /// The score that passes. The default is 0.7.
        #[serde(default = "usual_threshold")]
        match_threshold: f64,
        /// The Python class that `strands-agents-evals` takes the fields from. Here it gives the label.
        model_cls: Option<String>,
        /// Whether a field's name sets its weight, so that ids and amounts count more than notes.
        #[serde(default)]
        weight_hints: bool,
    },
    /// The tool calls are those of the case's `expected_trajectory`. The score is the share of them that match.
    TrajectoryMatch {
        /// How their order counts.
        #[serde(default)]
        order: Order,
    },
}

/// How the order of tool calls counts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    /// Each at its place, and no others.
    Exact,
    /// In this order, with any others between them.
    #[default]
    InOrder,
    /// In any order, among any others.
    AnyOrder,
}

impl Check {
    pub(super) const KINDS: [&str; 8] = [
        "Equals",
        "Contains",
        "StartsWith",
        "ToolCalled",
        "SkillInvoked",
        "StateEquals",
        "StructuredOutputSimilarity",
        "TrajectoryMatch",
    ];

    /// The answer is the case's `expected_output`.
    pub fn equals_expected() -> Self {
        Self::Equals { value: Value::Null }
    }

    /// The answer holds `text`, in the same case.
    pub fn contains(text: impl Into<String>) -> Self {
        Self::Contains { value: Some(text.into()), case_sensitive: true }
    }

    /// The agent called the tool `name`.
    pub fn tool_called(name: impl Into<String>) -> Self {
        Self::ToolCalled { tool_name: name.into() }
    }
}

#[async_trait]
impl Evaluator for Check {
    fn kind(&self) -> &str {
        Self::KINDS[match self {
            Self::Equals { .. } => 0,
            Self::Contains { .. } => 1,
            Self::StartsWith { .. } => 2,
            Self::ToolCalled { .. } => 3,
            Self::SkillInvoked { .. } => 4,
            Self::StateEquals { .. } => 5,
            Self::StructuredOutputSimilarity { .. } => 6,
            Self::TrajectoryMatch { .. } => 7,
        }]
    }

    fn arguments(&self) -> Map<String, Value> {
        let mut arguments = json!(self)[self.kind()].as_object().cloned().unwrap_or_default();
        arguments.retain(|_, value| !value.is_null());
        arguments
    }

    fn state(&self) -> Option<String> {
        if let Self::StateEquals { name, .. } = self { Some(name.clone()) } else { None }
    }

    fn check(&self, case: &Case) -> Result<()> {
        Err(Error::new(match self {
            Self::Contains { value: None, .. } | Self::StartsWith { value: None, .. }
                if case.expected_output.is_null() =>
            {
                "it needs a `value`, or the case an `expected_output`"
            }
            Self::TrajectoryMatch { .. } if case.expected_trajectory.is_none() => {
                "the case needs an `expected_trajectory`"
            }
            Self::StructuredOutputSimilarity { match_threshold, .. }
                if !(0.0..=1.0).contains(match_threshold) =>
            {
                "`match_threshold` is not between 0 and 1"
            }
            _ => return Ok(()),
        }))
    }

    async fn evaluate(&self, case: &Case, output: &TaskOutput, _: &Context) -> Result<Vec<Score>> {
        let finding = |passed, subject: &str, [yes, no]: [&str; 2], object: &str| {
            Score::binary(passed, format!("{subject} {}{object}", if passed { yes } else { no }))
        };
        let matches = |passed, subject: &str| {
            finding(passed, subject, ["matches", "does not match"], " expected value")
        };
        let search = |value: &Option<String>, case_sensitive: bool, verbs, found: fn(&str, &str) -> bool| {
            let wanted = value.clone().unwrap_or_else(|| python::text(&case.expected_output));
            let fold = |text: String| if case_sensitive { text } else { text.to_lowercase() };
            let passed = found(&fold(python::text(&output.output)), &fold(wanted.clone()));
            finding(passed, "actual_output", verbs, &format!(" '{wanted}'"))
        };
        Ok(vec![match (self, &output.trajectory) {
            (Self::Equals { value }, _) => {
                let expected = if value.is_null() { &case.expected_output } else { value };
                matches(python::equal(&output.output, expected), "actual_output")
            }
            (Self::Contains { value, case_sensitive }, _) => {
                search(value, *case_sensitive, ["contains", "does not contain"], |text, part| {
                    text.contains(part)
                })
            }
            (Self::StartsWith { value, case_sensitive }, _) => {
                search(value, *case_sensitive, ["starts with", "does not start with"], |text, part| {
                    text.starts_with(part)
                })
            }
            (Self::StateEquals { name, value }, _) => match find(&output.environment_state, name) {
                None => Score::binary(false, format!("state '{name}' not found in actual_environment_state")),
                Some(actual) => {
                    let expected = Some(value).filter(|value| !value.is_null());
                    let expected =
                        expected.or(find(&case.expected_environment_state, name)).ok_or_else(|| {
                            Error::new(format!("no `value` and no expected_environment_state for '{name}'"))
                        })?;
                    matches(python::equal(actual, expected), &format!("state '{name}'"))
                }
            },
            (Self::StructuredOutputSimilarity { match_threshold, model_cls, weight_hints }, _) => {
                let comparer = Comparer::new(*match_threshold, *weight_hints);
                comparer.score(&case.expected_output, &output.output, model_cls.as_deref())
            }
            (_, None) => Score::binary(false, "no trajectory provided"),
            (Self::ToolCalled { tool_name }, Some(trajectory)) => {
                let called = match trajectory {
                    Trajectory::List(steps) => steps.iter().any(|step| step == tool_name),
                    Trajectory::Session(session) => session.calls().any(|(call, _)| call.name == *tool_name),
                };
                finding(called, &format!("tool '{tool_name}'"), ["was called", "was not called"], "")
            }
            (Self::SkillInvoked { skill_name }, Some(trajectory)) => {
                let mut calls = trajectory.session().into_iter().flat_map(|session| session.calls());
                let loaded =
                    calls.any(|(call, result)| call.skill() == Some(skill_name) && result.error.is_none());
                finding(loaded, &format!("skill '{skill_name}'"), ["was invoked", "was not invoked"], "")
            }
            (Self::TrajectoryMatch { order }, Some(trajectory)) => {
                order.score(trajectory, case.expected_trajectory.as_deref().unwrap_or_default())
            }
        }])
    }
}

impl Order {
    pub(super) fn score(self, trajectory: &Trajectory, expected: &[Value]) -> Score {
        let actual = match trajectory {
            Trajectory::List(steps) => steps.clone(),
            Trajectory::Session(session) => {
                session.calls().map(|(call, _)| json!({"name": call.name, "input": call.arguments})).collect()
            }
        };
        let made = actual.len();
        let matched = match self {
            Self::Exact => actual.iter().zip(expected).filter(|(step, wanted)| is_step(step, wanted)).count(),
            Self::InOrder => {
                let mut rest = actual.iter();
                expected.iter().take_while(|wanted| rest.any(|step| is_step(step, wanted))).count()
            }
            Self::AnyOrder => {
                // The first step that fits may be the only one that fits another expectation.
                let fits = |wanted: usize, step: usize| f64::from(is_step(&actual[step], &expected[wanted]));
                let pairs = pairing::best(expected.len(), made, &fits, &|_| true);
                pairs.iter().filter(|(.., fit)| *fit > 0.0).count()
            }
        };
        let score = if expected.is_empty() { 1.0 } else { matched as f64 / expected.len() as f64 };
        let passed = matched == expected.len() && (self != Self::Exact || made == matched);
        Score::new(
            score,
            passed,
            format!("{matched} of {} expected steps matched, of {made} made", expected.len()),
        )
    }
}

/// A name matches any call of that tool, and an object any step that has at least its fields.
fn is_step(step: &Value, wanted: &Value) -> bool {
    fn has(value: &Value, wanted: &Value) -> bool {
        match (value, wanted) {
            (Value::Object(_), Value::Object(fields)) => {
                fields.iter().all(|(key, field)| has(&value[key], field))
            }
            _ => python::equal(value, wanted),
        }
    }
    has(step, wanted) || wanted.is_string() && step["name"] == *wanted
}

fn find<'a>(states: &'a Option<Vec<NamedState>>, name: &str) -> Option<&'a Value> {
    states.iter().flatten().find(|state| state.name == name).map(|state| &state.state)
}

fn yes() -> bool {
    true
}

fn usual_threshold() -> f64 {
    0.7
}
