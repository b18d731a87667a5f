//! The entries: one Markdown file each, in a flat directory, as Strands keeps them.

use std::collections::HashSet;
use std::fs::{self, File, OpenOptions};
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::fs::OFlags;
use strands_context::memory::{gist, slug, terms};
use strands_core::lock;
use strands_core::text::{clip, decode_lossy};
use strands_storage::{create_private_dir, write_private};

use super::index::Index;
use super::mirror;
use super::queue::Queue;
use crate::bucket::Bucket;
use crate::{Error, Result, Setup};

const EXTENSION: &str = ".md";
/// What follows in a file is never read.
const MAX_ENTRY_BYTES: u64 = 256 << 10;
const MAX_QUERY_CHARS: usize = 8_000;
/// How many of the most similar entries a new fact is compared with.
const NEIGHBOURS: usize = 20;

/// One memory directory, or one place in a bucket. Every method blocks.
pub struct Store {
    directory: PathBuf,
    /// With one, the directory is only a copy of it.
    bucket: Option<Result<Bucket>>,
    /// The workspace, if the directory is its default one and so must not lead out of it.
    boundary: Option<PathBuf>,
    /// Holds what is ours alone: the index cache and the queue.
    state: PathBuf,
    index: Mutex<Index>,
}

/// One memory.
#[derive(Debug, Clone, PartialEq)]
pub struct Entry {
    /// The name of its file.
    pub file: String,
    /// Its Markdown text, from at most the first 256 KiB of the file.
    pub content: String,
}

impl Store {
    /// The store that `setup` names, or `None` if memory is off. Nothing is read yet.
    pub fn new(setup: &Setup) -> Option<Self> {
        let place = setup.memory_dir()?;
        let chosen = setup.profile.memory.0.iter().any(|memory| memory.dir.is_some());
        let name = &strands_http::sha256_hex(place.as_os_str().as_bytes())[..24];
        let (bucket, state) =
            (Bucket::at(setup, &place).transpose(), setup.host.state_dir().join("memory").join(name));
        Some(Self {
            directory: if bucket.is_some() { state.join("copy") } else { place },
            bucket,
            boundary: (!chosen).then(|| setup.host.workspace.clone()),
            state,
            index: Mutex::default(),
        })
    }

    /// Where its index and the turns that wait for extraction are kept.
    pub fn state_directory(&self) -> &Path {
        &self.state
    }

    /// Every entry, by name.
    pub fn list(&self) -> Result<Vec<Entry>> {
        let mut files: Vec<_> = self.with_index(|index| index.files().map(String::from).collect())?;
        files.sort_unstable();
        Ok(files.iter().filter_map(|file| self.entry(file)).collect())
    }

    /// Up to `limit` entries that match `query`, with their scores, best first. Copies count once.
    pub fn search(&self, query: &str, limit: usize) -> Result<Vec<(Entry, f64)>> {
        self.with_index(|index| {
            let ranked = index.rank(terms(&clip(query, MAX_QUERY_CHARS))).into_iter();
            let mut seen = HashSet::new();
            let hits = ranked.filter_map(|(file, score)| Some((self.entry(file)?, score)));
            hits.filter(|(entry, _)| seen.insert(gist(&entry.content))).take(limit).collect()
        })
    }

    /// Deletes the entries with these names, with or without `.md`. If one is unknown, none is deleted.
    pub fn forget(&self, names: &[String]) -> Result<Vec<Entry>> {
        let mut entries = self.list()?;
        let is = |entry: &Entry, name: &String| entry.file == *name || entry.name() == name;
        if let Some(name) = names.iter().find(|name| !entries.iter().any(|entry| is(entry, name))) {
            return Err(Error::new(format!("there is no memory named `{name}`"))
                .hint("`strands memory list` shows the names"));
        }
        entries.retain(|entry| names.iter().any(|name| is(entry, name)));
        self.delete(entries)
    }

    /// Deletes every entry, and the turns that wait for extraction.
    pub fn forget_all(&self) -> Result<Vec<Entry>> {
        let entries = self.list()?;
        self.queue().clear().map_err(|error| Error::file("empty", &self.state, error))?;
        self.delete(entries)
    }

