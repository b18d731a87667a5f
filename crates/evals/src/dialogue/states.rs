//! Looks at the environment after a run, through the agent's own sandbox.

use std::io::{self, ErrorKind, Read};
use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use strands_core::Sandbox;
use strands_core::sandbox::{Command, Exit};

use crate::{Context, Error, NamedState, Result};

const COMMAND_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_FILE_BYTES: u64 = 1 << 20;

/// The states that evaluators want. One of another kind is left out.
pub(super) async fn capture(sandbox: Option<Arc<dyn Sandbox>>, cx: &Context) -> Result<Vec<NamedState>> {
    let mut states = Vec::new();
    for name in &cx.states {
        let state = match (name.split_once(':'), &sandbox) {
            (Some(("file", path)), Some(sandbox)) => file(&**sandbox, path.trim()).await,
            (Some(("command", script)), Some(sandbox)) => command(&**sandbox, script, cx).await,
            (Some(("file" | "command", _)), None) => {
                Err(io::Error::other("this agent's sandbox is out of reach"))
            }
            _ => continue,
        };
        let state =
            state.map_err(|error| Error::new(format!("cannot capture the state `{name}`: {error}")))?;
        states.push(NamedState { name: name.clone(), state });
    }
    Ok(states)
}

async fn file(sandbox: &dyn Sandbox, path: &str) -> io::Result<Value> {
    let file = match sandbox.open(path.as_ref()).await {
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
            return Ok(Value::Null);
        }
        file => file?,
    };
    if file.size > MAX_FILE_BYTES {
        return Err(io::Error::other("it is larger than 1 MiB; check it with a `command:` state"));
    }
    let read = move || {
        let mut bytes = Vec::new();
        file.reader.take(MAX_FILE_BYTES).read_to_end(&mut bytes)?;
        Ok(String::from_utf8_lossy(&bytes).into())
    };
    tokio::task::spawn_blocking(read).await?
}

async fn command(sandbox: &dyn Sandbox, script: &str, cx: &Context) -> io::Result<Value> {
    let command = Command { script, timeout: COMMAND_TIMEOUT, cancel: &cx.run.cancel, unconfined: false };
    Ok(match sandbox.execute(command, &mut |_, _| {}).await? {
        Exit::Code(code) => code.into(),
        Exit::TimedOut | Exit::Cancelled => "timed out".into(),
    })
}
