//! Drives sessions through the controller, with a scripted model in the same process.

mod background;
mod bucket;
mod commands;
mod compaction;
mod config;
mod controller;
mod crash;
mod diff;
mod grants;
mod long_session;
mod mcp;
mod memory;
mod rewind;
mod rules;
mod secrets;
mod staging;
mod subagent;
mod support;
mod switching;
