//! Runs the real `strands` against scripted model servers.

mod chat;
mod chat_approval;
mod chat_commands;
mod chat_composer;
mod chat_support;
mod chat_terminal;
mod code;
mod context;
mod flags;
mod hooks;
mod interventions;
mod mcp;
mod memory;
mod permissions;
mod plain;
mod plugins;
mod print;
mod providers;
mod rewind;
mod sandbox;
mod secrets;
mod sessions;
mod skills;
mod support;
mod terminal;
mod tools;
