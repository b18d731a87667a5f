//! Opens a connection that carries JSON both ways: a WebSocket, or Bedrock's signed event stream over HTTP/2.

use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::SystemTime;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, SinkExt, StreamExt, TryFutureExt, TryStreamExt};
use serde_json::{Value, json};
use strands_core::ModelError;
use strands_core::text::error_chain;
use strands_http::aws::{Aws, Credential, Signer};
use strands_http::event_stream::{Framer, Kind, encode_event};
use strands_http::failure::{Failure, fatal, one_line, transient};
use strands_http::reqwest::header::{
    CONNECTION, CONTENT_TYPE, HeaderValue, SEC_WEBSOCKET_ACCEPT, SEC_WEBSOCKET_KEY, SEC_WEBSOCKET_VERSION,
    UPGRADE,
};
use strands_http::reqwest::{self, Body, ClientBuilder, Response, StatusCode, Url};
use strands_http::{ClientError, MAX_EVENT_BYTES, percent_encode};
use tokio::sync::mpsc;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::handshake::client::generate_key;
use tokio_tungstenite::tungstenite::handshake::derive_accept_key;
use tokio_tungstenite::tungstenite::protocol::{Message, Role, WebSocketConfig};

use super::{Service, ServiceModel, text};

/// How many messages may wait for the network.
const QUEUE: usize = 16;
/// How much of a refusal is read.
const REFUSAL_BYTES: usize = 64 << 10;
const GEMINI_PATH: &str = "/ws/google.ai.generativelanguage.v1beta.GenerativeService.BidiGenerateContent";

/// Dropping `outgoing` closes the connection politely. Nothing is sent unless `incoming` is polled.
pub(super) struct Link {
    pub(super) outgoing: mpsc::Sender<Value>,
    pub(super) incoming: BoxStream<'static, Result<Value, ModelError>>,
}

/// Reaches a service, and remembers the secrets that it used so that no message shows them.
pub(super) struct Access<'a> {
    model: &'a ServiceModel,
    secrets: Vec<String>,
}

impl<'a> Access<'a> {
    pub(super) fn new(model: &'a ServiceModel) -> Self {
        Self { model, secrets: Vec::new() }
    }

    /// A server's words as one line that is safe to show.
    pub(super) fn tidy(&self, message: &str) -> String {
        let message =
            self.secrets.iter().fold(message.to_owned(), |text, secret| text.replace(secret, "[hidden]"));
        format!("{}: {}", self.model.service.provider(), one_line(&message))
    }

    pub(super) async fn connect(&mut self) -> Result<Link, ModelError> {
        let env = &self.model.env;
        match self.model.service {
            Service::NovaSonic => self.event_stream().await,
            Service::OpenAiRealtime => {
                let base = env.get("OPENAI_BASE_URL").unwrap_or("https://api.openai.com/v1");
                let mut url = address(base, "OPENAI_BASE_URL", "/realtime")?;
                url.query_pairs_mut().append_pair("model", self.model.model_id());
                self.websocket(url, &["OPENAI_API_KEY"], "authorization", "Bearer ").await
            }
            Service::GeminiLive => {
                let base =
                    env.get("GOOGLE_GEMINI_BASE_URL").unwrap_or("https://generativelanguage.googleapis.com");
                let base = base.trim().trim_end_matches('/').trim_end_matches("/v1beta");
                let url = address(base, "GOOGLE_GEMINI_BASE_URL", GEMINI_PATH)?;
                self.websocket(url, &["GOOGLE_API_KEY", "GEMINI_API_KEY"], "x-goog-api-key", "").await
            }
        }
    }

