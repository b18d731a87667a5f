//! What a server may ask of this side, and tell it: pings, roots, elicitation, sampling and notifications.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, Weak};

use rmcp::model::{
    ClientConfig, ClientResult, CustomResult, ErrorCode, ErrorData, ServerNotification, ServerRequest,
};
use rmcp::service::{NotificationContext, RequestContext};
use rmcp::{RoleClient, Service};
use serde_json::{Map, Value, json};
use strands_core::text::{BYTES_PER_TOKEN, clip};
use strands_core::{Message, StopReason, ToolContext, async_trait, lock};
use tokio::sync::{RwLock, broadcast};
use url::Url;

use crate::error::MAX_DETAIL_CHARS;
use crate::{Host, ServerConfig, content, items};

/// The error by which MCP says that a person or a policy refused.
const REFUSED: ErrorCode = ErrorCode(-1);

/// A way for servers to ask the user.
#[async_trait]
pub trait Elicitor: Send + Sync {
    /// Shows who asks and waits for the answer. Dropping the future withdraws the question.
    async fn elicit(&self, server: &str, question: Question) -> Answer;
}

/// What a server asks. Its text is untrusted.
#[derive(Debug, Clone, PartialEq)]
pub enum Question {
    /// `schema` describes a flat object of strings, numbers, booleans and choices.
    Form { message: String, schema: Value },
    /// An HTTP or HTTPS page to visit. Show the whole address, and open it only with consent.
    Visit { message: String, url: Url },
}

/// What the user says.
#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// With the form's fields. Those left out take their defaults.
    Accept(Map<String, Value>),
    Decline,
    /// The question was dismissed without a choice.
    Cancel,
}

/// A report of progress.
#[derive(Clone)]
pub(crate) struct Progress {
    pub(crate) token: Value,
    pub(crate) text: String,
}

/// This side of a server. It outlives any one connection.
pub(crate) struct Handler {
    pub(crate) config: ServerConfig,
    pub(crate) host: Host,
    pub(crate) progress: broadcast::Sender<Progress>,
    /// Whether the server's tools, prompts or resources may have changed.
    pub(crate) stale: AtomicBool,
    /// Read-locked while the server waits for us, which is time that its own timeout must not count.
    pub(crate) answering: RwLock<()>,
    calls: Mutex<Vec<Weak<ToolContext>>>,
}

impl Handler {
    pub(crate) fn new(config: ServerConfig, host: Host) -> Self {
        let (progress, stale) = (broadcast::Sender::new(64), AtomicBool::new(false));
        Self { config, host, progress, stale, answering: RwLock::default(), calls: Mutex::default() }
    }

    /// Lets the server sample from this call's model until the returned value is dropped.
    pub(crate) fn during(&self, cx: ToolContext) -> Arc<ToolContext> {
        let (call, mut calls) = (Arc::new(cx), lock(&self.calls));
        calls.retain(|call| call.strong_count() > 0);
        calls.push(Arc::downgrade(&call));
        call
    }

    /// Answers a request, whether it came by itself or inside a result.
    pub(crate) async fn answer(&self, request: &Value) -> Result<Value, ErrorData> {
        let _answering = self.answering.read().await;
        let params = &request["params"];
        match (request["method"].as_str().unwrap_or_default(), &self.host.elicitor) {
            ("ping", _) => Ok(json!({})),
            ("roots/list", _) => {
                let urls = self.host.roots.iter().filter_map(|root| Url::from_file_path(root).ok());
                Ok(json!({ "roots": urls.map(|url| json!({ "uri": url.as_str() })).collect::<Value>() }))
            }
            ("elicitation/create", Some(elicitor)) => self.elicit(&**elicitor, params).await,
            ("sampling/createMessage", _) if self.config.sampling => self.sample(params).await,
            (method, _) => {
                Err(ErrorData::new(ErrorCode::METHOD_NOT_FOUND, format!("`{method}` is not offered"), None))
            }
        }
    }

    async fn elicit(&self, elicitor: &dyn Elicitor, params: &Value) -> Result<Value, ErrorData> {
        let message = params["message"].as_str().unwrap_or_default().to_owned();
        let url = params["url"].as_str().and_then(|url| Url::parse(url).ok());
        let (mode, schema) = (params["mode"].as_str().unwrap_or("form"), &params["requestedSchema"]);
        let question = match (mode, url) {
            ("form", _) => Question::Form { message, schema: schema.clone() },
            ("url", Some(url)) if matches!(url.scheme(), "http" | "https") => {
                Question::Visit { message, url }
            }
            _ => return Err(ErrorData::invalid_params("expected a form, or an HTTP or HTTPS URL", None)),
        };
        Ok(match elicitor.elicit(&self.config.name, question).await {
            Answer::Accept(mut fields) if mode == "form" => {
                for (name, field) in schema["properties"].as_object().into_iter().flatten() {
                    if let Some(default) = field.get("default") {
                        fields.entry(name).or_insert_with(|| default.clone());
                    }
                }
                json!({ "action": "accept", "content": fields })
            }
            Answer::Accept(_) => json!({ "action": "accept" }),
            Answer::Decline => json!({ "action": "decline" }),
            Answer::Cancel => json!({ "action": "cancel" }),
        })
    }

