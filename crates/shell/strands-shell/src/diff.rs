//! A change as text, in the form that `git diff` uses.

use std::time::Duration;

use strands_shell_kit::text::show;
use strands_shell_kit::vfs::{Metadata, Result, Vfs};

use crate::{Change, FileError};

/// After this long, the diff of a file is still right, but no longer the shortest.
const PATIENCE: Duration = Duration::from_secs(1);

pub(crate) fn describe(change: &Change, old: &Vfs, new: &Vfs) -> Result<String> {
    let (before, after) = (change.before.filter(|it| !it.is_dir()), change.after.filter(|it| !it.is_dir()));
    let mode = |it: Metadata| if it.is_symlink() { 0o120_000 } else { 0o100_000 | it.mode };
    // A name's control characters must not pass for lines of the diff.
    let escape = |it: char| if it.is_control() { it.escape_default().to_string() } else { it.into() };
    let path: String = show(&change.path).chars().map(escape).collect();
    let mut text = format!("diff --git a{path} b{path}\n");
    text += &match (before.map(mode), after.map(mode)) {
        (None, None) => return Ok(String::new()),
        (None, Some(new)) => format!("new file mode {new:o}\n"),
        (Some(old), None) => format!("deleted file mode {old:o}\n"),
        (Some(old), Some(new)) if old != new => format!("old mode {old:o}\nnew mode {new:o}\n"),
        _ => String::new(),
    };
    let side = |fs: &Vfs, file: Option<Metadata>, prefix: &str| match file {
        None => Ok(("/dev/null".to_owned(), Default::default())),
        Some(file) if file.is_symlink() => {
            Ok((format!("{prefix}{path}"), fs.read_link(&change.path)?.into()))
        }
        Some(_) => fs.read(&change.path).map(|content| (format!("{prefix}{path}"), content)),
    };
    let ((from, old), (to, new)) = match (side(old, before, "a"), side(new, after, "b")) {
        (Err(FileError::Denied), _) | (_, Err(FileError::Denied)) => {
            return Ok(text + "The content is not readable\n");
        }
        (old, new) => (old?, new?),
    };
    Ok(match (str::from_utf8(&old), str::from_utf8(&new)) {
        _ if old == new => text,
        (Ok(old), Ok(new)) if !old.contains('\0') && !new.contains('\0') => {
            let diff = similar::TextDiff::configure().timeout(PATIENCE).diff_lines(old, new);
            text + &diff.unified_diff().header(&from, &to).to_string()
        }
        _ => text + &format!("Binary files {from} and {to} differ\n"),
    })
}