    /// The key is the first of `variables` that is set, and goes in `header` after `scheme`.
    async fn websocket(
        &mut self,
        url: Url,
        variables: &[&str],
        header: &str,
        scheme: &str,
    ) -> Result<Link, ModelError> {
        let key = |name: &&str| Some((name.to_string(), self.model.env.get(name)?.trim()));
        let Some((variable, key)) = variables.iter().filter_map(key).find(|(_, key)| !key.is_empty()) else {
            return Err(fatal("there is no API key").with_hint(format!("set {}", variables.join(" or "))));
        };
        self.secrets.push(key.to_owned());
        let hint = format!("check {variable}");
        let mut proof = HeaderValue::from_str(&format!("{scheme}{key}"))
            .map_err(|_| fatal("the API key holds a character that no key has").with_hint(&hint))?;
        proof.set_sensitive(true);

        let nonce = generate_key();
        let request = client(self.model.client.http1_builder())?
            .get(url)
            .header(header, proof)
            .header(CONNECTION, "Upgrade")
            .header(UPGRADE, "websocket")
            .header(SEC_WEBSOCKET_VERSION, "13")
            .header(SEC_WEBSOCKET_KEY, &nonce);
        let response = expect(request.send().await, StatusCode::SWITCHING_PROTOCOLS, hint).await?;
        if response
            .headers()
            .get(SEC_WEBSOCKET_ACCEPT)
            .is_none_or(|accept| *accept != derive_accept_key(nonce.as_bytes()))
        {
            return Err(fatal("the server does not speak WebSocket"));
        }
        let config = WebSocketConfig::default().max_message_size(Some(MAX_EVENT_BYTES));
        let upgraded = response.upgrade().await.map_err(|error| lost(&error.without_url()))?;
        let (mut sink, source) =
            WebSocketStream::from_raw_socket(upgraded, Role::Client, Some(config)).await.split();

        let (outgoing, mut waiting) = mpsc::channel::<Value>(QUEUE);
        // A write that fails is left for the reading side to explain, since the server may have said why.
        let writing = async move {
            while let Some(message) = waiting.recv().await
                && sink.send(Message::text(message.to_string())).await.is_ok()
            {}
            let _ = sink.close().await;
        };
        let reading = source.map_err(|error| lost(&error)).try_filter_map(|message| {
            ready(match message {
                Message::Text(_) | Message::Binary(_) => parse(&message.into_data()).map(Some),
                Message::Close(Some(close)) if !close.reason.is_empty() => {
                    Err(transient(format!("the service closed the connection: {}", close.reason)))
                }
                Message::Close(_) => Err(transient("the service closed the connection")),
                _ => Ok(None),
            })
        });
        let reading = reading.chain(stream::once(ready(Err(transient("the connection was lost")))));
        let incoming = stream::select(reading, writing.into_stream().filter_map(|()| ready(None)));
        Ok(Link { outgoing, incoming: incoming.boxed() })
    }

    async fn event_stream(&mut self) -> Result<Link, ModelError> {
        let model = self.model;
        let aws = Arc::new(
            Aws::load(model.env.clone(), model.client.clone()).map_err(|error| ModelError::from(&error))?,
        );
        let credential = aws.credential().await.map_err(|error| match ModelError::from(&error) {
            error if aws.is_configured() => error,
            error => error.with_hint(
                "run `aws configure`, or set AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY; \
                 Nova Sonic takes no Bedrock API key",
            ),
        })?;
        self.secrets.extend(
            [credential.secret_access_key.clone()].into_iter().chain(credential.session_token.clone()),
        );

        let base = aws.endpoint_url("bedrock_runtime");
        let base = base.unwrap_or_else(|| format!("https://bedrock-runtime.{}.amazonaws.com", aws.region()));
        let path = format!("/model/{}/invoke-with-bidirectional-stream", percent_encode(model.model_id()));
        let client = client(model.client.builder().map(ClientBuilder::http2_prior_knowledge))?;
        let request = client.post(address(&base, "the endpoint set for Bedrock", &path)?);
        let request = request.header(CONTENT_TYPE, "application/vnd.amazon.eventstream").build();
        let mut request = request.map_err(|error| fatal(error_chain(&error.without_url())))?;
        let hint = aws.renewal_hint();
        let mut signature = signer(&aws, &credential)
            .sign_stream(&mut request)
            .map_err(|_| fatal("the AWS credentials hold a character that no key has").with_hint(&hint))?;

        let (outgoing, mut waiting) = mpsc::channel::<Value>(QUEUE);
        let frames = stream::poll_fn(move |cx| waiting.poll_recv(cx))
            .map(|event| {
                let chunk = json!({"bytes": BASE64_STANDARD.encode(json!({"event": event}).to_string())});
                encode_event("chunk", chunk.to_string().as_bytes())
            })
            .chain(stream::once(ready(Vec::new())))
            .map(move |frame| {
                Ok::<_, Infallible>(signer(&aws, &credential).sign_frame(&frame, &mut signature))
            });
        *request.body_mut() = Some(Body::wrap_stream(frames));

        // Bedrock may not answer before it has read the first events, so the answer is awaited with the rest.
        let answer = async move {
            let response = expect(client.execute(request).await, StatusCode::OK, hint).await?;
            let events = stream::try_unfold((response, Framer::default()), next_event);
            Ok::<_, ModelError>(stream::once(ready(Ok(Value::Null))).chain(events))
        };
        Ok(Link { outgoing, incoming: answer.try_flatten_stream().boxed() })
    }
}

