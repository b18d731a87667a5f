//! `strands eval FILE`: runs cases against the agent, and reports.

use std::collections::BTreeSet;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Instant;

use strands_evals::benchmark::Benchmark;
use strands_evals::report::{self, Comparison};
use strands_evals::{Confidence, Diagnoser, Experiment, HarnessTask, Progress, Report, Runner, Store, Task};
use strands_harness::{Error, Result, Setup};

use super::pace::Pace;
use super::{benchmark, recording};
use crate::console;
use crate::signals::Signals;

/// The exit statuses of `strands-evals`.
const FAILURES: u8 = 1;
pub(crate) const BAD_INPUT: u8 = 2;
const RUNTIME_ERROR: u8 = 3;

const STORE_FILE: &str = "results.jsonl";
const BAR_WIDTH: usize = 30;

const FORM: &str = "\
A file:
  cases:
    - {name: capital, input: What is the capital of France?, expected_output: Paris}
  evaluators:
    - Contains
    - {evaluator_type: OutputEvaluator, rubric: The answer is one sentence.}

A run that was interrupted, or had errors, goes on where it stopped when it is given again.
Exit status: 0 passed, 1 failures, 2 bad input, 3 the run could not be finished.";

#[derive(clap::Args)]
#[command(after_help = FORM)]
pub(crate) struct Args {
    /// Cases and evaluators, in YAML or JSON
    file: PathBuf,
    /// Check the file and run nothing; with --json, print it as JSON
    #[arg(long, conflicts_with_all = ["report", "Running", "Pace", "Recording", "Benchmarks", "output", "junit", "html", "compare"])]
    validate: bool,
    /// FILE is the report of an earlier run; show it and run nothing
    #[arg(long, conflicts_with_all = ["Running", "Pace", "Recording", "Benchmarks"])]
    report: bool,
    /// Write a new FILE, whose case is the latest session or that of --session-id
    #[arg(long, conflicts_with_all = ["validate", "report", "Running", "Pace", "Reporting", "Recording", "Benchmarks"])]
    from_session: bool,
    #[command(flatten)]
    pace: Pace,
    #[command(flatten)]
    running: Running,
    #[command(flatten)]
    reporting: Reporting,
    #[command(flatten)]
    recording: recording::Args,
    #[command(flatten)]
    benchmark: benchmark::Args,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Running")]
struct Running {
    /// Run only the cases whose name holds TEXT; repeatable
    #[arg(long, value_name = "TEXT")]
    case: Vec<String>,
    /// Have the judges' model find the causes of failures
    #[arg(long, value_name = "WHEN", value_parser = ["on_failure", "always"])]
    diagnose: Option<String>,
    /// The least sure findings to keep: low, medium or high [default: medium]
    #[arg(long, value_name = "LEVEL", requires = "diagnose")]
    confidence: Option<Confidence>,
    /// Keep answers and verdicts in DIR, and reuse those whose case and agent are unchanged
    #[arg(long, value_name = "DIR")]
    data_store: Option<PathBuf>,
    /// Reuse nothing from earlier runs
    #[arg(long)]
    fresh: bool,
}

#[derive(clap::Args)]
#[command(next_help_heading = "Reporting")]
struct Reporting {
    /// Write the report as JSON
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Write it as JUnit XML
    #[arg(long, value_name = "PATH")]
    junit: Option<PathBuf>,
    /// Write it as one HTML page, with the trajectories
    #[arg(long, value_name = "PATH")]
    html: Option<PathBuf>,
    /// Print the JSON in place of the table
    #[arg(long)]
    json: bool,
    /// Compare with the JSON report of an earlier run
    #[arg(long, value_name = "REPORT")]
    compare: Option<PathBuf>,
    /// When to exit with 1: any, none, threshold:0.8, or regression (with --compare)
    #[arg(long, value_name = "RULE", default_value = "any", value_parser = fail_on)]
    fail_on: FailOn,
    /// The same as --fail-on none
    #[arg(long)]
    exit_zero: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum FailOn {
    Any,
    None,
    Threshold(f64),
    Regression,
}

/// An error that is returned is one of the input.
pub(crate) async fn run(mut args: Args, mut setup: Setup) -> Result<ExitCode> {
    let Args { file, running, reporting: Reporting { output, junit, html, compare, .. }, .. } = &mut args;
    let paths = [&mut running.data_store, output, junit, html, compare].into_iter().flatten().chain([file]);
    for path in paths {
        *path = setup.host.absolute(&setup.host.workspace, &path);
        // They hold the expected answers.
        setup.options.hidden.extend(path.canonicalize().ok().filter(|real| real.is_file()));
    }
    setup.options.hidden.extend(args.running.data_store.as_ref().map(|directory| directory.join(STORE_FILE)));
    if args.from_session {
        return recording::save_session(&args.file, &setup).await.map(|()| ExitCode::SUCCESS);
    }
    let baseline = args.reporting.baseline(&args.file)?;
    if args.report {
        return args.reporting.publish(&Report::load(&args.file)?, baseline.as_ref(), &args.file);
    }
    if args.validate {
        let experiment = Experiment::load(&args.file)?;
        let valid = format!("{} is valid", args.file.display());
        let text = if args.reporting.json { console::inert_json(&experiment.to_json()?) } else { valid };
        return console::say(&text).map(|()| ExitCode::SUCCESS);
    }
    if setup.options.continue_latest
        || setup.profile.session.0.as_ref().is_some_and(|session| session.id.is_some())
    {
        return Err(Error::new("each case has a new session, so none can be continued")
            .hint("leave out --continue and --session-id; an interrupted run resumes by itself"));
    }
    let Reporting { output, junit, html, .. } = &args.reporting;
    let recording =
        args.recording.install(&mut setup, &Vec::from_iter([output, junit, html].into_iter().flatten()))?;
    let agent = HarnessTask::new(setup);
    let benchmark = args.benchmark.open(&args.file, &agent).await?;
    let experiment =
        benchmark.as_ref().map_or_else(|| Experiment::load(&args.file), Benchmark::experiment)?;
    let status = conduct(&args, experiment, &agent, benchmark.as_ref(), baseline).await;
    recording.iter().for_each(|recording| recording::tell(recording));
    status
}

/// Runs the experiment and reports.
async fn conduct(
    args: &Args,
    mut experiment: Experiment,
    agent: &HarnessTask,
    benchmark: Option<&Benchmark>,
    baseline: Option<Report>,
) -> Result<ExitCode> {
    let Args { file, running, reporting, .. } = args;
    running.select(&mut experiment)?;
    let runner = args.pace.runner(agent)?;
    let task = benchmark.map_or(agent as &dyn Task, |benchmark| benchmark);
    // A reused answer would be missing from a recording, and would not test a replay.
    let reuses = !running.fresh && !args.recording.is_chosen();
    let store = Arc::new(Store::open(&running.store_path(file, &agent.setup), reuses)?);
    let (done, shows_bar) = (Arc::new(AtomicUsize::new(0)), io::stderr().is_terminal());
    let runner = Runner {
        diagnoser: running.diagnose.as_ref().map(|when| Diagnoser {
            always: when == "always",
            confidence: running.confidence.unwrap_or_default(),
        }),
        store: Some(store.clone()),
        on_progress: Some(Arc::new(watcher(done.clone(), shows_bar))),
        ..runner
    };
    let mut signals = Signals::catch()?;
    if shows_bar {
        draw("Starting the first cases");
    }
    let run = async {
        if !args.recording.is_replay() {
            args.pace.try_models(&runner, &experiment, agent, None).await?;
        }
        runner.run(&experiment, task).await
    };
    let ran = tokio::select! {
        report = run => Ok(report),
        status = signals.next() => Err(status),
    };
    if shows_bar {
        draw("");
    }
    let report = match ran {
        Ok(Ok(report)) => report,
        Ok(Err(error)) => return Ok(runtime_error(&error.into())),
        Err(status) => {
            let done = done.load(Ordering::Relaxed);
            console::note(&format!("stopped after {done} cases; give the command again to go on from there"));
            return Ok(status.into());
        }
    };
    // Most come from the agent's start, and so with every case.
    let warnings: BTreeSet<_> = report.results.iter().flat_map(|result| &result.warnings).collect();
    warnings.into_iter().for_each(|warning| console::warn(warning));
    if let reused @ 1.. = report.results.iter().filter(|result| result.reused).count() {
        console::note(&format!("{reused} answers are from an earlier run; --fresh asks again"));
    }
    let saved = benchmark.iter().try_for_each(|benchmark| benchmark::save_predictions(benchmark, &report));
    let status =
        match reporting.publish(&report, baseline.as_ref(), file).and_then(|status| saved.map(|()| status)) {
            Ok(status) => status,
            Err(error) => return Ok(runtime_error(&error)),
        };
    // A run that is whole is not taken up again.
    if running.data_store.is_none() && !report.results.iter().any(|result| result.has_error()) {
        store.remove().unwrap_or_else(|error| console::warn(&error.message));
    }
    Ok(status)
}

fn runtime_error(error: &Error) -> ExitCode {
    console::report(error);
    RUNTIME_ERROR.into()
}

impl Running {
    fn select(&self, experiment: &mut Experiment) -> Result<()> {
        if self.case.is_empty() {
            return Ok(());
        }
        for (index, case) in experiment.cases.iter_mut().enumerate() {
            case.name = Some(case.label(index));
        }
        let matches = |case: &strands_evals::Case, text: &String| case.label(0).contains(text);
        if let Some(text) =
            self.case.iter().find(|text| !experiment.cases.iter().any(|case| matches(case, text)))
        {
            return Err(Error::new(format!("no case has `{text}` in its name")));
        }
        experiment.cases.retain(|case| self.case.iter().any(|text| matches(case, text)));
        Ok(())
    }

