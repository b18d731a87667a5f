//! Choosing a model.

use std::sync::Arc;

#[cfg(feature = "providers")]
pub use named::ModelConfig;
use strands_core::{Agent, AgentBuilder, Model};

use crate::Result;

/// A model, or the name of one. See [`AgentBuilder::model`](crate::AgentBuilder::model).
#[derive(Clone, Default)]
pub struct ModelChoice(pub(crate) Choice);

#[derive(Clone, Default)]
pub(crate) enum Choice {
    /// Whichever the credentials at hand reach.
    #[default]
    Any,
    Given(Arc<dyn Model>),
    #[cfg(feature = "providers")]
    Named(Box<ModelConfig>),
}

impl ModelChoice {
    /// The model with this name, in a build that has providers.
    pub(crate) fn named(name: String) -> Result<Self> {
        #[cfg(feature = "providers")]
        return Ok(name.into());
        #[cfg(not(feature = "providers"))]
        Err(crate::Error::invalid(format!("cannot reach `{name}`"), "enable the feature `providers`"))
    }

    /// An agent on the model, with the hooks that the model needs.
    pub(crate) fn start_agent(&self) -> Result<AgentBuilder> {
        match &self.0 {
            Choice::Given(model) => Ok(Agent::builder(model.clone())),
            #[cfg(feature = "providers")]
            Choice::Named(config) => config.start_agent(),
            #[cfg(feature = "providers")]
            Choice::Any => ModelConfig::default().start_agent(),
            #[cfg(not(feature = "providers"))]
            Choice::Any => Err(crate::Error::invalid("there is no model", "set one, or enable `providers`")),
        }
    }
}

impl From<Arc<dyn Model>> for ModelChoice {
    fn from(model: Arc<dyn Model>) -> Self {
        Self(Choice::Given(model))
    }
}

impl<M: Model + 'static> From<Arc<M>> for ModelChoice {
    fn from(model: Arc<M>) -> Self {
        Self(Choice::Given(model))
    }
}

#[cfg(feature = "providers")]
mod named {
    use std::sync::Arc;
    use std::time::Duration;

    use strands_core::{Agent, AgentBuilder, Env, Model, Price};
    use strands_http::Client;
    use strands_models::{Effort, ModelFacts, ModelSettings, Providers};

    use super::{Choice, ModelChoice};
    use crate::{Error, Guardrail, Result};

    /// A provider's model and how to use it. Keys and addresses come from the process's environment.
    #[derive(Clone, Default)]
    #[must_use]
    pub struct ModelConfig {
        name: Option<String>,
        effort: Effort,
        no_caching: bool,
        web_search: bool,
        idle_timeout: Option<Duration>,
        facts: ModelFacts,
        variables: Vec<(String, String)>,
        guardrail: Option<Guardrail>,
    }

    impl ModelConfig {
        /// The model named `provider/id`.
        pub fn new(name: impl Into<String>) -> Self {
            Self { name: Some(name.into()), ..Self::default() }
        }

        /// Sets how hard it thinks.
        pub fn effort(self, effort: Effort) -> Self {
            Self { effort, ..self }
        }

        /// Sets whether cache points are placed where the provider needs them, as they are by default.
        pub fn caching(self, on: bool) -> Self {
            Self { no_caching: !on, ..self }
        }

        /// Offers the provider's own web search. It is no tool call, so hooks and interventions do not see it.
        pub fn web_search(self) -> Self {
            Self { web_search: true, ..self }
        }

        /// Sets how long the server may be silent before the attempt fails.
        pub fn idle_timeout(self, timeout: Duration) -> Self {
            Self { idle_timeout: Some(timeout), ..self }
        }

        /// Sets the size of its window, in place of the built-in table's.
        pub fn context_window(mut self, tokens: u64) -> Self {
            self.facts.context_window = Some(tokens);
            self
        }

        /// Sets the longest reply, in place of the built-in table's.
        pub fn max_output_tokens(mut self, tokens: u64) -> Self {
            self.facts.max_output_tokens = Some(tokens);
            self
        }

        /// Sets what tokens cost, in place of the built-in table's price.
        pub fn price(mut self, price: Price) -> Self {
            self.facts.price = Some(price);
            self
        }

        /// Sets a variable such as `OPENAI_API_KEY` or `OPENAI_BASE_URL` for this model alone.
        pub fn variable(mut self, name: impl Into<String>, value: impl Into<String>) -> Self {
            self.variables.push((name.into(), value.into()));
            self
        }

        /// Has a Bedrock guardrail check every request and reply.
        pub fn guardrail(self, guardrail: Guardrail) -> Self {
            Self { guardrail: Some(guardrail), ..self }
        }

        /// The model, for many agents to share along with its connections. This sends nothing.
        ///
        /// Redaction is a hook, so give each of those agents the [`Guardrail`] too.
        pub fn connect(&self) -> Result<Arc<dyn Model>> {
            let own = self.variables.iter().map(|(name, value)| (name.as_str(), value.as_str()));
            let env: Env = crate::process_variables().iter().chain(own).collect();
            let facts = self.name.iter().map(|name| (name.clone(), self.facts.clone())).collect();
            let providers = Providers::new(env.clone(), Client::new(env), facts);
            let name = self.name.clone().map_or_else(|| providers.default_model(), Ok).map_err(|error| {
                let hint =
                    "set a key such as ANTHROPIC_API_KEY, or name a model, as in `.model(\"ollama/ID\")`";
                error.with_hint(hint)
            })?;
            if self.web_search && !providers.capabilities(&name)?.native_search {
                return Err(Error::invalid(
                    format!("{name} has no search of its own"),
                    "give it a search tool",
                ));
            }
            let settings = ModelSettings {
                effort: self.effort,
                caching: !self.no_caching,
                web_search: self.web_search,
                idle_timeout: self.idle_timeout,
                guardrail: self.guardrail.as_ref().map(|guardrail| guardrail.which.clone()),
                ..ModelSettings::default()
            };
            Ok(providers.connect(&name, &settings)?)
        }

        pub(super) fn start_agent(&self) -> Result<AgentBuilder> {
            Ok(self.guardrail.clone().into_iter().fold(Agent::builder(self.connect()?), AgentBuilder::hook))
        }
    }

    impl From<ModelConfig> for ModelChoice {
        fn from(config: ModelConfig) -> Self {
            Self(Choice::Named(Box::new(config)))
        }
    }

    impl From<&str> for ModelChoice {
        fn from(name: &str) -> Self {
            ModelConfig::new(name).into()
        }
    }

    impl From<String> for ModelChoice {
        fn from(name: String) -> Self {
            ModelConfig::new(name).into()
        }
    }
}
