//! From a model's name and the environment to a model.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use strands_core::{Env, Model, ModelError};
use strands_http::Client;

use crate::access::{Access, Address};
use crate::catalog::split_geography;
use crate::failure::fatal;
use crate::opening::Openings;
use crate::protocol::anthropic::Messages;
use crate::protocol::bedrock::Converse;
use crate::protocol::chat::Chat;
use crate::protocol::chat::cosmos::{self, Cosmos};
use crate::protocol::gemini::Gemini;
use crate::protocol::ollama::Ollama;
use crate::protocol::responses::Responses;
use crate::provider::Provider;
use crate::remote::Remote;
use crate::target::Target;
use crate::{Effort, GuardrailId, ModelFacts, listing};

const HAIKU_ON_BEDROCK: &str = "anthropic.claude-haiku-4-5-20251001-v1:0";
const LIST_TIMEOUT: Duration = Duration::from_secs(30);

/// The model to use when none is named, for the first of these providers that has credentials.
const DEFAULT_MODELS: [(Provider, &str); 4] = [
    (Provider::Bedrock, "bedrock/global.anthropic.claude-opus-5"),
    (Provider::Anthropic, "anthropic/claude-opus-5"),
    (Provider::OpenAi, "openai/gpt-5.6-sol"),
    (Provider::Google, "google/gemini-3.8-flash"),
];

/// How a model is to be used.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct ModelSettings {
    /// How hard the model is to think. [`Capabilities::efforts`] lists the values that it takes.
    pub effort: Effort,
    /// Whether to place cache points, where the model needs them.
    pub caching: bool,
    /// Whether to offer the provider's own search, where [`Capabilities::native_search`] says it has one.
    pub web_search: bool,
    /// A value that is the same for requests with the same prefix, such as a session id.
    pub cache_key: Option<String>,
    /// How long the server may be silent. By default five minutes, and thirty for Ollama.
    pub idle_timeout: Option<Duration>,
    /// Only for Bedrock's Converse API.
    pub guardrail: Option<GuardrailId>,
}

/// What a model can do, as far as its name tells.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Capabilities {
    /// Whether the provider offers its own web search with this model.
    pub native_search: bool,
    /// False if the model is known to read nothing but text.
    pub media: bool,
    /// Every value that it takes, `Auto` and `Off` first.
    pub efforts: Vec<Effort>,
    /// A cheap model for side tasks that the same credentials reach, as `provider/id`.
    pub small_model: String,
}

/// Every provider that the environment gives access to. Clones share connections and credentials.
#[derive(Clone)]
pub struct Providers(Arc<Shared>);

struct Shared {
    access: Access,
    overrides: BTreeMap<String, ModelFacts>,
    openings: Arc<Openings>,
}

impl Providers {
    /// `overrides` is keyed by `provider/id`, or by the id alone.
    pub fn new(env: Env, client: Client, overrides: BTreeMap<String, ModelFacts>) -> Self {
        Self(Arc::new(Shared { access: Access::new(env, client), overrides, openings: Arc::default() }))
    }

    /// The model named `provider/id`. Checks the name, the effort and that there is a key; sends nothing.
    pub fn connect(&self, model: &str, settings: &ModelSettings) -> Result<Arc<dyn Model>, ModelError> {
        let target = Target::parse(model, &self.0.overrides)?;
        if settings.guardrail.is_some() && target.provider != Provider::Bedrock {
            return Err(fatal(format!("a Bedrock guardrail cannot check {model}"))
                .with_hint("choose a `bedrock/` model"));
        }
        let effort = target.resolve(settings.effort)?;
        let mut endpoint = self.0.access.endpoint(target.provider, Some(&target))?;
        endpoint.idle_timeout = settings.idle_timeout.unwrap_or(endpoint.idle_timeout);
        let own = target.clone();
        let remote = match target.provider {
            Provider::LiteLlm => {
                let chat = Chat::new(own, &endpoint.base, effort, settings.caching);
                Remote::new(&target, endpoint, chat)
            }
            Provider::Cosmos => {
                let chat = Chat::new(own, &endpoint.base, None, false);
                let params = self.0.access.variable(cosmos::PARAMS_VARIABLE);
                Remote::new(&target, endpoint, Cosmos::new(chat, effort.is_some(), params)?)
            }
            Provider::Anthropic => Remote::new(&target, endpoint, Messages::new(own, effort, settings)),
            Provider::Mantle if target.speaks_messages() => {
                Remote::new(&target, endpoint, Messages::new(own, effort, settings))
            }
            Provider::OpenAi | Provider::Mantle => {
                Remote::new(&target, endpoint, Responses::new(own, effort, settings))
            }
            Provider::Bedrock => Remote::new(&target, endpoint, Converse::new(own, effort, settings)),
            Provider::Google => Remote::new(&target, endpoint, Gemini::new(own, effort, settings)),
            Provider::Ollama => {
                let context_length = self.0.access.ollama_context_length()?;
                return Ok(Arc::new(Ollama::new(target, endpoint, effort, context_length)));
            }
        };
        Ok(Arc::new(remote.sharing(&self.0.openings, settings)))
    }

