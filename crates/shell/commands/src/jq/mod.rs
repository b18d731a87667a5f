//! `jq` and `yq`.
//!
//! Programs are parsed by jaq, and run here. jaq's own interpreter grows its stacks on the heap, where no
//! budget sees them, and assigns by other rules than jq's.

mod command;
mod compile;
mod evaluate;
mod functions;
mod operators;
mod read;
mod strings;
mod syntax;
mod value;
mod write;
mod yaml;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] =
    &[Utility::new("jq", command::jq).failing_with(2), Utility::new("yq", yaml::yq)];
