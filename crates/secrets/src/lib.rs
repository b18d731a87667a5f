//! Finds secrets in variables and settings, and masks them.
//!
//! Wherever a known value turns up, it is replaced with a mask that names it. A mask stands for a value that
//! the model never saw, so a call that would write one anywhere is refused.

#![warn(missing_docs)]

mod hook;
mod literals;
mod matching;
mod storage;
mod variables;

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError, RwLock, RwLockReadGuard};

pub use hook::{Masking, refuse_masks};
pub use literals::{REDACTED, redact};
use matching::Pattern;
use serde_json::Value;
use strands_core::{Env, lock};
pub use variables::{CREDENTIAL_VARIABLES, holds_token, is_withheld};

/// Shorter values would be found in ordinary text.
const MIN_BYTES: usize = 12;
const MASK_START: &str = "[secret:";
const MAX_NAME_CHARS: usize = 64;

/// The secret values that are known. Clones share them.
#[derive(Clone, Default)]
pub struct Masker(Arc<Known>);

#[derive(Default)]
struct Known {
    patterns: RwLock<Vec<Pattern>>,
    /// The environment that was last searched, and what it withholds. All sessions of a server have the same.
    searched: Mutex<(Env, Arc<[String]>)>,
}

impl Masker {
    /// Masks the secrets in `env`, and names the variables that commands do not get.
    pub fn search(&self, env: &Env) -> Arc<[String]> {
        let mut searched = lock(&self.0.searched);
        if !searched.0.iter().eq(env.iter()) {
            let mut withheld = Vec::new();
            for (name, value) in env.iter() {
                let found = variables::secrets_in(name, value);
                found.iter().for_each(|secret| self.add(name, secret));
                if !found.is_empty() && !variables::is_needed(name) {
                    withheld.push(name.to_owned());
                }
            }
            *searched = (env.clone(), withheld.into());
        }
        searched.1.clone()
    }

    /// Masks whatever is secret in a variable, if anything is.
    pub fn learn(&self, name: &str, value: &str) {
        variables::secrets_in(name, value).into_iter().for_each(|secret| self.add(name, &secret));
    }

    /// Masks `value` from now on, if it has 12 bytes or more. The mask shows `name`.
    pub fn add(&self, name: &str, value: &str) {
        let name = name.chars().take(MAX_NAME_CHARS).map(|c| if is_name_char(c) { c } else { '_' });
        let mask = format!("{MASK_START}{}]", name.collect::<String>());
        let mut patterns = self.0.patterns.write().unwrap_or_else(PoisonError::into_inner);
        for form in variables::forms(value.trim()) {
            if form.len() >= MIN_BYTES && !patterns.iter().any(|pattern| pattern.value() == form) {
                patterns.push(Pattern::new(form, mask.clone()));
            }
        }
    }

    /// `text` with each secret replaced, and each piece of one that a cut left behind.
    pub fn mask<'a>(&self, text: &'a str) -> Cow<'a, str> {
        matching::replace(&self.patterns(), text)
    }

    /// Serialised JSON with the secrets in its strings replaced. It stays valid.
    pub fn mask_json<'a>(&self, json: &'a str) -> Cow<'a, str> {
        if !self.patterns().iter().any(|pattern| pattern.may_be_in_json(json)) {
            return json.into();
        }
        let Ok(mut value) = serde_json::from_str(json) else { return self.mask(json) };
        if self.mask_value(&mut value) { value.to_string().into() } else { json.into() }
    }

    /// Masks `text` where it is, and says whether it changed.
    pub fn mask_string(&self, text: &mut String) -> bool {
        let Cow::Owned(masked) = self.mask(text) else { return false };
        *text = masked;
        true
    }

    /// Masks the next `piece` of a stream. An end that may be the start of a secret waits in `held` for the piece
    /// after it. What can stand for that end meanwhile is returned.
    pub fn mask_piece(&self, piece: &mut String, held: &mut String) -> String {
        piece.insert_str(0, &std::mem::take(held));
        let stand_in = matching::open_end(&self.patterns(), piece).map(|(start, mask)| {
            *held = piece.split_off(start);
            if held.len() < MIN_BYTES { held.clone() } else { mask.to_owned() }
        });
        self.mask_string(piece);
        stand_in.unwrap_or_default()
    }

    fn mask_value(&self, value: &mut Value) -> bool {
        match value {
            Value::String(text) => self.mask_string(text),
            Value::Array(items) => items.iter_mut().fold(false, |any, item| self.mask_value(item) | any),
            Value::Object(map) => {
                let mut any = false;
                for (mut key, mut item) in std::mem::take(map) {
                    // A key of letters alone may be a field of the journal's own.
                    any |= !key.bytes().all(|byte| byte.is_ascii_alphabetic()) && self.mask_string(&mut key);
                    any |= self.mask_value(&mut item);
                    map.insert(key, item);
                }
                any
            }
            Value::Null | Value::Bool(_) | Value::Number(_) => false,
        }
    }

    fn patterns(&self) -> RwLockReadGuard<'_, Vec<Pattern>> {
        self.0.patterns.read().unwrap_or_else(PoisonError::into_inner)
    }
}

/// The masks in `text`, whichever run made them.
pub fn masks_in(text: &str) -> impl Iterator<Item = &str> {
    text.match_indices(MASK_START).filter_map(|(start, _)| {
        let end = start + MASK_START.len() + text[start + MASK_START.len()..].find(|c| !is_name_char(c))?;
        text[end..].starts_with(']').then(|| &text[start..=end])
    })
}

fn is_name_char(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_'
}
