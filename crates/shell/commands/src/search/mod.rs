//! Searching inside files.

mod grep;
mod ignore;
mod json;
mod matcher;
mod pcre;
mod rg;
mod searcher;
mod types;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] = &[
    Utility::new("egrep", grep::grep).failing_with(2),
    Utility::new("fgrep", grep::grep).failing_with(2),
    Utility::new("grep", grep::grep).failing_with(2),
    Utility::new("rg", rg::rg).failing_with(2),
];
