//! A server as a child process.
//!
//! Invariant: nothing in the server's process group outlives the connection, even if this process is killed.

use std::io;
use std::process::Stdio;
use std::sync::{Arc, Mutex, OnceLock};
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use futures_util::{StreamExt, stream};
use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use rmcp::transport::async_rw::JsonRpcMessageCodec;
use rmcp::transport::sink_stream::SinkStreamTransport;
use rustix::process::{Pid, Signal, kill_process_group, setsid, test_kill_process_group};
use strands_core::{CancellationToken, Env, lock};
use strands_http::Lines;
use tokio::io::AsyncReadExt;
use tokio::process::{Child, ChildStderr, ChildStdout, Command};
use tokio::time::{sleep, timeout};
use tokio_util::codec::FramedWrite;

use crate::{Failure, Program};

/// All that a server inherits. Any other variable may be a secret that it was not meant to see.
#[rustfmt::skip]
const INHERITED: &[&str] = &[
    "HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER",
    // Without these, `npx` and `uvx` cannot fetch a server from behind a company's proxy.
    "HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy",
    "NODE_EXTRA_CA_CERTS", "REQUESTS_CA_BUNDLE", "SSL_CERT_DIR", "SSL_CERT_FILE",
];
/// How long a server has to exit once its input is closed, and then again once it is sent SIGTERM.
const INPUT_GRACE: Duration = Duration::from_millis(500);
const TERM_GRACE: Duration = Duration::from_millis(1_500);
const STDERR_TAIL_BYTES: usize = 1_000;
/// Ends the process group `$1` when its input closes, which the kernel does however this process dies.
/// Unlike Linux's parent-death signal, it reaches grandchildren, such as the server that `npx` starts.
const WATCHDOG: &str = r#"read -r _; kill -s TERM -- "-$1" && sleep 2 && kill -s KILL -- "-$1""#;

/// A running server. Dropping it ends the server in the background.
pub(crate) struct Process {
    stop: CancellationToken,
    /// Resolves to how the server ended, once its whole group has.
    ended: Shared<BoxFuture<'static, String>>,
    stderr: Arc<Mutex<Vec<u8>>>,
    overflowed: Arc<OnceLock<()>>,
}

impl Process {
    pub(crate) fn spawn(
        program: &Program,
        env: &Env,
    ) -> Result<(Self, impl Transport<RoleClient> + use<>), Failure> {
        let mut child = start(program, env).map_err(|error| {
            Failure::Start(format!("cannot run `{}` in {}: {error}", program.command, program.cwd.display()))
        })?;
        let (stdin, stdout, errors) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let ((stdin, stdout), errors) = stdin.zip(stdout).zip(errors).expect("all three are piped");
        let group = child.id().and_then(|id| Pid::from_raw(id.cast_signed())).expect("not yet waited for");
        let watchdog =
            watchdog(group).inspect_err(|error| tracing::warn!(%error, "no watchdog for MCP server"));

        let (stop, stderr) = (CancellationToken::new(), Arc::<Mutex<Vec<u8>>>::default());
        let draining = tokio::spawn(keep_tail(errors, stderr.clone()));
        let stopped = stop.clone();
        let supervisor = tokio::spawn(async move {
            let status = supervise(&mut child, group, stopped).await;
            if let Ok(mut watchdog) = watchdog {
                drop(watchdog.kill().await);
            }
            drop(timeout(INPUT_GRACE, draining).await);
            status
        });
        let ended = supervisor.map(Result::unwrap_or_default).boxed().shared();
        let process = Self { stop, ended, stderr, overflowed: Arc::default() };

        // A daemon that left the group could hold the pipe open for ever.
        let abandoned = process.ended.clone().then(|_| sleep(TERM_GRACE));
        let input = messages(stdout, process.overflowed.clone()).take_until(abandoned).boxed();
        let output = FramedWrite::new(stdin, JsonRpcMessageCodec::<ClientJsonRpcMessage>::default());
        Ok((process, SinkStreamTransport::new(output, input)))
    }

    /// Ends the server, whose input should be closed by now, and says how it ended.
    pub(crate) async fn stop(&self) -> String {
        self.stop.cancel();
        self.ended.clone().await
    }

    /// Adds what the process can tell about a lost connection or a silence.
    pub(crate) async fn explain(&self, failure: Failure) -> Failure {
        let stderr = || match String::from_utf8_lossy(&lock(&self.stderr)).trim() {
            "" => None,
            tail => Some(format!("its stderr ends with: {tail}")),
        };
        match failure {
            Failure::Closed(_) if self.overflowed.get().is_some() => Failure::TooLarge,
            Failure::Closed(_) => {
                let status = self.stop().await;
                Failure::Closed(stderr().map_or_else(|| status.clone(), |tail| format!("{status}; {tail}")))
            }
            Failure::Timeout(limit, _) => Failure::Timeout(limit, stderr().unwrap_or_default()),
            other => other,
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.stop.cancel();
    }
}

fn start(program: &Program, env: &Env) -> io::Result<Child> {
    let mut command = Command::new(&program.command);
    command.args(&program.args).current_dir(&program.cwd).env_clear();
    command.envs(env.iter().filter(|(name, _)| INHERITED.contains(name))).envs(&program.env);
    command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    // A session of its own keeps the server off the terminal, and out of reach of Ctrl+C.
    // SAFETY: `setsid` is one system call, which neither allocates nor locks.
    unsafe { command.pre_exec(|| Ok(setsid().map(drop)?)) };
    command.spawn()
}

fn watchdog(group: Pid) -> io::Result<Child> {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", WATCHDOG, "mcp-watchdog", &group.as_raw_nonzero().to_string()]);
    command.env_clear().env("PATH", "/usr/bin:/bin").process_group(0);
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn()
}

async fn supervise(child: &mut Child, group: Pid, stop: CancellationToken) -> String {
    if stop.run_until_cancelled(child.wait()).await.is_none() {
        drop(timeout(INPUT_GRACE, child.wait()).await);
    }
    if kill_process_group(group, Signal::TERM).is_ok() {
        let emptied = async {
            drop(child.wait().await);
            while test_kill_process_group(group).is_ok() {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(TERM_GRACE, emptied).await.is_err() {
            let _ = kill_process_group(group, Signal::KILL);
        }
    }
    child.wait().await.map_or_else(|error| error.to_string(), |status| status.to_string())
}

async fn keep_tail(mut stderr: ChildStderr, tail: Arc<Mutex<Vec<u8>>>) {
    let mut chunk = vec![0; 8 << 10];
    while let Ok(length @ 1..) = stderr.read(&mut chunk).await {
        let mut tail = lock(&tail);
        tail.extend(&chunk[..length]);
        let excess = tail.len().saturating_sub(STDERR_TAIL_BYTES);
        tail.drain(..excess);
    }
}

fn messages(
    stdout: ChildStdout,
    overflowed: Arc<OnceLock<()>>,
) -> impl stream::Stream<Item = ServerJsonRpcMessage> {
    let state = (stdout, Lines::default(), vec![0; 64 << 10], overflowed);
    stream::unfold(state, |(mut stdout, mut lines, mut chunk, overflowed)| async move {
        loop {
            match lines.next_line().inspect_err(|_| *overflowed.get_or_init(|| ())).ok()? {
                Some(line) => {
                    if let Some(message) = super::decode(&String::from_utf8_lossy(line)) {
                        return Some((message, (stdout, lines, chunk, overflowed)));
                    }
                }
                None => {
                    let length = stdout.read(&mut chunk).await.ok().filter(|&length| length > 0)?;
                    lines.push(&chunk[..length]);
                }
            }
        }
    })
}
