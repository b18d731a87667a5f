#![allow(clippy::unwrap_used, clippy::print_stderr)]
#![cfg(target_os = "linux")]

mod files;
mod fixture;
mod git;
mod hidden_host;
mod hosts;
mod network;
mod processes;
mod root_links;
mod secrets;
mod writes;
