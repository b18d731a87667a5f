//! The flags that adjust the context manager for one run.

use std::num::NonZeroU64;

use clap::Args;
use strands_harness::context::ContextOverrides;

use crate::args::count;

/// Of two flags that contradict each other, the later wins.
#[derive(Args, Clone)]
#[command(next_help_heading = "Conversation")]
pub(crate) struct ContextArgs {
    /// Stash tool results of more than this many tokens, and show the model a preview
    #[arg(short, long, global = true, value_name = "N", value_parser = count, overrides_with = "no_eviction")]
    eviction_limit: Option<NonZeroU64>,
    /// Keep tool results whole
    #[arg(long, global = true)]
    no_eviction: bool,
    /// Summarize older messages when the window is nearly full
    #[arg(long, global = true)]
    summarize: bool,
    /// Drop older messages instead, when the window is full
    #[arg(long, global = true, overrides_with_all = ["summarize", "summarize_threshold", "summarize_keep"])]
    no_summarize: bool,
    /// Summarize once the conversation has this many tokens
    #[arg(long, global = true, value_name = "N", value_parser = count)]
    summarize_threshold: Option<NonZeroU64>,
    /// How many of the newest messages a summary leaves alone
    #[arg(long, global = true, value_name = "N")]
    summarize_keep: Option<usize>,
}

impl ContextArgs {
    pub(crate) fn overrides(&self) -> ContextOverrides {
        ContextOverrides {
            eviction: self.no_eviction.then_some(false),
            eviction_limit: self.eviction_limit.map(NonZeroU64::get),
            summarize: self.no_summarize.then_some(false).or(self.summarize.then_some(true)),
            summarize_threshold: self.summarize_threshold.map(NonZeroU64::get),
            summarize_keep: self.summarize_keep,
        }
    }
}
