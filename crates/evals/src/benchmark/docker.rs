//! Containers, through the `docker` command.

use std::ffi::OsString;
use std::path::Path;
use std::process::Stdio;

use strands_harness::Host;
use tokio::io::{AsyncBufReadExt, BufReader};
use tokio::process::{Child, Command};

use super::script::finish;
use crate::{Error, Result};

/// The container's first process. It ends with its input, so the container goes even if this process is killed.
const WAIT: &str = "echo ready; read _";

/// The `docker` command, with the user's variables.
pub(super) struct Docker {
    pub(super) env: Vec<(OsString, OsString)>,
}

/// A running container, which the engine removes once this is dropped.
pub(super) struct Container {
    pub(super) name: String,
    _client: Child,
}

impl Docker {
    pub(super) fn new(host: &Host) -> Self {
        let text = host.env.iter().map(|(name, value)| (name.into(), value.into()));
        Self { env: text.chain(host.opaque_env.clone()).collect() }
    }

    /// Fails unless an engine answers.
    pub(super) async fn check(&self) -> Result<()> {
        finish(self.command().arg("version"), "reach a Docker engine").await.map(drop)
    }

    /// Builds the Dockerfile in `context`, and gives the image's id.
    pub(super) async fn build(&self, context: &Path, network: bool) -> Result<String> {
        let mut command = self.command();
        command
            .args(["build", "--quiet"])
            .args((!network).then_some("--network=none"))
            .arg("--")
            .arg(context);
        finish(&mut command, "build the task's image").await
    }

    /// Starts `image`, which is pulled if need be. `options` are for `docker run`.
    pub(super) async fn start(&self, image: &str, options: &[String]) -> Result<Container> {
        let failed = |cause: String| Error::new(format!("cannot start the image `{image}`: {cause}"));
        let name = format!("strands-{:016x}", fastrand::u64(..));
        let mut command = self.command();
        command.args(["run", "--rm", "--interactive", "--quiet", "--name", &name, "--entrypoint", "sh"]);
        command.args(options).args(["--", image, "-c", WAIT]);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut client = command.spawn().map_err(|error| failed(error.to_string()))?;
        let mut lines = BufReader::new(client.stdout.take().expect("it was asked for")).lines();
        if let Ok(Some(_)) = lines.next_line().await {
            return Ok(Container { name, _client: client });
        }
        let output = client.wait_with_output().await.map_err(|error| failed(error.to_string()))?;
        Err(failed(String::from_utf8_lossy(&output.stderr).trim().to_owned()))
    }

    /// Copies what `directory` holds into the container.
    pub(super) async fn copy(&self, directory: &Path, container: &Container, to: &str) -> Result<()> {
        let mut command = self.command();
        command.args(["cp", "--"]).arg(directory.join(".")).arg(format!("{}:{to}", container.name));
        finish(&mut command, "copy files into the container").await.map(drop)
    }

    fn command(&self) -> Command {
        let mut command = Command::new("docker");
        // A group of its own keeps Ctrl-C from it, so that the container is not left without its client.
        command.env_clear().envs(self.env.iter().cloned()).process_group(0);
        command
    }
}
