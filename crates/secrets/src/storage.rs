//! Storage in which no secret is written.

use std::io;
use std::sync::Arc;

use strands_core::{Storage, async_trait};

use super::Masker;

struct MaskedStorage(Arc<dyn Storage>, Masker);

impl Masker {
    /// Wraps a `storage` of JSON values, so that they are masked as they are written.
    pub fn masking(&self, storage: Arc<dyn Storage>) -> Arc<dyn Storage> {
        Arc::new(MaskedStorage(storage, self.clone()))
    }
}

impl MaskedStorage {
    fn masked(&self, value: &[u8]) -> Vec<u8> {
        self.1.mask_json(&String::from_utf8_lossy(value)).into_owned().into()
    }
}

#[async_trait]
impl Storage for MaskedStorage {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        self.0.read(key).await
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        self.0.write(key, self.masked(&value)).await
    }

    async fn create(&self, key: &str, value: Vec<u8>) -> io::Result<bool> {
        self.0.create(key, self.masked(&value)).await
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        self.0.delete(key).await
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        self.0.list(prefix).await
    }
}
