//! Storage backends and workspace checkpoints.

#![warn(missing_docs)]

pub mod checkpoint;
mod local;
mod memory;
#[cfg(feature = "s3")]
mod s3;

use std::io;

pub use local::{LocalFileStorage, create_private_dir, write_private};
pub use memory::MemoryStorage;
#[cfg(feature = "s3")]
pub use s3::{S3Object, S3Storage};

fn check_key(key: &str) -> io::Result<&str> {
    if key.split('/').any(|segment| matches!(segment, "" | "." | "..")) {
        return Err(io::Error::new(io::ErrorKind::InvalidInput, format!("`{key}` is not a storage key")));
    }
    Ok(key)
}
