//! An Ollama model, whose window and abilities only its server knows.

use std::sync::Arc;

use serde_json::{Value, json};
use strands_core::{DeltaSink, Model, ModelError, ModelErrorKind, ModelRequest, Price, Reply, async_trait};
use tokio::sync::OnceCell;

use super::Chat;
use crate::Effort;
use crate::endpoint::{Endpoint, Payload};
use crate::failure::fatal;
use crate::remote::Remote;
use crate::target::Target;

/// Enough for an agent. Memory grows with the window, so a local model gets more only on request.
const DEFAULT_WINDOW: u64 = 65_536;

pub(crate) struct Ollama {
    id: String,
    target: Target,
    endpoint: Arc<Endpoint>,
    effort: Option<Effort>,
    /// The value of `OLLAMA_CONTEXT_LENGTH`.
    context_length: Option<u64>,
    remote: OnceCell<Remote>,
}

impl Ollama {
    pub(crate) fn new(
        target: Target,
        endpoint: Endpoint,
        effort: Option<Effort>,
        context_length: Option<u64>,
    ) -> Self {
        let (id, endpoint) = (target.full_name(), Arc::new(endpoint));
        Self { id, target, endpoint, effort, context_length, remote: OnceCell::new() }
    }

    async fn remote(&self) -> Result<&Remote, ModelError> {
        self.remote.get_or_try_init(|| self.ask_server()).await
    }

    async fn ask_server(&self) -> Result<Remote, ModelError> {
        let shown =
            match self.endpoint.fetch("/api/show", Payload::Json(json!({"model": self.target.id}))).await {
                // A gateway that passes on nothing but chat. Ollama's own 404 names the model.
                Err(error) if error.message.contains("HTTP 404") && !error.message.contains("model") => {
                    Value::Null
                }
                shown => shown?,
            };
        let can =
            |ability| shown["capabilities"].as_array().is_none_or(|all| all.iter().any(|one| one == ability));
        let think = match self.effort {
            None => Value::Null,
            Some(Effort::Off) => false.into(),
            Some(level) if can("thinking") => json!(level),
            Some(level) => {
                return Err(fatal(format!("`{}` does not reason, so it has no effort `{level}`", self.id))
                    .with_hint("use auto or off"));
            }
        };
        let window = self.window(&shown);
        tracing::debug!(model = self.id, window, "chose num_ctx");
        let chat = Chat { target: self.target.clone(), window, think, sees: can("vision") };
        let mut remote = Remote::new(&self.target, self.endpoint.clone(), chat);
        remote.window = window;
        Ok(remote)
    }

    /// What the user asked for, in the config, the Modelfile or the environment, within what the model has.
    fn window(&self, shown: &Value) -> u64 {
        let info = &shown["model_info"];
        let architecture = info["general.architecture"].as_str().unwrap_or_default();
        let trained = info[format!("{architecture}.context_length")].as_u64().filter(|&tokens| tokens > 0);
        let in_modelfile = shown["parameters"].as_str().unwrap_or_default().lines().find_map(|line| {
            line.strip_prefix("num_ctx")?.trim().parse().ok().filter(|&tokens: &u64| tokens > 0)
        });
        let is_hosted = shown["remote_host"].is_string()
            || self.target.id.ends_with("cloud")
            || self.endpoint.base.host_str() == Some("ollama.com");
        let asked = self.target.facts.context_window.or(in_modelfile).or(self.context_length);
        let wanted = asked.or(trained.filter(|_| is_hosted)).unwrap_or(DEFAULT_WINDOW);
        wanted.min(trained.unwrap_or(u64::MAX))
    }
}

#[async_trait]
impl Model for Ollama {
    fn id(&self) -> &str {
        &self.id
    }

    async fn context_window(&self) -> Result<u64, ModelError> {
        Ok(self.remote().await?.window)
    }

    fn price(&self) -> Option<Price> {
        self.target.facts.price
    }

    async fn stream(&self, request: ModelRequest<'_>, sink: DeltaSink<'_>) -> Result<Reply, ModelError> {
        let remote = self.remote().await?;
        remote.stream(request, sink).await.map_err(|error| match error.kind {
            ModelErrorKind::Overflow => error.with_hint(format!(
                "the window is {} tokens; if the model allows more, raise OLLAMA_CONTEXT_LENGTH or its \
                 `contextWindow` under `models` in the config",
                remote.window
            )),
            _ if error.message.contains("does not support tools") => {
                error.with_hint("choose a model for which `ollama show` lists `tools`")
            }
            _ if error.message.contains("more system memory") => ModelError {
                kind: ModelErrorKind::Fatal,
                ..error.with_hint(format!(
                    "set OLLAMA_CONTEXT_LENGTH below {}, or use a smaller model",
                    remote.window
                ))
            },
            _ => error,
        })
    }
}
