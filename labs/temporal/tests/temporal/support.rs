use std::ffi::OsString;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::Value;
use tempfile::TempDir;

/// A process that is killed when it is dropped.
pub(crate) struct Process(pub(crate) Child);

impl Drop for Process {
    fn drop(&mut self) {
        drop((self.0.kill(), self.0.wait()));
    }
}

/// A dev server on loopback ports of its own.
pub(crate) struct DevServer {
    _process: Process,
    program: OsString,
    pub(crate) address: String,
    pub(crate) home: TempDir,
}

impl DevServer {
    pub(crate) fn start() -> Option<Self> {
        let Some(program) = std::env::var_os("STRANDS_TEMPORAL_CLI") else {
            eprintln!("skipped: STRANDS_TEMPORAL_CLI does not name Temporal's CLI");
            return None;
        };
        let listeners = [(); 3].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
        let [port, http, metrics] = listeners.map(|it| it.local_addr().unwrap().port().to_string());
        let home = tempfile::tempdir().unwrap();
        let mut command = isolated(&program, home.path());
        command.args(["server", "start-dev", "--headless", "--ip", "127.0.0.1", "--log-level", "never"]);
        command.args(["--port", &port, "--http-port", &http, "--metrics-port", &metrics]);
        let process = Process(command.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        let server = Self { _process: process, program, address: format!("127.0.0.1:{port}"), home };
        wait_until("the server", || server.cli(&["workflow", "count"]).is_some());
        Some(server)
    }

    /// `program`, with nothing of the user's environment, and pointed at this server.
    pub(crate) fn command(&self, program: impl Into<OsString>) -> Command {
        let mut command = isolated(&program.into(), self.home.path());
        command.env("TEMPORAL_ADDRESS", &self.address);
        command
    }

    pub(crate) fn cli(&self, arguments: &[&str]) -> Option<String> {
        let output = self.command(&self.program).args(arguments).output().unwrap();
        output.status.success().then(|| String::from_utf8(output.stdout).unwrap())
    }

    pub(crate) fn history_bytes(&self, id: &str) -> usize {
        let described = self.cli(&["workflow", "describe", "--output", "json", "-w", id]).unwrap();
        let described: Value = serde_json::from_str(&described).unwrap();
        described["workflowExecutionInfo"]["historySizeBytes"].as_str().unwrap().parse().unwrap()
    }
}

fn isolated(program: &OsString, home: &Path) -> Command {
    let mut command = Command::new(program);
    command.env_clear().env("HOME", home).env("PATH", std::env::var_os("PATH").unwrap());
    command.env("TEMPORAL_VERSION_CHECK_DISABLED", "1").env("AWS_EC2_METADATA_DISABLED", "true");
    command
}

/// For what happens in other processes, which have no event to wait on.
#[track_caller]
pub(crate) fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let start = Instant::now();
    while !holds() {
        assert!(start.elapsed() < Duration::from_secs(120), "gave up waiting for {what}");
        std::thread::sleep(Duration::from_millis(100));
    }
}
