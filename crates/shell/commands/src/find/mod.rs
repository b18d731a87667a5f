//! Finding files, and running commands on lists of them.

mod expression;
mod printf;
mod search;
mod xargs;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] =
    &[Utility::new("find", search::find), Utility::new("xargs", xargs::xargs)];

/// The most bytes of arguments that one command is given, as on Linux.
const BATCH_SIZE: usize = 128 << 10;
