//! Storage backends and workspace checkpoints.

mod local;
mod memory;

pub use local::{LocalFileStorage, create_private_dir, write_private};
pub use memory::MemoryStorage;
