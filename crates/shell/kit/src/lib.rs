//! What a Strands Shell command is given, and the pieces that builtins and utilities share.
//!
//! A command is a synchronous function over a [`Context`], which returns an exit status:
//!
//! ```
//! use strands_shell_kit::{Context, Options, Result};
//!
//! fn count(cx: &mut Context) -> Result<i32> {
//!     let options = Options::parse(cx.args, "b,blank")?;
//!     cx.each_input(&options.operands, |cx, _name, mut input| {
//!         let mut lines = 0;
//!         while let Some(line) = input.line(b'\n')? {
//!             lines += usize::from(options.has("b") || line != b"\n");
//!         }
//!         writeln!(cx.out, "{lines}")
//!     })
//! }
//! ```
//!
//! Rules for a command, so that input can never take the host down:
//! - Pass every error up with `?`, or to [`Context::report`], which keeps those that must end it.
//! - Reading and writing check the time. A loop that does neither calls [`Budget::check`].
//! - Memory that grows with the input is held under a [`Lease`].
//! - Recursion calls [`Budget::check_stack`].
//!
//! Pipeline stages are coroutines on one thread, and any read, write or check may switch to another: hold
//! no lock across one. A command may use scoped threads for pure work; [`vfs::Vfs`] and [`Budget`] are
//! shared between threads, while streams stay on the command's own.

mod budget;
mod context;
mod error;
pub mod glob;
mod grants;
mod options;
pub mod printf;
mod reader;
pub mod regex;
mod stream;
pub mod task;
pub mod text;
mod walk;
mod writer;

pub use budget::{Budget, Lease, Limit, Limits};
pub use bytes::Bytes;
pub use context::{Context, Process, Spawn, Utility};
pub use error::{About, Error, Result};
pub use grants::{Credential, Grants, Injection, McpServer, Network};
pub use options::{Flag, Options};
pub use reader::Reader;
pub use strands_shell_vfs as vfs;
pub use stream::{Endpoint, Stream};
pub use task::Task;
pub use walk::{Follow, Step, Visit, Walk};
pub use writer::Writer;
