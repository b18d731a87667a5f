//! Shortening and estimating text.

use std::borrow::Cow;
use std::error::Error;

/// The usual size of a token in English and code. Estimates use it until a provider reports a count.
pub const BYTES_PER_TOKEN: usize = 4;

/// Estimates how many tokens `text` costs.
pub fn estimate_tokens(text: &str) -> u64 {
    text.len().div_ceil(BYTES_PER_TOKEN) as u64
}

/// Returns `text`, or its first `max_chars` characters and an ellipsis.
pub fn clip(text: &str, max_chars: usize) -> Cow<'_, str> {
    match text.char_indices().nth(max_chars) {
        Some((end, _)) => format!("{}…", &text[..end]).into(),
        None => text.into(),
    }
}

/// Joins an error and its causes into one line.
pub fn error_chain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
