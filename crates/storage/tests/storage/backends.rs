use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::PermissionsExt;

use strands_core::Storage;
use strands_storage::{LocalFileStorage, MemoryStorage};
use tempfile::tempdir;

pub(crate) async fn keeps_the_contract(storage: &dyn Storage) {
    assert_eq!(storage.read("a/b").await.unwrap(), None);
    assert_eq!(storage.list("").await.unwrap(), [""; 0]);
    for key in ["b", "a/c/é", "ab", "a/b"] {
        storage.write(key, b"old".into()).await.unwrap();
        storage.write(key, key.into()).await.unwrap();
    }
    assert_eq!(storage.read("a/b").await.unwrap(), Some(b"a/b".into()));
    assert_eq!(storage.list("").await.unwrap(), ["a/b", "a/c/é", "ab", "b"]);
    assert_eq!(storage.list("a").await.unwrap(), ["a/b", "a/c/é", "ab"]);
    assert_eq!(storage.list("a/c").await.unwrap(), ["a/c/é"]);
    for not_a_value in ["a", "b/c"] {
        assert_eq!(storage.read(not_a_value).await.unwrap(), None);
        storage.delete(not_a_value).await.unwrap();
    }
    for _ in 0..2 {
        storage.delete("a/b").await.unwrap();
    }
    assert_eq!(storage.list("a/").await.unwrap(), ["a/c/é"]);

    for key in ["", "/a", "a/", "a//b", "../a", "a/./b"] {
        let errors = [
            storage.read(key).await.unwrap_err(),
            storage.write(key, Vec::new()).await.unwrap_err(),
            storage.delete(key).await.unwrap_err(),
        ];
        assert_eq!(errors.map(|error| error.kind()), [ErrorKind::InvalidInput; 3], "key: {key}");
    }
}

#[tokio::test]
async fn memory_keeps_the_contract() {
    keeps_the_contract(&MemoryStorage::default()).await;
}

#[tokio::test]
async fn files_keep_the_contract() {
    let root = tempdir().unwrap();
    keeps_the_contract(&LocalFileStorage::new(root.path().join("new"))).await;
}

#[tokio::test]
async fn files_are_for_their_owner_alone() {
    let root = tempdir().unwrap();
    LocalFileStorage::new(root.path()).write("a/b", Vec::new()).await.unwrap();
    let mode = |path| fs::metadata(root.path().join(path)).unwrap().permissions().mode() & 0o777;
    assert_eq!([mode("a"), mode("a/b")], [0o700, 0o600]);
}
