//! Storage backends and workspace checkpoints.

pub mod checkpoint;
#[warn(missing_docs)]
mod local;
#[warn(missing_docs)]
mod memory;

use std::io;

pub use local::{LocalFileStorage, create_private_dir, write_private};
pub use memory::MemoryStorage;

fn check_key(key: &str) -> io::Result<&str> {
    if key.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("`{key}` is not a storage key")));
    }
    Ok(key)
}
