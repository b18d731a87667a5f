//! The built-in evaluators.

mod check;
mod python;
mod similarity;

pub use check::{Check, Order};
use serde_json::{Map, Value};

use crate::{AnyEvaluator, Error, Result};

/// The evaluator of this kind, with the arguments that a file gives it.
pub(crate) fn build(
    kind: &str,
    name: Option<&str>,
    mut arguments: Map<String, Value>,
) -> Result<AnyEvaluator> {
    if !Check::KINDS.contains(&kind) {
        return Err(Error::new(format!("unknown evaluator_type `{kind}`")));
    }
    // This one's name is an argument too.
    arguments.extend(name.filter(|_| kind == "StateEquals").map(|name| ("name".to_owned(), name.into())));
    let check: Check =
        crate::experiment::parse(&Map::from_iter([(kind.to_owned(), arguments.into())]).into())?;
    Ok(check.into())
}
