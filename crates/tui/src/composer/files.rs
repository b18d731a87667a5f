//! The workspace's files, for `@`: listing, ranking and mentioning them.

use std::path::Path;

use strands_harness::Host;

const MAX_FILES: usize = 200_000;
const MEDIA: [&str; 6] = ["png", "jpg", "jpeg", "gif", "webp", "pdf"];

/// The paths that git would not ignore, from `workspace`. A directory ends in a slash.
pub(crate) fn list(workspace: &Path) -> Vec<String> {
    let mut walk = ignore::WalkBuilder::new(workspace);
    walk.hidden(false)
        .require_git(false)
        .filter_entry(|entry| entry.file_name() != ".git" && entry.file_name() != ".agent");
    let name = |entry: ignore::DirEntry| {
        let slash = if entry.file_type()?.is_dir() { "/" } else { "" };
        Some(format!("{}{slash}", entry.path().strip_prefix(workspace).ok()?.to_str()?))
    };
    walk.build().skip(1).flatten().filter_map(name).take(MAX_FILES).collect()
}

/// The `limit` paths that fit `typed` best: by the start of the name, by any part, and then by scattered letters.
pub(crate) fn rank<'a>(paths: &'a [String], typed: &str, limit: usize) -> Vec<&'a str> {
    let typed = typed.to_lowercase();
    let score = |path: &'a String| {
        let mut letters = path.bytes();
        if typed.is_ascii()
            && !typed.bytes().all(|wanted| letters.any(|letter| letter.to_ascii_lowercase() == wanted))
        {
            return None;
        }
        let lower = path.to_lowercase();
        let name = lower.trim_end_matches('/').rsplit('/').next().unwrap_or_default();
        let fits = [
            name.starts_with(&typed),
            lower.starts_with(&typed),
            name.contains(&typed),
            lower.contains(&typed),
            typed.is_ascii(),
        ];
        let depth = path.trim_end_matches('/').matches('/').count();
        Some((fits.iter().position(|fits| *fits)?, path.starts_with('.'), depth, path.len(), path.as_str()))
    };
    let mut scored: Vec<_> =
        paths.iter().filter(|path| **path != typed || !path.ends_with('/')).filter_map(score).collect();
    if scored.len() > limit {
        scored.select_nth_unstable(limit);
        scored.truncate(limit);
    }
    scored.sort_unstable();
    scored.into_iter().map(|scored| scored.4).collect()
}

/// `@path`, in quotes if it has a space.
pub(crate) fn mention(path: &str) -> String {
    if path.contains(char::is_whitespace) { format!("@\"{path}\"") } else { format!("@{path}") }
}

/// The path, if `pasted` is what a terminal types when an image or a PDF is dropped on it.
pub(crate) fn dropped(pasted: &str, host: &Host) -> Option<String> {
    let path = pasted.trim().trim_matches(['\'', '"']);
    let path = path
        .strip_prefix("file://")
        .map_or_else(|| path.replace("\\ ", " "), |path| path.replace("%20", " "));
    (path.starts_with(['/', '~']) && is_media(&path, host)).then_some(path)
}

fn is_media(path: &str, host: &Host) -> bool {
    let extension = path.rsplit('.').next().unwrap_or_default();
    MEDIA.iter().any(|media| media.eq_ignore_ascii_case(extension))
        && host.absolute(&host.workspace, path).is_file()
}
