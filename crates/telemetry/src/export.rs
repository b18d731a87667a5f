//! The ways out: a collector, through the project's HTTP client, and the console.

use std::fmt;
use std::io::Write;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use flate2::Compression;
use flate2::write::GzEncoder;
use opentelemetry::trace::{SpanId, Status};
use opentelemetry::{Array, KeyValue};
use opentelemetry_http::{Bytes, HttpClient, HttpError, Request, Response};
use opentelemetry_otlp::{Protocol, WithExportConfig, WithHttpConfig};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::trace::{SpanData, SpanExporter};
use serde_json::{Value, json};
use strands_core::text::error_chain;
use strands_core::{Env, async_trait};
use strands_http::reqwest::{self, StatusCode};

use crate::Error;
use crate::settings::Collector;
use crate::spans::timestamp;

/// Whether exports have failed, which is said only once.
pub(crate) struct Health {
    warn: Option<fn(&str)>,
    failure: OnceLock<String>,
    is_closing: AtomicBool,
}

/// Sends on the exporter's own thread, which has no runtime.
struct Transport {
    client: reqwest::Client,
    gzip: bool,
    /// Without any password or query.
    origin: String,
    health: Arc<Health>,
}

#[derive(Debug)]
pub(crate) struct Console(pub(crate) fn(&str));

/// Points the builder of an OTLP exporter at `collector`.
pub(crate) fn to_collector<B: WithHttpConfig + WithExportConfig>(
    builder: B,
    env: &Env,
    collector: &Collector,
    health: &Arc<Health>,
) -> Result<B, Error> {
    Ok(builder
        .with_http_client(Transport::new(env, collector, health)?)
        .with_protocol(Protocol::HttpBinary)
        .with_endpoint(collector.url.as_str())
        .with_headers(collector.headers.clone())
        .with_timeout(collector.timeout))
}

impl Health {
    pub(crate) fn new(warn: Option<fn(&str)>) -> Self {
        Self { warn, failure: OnceLock::new(), is_closing: AtomicBool::new(false) }
    }

    pub(crate) fn fail(&self, cause: &str) {
        let text = format!("cannot export telemetry: {cause}");
        if let (Ok(()), Some(warn)) = (self.failure.set(text.clone()), self.warn) {
            warn(&text);
        }
    }

    pub(crate) fn close(&self) {
        self.is_closing.store(true, Relaxed);
    }

    pub(crate) fn unreported(&self) -> Option<String> {
        self.failure.get().filter(|_| self.warn.is_none()).cloned()
    }
}

impl Transport {
    fn new(env: &Env, collector: &Collector, health: &Arc<Health>) -> Result<Self, Error> {
        let builder =
            strands_http::Client::new(env.clone()).builder().map_err(|error| Error(error.to_string()))?;
        // A connection does not outlast the runtime of its export.
        let client = builder.pool_max_idle_per_host(0).timeout(collector.timeout).build();
        Ok(Self {
            client: client.map_err(|error| Error(error_chain(&error)))?,
            gzip: collector.gzip,
            origin: collector.url.origin().ascii_serialization(),
            health: health.clone(),
        })
    }

    fn send(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let (head, body) = request.into_parts();
        let mut request = self.client.post(head.uri.to_string()).headers(head.headers);
        request = if self.gzip {
            let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
            encoder.write_all(&body)?;
            request.header("content-encoding", "gzip").body(encoder.finish()?)
        } else {
            request.body(body)
        };
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
        let answer = runtime.block_on(async {
            let answer = request.send().await.map_err(reqwest::Error::without_url)?;
            let mut response = Response::new(Bytes::new());
            (*response.status_mut(), *response.headers_mut()) = (answer.status(), answer.headers().clone());
            Ok(response)
        });
        runtime.shutdown_background();
        answer
    }
}

#[async_trait]
impl HttpClient for Transport {
    async fn send_bytes(&self, request: Request<Bytes>) -> Result<Response<Bytes>, HttpError> {
        let outcome = self.send(request);
        let cause = match &outcome {
            Ok(response) if response.status().is_success() => return outcome,
            Ok(response) => format!("{} answered {}", self.origin, response.status()),
            Err(error) => format!("cannot reach {}: {}", self.origin, error_chain(&**error)),
        };
        self.health.fail(&cause);
        if !self.health.is_closing.load(Relaxed) {
            return outcome;
        }
        // The exporter does not try again after this status, so the exit waits for no back-off.
        Ok(Response::builder().status(StatusCode::BAD_REQUEST).body(Bytes::new())?)
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Transport").field(&self.origin).finish()
    }
}

impl SpanExporter for Console {
    async fn export(&self, batch: Vec<SpanData>) -> OTelSdkResult {
        batch.iter().for_each(|span| self.0(&show(span).to_string()));
        Ok(())
    }
}

fn show(span: &SpanData) -> Value {
    let events =
        span.events.iter().map(|event| json!({"name": event.name, "attributes": table(&event.attributes)}));
    let status = match &span.status {
        Status::Unset => json!({"status_code": "UNSET"}),
        Status::Ok => json!({"status_code": "OK"}),
        Status::Error { description } => json!({"status_code": "ERROR", "description": description}),
    };
    let (trace_id, span_id) =
        (span.span_context.trace_id().to_string(), span.span_context.span_id().to_string());
    json!({
        "name": span.name,
        "context": {"trace_id": trace_id, "span_id": span_id},
        "parent_id": (span.parent_span_id != SpanId::INVALID).then(|| span.parent_span_id.to_string()),
        "start_time": timestamp(span.start_time),
        "end_time": timestamp(span.end_time),
        "status": status,
        "attributes": table(&span.attributes),
        "events": Value::from_iter(events),
    })
}

fn table(attributes: &[KeyValue]) -> Value {
    let value = |value: &opentelemetry::Value| match value {
        opentelemetry::Value::I64(number) => json!(number),
        opentelemetry::Value::Array(Array::String(texts)) => texts.iter().map(|text| text.as_str()).collect(),
        other => other.as_str().into(),
    };
    attributes.iter().map(|pair| (pair.key.as_str(), value(&pair.value))).collect()
}
