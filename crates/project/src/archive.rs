//! ZIP files, in both directions and within the same limits.
//!
//! Invariant: every entry of an archive is checked and inflated in memory before anything is written.

use std::collections::{BTreeMap, HashSet};
use std::fs::{self, File};
use std::io::{self, Cursor, Read, Write};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use strands_harness::config::document;
use strands_harness::{Error, Result};
use strands_http::sha256_hex;
use zip::write::SimpleFileOptions;
use zip::{ZipArchive, ZipWriter};

const MAX_ARCHIVE_BYTES: u64 = 64 << 20;
const MAX_CONTENT_BYTES: u64 = 50 << 20;
const MAX_ENTRIES: usize = 10_000;
const MAX_PART_BYTES: usize = 255;
const MAX_NAME_BYTES: usize = 1024;
const TOO_MUCH: &str = "it holds more than 50 MiB or 10,000 files";
const FILE_TYPE: u32 = 0o170_000;
const PLAIN_TYPES: [u32; 3] = [0, 0o040_000, 0o100_000];

/// A project's files, by their names in an archive.
#[derive(Default)]
pub(crate) struct Files {
    entries: BTreeMap<String, Entry>,
    bytes: u64,
}

struct Entry {
    content: Vec<u8>,
    is_executable: bool,
}

impl Files {
    pub(crate) fn add_text(&mut self, name: &str, text: impl Into<String>) -> Result<()> {
        self.add(name, text.into().as_bytes(), false)
            .map_err(|cause| Error::file("bundle", Path::new(name), cause))
    }

    pub(crate) fn copy(&mut self, name: &str, path: &Path) -> Result<()> {
        let mut copy = || {
            let metadata = fs::metadata(path)?;
            if !metadata.is_file() {
                return Err(io::Error::other("it is not a regular file"));
            }
            self.add(name, File::open(path)?, metadata.permissions().mode() & 0o100 != 0)
        };
        copy().map_err(|cause| {
            Error::file("bundle", path, cause).hint("remove the file, or take it out of the agent")
        })
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &[u8])> {
        self.entries.iter().map(|(name, entry)| (name.as_str(), entry.content.as_slice()))
    }

    /// The same files always give the same bytes.
    pub(crate) fn zip(&self) -> io::Result<Vec<u8>> {
        let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
        for (name, entry) in &self.entries {
            zip.start_file(name, SimpleFileOptions::default().unix_permissions(entry.mode()))?;
            zip.write_all(&entry.content)?;
        }
        Ok(zip.finish()?.into_inner())
    }

    /// Counts what is really read, since an archive can lie about its sizes.
    fn add(&mut self, name: &str, content: impl Read, is_executable: bool) -> io::Result<()> {
        check_name(name)?;
        let mut bytes = Vec::new();
        self.bytes += content.take(MAX_CONTENT_BYTES + 1 - self.bytes).read_to_end(&mut bytes)? as u64;
        self.entries.insert(name.into(), Entry { content: bytes, is_executable });
        match self.bytes > MAX_CONTENT_BYTES || self.entries.len() > MAX_ENTRIES {
            true => Err(io::Error::other(format!("the project is too large: {TOO_MUCH}"))),
            false => Ok(()),
        }
    }

    fn unzip(archive: &[u8]) -> io::Result<Self> {
        let mut zip = ZipArchive::new(Cursor::new(archive))?;
        if zip.len() > MAX_ENTRIES
            || zip.decompressed_size().is_some_and(|size| size > MAX_CONTENT_BYTES.into())
        {
            return Err(io::Error::other(TOO_MUCH));
        }
        if zip.has_duplicate_names() {
            return Err(io::Error::other("two of its entries have the same name"));
        }
        let mut files = Self::default();
        for index in 0..zip.len() {
            let entry = zip.by_index(index)?;
            // Windows PowerShell writes its own separator.
            let (name, mode) = (entry.name()?.replace('\\', "/"), entry.unix_mode().unwrap_or(0));
            let name = name.trim_start_matches("./");
            if !PLAIN_TYPES.contains(&(mode & FILE_TYPE)) {
                return Err(io::Error::other(format!("`{name}` is a link or a special file")));
            }
            match name.strip_suffix('/') {
                Some(directory) => check_name(directory)?,
                None if name.is_empty() => {}
                None if files.entries.contains_key(name) => return Err(clash(name)),
                None => files.add(name, entry, mode & 0o100 != 0)?,
            }
        }
        files.check_clashes().map(|()| files)
    }

