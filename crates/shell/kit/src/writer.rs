//! Buffered output.

use std::{fmt, io};

use bytes::Bytes;

use crate::stream::PIPE_SIZE;
use crate::{About, Budget, Error, Result, Stream};

/// Buffered output, which `write!` accepts. Call [`Writer::flush`] at the end: drop flushes too, but cannot
/// report a failure.
#[derive(Debug)]
pub struct Writer {
    stream: Stream,
    budget: Budget,
    buffer: Vec<u8>,
}

impl Writer {
    pub fn new(stream: Stream, budget: &Budget) -> Self {
        Self { stream, budget: budget.clone(), buffer: Vec::new() }
    }

    pub fn stream(&self) -> &Stream {
        &self.stream
    }

    #[inline]
    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        if bytes.len() >= PIPE_SIZE {
            self.flush()?;
            return self.send(|stream| stream.write(bytes));
        }
        self.buffer.extend_from_slice(bytes);
        self.settle()
    }

    #[inline]
    pub fn byte(&mut self, byte: u8) -> Result<()> {
        self.buffer.push(byte);
        self.settle()
    }

    /// Writes `bytes` and a newline.
    #[inline]
    pub fn line(&mut self, bytes: &[u8]) -> Result<()> {
        self.write(bytes)?;
        self.byte(b'\n')
    }

    /// Writes an integer in decimal, faster than `write!` does.
    #[inline]
    pub fn number(&mut self, number: impl itoa::Integer) -> Result<()> {
        self.write(itoa::Buffer::new().format(number).as_bytes())
    }

    /// Passes a large block on without copying it.
    pub fn write_shared(&mut self, bytes: Bytes) -> Result<()> {
        if bytes.len() < PIPE_SIZE / 8 {
            return self.write(&bytes);
        }
        self.flush()?;
        self.send(|stream| stream.write_shared(bytes))
    }

    pub fn write_fmt(&mut self, arguments: fmt::Arguments<'_>) -> Result<()> {
        io::Write::write_fmt(&mut self.buffer, arguments)?;
        self.settle()
    }

    /// The buffer, to build output in place. Call [`Writer::settle`] after each piece.
    #[inline]
    pub fn buffer(&mut self) -> &mut Vec<u8> {
        &mut self.buffer
    }

    /// Flushes if the buffer is full.
    #[inline]
    pub fn settle(&mut self) -> Result<()> {
        if self.buffer.len() < PIPE_SIZE { Ok(()) } else { self.flush() }
    }

    /// Flushes unless more input is ready, so that a filter does not hold output back while it waits.
    pub fn flush_unless(&mut self, input_is_ready: bool) -> Result<()> {
        if input_is_ready { Ok(()) } else { self.flush() }
    }

    pub fn flush(&mut self) -> Result<()> {
        if self.buffer.is_empty() {
            return Ok(());
        }
        let mut buffer = std::mem::take(&mut self.buffer);
        let written = self.send(|stream| stream.write(&buffer));
        buffer.clear();
        self.buffer = buffer;
        written
    }

    fn send(&self, write: impl FnOnce(&Stream) -> Result<(), Error>) -> Result<()> {
        write(&self.stream).context(|| "write error")?;
        self.budget.check()
    }
}

impl Drop for Writer {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            self.flush().ok();
        }
    }
}

impl io::Write for Writer {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write(bytes)?;
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(self.flush()?)
    }
}