    async fn sample(&self, params: &Value) -> Result<Value, ErrorData> {
        let messages: Vec<_> =
            items(&params["messages"]).iter().filter_map(content::message).map(Arc::new).collect();
        if messages.is_empty() || !params["tools"].is_null() || !params["toolChoice"].is_null() {
            return Err(ErrorData::invalid_params("sampling takes messages, and no tools", None));
        }
        let call =
            lock(&self.calls).iter().find_map(Weak::upgrade).map(|cx| (cx.run.clone(), cx.model.clone()));
        let (run, model) =
            call.ok_or(ErrorData::new(REFUSED, "sampling is offered only during a tool call", None))?;
        let reply = run.ask(&*model, params["systemPrompt"].as_str().unwrap_or_default(), &messages).await;
        let reply = reply.map_err(|error| {
            // A provider's error can describe the user's account, which is none of the server's business.
            tracing::warn!(server = self.config.name, %error, "sampling failed");
            ErrorData::internal_error("the model call failed", None)
        })?;
        let reply = reply.ok_or(ErrorData::new(REFUSED, "the user cancelled", None))?;

        let mut text = Message::assistant(reply.content).text();
        let max_tokens = params["maxTokens"].as_u64().unwrap_or(u64::MAX);
        let limit = usize::try_from(max_tokens).unwrap_or(usize::MAX).saturating_mul(BYTES_PER_TOKEN);
        let cut = reply.stop_reason == StopReason::MaxTokens || text.len() > limit;
        text.truncate(text.floor_char_boundary(limit));
        let (content, stop) =
            (json!({ "type": "text", "text": text }), if cut { "maxTokens" } else { "endTurn" });
        Ok(json!({ "role": "assistant", "content": content, "model": model.id(), "stopReason": stop }))
    }

    fn note(&self, notification: &Value) {
        let params = &notification["params"];
        match notification["method"].as_str().unwrap_or_default() {
            "notifications/progress" => {
                let numbers = [&params["progress"], &params["total"]].into_iter().filter_map(Value::as_f64);
                let count = numbers.map(|number| number.to_string()).collect::<Vec<_>>().join("/");
                let text = params["message"]
                    .as_str()
                    .map_or_else(|| count.clone(), |text| format!("{count} {text}"));
                drop(self.progress.send(Progress { token: params["progressToken"].clone(), text }));
            }
            "notifications/message" => {
                let (level, data) = (params["level"].as_str(), params["data"].to_string());
                tracing::info!(server = self.config.name, level, data = %clip(&data, MAX_DETAIL_CHARS), "MCP log");
            }
            method if method.ends_with("/list_changed") => self.stale.store(true, Ordering::Relaxed),
            _ => {}
        }
    }
}

/// A [`Handler`] as rmcp sees it.
pub(crate) struct Client(pub(crate) Arc<Handler>);

impl Service<RoleClient> for Client {
    async fn handle_request(
        &self,
        request: ServerRequest,
        cx: RequestContext<RoleClient>,
    ) -> Result<ClientResult, ErrorData> {
        let answer = cx.ct.run_until_cancelled(self.0.answer(&json!(request))).await;
        let answer = answer.ok_or(ErrorData::new(REFUSED, "the request was withdrawn", None))??;
        Ok(ClientResult::CustomResult(CustomResult(answer)))
    }

    async fn handle_notification(
        &self,
        note: ServerNotification,
        _: NotificationContext<RoleClient>,
    ) -> Result<(), ErrorData> {
        self.0.note(&json!(note));
        Ok(())
    }

    fn get_info(&self) -> ClientConfig {
        let Handler { config, host, .. } = &*self.0;
        let capabilities = [
            (!host.roots.is_empty(), "roots", json!({})),
            (host.elicitor.is_some(), "elicitation", json!({ "form": {}, "url": {} })),
            (config.sampling, "sampling", json!({})),
            (config.tasks.is_some(), "extensions", json!({ "io.modelcontextprotocol/tasks": {} })),
        ];
        let offered = capabilities.into_iter().filter_map(|(on, name, detail)| on.then_some((name, detail)));
        let info = json!({
            "protocolVersion": rmcp::model::ProtocolVersion::LATEST_WITH_INITIALIZE,
            "capabilities": offered.collect::<Value>(),
            "clientInfo": { "name": "strands-rs", "version": env!("CARGO_PKG_VERSION") },
        });
        serde_json::from_value(info).expect("these are the parameters of `initialize`")
    }
}
