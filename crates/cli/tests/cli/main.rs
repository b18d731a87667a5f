//! Runs the real `strands` against scripted model servers.

mod code;
mod context;
mod flags;
mod mcp;
mod plain;
mod plugins;
mod print;
mod sandbox;
mod sessions;
mod skills;
mod support;
mod terminal;
mod tools;
