//! Streamable HTTP. rmcp keeps the session, renews it when it expires and resumes broken streams; this makes
//! its requests.

use std::collections::HashMap;
use std::sync::Arc;

use futures_util::stream::{BoxStream, StreamExt, TryStreamExt};
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage};
use rmcp::transport::StreamableHttpClientTransport;
use rmcp::transport::common::client_side_sse::ExponentialBackoff;
use rmcp::transport::streamable_http_client::{
    SseError, StreamableHttpClient, StreamableHttpClientTransportConfig, StreamableHttpError,
    StreamableHttpPostResponse,
};
use sse_stream::Sse;
use strands_http::reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, HeaderValue};
use strands_http::reqwest::{Method, RequestBuilder, Response, StatusCode};

use super::endpoint::{EVENT_STREAM, Endpoint, JSON, body, events, header, is_event_stream, refusal};
use super::{decode, keep_task_support};
use crate::Failure;

const SESSION_HEADER: &str = "mcp-session-id";
/// How often to try to resume a stream before its request fails.
const MAX_RECONNECTS: usize = 3;

type Headers = HashMap<HeaderName, HeaderValue>;
type Events = BoxStream<'static, Result<Sse, SseError>>;
type Outcome<T> = Result<T, StreamableHttpError<Failure>>;

pub(crate) fn connect(endpoint: &Endpoint) -> StreamableHttpClientTransport<Endpoint> {
    // The endpoint knows its URL. rmcp would write it to logs, and it may hold a key.
    let mut config =
        StreamableHttpClientTransportConfig::with_uri(endpoint.url.origin().ascii_serialization());
    let mut backoff = ExponentialBackoff::default();
    backoff.max_times = Some(MAX_RECONNECTS);
    (config.retry_config, config.reinit_on_expired_session) = (Arc::new(backoff), true);
    StreamableHttpClientTransport::with_client(endpoint.clone(), config)
}

impl Endpoint {
    async fn send_in_session(
        &self,
        method: Method,
        session: Option<&str>,
        headers: Headers,
        finish: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Outcome<Response> {
        let request = |request: RequestBuilder| {
            let request = request.headers(headers.clone().into_iter().collect());
            finish(session.into_iter().fold(request, |request, id| request.header(SESSION_HEADER, id)))
        };
        let response = self.send(method, &self.url, request).await.map_err(StreamableHttpError::Client)?;
        match response.status() {
            StatusCode::NOT_FOUND if session.is_some() => Err(StreamableHttpError::SessionExpired),
            _ => Ok(response),
        }
    }
}

impl StreamableHttpClient for Endpoint {
    type Error = Failure;

    async fn post_message(
        &self,
        _: Arc<str>,
        message: ClientJsonRpcMessage,
        session: Option<Arc<str>>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<StreamableHttpPostResponse> {
        let json = serde_json::to_vec(&message)?;
        let post = |request: RequestBuilder| {
            request
                .header(ACCEPT, format!("{JSON}, {EVENT_STREAM}"))
                .header(CONTENT_TYPE, JSON)
                .body(json.clone())
        };
        let response = self.send_in_session(Method::POST, session.as_deref(), headers, post).await?;
        let (status, session) = (response.status(), header(&response, SESSION_HEADER).map(str::to_owned));
        if status == StatusCode::ACCEPTED
            || status.is_success() && !matches!(message, JsonRpcMessage::Request(_))
        {
            return Ok(StreamableHttpPostResponse::Accepted);
        }
        if is_event_stream(&response) {
            return Ok(StreamableHttpPostResponse::Sse(messages(response), session));
        }
        let text = body(response).await.map_err(StreamableHttpError::Client)?;
        let answers_request = |answer: &_| match (answer, &message) {
            (JsonRpcMessage::Error(error), JsonRpcMessage::Request(sent)) => {
                error.id.as_ref() == Some(&sent.id)
            }
            _ => status.is_success(),
        };
        let answer = decode(&text).filter(answers_request);
        let answer = answer.ok_or_else(|| StreamableHttpError::Client(refusal(status, &text)))?;
        Ok(StreamableHttpPostResponse::Json(answer, session))
    }

    async fn get_stream(
        &self,
        _: Arc<str>,
        session: Option<Arc<str>>,
        last_event: Option<String>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<Events> {
        let get = |request: RequestBuilder| {
            let request = request.header(ACCEPT, EVENT_STREAM);
            last_event.iter().fold(request, |request, id| request.header("last-event-id", id))
        };
        match self.send_in_session(Method::GET, session.as_deref(), headers, get).await? {
            response if is_event_stream(&response) => Ok(messages(response)),
            _ => Err(StreamableHttpError::ServerDoesNotSupportSse),
        }
    }

    async fn delete_session(
        &self,
        _: Arc<str>,
        session: Arc<str>,
        _: Option<String>,
        headers: Headers,
    ) -> Outcome<()> {
        self.send_in_session(Method::DELETE, Some(&session), headers, |request| request).await.map(drop)
    }
}

fn messages(response: Response) -> Events {
    let keep =
        |event: Sse| Sse { data: event.data.map(|data| keep_task_support(&data).into_owned()), ..event };
    events(response).map_ok(keep).boxed()
}
