//! Sends one request to S3: its address, its signature, further attempts, and what its failure means.

use std::collections::HashMap;
use std::io::{self, ErrorKind};
use std::sync::Mutex;
use std::time::{Duration, SystemTime};

use bytes::{Bytes, BytesMut};
use ring::digest::{SHA256, digest};
use serde::Deserialize;
use strands_core::text::clip;
use strands_core::{Env, lock};
use strands_http::aws::{Aws, Signer};
use strands_http::reqwest::header::HeaderMap;
use strands_http::reqwest::{self, Method, StatusCode, Url};
use strands_http::{Client, hex};

const ATTEMPTS: u32 = 4;
const FIRST_WAIT: Duration = Duration::from_millis(100);
/// How long the server may be silent, besides the time that the request's body needs on a slow line.
const TIMEOUT: Duration = Duration::from_secs(30);
const SLOW_BYTES_PER_SECOND: u64 = 100_000;
const MAX_MESSAGE_CHARS: usize = 300;

pub(super) struct Connection {
    http: Client,
    aws: Aws,
    /// The user's own, with no `/` at its end.
    endpoint: Option<String>,
    /// Of the buckets that turned out not to be in the configured one.
    regions: Mutex<HashMap<String, String>>,
}

pub(super) struct Call<'a> {
    pub(super) method: Method,
    pub(super) bucket: &'a str,
    /// An encoded key, or a query with its `?`.
    pub(super) target: String,
    pub(super) headers: &'a [(&'static str, &'a str)],
    pub(super) body: Bytes,
}

pub(super) struct Answer<'a> {
    pub(super) status: StatusCode,
    pub(super) headers: HeaderMap,
    body: Bytes,
    bucket: &'a str,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "PascalCase", default)]
struct Refusal {
    code: String,
    message: String,
}

impl<'a> Call<'a> {
    pub(super) fn new(method: Method, bucket: &'a str, target: String) -> Self {
        Self { method, bucket, target, headers: &[], body: Bytes::new() }
    }
}

impl Connection {
    pub(super) fn new(env: Env) -> io::Result<Self> {
        let http = Client::new(env.clone());
        let aws = Aws::load(env, http.clone()).map_err(io::Error::other)?;
        let endpoint = aws.endpoint_url("s3").map(|url| url.trim().trim_end_matches('/').to_owned());
        let is_web = |url: &String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
        if !endpoint.iter().all(is_web) {
            let message =
                "the S3 endpoint (AWS_ENDPOINT_URL_S3 or AWS_ENDPOINT_URL) is not an HTTP or HTTPS URL";
            return Err(io::Error::new(ErrorKind::InvalidInput, message));
        }
        Ok(Self { http, aws, endpoint, regions: Mutex::default() })
    }