    /// A model of the first provider whose credentials are at hand. Asks no server.
    pub fn default_model(&self) -> Result<String, ModelError> {
        let found = DEFAULT_MODELS.iter().find(|(provider, _)| self.0.access.has_credentials(*provider));
        found.map(|(_, model)| (*model).to_owned()).ok_or_else(|| {
            fatal("no model is configured, and no provider's credentials were found").with_hint(
                "set ANTHROPIC_API_KEY, OPENAI_API_KEY, GEMINI_API_KEY or AWS_BEARER_TOKEN_BEDROCK, or run \
                 `aws configure`; or name a model: `--model local` to download a small one, `--model \
                 ollama/ID`, or `--model bedrock/ID` to use an EC2 instance role",
            )
        })
    }

    /// Where `provider` is, and which key it would use. Asks no server.
    pub fn address(&self, provider: &str) -> Result<Address, ModelError> {
        let provider = Provider::parse(provider)?;
        let usual = DEFAULT_MODELS.iter().find(|(own, _)| *own == provider).map(|(_, model)| *model);
        self.0.access.address(provider, usual)
    }

    /// What the model can do. Needs no credentials.
    pub fn capabilities(&self, model: &str) -> Result<Capabilities, ModelError> {
        let target = Target::parse(model, &self.0.overrides)?;
        let small_id = self.small_id(&target).unwrap_or_else(|| target.id.clone());
        Ok(Capabilities {
            native_search: target.searches(),
            media: target.sees(),
            efforts: target.levels().accepted(),
            small_model: format!("{}/{small_id}", target.provider.name()),
        })
    }

    /// Asks `provider` for its models, and gives each as `provider/id`, sorted.
    pub async fn list(&self, provider: &str) -> Result<Vec<String>, ModelError> {
        let provider = Provider::parse(provider)?;
        let mut endpoint = self.0.access.endpoint(provider, None)?;
        endpoint.idle_timeout = LIST_TIMEOUT;
        listing::list(provider, &endpoint).await
    }

    fn small_id(&self, target: &Target) -> Option<String> {
        let (geography, family) = split_geography(&target.id);
        let id = match target.provider {
            // Another server may not have the vendor's other models.
            Provider::Anthropic | Provider::OpenAi if self.0.access.is_moved(target.provider) => return None,
            Provider::Anthropic => "claude-haiku-4-5-20251001",
            Provider::OpenAi => "gpt-5.6-luna",
            Provider::Mantle => "openai.gpt-5.6-luna",
            Provider::Google => "gemini-3.5-flash",
            Provider::Ollama | Provider::LiteLlm | Provider::Cosmos => return None,
            // A side task stays in the geography that the user chose for the main model.
            Provider::Bedrock => {
                let (geography, id) = match (family.split('.').next()?, geography) {
                    ("anthropic", "") => ("global.", HAIKU_ON_BEDROCK),
                    ("anthropic", "global." | "us." | "eu." | "au." | "jp.") => (geography, HAIKU_ON_BEDROCK),
                    ("openai", _) if !target.is(&["gpt-oss"]) => (geography, "openai.gpt-5.6-luna"),
                    ("amazon", "" | "us." | "eu." | "apac.") => (geography, "amazon.nova-lite-v1:0"),
                    ("meta", "us." | "eu.") => (geography, "meta.llama3-2-3b-instruct-v1:0"),
                    ("mistral", "") => (geography, "mistral.mistral-small-2402-v1:0"),
                    _ => return None,
                };
                return Some(format!("{geography}{id}"));
            }
        };
        Some(id.to_owned())
    }
}
