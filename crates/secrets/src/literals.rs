//! Finds the secrets that are written out in a configuration.

use serde_json::Value;

use super::{Masker, variables};

/// Stands for a secret in a configuration that a model is shown.
pub const REDACTED: &str = "[redacted]";

/// Replaces each string under `value`, the field `name`, that is or holds a secret, and says whether any did.
/// A reference such as `${TOKEN}` is not one.
pub fn redact(name: &str, value: &mut Value, known: &Masker) -> bool {
    match value {
        Value::String(text) => {
            let is_reference = |word: &str| word.contains("${") && word.contains('}');
            // In prose, only a value that is known to be a secret, or is plainly a token, counts.
            let is_prose = matches!(name, "instructions" | "description" | "systemPrompt" | "interventions");
            let is_secret = known.mask(text) != *text
                || variables::holds_token(text)
                || !is_prose
                    && ([(name, text.as_str())].into_iter().chain(named_value(name, text)))
                        .flat_map(|(name, value)| variables::secrets_in(name, value))
                        .any(|secret| !is_reference(&secret))
                || serde_json::from_str(text)
                    .is_ok_and(|fields| !is_prose && redact(name, &mut Value::Object(fields), known));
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

/// The name and the value in `NAME=value` or in a header, as commands take them in one argument.
fn named_value<'a>(field: &str, text: &'a str) -> Option<(&'a str, &'a str)> {
    let variable = text
        .split_once('=')
        .filter(|(name, _)| name.chars().all(|c| c.is_ascii_uppercase() || c.is_ascii_digit() || c == '_'));
    variable.or_else(|| {
        let (start, value) = text.split_once(':')?;
        let (flag, name) = start.split_once('=').unwrap_or((field, start));
        // An image's tag and a script's name have a colon too.
        let is_header = value.starts_with(' ') || flag == "-H" || flag.to_lowercase().contains("header");
        (is_header && !name.contains(' ')).then_some((name, value))
    })
}