fn signer<'a>(aws: &'a Aws, credential: &'a Credential) -> Signer<'a> {
    Signer { credential, region: aws.region(), service: "bedrock", time: SystemTime::now() }
}

async fn next_event(
    (mut response, mut framer): (Response, Framer),
) -> Result<Option<(Value, (Response, Framer))>, ModelError> {
    loop {
        let Some(frame) = framer.next_frame().map_err(|error| lost(&error))? else {
            match response.chunk().await.map_err(|error| lost(&error.without_url()))? {
                Some(chunk) => framer.push(&chunk),
                None => return Ok(None),
            }
            continue;
        };
        if frame.kind == Kind::Error {
            let body = String::from_utf8_lossy(frame.payload);
            // This is how Nova Sonic says that it has waited too long for speech.
            let code = if body.contains("InternalErrorCode=531") { "timeout" } else { frame.name };
            return Err(Failure::parse(&body).with_code(code).into());
        }
        if frame.name == "chunk" {
            let bytes = BASE64_STANDARD.decode(text(&parse(frame.payload)?["bytes"])).unwrap_or_default();
            return Ok(Some((parse(&bytes)?, (response, framer))));
        }
    }
}

fn address(base: &str, source: &str, path: &str) -> Result<Url, ModelError> {
    let url = Url::parse(base.trim()).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let mut url = url.ok_or_else(|| fatal(format!("{source} is not an HTTP or HTTPS URL")))?;
    url.set_path(&format!("{}{path}", url.path().trim_end_matches('/')));
    Ok(url)
}

fn client(builder: Result<ClientBuilder, ClientError>) -> Result<reqwest::Client, ModelError> {
    builder.map_err(|error| fatal(error.to_string()))?.build().map_err(|error| fatal(error_chain(&error)))
}

/// The response, if it has this status. `key_hint` is for a refusal of the credentials.
async fn expect(
    sent: reqwest::Result<Response>,
    status: StatusCode,
    key_hint: String,
) -> Result<Response, ModelError> {
    let mut response = sent.map_err(|error| {
        let server = error.url().map(|url| url.origin().ascii_serialization()).unwrap_or_default();
        transient(format!("cannot reach {server}: {}", error_chain(&error.without_url())))
    })?;
    if response.status() == status {
        return Ok(response);
    }
    let mut body = Vec::new();
    while body.len() < REFUSAL_BYTES
        && let Ok(Some(chunk)) = response.chunk().await
    {
        body.extend_from_slice(&chunk);
    }
    let failure = Failure::parse(&String::from_utf8_lossy(&body))
        .with_response(response.status().as_u16(), response.headers());
    Err(if failure.is_about_key() { ModelError::from(failure).with_hint(key_hint) } else { failure.into() })
}

fn parse(bytes: &[u8]) -> Result<Value, ModelError> {
    serde_json::from_slice(bytes)
        .map_err(|error| transient(format!("the service sent a message that is not JSON: {error}")))
}

fn lost(error: &(dyn std::error::Error + 'static)) -> ModelError {
    transient(format!("the connection was lost: {}", error_chain(error)))
}
