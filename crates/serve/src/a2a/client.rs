//! The client: another agent, reached over A2A.

use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use strands_core::text::{clip, error_chain};
use strands_core::{Block, Event, Interrupt, Run};
use strands_http::reqwest::{RequestBuilder, Response};
use strands_http::{Client, MAX_EVENT_BYTES, sse};
use tokio::sync::OnceCell;
use url::Url;

use super::wire::{Method, Part, TaskState, Version, id_in, items};
use crate::http::{EVENT_STREAM, TRACE_PARENT, TRACE_STATE};
use crate::new_id;
use crate::session::RESPONSE;

const POLL_INTERVAL: Duration = Duration::from_millis(500);
const CANCEL_TIMEOUT: Duration = Duration::from_secs(3);
/// The name of the interrupt for a question that came in words alone.
const QUESTION: &str = "a2a_input";

/// An agent at a URL. It is a [`Node`](strands_multiagent::Node), and [`A2aAgent::into_tool`] makes it a tool.
///
/// It fetches the agent card on first use, and speaks the newest version that the card offers. It contacts no
/// origin but the one that it was given, whatever the card says.
#[derive(Clone)]
pub struct A2aAgent {
    url: Url,
    client: Client,
    token: Option<String>,
    timeout: Duration,
    version: Option<Version>,
    card: Arc<OnceCell<Value>>,
}

/// What a remote agent said, and where its conversation stands.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub struct A2aReply {
    /// Its answer.
    #[serde(skip)]
    pub text: String,
    /// What it needs to know before it can go on. If there are none, the answer is whole.
    pub interrupts: Vec<Interrupt>,
    /// The conversation.
    pub context_id: Option<String>,
    /// The task, if it made one.
    pub task_id: Option<String>,
}

/// Why a remote agent gave no answer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum A2aError {
    /// It could not be reached, or does not speak the protocol.
    #[error("cannot use the agent at {url}: {cause}")]
    Unreachable {
        /// Its origin.
        url: String,
        /// What went wrong.
        cause: String,
    },
    /// It refused the request.
    #[error("the remote agent refused the request ({code}): {message}")]
    Refused {
        /// The JSON-RPC code.
        code: i64,
        /// Its words.
        message: String,
    },
    /// Its task failed, was rejected or was cancelled at its end.
    #[error("the remote agent's task is {state}: {message}")]
    Ended {
        /// The task's state, as 0.3 spells it.
        state: String,
        /// Its words.
        message: String,
    },
    /// The caller's run was cancelled, and the remote agent was asked to stop.
    #[error("the call was cancelled")]
    Cancelled,
}

struct Endpoint {
    url: Url,
    version: Version,
    streams: bool,
}

/// A task, as its events have told it so far.
#[derive(Default)]
struct Progress {
    reply: A2aReply,
    state: Option<TaskState>,
    status_message: Value,
    /// The id and the text of each.
    artifacts: Vec<(String, String)>,
}

