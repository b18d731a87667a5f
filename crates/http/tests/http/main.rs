#![allow(clippy::unwrap_used)]

mod aws;
mod client;
mod event_stream;
mod guard;
mod sse;
