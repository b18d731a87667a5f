//! A provider's server: sending to it, and saying what went wrong without saying a secret.

use std::error::Error;
use std::io;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use bytes::Bytes;
use ring::digest::{Digest, SHA256, digest};
use serde_json::Value;
use strands_core::text::error_chain;
use strands_core::{ModelError, ModelErrorKind};
use strands_http::Client;
use strands_http::reqwest::header::{self, HeaderMap, HeaderValue};
use strands_http::reqwest::{self, Method, Request, Response};
use tokio::time::timeout;
use url::Url;

use crate::aws::Signing;
use crate::failure::{Failure, fatal, one_line, transient};
use crate::provider::Provider;
use crate::transcript::Transcript;

const MAX_ERROR_BYTES: usize = 64 << 10;
const MAX_DOCUMENT_BYTES: usize = 32 << 20;
/// Anything shorter is a placeholder, such as `none`, and hiding it would garble messages.
const MIN_SECRET_LEN: usize = 8;

pub(crate) struct Endpoint {
    provider: Provider,
    client: Client,
    pub(crate) base: Url,
    /// Those that hold a key are marked sensitive.
    pub(crate) headers: HeaderMap,
    pub(crate) signing: Option<Signing>,
    /// The way out when the credentials are refused.
    pub(crate) key_hint: String,
    pub(crate) idle_timeout: Duration,
    has_answered: AtomicBool,
}

/// What a request carries.
pub(crate) enum Payload<'a> {
    None,
    Json(Value),
    Conversation(&'a mut Transcript),
}

impl Payload<'_> {
    pub(crate) fn sha256(&mut self) -> Digest {
        match self {
            Self::None => digest(&SHA256, b""),
            Self::Json(json) => digest(&SHA256, json.to_string().as_bytes()),
            Self::Conversation(transcript) => transcript.sha256(),
        }
    }
}

/// A response with a status of success, whose body is still to come.
pub(crate) struct Answer<'e> {
    endpoint: &'e Endpoint,
    response: Response,
    content_type: String,
    secrets: Secrets,
}

impl Endpoint {
    pub(crate) fn new(provider: Provider, client: Client, base: Url) -> Self {
        // A model that runs on a CPU may read a long prompt for many minutes before its first word.
        let idle_minutes = if provider == Provider::Ollama { 30 } else { 5 };
        Self {
            provider,
            client,
            base,
            headers: HeaderMap::new(),
            signing: None,
            key_hint: format!("set {}", provider.key_variables()[0]),
            idle_timeout: Duration::from_mins(idle_minutes),
            has_answered: AtomicBool::new(false),
        }
    }

