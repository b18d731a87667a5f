//! Gives each turn that changes files a checkpoint, and takes turns back.
//!
//! The first snapshot is taken just before the first call that may write, so a turn that only reads costs
//! nothing. Its id is in the journal before that call runs, which lets a killed turn be rewound too.

mod buffers;
mod hook;
mod timeline;
mod tracker;

pub(crate) use buffers::Buffers;
pub(crate) use hook::Checkpointing;
use serde::{Deserialize, Serialize};
use strands_core::text::error_chain;
use strands_storage::checkpoint::{self, CheckpointId, Checkpoints};
pub use timeline::{FileDiff, Rewound, Target, Timeline, TurnSummary};
pub(crate) use timeline::{MAX_DIFF_BYTES, patch};
pub(crate) use tracker::Tracker;

use crate::{Error, Setup};

/// How the keys of our notes in the journal start.
const NOTE_PREFIX: &str = "checkpoint.";
/// How many paths a message names.
const MAX_NAMED: usize = 10;

/// What a turn's record says of its changes.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
enum Note {
    Saved(CheckpointId),
    /// It may have changed files, and no snapshot could be taken.
    Unsaved,
    /// A tool wrote this path, or on this remote, which is not in the workspace.
    Outside(String),
}

/// The store of the workspace's checkpoints. Opening it reads and writes nothing.
fn store(setup: &Setup) -> Result<Checkpoints, checkpoint::Error> {
    let state = setup.host.state_dir();
    let ours = [Some(state.clone()), setup.session_dir(), setup.memory_dir()];
    let ours = ours.into_iter().flatten().filter(|place| crate::bucket_url(place).is_none());
    let skip = ours.chain(setup.options.output_files.iter().cloned()).collect();
    let options = checkpoint::Options { skip, ..Default::default() };
    Checkpoints::new(&state.join("checkpoints"), &setup.host.workspace, options)
}

/// The first few of `items`, and how many more there are.
pub(crate) fn some_of(items: &[String]) -> String {
    let named = items[..items.len().min(MAX_NAMED)].join(", ");
    match items.len().saturating_sub(MAX_NAMED) {
        0 => named,
        more => format!("{named} and {more} more"),
    }
}

fn describe(entry: &checkpoint::LeftOut) -> String {
    let path = if entry.path.as_os_str().is_empty() { ".".as_ref() } else { entry.path.as_path() };
    format!("`{}` ({})", path.display(), entry.reason)
}

impl From<checkpoint::Error> for Error {
    fn from(error: checkpoint::Error) -> Self {
        match &error {
            checkpoint::Error::Conflict(paths) => {
                let paths: Vec<_> = paths.iter().map(|path| format!("`{}`", path.display())).collect();
                Self::new(format!("{error} to {}", some_of(&paths)))
                    .hint("add --force to overwrite them; --undo then brings them back")
            }
            _ => Self::new(error_chain(&error)).hint("put that right, then try again"),
        }
    }
}
