//! The `shell` tool.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;
use strands_core::sandbox::{Command, Exit, Stream};
use strands_core::{Access, Tool, ToolContext, ToolError, ToolOutput, ToolStatus};

use crate::builtin::{Builtin, result_limit};
use crate::capture::{Capture, Live};

/// The parameter with which a model asks to run a command unconfined. The tool obeys it whenever it is in the
/// input, so the gate must have a person's consent first.
pub const OUTSIDE_SANDBOX: &str = "outside_sandbox";

/// What the tool says of itself, unless it is given another text.
pub const SHELL_DESCRIPTION: &str =
    "Run a command in a fresh shell in the workspace. No stdin; cd and variables do not carry over.";
const DEFAULT_SECONDS: f64 = 120.0;
const MAX_SECONDS: f64 = 86_400.0;

/// How programs report what a sandbox refuses, in lower case.
const REFUSALS: &[&str] = &[
    "permission denied",
    "operation not permitted",
    "read-only file system",
    "network is unreachable",
    "could not resolve",
    "couldn't resolve",
    "failure in name resolution",
    "name or service not known",
    "nodename nor servname",
    "failed to lookup address",
    "no such host",
    "connection refused",
    "failed to connect",
    "getaddrinfo",
    "eacces",
    "eperm",
    "erofs",
];

/// Runs a command in the sandbox. `description` replaces the tool's own.
///
/// `confinement` is what [`Sandbox::confinement`](strands_core::Sandbox::confinement) returns. With it, the
/// model is offered [`OUTSIDE_SANDBOX`], and is told the limits when a command seems to have met one.
pub fn shell(description: Option<String>, confinement: Option<String>) -> impl Tool + 'static {
    let confined = confinement.is_some();
    let mut tool =
        Shell { confinement }.named("shell", description.unwrap_or_else(|| SHELL_DESCRIPTION.into()));
    if !confined {
        tool.spec.input_schema.edit_properties(|properties| drop(properties.shift_remove(OUTSIDE_SANDBOX)));
    }
    tool
}

struct Shell {
    confinement: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Input {
    command: String,
    /// Seconds, default 120
    timeout: Option<f64>,
    /// Only if the sandbox blocked it; asks the user
    outside_sandbox: Option<bool>,
}

impl Input {
    fn unconfined(&self) -> bool {
        self.outside_sandbox == Some(true)
    }
}

#[async_trait]
impl Builtin for Shell {
    type Input = Input;

    const HANDLES_CANCEL: bool = true;

    fn access(&self, input: Input) -> Access {
        Access::Command { unconfined: input.unconfined(), script: input.command }
    }

    async fn call(&self, cx: ToolContext, input: Input) -> Result<ToolOutput, ToolError> {
        let seconds = input.timeout.unwrap_or(DEFAULT_SECONDS).min(MAX_SECONDS);
        if seconds <= 0.0 {
            return Err(ToolError::new("`timeout` must be more than 0 seconds"));
        }
        let command = Command {
            script: &input.command,
            timeout: Duration::from_secs_f64(seconds),
            cancel: &cx.run.cancel,
            unconfined: input.unconfined(),
        };
        let show = |text: Option<String>| text.into_iter().for_each(|text| cx.progress(text));
        let mut streams = [(); 2].map(|()| (Capture::new(result_limit(&cx) / 2), Live::default()));
        let mut sink = |stream, chunk: &[u8]| {
            let (capture, live) = &mut streams[usize::from(stream == Stream::Stderr)];
            capture.push(chunk);
            show(live.push(chunk));
        };
        let exit = cx.sandbox()?.execute(command, &mut sink).await?;
        let [output, error] = streams.map(|(capture, live)| {
            show(live.finish());
            capture.into_text()
        });

        let (status, code, note) = match exit {
            Exit::Code(code) if code == 0 || input.unconfined() => (ToolStatus::Success, code, None),
            Exit::Code(code) => (ToolStatus::Success, code, self.explain_refusal([&error, &output])),
            Exit::TimedOut => (ToolStatus::Error, 124, Some(format!("Timed out after {seconds} seconds."))),
            Exit::Cancelled => (ToolStatus::Error, 130, Some("Cancelled while it ran.".into())),
        };
        let mut result = json!({ "output": output, "error": error, "exit_code": code });
        if let Some(note) = note {
            result["note"] = note.into();
        }
        Ok(ToolOutput { status, ..result.into() })
    }
}

impl Shell {
    fn explain_refusal(&self, outputs: [&str; 2]) -> Option<String> {
        let limits = self.confinement.as_ref()?;
        let refused = |text: String| REFUSALS.iter().any(|phrase| text.contains(phrase));
        outputs.into_iter().map(str::to_ascii_lowercase).any(refused).then(|| {
            format!(
                "The sandbox may have blocked this. {limits} If the task needs more, call again with \
                 `{OUTSIDE_SANDBOX}: true`, and the user will decide."
            )
        })
    }
}
