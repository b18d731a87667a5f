//! A bash that runs inside your process, on a virtual filesystem, and reaches only what you grant it.
//!
//! ```
//! use strands_shell::Shell;
//!
//! let mut shell = Shell::in_memory();
//! shell.run("cd /tmp; greeting=hello");
//! let output = shell.run("echo $greeting from $PWD | cat");
//! assert_eq!((&*output.stdout_text(), output.status), ("hello from /tmp\n", 0));
//! ```

pub mod cli;
mod config;
mod diff;
pub mod embed;
mod files;
mod inbox;
pub mod mcp;
mod run;
mod shell;

pub use config::{Config, ConfigError, CredentialConfig, Secret};
pub use files::FileInfo;
pub use run::{Canceller, Channel, Output, Run};
pub use shell::{Shell, Snapshot};
/// For writing commands of your own.
pub use strands_shell_kit as kit;
pub use strands_shell_kit::vfs::{Bind, Change, CommitError, Error as FileError, Mode};
pub use strands_shell_kit::{Injection, Limit, Limits, McpServer, Network};
