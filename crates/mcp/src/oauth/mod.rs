//! OAuth for remote servers. rmcp does the discovery and the grants; this decides when, and keeps the result.
//!
//! A token is used until the server refuses it, so a start with a good token makes no extra request.

mod login;

use std::sync::Arc;
use std::time::Duration;

use rmcp::transport::auth::{OAuthClientConfig, WWWAuthenticateParams};
use rmcp::transport::{
    AuthorizationManager, ClientCredentialsConfig, CredentialStore, InMemoryCredentialStore, OAuthHttpClient,
    OAuthHttpClientFuture, OAuthHttpRequest, StoredCredentials,
};
use serde::{Deserialize, Serialize};
use strands_http::reqwest::{self, redirect::Policy};
use tokio::sync::Mutex;
use url::Url;

pub use self::login::{Login, logout};
use crate::transport::endpoint::{body, is_event_stream};
use strands_http::sha256_hex;

use crate::{Failure, Host, Remote};

const FORMAT_VERSION: u32 = 1;
const REQUEST_TIMEOUT: Duration = Duration::from_secs(30);

/// The token of one server.
pub(crate) struct Authorizer {
    remote: Remote,
    host: Host,
    /// Held while a token is renewed, so that requests refused together renew it once.
    grant: Mutex<Grant>,
}

/// What is stored for one server.
#[derive(Default, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
struct Grant {
    version: u32,
    credentials: Option<StoredCredentials>,
    /// Set where registration gave one. A configured secret is never stored.
    client_secret: Option<String>,
    /// Scopes that the server has demanded, for the next sign-in to ask for.
    wanted_scopes: Vec<String>,
}

impl Authorizer {
    pub(crate) async fn load(remote: &Remote, host: &Host) -> Result<Self, Failure> {
        let mut authorizer = Self { remote: remote.clone(), host: host.clone(), grant: Mutex::default() };
        if !remote.auth.client_credentials {
            authorizer.grant = Mutex::new(authorizer.read().await?.unwrap_or_default());
        }
        Ok(authorizer)
    }

    pub(crate) async fn token(&self) -> Option<String> {
        self.grant.lock().await.token()
    }

    /// Whether the user has configured a client or signed in.
    pub(crate) async fn is_set_up(&self) -> bool {
        self.remote.auth.client_id.is_some() || self.token().await.is_some()
    }

    /// Gets a token to replace `refused`. `challenge` is the server's `WWW-Authenticate` header.
    pub(crate) async fn renew(
        &self,
        refused: Option<&str>,
        challenge: Option<&str>,
    ) -> Result<String, Failure> {
        let mut grant = self.grant.lock().await;
        let auth = &self.remote.auth;
        // Another process may have signed in, or used up the refresh token.
        if !auth.client_credentials {
            *grant = self.read().await?.unwrap_or_default();
        }
        if let Some(token) = grant.token().filter(|token| Some(token.as_str()) != refused) {
            return Ok(token);
        }
        let demand = challenge.map(|header| WWWAuthenticateParams::parse(header, &self.remote.url));
        let scope = demand.as_ref().and_then(|demand| demand.scope.as_deref()).unwrap_or_default();
        let needs_more = demand.as_ref().is_some_and(WWWAuthenticateParams::is_insufficient_scope);
        if needs_more {
            grant.wanted_scopes = union(&grant.wanted_scopes, scope.split_whitespace());
        }

        if auth.client_credentials {
            let (mut manager, store) = self.discover(challenge).await?;
            let config = ClientCredentialsConfig::ClientSecret {
                client_id: auth.client_id.clone().unwrap_or_default(),
                client_secret: auth.client_secret.clone().unwrap_or_default(),
                scopes: self.scopes(&manager, &grant).await,
                resource: Some(self.remote.url[..url::Position::AfterPath].to_owned()),
            };
            manager.configure_client_credentials(&config)?;
            manager.exchange_client_credentials(&config).await?;
            grant.credentials = store.load().await?;
        } else if needs_more {
            self.write(&mut grant).await?;
            return Err(Failure::SignIn);
        } else {
            let credentials = grant.credentials.clone().ok_or(Failure::SignIn)?;
            let (mut manager, store) = self.discover(challenge).await?;
            let mut client = OAuthClientConfig::new(&credentials.client_id, self.remote.url.as_str());
            client.client_secret = grant.client_secret.clone().or_else(|| auth.client_secret.clone());
            manager.configure_client(client)?;
            store.save(credentials).await?;
            manager.refresh_token().await?;
            grant.credentials = store.load().await?;
            self.write(&mut grant).await?;
        }
        grant.token().ok_or(Failure::SignIn)
    }

