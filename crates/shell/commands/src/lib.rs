//! The utilities of Strands Shell, with GNU's options, output and exit statuses.
//!
//! Each is a function over a [`strands_shell_kit::Context`], listed in its group's `UTILITIES`.

mod files;
mod text;

use strands_shell_kit::Utility;

const GROUPS: &[&[Utility]] = &[files::UTILITIES, text::UTILITIES];

/// Every utility.
pub fn utilities() -> impl Iterator<Item = &'static Utility> {
    GROUPS.iter().copied().flatten()
}

/// What to use instead of a command that the sandbox lacks.
pub fn substitute_for(name: &[u8]) -> Option<&'static str> {
    match name {
        b"less" | b"more" => Some("cat"),
        _ => None,
    }
}
