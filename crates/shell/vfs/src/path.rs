//! Paths as text. Nothing here looks at a filesystem.

/// `name` inside `directory`, or `name` alone if it is absolute or there is no directory.
pub fn join(directory: &[u8], name: &[u8]) -> Vec<u8> {
    match (directory, name) {
        ([], _) | (_, [b'/', ..]) => name.to_vec(),
        ([.., b'/'], _) => [directory, name].concat(),
        _ => [directory, b"/", name].concat(),
    }
}

/// The last component, as `basename` gives it.
pub fn base_name(path: &[u8]) -> &[u8] {
    components(path).next_back().unwrap_or(&path[..path.len().min(1)])
}

/// All but the last component, as `dirname` gives it.
pub fn parent(path: &[u8]) -> &[u8] {
    let path = without_trailing_slashes(path);
    path.iter().rposition(|&byte| byte == b'/').map_or(b".", |at| without_trailing_slashes(&path[..=at]))
}

/// The names between slashes.
pub fn components(path: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    path.split(|&byte| byte == b'/').filter(|name| !name.is_empty())
}

/// An absolute path without `.`, `..` or repeated slashes.
pub fn normalize(directory: &[u8], path: &[u8]) -> Vec<u8> {
    let mut normal = b"/".to_vec();
    for name in components(&join(directory, path)) {
        match name {
            b"." => {}
            b".." => pop(&mut normal),
            _ => push(&mut normal, name),
        }
    }
    normal
}

/// Whether a normal path is `directory` or lies below it.
pub fn is_within(path: &[u8], directory: &[u8]) -> bool {
    directory == b"/" || matches!(path.strip_prefix(directory), Some([] | [b'/', ..]))
}

pub(crate) fn push(path: &mut Vec<u8>, name: &[u8]) {
    if !path.ends_with(b"/") {
        path.push(b'/');
    }
    path.extend_from_slice(name);
}

pub(crate) fn pop(path: &mut Vec<u8>) {
    path.truncate(parent(path).len());
}

fn without_trailing_slashes(path: &[u8]) -> &[u8] {
    &path[..path.iter().rposition(|&byte| byte != b'/').map_or(path.len().min(1), |last| last + 1)]
}
