//! One exchange with a server: the access check, the credential, and the guard.
//!
//! Invariant: a secret is added only to the copy of the request that is sent.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use strands_core::lock;
use strands_core::text::error_chain;
use strands_http::guard::{Guard, GuardError, is_public};
use strands_http::reqwest::header::{self, HeaderMap, HeaderValue};
use strands_http::reqwest::{self, Method, StatusCode, Version};
use strands_http::{Client, percent_encode};
use strands_shell_kit::{Bytes, Credential, Error, Grants, Injection, Network, Result};
use tokio::time::timeout;
use url::{Host, Url};

use super::failure;
use super::request::Request;
use crate::access::Access;
use crate::reactor::{Feed, Reactor};

const PRIVATE: &str = "a private address is reachable only through allowed_urls";

/// How connections are made.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Connection {
    pub(super) insecure: bool,
    pub(super) timeout: Option<Duration>,
}

/// A response whose body is still to come.
pub(super) struct Response {
    pub(super) status: StatusCode,
    pub(super) version: Version,
    pub(super) headers: HeaderMap,
    pub(super) body: Feed<Result<Bytes>>,
}

/// The shell's latest guard, so that one command finds the last one's connection open.
#[derive(Default)]
struct Pool(Mutex<Option<(Connection, Arc<Guard>)>>);

/// Sends a request if it is allowed. Errors may repeat what the server said, and so need redacting.
pub(super) fn send(
    grants: &Grants,
    request: &Request,
    connection: Connection,
    deadline: Option<Instant>,
    is_first: bool,
) -> Result<Response> {
    let url = &request.url;
    let Some(access) = Access::to(url, request.method.as_str(), grants) else {
        let advice = "add the URL to allowed_urls, or set network = \"public\"";
        return Err(denied(url, if is_plainly_private(url) { PRIVATE } else { advice }));
    };
    let credential = access.credential.filter(|_| is_first);
    // Servers that share an address tell their sites apart by this header.
    if request.headers.contains_key(header::HOST)
        && (grants.network != Network::Public || access.listed || credential.is_some())
    {
        return Err(denied(url, "the Host header of a granted URL cannot be changed"));
    }
    let mut outgoing = reqwest::Request::new(request.method.clone(), url.clone());
    *outgoing.headers_mut() = request.headers.clone();
    if let Some(body) = &request.body {
        outgoing.headers_mut().insert(header::CONTENT_LENGTH, body.len().into());
        *outgoing.body_mut() = Some(body.clone().into());
    }
    *outgoing.timeout_mut() = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
    if let Some(credential) = credential {
        if (connection.insecure && url.scheme() == "https") || request.method == Method::TRACE {
            return Err(denied(url, "a credential is not sent with --insecure or TRACE"));
        }
        inject(credential, &mut outgoing)?;
    }
    if crate::access::secrets_known_to(url, grants).next().is_some() {
        // A secret could not be found in a compressed reply.
        outgoing.headers_mut().insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    }

    let (reactor, guard, exempt) = (Reactor::of(grants), guard(grants, connection), access.listed);
    // The request's own timeout does not cover looking up the name.
    let limit = outgoing.timeout().copied().unwrap_or(Duration::MAX);
    let sent = reactor.run(async move { timeout(limit, guard.send_exempt_if(exempt, outgoing)).await })?;
    let mut response = sent.map_err(|_| timed_out())?.map_err(|error| explain(error, url))?;
    let (status, version) = (response.status(), response.version());
    let headers = std::mem::take(response.headers_mut());
    let body = reactor.feed(|sender| async move {
        while let Some(chunk) = response.chunk().await.transpose() {
            let failed = chunk.is_err();
            if sender.send(chunk.map_err(explain_body)).await.is_err() || failed {
                break;
            }
        }
    })?;
    Ok(Response { status, version, headers, body })
}

/// Puts the secret in the place of anything that the script sent there.
fn inject(credential: &Credential, request: &mut reqwest::Request) -> Result<()> {
    match &credential.injection {
        Injection::Bearer => {
            let value = HeaderValue::try_from(format!("Bearer {}", credential.secret.trim()));
            let mut value =
                value.map_err(|_| denied(request.url(), "its credential is not valid in a header"))?;
            value.set_sensitive(true);
            request.headers_mut().insert(header::AUTHORIZATION, value);
        }
        Injection::Query(name) => {
            let is_other = |pair: &&str| {
                url::form_urlencoded::parse(pair.as_bytes()).next().is_some_and(|(key, _)| key != *name)
            };
            let own = format!("{}={}", percent_encode(name), percent_encode(credential.secret.trim()));
            let others = request.url().query().unwrap_or_default().split('&').filter(is_other);
            let query = others.chain([own.as_str()]).collect::<Vec<_>>().join("&");
            request.url_mut().set_query(Some(&query));
        }
    }
    Ok(())
}

fn guard(grants: &Grants, connection: Connection) -> Arc<Guard> {
    let pool = grants.shared::<Pool>();
    let mut latest = lock(&pool.0);
    latest.take_if(|(made_for, _)| *made_for != connection);
    let make = || {
        let client = if connection.insecure { Client::insecure } else { Client::new };
        let guard = Guard::from(client(crate::host_env()));
        (connection, Arc::new(connection.timeout.into_iter().fold(guard, Guard::with_connect_timeout)))
    };
    latest.get_or_insert_with(make).1.clone()
}

/// Whether that can be told without looking up a name.
fn is_plainly_private(url: &Url) -> bool {
    url.host().is_some_and(|host| match host {
        Host::Ipv4(address) => !is_public(address.into()),
        Host::Ipv6(address) => !is_public(address.into()),
        Host::Domain(name) => name.trim_end_matches('.').rsplit('.').next() == Some("localhost"),
    })
}

fn denied(url: &Url, reason: &str) -> Error {
    Error::new(format_args!("access denied: {} ({reason})", url.host_str().unwrap_or_default()))
        .with_status(1)
}

fn explain(error: GuardError, url: &Url) -> Error {
    let (host, port) = (url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default());
    match error {
        // The address is left out: it would let a script map the host's network.
        GuardError::Private { .. } => denied(url, PRIVATE),
        GuardError::Resolve { .. } => failure(6, format_args!("Could not resolve host: {host}")),
        GuardError::Request(error) if error.is_timeout() => timed_out(),
        GuardError::Request(error) => match root_cause(&error) {
            cause if cause.contains("certificate") => {
                failure(60, format_args!("SSL certificate problem: {cause}"))
            }
            cause if error.is_connect() => {
                failure(7, format_args!("Failed to connect to {host} port {port}: {cause}"))
            }
            cause => failure(56, format_args!("Failure when receiving data from the peer: {cause}")),
        },
        other => Error::new(error_chain(&other)).with_status(1),
    }
}

fn explain_body(error: reqwest::Error) -> Error {
    match error.is_timeout() {
        true => timed_out(),
        false => failure(18, format_args!("Transfer ended early: {}", root_cause(&error.without_url()))),
    }
}

fn timed_out() -> Error {
    failure(28, "Operation timed out")
}

fn root_cause(error: &dyn std::error::Error) -> String {
    error.source().map_or_else(|| error.to_string(), root_cause)
}
