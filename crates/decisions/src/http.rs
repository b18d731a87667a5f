//! A decision model behind the System One HTTP API, which `strands-decider` serves.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value, json};
use strands_core::text::{clip, error_chain};
use strands_core::{
    Block, DeltaSink, Message, Model, ModelError, ModelErrorKind, ModelRequest, Reply, Run, StopReason,
    Usage, async_trait,
};
use strands_http::Client;
use strands_http::reqwest::header::{CONTENT_TYPE, HeaderMap, HeaderName, HeaderValue, RETRY_AFTER};
use strands_http::reqwest::{self, Url};

use crate::question::{Kind, named};
use crate::{Answer, DecisionError, DecisionModel, Question};

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const MAX_REPLY_BYTES: usize = 8 << 20;
const MAX_DETAIL_CHARS: usize = 300;

/// Asks a server that speaks the System One API, such as `strands-decider serve`.
#[derive(Clone)]
pub struct HttpDecisionModel {
    endpoint: Endpoint,
    model: Option<String>,
}

/// The server as a [`Model`] whose request and reply are JSON text, so that [`Run::ask`] retries, cancels and
/// counts its calls like any others.
#[derive(Clone)]
struct Endpoint {
    client: Client,
    url: Url,
    headers: HeaderMap,
    timeout: Duration,
}

impl HttpDecisionModel {
    /// A model at a full URL, such as `http://localhost:8000/v1/systemone`. Nothing is sent yet.
    pub fn new(client: Client, endpoint: &str) -> Result<Self, DecisionError> {
        // The value is left out of the error, since it may hold a password.
        let url = Url::parse(endpoint.trim()).ok().filter(|url| {
            matches!(url.scheme(), "http" | "https") && url.username().is_empty() && url.password().is_none()
        });
        let url =
            url.ok_or(invalid("the endpoint must be an http or https URL without a user or password"))?;
        let headers = HeaderMap::from_iter([(CONTENT_TYPE, HeaderValue::from_static("application/json"))]);
        Ok(Self { endpoint: Endpoint { client, url, headers, timeout: DEFAULT_TIMEOUT }, model: None })
    }

    /// Names the model, for a server that has several.
    pub fn model(self, name: impl Into<String>) -> Self {
        Self { model: Some(name.into()), ..self }
    }

    /// Sets how long one attempt may take. The default is 60 seconds.
    pub fn timeout(mut self, timeout: Duration) -> Self {
        self.endpoint.timeout = timeout;
        self
    }

    /// Sends `key` as a bearer token. See [`HttpDecisionModel::header`].
    pub fn api_key(self, key: &str) -> Result<Self, DecisionError> {
        self.header("authorization", &format!("Bearer {}", key.trim()))
    }

    /// Sends a header. It is taken for a secret, so the endpoint must be https or on loopback.
    pub fn header(mut self, name: &str, value: &str) -> Result<Self, DecisionError> {
        let url = &self.endpoint.url;
        if url.scheme() != "https" && !matches!(url.host_str(), Some("localhost" | "127.0.0.1" | "[::1]")) {
            return Err(invalid("a key or header needs an https endpoint, unless that is on loopback"));
        }
        let header = HeaderName::try_from(name).ok().zip(HeaderValue::try_from(value.trim()).ok());
        let (name, mut value) =
            header.ok_or(invalid("a key or header has a character that HTTP does not allow"))?;
        value.set_sensitive(true);
        self.endpoint.headers.insert(name, value);
        Ok(self)
    }
}

#[async_trait]
impl DecisionModel for HttpDecisionModel {
    async fn ask(
        &self,
        state: &Value,
        questions: &[Question],
        run: &Run,
    ) -> Result<Vec<Answer>, DecisionError> {
        let questions = named(questions)?;
        let encoded: Map<_, _> =
            questions.iter().map(|(name, question)| (name.clone(), encode(question))).collect();
        let state = match state {
            Value::Null | Value::Bool(_) | Value::Number(_) => state.to_string().into(),
            _ => state.clone(),
        };
        let mut body = json!({"state": state, "questions": encoded});
        if let Some(model) = &self.model {
            body["model"] = model.as_str().into();
        }
        let request = [Arc::new(Message::user(vec![Block::Text(body.to_string())]))];
        let reply = run.ask(&self.endpoint, "", &request).await?.ok_or(DecisionError::Cancelled)?;
        let answers: Value =
            serde_json::from_str(&Message::assistant(reply.content).text()).unwrap_or_default();
        questions.iter().map(|(name, question)| decode(question, &answers[name])).collect()
    }
}

