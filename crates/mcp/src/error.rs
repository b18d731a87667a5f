//! What can go wrong with a server, in words for a person or a model.

use std::time::Duration;

use rmcp::model::ErrorData;
use rmcp::service::{ClientInitializeError, ServiceError};
use rmcp::transport::streamable_http_client::StreamableHttpError;
use rmcp::transport::{AuthError, DynamicTransportError};
use strands_core::text::{clip, error_chain};
use strands_http::reqwest;

use crate::MAX_MESSAGE_BYTES;

/// How much of a server's own explanation is passed on.
pub(crate) const MAX_DETAIL_CHARS: usize = 2_000;

/// A failure, and the server that it belongs to. It may quote the server, so escape it before display.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("MCP server `{server}` {failure}")]
pub struct Error {
    pub server: String,
    pub failure: Failure,
}

/// What a server did, as the rest of a sentence that begins with its name.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("cannot be started: {0}")]
    Start(String),
    #[error("cannot be reached: {0}")]
    Unreachable(String),
    /// With how its process ended and the last of its stderr, where there is a process.
    #[error("closed the connection{}", after_colon(.0))]
    Closed(String),
    #[error("did not answer within {0:?}{tail}", tail = after_colon(.1))]
    Timeout(Duration, String),
    #[error("answered with error {code}: {message}")]
    Rpc { code: i32, message: String },
    #[error("answered with HTTP {status}{}", after_colon(.body))]
    Http { status: u16, body: String },
    #[error("sent more than {} MiB at once", MAX_MESSAGE_BYTES >> 20)]
    TooLarge,
    #[error("broke the protocol: {0}")]
    Protocol(String),
    #[error("did not finish the task: {0}")]
    Task(String),
    #[error("needs you to sign in with `strands mcp login`")]
    SignIn,
    #[error("cannot be signed in to: {0}")]
    OAuth(String),
}

fn after_colon(detail: &str) -> String {
    if detail.is_empty() { String::new() } else { format!(": {detail}") }
}

impl Failure {
    pub(crate) fn of(self, server: &str) -> Error {
        Error { server: server.to_owned(), failure: self }
    }
}

impl From<ErrorData> for Failure {
    fn from(ErrorData { code, message, data }: ErrorData) -> Self {
        let data = data.filter(|data| !data.is_null() && data != "");
        let message = data.map_or_else(|| message.to_string(), |data| format!("{message} {data}"));
        Self::Rpc { code: code.0, message: clip(&message, MAX_DETAIL_CHARS).into() }
    }
}

impl From<ServiceError> for Failure {
    fn from(error: ServiceError) -> Self {
        match error {
            ServiceError::McpError(error) => error.into(),
            ServiceError::TransportSend(error) => error.into(),
            ServiceError::TransportClosed => Self::Closed(String::new()),
            other => Self::Protocol(other.to_string()),
        }
    }
}

impl From<ClientInitializeError> for Failure {
    fn from(error: ClientInitializeError) -> Self {
        match error {
            ClientInitializeError::JsonRpcError(error) => error.into(),
            ClientInitializeError::TransportError { error, .. } => error.into(),
            ClientInitializeError::ConnectionClosed(_) => Self::Closed(String::new()),
            ClientInitializeError::LegacyFallbackFailed { fallback, .. } => (*fallback).into(),
            other => Self::Protocol(clip(&other.to_string(), MAX_DETAIL_CHARS).into()),
        }
    }
}

impl From<DynamicTransportError> for Failure {
    fn from(DynamicTransportError { error, .. }: DynamicTransportError) -> Self {
        match (error.downcast_ref::<Self>(), error.downcast_ref::<StreamableHttpError<Self>>()) {
            (Some(failure), _) | (_, Some(StreamableHttpError::Client(failure))) => failure.clone(),
            _ => Self::Closed(error.to_string()),
        }
    }
}

impl From<reqwest::Error> for Failure {
    /// Leaves out the URL, which may hold a key.
    fn from(error: reqwest::Error) -> Self {
        Self::Unreachable(error_chain(&error.without_url()))
    }
}

impl From<strands_http::ClientError> for Failure {
    fn from(error: strands_http::ClientError) -> Self {
        Self::Unreachable(error.to_string())
    }
}

impl From<AuthError> for Failure {
    fn from(error: AuthError) -> Self {
        match error {
            AuthError::AuthorizationRequired | AuthError::TokenRefreshRejected(_) => Self::SignIn,
            other => Self::OAuth(clip(&error_chain(&other), MAX_DETAIL_CHARS).into()),
        }
    }
}
