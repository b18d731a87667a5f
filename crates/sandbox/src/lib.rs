//! Runs commands and file operations on the host, confined by the operating system.
//!
//! A [`Policy`] is worked out into rules once. File operations obey them in this process. Commands start
//! from a launcher, a small fork of this process that confines itself once and ends them all when this
//! process goes. `docs/security.md` says what each [`Enforcement`] guarantees.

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
pub use launcher::Feed;
pub use policy::{Enforcement, Mode, Policy, UnknownMode};
