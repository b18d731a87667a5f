//! The HTTP client, TLS, stream framing, AWS signing and the address guard.

mod client;
pub mod event_stream;
pub mod guard;
mod lines;
pub mod sse;
mod tls;

pub use client::{Client, ClientError};
pub use lines::{Lines, MAX_EVENT_BYTES, TooLong};
pub use reqwest;
