//! From the profile's `contextManager` and a run's flags to the context management in force.

use serde::de::Error as _;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
pub(crate) use strands_context::{Compacted, Stash, window_of};
pub use strands_context::{Compaction, ContextPolicy, Keep, Offloading, StashUse, Summarizing, Threshold};
use strands_context::{Context, Mask, Strategy};
use strands_core::{Agent, AgentBuilder, Run};

use crate::config::{Switch, document};
use crate::services::Services;
use crate::{Error, Result, Setup, plugins, skills};

/// The profile's `contextManager`.
#[derive(Debug, Clone, PartialEq)]
pub struct ContextConfig(ContextPolicy);

/// Changes to the context manager for one run. A number switches its feature on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ContextOverrides {
    /// Whether large tool results are offloaded. If set, it wins over `eviction_limit`.
    pub eviction: Option<bool>,
    /// Tokens in a tool result.
    pub eviction_limit: Option<u64>,
    /// Whether older messages are summarized automatically. If set, it wins over the numbers below.
    pub summarize: Option<bool>,
    /// Tokens in the conversation.
    pub summarize_threshold: Option<u64>,
    /// Messages.
    pub summarize_keep: Option<usize>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct ObjectForm {
    strategies: Option<Vec<Strategy>>,
    #[serde(default)]
    stash: Switch<StashForm>,
}

#[derive(Default, Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct StashForm {
    #[serde(alias = "retrieval_tool")]
    retrieval_tool: Option<bool>,
}

/// Gives the agent the context manager and its tools.
pub(crate) fn install(agent: &mut AgentBuilder, services: &Services) {
    context(services).install(agent);
}

/// Summarizes the older messages now, whatever the policy.
pub(crate) async fn compact(agent: &mut Agent, services: &Services, run: &Run) -> Result<Compaction> {
    let done = context(services).compact(agent, services.setup.options.context.summarize_keep, run).await?;
    done.ok_or_else(|| Error::new("the compaction was cancelled, and the conversation is as it was"))
}

fn context(services: &Services) -> Context {
    let secrets = services.secrets.clone();
    Context {
        policy: services.setup.context_policy(),
        stash: services.stash.clone(),
        mask: Mask::new(move |text| secrets.mask(text)),
        reminders: &[plugins::environment::reminders, plugins::todos::reminders, skills::reminders],
        unsummarized_hint: "the conversation is intact: try again, choose a model with a larger window, or use --no-summarize to drop older messages",
    }
}

impl Setup {
    /// The profile's context manager with this run's overrides.
    pub fn context_policy(&self) -> ContextPolicy {
        let (mut policy, flags) = (self.profile.context_manager.0, &self.options.context);
        if self.main_is_lean() && policy == ContextPolicy::auto() {
            (policy.summarizing, policy.stash) = (None, StashUse::Off);
        }
        let offloading = flags.eviction_limit.map(Offloading::above).or(policy.offloading);
        policy.offloading =
            flags.eviction.unwrap_or(offloading.is_some()).then(|| offloading.unwrap_or_default());

        let usual = policy.summarizing.unwrap_or_default();
        let at = flags.summarize_threshold.map(Threshold::Tokens);
        let keep = flags.summarize_keep.map(Keep::Messages);
        let implied = at.is_some() || keep.is_some() || policy.summarizing.is_some();
        let summarizing = Summarizing { at: at.unwrap_or(usual.at), keep: keep.unwrap_or(usual.keep) };
        policy.summarizing = flags.summarize.unwrap_or(implied).then_some(summarizing);
        policy
    }
}

impl ObjectForm {
    fn policy(self) -> ContextPolicy {
        let stash = match self.stash.0 {
            Some(StashForm { retrieval_tool: Some(false) }) => StashUse::Stored,
            Some(_) => StashUse::Retrievable,
            None => StashUse::Off,
        };
        ContextPolicy {
            stash,
            ..self.strategies.as_deref().map_or_else(ContextPolicy::auto, ContextPolicy::of)
        }
    }
}

impl Default for ContextConfig {
    fn default() -> Self {
        Self(ContextPolicy::auto())
    }
}

impl<'de> Deserialize<'de> for ContextConfig {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = Value::deserialize(deserializer)?;
        Ok(Self(match &value {
            _ if value == "auto" || value == true => ContextPolicy::auto(),
            _ if value == "agentic" => ContextPolicy::agentic(),
            _ if value == "off" || value == false => ContextPolicy::default(),
            Value::Object(_) => ObjectForm::policy(document::parse(&value).map_err(D::Error::custom)?),
            _ => {
                return Err(D::Error::custom(format!(
                    "expected auto, agentic, off or an object, not {value}"
                )));
            }
        }))
    }
}
