//! Reads and writes the files of experiments, reports and searches.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{Error, Result};

pub(crate) const VERSION: u64 = 1;
const MAX_BYTES: u64 = 256 << 20;

/// Removes the version, and fails if it is another. Files of `strands-agents-evals` have none.
pub(crate) fn take_version(json: &mut Value) -> Result<()> {
    match json.as_object_mut().and_then(|object| object.shift_remove("version")) {
        Some(version) if version != VERSION => {
            Err(Error::new(format!("its version is {version}, and this program reads {VERSION}")))
        }
        _ => Ok(()),
    }
}

/// Converts a value to a type, naming the field that does not fit.
pub(crate) fn parse<T: DeserializeOwned>(json: &Value) -> Result<T> {
    serde_path_to_error::deserialize(json).map_err(Error::new)
}

pub(crate) fn read_bytes(path: &Path, max_bytes: u64) -> Result<Vec<u8>> {
    let read = || {
        let metadata = fs::metadata(path)?;
        if !metadata.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        if metadata.len() > max_bytes {
            return Err(io::Error::other(format!("it is larger than {} MiB", max_bytes >> 20)));
        }
        let mut bytes = Vec::new();
        File::open(path)?.read_to_end(&mut bytes).map(|_| bytes)
    };
    read().map_err(|error| Error::file("read", path, error))
}

/// JSON if the name ends so, and otherwise YAML.
pub(crate) fn read(path: &Path) -> Result<Value> {
    let text = strands_core::text::decode(&read_bytes(path, MAX_BYTES)?);
    let text = text.map_err(|error| Error::file("read", path, error))?;
    if path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("json")) {
        return serde_json::from_str(&text).map_err(|error| Error::file("parse", path, error));
    }
    // The usual bounds are those of a configuration. These grow with the text, and still stop runaway aliases.
    let most = text.len() * 4 + 1_000_000;
    let budget = serde_saphyr::budget! {
        max_events: most, max_nodes: most, max_aliases: most, max_merge_keys: most, enforce_alias_anchor_ratio: false,
    };
    // `expected_output: yes` is a word.
    serde_saphyr::from_str_with_options(
        &text,
        serde_saphyr::options! { strict_booleans: true, budget: budget },
    )
    .map_err(|error| {
        let error = error.to_string();
        Error::file("parse", path, error.lines().next().unwrap_or_default().trim_start_matches("error: "))
    })
}

/// Replaces a file in one step, and creates its directory.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let write = || {
        // A link or a device, such as /dev/stdout, must stay what it is.
        if path.symlink_metadata().is_ok_and(|metadata| !metadata.is_file()) {
            return fs::write(path, text);
        }
        let path = std::path::absolute(path)?;
        let directory = path.parent().unwrap_or(&path);
        fs::create_dir_all(directory)?;
        let mode = path.metadata().map_or(fs::Permissions::from_mode(0o666), |old| old.permissions());
        let mut file = tempfile::Builder::new().permissions(mode).tempfile_in(directory)?;
        file.write_all(text.as_bytes())?;
        file.persist(&path).map(drop).map_err(io::Error::from)
    };
    write().map_err(|error| Error::file("write", path, error))
}
