//! Sets some cases aside, which the reflecting model never sees.

use std::collections::BTreeSet;

use strands_http::sha256_hex;

use crate::{Case, Error, Experiment, Result};

/// The training cases and the held-out ones. Cases that ask the same are never on both sides.
pub(super) fn split(experiment: &Experiment, share: f64, seed: u64) -> Result<[Experiment; 2]> {
    let lot = |case: &Case| {
        let directory =
            case.workspace.as_ref().map(|path| path.strip_prefix(&experiment.directory).unwrap_or(path));
        sha256_hex(format!("{seed} {} {:?}", case.input, (&case.follow_ups, &case.files, directory)))
    };
    let (mut held, mut trained, mut free) = (BTreeSet::new(), BTreeSet::new(), BTreeSet::new());
    for (index, case) in experiment.cases.iter().enumerate() {
        let side = case.metadata.as_ref().and_then(|metadata| metadata.get("split"));
        match side.map(|side| side.as_str().unwrap_or_default().trim().to_ascii_lowercase()).as_deref() {
            None => free.insert(lot(case)),
            Some("train") => trained.insert(lot(case)),
            Some("test" | "validation") => held.insert(lot(case)),
            Some(_) => {
                let name = case.label(index);
                return Err(Error::new(format!(
                    "case `{name}`: metadata.split is not train, test or validation"
                )));
            }
        };
    }
    if held.is_empty() {
        let distinct = free.union(&trained).count();
        let count = ((distinct as f64 * share).round() as usize).min(distinct.saturating_sub(1)).max(1);
        held.extend(free.difference(&trained).take(count).cloned());
    }
    // Named now, so that a case without a name is called the same on either side as in the whole.
    let named = experiment
        .cases
        .iter()
        .enumerate()
        .map(|(index, case)| Case { name: Some(case.label(index)), ..case.clone() });
    let (held_out, training): (Vec<_>, Vec<_>) = named.partition(|case| held.contains(&lot(case)));
    if held_out.is_empty() || training.is_empty() {
        return Err(Error::new("the search needs a case to learn from, and a different one to hold out")
            .hint("add cases, or check their metadata.split"));
    }
    Ok([training, held_out].map(|cases| Experiment { cases, ..experiment.clone() }))
}
