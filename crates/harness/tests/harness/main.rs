//! Drives sessions through the controller, with a scripted model in the same process.

mod background;
mod config;
mod controller;
mod mcp;
mod subagent;
mod support;
