//! The `programmatic_tool_caller` tool: a Python script that calls the agent's other tools.
//!
//! Invariant: the worker can do nothing but ask, and every call that it asks for passes the gate.

mod protocol;
mod values;
mod worker;

use std::collections::BTreeMap;
use std::os::unix::process::ExitStatusExt;
use std::path::PathBuf;
use std::process::Stdio;
use std::time::Duration;

use async_trait::async_trait;
use futures_util::StreamExt;
use futures_util::future::BoxFuture;
use futures_util::stream::FuturesUnordered;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use strands_core::text::clip;
use strands_core::{Access, ResultBlock, Tool, ToolContext, ToolError, ToolOutput, ToolResult, ToolStatus};
use strands_http::Lines;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::{Child, Command};

use self::protocol::{Answer, COMPUTE_SECONDS, Job, MEMORY_BYTES, Report, WORKER_ARGUMENT, line};
pub use self::worker::run_code_worker_if_asked;
use crate::builtin::Builtin;
use crate::capture::{Capture, Live};

const NAME: &str = "programmatic_tool_caller";
const DESCRIPTION: &str = "Run Python that calls your other tools, to loop or filter in one step: \
    `r = await shell(command=\"ls\"); print(r[\"output\"])`. Only printed text returns. Keyword arguments; JSON \
    results arrive parsed; failures raise RuntimeError. Imports: asyncio (gather), json, re, math, \
    collections, itertools. No files, network, yield, match, del or inheritance.";

const CANCELLED: &str = "Cancelled while it ran.";

const MAX_AT_ONCE: usize = 10;
const MAX_OUTPUT_BYTES: usize = 200_000;
const MAX_TRACEBACK_BYTES: usize = 8_000;

/// How scripts run.
#[derive(Debug, Clone)]
pub struct CodeOptions {
    /// The tools that a script may call. `None` is all of the agent's.
    pub allowed_tools: Option<Vec<String>>,
    /// The limit on a script's whole time, its tool calls included. `None` sets no limit.
    pub timeout: Option<Duration>,
    /// An executable whose `main` starts with [`run_code_worker_if_asked`], usually the running one.
    pub worker: PathBuf,
}

/// Runs a script in a worker process. What it prints is the result.
pub fn programmatic_tool_caller(options: CodeOptions) -> impl Tool + 'static {
    let description = match &options.allowed_tools {
        Some(names) => format!("{DESCRIPTION} Callable tools: {}.", names.join(", ")),
        None => DESCRIPTION.to_owned(),
    };
    Code(options).named(NAME, description)
}

struct Code(CodeOptions);

#[derive(Deserialize, JsonSchema)]
struct Input {
    code: String,
}

#[async_trait]
impl Builtin for Code {
    type Input = Input;

    const HANDLES_CANCEL: bool = true;

    fn access(&self, _input: Input) -> Access {
        Access::Internal
    }

    async fn call(&self, mut cx: ToolContext, input: Input) -> Result<ToolOutput, ToolError> {
        // A token of its own lets the script's end stop its calls without stopping the turn.
        cx.run.cancel = cx.run.cancel.child_token();
        let _stop_calls = cx.run.cancel.clone().drop_guard();
        let job = Job { code: input.code, functions: self.0.functions(&cx) };
        let mut worker = self.0.spawn()?;
        let mut session = Session {
            cx: &cx,
            running: FuturesUnordered::new(),
            output: Capture::new(MAX_OUTPUT_BYTES),
            live: Live::default(),
        };
        let timeout = self.0.timeout.unwrap_or(Duration::MAX);
        let outcome = tokio::select! {
            biased;
            () = cx.run.cancel.cancelled() => Err(CANCELLED.to_owned()),
            () = tokio::time::sleep(timeout) => Err(format!("Timed out after {} seconds.", timeout.as_secs_f64())),
            outcome = session.serve(&mut worker, &job) => outcome.unwrap_or_else(|ToolError(why)| Err(why)),
        };
        cx.run.cancel.cancel();
        // It has nothing more to say, and may already have gone.
        let _ = worker.start_kill();
        Ok(session.finish(outcome).await)
    }
}

impl CodeOptions {
    /// The tool behind each function name. A name that could mean two tools means neither.
    fn functions(&self, cx: &ToolContext) -> BTreeMap<String, String> {
        let allowed = |name: &&String| self.allowed_tools.as_ref().is_none_or(|names| names.contains(name));
        let mut candidates = BTreeMap::<String, Vec<&String>>::new();
        for name in
            cx.tools().iter().map(|tool| &tool.spec().name).filter(|name| *name != NAME).filter(allowed)
        {
            candidates.entry(name.replace(|c: char| !c.is_alphanumeric(), "_")).or_default().push(name);
        }
        let choose = |(function, tools): (String, Vec<&String>)| {
            let tool = tools.iter().find(|tool| tools.len() == 1 || ***tool == function)?;
            Some((function, (*tool).clone()))
        };
        candidates.into_iter().filter_map(choose).collect()
    }

