//! Talks to the program in lines of JSON, as an editor or Fabric does.

use std::io::{BufRead, BufReader, Write};
use std::path::Path;
use std::process::{Child, ChildStdin, Command, Stdio};
use std::sync::mpsc;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};
use strands_testkit::{Response, Server};

use crate::support::wait_until;

pub(crate) struct Client {
    child: Child,
    input: Option<ChildStdin>,
    lines: mpsc::Receiver<String>,
    next_id: u64,
    /// Every message that has been read.
    pub(crate) seen: Vec<Value>,
    /// Gives the result for a request from the agent, or `None` to leave it open.
    pub(crate) answer: fn(&Value) -> Option<Value>,
}

/// The result that picks a permission option.
pub(crate) fn choose(option: &str) -> Option<Value> {
    Some(json!({"outcome": {"outcome": "selected", "optionId": option}}))
}

impl Client {
    pub(crate) fn start(mut command: Command) -> Self {
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("the program starts");
        let (output, (sender, lines)) =
            (BufReader::new(child.stdout.take().expect("a pipe")), mpsc::channel());
        std::thread::spawn(move || {
            output.lines().map_while(Result::ok).try_for_each(|line| sender.send(line))
        });
        Self {
            input: child.stdin.take(),
            child,
            lines,
            next_id: 0,
            seen: Vec::new(),
            answer: |_| choose("reject"),
        }
    }

    pub(crate) fn write(&mut self, line: impl ToString) {
        self.input
            .as_mut()
            .expect("it is open")
            .write_all((line.to_string() + "\n").as_bytes())
            .expect("a reader");
    }

    /// Sends a request, and returns its id.
    pub(crate) fn send(&mut self, method: &str, params: Value) -> u64 {
        self.next_id += 1;
        self.write(json!({"jsonrpc": "2.0", "id": self.next_id, "method": method, "params": params}));
        self.next_id
    }

    /// Reads until a message is `wanted`. Every line must be JSON.
    #[track_caller]
    pub(crate) fn until(&mut self, wanted: impl Fn(&Value) -> bool) -> Value {
        loop {
            let line = self.lines.recv_timeout(Duration::from_secs(60));
            let Ok(line) = line else { panic!("nothing more came after {:#}", json!(self.seen)) };
            let message: Value = serde_json::from_str(&line).expect("only protocol on standard output");
            self.seen.push(message.clone());
            if message["method"].is_string()
                && !message["id"].is_null()
                && let Some(result) = (self.answer)(&message)
            {
                self.write(json!({"jsonrpc": "2.0", "id": message["id"], "result": result}));
            }
            if wanted(&message) {
                return message;
            }
        }
    }

    /// The result of a request, or else its error's code.
    #[track_caller]
    pub(crate) fn outcome(&mut self, id: u64) -> Value {
        let is_it = |message: &Value| message["id"] == id && message["method"].is_null();
        let response = match self.seen.iter().find(|message| is_it(message)) {
            Some(response) => response.clone(),
            None => self.until(is_it),
        };
        response.get("result").unwrap_or(&response["error"]["code"]).clone()
    }

    #[track_caller]
    pub(crate) fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.outcome(id)
    }

    #[track_caller]
    pub(crate) fn open(&mut self, cwd: &Path) -> Value {
        self.call("session/new", json!({"cwd": cwd, "mcpServers": []}))["sessionId"].take()
    }

    pub(crate) fn begin(&mut self, session: &Value, text: &str) -> u64 {
        self.send("session/prompt", json!({"sessionId": session, "prompt": [{"type": "text", "text": text}]}))
    }

    #[track_caller]
    pub(crate) fn prompt(&mut self, session: &Value, text: &str) -> Value {
        let id = self.begin(session, text);
        self.outcome(id)
    }

    /// The updates of this kind so far.
    pub(crate) fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.seen.iter().map(|message| &message["params"]["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub(crate) fn said(&self, kind: &str) -> String {
        self.updates(kind).iter().filter_map(|update| update["content"]["text"].as_str()).collect()
    }

    pub(crate) fn signal(&self, signal: Signal) {
        kill_process(Pid::from_child(&self.child), signal).expect("a running program");
    }

    pub(crate) fn hang_up(&mut self) -> &mut Self {
        self.input = None;
        self
    }

    #[track_caller]
    pub(crate) fn status(&mut self) -> Option<i32> {
        wait_until("the program exits", || self.child.try_wait().expect("a child").is_some());
        self.child.wait().expect("a child").code()
    }
}

impl Drop for Client {
    fn drop(&mut self) {
        let _ = (self.child.kill(), self.child.wait());
    }
}

/// A command that runs until it is ended, and all the while holds the pipe `alive` open.
pub(crate) const LINGER: &str = "mkfifo alive; exec 3<>alive; sleep 600 & touch started; wait";

/// Waits until no process of [`LINGER`] is left.
#[track_caller]
pub(crate) fn wait_until_gone(workspace: &Path) {
    use rustix::fs::{Mode, OFlags, open};
    let opened =
        || open(workspace.join("alive"), OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty());
    wait_until("the command's processes end", || opened().err() == Some(rustix::io::Errno::NXIO));
}

/// An MCP server on streamable HTTP. Its tool `t` returns the header `x-token`.
pub(crate) fn remote_mcp() -> Server {
    Server::new(|request| {
        let message: Value = serde_json::from_slice(&request.body).unwrap_or_default();
        let result = match message["method"].as_str() {
            Some("initialize") => {
                let info = json!({"name": "far", "version": "1"});
                json!({"protocolVersion": "2025-11-25", "capabilities": {"tools": {}}, "serverInfo": info})
            }
            Some("tools/list") => json!({"tools": [{"name": "t", "inputSchema": {}}]}),
            Some("tools/call") => json!({"content": [{"type": "text", "text": request.header("x-token")}]}),
            Some(_) if message["id"].is_null() => return Response::new(202, "text/plain", ""),
            _ => return Response::new(405, "text/plain", ""),
        };
        Response::json(200, &json!({"jsonrpc": "2.0", "id": message["id"], "result": result}))
    })
}
