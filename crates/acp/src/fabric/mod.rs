//! NeMo Fabric's adapter contract: one process holds one conversation, and answers `start`, `invoke` and `stop`.

mod config;

use std::collections::VecDeque;
use std::time::{Duration, SystemTime};

use config::Plan;
use serde_json::{Value, json};
use strands_core::{Block, Event, Spend};
use strands_harness::{Command, Controller, Error, Host, TurnReport, Update, Updates};
use tempfile::TempDir;

use crate::Connection;
use crate::lines::{BadLine, Lines};
use crate::rpc::known;
use crate::session::stop_reason;

/// For an invocation that has no deadline.
const DEFAULT_TIME: Duration = Duration::from_secs(300);
const DETAILED_USAGE: &str = "nemo_fabric.detailed_token_usage.v1";

/// Serves one runtime until it is stopped or the connection ends. Of `host`, only the program, the temporary
/// directory and a few variables reach the agent.
pub async fn serve_fabric(host: Host, connection: Connection) {
    let warn = connection.warn;
    let (lines, backlog) = (Lines::open(connection), VecDeque::new());
    let mut adapter = Adapter { host, lines, backlog, warn, runtime: None, stop_asked: false };
    while !adapter.stop_asked {
        let line = match adapter.backlog.pop_front() {
            None => adapter.lines.next().await,
            waiting => waiting,
        };
        match line {
            Some(Ok(request)) => adapter.answer(&request).await,
            Some(Err(bad)) => adapter.reply(&Value::Null, Err(Failure::new("invalid_request", bad))),
            None => break,
        }
    }
    if let Some(runtime) = &mut adapter.runtime {
        runtime.close().await;
    }
    // Removes the temporary home.
    adapter.runtime = None;
    if adapter.stop_asked {
        adapter.reply(&"stop".into(), Ok(Value::Null));
    }
    adapter.lines.close().await;
}

struct Adapter {
    host: Host,
    lines: Lines,
    /// What came during an invocation.
    backlog: VecDeque<Result<Value, BadLine>>,
    warn: fn(&str),
    runtime: Option<Runtime>,
    stop_asked: bool,
}

struct Runtime {
    id: String,
    controller: Controller,
    updates: Updates,
    invocations_left: u32,
    /// False once a deadline has ended the conversation.
    is_open: bool,
    _home: TempDir,
}

struct Failure {
    code: &'static str,
    message: String,
}

impl Adapter {
    async fn answer(&mut self, request: &Value) {
        let (operation, payload) = (&request["operation"], &request["payload"]);
        let outcome = match operation.as_str() {
            Some("start") => self.start(payload).await,
            Some("invoke") => self.invoke(payload).await,
            Some("stop") => return self.stop_asked = true,
            _ => Err(Failure::new("unsupported_operation", "the operations are start, invoke and stop")),
        };
        self.reply(operation, outcome);
    }

    fn reply(&self, operation: &Value, outcome: Result<Value, Failure>) {
        let outcome = match outcome {
            Ok(output) => json!({"status": "succeeded", "output": output}),
            Err(Failure { code, message }) => {
                let stage = if operation == "start" { "start" } else { "invoke" };
                json!({"status": "failed", "error": {"stage": stage, "code": code, "message": message}})
            }
        };
        self.lines.output.send(&json!({"operation": operation, "outcome": outcome}));
    }

    async fn start(&mut self, payload: &Value) -> Result<Value, Failure> {
        if self.runtime.is_some() {
            return Err(Failure::new("already_started", "this process already has a runtime"));
        }
        let plan = Plan::new(payload, &self.host).map_err(|error| Failure::of("invalid_config", error))?;
        let Plan { runtime_id: id, setup, max_invocations, home } = plan;
        let started = self.lines.ended.run_until_cancelled(Controller::start(setup)).await;
        let started = started.unwrap_or_else(|| Err(Error::new("the adapter was stopped")));
        let (controller, updates) = started.map_err(|error| Failure::of("start_failed", error))?;
        self.runtime = Some(Runtime {
            id,
            controller,
            updates,
            invocations_left: max_invocations,
            is_open: true,
            _home: home,
        });
        Ok(Value::Null)
    }

