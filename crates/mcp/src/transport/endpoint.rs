//! Requests to a remote server: its headers, its token, and bounds on what comes back.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use futures_util::stream::{BoxStream, StreamExt};
use sse_stream::{Sse, SseStream};
use strands_core::text::clip;
use strands_http::reqwest::header::{AUTHORIZATION, CONTENT_TYPE, HeaderMap, HeaderValue, WWW_AUTHENTICATE};
use strands_http::reqwest::{Method, RequestBuilder, Response, StatusCode};
use url::Url;

use crate::oauth::Authorizer;
use crate::{Failure, Host, MAX_MESSAGE_BYTES, Remote};

pub(super) const JSON: &str = "application/json";
pub(super) const EVENT_STREAM: &str = "text/event-stream";
/// Error pages are mostly markup, so only their start is worth showing.
const MAX_BODY_CHARS: usize = 300;

/// A remote server. Clones share its token.
#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(super) url: Url,
    http: strands_http::Client,
    headers: HeaderMap,
    authorizer: Option<Arc<Authorizer>>,
}

impl Endpoint {
    pub(crate) async fn new(remote: &Remote, host: &Host) -> Result<Self, Failure> {
        let mut headers = HeaderMap::new();
        for (name, value) in &remote.headers {
            let invalid = || Failure::Start(format!("`{name}` is not a valid header, or its value is not"));
            let mut value = HeaderValue::from_str(value.trim()).map_err(|_| invalid())?;
            value.set_sensitive(true);
            headers.insert(http::HeaderName::try_from(name).map_err(|_| invalid())?, value);
        }
        let authorizer = match headers.contains_key(AUTHORIZATION) {
            true => None,
            false => Some(Arc::new(Authorizer::load(remote, host).await?)),
        };
        Ok(Self { url: remote.url.clone(), http: host.http.clone(), headers, authorizer })
    }

    /// Sends a request, and sends it once more with a new token if the server refuses the one that it had.
    pub(super) async fn send(
        &self,
        method: Method,
        url: &Url,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Failure> {
        let http = self.http.shared()?;
        let attempt = |token: Option<&str>| {
            let request = http.request(method.clone(), url.clone()).headers(self.headers.clone());
            finish(token.into_iter().fold(request, RequestBuilder::bearer_auth)).send()
        };
        let Some(authorizer) = &self.authorizer else { return Ok(attempt(None).await?) };
        let token = authorizer.token().await;
        let response = attempt(token.as_deref()).await?;
        let challenge = header(&response, WWW_AUTHENTICATE.as_str());
        let refused = match response.status() {
            // Without a challenge, the server most likely wants an API key, and its own words say so best.
            StatusCode::UNAUTHORIZED => challenge.is_some() || authorizer.is_set_up().await,
            StatusCode::FORBIDDEN => challenge.is_some_and(|text| text.contains("insufficient_scope")),
            _ => false,
        };
        if !refused {
            return Ok(response);
        }
        let token = authorizer.renew(token.as_deref(), challenge).await?;
        Ok(attempt(Some(&token)).await?)
    }
}

pub(super) fn header<'a>(response: &'a Response, name: &str) -> Option<&'a str> {
    response.headers().get(name)?.to_str().ok()
}

pub(crate) fn is_event_stream(response: &Response) -> bool {
    let content_type = header(response, CONTENT_TYPE.as_str()).unwrap_or_default();
    response.status().is_success() && content_type.to_ascii_lowercase().starts_with(EVENT_STREAM)
}

/// The whole body, unless it is too large.
pub(crate) async fn body(mut response: Response) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    while let Some(chunk) = response.chunk().await? {
        if bytes.len() + chunk.len() > MAX_MESSAGE_BYTES {
            return Err(Failure::TooLarge);
        }
        bytes.extend(chunk);
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub(super) fn refusal(status: StatusCode, body: &str) -> Failure {
    let line = clip(body, MAX_BODY_CHARS).split_whitespace().collect::<Vec<_>>().join(" ");
    Failure::Http { status: status.as_u16(), body: line }
}

/// The events of a response, with the ids and retry times by which a broken stream is resumed.
pub(super) fn events(response: Response) -> BoxStream<'static, Result<Sse, sse_stream::Error>> {
    let pending = Arc::new(AtomicUsize::new(0));
    let counted = pending.clone();
    let chunks = response.bytes_stream().map(move |chunk| match chunk? {
        chunk if counted.fetch_add(chunk.len(), Relaxed) > MAX_MESSAGE_BYTES => Err(Failure::TooLarge),
        chunk => Ok(chunk),
    });
    SseStream::from_bytes_stream(chunks).inspect(move |_| pending.store(0, Relaxed)).boxed()
}
