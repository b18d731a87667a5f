//! `strands completions`.

use std::io::{self, Write};

use clap_complete::Shell;
use strands_harness::Result;

use crate::{args, console};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[arg(ignore_case = true)]
    shell: Shell,
}

pub(super) fn run(args: &Args) -> Result<()> {
    // The generator panics if a write fails, so it gets a buffer.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut args::whole_command(), "strands", &mut script);
    console::listed(io::stdout().write_all(&script))
}
