//! The built-in tools. They reach files and commands only through the agent's [`Sandbox`](strands_core::Sandbox).

mod builtin;
mod capture;
mod change;
mod media;
mod nearest;
mod newlines;
mod read;
mod shell;

pub use change::{edit, write};
pub use read::read;
pub use shell::{OUTSIDE_SANDBOX, shell};
