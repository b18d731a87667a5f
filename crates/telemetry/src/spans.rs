//! Turns an agent's work into spans and measurements.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant, SystemTime};

use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{SpanKind, SpanRef, Status, TraceContextExt, Tracer as _};
use opentelemetry::{Array, Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use opentelemetry_sdk::trace::SdkTracer;
use serde_json::{Value, json};
use strands_core::text::error_chain;
use strands_core::trace::{Done, TraceContext, Tracer, Work};
use strands_core::{
    AgentError, ModelError, Reply, StopReason, ToolResult, ToolSpec, ToolStatus, Usage, lock,
};

use crate::content::Content;
use crate::metrics::Metrics;
use crate::settings::Conventions;

const PARENT: &str = "traceparent";
const STATE: &str = "tracestate";

pub(crate) struct Shared {
    pub(crate) tracer: Option<SdkTracer>,
    pub(crate) metrics: Option<Metrics>,
    pub(crate) conventions: Conventions,
    pub(crate) content: Option<Content>,
}

pub(crate) struct Place {
    shared: Arc<Shared>,
    /// `None` at the root, where a span joins whichever one the program has made current.
    context: Option<Context>,
    session: Option<Arc<str>>,
    /// That of the nearest agent.
    invocation: Option<Arc<Mutex<Invocation>>>,
    kind: Kind,
    began: Instant,
    first_token: OnceLock<Duration>,
}

#[derive(Default)]
struct Invocation {
    usage: Usage,
    last_cycle: Option<String>,
}

enum Kind {
    Cycle,
    /// A call that the metrics count, by its tool's name.
    CountedTool(String),
    Other,
}

impl Place {
    pub(crate) fn root(shared: Shared) -> Arc<dyn Tracer> {
        Arc::new(Self::new(Arc::new(shared)))
    }

    fn new(shared: Arc<Shared>) -> Self {
        let (context, session, invocation, first_token) = Default::default();
        Self { shared, context, session, invocation, kind: Kind::Other, began: Instant::now(), first_token }
    }

    /// Starts its span, inside the one that it had.
    fn open(&mut self, work: Work<'_>, operation: &str, subject: Option<&str>) {
        let Shared { tracer: Some(tracer), conventions, .. } = &*self.shared else { return };
        let system = if conventions.latest { "gen_ai.provider.name" } else { "gen_ai.system" };
        let mut attributes = vec![
            KeyValue::new("gen_ai.operation.name", operation.to_owned()),
            KeyValue::new(system, "strands-agents"),
            KeyValue::new("gen_ai.event.start_time", timestamp(SystemTime::now())),
        ];
        attributes.extend(self.session.clone().map(|id| KeyValue::new("session.id", id)));
        let name = subject.map_or_else(|| operation.to_owned(), |subject| format!("{operation} {subject}"));
        let kind = if matches!(work, Work::Team { .. }) { SpanKind::Client } else { SpanKind::Internal };
        let outer = self.context.take().unwrap_or_else(Context::current);
        let builder = tracer.span_builder(name).with_kind(kind).with_attributes(attributes);
        self.context = Some(outer.with_span(builder.start_with_context(tracer, &outer)));
        if let Some(span) = self.span() {
            self.describe(&span, work);
            self.shared.content.iter().for_each(|content| capture(content, &span, work));
        }
    }

    /// Its span, if that is sampled and has not ended.
    fn span(&self) -> Option<SpanRef<'_>> {
        self.context.as_ref().map(TraceContextExt::span).filter(SpanRef::is_recording)
    }

    fn describe(&self, span: &SpanRef<'_>, work: Work<'_>) {
        let set = |key: &'static str, text: &str| span.set_attribute(KeyValue::new(key, text.to_owned()));
        match work {
            Work::Agent { agent, .. } => {
                let tools = agent.tool_specs();
                set("gen_ai.agent.name", agent.name());
                set("gen_ai.request.model", agent.model().id());
                if !tools.is_empty() {
                    set(
                        "gen_ai.agent.tools",
                        &Value::from_iter(tools.iter().map(|tool| &*tool.name)).to_string(),
                    );
                }
                if self.shared.conventions.tool_definitions {
                    set(
                        "gen_ai.tool.definitions",
                        &Value::from_iter(tools.iter().map(definition)).to_string(),
                    );
                }
            }
            Work::Cycle => {
                let id = span.span_context().span_id().to_string();
                set("event_loop.cycle_id", &id);
                let last =
                    self.invocation.as_ref().and_then(|invocation| lock(invocation).last_cycle.replace(id));
                last.inspect(|last| set("event_loop.parent_cycle_id", last));
            }
            Work::Model { model, .. } => set("gen_ai.request.model", model.id()),
            Work::Tool { call, spec, .. } => {
                set("gen_ai.tool.name", &call.name);
                set("gen_ai.tool.call.id", &call.id);
                if let Some(spec) = spec {
                    set("gen_ai.tool.description", &spec.description);
                    set("gen_ai.tool.json_schema", &spec.input_schema.to_string());
                }
            }
            Work::Team { .. } | Work::Remote(_) | Work::Session(_) => {}
        }
    }

    fn measure(&self, metrics: &Metrics, done: Done<'_>) {
        let took = self.began.elapsed();
        match (done, &self.kind) {
            (_, Kind::Cycle) => metrics.end_cycle(took),
            (Done::Model(Ok(reply)), _) => {
                metrics.end_reply(&reply.usage, took, self.first_token.get().copied())
            }
            (Done::Tool(result), Kind::CountedTool(name)) => metrics.end_tool(name, result.status, took),
            _ => {}
        }
    }

    fn conclude(&self, span: &SpanRef<'_>, done: Done<'_>) -> Status {
        let content = self.shared.content.as_ref();
        if let (Done::Agent(_), Some(invocation)) = (done, &self.invocation)
            && !self.shared.conventions.usage_on_model_spans_only
        {
            self.set_usage(span, &lock(invocation).usage);
        }
        match done {
            Done::Team(Ok(text)) => drop(content.inspect(|content| content.answer(span, text, "end_turn"))),
            Done::Agent(Ok(outcome)) => {
                content.inspect(|content| content.answer(span, &outcome.text, &name_of(outcome.stop_reason)));
            }
            Done::Model(Ok(reply)) => self.conclude_reply(span, reply),
            Done::Tool(result) => return self.conclude_call(span, result),
            Done::Team(Err(cause)) => return self.failure(span, "TeamError", cause),
            Done::Agent(Err(error)) => {
                return self.failure(span, &agent_error_type(error), &error_chain(error));
            }
            Done::Model(Err(error)) => return self.failure(span, &model_error_type(error), &error.message),
            Done::Left if matches!(self.kind, Kind::Cycle) => {}
            Done::Left => return Status::Unset,
        }
        Status::Ok
    }

    fn conclude_reply(&self, span: &SpanRef<'_>, reply: &Reply) {
        let reason = name_of(reply.stop_reason);
        self.set_usage(span, &reply.usage);
        self.shared.content.iter().for_each(|content| content.reply(span, &reply.content, &reason));
        let reasons = opentelemetry::Value::Array(Array::String(vec![reason.into()]));
        span.set_attribute(KeyValue::new("gen_ai.response.finish_reasons", reasons));
        let milliseconds =
            |key, time: Duration| span.set_attribute(KeyValue::new(key, time.as_millis() as i64));
        milliseconds("gen_ai.server.request.duration", self.began.elapsed());
        self.first_token.get().inspect(|&&wait| milliseconds("gen_ai.server.time_to_first_token", wait));
    }

    fn conclude_call(&self, span: &SpanRef<'_>, result: &ToolResult) -> Status {
        self.shared.content.iter().for_each(|content| content.result(span, result));
        let is_error = result.status == ToolStatus::Error;
        span.set_attribute(KeyValue::new("gen_ai.tool.status", if is_error { "error" } else { "success" }));
        if is_error { self.failure(span, "ToolError", &result.text()) } else { Status::Ok }
    }

    fn failure(&self, span: &SpanRef<'_>, kind: &str, cause: &str) -> Status {
        span.set_attribute(KeyValue::new("error.type", kind.to_owned()));
        let cause = self.shared.content.as_ref().and_then(|content| content.cause(cause));
        Status::error(cause.unwrap_or_else(|| kind.to_owned()))
    }

    fn set_usage(&self, span: &SpanRef<'_>, usage: &Usage) {
        let older = |count: Option<u64>| count.filter(|_| !self.shared.conventions.latest);
        let counts = [
            ("gen_ai.usage.input_tokens", usage.input_tokens),
            ("gen_ai.usage.prompt_tokens", usage.input_tokens),
            ("gen_ai.usage.output_tokens", usage.output_tokens),
            ("gen_ai.usage.completion_tokens", usage.output_tokens),
            ("gen_ai.usage.total_tokens", usage.total_tokens()),
            ("gen_ai.usage.cache_read.input_tokens", usage.cache_read_input_tokens),
            ("gen_ai.usage.cache_creation.input_tokens", usage.cache_write_input_tokens),
            ("gen_ai.usage.cache_read_input_tokens", older(usage.cache_read_input_tokens)),
            ("gen_ai.usage.cache_write_input_tokens", older(usage.cache_write_input_tokens)),
        ];
        let known = counts
            .into_iter()
            .filter_map(|(key, count)| Some(KeyValue::new(key, i64::try_from(count?).ok()?)));
        span.set_attributes(known);
    }
}