    /// Saves a fact, unless it is known. A file that has its name already gains the lines that are new.
    pub(super) fn add(&self, fact: &str) -> Result<()> {
        let lines = |text: &str| text.lines().map(gist).collect::<HashSet<_>>();
        let wanted = lines(fact);
        let neighbours = self.search(fact, NEIGHBOURS)?;
        if neighbours.iter().any(|(entry, _)| wanted.is_subset(&lines(&entry.content))) {
            return Ok(());
        }
        if let Some(bucket) = self.bucket()? {
            return add_to_bucket(bucket, fact).map_err(|error| bucket.error("save a memory in", error));
        }
        let path = self.directory.join(file_stem(fact) + EXTENSION);
        let append = || {
            if !self.directory.exists() {
                create_private_dir(&self.directory)?;
                // Left without that file, the directory would count as one that the user wants committed.
                write_private(&self.directory.join(super::IGNORE_FILE), b"*\n")
                    .inspect_err(|_| drop(fs::remove_dir(&self.directory)))?;
            }
            let mut old = Vec::new();
            match open(&path, OpenOptions::new().read(true)) {
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                file => drop(file?.read_to_end(&mut old)?),
            }
            // UTF-16 becomes UTF-8, which is what gets added.
            if old.contains(&0) {
                old = decode_lossy(&old).as_bytes().to_vec();
            }
            let present = lines(&decode_lossy(&old));
            let ending = if old.contains(&b'\r') { "\r\n" } else { "\n" };
            let gap = if old.last().is_some_and(|&byte| byte != b'\n') { ending } else { "" };
            let new = fact.lines().filter(|line| !present.contains(&gist(line)));
            old.extend(new.fold(gap.to_owned(), |text, line| text + line + ending).bytes());
            write_private(&path, &old)
        };
        append().map_err(|error: io::Error| Error::file("save", &path, error))
    }

    /// Fails if the bucket's URL or its endpoint is malformed.
    pub(super) fn bucket(&self) -> Result<Option<&Bucket>> {
        self.bucket.as_ref().map(|bucket| bucket.as_ref().map_err(Error::clone)).transpose()
    }

    pub(super) fn queue(&self) -> Queue {
        Queue::new(&self.state)
    }

    pub(super) fn directory(&self) -> &Path {
        &self.directory
    }

    fn with_index<T>(&self, work: impl FnOnce(&Index) -> T) -> Result<T> {
        // A repository could ship a link there, to have us read and write notes elsewhere.
        if let Some(workspace) = &self.boundary
            && let Some(real) = self.directory.ancestors().find_map(|path| path.canonicalize().ok())
            && !real.starts_with(workspace)
        {
            return Err(Error::file("use", &self.directory, "it leads out of the workspace")
                .hint("to keep memories elsewhere, name the place with --set memory.dir=DIR"));
        }
        let mut index = lock(&self.index);
        if let Some(bucket) = self.bucket()? {
            mirror::refresh(bucket, &self.directory).map_err(|error| bucket.error("read", error))?;
        }
        index.refresh(&self.directory, &self.state).map_err(|error| {
            Error::file("read", &self.directory, error).hint("choose another place with --set memory.dir=DIR")
        })?;
        Ok(work(&index))
    }

    fn entry(&self, file: &str) -> Option<Entry> {
        Some(Entry { file: file.to_owned(), content: read_entry(&self.directory.join(file)).ok()? })
    }

    fn delete(&self, entries: Vec<Entry>) -> Result<Vec<Entry>> {
        if let Some(bucket) = self.bucket()? {
            let files = entries.iter().map(|entry| entry.file.clone()).collect();
            bucket.remove(files).wait().map_err(|error| bucket.error("delete from", error))?;
        }
        for path in entries.iter().map(|entry| self.directory.join(&entry.file)) {
            match fs::remove_file(&path) {
                Err(error) if error.kind() != ErrorKind::NotFound => {
                    return Err(Error::file("delete", &path, error));
                }
                _ => {}
            }
        }
        Ok(entries)
    }
}

impl Entry {
    /// Its file's name without the extension.
    pub fn name(&self) -> &str {
        entry_name(&self.file).unwrap_or(&self.file)
    }
}

/// The name of the entry in a file called `file`, if that can hold one.
pub(super) fn entry_name(file: &str) -> Option<&str> {
    let (name, extension) = file.split_at_checked(file.len().checked_sub(EXTENSION.len())?)?;
    (extension.eq_ignore_ascii_case(EXTENSION) && !file.starts_with('.')).then_some(name)
}

pub(super) fn read_entry(path: &Path) -> io::Result<String> {
    let mut bytes = Vec::with_capacity(1024);
    open(path, OpenOptions::new().read(true))?.take(MAX_ENTRY_BYTES).read_to_end(&mut bytes)?;
    Ok(decode_lossy(&bytes).trim().replace("\r\n", "\n"))
}

/// Links are not followed: one could lead to any of the user's files.
fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.mode(0o600).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed()).open(path)
}

/// No entry is rewritten, since another machine could be adding to the same one.
fn add_to_bucket(bucket: &Bucket, fact: &str) -> io::Result<()> {
    let stem = file_stem(fact);
    let create =
        |stem: &str| bucket.put_new(&format!("{stem}{EXTENSION}"), format!("{fact}\n").into()).wait();
    if !create(&stem)? {
        create(&format!("{stem}-{}", &strands_http::sha256_hex(fact)[..8]))?;
    }
    Ok(())
}

fn file_stem(fact: &str) -> String {
    slug(fact).unwrap_or_else(|| format!("entry-{}", jiff::Timestamp::now().as_millisecond()))
}
