//! `strands export`.

use std::path::PathBuf;

use strands_harness::{Error, Result, Setup};

use crate::console;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// typescript, python or rust; for a project, its own by default
    language: Option<String>,
    /// The ZIP to write, or a folder for it; by default, the workspace
    path: Option<PathBuf>,
}

pub(super) fn run(args: Args, setup: &Setup) -> Result<()> {
    let exporter = setup.parts.exporter.as_ref().ok_or(Error::new("this agent cannot be exported"))?;
    console::say(&exporter(setup, args.language.as_deref(), args.path.as_deref())?)
}