impl A2aAgent {
    /// The agent whose card is at `url` + `/.well-known/agent-card.json`. Nothing is sent yet.
    pub fn new(url: &str) -> Result<Self, A2aError> {
        let parsed = Url::parse(&format!("{}/", url.trim().trim_end_matches('/'))).ok();
        let url = parsed.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
            A2aError::Unreachable { url: url.into(), cause: "that is not an HTTP or HTTPS URL".into() }
        })?;
        // For the proxy and certificate settings.
        let env = strands_core::Env::from_os(std::env::vars_os());
        let (client, timeout) = (Client::new(env), Duration::from_secs(300));
        Ok(Self { url, client, token: None, timeout, version: None, card: Arc::default() })
    }

    /// Sends this token with every request.
    pub fn bearer(self, token: impl Into<String>) -> Self {
        Self { token: Some(token.into()), ..self }
    }

    /// How long the agent may be silent. The default is five minutes.
    pub fn timeout(self, timeout: Duration) -> Self {
        Self { timeout, ..self }
    }

    /// Speaks this version, whatever else the card offers.
    pub fn version(self, version: Version) -> Self {
        Self { version: Some(version), ..self }
    }

    /// Its agent card.
    pub async fn card(&self) -> Result<&Value, A2aError> {
        let fetch = || async {
            let url = self.url.join(".well-known/agent-card.json").map_err(|error| self.broken(&error))?;
            let request = self.client.shared().map_err(|error| self.broken(&error))?.get(url);
            self.read_json(self.request(request).await?).await
        };
        self.card.get_or_try_init(fetch).await
    }

    /// Sends a message, in the conversation of `earlier` if there is one. Text goes to `run` as it arrives.
    pub async fn send(
        &self,
        content: &[Block],
        earlier: Option<&A2aReply>,
        run: &Run,
    ) -> Result<A2aReply, A2aError> {
        let context_id = earlier.and_then(|earlier| earlier.context_id.clone());
        let parts = |version: Version| content.iter().filter_map(|block| version.block(block)).collect();
        self.exchange(parts, A2aReply { context_id, ..A2aReply::default() }, run).await
    }

    /// Answers the interrupts of `paused`, by id.
    pub async fn resume(
        &self,
        paused: &A2aReply,
        answers: &[(String, Value)],
        run: &Run,
    ) -> Result<A2aReply, A2aError> {
        let is_in_words = paused.interrupts.iter().any(|interrupt| interrupt.name == QUESTION);
        let parts = |version: Version| {
            let part = |(id, answer): &(String, Value)| match answer {
                Value::String(text) if is_in_words => version.text(text),
                _ if is_in_words => version.text(&answer.to_string()),
                _ => version.data(json!({RESPONSE: {"interruptId": id, "response": answer}})),
            };
            answers.iter().map(part).collect()
        };
        self.exchange(parts, paused.clone(), run).await
    }

    async fn exchange(
        &self,
        parts: impl FnOnce(Version) -> Vec<Value>,
        reply: A2aReply,
        run: &Run,
    ) -> Result<A2aReply, A2aError> {
        let endpoint = run.cancel.run_until_cancelled(self.endpoint()).await.ok_or(A2aError::Cancelled)??;
        let mut message = endpoint.version.message(true, &new_id(), parts(endpoint.version));
        for (key, id) in [("contextId", &reply.context_id), ("taskId", &reply.task_id)] {
            if let Some(id) = id {
                message[key] = id.as_str().into();
            }
        }
        let mut progress = Progress { reply, ..Progress::default() };
        let following = self.follow(&endpoint, message, &mut progress, run);
        let followed = run.cancel.run_until_cancelled(following).await.unwrap_or(Err(A2aError::Cancelled));
        // Nobody will read the answer of a task that is left running.
        if let (Err(_), Some(id)) = (&followed, &progress.reply.task_id)
            && progress.state.is_some_and(TaskState::is_running)
        {
            let cancelling = self.call(&endpoint, Method::Cancel, json!({"id": id}), run);
            let _ = tokio::time::timeout(CANCEL_TIMEOUT, cancelling).await;
        }
        followed.and_then(|()| progress.finish())
    }

    async fn follow(
        &self,
        endpoint: &Endpoint,
        message: Value,
        progress: &mut Progress,
        run: &Run,
    ) -> Result<(), A2aError> {
        let method = if endpoint.streams { Method::Stream } else { Method::Send };
        let mut response = self.call(endpoint, method, json!({"message": message}), run).await?;
        let media_type = response.headers().get("content-type");
        if media_type.is_some_and(|it| it.as_bytes().starts_with(EVENT_STREAM.as_bytes())) {
            let mut framer = sse::Framer::default();
            while let Some(chunk) = self.patiently(response.chunk()).await? {
                framer.push(&chunk);
                while let Some(event) = framer.next_event().map_err(|error| self.broken(&error))? {
                    let event = serde_json::from_str(event.data).map_err(|error| self.broken(&error))?;
                    if progress.absorb(&result_of(event)?, run) {
                        return Ok(());
                    }
                    if progress.artifacts.iter().map(|(_, text)| text.len()).sum::<usize>() > MAX_EVENT_BYTES
                    {
                        return Err(self.unreachable("its answer is too large"));
                    }
                }
            }
        } else {
            progress.absorb(&result_of(self.read_json(response).await?)?, run);
        }
        // A server may answer, or a proxy end the stream, while the task still runs.
        let polling = async {
            while progress.state.is_none_or(TaskState::is_running) {
                let id =
                    progress.reply.task_id.clone().ok_or_else(|| self.unreachable("it sent no answer"))?;
                tokio::time::sleep(POLL_INTERVAL).await;
                let response = self.call(endpoint, Method::Get, json!({"id": id}), run).await?;
                progress.absorb(&result_of(self.read_json(response).await?)?, run);
            }
            Ok::<_, A2aError>(())
        };
        tokio::time::timeout(self.timeout, polling).await.unwrap_or_else(|_| Err(self.silent()))
    }

    async fn endpoint(&self) -> Result<Endpoint, A2aError> {
        let card = self.card().await?;
        let listed = items(&card["supportedInterfaces"]).iter().map(|it| (it, &it["protocolBinding"]));
        let further = items(&card["additionalInterfaces"]).iter().map(|it| (it, &it["transport"]));
        let offers: Vec<(Version, &str)> = (further
            .chain([(card, &card["preferredTransport"])])
            .chain(listed))
        .filter(|(_, binding)| binding.as_str().is_none_or(|it| it.eq_ignore_ascii_case("JSONRPC")))
        .filter_map(|(offer, _)| {
            let version = offer["protocolVersion"].as_str().map_or(Some(Version::V0_3), Version::parse);
            version.zip(offer["url"].as_str())
        })
        .filter(|(version, _)| self.version.is_none_or(|wanted| wanted == *version))
        .collect();
        let Some((version, url)) = offers.into_iter().max_by_key(|(version, _)| *version) else {
            let wanted = self.version.map_or("0.3 or 1.0", Version::name);
            return Err(self.unreachable(format!("its card does not offer A2A {wanted} over JSON-RPC")));
        };
        // Cards often name the address that the server binds. Nor may one send the token elsewhere.
        let url = match self.url.join(url) {
            Ok(url) if url.origin() == self.url.origin() => url,
            Ok(elsewhere) if self.url.path() == "/" => {
                let mut url = self.url.clone();
                url.set_path(elsewhere.path());
                url
            }
            _ => self.url.clone(),
        };
        Ok(Endpoint { url, version, streams: card["capabilities"]["streaming"] == true })
    }

    async fn call(
        &self,
        endpoint: &Endpoint,
        method: Method,
        params: Value,
        run: &Run,
    ) -> Result<Response, A2aError> {
        let name = endpoint.version.method(method);
        let body = json!({"jsonrpc": "2.0", "id": new_id(), "method": name, "params": params}).to_string();
        let mut request =
            (self.client.shared().map_err(|error| self.broken(&error))?.post(endpoint.url.clone()))
                .header("content-type", "application/json")
                .header("accept", if method == Method::Stream { EVENT_STREAM } else { "application/json" })
                .header("a2a-version", endpoint.version.name());
        if let Some(trace) = run.tracer.as_ref().and_then(|tracer| tracer.context()) {
            request = request.header(TRACE_PARENT, trace.parent);
            if !trace.state.is_empty() {
                request = request.header(TRACE_STATE, trace.state);
            }
        }
        self.request(request.body(body)).await
    }

    async fn request(&self, mut request: RequestBuilder) -> Result<Response, A2aError> {
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = self.patiently(request.send()).await?;
        let status = response.status();
        if status.is_success() {
            return Ok(response);
        }
        let body = self.read(response).await.unwrap_or_default();
        Err(self.unreachable(format!("HTTP {status}: {}", clip(String::from_utf8_lossy(&body).trim(), 300))))
    }

    async fn read_json(&self, response: Response) -> Result<Value, A2aError> {
        let body = self.read(response).await?;
        serde_json::from_slice(&body).map_err(|error| self.unreachable(format!("invalid JSON: {error}")))
    }

    async fn read(&self, mut response: Response) -> Result<Vec<u8>, A2aError> {
        let mut body = Vec::new();
        while let Some(chunk) = self.patiently(response.chunk()).await? {
            if body.len() + chunk.len() > MAX_EVENT_BYTES {
                return Err(self.unreachable("its answer is too large"));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    async fn patiently<T>(
        &self,
        step: impl Future<Output = strands_http::reqwest::Result<T>>,
    ) -> Result<T, A2aError> {
        let done = tokio::time::timeout(self.timeout, step).await.map_err(|_| self.silent())?;
        done.map_err(|error| self.broken(&error.without_url()))
    }

    fn silent(&self) -> A2aError {
        self.unreachable(format!("it gave no answer for {:?}", self.timeout))
    }

    fn broken(&self, error: &(dyn std::error::Error + 'static)) -> A2aError {
        self.unreachable(error_chain(error))
    }

    fn unreachable(&self, cause: impl Into<String>) -> A2aError {
        A2aError::Unreachable { url: self.url.origin().ascii_serialization(), cause: cause.into() }
    }
}

fn result_of(mut response: Value) -> Result<Value, A2aError> {
    if let Some(result) = response.get_mut("result") {
        return Ok(result.take());
    }
    let error = &response["error"];
    let message = clip(error["message"].as_str().unwrap_or("it sent no result"), 1000).into_owned();
    Err(A2aError::Refused { code: error["code"].as_i64().unwrap_or_default(), message })
}

impl Progress {
    /// Takes in a task, a message or an update. Says whether it is the last of a stream.
    fn absorb(&mut self, result: &Value, run: &Run) -> bool {
        let keys = ["task", "message", "statusUpdate", "artifactUpdate"];
        let event = keys.iter().find_map(|key| result.get(key)).unwrap_or(result);
        // A resumed task may be announced in the state that it is leaving.
        let is_announcement = self.state.is_none() && event.get("id").is_some();
        if let Some(id) = id_in(event, "contextId") {
            self.reply.context_id = Some(id.to_owned());
        }
        if let Some(id) = id_in(event, "taskId").or(id_in(event, "id")) {
            self.reply.task_id = Some(id.to_owned());
        }
        if event.get("parts").is_some() {
            (self.state, self.status_message) = (Some(TaskState::Completed), event.clone());
        }
        if let Some(status) = event.get("status") {
            self.state = Some(TaskState::parse(&status["state"]).unwrap_or(TaskState::Working));
            self.status_message = status["message"].clone();
        }
        for artifact in items(&event["artifacts"]) {
            self.take_in(artifact, false, run);
        }
        if let Some(artifact) = event.get("artifact") {
            self.take_in(artifact, event["append"] == true, run);
        }
        self.state.is_some_and(|state| !(state.is_running() || state.is_paused() && is_announcement))
            && event.get("artifact").is_none()
    }

    fn take_in(&mut self, artifact: &Value, appends: bool, run: &Run) {
        let id = artifact["artifactId"].as_str().unwrap_or_default();
        let index = self.artifacts.iter().position(|(held, _)| held == id).unwrap_or(self.artifacts.len());
        if index == self.artifacts.len() {
            self.artifacts.push((id.to_owned(), String::new()));
        }
        let (mut text, held) = (text_of(artifact), &mut self.artifacts[index].1);
        if !appends && text.starts_with(held.as_str()) {
            text.drain(..held.len());
        } else if !appends {
            held.clear();
            run.emit(Event::ReplyDiscarded);
        }
        held.push_str(&text);
        if !text.is_empty() {
            run.emit(Event::TextDelta { text });
        }
    }

    fn finish(self) -> Result<A2aReply, A2aError> {
        let Self { reply, state, status_message, artifacts } = self;
        let (state, message) = (state.unwrap_or(TaskState::Failed), text_of(&status_message));
        let text = artifacts.into_iter().map(|(_, text)| text).collect::<Vec<_>>().join("\n\n");
        if state == TaskState::Completed {
            let text = if text.is_empty() { message } else { text };
            return Ok(A2aReply { text, interrupts: Vec::new(), ..reply });
        }
        if !state.is_paused() {
            return Err(A2aError::Ended { state: Version::V0_3.state(state), message });
        }
        let interrupt = |id: &str, name: &str, reason: Value| Interrupt {
            id: id.to_owned(),
            name: name.to_owned(),
            reason,
            tool_use_id: None,
        };
        let listed =
            items(&status_message["parts"]).iter().flat_map(|part| items(&part["data"]["interrupts"]));
        let mut interrupts: Vec<_> = listed
            .filter_map(|it| {
                Some(interrupt(id_in(it, "interruptId")?, it["name"].as_str()?, it["reason"].clone()))
            })
            .collect();
        if interrupts.is_empty() {
            interrupts.push(interrupt(&new_id(), QUESTION, message.into()));
        }
        Ok(A2aReply { text, interrupts, ..reply })
    }
}

/// The words of a message or an artifact.
fn text_of(holder: &Value) -> String {
    items(&holder["parts"]).iter().filter_map(Part::parse).map(|part| part.to_text()).collect()
}
