//! What a descriptor refers to: a file, a pipe, a device, or something of the host's.

use std::collections::VecDeque;
use std::fmt;
use std::mem::take;
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use crate::task::{self, lock};
use crate::vfs::{self, Device, File, Metadata};
use crate::{Budget, Error, Lease, Result};

/// A writer waits once a pipe holds this much.
pub(crate) const PIPE_SIZE: usize = 64 << 10;

/// An open file description. Clones share its position, and a pipe's end closes with the last of them.
#[derive(Clone)]
pub struct Stream(Arc<Inner>);

/// A stream that the embedding program supplies.
pub trait Endpoint: Send + Sync {
    /// Whether a read would return without waiting.
    fn is_ready(&self) -> bool {
        true
    }

    /// Some bytes, or none at the end.
    fn read(&self) -> Result<Bytes> {
        Err(vfs::Error::BadDescriptor.into())
    }

    fn write(&self, _bytes: &[u8]) -> Result<()> {
        Err(vfs::Error::BadDescriptor.into())
    }
}

struct Inner {
    kind: Kind,
    /// Read from the source, but not used by any command yet.
    unread: Mutex<Bytes>,
}

enum Kind {
    Closed,
    Device(Device),
    File(Mutex<File>),
    /// With what it still has to give in `unread`.
    Text,
    PipeReader(Arc<Mutex<Pipe>>),
    PipeWriter(Arc<Mutex<Pipe>>),
    Capture(Mutex<(Vec<u8>, Lease)>),
    Endpoint(Arc<dyn Endpoint>),
}

#[derive(Default)]
struct Pipe {
    blocks: VecDeque<Bytes>,
    /// Small writes, gathered into one block that follows the others.
    tail: Vec<u8>,
    size: usize,
    /// Either end has gone.
    closed: bool,
}

impl Stream {
    /// `/dev/null`
    pub fn null() -> Self {
        Self::new(Kind::Device(Device::Null))
    }

    /// Stands for a descriptor that is not open.
    pub fn closed() -> Self {
        Self::new(Kind::Closed)
    }

    /// Input that consists of these bytes.
    pub fn from_bytes(bytes: impl Into<Bytes>) -> Self {
        Self(Arc::new(Inner { kind: Kind::Text, unread: Mutex::new(bytes.into()) }))
    }

    /// An open file. `descriptor` is asked for `/dev/stdin` and its kin.
    pub fn from_file(file: File, descriptor: impl FnOnce(i32) -> Option<Self>) -> Result<Self> {
        match file.device() {
            Some(Device::Descriptor(number)) => {
                let stream = descriptor(number).ok_or(vfs::Error::NotFound)?;
                match &stream.0.kind {
                    // As on Linux. There a writer reopens too, so that `>/dev/stderr` empties the log.
                    Kind::File(open) if file.is_read_only() => {
                        Ok(Self::new(Kind::File(lock(open).reopen()?.into())))
                    }
                    _ => Ok(stream),
                }
            }
            Some(device) => Ok(Self::new(Kind::Device(device))),
            None => Ok(Self::new(Kind::File(Mutex::new(file)))),
        }
    }

    pub fn from_endpoint(endpoint: Arc<dyn Endpoint>) -> Self {
        Self::new(Kind::Endpoint(endpoint))
    }

    /// The reading end and the writing end.
    pub fn pipe() -> (Self, Self) {
        let pipe = Arc::<Mutex<Pipe>>::default();
        (Self::new(Kind::PipeReader(pipe.clone())), Self::new(Kind::PipeWriter(pipe)))
    }

    /// Output that is kept in memory, within the budget, for [`Stream::into_captured`].
    pub fn capture(budget: &Budget) -> Self {
        Self::new(Kind::Capture(Mutex::new((Vec::new(), budget.lease()))))
    }

    /// Waits until every other handle on a capture is closed, and gives what was written.
    pub fn into_captured(self) -> Result<Vec<u8>> {
        task::wait(|| self.is_last_handle())?;
        Ok(if let Kind::Capture(capture) = &self.0.kind { take(&mut lock(capture).0) } else { Vec::new() })
    }

    /// Of a regular file; `None` for anything else.
    pub fn metadata(&self) -> Option<Metadata> {
        if let Kind::File(file) = &self.0.kind { lock(file).metadata().ok() } else { None }
    }

    /// Whether it is a pipe or a here-document.
    pub fn is_pipe(&self) -> bool {
        matches!(self.0.kind, Kind::PipeReader(_) | Kind::PipeWriter(_) | Kind::Text | Kind::Capture(_))
    }

    /// Whether dropping this handle closes the stream.
    pub fn is_last_handle(&self) -> bool {
        Arc::strong_count(&self.0) == 1
    }

    pub fn is_null(&self) -> bool {
        matches!(self.0.kind, Kind::Device(Device::Null))
    }

    /// Whether a read would return without waiting.
    pub fn is_ready(&self) -> bool {
        let source_is_ready = match &self.0.kind {
            Kind::PipeReader(pipe) => {
                let pipe = lock(pipe);
                pipe.size > 0 || pipe.closed
            }
            Kind::Endpoint(endpoint) => endpoint.is_ready(),
            _ => true,
        };
        source_is_ready || !lock(&self.0.unread).is_empty()
    }

