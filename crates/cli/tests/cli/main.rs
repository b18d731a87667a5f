//! Runs the real `strands` against scripted model servers.

mod code;
mod flags;
mod mcp;
mod plain;
mod print;
mod sandbox;
mod sessions;
mod support;
mod terminal;
mod tools;
