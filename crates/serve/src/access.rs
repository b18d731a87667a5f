//! Who may call: the token, and the refusal of web pages.

use std::net::IpAddr;
use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, HeaderValue, Method, StatusCode, header};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use strands_core::BoxError;
use strands_http::sha256_hex;
use url::{Host, Url};

use crate::Options;
use crate::http::{header_text, refusal};
use crate::server::Shared;

const MIN_TOKEN_BYTES: usize = 16;

/// How callers are authenticated.
#[derive(Clone, PartialEq, Eq)]
pub enum Auth {
    /// They are not, so the server listens only on loopback and answers only to a local `Host`.
    Loopback,
    /// They send this token, as `Authorization: Bearer`.
    Bearer(String),
    /// A gateway in front authenticates them, and nothing else can reach the port.
    Gateway,
}

impl Auth {
    /// Whether a server may listen on this address.
    pub fn permits(&self, address: IpAddr) -> bool {
        *self != Self::Loopback || address.to_canonical().is_loopback()
    }
}

pub(crate) fn check(options: &Options) -> Result<(), BoxError> {
    if let Auth::Bearer(token) = &options.auth
        && (token.len() < MIN_TOKEN_BYTES || !token.bytes().all(|byte| byte.is_ascii_graphic()))
    {
        return Err(format!("the token must be {MIN_TOKEN_BYTES} or more ASCII characters, no spaces").into());
    }
    let mut urls = options.allowed_origins.iter().chain(&options.public_url);
    match urls.find(|url| !matches!(url.scheme(), "http" | "https")) {
        Some(url) => Err(format!("`{url}` does not start with http:// or https://").into()),
        None => Ok(()),
    }
}

pub(crate) async fn guard(State(server): State<Arc<Shared>>, request: Request, next: Next) -> Response {
    let (options, headers) = (&server.options, request.headers());
    let origin = headers.get(header::ORIGIN).cloned();
    let is_allowed = |origin: &HeaderValue| {
        options.allowed_origins.iter().any(|allowed| *origin == allowed.origin().ascii_serialization())
    };
    if origin.as_ref().is_some_and(|origin| !is_allowed(origin)) {
        return refusal(StatusCode::FORBIDDEN, "requests from this web page's origin are not allowed");
    }
    // A page can point its own name at this machine, and a browser then takes the server for that page's.
    if options.auth == Auth::Loopback && !names_this_machine(&request, options) {
        return refusal(StatusCode::FORBIDDEN, "the `Host` is neither local nor that of the public URL");
    }
    let mut response = if origin.is_some() && request.method() == Method::OPTIONS {
        let mut response = StatusCode::NO_CONTENT.into_response();
        if let Some(wanted) = headers.get(header::ACCESS_CONTROL_REQUEST_HEADERS) {
            response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_HEADERS, wanted.clone());
        }
        response
    } else if is_card(&request) || has_token(headers, &options.auth) {
        next.run(request).await
    } else {
        let refused = refusal(StatusCode::UNAUTHORIZED, "send the token as `Authorization: Bearer TOKEN`");
        ([(header::WWW_AUTHENTICATE, "Bearer")], refused).into_response()
    };
    if let Some(origin) = origin {
        response.headers_mut().insert(header::ACCESS_CONTROL_ALLOW_ORIGIN, origin);
        response.headers_mut().append(header::VARY, HeaderValue::from_static("origin"));
    }
    response
}

/// The server's address as the client wrote it.
pub(crate) fn requested_url(request: &Request) -> Option<Url> {
    let authority = request.uri().authority().map(|authority| authority.as_str());
    let host = header_text(request.headers(), "host").or(authority)?;
    Url::parse(&format!("http://{host}/")).ok()
}

/// The card is how a client learns that it needs a token.
fn is_card(request: &Request) -> bool {
    request.uri().path() == "/.well-known/agent-card.json"
}

fn names_this_machine(request: &Request, options: &Options) -> bool {
    let Some(url) = requested_url(request) else { return false };
    let is_local = match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    };
    is_local || options.public_url.as_ref().is_some_and(|public| public.host() == url.host())
}

fn has_token(headers: &HeaderMap, auth: &Auth) -> bool {
    let Auth::Bearer(token) = auth else { return true };
    let given = header_text(headers, "authorization").and_then(|value| value.split_once(' '));
    // Digests are compared, so that the time taken tells nothing of the token.
    given.is_some_and(|(scheme, given)| {
        scheme.eq_ignore_ascii_case("bearer") && sha256_hex(given.trim()) == sha256_hex(token)
    })
}