    fn spawn(&self) -> Result<Child, ToolError> {
        let mut command = Command::new(&self.worker);
        // A group of its own keeps the terminal's Ctrl-C from it: a cancel comes through the agent.
        command.arg(WORKER_ARGUMENT).env_clear().process_group(0).kill_on_drop(true);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let failed =
            |error| ToolError(format!("cannot start the worker `{}`: {error}", self.worker.display()));
        command.spawn().map_err(failed)
    }
}

/// The agent's side of one script.
struct Session<'a> {
    cx: &'a ToolContext,
    running: FuturesUnordered<BoxFuture<'a, Answer>>,
    output: Capture,
    live: Live,
}

impl Session<'_> {
    /// Answers the worker until its script ends. The inner error says why the script failed.
    async fn serve(&mut self, worker: &mut Child, job: &Job) -> Result<Result<(), String>, ToolError> {
        let (mut stdin, mut stdout) = worker.stdin.take().zip(worker.stdout.take()).expect("both are piped");
        // A write fails only if the worker has died, which reading will show.
        let _ = stdin.write_all(&line(job)).await;
        let (mut lines, mut chunk) = (Lines::default(), Vec::with_capacity(64 * 1024));
        let too_long = |_| ToolError::new("A tool's input was over 64 MiB.");
        loop {
            while self.running.len() < MAX_AT_ONCE
                && let Some(report) = lines.next_line().map_err(too_long)?
            {
                let unreadable = |_| ToolError::new("The worker does not speak the code protocol.");
                match serde_json::from_slice(report).map_err(unreadable)? {
                    Report::Printed(text) => self.show(&text),
                    Report::Call { id, tool, input } => self.start(job, id, tool, input)?,
                    Report::Finished(outcome) => return Ok(outcome),
                }
            }
            tokio::select! {
                Some(answer) = self.running.next() => {
                    // A cancel ends the script; it must not reach it as a failed call.
                    if self.cx.run.cancel.is_cancelled() {
                        return Ok(Err(CANCELLED.to_owned()));
                    }
                    let _ = stdin.write_all(&line(&answer)).await;
                }
                read = stdout.read_buf(&mut chunk), if self.running.len() < MAX_AT_ONCE => {
                    if read? == 0 {
                        return Ok(Err(cause_of_death(worker).await?));
                    }
                    lines.push(&chunk);
                    chunk.clear();
                }
            }
        }
    }

    fn start(&mut self, job: &Job, id: u32, tool: String, input: Value) -> Result<(), ToolError> {
        // The worker runs a model's code, so it is not trusted to keep to the list.
        if !job.functions.values().any(|allowed| *allowed == tool) {
            return Err(ToolError(format!("`{tool}` cannot be called from code.")));
        }
        let cx = self.cx;
        self.running
            .push(Box::pin(async move { Answer { id, result: value_of(cx.call_tool(&tool, input).await) } }));
        Ok(())
    }

    fn show(&mut self, text: &str) {
        self.output.push(text.as_bytes());
        self.live.push(text.as_bytes()).into_iter().for_each(|text| self.cx.progress(text));
    }

    async fn finish(self, outcome: Result<(), String>) -> ToolOutput {
        // The calls have been cancelled, and must get to end their commands and report.
        self.running.count().await;
        self.live.finish().into_iter().for_each(|text| self.cx.progress(text));
        let mut text = self.output.into_text();
        let Err(why) = outcome else { return text.into() };
        let mut traceback = Capture::new(MAX_TRACEBACK_BYTES);
        traceback.push(why.as_bytes());
        if !text.is_empty() && !text.ends_with('\n') {
            text.push('\n');
        }
        ToolOutput { status: ToolStatus::Error, ..(text + &traceback.into_text()).into() }
    }
}

/// What a script gets from a call: data where the result is JSON, and otherwise its text.
fn value_of(mut result: ToolResult) -> Result<Value, String> {
    let value = match (result.status, result.content.as_mut_slice()) {
        (ToolStatus::Error, _) => return Err(result.text()),
        (_, [ResultBlock::Json(value)]) => Some(value.take()),
        (_, [ResultBlock::Text(text)]) if text.starts_with(['{', '[']) => serde_json::from_str(text).ok(),
        (_, [ResultBlock::Image(_) | ResultBlock::Document(_)]) => {
            return Err("its result is an image or document, which only a direct call can show".into());
        }
        _ => None,
    };
    let value = value.unwrap_or_else(|| result.text().into());
    Ok(if values::fits(&value, 0) { value } else { value.to_string().into() })
}

async fn cause_of_death(worker: &mut Child) -> Result<String, ToolError> {
    let mut said = Vec::new();
    worker.stderr.take().expect("it is piped").take(4_096).read_to_end(&mut said).await?;
    let (said, status) = (String::from_utf8_lossy(&said), worker.wait().await?);
    Ok(if said.contains("memory allocation") {
        format!("MemoryError: the script needed over {} MiB", MEMORY_BYTES >> 20)
    } else if said.contains("overflowed its stack") {
        "RecursionError: the script nests too deeply".to_owned()
    } else if status.signal() == Some(libc::SIGXCPU) {
        format!("TimeoutError: the script computed for over {COMPUTE_SECONDS} seconds")
    } else {
        format!("The worker ended early ({status}). {}", clip(said.trim(), 500)).trim_end().to_owned()
    })
}
