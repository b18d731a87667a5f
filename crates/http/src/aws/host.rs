//! What the credential providers need of this machine: variables, files, HTTP, programs, time and hashes.

use std::fmt;
use std::process::Stdio;
use std::time::Duration;

use bytes::Bytes;
use reqsign_core::crypto::CryptoProvider;
use reqsign_core::{
    CommandExecute, CommandOutput, Context, Error, FileRead, HttpSend, Result, Sleep, StaticEnv,
};
use ring::{digest, hmac};
use strands_core::Env;
use strands_core::text::error_chain;

use crate::Client;

/// A metadata service is next door or not there at all.
const LOCAL_CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
const LOCAL_TIMEOUT: Duration = Duration::from_secs(5);
const REMOTE_TIMEOUT: Duration = Duration::from_secs(30);
/// Long enough for a person to approve a sign-in in a browser.
const PROCESS_TIMEOUT: Duration = Duration::from_secs(300);

pub(super) fn context(env: &Env, client: Client) -> Context {
    let host = Host { env: env.clone(), client };
    Context::new()
        .with_env(variables(env, None))
        .with_file_read(host.clone())
        .with_http_send(host.clone())
        .with_command_execute(host.clone())
        .with_sleep(host.clone())
        .with_crypto(host)
}

/// The AWS variables that are set. With `region`, STS has one even where the user named none.
pub(super) fn variables(env: &Env, region: Option<&str>) -> StaticEnv {
    let set = env.iter().filter(|(name, value)| name.starts_with("AWS_") && !value.trim().is_empty());
    let all = set.chain(region.map(|region| ("AWS_REGION", region)));
    StaticEnv {
        home_dir: env.get("HOME").or_else(|| env.get("USERPROFILE")).map(Into::into),
        envs: all.map(|(name, value)| (name.to_owned(), value.trim().to_owned())).collect(),
    }
}

#[derive(Clone)]
struct Host {
    env: Env,
    client: Client,
}

impl fmt::Debug for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Host")
    }
}

impl FileRead for Host {
    /// These files are small, and reading them in place lets settings be loaded outside a runtime.
    async fn file_read(&self, path: &str) -> Result<Vec<u8>> {
        std::fs::read(path).map_err(|error| Error::config_invalid(format!("cannot read `{path}`: {error}")))
    }
}

impl HttpSend for Host {
    async fn http_send(&self, request: http::Request<Bytes>) -> Result<http::Response<Bytes>> {
        let unusable = |error: crate::ClientError| Error::config_invalid(error.to_string());
        // The URL may hold a token.
        let failed =
            |error: reqwest::Error| Error::unexpected(error_chain(&error.without_url())).set_retryable(true);
        let mut request = reqwest::Request::try_from(request).map_err(failed)?;
        let is_local = request.url().scheme() == "http";
        *request.timeout_mut() = Some(if is_local { LOCAL_TIMEOUT } else { REMOTE_TIMEOUT });
        let client = if is_local {
            // Only container and instance metadata use plain HTTP, and a proxy must not see it.
            let builder = self.client.builder().map_err(unusable)?;
            builder.no_proxy().connect_timeout(LOCAL_CONNECT_TIMEOUT).build().map_err(failed)?
        } else {
            self.client.shared().map_err(unusable)?.clone()
        };
        let response = client.execute(request).await.map_err(failed)?;
        let (status, headers) = (response.status(), response.headers().clone());
        let mut whole = http::Response::new(response.bytes().await.map_err(failed)?);
        (*whole.status_mut(), *whole.headers_mut()) = (status, headers);
        Ok(whole)
    }
}

impl CommandExecute for Host {
    async fn command_execute(&self, program: &str, args: &[&str]) -> Result<CommandOutput> {
        let mut command = tokio::process::Command::new(program);
        command.args(args).env_clear().envs(self.env.iter()).stdin(Stdio::null()).kill_on_drop(true);
        let output = tokio::time::timeout(PROCESS_TIMEOUT, command.output())
            .await
            .map_err(|_| Error::unexpected(format!("`{program}` gave no answer in {PROCESS_TIMEOUT:?}")))?
            .map_err(|error| Error::command_unavailable(format!("cannot run `{program}`: {error}")))?;
        Ok(CommandOutput {
            status: output.status.code().unwrap_or(-1),
            stdout: output.stdout,
            stderr: output.stderr,
        })
    }
}

impl Sleep for Host {
    async fn sleep(&self, duration: Duration) -> Result<()> {
        tokio::time::sleep(duration).await;
        Ok(())
    }
}

impl CryptoProvider for Host {
    fn sha1(&self, input: &[u8]) -> Result<[u8; 20]> {
        array(digest::digest(&digest::SHA1_FOR_LEGACY_USE_ONLY, input))
    }

    fn sha256(&self, input: &[u8]) -> Result<[u8; 32]> {
        array(digest::digest(&digest::SHA256, input))
    }

    fn hmac_sha1(&self, key: &[u8], input: &[u8]) -> Result<[u8; 20]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, key), input))
    }

    fn hmac_sha256(&self, key: &[u8], input: &[u8]) -> Result<[u8; 32]> {
        array(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA256, key), input))
    }
}

fn array<const N: usize>(hash: impl AsRef<[u8]>) -> Result<[u8; N]> {
    Ok(hash.as_ref().try_into().expect("a hash has its algorithm's length"))
}
