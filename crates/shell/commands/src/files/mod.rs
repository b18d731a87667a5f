//! Commands that list, make and change files.

mod ls;

use strands_shell_kit::Utility;

pub(crate) const UTILITIES: &[Utility] = &[Utility::new("ls", ls::ls).failing_with(2)];
