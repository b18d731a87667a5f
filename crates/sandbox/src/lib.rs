//! Places where an agent's commands and file operations act: the host ([`HostSandbox`]), a container or
//! another machine ([`RemoteSandbox`]), or Strands Shell (`ShellSandbox`, with the feature `shell`).
//!
//! On the host, a [`Policy`] is worked out into rules once. File operations obey them in this process. Commands start
//! from a launcher, a small fork of this process that confines itself once and ends them all when this
//! process goes. `docs/security.md` says what each [`Enforcement`] guarantees.

#![warn(missing_docs)]

mod essentials;
mod files;
mod git;
mod host;
mod launcher;
mod links;
#[cfg_attr(target_os = "linux", path = "linux/mod.rs")]
#[cfg_attr(target_os = "macos", path = "macos.rs")]
mod os;
mod policy;
mod remote;
mod rules;
#[cfg(any(target_os = "macos", test))]
mod seatbelt;
#[cfg(feature = "shell")]
mod shell;
mod spawner;
mod temp;

pub use host::HostSandbox;
pub use launcher::Feed;
pub use policy::{Enforcement, Mode, Policy, UnknownMode};
pub use remote::{Remote, RemoteSandbox};
pub use rules::credential_stores;
#[cfg(feature = "shell")]
pub use shell::{ApplyError, Changes, Difference, Entry, ShellSandbox, Update};
pub use temp::PrivateTemp;