    /// The answer to the last attempt, whatever its status.
    pub(super) async fn send<'a>(&self, call: Call<'a>) -> io::Result<Answer<'a>> {
        let mut attempt = 1;
        loop {
            let region = lock(&self.regions).get(call.bucket).cloned();
            let region = region.as_deref().unwrap_or(self.aws.region());
            let outcome = self.attempt(&call, region).await;
            let is_passing = match &outcome {
                Ok(answer) => self.may_pass(answer, region).await,
                Err(error) => error.kind() == ErrorKind::NotConnected,
            };
            if !is_passing || attempt == ATTEMPTS {
                return outcome;
            }
            tokio::time::sleep((FIRST_WAIT * (1 << attempt)).mul_f32(fastrand::f32())).await;
            attempt += 1;
        }
    }

    async fn attempt<'a>(&self, call: &Call<'a>, region: &str) -> io::Result<Answer<'a>> {
        let credential = &self.aws.credential().await.map_err(|error| {
            io::Error::new(
                if error.is_transient { ErrorKind::NotConnected } else { ErrorKind::PermissionDenied },
                error,
            )
        })?;
        let (client, hash) = (self.http.shared().map_err(io::Error::other)?, digest(&SHA256, &call.body));
        let mut request = client
            .request(call.method.clone(), self.url(call, region))
            .header("x-amz-content-sha256", hex(hash.as_ref()));
        if call.method == Method::PUT {
            // S3 wants the length of an empty body too.
            request = request.header("content-length", call.body.len()).body(call.body.clone());
        }
        let request =
            call.headers.iter().fold(request, |request, (name, value)| request.header(*name, *value));
        let mut request = request.build().map_err(io::Error::other)?;
        Signer { credential, region, service: "s3", time: SystemTime::now() }
            .sign(&mut request, hash.as_ref())
            .map_err(|_| io::Error::other("the AWS credentials hold a character that no key has"))?;

        let origin = request.url().origin().ascii_serialization();
        let sending = Duration::from_secs(call.body.len() as u64 / SLOW_BYTES_PER_SECOND);
        let mut response = within(TIMEOUT + sending, &origin, client.execute(request)).await?;
        // A limit on the whole would keep a large object from ever being read over a slow line.
        let mut body = BytesMut::new();
        while let Some(chunk) = within(TIMEOUT, &origin, response.chunk()).await? {
            body.extend_from_slice(&chunk);
        }
        let (status, headers) = (response.status(), std::mem::take(response.headers_mut()));
        Ok(Answer { status, headers, body: body.freeze(), bucket: call.bucket })
    }

    fn url(&self, Call { bucket, target, .. }: &Call<'_>, region: &str) -> String {
        let domain = if region.starts_with("cn-") { "amazonaws.com.cn" } else { "amazonaws.com" };
        let slash = if target.starts_with('?') { "" } else { "/" };
        match &self.endpoint {
            Some(endpoint) => format!("{endpoint}/{bucket}{slash}{target}"),
            // Amazon's certificate does not cover such a name.
            None if bucket.contains('.') => format!("https://s3.{region}.{domain}/{bucket}{slash}{target}"),
            None => format!("https://{bucket}.s3.{region}.{domain}/{target}"),
        }
    }

    /// Whether another attempt may fare better. It puts right what it can for that one.
    async fn may_pass(&self, answer: &Answer<'_>, region: &str) -> bool {
        if answer.status.is_success() {
            return false;
        }
        let is_name = |name: &&str| name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        let named = answer.headers.get("x-amz-bucket-region").and_then(|name| name.to_str().ok());
        if let Some(right) = named.filter(is_name).filter(|right| *right != region) {
            lock(&self.regions).insert(answer.bucket.to_owned(), right.to_owned());
            return true;
        }
        match &*answer.refusal().code {
            "ExpiredToken" => {
                self.aws.forget_credential().await;
                true
            }
            "RequestTimeout" | "ConditionalRequestConflict" => true,
            _ => matches!(answer.status.as_u16(), 429 | 500 | 502..=504),
        }
    }
}

impl Answer<'_> {
    /// Whether the bucket is there and the key is not.
    pub(super) fn is_missing(&self) -> bool {
        self.status == StatusCode::NOT_FOUND && self.refusal().code == "NoSuchKey"
    }

    /// The body, or else what went wrong.
    pub(super) fn success(self) -> io::Result<Bytes> {
        if self.status.is_success() {
            return Ok(self.body);
        }
        let (bucket, Refusal { code, message }) = (self.bucket, self.refusal());
        let said = match &*code {
            "" => self.status.to_string(),
            _ => clip(&format!("{code}: {message}"), MAX_MESSAGE_CHARS).replace(char::is_control, " "),
        };
        Err(match self.status {
            _ if code == "NoSuchBucket" => {
                io::Error::new(ErrorKind::NotFound, format!("there is no bucket `{bucket}`"))
            }
            StatusCode::FORBIDDEN | StatusCode::UNAUTHORIZED => io::Error::new(
                ErrorKind::PermissionDenied,
                format!("no access to the bucket `{bucket}` ({said})"),
            ),
            _ => io::Error::other(format!("S3 answered {said}")),
        })
    }

    fn refusal(&self) -> Refusal {
        quick_xml::de::from_reader(&*self.body).unwrap_or_default()
    }
}

/// Waits for the next thing from the server at `origin`.
async fn within<T>(
    limit: Duration,
    origin: &str,
    next: impl Future<Output = reqwest::Result<T>>,
) -> io::Result<T> {
    let cause = match tokio::time::timeout(limit, next).await {
        Ok(Ok(value)) => return Ok(value),
        Ok(Err(error)) => {
            let causes =
                std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
            causes.last().map(ToString::to_string).unwrap_or_default()
        }
        Err(_) => "operation timed out".to_owned(),
    };
    Err(io::Error::new(ErrorKind::NotConnected, format!("no answer from S3 at {origin}: {cause}")))
}