fn encode(Question { text, kind, outcomes }: &Question) -> Value {
    match kind {
        Kind::YesNo => json!({"type": "noul", "instructions": text}),
        Kind::Choice => {
            let criteria: Map<_, _> = outcomes.iter().map(|option| (option.clone(), Value::Null)).collect();
            json!({"type": "choice", "instructions": text, "criteria": criteria})
        }
        Kind::Score => json!({"type": "score", "instructions": text, "criteria": outcomes}),
    }
}

fn decode(question: &Question, wire: &Value) -> Result<Answer, DecisionError> {
    let missing = |what| DecisionError::Answer(format!("for `{}`, it gave no {what}", question.text));
    let mut answer = match question.kind {
        Kind::YesNo => {
            let yes = wire["noul"].as_f64().ok_or_else(|| missing("probability"))?;
            return question.answer(vec![1.0 - yes, yes]);
        }
        Kind::Choice => question.read(&wire["probabilities"], &question.outcomes)?,
        Kind::Score => {
            let levels: Vec<_> = (0..question.outcomes.len()).map(|level| level.to_string()).collect();
            question.read(&wire["probabilities"], &levels)?
        }
    };
    // The server's own confidence allows for how its model was trained.
    let stated = wire["confidence"].as_f64().filter(|confidence| (0.0..=1.0).contains(confidence));
    let stated = stated.ok_or_else(|| missing("confidence from 0 to 1"))?;
    match &mut answer {
        Answer::YesNo(decided) => decided.confidence = stated,
        Answer::Choice(decided) => decided.confidence = stated,
        Answer::Score(decided) => decided.confidence = stated,
    }
    Ok(answer)
}

#[async_trait]
impl Model for Endpoint {
    fn id(&self) -> &str {
        "systemone"
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        Ok(u64::MAX)
    }

    async fn stream(&self, request: ModelRequest<'_>, _: DeltaSink<'_>) -> Result<Reply, ModelError> {
        let origin = self.url.origin().ascii_serialization();
        let fail =
            |kind, cause: &str| ModelError::new(kind, format!("the decision model at {origin} {cause}"));
        let lost = |error: reqwest::Error| {
            fail(ModelErrorKind::Transient, &format!("did not answer: {}", error_chain(&error.without_url())))
        };
        let client = self
            .client
            .shared()
            .map_err(|error| ModelError::new(ModelErrorKind::Fatal, error.to_string()))?;
        let body: String = request.messages.iter().map(|message| message.text()).collect();
        let post = client.post(self.url.clone()).headers(self.headers.clone()).timeout(self.timeout);
        let (mut response, mut bytes) = (post.body(body).send().await.map_err(lost)?, Vec::new());
        while let Some(chunk) = response.chunk().await.map_err(lost)? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_REPLY_BYTES {
                return Err(fail(
                    ModelErrorKind::Fatal,
                    &format!("sent more than {} MiB", MAX_REPLY_BYTES >> 20),
                ));
            }
        }
        let text = String::from_utf8_lossy(&bytes);
        let status = response.status().as_u16();
        if !response.status().is_success() {
            let kind = match status {
                429 | 503 | 529 => ModelErrorKind::Throttled,
                500 | 502 | 504 => ModelErrorKind::Transient,
                413 => ModelErrorKind::Overflow,
                _ => ModelErrorKind::Fatal,
            };
            // A server that refuses a key may repeat it.
            let detail = if matches!(status, 401 | 403) { "check the key" } else { text.trim() };
            let seconds =
                response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok()?.parse().ok());
            let error = fail(kind, &format!("answered HTTP {status}: {}", clip(detail, MAX_DETAIL_CHARS)));
            return Err(ModelError { retry_after: seconds.map(Duration::from_secs), ..error });
        }
        let reply: Value = serde_json::from_str(text.trim_start_matches('\u{feff}'))
            .map_err(|_| fail(ModelErrorKind::Fatal, "did not answer in JSON"))?;
        let [input_tokens, output_tokens] =
            ["input_tokens", "output_tokens"].map(|key| reply["usage"][key].as_u64());
        let usage = Usage { input_tokens, output_tokens, ..Usage::default() };
        let content = vec![Block::Text(reply["answers"].to_string())];
        Ok(Reply { content, stop_reason: StopReason::EndTurn, usage, cost: None })
    }
}

fn invalid(text: &str) -> DecisionError {
    DecisionError::Invalid(text.into())
}
