//! OpenTelemetry traces and metrics, under the names that Strands uses, exported over OTLP.
//!
//! Invariants: a run never waits for a collector, since threads of their own export from a bounded queue. What
//! people, models and tools wrote is exported only if it was asked for, and only through `content`.

#![deny(missing_docs)]

mod content;
mod export;
mod metrics;
mod settings;
mod spans;

use std::sync::{Arc, mpsc};
use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::SdkMeterProvider;
use opentelemetry_sdk::trace::SdkTracerProvider;
use strands_core::Env;
use strands_core::trace::{TraceContext, Tracer, Work};

use crate::content::Content;
use crate::export::{Console, Health, to_collector};
use crate::metrics::Metrics;
use crate::settings::{Conventions, Signal};
use crate::spans::{Place, Shared};

/// How long [`Telemetry::shutdown`] waits for a collector.
const FLUSH_TIMEOUT: Duration = Duration::from_secs(2);
/// Tools that read Strands' traces, such as its evals, know them by this.
const SCOPE: &str = "strands.telemetry.tracer";

/// The running exporters. Dropping it sends what is left, like [`Telemetry::shutdown`].
pub struct Telemetry {
    root: Arc<dyn Tracer>,
    traces: Option<SdkTracerProvider>,
    metrics: Option<SdkMeterProvider>,
    health: Arc<Health>,
}

/// Changes a piece of text before it is exported.
pub type Redactor = Arc<dyn Fn(&str) -> String + Send + Sync>;

/// What variables cannot say.
#[derive(Clone, Default)]
pub struct Options {
    /// Sees each string in the prompts, replies, tool data and errors that are exported.
    pub redact: Option<Redactor>,
    /// Takes the `console` exporter's spans, each as a line of JSON. Without it, that exporter is refused.
    pub console: Option<fn(&str)>,
    /// Hears of the first export that fails. Without it, [`Telemetry::shutdown`] tells.
    pub warn: Option<fn(&str)>,
}

/// Why telemetry cannot start, or was not delivered.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(String);

impl Telemetry {
    /// Starts the exporters that this process's `OTEL_*` variables choose. If they choose none, nothing starts.
    pub fn from_env(options: Options) -> Result<Option<Self>, Error> {
        Self::start(&Env::from_os(std::env::vars_os()), options)
    }

    /// Like [`Telemetry::from_env`], with the exporters, their addresses and headers, and what they capture chosen by
    /// `env`.
    ///
    /// OpenTelemetry's SDK reads its own settings, such as resources and sampling, from the process. It also adds
    /// the headers that the process's variables name.
    pub fn start(env: &Env, options: Options) -> Result<Option<Self>, Error> {
        let (traces, metrics) = (Signal::read(env, "traces")?, Signal::read(env, "metrics")?);
        if !(traces.is_on() || metrics.is_on()) {
            return Ok(None);
        }
        let conventions = Conventions::read(env);
        let content = Content::read(env, options.redact)?;
        let (health, resource) = (Arc::new(Health::new(options.warn)), resource());
        let cannot_export = |cause| Error(format!("cannot export telemetry: {cause}"));

        let mut spans = SdkTracerProvider::builder().with_resource(resource.clone());
        if traces.to_console {
            let refusal =
                || Error("OTEL_TRACES_EXPORTER is `console`, which has nowhere to write here".into());
            spans = spans.with_batch_exporter(Console(options.console.ok_or_else(refusal)?));
        }
        if let Some(collector) = &traces.collector {
            let exporter = to_collector(SpanExporter::builder().with_http(), env, collector, &health)?;
            spans = spans.with_batch_exporter(exporter.build().map_err(cannot_export)?);
        }
        let mut meters = None;
        if let Some(collector) = &metrics.collector {
            let exporter = to_collector(MetricExporter::builder().with_http(), env, collector, &health)?;
            let provider = SdkMeterProvider::builder().with_resource(resource);
            meters = Some(provider.with_periodic_exporter(exporter.build().map_err(cannot_export)?).build());
        }

        let traces = traces.is_on().then(|| spans.build());
        let mut root = Place::root(Shared {
            tracer: traces.as_ref().map(|provider| provider.tracer(SCOPE)),
            metrics: meters.as_ref().map(Metrics::new),
            conventions,
            content,
        });
        if let Some(parent) = env.get("TRACEPARENT") {
            let state = env.get("TRACESTATE").unwrap_or_default().to_owned();
            root = root.begin(Work::Remote(&TraceContext { parent: parent.to_owned(), state }));
        }
        Ok(Some(Self { root, traces, metrics: meters, health }))
    }

    /// What to give to an agent, a harness or a run.
    pub fn tracer(&self) -> Arc<dyn Tracer> {
        self.root.clone()
    }

    /// Sends what is left, and blocks for at most two seconds. Fails if an export did, and nobody was warned.
    pub fn shutdown(mut self) -> Result<(), Error> {
        self.flush();
        self.health.unreported().map_or(Ok(()), |cause| Err(Error(cause)))
    }

    fn flush(&mut self) {
        self.health.close();
        // Side by side, and on threads that can be left behind, since the SDK has a longer bound of its own.
        let (sender, flushed) = mpsc::channel::<()>();
        let aside = |flush: Box<dyn FnOnce() + Send>| {
            let sender = sender.clone();
            drop(std::thread::Builder::new().spawn(move || (flush(), drop(sender))));
        };
        self.traces
            .take()
            .into_iter()
            .for_each(|provider| aside(Box::new(move || drop(provider.shutdown()))));
        self.metrics
            .take()
            .into_iter()
            .for_each(|provider| aside(Box::new(move || drop(provider.shutdown()))));
        drop(sender);
        if flushed.recv_timeout(FLUSH_TIMEOUT) == Err(mpsc::RecvTimeoutError::Timeout) {
            self.health.fail("the collector did not answer in time");
        }
    }
}

impl Drop for Telemetry {
    fn drop(&mut self) {
        self.flush();
    }
}

fn resource() -> Resource {
    let given = Resource::builder().build();
    let is_named = |pair: &KeyValue| {
        !(pair.key.as_str() == "service.name" && pair.value.as_str().starts_with("unknown_service"))
    };
    let given = given.iter().map(|(key, value)| KeyValue::new(key.clone(), value.clone())).filter(is_named);
    let usual = [("service.name", "strands-agents"), ("service.version", env!("CARGO_PKG_VERSION"))];
    let usual = usual.map(|(key, value)| KeyValue::new(key, value));
    Resource::builder_empty().with_attributes(usual).with_attributes(given).build()
}
