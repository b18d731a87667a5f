//! The HTTP client, TLS, stream framing, AWS signing and the address guard.

pub mod aws;
mod client;
pub mod event_stream;
pub mod failure;
pub mod guard;
mod lines;
pub mod sse;
mod tls;

pub use client::{Client, ClientError};
pub use lines::{Lines, MAX_EVENT_BYTES, TooLong};
pub use reqwest;
pub use strands_core::text::hex;

/// Percent-encodes one segment of a path, or one name or value of a query.
pub fn percent_encode(text: &str) -> String {
    use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
    const RESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// The SHA-256 digest in lower-case hexadecimal.
pub fn sha256_hex(bytes: impl AsRef<[u8]>) -> String {
    hex(ring::digest::digest(&ring::digest::SHA256, bytes.as_ref()).as_ref())
}
