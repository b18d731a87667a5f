use std::collections::HashMap;
use std::sync::Mutex;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use strands_core::{Storage, lock};
use strands_mcp::{Auth, Login, logout};
use strands_storage::MemoryStorage;

use super::*;

const SIGN_IN: &str = "MCP server `s` needs you to sign in with `strands mcp login`";

/// A server that is its own authorization server, and takes only the token that it issued last.
struct Guarded {
    mock: testkit::Server,
    state: Arc<Mutex<State>>,
    host: Host,
}

#[derive(Default)]
struct State {
    issued: u32,
    revoked: bool,
    demands_admin: bool,
}

fn form(text: &[u8]) -> HashMap<String, String> {
    url::form_urlencoded::parse(text).into_owned().collect()
}

fn respond(request: &Request, state: &mut State) -> Response {
    let base = format!("http://{}", request.header("host").unwrap());
    let challenge = |status, detail: &str| {
        let header = format!(r#"Bearer {detail}resource_metadata="{base}/resource""#);
        Response::new(status, "text/plain", "").header("www-authenticate", &header)
    };
    let json = |body| Response::json(200, &body);
    let authorized =
        !state.revoked && request.header("authorization") == Some(&format!("Bearer a{}", state.issued));
    match request.path.as_str() {
        "/resource" => json(
            json!({"resource": format!("{base}/mcp"), "authorization_servers": [base], "scopes_supported": ["read"]}),
        ),
        "/.well-known/oauth-authorization-server" => json(json!({
            "issuer": base, "authorization_endpoint": format!("{base}/authorize"), "token_endpoint": format!("{base}/token"),
            "registration_endpoint": format!("{base}/register"), "response_types_supported": ["code"],
            "code_challenge_methods_supported": ["S256"],
        })),
        "/register" => {
            json(json!({"client_id": "registered", "redirect_uris": request.json()["redirect_uris"]}))
        }
        "/token"
            if form(&request.body)
                .get("refresh_token")
                .is_some_and(|token| *token != format!("r{}", state.issued)) =>
        {
            Response::json(400, &json!({"error": "invalid_grant"}))
        }
        "/token" => {
            (state.issued, state.revoked) = (state.issued + 1, false);
            json(
                json!({"access_token": format!("a{}", state.issued), "refresh_token": format!("r{}", state.issued), "token_type": "Bearer"}),
            )
        }
        "/mcp" if !authorized => challenge(401, ""),
        "/mcp" if std::mem::take(&mut state.demands_admin) => {
            challenge(403, r#"error="insufficient_scope", scope="admin", "#)
        }
        "/mcp" => serve(request, |_, _| None),
        _ => Response::new(404, "text/plain", ""),
    }
}

impl Guarded {
    fn new() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let mock = testkit::Server::new(move |request| respond(request, &mut lock(&shared)));
        let tokens: Arc<dyn Storage> = Arc::new(MemoryStorage::default());
        Self { mock, state, host: Host { tokens: Some(tokens), ..host() } }
    }

    fn config(&self) -> ServerConfig {
        remote("s", &self.mock)
    }

    async fn connect(&self) -> Arc<Server> {
        Server::connect(self.config(), self.host.clone()).await.unwrap()
    }

    /// Plays the browser, which comes back with `outcome`. Returns what the sign-in page was asked.
    async fn login(&self, outcome: &str) -> Result<HashMap<String, String>, String> {
        let login = Login::start(&self.config(), &self.host).await.unwrap();
        let asked = form(login.url().query().unwrap().as_bytes());
        let browser = async {
            let visit = |query| {
                self.host.http.shared().unwrap().get(format!("{}?{query}", asked["redirect_uri"])).send()
            };
            let stray = visit("code=other&state=other".to_owned()).await.unwrap();
            (
                stray.status().as_u16(),
                visit(format!("{outcome}&state={}", asked["state"])).await.unwrap().status().as_u16(),
            )
        };
        let (finished, statuses) = tokio::join!(login.finish(), browser);
        assert_eq!(statuses, (404, 200));
        finished.map(|()| asked).map_err(|error| error.to_string())
    }

    fn grants(&self) -> Vec<HashMap<String, String>> {
        self.mock
            .requests()
            .iter()
            .filter(|request| request.path == "/token")
            .map(|request| form(&request.body))
            .collect()
    }
}

#[tokio::test]
async fn signing_in_lasts_until_signing_out() {
    let guarded = Guarded::new();
    assert_eq!(connect_error(guarded.config(), guarded.host.clone()).await, SIGN_IN);
    let asked = guarded.login("code=c").await.unwrap();
    let grant = &guarded.grants()[0];
    let digest = ring::digest::digest(&ring::digest::SHA256, grant["code_verifier"].as_bytes());
    assert_eq!(asked["code_challenge"], BASE64_URL_SAFE_NO_PAD.encode(digest));
    let resource = format!("{}/mcp", guarded.mock.url());
    assert_eq!(
        [&asked["scope"], &asked["resource"], &grant["resource"], &grant["code"]],
        ["read", &resource, &resource, "c"]
    );

    let before = guarded.mock.requests().len();
    assert_eq!(call(&guarded.connect().await, "s_t", json!({})).await, said("ok"));
    assert!(guarded.mock.requests()[before..].iter().all(|request| request.path == "/mcp"));

    assert_eq!(logout(&guarded.config(), &guarded.host).await, Ok(true));
    assert_eq!(logout(&guarded.config(), &guarded.host).await, Ok(false));
    assert_eq!(connect_error(guarded.config(), guarded.host.clone()).await, SIGN_IN);
}

#[tokio::test]
async fn a_refused_token_is_refreshed_once_for_everyone() {
    let guarded = Guarded::new();
    guarded.login("code=c").await.unwrap();
    let (first, second) = (guarded.connect().await, guarded.connect().await);
    lock(&guarded.state).revoked = true;
    let together = tokio::join!(call(&first, "s_t", json!({})), call(&first, "s_t", json!({})));
    assert_eq!(
        [together.0, together.1, call(&second, "s_t", json!({})).await],
        [said("ok"), said("ok"), said("ok")]
    );
    assert_eq!(guarded.grants().len(), 2);

    lock(&guarded.state).issued += 1;
    assert_eq!(call(&first, "s_t", json!({})).await, Err(SIGN_IN.into()));
}

#[tokio::test]
async fn a_demanded_scope_is_asked_for_at_the_next_sign_in() {
    let guarded = Guarded::new();
    guarded.login("code=c").await.unwrap();
    let server = guarded.connect().await;
    lock(&guarded.state).demands_admin = true;
    assert_eq!(call(&server, "s_t", json!({})).await, Err(SIGN_IN.into()));
    assert_eq!(guarded.login("code=c").await.unwrap()["scope"], "read admin");
    assert_eq!(call(&server, "s_t", json!({})).await, said("ok"));
}

#[tokio::test]
async fn a_denied_sign_in_says_why() {
    let denied = Guarded::new().login("error=access_denied").await;
    assert_eq!(denied, Err("MCP server `s` cannot be signed in to: access_denied".into()));
}

#[tokio::test]
async fn client_credentials_are_exchanged_when_needed_and_only_with_their_issuer() {
    let guarded = Guarded::new();
    let mut config = guarded.config();
    let (client_id, client_secret) = (Some("id".into()), Some("secret".into()));
    remote_mut(&mut config).auth =
        Auth { client_credentials: true, client_id, client_secret, ..Auth::default() };
    let server = Server::connect(config.clone(), guarded.host.clone()).await.unwrap();
    lock(&guarded.state).revoked = true;
    assert_eq!(call(&server, "s_t", json!({})).await, said("ok"));
    let grant = format!(
        "grant_type=client_credentials&client_id=id&client_secret=secret&scope=read&resource={}/mcp",
        guarded.mock.url()
    );
    assert_eq!(guarded.grants(), [form(grant.as_bytes()), form(grant.as_bytes())]);
    assert_eq!(guarded.host.tokens.as_ref().unwrap().list("").await.unwrap(), [""; 0]);

    remote_mut(&mut config).auth.issuer = Some(format!("{}/other", guarded.mock.url()));
    assert!(connect_error(config, host()).await.starts_with("MCP server `s` cannot be signed in to: "));
    assert_eq!(guarded.grants().len(), 2);
}
