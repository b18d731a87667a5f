//! Reading by block or by line. The bytes of a file in memory are borrowed, never copied.

use std::io;
use std::mem::take;

use bytes::Bytes;
use memchr::{memchr, memrchr};

use crate::vfs::Metadata;
use crate::{Budget, Lease, Result, Stream};

/// Small enough to stay in cache, and for time to be checked often.
const BLOCK: usize = 128 << 10;

/// Buffered input. What it has not handed out goes back to the stream on drop, so that commands which
/// share one input each get their part.
#[derive(Debug)]
pub struct Reader {
    stream: Stream,
    budget: Budget,
    buffer: Bytes,
    /// How much of `buffer` has been handed out.
    at: usize,
    /// All that the source last gave, and where in it `buffer` ends.
    source: (Bytes, usize),
    lease: Option<Lease>,
}

impl Reader {
    pub fn new(stream: Stream, budget: &Budget) -> Self {
        Self {
            stream,
            budget: budget.clone(),
            buffer: Bytes::new(),
            at: 0,
            source: (Bytes::new(), 0),
            lease: None,
        }
    }

    /// Of a regular file; `None` for a pipe or device.
    pub fn metadata(&self) -> Option<Metadata> {
        self.stream.metadata()
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    /// The next bytes, cut anywhere. Never empty.
    pub fn block(&mut self) -> Result<Option<Bytes>> {
        self.peek()?;
        Ok(self.take_rest())
    }

    /// One or more whole lines, with their terminators. Only the last of the input may lack one.
    pub fn lines(&mut self, terminator: u8) -> Result<Option<Bytes>> {
        match memrchr(terminator, self.peek()?) {
            Some(last) => {
                self.at += last + 1;
                Ok(Some(self.buffer.slice(self.at - last - 1..self.at)))
            }
            None => self.complete_line(terminator).map(|()| self.take_rest()),
        }
    }

    /// The next line, with its terminator if it has one.
    #[inline]
    pub fn line(&mut self, terminator: u8) -> Result<Option<&[u8]>> {
        let length = match memchr(terminator, &self.buffer[self.at..]) {
            Some(end) => end + 1,
            None => match memchr(terminator, self.peek()?) {
                Some(end) => end + 1,
                None => self.complete_line(terminator).map(|()| self.buffer.len())?,
            },
        };
        self.at += length;
        Ok((length > 0).then(|| &self.buffer[self.at - length..self.at]))
    }

    /// The next line, without its terminator.
    #[inline]
    pub fn record(&mut self, terminator: u8) -> Result<Option<&[u8]>> {
        Ok(self.line(terminator)?.map(|line| line.strip_suffix(&[terminator]).unwrap_or(line)))
    }

    /// Everything that is left. If that takes memory, it stays charged until the result is dropped.
    pub fn read_all(&mut self) -> Result<Bytes> {
        self.give_back();
        let mut lease = self.budget.lease();
        let first = self.stream.read(usize::MAX)?;
        let mut next = self.stream.read(usize::MAX)?;
        // Only files in memory have device 0, and they are paid for already.
        if next.is_empty() && self.metadata().is_some_and(|file| file.device == 0) {
            return self.budget.check().map(|()| first);
        }
        lease.grow(first.len())?;
        let mut bytes = Vec::from(first);
        while !next.is_empty() {
            self.budget.check()?;
            lease.grow(next.len())?;
            bytes.extend_from_slice(&next);
            next = self.stream.read(usize::MAX)?;
        }
        Ok(lease.attach(bytes))
    }

    /// The coming bytes, without taking them. Empty only at the end.
    #[inline]
    pub fn peek(&mut self) -> Result<&[u8]> {
        if self.at == self.buffer.len() {
            self.refill()?;
        }
        Ok(&self.buffer[self.at..])
    }

    /// Takes bytes that [`Reader::peek`] showed.
    #[inline]
    pub fn consume(&mut self, count: usize) {
        self.at = self.buffer.len().min(self.at + count);
    }

    /// Whether the next read would return without waiting.
    pub fn is_ready(&self) -> bool {
        self.at < self.buffer.len() || self.source.1 < self.source.0.len() || self.stream.is_ready()
    }

    pub fn is_at_end(&mut self) -> Result<bool> {
        Ok(self.peek()?.is_empty())
    }

    /// Where the next byte lies in a regular file.
    pub fn position(&mut self) -> Option<u64> {
        self.give_back();
        self.stream.position()
    }

    /// Moves to a position in a regular file, and tells whether it is one.
    pub fn seek(&mut self, position: u64) -> bool {
        self.give_back();
        self.stream.seek(position)
    }

    fn refill(&mut self) -> Result<()> {
        self.budget.check()?;
        if self.source.1 == self.source.0.len() {
            self.source = (self.stream.read(BLOCK)?, 0);
        }
        let (source, start) = (&self.source.0, self.source.1);
        (self.buffer, self.at) = (source.slice(start..source.len().min(start + BLOCK)), 0);
        self.source.1 += self.buffer.len();
        Ok(())
    }

    fn take_rest(&mut self) -> Option<Bytes> {
        let rest = self.buffer.slice(self.at..);
        self.at = self.buffer.len();
        Some(rest).filter(|rest| !rest.is_empty())
    }

    /// Makes the buffer one whole line, of which it has only the start.
    #[cold]
    fn complete_line(&mut self, terminator: u8) -> Result<()> {
        let mut line = Vec::new();
        while self.at < self.buffer.len() {
            let rest = &self.buffer[self.at..];
            let end = memchr(terminator, rest).map(|end| end + 1);
            let piece = &rest[..end.unwrap_or(rest.len())];
            self.lease.get_or_insert_with(|| self.budget.lease()).set(line.len() + piece.len())?;
            line.extend_from_slice(piece);
            self.at += piece.len();
            if end.is_some() {
                break;
            }
            self.refill()?;
        }
        self.give_back();
        self.buffer = line.into();
        Ok(())
    }

    fn give_back(&mut self) {
        let unused = take(&mut self.buffer).len() - take(&mut self.at);
        let (source, end) = take(&mut self.source);
        // A line that `complete_line` joined is always handed out whole, so this lies within the source.
        if end - unused < source.len() {
            self.stream.unread(source.slice(end - unused..));
        }
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.give_back();
    }
}

impl io::Read for Reader {
    fn read(&mut self, into: &mut [u8]) -> io::Result<usize> {
        let count = self.peek()?.read(into)?;
        self.consume(count);
        Ok(count)
    }
}

impl io::BufRead for Reader {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        Ok(self.peek()?)
    }

    fn consume(&mut self, count: usize) {
        self.consume(count);
    }
}
