//! Finds the secrets that are written out in a configuration.

use serde_json::Value;

use super::{Secrets, variables};

/// Stands for a secret in a configuration that a model is shown.
pub(crate) const REDACTED: &str = "[redacted]";

/// Replaces each string under `value`, the field `name`, that is or holds a secret, and says whether any did.
/// A reference such as `${TOKEN}` is not one.
pub fn redact(name: &str, value: &mut Value, known: &Secrets) -> bool {
    match value {
        Value::String(text) => {
            let is_reference = |word: &str| word.contains("${") && word.contains('}');
            // In prose, only a value that is known to be a secret counts.
            let is_prose = matches!(name, "instructions" | "description" | "systemPrompt" | "interventions");
            let is_secret = known.mask(text) != *text
                || !is_prose && variables::secrets_in(name, text).iter().any(|secret| !is_reference(secret));
            if is_secret {
                *text = REDACTED.into();
            }
            is_secret
        }
        Value::Array(items) => {
            let mut flag = String::new();
            items.iter_mut().fold(false, |any, item| {
                let next = item.as_str().filter(|word| word.starts_with('-')).unwrap_or_default().to_owned();
                let flag = std::mem::replace(&mut flag, next);
                let is_value = !flag.is_empty() && item.as_str().is_some_and(|word| !word.starts_with('-'));
                redact(if is_value { &flag } else { name }, item, known) | any
            })
        }
        Value::Object(fields) => {
            fields.iter_mut().fold(false, |any, (name, item)| redact(name, item, known) | any)
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => false,
    }
}
