//! The one HTTP client. Nothing is built until the first request.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use reqwest::redirect::{Action, Attempt, Policy};
use reqwest::{ClientBuilder, NoProxy, Proxy};
use strands_core::Env;
use strands_core::text::error_chain;

use crate::tls;

pub(crate) const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_REDIRECTS: usize = 5;
/// A proxy cannot reach this machine's own servers.
const NEVER_PROXIED: &str = "localhost,127.0.0.0/8,::1";

/// A connection pool with its TLS and proxy settings. Clones share it.
///
/// Redirects are followed only within one origin, so that no header or body reaches another host. A
/// redirect elsewhere comes back as the response.
#[derive(Clone)]
pub struct Client(Arc<Shared>);

struct Shared {
    env: Env,
    trusts_all: bool,
    tls: OnceLock<rustls::ClientConfig>,
    client: OnceLock<Result<reqwest::Client, ClientError>>,
}

/// Why there is no client.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum ClientError {
    /// The value is left out, since it may hold a password.
    #[error("`{variable}` is not the URL of an HTTP or HTTPS proxy")]
    Proxy { variable: &'static str },
    #[error("cannot set up the HTTP client: {0}")]
    Build(String),
}

impl Client {
    /// A client that takes its proxies and extra certificate authorities from `env`.
    pub fn new(env: Env) -> Self {
        Self::trusting(env, false)
    }

    /// A client that accepts any certificate, as `curl -k` does.
    pub fn insecure(env: Env) -> Self {
        Self::trusting(env, true)
    }

    fn trusting(env: Env, trusts_all: bool) -> Self {
        Self(Arc::new(Shared { env, trusts_all, tls: OnceLock::new(), client: OnceLock::new() }))
    }

    /// The shared pool.
    pub fn shared(&self) -> Result<&reqwest::Client, ClientError> {
        let build = || self.builder()?.build().map_err(|error| ClientError::Build(error_chain(&error)));
        self.0.client.get_or_init(build).as_ref().map_err(Clone::clone)
    }

    /// The same settings, for a caller that needs a pool with its own resolver or redirect policy.
    pub fn builder(&self) -> Result<ClientBuilder, ClientError> {
        self.builder_with(self.tls())
    }

    /// As [`Client::builder`], for requests that upgrade to a WebSocket, which HTTP/2 cannot do.
    pub fn http1_builder(&self) -> Result<ClientBuilder, ClientError> {
        let mut tls = self.tls();
        tls.alpn_protocols.retain(|protocol| protocol != b"h2");
        Ok(self.builder_with(tls)?.http1_only())
    }

    fn tls(&self) -> rustls::ClientConfig {
        self.0.tls.get_or_init(|| tls::config(self.0.env.clone(), self.0.trusts_all)).clone()
    }

    fn builder_with(&self, tls: rustls::ClientConfig) -> Result<ClientBuilder, ClientError> {
        let builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .user_agent(concat!("strands-rs/", env!("CARGO_PKG_VERSION")))
            .connect_timeout(CONNECT_TIMEOUT)
            .redirect(Policy::custom(within_origin))
            .referer(false)
            .no_proxy();
        Ok(self.proxies()?.into_iter().fold(builder, ClientBuilder::proxy))
    }

    fn proxies(&self) -> Result<Vec<Proxy>, ClientError> {
        let first_set = |names: &[&'static str]| {
            names.iter().find_map(|&name| Some((name, self.0.env.get(name)?.trim())))
        };
        let exempt = first_set(&["no_proxy", "NO_PROXY"]).map_or("", |(_, hosts)| hosts);
        if exempt == "*" {
            return Ok(Vec::new());
        }
        let exempt = NoProxy::from_string(&format!("{NEVER_PROXIED},{exempt}"));
        let proxy = |[lower, upper]: [&'static str; 2], make: fn(String) -> reqwest::Result<Proxy>| {
            let (variable, url) = first_set(&[lower, upper, "all_proxy", "ALL_PROXY"])?;
            Some(match make(url.to_owned()) {
                Ok(proxy) => Ok(proxy.no_proxy(exempt.clone())),
                Err(_) => Err(ClientError::Proxy { variable }),
            })
        };
        let http = proxy(["http_proxy", "HTTP_PROXY"], Proxy::http);
        http.into_iter().chain(proxy(["https_proxy", "HTTPS_PROXY"], Proxy::https)).collect()
    }
}

fn within_origin(attempt: Attempt<'_>) -> Action {
    let visited = attempt.previous();
    if visited.len() <= MAX_REDIRECTS && visited.iter().all(|url| url.origin() == attempt.url().origin()) {
        attempt.follow()
    } else {
        attempt.stop()
    }
}
