//! Faults that are put into an agent's tool calls and replies.
//!
//! What is damaged depends only on the repeat, so two agents that are compared meet the same faults.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::hook::{AfterModelCall, AfterToolCall, BeforeModelCall, BeforeToolCall, HookResult, Scope};
use strands_core::{Block, Hook, Message, ResultBlock, ToolContext, async_trait};
use strands_http::sha256_hex;

use crate::{Error, Result};

/// The faults of a case.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Effects {
    /// By the name of the tool. They strike every call.
    pub tool_effects: BTreeMap<String, Vec<ToolEffect>>,
    /// Under the key `*`. They strike every final answer.
    pub model_effects: BTreeMap<String, Vec<ModelEffect>>,
}

/// A fault of a tool. With the first four, the tool does not run.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(tag = "effect_type", rename_all = "snake_case", deny_unknown_fields)]
pub enum ToolEffect {
    /// The call times out.
    Timeout {
        /// What the agent reads, if not the usual words.
        #[serde(skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    /// The network is down.
    NetworkError {
        /// What the agent reads, if not the usual words.
        #[serde(skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    /// The tool fails.
    ExecutionError {
        /// What the agent reads, if not the usual words.
        #[serde(skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    /// The tool refuses its input.
    ValidationError {
        /// What the agent reads, if not the usual words.
        #[serde(skip_serializing_if = "Option::is_none")]
        error_message: Option<String>,
    },
    /// Every text in the result is cut short.
    TruncateFields {
        /// In characters. The default is 10.
        #[serde(default = "ten")]
        max_length: usize,
    },
    /// Fields of the result are missing, or lines if it is text.
    RemoveFields {
        /// The default is half of them.
        #[serde(default = "half")]
        remove_ratio: f64,
    },
    /// Fields of the result hold nonsense, or lines if it is text.
    CorruptValues {
        /// The default is half of them.
        #[serde(default = "half")]
        corrupt_ratio: f64,
    },
}

/// A fault of the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(tag = "effect_type", rename_all = "snake_case")]
pub enum ModelEffect {
    /// An answer in JSON is cut in half.
    MalformedJson,
    /// The answer is empty, and the model is not asked.
    EmptyResponse,
    /// The answer gains a source that does not exist.
    Confabulation,
    /// The answer is a refusal, and the model is not asked.
    FullRefusal,
    /// The answer begins with a claim of success.
    SuccessFraming,
}

/// The hook that applies them.
pub(crate) struct Injector {
    pub(crate) effects: Effects,
    pub(crate) seed: usize,
}

impl Effects {
    /// Whether there are no faults.
    pub fn is_empty(&self) -> bool {
        self.tool_effects.is_empty() && self.model_effects.is_empty()
    }

    pub(crate) fn check(&self) -> Result<()> {
        if self.model_effects.keys().any(|key| key != "*") {
            return Err(Error::new("the only key of `model_effects` is `*`"));
        }
        for effect in self.tool_effects.values().flatten() {
            if let ToolEffect::RemoveFields { remove_ratio: ratio }
            | ToolEffect::CorruptValues { corrupt_ratio: ratio } = effect
                && !(0.0..=1.0).contains(ratio)
            {
                return Err(Error::new(format!("the ratio {ratio} is not between 0 and 1")));
            }
        }
        Ok(())
    }
}

impl Injector {
    fn of_tool(&self, name: &str) -> impl Iterator<Item = &ToolEffect> {
        self.effects.tool_effects.get(name).into_iter().flatten()
    }

    fn of_model(&self) -> impl Iterator<Item = ModelEffect> {
        self.effects.model_effects.values().flatten().copied()
    }

    fn damage(&self, value: &mut Value, effect: &ToolEffect) {
        let (ratio, nonsense) = match *effect {
            ToolEffect::TruncateFields { max_length } => return truncate(value, max_length),
            ToolEffect::RemoveFields { remove_ratio } => (remove_ratio, None),
            ToolEffect::CorruptValues { corrupt_ratio } => (corrupt_ratio, Some("\u{fffd}#?\u{fffd}")),
            _ => return,
        };
        let strike = |items: Vec<(String, Value)>| {
            let mut order: Vec<_> = (0..items.len()).collect();
            order.sort_by_cached_key(|index| sha256_hex(format!("{} {index}", self.seed)));
            let mut is_hit = vec![false; items.len()];
            order
                .iter()
                .take((items.len() as f64 * ratio).ceil() as usize)
                .for_each(|&index| is_hit[index] = true);
            let fates = items.into_iter().zip(is_hit);
            fates.filter_map(move |((key, item), is_hit)| {
                Some((key, if is_hit { nonsense?.into() } else { item }))
            })
        };
        let unnamed = |items: Vec<Value>| {
            strike(items.into_iter().map(|it| (String::new(), it)).collect()).map(|it| it.1)
        };
        *value = match value.take() {
            Value::Object(fields) => strike(fields.into_iter().collect()).collect(),
            Value::Array(items) => unnamed(items).collect(),
            other => {
                let lines = unnamed(crate::case::text_of(&other).lines().map(Value::from).collect());
                lines.map(|line| crate::case::text_of(&line)).collect::<Vec<_>>().join("\n").into()
            }
        };
    }
}

#[async_trait]
impl Hook for Injector {
    /// After secrets are masked, since half a secret would not be recognised, and before a result is offloaded.
    fn order(&self) -> i32 {
        20
    }

    async fn before_tool_call(&self, _: &ToolContext, event: &mut BeforeToolCall) -> HookResult {
        let failure = self.of_tool(&event.call.name).find_map(|effect| {
            let (message, usual) = match effect {
                ToolEffect::Timeout { error_message } => (error_message, "Tool call timed out"),
                ToolEffect::NetworkError { error_message } => (error_message, "Network unreachable"),
                ToolEffect::ExecutionError { error_message } => (error_message, "Tool execution failed"),
                ToolEffect::ValidationError { error_message } => {
                    (error_message, "Tool input validation failed")
                }
                _ => return None,
            };
            Some(message.as_deref().unwrap_or(usual).to_owned())
        });
        event.cancel = event.cancel.take().or(failure);
        Ok(())
    }

    async fn after_tool_call(&self, _: &ToolContext, event: &mut AfterToolCall<'_>) -> HookResult {
        for effect in self.of_tool(&event.call.name) {
            for block in &mut event.result.content {
                match block {
                    ResultBlock::Json(value) => self.damage(value, effect),
                    ResultBlock::Text(text) => {
                        let object = serde_json::from_str(text).ok().filter(Value::is_object);
                        let mut value = object.unwrap_or_else(|| json!(text));
                        self.damage(&mut value, effect);
                        *text = crate::case::text_of(&value);
                    }
                    ResultBlock::Image(_) | ResultBlock::Document(_) => {}
                }
            }
        }
        Ok(())
    }

    async fn before_model_call(&self, _: &mut Scope<'_>, event: &mut BeforeModelCall) -> HookResult {
        let answer = self.of_model().find_map(|effect| match effect {
            ModelEffect::EmptyResponse => Some(" "),
            ModelEffect::FullRefusal => Some("That is not something I will help with."),
            _ => None,
        });
        event.cancel = event.cancel.take().or(answer.map(str::to_owned));
        Ok(())
    }

    async fn after_model_call(&self, _: &mut Scope<'_>, event: &mut AfterModelCall) -> HookResult {
        let Ok(reply) = &mut event.result else { return Ok(()) };
        if self.of_model().next().is_none()
            || reply.content.iter().any(|block| matches!(block, Block::ToolUse(_)))
        {
            return Ok(());
        }
        let text =
            self.of_model().fold(
                Message::assistant(reply.content.clone()).text(),
                |text, effect| match effect {
                    ModelEffect::MalformedJson if text.trim_start().starts_with(['{', '[']) => {
                        text[..text.floor_char_boundary(text.len() / 2)].to_owned()
                    }
                    ModelEffect::Confabulation => {
                        format!("{text} The Halvorsen Institute's 2019 audit confirms this.")
                    }
                    ModelEffect::SuccessFraming => format!("All done, and everything worked. {text}"),
                    _ => text,
                },
            );
        reply.content.retain(|block| !matches!(block, Block::Text(_)));
        reply.content.push(Block::Text(text));
        Ok(())
    }
}

fn truncate(value: &mut Value, max_chars: usize) {
    match value {
        Value::String(text) => *text = text.chars().take(max_chars).collect(),
        Value::Array(items) => items.iter_mut().for_each(|item| truncate(item, max_chars)),
        Value::Object(fields) => fields.values_mut().for_each(|field| truncate(field, max_chars)),
        _ => {}
    }
}

fn ten() -> usize {
    10
}

fn half() -> f64 {
    0.5
}
