//! What both protocols need of HTTP: bounded bodies, refusals and event streams.

use std::convert::Infallible;
use std::time::Duration;

use axum::Json;
use axum::body::{Body, HttpBody};
use axum::http::{HeaderMap, HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, stream};
use serde::Serialize;
use serde_json::{Value, json};
use strands_core::trace::TraceContext;

use crate::Fault;

pub(crate) const SESSION_HEADER: &str = "x-amzn-bedrock-agentcore-runtime-session-id";
pub(crate) const EVENT_STREAM: &str = "text/event-stream";
pub(crate) const TRACE_PARENT: &str = "traceparent";
pub(crate) const TRACE_STATE: &str = "tracestate";
const BODY_TIMEOUT: Duration = Duration::from_secs(60);
/// A comment this often keeps proxies from closing a quiet stream, and shows when a client has gone.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

pub(crate) fn header_text<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    std::str::from_utf8(headers.get(name)?.as_bytes()).ok()
}

pub(crate) fn trace_context(headers: &HeaderMap) -> Option<TraceContext> {
    let state = header_text(headers, TRACE_STATE).unwrap_or_default().to_owned();
    Some(TraceContext { parent: header_text(headers, TRACE_PARENT)?.to_owned(), state })
}

/// The outer error is for a body that is too large or too slow.
pub(crate) async fn read_json(body: Body, limit: usize) -> Result<serde_json::Result<Value>, Box<Response>> {
    let refuse = |status, cause: &str| Box::new(refusal(status, cause));
    let too_large = || refuse(StatusCode::PAYLOAD_TOO_LARGE, &format!("the body is over {limit} bytes"));
    if HttpBody::size_hint(&body).lower() > limit as u64 {
        return Err(too_large());
    }
    let read = async {
        let (mut chunks, mut bytes) = (body.into_data_stream(), Vec::new());
        while let Some(chunk) = chunks.next().await {
            let chunk = chunk.map_err(|_| refuse(StatusCode::BAD_REQUEST, "the body was cut off"))?;
            if bytes.len() + chunk.len() > limit {
                return Err(too_large());
            }
            bytes.extend_from_slice(&chunk);
        }
        Ok(serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes)))
    };
    let read = tokio::time::timeout(BODY_TIMEOUT, read).await;
    read.unwrap_or_else(|_| Err(refuse(StatusCode::REQUEST_TIMEOUT, "the body took too long to arrive")))
}

pub(crate) fn refusal(status: StatusCode, cause: &str) -> Response {
    with_status(status, json!({"error": cause}))
}

pub(crate) fn with_status(status: StatusCode, body: Value) -> Response {
    let mut response = (status, Json(body)).into_response();
    if matches!(status, StatusCode::TOO_MANY_REQUESTS | StatusCode::SERVICE_UNAVAILABLE) {
        response.headers_mut().insert(header::RETRY_AFTER, HeaderValue::from_static("1"));
    }
    response
}

pub(crate) fn status_of(fault: &Fault) -> StatusCode {
    match fault {
        Fault::Invalid(_) => StatusCode::BAD_REQUEST,
        Fault::Conflict(_) => StatusCode::CONFLICT,
        Fault::Full => StatusCode::TOO_MANY_REQUESTS,
        Fault::Draining => StatusCode::SERVICE_UNAVAILABLE,
        Fault::Failed(_) => StatusCode::INTERNAL_SERVER_ERROR,
    }
}

pub(crate) fn push_event(bytes: &mut Vec<u8>, event: &impl Serialize) {
    bytes.extend_from_slice(b"data: ");
    serde_json::to_writer(&mut *bytes, event).expect("events are plain JSON");
    bytes.extend_from_slice(b"\n\n");
}

/// A response of the events in `chunks`, which is polled only as fast as the client reads.
pub(crate) fn event_stream(chunks: impl Stream<Item = Vec<u8>> + Send + 'static) -> Response {
    let body = stream::unfold(Box::pin(chunks), |mut chunks| async move {
        let next = tokio::time::timeout(KEEP_ALIVE, chunks.next()).await;
        let chunk = next.unwrap_or_else(|_| Some(b":\n\n".to_vec()))?;
        Some((Ok::<_, Infallible>(chunk), chunks))
    });
    let headers =
        [("content-type", EVENT_STREAM), ("cache-control", "no-store"), ("x-accel-buffering", "no")];
    (headers, Body::from_stream(body)).into_response()
}