    /// Without --data-store, each file and agent has its own, so that several models can be measured at once.
    fn store_path(&self, file: &Path, setup: &Setup) -> PathBuf {
        if let Some(directory) = &self.data_store {
            return directory.join(STORE_FILE);
        }
        let run = format!("{:?}", (file, &setup.profile, &self.case));
        setup.host.state_dir().join("evals").join(format!("{}.jsonl", &strands_http::sha256_hex(run)[..16]))
    }
}

impl Reporting {
    /// Checks the flags, and reads the report to compare with before a new one can replace it.
    fn baseline(&self, file: &Path) -> Result<Option<Report>> {
        if self.fail_on == FailOn::Regression && self.compare.is_none() {
            return Err(Error::new("--fail-on regression needs --compare REPORT"));
        }
        let real = |path: &Path| path.canonicalize().unwrap_or_else(|_| path.to_owned());
        let mut taken = vec![real(file)];
        // Only the JSON may replace the report that it is compared with.
        let outputs = [(&self.output, self.compare.as_deref()), (&self.junit, None), (&self.html, None)];
        for (path, then_taken) in outputs {
            if let Some(path) = path.as_deref().map(real) {
                if taken.contains(&path) {
                    return Err(Error::new(format!("the report would replace `{}`", path.display()))
                        .hint("give it another name"));
                }
                taken.push(path);
            }
            taken.extend(then_taken.map(real));
        }
        Ok(self.compare.as_deref().map(Report::load).transpose()?)
    }

