//! Drives sessions through the controller, with a scripted model in the same process.

mod background;
mod compaction;
mod config;
mod controller;
mod long_session;
mod mcp;
mod subagent;
mod support;
