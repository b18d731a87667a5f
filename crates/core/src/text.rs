//! Decoding, shortening, estimating and disarming text.

use std::borrow::Cow;
use std::error::Error;
use std::io;

use serde::de::DeserializeOwned;

/// The usual size of a token in English and code. Estimates use it until a provider reports a count.
pub const BYTES_PER_TOKEN: usize = 4;

/// The text of a file as people save it: UTF-8, or UTF-16 with a byte order mark. The mark is removed.
pub fn decode(bytes: &[u8]) -> io::Result<String> {
    let (text, encoding, is_damaged) = encoding_rs::UTF_8.decode(bytes);
    // UTF-16 without its mark is valid UTF-8 too, with a NUL beside each letter.
    let fault = text.find('\0').or_else(|| is_damaged.then(|| text.find(char::REPLACEMENT_CHARACTER))?);
    let Some(at) = fault else { return Ok(text.into_owned()) };
    let line = text[..at].matches('\n').count() + 1;
    let message = format!("line {line} is not {} text; save it as UTF-8", encoding.name());
    Err(io::Error::new(io::ErrorKind::InvalidData, message))
}

/// As [`decode`], with U+FFFD for what is not text.
pub fn decode_lossy(bytes: &[u8]) -> Cow<'_, str> {
    encoding_rs::UTF_8.decode(bytes).0
}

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

/// `text` without the characters that a terminal would act on. Line feeds and tabs stay.
///
/// Each character is judged alone, so a sequence that is split across pieces is disarmed too.
pub fn printable(text: &str) -> Cow<'_, str> {
    if text.contains(is_active) { text.replace(is_active, "").into() } else { text.into() }
}

/// `text` with each character that a terminal would act on or hide spelled out, for a person who must see
/// exactly what they approve.
pub fn spelled_out(text: &str) -> String {
    let spell =
        |c: char| if is_active(c) || is_hidden(c) { c.escape_default().to_string() } else { c.into() };
    text.chars().map(spell).collect()
}

/// What is drawn as nothing, apart from the selectors that ordinary emoji have. The last range can spell a whole text.
fn is_hidden(c: char) -> bool {
    matches!(
        c,
        '\u{ad}' | '\u{34f}' | '\u{61c}' | '\u{115f}' | '\u{1160}' | '\u{180e}' | '\u{200b}'..='\u{200f}'
    ) || matches!(c, '\u{2028}' | '\u{2029}' | '\u{2060}'..='\u{206f}' | '\u{3164}' | '\u{feff}' | '\u{ffa0}')
        || matches!(c, '\u{e0000}'..='\u{e0fff}')
}

/// Controls, and the overrides that reorder what is displayed.
fn is_active(c: char) -> bool {
    c.is_control() && c != '\n' && c != '\t' || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// Joins an error and its causes into one line.
pub fn error_chain(error: &(dyn Error + 'static)) -> String {
    let causes = std::iter::successors(Some(error), |&error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}

/// The JSON object in a model's reply, which may stand among words or in a code fence.
pub fn json_object_in<T: DeserializeOwned>(reply: &str) -> Option<T> {
    serde_json::from_str(reply.get(reply.find('{')?..=reply.rfind('}')?)?).ok()
}

/// `text` as one word of a POSIX shell.
pub fn single_quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

/// Bytes in lower-case hexadecimal.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
