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

    /// Sets the value unless there is one, and says whether it did. This is how two writers of one session find
    /// each other. The default reads and then writes; a store that can do both in one step should.
    async fn create(&self, key: &str, value: Vec<u8>) -> io::Result<bool> {
        if self.read(key).await?.is_some() {
            return Ok(false);
        }
        self.write(key, value).await.map(|()| true)
    }

    /// Removes the value, if there is one.
    async fn delete(&self, key: &str) -> io::Result<()>;

    /// The keys that start with `prefix`, sorted.
    async fn list(&self, prefix: &str) -> io::Result<Vec<String>>;
}