impl Tracer for Place {
    fn begin(&self, work: Work<'_>) -> Arc<dyn Tracer> {
        let (context, session, invocation) =
            (self.context.clone(), self.session.clone(), self.invocation.clone());
        let mut inner = Self { context, session, invocation, ..Self::new(self.shared.clone()) };
        match work {
            Work::Remote(TraceContext { parent, state }) => {
                let headers =
                    HashMap::from([(PARENT.to_owned(), parent.clone()), (STATE.to_owned(), state.clone())]);
                let remote = TraceContextPropagator::new().extract_with_context(&Context::new(), &headers);
                // The standard has a malformed header ignored.
                inner.context = Some(remote).filter(TraceContextExt::has_active_span).or(inner.context);
            }
            Work::Session(id) => inner.session = Some(id.into()),
            Work::Team { kind, .. } => inner.open(work, &format!("invoke_{kind}"), None),
            Work::Agent { agent, .. } => {
                inner.invocation = Some(Arc::default());
                inner.open(work, "invoke_agent", Some(agent.name()));
            }
            Work::Cycle => {
                inner.kind = Kind::Cycle;
                self.shared.metrics.iter().for_each(Metrics::begin_cycle);
                inner.open(work, "execute_event_loop_cycle", None);
            }
            Work::Model { .. } => inner.open(work, "chat", None),
            Work::Tool { call, spec, is_deferred } => {
                // A refused call never ran, and its name may be the model's invention.
                if spec.is_some() && !is_deferred {
                    inner.kind = Kind::CountedTool(call.name.clone());
                }
                inner.open(work, "execute_tool", Some(&call.name));
            }
        }
        Arc::new(inner)
    }

