//! Storage that lasts as long as the process.

use std::collections::BTreeMap;
use std::io;
use std::sync::Mutex;

use strands_core::{Storage, async_trait, lock};

use crate::check_key;

/// Values in a map.
#[derive(Debug, Default)]
pub struct MemoryStorage(Mutex<BTreeMap<String, Vec<u8>>>);

#[async_trait]
impl Storage for MemoryStorage {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        Ok(lock(&self.0).get(check_key(key)?).cloned())
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        lock(&self.0).insert(check_key(key)?.to_owned(), value);
        Ok(())
    }

    async fn create(&self, key: &str, value: Vec<u8>) -> io::Result<bool> {
        let mut values = lock(&self.0);
        let is_new = !values.contains_key(check_key(key)?);
        values.entry(key.to_owned()).or_insert(value);
        Ok(is_new)
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        lock(&self.0).remove(check_key(key)?);
        Ok(())
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        Ok(lock(&self.0).keys().filter(|key| key.starts_with(prefix)).cloned().collect())
    }
}
