//! Splits a byte stream into lines, wherever its chunks happen to end.

use bytes::{Buf, BytesMut};

/// The largest line, event or frame of a stream.
pub const MAX_EVENT_BYTES: usize = 64 << 20;

/// A line, event or frame was larger than [`MAX_EVENT_BYTES`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the server sent an event of more than {} MiB", MAX_EVENT_BYTES >> 20)]
pub struct TooLong;

/// Lines that end in LF, CRLF or CR. Each byte is scanned once.
#[derive(Debug, Default)]
pub struct Lines {
    buffer: BytesMut,
    /// The length of the line that was last lent out, with its ending.
    lent: usize,
    scanned: usize,
    after_cr: bool,
}

impl Lines {
    /// Adds the next chunk.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// The next complete line, without its ending.
    pub fn next_line(&mut self) -> Result<Option<&[u8]>, TooLong> {
        self.buffer.advance(std::mem::take(&mut self.lent));
        if !self.buffer.is_empty() && std::mem::take(&mut self.after_cr) && self.buffer[0] == b'\n' {
            self.buffer.advance(1);
        }
        let Some(found) = memchr::memchr2(b'\n', b'\r', &self.buffer[self.scanned..]) else {
            self.scanned = self.buffer.len();
            return if self.scanned > MAX_EVENT_BYTES { Err(TooLong) } else { Ok(None) };
        };
        let end = std::mem::take(&mut self.scanned) + found;
        (self.lent, self.after_cr) = (end + 1, self.buffer[end] == b'\r');
        Ok(Some(&self.buffer[..end]))
    }
}
