//! Signing in through a browser: the authorization-code flow with PKCE and a loopback redirect.

use std::collections::HashMap;
use std::net::Ipv4Addr;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use rmcp::transport::auth::OAuthClientConfig;
use rmcp::transport::{AuthorizationManager, CredentialStore, InMemoryCredentialStore};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use url::Url;

use super::{Authorizer, Grant, is_confidential, key, storage_failure};
use crate::{Error, Failure, Host, Remote, ServerConfig, Transport};

const PATIENCE: Duration = Duration::from_secs(600);
const MAX_REQUEST_BYTES: u64 = 64 << 10;

type Query = HashMap<String, String>;

/// A sign-in that is waiting for a person to visit [`Login::url`].
pub struct Login {
    server: String,
    url: Url,
    listener: TcpListener,
    authorizer: Authorizer,
    manager: AuthorizationManager,
    store: InMemoryCredentialStore,
    registered_secret: Option<String>,
}

/// Forgets a server's tokens. Returns whether there were any.
pub async fn logout(config: &ServerConfig, host: &Host) -> Result<bool, Error> {
    let forget = async {
        let (key, Some(tokens)) = (key(&remote(config)?.url), &host.tokens) else { return Ok(false) };
        let existed = tokens.read(&key).await.map_err(storage_failure)?.is_some();
        tokens.delete(&key).await.map(|()| existed).map_err(storage_failure)
    };
    forget.await.map_err(|failure: Failure| failure.of(&config.name))
}

impl Login {
    /// Finds the server's authorization server and registers with it, unless a client is configured.
    pub async fn start(config: &ServerConfig, host: &Host) -> Result<Self, Error> {
        Self::prepare(config, host).await.map_err(|failure| failure.of(&config.name))
    }

    /// The page to open. It is always an HTTP or HTTPS address.
    pub fn url(&self) -> &Url {
        &self.url
    }

    /// Waits for the browser to come back, and stores the tokens.
    pub async fn finish(self) -> Result<(), Error> {
        let late = Failure::OAuth(format!("the browser did not come back within {PATIENCE:?}"));
        let outcome = timeout(PATIENCE, self.complete()).await.unwrap_or(Err(late));
        outcome.map_err(|failure| failure.of(&self.server))
    }

    async fn prepare(config: &ServerConfig, host: &Host) -> Result<Self, Failure> {
        let remote = remote(config)?;
        if remote.auth.client_credentials
            || remote.headers.keys().any(|name| name.eq_ignore_ascii_case("authorization"))
        {
            return Err(Failure::OAuth("it uses the credentials in its configuration".into()));
        }
        let authorizer = Authorizer::load(remote, host).await?;
        let (mut manager, store) = authorizer.discover(None).await?;
        let scopes = authorizer.scopes(&manager, &*authorizer.grant.lock().await).await;
        let scopes: Vec<_> = scopes.iter().map(String::as_str).collect();

        let listener =
            TcpListener::bind((Ipv4Addr::LOCALHOST, remote.auth.callback_port)).await.map_err(deaf)?;
        let redirect = format!("http://{}/callback", listener.local_addr().map_err(deaf)?);
        let registered_secret = match &remote.auth.client_id {
            None => manager.register_client("strands-rs", &redirect, &scopes).await?.client_secret,
            Some(id) => {
                let mut client = OAuthClientConfig::new(id, redirect);
                client.client_secret.clone_from(&remote.auth.client_secret);
                manager.configure_client(client).map(|()| None)?
            }
        };
        let url = Url::parse(&manager.get_authorization_url(&scopes).await?).ok();
        let url = url.filter(|url| is_confidential(url, &remote.url));
        let url = url.ok_or(Failure::OAuth("its sign-in page is not an HTTPS address".into()))?;
        Ok(Self { server: config.name.clone(), url, listener, authorizer, manager, store, registered_secret })
    }

    async fn complete(&self) -> Result<(), Failure> {
        let state = self.url.query_pairs().find(|(name, _)| name == "state").unwrap_or_default().1;
        // Browsers open connections that they never use, and ask for icons.
        let mut visits = FuturesUnordered::new();
        let (browser, query) = loop {
            tokio::select! {
                accepted = self.listener.accept() => visits.push(read_query(accepted.map_err(deaf)?.0)),
                Some(Some((browser, query))) = visits.next() => match query.get("state") {
                    Some(echoed) if *echoed == state => break (browser, query),
                    _ => respond(browser, "404 Not Found", "This is not the sign-in that is waiting.").await,
                },
            }
        };
        let outcome = self.redeem(&query).await;
        let page = match outcome {
            Ok(()) => "You are signed in. You can close this tab.",
            Err(_) => "Signing in failed. The terminal has the reason.",
        };
        respond(browser, "200 OK", page).await;
        outcome
    }

    async fn redeem(&self, query: &Query) -> Result<(), Failure> {
        let field = |name: &str| query.get(name).map(String::as_str);
        let (Some(code), Some(state)) = (field("code"), field("state")) else {
            let reason = field("error_description").or(field("error")).unwrap_or("no code came back");
            return Err(Failure::OAuth(reason.into()));
        };
        self.manager.exchange_code_for_token_with_issuer(code, state, field("iss")).await?;
        let grant: &mut Grant = &mut *self.authorizer.grant.lock().await;
        (grant.credentials, grant.client_secret) = (self.store.load().await?, self.registered_secret.clone());
        self.authorizer.write(grant).await
    }
}

fn remote(config: &ServerConfig) -> Result<&Remote, Failure> {
    match &config.transport {
        Transport::Http(remote) => Ok(remote),
        Transport::Stdio(_) => Err(Failure::OAuth("it is a local program".into())),
    }
}

fn deaf(error: std::io::Error) -> Failure {
    Failure::OAuth(format!("cannot listen for the browser: {error}"))
}

async fn read_query(mut browser: TcpStream) -> Option<(TcpStream, Query)> {
    let mut lines = BufReader::new((&mut browser).take(MAX_REQUEST_BYTES)).lines();
    let first = lines.next_line().await.ok()??;
    // Closing with headers unread would reset the connection before the browser saw the page.
    while !lines.next_line().await.ok()??.is_empty() {}
    let query = first.split(' ').nth(1)?.split_once('?').unwrap_or_default().1;
    Some((browser, url::form_urlencoded::parse(query.as_bytes()).into_owned().collect()))
}

async fn respond(mut browser: TcpStream, status: &str, text: &str) {
    let head = format!("HTTP/1.1 {status}\r\ncontent-type: text/plain\r\nconnection: close");
    let response = format!("{head}\r\ncontent-length: {}\r\n\r\n{text}", text.len());
    drop(browser.write_all(response.as_bytes()).await);
}
