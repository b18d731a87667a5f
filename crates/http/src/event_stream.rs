//! AWS's binary `application/vnd.amazon.eventstream` framing.
//!
//! A frame is its length, the length of its headers, a CRC-32 of those, the headers, the payload and a
//! CRC-32 of everything before it. Numbers are big-endian.

use bytes::{Buf, BytesMut};

use crate::MAX_EVENT_BYTES;

const PRELUDE_BYTES: usize = 12;
const CHECKSUM_BYTES: usize = 4;

/// Turns chunks of a body into frames.
#[derive(Debug, Default)]
pub struct Framer {
    buffer: BytesMut,
    /// The length of the frame that was last lent out.
    lent: usize,
}

/// One frame.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Frame<'a> {
    pub kind: Kind,
    /// The type of the event or exception, or the code of the error.
    pub name: &'a str,
    /// For an error that has none, its message.
    pub payload: &'a [u8],
}

/// What a frame carries.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Kind {
    Event,
    /// An exception or an error, which ends the stream.
    Error,
}

/// A frame had a wrong checksum, impossible lengths or unreadable headers.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[error("the server sent a damaged event-stream frame")]
pub struct Damaged;

impl Framer {
    /// Adds the next chunk.
    pub fn push(&mut self, chunk: &[u8]) {
        self.buffer.extend_from_slice(chunk);
    }

    /// Whether no part of a frame is waiting for its rest.
    pub fn is_empty(&self) -> bool {
        self.buffer.len() == self.lent
    }

    /// The next complete frame.
    pub fn next_frame(&mut self) -> Result<Option<Frame<'_>>, Damaged> {
        self.buffer.advance(std::mem::take(&mut self.lent));
        let Some(prelude) = self.buffer.get(..PRELUDE_BYTES) else { return Ok(None) };
        let mut lengths = checked(prelude)?;
        let (length, headers_length) = (lengths.get_u32() as usize, lengths.get_u32() as usize);
        if !(PRELUDE_BYTES + CHECKSUM_BYTES..=MAX_EVENT_BYTES).contains(&length) {
            return Err(Damaged);
        }
        let Some(frame) = self.buffer.get(..length) else { return Ok(None) };
        let mut payload = &checked(frame)?[PRELUDE_BYTES..];
        let mut headers = take(&mut payload, headers_length)?;
        let mut frame = Frame { kind: Kind::Event, name: "", payload };
        while !headers.is_empty() {
            match next_header(&mut headers)? {
                (b":message-type", b"exception" | b"error") => frame.kind = Kind::Error,
                (b":event-type" | b":exception-type" | b":error-code", name) => {
                    frame.name = str::from_utf8(name).map_err(|_| Damaged)?;
                }
                (b":error-message", message) => frame.payload = message,
                _ => {}
            }
        }
        self.lent = length;
        Ok(Some(frame))
    }
}

/// A frame of one event with a JSON payload.
pub fn encode_event(name: &str, payload: &[u8]) -> Vec<u8> {
    let headers = [(":message-type", "event"), (":event-type", name), (":content-type", "application/json")];
    encode(&headers.map(|(name, text)| Header::Text(text).encode(name)).concat(), payload)
}

/// The value of a header that is to be sent. It is short, and so is its name.
pub(crate) enum Header<'a> {
    Bytes(&'a [u8]),
    Text(&'a str),
    /// Milliseconds since 1970.
    Time(i64),
}

impl Header<'_> {
    pub(crate) fn encode(&self, name: &str) -> Vec<u8> {
        let sized = |kind, bytes: &[u8]| [&[kind][..], &(bytes.len() as u16).to_be_bytes(), bytes].concat();
        let value = match self {
            Self::Bytes(bytes) => sized(6, bytes),
            Self::Text(text) => sized(7, text.as_bytes()),
            Self::Time(time) => [&[8][..], &time.to_be_bytes()].concat(),
        };
        [&[name.len() as u8][..], name.as_bytes(), &value].concat()
    }
}

pub(crate) fn encode(headers: &[u8], payload: &[u8]) -> Vec<u8> {
    let length = PRELUDE_BYTES + headers.len() + payload.len() + CHECKSUM_BYTES;
    let mut frame = Vec::with_capacity(length);
    frame.extend([length, headers.len()].into_iter().flat_map(|length| (length as u32).to_be_bytes()));
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame.extend_from_slice(headers);
    frame.extend_from_slice(payload);
    frame.extend(crc32fast::hash(&frame).to_be_bytes());
    frame
}

/// What comes before the checksum that ends `bytes`.
fn checked(bytes: &[u8]) -> Result<&[u8], Damaged> {
    let (content, checksum) = bytes.split_last_chunk().ok_or(Damaged)?;
    if crc32fast::hash(content) == u32::from_be_bytes(*checksum) { Ok(content) } else { Err(Damaged) }
}

fn next_header<'a>(bytes: &mut &'a [u8]) -> Result<(&'a [u8], &'a [u8]), Damaged> {
    let name_length = take(bytes, 1)?[0];
    let name = take(bytes, name_length.into())?;
    let value_length = match take(bytes, 1)?[0] {
        0 | 1 => 0,
        2 => 1,
        3 => 2,
        4 => 4,
        5 | 8 => 8,
        6 | 7 => take(bytes, 2)?.get_u16().into(),
        9 => 16,
        _ => return Err(Damaged),
    };
    Ok((name, take(bytes, value_length)?))
}

fn take<'a>(bytes: &mut &'a [u8], count: usize) -> Result<&'a [u8], Damaged> {
    bytes.split_off(..count).ok_or(Damaged)
}
