//! Changes to the saved profile that hold for one run.

use serde_json::{Map, Value};
use strands_core::text::clip;

use super::{Config, Profile, document, tools};
use crate::{Error, Result};

/// Far deeper than any field. Cloning and dropping a value recurse.
const MAX_KEYS: usize = 32;

/// A profile that is still being changed. It is checked only at the end.
#[derive(Debug, Clone)]
pub struct ProfileDraft(Value);

impl ProfileDraft {
    /// Starts from the saved profile.
    pub fn new(config: &Config) -> Self {
        Self(Value::Object(config.profile.clone()))
    }

    /// Applies `field.path=value`, where the value is JSON if it parses and text otherwise.
    pub fn assign(&mut self, assignment: &str) -> Result<()> {
        let invalid =
            |cause: String| Error::new(format!("cannot apply `--set {}`: {cause}", clip(assignment, 200)));
        let usage = "write --set field=value, such as --set effort=low or --set builtinTools.shell=false";
        let (path, value) =
            assignment.split_once('=').ok_or_else(|| invalid("it has no `=`".into()).hint(usage))?;
        let keys: Vec<_> = path.trim().split('.').collect();
        if keys.len() > MAX_KEYS {
            return Err(invalid(format!("its path has more than {MAX_KEYS} parts")).hint(usage));
        }
        if let Some(key) = keys.iter().find(|key| !is_key(key)) {
            return Err(invalid(format!("`{key}` is not a field name")).hint(usage));
        }
        if !Profile::has_field(keys[0]) {
            let hint = format!("the fields are {}", Profile::FIELDS.join(", "));
            return Err(invalid(format!("a profile has no field `{}`", keys[0])).hint(hint));
        }
        self.set(&keys, serde_json::from_str(value).unwrap_or_else(|_| value.into()));
        Ok(())
    }

    /// Sets the value at `keys`.
    pub fn set(&mut self, keys: &[&str], value: Value) {
        match keys {
            ["model"] => self.0["modelModule"] = Value::Null,
            // An edit to a saved list must not bring back the tools that the list left out.
            ["builtinTools", _, ..] => {
                self.0["builtinTools"] =
                    tools::as_edits(self.0["builtinTools"].take()).unwrap_or_else(|_| Map::new()).into();
            }
            _ => {}
        }
        *document::slot(&mut self.0, keys) = value;
    }

    /// Turns a `true`, `false` or object field on or off. Turning it on keeps its options.
    pub fn switch(&mut self, field: &str, on: bool) {
        if !(on && self.0[field].is_object()) {
            self.0[field] = on.into();
        }
    }

    /// The profile, and a warning for each key that has no effect.
    pub fn finish(self) -> Result<(Profile, Vec<String>)> {
        Profile::from_json(&self.0).map_err(|cause| {
            Error::new(format!("invalid value for {cause}"))
                .hint("check the flags and --set values; see `strands --help`")
        })
    }
}

fn is_key(key: &str) -> bool {
    key.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
        && key.chars().all(|c| c.is_ascii_alphanumeric() || c == '_' || c == '-')
        && !matches!(key, "__proto__" | "prototype" | "constructor")
}
