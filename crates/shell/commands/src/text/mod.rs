//! Filters over lines and bytes.

mod cat;
mod head;
mod wc;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] =
    &[Utility::new("cat", cat::cat), Utility::new("head", head::head), Utility::new("wc", wc::wc)];
