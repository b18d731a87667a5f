//! Every provider, through `Providers`, against servers on loopback.
#![allow(clippy::unwrap_used)]

mod access;
mod conversations;
mod cosmos;
mod dialects;
mod failures;
mod listing;
mod names;
mod ollama;
mod openings;
mod recorded;
mod requests;
mod streams;
mod strict;
mod support;
mod wire;
