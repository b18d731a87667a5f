//! Storage in a bucket of Amazon S3, or of a server that speaks its protocol.

mod connection;

use std::io::{self, ErrorKind};
use std::sync::Arc;

use connection::{Call, Connection};
use serde::Deserialize;
use strands_core::{Env, Storage, async_trait};
use strands_http::percent_encode;
use strands_http::reqwest::{Method, StatusCode};

use crate::check_key;

const SCHEME: &str = "s3://";
/// Tells an object that one call of `create` made from the same bytes that another made.
const WRITER: &str = "x-amz-meta-strands-writer";

/// One object for each key, under a prefix. Clones share connections and credentials.
///
/// [`Storage::create`] is one conditional write, so of any number of machines that create a key, one succeeds.
/// A request that fails for a passing reason is made up to four times.
#[derive(Clone)]
pub struct S3Storage {
    connection: Arc<Connection>,
    bucket: String,
    /// Empty, or ends with `/`.
    prefix: String,
}

/// What a listing says of an object.
#[derive(Debug, Clone, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct S3Object {
    /// Its key in the storage, which leaves out the prefix.
    pub key: String,
    /// Changes when its content does.
    #[serde(rename = "ETag")]
    pub etag: String,
    /// RFC 3339, by the server's clock.
    pub last_modified: String,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Page {
    #[serde(default)]
    contents: Vec<S3Object>,
    is_truncated: bool,
    #[serde(default)]
    next_continuation_token: String,
}

impl S3Storage {
    /// Storage under `s3://bucket/prefix`, with the credentials, region and endpoint that `env` and the shared
    /// AWS files give. It makes no request yet.
    pub fn new(url: &str, env: Env) -> io::Result<Self> {
        let (bucket, prefix) = parse(url)?;
        Ok(Self { connection: Arc::new(Connection::new(env)?), bucket, prefix })
    }

    /// Storage under another URL, which shares this one's connections and credentials.
    pub fn at(&self, url: &str) -> io::Result<Self> {
        let (bucket, prefix) = parse(url)?;
        Ok(Self { connection: self.connection.clone(), bucket, prefix })
    }

    /// Whether `place` is meant as a place in a bucket, and not as a path.
    pub fn is_url(place: &str) -> bool {
        without_scheme(place).is_some()
    }

    /// The objects whose keys start with `prefix` and sort after `after`, in order.
    pub async fn objects(&self, prefix: &str, after: &str) -> io::Result<Vec<S3Object>> {
        let whole = |key| percent_encode(&format!("{}{key}", self.prefix));
        let query = format!("list-type=2&prefix={}", whole(prefix));
        let mut position =
            if after.is_empty() { String::new() } else { format!("&start-after={}", whole(after)) };
        let mut objects = Vec::new();
        loop {
            let call = Call::new(Method::GET, &self.bucket, format!("?{query}{position}"));
            let body = self.connection.send(call).await?.success()?;
            let page: Page = quick_xml::de::from_reader(&*body).map_err(|error| {
                io::Error::other(format!("the server's answer is no S3 listing: {error}"))
            })?;
            objects.extend(page.contents.into_iter().filter_map(|object| {
                // The console makes folders as empty objects, whose names are no keys.
                let key = check_key(object.key.strip_prefix(&self.prefix)?).ok()?.to_owned();
                Some(S3Object { key, ..object })
            }));
            if !page.is_truncated {
                objects.sort_unstable_by(|a, b| a.key.cmp(&b.key));
                return Ok(objects);
            }
            let next = format!("&continuation-token={}", percent_encode(&page.next_continuation_token));
            if std::mem::replace(&mut position, next) == position {
                return Err(io::Error::other("the server's listing does not advance"));
            }
        }
    }

    fn call(&self, method: Method, key: &str) -> io::Result<Call<'_>> {
        let key = format!("{}{}", self.prefix, check_key(key)?);
        Ok(Call::new(method, &self.bucket, key.split('/').map(percent_encode).collect::<Vec<_>>().join("/")))
    }
}

#[async_trait]
impl Storage for S3Storage {
    async fn read(&self, key: &str) -> io::Result<Option<Vec<u8>>> {
        let answer = self.connection.send(self.call(Method::GET, key)?).await?;
        if answer.is_missing() { Ok(None) } else { answer.success().map(|body| Some(body.into())) }
    }

    async fn write(&self, key: &str, value: Vec<u8>) -> io::Result<()> {
        let call = Call { body: value.into(), ..self.call(Method::PUT, key)? };
        self.connection.send(call).await?.success().map(drop)
    }

    async fn create(&self, key: &str, value: Vec<u8>) -> io::Result<bool> {
        let writer = format!("{:032x}", fastrand::u128(..));
        let headers = &[("if-none-match", "*"), (WRITER, &*writer)];
        let call = Call { body: value.into(), headers, ..self.call(Method::PUT, key)? };
        let answer = self.connection.send(call).await?;
        if answer.status != StatusCode::PRECONDITION_FAILED {
            return answer.success().map(|_| true);
        }
        // What is in the way may be an earlier attempt of this very call, whose answer was lost.
        let found = self.connection.send(self.call(Method::HEAD, key)?).await?;
        let is_own = found.headers.get(WRITER).is_some_and(|found| *found == *writer);
        if found.status == StatusCode::NOT_FOUND { Ok(false) } else { found.success().map(|_| is_own) }
    }

    async fn delete(&self, key: &str) -> io::Result<()> {
        let answer = self.connection.send(self.call(Method::DELETE, key)?).await?;
        if answer.is_missing() { Ok(()) } else { answer.success().map(drop) }
    }

    async fn list(&self, prefix: &str) -> io::Result<Vec<String>> {
        Ok(self.objects(prefix, "").await?.into_iter().map(|object| object.key).collect())
    }
}

fn without_scheme(url: &str) -> Option<&str> {
    let (scheme, rest) = url.trim().split_at_checked(SCHEME.len())?;
    scheme.eq_ignore_ascii_case(SCHEME).then_some(rest)
}

/// The bucket and the prefix.
fn parse(url: &str) -> io::Result<(String, String)> {
    let invalid =
        |what: &str| io::Error::new(ErrorKind::InvalidInput, format!("{what}: write s3://BUCKET/PREFIX"));
    let rest = without_scheme(url).ok_or_else(|| invalid("it is not an S3 URL"))?;
    let (bucket, prefix) = rest.split_once('/').unwrap_or((rest, ""));
    // It becomes part of a host name.
    let is_legal = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || matches!(c, '-' | '.');
    if !(3..=63).contains(&bucket.len()) || !bucket.chars().all(is_legal) {
        return Err(invalid("a bucket's name has 3 to 63 of the characters a-z, 0-9, `-` and `.`"));
    }
    let segments = prefix.split('/').filter(|segment| !segment.is_empty());
    let prefix: io::Result<String> =
        segments.map(|segment| Ok(format!("{}/", check_key(segment)?))).collect();
    Ok((bucket.to_owned(), prefix.map_err(|_| invalid("a prefix cannot hold `.` or `..`"))?))
}
