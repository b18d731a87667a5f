//! Runs commands and file operations on the host, confined by the operating system.

mod files;
mod host;
mod launcher;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod policy;
mod spawner;

pub use host::HostSandbox;
pub use policy::{Enforcement, Mode, Policy, UnknownMode};