    /// Moves a regular file's position, and tells whether it is one.
    pub fn seek(&self, position: u64) -> bool {
        let Kind::File(file) = &self.0.kind else { return false };
        lock(&self.0.unread).clear();
        lock(file).position = position;
        true
    }

    /// Where a regular file's next read begins.
    pub fn position(&self) -> Option<u64> {
        let Kind::File(file) = &self.0.kind else { return None };
        Some(lock(file).position - lock(&self.0.unread).len() as u64)
    }

    /// Some bytes, and none at the end. A file gives up to `wanted`; other sources give what they have.
    pub fn read(&self, wanted: usize) -> Result<Bytes> {
        let unread = take(&mut *lock(&self.0.unread));
        if unread.is_empty() { self.read_source(wanted) } else { Ok(unread) }
    }

    /// Gives back the end of what was last read, for the next reader.
    pub fn unread(&self, bytes: Bytes) {
        let mut unread = lock(&self.0.unread);
        *unread = if unread.is_empty() { bytes } else { [bytes, take(&mut unread)].concat().into() };
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        match &self.0.kind {
            _ if bytes.is_empty() => Ok(()),
            Kind::Device(Device::Full) => Err(vfs::Error::NoSpace.into()),
            Kind::Device(_) => Ok(()),
            Kind::File(file) => Ok(self.rewound(file).write(bytes)?),
            Kind::PipeWriter(pipe) => bytes
                .chunks(PIPE_SIZE)
                .try_for_each(|chunk| send(pipe, chunk.len(), |pipe| pipe.tail.extend_from_slice(chunk))),
            Kind::Capture(capture) => {
                let (captured, lease) = &mut *lock(capture);
                lease.grow(bytes.len()).map(|()| captured.extend_from_slice(bytes))
            }
            Kind::Endpoint(endpoint) => endpoint.write(bytes),
            Kind::Closed | Kind::Text | Kind::PipeReader(_) => Err(vfs::Error::BadDescriptor.into()),
        }
    }

    /// As [`Stream::write`], without a copy where that can be avoided.
    pub fn write_shared(&self, bytes: Bytes) -> Result<()> {
        match &self.0.kind {
            _ if bytes.is_empty() => Ok(()),
            Kind::File(file) => Ok(self.rewound(file).write_shared(bytes)?),
            Kind::PipeWriter(pipe) => send(pipe, bytes.len(), |pipe| {
                if !pipe.tail.is_empty() {
                    pipe.blocks.push_back(take(&mut pipe.tail).into());
                }
                pipe.blocks.push_back(bytes);
            }),
            _ => self.write(&bytes),
        }
    }

    fn new(kind: Kind) -> Self {
        Self(Arc::new(Inner { kind, unread: Mutex::default() }))
    }

    fn read_source(&self, most: usize) -> Result<Bytes> {
        static ZEROS: [u8; PIPE_SIZE] = [0; PIPE_SIZE];
        match &self.0.kind {
            Kind::Device(Device::Zero | Device::Full) => {
                Ok(Bytes::from_static(&ZEROS[..most.min(PIPE_SIZE)]))
            }
            Kind::Device(Device::Random) => {
                let mut block = vec![0; most.min(PIPE_SIZE / 4)];
                getrandom::fill(&mut block).map_err(Error::new)?;
                Ok(block.into())
            }
            Kind::Device(_) | Kind::Text => Ok(Bytes::new()),
            Kind::File(file) => Ok(lock(file).read(most)?),
            Kind::PipeReader(pipe) => {
                task::wait(|| self.is_ready())?;
                let (mut pipe, unread) = (lock(pipe), take(&mut *lock(&self.0.unread)));
                if !unread.is_empty() {
                    return Ok(unread);
                }
                let block = pipe.blocks.pop_front().unwrap_or_else(|| take(&mut pipe.tail).into());
                pipe.size -= block.len();
                Ok(block)
            }
            Kind::Endpoint(endpoint) => endpoint.read(),
            Kind::Closed | Kind::PipeWriter(_) | Kind::Capture(_) => Err(vfs::Error::BadDescriptor.into()),
        }
    }

    /// The file, at the position that its readers have really reached.
    fn rewound<'a>(&self, file: &'a Mutex<File>) -> std::sync::MutexGuard<'a, File> {
        let unread = take(&mut *lock(&self.0.unread));
        let mut file = lock(file);
        file.position = file.position.saturating_sub(unread.len() as u64);
        file
    }
}

fn send(pipe: &Mutex<Pipe>, size: usize, add: impl FnOnce(&mut Pipe)) -> Result<()> {
    task::wait(|| {
        let pipe = lock(pipe);
        pipe.closed || pipe.size < PIPE_SIZE
    })?;
    let mut pipe = lock(pipe);
    if pipe.closed {
        return Err(Error::BROKEN_PIPE);
    }
    pipe.size += size;
    add(&mut pipe);
    Ok(())
}

impl Drop for Inner {
    fn drop(&mut self) {
        if let Kind::PipeReader(pipe) | Kind::PipeWriter(pipe) = &self.kind {
            lock(pipe).closed = true;
        }
    }
}

impl fmt::Debug for Stream {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Stream").finish_non_exhaustive()
    }
}
