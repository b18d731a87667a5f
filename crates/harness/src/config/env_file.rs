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
        .map_err(|error| error.hint("give --env-file a text file of NAME=value lines"))?
        .ok_or_else(|| refuse("there is no such file"))?;
    let (mut variables, mut lines) = (Vec::new(), text.lines());
    while let Some(line) = lines.next() {
        let Some((name, raw)) = assignment(line) else { continue };
        let value = match raw.trim_start() {
            // A key in PEM form runs over several lines. Taken one by one, they would not be kept secret.
            open if is_unclosed(open) => joined(open, &mut lines).ok_or_else(|| {
                Error::file("read", path, format!("the value of {name} has no closing quote"))
                    .hint("add the quote")
            })?,
            value => quoted(value).unwrap_or_else(|| without_comment(raw).trim()).to_owned(),
        };
        variables.extend((!value.is_empty()).then(|| (name.to_owned(), value)));
    }
    Ok(variables)
}

fn assignment(line: &str) -> Option<(&str, &str)> {
    let (target, value) = line.split_once('=')?;
    let name = match target.split_whitespace().collect::<Vec<_>>()[..] {
        [name] | ["export", name] => name,
        _ => return None,
    };
    let is_name = !name.starts_with(|c: char| c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    is_name.then_some((name, value))
}

fn is_unclosed(value: &str) -> bool {
    value.starts_with(['"', '\'']) && !value[1..].contains(&value[..1])
}

/// The value that starts with `open` and ends at the next line that holds its quote.
fn joined<'a>(open: &str, lines: impl Iterator<Item = &'a str>) -> Option<String> {
    let mut value = open.to_owned();
    for line in lines {
        value.extend(["\n", line]);
        if line.contains(&open[..1]) {
            return quoted(&value).map(str::to_owned);
        }
    }
    None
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
