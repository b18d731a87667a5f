//! Spans through the console exporter, and OTLP against loopback servers. `interop` decodes what those get.

#![allow(clippy::unwrap_used)]

mod content;
mod export;
mod spans;

use std::sync::{Arc, Mutex};

use serde_json::{Value, json};
use strands_core::{Agent, AgentBuilder, Run, ToolContext, ToolError, lock, tool};
use strands_telemetry::{Options, Telemetry};
use strands_testkit::{ScriptedModel, Step};

/// The console exporter takes a plain function, so tests share its output, and tell theirs by the session's id.
static PRINTED: Mutex<Vec<Value>> = Mutex::new(Vec::new());

struct Traced {
    telemetry: Telemetry,
    run: Run,
    session: String,
}

impl Traced {
    fn new(variables: &[(&str, &str)]) -> Self {
        Self::with(variables, Options::default())
    }

    fn with(variables: &[(&str, &str)], options: Options) -> Self {
        let env = [("OTEL_TRACES_EXPORTER", "console")].iter().chain(variables).copied().collect();
        let console = |line: &str| lock(&PRINTED).push(line.parse().unwrap());
        let telemetry =
            Telemetry::start(&env, Options { console: Some(console), ..options }).unwrap().unwrap();
        let (session, mut run) = (strands_core::ToolUse::new_id(), Run::default());
        run.tracer = Some(telemetry.tracer().begin(strands_core::trace::Work::Session(&session)));
        Self { telemetry, run, session }
    }

    /// In the order in which they ended.
    fn spans(self) -> Vec<Value> {
        self.telemetry.shutdown().unwrap();
        let printed = lock(&PRINTED);
        printed.iter().filter(|span| span["attributes"]["session.id"] == self.session).cloned().collect()
    }
}

fn agent(name: &str, steps: impl IntoIterator<Item = Step>) -> AgentBuilder {
    let echo = |_: ToolContext, input: serde_json::Map<String, Value>| async move {
        match input.get("fail") {
            Some(text) => Err(ToolError::new(text.as_str().unwrap())),
            None => Ok(Value::from(input)),
        }
    };
    let builder = Agent::builder(ScriptedModel::new(steps) as Arc<_>).tool(tool("echo", "Repeats.", echo));
    AgentBuilder { name: name.into(), ..builder }
}

fn echoing(input: Value) -> Agent {
    let steps =
        [Step::call("echo", input).with_usage(10, 5), Step::text("Done, ada@example.com.").with_usage(20, 2)];
    agent("Ada", steps).system_prompt("Be brief.").build()
}

fn named<'a>(spans: &'a [Value], name: &str) -> &'a Value {
    spans.iter().find(|span| span["name"] == name).unwrap()
}

fn mail() -> Value {
    json!({"to": "ada@example.com"})
}
