//! Files of `NAME=value` lines, loaded only when the user names them.
//!
//! The format is Strands', which has no escapes or expansion; dotenv libraries would change such values.

use std::path::Path;

use super::document;
use crate::{Error, Result};

const MAX_BYTES: u64 = 1 << 20;

/// The variables in the file, in order. Empty values and lines that assign nothing are skipped.
pub fn read(path: &Path) -> Result<Vec<(String, String)>> {
    let refuse = |cause| Error::file("read", path, cause).hint("give --env-file the path of a regular file");
    if path.is_symlink() {
        return Err(refuse("it is a symbolic link"));
    }
    let text = document::read_text(path, MAX_BYTES)
        .map_err(|error| error.hint("give --env-file a UTF-8 file of NAME=value lines"))?
        .ok_or_else(|| refuse("there is no such file"))?;
    Ok(text.lines().filter_map(assignment).map(|(name, value)| (name.into(), value.into())).collect())
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (target, value) = line.split_once('=')?;
    let name = match target.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return None,
    };
    let is_name = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let value = quoted(value.trim()).unwrap_or_else(|| without_comment(value).trim());
    (is_name && !value.is_empty()).then_some((name, value))
}

/// The text between matching quotes, if at most a comment follows them.
fn quoted(value: &str) -> Option<&str> {
    let quote = value.chars().next().filter(|c| matches!(c, '"' | '\''))?;
    let inner = &value[1..];
    let closes = |&(at, _): &(usize, &str)| without_comment(&inner[at + 1..]).trim().is_empty();
    inner.match_indices(quote).find(closes).map(|(at, _)| &inner[..at])
}

fn without_comment(value: &str) -> &str {
    let comment = value.match_indices('#').find(|(at, _)| value[..*at].ends_with([' ', '\t']));
    comment.map_or(value, |(at, _)| &value[..at])
}