    /// Finds the authorization server. Whatever it grants appears in the returned store.
    async fn discover(
        &self,
        challenge: Option<&str>,
    ) -> Result<(AuthorizationManager, InMemoryCredentialStore), Failure> {
        let http = self.host.http.builder()?.redirect(Policy::none()).timeout(REQUEST_TIMEOUT).build()?;
        let http = Arc::new(Http { http, server: self.remote.url.clone() });
        // The query may hold a key, and is no part of the name that the authorization server knows.
        let resource = &self.remote.url[..url::Position::AfterPath];
        let mut manager = AuthorizationManager::new_with_oauth_http_client(resource, http).await?;
        let store = InMemoryCredentialStore::new();
        manager.set_credential_store(store.clone());
        if let Some(issuer) = &self.remote.auth.issuer {
            manager.set_expected_issuer(issuer)?;
        }
        manager.set_metadata(manager.resolve_metadata_from_challenge(challenge).await?.metadata);
        Ok((manager, store))
    }

    async fn scopes(&self, manager: &AuthorizationManager, grant: &Grant) -> Vec<String> {
        let mut scopes = self.remote.auth.scopes.clone();
        if scopes.is_empty() {
            scopes = manager.select_initial_scopes(&[]).await;
        }
        union(&scopes, grant.wanted_scopes.iter().map(String::as_str))
    }

    /// `None` also for a damaged file, which signing in again replaces.
    async fn read(&self) -> Result<Option<Grant>, Failure> {
        let Some(tokens) = &self.host.tokens else { return Ok(None) };
        let bytes = tokens.read(&key(&self.remote.url)).await.map_err(storage_failure)?;
        let grant = bytes.and_then(|bytes| serde_json::from_slice::<Grant>(&bytes).ok());
        Ok(grant.filter(|grant| grant.version == FORMAT_VERSION))
    }

    async fn write(&self, grant: &mut Grant) -> Result<(), Failure> {
        let tokens =
            self.host.tokens.as_ref().ok_or(Failure::OAuth("there is nowhere to keep tokens".into()))?;
        grant.version = FORMAT_VERSION;
        let json = serde_json::to_vec_pretty(grant).expect("a grant is JSON");
        tokens.write(&key(&self.remote.url), json).await.map_err(storage_failure)
    }
}

impl Grant {
    fn token(&self) -> Option<String> {
        let response = serde_json::to_value(&self.credentials.as_ref()?.token_response).ok()?;
        response["access_token"].as_str().map(str::to_owned)
    }
}

/// Tokens belong to a URL, not a name, so a project that reuses a server's name does not get its token.
fn key(url: &Url) -> String {
    format!("{}.json", sha256_hex(url.as_str()))
}

fn storage_failure(error: std::io::Error) -> Failure {
    Failure::OAuth(format!("cannot use the stored token: {error}"))
}

fn union<'a>(scopes: &[String], more: impl Iterator<Item = &'a str>) -> Vec<String> {
    let more = more.filter(|scope| !scopes.iter().any(|known| known == scope));
    scopes.iter().cloned().chain(more.map(str::to_owned)).collect()
}

/// Whether codes, secrets and tokens may go to `url`: over TLS, or no further than the server's own traffic.
fn is_confidential(url: &Url, server: &Url) -> bool {
    let loopback = matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]"));
    url.scheme() == "https"
        || url.scheme() == "http" && server.scheme() == "http" && (loopback || url.host() == server.host())
}

/// Makes rmcp's OAuth requests with our TLS and proxy settings. rmcp checks and follows redirects itself.
struct Http {
    http: reqwest::Client,
    server: Url,
}

impl OAuthHttpClient for Http {
    fn execute(&self, request: OAuthHttpRequest) -> OAuthHttpClientFuture<'_> {
        Box::pin(async move {
            let request = reqwest::Request::try_from(request.request)?;
            if !is_confidential(request.url(), &self.server) {
                return Err(format!("{} is not an HTTPS address", request.url()).into());
            }
            let response = self.http.execute(request).await?;
            let mut answer = http::Response::new(Vec::new());
            (*answer.status_mut(), *answer.headers_mut()) = (response.status(), response.headers().clone());
            // Discovery probes the server's own URL, where an event stream would never end.
            if !is_event_stream(&response) {
                *answer.body_mut() = body(response).await?.into_bytes();
            }
            Ok(answer)
        })
    }
}
