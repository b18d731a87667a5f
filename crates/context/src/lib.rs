//! What a model is shown: keeping a conversation inside its window, and recalling memories.
//!
//! The CLI and the library both use this. It knows nothing of profiles, and keeps things only in a `Storage`
//! or a nameless temporary file.

#![warn(missing_docs)]

mod agentic;
mod compact;
mod manager;
pub mod markup;
pub mod memory;
mod offload;
mod pins;
mod plan;
mod policy;
mod retrieve;
mod stash;
mod summary;

use std::borrow::Cow;
use std::sync::Arc;

pub use compact::{Compacted, StashError};
pub use manager::{Compaction, Context, window_of};
pub use policy::{ContextPolicy, Keep, Offloading, StashUse, Strategy, Summarizing, Threshold};
pub use stash::Stash;
use strands_core::Block;

/// The tool that loads a skill. Its results are instructions, and never go stale.
pub const SKILLS_TOOL: &str = "skills";
/// The source of the injected text that gives a subagent its task. A summary treats it as the user's.
pub const SUBAGENT_SOURCE: &str = "subagent";
/// Tools whose result is what the model asked to read. It is never offloaded, and never loses its middle.
const READ_IN_ORDER: [&str; 3] = ["read", retrieve::NAME, SKILLS_TOOL];

/// Says again, after a compaction, something that the model must not forget.
pub type Reminder = fn(&Compacted) -> Vec<Block>;

/// Hides secrets in text. The default hides nothing.
#[derive(Clone, Default)]
pub struct Mask(Option<Arc<Masker>>);

type Masker = dyn Fn(&str) -> Cow<'_, str> + Send + Sync;

impl Mask {
    /// A mask that calls `hide`.
    pub fn new(hide: impl Fn(&str) -> Cow<'_, str> + Send + Sync + 'static) -> Self {
        Self(Some(Arc::new(hide)))
    }

    fn apply<'a>(&self, text: &'a str) -> Cow<'a, str> {
        self.0.as_ref().map_or(text.into(), |hide| hide(text))
    }
}