    fn publish(&self, report: &Report, baseline: Option<&Report>, file: &Path) -> Result<ExitCode> {
        let comparison = baseline.and_then(|baseline| report.compare(baseline));
        let comparison = comparison.as_ref();
        console::say(&if self.json {
            console::inert_json(&report.to_json())
        } else {
            report.to_table(comparison)
        })?;
        let title = file.file_name().unwrap_or_default().to_string_lossy();
        let forms: [(_, &dyn Fn() -> String); 3] = [
            (&self.output, &|| report.to_json() + "\n"),
            (&self.junit, &|| report.to_junit()),
            (&self.html, &|| report.to_html(&title, comparison)),
        ];
        for (path, text) in forms {
            path.iter().try_for_each(|path| report::save(path, &text()))?;
        }
        if baseline.is_some() && comparison.is_none() {
            return Err(Error::new("the report to compare with shares no case and evaluator with this one"));
        }
        let fails = match self.fail_on {
            FailOn::Any => !report.passed(),
            FailOn::None => false,
            FailOn::Threshold(lowest) => report.overall_score() < lowest,
            FailOn::Regression => comparison.is_some_and(|Comparison { overall, .. }| overall.is_worse()),
        };
        Ok(if fails && !self.exit_zero { FAILURES.into() } else { ExitCode::SUCCESS })
    }
}

fn fail_on(text: &str) -> Result<FailOn, &'static str> {
    match text.trim().to_lowercase().as_str() {
        "any" => Ok(FailOn::Any),
        "none" => Ok(FailOn::None),
        "regression" => Ok(FailOn::Regression),
        other => other
            .strip_prefix("threshold:")
            .and_then(|number| number.trim().parse().ok())
            .filter(|lowest| (0.0..=1.0).contains(lowest))
            .map(FailOn::Threshold)
            .ok_or("use any, none, regression, or threshold:X with X from 0 to 1"),
    }
}

/// Counts the cases that are done, and on a terminal draws the bar.
fn watcher(count: Arc<AtomicUsize>, shows_bar: bool) -> impl Fn(Progress<'_>) + Send + Sync {
    let (started, failed, reused) = (Instant::now(), AtomicUsize::new(0), AtomicUsize::new(0));
    move |Progress { result, done, total }| {
        count.store(done, Ordering::Relaxed);
        let add = |counter: &AtomicUsize, more: bool| {
            counter.fetch_add(more.into(), Ordering::Relaxed) + usize::from(more)
        };
        let (failed, reused) = (add(&failed, !result.passed()), add(&reused, result.reused));
        if shows_bar {
            let filled = done * BAR_WIDTH / total;
            let left =
                started.elapsed().as_secs_f64() / (done - reused).max(1) as f64 * (total - done) as f64;
            let bar = "█".repeat(filled) + &"░".repeat(BAR_WIDTH - filled);
            draw(&format!("{bar} {done}/{total}, {failed} failed, {left:.0} s left"));
        }
    }
}

fn draw(line: &str) {
    // Progress that cannot be shown is no reason to stop.
    let _ = io::stderr().write_all(format!("\r{line}\x1b[K").as_bytes());
}
