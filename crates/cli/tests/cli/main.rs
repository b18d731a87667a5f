//! Runs the real `strands` against scripted model servers.

mod flags;
mod plain;
mod print;
mod sessions;
mod sandbox;
mod support;
mod terminal;
