//! What a character is, for the commands that heed the locale.

use strands_shell_kit::Context;
use strands_shell_kit::text::{char_count, char_offset, first_char, map_chars};

use crate::text::records::display_width;

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum Locale {
    /// `C` and `POSIX`: every byte is a character.
    Bytes,
    #[default]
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

    /// The bytes of each character.
    #[inline]
    pub(crate) fn chars(self, mut text: &[u8]) -> impl Iterator<Item = &[u8]> {
        std::iter::from_fn(move || {
            let length = if self == Self::Bytes { 1 } else { first_char(text).1 };
            text.split_off(..length).filter(|it| !it.is_empty())
        })
    }

    /// Changes the case of each character.
    pub(crate) fn map(self, text: &[u8], map: fn(char) -> char) -> Vec<u8> {
        match self {
            Self::Utf8 => map_chars(text, map),
            Self::Bytes => {
                text.iter().map(|&it| if it.is_ascii() { map(it.into()) as u8 } else { it }).collect()
            }
        }
    }

    /// How many columns a text takes, where a byte that is not ASCII takes one in the C locale.
    #[inline]
    pub(crate) fn width(self, text: &[u8]) -> usize {
        match self {
            Self::Utf8 => display_width(text),
            Self::Bytes => text.iter().filter(|byte| !byte.is_ascii_control()).count(),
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