    fn hear(&self) {
        self.first_token.get_or_init(|| self.began.elapsed());
    }

    fn end(&self, done: Done<'_>) {
        if let (Done::Model(Ok(reply)), Some(invocation)) = (done, &self.invocation) {
            lock(invocation).usage += reply.usage;
        }
        self.shared.metrics.iter().for_each(|metrics| self.measure(metrics, done));
        if let Some(span) = self.span() {
            let status = self.conclude(&span, done);
            span.set_status(status);
            span.set_attribute(KeyValue::new("gen_ai.event.end_time", timestamp(SystemTime::now())));
            span.end();
        }
    }

    fn context(&self) -> Option<TraceContext> {
        let mut headers = HashMap::new();
        TraceContextPropagator::new().inject_context(self.context.as_ref()?, &mut headers);
        Some(TraceContext {
            parent: headers.remove(PARENT)?,
            state: headers.remove(STATE).unwrap_or_default(),
        })
    }
}

fn capture(content: &Content, span: &SpanRef<'_>, work: Work<'_>) {
    match work {
        Work::Team { task, .. } => content.input(span, &[task]),
        Work::Agent { agent, input } => {
            content.system(span, agent.system_prompt());
            content.input(span, &[input]);
        }
        Work::Model { system, messages, .. } => {
            content.system(span, system);
            content.news(span, messages);
        }
        Work::Tool { call, .. } => content.call(span, call),
        Work::Cycle | Work::Remote(_) | Work::Session(_) => {}
    }
}

fn definition(ToolSpec { name, description, input_schema }: &ToolSpec) -> Value {
    json!({"name": name, "description": description, "inputSchema": {"json": input_schema}, "outputSchema": null})
}

/// As Strands' Python SDK spells it.
fn name_of(reason: StopReason) -> String {
    let letters = |c: char| c.is_ascii_uppercase().then_some('_').into_iter().chain([c.to_ascii_lowercase()]);
    json!(reason).as_str().unwrap_or_default().chars().flat_map(letters).collect()
}

fn model_error_type(error: &ModelError) -> String {
    format!("Model{:?}", error.kind)
}

fn agent_error_type(error: &AgentError) -> String {
    match error {
        AgentError::Model(error) => model_error_type(error),
        AgentError::Record(_) => "SessionError".into(),
        AgentError::Change(_) | AgentError::Hook(_) => "HookError".into(),
        AgentError::Interrupt(_) => "InterruptError".into(),
        AgentError::Output { .. } => "OutputError".into(),
    }
}

pub(crate) fn timestamp(time: SystemTime) -> String {
    jiff::Timestamp::try_from(time).map(|time| format!("{time:.6}")).unwrap_or_default()
}
