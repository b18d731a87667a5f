//! Runs commands and file operations on the host, confined by the operating system.

mod files;
mod git;
mod host;
mod launcher;
mod links;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod policy;
mod rules;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
mod spawner;
mod temp;

pub use host::HostSandbox;
pub use policy::{Enforcement, Mode, Policy, UnknownMode};
