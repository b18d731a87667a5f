//! Keeps requests that a model chose away from private addresses.
//!
//! A name is resolved once, every address is checked, and the connection goes to those same addresses, so a
//! name that changes its answer gains nothing. With a proxy the check is the same, but the proxy then
//! resolves the name for itself.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::FutureExt;
use futures_util::future::BoxFuture;
use reqwest::redirect::Policy;
use reqwest::{Request, Response};
use strands_core::lock;
use url::{Host, Origin, Url};

use crate::client::CONNECT_TIMEOUT;
use crate::{Client, ClientError};

/// Networks that are not on the public internet, with their prefix lengths.
const PRIVATE_V4: &[([u8; 4], u32)] = &[
    ([0, 0, 0, 0], 8),
    ([10, 0, 0, 0], 8),
    ([100, 64, 0, 0], 10), // Carrier NAT, overlay networks, and Alibaba's metadata.
    ([127, 0, 0, 0], 8),
    ([168, 63, 129, 16], 32), // Azure's host agent.
    ([169, 254, 0, 0], 16),
    ([172, 16, 0, 0], 12),
    ([192, 0, 0, 0], 24),
    ([192, 0, 2, 0], 24),
    ([192, 168, 0, 0], 16),
    ([198, 18, 0, 0], 15),
    ([198, 51, 100, 0], 24),
    ([203, 0, 113, 0], 24),
    ([224, 0, 0, 0], 3), // Multicast, reserved and broadcast.
];

type Resolver = dyn Fn(String) -> BoxFuture<'static, io::Result<Vec<IpAddr>>> + Send + Sync;

/// An HTTP client that reaches only public addresses.
///
/// It follows no redirect: the caller sends the next request, which is checked like the first.
pub struct Guard {
    client: Client,
    resolver: Arc<Resolver>,
    allowed: Vec<Origin>,
    connect_timeout: Duration,
    /// The pool of the latest request, and the name and addresses that it is tied to.
    latest: Mutex<Option<(String, Vec<IpAddr>, reqwest::Client)>>,
}

/// Why a request was not made, or failed.
#[derive(Debug, thiserror::Error)]
pub enum GuardError {
    #[error("only http and https URLs can be fetched")]
    Scheme,
    #[error("{address} is not a public address")]
    Private { address: IpAddr },
    #[error("cannot resolve `{host}`")]
    Resolve { host: String, source: io::Error },
    #[error(transparent)]
    Client(#[from] ClientError),
    #[error(transparent)]
    Request(reqwest::Error),
}

impl From<Client> for Guard {
    /// A guard with the client's TLS and proxy settings, and the system's resolver.
    fn from(client: Client) -> Self {
        let resolver = Arc::new(|host| system_lookup(host).boxed());
        Self {
            client,
            resolver,
            allowed: Vec::new(),
            connect_timeout: CONNECT_TIMEOUT,
            latest: Mutex::default(),
        }
    }
}

impl Guard {
    /// Replaces the system's resolver.
    pub fn with_resolver<F>(self, resolve: impl Fn(String) -> F + Send + Sync + 'static) -> Self
    where
        F: Future<Output = io::Result<Vec<IpAddr>>> + Send + 'static,
    {
        Self { resolver: Arc::new(move |host| resolve(host).boxed()), ..self }
    }

    /// Bounds the time to connect, with the TLS handshake.
    pub fn with_connect_timeout(self, connect_timeout: Duration) -> Self {
        Self { connect_timeout, ..self }
    }

    /// Exempts the scheme, host and port of `url`, whatever its address.
    pub fn allow(mut self, url: &Url) -> Self {
        self.allowed.push(url.origin());
        self
    }

    /// Checks where a request would go, and sends it there.
    pub async fn send(&self, request: Request) -> Result<Response, GuardError> {
        let exempt = self.allowed.contains(&request.url().origin());
        self.send_exempt_if(exempt, request).await
    }

    /// As [`Guard::send`], for a caller with its own rules on which requests may go to any address.
    pub async fn send_exempt_if(&self, exempt: bool, request: Request) -> Result<Response, GuardError> {
        let url = request.url();
        let host =
            url.host().filter(|_| matches!(url.scheme(), "http" | "https")).ok_or(GuardError::Scheme)?;
        let addresses = match host {
            Host::Ipv4(address) => vec![address.into()],
            Host::Ipv6(address) => vec![address.into()],
            Host::Domain(name) => self.resolve(name).await?,
        };
        if let Some(&address) = addresses.iter().find(|&&address| !is_public(address))
            && !exempt
        {
            return Err(GuardError::Private { address });
        }
        let pool = self.pool(host.to_string(), addresses)?;
        pool.execute(request).await.map_err(|error| GuardError::Request(error.without_url()))
    }

    async fn resolve(&self, name: &str) -> Result<Vec<IpAddr>, GuardError> {
        let source = match (self.resolver)(name.to_owned()).await {
            Ok(addresses) if !addresses.is_empty() => return Ok(addresses),
            Ok(_) => io::Error::other("it has no address"),
            Err(error) => error,
        };
        Err(GuardError::Resolve { host: name.to_owned(), source })
    }

    /// A pool in which `host` means `addresses` and nothing else.
    fn pool(&self, host: String, addresses: Vec<IpAddr>) -> Result<reqwest::Client, GuardError> {
        let mut latest = lock(&self.latest);
        if let Some((name, pinned, pool)) = &*latest
            && *name == host
            && pinned.iter().all(|address| addresses.contains(address))
        {
            return Ok(pool.clone());
        }
        // Port 0 stands for the port of the URL.
        let sockets: Vec<_> = addresses.iter().map(|&address| SocketAddr::new(address, 0)).collect();
        let builder = self.client.builder()?.redirect(Policy::none()).resolve_to_addrs(&host, &sockets);
        let pool = builder.connect_timeout(self.connect_timeout).build().map_err(GuardError::Request)?;
        *latest = Some((host, addresses, pool.clone()));
        Ok(pool)
    }
}

/// Whether an address is on the public internet, rather than private, loopback, link-local or reserved.
pub fn is_public(address: IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => is_public_v4(address.to_bits()),
        IpAddr::V6(address) => is_public_v6(address),
    }
}

fn is_public_v4(bits: u32) -> bool {
    let within = |&(network, length): &([u8; 4], u32)| {
        (bits ^ Ipv4Addr::from(network).to_bits()).leading_zeros() >= length
    };
    !PRIVATE_V4.iter().any(within)
}

fn is_public_v6(address: Ipv6Addr) -> bool {
    match address.segments() {
        // Mapped, NAT64 and 6to4 addresses lead to the IPv4 address inside them.
        [0, 0, 0, 0, 0, 0xffff, high, low]
        | [0x64, 0xff9b, 0, 0, 0, 0, high, low]
        | [0x2002, high, low, ..] => is_public_v4(u32::from(high) << 16 | u32::from(low)),
        // Teredo and other protocol assignments, and documentation.
        [0x2001, ..0x200 | 0xdb8, ..] | [0x3fff, ..0x1000, ..] => false,
        [first, ..] => (0x2000..0x4000).contains(&first),
    }
}

async fn system_lookup(host: String) -> io::Result<Vec<IpAddr>> {
    // These names mean this machine (RFC 6761), though not every resolver knows it.
    if host.trim_end_matches('.').ends_with(".localhost") {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    Ok(tokio::net::lookup_host((host, 0)).await?.map(|socket| socket.ip()).collect())
}
