//! The result of a search: changes that the user can read, keep in a file, and apply.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_harness::Setup;
use strands_harness::config::{Config, document};
use strands_harness::diff::hunks;

use super::Target;
use crate::files::{self, VERSION};
use crate::{Error, Result};

/// Changes to a profile and its skills. It displays as a unified diff.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct ProfileDiff {
    /// One for each text that is to change.
    pub changes: Vec<Change>,
}

/// A new text for one place.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// The place.
    pub target: Target,
    /// What the user's files held there. It differs from `before` where a flag or a default was in force.
    pub saved: Option<String>,
    /// The text that the search began with.
    pub before: String,
    /// The text that it found.
    pub after: String,
}

impl ProfileDiff {
    /// Reads what [`ProfileDiff::save`] wrote.
    pub fn load(path: &Path) -> Result<Self> {
        let mut json = files::read(path)?;
        let diff = files::take_version(&mut json).and_then(|()| files::parse(&json));
        diff.map_err(|error| error.within(format!("in `{}`", path.display())))
    }

    /// Writes it as JSON.
    pub fn save(&self, path: &Path) -> Result<()> {
        files::write(path, &format!("{:#}\n", json!({"version": VERSION, "changes": self.changes})))
    }

    /// Saves the changes where the agent of `setup` is defined. If the user has since edited one of the texts,
    /// nothing is changed.
    pub fn apply(&self, setup: &Setup) -> Result<()> {
        for change @ Change { target, saved, before, after } in &self.changes {
            change.check(after).map_err(|cause| Error::new(cause).within(target))?;
            // `before` has been checked to be a skill, so no other kind of file is ever replaced.
            let expected = if let Target::Skill(_) = target { Some(before) } else { saved.as_ref() };
            if ![expected, Some(after)].contains(&target.saved(setup)?.as_ref()) {
                return Err(Error::new(format!("{target} has changed since the search began"))
                    .hint("search again, or copy the text from the file yourself"));
            }
        }
        // Skills last, since it is a project that may refuse its change.
        let (skills, options): (Vec<_>, Vec<_>) =
            self.changes.iter().partition(|change| matches!(change.target, Target::Skill(_)));
        for Change { target, after, .. } in options.into_iter().chain(skills) {
            match (target, &setup.parts.source) {
                (Target::Skill(path), _) => files::write(path, after)?,
                (_, Some(source)) => {
                    let mut profile = Value::Object(source.load()?);
                    *document::slot(&mut profile, &target.keys()) = after.as_str().into();
                    profile.as_object().map(|profile| source.save(profile)).transpose()?;
                }
                (_, None) => {
                    Config::update(&setup.host.home, &[vec!["profile"], target.keys()].concat(), |_| {
                        after.as_str().into()
                    })?;
                }
            }
        }
        Ok(())
    }
}

impl fmt::Display for ProfileDiff {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.changes.iter().try_for_each(|Change { target, before, after, .. }| {
            let [before, after] =
                [before, after].map(|text| text.lines().flat_map(|line| [line, "\n"]).collect::<String>());
            let hunks = hunks(&before, &after, Duration::from_secs(1));
            if hunks.is_empty() { Ok(()) } else { write!(f, "--- {target}\n+++ {target}\n{hunks}") }
        })
    }
}
