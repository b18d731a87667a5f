//! The session journal: one JSON record per line, only ever appended, by one process at a time.
//!
//! A record reaches the operating system before it takes effect, so a killed process loses at most a
//! half-written last line, which reading discards. The file is synced at the end of each turn.

use std::fs::{File, OpenOptions};
use std::io::{self, BufRead, BufReader, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use strands_core::{Change, Spend, StopReason};

use crate::secrets::Secrets;

/// The format that this build writes, and the newest that it reads.
const VERSION: u32 = 1;
/// Journals are parsed in parallel, in parts of at least this size.
const MIN_PART_BYTES: u64 = 1 << 20;

/// One line. A record's position is its line number, from 0.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", rename_all_fields = "camelCase")]
pub(super) enum Record<C = Change> {
    /// Always the first line.
    Session {
        version: u32,
    },
    TurnStarted {
        at: String,
        prompt: String,
    },
    Change(C),
    /// Attaches a value to the turn that last started.
    Note {
        key: String,
        value: Value,
    },
    /// `stop_reason` is absent if the turn failed.
    TurnEnded {
        stop_reason: Option<StopReason>,
        spend: Spend,
    },
    /// What was consumed outside any turn.
    Spent(Spend),
    /// The session goes on from the record at position `to`; those after it stay in the file.
    Rewind {
        to: usize,
        note: Value,
    },
}

/// The records of a file. A line that cannot be read holds its place as `None`.
#[derive(Default)]
pub(super) struct Contents {
    pub(super) records: Vec<Option<Record>>,
    /// The size of a last line that was cut off. It is not among the records.
    pub(super) torn_bytes: u64,
}

/// The writing end. The file is made with the first record.
pub(super) struct Journal {
    path: PathBuf,
    file: Option<File>,
    len: u64,
    /// How many lines it has, once it has been read.
    pub(super) records: usize,
}

impl Journal {
    pub(super) fn new(path: PathBuf) -> Self {
        Self { path, file: None, len: 0, records: 0 }
    }

    /// Appends one record whole, or not at all.
    pub(super) fn append(&mut self, record: &Record<&Change>, secrets: &Secrets) -> io::Result<()> {
        let mut file = match &self.file {
            Some(file) => file,
            None => {
                let file = open(&self.path, OpenOptions::new().append(true).create(true))?;
                self.len = file.metadata()?.len();
                self.file.insert(file)
            }
        };
        let line = encode([record], self.len == 0, secrets)?;
        // On a full disk, half a line would swallow the next record too.
        file.write_all(line.as_bytes()).inspect_err(|_| drop(file.set_len(self.len)))?;
        self.records += 1 + usize::from(self.len == 0);
        self.len += line.len() as u64;
        Ok(())
    }

    /// A handle to sync, if anything was written.
    pub(super) fn handle(&self) -> Option<io::Result<File>> {
        self.file.as_ref().map(File::try_clone)
    }

    /// Reads every record, and cuts off a half-written last line so that the next record starts clean.
    pub(super) fn read(&mut self) -> io::Result<Contents> {
        (self.file, self.records) = (None, 0);
        let file = match open(&self.path, OpenOptions::new().read(true).append(true)) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Contents::default()),
            other => other?,
        };
        let len = file.metadata()?.len();
        let mut contents = read_in_parts(&self.path, len)?;
        match contents.records.first() {
            Some(Some(Record::Session { version })) if *version > VERSION => {
                return Err(io::Error::other(format!(
                    "it has format {version}, which needs a newer strands"
                )));
            }
            Some(Some(Record::Session { .. })) | None => {}
            Some(_) => return Err(io::Error::other("it is not a session journal")),
        }
        if contents.torn_bytes > 0 {
            let mut tail = Vec::new();
            (&file).seek(SeekFrom::Start(len - contents.torn_bytes))?;
            (&file).read_to_end(&mut tail)?;
            if let Some(record) = parse(&tail) {
                (&file).write_all(b"\n")?;
                contents.records.push(Some(record));
                contents.torn_bytes = 0;
            } else {
                file.set_len(len - contents.torn_bytes)?;
            }
        }
        self.records = contents.records.len();
        Ok(contents)
    }
}

/// Whether the last turn that `lines` begin or end is still open. `None` if they do neither.
pub(super) fn leaves_turn_open(lines: &[u8]) -> Option<bool> {
    const MARKS: [(&str, bool); 3] =
        [(r#"{"turnStarted":"#, true), (r#"{"turnEnded":"#, false), (r#"{"rewind":"#, false)];
    let mark = |line: &[u8]| MARKS.into_iter().find(|(start, _)| line.starts_with(start.as_bytes()));
    lines.rsplit(|&byte| byte == b'\n').find_map(mark).map(|(_, is_open)| is_open)
}

/// The lines for `records`, with known secrets masked. With `first`, they start a file.
pub(super) fn encode<'a, C: Serialize + 'a>(
    records: impl IntoIterator<Item = &'a Record<C>>,
    first: bool,
    secrets: &Secrets,
) -> io::Result<String> {
    let mut lines = String::new();
    if first {
        lines = serde_json::to_string(&Record::<C>::Session { version: VERSION })? + "\n";
    }
    for record in records {
        lines += &secrets.mask_json(&serde_json::to_string(record)?);
        lines.push('\n');
    }
    Ok(lines)
}

/// A repository could ship a link in place of a journal, to have us write elsewhere.
pub(super) fn open(path: &Path, options: &mut OpenOptions) -> io::Result<File> {
    options.mode(0o600).custom_flags((OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed()).open(path)
}

fn read_in_parts(path: &Path, len: u64) -> io::Result<Contents> {
    if len < 2 * MIN_PART_BYTES {
        return read_part(path, 0, len);
    }
    let cores = std::thread::available_parallelism().map_or(1, |cores| cores.get() as u64);
    let size = len.div_ceil(cores).max(MIN_PART_BYTES);
    std::thread::scope(|scope| {
        let starts = (0..len.div_ceil(size)).map(|part| part * size);
        let readers: Vec<_> =
            starts.map(|start| scope.spawn(move || read_part(path, start, start + size))).collect();
        let mut whole = Contents::default();
        for reader in readers {
            let part = reader.join().map_err(|_| io::Error::other("a reader thread failed"))??;
            whole.records.extend(part.records);
            whole.torn_bytes += part.torn_bytes;
        }
        Ok(whole)
    })
}

/// Reads the lines that begin from `start` up to but excluding `end`.
fn read_part(path: &Path, start: u64, end: u64) -> io::Result<Contents> {
    let mut reader = BufReader::with_capacity(64 << 10, File::open(path)?);
    let mut position = start;
    if start > 0 {
        reader.seek(SeekFrom::Start(start - 1))?;
        position += reader.skip_until(b'\n')? as u64 - 1;
    }
    let (mut contents, mut line) = (Contents::default(), Vec::new());
    while position < end && reader.read_until(b'\n', &mut line)? > 0 {
        position += line.len() as u64;
        if line.ends_with(b"\n") {
            contents.records.push(parse(&line));
        } else {
            contents.torn_bytes = line.len() as u64;
        }
        line.clear();
    }
    Ok(contents)
}

fn parse(line: &[u8]) -> Option<Record> {
    serde_json::from_slice(line).ok()
}
