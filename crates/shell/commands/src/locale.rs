//! What a character is, for the commands that heed the locale.

use strands_shell_kit::Context;
use strands_shell_kit::text::{char_count, char_offset};

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Locale {
    /// `C` and `POSIX`: every byte is a character.
    Bytes,
    Utf8,
}

impl Locale {
    pub(crate) fn of(cx: &Context) -> Self {
        let mut names = ["LC_ALL", "LC_CTYPE", "LANG"].into_iter().filter_map(|variable| cx.env(variable));
        match names.find(|name| !name.is_empty()).as_deref() {
            Some(b"C" | b"POSIX") => Self::Bytes,
            _ => Self::Utf8,
        }
    }

    /// How many characters a text has.
    #[inline]
    pub(crate) fn count(self, text: &[u8]) -> usize {
        if self == Self::Bytes { text.len() } else { char_count(text) }
    }

    /// The offset after `count` characters, or the length if there are fewer.
    #[inline]
    pub(crate) fn offset(self, text: &[u8], count: usize) -> usize {
        if self == Self::Bytes { count.min(text.len()) } else { char_offset(text, count) }
    }
}
