//! The seam between the harness and wherever it keeps named values.

use std::io;

use async_trait::async_trait;

/// A store of byte strings. Keys are `/`-separated, with no empty, `.` or `..` segment.
#[async_trait]
pub trait Storage: Send + Sync {
    /// The value, or `None` if there is none.
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>>;

    /// Sets the value. A reader sees the old one or the new one, never a part.
    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()>;

    /// Removes the value, if there is one.
    async fn delete(&self, key: &str) -> io::Result<()>;

    /// The keys that start with `prefix`, sorted.
    async fn list(&self, prefix: &str) -> io::Result<Vec<String>>;
}
