//! The [`Sandbox`] of a running container or of another machine.
//!
//! Connections are kept and used again, so a step costs one round trip. Files have connections of their own,
//! where no output of a stray process can be taken for content.

mod connection;
mod target;

use std::ffi::OsString;
use std::io::{self, Cursor, ErrorKind};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::time::Duration;

use async_trait::async_trait;
use connection::{Answer, Connection, quote};
use rustix::io::Errno;
use strands_core::lock;
use strands_core::sandbox::{Command, Exit, OpenFile, OutputSink, Sandbox};
pub use target::Remote;
use tokio::task::JoinSet;
use tokio::time::timeout;

use crate::launcher::{Feed, check_script};
use crate::links;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long the other end has to stop a command, which takes a second if that ignores `TERM`.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_FILE_BYTES: usize = 64 << 20;

/// Runs commands and file operations through `docker exec` or `ssh`, as whatever user those log in as.
///
/// Dropping it, like the death of this process, ends the commands that it started. [`Command::unconfined`]
/// has no effect. [`Sandbox::resolve`] follows no link, since it cannot wait for the other end.
pub struct RemoteSandbox {
    remote: Remote,
    env: Vec<(OsString, OsString)>,
    workspace: PathBuf,
    platform: String,
    for_commands: Pool,
    for_files: Pool,
    /// The connections of commands that left a process running.
    lingering: Mutex<JoinSet<()>>,
}

type Pool = Mutex<Vec<Connection>>;

impl RemoteSandbox {
    /// Connects, and finds the workspace. `env` is for the local `docker` or `ssh`, and is not passed on.
    pub async fn connect(remote: Remote, env: Vec<(OsString, OsString)>) -> io::Result<Self> {
        let (mut first, second) = (Connection::start(&remote, &env)?, Connection::start(&remote, &env)?);
        let greeting = greet(&mut first, remote.directory.as_deref().unwrap_or(".").as_bytes()).await?;
        let mut lines = greeting.strip_suffix(b"\n").unwrap_or_default().splitn(2, |&byte| byte == b'\n');
        let platform = String::from_utf8_lossy(lines.next().unwrap_or_default()).into_owned();
        let workspace = PathBuf::from(OsString::from_vec(lines.next().unwrap_or_default().to_vec()));
        if !workspace.is_absolute() {
            return Err(io::Error::other("its shell did not name a working directory"));
        }
        let (for_files, for_commands) = (vec![first].into(), vec![second].into());
        Ok(Self { remote, env, workspace, platform, for_commands, for_files, lingering: Mutex::default() })
    }

    /// What `uname -s` says there.
    pub fn platform(&self) -> &str {
        &self.platform
    }

    /// What a model needs to know to write commands for it.
    pub fn description(&self) -> String {
        format!("It runs on {}, not on the user's machine, and so do the file tools.", self.remote)
    }

    /// As [`Sandbox::execute`], with more variables and with input, which is given a final newline.
    pub async fn execute_fed(
        &self,
        command: Command<'_>,
        feed: Feed,
        sink: OutputSink<'_>,
    ) -> io::Result<Exit> {
        let request = self.run_request(command.script, &feed)?;
        let mut started = None;
        let running = async {
            let connection = started.insert(self.take(&self.for_commands).await?);
            connection.request(&request).await?;
            connection.answer(sink).await
        };
        let exit = tokio::select! {
            biased;
            () = command.cancel.cancelled() => Ok(Exit::Cancelled),
            () = tokio::time::sleep(command.timeout) => Ok(Exit::TimedOut),
            status = running => status.map(Exit::Code),
        };
        let Some(mut connection) = started else { return exit };
        if !matches!(exit, Ok(Exit::Code(_))) {
            connection.hang_up();
            let stopped = async {
                let _ = connection.answer(sink).await;
                connection.drain().await;
            };
            let _ = timeout(STOP_TIMEOUT, stopped).await;
        }
        let mut pool = lock(&self.for_commands);
        if connection.is_usable() {
            pool.push(connection);
        } else if matches!(exit, Ok(Exit::Code(_))) {
            let mut lingering = lock(&self.lingering);
            while lingering.try_join_next().is_some() {}
            lingering.spawn(async move { connection.drain().await });
        }
        // The next one connects while the model thinks.
        if pool.is_empty() {
            pool.extend(Connection::start(&self.remote, &self.env));
        }
        exit.map_err(|error| {
            io::Error::new(error.kind(), format!("lost {} while the command ran: {error}", self.remote))
        })
    }

