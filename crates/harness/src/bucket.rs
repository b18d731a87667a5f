//! Places in S3, for code that blocks and for code that does not.
//!
//! Every request runs on one thread of its own. A caller can so wait for it anywhere, even on the thread of a
//! runtime that would otherwise have to drive the connection.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, mpsc};

use futures_util::future::BoxFuture;
use futures_util::{StreamExt, TryStreamExt, stream};
use strands_core::{Storage, async_trait, lock};
use strands_storage::{S3Object, S3Storage};
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;

use crate::{Error, Result, Setup};

const REQUESTS_AT_ONCE: usize = 64;

/// The connections to S3 and their credentials, which are set up on first use. Clones share them.
#[derive(Clone, Default)]
pub struct Buckets(Arc<Mutex<Option<Bucket>>>);

/// The objects under one URL.
#[derive(Clone)]
pub(crate) struct Bucket {
    url: PathBuf,
    storage: S3Storage,
    runtime: Handle,
    /// The thread ends when the last of these goes.
    _running: Arc<oneshot::Sender<()>>,
}

/// Requests that are under way.
#[must_use]
pub(crate) struct Pending<T>(mpsc::Receiver<io::Result<T>>);

/// The URL, if `place` is in a bucket and not on this machine.
pub fn bucket_url(place: &Path) -> Option<&str> {
    place.to_str().filter(|text| S3Storage::is_url(text))
}

impl Bucket {
    /// `None` if `place` is a directory. It makes no request.
    pub(crate) fn at(setup: &Setup, place: &Path) -> Result<Option<Self>> {
        let Some(url) = bucket_url(place) else { return Ok(None) };
        let bucket = match &mut *lock(&setup.parts.buckets.0) {
            Some(first) => first.beside(place.to_owned()),
            none => Self::start(url, setup).map(|first| none.insert(first).clone()),
        };
        bucket.map(Some).map_err(|error| Error::file("use", place, error))
    }

    pub(crate) fn url(&self) -> &Path {
        &self.url
    }

    /// The objects under `name`.
    pub(crate) fn within(&self, name: &str) -> io::Result<Self> {
        self.beside(self.url.join(name))
    }

    /// `cannot <action> <url>: <cause>`, with the way out.
    pub(crate) fn error(&self, action: &str, cause: io::Error) -> Error {
        Error::file(action, &self.url, &cause).hinted_by(&cause)
    }

    /// The objects whose keys start with `prefix` and sort after `after`.
    pub(crate) fn find(&self, prefix: &str, after: &str) -> Pending<Vec<S3Object>> {
        let (storage, prefix, after) = (self.storage.clone(), prefix.to_owned(), after.to_owned());
        self.begin(Box::pin(async move { storage.objects(&prefix, &after).await }))
    }

    /// The value of each key, in order.
    pub(crate) fn get(&self, keys: Vec<String>) -> Pending<Vec<Option<Vec<u8>>>> {
        let storage = self.storage.clone();
        let read = move |key: String| {
            let storage = storage.clone();
            async move { storage.read(&key).await }
        };
        self.begin(Box::pin(stream::iter(keys).map(read).buffered(REQUESTS_AT_ONCE).try_collect()))
    }

    pub(crate) fn put(&self, key: &str, value: Vec<u8>) -> Pending<()> {
        let (storage, key) = (self.storage.clone(), key.to_owned());
        self.begin(Box::pin(async move { storage.write(&key, value).await }))
    }

    /// Gives `false` if the key is taken.
    pub(crate) fn put_new(&self, key: &str, value: Vec<u8>) -> Pending<bool> {
        let (storage, key) = (self.storage.clone(), key.to_owned());
        self.begin(Box::pin(async move { storage.create(&key, value).await }))
    }

    pub(crate) fn remove(&self, keys: Vec<String>) -> Pending<()> {
        let storage = self.storage.clone();
        let delete = move |key: String| {
            let storage = storage.clone();
            async move { storage.delete(&key).await }
        };
        self.begin(Box::pin(stream::iter(keys).map(delete).buffered(REQUESTS_AT_ONCE).try_collect()))
    }

    /// Runs `work` beside the requests, whatever other threads are doing.
    pub(crate) fn begin<T: Send + 'static>(&self, work: BoxFuture<'static, io::Result<T>>) -> Pending<T> {
        let (sender, outcome) = mpsc::channel();
        self.runtime.spawn(async move { drop(sender.send(work.await)) });
        Pending(outcome)
    }

    fn beside(&self, url: PathBuf) -> io::Result<Self> {
        Ok(Self { storage: self.storage.at(&url.to_string_lossy())?, url, ..self.clone() })
    }

    fn start(url: &str, setup: &Setup) -> io::Result<Self> {
        let storage = S3Storage::new(url, setup.host.env.clone())?;
        let ((running, ended), (sender, started)) = (oneshot::channel(), mpsc::channel());
        // A runtime cannot be dropped inside another, so it never leaves its thread.
        std::thread::Builder::new().name("s3".into()).spawn(move || {
            match Builder::new_current_thread().enable_all().build() {
                Ok(runtime) => {
                    drop(sender.send(Ok(runtime.handle().clone())));
                    let _ = runtime.block_on(ended);
                }
                Err(error) => drop(sender.send(Err(error))),
            }
        })?;
        Ok(Self { url: url.into(), storage, runtime: Pending(started).wait()?, _running: Arc::new(running) })
    }
}

impl<T> Pending<T> {
    /// Blocks until they have ended.
    pub(crate) fn wait(self) -> io::Result<T> {
        self.0.recv().map_err(io::Error::other)?.map_err(with_hint)
    }
}

#[async_trait]
impl Storage for Bucket {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let (storage, key) = (self.storage.clone(), key.to_owned());
        self.runtime.spawn(async move { storage.read(&key).await }).await?
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        let (storage, key) = (self.storage.clone(), key.to_owned());
        self.runtime.spawn(async move { storage.write(&key, value).await }).await?
    }

    async fn create(&self, key: &str, value: Vec<u8>) -> io::Result<bool> {
        let (storage, key) = (self.storage.clone(), key.to_owned());
        self.runtime.spawn(async move { storage.create(&key, value).await }).await?
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        let (storage, key) = (self.storage.clone(), key.to_owned());
        self.runtime.spawn(async move { storage.delete(&key).await }).await?
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        let (storage, prefix) = (self.storage.clone(), prefix.to_owned());
        self.runtime.spawn(async move { storage.list(&prefix).await }).await?
    }
}

fn with_hint(error: io::Error) -> io::Error {
    let hint = match error.kind() {
        ErrorKind::NotFound => "check the bucket's name, or create it",
        ErrorKind::PermissionDenied => {
            "set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, for an identity that has \
             s3:ListBucket, s3:GetObject, s3:PutObject and s3:DeleteObject"
        }
        _ => "check the network and AWS_ENDPOINT_URL_S3, then try again",
    };
    io::Error::new(error.kind(), Error::new(&error).hint(hint))
}
