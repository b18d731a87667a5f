//! What the context manager does, and when.

use serde::Deserialize;

const PREVIEW_TOKENS: u64 = 750;
const OFFLOAD: Offloading = Offloading { above_tokens: 1_500, preview_tokens: PREVIEW_TOKENS, scales: true };
const SUMMARIZE: Summarizing = Summarizing { at: Threshold::Percent(85), keep: KEEP };
pub(crate) const KEEP: Keep = Keep::Messages(4);

/// What the context manager does. The default does nothing.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct ContextPolicy {
    /// When a tool result is replaced by a preview.
    pub offloading: Option<Offloading>,
    /// When older messages are replaced by a summary.
    pub summarizing: Option<Summarizing>,
    /// What stays when the window is full and there is no summarizing. `None` lets the request fail.
    pub dropping: Option<Keep>,
    /// Whether all but the newest tool results are dropped at each step.
    pub drops_stale_results: bool,
    /// Whether the model is shown its usage, and given tools to manage it.
    pub agentic: bool,
    /// What becomes of content that leaves the context.
    pub stash: StashUse,
}

/// When a tool result is replaced by a preview.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Offloading {
    /// The largest result that stays whole.
    pub above_tokens: u64,
    preview_tokens: u64,
    /// A limit that the user chose holds in any window.
    scales: bool,
}

/// When older messages are replaced by a summary.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Summarizing {
    /// How large the conversation may grow.
    pub at: Threshold,
    /// What stays as it is.
    pub keep: Keep,
}

/// A size of the conversation.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Threshold {
    /// Of the model's window.
    Percent(u64),
    /// In any window.
    Tokens(u64),
}

/// How many of the newest messages a compaction leaves alone, if they fit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Keep {
    /// This many.
    Messages(usize),
    /// This share of them.
    Percent(usize),
    /// Not even the newest round of tool calls.
    Nothing,
}

/// What becomes of content that leaves the context.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum StashUse {
    /// Stored, and the model can read it with `retrieve_context`.
    #[default]
    Retrievable,
    /// Stored, with no tool to read it back.
    Stored,
    /// Gone.
    Off,
}

/// One of Strands' presets.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Strategy {
    /// Summarizes at 70% of the window.
    #[serde(alias = "proactive_summarization")]
    ProactiveSummarization,
    /// Cuts results over 2,500 tokens to 1,000.
    #[serde(alias = "large_tool_offloading")]
    LargeToolOffloading,
    /// Drops all but four messages when the window is full.
    #[serde(alias = "overflow_protection")]
    OverflowProtection,
    /// Drops all but the results of the last five rounds of calls.
    #[serde(alias = "stale_tool_cleanup")]
    StaleToolCleanup,
}

impl ContextPolicy {
    /// Offloads large results, and summarizes when the window is nearly full.
    pub fn auto() -> Self {
        let (offloading, summarizing) = (Some(OFFLOAD), Some(SUMMARIZE));
        Self { offloading, summarizing, dropping: Some(Keep::Percent(80)), ..Self::default() }
    }

    /// Shows the model its usage and gives it tools to manage it, and steps in only when it must.
    pub fn agentic() -> Self {
        Self {
            offloading: Some(Offloading { above_tokens: 8_000, ..OFFLOAD }),
            summarizing: Some(Summarizing { at: Threshold::Percent(100), ..SUMMARIZE }),
            agentic: true,
            ..Self::auto()
        }
    }

    /// Only these strategies. Should the window fill up all the same, the oldest messages are dropped.
    pub fn of(strategies: &[Strategy]) -> Self {
        let has = |strategy| strategies.contains(&strategy);
        let offloading = Offloading { above_tokens: 2_500, preview_tokens: 1_000, ..OFFLOAD };
        let summarizing = Summarizing { at: Threshold::Percent(70), keep: Keep::Percent(70) };
        Self {
            offloading: has(Strategy::LargeToolOffloading).then_some(offloading),
            summarizing: has(Strategy::ProactiveSummarization).then_some(summarizing),
            dropping: has(Strategy::OverflowProtection).then_some(KEEP).or(Self::auto().dropping),
            drops_stale_results: has(Strategy::StaleToolCleanup),
            ..Self::auto()
        }
    }

    /// Whether the history is ever shortened unasked.
    pub(crate) fn compacts(&self) -> bool {
        self.summarizing.is_some() || self.dropping.is_some()
    }

    pub(crate) fn is_off(&self) -> bool {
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
    /// Results over this many tokens, in any window.
    pub fn above(tokens: u64) -> Self {
        Self { above_tokens: tokens, scales: false, ..OFFLOAD }
    }

    /// The largest result that stays whole, and the size of a preview, in tokens.
    pub(crate) fn in_window(self, window: u64) -> (u64, u64) {
        let above = if self.scales { self.above_tokens.min(window / 8) } else { self.above_tokens };
        (above, self.preview_tokens.min(above / 2))
    }
}

/// How much of a window a request may take and leave room for the reply.
pub(crate) fn usable(window: u64) -> u64 {
    window - (window / 4).min(4_096)
}

impl Default for Offloading {
    /// Results over 1,500 tokens, or less in a small window.
    fn default() -> Self {
        OFFLOAD
    }
}

impl Default for Summarizing {
    /// At 85% of the window, keeping four messages.
    fn default() -> Self {
        SUMMARIZE
    }
}