    fn run_request(&self, script: &str, feed: &Feed) -> io::Result<Vec<u8>> {
        let mut whole = Vec::new();
        for (name, value) in &feed.variables {
            whole.extend([b"export ", &quote(format!("{name}={value}").as_bytes())[..], b"; "].concat());
        }
        whole.extend(script.as_bytes());
        check_script(&whole)?;
        if feed.input.contains(&0) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "its input holds a NUL byte"));
        }
        let (end, input) = (format!("END{:032x}", fastrand::u128(..)), &feed.input[..]);
        let input = match input.strip_suffix(b"\n").unwrap_or(input) {
            _ if input.is_empty() => b"</dev/null".to_vec(),
            lines => [format!("<<'{end}'\n").as_bytes(), lines, b"\n", end.as_bytes()].concat(),
        };
        // Again each time, since a command may have replaced the directory.
        let workspace = quote(self.workspace.as_os_str().as_bytes());
        let words: [&[u8]; 7] = [
            b"if ! cd ",
            &workspace,
            b" 2>&4; then finish 1; else run ",
            &quote(&whole),
            b" 5",
            &input,
            b"\nfi",
        ];
        Ok(words.concat())
    }

    async fn take(&self, pool: &Pool) -> io::Result<Connection> {
        let kept = std::iter::from_fn(|| lock(pool).pop()).find_map(|mut it| it.is_usable().then_some(it));
        let mut connection = kept.map_or_else(|| Connection::start(&self.remote, &self.env), Ok)?;
        if !connection.is_ready {
            greet(&mut connection, b"/")
                .await
                .map_err(|error| io::Error::other(format!("cannot reach {}: {error}", self.remote)))?;
        }
        Ok(connection)
    }

    /// Calls `get`, or with content `put`.
    async fn transfer(&self, path: &Path, content: Option<&[u8]>) -> io::Result<Vec<u8>> {
        let path = self.resolve(path)?.into_os_string().into_vec();
        if path.contains(&0) {
            return Err(io::Error::new(ErrorKind::InvalidInput, "the path holds a NUL byte"));
        }
        let (function, size) = content.map_or((b"get ", MAX_FILE_BYTES), |content| (b"put ", content.len()));
        let mut connection = self.take(&self.for_files).await?;
        connection.request(&[function, &quote(&path)[..], format!(" {size}").as_bytes()].concat()).await?;
        let mut answer = connection.collect(MAX_FILE_BYTES).await?;
        if let (Some(content), 0) = (content, answer.status) {
            // If it stops reading, its answer tells why.
            let _ = connection.write(content).await;
            answer = connection.collect(0).await?;
        }
        if connection.is_usable() {
            lock(&self.for_files).push(connection);
        }
        if answer.status == 0 { Ok(answer.output) } else { Err(file_error(answer)) }
    }
}

#[async_trait]
impl Sandbox for RemoteSandbox {
    fn workspace(&self) -> &Path {
        &self.workspace
    }

    fn confinement(&self) -> Option<String> {
        None
    }

    async fn execute(&self, command: Command<'_>, sink: OutputSink<'_>) -> io::Result<Exit> {
        self.execute_fed(command, Feed { input: Vec::new(), variables: Vec::new() }, sink).await
    }

    async fn open(&self, path: &Path) -> io::Result<OpenFile> {
        let content = self.transfer(path, None).await?;
        Ok(OpenFile { size: content.len() as u64, reader: Box::new(Cursor::new(content)) })
    }

    async fn write_file(&self, path: &Path, content: Vec<u8>) -> io::Result<()> {
        self.transfer(path, Some(&content)).await.map(drop)
    }

    fn resolve(&self, path: &Path) -> io::Result<PathBuf> {
        links::resolve_from(self.workspace.clone(), path, |_| Err(Errno::INVAL.into()))
    }
}

async fn greet(connection: &mut Connection, directory: &[u8]) -> io::Result<Vec<u8>> {
    timeout(CONNECT_TIMEOUT, connection.greet(directory)).await.map_err(|_| {
        io::Error::new(ErrorKind::TimedOut, format!("no answer in {} seconds", CONNECT_TIMEOUT.as_secs()))
    })?
}

fn file_error(Answer { status, complaint, .. }: Answer) -> io::Error {
    match status {
        100 => Errno::NOENT.into(),
        101 => Errno::ISDIR.into(),
        102 => io::Error::new(ErrorKind::InvalidInput, "not a regular file"),
        103 => Errno::ACCESS.into(),
        104 => io::Error::other(format!("it is over {} MiB; use the shell", MAX_FILE_BYTES >> 20)),
        _ if complaint.is_empty() => io::Error::other(format!("the transfer ended with status {status}")),
        _ => io::Error::other(complaint),
    }
}
