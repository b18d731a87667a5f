//! Strands' instruments. None is labelled with an id, which would make a series of every call.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::{Counter, Histogram, MeterProvider};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use strands_core::{ToolStatus, Usage};

/// The SDK's own bounds suit milliseconds up to ten seconds, and nothing else that is measured here.
const SECONDS: [f64; 14] = [0.005, 0.025, 0.1, 0.25, 0.5, 1., 2.5, 5., 10., 30., 60., 120., 300., 900.];
const TOKENS: [f64; 11] = [1., 4., 16., 64., 256., 1024., 4096., 16_384., 65_536., 262_144., 1_048_576.];

pub(crate) struct Metrics {
    cycle_count: Counter<u64>,
    start_cycle: Counter<u64>,
    end_cycle: Counter<u64>,
    cycle_duration: Histogram<f64>,
    latency: Histogram<f64>,
    time_to_first_token: Histogram<f64>,
    /// In the order of [`counts`].
    tokens: [Histogram<f64>; 4],
    tool_calls: Counter<u64>,
    tool_successes: Counter<u64>,
    tool_errors: Counter<u64>,
    tool_duration: Histogram<f64>,
}

impl Metrics {
    pub(crate) fn new(provider: &SdkMeterProvider) -> Self {
        let meter = provider.meter("strands.telemetry.metrics");
        let counter = |name: &str| meter.u64_counter(format!("strands.{name}")).with_unit("Count").build();
        let histogram = |name: &str, unit: &'static str| {
            let bounds = match unit {
                "s" => SECONDS.to_vec(),
                "ms" => SECONDS.map(|seconds| seconds * 1000.).to_vec(),
                _ => TOKENS.to_vec(),
            };
            meter.f64_histogram(format!("strands.{name}")).with_unit(unit).with_boundaries(bounds).build()
        };
        Self {
            cycle_count: counter("event_loop.cycle_count"),
            start_cycle: counter("event_loop.start_cycle"),
            end_cycle: counter("event_loop.end_cycle"),
            cycle_duration: histogram("event_loop.cycle_duration", "s"),
            latency: histogram("event_loop.latency", "ms"),
            time_to_first_token: histogram("model.time_to_first_token", "ms"),
            tokens: ["input", "output", "cache_read.input", "cache_write.input"]
                .map(|kind| histogram(&format!("event_loop.{kind}.tokens"), "token")),
            tool_calls: counter("tool.call_count"),
            tool_successes: counter("tool.success_count"),
            tool_errors: counter("tool.error_count"),
            tool_duration: histogram("tool.duration", "s"),
        }
    }

    pub(crate) fn begin_cycle(&self) {
        self.cycle_count.add(1, &[]);
        self.start_cycle.add(1, &[]);
    }

    pub(crate) fn end_cycle(&self, took: Duration) {
        self.end_cycle.add(1, &[]);
        self.cycle_duration.record(took.as_secs_f64(), &[]);
    }

    pub(crate) fn end_reply(&self, usage: &Usage, took: Duration, first_token: Option<Duration>) {
        self.latency.record(took.as_secs_f64() * 1000., &[]);
        first_token.inspect(|wait| self.time_to_first_token.record(wait.as_secs_f64() * 1000., &[]));
        for (histogram, count) in self.tokens.iter().zip(counts(usage)) {
            count.inspect(|&count| histogram.record(count as f64, &[]));
        }
    }

    pub(crate) fn end_tool(&self, name: &str, status: ToolStatus, took: Duration) {
        let labels = &[KeyValue::new("tool_name", name.to_owned())];
        self.tool_calls.add(1, labels);
        self.tool_duration.record(took.as_secs_f64(), labels);
        match status {
            ToolStatus::Success => self.tool_successes.add(1, labels),
            ToolStatus::Error => self.tool_errors.add(1, labels),
        }
    }
}

fn counts(usage: &Usage) -> [Option<u64>; 4] {
    [usage.input_tokens, usage.output_tokens, usage.cache_read_input_tokens, usage.cache_write_input_tokens]
}
