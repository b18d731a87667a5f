//! Reads the files that people write for us, as they really save them.

use std::fs::File;
use std::io::{self, ErrorKind, Read};
use std::path::Path;

use rustix::fs::{Mode, OFlags};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};
use strands_core::text;

use crate::{Error, Result};

/// Far above any real configuration; `~/.claude.json` can reach several megabytes.
const MAX_BYTES: u64 = 64 << 20;

/// Reads a regular text file of at most `max_bytes`. `None` if there is no file.
pub fn read_text(path: &Path, max_bytes: u64) -> Result<Option<String>> {
    read_bytes(path, max_bytes)?.map(|bytes| decode(&bytes, path)).transpose()
}

/// The bytes of the file at `path` as text, less any byte-order mark.
pub(crate) fn decode(bytes: &[u8], path: &Path) -> Result<String> {
    text::decode(bytes).map_err(|error| Error::file("read", path, error))
}

/// Reads a regular file of at most `max_bytes`. `None` if there is no file.
pub fn read_bytes(path: &Path, max_bytes: u64) -> Result<Option<Vec<u8>>> {
    let read = || {
        // Without NONBLOCK, opening a FIFO would wait for a writer.
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(path, flags, Mode::empty())?);
        let metadata = file.metadata()?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > max_bytes {
            return Err(io::Error::other(format!("it is larger than {} KiB", max_bytes >> 10)));
        }
        let mut bytes = Vec::with_capacity(metadata.len() as usize);
        file.take(max_bytes).read_to_end(&mut bytes).map(|_| bytes)
    };
    match read() {
        Ok(bytes) => Ok(Some(bytes)),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(Error::file("read", path, error)),
    }
}

/// Reads TOML if the name ends in `.toml`, or else JSON with comments. `None` if there is no file.
pub fn read(path: &Path) -> Result<Option<Value>> {
    read_text(path, MAX_BYTES)?.map(|text| from_text(&text, path)).transpose()
}

/// Parses the text of the file at `path`. A syntax error names its line and column; a blank file is `{}`.
pub fn from_text(text: &str, path: &Path) -> Result<Value> {
    let parsed = if is_toml(path) {
        toml::from_str(text).map_err(|error| {
            let before = &text[..text.floor_char_boundary(error.span().map_or(0, |span| span.start))];
            let column = before.rsplit('\n').next().unwrap_or_default().chars().count() + 1;
            format!("{} on line {} column {column}", error.message(), before.matches('\n').count() + 1)
        })
    } else {
        jsonc_parser::parse_to_serde_value(text, &JSON_OPTIONS).map_err(|error| error.to_string())
    };
    let value: Option<Value> = parsed.map_err(|cause| Error::file("parse", path, cause))?;
    Ok(value.unwrap_or_else(|| Map::new().into()))
}

/// Splits Markdown into the YAML between its opening `---` lines, parsed, and the body.
/// The top-level keys may be in any case.
pub fn front_matter<T: DeserializeOwned>(text: &str) -> Result<(T, &str), String> {
    let text = text.trim_start();
    let mut lines = text.split_inclusive('\n');
    let is_fence = |line: &str| line.trim_end() == "---";
    let opening =
        lines.next().filter(|line| is_fence(line)).ok_or("it does not start with `---` and front matter")?;
    let yaml: Vec<_> = lines.take_while(|line| !is_fence(line)).map(with_plain_key).collect();
    let rest = &text[opening.len() + yaml.iter().map(|line| line.len()).sum::<usize>()..];
    if rest.is_empty() {
        return Err("the front matter has no closing `---`".into());
    }
    // People write `description: Use when: ...` or `hint: [a] [b]`, which is YAML only once it is quoted.
    let quote = |line: &String| match line.split_once(": ") {
        Some((key, value)) if !key.starts_with(' ') && serde_saphyr::from_str::<Value>(line).is_err() => {
            format!("{key}: {}\n", Value::from(value.trim()))
        }
        _ => line.clone(),
    };
    let parsed = self::yaml(&yaml.concat(), Default::default()).or_else(|error| {
        self::yaml(&yaml.iter().map(quote).collect::<String>(), Default::default()).map_err(|_: String| error)
    })?;
    Ok((parsed, rest.split_once('\n').map_or("", |(_, body)| body)))
}

/// Parses YAML. An error is one line.
pub(crate) fn yaml<T: DeserializeOwned>(text: &str, options: serde_saphyr::Options) -> Result<T, String> {
    serde_saphyr::from_str_with_options(text, options).map_err(|error| {
        error
            .to_string()
            .lines()
            .next()
            .unwrap_or_default()
            .trim_start_matches("error: ")
            .replace(", set DuplicateKeyPolicy in Options if acceptable", "")
    })
}

/// The line with its key in lower case. It keeps its length.
fn with_plain_key(line: &str) -> String {
    let is_key =
        |key: &str| key.trim_end().chars().all(|c| c.is_ascii_alphabetic() || matches!(c, '-' | '_'));
    match line.split_once(':') {
        Some((key, value)) if is_key(key) => format!("{}:{value}", key.to_ascii_lowercase()),
        _ => line.to_owned(),
    }
}

/// Converts a document to a type, naming the field that does not fit.
pub fn parse<T: DeserializeOwned>(value: &Value) -> Result<T, String> {
    serde_path_to_error::deserialize(value).map_err(|error| error.to_string())
}

/// Fails with the first of `names` that is not in `known`.
pub fn all_known<'a>(names: impl IntoIterator<Item = &'a String>, known: &[&str]) -> Result<(), String> {
    match names.into_iter().find(|name| !known.contains(&name.as_str())) {
        Some(name) => Err(format!("unknown name `{name}`, expected one of {}", known.join(", "))),
        None => Ok(()),
    }
}

/// The value at `keys`. Whatever is on the way and is not an object becomes one.
pub fn slot<'a>(root: &'a mut Value, keys: &[&str]) -> &'a mut Value {
    keys.iter().fold(root, |value, key| {
        if !value.is_object() {
            *value = Map::new().into();
        }
        &mut value[key]
    })
}

pub(super) fn is_toml(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("toml"))
}

/// Comments and trailing commas are fine. A missing comma or quote is more likely a mistake.
pub(super) const JSON_OPTIONS: jsonc_parser::ParseOptions = jsonc_parser::ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};
