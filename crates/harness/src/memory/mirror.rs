//! Keeps a directory equal to the entries in a bucket, so that they are indexed and read like any others.

use std::collections::BTreeMap;
use std::path::Path;
use std::{fs, io};

use strands_storage::write_private;

use super::store::entry_name;
use crate::bucket::Bucket;
use crate::config::lock_directory;

/// The tag that each file had in the bucket. No entry's name starts with a dot.
const TAGS: &str = ".tags-v1";
/// The longest name that a file can have.
const MAX_NAME_BYTES: usize = 255;

/// One listing, and a request for each entry that has changed.
pub(super) fn refresh(bucket: &Bucket, directory: &Path) -> io::Result<()> {
    let path = directory.join(TAGS);
    let _lock = lock_directory(&path)?;
    let known = fs::read(&path).ok().and_then(|tags| serde_json::from_slice(&tags).ok());
    let known: BTreeMap<String, String> = known.unwrap_or_default();
    let is_entry = |key: &str| !key.contains('/') && key.len() <= MAX_NAME_BYTES && entry_name(key).is_some();
    let objects = bucket.find("", "").wait()?.into_iter().filter(|object| is_entry(&object.key));
    let tags: BTreeMap<_, _> = objects.map(|object| (object.key, object.etag)).collect();

    for file in fs::read_dir(directory)? {
        let file = file?;
        if file.file_name().to_str().is_some_and(|name| is_entry(name) && !tags.contains_key(name)) {
            fs::remove_file(file.path())?;
        }
    }
    // Copies are not synced, so a power cut can leave one empty.
    let is_current = |file: &String| {
        known.get(file) == tags.get(file) && directory.join(file).metadata().is_ok_and(|copy| copy.len() > 0)
    };
    let changed: Vec<_> = tags.keys().filter(|file| !is_current(file)).cloned().collect();
    for (content, file) in bucket.get(changed.clone()).wait()?.into_iter().zip(changed) {
        fs::write(directory.join(file), content.unwrap_or_default())?;
    }
    if tags == known { Ok(()) } else { write_private(&path, &serde_json::to_vec(&tags)?) }
}
