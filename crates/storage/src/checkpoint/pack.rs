//! Objects by their SHA-256: one pack file of contents and one index into it, both only appended to.
//!
//! Nothing is synced unless asked. An object is written after those it refers to, and opening drops the
//! index from the first entry that the pack lacks, so a crash loses only the newest objects. Every read is
//! checked against the digest.

use std::collections::{HashMap, HashSet};
use std::fs::{self, File};
use std::io::{self, BufWriter, ErrorKind, Read, Seek, SeekFrom, Write};
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use ring::digest::{Context, SHA256, digest};
use serde::{Deserialize, Serialize};
use strands_core::lock;

use crate::write_private;

const INDEX: &str = "index";
/// The index starts with the number of its pack. Then each entry is a digest, an offset and a length.
const ENTRY_BYTES: usize = 32 + 8 + 8;
const CHUNK_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(super) struct Digest([u8; 32]);

/// The objects of one store, whose lock the caller holds.
pub(super) struct Pack {
    directory: PathBuf,
    generation: u64,
    data: File,
    index: File,
    state: Mutex<State>,
}

struct State {
    spans: HashMap<Digest, Span>,
    writer: BufWriter<File>,
    end: u64,
    new_entries: Vec<u8>,
    /// The first failed write, which [`Pack::flush`] reports.
    failure: Option<io::Error>,
}

#[derive(Clone, Copy)]
struct Span {
    offset: u64,
    len: u64,
}

impl Digest {
    pub(super) fn of(bytes: &[u8]) -> Self {
        digest(&SHA256, bytes).into()
    }

    pub(super) fn short_name(&self) -> String {
        strands_core::text::hex(&self.0[..12])
    }
}

impl From<ring::digest::Digest> for Digest {
    fn from(digest: ring::digest::Digest) -> Self {
        Self(digest.as_ref().try_into().expect("SHA-256 has 32 bytes"))
    }
}

impl Pack {
    pub(super) fn open(directory: &Path) -> io::Result<Self> {
        let (mut index, mut bytes) = (open_private(&directory.join(INDEX))?, Vec::new());
        index.read_to_end(&mut bytes)?;
        let (generation, entries) = bytes.split_first_chunk().unwrap_or((&[0; 8], &[]));
        let generation = u64::from_le_bytes(*generation);
        let mut data = open_private(&pack_path(directory, generation))?;
        let end = data.seek(SeekFrom::End(0))?;

        let mut spans = HashMap::with_capacity(entries.len() / ENTRY_BYTES);
        let mut valid = 8;
        for (digest, span) in entries.chunks(ENTRY_BYTES).map_while(decode_entry) {
            if span.offset.saturating_add(span.len) > end {
                break;
            }
            spans.insert(digest, span);
            valid += ENTRY_BYTES;
        }
        if valid != bytes.len() {
            index.set_len(valid as u64)?;
            index.seek(SeekFrom::End(0))?;
        }
        let writer = BufWriter::with_capacity(CHUNK_BYTES, data.try_clone()?);
        let state = Mutex::new(State { spans, writer, end, new_entries: Vec::new(), failure: None });
        Ok(Self { directory: directory.into(), generation, data, index, state })
    }

    /// The bytes that the pack takes.
    pub(super) fn len(&self) -> u64 {
        lock(&self.state).end
    }

    pub(super) fn size_of(&self, digest: &Digest) -> Option<u64> {
        lock(&self.state).spans.get(digest).map(|span| span.len)
    }

    /// Adds an object, which can be read after the next flush.
    pub(super) fn put(&self, bytes: &[u8]) -> Digest {
        let digest = Digest::of(bytes);
        let mut state = lock(&self.state);
        if !state.spans.contains_key(&digest) {
            let offset = state.end;
            state.append(bytes);
            state.enter(digest, offset);
        }
        digest
    }

    /// Like [`Pack::put`] for content of any size. It always writes, so the copy is known to be sound.
    pub(super) fn put_stream(&self, mut reader: impl Read) -> io::Result<Digest> {
        let mut state = lock(&self.state);
        let (offset, mut context, mut chunk) = (state.end, Context::new(&SHA256), Vec::new());
        while state.failure.is_none() && (&mut reader).take(CHUNK_BYTES as u64).read_to_end(&mut chunk)? > 0 {
            context.update(&chunk);
            state.append(&chunk);
            chunk.clear();
        }
        let digest = context.finish().into();
        state.enter(digest, offset);
        Ok(digest)
    }

