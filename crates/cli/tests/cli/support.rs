//! A home, a workspace and a scripted Chat Completions server for each test.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::{Value, json};
use strands_testkit::{Request, Response, Server};
use tempfile::TempDir;

pub(crate) struct World {
    pub(crate) home: PathBuf,
    pub(crate) workspace: PathBuf,
    /// The parent of both.
    pub(crate) root: PathBuf,
    _directory: TempDir,
}

/// A finished run.
#[derive(Debug)]
pub(crate) struct Ran {
    pub(crate) status: i32,
    pub(crate) stdout: String,
    pub(crate) stderr: String,
}

impl World {
    pub(crate) fn new() -> Self {
        let directory = tempfile::tempdir().expect("a temporary directory");
        let root = directory.path().canonicalize().expect("it exists");
        let [home, workspace, _] = ["home", "workspace", "tmp"].map(|name| {
            fs::create_dir(root.join(name)).expect("a new directory");
            root.join(name)
        });
        Self { home, workspace, root, _directory: directory }
    }

    /// Writes a file, and its parents. A relative path starts at the workspace.
    pub(crate) fn write(&self, path: impl AsRef<Path>, content: impl AsRef<[u8]>) {
        let path = self.workspace.join(path);
        fs::create_dir_all(path.parent().expect("a file has a parent")).expect("its parents");
        fs::write(path, content).expect("a writable file");
    }

    #[track_caller]
    pub(crate) fn read(&self, path: impl AsRef<Path>) -> String {
        fs::read_to_string(self.workspace.join(path)).expect("a text file")
    }

    /// Writes the user's configuration.
    pub(crate) fn config(&self, config: impl ToString) {
        self.write(self.home.join(".strands/cli/config.json"), config.to_string());
    }

    /// The program with a clean environment and no arguments.
    pub(crate) fn bare(&self) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_strands"));
        command.current_dir(&self.workspace).env_clear().stdin(Stdio::null());
        command.env("PATH", std::env::var_os("PATH").unwrap_or_default()).env("HOME", &self.home);
        command.env("TMPDIR", self.root.join("tmp")).env("AWS_EC2_METADATA_DISABLED", "true");
        command
    }

    /// The program with `model` behind it. Memory is off unless `args` turn it on, since its calls would
    /// use up the script, and retries are quick.
    pub(crate) fn command(&self, model: &Server, args: &[&str]) -> Command {
        let mut command = self.bare();
        command.env("LITELLM_BASE_URL", model.url()).args(["--model", "litellm/test", "--memory", "off"]);
        command.args(["--set", "agentConfig.retry.initialDelayMs=1"]).args(args);
        command
    }

    pub(crate) fn run(&self, model: &Server, args: &[&str]) -> Ran {
        finish(&mut self.command(model, args))
    }
}

impl Ran {
    /// The run, which must have succeeded.
    #[track_caller]
    pub(crate) fn ok(self) -> Self {
        assert_eq!(self.status, 0, "{self:#?}");
        self
    }

    /// Checks for a failure with one `error:` line that holds `cause`, and one `hint:` line.
    #[track_caller]
    pub(crate) fn failed_with(self, cause: &str) -> Self {
        let lines =
            |label: &str| self.stderr.lines().filter(|line| line.starts_with(label)).collect::<Vec<_>>();
        let named = matches!(lines("error: ")[..], [line] if line.contains(cause));
        assert!(self.status == 1 && named && lines("hint: ").len() == 1, "expected `{cause}` in {self:#?}");
        self
    }
}

pub(crate) fn finish(command: &mut Command) -> Ran {
    let output = command.output().expect("the program starts");
    let text = |bytes| String::from_utf8(bytes).expect("UTF-8 output");
    Ran {
        status: output.status.code().unwrap_or(-1),
        stdout: text(output.stdout),
        stderr: text(output.stderr),
    }
}

/// A reply that is only text.
pub(crate) fn say(text: &str) -> Response {
    reply(json!({"content": text}), "stop")
}

/// A reply that calls one tool.
pub(crate) fn call(name: &str, input: Value) -> Response {
    calls([(name, input)])
}

/// A reply that runs one command.
pub(crate) fn shell(command: &str) -> Response {
    call("shell", json!({"command": command}))
}

/// A reply that calls several tools.
pub(crate) fn calls<'a>(calls: impl IntoIterator<Item = (&'a str, Value)>) -> Response {
    let call = |(index, (name, input)): (usize, (&str, Value))| {
        let function = json!({"name": name, "arguments": input.to_string()});
        json!({"index": index, "id": format!("call_{index}"), "type": "function", "function": function})
    };
    reply(json!({"tool_calls": calls.into_iter().enumerate().map(call).collect::<Value>()}), "tool_calls")
}

/// A reply of one delta, which used 10 tokens in and 5 out.
pub(crate) fn reply(delta: Value, finish_reason: &str) -> Response {
    Response::sse([
        json!({"choices": [{"index": 0, "delta": delta}]}).to_string(),
        json!({"choices": [{"index": 0, "delta": {}, "finish_reason": finish_reason}]}).to_string(),
        json!({"choices": [], "usage": {"prompt_tokens": 10, "completion_tokens": 5}}).to_string(),
        "[DONE]".to_owned(),
    ])
}

/// The text of each message with this role in a request, less the reminders that come before a prompt.
pub(crate) fn texts(request: &Request, role: &str) -> Vec<String> {
    let own = |text: String| match text.rsplit_once("</system-reminder>") {
        Some((_, prompt)) if text.starts_with("<system-reminder>") => prompt.trim_start().to_owned(),
        _ => text,
    };
    whole_texts(request, role).into_iter().map(own).collect()
}

/// What the harness told the model in a request, besides the system prompt.
pub(crate) fn reminders(request: &Request) -> Vec<String> {
    let text = whole_texts(request, "user").concat();
    let bodies = text.split("<system-reminder>\n").filter_map(|rest| rest.split_once("\n</system-reminder>"));
    bodies.map(|(body, _)| body.to_owned()).collect()
}

fn whole_texts(request: &Request, role: &str) -> Vec<String> {
    let text = |content: &Value| match content {
        Value::Array(parts) => {
            parts.iter().filter_map(|part| part["text"].as_str()).collect::<Vec<_>>().join("\n")
        }
        other => other.as_str().unwrap_or_default().to_owned(),
    };
    let body = request.json();
    let messages = body["messages"].as_array().into_iter().flatten();
    messages.filter(|message| message["role"] == role).map(|message| text(&message["content"])).collect()
}

/// The tool results in the last request that `model` got.
#[track_caller]
pub(crate) fn results(model: &Server) -> Vec<String> {
    texts(model.requests().last().expect("a request"), "tool")
}

/// The names of the tools that a request offers.
pub(crate) fn tool_names(request: &Request) -> Vec<String> {
    let body = request.json();
    let names =
        body["tools"].as_array().into_iter().flatten().filter_map(|tool| tool["function"]["name"].as_str());
    names.map(String::from).collect()
}

/// Polls for something that only the file system or the process table shows.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(60);
    while !holds() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}
