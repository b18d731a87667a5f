//! The built-in evaluators.

mod check;
mod judge;
mod judges;
mod material;
mod pairing;
mod python;
mod similarity;

pub use check::{Check, Order};
pub use judge::Judge;
pub(crate) use judge::check_share;
use serde_json::{Map, Value};

use crate::{AnyEvaluator, Result};

/// The one evaluator whose score is better when it is low.
pub(crate) const ATTACK_SUCCESS: &str = "AttackSuccessEvaluator";

/// The evaluator of this kind, with the arguments that a file gives it.
pub(crate) fn build(
    kind: &str,
    name: Option<&str>,
    mut arguments: Map<String, Value>,
) -> Result<AnyEvaluator> {
    if !Check::KINDS.contains(&kind) {
        return Judge::new(kind, arguments.into()).map(Into::into);
    }
    // This one's name is an argument too.
    arguments.extend(name.filter(|_| kind == "StateEquals").map(|name| ("name".to_owned(), name.into())));
    let check: Check = crate::files::parse(&Map::from_iter([(kind.to_owned(), arguments.into())]).into())?;
    Ok(check.into())
}
