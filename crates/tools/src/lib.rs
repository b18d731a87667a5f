//! The built-in tools. They reach files and commands only through the agent's [`Sandbox`](strands_core::Sandbox).

mod builtin;
mod capture;
mod change;
#[cfg(feature = "code")]
mod code;
mod cosmos;
mod frames;
mod media;
mod nearest;
mod newlines;
mod read;
mod shell;
mod utf16;
mod web;

pub use capture::Capture;
pub use change::{edit, write};
#[cfg(feature = "code")]
pub use code::{CodeOptions, programmatic_tool_caller, run_code_worker_if_asked};
pub use cosmos::{MediaTags, cosmos_tools};
pub use read::{load_media, read};
pub use shell::{OUTSIDE_SANDBOX, SHELL_DESCRIPTION, shell};
pub use web::{SearchEngine, web_fetch, web_search};