    /// Sends a request to `route`: an encoded path under the base, perhaps with a query.
    pub(crate) async fn send(&self, route: &str, mut payload: Payload<'_>) -> Result<Answer<'_>, ModelError> {
        let method = if matches!(payload, Payload::None) { Method::GET } else { Method::POST };
        let mut request = Request::new(method, self.url(route));
        *request.headers_mut() = self.headers.clone();
        if request.method() == Method::POST {
            request.headers_mut().insert(header::CONTENT_TYPE, HeaderValue::from_static("application/json"));
        }
        if let Some(signing) = &self.signing {
            signing.sign(&mut request, &mut payload).await?;
        }
        *request.body_mut() = match payload {
            Payload::None => None,
            Payload::Json(json) => Some(json.to_string().into()),
            Payload::Conversation(transcript) => Some(reqwest::Body::wrap(transcript.body())),
        };
        let secrets = Secrets::of(&request);
        let client = self.client.shared().map_err(|error| fatal(error.to_string()))?;
        let sent = match timeout(self.idle_timeout, client.execute(request)).await {
            Ok(sent) => sent.map_err(|error| self.unreachable(error)),
            Err(_) => Err(self.stalled()),
        };
        let response = sent.map_err(|error| secrets.hide(self.provider, error))?;
        self.has_answered.store(true, Ordering::Relaxed);
        tracing::debug!(
            provider = self.provider.name(),
            route,
            status = response.status().as_u16(),
            "answered"
        );
        let content_type = header_of(&response, header::CONTENT_TYPE).to_owned();
        let mut answer = Answer { endpoint: self, response, content_type, secrets };
        if answer.response.status().is_success() {
            // They would keep the buffer that they were read into for as long as the reply streams.
            *answer.response.headers_mut() = HeaderMap::new();
            return Ok(answer);
        }
        let error = answer.refusal().await;
        Err(answer.explain(error))
    }

    /// Sends a request whose answer is one JSON document.
    pub(crate) async fn fetch(&self, route: &str, payload: Payload<'_>) -> Result<Value, ModelError> {
        let mut answer = self.send(route, payload).await?;
        let body = answer.body(MAX_DOCUMENT_BYTES).await;
        let json =
            body.and_then(|body| serde_json::from_slice(&body).map_err(|_| answer.not_a_stream(&body)));
        json.map_err(|error| answer.explain(error))
    }

    fn url(&self, route: &str) -> Url {
        let (path, query) = route.split_once('?').map_or((route, None), |(path, query)| (path, Some(query)));
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path().trim_end_matches('/')));
        let query: Vec<_> = self.base.query().into_iter().chain(query).collect();
        url.set_query(Some(query.join("&")).filter(|query| !query.is_empty()).as_deref());
        url
    }

    /// Scheme, host and port: the rest of a URL may hold a secret.
    fn origin(&self) -> String {
        self.base.origin().ascii_serialization()
    }

    fn stalled(&self) -> ModelError {
        transient(format!("{} sent nothing for {:?}", self.origin(), self.idle_timeout))
    }

    fn unreachable(&self, error: reqwest::Error) -> ModelError {
        let causes =
            || std::iter::successors(Some(&error as &(dyn Error + 'static)), |&error| error.source());
        let is_refused = causes()
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|cause| cause.kind() == io::ErrorKind::ConnectionRefused);
        let cause = causes().last().map(ToString::to_string).unwrap_or_default();
        if !error.is_connect() {
            return transient(format!("lost the connection to {}: {cause}", self.origin()));
        }
        let message = format!("cannot connect to {}: {cause}", self.origin());
        if cause.contains("certificate") {
            return fatal(message)
                .with_hint("if the server has a private authority, name it in SSL_CERT_FILE");
        }
        // A server that has answered before may be back soon. One that never has is likely a wrong address.
        let may_return = !is_refused && (error.is_timeout() || self.has_answered.load(Ordering::Relaxed));
        let kind = if may_return { ModelErrorKind::Transient } else { ModelErrorKind::Fatal };
        ModelError::new(kind, message).with_hint(self.provider.unreachable_hint())
    }
}

impl Answer<'_> {
    /// The next piece of the body, or `None` at its end.
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>, ModelError> {
        let endpoint = self.endpoint;
        let chunk = timeout(endpoint.idle_timeout, self.response.chunk()).await;
        chunk.map_err(|_| endpoint.stalled())?.map_err(|error| {
            transient(format!("the reply was cut off: {}", error_chain(&error.without_url())))
        })
    }

    /// Makes an error from this exchange fit to show.
    pub(crate) fn explain(&self, error: ModelError) -> ModelError {
        self.secrets.hide(self.endpoint.provider, error)
    }

    /// The error for a 200 whose body is not what was asked for.
    pub(crate) fn not_a_stream(&self, body: &[u8]) -> ModelError {
        if serde_json::from_slice::<Value>(body).is_ok_and(|json| !json["error"].is_null()) {
            return Failure::parse(&String::from_utf8_lossy(body)).into();
        }
        let (origin, provider) = (self.endpoint.origin(), self.endpoint.provider);
        fatal(format!("{origin} does not speak this API: it answered with `{}`", self.content_type))
            .with_hint(format!("check {}", provider.url_variable()))
    }

    /// The body, or its start if it is much longer than `limit`.
    async fn body(&mut self, limit: usize) -> Result<Vec<u8>, ModelError> {
        let mut body = Vec::new();
        while body.len() <= limit
            && let Some(chunk) = self.chunk().await?
        {
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn refusal(&mut self) -> ModelError {
        let (status, endpoint) = (self.response.status(), self.endpoint);
        if status.is_redirection() {
            let place = self.response.url().join(header_of(&self.response, header::LOCATION));
            let place = place.map(|url| url.origin().ascii_serialization() + url.path()).unwrap_or_default();
            return fatal(format!("{} redirects to {place}, which was not followed", endpoint.origin()))
                .with_hint(format!(
                    "if you trust that address, put it in {}",
                    endpoint.provider.url_variable()
                ));
        }
        let body = self.body(MAX_ERROR_BYTES).await.unwrap_or_default();
        let failure = Failure::parse(&String::from_utf8_lossy(&body))
            .with_response(status.as_u16(), self.response.headers());
        if let Some(signing) = endpoint.signing.as_ref().filter(|_| failure.is_about_key()) {
            // The user may sign in again while this process lives.
            signing.aws.forget_credential().await;
        }
        match () {
            () if failure.is_about_key() => ModelError::from(failure).with_hint(&endpoint.key_hint),
            () if failure.is_about_model() => {
                ModelError::from(failure).with_hint(endpoint.provider.unknown_model_hint())
            }
            () => failure.into(),
        }
    }
}

fn header_of(response: &Response, name: header::HeaderName) -> &str {
    response.headers().get(name).and_then(|value| value.to_str().ok()).unwrap_or_default()
}

/// What a request told the server in confidence. Servers quote such things in their errors.
struct Secrets(Vec<String>);

impl Secrets {
    fn of(request: &Request) -> Self {
        let values = request.headers().values().filter(|value| value.is_sensitive());
        // The last word of `Bearer KEY`.
        let keys = values.filter_map(|value| value.to_str().ok()?.rsplit(' ').next()).map(str::to_owned);
        Self(keys.filter(|key| key.len() >= MIN_SECRET_LEN).collect())
    }

    fn hide(&self, provider: Provider, error: ModelError) -> ModelError {
        let message =
            self.0.iter().fold(error.message, |message, secret| message.replace(secret, "[hidden]"));
        ModelError { message: format!("{}: {}", provider.name(), one_line(&message)), ..error }
    }
}

/// A header value that logs and errors leave out, unless `text` could be no key.
pub(crate) fn secret(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok().filter(|_| text.is_ascii())?;
    value.set_sensitive(true);
    Some(value)
}