    async fn invoke(&mut self, payload: &Value) -> Result<Value, Failure> {
        let context = &payload["runtime_context"];
        let runtime = self.runtime.as_mut().filter(|runtime| context["runtime_id"] == runtime.id);
        let runtime =
            runtime.ok_or(Failure::new("unknown_runtime", "no such runtime has been started here"))?;
        let time = context["deadline_millis"].as_u64().map_or(DEFAULT_TIME, |deadline| {
            Duration::from_millis(deadline)
                .saturating_sub(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
        });
        let input = match runtime.admit(&payload["request"]["input"], time) {
            Ok(input) => input,
            Err(failure) => return Ok(failure.result("failed")),
        };
        runtime.controller.send(Command::Prompt(vec![input]));

        let mut deadline = std::pin::pin!(tokio::time::sleep(time));
        let mut timed_out = false;
        let report = loop {
            tokio::select! {
                update = runtime.updates.recv() => match update {
                    Some(Update::TurnEnded(report)) => break report,
                    Some(Update::Event(Event::Warning { text })) => (self.warn)(&text),
                    Some(Update::Closed) | None => break TurnReport::failed(Error::new("the runtime was stopped")),
                    Some(_) => {}
                },
                () = &mut deadline, if runtime.is_open => {
                    timed_out = true;
                    runtime.begin_closing();
                }
                line = self.lines.next(), if runtime.is_open => match line {
                    Some(line) => {
                        if line.as_ref().is_ok_and(|request| request["operation"] == "stop") {
                            runtime.begin_closing();
                        }
                        self.backlog.push_back(line);
                    }
                    None => runtime.begin_closing(),
                },
            }
        };
        if !runtime.is_open {
            runtime.close().await;
        }
        Ok(result(&report, timed_out, &runtime.id))
    }
}

impl Runtime {
    /// Counts the invocation, or says why it is not dispatched.
    fn admit(&mut self, input: &Value, time: Duration) -> Result<Block, Failure> {
        let (code, message) = match input.as_str().filter(|text| !text.trim().is_empty()) {
            _ if !self.is_open => ("session_ended", "this conversation has ended; start a new runtime"),
            _ if self.invocations_left == 0 => {
                ("invocation_limit", "this conversation has reached `max_invocations`; start a new runtime")
            }
            _ if time.is_zero() => {
                ("deadline_exceeded", "the deadline had passed before the invocation began")
            }
            None => ("invalid_input", "the input must be text, and not empty"),
            Some(text) => {
                self.invocations_left -= 1;
                return Ok(text.into());
            }
        };
        Err(Failure::new(code, message))
    }

    fn begin_closing(&mut self) {
        self.is_open = false;
        self.controller.send(Command::Close);
    }

    /// Returns once its commands and MCP servers have been ended. It can be called again.
    async fn close(&mut self) {
        self.begin_closing();
        while self.updates.recv().await.is_some_and(|update| !matches!(update, Update::Closed)) {}
        self.updates.close();
    }
}

impl Failure {
    fn new(code: &'static str, message: impl ToString) -> Self {
        Self { code, message: message.to_string() }
    }

    /// Hints speak of flags, which Fabric's users do not have.
    fn of(code: &'static str, error: Error) -> Self {
        Self::new(code, error.message)
    }

    /// An invocation that did not succeed, in a runtime that still answers.
    fn result(self, status: &str) -> Value {
        json!({"status": status, "output": null, "error": {"code": self.code, "message": self.message}})
    }
}

fn result(report: &TurnReport, timed_out: bool, session_id: &str) -> Value {
    let reason = report.outcome.as_ref().ok().map(|outcome| stop_reason(outcome.stop_reason));
    let mut result = match (reason, report.answer()) {
        _ if timed_out => {
            Failure::new("deadline_exceeded", "the deadline passed, which ends the conversation")
                .result("failed")
        }
        (Some("end_turn"), Ok(text)) => json!({"status": "succeeded", "output": {"response": text}}),
        (Some("cancelled"), _) => Failure::new("cancelled", "the runtime was stopped").result("cancelled"),
        (Some("end_turn"), Err(error)) => Failure::of("empty_response", error).result("failed"),
        (Some(reason), Ok(text)) => Failure::new(reason, text).result("failed"),
        (reason, Err(error)) => Failure::of(reason.unwrap_or("model_error"), error).result("failed"),
        (None, Ok(text)) => Failure::new("model_error", text).result("failed"),
    };
    if let Some(usage) = usage(report.spend) {
        result["usage"] = usage;
    }
    result["extensions"] = known(json!({"session_id": session_id, "stop_reason": reason}));
    result
}

fn usage(Spend { usage, .. }: Spend) -> Option<Value> {
    usage.total_tokens()?;
    let mut common = known(json!({
        "input_tokens": usage.input_tokens,
        "cached_input_tokens": usage.cache_read_input_tokens,
        "input_tokens_include_cache": usage.input_tokens.map(|_| true),
        "output_tokens": usage.output_tokens,
    }));
    let mut detailed = common.clone();
    detailed["cache_write_input_tokens"] = usage.cache_write_input_tokens.into();
    detailed["output_tokens_include_reasoning"] = usage.output_tokens.map(|_| true).into();
    common["total_tokens"] = usage.input_tokens.and(usage.output_tokens).and(usage.total_tokens()).into();
    common["extensions"] = json!({DETAILED_USAGE: known(detailed)});
    Some(known(common))
}
