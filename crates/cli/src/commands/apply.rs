//! `strands apply`.

use std::path::PathBuf;

use strands_harness::{Result, SavedChanges, Setup};

use crate::console;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Only the changes at and below these paths
    #[arg(value_name = "PATH")]
    only: Vec<PathBuf>,
    /// Overwrite files that have changed on the host too
    #[arg(long)]
    force: bool,
    /// Show the changes, and write nothing
    #[arg(long, conflicts_with_all = ["only", "force"])]
    diff: bool,
    /// Forget the changes
    #[arg(long, conflicts_with_all = ["force", "diff"])]
    discard: bool,
}

pub(super) async fn run(args: Args, setup: &Setup) -> Result<()> {
    let changes = SavedChanges::open(setup)?;
    if args.diff {
        let show = |patch: &str| console::say(patch.strip_suffix('\n').unwrap_or(patch));
        changes.diff().await?.iter().try_for_each(|file| show(&file.readable()))
    } else if args.discard {
        console::say(&changes.discard(args.only).await?)
    } else {
        console::say(&changes.apply(args.only, args.force, console::warn).await?)
    }
}
