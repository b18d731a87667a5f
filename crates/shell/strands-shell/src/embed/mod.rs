//! The shell for programs in other languages: all that the Python and Node packages have in common.
//!
//! A binding converts its language's values to and from [`Value`], and its exceptions from [`Error`].
//! Checking arguments, taking turns on a shell, threads and cancellation are all here.
//!
//! ```
//! use strands_shell::embed::{Handle, Object, Style, Value};
//!
//! let shell = Object::Shell(Handle::open(&Value::Null, Style::Snake)?);
//! shell.call("set_env", &["STAGE".into(), "dev".into()], &|| false)?;
//! let stage = shell.call("get_env", &["STAGE".into()], &|| false)?;
//! assert!(matches!(stage, Value::Text(text) if text == "dev"));
//! # Ok::<(), strands_shell::embed::Error>(())
//! ```
//!
//! Invariant: no panic leaves this module, and a shell holds nothing of the other language's between calls, so
//! that language's garbage collector sees every cycle.

mod calls;
mod command;
mod error;
mod handle;
mod job;
mod options;
mod pool;
mod value;

pub use calls::Object;
pub use command::Command;
pub use error::{Error, ErrorKind, Result};
pub use handle::Handle;
pub use job::{Host, Job, limit_name};
pub use options::default_limits;
pub use pool::spawn;
pub use value::{Style, Value};

fn lock<T>(mutex: &std::sync::Mutex<T>) -> std::sync::MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
}
