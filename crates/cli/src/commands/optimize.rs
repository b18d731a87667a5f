//! `strands optimize FILE`: searches for texts with which the agent does better on the cases.

use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;

use strands_core::text::single_quoted;
use strands_evals::optimize::{Decision, Ending, Formula, Optimizer, ProfileDiff, Round, Scores, Search};
use strands_evals::{Experiment, HarnessTask};
use strands_harness::diff::readable;
use strands_harness::{Error, Result, Setup};

use super::pace::Pace;
use super::recording;
use crate::console;
use crate::signals::Signals;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Cases and evaluators, as for `strands eval`
    file: PathBuf,
    /// FILE is the result of a search; save its changes in the profile and the skills
    #[arg(long, conflicts_with_all = ["Searching", "Pace", "Recording"])]
    apply: bool,
    #[command(flatten)]
    searching: Searching,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    recording: recording::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Searching")]
struct Searching {
    /// What to rewrite, in turn: prompt, tool:NAME, skill:NAME
    #[arg(long, value_name = "FORMULAS", value_delimiter = ',', default_value = "prompt")]
    tune: Vec<Formula>,
    /// The model that rewrites [default: that of the judges]
    #[arg(long, value_name = "MODEL")]
    reflect_model: Option<String>,
    /// The share of the cases that it never sees, unless their metadata.split says which
    #[arg(long, value_name = "SHARE", default_value = "0.4", value_parser = share)]
    hold_out: f64,
    /// Decides which cases those are
    #[arg(long, value_name = "N", default_value = "0")]
    seed: u64,
    /// The most rewrites to try
    #[arg(long, value_name = "N", default_value = "6")]
    rounds: NonZeroUsize,
    /// The most runs of a case in all
    #[arg(long, value_name = "N")]
    max_rollouts: Option<usize>,
    /// Begin no further round once the search has cost this much
    #[arg(long, value_name = "USD", value_parser = crate::args::dollars)]
    budget: Option<f64>,
    /// Where the changes are written as they are found
    #[arg(short, long, value_name = "PATH", default_value = "optimized.json")]
    output: PathBuf,
}

pub(super) async fn run(args: Args, mut setup: Setup) -> Result<ExitCode> {
    let Args { file, apply, searching, pace, recording } = args;
    let [file, output] =
        [&file, &searching.output].map(|path| setup.host.absolute(&setup.host.workspace, path));
    let project = setup.parts.source.as_ref().map(|source| source.path().display().to_string());
    if apply {
        let diff = ProfileDiff::load(&file)?;
        diff.apply(&setup)?;
        let place = project.map(|path| format!(" to the project of {path}")).unwrap_or_default();
        return console::say(&format!("{}Applied{place}.", readable(&diff.to_string())))
            .map(|()| ExitCode::SUCCESS);
    }
    let experiment = Experiment::load(&file)?;
    if output.exists() && ProfileDiff::load(&output).is_err() {
        return Err(
            Error::file("write", &output, "it holds something else").hint("name another file with --output")
        );
    }
    // It holds the expected answers.
    setup.options.hidden.push(file);
    let is_replay = recording.is_replay();
    let recording = recording.install(&mut setup, &[&output])?;
    let task = HarnessTask::new(setup);
    let (runner, path) = (pace.runner(&task)?, output.clone());
    let reflector = searching.reflect_model.as_deref().map(|name| runner.models.get(Some(name)));
    let reflector = reflector.transpose().map_err(|error| error.within("--reflect-model"))?;
    let optimizer = Optimizer {
        formulas: searching.tune,
        reflector: searching.reflect_model,
        held_out: searching.hold_out,
        seed: searching.seed,
        rounds: searching.rounds.get(),
        max_rollouts: searching.max_rollouts,
        max_cost: searching.budget,
        on_step: Some(Arc::new(move |search: &Search| step(search, &path))),
        ..Optimizer::new(runner)
    };
    let mut signals = Signals::catch()?;
    let search = async {
        if !is_replay {
            pace.try_models(&optimizer.runner, &experiment, &task, reflector).await?;
        }
        optimizer.run(&experiment, &task).await
    };
    let search = tokio::select! {
        search = search => search?,
        status = signals.next() => {
            console::note(&format!("stopped; any change that was kept is in {}", output.display()));
            return Ok(status.into());
        }
    };
    recording.iter().for_each(|recording| recording::tell(recording));
    console::say(&summary(&search, &searching.output, project.as_deref()))?;
    match &search.rounds[..] {
        [.., Round { decision: Decision::Failed(cause), .. }]
            if search.rounds.iter().all(|round| matches!(round.decision, Decision::Failed(_))) =>
        {
            Err(Error::new(format!("no rewrite was proposed: {cause}"))
                .hint("choose another --reflect-model"))
        }
        _ => Ok(ExitCode::SUCCESS),
    }
}

/// Shows the latest step, and saves what it has gained.
fn step(search: &Search, output: &Path) -> strands_evals::Result<()> {
    let Some(Round { target, decision, .. }) = search.rounds.last() else {
        let (training, held_out) = (search.training.len(), search.held_out.len());
        let start = format!("Start: {} ({training} and {held_out} cases)", scores(search.baseline));
        return Ok(console::say(&start)?);
    };
    let outcome = match decision {
        Decision::Kept(new) => {
            if let Err(error) = search.diff.save(output) {
                // It has been paid for.
                console::say(&readable(&search.diff.to_string()))?;
                return Err(error);
            }
            format!("kept: {}", scores(*new))
        }
        Decision::Overfitted(new) => format!("rejected, no better on the held-out cases: {}", scores(*new)),
        Decision::NoBetter(training) => format!("rejected: training {training:.2}"),
        Decision::Repeated => "skipped, as it was tried before".into(),
        Decision::Failed(cause) => format!("no proposal: {cause}"),
    };
    Ok(console::say(&format!("Round {}, {target}: {outcome}", search.rounds.len()))?)
}

fn summary(search: &Search, output: &Path, project: Option<&str>) -> String {
    let ending = match search.ending {
        Some(Ending::NothingToGain) => "The training or the held-out cases have the top score",
        Some(Ending::Rollouts) => "The rollouts are used up",
        Some(Ending::Cost) => "The budget is used up",
        Some(Ending::Rounds) | None => "The rounds are used up",
    };
    let mut text = format!("{ending}. {} rollouts", search.rollouts);
    text.extend((search.errors > 0).then(|| format!(" ({} met an error, and scored 0)", search.errors)));
    text.extend(search.spend.usage.total_tokens().map(|tokens| format!(", {tokens} tokens")));
    text.extend(search.spend.cost.map(|cost| format!(", ${cost:.2}")));
    if search.diff.changes.is_empty() {
        return text + ".\nNo change was kept.";
    }
    let (diff, output) = (readable(&search.diff.to_string()), output.display());
    // Without it, the change would go to the user's own profile.
    let agent = project.map(|path| format!(" --agent {}", single_quoted(path))).unwrap_or_default();
    format!(
        "{text}.\n\n{diff}\nNothing has been changed yet. To apply this: strands{agent} optimize --apply {output}"
    )
}

fn scores(Scores { training, held_out }: Scores) -> String {
    format!("training {training:.2}, held out {held_out:.2}")
}

fn share(text: &str) -> Result<f64, &'static str> {
    text.trim()
        .parse()
        .ok()
        .filter(|share| *share > 0.0 && *share < 1.0)
        .ok_or("expected a number between 0 and 1")
}
