//! `strands run FILE`: a graph, swarm or workflow, in print mode.

use std::path::PathBuf;
use std::process::ExitCode;

use strands_harness::team::TeamFile;
use strands_harness::{Result, Setup};

use crate::args::OutputFormat;
use crate::review::Review;
use crate::{console, print};

const FORM: &str = "\
A file:
  type: graph                  # or swarm, or workflow
  nodes:
    - {id: write, instructions: Make the change.}
    - {id: review, instructions: Answer APPROVED or say what is wrong., tools: [read, shell]}
  edges:
    - {from: write, to: review}
    - {from: review, to: write, unless: ^APPROVED}
  entry: write

To resume a run, give the file again with --continue or --session-id.";

#[derive(clap::Args)]
#[command(after_help = FORM)]
pub(crate) struct Args {
    /// A YAML, JSON or TOML file
    file: PathBuf,
    /// What to do, in place of the file's `task`; `-` reads standard input
    task: Option<String>,
    /// Check the file and print it as a Mermaid flowchart; run nothing
    #[arg(long, conflicts_with_all = ["task", "apply", "output_format"])]
    mermaid: bool,
    /// With --sandbox shell, write the changes to the workspace
    #[arg(long)]
    apply: bool,
    /// What to print
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    output_format: Option<OutputFormat>,
}

pub(crate) async fn run(args: Args, mut setup: Setup) -> Result<ExitCode> {
    let file = TeamFile::load(&setup.host.absolute(&setup.host.workspace, &args.file))?;
    if args.mermaid {
        return console::say(file.to_mermaid().trim_end()).map(|()| ExitCode::SUCCESS);
    }
    let task = match args.task {
        Some(task) if task == "-" => crate::piped_text()?,
        task => task.unwrap_or_default(),
    };
    setup.options.team = Some(file.into());
    let review = Review::new(&setup, args.apply)?;
    print::run(setup, task, args.output_format.unwrap_or(OutputFormat::Text), review).await
}
