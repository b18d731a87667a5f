//! From the profile's `contextManager` and a run's flags to the policy in force.

use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::Setup;
use crate::config::{Switch, document};

const PREVIEW_TOKENS: u64 = 750;
const OFFLOAD: Offloading = Offloading { above_tokens: 1_500, preview_tokens: PREVIEW_TOKENS, scales: true };
const SUMMARIZE: Summarizing = Summarizing { at: Threshold::Percent(85), keep: KEEP };
pub(super) const KEEP: Keep = Keep::Messages(4);

/// The profile's `contextManager`.
#[derive(Debug, Clone, PartialEq)]
pub struct ContextConfig(ContextPolicy);

/// Changes to the context manager for one run. A number switches its feature on.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct ContextOverrides {
    pub eviction: Option<bool>,
    /// Tokens in a tool result.
    pub eviction_limit: Option<u64>,
    pub summarize: Option<bool>,
    /// Tokens in the conversation.
    pub summarize_threshold: Option<u64>,
    /// Messages.
    pub summarize_keep: Option<usize>,
}

/// What the context manager does. The default does nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ContextPolicy {
    pub offloading: Option<Offloading>,
    pub summarizing: Option<Summarizing>,
    /// What stays when the window is full and there is no summarizing. `None` lets the request fail.
    pub dropping: Option<Keep>,
    /// Whether all but the newest tool results are dropped at each step.
    pub drops_stale_results: bool,
    /// Whether the model is shown its usage, and given tools to manage it.
    pub agentic: bool,
    pub stash: StashUse,
}

/// When a tool result is replaced by a preview.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Offloading {
    pub above_tokens: u64,
    preview_tokens: u64,
    /// A limit that the user chose holds in any window.
    scales: bool,
}

/// When older messages are replaced by a summary.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Summarizing {
    pub at: Threshold,
    pub keep: Keep,
}

/// A size of the conversation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Threshold {
    /// Of the model's window.
    Percent(u64),
    Tokens(u64),
}

/// How many of the newest messages a compaction leaves alone, if they fit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Keep {
    Messages(usize),
    Percent(usize),
    /// Not even the newest round of tool calls.
    Nothing,
}

/// What becomes of content that leaves the context.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum StashUse {
    #[default]
    Retrievable,
    /// Stored, with no tool to read it back.
    Stored,
    Off,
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

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Strategy {
    #[serde(alias = "proactive_summarization")]
    ProactiveSummarization,
    #[serde(alias = "large_tool_offloading")]
    LargeToolOffloading,
    #[serde(alias = "overflow_protection")]
    OverflowProtection,
    #[serde(alias = "stale_tool_cleanup")]
    StaleToolCleanup,
}

impl Setup {
    /// The profile's context manager with this run's overrides.
    pub fn context_policy(&self) -> ContextPolicy {
        let (mut policy, flags) = (self.profile.context_manager.0, &self.options.context);
        let offloading = match flags.eviction_limit {
            Some(above_tokens) => Offloading { above_tokens, scales: false, ..OFFLOAD },
            None => policy.offloading.unwrap_or(OFFLOAD),
        };
        let implied = flags.eviction_limit.is_some() || policy.offloading.is_some();
        policy.offloading = flags.eviction.unwrap_or(implied).then_some(offloading);

        let usual = policy.summarizing.unwrap_or(SUMMARIZE);
        let at = flags.summarize_threshold.map(Threshold::Tokens);
        let keep = flags.summarize_keep.map(Keep::Messages);
        let implied = at.is_some() || keep.is_some() || policy.summarizing.is_some();
        let summarizing = Summarizing { at: at.unwrap_or(usual.at), keep: keep.unwrap_or(usual.keep) };
        policy.summarizing = flags.summarize.unwrap_or(implied).then_some(summarizing);
        policy
    }
}

impl ContextPolicy {
    fn auto() -> Self {
        let (offloading, summarizing) = (Some(OFFLOAD), Some(SUMMARIZE));
        Self { offloading, summarizing, dropping: Some(Keep::Percent(80)), ..Self::default() }
    }

    fn agentic() -> Self {
        Self {
            offloading: Some(Offloading { above_tokens: 8_000, ..OFFLOAD }),
            summarizing: Some(Summarizing { at: Threshold::Percent(100), ..SUMMARIZE }),
            agentic: true,
            ..Self::auto()
        }
    }

    fn from_object(ObjectForm { strategies, stash }: ObjectForm) -> Self {
        let stash = match stash.0 {
            Some(StashForm { retrieval_tool: Some(false) }) => StashUse::Stored,
            Some(_) => StashUse::Retrievable,
            None => StashUse::Off,
        };
        let mut policy = Self { stash, ..Self::auto() };
        if let Some(strategies) = strategies {
            let has = |strategy| strategies.contains(&strategy);
            let offloading = Offloading { above_tokens: 2_500, preview_tokens: 1_000, ..OFFLOAD };
            let summarizing = Summarizing { at: Threshold::Percent(70), keep: Keep::Percent(70) };
            policy.offloading = has(Strategy::LargeToolOffloading).then_some(offloading);
            policy.summarizing = has(Strategy::ProactiveSummarization).then_some(summarizing);
            policy.dropping = has(Strategy::OverflowProtection).then_some(KEEP).or(policy.dropping);
            policy.drops_stale_results = has(Strategy::StaleToolCleanup);
        }
        policy
    }

    /// Whether the history is ever shortened unasked.
    pub(super) fn compacts(&self) -> bool {
        self.summarizing.is_some() || self.dropping.is_some()
    }

    pub(super) fn is_off(&self) -> bool {
        !self.compacts() && self.offloading.is_none()
    }

    /// The size of conversation at which it is compacted.
    pub fn compacts_at(&self, window: u64) -> u64 {
        let wanted = match self.summarizing.map(|summarizing| summarizing.at) {
            Some(Threshold::Percent(percent)) => window.saturating_mul(percent) / 100,
            Some(Threshold::Tokens(tokens)) => tokens,
            None => window,
        };
        wanted.min(usable(window))
    }
}

impl Offloading {
    /// The largest result that stays whole, and the size of a preview, in tokens.
    pub(super) fn in_window(self, window: u64) -> (u64, u64) {
        let above = if self.scales { self.above_tokens.min(window / 8) } else { self.above_tokens };
        (above, self.preview_tokens.min(above / 2))
    }
}

/// How much of a window a request may take and leave room for the reply.
pub(super) fn usable(window: u64) -> u64 {
    window - (window / 4).min(4_096)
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
            Value::Object(_) => ContextPolicy::from_object(document::parse(&value).map_err(Error::custom)?),
            _ => return Err(Error::custom(format!("expected auto, agentic, off or an object, not {value}"))),
        }))
    }
}
