//! The flags with which `strands eval` runs a benchmark's tasks.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use strands_evals::benchmark::{self, Benchmark, Plan};
use strands_evals::{HarnessTask, Report};
use strands_harness::Result;

use crate::console;

#[derive(clap::Args)]
#[group(id = "Benchmarks")]
#[command(next_help_heading = "Benchmarks")]
pub(super) struct Args {
    /// FILE holds the tasks of a benchmark, in this format
    #[arg(long, value_name = "FORMAT", ignore_case = true)]
    benchmark: Option<Format>,
    /// Who works on the tasks; the other two check the tasks themselves [default: agent]
    #[arg(long, value_name = "WHO", ignore_case = true, requires = "benchmark")]
    solver: Option<Solver>,
    /// Where they run [default: Docker if a task names an image and an engine answers, else the sandbox]
    #[arg(long, value_name = "PLACE", ignore_case = true, requires = "benchmark")]
    engine: Option<Engine>,
    /// Where trajectories, patches, test logs and predictions go [default: benchmark-results]
    #[arg(long, value_name = "DIR", requires = "benchmark")]
    artifacts: Option<PathBuf>,
}

#[derive(Clone, Copy, ValueEnum)]
enum Format {
    SweBench,
    TerminalBench,
}

#[derive(Clone, Copy, ValueEnum)]
enum Solver {
    Agent,
    Reference,
    Empty,
}

#[derive(Clone, Copy, ValueEnum)]
enum Engine {
    Sandbox,
    Docker,
}

impl Args {
    /// The tasks in `path`, if it is a benchmark.
    pub(super) async fn open(&self, path: &Path, agent: &HarnessTask) -> Result<Option<Benchmark>> {
        let (host, artifacts) = (&agent.setup.host, self.artifacts.as_deref());
        let plan = Plan {
            format: match self.benchmark {
                None => return Ok(None),
                Some(Format::SweBench) => benchmark::Format::SweBench,
                Some(Format::TerminalBench) => benchmark::Format::TerminalBench,
            },
            solver: match self.solver {
                None | Some(Solver::Agent) => benchmark::Solver::Agent,
                Some(Solver::Reference) => benchmark::Solver::Reference,
                Some(Solver::Empty) => benchmark::Solver::Empty,
            },
            engine: match self.engine {
                None => benchmark::Engine::Auto,
                Some(Engine::Sandbox) => benchmark::Engine::Sandbox,
                Some(Engine::Docker) => benchmark::Engine::Docker,
            },
            path: path.to_owned(),
            artifacts: host.absolute(&host.workspace, artifacts.unwrap_or("benchmark-results".as_ref())),
        };
        let benchmark = Benchmark::open(plan, agent.clone()).await?;
        benchmark.warning.iter().for_each(|warning| console::warn(warning));
        Ok(Some(benchmark))
    }
}

pub(super) fn save_predictions(benchmark: &Benchmark, report: &Report) -> Result<()> {
    for path in benchmark.save_predictions(report)? {
        console::note(&format!("predictions are in {}", path.display()));
    }
    Ok(())
}