    pub(super) fn get(&self, digest: &Digest) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.copy(digest, &mut bytes).map(|()| bytes)
    }

    /// Writes an object to `sink`. After an error, what was written must not be used.
    pub(super) fn copy(&self, digest: &Digest, sink: &mut impl Write) -> io::Result<()> {
        let span = lock(&self.state).spans.get(digest).copied().ok_or_else(damaged)?;
        let mut context = Context::new(&SHA256);
        self.read(span, |chunk| {
            context.update(chunk);
            sink.write_all(chunk)
        })?;
        if Digest::from(context.finish()) != *digest {
            // Forgetting it lets a sound copy be added.
            lock(&self.state).spans.remove(digest);
            return Err(damaged());
        }
        Ok(())
    }

    pub(super) fn flush(&self) -> io::Result<()> {
        let mut state = lock(&self.state);
        state.failure.take().map_or(Ok(()), Err)?;
        state.writer.flush()?;
        (&self.index).write_all(&std::mem::take(&mut state.new_entries))
    }

    pub(super) fn sync(&self) -> io::Result<()> {
        self.flush()?;
        self.data.sync_data()?;
        self.index.sync_data()
    }

    /// Moves the `live` objects to a new pack. Replacing the index is what switches over.
    pub(super) fn retain(&mut self, live: &HashSet<Digest>) -> io::Result<()> {
        let mut spans: Vec<_> =
            lock(&self.state).spans.iter().map(|(&digest, &span)| (digest, span)).collect();
        spans.retain(|(digest, _)| live.contains(digest));
        spans.sort_unstable_by_key(|(_, span)| span.offset);

        let generation = self.generation.wrapping_add(1);
        let mut data =
            tempfile::Builder::new().prefix("new-pack").rand_bytes(0).make_in(&self.directory, |path| {
                let file = open_private(path)?;
                file.set_len(0).map(|()| BufWriter::with_capacity(CHUNK_BYTES, file))
            })?;
        let (mut index, mut offset) = (generation.to_le_bytes().to_vec(), 0);
        for (digest, span) in spans {
            self.read(span, |chunk| data.as_file_mut().write_all(chunk))?;
            encode_entry(&mut index, digest, Span { offset, ..span });
            offset += span.len;
        }
        data.as_file_mut().flush()?;
        data.as_file().get_ref().sync_data()?;
        data.into_temp_path().persist(pack_path(&self.directory, generation))?;
        write_private(&self.directory.join(INDEX), &index)?;
        fs::remove_file(pack_path(&self.directory, self.generation))?;
        *self = Self::open(&self.directory)?;
        Ok(())
    }

    fn read(&self, span: Span, mut sink: impl FnMut(&[u8]) -> io::Result<()>) -> io::Result<()> {
        let mut buffer = vec![0; span.len.min(CHUNK_BYTES as u64) as usize];
        for start in (0..span.len).step_by(CHUNK_BYTES) {
            let chunk = &mut buffer[..(span.len - start).min(CHUNK_BYTES as u64) as usize];
            self.data.read_exact_at(chunk, span.offset + start)?;
            sink(chunk)?;
        }
        Ok(())
    }
}

impl State {
    fn append(&mut self, bytes: &[u8]) {
        if self.failure.is_none() {
            self.failure = self.writer.write_all(bytes).err();
            self.end += bytes.len() as u64;
        }
    }

    /// Indexes what was appended from `offset` on.
    fn enter(&mut self, digest: Digest, offset: u64) {
        let span = Span { offset, len: self.end - offset };
        self.spans.insert(digest, span);
        encode_entry(&mut self.new_entries, digest, span);
    }
}

/// Opens a file for reading and writing, creating it for its owner alone.
pub(super) fn open_private(path: &Path) -> io::Result<File> {
    File::options().read(true).write(true).create(true).truncate(false).mode(0o600).open(path)
}

pub(super) fn damaged() -> io::Error {
    io::Error::new(ErrorKind::InvalidData, "saved data is missing or damaged")
}

fn pack_path(directory: &Path, generation: u64) -> PathBuf {
    directory.join(format!("pack-{generation}"))
}

fn encode_entry(index: &mut Vec<u8>, digest: Digest, span: Span) {
    index.extend(digest.0);
    index.extend(span.offset.to_le_bytes());
    index.extend(span.len.to_le_bytes());
}

fn decode_entry(entry: &[u8]) -> Option<(Digest, Span)> {
    let (digest, rest) = entry.split_first_chunk()?;
    let (offset, len) = rest.split_first_chunk()?;
    let span = Span { offset: u64::from_le_bytes(*offset), len: u64::from_le_bytes(len.try_into().ok()?) };
    Some((Digest(*digest), span))
}
