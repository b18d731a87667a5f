//! `strands memory`.

use std::num::NonZeroU64;

use clap::Subcommand;
use strands_core::text::clip;
use strands_harness::memory::{Entry, Store};
use strands_harness::{Error, Result, Setup};

use crate::{args, console};

const SUMMARY_CHARS: usize = 100;

#[derive(Subcommand)]
pub(crate) enum Action {
    /// List every memory by name
    List,
    /// Show the memories that match, best first
    Search {
        #[arg(required = true)]
        words: Vec<String>,
        /// How many to show
        #[arg(long, value_name = "N", default_value = "10", value_parser = args::count)]
        limit: NonZeroU64,
    },
    /// Delete memories
    Forget {
        /// As `list` shows them
        #[arg(value_name = "NAME", required_unless_present = "all")]
        names: Vec<String>,
        /// Every memory, and the turns that wait to be learned from
        #[arg(long, conflicts_with = "names")]
        all: bool,
    },
}

pub(super) fn run(action: Action, setup: &Setup) -> Result<()> {
    let store = Store::new(setup).ok_or(Error::new("memory is off").hint("add --memory on"))?;
    let (label, entries) = match action {
        Action::List => ("", store.list()?),
        Action::Search { words, limit } => {
            let hits = store.search(&words.join(" "), usize::try_from(limit.get()).unwrap_or(usize::MAX))?;
            ("", hits.into_iter().map(|(entry, _)| entry).collect())
        }
        Action::Forget { all: true, .. } => ("Forgot ", store.forget_all()?),
        Action::Forget { names, .. } => ("Forgot ", store.forget(&names)?),
    };
    entries.iter().try_for_each(|entry| console::say(&format!("{label}{}", summary(entry))))
}

fn summary(entry: &Entry) -> String {
    let words = entry.content.split_whitespace().collect::<Vec<_>>().join(" ");
    format!("{}  {}", entry.name(), clip(&words, SUMMARY_CHARS))
}
