//! As much of S3 as the storage uses, with failures on demand. It checks no signatures: the interop tests have a
//! real server for that.

use std::collections::BTreeMap;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};

use strands_core::lock;

use crate::{Request, Response, Server};

const PAGE: usize = 3;

/// One bucket, called `bucket`.
pub struct FakeS3 {
    pub server: Server,
    contents: Arc<Mutex<Contents>>,
}

#[derive(Default)]
struct Contents {
    /// The request that made each object, by key.
    objects: BTreeMap<String, Request>,
    answers_to_lose: usize,
    is_refusing_writes: bool,
}

impl Default for FakeS3 {
    fn default() -> Self {
        let contents = Arc::<Mutex<Contents>>::default();
        let shared = contents.clone();
        Self { server: Server::new(move |request| lock(&shared).answer(request)), contents }
    }
}

impl FakeS3 {
    /// The variables that lead to it.
    pub fn variables(&self) -> Vec<(String, String)> {
        Self::variables_for(&self.server.url())
    }

    /// The variables that lead to another server, and to no real account.
    pub fn variables_for(url: &str) -> Vec<(String, String)> {
        let variables = [
            ("AWS_ENDPOINT_URL_S3", url),
            ("AWS_ACCESS_KEY_ID", "id"),
            ("AWS_SECRET_ACCESS_KEY", "key"),
            ("AWS_CONFIG_FILE", "/dev/null"),
            ("AWS_SHARED_CREDENTIALS_FILE", "/dev/null"),
            ("AWS_EC2_METADATA_DISABLED", "true"),
        ];
        variables.map(|(name, value)| (name.to_owned(), value.to_owned())).into()
    }

    pub fn keys(&self) -> Vec<String> {
        lock(&self.contents).objects.keys().cloned().collect()
    }

    /// The next `count` conditional writes take effect, and are answered with an error.
    pub fn lose_answers(&self, count: usize) {
        lock(&self.contents).answers_to_lose = count;
    }

    pub fn refuse_writes(&self, is_refusing: bool) {
        lock(&self.contents).is_refusing_writes = is_refusing;
    }
}

impl Contents {
    fn answer(&mut self, request: &Request) -> Response {
        let Some(target) = request.path.strip_prefix("/bucket") else { return refusal(404, "NoSuchBucket") };
        if let Some(query) = target.strip_prefix('?') {
            return self.list(query);
        }
        let key = decode(&target[1..]);
        match (&*request.method, self.objects.get(&key)) {
            ("PUT", _) if self.is_refusing_writes => refusal(403, "AccessDenied"),
            ("PUT", found) => {
                let is_conditional = request.header("if-none-match").is_some();
                let is_refused = is_conditional && found.is_some();
                if !is_refused {
                    self.objects.insert(key, request.clone());
                }
                if is_conditional && self.answers_to_lose > 0 {
                    self.answers_to_lose -= 1;
                    return refusal(500, "InternalError");
                }
                if is_refused { refusal(412, "PreconditionFailed") } else { xml(200, "") }
            }
            ("DELETE", _) => {
                self.objects.remove(&key);
                xml(200, "")
            }
            ("HEAD", Some(put)) => {
                let metadata = put.headers.iter().filter(|(name, _)| name.starts_with("x-amz-meta-"));
                let head = xml(200, "").header("connection", "close").then_cut();
                metadata.fold(head, |head, (name, value)| head.header(name, value))
            }
            (_, Some(put)) => Response::new(200, "binary/octet-stream", put.body.clone()),
            (_, None) => refusal(404, "NoSuchKey"),
        }
    }

    fn list(&self, query: &str) -> Response {
        let value = |name| query.split('&').find_map(|pair| pair.strip_prefix(name)).map(decode);
        let prefix = value("prefix=").unwrap_or_default();
        let after = value("continuation-token=").or(value("start-after=")).unwrap_or_default();
        let mut found = self.objects.iter().filter(|(key, _)| key.starts_with(&prefix) && **key > after);
        let (mut page, mut last) = (String::new(), String::new());
        for (key, put) in found.by_ref().take(PAGE) {
            let tag = BuildHasherDefault::<DefaultHasher>::default().hash_one(&put.body);
            last = key.replace('&', "&amp;").replace('<', "&lt;");
            page += &format!(
                "<Contents><Key>{last}</Key><LastModified>2026-01-01T00:00:00.000Z</LastModified>\
                 <ETag>&quot;{tag}&quot;</ETag></Contents>"
            );
        }
        let more = found.next().is_some();
        let end =
            format!("<IsTruncated>{more}</IsTruncated><NextContinuationToken>{last}</NextContinuationToken>");
        xml(200, &format!("<ListBucketResult>{end}{page}</ListBucketResult>"))
    }
}

fn xml(status: u16, body: &str) -> Response {
    Response::new(status, "application/xml", body)
}

fn refusal(status: u16, code: &str) -> Response {
    xml(status, &format!("<Error><Code>{code}</Code><Message>No.</Message></Error>"))
}

fn decode(text: &str) -> String {
    let mut parts = text.split('%');
    let mut bytes = parts.next().unwrap_or_default().as_bytes().to_vec();
    for part in parts {
        bytes.push(u8::from_str_radix(&part[..2], 16).expect("an escape is hexadecimal"));
        bytes.extend(part[2..].bytes());
    }
    String::from_utf8(bytes).expect("a key is UTF-8")
}