    /// Some file systems ignore case, and there one entry could replace another.
    fn check_clashes(&self) -> io::Result<()> {
        let mut names = HashSet::new();
        if let Some(name) = self.entries.keys().find(|name| !names.insert(name.to_lowercase())) {
            return Err(clash(name));
        }
        let is_in_a_file =
            |name: &&String| name.match_indices('/').any(|(end, _)| names.contains(&name[..end]));
        names.iter().find(is_in_a_file).map_or(Ok(()), |name| Err(clash(name)))
    }

    fn write_to(&self, directory: &Path) -> io::Result<()> {
        for (name, entry) in &self.entries {
            let path = directory.join(name);
            fs::create_dir_all(path.parent().unwrap_or(directory))?;
            File::options()
                .write(true)
                .create_new(true)
                .mode(entry.mode())
                .open(path)?
                .write_all(&entry.content)?;
        }
        Ok(())
    }
}

impl Entry {
    fn mode(&self) -> u32 {
        if self.is_executable { 0o755 } else { 0o644 }
    }
}

fn clash(name: &str) -> io::Error {
    io::Error::other(format!("`{name}` clashes with another entry"))
}

pub(crate) fn is_zip(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("zip"))
}

/// Unpacks an archive into a folder of `cache` that is named for its bytes, unless that is there already.
/// The folder is kept only if `check` passes on it.
pub(crate) fn unpack(path: &Path, cache: &Path, check: impl Fn(&Path) -> Result<()>) -> Result<PathBuf> {
    let refused =
        |cause: io::Error| Error::file("unpack", path, cause).hint("ask for a new export of the project");
    let archive = document::read_bytes(path, MAX_ARCHIVE_BYTES)
        .map_err(|error| error.hint("unpack it yourself, and give --agent the folder"))?
        .ok_or_else(|| refused(io::ErrorKind::NotFound.into()))?;
    let destination = cache.join(sha256_hex(&archive));
    if destination.is_dir() {
        return Ok(destination);
    }
    let files = Files::unzip(&archive).map_err(refused)?;
    let failed = |cause| Error::file("write to", cache, cause).hint("check that the disk has space");
    strands_storage::create_private_dir(cache).map_err(failed)?;
    let staging = tempfile::tempdir_in(cache).map_err(failed)?;
    files.write_to(staging.path()).map_err(failed)?;
    check(staging.path())?;
    match fs::rename(staging.path(), &destination) {
        // Unless another process has just unpacked the same bytes.
        Err(error) if !destination.is_dir() => Err(failed(error)),
        _ => Ok(destination),
    }
}

pub(crate) fn check_name(name: &str) -> io::Result<()> {
    let is_plain = |part: &str| !matches!(part, "" | "." | "..") && part.len() <= MAX_PART_BYTES;
    let has_drive = matches!(name.as_bytes(), [letter, b':', ..] if letter.is_ascii_alphabetic());
    let is_odd = name.len() > MAX_NAME_BYTES || name.contains(|c: char| c == '\\' || c.is_control());
    match name.split('/').all(is_plain) && !has_drive && !is_odd {
        true => Ok(()),
        false => {
            let shown = &name[..name.floor_char_boundary(MAX_PART_BYTES)];
            Err(io::Error::other(format!("{shown:?} is not a plain path inside the project")))
        }
    }
}
